"""Whole logs of the kinds that are easy to misread. In each, the run's metric must have exactly the `SCORES`."""

import itertools
import random
import re

import pytest

from collectord.config.settings import ReadSettings
from collectord.formats.console.reader import console
from collectord.logs.sniffing import has_logs
from collectord.reading.run import read_run
from collectord.reading.task import ReadTask
from collectord.runs.run import RunRef
from collectord.series.names import is_held_out
from collectord.series.streams import streams_of
from collectord.system.disk import Disk
from tests.formats.test_state import by_line
from tests.support import append, read, values, write, write_training

SCORES = [0.81, 0.52, 0.63, 0.74]
BAR = "100%|##########| 20/20 [00:10<00:00,  2.00it/s"
KERAS = "[==============================] - 3s 9ms/step -"
COCO = " Average Precision  (AP) @[ IoU=0.50{} | area={} | maxDets=100 ] = {}\n"

# The metric, the lines of one epoch, and any that close the log. <e> is the epoch, <s> the step, <v> the score, <t> a
# training loss and <x> any other value.
KINDS = {
    # Values that are not the score, and must not join it.
    "a tracker's summary": ("metrics.val_loss", "step <s> val_loss <v>\n", "wandb: Run summary:\nwandb:  step 400\nwandb:  val_loss 0.74\n"),
    "a summary with no speaker": ("metrics.val_loss", "epoch <e> val_loss <v>\n", "Run history:\nval_loss █▁▃▅\nRun summary:\nepoch 4\nval_loss 0.1\n"),
    "a phase as a verb": ("val.loss", "Epoch <e>: finished training, loss <t>\nEpoch <e>: finished validating, loss <v>\n"),
    "a phase as a key": ("val.loss", "epoch=<e> loss=<t> split=train\nepoch=<e> loss=<v> lr=0.1 split=val\n"),
    "a phase by its data": ("val.loss", "Epoch <e>: loss <t>\nEpoch <e>: held-out loss <v>\n"),
    "a phase above a repeated step": ("evaluation.loss", "step <s>, loss <t>\n\nEvaluation:\nstep <s>, loss <v>\n"),
    "an estimator": ("eval.loss", "loss = <t>, step = <s>\nSaving dict for global step <s>: auc = <x>, global_step = <s>, loss = <v>\n"),
    "a label before the value": ("eval.Acc@1", "Epoch: [<e>][0/9] Loss <t>\n * Acc@1 <v>\n * Acc@1 3 <x>\n"),
    "a degree of parallelism": ("metrics.loss", "dp=8 ep=2 tp=1\nstep: <s> loss: <v>\n"),
    "the best and its epoch": ("metrics.PSNR", "Epoch <e>\nPSNR: <v> (best: 0.81 at epoch 1)\n"),
    "a spread": ("test.test_acc", "Round number: <e>\nMean test acc: <v>\nStd test acc: <x>\n"),
    "another model": ("metrics.val_acc", "Epoch <e> student val acc: <v>\nEpoch <e> teacher val acc: <x>\n"),
    "another dataset": ("metrics.test_acc", "Epoch <e> [birds] test acc <v>\nEpoch <e> [cars] test acc <x>\n"),
    "an averaged model": ("val.acc", "Epoch <e> val (EMA): acc <x>\nEpoch <e> val: acc <v>\n"),
    "numbered classes": ("metrics.val_acc", "Epoch <e> class 0 val acc <x>\nEpoch <e> val acc <v>\n"),
    "named classes": ("dev.f1", "evaluate:dev\nTOWN: f1: <x>\nf1: <v>\nRIVER: f1: <x>\n"),
    "Keras's closing evaluation": ("metrics.val_loss", f"Epoch <e>/4\n90/90 {KERAS} loss: <t> - val_loss: <v>\n", f"90/90 {KERAS} loss: 0.1\n"),
    "the same with no validation": ("metrics.loss", f"Epoch <e>/4\n90/90 {KERAS} loss: <v>\n", f"12/12 {KERAS} loss: 0.1\n"),
    "a save in Chinese": ("metrics.val_loss", "Epoch <e> val_loss <v>\n保存最佳模型 (val_loss=<x>)\n"),
    "a loss that is never computed": ("metrics.train_loss", "epoch <e> | train_loss: <v> | test_loss: 0.000\n"),
    "a star for the training too": ("test.Acc@1", "Epoch: [<e>][0/9] Loss <t>\n * Acc@1 <x>\nTest: [0/5] Loss <x> (<x>)\n * Acc@1 <v>\n"),
    "the best values below a title": ("metrics.ndcg", "epoch <e>\nloss: <t>\n## current ##\nndcg: <v>\nhr@5: <x>\n## best_metrics ##\nndcg: 0.81\nhr@5: <x>\n"),
    "a new best above the current value": ("metrics.val_acc", "Epoch <e>\nloss: <t>\nBest results:\nVal acc: <v>\n"),
    "a reloaded model after the end": ("evaluation.bleu", "Epoch <e>, Step: <s>, Loss: <t>\nEvaluation result bleu: <v>\n", "Training ended after 4 epochs.\nLoad model from 100.ckpt\nEvaluation result bleu: 0.9\nEvaluation result bleu: 0.95\n"),
    "a model that is reloaded for each validation": ("epoch_end.val_acc", "Epoch <e> loss <t>\nTraining finished\nLoad model from last.pt\nVal acc: <v>\n"),
    "a validation before its epoch's summary": ("val.validation_loss", "Step <s> | Loss: <t>\nValidation loss: <v>\nEpoch <e> completed | Average loss: <t>\n"),
    "a closing evaluation that names the first epoch": ("metrics.test_loss", "Training epoch: <e>\nMean training loss: <t>\nEval epoch: <e>\nMean test loss of 20 batches: <v>\n", "Eval epoch: 1\nMean test loss of 20 batches: 0.52\nTop5: 0.9\n"),
    "a closing test that says epoch 0": ("metrics_Epoch.NDCG@10", "{'epoch': <e>, 'rec_loss': '<t>'}\n{'Epoch': <e>, 'NDCG@10': '<v>'}\n", "{'Epoch': 0, 'NDCG@10': '0.9'}\n" * 2),
    "a closing validation that says step 0": ("metrics.val_loss", "step <s> loss <t>\nstep <s> val_loss <v>\n", "step 100 val_loss 0.1\n"),
    "evaluations before a lone summary": ("eval.acc", "***** Eval results *****\n  acc = <v>\n", "global_step = 400, average loss = 0.26\n"),
    "a boosting round after a logger's prefix": ("metrics.valid-auc", "10:00:00 [INFO] (basic.py | 245) [<s>]\ttrain's auc: <x>\tvalid's auc: <v>\n"),
    "one evaluation more at the end": ("metrics.val_loss", "Epoch <e>/4\nTrain loss: <t>\nVal loss: <v>\n", "Once more:\nVal loss: 0.1\n"),
    "the first and last validation again": ("metrics.val/acc", "step:<s> - loss:<t> - val/acc:<v>\n", "Final metrics: {'val/acc': 0.74}\n"),
    "a threshold in a remark": ("metrics.val_accuracy(IoU@0.7)", "Epoch <e> val accuracy (IoU=0.7): <v>\n"),
    "minutes before the loss": ("metrics.loss", "epoch= <e> time= <t> min loss= <v>\n"),
    "a score among many steps": ("metrics.acc", "".join(f"step:<e>{n} loss:<x>\n" for n in range(10, 16)) + "step:<e>15 acc:<v>\n"),
    "tests printed below Keras's last line": ("metrics.val_loss", f"Epoch <e>/4\n90/90 {KERAS} loss: <t> - val_loss: <v>\n", "Birds:\nRecall: 0.1\nCars:\nRecall: 0.2\n"),
    "a reward that is never computed": ("metrics.loss", "step <s> loss: <v>, reward: 0.000\n"),
    "the measure that the script saves by": ("metrics.MAE", "Epoch <e> loss <t> MAE <v> RMSE <x>\nSaved best model (MAE=<v>)\n"),
    "scikit-learn's report beside the value": ("metrics.accuracy", "    accuracy          0.5      3072\naccuracy = <v>\n"),
    "a config's `val`": ("metrics.loss", "step <s> loss <v>\n", "beta:\n  |- iter\t900\n  |- val\t2.0\n"),
    "a penalty among the terms of a loss": ("metrics.loss_recon", "step <s> loss_kl: <x>; loss_recon: <v>\n"),
    "one class of many": ("metrics.val_loss", "epoch <e> val_class0_iou <x> val_class1_iou <x> val_loss <v>\n"),
    "names and then values": ("metrics.val_loss", "Epoch <e> val loss, val acc: <v>, <x>\n"),
    "the same in brackets": ("metrics.avg_Loss", "Epoch <e> [Avg. Loss, Loss]: [<v>, <x>], 0\n"),
    "a closing test beside a series of them": ("test.Acc@1", "Epoch <e> loss <t>\nTest: Time 1.5 Acc@1 <v>\n", "Top-1 test accuracy: 0.81\n"),
    "an evaluation's batches between bars": ("valid.Loss", "Valid | Epoch <e> | 1/3 | 0.3 it/sec | Loss <x>\nValid Summary | Epoch <e> | Loss=<v>\n"),
    "a config that is printed again": ("metrics.loss", "Epoch <e> loss <v>\nValidation:\ncfg.HEAD.IOU_RECTIFIER: <x>\n"),
    "a bar that is only drawn empty and full": ("metrics.loss", f"  0%|          | 0/20 [00:00<?, ?it/s]\r{BAR}, loss=<v>]\n"),
    "bars that are only drawn full": ("metrics.loss", f"fitting\n{BAR}, loss=<v>]\n"),
    "a line that is printed again as the best": ("val.val_loss", "val_loss: <v>\nval_loss: <v> -> best\n"),
    "improvements beside the series": ("epoch_end.validation_loss", "Epoch <e> loss <t>\nValidation loss: <v>\nValidation loss decreased (9.9 --> <x>). Saving model\n"),
    "an improvement in the value's own line": ("epoch_end.val_loss", "Epoch <e> loss <t>\nVal loss: <v> | Val loss decreased (9.9 --> <v>)\n"),
    "phases after times": ("metrics.acc", "epoch <e> acc: <v> | time: <t> (train), <x> (val)\n"),
    "a star before the training's own names": ("eval.val_Loss", "Epoch: [<e>][0/9] Loss <t>\n * Train Acc <x> Train Loss <x>\n * Val Acc <x> Val Loss <v>\n"),
    "phases after their values": ("metrics.dev_loss", "epoch <e> | error <x> (train), <x> (dev) | loss <t> (train), <v> (dev) | tt 0.2min\n"),
    "a phase after each group": ("metrics.val_loss", "epoch <e> loss <t> acc <x>% (train) loss <v> acc <x>% (val)\n"),
    "a phase before each group": ("metrics.val_loss", "epoch <e> lr 0.1 (train) loss <t> (val) loss <v>\n"),
    "the same with no values for the last": ("metrics.val_loss", "epoch <e> [train] loss <t> [val] loss <v> [test] skipped\n"),
    "a measure after the last phase": ("metrics.val_loss", "epoch <e> loss <t> (train), <v> (val) | acc <x>\n"),
    "a list of classes": ("metrics.val_loss", "epoch <e> val_loss <v> val_iou=[<x>, <x>]\n"),
    # Values under a heading.
    "a held-out name of the script's own": ("epoch_end.test_wse", "Epoch <e> loss <t>\n\ttest_wse:<v>\ntest_size: 0.2\n"),
    "a name of the script's own": ("test.ave", "Train Epoch: <e>/4 ...\n  total_loss: <t>\nTest Epoch: <e> ...\n  ave: <v>\n  time: <x>\n"),
    "a dict for each measure": ("validation.loss_total", "Training epoch <e>\n*** Validation summary for epoch <e>\n\t loss={'aux': <x>, 'total': <v>} || top1={'logits': <x>}\n"),
    "a table with gaps and remarks": ("metrics.mAP", "Epoch   Loss   mAP   Active\n<e>0/90  <t>  \u2014  99%\n<e>5/90  <t>  <v>  99%  * best\n"),
    "a header as a comment": ("metrics.rmse_val", "#  step    rmse_val    rmse_trn\n  <s>  <v>  <t>\n"),
    "a title for each phase": ("validation.Loss", "Epoch <e>/4\nTrain:\n  Loss: <t>\nValidation:\n  Loss: <v>\n"),
    "a phase with a count of its batches": ("dev.Loss", "Epoch: <e>\n  TRAIN  100/250  200/250\n\tLoss: <t>\n  DEV  100/123\n\tLoss: <v>\n"),
    "a summary's title": ("epoch_end.val_Loss", "Epoch <e>/4 summary:\n  Train Loss: <t>\n  Val Loss: <v>\n"),
    "an epoch beside a bare rate": ("epoch_end.valid_acc", "epoch <e> lr 0.1\ntrain_acc <x>\nvalid_acc <v>\n"),
    "a dict below an epoch": ("val.loss", "Epoch <e>\ntrain {'loss': <t>}\nval {'loss': <v>}\n"),
    "COCO's report": ("val_coco.bbox/AP", "Epoch: [<e>] [9/10] loss: <t>\nIoU metric: bbox\n" + COCO.format(":0.95", "   all", "<v>") + COCO.format("     ", "   all", "<x>") + COCO.format(":0.95", " small", "-1.000")),
    "its masks": ("val_coco.segm/AP", "iter <s> loss <t>\nIoU metric: bbox\n" + COCO.format(":0.95", "all", "<x>") + "IoU metric: segm\n" + COCO.format(":0.95", "all", "<v>")),
    "its line beside a row": ("val.bbox_mAP", "Evaluate annotation type *bbox*\n" + COCO.format(":0.95", "all", "<x>") + "Epoch(val) [<e>][50] bbox_mAP: <v>, bbox_mAP_copypaste: <v> 0.1\n"),
    "detectron2's report": ("val.bbox/AP", "iter: <s> total_loss: <t>\nd2.evaluation INFO: Evaluation results for bbox: \n| AP | AP50 |\n| 0.1 | 0.2 |\nd2.testing INFO: copypaste: Task: bbox\nd2.testing INFO: copypaste: AP,AP50\nd2.testing INFO: copypaste: <v>,<x>\n"),
    "a box without bars": ("metrics.evaluation/Average_Returns", "----------  ----\nEpoch      <e>\nQ Loss      <t>\nevaluation/Average Returns  <v>\n----------  ----\n"),
    "a box with spaces in its names and no step": ("metrics.mean_episode_reward", "----------\n| policy loss | <t> |\n| mean episode reward | <v> |\n----------\n"),
    "a header with single spaces": ("metrics.val_loss", "epoch train_loss val_loss\n<e> <t> <v>\n"),
    # Values with no position.
    "lines alone": ("val.val_loss", "train_loss: <t>\nval_loss: <v>\n"),
    "both phases in a line": ("metrics.val_loss", "val_loss: <v> train_loss: <t>\n"),
    "dicts alone": ("metrics.test_loss", '{"train_loss": <t>, "test_loss": <v>}\n'),
    "DETR's list": ("metrics.test_coco_eval_bbox.AP", '{"epoch": <e>, "test_loss": <t>, "test_coco_eval_bbox": [<v>' + ", <x>" * 11 + "]}\n"),
    "a test between steps": ("test.test_Accuracy", "step <s>, accuracy: <x>\nAccuracy on Test-Set: <v>%\n"),
    "a measure that the rows lack": ("metrics_epoch.MeanIU", "Epoch: [<e>/4] Iter:[0/9], Loss: <t>\nEpoch: [<e>/4] Iter:[5/9], Loss: <t>\nLoss: <x>, MeanIU: <v>\n"),
    "improvements alone": ("metrics.val/acc", "Epoch <e>, global step <s>: 'val/acc' reached <v> (best <v>), saving model as top 1\n", "Epoch 5, global step 500: 'val/acc' was not in top 1\n"),
    "Keras's improvements": ("metrics.val_loss", "Epoch 000<e>: val_loss improved from inf to <v>, saving model to m.h5\n"),
    "improvements with no epoch": ("improvements.val_loss", "Metric val_loss improved by <x> >= min_delta = 0.0. New best score: <v>\n"),
    "the first of those": ("improvements.val_loss", "Metric val_loss improved. New best score: <v>\n"),
    "the same with an arrow": ("improvements.validation_loss", "Validation loss decreased (<t> --> <v>).  Saving model ...\n"),
    "a record before the current value": ("val.val_loss", "min_loss:<x>, max_f1:<x>, val_loss:<v>, val_f1:<x>\n"),
    "results among other text": ("metrics.results.fid50k", '{"results": {"fid50k": <v>}, "metric": "fid50k", "snapshot": "net-<s>.pkl"}\n'),
    "passes called iterations": ("dev.f1", "iteration:<e> step:5/9, loss: <t>\niteration:<e> step:9/9, loss: <t>\nDev: f1: <v>\n"),
    # Values in bars.
    "a line after an endless bar": ("metrics.loss", "Validation: |    | 0/? [00:00<?, ?it/s]Epoch <e>: loss <v>\n"),
    "a bar for each epoch": ("metrics.val_loss", f"Epoch <e>: {BAR}, loss=<t>]\rEpoch <e>: {BAR}, loss=<t>, val_loss=<v>]\n"),
    "a bar's description": ("metrics.loss", f"epoch <e> loss <v>: {BAR}]\n"),
    "one bar for all steps": ("metrics.loss", "\rSteps:  <e>0%|#   | <s>/1000 [00:05<00:05,  2.00it/s, loss=<v>]", "\n"),
    "a bar beside lines": ("metrics.loss", f"Epoch <e>: {BAR}, loss=<t>]\nEpoch <e> loss <v>\n"),
    "a shorter bar after the training's": ("metrics.loss", f"Epoch <e>\n{BAR}, loss=<v>]\n100%|###| 4/4 [00:01<00:00,  2.00it/s, loss=<x>]\n"),
    "Torch's bar as a terminal shows it": ("metrics.Loss", "Epoch: <e>\n [==== 391/391 ===>]  Step: 81ms | Tot: 44s650ms | Loss: <v>\n"),
    # Other ways to write a value.
    "semicolons after an epoch": ("eval.HOTA", "[Eval epoch: <e>] HOTA = <v>; DetA = <x>; MOTA = <x>;\n"),
    "phases alone": ("metrics.val", "Epoch <e> | train <t> (a=<x>) | val <v> (a=<x>) | lr=0.1\n"),
    "a measure before the epoch": ("metrics.test_Loss", "Loss epoch <e> | train <t> | test <v>\n"),
    "a phase alone between steps": ("evaluation.val", "step <s> loss <t>\n  >> val <v> | novelty <x>\nValidation: 12.5s\n"),
    "dots after a value": ("metrics.test_Loss", "Epoch: <e>/4.. Training Loss: <t>.. Test Loss: <v>.. \n"),
    "epochs in bare brackets": ("valid.loss", "Train: [<e>/4] loss <t>\nValid: [<e>/4] loss <v>\n"),
    "the phase within them": ("valid.loss", "[ Train | 00<e>/004 ] loss = <t>\n[ Valid | 00<e>/004 ] loss = <v>\n[ Valid | 00<e>/004 ] loss = <v> -> best\n"),
    "the same with only bars between": ("valid.loss", f"  5%|#    | 1/20 [00:01<00:09,  2.00it/s]\r{BAR}]\n[ Valid | 00<e>/004 ] loss = <v>\n"),
    "a glued word for the epoch": ("metrics.val_loss", "epoch_end=<e> train_loss=<t> val_loss=<v>\n"),
    "a value for each cut-off": ("metrics.test-ndcg[0]", "Epoch <e> [6.3s + 0.9s]: train==[<t>=<x> + <x>], test-recall=[<x>, <x>], test-ndcg=[<v>, <x>]\n"),
    "a glued F1": ("metrics.val_mF1", "Epoch <e>: val mF1 <v>\n"),
    "an unknown name in both phases": ("metrics.val_wse", "Epoch <e>: train wse <t>, val wse <v>\nEpoch <e>: validation took <t>\n"),
    "statistics with slashes": ("metrics.mean_reward", "step <s>: mean/median reward <v>/<x>, min/max reward 0.0/<t>\n"),
    "phases in a name's brackets": ("metrics.val_Loss", "Epoch <e>: Loss(train/val): <t>/<v>\n"),
    "thousands": ("metrics.loss", "step <e>,000 | tokens 1,234,567 | loss <v>\n"),
    "phases with slashes": ("metrics.val_loss", "Epoch <e>: train/val loss: <t>/<v>\n"),
    "measures with slashes": ("val.mIoU", "Epoch <e> loss <t>\nVal result: mIoU/mAcc <v>/<x>.\n"),
    "phases after the measure": ("metrics.valid_LOSS", "EPOCH <e>:\nLOSS train <t> valid <v>\n"),
    "short names of phases": ("metrics.va_loss", "epoch <e> tr_loss <t> va_loss <v>\n"),
    "a glued phase": ("metrics.testacc", "epoch <e> trainloss <t> testacc <v>\n"),
    "Chinese": ("metrics.验证损失", "第<e>轮 训练损失: <t> 验证损失: <v>\n"),
    "Chinese around a name": ("epoch_end.测试集上的Loss", "Epoch <e> loss <t>\n测试集上的Loss: <v>\n"),
    "a v for validation": ("metrics.v_loss", "Epoch <e>: loss <t> v_loss <v>\n"),
    "a glued loss": ("metrics.celoss", "Epoch <e>: celoss <v>\n"),
    "an unknown measure of validation": ("metrics.val_l2re", "Epoch <e> loss=<t> val_l2re=<v> val_time=<t> val_n=<s>\n"),
    "rows as warnings": ("metrics.val_loss", "WARNING:root:Epoch <e> val_loss <v>\n"),
    "a list of pairs": ("metrics.val_loss", "Epoch <e> OrderedDict([('val_loss', <v>), ('top1', <x>)])\n"),
    "a table with commas after other lines": ("metrics.val_loss", "starting\nepoch,loss,val_loss\n<e>,<t>,<v>\n"),
    "a cost": ("metrics.cost", "Epoch: 000<e> cost= <v>\n"),
    "BLEU": ("dev.BLEU-4", "Epoch <e> - Dev: BLEU-1 <x>, BLEU-4 <v>\n"),
    # Values that are only gleaned.
    "a cell of an unknown name": ("metrics.val-spec", "step <s>  loss <t>  val-spec <v>  (7.8 it/s)\n"),
    "a name of several words": ("metrics.val_spectral_dist", "step <s>, loss <t>, val spectral dist <v>\n"),
    "something glued to a name": ("metrics.val", "[Step <s>] Train <t> | Val~20% <v>\n"),
    "single letters": ("metrics.fscore[f]", "p <x> r <x> f <v>\n"),
    "a mistyped phase": ("val.Vaildation_accuracy", "Epoch <e>\nTraining accuracy: <x>\nVaildation accuracy: <v>\n"),
    "a mistyped measure": ("metrics.val_accuarcy", "epoch <e> loss <t> val_accuarcy <v>\n"),
    "words after the measure": ("val.Log-Loss[per_event]", "Epoch <e> loss <t>\nVal Negative Log-Loss per event: <v>\n"),
    "a remark with no sign": ("test.test_Loss[MSE]", "Epoch <e> loss <t>\nTest Loss (MSE) <v>\n"),
    "a fraction before the value": ("metrics.accuracy", "accuracy: 5/100=<v>\n"),
    "an arrow after `is`": ("metrics.avg_Reward", "Episode * <e> * Avg Reward is ==> <v>\n"),
    "a measure of two words": ("metrics.Success_rate", "Success rate: <v>%\n"),
    "a value for each class": ("val.validation_mIoU[part_0]", "Epoch <e> loss <t>\nValidation mIoU: [<v>, <x>]\n"),
    "the same beside a plain measure": ("metrics.val_loss", "Epoch <e>\nval_loss <v>\nPseudo dice [<x>, <x>]\n"),
    "cut-offs between dashes": ("valid.NDCG[part_0]", "Epoch <e> loss <t>\n[Valid]: NDCG: <v>-<x>-<x>\n"),
    "phases in brackets, apart by a bar": ("metrics.val_loss", "Epoch <e>: loss (train | val): <t> | <v>\n"),
    "P, R and F": ("dev.fscore[F]", "Epoch <e> loss <t>\ndev - P: <x> R: <x> F: <v>\n"),
    "a phase alone beside the loss": ("metrics.val", "Epoch <e> Loss <t> Val <v>\n"),
    "a name that is no word": ("metrics.val_corr", "epoch <e> loss <t> train_corr <x> val_corr <v>\n"),
    "a name in capitals": ("metrics.ELBO", "Epoch <e> ELBO: <v>\n"),
    "a cost with its counter": ("metrics.Cost", "Cost after iteration <s>: <v>\n"),
    "a value after its position": ("metrics.value", "Epoch <e>: <v>\n"),
    "the share of right answers": ("metrics.accuracy[correct]", "Got 91 / 100 correct (<v>%)\n"),
    "a sentence": ("val.FScore[dev_fscore]", "epoch <e> loss <t>\ndev-fscore (Recall=<x>, Precision=<x>, FScore=<v>)\n"),
    "a counter of an unknown name": ("metrics.Score[Game]", "Game <e> Score <v> Record: 3\n"),
    "no known name at all": ("metrics.avg(utility)", "after cycle=<e> avg(utility)=<v> spread=<x>\n"),
    "a bar with no known name": ("metrics.L1", BAR.replace("20/20", "<e>/20") + ", Gen=<x>, L1=<v>]\n"),
    "a held-out value of an unknown name": ("valid.rsum", "Epoch <e> loss <t>\nValid rsum: <v>, medr: <x>\n"),
    "a value on the next line": ("val.validation_loss", "Epoch <e>\nTraining loss:\n<t>\nValidation loss:\n<v>\n"),
    "the same below a phase": ("val.val", "INFO: progress: <e>.5 loss: <t>\nINFO: val\nINFO: <v>\n"),
    "values as warnings": ("metrics.Loss", "WARNING:root:Epoch: <e>\nWARNING:root:Loss: <v>\n"),
    "a comment sign for `number`": ("metrics.avg_score", "# of episode :<s>, avg score : <v>\n"),
    "assignments": ("metrics.Val_Loss", "Epoch = <e>; Train_Loss = <t>; Val_Loss = <v>;\n"),
    "only the news of saves": ("improvements.loss", "Saved model at epoch <e> with loss: <v>\n"),
    "a first epoch that never ends": ("metrics.train_loss", "Epoch 1\ni: <e>, train_loss: <v>\n"),
    "Darknet": ("metrics.avg_loss", " <s>: <t>, <v> avg loss, 0.001 rate, 3.1 seconds, 6400 images\n"),
    "a table of phases": ("metrics.validation_loss", "Epoch <e>/9\nINFO -      Training |  Validation\nINFO - gpu | 12.0 | N/A\nINFO - loss | <t> | <v>\n"),
    "scikit-learn's means": ("metrics_epoch.f1-score[macro_avg]", "epoch <e> loss <t>\n   precision  recall  f1-score  support\n\n  LOC  <x>  <x>  <x>  9\n macro avg  <x>  <x>  <v>  9\n"),
    "the same in percent": ("metrics.accuracy[correct]", "correct: 5/9 = <v>%\n"),
    "a number before the measure's name": ("metrics.loss[B]", "B<s> 98.00% loss: <v>\n"),
    "a generator and its adversary": ("metrics.G_loss", "[Epoch <e>/200] [D loss: <x>] [G loss: <v>]\n"),
    "dicts of measures before another": ("validation.loss_total", "Validation summary for epoch <e>\n loss={'total': <v>} || top1={'a': <x>} || pr(b)={'c': 1}\n"),
    "returns in whole words": ("metrics.episodic_returns", "DQN INFO episodic returns: <v>\n"),
    "lists in a table's cells": ("metrics.ndcg[part_0]", "| Epoch | Loss | ndcg |\n+---+\n| <e> | <t> | [<v> <x> <x>] |\n"),
    "a threshold in a config among the rows": ("metrics.loss", "iter: <s> loss: <v>\nTEST:\n  BG_IOU_THRESHOLD: <x>\n"),
    # Values that look like those, and are no score.
    "a measure's change": ("metrics.loss", "Epoch <e> loss <v>\nVal loss improved by: <x>\nval loss computation time: <x>\n"),
    "classes by name": ("metrics.loss", "Epoch <e> loss <v>\nAccuracy of plane : <x> %\nAccuracy of car : <x> %\n"),
    "`val` for value": ("metrics.reward", "Episode <e> reward <v> Q val <x>\nq val: <x>\n"),
    "`dev` for deviation": ("metrics.loss", "Epoch <e> loss <v> std dev: <x>\n"),
    "the spread of a reward": ("metrics.mean_Reward", "Step: <s>. Mean Reward: <v>. Std of Reward: <x>. Training.\n"),
    "a gauge of the evaluation": ("metrics.loss", "Epoch <e> loss <v>\nTest GPU usage: <x>%\nValidation time: <x>\nValidating...\n<x>\n"),
    "a setting that is printed again": ("metrics.loss", "step <s> loss <v>\nPOST_NMS_TOP_N_TEST: 1000\n"),
    # Other ways to write a value.
    "an ornament after the value": ("metrics.training_loss", "-----finished epoch <e> - training loss: <v>------\n"),
    "a spread after the value": ("metrics.test_acc", "Epoch <e> test acc: <v>+/-<x>\n"),
    "a value in braces": ("metrics.loss", "epoch: {<e>/9}, loss : {<v>}\n"),
    "a value glued to its name": ("metrics.loss", "EPOCH[<e>/100] loss<v>-|Sample:1.23|\n"),
    "a printed tuple": ("metrics.val_loss", "('Epoch', <e>, 'loss', <t>, 'val_loss', <v>)\n"),
    "a dict for each phase": ("val.loss", "Epoch <e> train: {'loss': <t>} val: {'loss': <v>}\n"),
    "a dict of phases": ("metrics.Validation", "{'Train': <x>, 'Validation': <v>, 'Test': <x>}\n"),
    "a dict of lists of one": ("metrics.ndcg", "{'recall': array([<x>]), 'ndcg': array([<v>])}\n"),
    "Korean": ("metrics.검증_손실", "Epoch <e> 학습 손실: <t> 검증 손실: <v>\n"),
    # Lines that were given to the wrong phase or position.
    "a batch's time": ("metrics.Loss", "Epoch <e> Loss: <v>; Batch: <x> sec\n"),
    "a step among its values": ("val.eval_loss", "*** Eval results ***\n  eval_loss = <v>\n  global_step = <s>\n"),
    "an evaluation of the training data": ("test.loss", "Episode <s>\n- [TRAIN] Eval metrics : loss: <t>\n- [TEST] Eval metrics : loss: <v>\n"),
    "a test's title below a validation": ("valid.ndcg", "epoch <e> loss <t>\n[<e>/9] Valid Result: ndcg = <v>\n== Test Result(so far) ==\nndcg = <x>\n"),
    "an evaluation printed as the training is": ("validation.Loss", "Epoch: [<e>][1/3] Loss <t> (<t>)\nEpoch: [<e>][3/3] Loss <t> (<t>)\nvalidation at epoch <e>\nEpoch: [<e>][1/4] Loss <x> (<x>)\nEpoch: [<e>][4/4] Loss <x> (<v>)\n"),
    "a batch as a heading in each epoch": ("metrics.train_loss", "Epoch: <e>\nBatch 12 of 13\n\tTrain loss: <v>\n"),
    "an epoch's mean after a time": ("train.Loss", "Epoch: [<e>][1/3] loss=<x>\nEpoch: [<e>][3/3] loss=<x>\nTrain [Time: 2.5 hours] [Loss: <v>]\n"),
    "a table before a closing summary": ("metrics_epoch.validation_f1", "Epoch <e>/4\n  Training | Validation\nf1 | <x> | <v>\n" + "".join(f"gpu_{n} | 1 | N/A\n" for n in range(5)), "epoch: 4, validation_f1: 0.74\n"),
    "the same cell in each phase": ("metrics.Val_F1", "Epoch <e> | Train time: <t> | F1: <x> | Val time: <t> | F1: <v> |\n"),
    "only the best so far": ("improvements.validation_MAE", "step <s> loss <t>\nBest validation MAE so far: <v>\n"),
    "only the news of a save": ("improvements.test_loss", "step <s> loss <t>\nSaving model with best test loss of <v>\n"),
    "a description that ends in its data": ("val.chamfer[distance_on_val]", "Epoch <e> loss <t>\nchamfer distance on val <v>\n"),
    "a colon after the last value": ("metrics.loss", "Epoch <e>\nloss:<v>: \n"),
    "a share of right answers": ("metrics.accuracy[correct]", "REPORT\n  Batch = <s>\n  Correct = <v>%\n"),
    "only a suggestive name": ("metrics.avg_ep_r", "avg_q: <t>, avg_ep_r: <v>\n"),
    "a mean in one word": ("metrics.dicemean", "Epoch <e> dicemean: <v> alpha: <x>\n"),
    "the first of several terms": ("metrics.task_loss", "step <s> task_loss <v> channel_loss <x>\n"),
    "SASRec's pairs": ("metrics.val_ndcg[as_in_SASRec]", "(<v>, <x>) (<x>, <x>)\n"),
    "a table of tuples": ("metrics.val_ndcg", "epoch (val_ndcg, val_hr) (test_ndcg, test_hr)\n<e> (<v>, <x>) (<x>, <x>)\n"),
    "a time after a table's row": ("metrics.Val Loss", "Epoch | Train Loss | Val Loss\n<e> | <t> | <v>  (35.7s)\n"),
    "a bar that is cut off": ("metrics.loss", " <e>%|#   | <e>/90 [00:10<00:00,  2.00it/s, loss=<v>, acc=0.\n"),
    "one batch of each epoch": ("metrics_epoch.Loss", "Epoch <e> Batch 0 Loss <t>\nEpoch <e> Loss <v>\n"),
}  # fmt: skip


