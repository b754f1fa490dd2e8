"""The public functions that read one image or volume of a file."""

from __future__ import annotations

import os

from texgauge import glossary
from texgauge.core.errors import UnreadableError
from texgauge.core.types import Array, PathName
from texgauge.io.channels import EACH, as_channel
from texgauge.io.color import as_srgb
from texgauge.io.loader import Page, opened, pages_at_one_place
from texgauge.io.stacks import only_stack, stacked


@glossary.documented()
def read_image(
    path: PathName, *, page: int | None = None, channel: str | int | None = None
) -> Array:
    """Read the stored values of an image file, upright and at full depth.

    The file's first bytes choose the reader. What is fully transparent, or declared as padding, no
    data or an information bar, is masked.

    Parameters
    ----------
    path : path
        Of the file.

    Returns
    -------
    numpy.ndarray
        ``(rows, cols)`` gray, also for equal colors and for one `channel`; ``(rows, cols, 3)``
        color; or ``(channels, rows, cols)`` for ``"each"``.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is damaged or of an unknown format, or the choice among its planes is wrong or
        missing.

    See Also
    --------
    read_color : For color work.
    read_volume : For all slices at once.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage import data, io
    >>> io.imsave("cat.png", data.chelsea())
    >>> tg.read_image("cat.png").shape, tg.read_image("cat.png", channel="red").shape
    ((300, 451, 3), (300, 451))
    """
    channel = as_channel(channel)
    with opened(path) as file:
        if channel is None:
            return file.read(page).image
        pages = (Page.read(file, number) for number in pages_at_one_place(file, channel, page))
        images = [view.image for decoded in pages for view in decoded.views(channel)]
    return stacked(images) if channel == EACH else images[0]


@glossary.documented()
def read_volume(
    path: PathName,
    *,
    channel: str | int | None = None,
    series: str | int | None = None,
    time: int | None = None,
) -> Array:
    """Read the slices of a file, or a folder of DICOM slices, as one volume at full depth.

    Parameters
    ----------
    path : path
        Of the file or the folder.
    series : str or int
        Which of several series, by the cell that an entropy table has for it.
    time : int
        Which of several times, from 0.

    Returns
    -------
    numpy.ndarray
        Gray ``(slices, rows, cols)``, or ``(channels, slices, rows, cols)`` for ``"each"``.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is damaged or of an unknown format, lacks a slice, or the choice among its planes is
        wrong or missing.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> np.save("stack.npy", np.zeros((5, 20, 30), np.uint16))
    >>> tg.read_volume("stack.npy").shape
    (5, 20, 30)
    """
    channel = as_channel(channel)
    with opened(path) as file:
        stacks = only_stack(file, channel, True, None, series=series, time=time)
        for stack in stacks:
            stack.check()
        images = [view.image for stack in stacks for view in stack.views()]
    return stacked(images) if channel == EACH else images[0]


@glossary.documented()
def read_color(path: PathName, *, page: int | None = None) -> Array:
    """Read a file as sRGB, from the color space that it declares.

    The conversion is relative colorimetric. A file that declares no space is taken to be sRGB.

    Parameters
    ----------
    path : path
        Of the file.

    Returns
    -------
    numpy.ndarray
        As from `read_image`. A converted image is floats, which leave 0..1 outside the sRGB gamut.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is damaged or of an unknown format, or the choice among its planes is wrong or
        missing.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage import data, io
    >>> io.imsave("cat.png", data.chelsea())
    >>> tg.to_lab(tg.read_color("cat.png")).shape
    (300, 451, 3)
    """
    picture = Page.of(os.fspath(path), page).picture
    try:
        return as_srgb(picture)
    except ValueError as error:
        raise UnreadableError(f"cannot read the colors of {path}: {error}") from error
