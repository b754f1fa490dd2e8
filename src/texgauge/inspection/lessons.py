"""What a reference was taught beyond its good samples: marks that may pass, and kinds of defect.

A *signature* is what one mark excites: the highest z-score in each level and channel of each
detector. It says nothing of where the mark lies, so a knot that was taught passes at any place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.calibrated import Detection


def _no_rows() -> Array:
    return np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Lessons:
    #: The signatures of the marks on good parts that had failed, a row for each.
    marks: Array = field(default_factory=_no_rows)
    #: The global features of good parts that had failed as a whole, a row for each.
    surfaces: Array = field(default_factory=_no_rows)
    #: The signatures of known defects, and the user's name for each.
    defects: Array = field(default_factory=_no_rows)
    kinds: tuple[str, ...] = ()

    def accepts(self, signature: Array) -> bool:
        """Return whether a mark is like one that was taught, and not much stronger."""
        if not len(self.marks):
            return False
        alike = _cosines(self.marks, signature) >= params.ACCEPTED_COSINE
        strongest = np.linalg.norm(self.marks[alike], axis=1).max(initial=0)
        return bool(alike.any() and np.linalg.norm(signature) <= params.ACCEPTED_GROWTH * strongest)

    def kind_of(self, signature: Array) -> str | None:
        """Return the name of the known defect that is most like a mark, if any is like it."""
        if not self.kinds:
            return None
        cosines = _cosines(self.defects, signature)
        return self.kinds[cosines.argmax()] if cosines.max() >= params.NAMING_COSINE else None


def signature_of(detections: Sequence[Detection]) -> Array:
    return np.concatenate([detection.channel_z for detection in detections])


def _cosines(rows: Array, vector: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(vector)
    return np.asarray(rows @ vector / np.maximum(lengths, 1e-12))
