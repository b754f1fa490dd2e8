"""Sort DICOM frames that have a position into slices, channels and times.

The same rules serve the files of a folder, the frames of an enhanced file and the tiles of a
mosaic. A field keeps frames apart only if it differs between frames at one position, since many
also change from slice to slice.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from texgauge.io.model import CHANNEL, SLICE, TIME, Picture, Series, normal_of
from texgauge.io.readers.dicom_frames import Frame, functional_group, stated_step

#: The values of a field as numbers or as text. It is empty if the frame does not state the field.
Value = tuple[Any, ...]
#: The functional group that holds a field in an enhanced file, and then the field's keywords.
Field = tuple[str, ...]

#: Frames are at one position if they are within this share of a pixel.
_POSITION_TOLERANCE = 0.1

_B_VALUE = ("MRDiffusionSequence", "DiffusionBValue")
#: The fields that make channels, by the word that a channel's name has before their number.
_CONTRASTS: dict[str, Field] = {
    "TE": ("MREchoSequence", "EffectiveEchoTime", "EchoTime"),
    "echo": ("MREchoSequence", "EchoNumbers"),
    "b": _B_VALUE,
    "TI": ("MRModifierSequence", "InversionTimes", "InversionTime"),
    "flip": ("MRTimingAndRelatedParametersSequence", "FlipAngle"),
    "TR": ("MRTimingAndRelatedParametersSequence", "RepetitionTime"),
    "kV": ("CTXRayDetailsSequence", "KVP"),
    "part": ("MRImageFrameTypeSequence", "ComplexImageComponent"),
    "type": ("MRImageFrameTypeSequence", "FrameType", "ImageType"),
    "kernel": ("CTReconstructionSequence", "ConvolutionKernel"),
}
#: The only text of a file that may name a channel. Any other could identify the patient.
_WORDS = {
    **dict.fromkeys(("M", "MAGNITUDE"), "magnitude"),
    **dict.fromkeys(("P", "PHASE"), "phase"),
    **dict.fromkeys(("R", "REAL"), "real"),
    **dict.fromkeys(("I", "IMAGINARY"), "imaginary"),
    **dict.fromkeys(("W", "WATER"), "water"),
    **dict.fromkeys(("F", "FAT"), "fat"),
    **dict.fromkeys(("IP", "IN_PHASE"), "in-phase"),
    **dict.fromkeys(("OP", "OUT_OF_PHASE", "OPP_PHASE"), "opposed-phase"),
}
_ACQUISITION = ("FrameContentSequence", "FrameAcquisitionNumber", "AcquisitionNumber")
#: The fields that tell the repeats of a channel apart, in the order in which they sort them.
_TIMES: list[Field] = [
    ("FrameContentSequence", "TemporalPositionIndex", "TemporalPositionIdentifier"),
    ("CardiacSynchronizationSequence", "NominalPercentageOfCardiacPhase"),
    ("RespiratorySynchronizationSequence", "NominalPercentageOfRespiratoryPhase"),
    ("FrameContentSequence", "FrameReferenceTime"),
    _ACQUISITION,
    ("FrameContentSequence", "FrameAcquisitionDateTime", "AcquisitionDate"),
    ("FrameContentSequence", "AcquisitionTime"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime", "TriggerTime"),
    ("MRDiffusionSequence", "DiffusionGradientOrientation"),
]
#: Where Siemens, GE and Philips keep the b-value: the group, the element and the block's creator.
_PRIVATE_B_VALUES = (
    (0x0019, 0x0C, "SIEMENS MR HEADER"),
    (0x0043, 0x39, "GEMS_PARM_01"),
    (0x2001, 0x03, "Philips Imaging DD 001"),
)


def stack_frames(
    frames: Iterable[Frame], read: Callable[[Frame], Picture]
) -> list[tuple[list[Frame], Series]]:
    """Return a series for each scan among the frames, after the frame of each of its planes."""
    scans: dict[object, list[Frame]] = defaultdict(list)
    for frame in frames:
        data = frame.data
        # One series number may hold several stacks, such as the three views of a localizer.
        orientation = tuple((frame.placement[:, :2].round(2) + 0.0).ravel())
        is_multiframe = int(data.get("NumberOfFrames") or 1) > 1
        file = (data.get("ConcatenationUID") or frame.path) if is_multiframe else None
        scans[data.get("SeriesInstanceUID"), file, data.Rows, data.Columns, orientation] += [frame]
    return [
        _series(part, read) for scan in scans.values() for part in _by_extent(_without_copies(scan))
    ]


def _without_copies(frames: list[Frame]) -> list[Frame]:
    """Return each frame once. A UID alone does not tell, since some anonymizers repeat one."""
    by_uid: dict[object, list[Frame]] = defaultdict(list)
    for frame in frames:
        uid = frame.data.get("SOPInstanceUID") or frame.path
        twins = by_uid[uid, frame.number, tuple(frame.placement[:, 2])]
        if not twins or _order(frame) not in map(_order, twins):
            twins.append(frame)
    return [frame for twins in by_uid.values() for frame in twins]


def _by_extent(frames: list[Frame]) -> list[list[Frame]]:
    """Split a CT whose acquisitions overlap but differ in extent, as contrast phases often do."""
    slices = _slice_numbers(frames)
    if frames[0].data.get("Modality") != "CT" or len({*slices}) == len(frames):
        return [frames]
    acquisitions = [_value(frame, _ACQUISITION) for frame in frames]
    covered = _grouped(acquisitions, slices)
    extent_of = {number: (min(part), max(part)) for number, part in covered.items()}
    extents = [extent_of[number] for number in acquisitions]
    overlap = any(len({*part}) > 1 for part in _grouped(slices, extents).values())
    return list(_grouped(extents, frames).values()) if overlap else [frames]


def _series(frames: list[Frame], read: Callable[[Frame], Picture]) -> tuple[list[Frame], Series]:
    slices = _slice_numbers(frames)
    depth, zeros = max(slices) + 1, [0] * len(frames)
    channels, names, times, problem = zeros, list[str | None](), zeros, ""
    if depth < len(frames):
        channels, names = _channels(frames, slices)
        times, problem = _times(frames, slices, channels)
    volumes = list(zip(times, channels, strict=True))
    order = list(range(len(frames)))
    is_one_file = len({frame.path for frame in frames}) == 1
    if not (is_one_file and all(p == sorted(p) for p in _grouped(volumes, slices).values())):
        order.sort(key=lambda at: (slices[at], volumes[at]))
    planes = [frames[at] for at in order]
    axes = [(TIME, max(times) + 1), (CHANNEL, max(channels) + 1), (SLICE, depth)]
    flat = np.ravel_multi_index((times, channels, slices), [length for _, length in axes])
    step = stated_step(frames[0].data)
    if depth > 1:
        origins = [frames[at].placement[:, 2] for at in np.unique(slices, return_index=True)[1]]
        gaps = np.diff(origins @ normal_of(frames[0].placement))
        step = float(f"{np.median(gaps):.6g}") or None
    return planes, Series(
        lambda number: read(planes[number]),
        axes,
        present=flat[order].tolist(),
        channels=names,
        volume_problem=problem if depth > 1 else "",
        slice_spacing=step,
        placement=lambda number: planes[number].placement,
        frame=frames[0].data.get("FrameOfReferenceUID") or None,
        files=() if is_one_file else [frame.path.name for frame in planes],
        instances=[frame.data.get("SOPInstanceUID") for frame in planes],
    )


def _slice_numbers(frames: Sequence[Frame]) -> list[int]:
    """Return the slice of each frame, counted along their normal."""
    first, origins = frames[0].placement, np.array([frame.placement[:, 2] for frame in frames])
    order = np.argsort(origins @ normal_of(first), kind="stable")
    tolerance = _POSITION_TOLERANCE * np.linalg.norm(first[:, :2], axis=0).min()
    moved = np.linalg.norm(np.diff(origins[order], axis=0), axis=1) > tolerance
    slices = np.zeros(len(frames), int)
    slices[order[1:]] = np.cumsum(moved)
    return list(slices.tolist())


def _channels(frames: list[Frame], slices: list[int]) -> tuple[list[int], list[str | None]]:
    """Return the channel of each frame, and the names of the channels."""
    columns = {word: [_value(f, field) for f in frames] for word, field in _CONTRASTS.items()}
    words, labels = _labels(columns, slices)
    number_of = {label: number for number, label in enumerate(sorted({*labels}))}
    names = ["_".join(filter(None, map(_name, words, label))) or None for label in number_of]
    return [number_of[label] for label in labels], names


def _name(word: str, value: Value) -> str | None:
    """Return a part of a channel's name, such as ``TE4.6``, ``b800`` or ``phase``."""
    if value and isinstance(value[0], float):
        return f"{word}{value[0]:g}"
    return next((_WORDS[text] for text in reversed(value) if text in _WORDS), None)


