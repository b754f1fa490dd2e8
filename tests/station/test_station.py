"""The station, through real requests to a real server on the loopback."""

import csv
import hashlib
import io
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import imagecodecs
import numpy as np
import psutil
import pytest
import tifffile

import texgauge as tg
from texgauge.station import log as audit
from texgauge.station.line import Station

pytestmark = pytest.mark.slow


def pixels(seed, spot=None, lightness=60):
    image = tg.color_fbm(96, 0.3, (lightness, 5, 20), np.diag([16, 4, 4]), rng=seed)
    if spot:
        image[np.hypot(*np.indices((96, 96)) - spot) < 5] *= 0.35
    return (image.clip(0, 1) * 255).astype("u1")


def png(*how, **options):
    return bytes(imagecodecs.png_encode(pixels(*how, **options)))


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    (folder / "good").mkdir()
    for seed in range(39):
        (folder / "good" / f"{seed}.png").write_bytes(png(seed))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("texgauge.inspection.sensitivity.local_faults", lambda *_: [])
        reference = tg.learn(
            folder / "good", part="frame", false_reject=0.025, output=folder / "tile.ref"
        )
    shutil.copy(folder / "tile.ref", folder / "twin.ref")
    assert reference.check(pixels(100)).passed
    return folder


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise AssertionError("it did not happen in time")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(references, log, **options):
    stop, port = threading.Event(), free_port()
    options = {"log": log, "port": port, "jobs": 1, "until": stop.is_set} | options
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=90)
    with ThreadPoolExecutor(1) as pool, client:
        server = pool.submit(tg.serve, references, **options)
        try:
            eventually(lambda: server.done() or client.get("/health").status_code in (200, 401))
            yield client
        finally:
            stop.set()
            server.result()


def check(client, image, **query):
    return client.post("/check", params=query, content=image)


def logged(client, name="log"):
    return list(csv.DictReader(io.StringIO(client.get(f"/{name}.csv").text, newline="")))


def overrule(client, number, verdict, why="dust"):
    answer = client.post(
        f"/verdicts/{number}/overrule", json={"verdict": verdict, "who": "A", "why": why}
    )
    assert answer.status_code == 200


def test_verdicts_are_those_of_check_and_bad_requests_never_pass(learned, tmp_path, monkeypatch):
    limits = {"max_megabytes": 0.5, "max_megapixels": 1, "max_defects": 0, "max_waiting": 0}
    with serving(learned / "tile.ref", tmp_path / "line.db", **limits) as client:
        for number, image in enumerate((png(100), png(101, 40))):
            (path := tmp_path / "part.png").write_bytes(image)
            (row,) = tg.check_files(learned / "tile.ref", path, max_defects=0)
            answer = check(client, image, part=f"=1+{number}").json()
            assert answer["verdict"] == ("pass", "fail")[number]
            for name in (
                "reason",
                "message",
                "score",
                "threshold",
                "image_sha256",
                "reference_sha256",
            ):
                assert answer[name] == row[name]
        assert abs(answer["defects"][0]["x"] - 36) <= 2
        assert client.get("/verdicts/2/image").content == image

        np.save(secret := tmp_path / "secret.npy", pixels(100)[..., 0])
        header = (
            f"NDims = 2\nDimSize = 96 96\nElementType = MET_UCHAR\nElementDataFile = {secret}\n"
        )
        tifffile.imwrite(stack := io.BytesIO(), np.array([pixels(100)] * 2))
        for image, status, told in (
            (b"", 200, "no whole image"),
            (png(100)[:2000], 200, "cannot read the image"),
            (header.encode(), 200, "no whole image"),
            (stack.getvalue(), 200, "2 pages"),
            (bytes(imagecodecs.png_encode(np.zeros((2000, 2000), "u1"))), 200, "1 megapixels"),
            (bytes(600_000), 413, "0.5 MB"),
            (iter([bytes(300_000)] * 2), 413, "0.5 MB"),
        ):
            answer = check(client, image)
            assert (answer.status_code, answer.json()["verdict"]) == (status, "not_inspected")
            assert told in answer.json()["message"]
        assert check(client, png(100), product="../other").status_code == 404

        # An upload that stalls holds no place in the queue, and a part under way does.
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as slow:
            slow.sendall(b"POST /check HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nab")
            assert check(client, png(100)).json()["verdict"] == "pass"
        judge, entered, release = Station.judge, threading.Event(), threading.Event()
        with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
            patch.setattr(
                Station, "judge", lambda *own: entered.set() or (release.wait() and judge(*own))
            )
            first = pool.submit(check, client, png(100))
            entered.wait()
            refused = check(client, png(100))
            release.set()
            assert (refused.status_code, refused.json()["reason"]) == (503, "busy")
            assert first.result().json()["verdict"] == "pass"

        rows = logged(client)
        assert [row["id"] for row in rows] == [str(n) for n in range(1, 14)]
        assert (rows[0]["part"], rows[0]["tolerances"]) == ("'=1+0", '{"max_defects": 0}')
        assert "/check" in client.get("/openapi.json").json()["paths"]


