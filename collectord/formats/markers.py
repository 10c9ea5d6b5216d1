"""Console output that is read only for the signs of a launch and of the end."""

import re
from functools import partial

from collectord.core.records import Recorder
from collectord.formats.format import Format


def markers(launch: bytes, finish: bytes = b"(?!)") -> Format:
    """Named groups in `finish` are noted as the planned length in that unit."""
    pattern = re.compile(b"(?P<launch>" + launch + b")|" + finish)
    return Format(repr(pattern.pattern), "lines", partial(_parse, pattern), is_console=True)


def _parse(pattern: re.Pattern[bytes], chunk: bytes, recorder: Recorder) -> None:
    for found in pattern.finditer(chunk):
        if found["launch"]:
            recorder.launch()
        else:
            recorder.facts.finished = True
            recorder.facts.planned.update({unit: int(total) for unit, total in found.groupdict().items() if total})
