"""The one way from a file or an array to pixels with their regions, for every command.

`select_pages` says where the images of a file begin, and a `Page` is one of those, decoded. From
it, `load_channels` gives measured values, and `load_color` gives sRGB. `LoadOptions` decides both.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from texgauge.core.color import ColorImage
from texgauge.core.errors import BadMaskError, SettingError, UnreadableError
from texgauge.core.gray import CHANNELS, channel_of
from texgauge.core.regions import as_mask, as_volume_mask, bounding_box, resample_region
from texgauge.core.text import first_few
from texgauge.core.types import Array, Box, PathName, Source, is_path
from texgauge.core.validation import MAX_PIXELS, as_array, as_flag, as_int, as_range, as_real
from texgauge.io.canvas import Canvas, pieces_of
from texgauge.io.channels import EACH, JOINT, View, as_channel, chosen_pages, views
from texgauge.io.color import as_srgb
from texgauge.io.files import ImageFile
from texgauge.io.image import LoadedImage, VoxelSize, resampled_shape
from texgauge.io.masks.outlines import is_drawing
from texgauge.io.masks.regions import (
    EVERYTHING,
    Region,
    Regions,
    close_masks,
    read_regions,
    with_labels,
)
from texgauge.io.masks.structures import Patch, union_of
from texgauge.io.model import Level, Picture
from texgauge.io.stacks import Stack, only_stack, stacks_of


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """What to take from each file and its mask. The fields are the keywords of the same names."""

    channel: str | None = None
    volume: bool = False
    spacing: float | None = None
    labels: bool = False
    #: The names or label values of the regions to take. By default all are taken.
    region: tuple[str, ...] = ()
    invert_mask: bool = False
    resample_mask: bool = False
    erode: int = 0
    #: Pixels below the first of these values or above the second are in no region.
    keep_values: tuple[float, float] | None = None
    #: Whether the work spans slices, and so needs voxels that are about cubes.
    cubic: bool = False
    #: Whether the channels at one place are loaded together, and not each from its own page.
    side_by_side: bool = False

    def __post_init__(self) -> None:
        as_int(self.erode, "erode", 0)
        for name in ("volume", "labels", "invert_mask", "resample_mask"):
            as_flag(getattr(self, name), name)
        if self.spacing is not None:
            as_real(self.spacing, "spacing", 0, strict=True)
        if self.keep_values is not None:
            object.__setattr__(self, "keep_values", as_range(self.keep_values, "keep_values"))
        if self.labels and self.invert_mask:
            raise ValueError("what is outside a mask has no labels; choose labels or invert_mask")

    @classmethod
    def for_color(cls, channel: str | int | None, spacing: float | None) -> LoadOptions:
        """Return the options of `load_color`, which gives one image for a page."""
        if (name := as_channel(channel)) in (EACH, JOINT):
            raise ValueError(f"channel={name} gives several images; name one, or leave it out")
        return cls(channel=name, spacing=spacing)

    @property
    def mask_options(self) -> list[str]:
        """The names of the options in use that work on masks."""
        names = ("labels", "region", "invert_mask", "resample_mask")
        return [name for name in names if getattr(self, name)]

    @property
    def reads_stacks(self) -> bool:
        """Whether an image is made of several pages."""
        return self.volume or self.side_by_side or self.channel == JOINT


@dataclass(frozen=True)
class Page:
    """A decoded page of a file, or an array. The file need not be open any more."""

    #: The whole picture, but of a slide only its first pixel, which has the same metadata.
    header: Picture
    file: ImageFile | None = None
    number: int = 0
    #: The shape of a slide, which is decoded only as far as it is needed.
    slide_shape: tuple[int, ...] = ()

    @classmethod
    def read(cls, file: ImageFile, number: int) -> Page:
        if levels := file.levels(number):
            return cls(levels[0].read((slice(0, 1),) * 2), file, number, levels[0].shape)
        return cls(file.read(number), file, number)

    @classmethod
    def of(cls, source: Source, page: int | None = None, channel: str | None = None) -> Page:
        """Return an array, or the one page of a file that `page` and `channel` choose."""
        if not is_path(source):
            if page:
                raise ValueError(f"page={page} chooses from a file, not an array; leave it out")
            return cls(Picture(as_array(source)))
        with opened(source) as file:
            return cls.read(file, pages_at_one_place(file, channel, page)[0])

    @property
    def sizes(self) -> VoxelSize:
        between = self.file and self.file.locate(self.number).series.slice_spacing
        return [between or None, *(self.header.spacing or (None, None))]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.slide_shape or self.header.pixels.shape[:2]

    @cached_property
    def picture(self) -> Picture:
        if not self.slide_shape:
            return self.header
        with self._open_file() as file:
            return file.read(self.number)

    @contextmanager
    def levels(self, number: int | None = None) -> Iterator[Sequence[Level]]:
        """Yield its levels, or those of another page of a slide. Other images have one level."""
        if not self.slide_shape:
            yield [Level(self.shape, self.header.cropped)]
            return
        with self._open_file() as file:
            yield file.levels(self.number if number is None else number)

    def _open_file(self) -> AbstractContextManager[ImageFile]:
        assert self.file is not None
        return nullcontext(self.file) if self.file.is_open else ImageFile(self.file.path)

    def views(self, channel: str | None) -> Iterator[View]:
        assert self.file is not None
        return views(self.file, self.number, self.picture, channel)

    def stack(self, options: LoadOptions) -> Stack:
        """Return the pages of the image that begins with this one."""
        assert self.file is not None
        if not options.reads_stacks:
            return Stack(self.file, [[self.number]], options.channel)
        # This is a copy, so that the pixels which it caches are freed with it.
        stack = _stacks(self.file, options)[self.number]
        return replace(stack, decoded=self.picture if stack.pages[0][0] == self.number else None)

    def inside(self, mask: Source | None) -> Array | None:
        """Return where a mask, which is a file or an array, is inside."""
        try:
            return _regions(self, None, mask, LoadOptions(), union=True).inside
        finally:
            if self.file is None or not self.file.is_open or self.number == self.file.pages - 1:
                close_masks()


@contextmanager
def opened(path: PathName) -> Iterator[ImageFile]:
    """Open one file for a caller who named it. An error in the enclosed work then names it too."""
    try:
        with ImageFile(path) as file:
            yield file
    except (SettingError, UnreadableError) as error:
        if str(path) in str(error) or "cannot read" in str(error):
            raise
        raise type(error)(f"{path}: {error}") from None
    finally:
        close_masks()


def pages_of(source: Source, options: LoadOptions | None = None) -> Generator[Page, None, None]:
    """Yield the pages that the options take from a file, by default all, or the one array."""
    if not is_path(source):
        yield Page.of(source)
        return
    with ImageFile(source) as file:
        for number in select_pages(file, options) if options else range(file.pages):
            yield Page.read(file, number)


def select_pages(file: ImageFile, options: LoadOptions) -> Sequence[int]:
    """Return the first page of each image that the options take from a file."""
    if options.reads_stacks:
        return list(_stacks(file, options))
    return chosen_pages(file, options.channel)


def select_one_place(file: ImageFile, options: LoadOptions, page: int | None) -> list[int]:
    """Return those of `select_pages` at one time and slice. `page` says which, if need be."""
    if not options.reads_stacks:
        return pages_at_one_place(file, options.channel, page)
    stacks = only_stack(file, options.channel, options.volume, page)
    return [min(map(min, stack.pages)) for stack in stacks]


def pages_at_one_place(file: ImageFile, channel: str | None, page: int | None) -> list[int]:
    """Return the one page of a channel, or for ``each`` those of all channels beside it."""

    def place(number: int) -> object:
        series, series_number, plane = file.locate(number)
        position = series.place(plane)
        is_plain_stack = sum(length > 1 for _, length in series.axes) == 1
        unnamed = None if is_plain_stack else position.unnamed
        return series_number, position._replace(channel=None, unnamed=unnamed)

    if channel is None:
        return [file.checked(page)]
    numbers = chosen_pages(file, channel)
    if page is None and (
        len(numbers) == 1 or (channel == EACH and len({*map(place, numbers)}) == 1)
    ):
        return numbers
    listed = first_few(numbers, 5)
    if page is None and len(numbers) < file.pages:
        raise SettingError(f"channel {channel} has several pages; choose one with page=: {listed}")
    page = file.checked(page)
    if page not in numbers:
        raise SettingError(f"page {page} is not of channel {channel}, whose pages are {listed}")
    return [n for n in numbers if place(n) == place(page)] if channel == EACH else [page]


def load_channels(
    page: Page, mask: Source | None, options: LoadOptions, *, whole: bool = False, crop: bool = True
) -> list[LoadedImage]:
    """Return each chosen channel of the image that begins with `page`, with its regions.

    Of a volume, only the box around the regions is read, unless `crop` is false or the `whole`
    is asked for. The latter also makes the regions one, their union.
    """
    if is_read_in_pieces(page, options):
        (images,) = _slide_pieces(page, mask, options, apart=False, union=whole)
        return images
    corner: tuple[int, ...] = (0, 0, 0)
    stack = page.stack(options) if options.reads_stacks else None
    if stack and options.side_by_side and not options.volume and len(stack.pages) == 1:
        stack = None
    is_cropped = stack is not None and mask is not None and crop and not whole
    if stack:
        stack.check(options.cubic)
        shape, joined = stack.shape, len(stack.pages)
        resampled = resampled_shape(shape, page.sizes, options.spacing, options.cubic, joined)
        regions = _regions(page, stack, mask, options, union=whole)
        # The grid to resample to depends on the whole volume.
        box = regions.box if is_cropped and resampled == shape else (slice(None),) * 3
        corner = tuple(part.start or 0 for part in box)
        channels = stack.views(box)
    else:
        shape, channels = page.shape, list(page.views(options.channel))
        regions = _regions(page, None, mask, options, union=whole)
        resampled = resampled_shape(shape, page.sizes[1:], options.spacing, False)
    return [
        LoadedImage(
            _masked_outside(view.image, options.keep_values),
            regions,
            shape,
            resampled,
            options.erode,
            corner,
            view.channel,
            view.note,
            is_cropped,
        )
        for view in channels
    ]


def load_pieces(
    page: Page, mask: Source | None, options: LoadOptions, *, crop: bool = True
) -> Iterator[list[LoadedImage]]:
    """Yield `load_channels`; of a slide, once for each run of regions that lie near each other."""
    if is_read_in_pieces(page, options):
        return _slide_pieces(page, mask, options, apart=True, union=False)
    return iter([load_channels(page, mask, options, crop=crop)])


def regions_on_grid(
    page: Page,
    mask: Source | None,
    options: LoadOptions,
    grid: tuple[int, ...],
    union: bool = False,
) -> list[Region]:
    """Return each region in its own box, on the grid of a `Canvas`, or else their `union`."""
    if mask is None:
        return [Region(None, tuple(slice(0, side) for side in grid))]
    # A slide's drawing is filled on the grid itself, since the full resolution may not fit.
    is_direct = (
        bool(page.slide_shape) and is_path(mask) and (is_drawing(mask) or options.resample_mask)
    )
    if math.prod(shape := grid if is_direct else page.shape) > MAX_PIXELS and (
        options.invert_mask or not (is_path(mask) and is_drawing(mask))
    ):
        raise BadMaskError(
            f"a mask of {shape[0]:,} × {shape[1]:,} pixels is past the limit; draw the regions, or "
            "pass a coarser --spacing with --resample-mask"
        )
    found = _regions(page, None, mask, options, union=union, grid=grid if is_direct else None)
    regions = []
    for region in found.split()[1]:
        box, inside = region.box, region.inside
        if inside is not None and box[0].start is None:
            box = bounding_box(inside) if inside.any() else (slice(0, 0),) * 2
            inside = inside[box]
        if inside is not None and inside.size and shape != grid:
            box, inside = resample_region(box, inside, shape, grid)
        regions.append(region._replace(box=box, inside=inside))
    if union and len(regions) > 1:
        patches = [Patch(own.box, own.inside) for own in regions if own.inside is not None]
        return [Region(None, *union_of(patches))]
    return regions


def load_color(
    page: Page,
    mask: Source | None = None,
    options: LoadOptions | None = None,
    *,
    crop: bool = False,
) -> tuple[Array, Array | None]:
    """Return a page as gray or sRGB pixels, and where its mask is inside.

    A chosen channel becomes a gray image. An array has no pixel size, and is not resampled. With
    `crop`, only the box around a slide's mask is returned.
    """
    options = options or LoadOptions()
    if page.slide_shape and (crop or options.spacing):
        with page.levels() as levels:
            canvas = Canvas.of(levels, page.sizes, options.spacing)
            (region,) = regions_on_grid(page, mask, options, canvas.shape, union=True)
            close_masks()
            box, inside = region.box, region.inside
            if inside is not None and not (crop and inside.size):
                box, inside = EVERYTHING, np.zeros(canvas.shape, bool)
                inside[region.box] = region.inside
            return colors_in(page, canvas, box, options.channel), inside
    inside, pixels = page.inside(mask), _checked_colors(page, options.channel)
    if page.file is None or options.spacing is None:
        return pixels, inside
    resampled = resampled_shape(page.shape, page.sizes[1:], options.spacing, False, channels=3)
    if resampled == page.shape:
        return pixels, inside
    planes = np.moveaxis(ColorImage(pixels).srgb(), 2, 0)
    image = LoadedImage(planes, Regions(inside), page.shape, resampled)
    return np.moveaxis(image.pixels, 0, 2), image.union_mask()


def colors_in(page: Page, canvas: Canvas, box: Box, channel: str | None) -> Array:
    """Return a box of a page's canvas as gray or sRGB pixels."""

    def convert(picture: Picture) -> list[Array]:
        pixels = _checked_colors(Page(picture, page.file, page.number), channel)
        return [pixels if canvas.shape == canvas.level.shape else ColorImage(pixels).srgb()]

    return canvas.read(box, convert)[0]


