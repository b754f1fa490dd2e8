"""``texgauge groups``."""

from collections.abc import Iterable

from texgauge.core.types import PathName, Row
from texgauge.groups.comparison import GroupComparison, compare_table
from texgauge.io.output import check_apart, check_page, write_text
from texgauge.io.source import is_path


def compare_groups(
    table: PathName | Iterable[Row],
    design: PathName | None = None,
    *,
    level: float = 0.05,
    paired: bool = False,
    per_region: bool = False,
    encoding: str | None = None,
    output: PathName | None = None,
    overwrite: bool = False,
) -> GroupComparison:
    """Do the groups in an entropy table differ, and is the comparison fair?

    `table` is a file from ``texgauge entropy`` or the rows of `measure_files`. Groups are its
    folders, unless `design` names a table of file, subject and group. Values are averaged within
    subjects. `level` is the chance of calling anything different when nothing is. `paired` says
    that every subject is in each group, and `per_region` tests each label on its own. `encoding`
    is that of the design or, without one, of the table. `output` names a page to write.
    """
    check_page(output, overwrite=overwrite)
    check_apart([output], filter(is_path, (table, design)))
    comparison = compare_table(table, design, level, paired, per_region, encoding)
    if output:
        from texgauge.report.groups import groups_page

        write_text(output, groups_page(comparison), overwrite=overwrite)
    return comparison
