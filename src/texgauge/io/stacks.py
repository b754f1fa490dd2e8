"""Pages that are measured together: the slices of a volume, and channels that are joined."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texgauge.core.errors import SettingError, UnreadableError
from texgauge.core.text import first_few
from texgauge.core.types import Array, Box, Row
from texgauge.core.validation import check_pixels
from texgauge.io.channels import (
    EACH,
    JOINT,
    View,
    channel_axis,
    chosen_pages,
    page_coordinates,
    views,
)
from texgauge.io.files import ImageFile
from texgauge.io.masks.volumes import affine_of
from texgauge.io.model import SLICE, UNNAMED, Picture, Place, Series, normal_of

#: The gaps between slices may vary by this share of the usual one.
_GAP_RTOL = 0.2
#: A stack that leans by more than this many degrees is called tilted.
_MAX_TILT = 1.0


@dataclass(frozen=True)
class Stack:
    """Pages of an open file, by channel and slice."""

    file: ImageFile
    pages: Sequence[Sequence[int]]
    channel: str | None
    #: Whether it stands for all slices at its time, and not for one.
    is_volume: bool = False
    #: Its first slice, if that has been read already.
    decoded: Picture | None = None

    @cached_property
    def series(self) -> Series:
        return self.file.locate(self.pages[0][0]).series

    @cached_property
    def first(self) -> Picture:
        """The first slice, which stands for all in its size and spacing."""
        return self.decoded or self.file.read(self.pages[0][0])

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of slices, rows and columns."""
        return len(self.pages[0]), *self.first.pixels.shape[:2]

    @cached_property
    def affine(self) -> Array | None:
        """The 3 × 4 matrix from (column, row, slice, 1) to RAS millimeters, if there is one."""
        known = all(self.series.placement(number) is not None for number in self._numbers)
        return affine_of(self.series, self._numbers) if known else None

    @cached_property
    def tilt(self) -> float:
        """The degrees by which the stack leans off its slices' normal, if it does notably."""
        if len(self._numbers) < 2 or self.affine is None:
            return 0.0
        step, normal = self.affine[:, 2], normal_of(self.affine)
        angle = np.degrees(np.arctan2(np.linalg.norm(np.cross(step, normal)), abs(step @ normal)))
        return float(angle) if angle > _MAX_TILT else 0.0

    def check(self, cubic: bool = False) -> None:
        """Refuse, before any more is read, what is too large or is no whole volume.

        `cubic` says that the work spans slices, which must then lie straight above each other.
        """
        _check_size(self.pages, self.shape[1:])
        if self.is_volume and self.series.volume_problem:
            raise UnreadableError(self.series.volume_problem)
        for pages in self.pages if self.is_volume else ():
            _check_slices(self.series, [self.file.locate(page).number for page in pages])
        if len({*map(len, self.pages)}) > 1:
            raise UnreadableError(
                "its channels have different numbers of slices; choose one with --channel"
            )
        if cubic and self.tilt:
            raise SettingError(
                f"its gantry is tilted by {self.tilt:.3g}°, which shears templates that span "
                "slices; use flat ones, or resample the scan to a straight grid"
            )

    def views(self, box: Box = (slice(None),) * 3) -> list[View]:
        """Return the chosen channels within a box as volumes, joined ones along a first axis."""
        channels = [view for pages in self.pages for view in self._read(pages, box)]
        if self.channel == JOINT:
            channels = [View(JOINT, stacked([view.image for view in channels]))]
        if not self.tilt:
            return channels
        note = f"the gantry is tilted by {self.tilt:.3g}°, and slices are measured as they lie"
        return [view._replace(note="; ".join(filter(None, [view.note, note]))) for view in channels]

    def _read(self, pages: Sequence[int], box: Box) -> list[View]:
        wanted, planes = pages[box[0]], list[list[View]]()
        for page in wanted or pages[:1]:
            picture = self.first if page == self.pages[0][0] else self.file.read(page)
            if picture.pixels.shape[:2] != self.shape[1:]:
                raise UnreadableError(
                    f"page {page} has another size than the first of its volume; leave out --volume"
                )
            slice_views = views(self.file, page, picture, self.channel)
            planes.append([view._replace(image=view.image[box[1:]].copy()) for view in slice_views])
        # A slice of a color volume that is all gray is read as one plane, which serves each color.
        return [
            view._replace(
                image=stacked([plane[at % len(plane)].image for plane in planes])[: len(wanted)]
            )
            for at, view in enumerate(sorted(planes, key=len)[-1])
        ]

    @property
    def _numbers(self) -> list[int]:
        return [self.file.locate(page).number for page in self.pages[0]]


def stacked(images: Sequence[Array]) -> Array:
    """Stack images along a new first axis, with their masks if any has one."""
    return np.ma.stack(images) if any(map(np.ma.isMaskedArray, images)) else np.stack(images)