def test_a_full_disk_or_a_dead_worker_gives_no_pass(learned, tmp_path, monkeypatch):
    logs, enter = [], audit.Log.__enter__
    monkeypatch.setattr(audit.Log, "__enter__", lambda log: logs.append(log) or enter(log))
    others = set(psutil.Process().children())
    with serving(learned / "tile.ref", tmp_path / "line.db") as client:
        logs[0]._writer.execute("PRAGMA max_page_count = 1")
        answer = check(client, png(100))
        assert (answer.status_code, answer.json()["verdict"]) == (503, "not_inspected")
        assert "disk is full" in answer.json()["message"]
        assert (client.get("/health").status_code, logged(client)) == (503, [])
        logs[0]._writer.execute("PRAGMA max_page_count = 1000000")
        eventually(lambda: client.get("/health").status_code == 200)

        (worker,) = (
            p for p in set(psutil.Process().children()) - others if "spawn_main" in str(p.cmdline())
        )
        worker.suspend()
        threading.Timer(1, worker.kill).start()
        assert check(client, png(100)).json()["verdict"] == "not_inspected"
        assert check(client, png(100)).json()["verdict"] == "pass"


def test_a_token_host_and_origin_keep_others_out(learned, tmp_path):
    with serving(learned / "tile.ref", tmp_path / "a.db") as client:
        own = f"http://127.0.0.1:{client.base_url.port}"
        for headers, status in (
            ({"Origin": own}, 200),
            ({"Host": "elsewhere.example"}, 400),
            ({"Origin": "http://elsewhere.example"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "same-site"}, 403),
        ):
            assert client.get("/log.csv", headers=headers).status_code == status
            assert client.post("/check", headers=headers).status_code == status
        with pytest.raises(ValueError, match="another station"):
            tg.serve(learned / "tile.ref", log=tmp_path / "a.db", port=0)
    with serving(learned / "tile.ref", tmp_path / "b.db", allow_host="line.example") as client:
        token = (kept := tmp_path / "b.db.token").read_text().strip()
        assert kept.stat().st_mode & 0o077 == 0
        for path in ("/", "/log.csv", "/state", "/page/station.js"):
            assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
            assert client.get(path, auth=("any", token)).status_code == 200
        bearer = {"Authorization": f"Bearer {token}"}
        assert client.get("/", headers=bearer | {"Host": "line.example"}).status_code == 200
        assert client.get("/", headers=bearer | {"Host": "other.example"}).status_code == 400


def test_the_log_only_grows_and_keeps_pictures_within_its_space(tmp_path):
    with audit.Log(tmp_path / "line.db", 30_000) as log:
        for number in range(1, 101):
            row = dict.fromkeys(("checked_at", "product", "source", "version"), "x")
            row |= {"verdict": "pass" if number % 2 else "fail", "defects": [], "tolerances": {}}
            with log.transaction():
                log.add_picture(row | {"id": log.add("verdicts", row)}, bytes(500), b"")
            if number <= 2:
                log.overrule(number, "fail" if number % 2 else "pass", "A", "looked again")
        kept = [row["id"] for row in log.verdicts("1 ORDER BY v.id") if row["has_picture"]]
    assert kept == sorted([1, 2, *range(61, 100, 2), *range(22, 101, 2)])
    with closing(sqlite3.connect(tmp_path / "line.db", isolation_level=None)) as database:
        for change in ("DELETE FROM verdicts", "UPDATE overrules SET who = 'B'"):
            with pytest.raises(sqlite3.IntegrityError, match="only grows"):
                database.execute(change)
        database.execute("PRAGMA user_version = 2")
    (tmp_path / "notes.txt").write_text("These are somebody's notes." * 9)
    for name, told in (("line.db", "upgrade texgauge"), ("notes.txt", "not a database")):
        with pytest.raises(ValueError, match=told), audit.Log(tmp_path / name, 0):
            pass


