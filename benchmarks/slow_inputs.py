"""Time and memory on inputs that are built to be slow: python benchmarks/slow_inputs.py [WORD]

Each is collected at one size and at four times that, less the cost of an empty sweep. Neither may grow much faster.
"""

import gzip
import pickle
import sys
import tempfile
import zipfile
from collections.abc import Callable
from io import BytesIO
from pathlib import Path

from measure import COLLECTORD, cost, report

ROW = "step=1 loss=0.5\n"
# CPU seconds and megabytes that are within the noise of starting a process.
SLACK = 0.3, 20


def lines(make: Callable[[int], str]) -> Callable[[int], str]:
    """Twenty such lines that all differ, so that no cache answers for them."""
    return lambda n: "".join(f"{'z' * line} {make(n)}\n" for line in range(20))


def aliases(n: int) -> str:
    merges = (f"a{level}: &a{level} {{<<: [*a{level - 1}, *a{level - 1}]}}\n" for level in range(1, n // 100))
    return "a0: &a0 {k: 1}\n" + "".join(merges)


def shared_key(n: int) -> bytes:
    """A dict whose key is a pair of one pair twice over, and so on."""
    return b"\x80\x02})" + (pickle.DUP + pickle.TUPLE2) * (n // 100) + b"Ns."


def zipped_index(n: int) -> bytes:
    file = BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/data.pkl", b"\x80\x02" + b"N0" * 1500 * n + b"N.")
    return file.getvalue()


def keys(count: int, value: str) -> str:
    return ",".join(f'"k{key}":{value}' for key in range(count))


# By name: a file, and its contents for a size.
INPUTS: dict[str, tuple[str, Callable[[int], str | bytes]]] = {
    "one counter again and again": ("train.log", lines(lambda n: "step 1 loss 0.5 " * (n // 16))),
    "a new name in each row of one epoch": (
        "train.log",
        lambda n: "".join(f"epoch 1 loss{k}={k}.5\n" for k in range(n // 4)) + "epoch 1 loss1=0.25\n",
    ),
    "counters without values": ("train.log", lines(lambda n: "step 1 " * (n // 7))),
    "one name again and again": ("train.log", lines(lambda n: "step 1 " + "a x=1 " * (n // 6))),
    "described measures": ("train.log", lines(lambda n: "step 1 " + "loss of x: 0.5 a_b 0.5 " * (n // 23))),
    "measures of two words": ("train.log", lines(lambda n: "step 1 " + "win rate: 0.5 v_x 0.5 " * (n // 22))),
    "a dict for each phase": ("train.log", lines(lambda n: "a" * (n // 2) + " val {'loss': 1}" * (n // 32))),
    "a new sentence in each line": (
        "train.log",
        lambda n: "".join(f"and so {''.join(chr(98 + int(d)) for d in str(k))} got a score 0.5\n" for k in range(n)),
    ),
    "dashes before a heading": ("train.log", lines(lambda n: "-" * n + " x Epoch 3")),
    "spaces after a counter": ("train.log", lines(lambda n: "1 step" + " " * n + "x")),
    "sums without a value": ("train.log", lines(lambda n: "1 " + "a+" * (n // 2))),
    "a rule of box characters": ("train.log", lines(lambda n: "1 " + "\u2500" * n)),
    "keykey in stderr": ("train.err", lambda n: "key" * n),
    "keykey after an error": ("train.err", lambda n: "Error\n" + 3 * lines(lambda n: "key" * n)(n // 15)),
    "a number that is none": ("metrics.jsonl", lambda n: '{"step":1,"loss":1,"a":"' + "1" * 10 * n + 'x"}\n'),
    "an open string": ("metrics.jsonl", lambda n: '{"a":' + "[]" * 70 + '"\\' * 10 * n + "\n"),
    "a long name over many": ("metrics.jsonl", lambda n: f'{{"step":1,"{"a" * 10 * n}":{{{keys(n, "1")}}}}}\n'),
    "dicts as keys": ("train.log", lambda n: "{'a': " + "{" * (n // 400) + "'\\\\'" + ":1}" * (n // 400) + "}\n"),
    "an f-string": ("train.log", lambda n: "{'a': f'" + "{a}" * 4 * n + "'}\n"),
    "lists of unequal length": ("history.json", lambda n: f'{{"loss":[{"1," * n}1],{keys(n, "[]")}}}'),
    "short rows under a wide header": ("metrics.csv", lambda n: "step,loss" + ",a" * n + "\n" + "x\n" * n),
    "gzipped NULs": ("train.log.gz", lambda n: gzip.compress(bytes(25_000 * n))),
    "gzipped short lines": ("train.log.gz", lambda n: gzip.compress(b"a\n" * 5000 * n)),
    "YAML aliases": ("config.yaml", aliases),
    "a YAML map within itself": ("config.yaml", lambda n: f"&a {{{keys(n, ' 1')}, b: [{'{<<: *a},' * n}]}}"),
    "a pickle's shared key": ("step_1.pt", lambda n: pickle.dumps(0x1950A86A20F9469CFC6C, 2) + shared_key(n)),
    "a zipped index": ("step_1.pt", zipped_index),
}


def collected(name: str, contents: str | bytes) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as root:
        run = Path(root, "run")
        run.mkdir()
        (run / "stdout.log").write_text(ROW)
        (run / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        took = cost([COLLECTORD, "collect", root])
        return took.cpu, took.megabytes


def main(word: str = "") -> None:
    empty = collected("train.log", ROW)
    for what, (name, make) in INPUTS.items():
        if word in what:
            small, large = (
                [max(total - idle, 0) for total, idle in zip(collected(name, make(n)), empty, strict=True)]
                for n in (4900, 19_600)
            )
            is_met = all(after <= 6 * before + slack for before, after, slack in zip(small, large, SLACK, strict=True))
            figure = f"{small[0]:.2f} s, {small[1]:.0f} MB; 4x the size: {large[0]:.2f} s, {large[1]:.0f} MB"
            report(what, figure, "at most 6x", is_met)


if __name__ == "__main__":
    main(*sys.argv[1:])