def log_of(kind):
    _, lines, *closing = KINDS[kind]
    others, text = iter(range(100, 999)), ""
    for epoch, score in enumerate(SCORES, 1):
        fills = {"e": epoch, "s": 100 * epoch, "v": score, "t": f"9.{9 - epoch}"}
        text += re.sub("<([esvtx])>", lambda key, fills=fills: str(fills.get(key[1]) or f"0.0{next(others)}"), lines)
    return text + "".join(closing)


@pytest.mark.parametrize("kind", KINDS)
def test_the_metric_has_the_scores_and_nothing_else(root, kind):
    entry, reading = read(root, {"train.log": log_of(kind)})
    metric = reading.metric
    assert metric.name == KINDS[kind][0]
    assert list(streams_of(entry)[metric.stream].points(metric.column).values) == SCORES
    assert (reading.attempts, reading.problems) == (1, ())


@pytest.mark.parametrize("kind", KINDS)
def test_any_cut_reads_as_the_whole_does(root, kind):
    by_line(console(), log_of(kind), "log")
    data, task = log_of(kind).encode(), ReadTask(str(root), RunRef("run", ""), ReadSettings())
    cuts = sorted(random.Random(kind).sample(range(1, len(data)), 3))
    for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True):
        append(root / "train.log", data[start:stop])
        outcome = read_run(task)
        task.cursors = outcome.cursors
        assert outcome.entry == read_run(ReadTask(str(root), task.ref, task.read_settings)).entry


