"""Measure good images on the batch engine, so that an interrupted run can be resumed."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from texgauge.batch import engine
from texgauge.batch.checkpoint import Checkpoint
from texgauge.core.types import Array
from texgauge.inspection.framing.surface import Framing
from texgauge.inspection.learning import GoodImage, Mapper
from texgauge.inspection.photos import Observation
from texgauge.io.recent import stamp
from texgauge.io.source import is_path


def engine_mapper(framing: Framing, checkpoint: Checkpoint | None, **running: Any) -> Mapper:
    """For `learn_items`; `running` are the options of `engine.run`.

    What is measured of a file goes into `checkpoint`, and is used again if neither the file nor
    the framing has changed.
    """
    framed = hashlib.sha256(repr(framing).encode())

    def key(item: Any) -> str | None:
        if not (isinstance(item, GoodImage) and is_path(item.image)):
            return None
        if not (item.mask is None or is_path(item.mask)) or item.mask_problem:
            return None
        digest = framed.copy()
        for path in map(os.fspath, filter(is_path, (item.image, item.mask))):
            digest.update(ascii((path, stamp(path))).encode())
        return digest.hexdigest()[:32]

    def mapped(task: Callable[[Any], Any], work: Sequence[Any], crashed: Any) -> list[Any]:
        keys = {id(item): name for item in work if checkpoint and (name := key(item))}
        results = {
            i: _unpacked(kept)
            for i, k in keys.items()
            if checkpoint and (kept := checkpoint.get(k))
        }
        waiting = [item for item in work if id(item) not in results]
        with closing(engine.run(task, waiting, crashed=crashed, **running)) as finished:
            for item, result in finished:
                results[id(item)] = result
                whole = all(isinstance(page, Observation) for page in result)
                if checkpoint and id(item) in keys and whole:
                    checkpoint.put(keys[id(item)], _packed(result))
        return [results[id(item)] for item in work]

    return mapped


def _packed(samples: Sequence[Observation]) -> list[Array]:
    features, peaks, facts, sides = zip(*samples, strict=True)
    return [np.array(part) for part in (features, peaks, [*map(json.dumps, facts)], sides)]


def _unpacked(arrays: Sequence[Array]) -> list[Observation]:
    features, peaks, facts, sides = arrays
    return list(map(Observation, features, peaks, map(json.loads, facts), sides.tolist()))
