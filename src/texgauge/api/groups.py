"""``texgauge groups``."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from texgauge import glossary
from texgauge.api import outputs
from texgauge.batch.tables import require_finished
from texgauge.core.types import PathName, Paths, Row, is_path
from texgauge.core.validation import as_names
from texgauge.groups.comparison import compare_table
from texgauge.groups.results import GroupComparison
from texgauge.io.output import check_apart, check_free
from texgauge.io.tables import write_table


@glossary.documented()
def compare_groups(
    table: PathName | Iterable[Row],
    design: PathName | None = None,
    *,
    columns: str | Iterable[str] | None = None,
    covariates: str | Iterable[str] | None = None,
    level: float = 0.05,
    paired: bool = False,
    per_region: bool | None = None,
    encoding: str | None = None,
    output: Paths | None = None,
    write_design: PathName | None = None,
    overwrite: bool = False,
) -> GroupComparison:
    """Do the groups in a table differ, and is the comparison fair?

    This is what ``texgauge groups`` does. Values are averaged within subjects. The p-value is the
    larger of a t test's and a permutation test's. Entropies are corrected by Holm's method, and a
    table of features by Benjamini and Hochberg's.

    Parameters
    ----------
    table : path or list of dict
        A table of entropies, or one of features with a row for each file or region: ours,
        CellProfiler's or pyradiomics'. Or the rows of `measure_files` or `feature_files`.
    design : path
        A table of ``file``, ``subject`` and ``group``, and perhaps ``channel``. By default the
        rows' own ``subject`` and ``group`` serve, and without those the folders are the groups.
    columns : str or list of str
        The features to compare, such as ``"glcm_*,shape_area"``. One that begins with ``!`` is left
        out. By default all but positions and bookkeeping.
    covariates : str or list of str
        Columns of the design or the table to adjust for, such as ``"age,batch"``. ``"size"`` is the
        size of the regions.
    level : float
        For entropies, the chance of calling anything different when nothing is. For features, the
        expected share of false findings among all findings.
    paired : bool
        Every subject is in each group.
    per_region : bool
        By default named structures are tested apart, and numbered regions are averaged, class by
        class. `True` tests every region on its own, and `False` averages them all.
    output : path or list of path
        A page (``.html``), a figure (``.svg``, ``.pdf``, ``.png``) or a table of the tests.
    write_design : path
        A CSV file to write the design to, so that it can be checked, filled in and given back.

    Returns
    -------
    GroupComparison
        A verdict for each outcome and pair of groups.

    Raises
    ------
    ValueError
        If there is only one group, the table mixes settings, its run has not finished, the
        design does not fit it, or a file's pages may be either markers or slices.
    FileExistsError
        If `output` or `write_design` exists.

    Examples
    --------
    >>> import texgauge as tg
    >>> rows = [
    ...     {"file": f"{group}/{n}.png", "measure": "sample", "value": mean + n / 100}
    ...     for group, mean in {"control": 1.0, "treated": 1.5}.items()
    ...     for n in range(6)
    ... ]
    >>> tg.compare_groups(rows).tests[0]["verdict"]
    'different'
    """
    files, inputs = outputs.listed(output), [*filter(is_path, (table, design))]
    outputs.check(files, [], overwrite)
    check_free(write_design, overwrite=overwrite)
    check_apart([*files, write_design], inputs)
    if is_path(table):
        require_finished(table)
    chosen, adjusted = _names(columns), _names(covariates)
    comparison = compare_table(table, design, chosen, adjusted, level, paired, per_region, encoding)
    if write_design:
        write_table(write_design, comparison.design, overwrite=overwrite)
    if files:
        from texgauge.report.groups import groups_figure, groups_page

        page, figure = partial(groups_page, comparison), partial(groups_figure, comparison)
        outputs.write(files, comparison.tests, page, figure, overwrite)
    return comparison


def _names(names: str | Iterable[str] | None) -> list[str]:
    return [*filter(None, as_names(names.split(",") if isinstance(names, str) else names))]
