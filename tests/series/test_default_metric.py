"""Which column a run is ranked by, and whether checkpoints may be removed by it."""

import math
from typing import get_args

import pytest

from collectord.series.metrics import Basis, Metric, choose_metric
from collectord.series.names import goal_of, is_measurement
from collectord.series.streams import Axis, Stream


def along(axis, names, rows=3):
    cells = [0.1 * row for row in range(rows)]
    return Stream(Axis(axis), {axis: list(range(1, rows + 1)), **dict.fromkeys(names.split(), cells)})


def default(**streams):
    return choose_metric(streams, None, None, None, None)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("val/box_loss metrics/mAP50(B) metrics/mAP50-95(B) metrics/recall(B)", "metrics/mAP50-95(B)"),
        ("val/seg_loss metrics/mAP50-95(B) metrics/mAP50(M) metrics/mAP50-95(M)", "metrics/mAP50-95(M)"),
        ("val/obj_loss metrics/mAP_0.5 metrics/mAP_0.5:0.95", "metrics/mAP_0.5:0.95"),
        ("val_P val_R val_mAP@.5 val_mAP@.5:.95", "val_mAP@.5:.95"),
        ("loss loss_iou coco/bbox_mAP_50 coco/bbox_mAP_m coco/bbox_mAP_s coco/bbox_mAP", "coco/bbox_mAP"),
        ("coco/AP(M) coco/AP(L) coco/AR coco/AP", "coco/AP"),
        ("total_loss bbox/AP-heron bbox/AP50 bbox/AP75 bbox/APl bbox/AP", "bbox/AP"),
        ("eval_loss eval_map_50 eval_map_75 eval_map_large eval_map_heron eval_map", "eval_map"),
        ("val_loss val_iou_road val_pixel_acc val_mean_iou train_mean_iou", "val_mean_iou"),
        ("loss dice_coef val_loss val_dice_coef", "val_dice_coef"),
        ("loss aAcc mAcc mIoU", "mIoU"),
        ("val_loss val_dice_loss val_ssim val_psnr", "val_psnr"),
        ("train/loss rollout/ep_len_mean rollout/ep_rew_mean", "rollout/ep_rew_mean"),
        ("train/loss rollout/ep_rew_mean eval/success_rate eval/mean_reward", "eval/mean_reward"),
        ("loss reward_std rewards/format/mean frac_reward_zero_std reward", "reward"),
        ("ppo/val/error ppo/val/mean ppo/loss/total ppo/returns/mean env/reward_mean", "env/reward_mean"),
        ("loss/value_avg objective/non_score_reward objective/rlhf_reward", "objective/rlhf_reward"),
        ("actor/pg_loss critic/returns/mean critic/rewards/max critic/rewards/mean", "critic/rewards/mean"),
        ("critic/rewards/mean val-aux/sums/reward/mean@1 val-core/sums/acc/mean@1", "val-core/sums/acc/mean@1"),
        ("loss return_mean test_battle_won_mean test_return_std test_return_mean", "test_return_mean"),
        ("Episode_Reward/alive Episode_Reward/joint_speed Train/mean_reward", "Train/mean_reward"),
        ("LossPi MaxEpRet StdEpRet AverageEpRet", "AverageEpRet"),
        ("losses/value_loss charts/episodic_length charts/episodic_return", "charts/episodic_return"),
    ],
)
def test_a_run_is_ranked_as_its_field_ranks_and_loses_nothing_by_it(names, expected):
    metric = default(metrics=along("epoch", names))
    assert (metric.column, metric.goal) == (expected, "max")
    assert "ranks by" in metric.reason
    assert metric.guess or expected.startswith(("eval/", "test_"))


@pytest.mark.parametrize(
    ("names", "expected", "is_sure"),
    [
        ("loss val_loss val_acc val_wer val_pesq", "val_loss", True),
        ("loss eval_loss eval_rewards/chosen eval_rewards/rejected eval_rewards/accuracies", "eval_loss", True),
        ("val_loss train_iou train_psnr val_attention_map_loss", "val_loss", True),
        ("val_loss val_auc val_ap", "val_loss", True),
        ("loss val_miou", "val_miou", True),
        ("loss val_ppl val_meteor", "val_ppl", True),
        ("loss test_acc val_mcc", "test_acc", False),
        ("loss val_pesq", "val_pesq", False),
        ("loss val_cer val_wer", "val_wer", False),
        ("d_loss g_loss fid", "fid", False),
        ("loss acc", "loss", False),
    ],
)
def test_only_the_one_plain_validation_measure_is_sure(names, expected, is_sure):
    metric = default(metrics=along("epoch", names))
    assert (metric.column, metric.guess is None) == (expected, is_sure)


def test_a_term_of_each_batchs_loss_is_no_score():
    assert default(metrics=along("step", "loss ce dice")).column == "loss"


def test_one_batch_is_the_last_resort():
    assert default(a=along("step", "loss", 9), b=along("epoch", "acc")).name == "b.acc"
    assert default(a=along("step", "loss loss_avg")).column == "loss_avg"
    only = default(a=along("step", "loss"))
    assert (only.basis, "only a guess" in only.guess) == ("one batch", True)


@pytest.mark.parametrize(
    ("lone", "series", "axis"),
    [("val_loss", "val_acc", "step"), ("eval/reward", "val_reward", "step"), ("test_acc", "loss", "epoch")],
)
def test_one_row_gives_way_to_a_series(lone, series, axis):
    metric = default(a=along("step", lone, 1), b=along(axis, series))
    assert (metric.column, bool(metric.guess)) == (series, True)


