"""Volumes: against our own pair kernel, a small region in a large scan, and whole scans."""

import tempfile
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

import texgauge as tg
from benchmarks import released
from benchmarks.detection import DATA
from benchmarks.timing import duration, peak_megabytes, seconds, show
from texgauge.entropy.distribution.histogram import plan_histogram
from texgauge.entropy.espinosa_kernels import close_counter
from texgauge.entropy.estimators import all_pairs
from texgauge.entropy.registry import MEASURES, configured

CUBES = (2, 2, 2)
R = 0.5  # at the default, no two cubes of 27 voxels match in so small a volume


def tissue(shape, seed=0):
    """Smooth 16-bit noise. A large one repeats 40 slices, each time with new noise on top."""
    rng = np.random.default_rng(seed)
    part = ndimage.gaussian_filter(
        rng.normal(0, 9000, (min(shape[0], 40), *shape[1:])).astype("f4"), 1
    )
    volume = np.empty(shape, np.int16)
    for at in range(shape[0]):
        volume[at] = part[at % len(part)] + rng.integers(-200, 200, shape[1:], np.int16)
    return volume


def against_pairs(volume):
    def by_pairs(name):
        measure = configured(name, m=CUBES)
        templates = measure.templates_of(measure.prepare_cropped(volume, None))
        if name == "distribution":
            return all_pairs(templates, plan_histogram(templates, 512, False, False).counter)
        # One pass over the enlarged templates; it leaves out B, which only flatters it.
        return all_pairs(templates, close_counter(R * volume.std(), templates.depth))

    calls = {
        "distribution": (lambda: tg.distribution_entropy(volume, CUBES, error=0), "at least 3×"),
        "sample": (lambda: tg.sample_entropy(volume, CUBES, R, error=0), "at least 20×"),
    }
    for name, (call, target) in calls.items():
        ours = seconds(call)
        ratio = seconds(lambda n=name: by_pairs(n)) / ours
        figure = f"{ratio:.1f}× our pair kernel ({duration(ours)})"
        show(f"{name}, 16-bit 40³, exact", figure, target)
        if name == "distribution":
            # 0.1.0 has no volumes. This image has as many templates, of as many values.
            setup = "import numpy; x = numpy.random.default_rng(0).integers(0, 15000, (244, 247))"
            old = released.seconds_of(setup, "tg.distribution_entropy(x, (2, 4), error=0)")
            show("the same", f"{old / ours:.1f}× the pair kernel of 0.1.0")


def small_region(scan, folder):
    mask = np.zeros(scan.shape, np.uint8)
    mask[140:160, 200:230, 300:330] = 1
    for ending in ("nii", "nii.gz"):
        paths = [folder / f"{name}.{ending}" for name in ("scan", "mask")]
        for path, volume in zip(paths, (scan, mask), strict=True):
            nibabel.save(nibabel.Nifti1Image(volume.T, np.diag([0.8, 0.8, 1.0, 1])), path)
        reading = seconds(
            lambda p=paths: [np.array(nibabel.load(each, mmap=False).dataobj) for each in p]
        )
        ours = seconds(lambda p=paths: tg.measure_files(p[0], mask=p[1], volume=True))
        figure = f"{ours / reading:.2f}× reading both with nibabel ({duration(ours)})"
        show(f"a region of 20 × 30 × 30 in 300 × 512 × 512, .{ending}", figure, "at most 1.5×")


def whole_scans(scan, path):
    for name in MEASURES:
        tenth, whole = (
            seconds(lambda v=v, n=name: tg.measure(v, n, m=(1, 2, 2)), warm=len(v) < 99)
            for v in (scan[:30], scan)
        )
        code = f"import texgauge; texgauge.measure_files({str(path)!r}, {name!r}, volume=True)"
        figure = f"{whole / tenth:.1f}× a tenth ({duration(whole)}), {peak_megabytes(code):,.0f} MB"
        show(f"a whole scan, {name}", figure, "at most 12×, 2,000 MB")


def equal_size():
    rng, values = np.random.default_rng(0), []
    for path in sorted(DATA.glob("scans/sarcoma/nifti/*/PET_mask.nii.gz")):
        mask = tg.read_volume(path)
        noise = rng.normal(size=mask.shape)
        values.append(
            [tg.distribution_entropy(noise, (1, 2, 2), mask=mask, templates=n) for n in (None, 100)]
        )
    if values:
        plain, drawn = np.nanstd(values, axis=0, ddof=1)
        figure = f"{drawn:.4f}, against {plain:.4f} without; {np.isnan(values).sum()} too small"
        show("deviation of noise in 25 PET masks, 100 templates", figure, "under 0.008")


def run():
    against_pairs(tissue((40, 40, 40)))
    equal_size()
    scan = tissue((300, 512, 512))
    with tempfile.TemporaryDirectory() as folder:
        small_region(scan, Path(folder))
        whole_scans(scan, Path(folder, "scan.nii"))
