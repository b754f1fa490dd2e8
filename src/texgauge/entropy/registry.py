"""The measures by name. The library, the command line and the table's columns all read this."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import Field, fields
from typing import Any

from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.validation import as_flag, one_of
from texgauge.entropy.base import Measure
from texgauge.entropy.distribution.measure import Distribution
from texgauge.entropy.espinosa import Espinosa
from texgauge.entropy.fuzzy import Fuzzy
from texgauge.entropy.patterns import Dispersion, Permutation
from texgauge.entropy.result import Result
from texgauge.entropy.sample.measure import Sample

MEASURES: dict[str, type[Measure]] = {
    "distribution": Distribution,
    "sample": Sample,
    "fuzzy": Fuzzy,
    "dispersion": Dispersion,
    "permutation": Permutation,
    "espinosa": Espinosa,
}


def configured(name: str, **options: Any) -> Measure:
    """Return the named measure with checked settings."""
    return MEASURES[one_of(name, "measure", MEASURES)].with_options(**options)


@glossary.documented(glossary.MEASURING)
def measure(
    image: ArrayLike,
    measure: str = "distribution",
    *,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    shuffled: bool = False,
    threads: int | None = None,
    executor: Any = None,
    **options: Any,
) -> Result:
    """An entropy by name, with its status, error bound and counts. It never warns.

    Parameters
    ----------
    executor : concurrent.futures.Executor or distributed.Client
        Splits the pairs of this one image among its workers. It never changes the result.

    Returns
    -------
    Result
        Its ``value`` is NaN unless the ``status`` is ``"ok"`` or ``"estimated"``.

    Raises
    ------
    ValueError
        If a setting is out of range, the shapes of image, mask and `m` do not agree, or the region
        holds infinity.
    TypeError
        If the image is not real numbers, or a setting has the wrong type.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> result = tg.measure(grass()[:100, :100])
    >>> result.status, result.windows, round(result.dequantized, 6)
    ('ok', 9801, 0.908863)
    >>> tg.measure(grass()[:20, :20], "sample", r=0.01).status
    'undefined'
    """
    return configured(measure, **options).of_image(
        image,
        mask,
        threads,
        executor,
        channel_axis=channel_axis,
        shuffled=as_flag(shuffled, "shuffled"),
    )


def all_options() -> dict[str, dict[str, Field[Any]]]:
    """Return every setting, with its declaration in each measure that has it."""
    options: dict[str, dict[str, Field[Any]]] = {}
    for name, kind in MEASURES.items():
        for setting in fields(kind):
            options.setdefault(setting.name, {})[name] = setting
    return options


def option_kinds() -> dict[str, type]:
    """Return the type of each setting; `tuple` stands for several numbers."""
    declared = (setting for kind in MEASURES.values() for setting in fields(kind))
    return {setting.name: setting.metadata["kind"] for setting in declared}


def configured_all(names: str | Iterable[str], options: Mapping[str, Any]) -> dict[str, Measure]:
    """Return several measures, each with those of the `options` that it has.

    `names` is a list, a comma-separated string, or ``"all"``.
    """
    listed = names.replace(",", " ").lower().split() if isinstance(names, str) else list(names)
    listed = list(MEASURES) if listed == ["all"] else listed
    chosen = [one_of(name, "measure", MEASURES) for name in listed or [""]]
    owners = all_options()
    for option in options:
        if not owners[one_of(option, "option", owners)].keys() & chosen:
            raise ValueError(
                f"{option} is a setting of {' and '.join(owners[option])} entropy; "
                "add that measure, or leave the setting out"
            )
    return {
        name: configured(name, **{key: options[key] for key in options if name in owners[key]})
        for name in chosen
    }