def taught_a_bad_part(reference, learned, log):
    """Overrule a part that passed, and return the status of teaching it and the proposed file."""
    with serving([reference], log, samples=learned / "good") as client:
        overrule(client, check(client, png(100)).json()["id"], "fail")
        if (answer := client.post("/teach")).is_error:
            return answer.text, None
        eventually(lambda: client.get("/state").json()["teaching"]["status"] != "running")
        proposal = client.get("/state").json()["teaching"]
        return proposal["status"], client.get(f"/references/{proposal['reference_sha256']}").content


def test_teaching_a_bad_part_loses_no_earlier_lesson(learned, tmp_path, quick_learning):
    knot = pixels(101, 40)
    tg.learn([knot], update=learned / "tile.ref", output=tmp_path / "knots.ref")
    status, proposed = taught_a_bad_part(tmp_path / "knots.ref", learned, tmp_path / "a.db")
    (tmp_path / "new.ref").write_bytes(proposed)
    assert status == "ready"
    assert tg.load_reference(tmp_path / "new.ref").check(knot).passed

    tg.learn(learned / "good", defective=[knot], output=tmp_path / "known.ref")
    refusal, _ = taught_a_bad_part(tmp_path / "known.ref", learned, tmp_path / "b.db")
    assert "would lose the defects that it knows" in refusal


def test_folders_drift_and_teaching_survive_a_restart(learned, tmp_path):
    references, camera = [learned / "tile.ref", learned / "twin.ref"], tmp_path / "camera"
    shutil.copytree(learned / "good", tmp_path / "samples" / "tile")
    camera.mkdir()
    options = {"watch": camera, "samples": tmp_path / "samples"}

    def state(product="tile"):
        return client.get("/state", params={"product": product}).json()

    def verdict():
        return check(client, png(101, 40), product="tile").json()["verdict"]

    with serving(references, tmp_path / "line.db", **options) as client:
        assert check(client, png(100)).status_code == 404
        (camera / "tile" / "4711.png").write_bytes(png(101, 40))
        (found,) = eventually(lambda: client.get("/verdicts?part=471").json())
        assert (found["product"], found["part"], found["verdict"]) == ("tile", "4711", "fail")
        assert client.get("/verdicts", params={"until": "2020-01-01T00:00"}).json() == []
        for seed in range(200, 240):
            check(client, png(seed, lightness=64), product="twin")
        assert "drift in color" in (drift := state("twin")["drift"])[0]

        assert client.post("/teach?product=tile").status_code == 409
        overrule(client, found["id"], "pass")
        overrule(client, check(client, png(100), product="tile").json()["id"], "fail")
        client.post("/teach?product=tile")
        eventually(lambda: state()["teaching"]["status"] != "running")
        proposal = state()["teaching"]
        assert (proposal["status"], proposal["taught"]) == ("ready", 2)
        assert ("4711", "fail", "pass") in [
            (c["part"], c["before"], c["after"]) for c in proposal["changes"]
        ]
        wanted = {"reference_sha256": proposal["reference_sha256"], "who": "B"}
        assert client.post("/switch?product=twin", json=wanted).status_code == 409
        with ThreadPoolExecutor(1) as pool:
            verdicts = [verdict()]
            switching = pool.submit(client.post, "/switch?product=tile", json=wanted)
            while not switching.done():
                verdicts.append(verdict())
        assert [*verdicts, verdict()] == sorted([*verdicts, "pass"])
        assert set(verdicts) - {"pass"} == {"fail"}

    with serving(references, tmp_path / "line.db", **options) as client:
        assert (verdict(), state("twin")["drift"]) == ("pass", drift)
        stored = client.get(f"/references/{wanted['reference_sha256']}").content
        assert hashlib.sha256(stored).hexdigest() == wanted["reference_sha256"]
        assert client.post("/undo?product=tile", json=wanted).status_code == 204
        assert verdict() == "fail"
        assert [row["who"] for row in logged(client, "events") if row["kind"] == "switch"] == [
            "B"
        ] * 2
        (camera / "tile" / "4712.png").write_bytes(png(100))
        eventually(lambda: client.get("/verdicts?part=4712").json())
        time.sleep(1.5)  # A listing of the folder would by now have offered the first file again.
        assert [row["part"] for row in logged(client) if row["part"]] == ["4711", "4712"]


