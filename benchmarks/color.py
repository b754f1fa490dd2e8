"""Color descriptors and calibration, on one thread."""

import numpy as np
from skimage.color import rgb2lab
from skimage.feature import local_binary_pattern

import texgauge as tg
from benchmarks.timing import duration, peak_megabytes, seconds, show
from texgauge.calibration.protocol import calibrate_all
from texgauge.calibration.scales import PLAIN_COVARIANCE, PLAIN_MEAN, SCALES
from texgauge.core import parallel
from texgauge.core.color import ColorImage
from texgauge.descriptors.registry import PUBLISHED
from texgauge.synthesis.fractal import METHODS, estimate_hurst

NINE_PAIRS = """
from texgauge.calibration.protocol import calibrate_all
from texgauge.descriptors.registry import PUBLISHED
calibrate_all(PUBLISHED, "paper")
"""


class Converted(ColorImage):
    """An image that keeps its CIELAB planes and nothing else, so that every call does the work."""

    def cached(self, key, compute):
        return super().cached(key, compute) if key[0] == "lab" else compute()


def numpy_c2o(planes, offsets):
    """On contiguous planes, where NumPy is quickest."""
    rows, cols = planes.shape[1:]
    moments = []
    for down, right in offsets:
        ys, xs = (slice(max(-v, 0), n - max(v, 0)) for v, n in ((down, rows), (right, cols)))
        moved = planes[:, ys.start + down : ys.stop + down, xs.start + right : xs.stop + right]
        differences = (moved - planes[:, ys, xs]).reshape(3, -1)
        covariance = np.cov(differences, bias=True)[np.triu_indices(3)]
        moments.append([*differences.mean(axis=1), *covariance])
    return np.mean(moments, axis=0)


def skimage_lbp(channels):
    codes = (local_binary_pattern(channel, 8, 1) for channel in channels)
    return [np.bincount(each.astype(np.intp).ravel(), minlength=256) for each in codes]


def compare(work, ours, peer, name, target=""):
    own, other = seconds(ours, budget=0.5), seconds(peer, budget=0.5)
    show(work, f"{duration(own)}; {other / own:.1f}× {name}", target)


def descriptors():
    image = tg.color_fbm(256, 0.5, PLAIN_MEAN, PLAIN_COVARIANCE, rng=0)
    converted, c2o, lbp = Converted(image), tg.C2O(), tg.ColorLBP()
    planes = converted.planes()
    channels = np.rint(planes * 1000).astype(np.int32)  # scikit-image warns on floats
    np.testing.assert_allclose(c2o.signature(converted), numpy_c2o(planes, c2o.offsets), atol=1e-9)
    compare("to_lab, 256²", lambda: tg.to_lab(image), lambda: rgb2lab(image), "scikit-image")
    compare(
        "Color LBP, 256², after conversion",
        lambda: lbp.signature(converted),
        lambda: skimage_lbp(channels),
        "scikit-image",
        "at least 10×",
    )
    compare(
        "C2O, 256², after conversion",
        lambda: c2o.signature(converted),
        lambda: numpy_c2o(planes, c2o.offsets),
        "NumPy",
        "at least 5×",
    )


def generator():
    for method in METHODS:
        time = seconds(lambda m=method: tg.fbm(256, 0.5, method=m, rng=0), budget=0.2)
        show(f"fbm, 256², H = 0.5, {method}", duration(time))
    draws = np.random.default_rng(0)
    biases = [
        np.mean([estimate_hurst(tg.fbm(256, hurst, rng=draws), lag=1) for _ in range(48)]) - hurst
        for hurst in SCALES["clean"].hurst
    ]
    show("Largest bias of H, exact, 0.01 to 0.9", f"{max(map(abs, biases)):.4f}", "within 0.005")


def calibration():
    def generate(scale):
        for reference in scale.references():
            reference.load()

    calibrate_all(PUBLISHED, "fine")  # compiles
    for name, scale in SCALES.items():
        making = seconds(lambda s=scale: generate(s), budget=2, warm=False)
        whole = seconds(lambda s=scale: calibrate_all(PUBLISHED, s), budget=4, warm=False)
        figure = f"{duration(whole)}; {whole / making:.2f}× generating it"
        show(f"Nine descriptors on {name}, generation included", figure, "at most 3×")
    memory = peak_megabytes(NINE_PAIRS)
    show("Nine descriptors on paper, peak memory", f"{memory:.0f} MB", "under 1 GB")


def run():
    with parallel.limited(1):
        descriptors()
        generator()
        calibration()
