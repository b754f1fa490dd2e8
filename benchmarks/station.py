"""The station beside `Reference.check`: its delay, its throughput, a long log, and kills."""

import http.client
import json
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

import texgauge as tg
from benchmarks.detection import DATA
from benchmarks.timing import duration, show


def ask(connection, path, body=None):
    connection.request("POST" if body else "GET", path, body)
    return connection.getresponse().read()


@contextmanager
def serving(folder):
    """Yield a function that opens a connection, and the server's process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def connect():
        return closing(http.client.HTTPConnection("127.0.0.1", port))

    command = f"-m texgauge serve a.ref --log line.db --port {port}".split()
    with subprocess.Popen([sys.executable, *command], cwd=folder, stderr=subprocess.PIPE) as server:
        try:
            next(line for line in server.stderr if line.startswith(b"Ready"))
            yield connect, server
        finally:
            server.terminate()


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def delays(connect, reference, files, rounds):
    """Return the times of a request and of the same check in this process, taken in turn."""
    with connect() as connection:
        pairs = [
            (timed(lambda: ask(connection, "/check", body)), timed(lambda: reference.check(file)))  # noqa: B023
            for file, body in [(file, file.read_bytes()) for file in files] * rounds
        ]
        page = [
            timed(lambda: [ask(connection, path) for path in ("/", "/state")]) for _ in range(200)
        ]
    return *np.transpose(pairs), np.median(page)


def send(connect, bodies, answers):
    with connect() as connection, suppress(OSError, http.client.HTTPException):
        for body in bodies:
            answers.append(json.loads(ask(connection, "/check", body))["id"])


def logged(folder):
    with closing(sqlite3.connect(folder / "line.db")) as database:
        return [number for (number,) in database.execute("SELECT id FROM verdicts")]


def run(kills=50):
    if not (surface := DATA / "surfaces/fabric-02").is_dir():
        return
    files = sorted(surface.glob("good/*"))
    bodies = [file.read_bytes() for file in files]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        reference = tg.learn(surface / "train", output=folder / "a.ref")
        reference.check(files[0])
        with serving(folder) as (connect, server):
            own, peer, page = delays(connect, reference, files, 10)
            ratios = own / peer
            figure = (
                f"median {np.median(ratios):.2f}×, 99 % within {np.quantile(ratios, 0.99):.2f}×"
            )
            show("A 256² image", f"{figure} ({duration(np.median(own))})", "1.3×, and 2.5×")
            rates, before, answers = [], len(logged(folder)), []
            for clients in (1, 8):
                with ThreadPoolExecutor(clients) as pool:
                    work = [
                        [connect] * clients,
                        [bodies * (16 // clients)] * clients,
                        [answers] * clients,
                    ]
                    rates.append(16 * len(bodies) / timed(lambda: list(pool.map(send, *work))))  # noqa: B023
            is_once = sorted(answers) == logged(folder)[before:] and len(answers) == 32 * len(
                bodies
            )
            figure = (
                f"{rates[1] / rates[0]:.2f}× one, {rates[1]:.0f} a second; logged once: {is_once}"
            )
            show("Eight clients", figure, "1.6×")
            memory = psutil.Process(server.pid).memory_info().rss / 1e6

        with closing(sqlite3.connect(folder / "line.db")) as database, database:
            columns = ", ".join(
                row[1] for row in database.execute("PRAGMA table_info(verdicts)") if row[0]
            )
            for _ in range(6):
                database.execute(f"INSERT INTO verdicts ({columns}) SELECT {columns} FROM verdicts")
        with serving(folder) as (connect, server):
            later, later_peer, later_page = delays(connect, reference, files, 5)
            with connect() as connection:
                ask(connection, "/log.csv")
            slower = np.median(later / later_peer) / np.median(ratios)
            figure = f"a verdict {slower:.2f}×, the page {later_page / page:.2f}×"
            show(f"With {len(logged(folder)):,} verdicts", figure, "1.5×")
            after = psutil.Process(server.pid).memory_info().rss / 1e6
            show(
                "The server's memory before, and after exporting them",
                f"{memory:.0f} and {after:.0f} MB",
            )

        rng, answers = np.random.default_rng(0), []
        for _ in range(kills):
            with ThreadPoolExecutor(4) as pool, serving(folder) as (connect, server):
                for _ in range(4):
                    pool.submit(send, connect, bodies * 9, answers)
                time.sleep(rng.uniform(0.05, 0.6))
                server.kill()
        lost = len(answers) - len(set(answers) & set(logged(folder)))
        show(f"{kills} kills under load", f"{lost} of {len(answers):,} verdicts lost", "none")
