import numpy as np
import pytest
from inspection_oracles import good, saved

import texgauge as tg
from texgauge.inspection import observe
from texgauge.inspection.samples import parts_from_table
from texgauge.inspection.storage import digest
from texgauge.io.discovery import find_images

pytestmark = pytest.mark.slow


@pytest.fixture
def here(tmp_path, monkeypatch):
    for number, image in enumerate(good(20)):
        saved(tmp_path / "good" / f"part{number // 2}" / f"{number}.png", image)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_command_learns_what_the_function_does(cli, here):
    status, out, _ = cli("learn", "good", "-o", "a.ref", "--jobs", 2)
    tg.learn("good").save("b.ref")
    assert (status, (here / "a.ref").read_bytes()) == (0, (here / "b.ref").read_bytes())
    assert "true rate is 0.3% to 13.9% (90% interval)" in out
    assert "a change of color" in out
    assert "a spot 3 pixels across" in out


def test_an_interrupted_run_is_resumed(here, monkeypatch):
    measured, measure = [], observe.measure

    def counting(photo, framing):
        measured.append(photo)
        if len(measured) == 13:
            raise KeyboardInterrupt
        return measure(photo, framing)

    monkeypatch.setattr(observe, "measure", counting)
    with pytest.raises(KeyboardInterrupt):
        tg.learn("good", output="a.ref")
    with pytest.raises(FileExistsError, match="--resume"):
        tg.learn("good", output="a.ref")
    (here / "good" / "part1").rename(here / "away")
    with pytest.raises(ValueError, match="drop-missing"):
        tg.learn("good", output="a.ref", resume=True)
    (here / "away").rename(here / "good" / "part1")
    saved(here / "good" / "part0" / "0.png", good()[30])
    resumed = tg.learn(["good"], output="a.ref", resume=True)
    assert len(measured) == 13 + 8 + 1  # the rest, and the file that changed
    assert digest(resumed) == digest(tg.learn("good"))
    assert sorted(path.name for path in here.iterdir()) == [".a.ref.journal", "a.ref", "good"]
    assert (here / ".a.ref.journal").stat().st_size < 50_000  # It no longer holds the work.


def test_options_are_stored_and_bad_samples_left_out(cli, here):
    (here / "good" / "part0" / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    saved(here / "mask.png", np.tri(64, dtype=bool))
    options = ["--by-folder", "--false-reject", "10 %", "--crop", "2, 2, 60, 60", "--jobs", 1]
    status, out, _ = cli("learn", "good", "-o", "a.ref", "--mask", "mask.png", *options)
    assert status == 1
    assert "20 images of 10 parts. Inspected: the stored mask, within the crop 2,2,60,60." in out
    assert "part0/cut.png: cannot read" in out
    reference = tg.load_reference("a.ref")
    assert reference.false_reject == 0.1
    assert str(here) not in str(reference)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("file,group", "good/part{part}/{n}.png,P{part}"),
        ("\ufeffParts of May\r\nPart ID;File name;Note", "p{part} ;{n};ok"),
        ("image\ttile", "C:\\photos\\part{part}\\{n}.PNG\t{part}"),
    ],
)
def test_groups_as_people_save_them(here, header, row):
    lines = [header, *(row.format(n=n, part=n // 2) for n in range(24))]
    (here / "parts.csv").write_text("\n".join(lines), encoding="utf-8")
    parts = parts_from_table("parts.csv", find_images("good").entries)
    assert (len(set(parts)), parts[::2]) == (10, parts[1::2])


@pytest.mark.parametrize(
    ("arguments", "table", "words"),
    [
        (["--false-reject", "5"], "", "write 5 % as 0.05"),
        (["--crop", "1,2,3"], "", "X,Y,WIDTH,HEIGHT"),
        (["--groups", "t.csv"], "file,group\n0.png,a", "19 image(s) are not in t.csv"),
        (["--groups", "t.csv"], "file,group\n0.png,", "line 2: 0.png has no group"),
        (["--groups", "t.csv"], "file,group\n0.png,a\n0,b", "line 3: 0 is listed before"),
        (["--masks", "good/part0"], "", "no mask"),
        (["--by-folder", "--jobs", "1"], "", "at least 19 images of different parts"),
        (["-o", "t.csv"], "mine", "t.csv exists"),
        (["-o", "good/part0/0.png", "--overwrite"], "", "is also an input"),
    ],
)
def test_wrong_usage_writes_nothing(cli, here, arguments, table, words):
    (here / "t.csv").write_text(table)
    before = {path: path.read_bytes() for path in here.rglob("*.*")}
    status, _, err = cli("learn", "good", "-o", "a.ref", *arguments)
    assert (status, words in err) == (2, True)
    assert {path: path.read_bytes() for path in here.rglob("*.*")} == before


def test_the_page_shows_what_is_inspected(cli, here, browse):
    options = ["--crop", "0,0,32,64", "--pixel-size", 0.05, "--report", "a.html", "--jobs", 1]
    assert (
        "That is 50% of the frame, at 0.05 mm a pixel."
        in cli("learn", "good", "-o", "a.ref", *options)[1]
    )
    page = browse(here / "a.html")
    assert (page.inner_text("h1"), page.locator("img").count()) == (
        "50% of the frame is inspected",
        12,
    )
    assert tg.load_reference("a.ref").pixel_size == pytest.approx(0.05)


def test_resuming_a_finished_run_succeeds_and_replaces_only_its_own_reference(
    cli, here, monkeypatch, quick_learning
):
    command = ["learn", "good", "-o", "a.ref", "--resume"]
    first = cli(*command)
    with monkeypatch.context() as patch:
        patch.setattr(observe, "measure", None)  # Nothing is learned again.
        assert cli(*command) == first
    assert first[0] == 0
    assert "other settings (false_reject)" in cli(*command, "--false-reject", 0.1)[2]
    saved(here / "good" / "more.png", good()[30])
    assert "21 images" in cli(*command)[1]
    (here / "a.ref").write_text("mine")
    assert (cli(*command)[0], (here / "a.ref").read_text()) == (2, "mine")
