"""What a reference was taught beyond its good samples: marks that may pass, and kinds of defect.

A *signature* is what one mark excites: the highest z-score in each level and channel of each
detector. It says nothing of where the mark lies, so a knot that was taught passes at any place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection import parameters as params

#: A mark's looks are this many numbers: its shift in CIELAB, its width and its length.
LOOKS = 5


def stacked_rows(rows: Sequence[Array] | Array = ()) -> Array:
    """Return rows as one array, which without any has no columns."""
    return np.array(rows) if len(rows) else np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Lessons:
    #: A row for each mark on good parts that had failed: its signature, and then its `LOOKS`.
    marks: Array = field(default_factory=stacked_rows)
    #: The global features of good parts that had failed as a whole, a row for each.
    surfaces: Array = field(default_factory=stacked_rows)
    #: A row like those of `marks` for the worst mark of each known defect, and the user's name.
    defects: Array = field(default_factory=stacked_rows)
    kinds: tuple[str, ...] = ()

    def accepts(self, mark: Array) -> bool:
        """Return whether a mark is like one that was taught, and not much stronger or longer."""
        signatures, shifts, (widths, lengths) = _parts(self.marks)
        signature, shift, (width, length) = _parts(mark)
        growth, stretch = params.ACCEPTED_GROWTH, params.ACCEPTED_STRETCH
        alike = _cosines(signatures, signature) >= params.ACCEPTED_COSINE
        alike &= np.linalg.norm(signature) <= growth * np.linalg.norm(signatures, axis=1)
        if shift.any():  # Any sharp mark excites much the same channels, so its looks must agree.
            looks_alike = _cosines(shifts, shift) >= params.ACCEPTED_COLOR_COSINE
            looks_alike &= (length <= stretch * lengths) & (
                length * widths <= stretch * lengths * width
            )
            alike &= looks_alike | ~shifts.any(axis=1)
        return bool(alike.any())

    def kind_of(self, mark: Array) -> str | None:
        """Return the name of the known defect that is most like a mark, if any is like it."""
        cosines = _cosines(_parts(self.defects)[0], _parts(mark)[0])
        return self.kinds[cosines.argmax()] if cosines.max() >= params.NAMING_COSINE else None


def _parts(marks: Array) -> tuple[Array, Array, Array]:
    """Return the signatures, the shifts, and the widths with the lengths."""
    return marks[..., :-LOOKS], marks[..., -LOOKS:-2], marks[..., -2:].T


def _cosines(rows: Array, vector: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(vector)
    return np.asarray(rows @ vector / np.maximum(lengths, 1e-12))
