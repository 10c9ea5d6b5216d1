"""Inputs that would take minutes or all memory if work grew faster than they do. `benchmarks/` has their timings."""

import gzip
import io
import pickle
import zipfile

import pytest

from collectord.checkpoints.files import inspect_file
from collectord.checkpoints.files.torch_index import tensors_in
from collectord.documents.limits import TOO_EXPANDED, TORN
from collectord.documents.pickles import load_data
from collectord.documents.values import Malformed, load_json, load_literal, number
from collectord.documents.yaml import load_yaml
from collectord.formats.console.reader import console
from collectord.formats.console.understanding import understand
from collectord.formats.events import events
from collectord.formats.history import history
from collectord.formats.rows import scalars, shape_of
from collectord.formats.table import table
from collectord.logs.sniffing import first_records
from collectord.runs.failures import diagnose
from collectord.series.records import Recorder, Records
from collectord.text.secrets import masked
from tests.formats.test_bulk import nested, record
from tests.support import read, values, write

MANY = 300_000


def test_the_last_of_many_glued_records_counts():
    template = understand("step \0 loss \0 " * 20_000, None)
    assert ([field[:2] for field in template.fields], template.after_torn) == ([("loss", 39_999)], True)


@pytest.mark.parametrize(
    ("start", "piece", "end"),
    [
        ("", "-", " x Epoch \0"),
        ("Epoch \0", "-", "x"),
        ("\0 step", " ", "x"),
        ("\0 ", "a+", ""),
        ("\0 ", "\u2500", ""),
        ("\0 |a", " ", "x"),
        ("", "it \0 ", ""),
    ],
)
def test_a_long_line_without_values_has_none(start, piece, end):
    template = understand(start + piece * (MANY // len(piece)) + end, None)
    assert template is None or not template.fields


def test_a_line_may_repeat_a_name_many_times():
    assert [field.name for field in understand("step \0 " + "a x=\0 " * 50_000, None).fields] == ["a_x"]


@pytest.mark.parametrize(
    ("start", "piece", "end"),
    [
        (b"[step=1,epoch=1]\n a=", b"1", b"x"),
        (b"--------\n| a |", b" ", b"x"),
        (b"", b"[step=1,epoch=", b":"),
        (b'{"a":' + b"[]" * 70, b'"\\', b""),
        (b"{'a': f'", b"{a}", b"'}"),
    ],
)
def test_a_line_of_a_megabyte_gives_no_row(start, piece, end):
    assert not first_records(console(), start + piece * (1_000_000 // len(piece)) + end + b"\n").count


def test_long_names_and_numbers():
    assert number("1" * MANY + "x") is None
    assert not shape_of(("step", "loss", "_" * MANY)).is_config
    assert scalars({"step": 1, "a" * MANY: dict.fromkeys(map(str, range(MANY)), 1)}) == {"step": 1}


def test_a_dict_is_no_key():
    with pytest.raises(Malformed):
        load_literal("{" * 60 + r"'\\'" + ": 1}" * 60)
    assert load_literal("{(1, 2): 3}") == {"[1, 2]": 3}


def test_depth_is_still_counted_outside_strings():
    assert load_json('["' + "[" * 100 + '"]') == ["[" * 100]
    with pytest.raises(Malformed, match="nested"):
        load_json('["\\"", ' + "[" * 100)


def test_one_long_list_among_many_empty_ones():
    empty = "".join(f'"k{key}": [], ' for key in range(100_000))
    recorder = Recorder(Records())
    history(1).parse(f'{{{empty} "loss": {[1] * 30_000}}}'.encode(), recorder)
    assert recorder.records.count == 30_000


def test_short_rows_under_a_wide_header():
    records = first_records(table(), b"step,loss" + b",a" * 100_000 + b"\n" + b"x\n" * 50_000)
    assert sum(records.skipped.values()) == 50_001


def test_an_error_is_found_among_long_words():
    text = ("key" * 1300 + "\n") * 500 + "CUDA error: out of memory"
    assert diagnose("err", text).ending.cause == "gpu_oom"


def test_a_token_is_masked_after_many_false_starts():
    assert masked("eyJ-" * MANY + "eyJaaaaaaaa.eyJbbbbbbbb.hunter2").endswith("***")
    assert masked("-" * MANY + "token hunter2").endswith("token ***")


def test_a_gzipped_log_that_expands_too_far_is_refused(root):
    _, reading = read(root, {"train.log": "step=1 loss=2\n", "train.log.1.gz": gzip.compress(b"a\n" * 500_000) * 500})
    assert [problem.text for problem in reading.problems] == [TOO_EXPANDED]


def test_a_gzipped_log_may_begin_with_much_of_the_same(root):
    rows = "".join(f"step={step} loss={1 / step}\n" for step in range(1, 2001))
    entry, reading = read(root, {"train.log.gz": gzip.compress((("=" * 20_001 + "\n") * 150 + rows).encode())})
    assert (len(values(entry, "metrics.loss")), reading.problems) == (2000, ())


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(50)),
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)),
        "&a {" + "k: 1, " * 20_000 + "b: [" + "{<<: *a}, " * 20_000 + "]}",
    ],
    ids=["merges", "lists", "within itself"],
)
def test_yaml_that_expands_too_far_is_refused(text):
    with pytest.raises(ValueError, match=TOO_EXPANDED):
        load_yaml(text)


