"""Features of the words: the transcript, and a frozen encoder's states."""

import math
from typing import Literal

import numpy as np

from thinslice.config.schema import Positive, validated
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Extractor, Row
from thinslice.media.recording import Recording
from thinslice.models.sources import Source
from thinslice.notes import Code

FASTEST_SPEECH = 12  # tokens a second; a transcript that is denser covers more than its clip
TOKENS_A_STEP = 16


@validated
class Transcript(Extractor):
    """The table's transcript or, without one, Whisper's, with the time of each word."""

    kind: Literal["transcript"] = "transcript"
    speech: Source
    quick: bool = True
    """Read only a sample of Whisper's padding, and run it in int8 where that is the CPU's quickest precision."""
    modality, cost, uses_encoder = "text", 0.12, True

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        if clip.transcript:
            row.text, row.language, row.notes = clip.transcript, clip.language, []
            return
        from thinslice.features import frozen

        assert recording.sound
        transcriber = frozen.transcriber(self.speech, self.quick)
        row.text, row.language, row.times = frozen.run(transcriber, recording.sound, clip.language)
        row.problem = None if row.text else Code.NO_SPEECH()


@validated
class TextStates(Extractor):
    """A frozen encoder over overlapping windows: a step for every few tokens, and layers averaged over all."""

    kind: Literal["text_states"] = "text_states"
    encoder: Source
    speech: Source
    window_seconds: Positive = 15
    """A window's states tell its length, and so the speaker's pace, which raters notice. So it spans a fixed time."""
    layers_read: Positive = 4
    """So many, evenly spaced up to the last."""
    quick: bool = True
    """As the transcript's."""
    max_steps: Positive = 128
    """A longer clip's steps are pooled more coarsely."""
    modality, cost, uses_encoder = "text", 0.005, True

    @property
    def requires(self) -> Extractor:
        return Transcript(speech=self.speech, quick=self.quick, person=self.person)

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        import torch

        from thinslice.features import frozen
        from thinslice.models import hub

        encoder = frozen.text_encoder(self.encoder)
        tokens = torch.tensor(encoder.tokenize(row.text))
        timed = len(tokens) < FASTEST_SPEECH * row.seconds
        length = max(1, round(len(tokens) * self.window_seconds / row.seconds)) if timed else len(tokens)
        windows = hub.looped(torch.arange(len(tokens)), min(hub.TEXT_CHUNK, length))
        steps, spans, total = [], [], torch.zeros(())
        by_token = None
        for positions in frozen.batches(windows, on_cpu=4):
            layers = frozen.run(encoder, tokens[positions])
            read = layers[:: -math.ceil(len(layers) / self.layers_read)]
            states = torch.stack(read, dim=2).flatten(0, 1).float()  # (tokens, layers, width)
            total = total + states.sum(0)
            steps.append(frozen.across_layers(torch.stack([some.mean(0) for some in states.split(TOKENS_A_STEP)])))
            if recording.keeps_course:
                by_token = torch.zeros(len(tokens), states[0].numel()) if by_token is None else by_token
                by_token.index_add_(0, positions.flatten(), states.flatten(1).cpu())
            spans += [some[[0, -1]].tolist() for some in positions.flatten().split(TOKENS_A_STEP)]
        times = None if (words := row.times) is None else _token_times(np.array(spans) / len(tokens), words)
        frozen.fill(row, torch.cat(steps), times, [total / windows.numel()], self.max_steps)
        if by_token is not None and words is not None:
            means = by_token / windows.flatten().bincount(minlength=len(tokens)).clamp(min=1)[:, None]
            row.course = frozen.course(words[np.arange(len(tokens)) * len(words) // len(tokens)].mean(1), [means])
        row.text = ""


def _token_times(shares: np.ndarray, words: np.ndarray) -> np.ndarray:
    """From the words at the same shares of the transcript. A step that wraps round ends with the last word."""
    first, last = (shares * len(words)).astype(int).T
    return np.stack([words[first, 0], words[np.where(last < first, -1, last), 1]], axis=1)
