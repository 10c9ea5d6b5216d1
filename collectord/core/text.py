"""Untrusted text, made safe to show: no control characters, no secrets."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

MASK = "***"

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[@-Z\\-_])")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_SECRET_WORD = (
    r"(?:api[_-]?key|access[_-]?key(?:[_-]?id)?|private[_-]?key|secret(?:[_-]?key)?|passw(?:or)?d|passphrase"
    r"|credentials?|webhook(?:[_-]?url)?|authorization|jwt|(?-i:_KEY|_PASS|_PAT)"
    r"|(?<!eos_)(?<!bos_)(?<!pad_)(?<!sep_)(?<!cls_)(?<!unk_)(?<!mask_)(?<!per_)(?<!next_)token)"
)
_SECRET_KEY = f"(?i){_SECRET_WORD}$"
_SECRET_TEXT = (
    rf"""(?i)({_SECRET_WORD}\\?["']?\s*[:=]\s*(?:Bearer |Basic |token )?)(?:"[^"\n]*"|'[^'\n]*'|[^\s,;&]+)"""
    rf"|(--[\w-]{{0,40}}{_SECRET_WORD} +|\bBearer +|hooks\.slack\.com/services/|/api/webhooks/)[^\s'\"]+"
    r"|(://[^/\s:@]{0,100}:)[^/\s@]{1,200}(?=@)"
    r"|(?-i:\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|wandb_v1_\w{20,}|A[KS]IA[A-Z0-9]{16}))"
)
# Every secret has one of these near it, in lower case and less digits and dots. Each starts with
# fixed text, which makes it far cheaper to search for than the patterns above.
_SECRET_HINTS = (
    *(
        rf"""{word}\w*(?:\\?["']?\s*[:=]| )"""
        for word in "key secret pass credential authorization jwt _pat token".split()
    ),
    *"webhook bearer hooksslack @ hf_ sk- gh[pousr]_ glpat xox wandb_v a[ks]ia".split(),
)


def encodable(text: str) -> str:
    """Spell out the bytes of a file name that is not UTF-8."""
    if text.isascii():
        return text
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace").decode()


def without_escapes(text: str) -> str:
    return _ESCAPE.sub("", text) if "\x1b" in text else text


def printable(text: str) -> str:
    """Text that cannot drive a terminal. Newlines and tabs stay."""
    return text if text.isprintable() else _CONTROL.sub("", without_escapes(encodable(text)))


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", " ").replace("\t", " ")


def may_hold_secret(data: bytes) -> bool:
    """The configs of a sweep differ only in their numbers, so the answer for one does for all."""
    words = data.translate(None, b"0123456789.")
    return _has_hint(words) if len(words) < 1 << 14 else _has_hint.__wrapped__(words)


@lru_cache(maxsize=256)
def _has_hint(words: bytes) -> bool:
    text = words.decode("latin-1").lower()
    return any(re.search(hint, text) for hint in _SECRET_HINTS)


def masked(text: str) -> str:
    if not may_hold_secret(text.encode("utf-8", "replace")):
        return text
    return re.sub(_SECRET_TEXT, lambda found: (found[1] or found[2] or found[3] or "") + MASK, text)


def masked_data(value: Any) -> Any:
    if isinstance(value, str):
        return masked(value)
    if isinstance(value, list):
        return [masked_data(item) for item in value]
    if isinstance(value, dict):
        return {
            key: MASK if item and isinstance(item, str) and re.search(_SECRET_KEY, key) else masked_data(item)
            for key, item in value.items()
        }
    return value


def excerpt(text: str, limit: int = 300) -> str:
    line = masked(one_line(text[: limit + 500])).strip()
    return line if len(line) <= limit else line[: limit - 3] + "..."


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, with a leading space; empty when nothing is near."""
    import difflib

    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" Did you mean {one_line(nearest[0])!r}?" if nearest else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def natural_key(name: str) -> list[tuple[int, str]]:
    """Orders `step_9000` before `step_10000`."""
    parts = re.split(r"([0-9]{1,30})", name)
    return [(int(part), "") if index % 2 else (-1, part) for index, part in enumerate(parts)]
