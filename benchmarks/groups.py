"""How often `compare_groups` errs, and how its time grows."""

import tempfile
from pathlib import Path

import numpy as np

import texgauge as tg
from benchmarks.timing import duration, seconds, show

TRIALS = 2000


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


def run():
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