def channels_in(page: Page, canvas: Canvas, box: Box, options: LoadOptions) -> list[View]:
    """Return the chosen channels of a box of a page's canvas."""
    seen: list[View] = []

    def convert(picture: Picture) -> list[Array]:
        seen[:] = Page(picture, page.file, page.number).views(options.channel)
        return [_masked_outside(view.image, options.keep_values) for view in seen]

    images = canvas.read(box, convert)
    return [view._replace(image=image) for view, image in zip(seen, images, strict=True)]


def is_read_in_pieces(page: Page, options: LoadOptions) -> bool:
    return bool(page.slide_shape) and not options.volume and options.channel != JOINT


def _slide_pieces(
    page: Page, mask: Source | None, options: LoadOptions, *, apart: bool, union: bool
) -> Iterator[list[LoadedImage]]:
    assert page.file is not None
    numbers = [page.number]
    if options.side_by_side:
        numbers = [pages[0] for pages in _stacks(page.file, options)[page.number].pages]
    with ExitStack() as stack:
        levels = [stack.enter_context(page.levels(number)) for number in numbers]
        canvases = [Canvas.of(own, page.sizes, options.spacing) for own in levels]
        grid = canvases[0].shape
        is_reduced = canvases[0].level.shape != page.shape
        remark = "it was read from a lower level of its pyramid" * is_reduced
        for box, regions in pieces_of(
            regions_on_grid(page, mask, options, grid, union), grid, apart
        ):
            yield [
                LoadedImage(
                    view.image,
                    Regions(named=regions),
                    page.shape,
                    grid,
                    options.erode,
                    (box[0].start, box[1].start),
                    view.channel,
                    "; ".join(filter(None, [view.note, remark])),
                    on_grid=True,
                )
                for number, canvas in zip(numbers, canvases, strict=True)
                for view in channels_in(replace(page, number=number), canvas, box, options)
            ]