def test_every_verdict_that_was_sent_survives_a_kill(learned, tmp_path):
    port, sent = free_port(), []
    command = (
        "serve",
        learned / "tile.ref",
        "--log",
        tmp_path / "line.db",
        "--port",
        port,
        "--jobs",
        1,
    )
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)

    def send():
        with suppress(httpx.TransportError):
            while True:
                sent.append(check(client, png(100)).json()["id"])

    with subprocess.Popen([sys.executable, "-m", "texgauge", *map(str, command)]) as server, client:
        try:
            eventually(lambda: client.get("/health").status_code == 200)
            with ThreadPoolExecutor(3) as pool:
                for _ in range(3):
                    pool.submit(send)
                eventually(lambda: len(sent) > 20)
                server.kill()
        finally:
            server.kill()
    with audit.Log(tmp_path / "line.db", 0) as log:
        assert set(sent) <= {row["id"] for row in log.verdicts("1")}


def test_a_log_of_format_1_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "line.db")) as database:
        database.executescript(Path(__file__).with_name("version1.sql").read_text(encoding="utf-8"))
    with audit.Log(tmp_path / "line.db", 0) as log:
        (row,) = log.search({"part = ?": "4711"}, 9)
    assert (row["verdict"], row["overruled_to"], row["tolerances"]) == (
        "fail",
        "pass",
        {"max_size": 3},
    )


@pytest.mark.filterwarnings("ignore::texgauge.FolderWarning")
def test_the_page_in_a_browser(learned, tmp_path, browser):
    from playwright.sync_api import expect

    page, errors = browser.new_page(viewport={"width": 400, "height": 800}), []
    page.on("pageerror", lambda error: errors.append(error))
    name = "<img src=x onerror=alert(1)>"
    (camera := tmp_path / "camera").mkdir()
    with serving(learned / "tile.ref", tmp_path / "line.db", quiet=4, watch=camera) as client:
        page.goto(str(client.base_url))
        expect(page.locator("#word")).to_have_text("WAITING")
        for image, word in ((png(100), "PASS"), (b"", "NOT INSPECTED"), (png(101, 40), "FAIL")):
            check(client, image, part=name)
            expect(page.locator("#word")).to_contain_text(word)
        expect(page.locator("#part")).to_have_text(f"Part {name}")
        expect(page.locator("#picture")).to_be_visible(timeout=60_000)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        page.locator("#rejects button").first.click()
        page.fill("#overrule [name=who]", "A")
        page.fill("#overrule [name=why]", "<b>dust</b>")
        page.get_by_text("it is good").click()
        page.fill("#search [name=part]", "<img")
        page.get_by_role("button", name="Search").click()
        expect(page.locator("#found")).to_contain_text("Overruled to pass by A: <b>dust</b>")
        page.click("#teach")
        expect(page.locator("#changes")).to_contain_text("FAIL → ✓ PASS", timeout=60_000)
        page.click("#switch")
        expect(page.locator("#undo")).to_be_visible(timeout=60_000)
        expect(page.locator("#word")).to_have_text("NO PARTS", timeout=10_000)

        for seed in range(200, 240):
            check(client, png(seed, lightness=64))
        expect(page.locator("#warnings")).to_contain_text("a drift in color")
        camera.rmdir()
        expect(page.locator("#word")).to_contain_text("NOT READY", timeout=10_000)
        expect(page.locator("#open-last")).to_be_hidden()
    expect(page.locator("#word")).to_contain_text("NO CONNECTION", timeout=10_000)
    assert not errors
