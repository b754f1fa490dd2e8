import csv
import io
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from inspection_oracles import framed, good, pitted, saved, surface
from scipy import ndimage

import texgauge as tg
from texgauge import check_files
from texgauge.inspection.job import CheckJob
from texgauge.io.discovery import Entry
from texgauge.report.check import check_report

pytestmark = pytest.mark.slow

HOSTILE = "=1+1<b>$x$.png"


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """A reference for parts on a table, and a day's photographs."""
    folder = tmp_path_factory.mktemp("line")
    tg.learn([framed(x, seed)[0] for seed, x in enumerate(good())]).save(folder / "product.ref")
    today = {
        "fine/a.png": surface(100),
        "fine/b.png": good()[1],
        "bad/pit/c.png": pitted(surface(102)),
        f"bad/tint/{HOSTILE}": surface(103, shift=(0, 12, 0)),
    }
    for seed, (name, image) in enumerate(today.items()):
        saved(folder / "today" / name, framed(image, seed)[0])
    (folder / "today" / "cut.png").write_bytes((folder / "today/fine/a.png").read_bytes()[:300])
    return folder


@pytest.fixture
def here(line, tmp_path, monkeypatch):
    shutil.copytree(line, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_rows_status_rates_and_page(cli, here, browse):
    status, out, err = cli(
        "check", "product.ref", "today", "--defective", "today/bad", "-o", "day.html", "--jobs", 1
    )
    rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 1
    assert [(row["passed"], row["reason"]) for row in rows] == [
        *(("False", reason) for reason in ("local", "color", "unusable")),
        *[("True", "")] * 2,
    ]
    reference = tg.load_reference("product.ref")
    assert [float(r["score"]) for r in rows] == [reference.check(r["file"]).score for r in rows]
    assert float(rows[1]["delta_a"]) == pytest.approx(12, abs=0.7)
    assert rows[0]["spot_kind"] == "dark spot"
    assert "2 passed, 3 failed: 1 color, 1 local, 1 unusable." in err
    assert "defective: 2 of 2 failed; detection rate 100.0%, AUROC 0.667" in err

    page = browse(here / "day.html")
    assert page.inner_text("h1") == "3 of 5 failed"
    assert page.locator("#failed b").all_inner_texts() == [
        "today/cut.png",
        f"today/bad/tint/{HOSTILE}",
        "today/bad/pit/c.png",
    ]
    assert page.locator("#failed img").count() == page.locator("#passed img").count() == 4
    assert "the part, found on its plain background" in page.inner_text("#region")
    assert "defective: pit" in page.inner_text("#rates")
    spot = (int(rows[0]["spot_x"]), int(rows[0]["spot_y"]))
    color_at = """([x, y]) => {
        const canvas = document.createElement("canvas").getContext("2d");
        canvas.drawImage([...document.querySelectorAll("#failed img")].at(-1), 0, 0);
        return [...canvas.getImageData(x, y, 1, 1).data];
    }"""
    assert page.evaluate(color_at, spot)[0] - page.evaluate(color_at, spot)[2] > 100  # red heat
    assert max(page.evaluate(color_at, [1, 1])[:3]) < 110  # the table is dimmed


def test_status_0_and_tolerances(cli, here):
    assert cli("check", "product.ref", "today/fine", "--jobs", 1)[0] == 0
    status, _, err = cli(
        "check", "product.ref", "today/fine", "--max-delta-e", 0.01, "-o", "a.jsonl", "--jobs", 1
    )
    row = json.loads((here / "a.jsonl").read_text().splitlines()[0])
    assert (status, row["passed"], row["reason"], row["max_delta_e"]) == (1, False, "color", 0.01)
    assert "39 of 39 good samples exceed" in err


def timeless(path):
    """The bytes of a table, without the times of its checks."""
    return re.sub(rb"[\d-]{10}T[\d:.]{12}\+00:00", b"", path.read_bytes())


def test_the_table_is_the_same_on_workers_and_after_resuming(cli, here):
    rows = check_files("product.ref", "today", output="one.csv")
    expected = timeless(here / "one.csv")
    assert [row["passed"] for row in rows] == [False, False, False, True, True]

    def interrupt(done, total):
        if done >= 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check_files("product.ref", "today", output="cut.csv", on_progress=interrupt)
    assert cli("check", "product.ref", "today", "-o", "cut.csv", "--resume", "--jobs", 2)[0] == 1
    assert timeless(here / "cut.csv") == expected

    tg.learn(good(19)).save("product.ref", overwrite=True)
    with pytest.raises(ValueError, match="other settings"):
        check_files("product.ref", "today", output="cut.csv", resume=True)


def test_on_a_cluster(cli, here):
    distributed = pytest.importorskip("distributed")
    check_files("product.ref", "today", output="one.csv")
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    with distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster:
        cli(
            "check",
            "product.ref",
            "today",
            "-o",
            "two.csv",
            "--scheduler",
            cluster.scheduler_address,
        )
    assert timeless(here / "two.csv") == timeless(here / "one.csv")


def test_a_name_stays_text_in_a_spreadsheet(here, monkeypatch):
    monkeypatch.chdir(here / "today" / "bad" / "tint")
    check_files(here / "product.ref", HOSTILE, output=here / "a.csv")
    assert (here / "a.csv").read_text().splitlines()[1].startswith(f"'{HOSTILE},")


def test_masks_by_name(here):
    saved(here / "masks" / "a.png", framed(surface(100), 0)[1])
    first, second = check_files("product.ref", "today/fine", masks="masks")
    assert first["passed"]
    assert (second["reason"], "no mask" in second["message"]) == ("unusable", True)
    assert second["message"].endswith("--mask FILE")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["today", "product.ref"], "name the reference first"),
        (["today/fine/a.png", "today"], "a.png is damaged, or is not a texgauge reference"),
        (["product.ref", "today", "-o", "mine.csv"], "mine.csv exists"),
        (["product.ref", "today", "--report", "mine.html", "-o", "new.csv"], "mine.html exists"),
        (["product.ref", "today", "-o", "product.ref", "--overwrite"], "end the name in .csv"),
        (["product.ref", "today", "--max-contrast", "0.8"], "max_contrast=0.8"),
        (["product.ref", "today", "--defects", "mine.csv", "-o", "new.csv"], "mine.csv exists"),
        (["product.ref", "today", "--defects", "new.csv", "-o", "mine.csv"], "mine.csv exists"),
        (["product.ref", "today", "--defects", "a.csv", "-o", "a.csv"], "named twice"),
        (["product.ref", "today/fine", "--save-masks", "today/bad", "--overwrite"], "other files"),
        (["product.ref", "today", "--false-reject", "0.01"], "at least 99 parts"),
        (["product.ref", "today", "--max-defects", "-1"], "max_defects=-1"),
        (["product.ref", "today/cut.png", "--watch"], "is not a folder"),
        (["product.ref", "today", "--watch", "--report", "a.html"], "leave out --report"),
        (["product.ref", "today", "--watch", "-o", "mine.csv"], "cannot resume"),
        (["product.ref", "today", "--mask", "gone.png"], "gone.png does not exist"),
    ],
)
def test_wrong_usage_changes_nothing(cli, here, arguments, words):
    for name in ("mine.csv", "mine.html"):
        (here / name).write_text("mine")
    before = {path: path.read_bytes() for path in here.glob("[!.]*.*")}
    status, out, err = cli("check", *arguments)
    assert (status, out, words in err) == (2, "", True)
    assert {path: path.read_bytes() for path in here.glob("[!.]*.*")} == before