def test_thousands_commas_are_read_and_decimal_commas_are_not(root):
    entry, _ = read(root, {"train.log": "step 1,200 loss 1,234.5 tokens=12,345,678 acc=0,412\n"})
    assert (values(entry, "metrics.loss"), values(entry, "metrics.tokens")) == ({1200: 1234.5}, {1200: 12345678})
    assert not any(entry["metrics"].get("acc", ()))


def test_steps_that_start_again_in_each_episode_are_no_restart(root):
    log = "".join(f"Episode {n}, Step {step}: Reward: {n}.{step}\n" for n in (1, 2, 3) for step in (1, 2))
    entry, reading = read(root, {"train.log": log})
    assert (entry["metrics"]["Reward"], reading.attempts) == ([1.1, 1.2, 2.1, 2.2, 3.1, 3.2], 1)


def test_an_f1_score_beside_a_validation_loss_has_its_name(root):
    entry, reading = read(
        root, {"train.log": "".join(f"Epoch {n}, dev loss: 1.{n}, f1 score: 0.{n}\n" for n in (1, 2))}
    )
    assert entry["metrics"]["dev_score"] == entry["metrics"]["dev_f1[score]"] == [0.1, 0.2]
    assert (reading.metric.name, reading.metric.guess) == ("metrics.dev_loss", None)


