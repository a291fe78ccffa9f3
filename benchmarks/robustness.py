"""How far scores move when the same behaviour is recorded otherwise, on people who were held out of training."""

import argparse
import re
import tempfile
import zlib
from functools import partial
from pathlib import Path

import conditions as made
import numpy as np
import pandas
from scipy.optimize import linear_sum_assignment
from timing import race

import thinslice
from thinslice.cluster import executor
from thinslice.config.reading import parse_value
from thinslice.corpus.clips import BIG_FIVE
from thinslice.corpus.reading import read_corpus
from thinslice.workflows.prediction import predict

TRAITS, RATE = list(BIG_FIVE), made.RATE


def table_of(source):
    corpus = read_corpus(source)
    table = pandas.DataFrame(corpus.labels, columns=[trait.name for trait in corpus.traits])
    table["file"], table["person"] = zip(*((clip.file, clip.person) for clip in corpus.clips), strict=True)
    table["sex"] = corpus.groups.get("gender", "")
    # The stage's constants were chosen on the even quarters.
    return table.assign(quarter=[zlib.crc32(person.encode()) % 4 for person in table.person])


def held_out(table, options):
    """One clip of each person who is tested."""
    people = table[table.quarter % 2 != options.choosing].drop_duplicates("person")
    return people.sort_values("quarter", kind="stable").head(options.people).reset_index(drop=True)


def scored(rows, model, folder):
    pandas.DataFrame(rows).to_csv(folder / "conditions.csv", index=False)
    return pandas.DataFrame(predict([folder / "conditions.csv"], model=model)["predictions"])


def report(scores, labels, spread):
    """`scores` has a row for each condition and clip. The first condition is the clean one."""
    clean = scores[scores.condition == scores.condition[0]][TRAITS].to_numpy(float)
    print("\n| Condition | Mean shift, SD | 90% intervals hold | Right person | Not scored |\n|---|---|---|---|---|")
    for condition, own in scores.groupby("condition", sort=False):
        values, low, high = (own[[trait + end for trait in TRAITS]].to_numpy(float) for end in ("", "_low", "_high"))
        shift, covered = np.nanmean(np.abs(values - clean) / spread), (low <= labels) & (labels <= high)
        right = f"{own.right.astype(float).mean():.0%}" if own.right.notna().any() else ""
        coverage, unscored = covered[~np.isnan(low)].mean(), own.problem.astype(bool).sum()
        print(f"| {condition} | {shift:.3f} | {coverage:.0%} | {right} | {unscored} |")


def speaks(talk, time):
    near = talk.speaker[max(0, round((time - 0.3) * RATE)) : round((time + 0.3) * RATE)] if time == time else []
    return 0 in near


def sound_conditions(random, clip, people, tracks):
    """Each condition's name, its sound, and the conversation that it is, if any."""
    speech = made.read_sound(clip.file)
    yield "Clean", speech, None
    yield "Silence around", made.surrounded(random, speech, lambda seconds: np.zeros(round(seconds * RATE))), None
    yield "Room tone around", made.surrounded(random, speech, lambda s: made.room_tone(random, s, speech)), None
    yield "Music around", made.surrounded(random, speech, lambda s: made.music(random, s, speech, tracks)), None
    yield "30 dB quieter", speech * 10 ** (-30 / 20), None
    yield "Just under clipping", speech * 0.99 / np.abs(speech).max(), None
    strangers = people[people.person != clip.person]
    kinds = {"other sex": (strangers.sex != clip.sex, 1), "same sex": (strangers.sex == clip.sex, 1)}
    for kind, (wanted, count) in (kinds | {"three speakers": (strangers.sex.notna(), 2)}).items():
        others = [made.read_sound(own) for own in random.choice(strangers[wanted].file, count, replace=False)]
        talk = made.conversation(random, speech, others)
        tone = made.room_tone(random, len(talk.speaker) / RATE, speech)[: len(talk.speaker)]
        yield f"Interview, {kind}", 0.6 * (talk.channels.sum(0) + tone), talk
        if kind == "same sex":
            other, own = talk.channels[::-1] + 10 ** (random.uniform(-35, -20) / 20) * talk.channels
            yield "Own channel", 0.6 * np.stack([other + tone[::-1], own + tone]), talk
    yield (
        "Noise at 20 dB",
        speech + made.at_level(made.noise(random, len(speech), random.integers(3)), speech, -20),
        None,
    )
    yield "Telephone", made.telephone(speech), None
    yield "Reverberation", made.reverberant(random, speech), None
    for seconds in (1, 2, 5):
        yield f"First {seconds} s", speech[: seconds * RATE], None


