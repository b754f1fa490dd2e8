"""Run the code blocks of a page of the manual, as a reader would, in the current folder.

The tests run every page. As a script, this makes the manual's pictures anew.

| Block | What is done |
|---|---|
| python, toml, ini | Saved if its first line is a comment with a file name; else run |
| pycon | Run as a doctest |
| sh | Each line is run; `make` and `pip` only say what they would do |
| console | Each `$` line is run, and must print the lines under it, where `...` skips text |

A command that ends in `&` runs until the end of the page.
"""

import contextlib
import doctest
import io
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from texgauge.cli.app import main

DOCS = Path(__file__).resolve().parent
PAGES = [*sorted(DOCS.parent.glob("*.md")), *sorted(DOCS.rglob("*.md"))]


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def pictures_of(page):
    """The names of those that its own examples make."""
    shown = re.findall(r"pictures/([\w.-]+)\)", page.read_text(encoding="utf-8"))
    return [name for name in shown if any(name in code for _, code in blocks_of(page))]


def run(page):
    names, port = {"__name__": "builtins"}, _free_port()
    with contextlib.ExitStack() as background:
        for language, code in blocks_of(page):
            if saved := re.match(r"# ([\w-]+\.(?:py|toml|service))\n", code):
                Path(saved[1]).write_text(code, encoding="utf-8")
            elif language == "python":
                exec(code, names)
            elif language == "pycon":
                example = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
                assert not doctest.DocTestRunner().run(example, clear_globs=False).failed
                names = example.globs
            else:
                code = code.replace("HEAD", "127.0.0.1")
                code = re.sub("8786|8720", str(port), code)
                for words, shown in _commands(language, code):
                    printed = _printed(words, shown, background)
                    assert _shows(printed, shown), f"{shlex.join(words)} printed:\n{printed}"
    assert all(map(os.path.exists, pictures_of(page)))


def _commands(language, code):
    assert language in ("sh", "console"), f"a block of {language!r} cannot be run"
    parts = code.splitlines() if language == "sh" else re.split(r"^\$ ", code, flags=re.M)
    for command, *shown in (part.splitlines() for part in parts if part):
        if words := shlex.split(command, comments=True):
            yield words, shown


def _shows(printed, shown):
    return all(piece.strip() in printed for line in shown for piece in line.split("..."))


def _printed(words, shown, background):
    program, *arguments = words
    if words[-1] == "&":
        return _started([sys.executable, "-m", program, *arguments[:-1]], shown, background)
    if program == "texgauge":
        return _in_this_process(arguments)
    idle = ["--dry-run", "--no-deps", "--no-build-isolation"]
    command, folder = {
        "python": ([sys.executable, *arguments], None),
        "curl": (["curl", "--noproxy", "*", *arguments], None),
        "make": (["make", "--dry-run", *arguments], DOCS.parent),
        "pip": ([sys.executable, "-m", "pip", *arguments, *idle], DOCS.parent),
    }[program]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "not provide the extra" not in done.stderr
    return done.stdout + done.stderr


def _in_this_process(arguments):
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            main(arguments)
        except SystemExit as stop:
            status = stop.code or 0
    printed = output.buffer.getvalue().decode()
    assert status == 0 or (arguments[0], status) == ("check", 1), printed
    return printed


def _started(command, shown, background):
    """What it has printed once that is anything, and all that is `shown`."""
    log = Path(background.enter_context(tempfile.TemporaryDirectory()), "log")
    with log.open("wb") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
    background.callback(process.wait)
    background.callback(os.killpg, process.pid, signal.SIGKILL)
    for _ in range(1200):
        printed = log.read_text(encoding="utf-8", errors="replace")
        assert process.poll() is None, printed
        if printed and _shows(printed, shown):
            break
        time.sleep(0.1)
    return printed


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


if __name__ == "__main__":
    for page in filter(pictures_of, PAGES):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            run(page)
            for name in pictures_of(page):
                shutil.copy(name, DOCS / "pictures")
