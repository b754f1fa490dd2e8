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
    from texgauge.api.reproduce import ENTROPY_PAGE, reproduce_entropy

    with running.following_progress("Reproducing"):
        claims = reproduce_entropy(output, data=data, draws=draws, rng=rng, overwrite=overwrite)
    printing.print_table(claims, ("published", "result", "ours"))
    printing.say(f"Wrote {output / ENTROPY_PAGE}.")


@app.command()
def calibration(
    output: Folder = Path("texgauge-papers"),
    size: Annotated[int, typer.Option(help="Side of the reference images.")] = 256,
    rng: Rng = 0,
    jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Chatoux, Richard, Jebali, Lecellier and Fernandez-Maloigne (2021), on calibration."""
    from texgauge.api.reproduce import CALIBRATION_PAGE, reproduce_calibration

    with running.following_progress("Reproducing"):
        tables = reproduce_calibration(
            output,
            size=size,
            rng=rng,
            overwrite=overwrite,
            jobs=running.worker_count(jobs, scheduler),
            scheduler=scheduler,
        )
    printing.print_table(tables["findings"])
    printing.say(f"Wrote {output / CALIBRATION_PAGE}.")
