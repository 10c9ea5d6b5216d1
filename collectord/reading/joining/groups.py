"""The pieces that are of one training by their own word, and the place that they fit together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from collectord.logs.subfolders import series_of
from collectord.reading.joining.evidence import Fit, Named, Strength, fit_of, named_by
from collectord.reading.joining.places import PathIndex, Places
from collectord.reading.joining.traces import SKEW
from collectord.runs.pieces import Clues, Piece, Pieces
from collectord.text.paths import natural_key


@dataclass(eq=False)
class Member:
    """A piece, with all that is known of where it belongs."""

    piece: Piece
    named: Named
    fit: Fit | None
    # When it was last written, if that is known.
    modified: float = 0.0
    # What ties it to the others of its group.
    tie: str = ""

    @property
    def label(self) -> str:
        """What to call it in a sentence."""
        if not self.piece.records:
            return self.piece.name if self.piece.name == self.piece.holder else self.piece.logs[-1]
        record = self.piece.records[-1]
        return f"{record.tracker}'s record {record.path}" + (
            f" ({self.piece.name})" if self.piece.names or record.is_shared else ""
        )


@dataclass(eq=False)
class Group:
    """The pieces of one training."""

    members: list[Member]
    # Why it is not joined to a place that it fits.
    refusals: list[str] = field(default_factory=list)

    @property
    def pieces(self) -> list[Piece]:
        """Those of its members."""
        return [member.piece for member in self.members]

    @property
    def fits(self) -> frozenset[str]:
        """The places that its members fit. A guess counts only where there is nothing better."""
        fits = [member.fit for member in self.members if member.fit and (self.is_guess or not member.fit.is_guess)]
        return frozenset(place for fit in fits for place in fit.places)

    @property
    def is_guess(self) -> bool:
        """Whether no member has more than a guess at its place."""
        return all(member.fit is None or member.fit.is_guess for member in self.members)

    @property
    def has_records(self) -> bool:
        """Whether a tracker has it as a run."""
        return any(piece.records for piece in self.pieces)

    @property
    def job(self) -> str:
        """Its latest job."""
        return max((piece.job for piece in self.pieces), key=natural_key)

    @property
    def started(self) -> float:
        """When it began; 0 if that is not known."""
        return min((piece.started for piece in self.pieces if piece.started), default=0.0)

    @property
    def modified(self) -> float:
        """When it last wrote; 0 if that is not known."""
        return max(member.modified for member in self.members)

    def loads_from(self, place: str) -> bool:
        """Whether it names the place as one that it reads."""
        return any(place in member.named.by_use["loads"] for member in self.members)

    def is_doubtful_at(self, place: str) -> bool:
        """Whether it may only read the place. An evaluation is given the run's folder too, and loads from it."""
        named = [member.named for member in self.members]
        if any(place in one.by_use["resumes"] or one.writes_saves_in(place) for one in named):
            return False
        strengths = self.strengths_at(place)
        return self.loads_from(place) or (bool(strengths) and strengths.isdisjoint({"sure", "rows"}))

    def strengths_at(self, place: str) -> set[Strength]:
        """Of the rules by which its members fit the place."""
        return {member.fit.strength for member in self.members if member.fit and place in member.fit.places}

    def repeats(self, earlier: "Group") -> bool:
        """Whether it was started after the other, with the same parameters."""
        if 0 < self.started < earlier.modified - SKEW:
            return False
        if self.has_records:
            return not ({p.configuration for p in self.pieces} - {0}).isdisjoint(
                p.configuration for p in earlier.pieces
            )
        own, others = ({pair for piece in group.pieces for pair in piece.settings} for group in (self, earlier))
        return bool(others) and own == others

    def series_in(self, place: str) -> set[str]:
        """The names that it gives its checkpoints there, less their last numbers."""
        saves = (save for member in self.members for save in member.named.saves_in(place))
        return set(map(series_of, saves))


def groups_of(root: str, pieces: Pieces, places: Places) -> list[Group]:
    """An output and a record are of one training if the one names the other, or if they are of one job."""
    members = [_member(_with_clues(piece, pieces), pieces.clues, places) for piece in pieces.loose]
    groups = {member: Group([member]) for member in members}
    for output, records in _ties(root, members):
        together = Group([output, *records])
        if len(records) > 1 and len(together.fits) != 1:
            # Its job made several runs, as a sweep's agent does.
            del groups[output]
            for record in records:
                record.piece = replace(record.piece, job=record.piece.job or output.piece.job)
            continue
        together.members = list(dict.fromkeys(other for member in together.members for other in groups[member].members))
        groups.update(dict.fromkeys(together.members, together))
    return list(dict.fromkeys(groups.values()))


def _with_clues(piece: Piece, pieces: Pieces) -> Piece:
    if not piece.is_output:
        return piece
    clues = [pieces.clues.get(path, Clues()) for path in piece.logs]
    known = [one for path in piece.logs if (one := pieces.jobs.get(path)) and one.id]
    job = known[0].id if known else piece.job
    ids = (job, *(one.raw_id for one in known), *(id for one in clues for id in one.ids))
    mentions = tuple(mention for one in clues for mention in one.mentions)
    settings = tuple(pair for one in clues for pair in one.settings)
    saves = tuple(name for one in clues for name in one.saves)
    return replace(piece, job=job, ids=tuple(filter(None, ids)), mentions=mentions, settings=settings, saves=saves)


def _member(piece: Piece, clues: Mapping[str, Clues], places: Places) -> Member:
    named = named_by(piece, places)
    fit = fit_of(piece, named, places)
    return Member(piece, named, fit, max((clues[path].modified for path in piece.logs if path in clues), default=0.0))


def _ties(root: str, members: Sequence[Member]) -> Iterator[tuple[Member, list[Member]]]:
    tracked = [member for member in members if member.piece.records]
    by_path = {record.path: member for member in tracked for record in member.piece.records if not record.is_shared}
    by_id: dict[str, list[Member]] = {}
    for member in tracked:
        for id in filter(None, {member.piece.job, *member.piece.ids}):
            by_id.setdefault(id, []).append(member)
    paths = PathIndex(root, by_path)
    for output in (member for member in members if member.piece.is_output and tracked):
        piece = output.piece
        spelled = [mention.path for mention in piece.mentions if mention.use not in ("loads", "resumes")]
        ties = {member: "is of the same job" for id in piece.ids for member in by_id.get(id, ())}
        for path in spelled:
            found = paths.find(path, piece)
            named = [by_path[found[0]]] if found else [m for step in path.split("/") for m in _by_word(step, by_id)]
            ties |= dict.fromkeys(named, "names")
        for member, how in ties.items():
            output.tie = f"names {member.label}" if how == "names" else f"{how} as {member.label}"
            member.tie = f"is named in {output.label}" if how == "names" else f"{how} as {output.label}"
        if ties:
            yield output, list(ties)


def _by_word(step: str, by_id: Mapping[str, list[Member]]) -> Sequence[Member]:
    """A tracker's id in a path. A number there is as likely a step as a job."""
    return () if step.replace("_", "").isdigit() else by_id.get(step, ())
