"""What the daemon costs a login node, on 10,000 runs of which 200 are live. Usage: python benchmarks/footprint.py"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import generate
import psutil
from measure import daemon, report
from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer

RUNS, LIVE = 10_000, 200
WINDOW = 90
PASSES = 1000
STRETCH = 300


def family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def megabytes(process: psutil.Process) -> float:
    return sum(member.memory_info().rss for member in family(process)) / 1e6


def cpu_share(process: psutil.Process, during: Callable[[], object]) -> float:
    def seconds() -> float:
        return sum(sum(member.cpu_times()[:4]) for member in family(process))

    before, started = seconds(), time.monotonic()
    during()
    return (seconds() - before) / (time.monotonic() - started)


class Writers:
    def __init__(self, root: Path) -> None:
        self._logs, self._written, self._rng = sorted(root.glob("logs/*/stdout.log"))[:LIVE], 0, random.Random(0)

    def write_line(self) -> None:
        """To the next run in turn: a line that becomes a row."""
        turn, number = divmod(self._written, LIVE)
        with self._logs[number].open("a") as log:
            log.write(
                generate.epoch_lines(self._rng, 11 + turn // 3, 100_000, 0, 0).splitlines(keepends=True)[turn % 3]
            )
        self._written += 1

    def every_ten_seconds(self) -> None:
        started = time.monotonic()
        for number in range(LIVE * WINDOW // 10):
            time.sleep(max(started + number * 10 / LIVE - time.monotonic(), 0))
            self.write_line()


class Passes(FileSystemEventHandler):
    """A pass ends by renaming the lock's token to `free`."""

    count = 0

    def on_moved(self, event: FileSystemEvent) -> None:
        self.count += str(event.dest_path).endswith("free")


def growth(root: Path, config: Path, writers: Writers) -> None:
    """Polling very often makes the passes come quickly. Memory rises between writes, so each stretch's low counts."""
    config.write_text(config.read_text() + '[daemon]\npoll_interval = "0.1s"\n')
    passes, observer, samples = Passes(), Observer(), []
    with daemon("--config", config) as started:
        observer.schedule(passes, str(root / ".collectord/lock"))
        observer.start()
        process = psutil.Process(started.pid)
        while passes.count < PASSES + 2 * STRETCH:
            writers.write_line()
            time.sleep(0.05)
            samples.append((passes.count, process.memory_info().rss / 1e6, process.num_fds()))
        observer.stop()
    (memory, files), (later_memory, later_files) = (
        [min(sample[column] for sample in samples if first <= sample[0] < first + STRETCH) for column in (1, 2)]
        for first in (STRETCH, PASSES + STRETCH)
    )
    figure = f"{memory:.1f} to {later_memory:.1f} MB; {files} to {later_files} open files"
    is_flat = later_memory <= 1.02 * memory and later_files <= files
    report(f"over {PASSES:,} passes, after a warm-up", figure, "no growth, to 2%", is_flat)


def main(folder: Path) -> None:
    root, config = folder / "sweep", folder / "sweep.toml"
    generate.pycls_sweep(root, RUNS, 10, deep=False, live=LIVE)
    generate.add_checkpoints(root, 2)
    config.write_text('[sweep]\npath = "sweep"\n[retention]\nkeep_last = 2\n[slurm]\nenabled = false\n')
    writers = Writers(root)
    with daemon("--config", config) as started:
        process = psutil.Process(started.pid)
        time.sleep(15)
        idle = cpu_share(process, lambda: time.sleep(WINDOW))
        report("idle: CPU", f"{idle:.2%} of a core", "1%", idle < 0.01)
        report(
            "idle: memory",
            f"{megabytes(process):.0f} MB in {len(family(process))} process",
            "150 MB",
            megabytes(process) < 150,
        )
        busy = cpu_share(process, writers.every_ten_seconds)
        report(f"{LIVE} runs logging every 10 s: CPU", f"{busy:.1%} of a core", "10%", busy < 0.1)
        time.sleep(30)
        report(
            "idle again: memory",
            f"{megabytes(process):.0f} MB in {len(family(process))} process",
            "150 MB",
            megabytes(process) < 150,
        )
    growth(root, config, writers)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as temporary:
        main(Path(temporary))