def test_best_values_beside_a_validation_are_no_stream(root):
    entry, _ = read(root, {"train.log": "".join(f"Best val acc: 0.{n}\nEpoch {n} val_loss 0.{n}\n" for n in (1, 2, 3))})
    assert "improvements" not in entry


def test_scoring_saved_epochs_is_no_restart(root):
    training = "".join(f"epoch: {e}, batch_id: 5, loss: 9\nepoch: {e} done, auc: 0.{e}, loss: {e}\n" for e in (1, 2, 3))
    scoring = "".join(
        f"load model {e}\nepoch: {e}, batch_id: 0, auc: 0.99\nepoch: {e} done, auc: 0.5{e}\n" for e in (1, 2)
    )
    entry, reading = read(root, {"train.log": training + scoring})
    assert (values(entry, "metrics_epoch.loss"), entry["inference"]["auc"]) == ({1: 1, 2: 2, 3: 3}, [0.51, 0.52])
    assert reading.attempts == 1


@pytest.mark.parametrize(
    "lines", ["[Train | N/3] loss 0.N\n[Valid | N/3] loss 1.N\n", "Test: [N/3] acc 0.N\nbatch loss: 0.N\n"]
)
def test_a_bare_fraction_may_count_batches_and_so_is_no_plan(root, lines):
    _, reading = read(root, {"train.log": "".join(lines.replace("N", n) for n in "123") + "Done\n"})
    assert (reading.progress.total, reading.end.sign) == (None, None)


