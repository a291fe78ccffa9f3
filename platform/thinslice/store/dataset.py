"""A corpus with its stored features: make what is missing, and account for every clip."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np

from thinslice import files
from thinslice.corpus.clips import Clip, Corpus, identity
from thinslice.errors import InputError
from thinslice.features.cues import CUES, cue_extractors, cues_of
from thinslice.features.extract import with_required
from thinslice.features.extractor import Extractor, Row, clip_id, detector_of, row_key, why_unusable
from thinslice.notes import Code
from thinslice.progress import count, say, some
from thinslice.store import people
from thinslice.store.examples import Location
from thinslice.store.hashes import Hasher, read_contents
from thinslice.store.home import Home
from thinslice.store.jobs import Finished, Indexes, Job, missing_work
from thinslice.store.migration import folder_of
from thinslice.store.people import Identified
from thinslice.store.shards import fetch, read_index


class Reject(TypedDict):
    file: str
    person: str
    clip: str  # its id, if its files could be opened
    reason: str


class Item(NamedTuple):
    """One usable clip."""

    id: str
    hashes: tuple[str, str]  # of its file, and of the file with its sound
    location: Location
    facts: dict[str, Row]  # its rows without their data, those with a problem included
    cues: np.ndarray = np.full(len(CUES), np.nan)

    @property
    def seconds(self) -> float:
        return max(row.seconds for row in self.facts.values())

    @property
    def speaks_at(self) -> float | None:
        return next(iter(self.facts.values())).speaks_at

    def has(self, *codes: Code) -> bool:
        return any(row.has(*codes) for row in self.facts.values())


@dataclass(frozen=True)
class Dataset:
    corpus: Corpus  # the usable clips
    items: list[Item]  # in step with those
    extractors: dict[str, Extractor]  # by the name of the model's input
    rejects: list[Reject]
    computed: int  # clips that needed work
    degraded: dict[str, Location] = field(default_factory=dict)  # the copies of some clips, by their id

    @property
    def ids(self) -> list[str]:
        return [item.id for item in self.items]

    @property
    def locations(self) -> list[Location]:
        return [item.location for item in self.items]

    @property
    def cues(self) -> dict[str, np.ndarray]:
        """Those that were measured on some clip; NaN on the others."""
        columns = np.reshape([item.cues for item in self.items], (-1, len(CUES))).T
        return {name: values for name, values in zip(CUES, columns, strict=True) if not np.isnan(values).all()}

    @property
    def modalities(self) -> list[set[str]]:
        """Those that each clip has."""
        return [{self.extractors[name].modality for name in item.location} for item in self.items]

    @property
    def languages(self) -> list[str]:
        """As the table gives them, or else as Whisper detected them."""
        detected = (max(row.language for row in item.facts.values()) for item in self.items)
        return [clip.language or code for clip, code in zip(self.corpus.clips, detected, strict=True)]

    def take(self, positions: Iterable[int]) -> "Dataset":
        positions = list(positions)
        return dataclasses.replace(self, corpus=self.corpus.take(positions), items=[self.items[p] for p in positions])

    def reading(self, extractors: dict[str, Extractor]) -> "Dataset":
        """With some of its `extractors` alone, under their names there."""
        ours = {one: name for name, one in self.extractors.items()}
        names = {name: ours[one] for name, one in extractors.items()}

        def renamed[T](parts: dict[str, T]) -> dict[str, T]:
            return {name: parts[old] for name, old in names.items() if old in parts}

        items = [item._replace(location=renamed(item.location), facts=renamed(item.facts)) for item in self.items]
        degraded = {clip: renamed(location) for clip, location in self.degraded.items()}
        return dataclasses.replace(self, items=items, extractors=extractors, degraded=degraded)

    def report_rejects(self, max_rejected: float) -> None:
        """Say which clips cannot be used, and refuse to go on if their share is over `max_rejected`."""
        require_most(self.rejects, len(self.items) + len(self.rejects), max_rejected)
        self.say_rejects()

    def say_rejects(self) -> None:
        if self.rejects:
            say("\n  ".join([f"{count(len(self.rejects), 'clip')} cannot be used:", *_reasons(self.rejects)]))


def require_found(corpus: Corpus, max_rejected: float) -> None:
    """Refuse a corpus if the share of its files that are missing is over `max_rejected`."""
    require_most(
        [_reject(clip, clip.missing) for clip in corpus.clips if clip.missing], len(corpus.clips), max_rejected
    )


def require_most(rejects: list[Reject], total: int, max_rejected: float) -> None:
    if len(rejects) > max_rejected * total or len(rejects) == total:
        remedy = ", or go on with the rest: --set max_rejected=1" if len(rejects) < total else "."
        heading = f"{len(rejects):,} of {count(total, 'clip')} cannot be used:"
        raise InputError("\n  ".join([heading, *_reasons(rejects), f"Mend or remove them{remedy}"]))


def _reject(clip: Clip, reason: str, own_id: str = "") -> Reject:
    return Reject(file=clip.label, person=clip.person, clip=own_id, reason=reason)


def _reasons(rejects: list[Reject]) -> list[str]:
    names: dict[str, list[str]] = {}
    for reject in rejects:
        names.setdefault(reject["reason"], []).append(reject["file"])
    return [f"{reason}: {some(own, 3)}" for reason, own in sorted(names.items(), key=lambda pair: -len(pair[1]))[:8]]


def without_forgotten_names(corpus: Corpus, home: Home) -> Corpus:
    forgotten = people.forgotten_marks(home)
    gone = [bool(forgotten) and people.mark(identity(clip)) in forgotten for clip in corpus.clips]
    if names := sorted({clip.person or clip.name for clip, theirs in zip(corpus.clips, gone, strict=True) if theirs}):
        say(f"Leaving out {count(sum(gone), 'clip')} of people whom this home has forgotten: {some(names)}.")
    return corpus.take([position for position, theirs in enumerate(gone) if not theirs])


def identify(
    corpus: Corpus, extractors: Iterable[Extractor], home: Home, hasher: Hasher
) -> tuple[Corpus, list[Identified], list[Reject]]:
    """Hash a corpus's files, and leave out forgotten people, whom their name or their clips' content gives away.

    Returns the clips that can be opened, as a corpus and with their row keys for these `extractors`, and the rest.
    """
    home.prepare()
    corpus, forgotten = without_forgotten_names(corpus, home), people.forgotten(home)
    places = [place for clip in corpus.clips if not clip.missing for place in (clip.file, clip.audio_file)]
    hashes, sizes = read_contents(home, places, hasher)
    gone_ids, gone_files = (
        {one for person in forgotten for one in getattr(person, kind)} for kind in ("clips", "files")
    )
    kept, rejects, gone, extractors = {}, [], [], with_required(extractors)
    # The key of the voices is filed even where they are not looked for, since it shows which clips share a sound.
    modalities, detector = {"voices", *(own.modality for own in extractors)}, detector_of(extractors).name
    for position, clip in enumerate(corpus.clips):
        if clip.missing or not {clip.file, clip.audio_file} <= hashes.keys():
            rejects.append(_reject(clip, clip.missing or "the file cannot be opened"))
            continue
        keys: dict[str, str] = {modality: row_key(modality, clip, hashes, detector) for modality in modalities}
        own = Identified(
            clip, clip_id(clip, hashes), (hashes[clip.file], hashes[clip.audio_file]), keys, sizes[clip.file]
        )
        # Another person may have a passage or a side of a forgotten person's file.
        if own.id in gone_ids or (not clip.person and gone_files.intersection(own.hashes)):
            gone.append(clip.label)
        else:
            kept[position] = own
    if gone:
        say(
            f"Leaving out {count(len(gone), 'clip')} that went with someone whom this home has forgotten: "
            f"{some(gone)}. `thinslice forget NAME --undo` takes that person back."
        )
    return corpus.take(list(kept)), list(kept.values()), rejects


def read_indexes(home: Home, extractors: Iterable[Extractor], copies: bool = False) -> Indexes:
    return {own: read_index(home.features(folder_of(own, copies))) for own in with_required(extractors)}


def make_dataset(
    corpus: Corpus,
    extractors: dict[str, Extractor],
    home: Home,
    hasher: Hasher,
    run_jobs: Callable[[Sequence[Job]], Iterable[Finished]],
) -> Dataset:
    """Store the features that a corpus lacks, and its cues.

    Args:
        corpus: The clips.
        extractors: By the name of the model's input.
        home: Where the shards lie.
        hasher: Gives the content hashes of some files.
        run_jobs: Carries out the jobs that make missing rows.
    """
    order = {clip.label: position for position, clip in enumerate(corpus.clips)}
    corpus, clips, rejects = identify(corpus, extractors.values(), home, hasher)
    if not corpus.has_copies:  # their rows are filed under the originals
        people.record(home, clips)
    files.delete_drafts(home.root)
    measures = [] if corpus.has_copies else cue_extractors(extractors.values())
    indexes = read_indexes(home, [*extractors.values(), *measures], corpus.has_copies)
    if jobs := missing_work(home, clips, indexes):
        failures = [finished.failed for finished in run_jobs(jobs)]
        indexes = read_indexes(home, [*extractors.values(), *measures], corpus.has_copies)
        for extractor, entries in (pair for failed in failures for pair in failed.items()):
            indexes[extractor] |= entries
    items, wanted = {}, {key for own in clips for key in own.keys.values()}
    stored = {
        one: {key: entry for key, entry in indexes[one].items() if key in wanted and entry.shard} for one in measures
    }
    measured = {one: dict(fetch(entries)) for one, entries in stored.items()}
    for position, own in enumerate(clips):
        rows = {name: (key := own.keys[one.modality], indexes[one][key]) for name, one in extractors.items()}
        facts = {name: entry.facts for name, (_, entry) in rows.items()}
        if reason := why_unusable(facts):
            rejects.append(_reject(own.clip, reason, own.id))
        else:
            cues = cues_of(
                own.clip, ((one, found.get(own.keys[one.modality], Row())) for one, found in measured.items())
            )
            location = {name: rows[name] for name in rows if not facts[name].problem}
            items[position] = Item(own.id, own.hashes, location, facts, cues)
    rejects.sort(key=lambda reject: order[reject["file"]])
    computed = sum(len(job.orders) for job in jobs)
    return Dataset(corpus.take(list(items)), list(items.values()), extractors, rejects, computed)