def test_ordinary_yaml_aliases_are_followed():
    assert load_yaml("a: &a {b: 1}\nc: {<<: *a, d: *a}")["c"] == {"b": 1, "d": {"b": 1}}


@pytest.mark.parametrize("text", ["!!bool maybe", "!!int ''", "1:" * 500 + "1.0"], ids=["bool", "int", "float"])
def test_a_yaml_value_that_does_not_suit_its_tag_is_malformed(text):
    with pytest.raises(ValueError, match="not valid YAML"):
        load_yaml(text)


SHARED = b")" + (pickle.DUP + pickle.TUPLE2) * 60


@pytest.mark.parametrize(
    "data",
    [
        b"}" + SHARED + b"Ns.",
        b"(" + SHARED + b"\x91.",
        SHARED + b"Q.",
        b"})" + pickle.TUPLE1 * MANY + b"Ns.",
        b"ca\nb\nq\0(" + b"N" * MANY + b"tq\1" + b"h\0h\1R" * MANY + b".",
        b"N" + b"".join(b"p%d\n" % (n * (2**61 - 1)) for n in range(MANY)) + b".",
    ],
    ids=["key", "set", "reference", "deep key", "arguments", "memo"],
)
def test_a_pickle_cannot_multiply_its_work(data):
    with pytest.raises(ValueError, match="not a whole pickle"):
        load_data(data)


def test_a_deep_pickle_is_searched_for_tensors():
    assert not list(tensors_in(load_data(b"]" * MANY + b"a" * (MANY - 1) + b".")))


def zipped(index, method):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("a/data.pkl", index)
    return file.getvalue()


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zipped_index_that_expands_too_far_is_kept_unchecked(root, method):
    file = write(root / "a.pt", zipped(b"N0" * 2_000_000 + b"N.", method))
    assert inspect_file(str(file)).health == "unchecked"


def test_an_index_before_the_start_of_its_zip_is_kept_unchecked(root):
    data = zipped(b"N.", zipfile.ZIP_STORED)
    assert inspect_file(str(write(root / "a.pt", data[:-6] + b"\xff\xff\0\0" + data[-2:]))).health == "unchecked"


def test_a_hole_in_the_start_of_a_log_is_no_number():
    assert first_records(console(), b"step 1 \0\0\0 loss 0.5\nstep 2 loss 0.4\n").count == 1


def test_a_number_in_place_of_an_events_tag_is_no_length():
    huge = b"\x08" + b"\xff" * 5 + b"\x7f"
    assert first_records(events(), record(1, nested(0x2A, nested(0x0A, huge)))).skipped == {TORN: 1}
