"""How often `compare_groups` errs, and how its time grows."""

import tempfile
from pathlib import Path

import numpy as np

import texgauge as tg
from benchmarks.timing import duration, peak_megabytes, seconds, show
from texgauge.io.tables import write_table

TRIALS = 2000

#: Ways to name the file of subject `n`, in a study with one file for each.
HONEST_NAMES = {
    "7": lambda group, n: f"{n}",
    "ctrl_7": lambda group, n: f"{group}_{n}",
    "P07_scan1": lambda group, n: f"P{n:02}_scan{1 + n % 2}",
    "2024-03-02_007": lambda group, n: f"2024-03-{1 + n // 3:02}_{n:03}",
    "20240302_1407": lambda group, n: f"202403{1 + n // 4:02}_{9 + n % 4}{7 * n % 60:02}",
    "B03": lambda group, n: f"{'ABCDEFGH'[n // 4]}{1 + n % 4:02}",
}
#: Ways to name file `k` of subject `n`.
REPEATED_NAMES = {
    "m2_7": lambda n, k: f"m{n}_{k}",
    "2024-03-02_ratB (7)": lambda n, k: f"2024-03-{1 + n // 2:02}_rat{'ABCDEF'[n]} ({k})",
    "img0207_m2": lambda n, k: f"img{100 * n + k:04}_m{n}",
    "mouse2_field7": lambda n, k: f"mouse{n}_field{k}",
}


def table(groups):
    return [
        {"file": f"g{group}/s{number}/scan.nii", "measure": "fuzzy", "value": value, "status": "ok"}
        for group, values in enumerate(groups)
        for number, value in enumerate(values)
    ]


def trials(sizes, deviation, shift):
    rng = np.random.default_rng([*sizes, deviation, 2])
    draws = (
        [rng.normal(0, deviation, sizes[0]), rng.normal(shift, 1, sizes[1])] for _ in range(TRIALS)
    )
    tests = [tg.compare_groups(table(groups)).tests[0] for groups in draws]
    different = np.mean([test["verdict"] == "different" for test in tests])
    return different, np.mean(
        [test["effect_low"] <= shift <= test["effect_high"] for test in tests]
    )


def verdict_rates(studies):
    """Return how often studies, each a value for every file, are different and confounded."""
    verdicts = np.array(
        [
            tg.compare_groups(
                [{"file": file, "measure": "fuzzy", "value": x} for file, x in study.items()]
            ).tests[0]["verdict"]
            for study in studies
        ]
    )
    return ", ".join(f"{np.mean(verdicts == v):.1%} {v}" for v in ("different", "confounded"))


def honest_study(rng, name):
    means = {"ctrl": 0, "drug": 1.5}
    return {f"{g}/{name(g, n)}.png": rng.normal(means[g]) for g in means for n in range(10)}


def repeated_study(rng, name, subjects, files, scatter):
    """Two equal groups, whose files scatter about their subject by `scatter` deviations."""
    return {
        f"{group}/{name(n, k)}.png": rng.normal(mean, scatter)
        for group in ("ctrl", "drug")
        for n, mean in enumerate(rng.normal(size=subjects))
        for k in range(files)
    }


def names(seed=1, trials=1000):
    """The levels of the test for repeats were tuned with the seed 0."""
    for habit, name in HONEST_NAMES.items():
        rng = np.random.default_rng(seed)
        rates = verdict_rates(honest_study(rng, name) for _ in range(trials))
        show(f"g = 1.5, 10:10 subjects, named as {habit}", rates, "at least 80 %")
    for shape in ((3, 40, 0.3), (3, 10, 1), (5, 4, 0.5), (3, 3, 0.5), (3, 3, 1), (3, 10, 3)):
        for habit, name in REPEATED_NAMES.items():
            rng = np.random.default_rng(seed)
            rates = verdict_rates(repeated_study(rng, name, *shape) for _ in range(trials // 2))
            work = "equal means, {} subjects of {} files that scatter by {}".format(*shape)
            show(f"{work}, named as {habit}", rates)


def memory():
    """The peak that a table adds to that of a small one, over its size on disk."""
    rng = np.random.default_rng(0)
    labels = np.kron(np.arange(1, 101).reshape(10, 10), np.ones((12, 12), np.uint8))
    with tempfile.TemporaryDirectory() as scratch:
        np.save(mask := Path(scratch, "labels.npy"), labels)
        np.save(image := Path(scratch, "image.npy"), rng.integers(0, 4096, labels.shape))
        tables = {
            "entropies of cells": (tg.measure_files, 100, 100_000),
            "entropies of files": (tg.measure_files, 1, 50_000),
            "features of cells": (tg.feature_files, 100, 20_000),
        }
        for work, (measure, per_file, count) in tables.items():
            rows, peaks = measure(image, mask=mask, labels=True), []
            for size in (20 * per_file, count):
                files = (f"study/g{n // per_file % 2}/s{n // per_file}.tif" for n in range(size))
                lines = [rows[n % 97] | {"file": file} for n, file in enumerate(files)]
                write_table(path := Path(scratch, "table.csv"), lines, overwrite=True)
                peaks.append(
                    peak_megabytes(f"import texgauge as tg; tg.compare_groups({str(path)!r})")
                )
            megabytes = path.stat().st_size / 1e6
            figure = f"{(peaks[1] - peaks[0]) / megabytes:.1f}× its {megabytes:.0f} MB"
            show(f"memory for the {work}, {count:,} rows", figure, "4×")


def run():
    memory()
    names()
    for sizes in ((10, 10), (4, 12), (3, 10), (2, 8), (6, 30)):
        for deviation in (1, 3):
            figure = "{:.1%} different; the interval covers in {:.1%}".format(
                *trials(sizes, deviation, 0)
            )
            show(
                "equal means, {}:{} subjects, deviations {}:1".format(*sizes, deviation),
                figure,
                "6 %; 93 %",
            )
    figure = "{:.1%} different; the interval covers in {:.1%}".format(*trials((10, 10), 1, 1.5))
    show("g = 1.5, 10:10 subjects", figure, "at least 80 %")

    rng, times = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as scratch:
        for count in (2000, 20_000):
            rows, design = table(rng.normal(size=(2, count // 2))), Path(scratch, "design.csv")
            lines = (f"{row['file']},{number},{row['file'][:2]}" for number, row in enumerate(rows))
            design.write_text("\n".join(["file,subject,group", *lines]))
            times.append(
                seconds(lambda rows=rows, design=design: tg.compare_groups(rows, design), budget=3)
            )
    growth("a design of 20,000 files of one name against 2,000", times, "at most 12×")
    tables = [table(rng.normal(size=(count, 16))) for count in (10, 54)]
    times = [seconds(lambda rows=rows: tg.compare_groups(rows), budget=3) for rows in tables]
    growth("54 groups of 16 against 10", times, "at most 40×")


def growth(work, times, target):
    figure = f"{times[1] / times[0]:.1f}× the time ({duration(times[0])}, {duration(times[1])})"
    show(work, figure, target)
