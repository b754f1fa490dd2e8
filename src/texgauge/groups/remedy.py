"""One way to measure the whole study again that removes every confound and keeps its subjects.

Each setting changes what the next must be: resampling changes the sizes of regions, and patches
have fewer gray levels and matches. So they are chosen in that order, from what the table says the
rows will become.
"""

import math
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.text import as_flags
from texgauge.core.types import Array, Row
from texgauge.entropy.distribution.measure import FEWEST_LEVELS
from texgauge.entropy.templates import spans_slices
from texgauge.groups import fairness
from texgauge.groups.design import Subject
from texgauge.groups.fairness import LEVELS, OUTLIERS, SIZE, SLICES, SPACING, STRAYS, UNDEFINED

#: The groups of one outcome.
Groups = Sequence[Sequence[Subject]]

_NONE = "none: "
_FEWEST_DRAWN, _MOST_DRAWN = 9, 1000  # templates; more would only take longer
_MATCHES = 10  # expected of enlarged templates, for a sample entropy that is all but sure to exist


class Remedy(NamedTuple):
    settings: dict[str, Any]
    #: For each kind of cause that no setting removes, why not.
    hopeless: dict[str, str]

    def words(self, kinds: Iterable[str]) -> str:
        """The flags, or the word ``none`` and the reason, for a test with these causes."""
        reasons = dict.fromkeys(self.hopeless[kind] for kind in kinds if kind in self.hopeless)
        return _NONE + "; ".join(reasons) if reasons else as_flags(self.settings)

    def command(self, rows: Sequence[Row], output: str) -> str | None:
        """The whole command line, if the table records the one that made it."""
        flags = {row.get("flags") for row in rows}
        if len(flags) != 1 or not (recorded := flags.pop()):
            return None
        words, kept = shlex.split(recorded), list[str]()
        replaced = {f"--{name.replace('_', '-')}" for name in self.settings}
        for before, word in zip(["", *words], words, strict=False):
            if not (word in replaced or (before in replaced and not word.startswith("--"))):
                kept.append(word)
        sources = dict.fromkeys(row["source"] for row in rows if row.get("source"))
        paths = [f"./{path}" if path.startswith("-") else path for path in sources]
        new = shlex.split(as_flags(self.settings))
        return shlex.join(["texgauge", "entropy", *paths, *kept, *new, "-o", output])


def why_hopeless(words: str) -> str | None:
    """The reason in the column ``remedy``, if it holds no flags."""
    return words.removeprefix(_NONE) if words.startswith(_NONE) else None


def remedy_for(outcomes: Sequence[Groups], kinds: Collection[str]) -> Remedy:
    """For the `kinds` of cause that were found among these outcomes."""
    plan = _Plan(outcomes, kinds)
    for choose in (plan.strays, plan.spacing, plan.size, plan.bins, plan.levels, plan.matches):
        choose()
    if not plan.settings:
        plan.hopeless = dict.fromkeys(kinds, "no setting would change it") | plan.hopeless
    return Remedy(plan.settings, plan.hopeless)


