"""Which place a piece belongs to, by the rules below, and on what evidence."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from collectord.checkpoints import names
from collectord.reading.joining.places import Places
from collectord.reading.joining.traces import LAG, SKEW
from collectord.runs.pieces import Piece, Use

SCORE = re.compile(r"\d\.\d{3,}")

# How far a rule's word goes. A job that only reads a place may fit it by a weak one, and another sweep's job by chance.
# A training with the same seed may have the same rows.
Strength = Literal["sure", "rows", "weak", "chance", "guess"]


class Fit(NamedTuple):
    """The places that one piece fits. With more than one, it is joined to none."""

    places: frozenset[str]
    # It follows the piece's name, as in "names it as where it writes".
    evidence: str
    strength: Strength

    @property
    def is_guess(self) -> bool:
        """Whether it is too little to remove checkpoints by."""
        return self.strength == "guess"


@dataclass
class Named:
    """For each use, the places that a piece names, each with the paths that it names inside."""

    by_use: dict[Use, dict[str, set[str]]] = field(default_factory=lambda: {use: {} for use in get_args(Use)})

    def saves_in(self, place: str) -> set[str]:
        """The checkpoints there that it names, and does not load."""
        inside = self.by_use["writes"].get(place, set()) | self.by_use["names"].get(place, set())
        return set(filter(_is_save, inside))

    def writes_saves_in(self, place: str) -> bool:
        """Whether it says that it has written a checkpoint there."""
        return any(map(_is_save, self.by_use["writes"].get(place, ())))

    def loads_save_in(self, place: str) -> bool:
        """Whether it says that it loads a checkpoint from there."""
        return any(map(_is_save, self.by_use["loads"].get(place, ())))

    def reads_saves(self) -> bool:
        """Whether it loads a checkpoint of any place, or names one without a verb."""
        uses = (self.by_use["loads"], self.by_use["names"])
        return any(_is_save(path) for use in uses for inside in use.values() for path in inside)


def named_by(piece: Piece, places: Places) -> Named:
    """The places that a piece's paths lie in."""
    named = Named()
    for mention in piece.mentions:
        if found := places.at(mention.path, piece):
            for use in ("resumes", "loads") if mention.use == "resumes" else (mention.use,):
                named.by_use[use].setdefault(found[0], set()).add(found[1])
    return named


def _is_save(path: str) -> bool:
    return names.is_checkpoint_file(posixpath.basename(path)) or any(map(names.is_numbered_save, path.split("/")))


def _written(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    """An evaluation loads from a run's folder, and leaves its results there."""
    return (
        place
        for place, inside in named.by_use["writes"].items()
        if place not in named.by_use["loads"] or "" in inside or any(map(_is_save, inside))
    )


def _held(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    return named.by_use["holds"]


def _same_params(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    """Another sweep may have tried the same, so the folder must also have been written to while it ran."""
    traces, alike = places.traces, places.with_settings(piece.settings)
    began, last_write = (traces.began(piece), traces.last_write(piece)) if alike else (0, 0)
    for place in alike:
        if not traces.has_saves(place):
            yield from [place] * traces.was_made(place, (began or last_write) - LAG, last_write + LAG)
        elif began and traces.has_saved(place, began - SKEW, last_write + LAG):
            yield place


def _same_id(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    return (place for id in piece.ids for place in places.with_id(id))


def _same_name(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    """Every run may have a `logs/resnet.log` and a `checkpoints/resnet/`."""
    alike: set[str] = next(filter(None, map(places.named, piece.names)), set())
    return [place for place in alike if piece.host and place.startswith(f"{piece.host}/")] or alike


def _same_rows(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    return filter(None, [places.same_rows.place_of(piece)])


def _bare_names(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    """A folder that has none of these names may have lost them, so what it has must be from this job's time."""
    holders = [places.with_save(name) for name in piece.saves]
    fits = {place for found in holders if len(found) == 1 for place in found}
    if len(fits) != 1:
        return ()
    began, ended = places.traces.began(piece), places.traces.last_write(piece)
    times = [found.get(min(fits), 0.0) for found in holders if found]
    return fits if all(max(began - SKEW, 1) <= at <= ended + LAG for at in times) else ()


def _all_names(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    """A script may have deleted its own, and another run may have one or two of the same names."""
    is_whole = len(piece.saves) > 1 and all(len(places.with_save(name)) == 1 for name in piece.saves)
    return _bare_names(piece, named, places) if is_whole else ()


def _scored_names(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    """Any training may save an `epoch_3.pt`, and hardly another an `epoch_3_acc0.8127.pt`."""
    own = (name for name in piece.saves if SCORE.search(name) and len(places.with_save(name)) == 1)
    return _bare_names(piece, named, places) if len({tuple(SCORE.findall(name)) for name in own}) > 1 else ()


def _saves_named(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    return (place for place in _only_named(piece, named, places) if len(named.saves_in(place)) > 1)


def _only_named(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    return named.by_use["names"].keys() - named.by_use["loads"].keys()


def _last_resort(piece: Piece, named: Named, places: Places) -> Iterable[str]:
    """A guess stops pruning, which is too much to pay for a run that has a log of its own."""
    fits = set(_only_named(piece, named, places))
    return fits if len(fits) > 1 or fits <= places.unlogged else ()


class _Rule(NamedTuple):
    evidence: str
    find: Callable[[Piece, Named, Places], Iterable[str]]
    strength: Strength = "sure"


# The strongest first. A weaker one is heard only where those above it find nothing.
_RULES = (
    _Rule("names its folder as where it writes", _written),
    _Rule("has the id that its folder is named for", _same_id),
    _Rule("names its folder as the one for checkpoints", _held),
    _Rule("has its folder's name", _same_name),
    _Rule("has the same rows as its own log", _same_rows, "rows"),
    _Rule("names checkpoints, with their scores, that no other folder has", _scored_names, "weak"),
    _Rule("has the parameters that its folder is named for, and ran when that was written", _same_params, "chance"),
    _Rule("names its checkpoints, one after another", _saves_named, "weak"),
    _Rule("names its folder, and does not say what for", _last_resort, "guess"),
    _Rule("names checkpoints that no other folder has", _all_names, "guess"),
)


def fit_of(piece: Piece, named: Named, places: Places) -> Fit | None:
    """By the strongest rule that finds any place."""
    for rule in _RULES:
        if found := frozenset(place for place in rule.find(piece, named, places) if places.may_take(place, piece)):
            return Fit(found, rule.evidence, rule.strength)
    return None
