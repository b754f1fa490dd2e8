"""``texgauge features``."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from texgauge import glossary
from texgauge.api import outputs
from texgauge.batch.engine import OnProgress
from texgauge.batch.options import RunOptions
from texgauge.batch.tables import PageRows, TableOutputs, TableRun
from texgauge.core.text import as_flags, first_few
from texgauge.core.types import PathName, Paths, Row, Shape
from texgauge.core.validation import as_flag, as_names, as_range
from texgauge.entropy.templates import spans_slices
from texgauge.feature_table.catalog import DEFAULT_SETS, feature_named
from texgauge.feature_table.job import FeatureJob, FeatureRow
from texgauge.feature_table.regions import FeatureSets
from texgauge.feature_table.stability import FRAGILE, StabilityRow, correlations
from texgauge.io.channels import JOINT, as_channel
from texgauge.io.discovery import find_inputs
from texgauge.io.loader import LoadOptions
from texgauge.io.output import check_apart, check_free
from texgauge.io.tables import write_table

_log = logging.getLogger(__name__)


@glossary.documented(glossary.MEASURING, glossary.IN_REGIONS, glossary.TABULATING)
def feature_files(
    paths: Paths | None = None,
    *,
    output: PathName | None = None,
    sets: str | Iterable[str] = DEFAULT_SETS,
    levels: int | None = None,
    bin_width: float | None = None,
    m: Shape = 2,
    shuffled: bool = False,
    stability: bool = False,
    weights: PathName | None = None,
    channel: str | int | None = None,
    volume: bool = False,
    mask: PathName | None = None,
    masks: PathName | None = None,
    manifest: PathName | None = None,
    encoding: str | None = None,
    labels: bool = False,
    region: str | int | Iterable[str | int] | None = None,
    invert_mask: bool = False,
    resample_mask: bool = False,
    erode: int = 0,
    spacing: float | None = None,
    keep_values: tuple[float, float] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    drop_missing: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    threads: int | None = None,
    on_progress: OnProgress | None = None,
    on_row: Callable[[FeatureRow], object] | None = None,
) -> list[FeatureRow]:
    """The features of each region of many files: what ``texgauge features`` does.

    Parameters
    ----------
    stability : bool
        Also measure each mask eroded, dilated and shifted by two pixels, and write each column's
        intraclass correlation beside `output`: to ``t.stability.csv`` for ``t.csv``.
    channel : str or int
        As for `read_image`. By default every channel of a file, and a photograph's gray. Several
        channels stand side by side, in columns that end in their names.

    Returns
    -------
    list of FeatureRow
        A row for each file, page or volume, and region, in the order of the files. An empty cell is
        `None`, and ``message`` says why. A file that cannot be measured gets a row with the cause.

    Raises
    ------
    ValueError
        If a setting is wrong, no image is found, or a run cannot be resumed.
    FileExistsError
        If an output exists, and neither `overwrite` nor `resume` is set.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> np.save("flat.npy", np.full((8, 8), 5))
    >>> (row,) = tg.feature_files("flat.npy", sets="shape,intensity")
    >>> row["shape_area"], row["intensity_mean"]
    (64.0, 5.0)
    """
    running = RunOptions(
        overwrite=overwrite,
        resume=resume,
        drop_missing=drop_missing,
        jobs=jobs,
        scheduler=scheduler,
        executor=executor,
        threads=threads,
        on_progress=on_progress,
    )
    if (channel := as_channel(channel)) == JOINT:
        raise ValueError("features are of single channels; use channel=each, or name one")
    kept = None if keep_values is None else as_range(keep_values, "keep_values")
    floor = None if kept is None else float(kept[0])
    chosen = FeatureSets.of(sets, levels, bin_width, m, volume, shuffled, weights, floor)
    loading = LoadOptions(
        channel=channel,
        volume=chosen.volume,
        spacing=spacing,
        labels=labels,
        region=as_names(region),
        invert_mask=invert_mask,
        resample_mask=resample_mask,
        erode=erode,
        keep_values=kept,
        cubic=spans_slices(chosen.m),
        side_by_side=True,
    )
    binning = {"bin_width": chosen.bin_width} if bin_width else {"levels": chosen.levels}
    given = {"volume": chosen.volume, "erode": erode, "keep_values": kept}
    flags = binning | {"m": chosen.m[not chosen.volume :]} | {k: v for k, v in given.items() if v}
    job = FeatureJob(
        features=chosen,
        stability=as_flag(stability, "stability"),
        flags=as_flags(flags),
        loading=loading,
        mask=mask,
        masks=masks,
        manifest=manifest,
    )
    inputs = find_inputs(
        paths, mask=mask, masks=masks, manifest=manifest, encoding=encoding, volume=chosen.volume
    )
    job, files = job.for_entries(inputs.entries), TableOutputs(table=output)
    files.check(job, inputs, running)
    beside = None
    if stability:
        if output is None:
            raise ValueError("stability writes a table beside the output; name that with -o")
        beside = Path(output).with_suffix(f".stability{Path(output).suffix}")
        check_apart([beside], inputs.files())
        check_free(beside, overwrite=overwrite or resume)
    outputs.log_passed_over(inputs)

    seen: dict[str, None] = {}
    sums: list[Row] = []

    def on_page(page: PageRows) -> None:
        sums.extend(page.details or ())
        for row in page.rows:
            seen.update(dict.fromkeys(row.keys() - seen.keys()))

    with running.runner() as runner:
        rows = TableRun(job, inputs.entries, files, running).rows(runner, on_row, on_page)
    columns = job.with_columns(seen)
    if beside:
        tested = [name for name in columns if (f := feature_named(name)) and not f[0].is_position]
        _write_stability(beside, correlations(tested, sums), overwrite)
    blank: Any = dict.fromkeys(columns)
    return [blank | row for row in rows]


def _write_stability(path: Path, rows: list[StabilityRow], overwrite: bool) -> None:
    write_table(path, rows, overwrite=overwrite, keep_other=True)
    known = sorted((row["icc"], row["column"]) for row in rows if row["icc"] is not None)
    fragile = [column for icc, column in known if icc < FRAGILE]
    text = (
        f"{len(fragile):,} of {len(known):,} columns have an intraclass correlation under {FRAGILE}"
    )
    _log.info(f"Wrote {path}. {text}{': ' * bool(fragile)}{first_few(fragile, 5)}.")
