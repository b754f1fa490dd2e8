"""The parameters that several public functions share, so that each is described once."""

import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

Public = TypeVar("Public", bound=Callable[..., Any])

_HEADING = "Parameters\n----------\n"


def documented(*glossaries: str) -> Callable[[Public], Public]:
    """Complete the Parameters of a NumPy docstring, in the order of the signature.

    What it lacks comes from the last of the `glossaries` that has it, or from `EVERYWHERE`. The
    defaults come from the signature.
    """

    def complete(public: Public) -> Public:
        if public.__doc__ is None:  # python -OO
            return public
        summary, *sections = re.split(r"\n\n(?=[A-Z][\w ]+\n---)", inspect.cleandoc(public.__doc__))
        written = sections.pop(0) if sections and sections[0].startswith(_HEADING) else ""
        known: dict[str, tuple[str, str]] = {}
        for text in (EVERYWHERE, *glossaries, written.removeprefix(_HEADING)):
            known |= _entries(text)
        lines = []
        for name, parameter in inspect.signature(public).parameters.items():
            name = f"**{name}" if parameter.kind is parameter.VAR_KEYWORD else name
            if name != "self":
                kind, meaning = known[name]
                lines += [f"{name} : {kind}{_default(parameter.default)}", meaning]
        public.__doc__ = "\n\n".join([summary, _HEADING + "\n".join(lines), *sections])
        return public

    return complete


@cache
def _entries(text: str) -> dict[str, tuple[str, str]]:
    """Return each name's type and its indented description."""
    entries = re.findall(r"^(\S[^:\n]*) : (.*)\n((?: .*\n?)+)", text, re.M)
    return {
        name: (kind, meaning.rstrip())
        for names, kind, meaning in entries
        for name in names.split(", ")
    }


def _default(value: object) -> str:
    if value is inspect.Parameter.empty:
        return ""
    if value is None or not isinstance(value, int | float | str | tuple) or len(repr(value)) > 30:
        return ", optional"
    return f", default {value:g}" if isinstance(value, float) else f", default {value!r}"


EVERYWHERE = """
rng : int or numpy.random.Generator
    The seed. The same one gives the same result.
threads : int
    The most threads to use; by default one for each core. It never changes a result.
executor : concurrent.futures.Executor or distributed.Client
    Where the work runs, such as `Workers`; by default in this process. It never changes a result.
jobs : int
    Run on this many new worker processes, as with `Workers`; by default in this process.
scheduler : str
    Run on the Dask scheduler at this address.
on_row : callable
    Receives each row as it is finished. The rows are then not returned, so memory stays flat.
spacing : float
    First resample to pixels or voxels of this many millimeters: finer ones by area means, and
    coarser ones by linear interpolation.
on_progress : callable
    Called with the number of items done, fractions included, and the number known so far.
paths : path or list of paths
    Files, folders or globs. Folders are walked in natural order.
page : int
    Which of a file's planes, counted from 0. A file with several needs it.
channel : str or int
    A channel's name, its number from 0, or ``"each"``. Of a photograph, ``"gray"``, ``"red"``,
    ``"green"``, ``"blue"``, ``"hematoxylin"`` or ``"eosin"``.
masks : path
    A folder of masks, named as the images.
encoding : str
    Of a text table whose encoding is not detected rightly, such as ``"cp1251"``.
report : path
    An HTML page to write.
overwrite : bool
    Replace outputs that exist. An input is never replaced.
resume : bool
    Complete an interrupted run that had the same settings and `output`.
drop_missing : bool
    With `resume`, give up the results of files that are gone, in place of refusing.
"""