def test_a_page_of_10000_images_stays_small(here, browse):
    (row,) = check_files("product.ref", "today/bad/pit")
    path = str(here / row["file"])
    rows = [
        (Entry(f"{n}.png", path, ""), row | {"file": f"{n}.png", "score": 2 + n / 1000, "pages": 1})
        for n in range(10_000)
    ]
    text = check_report(CheckJob(reference=tg.load_reference("product.ref")), "a.ref", rows)
    (here / "day.html").write_text(text, encoding="utf-8")
    page = browse(here / "day.html")
    assert len(text) < 3e6
    assert page.locator("#failed b").first.inner_text() == "9999.png"
    assert page.evaluate("document.querySelectorAll('*').length") < 10_000
    assert all(f"{name}" in text for name in ("0.png", "5000.png"))


def test_help_imports_nothing_heavy():
    code = "import sys, texgauge.cli.check, texgauge.cli.entropy, texgauge.cli.learn"
    code += "; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not np.isin(["numba", "matplotlib", "distributed"], loaded.stdout.split()).any()


def table(path):
    return list(csv.DictReader(path.open(encoding="utf-8")))


def test_defects_and_their_masks(cli, here, browse):
    twice = framed(pitted(pitted(surface(102)), 10, 45, 7), 2)[0]
    saved(here / "today" / "bad" / "pit" / "c.tif", twice)
    command = ["check", "product.ref", "today", "-o", "a.csv", "--defects", "d.csv", "--jobs", 1]
    command += ["--save-masks", "today/masks"]
    assert cli(*command, "--report", "a.html")[0] == 1
    verdict, rows = tg.load_reference("product.ref").check(twice), table(here / "d.csv")
    assert [(row["file"][-5:], row["defect"]) for row in rows] == [
        ("c.png", "1"),
        ("c.tif", "1"),
        ("c.tif", "2"),
    ]
    for row, defect in zip(rows[1:], verdict.defects, strict=True):
        assert tuple(int(row[name]) for name in ("x", "y", "width", "height")) == defect.box
        assert (float(row["delta_e00"]), row["length_mm"]) == (defect.delta_e00, "")
    assert [row["defects"] for row in table(here / "a.csv")] == ["1", "2", "0", "", "0", "0"]
    masks = here / "today" / "masks"
    assert ((tg.read_image(masks / "bad/pit/c.tif.png") > 0) == verdict.mask).all()
    assert not tg.read_image(masks / "fine/a.png.png").any()
    assert browse(here / "a.html").locator("#failed li").all_inner_texts() == [
        *map(str, verdict.defects)
    ]

    def outputs():
        files = (path for path in here.rglob("*.*") if path.name != ".a.csv.journal")
        return {path: timeless(path) for path in files if path.is_file()}

    before = outputs()
    (here / "a.csv").write_bytes((here / "a.csv").read_bytes()[:-500])
    (here / "d.csv").write_bytes(before[here / "d.csv"][:-200])
    (masks / "bad/pit/c.tif.png").unlink()
    assert cli(*command, "--resume")[0] == 1
    other = ["check", "product.ref", "today/fine", "-o", "b.csv", "--resume"]
    assert "another run" in cli(*other, "--defects", "d.csv")[2]
    assert "another run" in cli(*other, "--save-masks", masks)[2]
    assert outputs() == before


