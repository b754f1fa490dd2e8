"""The remedy: settings for measuring again that remove every confound and keep every subject.

Each setting changes what the next must be. Resampling changes the sizes of regions, and patches
have fewer gray levels and fewer matches. So the settings are chosen in that order, each from what
the table predicts of the new rows.
"""

import math
import shlex
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from texgauge.core.text import as_flags
from texgauge.core.types import Array, Row
from texgauge.entropy.distribution.measure import MIN_DEQUANTIZE_LEVELS
from texgauge.entropy.templates import spans_slices
from texgauge.groups.confounds import (
    COINCIDING,
    COVARIATES,
    FAR_OFF,
    INTERPOLATION,
    LEVELS,
    NEGLIGIBLE_UNDEFINED,
    OUTLIERS,
    REPEATS,
    SIZE,
    SLICES,
    SPACING,
    STRAYS,
    UNDEFINED,
    Confound,
    enlarged_size,
    gray_steps,
    is_volume,
    levels_in_use,
    log_means,
    template_sides,
)
from texgauge.groups.design import RowValue, Subject
from texgauge.groups.structures import place_of

#: The groups of one outcome.
Groups = Sequence[Sequence[Subject]]

#: The column ``remedy`` starts with this if it holds a reason in place of flags.
_NO_REMEDY = "none: "
#: The limits of ``--templates``. More templates would only take longer.
_MIN_TEMPLATES, _MAX_TEMPLATES = 9, 1000
#: With this many expected matches of size m + 1, a sample entropy is all but sure to be defined.
_MIN_MATCHES = 10


ALWAYS_UNFIXABLE: dict[Confound, str] = {
    REPEATS: "give --design a table that names each file's subject",
    COINCIDING: "only a study in which the groups overlap in it can tell the two apart",
}


def no_remedy(reasons: Iterable[str]) -> str:
    """Return the cell of the column ``remedy`` for these reasons, which is empty without any."""
    text = "; ".join(dict.fromkeys(reasons))
    return text and _NO_REMEDY + text


def why_no_remedy(remedy: str) -> str | None:
    """Return the reason in a cell of the column ``remedy``, or `None` if the cell holds flags."""
    return remedy.removeprefix(_NO_REMEDY) if remedy.startswith(_NO_REMEDY) else None