def stacks_of(
    file: ImageFile, channel: str | None, volume: bool, side_by_side: bool = False
) -> dict[int, Stack]:
    """Return the stacks that the choice of `channel` gives, each under the lowest of its pages.

    A volume runs along the slices, or else along the one unnamed axis of a plain stack.
    """
    # For each stack and each of its channels, the slices as pairs of their place and their page.
    grouped: dict[tuple[int, Place], dict[object, list[tuple[int, int]]]] = {}
    for page in chosen_pages(file, channel):
        series, at, number = file.locate(page)
        place, across = series.place(number), channel_axis(series, channel)
        along = SLICE if series.length(SLICE) > 1 or across == UNNAMED else UNNAMED
        joined = across if side_by_side or channel == JOINT else None
        shared = place._replace(**dict.fromkeys(filter(None, [along if volume else None, joined])))
        slices = grouped.setdefault((at, shared), {}).setdefault(
            joined and getattr(place, joined), []
        )
        slices.append((getattr(place, along) or 0, page))
    stacks = {}
    for channels in grouped.values():
        pages = [[page for _, page in sorted(part)] for part in channels.values()]
        _check_size(pages, file.locate(pages[0][0]).series.plane_shape)
        stacks[min(map(min, pages))] = Stack(file, pages, channel, volume)
    return dict(sorted(stacks.items()))


def only_stack(
    file: ImageFile, channel: str | None, volume: bool, page: int | None, **where: object
) -> list[Stack]:
    """Return the stack at this page, series and time; for ``each``, one for each channel."""
    stacks = list(stacks_of(file, channel, volume).values())
    wanted = {name: value for name, value in where.items() if value is not None}
    if page is not None:
        wanted |= _place(file, file.checked(page), volume)
    places = [_place(file, stack.pages[0][0], volume) for stack in stacks]
    chosen = [
        at
        for at, place in enumerate(places)
        # An axis that a file lacks has the one place 0.
        if all(str(place[name] or 0) == str(value or 0) for name, value in wanted.items())
    ]
    if page is not None and channel != EACH:
        chosen = [at for at in chosen if any(page in pages for pages in stacks[at].pages)]
    for name in places[0]:
        seen = list(dict.fromkeys(places[at][name] for at in chosen or range(len(places))))
        if len(seen) > 1 and (chosen or name in wanted):
            choice = f"{name}=" if name in where else "page="
            raise SettingError(
                f"it has several of {name}: {first_few(seen, 9)}; choose one with {choice}"
            )
    if len(chosen) > 1 and channel != EACH:
        raise SettingError("it has several channels or stacks; choose one with channel=")
    if not chosen:
        raise SettingError("it has no such series, time or page")
    return [stacks[at] for at in chosen]


def _place(file: ImageFile, page: int, volume: bool) -> Row:
    return {k: v for k, v in page_coordinates(file, page).items() if not (volume and k == "slice")}


def _check_size(pages: Sequence[Sequence[int]], plane: Sequence[int]) -> None:
    try:
        check_pixels(sum(map(len, pages)), *plane)
    except ValueError as error:
        raise UnreadableError(str(error)) from None


def _heights(series: Series, numbers: Sequence[int]) -> Array | None:
    """Return the position of each plane along their normal, in millimeters."""
    placements = [matrix for matrix in map(series.placement, numbers) if matrix is not None]
    if len(placements) < len(numbers):
        return None
    return np.asarray(np.array(placements)[:, :, 2] @ normal_of(placements[0]))


def _check_slices(series: Series, numbers: Sequence[int]) -> None:
    """Refuse planes that lack a slice, or whose spacing changes."""

    def name(at: int) -> str:
        return series.files[numbers[at]] if series.files else f"page {numbers[at]}"

    slices = [series.place(number).slice or at for at, number in enumerate(numbers)]
    heights = _heights(series, numbers)
    gaps = np.abs(np.diff(slices if heights is None else heights))
    usual = np.sort(gaps)[(len(gaps) - 1) // 2] if len(gaps) else 0
    if len(gaps) and np.ptp(gaps) > _GAP_RTOL * usual:
        at = int(np.abs(gaps - usual).argmax())
        steps = gaps / (usual or 1)
        is_odd = np.abs(steps - 1) > _GAP_RTOL
        # Lost slices leave lone gaps of whole steps. Equal gaps in a row are another spacing.
        is_whole = (np.abs(steps - steps.round()) <= _GAP_RTOL) & (steps > 0.5)
        is_run = is_odd[1:] & (np.abs(np.diff(steps)) <= _GAP_RTOL)
        where = f"between {name(at)} and {name(at + 1)}"
        sizes = f"which are {gaps[at]:.4g} apart where others are {usual:.4g}"
        if is_whole.all() and not is_run.any() and (missing := round(steps[at]) - 1):
            raise UnreadableError(f"{missing} slice(s) are missing {where}, {sizes}; add them")
        raise UnreadableError(
            f"its slices are not evenly spaced: the spacing changes {where}, {sizes}; "
            "resample it, or leave out --volume"
        )
    # A file without positions may be one of several that share the slices of an acquisition.
    if heights is not None and (missing := series.length(SLICE) - len(numbers)) > 0:
        raise UnreadableError(
            f"{missing} slice(s) are missing from the volume of {name(0)} to {name(-1)}, which "
            "other times or channels of its series have; add them"
        )
