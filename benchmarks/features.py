"""The feature table beside nyxus and mahotas, on one thread, and what its features are good for."""

import warnings
from functools import partial

import mahotas
import numpy as np
import tifffile
from scipy import ndimage, stats
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import texgauge as tg
from benchmarks.detection import DATA
from benchmarks.images import texture
from benchmarks.timing import duration, peak_megabytes, seconds, show


def cells(count, radius):
    """Return a 16-bit image, and labels of `count` disks."""
    side, across = int(2 * radius + 3), int(np.ceil(np.sqrt(count)))
    numbers = np.arange(1, across**2 + 1).reshape(across, across)
    disk = np.hypot(*np.indices((side, side)) - side // 2) < radius
    labels = np.kron(numbers * (numbers <= count), disk).astype("u4")
    return texture(len(labels), "uint16"), labels


def with_nyxus(features, image, labels):
    from nyxus import Nyxus

    peer = Nyxus([features], n_feature_calc_threads=1, coarse_gray_depth=32)
    return seconds(lambda: peer.featurize(image, labels), warm=False)


def with_mahotas(image, labels):
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        values, inside = image[box].astype(float), labels[box] == label
        low, high = values[inside].min(), values[inside].max()
        levels = np.minimum(32 * (values - low) // (high - low) + 1, 32) * inside
        mahotas.features.haralick(levels.astype("u1"), ignore_zeros=True, return_mean=True)


def ours(image, labels, **options):
    return seconds(lambda: tg.features(image, labels=labels, threads=1, **options))


def speed():
    for count, radius in ((1000, 9), (100, 49.8)):
        image, labels = cells(count, radius)
        peers = (
            with_nyxus("*ALL_GLCM*", image, labels),
            seconds(partial(with_mahotas, image, labels)),
        )
        own = ours(image, labels, sets="glcm")
        figure = f"{min(peers) / own:.1f}× ({duration(own / count)} a region)"
        show(f"glcm, disks of {np.sum(labels == 1):,} pixels", figure, "2× the quicker peer")
    image, labels = cells(5000, 9)
    own, peer = ours(image, labels), with_nyxus("*ALL*", image, labels)
    figure = f"{own / peer:.2f}× the time of nyxus ({duration(own)})"
    show("All default sets, 5,000 cells", figure, "at most 1×")
    show("Ten times the regions", f"{own / ours(*cells(500, 9)):.1f}× the time", "at most 11×")
    ratio = ours(*cells(1, 1000)) / ours(*cells(1, 316))
    show("Ten times the pixels", f"{ratio:.1f}× the time", "at most 11×")
    code = "from benchmarks.features import *; a, b = cells(5000, 9); tg.features(a, labels=b {})"
    few, many = (peak_megabytes(code.format(kept)) for kept in ("* (b <= 500)", ""))
    show("Memory for 500 and 5,000 cells of one image", f"{few:.0f} and {many:.0f} MB")


def accuracy():
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=2000))
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=4, random_state=0)
    for name in ("steel", "uiuc12"):
        files = sorted((DATA / "materials" / name).glob("*/*"))
        tables = [tg.features(tg.read_image(file)) for file in files]
        texture_columns = [
            c for c in tables[0] if c.split("_")[0] not in ("region", "message", "shape")
        ]
        describe = tg.Multiscale(rotation_invariant=True).describe
        scores = [
            cross_val_score(model, columns, [file.parent.name for file in files], cv=folds).mean()
            for columns in (
                [[table[column][0] for column in texture_columns] for table in tables],
                [describe(tg.read_color(file)) for file in files],
            )
        ]
        show(f"Accuracy on {name}", f"{scores[0]:.3f}", f"the signature alone: {scores[1]:.3f}")


def size():
    labels = tifffile.imread(DATA / "scans/microscope/E34_mask.tiff")
    for blur in (0, 1):
        draws = (np.random.default_rng([7, seed]).normal(size=labels.shape) for seed in range(10))
        tables = [tg.features(ndimage.gaussian_filter(x, blur), labels=labels) for x in draws]
        for name in ("entropy_dispersion", "entropy_permutation"):
            plain, rarefied = (
                np.mean(
                    [stats.spearmanr(t["shape_area"], t[c], nan_policy="omit")[0] for t in tables]
                )
                for c in (name, f"{name}_rarefied")
            )
            show(
                f"ρ of size and {name}, σ = {blur}",
                f"{plain:.2f}; rarefied {rarefied:.2f}",
                "±0.25",
            )


def covariates():
    rng = np.random.default_rng(3)
    for sizes in ((6, 6), (10, 10), (8, 30)):
        groups, found = np.repeat([0, 1], sizes), np.zeros(2)
        for _ in range(2000):
            age = rng.normal(50 + 12 * groups, 8)
            for effect, value in enumerate(age / 4 + rng.normal(2 * n * groups) for n in (0, 1)):
                cells_of = enumerate(zip(groups, age, value, strict=True))
                rows = [{"subject": n, "group": g, "age": a, "x": x} for n, (g, a, x) in cells_of]
                test = tg.compare_groups(rows, covariates="age").tests[0]
                found[effect] += (test["verdict"] == "different") / 2000
        figure = f"{found[0]:.1%}; with a true effect of 2, {found[1]:.0%}"
        show(f"Different though age explains it, {sizes[0]}:{sizes[1]}", figure, "at most 6 %")


def run():
    with warnings.catch_warnings(action="ignore"):
        speed()
        covariates()
        if DATA.is_dir():
            accuracy()
            size()
