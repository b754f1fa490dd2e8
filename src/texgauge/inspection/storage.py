"""The reference file: a ZIP of one JSON header and plain NumPy arrays, without pickles.

Format 1, of texgauge 0.1.0, has only the filters, one color variant, and no scores of the samples.
Format 2 is that of 0.2.0. A reference that was read from an earlier format is written in it again.

A file also holds a *probe*: what the code that wrote it made of one fixed image. If the code that
reads it gets another result, the file is refused, since its scores would silently change.
"""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import PurePosixPath
from typing import Any, cast

import numpy as np

from texgauge import __version__
from texgauge.core.types import Array, PathName, Spacing
from texgauge.core.validation import as_int, as_real, check_pixels, one_of
from texgauge.descriptors import pyramid
from texgauge.inspection import capture
from texgauge.inspection import parameters as params
from texgauge.inspection.conformal import HeldOut
from texgauge.inspection.detectors.base import Detector
from texgauge.inspection.detectors.calibrated import CalibratedDetector, peaks
from texgauge.inspection.detectors.filters import Filters
from texgauge.inspection.detectors.overall import FEATURES, OverallModel
from texgauge.inspection.faults import Fault
from texgauge.inspection.framing import METHODS, Framing, Method, PackedMask, Rectangle
from texgauge.inspection.layout import FEATURE_POINTS, Feature, Layout
from texgauge.inspection.lessons import LOOKS, Lessons, stacked_rows
from texgauge.inspection.model import DETECTORS, TESTS, Model, Pooling
from texgauge.inspection.part_finder import OUTLINE_POINTS, Outline
from texgauge.inspection.photos import Measured, Photo, measure
from texgauge.inspection.strip import Belt
from texgauge.inspection.web import SIDES, Side
from texgauge.io.archive import (
    IncompatibleError,
    Members,
    members_of,
    read_archive,
    stored_array,
    zipped,
)
from texgauge.io.loader import LoadOptions
from texgauge.io.output import atomic

FORMAT, VERSION = "texgauge reference", 3

