"""``texgauge map``: entropy in a moving window."""

from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import shared
from texgauge.cli.measures import Channel, numbers, typed_options, with_measure_flags
from texgauge.entropy.registry import MEASURES, configured_all

app = shared.new_app()


@app.command()
@with_measure_flags
def map_command(
    image: Annotated[Path, typer.Argument(help="The image to map.")],
    output: Annotated[
        list[Path],
        typer.Option(
            "--output", "-o", help=".tif or .npy for numbers, .png for a figure; repeatable."
        ),
    ],
    measure: Annotated[str, typer.Option(help=f"One of {', '.join(MEASURES)}.")] = "distribution",
    window: Annotated[str, typer.Option(help="Side of the window, or ROWS,COLS.")] = "32",
    step: Annotated[str, typer.Option(help="Pixels from one window to the next.")] = "1",
    keep_range: Annotated[
        bool,
        typer.Option(
            "--keep-range", help="Use the whole image's range and deviation in every window."
        ),
    ] = False,
    mask: Annotated[Path | None, typer.Option(help="Only pixels inside this mask count.")] = None,
    page: Annotated[int | None, typer.Option(help="The page of a stack, from 0.")] = None,
    channel: Channel = "gray",
    threads: shared.Threads = None,
    overwrite: shared.Overwrite = False,
    **options: Any,
) -> None:
    """Show where in an image the irregularity lies."""
    import numpy as np

    from texgauge.core.channels import channel_of
    from texgauge.core.checks import as_shape
    from texgauge.core.threads import limited
    from texgauge.entropy.maps.mapping import all_maps
    from texgauge.io.images import open_image
    from texgauge.io.masks.reading import read_regions
    from texgauge.io.output import atomic, check_free, write_array

    (name, chosen), *others = configured_all(measure, typed_options(options)).items()
    if others:
        raise ValueError("a map shows one measure; run the command once for each")
    for path in output:
        if path.suffix.lower() not in (".png", ".npy", ".tif", ".tiff"):
            raise ValueError(f"cannot write a map to {path}; end the name in .tif, .npy or .png")
        if path.resolve() in (image.resolve(), mask and mask.resolve()):
            raise ValueError(f"{path} is an input; choose another name for the map")
    check_free(*output, overwrite=overwrite)
    size, stride = as_shape(numbers(window), "window"), as_shape(numbers(step), "step")
    with open_image(image) as file:
        picture, pages = file.read(page), file.pages
    inside = None if mask is None else next(read_regions(mask, picture, page or 0, pages)).inside
    gray = channel_of(picture.image, channel)
    figures = [path for path in output if path.suffix.lower() == ".png"]
    with limited(threads), shared.following_progress("Mapping"):
        maps = all_maps(gray, chosen, size, stride, keep_range, inside, complete=bool(figures))
    for path in output:
        if path in figures:
            from texgauge.report.maps import map_figure

            with atomic(path, overwrite=overwrite) as draft:
                map_figure(gray, maps, size, stride, name, image.name).savefig(draft, dpi=150)
        else:
            write_array(path, maps["value"], overwrite=overwrite)
    rows, cols = maps["value"].shape
    missing = int(np.isnan(maps["value"]).sum())
    shared.say(
        f"Mapped {rows} × {cols} windows" + (f"; {missing:,} have no value." if missing else ".")
    )
