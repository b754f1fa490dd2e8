"""``texgauge reproduce``: the published experiments beside ours."""

from pathlib import Path
from typing import Annotated

import typer

from texgauge.cli import flags, printing, running

app = flags.new_app(help="Run the published experiments again.", no_args_is_help=True)

Folder = Annotated[Path, typer.Option("--output", "-o", help="Folder for the page and its table.")]
Rng = Annotated[int, typer.Option(min=0, help="Seed of the random draws.")]


@app.command()
def entropy(
    data: Annotated[
        Path | None,
        typer.Option(help="A folder with uiuc, vistex54 or portilla-simoncelli inside."),
    ] = None,
    output: Folder = Path("texgauge-papers"),
    draws: Annotated[int, typer.Option(help="Random images for each point.")] = 40,
    rng: Rng = 0,
    overwrite: flags.Overwrite = False,
) -> None:
    """Azami, Escudero and Humeau-Heurtier (2017), on distribution entropy."""
    from texgauge.io.output import check_free, write_text
    from texgauge.io.tables import write_table
    from texgauge.papers.entropy import reproduce

    page, table = output / "entropy.html", output / "entropy.csv"
    check_free(page, table, overwrite=overwrite)
    with running.following_progress("Reproducing"):
        html, claims = reproduce(data, draws=draws, rng=rng)
    write_text(page, html, overwrite=overwrite)
    write_table(table, claims, overwrite=overwrite)
    printing.print_table(claims, ("published", "result", "ours"))
    printing.say(f"Wrote {page}.")


@app.command()
def calibration(
    data: Annotated[Path | None, typer.Option(help="Unused: all its images are generated.")] = None,
    output: Folder = Path("texgauge-papers"),
    size: Annotated[int, typer.Option(help="Side of the reference images.")] = 256,
    rng: Rng = 0,
    jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Chatoux, Richard, Jebali, Lecellier and Fernandez-Maloigne (2021), on calibration."""
    from texgauge.io.output import check_free, write_text
    from texgauge.io.tables import write_table
    from texgauge.papers.calibration import run

    page, table = output / "calibration.html", output / "calibration.csv"
    check_free(page, table, overwrite=overwrite)
    with running.workers(jobs, scheduler) as executor, running.following_progress("Reproducing"):
        reproduction = run(rng=rng, size=size, executor=executor)
    tables = reproduction.tables()
    write_text(page, reproduction.page(), overwrite=overwrite)
    write_table(table, tables["scores"], overwrite=overwrite)
    printing.print_table(tables["findings"])
    printing.say(f"Wrote {page}.")
