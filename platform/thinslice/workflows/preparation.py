"""From a corpus to its stored features: make what is missing, and account for every clip."""

from collections.abc import Sequence
from dataclasses import dataclass

from thinslice import files
from thinslice.cluster.session import is_embedded
from thinslice.config.recipe import Recipe
from thinslice.corpus.clips import Clip, Corpus
from thinslice.corpus.paths import AUDIO_SUFFIXES
from thinslice.errors import InputError
from thinslice.evaluation.leaks import Material
from thinslice.features.resolve import resolve
from thinslice.features.spec import Extraction, Row, clip_id, why_unusable
from thinslice.progress import count, say, some, stage
from thinslice.store import people
from thinslice.store.examples import Location
from thinslice.store.hashes import Contents, Hasher, hash_here, read_contents
from thinslice.store.home import Home
from thinslice.store.jobs import Indexes, Job, missing_work
from thinslice.store.shards import Entry, read_index


@dataclass
class Prepared:
    """The usable clips of a corpus, in step with each other, and what became of the rest."""

    corpus: Corpus
    extraction: Extraction
    ids: list[str]
    hashes: list[tuple[str, str]]  # of each clip's file, and of the file with its sound
    locations: list[Location]
    facts: list[dict[str, Row]]  # by modality, those that a clip lacks included
    rejects: list[dict[str, str]]
    computed: int  # clips that needed work

    @property
    def features_key(self) -> str:
        """Names exactly what a model would read."""
        extraction = self.extraction
        return files.digest(
            [extraction.settings(feature) for feature in extraction.features],
            {role: source.revision for role, source in extraction.sources.items()},
            [{modality: key for modality, (key, _) in location.items()} for location in self.locations],
        )

    @property
    def materials(self) -> list[Material]:
        return [
            Material(
                clip,
                sound if has.keys() - {"face"} else "",
                file if "face" in has else "",
                has["audio"][1].facts.sound_hash if "audio" in has else "",
            )
            for clip, (file, sound), has in zip(self.corpus.clips, self.hashes, self.locations, strict=True)
        ]

    def take(self, positions: Sequence[int]) -> "Prepared":
        lists = (
            [values[position] for position in positions]
            for values in (self.ids, self.hashes, self.locations, self.facts)
        )
        return Prepared(self.corpus.take(positions), self.extraction, *lists, self.rejects, self.computed)  # type: ignore[call-arg, arg-type]

    def require_most(self, max_rejected: float) -> None:
        _require_most(self.rejects, len(self.ids) + len(self.rejects), max_rejected)


def require_found(corpus: Corpus, max_rejected: float) -> None:
    _require_most(
        [{"file": clip.name, "reason": clip.missing} for clip in corpus.clips if clip.missing],
        len(corpus.clips),
        max_rejected,
    )


def _require_most(rejects: list[dict[str, str]], total: int, max_rejected: float) -> None:
    if len(rejects) > max_rejected * total or len(rejects) == total:
        remedy = "Mend or remove them" + (
            ", or go on with the rest: --set max_rejected=1" if len(rejects) < total else "."
        )
        raise InputError(
            "\n  ".join([f"{len(rejects):,} of {count(total, 'clip')} cannot be used:", *_reasons(rejects), remedy])
        )


def _reasons(rejects: list[dict[str, str]]) -> list[str]:
    names: dict[str, list[str]] = {}
    for reject in rejects:
        names.setdefault(reject["reason"], []).append(reject["file"])
    return [f"{reason}: {some(own, 3)}" for reason, own in sorted(names.items(), key=lambda pair: -len(pair[1]))[:8]]


def say_rejects(prepared: Prepared) -> None:
    if prepared.rejects:
        say("\n  ".join([f"{count(len(prepared.rejects), 'clip')} cannot be used:", *_reasons(prepared.rejects)]))


def is_stored(prepared: Prepared, extraction: Extraction, home: Home) -> bool:
    """Whether other features of the same clips are all there."""
    indexes = _read_indexes(home, extraction)
    return all(
        key in indexes[extraction.inputs[name]]
        for location in prepared.locations
        for name, (key, _) in location.items()
    )


def extraction_for(corpus: Corpus, recipe: Recipe, home: Home) -> Extraction:
    """What the recipe reads, less the face where no file could hold one."""
    sound_only = all(clip.file.lower().endswith(AUDIO_SUFFIXES) for clip in corpus.clips)
    modalities = [modality for modality in recipe.modalities if not (sound_only and modality == "face")]
    home.prepare()
    return resolve(recipe, modalities or recipe.modalities, pin_file=home.detector_pin)