def test_a_new_rate_is_not_the_new_value_of_the_loss(root):
    text = "".join(f"Validation loss increased, reducing lr from 0.{n} to 0.0{n}\n" for n in (1, 2, 3))
    assert read(root, {"train.log": text})[0]["run"]["axes"] == {}


@pytest.mark.parametrize(
    "lines",
    ["Epoch N\nTrain acc: 0.9\nVal acc: 0.9 (new best)\n", "Epoch N loss 9.N\nVal acc: 0.9, best: 0.9\n"],
)
def test_an_equal_value_is_no_echo(root, lines):
    entry, reading = read(root, {"train.log": "".join(lines.replace("N", n) for n in "123")})
    assert (reading.metric.column, values(entry, reading.metric.name)) == ("val_acc", {1: 0.9, 2: 0.9, 3: 0.9})


def test_a_test_beside_the_best_validation_is_no_series(root):
    entry, _ = read(root, {"train.log": "".join(f"best_val_acc: 0.{n}, test_acc: 0.{n}5\n" for n in (1, 2, 3))})
    assert (list(entry["run"]["axes"]), list(entry["improvements"])) == (["improvements"], ["row", "val_acc"])


def test_a_gauge_joins_the_step_above_it(root):
    entry, _ = read(
        root, {"train.log": "Step 5/9\n  Loss: 0.5\n  Grad norm: 2.5\nStep 6/9\n  Loss: 0.4\n  Grad norm: 1.5\n"}
    )
    assert values(entry, "metrics.grad_norm") == {5: 2.5, 6: 1.5}


