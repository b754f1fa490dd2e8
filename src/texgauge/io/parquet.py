"""Tables in Apache Parquet, through pyarrow, which is an extra."""

import importlib.util
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from texgauge.core.text import as_read_back, needs_extra
from texgauge.core.types import PathName

#: This many rows are held in memory at once.
_BATCH = 4096


def is_parquet(path: PathName) -> bool:
    """Return whether a table is named as Parquet. Raise if so and pyarrow is missing."""
    named = Path(path).suffix.lower() == ".parquet"
    if named and not importlib.util.find_spec("pyarrow"):
        raise ValueError(needs_extra("Parquet needs", "parquet"))
    return named


def write_parquet(
    path: Path, columns: Mapping[str, type], rows: Iterable[Mapping[str, Any]]
) -> None:
    """Write rows. An empty cell or NaN is null, and a column of any other type is text."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    def arrow_type(kind: type) -> Any:
        types = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
        return next((own for plain, own in types.items() if issubclass(kind, plain)), pa.string())

    def array(batch: list[Mapping[str, Any]], field: Any) -> Any:
        cells = [row.get(field.name) for row in batch]
        if field.type == pa.string():
            cells = [None if cell is None else as_read_back(str(cell)) for cell in cells]
        return pa.array(cells, from_pandas=True).cast(field.type)

    schema = pa.schema([(name, arrow_type(kind)) for name, kind in columns.items()])
    waiting = iter(rows)
    with path.open("wb") as file, ParquetWriter(file, schema) as writer:
        while batch := list(islice(waiting, _BATCH)):
            writer.write_table(pa.table([array(batch, field) for field in schema], schema=schema))


def read_parquet(path: Path) -> Iterator[list[Any]]:
    """Yield the names of the columns, and then the cells of each row."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        with path.open("rb") as stream:
            file = ParquetFile(stream)
            yield list(file.schema_arrow.names)
            for batch in file.iter_batches(_BATCH):
                yield from map(list, zip(*(column.to_pylist() for column in batch), strict=True))
    except pa.ArrowException as error:
        raise ValueError(f"cannot read the table {path}: {error}") from None