def prepare(corpus: Corpus, extraction: Extraction, recipe: Recipe, home: Home) -> Prepared:
    home.prepare()
    corpus, contents = hashed(corpus, recipe, home)
    found = {position: clip for position, clip in enumerate(corpus.clips) if not _absent(clip, contents)}
    ids = {position: clip_id(clip, contents.hashes) for position, clip in found.items()}
    keys = {
        position: {modality: extraction.key(modality, clip, contents.hashes) for modality in extraction.inputs}
        for position, clip in found.items()
    }
    people.record(home, [_filing(clip, ids[p], contents, keys[p]) for p, clip in found.items()])
    files.delete_drafts(home.root)

    indexes = _read_indexes(home, extraction)
    if jobs := missing_work(home, extraction, found, keys, ids, contents.sizes, indexes):
        failed = _run(jobs, recipe)
        indexes = _read_indexes(home, extraction)
        for (feature, key), entry in failed.items():
            indexes[feature][key] = entry

    usable, locations, facts, rejects = [], [], [], []
    for position, clip in enumerate(corpus.clips):
        entries = {
            modality: indexes[extraction.inputs[modality]][key] for modality, key in keys.get(position, {}).items()
        }
        rows = {modality: entry.facts for modality, entry in entries.items()}
        if reason := _absent(clip, contents) or why_unusable(rows):
            rejects.append({"file": clip.label, "person": clip.person, "clip": ids.get(position, ""), "reason": reason})
            continue
        usable.append(position)
        locations.append(
            {name: (keys[position][name], entry) for name, entry in entries.items() if not entry.facts.problem}
        )
        facts.append(rows)
    computed = sum(len(job.orders) for job in jobs)
    hashes = [file_hashes(corpus.clips[position], contents) for position in usable]
    return Prepared(
        corpus.take(usable), extraction, [ids[p] for p in usable], hashes, locations, facts, rejects, computed
    )


def hashed(corpus: Corpus, recipe: Recipe, home: Home) -> tuple[Corpus, Contents]:
    """The corpus without those who were forgotten, whom their name or their clips' content gives away."""
    corpus, forgotten = without_forgotten_names(corpus, home), people.forgotten(home)
    places = [place for clip in corpus.clips if not clip.missing for place in (clip.file, clip.audio_file)]
    contents = read_contents(home, places, _hasher(recipe))
    ids, hashes = ({item for person in forgotten for item in getattr(person, kind)} for kind in ("clips", "files"))

    def is_theirs(clip: Clip) -> bool:  # another person may have a passage or a side of the same file
        of_their_file = not clip.person and not hashes.isdisjoint(file_hashes(clip, contents))
        return of_their_file or clip_id(clip, contents.hashes) in ids

    gone = [not _absent(clip, contents) and is_theirs(clip) for clip in corpus.clips]
    if labels := [clip.label for clip, theirs in zip(corpus.clips, gone, strict=True) if theirs]:
        say(
            f"Leaving out {count(len(labels), 'clip')} that went with someone whom this home has forgotten: "
            f"{some(labels)}. `thinslice forget NAME --undo` takes that person back."
        )
    return corpus.take([position for position, theirs in enumerate(gone) if not theirs]), contents


def without_forgotten_names(corpus: Corpus, home: Home) -> Corpus:
    forgotten = people.forgotten_marks(home)
    gone = [bool(forgotten) and people.mark(_person(clip)) in forgotten for clip in corpus.clips]
    if names := sorted({_person(clip) for clip, theirs in zip(corpus.clips, gone, strict=True) if theirs}):
        say(f"Leaving out {count(sum(gone), 'clip')} of people whom this home has forgotten: {some(names)}.")
    return corpus.take([position for position, theirs in enumerate(gone) if not theirs])


def file_hashes(clip: Clip, contents: Contents) -> tuple[str, str]:
    """Of its file, and of the file with its sound; empty for one that cannot be opened."""
    return contents.hashes.get(clip.file, ""), contents.hashes.get(clip.audio_file, "")


def _filing(clip: Clip, own_id: str, contents: Contents, keys: dict[str, str]) -> people.Filing:
    hashes = sorted(set(file_hashes(clip, contents)))
    return people.Filing(own_id, people.mark(_person(clip)), bool(clip.person), clip.label, hashes, [*keys.values()])


def _person(clip: Clip) -> str:
    return clip.person or clip.name


def _absent(clip: Clip, contents: Contents) -> str:
    return clip.missing or contents.problems.get(clip.file) or contents.problems.get(clip.audio_file, "")


def _hasher(recipe: Recipe) -> Hasher:
    def on_cluster(places: list[str]) -> list[str]:
        from thinslice.cluster.data import hash_on_workers

        with stage(f"Hashing {count(len(places), 'file')}"):
            return hash_on_workers(recipe, places)

    return hash_here if is_embedded() else on_cluster


def _read_indexes(home: Home, extraction: Extraction) -> Indexes:
    return {feature: read_index(home.features(extraction.folder(feature))) for feature in extraction.features}


def _run(jobs: list[Job], recipe: Recipe) -> dict[tuple[str, str], Entry]:
    """Return the transient failures."""
    from thinslice.cluster.data import run_jobs

    total, done, written = sum(len(job.orders) for job in jobs), 0, 0
    failed: dict[tuple[str, str], Entry] = {}
    encoders = any(order.needs_encoder for job in jobs for order in job.orders)
    with stage(f"Preprocessing {count(total, 'clip')}") as update:
        for number, finished in run_jobs(jobs, recipe, encoders, jobs[0].home):
            done, written = done + len(jobs[number].orders), written + finished.size
            failed |= finished.failed
            update(
                done / total, f"{count(done, 'clip')}, {written / done * (total - done) / 1e6:,.0f} MB still to write"
            )
    return failed
