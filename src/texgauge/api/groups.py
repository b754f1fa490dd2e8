"""``texgauge groups``."""

from __future__ import annotations

from collections.abc import Iterable

from texgauge import glossary
from texgauge.batch.tables import require_finished
from texgauge.core.types import PathName, Row, is_path
from texgauge.groups.comparison import GroupComparison, compare_table
from texgauge.io.output import check_apart, check_free, check_page, write_text
from texgauge.io.tables import write_table


@glossary.documented()
def compare_groups(
    table: PathName | Iterable[Row],
    design: PathName | None = None,
    *,
    level: float = 0.05,
    paired: bool = False,
    per_region: bool | None = None,
    encoding: str | None = None,
    output: PathName | None = None,
    write_design: PathName | None = None,
    overwrite: bool = False,
) -> GroupComparison:
    """Do the groups in an entropy table differ, and is the comparison fair?

    This is what ``texgauge groups`` does. Values are averaged within subjects. The p-value is the
    larger of a t test's and a permutation test's, corrected by Holm's method.

    Parameters
    ----------
    table : path or list of dict
        A table from ``texgauge entropy``, or the rows of `measure_files`.
    design : path
        A table of ``file``, ``subject`` and ``group``, and perhaps ``channel``. By default the
        rows' own ``subject`` and ``group`` serve, and without those the folders are the groups.
    level : float
        The chance of calling anything different when nothing is, between 0 and 1.
    paired : bool
        Every subject is in each group.
    per_region : bool
        By default named structures are tested apart, and numbered regions are averaged, class by
        class. `True` tests every region on its own, and `False` averages them all.
    output : path
        An HTML page to write.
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
    check_page(output, overwrite=overwrite)
    check_free(write_design, overwrite=overwrite)
    check_apart([output, write_design], filter(is_path, (table, design)))
    if is_path(table):
        require_finished(table)
    comparison = compare_table(table, design, level, paired, per_region, encoding)
    if write_design:
        write_table(write_design, comparison.design, overwrite=overwrite)
    if output:
        from texgauge.report.groups import groups_page

        write_text(output, groups_page(comparison), overwrite=overwrite)
    return comparison
