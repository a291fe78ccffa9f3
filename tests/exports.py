"""Generated ratings, written as each tool exports them.

A writer takes answers (raters, clips, items) that count from 0, and gives a grid of text.
"""

import json

import numpy as np

WORDS = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
URL = "https://media.example.org/study/{}?token=1"


def clip(number):
    return f"clips/person {number}.wav"


def grid(rows):
    header = list(dict.fromkeys(key for row in rows for key in row))
    return [header, *([str(row.get(key, "")) for key in header] for row in rows)]


def long(answers):
    return [(f"r{r}", c, own.tolist()) for r, clips in enumerate(answers) for c, own in enumerate(clips)]


def plain(answers, random):
    return grid(
        [{"file": clip(c), "rater": r} | {f"Q{n}": v + 1 for n, v in enumerate(own, 1)} for r, c, own in long(answers)]
    )


def _qualtrics(responses, texts, random):
    ordinary = {"StartDate": "2026-03-02 10:00:00", "Status": 0, "Finished": 1}
    spoilt = [{"Status": 1, "ResponseId": "preview"}, {"Finished": "Falsch", "ResponseId": "unfinished"}]
    rows = [ordinary | own for own in (*responses, *(responses[0] | own for own in spoilt))]
    texts = dict.fromkeys(rows[0], "Texte") | {"StartDate": "Date de début"} | texts
    ids = [{key: json.dumps({"ImportId": key}) for key in rows[0]}] * random.integers(2)  # a workbook has none
    return grid([texts, *ids, *rows])


def qualtrics(answers, random):
    rows = [
        {"ResponseId": r, "video": URL.format(clip(c))} | {f"Q3_{n}": WORDS[v] for n, v in enumerate(own, 1)}
        for r, c, own in long(answers)
    ]
    return _qualtrics(rows, {}, random)


def qualtrics_loop(answers, random):
    text = random.choice(["{clip} - Who is this? - item {item}", "Who is this? - {clip} - item {item}"])
    name = [clip, lambda c: URL.format(clip(c)), lambda c: f"person {c}"][random.integers(3)]
    cells = list(np.ndindex(answers.shape[1:]))
    rows = [
        {"ResponseId": f"r{r}", "Q1": "I consent"} | {f"{c + 1}_Q2_{n + 1}": own[c, n] + 1 for c, n in cells}
        for r, own in enumerate(answers)
    ]
    return _qualtrics(rows, {f"{c + 1}_Q2_{n + 1}": text.format(clip=name(c), item=n) for c, n in cells}, random)


def qualtrics_blocks(answers, random):
    titles = {(c, n): f"Q{c + 2}_{n + 1}" for c, n in np.ndindex(answers.shape[1:])}
    rows = [
        {"ResponseId": f"r{r}", "Q1": "I consent"} | {title: own[cell] + 1 for cell, title in titles.items()}
        for r, own in enumerate(answers)
    ]
    return _qualtrics(rows, {title: f"{clip(c)} - item {n}" for (c, n), title in titles.items()}, random)


def _mturk(assignments):
    rows = [
        {"HITId": "H", "AssignmentId": n, "AssignmentStatus": "Submitted"} | own for n, own in enumerate(assignments)
    ]
    rows.append(rows[0] | {"WorkerId": "careless", "AssignmentStatus": "Rejected"})
    return grid([dict(sorted(row.items())) for row in rows])


def mturk(answers, random):
    forms = [
        lambda own: {f"Answer.q{n}": v + 1 for n, v in enumerate(own, 1)},
        lambda own: {f"Answer.q{n}.{p + 1}": str(p == v).lower() for n, v in enumerate(own, 1) for p in range(5)},
        lambda own: {
            "Answer.taskAnswers": json.dumps(
                [{f"q{n}": {p + 1: p == v for p in range(5)} for n, v in enumerate(own, 1)}]
            )
        },
    ]
    form = forms[random.integers(3)]
    return _mturk({"WorkerId": r, "Input.url": URL.format(clip(c))} | form(own) for r, c, own in long(answers))


