"""Compute the chosen sets of features for the regions of an image."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np

from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Box, PathName
from texgauge.core.validation import MAX_M, as_flag, as_int, as_real, one_of
from texgauge.descriptors import network
from texgauge.descriptors.cooccurrence import FEATURES, MAX_LEVELS, cooccurrence_features
from texgauge.descriptors.dinov2 import TOKEN
from texgauge.entropy.templates import Sides, as_sides, spans_slices
from texgauge.feature_table.catalog import SETS, SetName, features_of
from texgauge.feature_table.entropies import Entropies
from texgauge.feature_table.intensity import intensity_features
from texgauge.feature_table.multiscale import multiscale_features
from texgauge.io.image import LoadedImage, VoxelSize
from texgauge.io.masks.regions import Region

DEFAULT_LEVELS = 32


class Cutout(NamedTuple):
    """A region of one channel, cut to its box. An image is a volume of one slice."""

    values: Array
    inside: Array
    box: Box

    @classmethod
    def of(cls, image: LoadedImage, region: Region) -> Self | None:
        """Return `None` for a region without any valid pixel."""
        box, inside = (prepared := image.prepared(region)).box, prepared.inside
        values = image.pixels[(slice(None),) * (image.pixels.ndim - len(box)) + box]
        values = values.reshape((1, *values.shape)[-3:])
        inside = np.ones(values.shape, bool) if inside is None else inside.reshape(values.shape)
        if not inside.any():
            return None
        starts = (0, *(span.start or 0 for span in box))[-3:]
        # Labels and drawn objects come in their own boxes, and so are spared the search.
        is_tight = prepared.inside is region.inside and box[-1].stop is not None
        tight = (slice(0, side) for side in inside.shape) if is_tight else bounding_box(inside)
        tight = tuple(tight)
        moved = tuple(slice(a + s.start, a + s.stop) for a, s in zip(starts, tight, strict=True))
        floats = np.array(values[tight], np.float64, order="C")
        return cls(floats, np.array(inside[tight], order="C"), moved)


@dataclass(frozen=True, kw_only=True)
class FeatureSets:
    """The sets with their settings. The fields are the keywords of the same names."""

    sets: tuple[SetName, ...]
    levels: int
    bin_width: float | None
    m: Sides
    volume: bool
    shuffled: bool
    weights: network.NetworkWeights | None
    #: Where bins of `bin_width` begin, if not at each region's lowest value.
    floor: float | None = None

    @classmethod
    def of(
        cls,
        sets: str | Iterable[str],
        levels: int | None,
        bin_width: float | None,
        m: Any,
        volume: bool,
        shuffled: bool,
        weights: PathName | None,
        floor: float | None = None,
    ) -> Self:
        """Check a caller's keywords. Three sides in `m` mean a volume."""
        listed = sets.replace(",", " ").lower().split() if isinstance(sets, str) else list(sets)
        chosen = {one_of(name, "sets", SETS) for name in listed or [""]}
        if levels is not None and bin_width is not None:
            raise ValueError("levels and bin_width both set the gray levels of glcm; choose one")
        options = {"levels": levels, "bin_width": bin_width, "shuffled": shuffled or None}
        owners = {"shuffled": "entropy", "weights": "network"}
        for option, value in (options | {"weights": weights}).items():
            if value is not None and (owner := owners.get(option, "glcm")) not in chosen:
                raise ValueError(f"{option} is a setting of the set {owner}; add that to sets")
        sides = as_sides(m, "m", MAX_M)
        if max(sides) == 1:
            raise ValueError("m=1 has only one ordinal pattern; use m=2")
        source = (weights or network.DEFAULT) if "network" in chosen else None
        return cls(
            sets=tuple(name for name in SETS if name in chosen),
            levels=DEFAULT_LEVELS if levels is None else as_int(levels, "levels", 2, MAX_LEVELS),
            bin_width=None
            if bin_width is None
            else as_real(bin_width, "bin_width", 0, strict=True),
            m=(1, *sides)[-3:],
            volume=as_flag(volume, "volume") or len(sides) == 3,
            shuffled=as_flag(shuffled, "shuffled"),
            weights=None if source is None else network.NetworkWeights.of(source),
            floor=floor,
        )

    def names(self, channels: Sequence[str]) -> list[str]:
        """Return the columns: those of shape, and then each channel's under its suffix."""
        shape = self._names("shape") if "shape" in self.sets else []
        own = [column for name in self._per_channel for column in self._names(name)]
        return shape + [column + suffix for suffix in channels for column in own]

    def measure(
        self, images: Sequence[LoadedImage], cutouts: Sequence[Cutout | None], sizes: VoxelSize
    ) -> tuple[Array, str]:
        """Return the values of `names` for a region in each channel, and why some are NaN."""
        parts = []
        reasons: dict[str, list[str]] = {}
        if "shape" in self.sets:
            first = next(cutout for cutout in cutouts if cutout is not None)
            parts.append(self._shape(images[0], first, sizes))
        for image, cutout in zip(images, cutouts, strict=True):
            for name in self._per_channel:
                if cutout is None:
                    values, reason = np.full(len(self._names(name)), np.nan), "it has no pixels"
                else:
                    values, reason = self._compute(name, cutout.values, cutout.inside)
                parts.append(values)
                if missing := np.count_nonzero(values != values):
                    text = f"{missing} of {name} are empty, since {reason}"
                    reasons.setdefault(text, []).append(image.channel)
        messages = (
            text if len(channels) == len(images) else f"{text} in {', '.join(channels)}"
            for text, channels in reasons.items()
        )
        return np.concatenate(parts), "; ".join(messages)

    def _compute(self, name: SetName, values: Array, inside: Array) -> tuple[Array, str]:
        """Return a set's values, and the reason that holds for any that are NaN."""
        if name == "intensity":
            return intensity_features(values[inside]), "they would divide by 0"
        if name == "glcm":
            return self._cooccurrence(values, inside)
        if name == "entropy":
            return self._entropies(values, inside)
        if name == "multiscale":
            return multiscale_features(values, inside)
        return self._tokens(values, inside)

    def _cooccurrence(self, values: Array, inside: Array) -> tuple[Array, str]:
        binning = self.levels, self.bin_width, self.floor
        try:
            features = cooccurrence_features(values, inside, *binning, spans_slices(self.m))
        except OverflowError:
            reason = f"it spans over {MAX_LEVELS:,} bins; use a larger bin_width"
            return np.full(FEATURES, np.nan), reason
        return features, "it has one gray level" if features[0] > 0 else "no two pixels touch"

    def _tokens(self, values: Array, inside: Array) -> tuple[Array, str]:
        assert self.weights is not None
        low, high = np.percentile(values[inside], [0.5, 99.5])
        gray = ((values - low) / (high - low or 1)).clip(0, 1)
        means, areas = [], []
        for plane, region in zip(gray, inside, strict=True):
            if min(plane.shape) >= TOKEN and region.any():
                means.append(
                    network.mean_token(self.weights, plane[..., None].repeat(3, 2), region)
                )
                areas.append(np.count_nonzero(region))
        empty = np.full(len(self._names("network")), np.nan)
        reason = f"it is under {TOKEN} pixels across"
        return np.average(means, axis=0, weights=areas) if means else empty, reason

    def _shape(self, image: LoadedImage, cutout: Cutout, sizes: VoxelSize) -> Array:
        axes = 2 + self.volume
        places = np.array(np.nonzero(cutout.inside))
        count, low, high = places.shape[1], places.min(axis=1), places.max(axis=1)
        starts = np.array([span.start for span in cutout.box]) + image.origin
        factors, offsets = image.to_stored.diagonal()[2::-1], image.to_stored[2::-1, 3]
        centroid = (starts + places.mean(axis=1)) * factors + offsets
        rows = centroid, (starts + low) * factors, (high - low + 1) * factors
        unit = math.prod(size or math.nan for size in sizes[-axes:])
        return np.concatenate([[count, count * unit], *(row[::-1][:axes] for row in rows)])

    def _names(self, name: SetName) -> list[str]:
        width = network.width(self.weights) if self.weights else 0
        return [feature.name for feature in features_of(name, self.volume, self.shuffled, width)]

    @cached_property
    def _per_channel(self) -> list[SetName]:
        return [cast(SetName, name) for name in self.sets if name != "shape"]

    @cached_property
    def _entropies(self) -> Entropies:
        return Entropies(self.m, self.shuffled)
