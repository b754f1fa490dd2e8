"""The user's own limits on a surface."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from texgauge.core.checks import as_int, as_real
from texgauge.inspection.detectors.overall import Change


@dataclass(frozen=True)
class Tolerances:
    """As `Reference.check` takes them. Each replaces the learned limit, tighter or looser."""

    max_delta_e: float | None = None
    max_contrast: float | None = None
    max_delta_h: float | None = None
    max_defects: int | None = None
    max_size: float | None = None

    def __post_init__(self) -> None:
        for name, least in {
            "max_delta_e": 0,
            "max_contrast": 1,
            "max_delta_h": 0,
            "max_size": 0,
        }.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_real(value, name, least, strict=True))
        if self.max_defects is not None:
            object.__setattr__(self, "max_defects", as_int(self.max_defects, "max_defects", 0))

    def allow(self, lengths: Sequence[float]) -> bool:
        """Whether defects of these lengths pass."""
        if self.max_defects is None and self.max_size is None:
            return False
        few = self.max_defects is None or len(lengths) <= self.max_defects
        return few and (self.max_size is None or max(lengths) <= self.max_size)

    def allowance(self, unit: str) -> str:
        """The defects that pass, in words; empty if none do."""
        count = "any number of" if self.max_defects is None else f"up to {self.max_defects:,}"
        size = f"of at most {self.max_size:g} {unit}" if self.max_size else "of any size"
        return f"{count} defect(s) {size}" if self.allow([0]) else ""

    def shares(self, change: Change) -> dict[str, float]:
        """For each test that has a tolerance, the share of it that the change uses."""
        limit = self.max_contrast and float(np.log(self.max_contrast))
        pairs = {
            "color": (change.delta_e, self.max_delta_e),
            "contrast": (float(np.log(change.detail_ratio)), limit),
            "roughness": (change.delta_h, self.max_delta_h),
        }
        return {test: abs(size) / most for test, (size, most) in pairs.items() if most}

    def words(self) -> dict[str, str]:
        """Each tolerance of a global test that is set, by its test."""
        forms = {"color": "ΔE {:g}", "contrast": "contrast × {:g}", "roughness": "ΔH {:g}"}
        values = (self.max_delta_e, self.max_contrast, self.max_delta_h)
        return {t: form.format(v) for (t, form), v in zip(forms.items(), values, strict=True) if v}