class Remedy:
    """The settings that remove the `confounds` that were found among these outcomes."""

    def __init__(self, outcomes: Sequence[Groups], confounds: Collection[Confound]) -> None:
        #: Keywords of `measure_files`.
        self.settings: dict[str, Any] = {}
        #: For each confound that no setting removes, the reason.
        self.unfixable: dict[Confound, str] = {}

        self._outcomes, self._confounds = outcomes, confounds
        subjects = (subject for groups in outcomes for group in groups for subject in group)
        self._subjects = [subject for subject in subjects if subject.regions]
        self._rows = [row for subject in self._subjects for row in subject.rows]
        self._undefined_by = _why_undefined(self._subjects) if UNDEFINED in confounds else set()

        self._choose_strays()
        self._choose_kept_values()
        self._choose_spacing()
        self._choose_size()
        self._choose_bins()
        self._choose_levels()
        self._choose_tolerance()
        if not self.settings:
            for confound in confounds:
                self.unfixable.setdefault(confound, "no setting would change it")
        self.unfixable |= ALWAYS_UNFIXABLE

    def removes(self, confounds: Iterable[Confound]) -> bool:
        return self.unfixable.keys().isdisjoint(confounds)

    def text(self, confounds: Iterable[Confound]) -> str:
        """Return the flags for a test with these confounds, or ``none`` and the reasons."""
        reasons = (self.unfixable[c] for c in confounds if c in self.unfixable)
        return no_remedy(reasons) or as_flags(self.settings)

    def command(self, rows: Sequence[Row], output: str) -> str | None:
        """Return the whole command line, if the table records the one command that made it."""
        flags = {row.get("flags") for row in rows}
        recorded = flags.pop() if len(flags) == 1 else None
        if not recorded:
            return None
        replaced = {f"--{name.replace('_', '-')}" for name in self.settings}
        kept, previous = [], ""
        for word in shlex.split(recorded):
            is_replaced_value = previous in replaced and not word.startswith("--")
            if word.partition("=")[0] not in replaced and not is_replaced_value:
                kept.append(word)
            previous = word
        sources = dict.fromkeys(row["source"] for row in rows if row.get("source"))
        paths = [f"./{path}" if path.startswith("-") else path for path in sources]
        added = shlex.split(as_flags(self.settings))
        return shlex.join(["texgauge", "entropy", *paths, *kept, *added, "-o", output])

    def _choose_strays(self) -> None:
        if STRAYS in self._confounds or self._any_row_has("strays"):
            self.settings["drop_strays"] = True
        if UNDEFINED in self._confounds and not self._undefined_by:
            self._give_up([UNDEFINED], "some subjects have only empty regions; check their masks")

    def _choose_kept_values(self) -> None:
        """Choose one range that keeps the ordinary pixels of all regions, and no far-off ones."""
        confounds = [confound for confound in self._confounds if confound in (FAR_OFF, OUTLIERS)]
        if not confounds:
            return
        spoiled = [row for row in self._rows if row.get("outlier_share")]
        inliers = [(row.get("inlier_low"), row.get("inlier_high")) for row in spoiled]
        if not inliers or any(None in ends for ends in inliers):
            self._give_up(confounds, "mask the outliers, or choose --keep-values without them")
            return
        # A region may hold such pixels though they do not set the scale of this row's measure.
        places = {place_of(row) for row in spoiled}
        clean = [
            _pixel_range(row)
            for row in self._rows
            if place_of(row) not in places and (row.get("bulk_share") or 1) > 0.5
        ]
        ends = [end for pair in (*inliers, *clean) for end in pair if end is not None]
        low, high = min(ends), max(ends)
        if in_use := self._rows[0].get("keep_values"):  # What was left out must stay out.
            used_low, used_high = map(float, in_use.strip("[]").split(","))
            low, high = max(low, used_low), min(high, used_high)
        for row in spoiled:
            far_off = (
                x for x in _pixel_range(row) if not row["inlier_low"] <= x <= row["inlier_high"]
            )
            if any(low <= value <= high for value in far_off):
                reason = "values that are far off in one region are ordinary in another; mask them"
                self._give_up(confounds, reason)
                return
        self.settings["keep_values"] = tuple(int(x) if x % 1 == 0 else x for x in (low, high))

    def _choose_spacing(self) -> None:
        """Resample all images to the coarsest pixel size that any was stored with."""
        confounds = [c for c in self._confounds if c in (SPACING, SLICES, INTERPOLATION)]
        if not confounds:
            return
        columns = ["row_spacing", "col_spacing"]
        # Flat templates leave coarser slices alone, so those count only if they differ.
        if SLICES in confounds or spans_slices(template_sides(self._rows[0])):
            columns.append("slice_spacing")
        sizes = [row.get(column) or 0 for row in self._rows for column in columns]
        sizes += [_stored_spacing(row) for row in self._rows if (row.get("enlargement") or 1) > 1]
        if min(sizes):
            self.settings["spacing"] = float(f"{max(sizes):.6g}")
        else:
            self._give_up(confounds, "some files state no pixel size, and cannot be resampled")

    def _choose_size(self) -> None:
        """Make all regions count as one size: by patches, or else by draws of templates."""
        changed_by_resampling = "spacing" in self.settings and (
            self._any_row_has("patch") or self._largest_ratio(self._resampled_templates) > 1.04
        )
        if not (SIZE in self._confounds or "size" in self._undefined_by or changed_by_resampling):
            return
        has_draws = self._any_row_has("templates")
        if has_draws or any(map(is_volume, self._rows)) or not self._choose_patch():
            self._choose_templates()

    def _choose_patch(self) -> bool:
        """Choose the largest patch that fits all regions, and return whether there is one."""
        min_side = max(map(_smallest_patch, self._rows))
        squares = {
            subject: np.array([max(map(self._resampled_square, rows)) for rows in subject.regions])
            for subject in self._subjects
        }
        if not self._may_drop_regions(squares, min_side):
            return False
        fitting = [int(sides[sides >= min_side].min()) for sides in squares.values()]
        in_use = [int(row["patch"]) for row in self._rows if row.get("patch")]
        self.settings["patch"] = min(fitting + in_use)
        return True

    def _choose_templates(self) -> None:
        """Choose draws of as many templates as the smallest region holds."""
        has_slices = any(
            len(rows) > 1 and rows[0].get("slice") is not None
            for subject in self._subjects
            for rows in subject.regions
        )
        margin = 0.9 if "drop_strays" in self.settings else 1
        if "spacing" in self.settings:
            margin = 0.5  # Resampling also costs a region its rim, the more so the smaller it is.

        def templates_in(region: list[Row]) -> float:
            by_row = map(self._resampled_templates, region)
            return margin * (sum(by_row) if has_slices else max(by_row))

        counts = {s: np.array([templates_in(rows) for rows in s.regions]) for s in self._subjects}
        if self._may_drop_regions(counts, _MIN_TEMPLATES) and not self._any_row_has("patch"):
            fewest = min(count[count >= _MIN_TEMPLATES].min() for count in counts.values())
            in_use = [row["templates"] for row in self._rows if row.get("templates")]
            self.settings["templates"] = int(min(fewest, _MAX_TEMPLATES, *in_use))
            if has_slices:
                self.settings["volume"] = True
            return
        reason = f"some regions hold fewer than {_MIN_TEMPLATES} templates, too few to measure"
        if self._any_row_has("patch") and not self._any_row_has("largest_square"):
            reason = "the table does not tell which patches fit; measure again as before"
        self._give_up([SIZE, UNDEFINED] if "size" in self._undefined_by else [SIZE], reason)
        if self.settings.pop("spacing", None):
            self._give_up([SPACING, SLICES, INTERPOLATION], reason)

    def _choose_bins(self) -> None:
        """Give distribution entropy no more bins than it will have pairs of templates."""
        rows = [row for row in self._rows if row.get("bins")]
        patch, drawn = self.settings.get("patch", 0), self.settings.get("templates")
        if not (rows and (patch or drawn)):
            return
        templates = drawn or min(_templates_across(row, patch) for row in rows) ** 2
        if patch and ("drop_strays" in self.settings or str(rows[0].get("drop_strays")) == "True"):
            templates = max(templates - 4, 4)  # A stray pixel takes its templates with it.
        pairs = templates * (templates - 1)
        if rows[0]["bins"] > pairs:
            self.settings["bins"] = 2 ** int(math.log2(pairs))

    def _choose_levels(self) -> None:
        """Cut all images into so few gray levels that the poorest can fill them."""
        steps, used = self._smallest_mean(gray_steps), self._smallest_mean(levels_in_use)
        fewest = min(steps, used)
        patch = self.settings.get("patch", 0)
        if "templates" in self.settings:  # A draw counts as the patch that holds as many.
            patch = math.isqrt(int(self.settings["templates"])) + 1
        if patch:
            # A patch spans less of the range, the more so the smaller it is.
            if patch**2 < max(row.get("windows") or 0 for row in self._rows) / 4:
                fewest /= 2
            fewest = min(fewest, patch**2 / 2)

        is_confound = LEVELS in self._confounds or "distribution" in self._undefined_by
        refined_by_resampling = "spacing" in self.settings and (steps < 950 or used < 200)
        upset_by_patches = patch and self._patches_need_levels(patch, steps, fewest)
        if not (is_confound or refined_by_resampling or upset_by_patches):
            return
        if min(steps, used) < (12 if patch else 6):  # Not even two levels would cut all alike.
            self._give_up(self._confounds, "some images have too few gray levels")
        else:
            self.settings["levels"] = 2 ** max(int(math.log2(max(fewest, 1))) - 2, 1)

    def _patches_need_levels(self, patch: float, steps: float, fewest_levels: float) -> bool:
        """Return whether gray levels would become a confound in patches of this side."""
        ample = 3e3 if patch > 8 else 1e4  # Of so many gray steps, a patch keeps a thousand.
        unequal_now = any(
            self._largest_ratio(covariate.of) > covariate.limits.if_significant
            for covariate in COVARIATES
            if covariate.confound == LEVELS
        )
        unequal_later = (
            self._largest_ratio(lambda r: min(r.get("gray_steps") or ample, ample)) > 1.2
        )
        too_few_to_dequantize = (
            any(subject.column == "dequantized" for subject in self._subjects)
            and (steps < 950 or patch < 6)
            and fewest_levels < 2 * MIN_DEQUANTIZE_LEVELS
        )
        # Levels that are set already were chosen for larger regions.
        return unequal_now or unequal_later or too_few_to_dequantize or self._any_row_has("levels")

    def _choose_tolerance(self) -> None:
        """Choose an `r` with which sample entropy is defined for every region.

        Independent pixels match least often, so a tolerance that serves them serves all.
        """
        if others := self._undefined_by - {"size", "distribution", "sample"}:
            self._give_up([UNDEFINED], f"{min(others)} entropy is too strict for these regions")
        rows = [row for row in self._rows if row["measure"] == "sample"]
        is_undefined = "sample" in self._undefined_by or any(
            row.get("status") == "undefined" for row in rows
        )
        will_shrink = self.settings.keys() & {"patch", "templates", "spacing"}
        if not (rows and (is_undefined or will_shrink)):
            return
        old_r = rows[0].get("r")
        if not old_r:  # The tolerance was given in pixel units.
            if is_undefined and UNDEFINED in self._confounds:
                self._give_up([UNDEFINED], "the tolerance is too small for some images")
            return

        templates = self._fewest_sample_templates(rows)
        pairs = max(templates * (templates - 1) / 2, 1)
        chance_per_pixel = (_MIN_MATCHES / pairs) ** (1 / enlarged_size(rows[0]))
        # Rounding down to whole levels can cost half of one, and the range is some 6 deviations.
        rounding = 3 / self.settings["levels"] if "levels" in self.settings else 0
        for r in (tenths / 10 for tenths in range(1, 31)):
            if math.erf((r - rounding) / 2) >= chance_per_pixel:
                if r > old_r or is_undefined:
                    self.settings["r"] = max(r, round(1.5 * old_r, 3))
                return
        self._give_up(self._confounds, "the regions are too small for sample entropy")

    def _fewest_sample_templates(self, rows: Sequence[Row]) -> float:
        """Return the fewest templates that a sample entropy will be computed from."""
        if "templates" in self.settings:
            return float(self.settings["templates"])
        if "patch" in self.settings:
            return min(_templates_across(row, self.settings["patch"]) for row in rows) ** 2
        return min(
            max(map(self._resampled_templates, region))
            for subject in self._subjects
            if subject.rows[0]["measure"] == "sample"
            for region in subject.regions
        )

    def _give_up(self, confounds: Iterable[Confound], reason: str) -> None:
        self.unfixable |= dict.fromkeys(confounds, reason)

    def _any_row_has(self, column: str) -> bool:
        return any(row.get(column) for row in self._rows)

    def _may_drop_regions(self, sizes: dict[Subject, Array], min_size: float) -> bool:
        """Return whether all subjects keep a region of `min_size`, and all groups lose alike."""

        def share_lost(group: Sequence[Subject]) -> float:
            return float(np.mean([np.mean(sizes[s] < min_size) for s in group if s.regions] or 0))

        imbalance = max(np.ptp([*map(share_lost, groups)]) for groups in self._outcomes)
        all_keep_one = all(regions.max() >= min_size for regions in sizes.values())
        return bool(all_keep_one and imbalance <= NEGLIGIBLE_UNDEFINED)

    def _resampling_factors(self, row: Row) -> list[float]:
        """Return the factor by which the new spacing changes the pixel count along each axis."""
        spacing = self.settings.get("spacing")
        if not spacing:
            return [1.0]
        sizes = [row["row_spacing"], row["col_spacing"]]
        if is_volume(row):
            sizes.append(row.get("slice_spacing") or spacing)
        return [min(size / spacing, 1) for size in sizes]

    def _resampled_templates(self, row: Row) -> float:
        return float((row.get("windows") or 0) * math.prod(self._resampling_factors(row)))

    def _resampled_square(self, row: Row) -> int:
        """Return the side of a square that is sure to fit in the region after resampling."""
        side, rim = row.get("largest_square") or 0, 2 * (row.get("erode") or 0)
        factor = min(self._resampling_factors(row))
        return int(side) if factor > 0.999 else int((side + rim) * factor * 0.99) - 1 - int(rim)

    def _largest_ratio(self, of: RowValue) -> float:
        """Return the largest ratio between the geometric means of two groups of one outcome."""
        gap = 0.0
        for groups in self._outcomes:
            means = [float(np.mean(logs)) for group in groups if (logs := log_means(group, of))]
            gap = max(gap, float(np.ptp(means or [0.0])))
        return math.exp(gap)

    def _smallest_mean(self, of: RowValue) -> float:
        """Return the smallest geometric mean of a subject, or over 1,000 if none has one."""
        return math.exp(min(log_means(self._subjects, of), default=7))


