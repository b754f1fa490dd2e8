"""Run descriptors, which may be anyone's code, over images that are made once for all of them."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from texgauge.batch import engine
from texgauge.batch.checkpoint import Checkpoint
from texgauge.calibration.folders import unreadable_error
from texgauge.calibration.samples import Recipe
from texgauge.calibration.tasks import Described, Task, run_task
from texgauge.core import progress, threads
from texgauge.core.checks import one_of
from texgauge.core.types import Array
from texgauge.descriptors.calling import DescriptorError, check_shape, failure, is_built_in
from texgauge.descriptors.function import FunctionDescriptor, Metric
from texgauge.descriptors.protocol import Descriptor
from texgauge.descriptors.registry import as_descriptor, name_of

INPUTS = ("float", "uint8", "lab")


class Describer:
    """Descriptors, the form in which they get their images, and where the work runs.

    `descriptors` is a mapping from labels, or a list, whose repeated names are numbered.
    """

    def __init__(
        self,
        descriptors: Iterable[Any] | Mapping[str, Any],
        *,
        metric: Metric | None = None,
        standardize: bool = False,
        input: str = "float",
        executor: Executor | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        if isinstance(descriptors, str) or not isinstance(descriptors, Iterable):
            raise TypeError(
                f"descriptors={descriptors!r} is not a collection; pass a list or a dict"
            )
        given = list(descriptors.values() if isinstance(descriptors, Mapping) else descriptors)
        found = [as_descriptor(each, metric=metric, standardize=standardize) for each in given]
        if not found:
            raise ValueError("there is no descriptor to calibrate; pass at least one")
        has_function = any(isinstance(each, FunctionDescriptor) for each in found)
        if (metric is not None or standardize) and not has_function:
            raise ValueError(
                "metric and standardize apply to plain functions, and these descriptors have their "
                "own divergence; leave them out"
            )
        names = list(map(str, descriptors)) if isinstance(descriptors, Mapping) else _labels(found)
        self.descriptors = dict(zip(names, found, strict=True))
        # A worker imports these itself, once, so they need not be small or even picklable.
        self._importable = {
            name: each for name, each in zip(names, given, strict=True) if isinstance(each, str)
        }
        self.input = one_of(input, "input", INPUTS)
        self.executor, self.checkpoint = executor, checkpoint

    def signatures(
        self,
        samples: Sequence[Recipe],
        *,
        degradations: Sequence[str] = (),
        seed: int = 0,
        batch: int = 8,
    ) -> dict[str, Array]:
        """For each descriptor, ``[0]`` stacks the samples' signatures, and ``[1 + i]`` those after
        degradation i."""
        tasks = [
            Task(start, tuple(samples[start:stop]), tuple(degradations), seed)
            for start, stop in threads.spans(len(samples), batch)
        ]
        stacks: dict[str, Array] = {}
        unreadable: list[str] = []
        for done, (task, outcome) in enumerate(self._outcomes(tasks), 1):
            unreadable += outcome.unreadable
            for name, part in zip(self.descriptors, outcome.signatures, strict=False):
                shape = (part.shape[0], len(samples), *part.shape[2:])
                if name not in stacks:
                    stacks[name] = np.empty(shape)
                check_shape(name, task.samples[0].name, shape[2:], stacks[name].shape[2:])
                stacks[name][:, task.start : task.start + len(task.samples)] = part
            progress.report(done / len(tasks))
        if unreadable:
            raise unreadable_error(unreadable)
        for name, descriptor in self.descriptors.items():
            if isinstance(descriptor, FunctionDescriptor) and descriptor.standardize:
                stacks[name] = _standardized(stacks[name])
        return stacks

    def divergences(
        self,
        name: str,
        a: Array,
        b: Array,
        a_samples: Sequence[Recipe],
        b_samples: Sequence[Recipe],
    ) -> Array:
        """The checked ``(len(a), len(b))`` divergences of one descriptor."""
        descriptor = self.descriptors[name]

        def compute(rows: Array) -> Array:
            if is_built_in(descriptor, "divergence"):
                return descriptor.divergence(rows, b)
            return np.asarray(descriptor.divergence(rows.copy(), b.copy()), dtype=np.float64)

        try:
            found = compute(a)
        except Exception as error:
            for row, sample in enumerate(a_samples):
                try:
                    compute(a[row : row + 1])
                except Exception as single:
                    raise failure(f"the divergence of {name}", sample.name, single) from single
            raise failure(f"the divergence of {name}", f"{len(a)} images", error) from error
        if found.shape != (len(a), len(b)):
            raise DescriptorError(
                f"the divergence of {name} has shape {found.shape} for stacks of {len(a)} and "
                f"{len(b)} signatures; return {(len(a), len(b))}"
            )
        if np.isnan(found).any():
            row, col = np.argwhere(np.isnan(found))[0]
            raise DescriptorError(
                f"the divergence of {name} is NaN between {a_samples[row].name} and "
                f"{b_samples[col].name}; return a number for every pair"
            )
        return found

    def _outcomes(self, tasks: list[Task]) -> Iterator[tuple[Task, Described]]:
        """Every task with its result: first those that the checkpoint holds, then the others."""
        pending = []
        for task in tasks:
            saved = self.checkpoint and self.checkpoint.get(self._key(task))
            if saved:
                yield task, Described(saved, [])
            else:
                pending.append(task)
        sent: dict[str, Descriptor | str] = dict(self.descriptors)
        if self.executor is not None:
            sent |= self._importable
        work = partial(run_task, sent, self.input)
        with closing(engine.run(work, pending, self.executor, crashed=_crashed)) as finished:
            for task, outcome in finished:
                if self.checkpoint and not outcome.unreadable:
                    self.checkpoint.put(self._key(task), outcome.signatures)
                yield task, outcome

    def _key(self, task: Task) -> str:
        settings = [d if is_built_in(d, "describe") else n for n, d in self.descriptors.items()]
        return hashlib.sha256(ascii((settings, self.input, task)).encode()).hexdigest()


def _labels(descriptors: list[Descriptor]) -> list[str]:
    labels: list[str] = []
    for name in map(name_of, descriptors):
        numbered = (f"{name} ({n})" if n > 1 else name for n in range(1, len(labels) + 2))
        labels.append(next(label for label in numbered if label not in labels))
    return labels


def _crashed(task: Task) -> Described:
    names = "; ".join(sample.name for sample in task.samples[:8])
    raise DescriptorError(f"a worker crashed or ran out of memory on one of these images: {names}")


def _standardized(stacks: Array) -> Array:
    """Scale by the undegraded images. A feature that varies only by rounding is left unscaled."""
    mean, deviation = stacks[0].mean(axis=0), stacks[0].std(axis=0)
    return np.asarray((stacks - mean) / np.where(deviation > 1e-12 * abs(mean), deviation, 1))