MEASURING = """
image : array_like
    Gray values ``(rows, cols)`` on any scale, or a volume ``(slices, rows, cols)``. NaN and masked
    pixels are outside the region.
measure : str
    ``"distribution"``, ``"sample"``, ``"fuzzy"``, ``"dispersion"``, ``"permutation"`` or
    ``"espinosa"``.
m : int or tuple of int
    The size of a template in pixels, 1 to 32: one side, or ``(rows, cols)``. Three numbers declare
    a volume: ``(2, 2, 2)`` are cubes, and ``(1, 2, 2)`` flat templates pooled over the slices.
delay : int
    The spacing of a template's pixels, at least 1.
base : float
    Of the logarithm, above 1: e gives nats, and 2 bits.
normalize : bool
    Divide by the largest possible entropy, which gives 0 to 1 in any `base`.
error : float
    Where a large image is estimated, the largest error at 99.7 % confidence, in the unit of the
    result. 0 is always exact.
levels : int
    First cut the range into this many gray levels, 2 to 65,536.
value_range : tuple of float
    Clip to ``(low, high)``, in pixel units, and take that as the range in place of the region's.
drop_strays : bool
    Leave out hot and dead pixels.
templates : int
    Average over seeded draws of this many templates, at least 2, so that regions of any size and
    shape compare.
mask : array_like
    Of the image's shape; inside is what is not zero. Only templates wholly inside count.
channel_axis : int
    The axis of the channels, if the image has one. A template then holds all of them.
shuffled : bool
    Also measure the region's values in a seeded random order, which keeps only their histogram.
scales : int
    Measure the means of blocks with sides from 1 to this, at most 256.
refined : bool
    Pool the counts over all placements of the blocks, which is steadier and less often undefined.
window, step : int or tuple of int
    In pixels. On a volume, one number is a square within a slice, or a cube if the templates span
    slices.
keep_range : bool
    Every window uses the range, mean and deviation of the whole image or its mask, so that one of
    little contrast reads low. Otherwise each uses its own, and one that holds a speck stands out.
volume : bool
    Take the slices of a file, or of a folder of DICOM slices, as one volume. A plain `m` then
    means flat templates.
region : str, int or list
    Take only these regions of the mask, by a structure's name, a class, or a label's value.
keep_values : tuple of float
    Pixels outside ``(low, high)``, such as air or metal, leave the region before any resampling.
    The ends are in pixel units, and are kept.
invert_mask : bool
    Measure what is outside the mask.
resample_mask : bool
    Accept a mask on another grid, by nearest neighbor.
**options : dict
    The settings of the measure, as its own function has them: see `distribution_entropy`,
    `sample_entropy`, `fuzzy_entropy`, `dispersion_entropy`, `permutation_entropy` and
    `espinosa_entropy`.
"""

IN_REGIONS = """
output : path
    A ``.csv``, ``.jsonl`` or ``.parquet`` table to write. It grows as rows are finished.
mask : path
    One mask for all images.
manifest : path
    A table with the column ``file``, and ``mask`` if there are masks, in place of `paths`.
labels : bool
    Each value or color of a mask is a region.
erode : int
    Leave out this many pixels of each region's rim.
"""

TABULATING = """
sets : str or list of str
    Of ``"shape"``, ``"intensity"``, ``"glcm"``, ``"entropy"``, ``"multiscale"`` and ``"network"``;
    by default all but the last.
levels : int
    The gray levels of ``glcm`` over each region's range, 2 to 4,096; by default 32.
bin_width : float
    The width of a gray level of ``glcm`` in pixel units, in place of `levels`.
m : int or tuple of int
    The entropies' template. With ``(2, 2, 2)`` it spans slices, and so does ``glcm``.
shuffled : bool
    Also give the entropies of the region's values in a seeded random order.
weights : path or str
    The weights of ``network``: a folder, or a name at Hugging Face.
"""

IN_COLOR = """
image : array_like
    Gray ``(rows, cols)`` or sRGB ``(rows, cols, 3)``. Integers span their type's range, and floats
    0 to 1, or beyond outside the gamut. NaN and masked pixels are outside the region.
mask : array_like
    ``(rows, cols)``; inside is what is not zero.
space : str
    ``"lab"`` is CIELAB (D65), ``"ciergb"`` linear CIE 1931 RGB, and ``"sensor"`` a camera's linear
    RGB.
matrix : array_like
    For ``"sensor"``, the 3 × 3 matrix from XYZ to the camera's RGB; by default linear sRGB.
distances : sequence of float
    Of the offsets, in pixels, at least 1.
angles : sequence of float
    Of the offsets, in degrees counterclockwise.
a, b : array_like
    Signatures from `describe`, as stacks of n and of k rows. One signature is a stack of 1.
rotation_invariant : bool
    Ignore how a texture is turned.
descriptor : str, Descriptor or callable
    A built-in name such as ``"c2o"``, your own as ``"module:attribute"``, an object with
    ``describe`` and ``divergence``, or a function from an image to a vector.
query : path or array_like
    The image to look for.
top : int
    How many results, at least 1.
index : path
    A file that keeps the signatures, so that only new or changed images are described again.
"""