def _why_undefined(subjects: Iterable[Subject]) -> set[str]:
    """Return the measures that left values undefined, and ``size`` if regions were too small."""
    return {
        "size" if row.get("status") == "too_small" else row["measure"]
        for subject in subjects
        if subject.undefined > NEGLIGIBLE_UNDEFINED
        for row in subject.rows
        if row[subject.column] is None or row.get("undefined_patches")
    }


def _stored_spacing(row: Row) -> float:
    """Return the size that an enlarged row's coarsest axis has in its file, or 0 if unknown."""
    axes = ["slice"] if spans_slices(template_sides(row)) else ["row", "col"]
    return float(min(row.get(f"{axis}_spacing") or 0 for axis in axes) * row["enlargement"])


def _pixel_range(row: Row) -> list[float]:
    """Return a region's lowest and highest pixel, or nothing if the row has another range."""
    if row.get("value_range") or str(row.get("keep_range")).lower() == "true":
        return []
    return [row[end] for end in ("range_low", "range_high") if row.get(end) is not None]


def _template_reach(row: Row) -> int:
    """Return the distance in pixels from the first to the last pixel of a template's side."""
    m = max(template_sides(row))
    if row["measure"] in ("sample", "fuzzy"):  # These also compare templates of size m + 1.
        m += 1
    return int((m - 1) * (row.get("delay") or 1))


def _smallest_patch(row: Row) -> int:
    """Return the smallest side that holds three templates across, at the row's scale."""
    return int((_template_reach(row) + 3) * (row.get("scale") or 1))


def _templates_across(row: Row, patch: float) -> int:
    return int(patch // (row.get("scale") or 1) - _template_reach(row))