def sound(options, folder):
    table = table_of(options.data / "sspnet")
    people, tracks = held_out(table, options), sorted(options.music.rglob("*.ogg"))
    training = table[~table.person.isin(people.person)].drop(columns=["sex", "quarter"])
    model = thinslice.train(training, set=options.set, name="robustness-sound")["model"]
    rows, talks = [], []
    for number, clip in enumerate(people.itertuples()):
        for condition, wave, talk in sound_conditions(np.random.default_rng(number), clip, people, tracks):
            made.write_sound(path := folder / f"{len(rows)}.wav", wave)
            rows.append({"file": path, "audio": "right" if wave.ndim == 2 else "", "condition": condition})
            talks.append(talk)
    scores = scored(rows, model, folder)
    scores["right"] = [talk and speaks(talk, time) for talk, time in zip(talks, scores.speaks_at, strict=True)]
    report(scores, people[TRAITS].to_numpy(), table[TRAITS].std().to_numpy())
    return scores


def picture_conditions(random, clip, other):
    """Each condition's name, its pictures, its sound, the conversation that it is, and the person's side of it."""
    speech, pictures = made.read_sound(clip), made.read_pictures(clip)
    yield "Clean", pictures, speech, None, None
    height, width = pictures[0].shape[:2]
    size = ((width, 2 * round(0.7 * height)), (2 * round(0.7 * width), height), (width + 160, height + 120))[
        random.integers(3)
    ]
    yield "Black bars", (made.boxed(own, *size) for own in pictures), speech, None, None
    light = (255 * 0.7 * (np.arange(256)[:, None] / 255) ** 1.3 * [0.85, 1, 1.1]).astype(np.uint8)
    yield "Dim, warm light", (light[own, np.arange(3)] for own in pictures), speech, None, None
    talk, side = made.conversation(random, speech, [made.read_sound(other)]), int(random.integers(2))
    frames = [
        (who, [made.boxed(own, 640, 360) for own in both])
        for who, both in made.cameras(talk, [pictures, made.read_pictures(other)])
    ]
    beside = (made.boxed(np.hstack(both[:: 1 - 2 * side]), 1280, 720) for _, both in frames)
    yield "Call, side by side", beside, 0.6 * talk.channels.sum(0), talk, side
    late = [frames[max(0, number - made.FPS // 3)][0] for number in range(len(frames))]  # the view follows the voice
    yield (
        "Call, switching",
        (both[who] for who, (_, both) in zip(late, frames, strict=True)),
        0.6 * talk.channels.sum(0),
        talk,
        None,
    )


def pictures(options, folder):
    table, vlogs = (table_of(options.data / name / "clips.csv") for name in ("portraits", "vlogs"))
    training = table[~table.person.isin(vlogs.person)].drop(columns=["sex", "quarter"])
    changes = {"modalities": "face", "heads": "big_five"} | options.set
    model, people = (
        thinslice.train(training, set=changes, name="robustness-pictures")["model"],
        held_out(vlogs, options),
    )
    rows, truths = [], []
    for number, (clip, other) in enumerate(zip(people.file, np.roll(people.file, 1), strict=True)):
        for condition, frames, wave, *truth in picture_conditions(np.random.default_rng(number), clip, other):
            made.write_video(path := folder / f"{len(rows)}.mp4", frames, wave)
            rows.append({"file": path, "condition": condition})
            truths.append(truth)
    scores = scored(rows, model, folder)
    scores["right"] = [
        talk and is_right(row, talk, side) for row, (talk, side) in zip(scores.itertuples(), truths, strict=True)
    ]
    report(scores, people[TRAITS].to_numpy(), table[TRAITS].std().to_numpy())
    return scores


def is_right(row, talk, side):
    """The voice is the person's, and the face is on their side or, in a switching view, on screen while they speak."""
    across = re.search(r"(\d+)% of the way across", row.note)
    return speaks(talk, row.speaks_at) and (side is None or bool(across) and (int(across[1]) > 50) == side)


def meetings(options, folder):
    """The diarization error rate, with overlapping speech and no collar, from the stored `voices` rows."""
    result = thinslice.preprocess(options.data / "meetings", config="paper-gram")
    turns = pandas.read_csv(
        options.data / "meetings/turns.rttm", sep=" ", usecols=[1, 3, 4, 7], names=["file", "start", "seconds", "who"]
    )
    voices, errors = pandas.read_parquet(result["features"]["voices"]).set_index("clip"), np.zeros(4)
    for clip in pandas.read_csv(result["list"], dtype=str).itertuples():
        row, own = voices.loc[clip.clip], turns[turns.file == Path(clip.file).stem]
        pieces = np.frombuffer(row["values"], row["dtype"]).reshape(-1, row.width)
        found = activity(pieces[:, 0] / RATE, pieces[:, 1] / RATE, 31, pieces[:, 2])
        truth = activity(own.start, own.start + own.seconds, 31, pandas.factorize(own.who)[0])
        together = found.T @ truth
        speaking, heard = truth.sum(1), found.sum(1)
        confused = np.minimum(speaking, heard).sum() - together[linear_sum_assignment(-together)].sum()
        errors += np.maximum(0, speaking - heard).sum(), np.maximum(0, heard - speaking).sum(), confused, speaking.sum()
    missed, false, confused = errors[:3] / errors[3]
    print(
        f"DER {missed + false + confused:.1%}: {missed:.1%} missed, {false:.1%} false alarms, {confused:.1%} confused"
    )


def activity(starts, ends, seconds, speakers=0):
    """Who speaks in each hundredth of a second."""
    active = np.zeros((100 * seconds, 1 + np.max(speakers, initial=0)))
    for start, end, speaker in np.broadcast(starts, ends, speakers):
        active[round(100 * start) : round(100 * end), speaker] = 1
    return active


def clean(options, folder):
    """The share of clips with one speaker that are split or refused."""
    for name in ("sspnet", "learners/clips.csv", "vlogs/clips.csv"):
        result = thinslice.preprocess(options.data / name, config="paper-gram")
        split, refused = len(result["several_voices"]), len(result["rejects"])
        print(f"{name}: of {result['clips'] + refused} clips, {split} split and {refused} refused")


def hour(options, folder):
    """An interview of the two men of SSPNet who have the most clips, which come round again and again."""
    table, random = table_of(options.data / "sspnet"), np.random.default_rng(0)
    men = table[(table.sex == "M") & (table.quarter % 2 != options.choosing)]
    clips = [
        [made.read_sound(file) for file in men.file[men.person == own]] for own in men.person.value_counts().index[:2]
    ]
    parts, speaker = [], []
    while sum(map(len, parts)) < 3600 * RATE:
        for who, count in ((1, 1), (0, random.integers(1, 5))):
            parts += [clips[who][own] for own in random.integers(len(clips[who]), size=count)] + [np.zeros(RATE // 2)]
            speaker += [who] * count + [-1]
    made.write_sound(folder / "hour.wav", np.concatenate(parts))
    result = thinslice.preprocess(folder, config="paper-gram")
    rows = pandas.read_parquet(result["features"]["mfcc"]).set_index("key")
    taken = (
        activity(*rows.times[pandas.read_csv(result["list"], dtype=str).audio_key[0]].reshape(-1, 2).T, 3700)[:, 0] > 0
    )
    truth = np.repeat(speaker, list(map(len, parts)))[:: RATE // 100]
    taken = taken[: len(truth)]
    precision, recall = np.mean(truth[taken] == 0), taken[truth == 0].mean()
    print(f"{precision:.1%} of what was taken is the person's, and {recall:.1%} of theirs was taken")


def cost(options, folder):
    """What the stage adds to the default recipe's preprocessing, with the models loaded."""
    for name, count in (("sspnet", 32), ("vlogs/clips.csv", 10)):
        clips = table_of(options.data / name)[["file"]].head(count)

        def preprocess(find_person, clips=clips):
            changes = options.set | {"find_person": find_person}
            thinslice.preprocess(clips, set=changes, home=tempfile.mkdtemp(dir=folder))

        executor.WORTH_RAY_SECONDS = np.inf
        race(name, {"thinslice": partial(preprocess, True), "find_person=false": partial(preprocess, False)}, 3)


def main():
    parts = {part.__name__: part for part in (sound, pictures, meetings, clean, hour, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=list(parts))
    parser.add_argument("--data", type=Path, required=True, help="has sspnet, portraits, vlogs, learners and meetings")
    parser.add_argument("--music", type=Path, help="a folder of instrumental music as .ogg files, for `sound`")
    parser.add_argument("--people", type=int, default=60, help="the most that are tested")
    parser.add_argument("--choosing", action="store_true", help="test the people on whom choices may be made")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a change to the default recipe"
    )
    parser.add_argument("--keep", type=Path, help="a folder in which the recordings and their scores stay")
    options = parser.parse_args()
    options.set = {key: parse_value(key, value) for key, value in (own.split("=", 1) for own in options.set)}
    for name in options.names:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := (options.keep or Path(scratch)).absolute() / name).mkdir(parents=True, exist_ok=True)
            if (scores := parts[name](options, folder)) is not None:
                scores.to_csv(folder / "scores.csv", index=False)


if __name__ == "__main__":
    main()