@pytest.mark.parametrize(
    "stump", ['{"step": 2, "phase": "val', '{"step": 2, "test', '{"val": 1, "step": 2, "loss": 0.', "{'step': 2, 'eval"]
)
def test_the_stump_of_a_torn_record_names_no_stream(root, stump):
    entry, _ = read(root, {"train.log": f'{{"step": 1, "loss": 0.9}}\n{stump}{{"step": 3, "loss": 0.7}}\n'})
    assert (list(entry["run"]["axes"]), values(entry, "metrics.loss")) == (["metrics"], {1: 0.9, 3: 0.7})


def test_a_best_so_far_in_a_table_does_not_hide_the_consoles_series(root):
    losses = ["0.9", "0.7", "0.6", "0.5", "nan"]
    table = "epoch,best_val_loss\n" + "".join(f"{e},{loss}\n" for e, loss in enumerate(losses[:4]))
    entry, reading = read(
        root, {"log.csv": table, "train.log": "".join(f"epoch {e} val_loss {v}\n" for e, v in enumerate(losses))}
    )
    assert (len(values(entry, "metrics.val_loss")), reading.divergence.at) == (5, 4)


BATCH_BY_BATCH = {
    "a named bar": "\rValid: 50%|##  | {n}/40 [00:01<00:01,  2.00it/s, acc={acc:.4f}]",
    "a shorter bar": "\r 50%|##  | {n}/40 [00:01<00:01,  2.00it/s, acc={acc:.4f}]",
    "Torch's bar": " [====>...]  Step: 9ms | Tot: 1s2ms | acc: {acc:.4f}% (1/2) {n}/40 \r",
    "bare brackets": "Test: [{n}/40] acc {acc:.4f}\n",
    "samples": "Sample: {n}, validation acc: {acc:.4f}\n",
}


@pytest.mark.parametrize("is_running", [True, False], ids=["running means", "single batches"])
@pytest.mark.parametrize("kind", BATCH_BY_BATCH)
def test_an_evaluations_last_batch_counts_only_as_a_running_mean(root, kind, is_running):
    generator, text, results = random.Random(1), "", {}
    for epoch in (1, 2, 3):
        batches = [generator.random() for _ in range(40)]
        shown = [sum(batches[:n]) / n for n in range(1, 41)] if is_running else batches
        text += f"Epoch {epoch}\n100%|####| 200/200 [00:01<00:00,  2.00it/s, acc=9.{epoch}]\n"
        text += "".join(BATCH_BY_BATCH[kind].format(n=n, acc=acc) for n, acc in enumerate(shown, 1)) + "\n"
        results[epoch] = round(shown[-1], 4)
    by_line(console(), text, "log")
    entry, reading = read(root, {"train.log": text})
    assert values(entry, "metrics.acc") == {1: 9.1, 2: 9.2, 3: 9.3}
    assert values(entry, reading.metric.name) == results if is_running else list(entry["run"]["axes"]) == ["metrics"]


