"""Any other script: logs are found by their names and read by their looks, or as [sweep.layout] says."""

import re

from collectord.checkpoints.layouts.layout import LayoutContext
from collectord.formats.console.closing import ClosingLine
from collectord.formats.console.rounds import has_round_left, names_more
from collectord.plugins.kept_end import lasting_end
from collectord.plugins.log_search import search_logs
from collectord.plugins.run_folder import RunFolder
from collectord.plugins.saved_params import saved_params
from collectord.plugins.trainer import Trainer, TrainerReport
from collectord.runs.plans import planned_lengths
from collectord.runs.progress import progress_of
from collectord.runs.run import End, Progress
from collectord.series.names import is_held_out
from collectord.series.records import Facts
from collectord.series.scans import is_finite
from collectord.series.streams import Series, unit_of
from collectord.text.messages import excerpt
from collectord.text.problems import Problem
from collectord.text.units import format_position


def _describe(run: RunFolder, series: Series, facts: Facts) -> TrainerReport:
    layout, params = run.layout, run.tracked_params | saved_params(run) | facts.params
    report = TrainerReport(params=params)
    total = params.get(layout.total) if isinstance(layout.total, str) else layout.total
    if is_finite(total):
        units = [stream.axis.unit for stream in series.streams.values()]
        report.planned = {unit_of(layout.axis) if layout.axis else units[0] if units else "epoch": total}
    elif layout.total and series.streams:
        run.disk.problems.append(
            Problem(
                "setting", "", f"layout.total names the parameter {layout.total}, which is not a number in this run"
            )
        )
    context = run.context(params)
    named = sorted({path for pattern in layout.checkpoints for path in run.folder.glob(pattern)})
    found = run.assemble(context, named if layout.checkpoints else None)
    report.saves = found.saves
    metrics = (known.metric(context) for known in found.layouts if known.metric)
    report.metric, report.goal = next(filter(None, metrics), run.proofs.metric or (None, None))
    params = params | run.launched
    report.progress = progress_of(series.streams, report.planned or facts.planned, params)
    if layout.done_file or layout.done_text:
        report.finished = facts.finished or any(map(run.folder.glob, layout.done_file))
        report.end = End("the sign that the settings name is there", is_declared=report.finished)
    else:
        report.end = _end(run, context, report.progress)
        is_stated = bool(report.planned) or planned_lengths(params).get("step") == report.progress.total
        is_stated = is_stated or any(known.states_plan for known in found.layouts)
        # The layout that stated it may have been known only by saves that have gone since.
        is_stated = is_stated or (run.proofs.final_save or (None,))[0] == report.progress.done
        report.is_plan_sure = report.progress.unit != "step" or is_stated or bool(report.end.reason)
    return report


def _end(run: RunFolder, context: LayoutContext, progress: Progress) -> End:
    """Words that any script may print are only ever a second sign, but for an early stop."""
    if stop := next((line for line in run.closing if line.is_interruption), None):
        return End(doubt=f"it was stopped: {excerpt(stop.text, 100)}", is_declarable=True)
    if sequel := next((line for line in run.closing if line.is_going_on), None):
        return End(doubt=f"it goes on: {excerpt(sequel.text, 100)}", is_declarable=True)
    stated = [planned_lengths(params) for params in (context.params, *(r.facts.params for r in run.records.values()))]
    longest = max(plans.get(progress.unit, 0) for plans in stated)
    if progress.total and longest > progress.total + 1:
        return End(doubt=f"its parameters plan {format_position(longest)} {progress.unit}s", is_declarable=True)
    known = next(filter(None, (layout.end_in(context) for layout in run.assembly.layouts)), None)
    known = lasting_end(run, known, progress.done)
    said = next((f"it printed `{excerpt(line.text, 60)}`" for line in run.closing if line.is_end), None)
    may_go_on = any(names_more(line.text) for line in run.closing) or any(
        has_round_left(records, context.params) for records in run.records.values()
    )
    if progress.is_complete:
        return End(sign=known or said, is_declarable=True, may_go_on=may_go_on)
    if any(_is_real_early_stop(line, context) for line in run.closing):
        return End("it stopped early on its metric", known or said, is_declarable=True, may_go_on=may_go_on)
    return End(known, is_declarable=True)


def _is_real_early_stop(line: ClosingLine, context: LayoutContext) -> bool:
    """PPO says the same of one update. In a file of its own, the line may be from an earlier training in the job."""
    named = re.search(r"(?i)(?:at|after|on|in) (?:(epoch)|step|iter\w*)\W{0,3}(\d{1,15})", line.text)
    logged = context.log.positions.get("epoch" if named and named[1] else "step")
    is_here = not named or (bool(logged) and int(named[2]) >= (logged or [0])[-1] - 1)
    is_validated = any(is_held_out(".".join(pair)) for pair in context.log.columns)
    return line.is_early_stop and is_here and is_validated and (line.is_among_rows or not context.log.series.restarts)


TRAINER = Trainer(
    name="generic",
    looks_for="*.log, *.out, log.txt, *.jsonl, *.csv and TensorBoard event files",
    logs=search_logs,
    describe=_describe,
    order=100,
)