class _Plan:
    def __init__(self, outcomes: Sequence[Groups], kinds: Collection[str]) -> None:
        self.outcomes, self.kinds = outcomes, kinds
        self.subjects = [s for groups in outcomes for group in groups for s in group if s.regions]
        self.rows = [row for subject in self.subjects for row in subject.rows]
        self.settings: dict[str, Any] = {}
        self.hopeless: dict[str, str] = {}
        # Why values are missing, if that is a cause.
        lacking = (
            row
            for subject in (self.subjects if UNDEFINED in kinds else ())
            for row in subject.rows
            if subject.undefined > 0.02
            and (row[subject.column] is None or row.get("undefined_patches"))
        )
        self.lacking = {"size" if r.get("status") == "too_small" else r["measure"] for r in lacking}

    def strays(self) -> None:
        if STRAYS in self.kinds or any(row.get("strays") for row in self.rows):
            self.settings["drop_strays"] = True
        if OUTLIERS in self.kinds:
            self.hopeless[OUTLIERS] = "mask the outliers, or choose a --value-range that clips them"
        if UNDEFINED in self.kinds and not self.lacking:
            self.hopeless[UNDEFINED] = "some subjects have only empty regions; check their masks"

    def spacing(self) -> None:
        if not (kinds := {SPACING, SLICES} & {*self.kinds}):
            return
        # Flat templates leave coarser slices alone, so those count only if they differ.
        deep = SLICES in kinds or spans_slices(fairness.sides_of(self.rows[0]))
        names = ("row_spacing", "col_spacing", *["slice_spacing"] * deep)
        sizes = [row.get(name) or 0 for row in self.rows for name in names]
        if min(sizes):
            self.settings["spacing"] = float(f"{max(sizes):.6g}")
        else:
            reason = "some files state no pixel size, and cannot be resampled"
            self.hopeless |= dict.fromkeys(kinds, reason)

    def size(self) -> None:
        def templates(row: Row) -> float:
            return float((row.get("windows") or 0) * math.prod(self._shrinking(row)))

        patched = any(row.get("patch") for row in self.rows)
        needed = SIZE in self.kinds or "size" in self.lacking
        if not (
            needed or ("spacing" in self.settings and (patched or self._spread(templates) > 1.04))
        ):
            return
        if any(fairness.is_volume(row) or row.get("templates") for row in self.rows):
            self._templates(templates)
            return
        smallest = max(map(_smallest_patch, self.rows))
        squares = {
            s: np.array([max(map(self._square, own)) for own in s.regions]) for s in self.subjects
        }
        if self._may_lose(squares, smallest):
            sides = [int(own[own >= smallest].min()) for own in squares.values()]
            self.settings["patch"] = min(
                sides + [int(r["patch"]) for r in self.rows if r.get("patch")]
            )
            return
        self._templates(templates)

    def _templates(self, templates: Callable[[Row], float]) -> None:
        """Where patches do not fit: draws of as many templates as the smallest region has."""
        drawn = [row["templates"] for row in self.rows if row.get("templates")]
        slices = any(
            len(own) > 1 and own[0].get("slice") is not None
            for s in self.subjects
            for own in s.regions
        )
        # Resampling also costs a region its rim, the more so the smaller it is.
        sure = 0.5 if "spacing" in self.settings else 0.9 if "drop_strays" in self.settings else 1
        counts = {
            s: sure * np.array([(sum if slices else max)(map(templates, own)) for own in s.regions])
            for s in self.subjects
        }
        if self._may_lose(counts, _FEWEST_DRAWN) and not any(row.get("patch") for row in self.rows):
            least = min(own[own >= _FEWEST_DRAWN].min() for own in counts.values())
            self.settings["templates"] = int(min(least, _MOST_DRAWN, *drawn))
            self.settings |= {"volume": True} if slices else {}
            return
        reason = f"some regions hold fewer than {_FEWEST_DRAWN} templates, too few to measure"
        self.hopeless |= dict.fromkeys((SIZE, *[UNDEFINED] * ("size" in self.lacking)), reason)
        if self.settings.pop("spacing", None):
            self.hopeless |= dict.fromkeys((SPACING, SLICES), reason)

    def _may_lose(self, sizes: dict[Subject, Array], least: float) -> bool:
        """Regions that are too small may go, if no subject does and all groups lose alike."""

        def lost(group: Sequence[Subject]) -> float:
            return float(np.mean([np.mean(sizes[s] < least) for s in group if s.regions] or 0))

        uneven = max(np.ptp([*map(lost, groups)]) for groups in self.outcomes)
        return bool(min(own.max() for own in sizes.values()) >= least and uneven <= 0.02)

    def bins(self) -> None:
        rows = [row for row in self.rows if row.get("bins")]
        patch, drawn = self.settings.get("patch"), self.settings.get("templates")
        if rows and (patch or drawn):
            fitting = drawn or min(_across(row, patch or 0) for row in rows) ** 2
            dropping = "drop_strays" in self.settings or str(rows[0].get("drop_strays")) == "True"
            if patch and dropping:
                fitting = max(fitting - 4, 4)  # a stray pixel takes its templates with it
            if rows[0]["bins"] > fitting * (fitting - 1):
                self.settings["bins"] = 2 ** int(math.log2(fitting * (fitting - 1)))

    def levels(self) -> None:
        properties = [prop for prop in fairness.PROPERTIES if prop.kind == LEVELS]
        steps, used = (self._least(prop.of) for prop in properties)
        # A draw of templates counts as the patch that holds as many.
        drawn = self.settings.get("templates")
        patch = self.settings.get("patch") or (drawn and math.isqrt(drawn) + 1)
        # A patch spans less of the range, the more so the smaller it is.
        sizes = [row.get("windows") or 0 for row in self.rows]
        fewest = min(steps, used) / (2 if patch and patch**2 < max(sizes) / 4 else 1)
        fewest = min(fewest, patch**2 / 2) if patch else fewest
        ample = 3e3 if patch and patch > 8 else 1e4  # steps of which a patch keeps a thousand
        dequantized = any(subject.column == "dequantized" for subject in self.subjects)
        finer_by_resampling = "spacing" in self.settings and (steps < 950 or used < 200)
        upset_by_patches = patch and (
            any(self._spread(p.of) > p.limits[0] for p in properties)  # unequal already
            or self._spread(lambda r: min(r.get("gray_steps") or ample, ample)) > 1.2  # or soon
            or (dequantized and (steps < 950 or patch < 6) and fewest < 2 * FEWEST_LEVELS)
            or any(row.get("levels") for row in self.rows)  # set for regions that are larger
        )
        at_fault = LEVELS in self.kinds or "distribution" in self.lacking
        if not (at_fault or finer_by_resampling or upset_by_patches):
            return
        if min(steps, used) < (12 if patch else 6):  # not even two levels would cut them all alike
            self.hopeless |= dict.fromkeys(self.kinds, "some images have too few gray levels")
        else:
            self.settings["levels"] = 2 ** max(int(math.log2(max(fewest, 1))) - 2, 1)

    def matches(self) -> None:
        """Independent pixels match least often, so a tolerance that serves them serves all."""
        rows = [row for row in self.rows if row["measure"] == "sample"]
        if others := self.lacking - {"size", "distribution", "sample"}:
            self.hopeless[UNDEFINED] = f"{min(others)} entropy is too strict for these regions"
        patch = self.settings.get("patch")
        if any(row.get("status") == "undefined" for row in rows):
            self.lacking.add("sample")
        drawn = self.settings.get("templates")
        if not (
            rows and ("sample" in self.lacking or patch or drawn or "spacing" in self.settings)
        ):
            return
        if not rows[0].get("r"):
            if "sample" in self.lacking and UNDEFINED in self.kinds:
                self.hopeless[UNDEFINED] = "the tolerance is too small for some images"
            return
        if drawn:
            fitting = float(drawn)
        elif patch:
            fitting = min(_across(row, patch) for row in rows) ** 2.0
        else:
            own = (s for s in self.subjects if s.rows[0]["measure"] == "sample")
            fitting = min(
                max((r.get("windows") or 0) * math.prod(self._shrinking(r)) for r in slices)
                for s in own
                for slices in s.regions
            )
        chance = (_MATCHES / max(fitting * (fitting - 1) / 2, 1)) ** (
            1 / fairness.grown_size(rows[0])
        )
        # Rounding down to whole levels can cost half of one, and the range is some 6 deviations.
        rounding = 3 / self.settings["levels"] if "levels" in self.settings else 0
        r = next(
            step / 10
            for step in count(1)
            if math.erf((step / 10 - rounding) / 2) >= chance or step > 30
        )
        if r > 3:
            self.hopeless |= dict.fromkeys(
                self.kinds, "the regions are too small for sample entropy"
            )
        elif r > rows[0]["r"] or "sample" in self.lacking:
            self.settings["r"] = max(r, round(1.5 * rows[0]["r"], 3))

    def _shrinking(self, row: Row) -> list[float]:
        """The factor on the number of pixels along each axis."""
        if not (wanted := self.settings.get("spacing")):
            return [1.0]
        between = [row.get("slice_spacing") or wanted] * fairness.is_volume(row)
        return [
            min(size / wanted, 1) for size in (row["row_spacing"], row["col_spacing"], *between)
        ]

    def _square(self, row: Row) -> int:
        """The side of a square that is sure to fit in the region; a guess for a table of 0.1.0."""
        side, rim = row.get("largest_square"), 2 * (row.get("erode") or 0)
        if side is None:
            side = 0.7 * math.sqrt(row.get("windows") or 0)
        factor = min(self._shrinking(row))
        return int(side) if factor > 0.999 else int((side + rim) * factor * 0.99) - 1 - int(rim)

    def _means(self, of: Callable[[Row], float | None]) -> list[list[list[float]]]:
        """By outcome, group and subject, the mean logarithm."""
        return [
            [[x for s in group if (x := fairness.log_mean(s, of)) is not None] for group in groups]
            for groups in self.outcomes
        ]

    def _spread(self, of: Callable[[Row], float | None]) -> float:
        """The largest ratio between the means of two groups."""
        gaps = (
            np.ptp([np.mean(own) for own in groups if own] or np.zeros(1))
            for groups in self._means(of)
        )
        return math.exp(max(gaps))

    def _least(self, of: Callable[[Row], float | None]) -> float:
        return math.exp(
            min((x for groups in self._means(of) for own in groups for x in own), default=7)
        )


def _reach(row: Row) -> int:
    """How many pixels a template spans, less one."""
    m = max(fairness.sides_of(row)) + (row["measure"] in ("sample", "fuzzy"))
    return int((m - 1) * (row.get("delay") or 1))


def _smallest_patch(row: Row) -> int:
    """The least side that holds three templates across at a row's scale."""
    return int((_reach(row) + 3) * (row.get("scale") or 1))


def _across(row: Row, patch: int) -> int:
    """How many templates a patch holds across."""
    return int(patch // (row.get("scale") or 1) - _reach(row))