def test_an_evaluations_bar_follows_the_trainings_pass_where_no_epoch_is_named(root):
    text = ""
    for epoch in (1, 2):
        text += f"Training:  50%|##  | 100/200 [00:01<00:00,  2.00it/s, acc=9.9]\rTraining: 100%|####| 200/200 [00:01<00:00,  2.00it/s, acc=9.{epoch}]\n"
        text += "".join(BATCH_BY_BATCH["a named bar"].format(n=n, acc=epoch + 1 / n) for n in range(1, 41)) + "\n"
    entry, reading = read(root, {"train.log": text})
    assert values(entry, reading.metric.name) == {1: 1.025, 2: 2.025}


@pytest.mark.parametrize(
    "line", ["ratio: 0.N", "loss = 0.N * a + b", "top_p: 0.N", '{"text": "a cat", "score": 0.N}', "SCORE_THRESH: 0.N"]
)
def test_changing_numbers_alone_make_no_series(root, line):
    entry, _ = read(root, {"train.log": "".join(line.replace("N", digit) + "\n" for digit in "123")})
    assert entry["run"]["axes"] == {}


def test_a_config_is_no_series(root):
    entry, _ = read(root, {"train.log": "    iou_thr=0.5,\n    iou_thr=0.7,\nstep 1 loss 0.5\n"})
    assert entry["run"]["axes"] == {"metrics": "step"}


@pytest.mark.parametrize(("name", "streams"), [("loss", ["metrics"]), ("accuracy", [])])
def test_a_text_file_of_any_name_is_a_log_if_it_has_many_losses(root, name, streams):
    entry, _ = read(root, {"try2.txt": "".join(f"{name}: 0.{n}\n" for n in range(1, 7))})
    assert list(entry["run"]["axes"]) == streams


@pytest.mark.parametrize(
    "kind", ["words after the measure", "a sentence", "assignments", "a value for each class", "a remark with no sign"]
)
def test_a_gleaned_metric_is_never_sure(root, kind):
    assert read(root, {"train.log": log_of(kind)})[1].metric.guess


@pytest.mark.parametrize(
    "lines", ["Validation loss decreased (9.9 --> 0.N). Saving\n", "train loss 0.N\nValid: [N/20] loss 0.N\n"]
)
def test_improvements_and_counted_evaluations_are_never_sure(root, lines):
    metric = read(root, {"train.log": "".join(lines.replace("N", digit) for digit in "1234")})[1].metric
    assert is_held_out(metric.name) and metric.guess


def test_a_gleaned_value_joins_its_row_and_leaves_the_metric_sure(root):
    text = "".join(f"Epoch {n} val_acc: 0.{n}, val loss per token: 1.{n}, v_recon 2.{n}\n" for n in (1, 2, 3))
    entry, reading = read(root, {"train.log": text})
    assert (reading.metric.name, reading.metric.guess) == ("metrics.val_acc", None)
    assert entry["metrics"]["val_loss[per_token]"] == entry["metrics"]["token"] == [1.1, 1.2, 1.3]
    assert entry["metrics"]["v_recon"] == [2.1, 2.2, 2.3]


def test_a_count_of_an_unknown_name_must_rise(root):
    entry, _ = read(root, {"train.log": "".join(f"worker={n % 2} load=0.{n}\n" for n in range(1, 9))})
    assert entry["run"]["axes"] == {}


def test_a_table_with_no_counter_goes_on(root):
    text = "starting\nLearning Rate\tTrain Loss\tValid Loss\t\n" + "".join(f"0.1\t9.9\t{v}\t\n" for v in SCORES)
    entry, reading = read(root, {"train.log": text})
    assert (reading.metric.name, entry["metrics"]["Valid Loss"]) == ("metrics.Valid Loss", SCORES)


def test_an_evaluation_before_the_first_position_joins_the_later_ones(root):
    text = "".join(f"evaluate:dev\nf1: {v}\niteration:{n} step:{n}/82, loss: 9.9\n" for n, v in enumerate(SCORES, 2))
    assert list(values(read(root, {"train.log": text})[0], "dev.f1").values()) == SCORES


@pytest.mark.parametrize(
    ("name", "line", "is_log"),
    [
        ("try2.txt", "average reward: 0.N", True),
        ("train_output.txt", "accuracy: 0.N", True),
        ("train_output.txt", "Traceback (most recent call last):\nValueError: N", True),
        ("train_output.txt", "N is a sentence", False),
        ("try2.txt", "Epoch N: 0.N", False),
    ],
)
def test_which_text_files_are_logs(root, name, line, is_log):
    write(root / name, "".join(line.replace("N", str(n)) + "\n" for n in range(1, 7)))
    assert has_logs(Disk(str(root)).folder("")) == is_log


@pytest.mark.parametrize(("line", "streams"), [("Step {} loss=0.5\n", ["metrics"]), ("copied {} files\n", [])])
def test_a_name_that_ends_in_log_needs_no_suffix_if_it_has_rows(root, line, streams):
    entry, _ = read(root, {"Terminal_train_log": "".join(map(line.format, range(1, 9)))})
    assert list(entry["run"]["axes"]) == streams


def test_means_in_brackets_do_not_shift_a_tables_values_into_other_columns(root):
    rows = "".join(f"{n}  0.{n} (0.{n}5)  9{n}.0 (8{n}.0)  0.01\n" for n in (1, 2))
    assert "metrics" not in read(root, {"train.log": "Epoch  Loss  Acc  lr\n" + rows})[0]


def test_a_header_with_a_space_that_does_not_break(root):
    entry, _ = read(root, {"train.log": "Epoch | Val\xa0Loss\n1 | 0.5\n2 | 0.4\n"})
    assert entry["metrics"]["Val Loss"] == [0.5, 0.4]


def test_generated_text_does_not_make_a_column_of_each_sentence(root):
    words = ["".join(letters) for letters in itertools.product("bcdfghjklmnpqrst", repeat=3)]
    entry, reading = read(
        root, {"train.log": "".join(f"then one more x{w} got its score 0.5{n}\n" for n, w in enumerate(words * 2))}
    )
    assert (len(entry["metrics"]), reading.problems) == (101, ())


@pytest.mark.parametrize(("name", "is_unscorable"), [("loss", True), ("loss per token", False)])
def test_a_gleaned_loss_does_not_show_that_a_run_has_no_score(root, name, is_unscorable):
    write_training(root, "".join(f"Epoch {n} {name}: 0.{n}\n" for n in (1, 2, 3)), 3)
    assert read(root)[1].is_unscorable == is_unscorable


@pytest.mark.parametrize("line", ["Epoch N val loss on {}: {}", "Epoch N val_loss {1}"])
def test_two_values_in_each_epoch_below_the_trainings_are_both_kept_as_a_guess(root, line):
    lines = f"Epoch N/6 loss 4.N\n{line.format('birds', '0.N')}\n{line.format('cars', '1.N')}\n"
    entry, reading = read(root, {"train.log": "".join(lines.replace("N", digit) for digit in "123")})
    assert entry[reading.metric.stream][reading.metric.column] == [0.1, 1.1, 0.2, 1.2, 0.3, 1.3]
    assert (bool(reading.metric.guess), reading.attempts) == (True, 1)