#: A digest is taken as if this release had written the file, so that it outlives upgrades. Tables
#: of 0.2.0 are resumed by it.
_DIGEST_RELEASE = "0.2.0"
_DESCRIPTOR = {
    "name": "Multiscale",
    "space": "lab",
    "levels": pyramid.LEVELS,
    "local_levels": Filters.LEVELS,
    "local_filters": list(Filters.LABELS),
    "local_zones": Filters.ZONES,
}
#: The header has these fields of the reference under their own names.
_RATES = ("false_reject", "expected_rate", "threshold")
_COUNTS = ("images", "parts")
_LISTS = ("interval", "sensitivity", "odd", "left_out")
_LESSONS = ("marks", "surfaces", "defects")
#: These stand in for the entries that a header of format 1 lacks.
_FORMAT_1_DEFAULTS: dict[str, Any] = {
    "detectors": {Filters.NAME: {}},
    "outline": None,
    "edges": [],
    "bits": 16,
    "inspected": None,
    "spacing": None,
}
#: And these for the entries that format 3 added.
_FORMAT_2_DEFAULTS: dict[str, Any] = {
    "belt": None,
    "pieces": [],
    "layout": None,
    "levels": pyramid.LEVELS,
    "set_aside": [],
    "known_scores": [],
    "kinds": [],
    "channel": None,
    "resampled_to": None,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class ReferenceData:
    """All that a reference file holds. `Reference` adds the methods, and documents the rest."""

    false_reject: float
    expected_rate: float
    interval: tuple[float, float]
    threshold: float
    images: int
    parts: int
    framing: Framing = field(repr=False)
    inspected: float | None = field(repr=False)
    #: The size of a pixel, if it was given or the samples' files agree on it.
    spacing: Spacing | None = field(repr=False)
    sensitivity: tuple[Fault, ...] = field(repr=False)
    odd: tuple[tuple[str, str], ...] = field(repr=False)
    left_out: tuple[tuple[str, str], ...] = field(repr=False)
    set_aside: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    #: The score of each known defective sample, by a model that never saw it.
    known_scores: tuple[float, ...] = field(default=(), repr=False)
    model: Model = field(repr=False)
    ranges: capture.Ranges = field(repr=False)
    #: The global features of every sample.
    features: Array = field(repr=False)
    #: The samples' scores, which format 1 lacks.
    held_out: HeldOut | None = field(repr=False)
    #: The version of the format in which it is stored.
    version: int = field(default=VERSION, repr=False)


def write(reference: ReferenceData, path: PathName, *, overwrite: bool = False) -> None:
    """Write a reference atomically. The same reference gives the same bytes."""
    with atomic(path, overwrite=overwrite) as draft:
        draft.write_bytes(file_bytes(reference))


def file_bytes(reference: ReferenceData) -> bytes:
    """Return what `write` puts in the file."""
    return zipped(_members(reference, __version__))


def digest(reference: ReferenceData) -> str:
    """Return a text that is equal for references that are stored alike, by whichever release."""
    return hashlib.sha256(b"".join(_members(reference, _DIGEST_RELEASE).values())).hexdigest()


def read(path: PathName) -> ReferenceData:
    """Read a file of any format so far. Raises `ValueError` if it is damaged or cannot be used."""
    return read_archive(path, "reference", VERSION, "learn", _parse)


def _members(reference: ReferenceData, release: str) -> Members:
    """Return the files of the ZIP. Their order, and that of the header, is part of the digest."""
    framing, model = reference.framing, reference.model
    header = {
        "format": FORMAT,
        "version": reference.version,
        "written_by": f"texgauge {release}",
        "descriptor": _DESCRIPTOR,
        **{name: getattr(reference, name) for name in (*_RATES, *_COUNTS, *_LISTS)},
        "fitted": model.overall.samples,
        "capture": reference.ranges,
        "mask_shape": framing.mask and framing.mask.shape,
        "part": framing.part,
        "convex": framing.convex,
        "crop": framing.crop,
        "gray_card": framing.gray_card,
        "card_color": framing.card_color,
    }
    arrays = {
        "mean": model.overall.means[0] if reference.version == 1 else model.overall.means,
        "covariance": model.overall.covariance,
        "limits": model.limits,
        "features": reference.features,
        "probe": _probe(model),
    }
    for calibrated in model.local:
        folder = _folder(calibrated.detector)
        arrays[f"{folder}usual"], arrays[f"{folder}spread"] = calibrated.median, calibrated.spread
        if calibrated.discriminant is not None:
            arrays[f"{folder}discriminant"] = calibrated.discriminant
        arrays |= {folder + name: array for name, array in calibrated.detector.learned.items()}
    if reference.version > 1:
        header |= {
            "outline": framing.outline,
            "edges": framing.edges,
            "bits": framing.bits,
            "inspected": reference.inspected,
            "spacing": reference.spacing,
            "detectors": {detector.NAME: detector.settings for detector in model.detectors},
        }
        arrays["pooling"] = np.hstack([model.pooling.per_detector, model.pooling.per_sum])
        arrays["held_out"] = np.array(reference.held_out, float)[: reference.version + 1]
    if reference.version > 2:
        header |= {
            "belt": framing.belt,
            "pieces": framing.pieces,
            "levels": framing.levels,
            "layout": framing.layout and framing.layout.features,
            "set_aside": reference.set_aside,
            "known_scores": reference.known_scores,
            "kinds": model.lessons.kinds,
            "channel": framing.loading.channel,
            "resampled_to": framing.loading.spacing,
        }
        arrays |= {
            f"lessons/{name}": stacked_rows(getattr(model.lessons, name)) for name in _LESSONS
        }

    members = members_of("reference", header, arrays)
    if framing.mask:
        members["mask.bits"] = framing.mask.data
    return members


def _folder(detector: Detector) -> str:
    """Return the prefix of a detector's arrays. The filters have none, as in format 1."""
    return "" if isinstance(detector, Filters) else f"{detector.NAME}/"


def _parse(header: dict[str, Any], members: Members) -> ReferenceData:
    held_out = None
    if header["version"] < 3:
        header |= _FORMAT_2_DEFAULTS
    if header["version"] == 1:
        header |= _FORMAT_1_DEFAULTS
    else:
        scores, parts, refused, *aside = stored_array(members, "held_out")
        set_aside = aside[0] > 0 if header["version"] > 2 else np.zeros(len(scores), bool)
        held_out = HeldOut(scores, parts.astype(int), refused > 0, set_aside)
    model = _parse_model(header, members)
    stored, current = stored_array(members, "probe"), _probe(model)
    same = stored.shape == current.shape and np.allclose(stored, current, rtol=1e-3, atol=1e-3)
    if header["descriptor"] != _DESCRIPTOR or not same:
        raise IncompatibleError(
            f"it was altered, or {header['written_by']} measured images in another way, so its "
            "scores would change; learn it again from its samples"
        )
    numbers: dict[str, Any] = {n: as_real(header[n], n, 0, math.inf, strict=True) for n in _RATES}
    numbers |= {name: as_int(header[name], name) for name in _COUNTS}
    if spacing := header["spacing"]:
        spacing = tuple(as_real(spacing[k], "spacing", 0, strict=True) for k in (0, 1))
    low, high = map(float, header["interval"])
    return ReferenceData(
        **numbers,
        interval=(low, high),
        framing=_parse_framing(header, members),
        inspected=header["inspected"] and as_real(header["inspected"], "inspected", 0),
        spacing=spacing,
        sensitivity=tuple(Fault(*fault) for fault in header["sensitivity"]),
        odd=tuple((name, message) for name, message in header["odd"]),
        left_out=tuple((name, message) for name, message in header["left_out"]),
        set_aside=tuple((name, message) for name, message in header["set_aside"]),
        known_scores=tuple(as_real(score, "known_scores", 0) for score in header["known_scores"]),
        model=model,
        ranges={
            one_of(name, "capture", capture.FACTS): [as_real(low, name), as_real(high, name)]
            for name, (low, high) in header["capture"].items()
        },
        features=stored_array(members, "features", header["images"], FEATURES),
        held_out=held_out,
        version=header["version"],
    )


def _parse_model(header: Mapping[str, Any], members: Members) -> Model:
    array, local = partial(stored_array, members), []
    for name, settings in header["detectors"].items():
        detector = DETECTORS[name](**settings)
        folder = _folder(detector)
        stems = [PurePosixPath(path).stem for path in members if folder and path.startswith(folder)]
        learned = {
            s: array(folder + s) for s in stems if s not in ("usual", "spread", "discriminant")
        }
        discriminant = (
            array(f"{folder}discriminant") if f"{folder}discriminant.npy" in members else None
        )
        median = array(f"{folder}usual", *detector.shape, infinite=True)
        spread = array(f"{folder}spread", *detector.shape)
        local.append(
            CalibratedDetector(replace(detector, learned=learned), median, spread, discriminant)
        )
    if header["version"] == 1:
        # This pooling leaves the statistic of the filters, the only detector, as it is.
        pooling = np.array([[params.LOCAL_MEDIAN, 0, 0], [1, 1, 1]])
    else:
        pooling = array("pooling", 2, len(local) + 2)
    overall = OverallModel(
        array("mean").reshape(-1, FEATURES),
        array("covariance", FEATURES, FEATURES),
        as_int(header["fitted"], "fitted"),
    )
    limits = array("limits", len(TESTS))
    lessons = Lessons()
    if header["version"] > 2:
        marks, surfaces, defects = (array(f"lessons/{name}") for name in _LESSONS)
        channels = sum(math.prod(calibrated.median.shape[:2]) for calibrated in local)
        lessons = Lessons(
            marks.reshape(len(marks), channels + LOOKS),
            surfaces.reshape(len(surfaces), FEATURES),
            defects.reshape(len(header["kinds"]), channels + LOOKS),
            tuple(map(str, header["kinds"])),
        )
    return Model(overall, tuple(local), Pooling(pooling[:, :-2], pooling[:, -2:]), limits, lessons)


def _parse_framing(header: Mapping[str, Any], members: Members) -> Framing:
    part = cast(Method, one_of(header["part"], "part", METHODS))
    mask = card_color = None
    if part == "mask" or (part == "panel" and header["mask_shape"]):
        rows, cols = (as_int(side, "mask_shape") for side in header["mask_shape"])
        check_pixels(rows, cols)
        mask = PackedMask((rows, cols), members["mask.bits"])
        mask.unpacked()  # raises if it is damaged
    if gray_card := Rectangle.of(header["gray_card"], "gray_card"):
        card_color = tuple(as_real(header["card_color"][k], "card_color", 0) for k in range(3))
    if outline := header["outline"]:
        points = np.array(outline[0], float).reshape(OUTLINE_POINTS, 2).tolist()
        outline = Outline(tuple(map(tuple, points)), as_real(outline[1], "outline", 0))
    edges = tuple(cast(Side, one_of(side, "edges", SIDES)) for side in header["edges"])
    if bool(edges) != (part == "web"):
        raise ValueError("only a web has edges, and it has at least one")
    if belt := header["belt"]:
        axis, color, limit, margin = belt
        belt = Belt(
            as_int(axis, "belt", 0, 1),
            tuple(as_real(color[k], "belt") for k in range(3)),
            as_real(limit, "belt", 0),
            as_real(margin, "belt", 0),
        )
    if bool(belt) != (part == "strip"):
        raise ValueError("a strip has a belt, and nothing else has")
    return Framing(
        part=part,
        mask=mask,
        crop=Rectangle.of(header["crop"], "crop"),
        gray_card=gray_card,
        card_color=card_color,
        convex=bool(header["convex"]),
        outline=outline,
        edges=edges,
        belt=belt,
        levels=as_int(header["levels"], "levels", 1, pyramid.LEVELS),
        pieces=tuple(as_real(area, "pieces", 0, strict=True) for area in header["pieces"]),
        layout=_parse_layout(header["layout"]) if header["layout"] else None,
        bits=as_int(header["bits"], "bits", 8, 16),
        clips_past_bits=header["version"] < 3,
        loading=LoadOptions.for_color(header["channel"], header["resampled_to"]),
    )


def _parse_layout(entries: list[Any]) -> Layout:
    features: list[Feature] = []
    for is_hole, points, tolerance in entries:
        points = tuple((as_real(x, "layout"), as_real(y, "layout")) for x, y in points)
        if len(points) != (FEATURE_POINTS if features else OUTLINE_POINTS):
            raise ValueError("a feature of its layout has the wrong number of points")
        features.append(Feature(bool(is_hole), points, as_real(tolerance, "layout", 0)))
    return Layout(tuple(features))


def _probe(model: Model) -> Array:
    """Return what this code and this model make of one fixed image.

    The network is left out, so that a reference opens without it; its weights have their own hash.
    """
    measured = _probe_image()
    peak_sums, statistics = [], model.pooling.medians.copy()
    for k, calibrated in enumerate(model.local):
        if not calibrated.detector.SLOW:
            image_peaks = peaks(calibrated.detector, measured.scene)
            peak_sums.append(np.nan_to_num(image_peaks).sum(axis=2).ravel())
            statistics[k] = calibrated.statistics(image_peaks[None])[0]
    features = measured.sample.features
    scores = *model.global_scores(features), model.local_score(statistics)
    return np.concatenate([features, *peak_sums, scores])


@cache
def _probe_image() -> Measured:
    noise = np.frombuffer(hashlib.shake_128(b"texgauge").digest(56 * 72 * 3), np.uint8)
    waves = np.indices((56, 72, 3)).prod(axis=0) % 97
    pixels = (40 + waves + noise.reshape(waves.shape) // 4).astype(np.uint8)
    return measure(Photo(pixels, None, {}), Framing())