def _times(frames: list[Frame], slices: list[int], channels: list[int]) -> tuple[list[int], str]:
    """Return the time of each frame within its channel, and why that is in doubt, if it is."""
    times, problem = [0] * len(frames), ""
    for members in _grouped(channels, range(len(frames))).values():
        orders = {at: _order(frames[at]) for at in members}
        members.sort(key=orders.__getitem__)
        positions = [slices[at] for at in members]
        columns = dict(enumerate(zip(*(orders[at][:-1] for at in members), strict=False)))
        _, labels = _labels(columns, positions)
        if len({*zip(positions, labels, strict=True)}) == len(members):
            number_of = {label: number for number, label in enumerate(dict.fromkeys(labels))}
            for at, label in zip(members, labels, strict=True):
                times[at] = number_of[label]
            continue
        # No field names the repeats, so the n-th at each position make up the n-th volume.
        seen = Counter[int]()
        for at in members:
            times[at] = seen[slices[at]]
            seen[slices[at]] += 1
        is_tied = len({(slices[at], orders[at]) for at in members}) < len(members)
        if is_tied or len({*seen.values()}) > 1:
            frequency = Counter(seen.values())
            at = min(members, key=lambda at: frequency[seen[slices[at]]])
            problem = (
                f"it has {seen[slices[at]]} image(s) at the position of {frames[at].path.name}, "
                "and no field says which repeat each image belongs to; add those that are "
                "missing, put each volume in a folder of its own, or leave out --volume"
            )
    return times, problem


