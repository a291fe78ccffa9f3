"""The generated corpus. Its labels are computed from what was planted; no person was recorded or rated."""

import tempfile

import numpy as np
from pandas import DataFrame

from thinslice import files
from thinslice.corpus.export import write_table
from thinslice.demo.media import Looks, portrait, voice, write_video
from thinslice.scratch import scratch_folder

PLANTED = {
    "extraversion": "audio",  # pitch
    "neuroticism": "audio",  # pace
    "agreeableness": "face",  # smile
    "conscientiousness": "face",  # collar
    "openness": "text",
    "hexaco_honesty_humility": "text",
}
TWINS = {
    "hexaco_emotionality": "neuroticism",
    "hexaco_extraversion": "extraversion",
    "hexaco_agreeableness": "agreeableness",
    "hexaco_conscientiousness": "conscientiousness",
    "hexaco_openness": "openness",
}
INTERESTS = (("routine", "paperwork", "chores", "timetables"), ("poetry", "painting", "opera", "sculpture"))
MANNERS = (("rich", "famous", "powerful", "superior"), ("modest", "sincere", "humble", "fair"))


def generate(folder: str, people: int = 60, clips: int = 2, seconds: float = 4.0, seed: int = 0, fps: int = 6) -> str:
    """Write the corpus, unless it is there, and return the place of its table."""
    table = f"{folder}/demo.csv"
    if files.exists(table):
        return table
    random = np.random.default_rng(seed)
    rows = []
    with tempfile.NamedTemporaryFile(suffix=".mp4", dir=scratch_folder()) as draft:
        for person in range(people):
            own = random.uniform(0.1, 0.9, len(PLANTED))
            skin, tract = np.array([224, 172, 140]) * random.uniform(0.7, 1.05), random.uniform(0.95, 1.05)
            colours = [
                tuple(skin),
                *(
                    tuple(random.uniform(low, high) + random.uniform(-15, 15, 3))
                    for low, high in ((30, 60), (50, 130), (150, 210))
                ),
            ]
            for clip in range(clips):
                traits = dict(zip(PLANTED, (own + random.normal(0, 0.08, len(own))).clip(0, 1).tolist(), strict=True))
                looks = Looks(*colours, smile=traits["agreeableness"], tie=traits["conscientiousness"])  # type: ignore[misc, arg-type]
                sway = np.cumsum(random.normal(0, 1, (round(seconds * fps), 2)), axis=0).clip(-12, 12)
                sound = voice(
                    random, seconds, 100 * 2.4 ** traits["extraversion"], 2 + 5 * traits["neuroticism"], tract
                )
                write_video(draft.name, (portrait(looks, shift=(x, y)) for x, y in sway), sound, fps)
                name = f"clips/generated-{person:03}-{clip}.mp4"
                files.write(f"{folder}/{name}", files.read(draft.name))
                labels = traits | {twin: traits[trait] for twin, trait in TWINS.items()}
                rows.append(
                    {"file": name, "person": f"generated-{person:03}", "site": "AB"[person % 2]}
                    | {
                        trait: float(np.clip(0.15 + 0.7 * value + random.normal(0, 0.04), 0, 1))
                        for trait, value in labels.items()
                    }
                    | {
                        "transcript": _transcript(random, traits["openness"], traits["hexaco_honesty_humility"]),
                        "language": "en",
                    }
                )
    write_table(table, DataFrame(rows))
    return table


def _transcript(random: np.random.Generator, openness: float, humility: float) -> str:
    def words(choices: tuple[tuple[str, ...], ...], share: float) -> str:
        return " ".join(
            random.choice(choices[high]) for high in random.permutation((np.arange(6) + 0.5 < 6 * share).astype(int))
        )

    return f"I like {words(INTERESTS, openness)}. I want to be {words(MANNERS, humility)}."
