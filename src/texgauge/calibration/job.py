"""The job of a calibration: make or load each image once, and call every descriptor on it.

A descriptor may be anyone's code. So all that it returns is checked, and errors name the image.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from texgauge.batch.engine import Job, Runner, pack_arrays, unpack_arrays
from texgauge.batch.journal import Journal
from texgauge.calibration.degradations import DEGRADATIONS
from texgauge.calibration.samples import DEGRADATION, Sample, unreadable_error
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
    descriptor_error,
    divergence_within,
    is_built_in,
    load_descriptor,
    name_of,
    signature_of,
)

#: The forms in which a user's descriptor can receive its images.
INPUTS = ("float", "uint8", "lab")


class Batch(NamedTuple):
    """Consecutive samples, of which the first has the index `start` in its collection."""

    start: int
    samples: tuple[Sample, ...]


class BatchResult(NamedTuple):
    #: For each descriptor, ``(1 + degradations, samples, ...)``. It is empty if there are `errors`.
    signatures: list[Array]
    #: A message for each sample that could not be read.
    errors: list[str]


@dataclass(frozen=True)
class DescribeJob(Job[Batch, BatchResult]):
    """Describes the samples of a batch as they are, and after each degradation."""

    #: A descriptor that is given by its name is imported by the worker.
    descriptors: Mapping[str, Descriptor | str]
    #: The built-in descriptors with their settings, and the names of the others, for the journal.
    identity: str
    input: str
    degradations: tuple[str, ...]
    seed: int

    def __call__(self, batch: Batch) -> BatchResult:
        descriptors = {name: load_descriptor(given) for name, given in self.descriptors.items()}
        signatures: dict[str, list[Array]] = {name: [] for name in descriptors}
        errors = []
        with progress.listening(None):
            for index, sample in enumerate(batch.samples, batch.start):
                try:
                    original = self._as_captured(sample.load())
                except (OSError, ValueError) as error:
                    names_the_file = isinstance(error, OSError | UnreadableError)
                    errors.append(str(error) if names_the_file else f"{sample.name}: {error}")
                    continue
                for label, image in self._versions(original, sample.name, index):
                    for name, stack in signatures.items():
                        signature = signature_of(name, descriptors[name], image, label, self.input)
                        stack.append(signature)
                        check_shape(name, label, signature.shape, stack[0].shape)
                    image.clear_cache()
        if errors:
            return BatchResult([], errors)
        shape = (len(batch.samples), 1 + len(self.degradations))
        stacks = [np.reshape(stack, (*shape, *stack[0].shape)) for stack in signatures.values()]
        return BatchResult([stack.swapaxes(0, 1) for stack in stacks], [])

    def crashed(self, batch: Batch) -> BatchResult:
        names = "; ".join(sample.name for sample in batch.samples[:8])
        raise DescriptorError(
            "a worker crashed or ran out of memory; use fewer --jobs, or check these images: "
            f"{names}"
        )

    def key(self, batch: Batch) -> str:
        return ascii((self.identity, self.input, self.degradations, self.seed, batch))

    def encode(self, result: BatchResult) -> bytes | None:
        return None if result.errors else pack_arrays(result.signatures)

    def decode(self, data: bytes) -> BatchResult:
        return BatchResult(unpack_arrays(data), [])

    def _versions(
        self, original: ColorImage, name: str, index: int
    ) -> Iterable[tuple[str, ColorImage]]:
        """Yield the image and then its degraded copies, each with its name for errors."""
        yield name, original
        if self.degradations:
            generator = np.random.default_rng((self.seed, DEGRADATION, 0, index))
            for degradation in self.degradations:
                pixels = DEGRADATIONS[degradation](original.srgb(), generator)
                yield f"{name} after {degradation}", self._as_captured(pixels)

    def _as_captured(self, pixels: Array) -> ColorImage:
        """Return the image as a camera would give it: inside the gamut, and in 8 bits if asked."""
        image = ColorImage(pixels)
        is_float, wants_bytes = image.pixels.dtype.kind == "f", self.input == "uint8"
        if image.pixels.dtype == np.uint8 or not (is_float or wants_bytes):
            return image
        clipped = np.clip(image.pixels if is_float else image.srgb(), 0, 1)
        if wants_bytes:
            clipped = quantize(np.nan_to_num(clipped))
        return ColorImage(clipped, image.inside)


class Describer:
    """Computes the signatures and divergences of several descriptors, here or on an executor.

    `descriptors` is a mapping from names, or a list, in which repeated names are numbered.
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
        loaded = [as_descriptor(item, metric=metric, standardize=standardize) for item in given]
        if not loaded:
            raise ValueError("there is no descriptor to calibrate; pass at least one")
        has_function = any(isinstance(descriptor, FunctionDescriptor) for descriptor in loaded)
        if (metric is not None or standardize) and not has_function:
            raise ValueError(
                "metric and standardize apply to plain functions, and these descriptors have their "
                "own divergence; leave them out"
            )
        if isinstance(descriptors, Mapping):
            names = list(map(str, descriptors))
        else:
            names = _unique_names(loaded)
        self.descriptors = dict(zip(names, loaded, strict=True))
        # A worker imports these itself, once, so they need not be small or even picklable.
        self._importable = {
            name: item for name, item in zip(names, given, strict=True) if isinstance(item, str)
        }
        self.input = one_of(input, "input", INPUTS)
        #: Each descriptor's divergence within the images that it described last.
        self._divergences: dict[str, Callable[[Array, Array], Array]] = {}
        self.runner = Runner(executor, journal=journal)

    def signatures(
        self,
        samples: Sequence[Sample],
        *,
        degradations: Sequence[str] = (),
        seed: int = 0,
        batch: int = 8,
    ) -> dict[str, Array]:
        """Return an array ``(1 + degradations, samples, ...)`` for each descriptor.

        Its first plane is of the images as they are. `batch` samples go to a worker together.
        """
        job = self._job(tuple(degradations), seed)
        spans = parallel.spans(len(samples), batch)
        batches = [Batch(start, tuple(samples[start:stop])) for start, stop in spans]
        stacks: dict[str, Array] = {}
        errors: list[str] = []
        with closing(self.runner.results(job, batches)) as results:
            for done, (index, result) in enumerate(results, 1):
                errors += result.errors
                start = batches[index].start
                for name, part in zip(self.descriptors, result.signatures, strict=False):
                    if name not in stacks:
                        stacks[name] = np.empty((len(part), len(samples), *part.shape[2:]))
                    check_shape(name, samples[start].name, part.shape[2:], stacks[name].shape[2:])
                    stacks[name][:, start : start + part.shape[1]] = part
                progress.report(done / len(batches))
        if errors:
            raise unreadable_error(errors)
        for name, descriptor in self.descriptors.items():
            if isinstance(descriptor, FunctionDescriptor) and descriptor.standardize:
                stacks[name] = _standardized(stacks[name])
            self._divergences[name] = divergence_within(descriptor, stacks[name][0])
        return stacks

    def divergences(
        self,
        name: str,
        a: Array,
        b: Array,
        a_samples: Sequence[Sample],
        b_samples: Sequence[Sample],
    ) -> Array:
        """Return one descriptor's checked divergences, as ``(len(a), len(b))``."""
        descriptor = self.descriptors[name]

        def compute(rows: Array) -> Array:
            if is_built_in(descriptor, "divergence"):
                return self._divergences.get(name, descriptor.divergence)(rows, b)
            return np.asarray(descriptor.divergence(rows.copy(), b.copy()), dtype=np.float64)

        try:
            matrix = compute(a)
        except Exception as error:
            for row, sample in enumerate(a_samples):  # Find the image that it fails on.
                try:
                    compute(a[row : row + 1])
                except Exception as cause:
                    raise descriptor_error(
                        f"the divergence of {name}", sample.name, cause
                    ) from cause
            raise descriptor_error(
                f"the divergence of {name}", f"{len(a)} images", error
            ) from error
        if matrix.shape != (len(a), len(b)):
            raise DescriptorError(
                f"the divergence of {name} has shape {matrix.shape} for stacks of {len(a)} and "
                f"{len(b)} signatures; return {(len(a), len(b))}"
            )
        if np.isnan(matrix).any():
            row, col = np.argwhere(np.isnan(matrix))[0]
            raise DescriptorError(
                f"the divergence of {name} is NaN between {a_samples[row].name} and "
                f"{b_samples[col].name}; return a number for every pair"
            )
        return matrix

    def _job(self, degradations: tuple[str, ...], seed: int) -> DescribeJob:
        sent: dict[str, Descriptor | str] = dict(self.descriptors)
        if self.runner.executor is not None:
            sent |= self._importable
        identity = [
            descriptor if is_built_in(descriptor, "describe") else name
            for name, descriptor in self.descriptors.items()
        ]
        return DescribeJob(sent, ascii(identity), self.input, degradations, seed)


def _unique_names(descriptors: list[Descriptor]) -> list[str]:
    """Return the descriptors' names, where a repeated one becomes ``name (2)`` and so on."""
    names: list[str] = []
    for name in map(name_of, descriptors):
        unique, number = name, 1
        while unique in names:
            number += 1
            unique = f"{name} ({number})"
        names.append(unique)
    return names


def _standardized(stacks: Array) -> Array:
    """Scale by the undegraded images. A feature that varies only by rounding is left unscaled."""
    mean, deviation = stacks[0].mean(axis=0), stacks[0].std(axis=0)
    return np.asarray((stacks - mean) / np.where(deviation > 1e-12 * abs(mean), deviation, 1))