def _labels(columns: dict[Any, Any], slices: list[int]) -> tuple[list[Any], list[Value]]:
    """Return the keys of the columns that tell repeats apart, and each frame's values in them.

    A column is taken if it splits frames at one position, and if some position has all its values.
    One that lacks the latter, such as a trigger time, also changes from slice to slice.
    """
    keys, labels, told_apart = list[Any](), [Value()] * len(slices), len({*slices})
    for key, column in columns.items():
        longer = [(*label, value) for label, value in zip(labels, column, strict=True)]
        kinds = [len({*part}) for part in _grouped(slices, longer).values()]
        if sum(kinds) > told_apart and max(kinds) == len({*longer}):
            keys, labels, told_apart = [*keys, key], longer, sum(kinds)
    return keys, labels


def _order(frame: Frame) -> tuple[Value, ...]:
    """Return the fields that sort the frames at a position. The last only counts them."""
    indices = _value(frame, ("FrameContentSequence", "DimensionIndexValues"))
    instance = _value(frame, ("FrameContentSequence", "InstanceNumber"))
    return (
        *(_value(frame, field) for field in (*_TIMES, *_CONTRASTS.values())),
        *((index,) for index in indices),
        (*instance, frame.number),
    )


def _value(frame: Frame, field: Field) -> Value:
    """Return a field of a frame. One that is damaged counts as not stated."""
    group, *keywords = field
    with suppress(ValueError, TypeError):
        # A classic file that was converted to an enhanced one keeps its fields in the second group.
        for name in (group, "UnassignedPerFrameConvertedAttributesSequence"):
            source = functional_group(frame.data, frame.number, name)
            for element in (source[keyword] for keyword in keywords if keyword in source):
                if not element.is_empty:
                    kind = str if element.VR in ("CS", "SH", "DA", "DT", "TM") else float
                    return tuple(map(kind, element.value if element.VM > 1 else [element.value]))
        for tag in _PRIVATE_B_VALUES if field == _B_VALUE else ():
            with suppress(KeyError):  # GE adds 10⁹ to some, and has other numbers after it.
                return (float(np.ravel(frame.data.get_private_item(*tag).value)[0]) % 1e9,)
    return ()


def _grouped(keys: Iterable[Any], items: Iterable[Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for key, item in zip(keys, items, strict=True):
        groups[key].append(item)
    return groups