def test_limits_on_defects_and_another_rate(cli, here):
    command = ["check", "product.ref", "today/bad/pit", "--jobs", 1]
    status, out, err = cli(*command, "--max-size", 9, "--max-defects", 1, "--false-reject", "10%")
    (row,) = csv.DictReader(io.StringIO(out))
    assert (status, row["defects"], row["max_size"]) == (0, "1", "9.0")
    assert "up to 1 defect(s) of at most 9 pixels" in err
    assert "10.0% asked" in err
    assert cli(*command, "--max-size", 4)[0] == 1


def test_detail_ratio_is_one_quantity_in_check_compare_and_search(tmp_path):
    image = surface(0, 128)
    noise = np.random.default_rng(0).normal(0, 1e-4, (9, *image.shape))
    reference = tg.learn(image / 255 + noise, false_reject=0.1)
    blurred = saved(tmp_path / "b.png", ndimage.gaussian_filter(image, (0.7, 0.7, 0)))
    (checked,), (found,) = check_files(reference, blurred), tg.search_files(image, tmp_path)
    compared = tg.compare(image, blurred)
    assert "contrast_ratio" not in checked
    assert compared.detail_ratio == found["detail_ratio"] < 0.5 < 0.9 < compared.contrast_ratio
    assert compared.detail_ratio == pytest.approx(checked["detail_ratio"], rel=0.05)
