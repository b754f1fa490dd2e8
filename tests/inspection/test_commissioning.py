import hashlib
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from inspection_oracles import good, pitted, saved, surface
from scipy.stats import binomtest

import texgauge as tg
from texgauge.inspection import parameters as params
from texgauge.inspection.commissioning import Shot, operating_points, pooled_variation


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("texgauge.io.arrivals.QUIET_UNKNOWN", 0.05)


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_errors_at_each_threshold_count_a_part_once():
    scores = {(False, "a"): [1], (False, "b"): [2, 4], (True, "c"): [3], (True, "d"): [5, 5, 5]}
    shots = [Shot(None, {"score": s}, key[0], key) for key in scores for s in scores[key]]
    points = operating_points(shots, [0.5, 1, 2, 3, 5])
    assert [point.false_rejects.share for point in points] == [1, 0.5, 0.25, 0.25, 0]
    assert [point.escapes.share for point in points] == [0, 0, 0, 0.5, 1]
    assert points[3].escapes.interval == pytest.approx(binomtest(1, 2).proportion_ci(0.9))
    shots[0] = shots[0]._replace(is_refused=True)
    assert operating_points(shots, [100])[0].false_rejects == (1, 2)


def test_variation_is_pooled_within_parts():
    assert pooled_variation([[9, 10, 11], [90, 100, 110], [7]]) == pytest.approx(0.1)
    assert pooled_variation([[7], []]) is None


def test_a_row_names_its_time_image_and_reference(reference):
    shutil.copy(Path(__file__).with_name("version2.ref"), "old.ref")
    reference.save("new.ref")
    files = saved(Path("in/a.png"), good()[0]), Path("in/b.png")
    files[1].write_bytes(b"damaged")
    start = datetime.now(UTC) - timedelta(milliseconds=1)
    given = [(reference, "new.ref"), ("old.ref",) * 2, (tg.load_reference("old.ref"), "old.ref")]
    for source, file in given:
        for row, path in zip(tg.check_files(source, "in", false_reject=0.2), files, strict=True):
            assert (row["image_sha256"], row["reference_sha256"]) == (sha256(path), sha256(file))
            assert start <= datetime.fromisoformat(row["checked_at"]) <= datetime.now(UTC)
            assert row["checked_at"].endswith("+00:00")
    files[1].unlink()
    rows = tg.watch("new.ref", "in", mask=saved(Path("mask.png"), np.full((64, 64), 255, np.uint8)))
    row = next(rows)
    rows.close()
    assert (row["image_sha256"], row["reference_sha256"]) == (sha256(files[0]), sha256("new.ref"))


@pytest.mark.slow
def test_the_commissioning_report(reference, browse, monkeypatch, tmp_path):
    monkeypatch.setattr(params, "TRIAL_SIZES", (1, 4))
    saved(Path("good/learned/a.png"), good()[1])
    shutil.copy("good/learned/a.png", "good/learned/copy.png")
    for seed in (100, 101, 102):
        saved(Path(f"good/{seed}/a.png"), surface(seed))
    saved(Path("bad/faint/a.png"), surface(104))
    saved(Path("bad/faint/b.png"), pitted(surface(104)))
    for side in (6, 8):
        saved(Path(f"bad/pit/{side}.png"), pitted(surface(105), 20, 20, side))
    rows = tg.check_files(reference, "good", defective="bad", by_folder=True, report="a.html")
    assert [row["passed"] for row in rows] == [True] * 6 + [False] * 3

    page = browse(tmp_path / "a.html")
    basis = page.inner_text("#basis")
    assert "Good: 5 image(s) of 4 part(s). Defective: 4 image(s) of 2 part(s)." in basis
    assert "learned from 2 of the good images" in basis
    in_use = page.locator("#errors tr", has_text="in use").inner_text()
    assert "0 of 4: 0.0% (0.0% to 52.7%)\t0.5 of 2: 25.0%" in in_use
    small, large = page.locator("#detection tbody tr").all()
    assert small.inner_text().startswith("2 pixels\t3\t0%")
    assert large.locator("b").all_inner_texts()[-1] == "100%"
    assert "in every photograph: 1 of 2" in page.inner_text("#repeats")
    lengths = [reference.check(f"bad/pit/{side}.png").defects[0].length for side in (6, 8)]
    assert f"{np.std(lengths, ddof=1) / np.mean(lengths):.1%} of" in page.inner_text("#repeats")


def test_a_report_says_what_it_could_not_measure(reference):
    saved(Path("bad/a.png"), pitted(surface(100)))
    Path("bad/b.png").write_bytes(b"damaged")
    tg.check_files(reference, "bad", defective="bad", report="a.html")
    page = Path("a.html").read_text()
    assert all(words in page for words in ("needs good parts too", "are none", "Not measured"))
    with pytest.raises(ValueError, match="are for the page"):
        tg.check_files(reference, "bad", by_folder=True)
    Path("parts.csv").write_text("file,group\na.png,1\n")
    with pytest.raises(ValueError, match=r"not in parts\.csv, such as .*b\.png"):
        tg.check_files(reference, "bad", groups="parts.csv", report="b.html")
