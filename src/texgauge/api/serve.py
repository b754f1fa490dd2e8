"""``texgauge serve``."""

import importlib.util
import logging
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

from texgauge import glossary
from texgauge.api.outputs import listed
from texgauge.core.startup import cores
from texgauge.core.text import as_read_back, needs_extra
from texgauge.core.types import PathName, Paths
from texgauge.core.validation import as_int, as_names, as_real
from texgauge.inspection.reference import load_reference
from texgauge.inspection.verdict import Tolerances
from texgauge.io.output import check_apart, check_free
from texgauge.station import work
from texgauge.station.folder import Folder
from texgauge.station.line import Limits, Product, Station
from texgauge.station.log import Log
from texgauge.station.teaching import Teaching

_log = logging.getLogger(__name__)


@glossary.documented(glossary.CHECKING)
def serve(
    references: Paths,
    *,
    log: PathName,
    watch: PathName | None = None,
    samples: PathName | None = None,
    host: str = "127.0.0.1",
    port: int = 8720,
    token: str | None = None,
    allow_host: str | Iterable[str] | None = None,
    false_reject: float | None = None,
    weights: PathName | None = None,
    max_delta_e: float | None = None,
    max_contrast: float | None = None,
    max_delta_h: float | None = None,
    max_defects: int | None = None,
    max_size: float | None = None,
    picture_megabytes: float = 2000,
    max_megabytes: float = 64,
    max_megapixels: float = 50,
    max_waiting: int = 32,
    quiet: float = 60,
    jobs: int | None = None,
    until: Callable[[], bool] = lambda: False,
) -> None:
    """Run an inspection station: what ``texgauge serve`` does. It needs the ``station`` extra.

    It starts worker processes, so a script needs the usual ``if __name__ == "__main__":`` guard.

    Parameters
    ----------
    references : path or list of paths
        A file from `learn` for each product, which is named by the file's stem.
    log : path
        The audit log, an SQLite file. One that exists is added to.
    watch : path
        Also check the files that arrive in this folder; of several products, in their subfolders.
    samples : path
        The folder of good samples, likewise. Only teaching bad parts needs it.
    host : str
        The address to listen on. Any but the loopback demands a token.
    port : int
        The port; 0 takes a free one.
    token : str
        What every request must send. If one is needed and none is given, it is made, and kept
        beside the log.
    allow_host : str or list of str
        Further names by which it is reached, such as a proxy's. These demand a token too.
    picture_megabytes : float
        The space for pictures. Those of overruled parts come on top, and are never dropped.
    max_megabytes, max_megapixels : float
        The largest file, and the largest image.
    max_waiting : int
        This many parts may wait for a worker. Any more are not inspected.
    quiet : float
        After this many seconds without a part, the page says that the line is quiet.
    jobs : int
        How many parts are checked at once; by default one for each core, and at most four.
    until : callable
        It stops when this returns true, or on Ctrl-C.

    Raises
    ------
    ValueError
        If a setting or a reference is unusable, or another station has the log.
    OSError
        If the port is taken.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.serve("leather.ref", log="line.db", watch="camera")  # doctest: +SKIP
    >>> callable(tg.serve)
    True
    """
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn"))):
        raise ValueError(needs_extra("the station needs", "station"))
    from texgauge.station import guard, requests, server

    sizes = {"max_megabytes": max_megabytes, "max_megapixels": max_megapixels, "quiet": quiet}
    for name, size in sizes.items():
        as_real(size, name, 0, strict=True)
    limits = Limits(max_megabytes, as_int(max_waiting, "max_waiting", 0, 1000), quiet)
    audit = Log(Path(log), round(as_real(picture_megabytes, "picture_megabytes", 0) * 10**6))
    tolerances = Tolerances(max_delta_e, max_contrast, max_delta_h, max_defects, max_size)
    for folder in (watch, samples):
        if folder is not None and not os.path.isdir(folder):
            raise ValueError(f"{folder} is not a folder; check the name")
    check_apart([log], listed(references))
    check_free(log, overwrite=True)
    if token is not None and not token.strip():
        raise ValueError("the token is empty; give one, or leave it out to have one made")
    names, jobs = (
        [name.lower() for name in as_names(allow_host)],
        as_int(jobs or min(cores(), 4), "jobs", 1, 64),
    )

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="texgauge-")))
        pixels = round(max_megapixels * 1e6)
        setup = work.Setup(audit.path, scratch, "", tolerances, false_reject, weights, pixels)
        products = _products(listed(references), setup, samples)
        listener = stack.enter_context(server.listening(host, as_int(port, "port", 0, 65_535)))
        stack.enter_context(audit)
        if token is None and (names or not guard.is_loopback(listener.getsockname()[0])):
            token = guard.kept_token(kept := audit.path.with_name(f"{audit.path.name}.token"))
            _log.info(f"Every request needs the token in {kept}.")
        station = Station(products, audit, limits, jobs)
        stack.callback(station.stop)
        teachings = {name: Teaching(station, product) for name, product in products.items()}
        for teaching in teachings.values():
            stack.callback(teaching.stop)
        intake = requests.Intake(station)
        stack.callback(intake.threads.shutdown)
        app = guard.Guard(
            requests.application(station, intake, teachings), token, [*names, host.lower()]
        )
        folder_watch = None if watch is None else Folder(station, Path(watch))
        server.run(app, listener, station, folder_watch, until)


def _products(paths: list[Path], setup: work.Setup, samples: PathName | None) -> dict[str, Product]:
    if not paths or len({path.stem.casefold() for path in paths}) < len(paths):
        raise ValueError("give a reference for each product, and each a name of its own")
    products = {}
    for path in paths:
        file, basis = path.read_bytes(), load_reference(path)
        usable = work.with_any_weights(basis, setup.weights).at_rate(setup.false_reject)
        usable.require_weights()
        if basis.framing.part == "masks":
            raise ValueError(
                f"{path} needs a mask for each image; learn it with one mask or a crop"
            )
        folder = Path(samples or "", path.stem if len(paths) > 1 else "").absolute()
        name = as_read_back(path.stem)
        products[name] = Product(
            name, basis, file, setup, folder if samples and folder.is_dir() else None
        )
    return products