def _checked_colors(page: Page, channel: str | None) -> Array:
    try:
        pixels = _chosen_colors(page, channel)
        if page.file is not None:
            ColorImage(pixels)  # Values on another scale are the file's fault, not the caller's.
    except ValueError as error:
        is_told = isinstance(error, UnreadableError) or (
            channel and isinstance(error, SettingError)
        )
        if page.file is None or is_told:
            raise
        raise UnreadableError(f"cannot read the colors of {page.file.path}: {error}") from error
    return pixels


def _masked_outside(image: Array, kept: tuple[float, float] | None) -> Array:
    """Mask the pixels outside a range of values, besides those that are masked already."""
    if kept is None:
        return image
    values = np.asarray(image)
    return np.ma.array(image, mask=(values < kept[0]) | (values > kept[1]))


def _chosen_colors(page: Page, channel: str | None) -> Array:
    picture = page.picture
    if channel is None:
        return picture.pixels if page.file is None else as_srgb(picture)
    if page.file is None:
        is_photograph = picture.pixels.ndim == 3 or channel in CHANNELS
        return (
            channel_of(ColorImage(picture.pixels).srgb(), channel)
            if is_photograph
            else picture.pixels
        )
    if picture.pixels.ndim == 3 and (channel in CHANNELS or not picture.ambiguous_alpha):
        # A photograph's channels are those of its sRGB colors.
        picture = Picture(ColorImage(as_srgb(replace(picture, ambiguous_alpha=False))).srgb())
    (view,) = views(page.file, page.number, picture, channel)
    return as_srgb(replace(picture, pixels=view.image, alpha=None, ambiguous_alpha=False))


def _stacks(file: ImageFile, options: LoadOptions) -> dict[int, Stack]:
    choice = options.channel, options.volume, options.side_by_side
    return file.cached(choice, partial(stacks_of, file, *choice))


def _regions(
    page: Page,
    stack: Stack | None,
    mask: Source | None,
    options: LoadOptions,
    *,
    union: bool,
    grid: tuple[int, ...] | None = None,
) -> Regions:
    """Return what a mask marks on a page, or on the `stack` that it begins."""
    if mask is None:
        return Regions()
    if is_path(mask):
        return read_regions(
            mask,
            grid or page.shape,
            page.file,
            page.number if stack is None else stack.pages[0],
            labels=options.labels,
            names=options.region,
            union=union,
            invert=options.invert_mask,
            resample=options.resample_mask,
            slide=page.shape if grid else (),
        )
    if options.region:
        mask = with_labels(mask, options.region)
    if stack is None:
        return Regions(as_mask(mask, page.shape) ^ options.invert_mask)
    inside = (
        as_volume_mask(mask, stack.shape) if options.volume else as_mask(mask, page.shape)[None]
    )
    return Regions(inside ^ options.invert_mask, box=(slice(None),) * 3)
