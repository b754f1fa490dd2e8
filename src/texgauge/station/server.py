"""Run the station's requests on uvicorn, with its warm-up and its folder beside them."""

import logging
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from starlette.types import ASGIApp

from texgauge.station.folder import Folder
from texgauge.station.line import Station

_log = logging.getLogger(__name__)


def listening(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise OSError(
            f"cannot listen on {host}:{port} ({error.strerror}); see --host and --port"
        ) from None
    # Connections inherit this. Without it, each answer waits 40 ms for an acknowledgment.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(
    app: ASGIApp,
    listener: socket.socket,
    station: Station,
    folder: Folder | None,
    until: Callable[[], bool],
) -> None:
    """Serve until told to stop. The parts that have been received are answered first."""
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=600,
        timeout_graceful_shutdown=10,
    )
    server, stopping = uvicorn.Server(config), threading.Event()
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def work() -> None:
        station.warm_up()
        _log.info(f"Ready at {address}.")
        if folder:
            folder.follow(stopping.is_set)

    def wait_for_the_end() -> None:
        try:
            while not (stopping.wait(0.1) or until() or (working.done() and working.exception())):
                pass
        finally:
            server.should_exit = True

    _log.info(f"Warming up at {address}. The first time, this compiles for a while.")
    with ThreadPoolExecutor(2) as threads:
        working = threads.submit(work)
        waiting = threads.submit(wait_for_the_end)
        try:
            server.run([listener])
        finally:
            stopping.set()
            is_early = not (station.is_warm or working.done())
            if is_early:
                station.stop()
    waiting.result()
    if not is_early:
        working.result()