INDEXING = """
channel : str or int
    Use one channel, as for `read_image`, as a gray image. An `index` records it, and applies it to
    later files and queries.
spacing : float
    First resample files to pixels of this many millimeters. An `index` records it likewise.
"""

CLASSIFYING = """
images : path or array_like, or a list of those
    Files or arrays, gray or sRGB. A finer file is resampled to the examples' pixel size.
image : path or array_like
    A file or an array, gray or sRGB.
model : Classifier or path
    From `train`, or its file.
window : int
    The side of the windows that are classified, 12 to 512 pixels. Larger ones are surer, and
    smaller ones follow borders better.
step : int
    The pixels from one window to the next, and the side of the squares that get one label.
keep_glass : bool
    Also label what is as light and plain as bare glass. That is done anyway if a class is.
channel : str or int
    Use one channel, as a gray image. A classifier applies its own, and refuses another.
spacing : float
    First resample files to pixels of this many millimeters. A classifier that has a pixel size
    applies that, and refuses another.
weights : path or str
    Where the network's weights are: a folder, or a name at Hugging Face.
"""

FRACTAL = """
shape, size : int or tuple of int
    One side, or ``(rows, cols)``, in pixels.
hurst : float
    The Hurst value H, between 0 (rough) and 1 (smooth).
mean : array_like
    The mean color as L, a and b, with L from 0 to 100.
covariance : array_like
    3 × 3, of L, a and b; symmetric and positive semidefinite.
method : str
    ``"exact"`` is circulant embedding. ``"spectral"`` and ``"spectral-folded"``, which tile, and
    ``"midpoint"`` are quicker and approximate.
spread : str
    With ``"ensemble"`` the covariance holds on average, as in the true process; with ``"image"``
    it holds in every image.
"""

CALIBRATING = """
scale : str, Scale or path
    ``"paper"`` (the default), ``"clean"``, ``"fine"``, a `Scale`, or its TOML or JSON file.
folder : path
    Photographs in place of a scale, with a subfolder for each class.
repeats : int
    How often to draw the scale, 1 to 1,000. More than one tells whether a lead is real.
input : str
    What your own code receives, always as ``(rows, cols, 3)``: sRGB ``"float"`` clipped to 0..1,
    ``"uint8"``, or ``"lab"``.
metric : str or callable
    How a plain function's vectors are compared, as for SciPy's ``cdist``; by default Euclidean.
standardize : bool
    First scale each of a plain function's features to a deviation of 1.
by_offset : bool
    Also score C2O and RC2O at each distance and angle.
robustness : bool
    Also score queries after noise, blur, JPEG, exposure and rotation.
experiment : str
    What varies among the images that compete: ``"mean"``, ``"covariance"``, ``"hurst"`` or
    ``"all"``.
"""

CHECKING = """
reference : Reference or path
    From `learn`, or its file.
output : path
    A ``.csv``, ``.jsonl`` or ``.parquet`` table to write. It grows as rows are finished.
defects : path
    A further table, with a row for each defect.
save_masks : path
    A folder of their own for PNG masks of the defects.
mask : path
    One mask for all images, in place of the reference's framing.
channel : str or int
    Use one channel, as for `read_image`, as a gray image. The reference records it, and applies it
    to all that it checks; another one is refused.
spacing : float
    First resample files to pixels of this many millimeters. The reference records it likewise.
false_reject : float
    Move the threshold to where `learn` would have put it for this share, between 0 and 1.
weights : path or str
    Where the network's weights are: a folder, or a name at Hugging Face.
max_delta_e : float
    The largest ΔE (CIE 1976) of the mean color, in place of the learned limit.
max_contrast : float
    Likewise the largest factor on the finest detail, above 1: 1.2 allows 1/1.2 to 1.2.
max_delta_h : float
    Likewise the largest change of the Hurst value.
max_defects : int
    A surface passes with up to this many local defects.
max_size : float
    It passes if no defect is longer: in millimeters if the reference has a pixel size, else in
    pixels. With `max_defects`, both must hold.
"""

TRANSFORMING = """
X : list or array_like
    Files or arrays, of any sizes; or one array with the images along its first axis.
y : object
    Ignored.
n_jobs : int
    The number of threads, as in scikit-learn. It never changes a result.
"""
