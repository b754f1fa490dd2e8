import csv
import io
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from multiscale_oracles import small_textures
from PIL import Image

from texgauge import search_files
from texgauge.cli import running

IMAGES = list(small_textures(7))
CRASHING = """
import os

def describe(image):
    if len(image) == 13:
        os._exit(139)
    return image.mean(axis=(0, 1))
"""


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    os.mkdir("in")
    names = [*(f"in/{number}.png" for number in range(5)), "in/<b>$x^$.png", "query.png"]
    for name, image in zip(names, IMAGES, strict=True):
        Image.fromarray(image).save(name)


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.slow
def test_workers_a_cluster_and_the_index_all_give_the_table_of_the_library(cli):
    from distributed import LocalCluster

    status, first, _ = cli("search", "query.png", "in", "--jobs", 2, "--index", "in/all.index")
    expected = [(row["file"], row["divergence"]) for row in search_files("query.png", "in")]
    assert status == 0
    assert [(row["file"], float(row["divergence"])) for row in table(first)] == expected
    _, again, said = cli("search", "query.png", "in", "--index", "in/all.index")
    assert again == first
    assert "Read 0 new or changed file(s); 6 were in the index" in said
    assert "Passed over" not in said
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **local) as cluster:
        assert (
            cli("search", "query.png", "in", "--scheduler", cluster.scheduler_address)[1] == first
        )


@pytest.mark.slow
def test_a_file_that_kills_its_worker_costs_its_own_row(cli):
    Path("crashing_descriptor.py").write_text(CRASHING)
    Image.fromarray(IMAGES[0][:13]).save("in/2b.png")
    options = ("--descriptor", "crashing_descriptor:describe", "--jobs", 2)
    status, out, _ = cli("search", "query.png", "in", *options)
    *good, bad = table(out)
    assert (status, len(good), bad["file"], bad["rank"]) == (1, 6, "in/2b.png", "")
    assert "crashed" in bad["message"]


def test_the_contact_sheet(cli, tmp_path, browse):
    Path("in/bad.png").write_text("<i>")
    files = ("-o", "s.html", "-o", "in/s.png", "-o", "s.csv")
    assert cli("search", "in/<b>$x^$.png", "in", "--top", 3, *files)[:2] == (1, "")
    rows, page = table(Path("s.csv").read_text()), browse(tmp_path / "s.html")
    assert [row["status"] for row in rows] == ["ok", "ok", "ok", "unreadable"]
    captions = [text.split("\n")[1] for text in page.locator("figcaption").all_inner_texts()]
    assert captions == ["in/<b>$x^$.png", *(row["file"] for row in rows[:3])]
    assert "in/bad.png" in page.inner_text("ul")
    assert page.locator("b").count() == 0
    assert Image.open("in/s.png").width > 800
    assert sorted(os.listdir()) == [".s.html.journal", "in", "query.png", "s.csv", "s.html"]


def test_a_folder_with_nothing_readable_still_gets_its_page(cli):
    os.mkdir("bad")
    Path("bad/a.png").write_text("")
    status, out, _ = cli("search", "query.png", "bad", "-o", "s.html", "-o", "s.svg")
    assert (status, [row["status"] for row in table(out)]) == (1, ["unreadable"])
    assert "the file is empty" in Path("s.html").read_text()


def test_resume_completes_an_interrupted_run_without_an_index(cli, monkeypatch):
    @contextmanager
    def interrupting(label):
        def update(done, total):
            if done >= 5:
                raise KeyboardInterrupt

        yield update

    undisturbed = cli("search", "query.png", "in")[1]
    with monkeypatch.context() as patch:
        patch.setattr(running, "progress_bar", interrupting)
        assert cli("search", "query.png", "in", "-o", "s.csv")[0] == 130
    status, _, said = cli("search", "query.png", "in", "-o", "s.csv", "--resume")
    assert (status, Path("s.csv").read_bytes().decode()) == (0, undisturbed)
    assert "4 were in the index" in said
    assert sorted(os.listdir()) == [".s.csv.journal", "in", "query.png", "s.csv"]
    assert cli("search", "query.png", "in", "-o", "s.csv", "--resume")[0] == 0


def test_a_turned_or_masked_query_finds_its_image(cli):
    Image.fromarray(np.rot90(IMAGES[2])).save("turned.png")
    best = table(cli("search", "turned.png", "in", "--rotation-invariant")[1])[0]
    assert (best["file"], float(best["divergence"])) == ("in/2.png", pytest.approx(0, abs=1e-9))
    Image.fromarray(np.hstack([IMAGES[0], IMAGES[4]])).save("two.png")
    Image.fromarray(np.tile(np.arange(80) >= 40, (40, 1))).save("mask.png")
    best = table(cli("search", "two.png", "in", "--mask", "mask.png")[1])[0]
    assert (best["file"], best["divergence"]) == ("in/4.png", "0.0")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.png", "in", "--index", "new"], 1, "missing.png"),
        (["query.png", "in", "--index", "in/0.png", "--overwrite"], 2, "not a texgauge index"),
        (["query.png", "in", "--index", "new", "-o", "in/0.png"], 2, "exists"),
        (["query.png", "in", "--index", "s.csv", "-o", "s.csv"], 2, "named twice"),
        (["query.png", "in", "--index", "in"], 2, "is a folder"),
        (["query.png", "in", "--resume"], 2, "--index"),
        (
            ["query.png", "in", "--descriptor", "c2o", "--rotation-invariant"],
            2,
            "leave it out with c2o",
        ),
        (["query.png", "in", "--descriptor", "sift"], 2, "unknown"),
    ],
)
def test_refusals_change_nothing(cli, tmp_path, arguments, status, message):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, found = contents(), cli("search", *arguments)
    assert found[:2] == (status, "")
    assert message in found[2]
    assert contents() == before