def mturk_several(answers, random):
    title, first = random.choice(["Answer.q{n}_{c}", "Answer.clip{c}_q{n}", "Answer.{c}-q{n}"]), random.integers(2)
    return _mturk(
        {"WorkerId": f"r{r}"}
        | {f"Input.audio_url{c + first}": URL.format(clip(c)) for c in range(len(own))}
        | {title.format(n=n + 1, c=c + first): own[c, n] + 1 for c, n in np.ndindex(own.shape)}
        for r, own in enumerate(answers)
    )


def jspsych_trials(answers, random):
    stimulus = [lambda c: c, lambda c: json.dumps([f"media/{c}"]), lambda c: f"<audio src='{c}'></audio>"][
        random.integers(3)
    ]
    page, is_named, trials = random.choice([5, 10]), random.integers(2), []
    for r, clips in enumerate(answers.tolist()):
        own = [{"trial_type": "survey-text", "response": {"Q0": "my age"}}]
        for c, values in enumerate(clips):
            own.append({"trial_type": "audio-keyboard-response", "stimulus": stimulus(clip(c)), "response": None})
            for first in range(0, 10, page):
                names = [f"item{first + n + 1}" if is_named else f"Q{n}" for n in range(page)]
                own.append({"trial_type": "survey-likert", "response": dict(zip(names, values[first:], strict=False))})
        trials += [trial | {"trial_index": n, "subject_id": f"r{r}"} for n, trial in enumerate(own)]
    return trials


def jspsych(answers, random):
    return grid([own | {"response": json.dumps(own["response"])} for own in jspsych_trials(answers, random)])


def jspsych_shuffled(answers, random):
    """One item a page, in random order, after a beep."""
    trials = []
    for r, c, own in long(answers):
        played = [clip(c), "beep.wav"]
        trials += [
            {"trial_type": "audio-keyboard-response", "stimulus": name, "subject": r, "rt": 1} for name in played
        ]
        trials.insert(-1, {"trial_type": "html-keyboard-response", "stimulus": "+", "subject": r})
        pages = ({"response": json.dumps({"Q0": own[n]}), "item": n + 1} for n in random.permutation(10))
        trials += [{"trial_type": "survey-likert", "subject": r} | page for page in pages]
    return grid(trials)


def limesurvey(answers, random):
    code, question = random.choice(["A{}", "AO{:02}", "{}"]), random.choice(["BFI", "G01Q02"])
    rows = [
        {"id": len(own) * c, "submitdate": "1980-01-01", "lastpage": 2, "token": r, "stimulus": clip(c)}
        | {f"{question}[SQ{n:03}]": code.format(v + 1) for n, v in enumerate(own, 1)}
        for r, c, own in long(answers)
    ]
    return grid([*rows, rows[0] | {"submitdate": "", "token": "unfinished"}])


def _upload(c):
    return f"/data/upload/3/a1b2c3d{c}-person_{c}.wav"


def label_studio(answers, random):
    result = [lambda v: json.dumps([{"rating": v + 1}]), lambda v: json.dumps([{"number": v + 1}]), WORDS.__getitem__]
    path = [_upload, lambda c: f"/data/local-files/?d=data/person%20{c}.wav"][random.integers(2)]
    form = result[random.integers(3)]
    return grid(
        [
            {"annotation_id": row, "annotator": r, "audio": path(c), "id": c, "lead_time": 9.5}
            | {f"item{n}": form(v) for n, v in enumerate(own, 1)}
            for row, (r, c, own) in enumerate(long(answers), 1)
        ]
    )


def label_studio_tasks(answers, random):
    def annotation(r, own, **more):
        result = [{"from_name": f"item{n}", "value": {"rating": v + 1}} for n, v in enumerate(own, 1)]
        return {"id": 1, "completed_by": f"r{r}", "result": result, "was_cancelled": False} | more

    return [
        {
            "data": {"audio": _upload(c)},
            "annotations": [*(annotation(*pair) for pair in enumerate(own)), annotation(9, [], was_cancelled=True)],
        }
        for c, own in enumerate(answers.transpose(1, 0, 2).tolist())
    ]


WRITERS = [
    plain,
    qualtrics,
    qualtrics_loop,
    qualtrics_blocks,
    mturk,
    mturk_several,
    jspsych,
    jspsych_shuffled,
    limesurvey,
    label_studio,
]