@pytest.mark.parametrize(
    ("line", "is_sure"),
    [("val batch 30/50 loss", False), ("val step:0 loss:", False), ("- VAL - Batch 0 - Loss =", False), ("step 50 val loss", True)],
)  # fmt: skip
def test_the_only_batch_of_each_evaluation_is_a_guess(root, line, is_sure):
    text = "".join(f"Epoch {n}/6 loss 4.{n}\nEpoch {n} {line} 0.{n}\n" for n in (1, 2, 3))
    metric = read(root, {"train.log": text})[1].metric
    assert (is_held_out(metric.name), metric.guess is None) == (True, is_sure)


def test_padded_columns_with_commas_and_no_counter(root):
    entry, _ = read(root, {"log.txt": "train_loss, test_loss\n" + "".join(f"    9.9,    {v}\n" for v in SCORES)})
    assert entry["metrics"]["test_loss"] == SCORES


def test_each_cell_of_a_row_is_a_column_and_no_unit_or_prose_is(root):
    line = "step {0}, loss 1.{0}, adv 2.{0}, Mean Q Value -3.{0} | energy 4.{0} J, we went on with 5.{0}\n"
    entry, _ = read(root, {"train.log": "".join(map(line.format, (1, 2)))})
    assert entry["metrics"] == {"step": [1, 2], "loss": [1.1, 1.2], "adv": [2.1, 2.2], "Mean_Q_Value": [-3.1, -3.2]}


def test_ranks_whose_timers_differ_give_one_row(root):
    lines = (f"Epoch: [{e}][0/9] Data 0.{rank}1 (0.3) Loss 0.{e} (0.5)\n" for e in (1, 2, 3) for rank in (1, 2))
    entry, reading = read(root, {"train.log": "".join(lines)})
    assert (entry["metrics"]["Loss"], reading.attempts) == ([0.1, 0.2, 0.3], 1)


@pytest.mark.parametrize(("extra", "metric"), [(0, "metrics.total"), (7, "metrics.precision")])
def test_a_total_is_the_loss_if_its_terms_add_up_to_it(root, extra, metric):
    lines = (f"step {n} x 0.{n}0, conf 1.0{n}, total {1 + extra}.{n}{n}, precision: 0.0{n}\n" for n in (3, 2, 1))
    log = "".join(line.replace(line[:6], f"step {at}") for at, line in enumerate(lines, 1))
    assert read(root, {"train.log": log})[1].metric.name == metric


def test_a_box_takes_the_digits_of_the_line_before_it(root):
    box = "------------\n| eval/ | |\n|    mean_reward | {0:.3g} |\n| time/ | |\n|    total_timesteps | {1} |\n------------\n"
    said = "Eval num_timesteps={1}, episode_reward={0} +/- 3.10\nEpisode length: 90.00 +/- 1.00\n"
    log = (said + box).format(2034.49, 100) + (said + box).format(2031.07, 200) + box.format(2029.0, 300)
    entry, _ = read(root, {"train.log": log})
    assert values(entry, "metrics.eval/mean_reward") == {100: 2034.49, 200: 2031.07, 300: 2030}


FALLING = [round(2 / n + 0.01, 3) for n in range(1, 11)]


@pytest.mark.parametrize(
    ("line", "column"),
    [
        ("{v}", "unnamed_1"),
        ("{n} {v}", "unnamed_2"),
        ("{v},-13.{n}", "unnamed_1"),
        ("2031-03-04 10:00:00,120 - 7\t{n}\t{v}", "unnamed_3"),
        ("[Mar 29, 16:34:28] {n} {v}", "unnamed_2"),
        ("({v}, 0.8, 0.6) (0.1, 0.{n})", "unnamed_1"),
        ("tensor({v}, device='cuda:0', grad_fn=<DivBackward0>)", "unnamed_1"),
    ],
)
def test_numbers_with_no_names_are_a_guess_in_a_log_that_has_nothing_else(root, line, column):
    log = "".join(line.format(n=n, v=v) + "\n" for n, v in enumerate(FALLING))
    entry, reading = read(root, {"train.log": log})
    assert (entry["metrics"][column], reading.metric.column, reading.best.value) == (FALLING, column, min(FALLING))
    assert reading.metric.guess
    entry, _ = read(root, {"train.log": log + "epoch 1 loss 0.5\nepoch 2 loss 0.4\n"})
    assert streams_of(entry).keys() == {"metrics"} and entry["metrics"].keys() == {"epoch", "loss"}


@pytest.mark.parametrize(
    "lines",
    [
        [f"0.{n}5 0.3" for n in (5, 1, 9, 2, 8, 3, 7, 4, 6)],
        [f"[{v} 0.3]" for v in FALLING],
        [str(v) for v in FALLING[:4]],
    ],
    ids=["no trend", "an array", "too few"],
)
def test_a_dump_of_numbers_is_no_series(root, lines):
    assert read(root, {"train.log": "\n".join([*lines, ""])})[1].metric is None


def test_unnamed_numbers_in_a_validations_own_file_are_its(root):
    logs = {f"log_{phase}.txt": "".join(f"{n} {v + more}\n" for n, v in enumerate(FALLING)) for phase, more in (("train", 0), ("val", 1))}  # fmt: skip
    _, reading = read(root, logs)
    assert (reading.metric.name, reading.best.value) == ("val.unnamed_2", min(FALLING) + 1)


def test_an_evaluation_that_goes_back_with_the_training_is_of_a_new_attempt(root):
    epoch = "Training epoch: {0}\nMean training loss: 9.{1}\nEval epoch: {0}\nTop1: 0.{1}\n".format
    entry, reading = read(root, {"train.log": "".join(map(epoch, (1, 2, 3, 1, 2), (1, 2, 3, 4, 5)))})
    assert (values(entry, "metrics.Top1"), reading.attempts, "inference" in entry) == ({1: 0.4, 2: 0.5}, 2, False)


@pytest.mark.parametrize("loss", ["9.5", "nan"])
def test_a_validation_that_goes_back_is_of_a_new_attempt_once_that_trains(root, loss):
    log = "".join(f"step {n}00 val_loss 0.{n}\nstep {n}50 loss 9.{n}\n" for n in (1, 2, 3)) + "step 100 val_loss 0.7\n"
    entry, _ = read(root, {"train.log": log})
    assert values(entry, "metrics.val_loss") == {100: 0.1, 200: 0.2, 300: 0.3}
    assert entry["run"]["results"] == {"final_val_loss": 0.7}
    entry, reading = read(root, {"train.log": f"{log}step 150 loss {loss}\n"})
    assert (values(entry, "metrics.val_loss"), reading.attempts) == ({100: 0.7}, 2)


def test_epochs_that_are_rounded_alike_now_and_then_are_no_restarts(root):
    rows = [{"loss": round(3 - n / 100, 2), "epoch": round(n / 130, 2)} for n in range(2, 100)]
    entry, reading = read(root, {"train.log": "".join(f"{row}\n" for row in rows)})
    assert (entry["metrics"]["loss"], reading.attempts) == ([row["loss"] for row in rows], 1)
