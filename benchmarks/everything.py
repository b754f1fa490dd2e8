"""Every public function and command beside its peer or its floor, the worst first.

The images are cut from scikit-image's gravel and brick, on which nothing was tuned. A function on
arrays stands beside a peer, or else beside the time of its compiled code alone. A function on files
stands beside reading them plus the function on arrays. A command stands beside its function in a
warm process plus the start of an interpreter that imports Numba.
"""

import contextlib
import cProfile
import inspect
import linecache
import pstats
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from skimage import color, data, util

import texgauge as tg
from benchmarks.entropy import PEERS, TYPES
from benchmarks.timing import duration, seconds
from texgauge.cli.app import COMMANDS
from texgauge.core import parallel

SMALL, LARGE = 64, 768
#: These wait for their input, and the suites `station` and `recovery` time them.
WAITING = {"serve", "watch"}
MEAN, COVARIANCE = (55, 5, 10), np.diag([25.0, 4, 4])
timed = partial(seconds, budget=0.1)


def picture(side, dtype, name="gravel", seed=0, colored=False):
    rng = np.random.default_rng([side, seed])
    tiled = np.tile(getattr(data, name)(), (side // 512 + 2,) * 2)
    row, col = rng.integers(0, 512, 2)
    image = tiled[row : row + side, col : col + side] / 300 + 0.05
    if colored:
        image = image[..., None] * (1, 0.9, 0.7)
    image = np.clip(image + rng.normal(0, 0.005, image.shape), 0, 1)
    return image if dtype == "float64" else (image * np.iinfo(dtype).max).astype(dtype)


def cells(side):
    """Round labels of about 200 pixels each."""
    numbers, within = np.divmod(np.arange(side), 16)
    is_inside = np.hypot(*np.meshgrid(within - 7.5, within - 7.5)) < 8
    return ((numbers[:, None] * (side // 16) + numbers + 1) * is_inside).astype(np.uint16)


def compiled_seconds(call):
    """The time of a call in kernels and built-in functions. A profile misses NumPy's operators."""
    profile = cProfile.Profile()
    profile.runcall(call)
    return sum(
        own
        for (file, line, _), (_, _, own, _, _) in pstats.Stats(profile).stats.items()
        if file == "~" or linecache.getline(file, line) == "@kernel\n"
    )


def on_arrays(side, dtype):
    """Yield a public name, a variant, our call, and a peer's call or `None`."""
    gray, rgb = picture(side, dtype), picture(side, dtype, colored=True)
    other, lab, labels = picture(side, dtype, "brick", colored=True), tg.to_lab(rgb), cells(side)
    for name, peer in PEERS.items():
        ours = partial(getattr(tg, f"{name}_entropy"), gray)
        yield f"{name}_entropy", "", ours, partial(peer, 1.0 * gray, 2) if side == SMALL else None
        step = 4 if side == SMALL else 32
        yield "entropy_map", name, partial(tg.entropy_map, gray, name, step=step), None
        yield "measure", f"{name}, templates", partial(tg.measure, gray, name, templates=200), None
    yield "measure", "", partial(tg.measure, gray), None
    yield "multiscale_entropy", "", partial(tg.multiscale_entropy, gray, scales=2), None
    yield "features", "", partial(tg.features, gray), None
    yield "features", "cells", partial(tg.features, gray, labels=labels), None
    yield "to_lab", "", partial(tg.to_lab, rgb), partial(color.rgb2lab, rgb)
    yield "to_space", "", partial(tg.to_space, rgb, "lab"), partial(color.rgb2lab, rgb)
    yield "from_lab", "", partial(tg.from_lab, lab), partial(color.lab2rgb, lab)
    yield "to_gray", "", partial(tg.to_gray, rgb), partial(color.rgb2gray, rgb)
    noisy = partial(util.random_noise, gray, rng=0)
    yield "gaussian_noise", "", partial(tg.gaussian_noise, gray, 0.01, rng=0), noisy
    yield "salt_and_pepper", "", partial(tg.salt_and_pepper, gray, 0.05), partial(noisy, "s&p")
    yield "estimate_hurst", "", partial(tg.estimate_hurst, gray), None
    yield "compare", "", partial(tg.compare, rgb, other), None
    for kind in (tg.Multiscale, tg.Material, tg.Cooccurrence, tg.C2O, tg.RC2O, tg.ColorLBP):
        yield kind.__name__, "", partial(kind().describe, rgb), None
    if dtype == "float64":
        drawn = partial(np.random.default_rng(0).random, (2, side, side))
        yield "mix2d", "", partial(tg.mix2d, side, 0.5), drawn
        yield "fbm", "", partial(tg.fbm, side, 0.5), None
        yield "color_fbm", "", partial(tg.color_fbm, side, 0.5, MEAN, COVARIANCE), None


def write_files(side, dtype):
    """Fill the current folder with two classes of images, labels, a stack and some results."""
    for name in ("gravel", "brick"):
        Path("images", name).mkdir(parents=True)
        for seed in range(20 if name == "gravel" else 5):
            tifffile.imwrite(f"images/{name}/{seed}.tif", picture(side, dtype, name, seed))
    tifffile.imwrite("labels.tif", cells(side))
    stack = np.array([picture(side, dtype, seed=seed) for seed in range(8)])
    tifffile.imwrite("stack.tif", stack, ome=True, metadata={"axes": "ZYX"})
    tg.learn("images/gravel", output="a.ref")
    tg.train("images", output="a.model")
    tg.feature_files("images", output="features.csv")


def on_files():
    """Yield a public name, our call, its floor, and the same as a command or `None`."""
    one, some = "images/gravel/0.tif", sorted(map(str, Path("images/brick").iterdir()))
    every, labels = sorted(map(str, Path("images").rglob("*.tif"))), tifffile.imread("labels.tif")
    reference, model = tg.load_reference("a.ref"), tg.load_classifier("a.model")

    def each(files, function=lambda image: image):
        return lambda: [function(tifffile.imread(file)) for file in files]

    yield "read_image", partial(tg.read_image, one), each([one]), None
    yield "read_color", partial(tg.read_color, one), each([one]), None
    yield "read_volume", partial(tg.read_volume, "stack.tif"), each(["stack.tif"]), None
    yield "load_reference", partial(tg.load_reference, "a.ref"), None, None
    yield "load_classifier", partial(tg.load_classifier, "a.model"), None, None
    folder = "images/brick"
    yield (
        "measure_files",
        partial(tg.measure_files, folder),
        each(some, tg.measure),
        f"entropy {folder}",
    )
    by_cell = partial(tg.measure_files, one, mask="labels.tif", labels=True)
    yield "measure_files", by_cell, None, f"entropy {one} --mask labels.tif --labels"
    by_cell = partial(tg.feature_files, one, mask="labels.tif", labels=True)
    floor = each([one], partial(tg.features, labels=labels))
    yield "feature_files", by_cell, floor, f"features {one} --mask labels.tif --labels"
    floor = each([one], partial(tg.entropy_map, step=16))
    yield (
        "map_file",
        partial(tg.map_file, one, step=16),
        floor,
        f"map {one} --step 16 -o m.npy --overwrite",
    )
    yield "compare_groups", partial(tg.compare_groups, "features.csv"), None, "groups features.csv"
    yield "compare", partial(tg.compare, one, some[0]), None, f"compare {one} {some[0]}"
    floor = each(every, tg.Multiscale().describe)
    yield "search_files", partial(tg.search_files, one, "images"), floor, f"search {one} images"
    yield "train", partial(tg.train, "images"), None, "train images -o b.model --overwrite"
    ours = partial(tg.classify_files, model, folder)
    yield "classify_files", ours, each(some, model.predict), f"classify a.model {folder}"
    yield (
        "segment_file",
        partial(tg.segment_file, one, model),
        None,
        f"segment {one} --model a.model",
    )
    yield (
        "learn",
        partial(tg.learn, "images/gravel"),
        None,
        "learn images/gravel -o b.ref --overwrite",
    )
    ours = partial(tg.check_files, reference, every[5:10])
    yield (
        "check_files",
        ours,
        each(every[5:10], reference.check),
        f"check a.ref {' '.join(every[5:10])}",
    )
    rows = tg.check_files(reference, every)
    yield "detection_rates", partial(tg.detection_rates, rows, folder), None, None


def without_input():
    """Yield as `on_files` does, for what makes its own images."""
    out = {"overwrite": True}
    yield "synth_mix", partial(tg.synth_mix, "x.png", **out), None, "synth mix -o x.png --overwrite"
    yield "synth_fbm", partial(tg.synth_fbm, "x.png", **out), None, "synth fbm -o x.png --overwrite"
    yield "synth_scale", partial(tg.synth_scale, "scale", "fine", **out), None, None
    yield "calibrate", partial(tg.calibrate, "multiscale", "fine"), None, None
    yield "calibrate_all", partial(tg.calibrate_all, ["c2o", "cma"], "fine"), None, None
    yield "resolution", partial(tg.resolution, "multiscale", size=64), None, None
    ours = partial(tg.calibration_report, ["multiscale"], "c", scale="fine", **out)
    yield "calibration_report", ours, None, "calibrate multiscale --scale fine -o c --overwrite"
    ours = partial(tg.reproduce_entropy, "e", draws=2, **out)
    yield "reproduce_entropy", ours, None, "reproduce entropy --draws 2 -o e --overwrite"
    yield (
        "reproduce_calibration",
        partial(tg.reproduce_calibration, "r", size=32, **out),
        None,
        None,
    )
    yield "run_demo", partial(tg.run_demo, "demo", **out), None, "demo -o demo --overwrite"


def process_seconds(*arguments):
    command = [sys.executable, *arguments]

    def call():
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0 or "check" in arguments, done.stderr

    return seconds(call, budget=1e-9, warm=False)


def beside(name, variant, call, other, kind):
    """Return a line of the table. Both sides run on one thread."""
    with parallel.limited(1):
        ours = timed(call)
        if other is None:
            return name, variant, ours, min(compiled_seconds(call), ours), "its compiled code"
        with contextlib.redirect_stdout(None):
            return name, variant, ours, timed(other, warm=False), kind


def file_lines(cases, size, with_commands):
    start = process_seconds("-c", "import numba")
    for name, call, floor, command in cases:
        yield beside(name, size, call, floor, "reading and the work")
        if command and with_commands:
            ours = process_seconds("-m", "texgauge", *command.split())
            word, floor = command.split()[0], start + timed(call, warm=False)
            yield f"texgauge {word}", size, ours, floor, "the call and a start"


def lines():
    for side in (SMALL, LARGE):
        for dtype in TYPES:
            size = f"{side}², {dtype}"
            for name, variant, call, peer in on_arrays(side, dtype):
                yield beside(name, f"{variant} {size}".strip(), call, peer, "a peer")
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                write_files(side, dtype)
                yield from file_lines(on_files(), size, with_commands=dtype == "uint16")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield from file_lines(without_input(), "", with_commands=True)


def run():
    with warnings.catch_warnings(action="ignore"):
        table = sorted(lines(), key=lambda line: line[3] / line[2])
    for name, variant, ours, other, kind in table:
        times = f"{duration(ours)} against {duration(other)} for {kind}"
        print(f"{ours / other:8.3g}×  {f'{name}, {variant}'.strip(', '):<54} {times}")
    functions = {name for name in tg.__all__ if inspect.isfunction(getattr(tg, name))}
    wanted = functions - WAITING | {f"texgauge {name}" for name in set(COMMANDS) - WAITING}
    assert wanted <= (timed_names := {line[0] for line in table}), wanted - timed_names
