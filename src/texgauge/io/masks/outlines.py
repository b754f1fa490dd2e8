"""Read drawings: QuPath's GeoJSON through shapely, and ImageJ's ROIs through roifile.

Both programs count pixels from the top left corner of the image, so a pixel's center is at a half.
"""

import gzip
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.types import Array, PathName

DRAWING_SUFFIXES = (".geojson", ".geojson.gz", ".json", ".roi", ".zip")

#: A drawing may unpack to this many bytes.
_MAX_BYTES = 2**31
#: A polygon of this many corners strays from its curve by 5 millionths of the radius.
_CURVE_POINTS = 1024
_DAMAGED = "its outline is damaged; draw it again"


class Outline(NamedTuple):
    """One drawn object. A point, a line or a text has neither polygons nor a problem."""

    name: str | None
    category: str | None = None
    #: Each polygon is some rings of ``(n, 2)`` columns and rows, and holds what an odd number do.
    polygons: Sequence[Sequence[Array]] = ()
    #: Its slice and its time from 0, or else its page in a stack, as far as it states them.
    slice: int | None = None
    time: int | None = None
    page: int | None = None
    problem: str | None = None


def is_drawing(path: PathName) -> bool:
    """Return whether a mask is named as a drawing."""
    return os.fspath(path).lower().endswith(DRAWING_SUFFIXES)


def read_outlines(path: Path) -> list[Outline]:
    """Return the objects of a drawing, in the file's order."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        outlines = list(_from_archive(path))
    else:
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1) if suffix == ".gz" else file.read()
        _check_size(len(data))
        outlines = [_from_roi(data, None)] if suffix == ".roi" else _from_geojson(data)
    return [_checked(outline) for outline in outlines]


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise ValueError("it is past the limit of 2 GiB; export it without measurements")


def _checked(outline: Outline) -> Outline:
    rings = (ring for polygon in outline.polygons for ring in polygon)
    if all(len(ring) and np.isfinite(ring).all() for ring in rings):
        return outline
    return outline._replace(polygons=(), problem=_DAMAGED)


def _from_archive(path: Path) -> Iterator[Outline]:
    import zipfile

    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            name = PurePosixPath(member.filename)
            if name.name.startswith("._"):  # macOS keeps a file's attributes under such a name.
                continue
            if name.suffix.lower() == ".roi":
                yield _from_roi(archive.read(member), name.stem)
            elif name.suffix.lower() == ".geojson":
                yield from _from_geojson(archive.read(member))


def _from_geojson(data: bytes) -> list[Outline]:
    import shapely.geometry

    try:
        features = list(_features(json.loads(data)))
    except (ValueError, TypeError, KeyError, AttributeError):
        raise ValueError("it is not GeoJSON, or is cut short; export the objects again") from None
    # QuPath states the plane of every object but those on the first slice at the first time.
    is_qupath = any(
        "plane" in geometry or {"objectType", "object_type"} & properties.keys()
        for geometry, properties in features
    )
    outlines = []
    for geometry, properties in features:
        name = str(properties.get("name") or "").strip() or None
        outline = Outline(name, _class_name(properties.get("classification")))
        try:
            if is_qupath:
                plane = geometry.get("plane") or {}
                outline = outline._replace(
                    slice=int(plane.get("z", 0)), time=int(plane.get("t", 0))
                )
            outline = outline._replace(polygons=[*_polygons(shapely.geometry.shape(geometry))])
        except (ValueError, TypeError, LookupError, AttributeError, shapely.errors.ShapelyError):
            outline = outline._replace(problem=_DAMAGED)
        outlines.append(outline)
    return outlines


def _features(node: Any) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield the geometry and the properties of each object in a collection, a list or a tree."""
    if isinstance(node, list) or node["type"] == "FeatureCollection":
        for child in node if isinstance(node, list) else node["features"]:
            yield from _features(child)
    elif node["type"] == "Feature":
        properties = node.get("properties") or {}
        if node.get("geometry"):
            yield node["geometry"], properties
        yield from _features(properties.get("childObjects") or [])
    else:
        yield node, {}


def _class_name(classification: Any) -> str | None:
    """Return a class as QuPath shows it, which for a derived one is ``Tumor: Positive``."""
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    if isinstance(classification, list):
        classification = ": ".join(map(str, classification))
    return str(classification) if classification else None


def _polygons(geometry: Any) -> Iterator[list[Array]]:
    """Yield the rings of each polygon in a geometry of shapely."""
    import shapely

    if isinstance(geometry, shapely.Polygon):
        if not geometry.is_empty:
            yield [shapely.get_coordinates(ring) for ring in shapely.get_rings(geometry)]
    else:
        for part in getattr(geometry, "geoms", ()):
            yield from _polygons(part)


def _from_roi(data: bytes, listed_name: str | None) -> Outline:
    from roifile import ImagejRoi

    try:
        roi = ImagejRoi.frombytes(data)
    except Exception:  # roifile passes on the errors of struct and NumPy.
        return Outline(listed_name, problem="it is no ImageJ ROI, or is cut short; save it again")
    # Positions count from 1, and 0 means all. A region serves every channel.
    z, t, page = (n - 1 if n > 0 else None for n in (roi.z_position, roi.t_position, roi.position))
    is_hyperstack = roi.c_position or roi.z_position or roi.t_position
    name, category = roi.name.strip() or listed_name, f"group {roi.group}" if roi.group else None
    outline = Outline(name, category, (), z, t, None if is_hyperstack else page)
    try:
        rings = _roi_rings(roi)
    except NotImplementedError:
        problem = "it combines curves, which roifile does not read; save it as a mask image"
        return outline._replace(problem=problem)
    except (ValueError, RuntimeError, IndexError):
        return outline._replace(problem=_DAMAGED)
    return outline._replace(polygons=[rings] if rings else [])


def _roi_rings(roi: Any) -> list[Array]:
    """Return the rings of an ImageJ ROI. For curves, roifile gives only a coarse sketch."""
    from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE

    areas = ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED
    if roi.roitype not in areas or roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        return []
    if roi.composite:
        return [np.asarray(ring, float) for ring in roi.coordinates(multi=True)]
    is_oval = roi.roitype == ROI_TYPE.OVAL
    if is_oval or (roi.roitype == ROI_TYPE.RECT and roi.rounded_rect_arc_size > 0):
        # An oval is a rectangle whose corners are rounded all the way.
        low, high = np.array([(roi.left, roi.top), (roi.right, roi.bottom)], float)
        radii = np.minimum(np.inf if is_oval else roi.rounded_rect_arc_size, high - low) / 2
        angles = (np.arange(_CURVE_POINTS) + 0.5) * 2 * np.pi / _CURVE_POINTS
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return [np.where(circle > 0, high - radii, low + radii) + radii * circle]
    ring = np.asarray(roi.coordinates(), float)
    return [_spline(ring) if roi.options & ROI_OPTIONS.SPLINE_FIT else ring]


def _spline(nodes: Array) -> Array:
    """Return the closed cubic spline through nodes, spaced as in ImageJ by the root of distance."""
    from scipy.interpolate import CubicSpline

    nodes = np.vstack([nodes, nodes[:1]])
    steps = np.maximum(np.sqrt(np.hypot(*np.diff(nodes, axis=0).T)), 1e-3)
    spline = CubicSpline(np.r_[0, np.cumsum(steps)], nodes, bc_type="periodic")
    return np.asarray(spline(np.linspace(0, steps.sum(), max(_CURVE_POINTS, 8 * len(nodes)))))
