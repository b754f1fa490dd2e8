"""``texgauge learn``: photographs of good parts to a reference file."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import flags, printing, running

app = flags.new_app()


def _framing(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Where the surface is")


@app.command()
def learn_command(
    paths: flags.Paths,
    output: Annotated[Path, typer.Option("--output", "-o", help="The reference file to write.")],
    false_reject: Annotated[
        str, typer.Option(metavar="RATE", help="The share of good parts that may fail.")
    ] = "0.05",
    defective: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Known bad parts. Subfolders name the kinds of defect."),
    ] = None,
    update: Annotated[
        Path | None,
        typer.Option(metavar="OLD", help="Teach this reference that the images are good."),
    ] = None,
    keep_all: Annotated[
        bool, typer.Option("--keep-all", help="Set no sample aside, though it looks bad.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(help="Also write this HTML page, which shows what is inspected.")
    ] = None,
    pixel_size: Annotated[
        float | None, typer.Option(metavar="MM", help="So that defects are sized in millimeters.")
    ] = None,
    bits: Annotated[
        int | None,
        typer.Option(metavar="N", help="The camera's depth, if it fills only part of 16 bits."),
    ] = None,
    channel: flags.OneChannel = None,
    spacing: flags.Spacing = None,
    network: Annotated[
        bool, typer.Option("--network", help="Add a pretrained network, for structured parts.")
    ] = False,
    weights: flags.Weights = None,
    groups: Annotated[
        Path | None,
        typer.Option(help="A table of file and group: which photographs show the same part."),
    ] = None,
    by_folder: Annotated[
        bool, typer.Option("--by-folder", help="The photographs in a folder show the same part.")
    ] = False,
    encoding: flags.Encoding = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Stop at a file that cannot be read.")
    ] = False,
    part: Annotated[
        str,
        _framing("find: on a plain background; web: beside a backdrop; frame: all; auto.", "HOW"),
    ] = "auto",
    mask: Annotated[Path | None, _framing("One mask for all images; it is stored.")] = None,
    masks: Annotated[Path | None, _framing("A folder of masks, named as the images.")] = None,
    crop: Annotated[str | None, _framing("Look only at this rectangle.", "X,Y,W,H")] = None,
    gray_card: Annotated[
        str | None, _framing("Correct the lighting by the card in this rectangle.", "X,Y,W,H")
    ] = None,
    overwrite: flags.Overwrite = False,
    resume: flags.Resume = False,
    drop_missing: flags.DropMissing = False,
    jobs: flags.Jobs = None,
    threads: flags.Threads = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Learn what good surfaces look like, for the check command."""
    from texgauge.api.learn import LeftOutWarning, learn

    rate = flags.rate(false_reject)
    rectangles = [
        None if text is None else flags.numbers(text, flag, "X,Y,WIDTH,HEIGHT", [4])
        for flag, text in {"--crop": crop, "--gray-card": gray_card}.items()
    ]
    with (
        running.progress_bar("Learning") as on_progress,
        warnings.catch_warnings(action="ignore", category=LeftOutWarning),  # The summary has them.
    ):
        try:
            reference = learn(
                paths,
                false_reject=rate,
                defective=defective or None,
                update=update,
                keep_all=keep_all,
                mask=mask,
                masks=masks,
                groups=groups,
                by_folder=by_folder,
                encoding=encoding,
                crop=rectangles[0],
                part=part,
                gray_card=rectangles[1],
                pixel_size=pixel_size,
                bits=bits,
                channel=channel,
                spacing=spacing,
                network=network,
                weights=weights,
                strict=strict,
                report=report,
                output=output,
                overwrite=overwrite,
                resume=resume,
                drop_missing=drop_missing,
                jobs=running.worker_count(jobs, scheduler),
                scheduler=scheduler,
                threads=threads,
                on_progress=on_progress,
            )
        except KeyboardInterrupt:
            printing.say("Stopped. Add --resume to go on from here.")
            raise
    printing.say(f"Wrote {' and '.join(str(path) for path in (output, report) if path)}.")
    print(reference)
    raise typer.Exit(int(bool(reference.left_out)))