@pytest.mark.parametrize(("training", "held_out"), [("loss", "loss"), ("reward", "reward"), ("loss", "mAP")])
def test_the_metric_stays_from_the_first_validation_on(training, held_out):
    names = {
        default(train=along("epoch", training, rows), val=along("epoch", held_out, 1 + rows // 4)).name
        for rows in range(1, 10)
    }
    assert names == {f"val.{held_out}"}


def test_a_metric_that_turns_nan_after_one_value_stays():
    stream = Stream(Axis("step"), {"step": [1, 2, 3], "loss": [0.5, None, math.nan], "acc": [0.1, 0.2, 0.3]})
    assert default(val=stream).column == "loss"


@pytest.mark.parametrize(
    ("goal", "names"),
    [
        ("min", "dev_ter minDCF val/mcd kid_mean val_hd95 MPJPE brier_score valid_minADE ValLoss"),
        ("max", "val_pesq si-snri eval_exact_match chrF CIDEr eval_matthews_correlation val_r2 Hits@10 HR@20"),
        ("max", "eval/success_rate win_rate val_dice_coef mDice eval_rougeLsum val_spearman acc_per_ter"),
        (None, "kl margin success hits cache_hits best_pesq_std pesq_weight r20 stoi_time_scale"),
    ],
)
def test_each_fields_measures_have_their_directions(goal, names):
    for name in names.split():
        assert (name, goal_of(name), is_measurement(name)) == (name, goal, goal is not None)


def test_every_basis_has_its_own_words():
    reasons = {Metric("val", "loss", "epoch", "min", basis=basis).reason for basis in get_args(Basis)}
    assert len(reasons) == len(get_args(Basis))


@pytest.mark.parametrize("wanted", ["val_loss", "metrics.val_loss", "val.loss"])
def test_a_set_metric_is_one_under_any_stream_name(wanted):
    runs = [{"metrics": along("step", "val_loss")}, {"val": along("epoch", "loss")}]
    runs.append({"epoch_end": along("epoch", "val_loss")})
    assert len({choose_metric(streams, wanted, None, None, None).meaning for streams in runs}) == 1


def test_a_bare_name_does_not_make_one_metric_of_training_and_validation():
    train, val = (choose_metric({name: along("epoch", "loss")}, "loss", None, None, None) for name in ("train", "val"))
    assert train.meaning != val.meaning


@pytest.mark.parametrize(("values", "goal"), [([7.0, 5.5], "min"), ([0.4, 0.7], "max")])
def test_a_column_named_only_for_its_phase_is_a_guess_that_goes_the_way_it_has_moved(values, goal):
    metric = default(metrics=Stream(Axis("step"), {"step": [1, 2], "loss": [2.0, 1.0], "val": values}))
    assert (metric.column, metric.goal, bool(metric.guess)) == ("val", goal, True)


@pytest.mark.parametrize(
    ("names", "expected", "goal"),
    [
        ("train_loss train_EPE EPE", "EPE", "min"),
        ("loss precision recall f1", "f1", "max"),
        ("loss acc best_acc", "acc", "max"),
        ("loss acc", "loss", "min"),
        ("loss TrA VAcc", "VAcc", "max"),
        ("val_precision val_recall val_FScore", "val_FScore", "max"),
        ("val_map@20 val_ndcg@20", "val_ndcg@20", "max"),
        ("val_mAP@0.55 val_mAP", "val_mAP", "max"),
        ("G_GAN G_L1 D_real", "G_L1", "min"),
        ("KL Recon", "Recon", "min"),
        ("time lr gain", "gain", "max"),
    ],
)
def test_the_likeliest_of_names_that_settle_nothing(names, expected, goal):
    metric = default(metrics=along("epoch", names))
    assert (metric.column, metric.goal) == (expected, goal)


def test_no_metric_among_several_unknown_names():
    assert default(metrics=along("epoch", "gain spread")) is None


def test_a_score_on_lines_of_its_own_is_of_an_evaluation():
    assert default(metrics=along("epoch", "loss"), epoch_end=along("epoch", "acc")).name == "epoch_end.acc"


@pytest.mark.parametrize(("step", "expected"), [(0, "metrics.loss"), (5, "val.loss")])
def test_a_validation_of_the_untrained_model_alone_gives_way(step, expected):
    lone = Stream(Axis("step"), {"step": [step], "loss": [9.5]})
    assert default(metrics=along("step", "loss", 9), val=lone).name == expected


def test_the_direction_of_an_unknown_score_is_not_that_of_its_last_value_alone():
    stream = Stream(Axis("step"), {"step": [1, 2, 3, 4, 5], "val": [0.7, 0.5, 0.4, 0.6, 0.8]})
    assert default(metrics=stream).goal == "min"


@pytest.mark.parametrize(
    ("names", "is_sure"),
    [
        ("val_acc_drop", False),
        ("val_kl_loss val_recon", False),
        ("val_D_loss", False),
        ("val_cross_entropy_loss", True),
        ("val_3d_loss", True),
    ],
)
def test_a_difference_or_a_penalty_is_a_guess(names, is_sure):
    assert (default(metrics=along("epoch", names)).guess is None) == is_sure


def test_an_error_that_has_only_been_zero_is_a_guess():
    assert default(metrics=along("epoch", "dev_NLL", rows=1)).guess


def test_a_validation_that_overfits_from_the_start_goes_the_way_of_the_training():
    stream = Stream(Axis("step"), {"step": [1, 2, 3], "train": [9.5, 3.5, 0.5], "val": [10.5, 12.5, 13.5]})
    assert default(metrics=stream).goal == "min"
