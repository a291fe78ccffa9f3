"""Who speaks when. It is stored like a feature, so that it is worked out once for all extractors and all people."""

from typing import Literal

from thinslice.config.schema import validated
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Extractor, PersonFinder, Row
from thinslice.media.recording import Recording


@validated
class Voices(Extractor):
    """A step for each piece of speech: its first sample, end, voice and typicality. No embedding is kept."""

    kind: Literal["voices"] = "voices"
    modality, cost = "voices", 0.008

    @classmethod
    def found_by(cls, person: PersonFinder) -> "Voices":
        return cls(person=PersonFinder(segmenter=person.segmenter))

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        row.values, row.times = recording.pieces, recording.piece_times
