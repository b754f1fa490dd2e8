"""Learn from many files on workers, so that an interrupted run can be resumed."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from texgauge.batch import engine
from texgauge.batch.checkpoint import Checkpoint
from texgauge.core.types import Array, PathName
from texgauge.inspection.framing.surface import Framing
from texgauge.inspection.learning import GoodImage, learn_items
from texgauge.inspection.photos import Observation
from texgauge.inspection.reference import Reference
from texgauge.io.finding import Entry
from texgauge.io.recent import stamp
from texgauge.io.tables.listing import folded, read_listing

_SYNONYMS = dict.fromkeys(
    ("part", "part_id", "part_no", "serial", "tile", "sample", "groups"), "group"
)


def learn_on_workers(
    items: Sequence[GoodImage],
    framing: Framing,
    false_reject: float,
    folder: PathName,
    resume: bool,
    **running: Any,
) -> Reference:
    """`learn_items` for files; `running` are the options of `engine.run`.

    What is measured stays in `folder` until the run ends, for `resume` to use if neither the file
    nor the framing has changed.
    """
    framed = hashlib.sha256(repr(framing).encode())

    def key(item: GoodImage) -> str:
        digest = framed.copy()
        for path in map(str, filter(None, (item.image, item.mask))):
            digest.update(ascii((path, stamp(path))).encode())
        return digest.hexdigest()[:32]

    def mapped(task: Callable[[Any], Any], work: Sequence[Any], crashed: Any) -> list[Any]:
        keys = {id(item): key(item) for item in work if isinstance(item, GoodImage)}
        results = {i: _unpacked(kept) for i, k in keys.items() if (kept := checkpoint.get(k))}
        waiting = [item for item in work if id(item) not in results]
        with closing(engine.run(task, waiting, crashed=crashed, **running)) as finished:
            for item, result in finished:
                results[id(item)] = result
                if id(item) in keys and all(isinstance(page, Observation) for page in result):
                    checkpoint.put(keys[id(item)], _packed(result))
        return [results[id(item)] for item in work]

    with Checkpoint(folder, {}, resume=resume, overwrite=not resume) as checkpoint:
        try:
            return learn_items(items, framing, false_reject, mapped)
        except ValueError as error:  # such as too few images, which leaves nothing to resume
            refusal = error
    raise refusal


def _packed(samples: Sequence[Observation]) -> list[Array]:
    features, peaks, facts, sides = zip(*samples, strict=True)
    return [np.array(part) for part in (features, peaks, [*map(json.dumps, facts)], sides)]


def _unpacked(arrays: Sequence[Array]) -> list[Observation]:
    features, peaks, facts, sides = arrays
    return list(map(Observation, features, peaks, map(json.loads, facts), sides.tolist()))


def parts_from_table(path: PathName, entries: Sequence[Entry]) -> list[str]:
    """The part that each image shows, from a table with the columns ``file`` and ``group``.

    A file may be named by any end of its path that is unambiguous. Other files may be listed too.
    """
    parts: dict[str, str] = {}
    for row in read_listing(path, (entry.path for entry in entries), _SYNONYMS):
        if row.file and parts.setdefault(row.file, part := folded(row.filled("group"))) != part:
            raise ValueError(f"{row.where} is listed before with another group; keep one")
    if missing := [entry.name for entry in entries if entry.path not in parts]:
        raise ValueError(
            f"{len(missing):,} image(s) are not in {path}, such as {missing[0]}; add a row for each"
        )
    return [parts[entry.path] for entry in entries]
