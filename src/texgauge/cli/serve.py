"""``texgauge serve``: the station."""

from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import flags

app = flags.new_app()


def _limit(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Limits")


def _network(text: str, **settings: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Network", **settings)


@app.command()
def serve(
    references: Annotated[
        list[Path], typer.Argument(help="A reference for each product, which its stem names.")
    ],
    log: Annotated[Path, typer.Option(help="The audit log. One that exists is added to.")],
    watch: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also check files that arrive here, or in DIR/PRODUCT."),
    ] = None,
    samples: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The good samples, so that bad parts can be taught too."),
    ] = None,
    host: Annotated[str, _network("Any address but the loopback demands a token.")] = "127.0.0.1",
    port: Annotated[int, _network("The port to listen on.")] = 8720,
    token: Annotated[
        str | None, _network("By default one is made, if needed.", envvar="TEXGAUGE_TOKEN")
    ] = None,
    allow_host: Annotated[
        list[str] | None, _network("Another name by which it is reached.", metavar="NAME")
    ] = None,
    false_reject: flags.MovedRate = None,
    weights: flags.Weights = None,
    max_delta_e: flags.MaxDeltaE = None,
    max_contrast: flags.MaxContrast = None,
    max_delta_h: flags.MaxDeltaH = None,
    max_defects: flags.MaxDefects = None,
    max_size: flags.MaxSize = None,
    picture_megabytes: Annotated[float, _limit("The space for pictures in the log.")] = 2000,
    max_megabytes: Annotated[float, _limit("The largest file.")] = 64,
    max_megapixels: Annotated[float, _limit("The largest image.")] = 50,
    max_waiting: Annotated[int, _limit("So many parts may wait for a worker.")] = 32,
    quiet: Annotated[float, _limit("Seconds without a part until the page says so.")] = 60,
    jobs: Annotated[int | None, _limit("Parts at once; by default one a core, up to 4.")] = None,
) -> None:
    """Run a station: verdicts over HTTP, an audit log, and a live page for the operator."""
    from texgauge.api.serve import serve

    serve(
        references,
        log=log,
        watch=watch,
        samples=samples,
        host=host,
        port=port,
        token=token,
        allow_host=allow_host,
        false_reject=None if false_reject is None else flags.rate(false_reject),
        weights=weights,
        max_delta_e=max_delta_e,
        max_contrast=max_contrast,
        max_delta_h=max_delta_h,
        max_defects=max_defects,
        max_size=max_size,
        picture_megabytes=picture_megabytes,
        max_megabytes=max_megabytes,
        max_megapixels=max_megapixels,
        max_waiting=max_waiting,
        quiet=quiet,
        jobs=jobs,
    )
