"""``texgauge search``: the nearest textures in a folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from texgauge.cli import flags, printing, running

if TYPE_CHECKING:
    from texgauge.search.index import SearchRow

app = flags.new_app()


@app.command()
def search(
    query: Annotated[Path, typer.Argument(metavar="QUERY", help="The image to look for.")],
    paths: Annotated[
        list[str], typer.Argument(metavar="DIR...", help="Folders, files or globs to look in.")
    ],
    top: Annotated[int, typer.Option("--top", "-k", min=1, help="How many results.")] = 10,
    index: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Keep the signatures here, so that later searches describe only new or changed "
            "files.",
        ),
    ] = None,
    output: flags.Outputs = None,
    descriptor: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="multiscale finds the same surface under the same camera. material and network "
            "find the same material at any angle and zoom. Or your own, as module:attribute.",
        ),
    ] = "multiscale",
    rotation_invariant: flags.RotationInvariant = False,
    channel: flags.OneChannel = None,
    spacing: flags.Spacing = None,
    mask: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use the query only where this is not black."),
    ] = None,
    page: Annotated[
        int | None, typer.Option(min=0, help="The query's page, from 0, if it is a stack.")
    ] = None,
    jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
    resume: flags.Resume = False,
    drop_missing: flags.DropMissing = False,
    overwrite: flags.Overwrite = False,
) -> None:
    """Find the textures that are nearest to a query, as a table and a contact sheet."""
    from texgauge.api import outputs
    from texgauge.api.search import search_files

    running.allow_own_descriptors([descriptor])
    with running.progress_bar("Describing") as update:
        rows = search_files(
            query,
            paths,
            top=top,
            index=index,
            descriptor=descriptor,
            rotation_invariant=rotation_invariant,
            channel=channel,
            spacing=spacing,
            page=page,
            mask=mask,
            output=output,
            overwrite=overwrite,
            resume=resume,
            drop_missing=drop_missing,
            jobs=running.worker_count(jobs, scheduler),
            scheduler=scheduler,
            on_progress=update,
        )
    if not outputs.has_table(output or []):
        printing.print_table(rows, _shown(rows))
    written = [f"Wrote {path}." for path in output or []]
    printing.say("\n".join(written) or "For a contact sheet, add -o FILE.html or -o FILE.png.")
    if failures := [row for row in rows if row["rank"] is None]:
        printing.say(f"Left out {len(failures):,} image(s); their rows give the cause.")
        raise typer.Exit(1)


def _shown(rows: "list[SearchRow]") -> list[str]:
    """Return the columns that fit a terminal."""
    names = [
        "rank",
        "file",
        "page",
        "divergence",
        "delta_e",
        "contrast_ratio",
        "detail_ratio",
        "delta_h",
        "message",
    ]
    return [name for name in names if name != "page" or any(row["page"] for row in rows)]
