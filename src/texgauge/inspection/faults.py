"""The faults that a reference promises to catch. `sensitivity` finds their sizes."""

from __future__ import annotations

from typing import Literal, NamedTuple

from texgauge.inspection.detectors.overall import GlobalTest

MarkKind = Literal["spot", "scratch"]

#: A fault counts as caught when this share of good parts fail with it.
CAUGHT = 0.9
#: Marks are tried at each ΔE of these.
MARK_DELTA_ES = (1, 1.5, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 30, 40)
#: Changes of the whole surface are tried up to these: a ΔE, a factor less 1, and a change of H.
MAX_CHANGES: dict[GlobalTest, float] = {"color": 50.0, "contrast": 9.0, "roughness": 1.0}


class Fault(NamedTuple):
    """A kind of fault, and the least amount of it that a `Reference` catches on 90 % of good parts.

    Attributes
    ----------
    kind : str
        ``"color"``, ``"contrast"``, ``"roughness"``, ``"spot"`` or ``"scratch"``.
    amount : float or None
        A ΔE; for contrast a factor, and for roughness a change of H. `None` if none that was tried
        is caught.
    size : int or None
        The diameter of a spot or the length of a scratch, in pixels.

    Examples
    --------
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> [fault.kind for fault in reference.sensitivity]
    ['color', 'contrast', 'roughness', 'spot', 'spot', 'scratch']
    """

    kind: GlobalTest | MarkKind
    amount: float | None
    size: int | None = None

    @property
    def words(self) -> tuple[str, str]:
        """The fault, and the amount with its unit."""
        names = {"spot": "a spot {} pixels across", "scratch": "a scratch {} pixels long"}
        name = names.get(self.kind, f"a change of {self.kind}").format(self.size)
        form = {"contrast": "× {:.2f}", "roughness": "H ± {:.2f}"}.get(self.kind, "ΔE {:.3g}")
        if self.amount is not None:
            return name, form.format(round(self.amount, 2))
        largest = MAX_CHANGES[self.kind] if self.kind in MAX_CHANGES else MARK_DELTA_ES[-1]
        if self.kind == "contrast":
            largest += 1
        return name, f"not reliably, up to {form.format(largest)}"
