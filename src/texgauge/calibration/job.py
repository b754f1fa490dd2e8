"""One piece of a calibration's work: make a few images, and call each descriptor with care.

Run descriptors, which may be anyone's code, over images that are made once for all of them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from texgauge.batch.engine import Job, Runner, pack_arrays, unpack_arrays
from texgauge.batch.journal import Journal
from texgauge.calibration.degradations import DEGRADATIONS
from texgauge.calibration.samples import DEGRADATION, Recipe, unreadable_error
from texgauge.core import parallel, progress
from texgauge.core.color import ColorImage, quantize
from texgauge.core.errors import UnreadableError
from texgauge.core.types import Array
from texgauge.core.validation import one_of
from texgauge.descriptors.protocol import Descriptor
from texgauge.descriptors.registry import (
    DescriptorError,
    FunctionDescriptor,
    Metric,
    as_descriptor,
    check_shape,
    failure,
    is_built_in,
    name_of,
    resolved,
    signature_of,
)


@dataclass(frozen=True)
class Task:
    """Samples from place `start` of a run, to describe as they are and after each degradation."""

    start: int
    samples: tuple[Recipe, ...]
    degradations: tuple[str, ...]
    seed: int


@dataclass(frozen=True)
class Described:
    """A task's result."""

    #: Per descriptor, ``(1 + degradations, samples, ...)``; none if a sample was unreadable.
    signatures: list[Array]
    unreadable: list[str]


def run_task(sent: Mapping[str, Descriptor | str], form: str, task: Task) -> Described:
    """Describe a task's images, given in `form`; a descriptor sent by name is imported here."""
    descriptors = {name: resolved(d) for name, d in sent.items()}
    found: dict[str, list[Array]] = {name: [] for name in descriptors}
    unreadable = []
    with progress.listening(None):
        for index, sample in enumerate(task.samples, task.start):
            try:
                original = _as_captured(sample.load(), form)
            except (OSError, ValueError) as error:
                named = isinstance(error, OSError | UnreadableError)
                unreadable.append(str(error) if named else f"{sample.name}: {error}")
                continue
            generator = np.random.default_rng((task.seed, DEGRADATION, 0, index))
            for change in (None, *task.degradations):
                image, label = original, sample.name
                if change:
                    image = _as_captured(DEGRADATIONS[change](original.srgb(), generator), form)
                    label += f" after {change}"
                for name, descriptor in descriptors.items():
                    found[name].append(signature_of(name, descriptor, image, label, form))
                    check_shape(name, label, found[name][-1].shape, found[name][0].shape)
                image.forget()
    if unreadable:
        return Described([], unreadable)
    layout = (len(task.samples), 1 + len(task.degradations))
    stacks = [np.reshape(rows, (*layout, *rows[0].shape)) for rows in found.values()]
    return Described([stack.swapaxes(0, 1) for stack in stacks], [])


def _as_captured(pixels: Array, form: str) -> ColorImage:
    """The image as a camera would give it: inside the gamut, and in 8 bits if asked."""
    image = ColorImage(pixels)
    if image.pixels.dtype == np.uint8 or (image.pixels.dtype.kind != "f" and form != "uint8"):
        return image
    clipped = np.clip(image.pixels if image.pixels.dtype.kind == "f" else image.srgb(), 0, 1)
    return ColorImage(
        quantize(np.nan_to_num(clipped)) if form == "uint8" else clipped, image.inside
    )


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
        journal: Journal | None = None,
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
        self.runner = Runner(executor, journal=journal)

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
            for start, stop in parallel.spans(len(samples), batch)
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
        sent: dict[str, Descriptor | str] = dict(self.descriptors)
        if self.runner.executor is not None:
            sent |= self._importable
        settings = [d if is_built_in(d, "describe") else n for n, d in self.descriptors.items()]
        job = _DescribeJob(sent, self.input, ascii(settings))
        with closing(self.runner.results(job, tasks)) as finished:
            yield from ((tasks[index], outcome) for index, outcome in finished)


@dataclass(frozen=True)
class _DescribeJob(Job[Task, Described]):
    descriptors: Mapping[str, Descriptor | str]
    form: str
    #: The built-in descriptors with their settings, and the names of the others.
    identity: str

    def __call__(self, task: Task) -> Described:
        return run_task(self.descriptors, self.form, task)

    def crashed(self, task: Task) -> Described:
        return _crashed(task)

    def key(self, task: Task) -> str:
        return ascii((self.identity, self.form, task))

    def encode(self, result: Described) -> bytes | None:
        return None if result.unreadable else pack_arrays(result.signatures)

    def decode(self, data: bytes) -> Described:
        return Described(unpack_arrays(data), [])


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
