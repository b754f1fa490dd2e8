"""A table of images and their masks."""

import os

from texgauge.core.types import PathName
from texgauge.io.finding import Entry
from texgauge.io.tables.listing import FILE_SYNONYMS, is_blank
from texgauge.io.tables.sheets import read_sheet

_SYNONYMS = FILE_SYNONYMS | dict.fromkeys(
    ("masks", "mask_file", "mask_path", "mask_name", "segmentation"), "mask"
)


def read_manifest(path: PathName, encoding: str | None = None) -> list[Entry]:
    """The rows of a table with the columns ``file`` and ``mask``, whose paths start from it.

    An image may be listed with several masks.
    """
    folder = os.path.dirname(path)

    def located(cell: str) -> str:
        typed = os.path.join(folder, cell)
        return os.path.normpath(typed if os.path.lexists(typed) else typed.replace("\\", "/"))

    entries = []
    for line, cells in read_sheet(path, ("file", "mask"), _SYNONYMS, encoding):
        if is_blank(cells["file"]):
            raise ValueError(f"{path}, line {line}: it names no file; fill it in, or drop the row")
        name = located(cells["file"])
        entry = Entry(name, os.path.abspath(name), os.path.basename(name))
        if is_blank(cells["mask"]):
            entries.append(entry._replace(mask_problem=f"{path}, line {line}: it names no mask"))
        else:
            entries.append(entry._replace(mask=os.path.abspath(located(cells["mask"]))))
    if not entries:
        raise ValueError(f"{path} lists no images")
    return list(dict.fromkeys(entries))
