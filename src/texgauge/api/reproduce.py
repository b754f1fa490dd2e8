"""``texgauge reproduce``: the published experiments, run again and set beside ours."""

from concurrent.futures import Executor
from pathlib import Path

from texgauge import glossary
from texgauge.batch.options import RunOptions
from texgauge.core.types import PathName, Row, Seed
from texgauge.io.output import check_free, write_text
from texgauge.io.tables import write_table
from texgauge.papers import calibration, entropy

ENTROPY_PAGE, CALIBRATION_PAGE = "entropy.html", "calibration.html"


@glossary.documented()
def reproduce_entropy(
    output: PathName = "texgauge-papers",
    *,
    data: PathName | None = None,
    draws: int = 40,
    rng: Seed = 0,
    overwrite: bool = False,
) -> list[Row]:
    """Run the experiments of the distribution entropy paper [1]_, and test each of its claims.

    This is what ``texgauge reproduce entropy`` does.

    Parameters
    ----------
    output : path
        The folder for ``entropy.html`` and ``entropy.csv``.
    data : path
        A folder with ``uiuc``, ``vistex54`` or ``portilla-simoncelli`` inside. Built-in photographs
        stand in for those that it lacks, where they can.
    draws : int
        Random images for each point, 2 to 1,000.

    Returns
    -------
    list of dict
        A row for each claim. Its ``result`` is ``"holds"``, ``"differs"`` or ``"not run"``.

    Raises
    ------
    ValueError
        If `data` is not a folder, or `draws` is out of range.
    FileExistsError
        If an output exists.

    References
    ----------
    .. [1] H. Azami, J. Escudero and A. Humeau-Heurtier, "Bidimensional distribution entropy to
       analyze the irregularity of small-sized textures", IEEE Signal Processing Letters 24(9),
       2017.

    Examples
    --------
    >>> import texgauge as tg
    >>> claims = tg.reproduce_entropy("papers", draws=2)  # doctest: +SKIP
    >>> claims[1]["published"], claims[1]["result"]  # doctest: +SKIP
    ('It is never undefined.', 'holds')
    """
    page = Path(output, ENTROPY_PAGE)
    table = page.with_suffix(".csv")
    check_free(page, table, overwrite=overwrite)
    experiments = entropy.run(None if data is None else Path(data), draws=draws, rng=rng)
    claims = entropy.claim_rows(experiments)
    write_text(page, entropy.page(experiments), overwrite=overwrite)
    write_table(table, claims, overwrite=overwrite)
    return claims


@glossary.documented()
def reproduce_calibration(
    output: PathName = "texgauge-papers",
    *,
    size: int = 256,
    rng: Seed = 0,
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
) -> dict[str, list[Row]]:
    """Run the experiments of the calibration paper [1]_, and set our scores beside its own.

    This is what ``texgauge reproduce calibration`` does. All of its images are generated.

    Parameters
    ----------
    output : path
        The folder for ``calibration.html``, and for the scores as ``calibration.csv``.
    size : int
        The side of the reference images, in pixels.

    Returns
    -------
    dict
        The rows of the tables ``scores``, ``means``, ``generators``, ``findings`` and
        ``breakdown``.

    Raises
    ------
    ValueError
        If `size` is too small for a descriptor.
    FileExistsError
        If an output exists.

    References
    ----------
    .. [1] H. Chatoux, N. Richard, H. Jebali, F. Lecellier and C. Fernandez-Maloigne, "A way to
       calibrate a colour texture feature", 2021, hal-03124426.

    Examples
    --------
    >>> import texgauge as tg
    >>> tables = tg.reproduce_calibration("papers", size=24)  # doctest: +SKIP
    >>> tables["scores"][0]["published"]  # doctest: +SKIP
    97.3
    """
    page = Path(output, CALIBRATION_PAGE)
    table = page.with_suffix(".csv")
    check_free(page, table, overwrite=overwrite)
    with RunOptions(jobs=jobs, scheduler=scheduler, executor=executor).runner() as runner:
        reproduction = calibration.run(rng=rng, size=size, executor=runner.executor)
    write_text(page, reproduction.page(), overwrite=overwrite)
    write_table(table, reproduction.tables["scores"], overwrite=overwrite)
    return reproduction.tables
