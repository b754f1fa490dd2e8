"""Reading files, masks and labels."""

import subprocess
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import tifffile

import texgauge as tg
from benchmarks import released
from benchmarks.batch import command, make
from benchmarks.images import texture
from benchmarks.timing import duration, peak_megabytes, seconds, show


def run():
    with tempfile.TemporaryDirectory() as scratch:
        for part in (small_files, scattered_labels, resampled_labels, long_stacks):
            part(Path(scratch))


def small_files(root):
    arguments = command(make(root / "small", 2000, 64))

    def cached(env):
        quiet = {"stderr": subprocess.DEVNULL, "check": True, "env": env}
        return seconds(lambda: subprocess.run(arguments, **quiet), budget=1e-9, warm=False)

    turns = [(cached(None), cached(released.environment("0.2.0"))) for _ in range(5)]
    now, then = np.min(turns, axis=0)
    figure = f"{now / then:.2f}× the time ({duration(now)}, {duration(then)})"
    show("2,000 small PNG files against 0.2.0", figure, "at most 1.05×")


def squares(side, across):
    index = np.arange(side) * across // side
    return (index[:, None] * across + index + 1).astype(np.uint16)


def scattered_labels(root):
    np.save(root / "image", np.tile(texture(512), (4, 4)))
    compact = squares(2048, 64)
    scattered = compact.copy()
    scattered[16::32, 16::32] = np.roll(compact[16::32, 16::32], (32, 32), (0, 1))
    peaks = []
    for labels in (compact, compact, scattered):  # the first run compiles
        np.save(root / "labels", labels)
        call = f"tg.measure_files(r'{root}/image.npy', mask=r'{root}/labels.npy', labels=True)"
        peaks.append(peak_megabytes(f"import texgauge as tg; {call}"))
    figure = f"{peaks[2] / peaks[1]:.2f}× the memory ({peaks[2]:.0f}, {peaks[1]:.0f} MB)"
    show("4,096 labels with a far-off pixel against compact ones", figure, "at most 1.5×")


def resampled_labels(root):
    image, mask = root / "image.nii", root / "labels.nii"
    affine = np.diag([0.5, 0.5, 1, 1])
    nibabel.Nifti1Image(np.tile(texture(512), (2, 2)).astype(np.int16), affine).to_filename(image)
    labels = squares(1024, 10) * np.outer(*[np.arange(1024) % 102.4 < 40] * 2)
    nibabel.Nifti1Image(labels, affine).to_filename(mask)
    plain, resampled = (
        seconds(lambda mm=mm: tg.measure_files(image, mask=mask, labels=True, spacing=mm))
        for mm in (None, 0.7)
    )
    figure = f"{resampled / plain:.2f}× the time ({duration(resampled)}, {duration(plain)})"
    show("100 labels with --spacing against without", figure, "at most 2×")


def long_stacks(root):
    path, plane = root / "stack.tif", texture(256)
    for name, options in {
        "plain": {"metadata": None},
        "ImageJ": {"imagej": True},
        "OME": {"ome": True},
        "one page of samples": {"planarconfig": "separate"},
    }.items():
        peaks = []
        for count in (1, 5000):
            stack = np.broadcast_to(plane, (count, 256, 256))
            tifffile.imwrite(path, stack, photometric="minisblack", **options if count > 1 else {})
            code = f"import texgauge as tg; tg.read_image(r'{path}', page={count // 2})"
            peaks.append(peak_megabytes(code))
        figure = f"{peaks[1] / peaks[0]:.2f}× the memory ({peaks[1]:.0f}, {peaks[0]:.0f} MB)"
        show(f"one plane of 5,000 against a file of one, {name}", figure, "about 1×")
