"""``texgauge search``: the nearest textures in a folder."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import outputs, shared

app = shared.new_app()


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
    output: outputs.Outputs = None,
    descriptor: Annotated[
        str, typer.Option(metavar="NAME", help="A built-in name, or your own as module:attribute.")
    ] = "multiscale",
    rotation_invariant: outputs.RotationInvariant = False,
    mask: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use the query only where this is not black."),
    ] = None,
    page: Annotated[
        int | None, typer.Option(min=0, help="The query's page, from 0, if it is a stack.")
    ] = None,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    resume: shared.Resume = False,
    overwrite: shared.Overwrite = False,
) -> None:
    """Find the textures that are nearest to a query, as a table and a contact sheet."""
    from texgauge.descriptors.registry import name_of
    from texgauge.search.index import TextureIndex
    from texgauge.search.textures import load, resolved

    files = output or []
    outputs.check(files, (query, mask, index, *map(Path, paths)), overwrite)
    chosen = _chosen(descriptor, rotation_invariant)
    kept = index or _unfinished(files, resume)
    entries = shared.images_in(paths, exclude=[kept, *files])
    texture = load(query, "the query", page=page, mask=mask)
    signature = texture.signature(resolved(chosen))
    with shared.workers(jobs, scheduler) as executor, shared.progress_bar("Describing") as update:
        collection = TextureIndex(
            entries, kept, descriptor=chosen, executor=executor, on_progress=update
        )
    if index or resume:
        known = len(entries) - collection.described
        shared.say(
            f"Read {collection.described:,} new or changed file(s); {known:,} were in the index."
        )
    results = collection.nearest(signature, top)
    rows = [row for _, row in results] + collection.failures
    if not outputs.has_table(files):
        shared.print_table(rows, _shown(rows))
    if files:
        from texgauge.report.search import ContactSheet

        name = name_of(collection.descriptor)
        sheet = ContactSheet(texture, results, collection.failures, len(collection), name)
        outputs.write(files, rows, sheet.page, sheet.figure, overwrite)
    else:
        shared.say("For a contact sheet, add -o FILE.html or -o FILE.png.")
    if kept and not index:
        kept.unlink(missing_ok=True)
    if collection.failures:
        shared.say(f"Left out {len(collection.failures):,} image(s); their rows give the cause.")
        raise typer.Exit(1)


def _chosen(name: str, rotation_invariant: bool) -> Any:
    from texgauge.descriptors.multiscale import Multiscale
    from texgauge.search.textures import resolved

    if ":" in name and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a file here cannot hide a library
    if not isinstance(resolved(name), Multiscale) and rotation_invariant:
        raise ValueError(f"--rotation-invariant is an option of multiscale, not of {name}")
    return Multiscale(rotation_invariant=True) if rotation_invariant else name


def _unfinished(files: list[Path], resume: bool) -> Path | None:
    """Without ``--index``, work is kept beside the output until that is written."""
    from texgauge.search.store import discard

    if not files:
        if resume:
            raise ValueError("--resume needs the run to complete; name its --index or its -o")
        return None
    path = files[0].with_name(f".{files[0].name}.unfinished")
    if not resume:
        discard(path)
    return path


def _shown(rows: list[dict[str, Any]]) -> list[str]:
    """The columns that fit a terminal."""
    names = [
        "rank",
        "file",
        "page",
        "divergence",
        "delta_e",
        "contrast_ratio",
        "delta_h",
        "message",
    ]
    return [name for name in names if name != "page" or any(row["page"] for row in rows)]
