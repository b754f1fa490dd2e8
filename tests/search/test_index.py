import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import tifffile
from multiscale_oracles import small_textures

import texgauge as tg
from texgauge import TextureIndex, search_files
from texgauge.batch.journal import sqlite_address

IMAGES = list(small_textures(8))
TIME = 10**18


def save(path, image):
    """In a format, and with a time, that make the file's stamp the same on every machine."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"P6 %d %d 255\n" % image.shape[1::-1] + image.tobytes())
    os.utime(path, ns=(TIME, TIME))


@pytest.fixture
def folder(tmp_path):
    for number, image in enumerate(IMAGES[:6]):
        save(tmp_path / "images" / f"{number}.ppm", image)
    return tmp_path / "images"


@pytest.fixture
def index(folder):
    TextureIndex(folder, folder.with_name("kept.index"))
    return folder.with_name("kept.index")


def change(index, statement):
    with closing(sqlite3.connect(index)) as database, database:
        return database.execute(statement).fetchall()


def mean_color(image):
    return image.mean(axis=(0, 1))


@pytest.mark.parametrize("descriptor", [tg.Multiscale(), tg.ColorLBP()])
def test_results_are_in_the_order_of_the_divergences(folder, descriptor):
    signatures = [descriptor.describe(image) for image in IMAGES]
    expected = descriptor.divergence(signatures[6], signatures[:6])[0]
    rows = search_files(IMAGES[6], folder, top=4, descriptor=descriptor)
    assert [Path(row["file"]).stem for row in rows] == list(map(str, np.argsort(expected)[:4]))
    assert [row["divergence"] for row in rows] == sorted(expected)[:4]
    assert [row["rank"] for row in rows] == [1, 2, 3, 4]


def test_equal_images_keep_the_order_of_their_files(folder):
    for name in ("copy10", "copy9"):
        save(folder / f"{name}.ppm", IMAGES[3])
    rows = search_files(folder / "3.ppm", folder, top=3)
    assert [(Path(row["file"]).stem, row["divergence"]) for row in rows] == [
        ("3", 0), ("copy9", 0), ("copy10", 0)
    ]  # fmt: skip


def test_only_new_and_changed_files_are_read(folder, index):
    before = index.read_bytes()
    assert TextureIndex(folder, index).described == 0
    assert index.read_bytes() == before
    save(folder / "new.ppm", IMAGES[6])
    save(folder / "2.ppm", IMAGES[7])  # of the same size
    os.utime(folder / "2.ppm", ns=(TIME, TIME + 10**6))
    (folder / "4.ppm").unlink()
    updated = TextureIndex(folder, index)
    assert updated.described == 2
    assert updated.search(IMAGES[7]) == search_files(IMAGES[7], folder)
    assert change(index, "SELECT count(*) FROM results") == [(6,)]


def test_folders_share_an_index_without_mixing_or_losing_files(folder, index):
    other = folder.with_name("other")
    save(other / "0.ppm", IMAGES[7])  # the name, size and time of one in the first folder
    away = folder.rename(folder.with_name("unmounted"))
    assert search_files(IMAGES[7], other, index=index)[0]["divergence"] == 0
    away.rename(folder)
    assert TextureIndex([folder, other], index).described == 0


@pytest.mark.parametrize("writable", [True, False])
@pytest.mark.parametrize(("version", "described"), [(1, 7), (2, 0)])
def test_an_index_of_each_release_serves_wherever_it_is_moved(
    folder, monkeypatch, version, described, writable
):
    """Those of version 1 may hold files that were misread, so theirs are described again."""
    np.save(folder / "stack.npy", np.array(IMAGES[5:])[..., 0])
    os.utime(folder / "stack.npy", ns=(TIME, TIME))
    index = Path(shutil.copy(Path(__file__).with_name(f"version{version}.index"), folder.parent))
    stored = index.read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: writable)  # File modes do not bind root.
    collection = TextureIndex(folder, index)
    assert (len(collection), collection.described) == (9, described)
    np.testing.assert_allclose(collection.signatures, TextureIndex(folder).signatures, atol=1e-9)
    if writable:
        assert TextureIndex(folder, index).described == 0
    else:
        assert index.read_bytes() == stored


def test_files_that_0_2_0_may_have_misread_are_described_again(folder, monkeypatch):
    monkeypatch.setattr("texgauge.search.storage.is_read_as_before", lambda path: False)
    index = shutil.copy(Path(__file__).with_name("version2.index"), folder.parent)
    assert TextureIndex(folder, index).described == len(TextureIndex(folder)) == 6


def test_an_index_records_its_channel_and_spacing(tmp_path):
    def write(name, marker, size):
        planes = np.array([IMAGES[0][..., 0], marker]).repeat(size, 1).repeat(size, 2)
        metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "CD3"]}}
        metadata |= {"PhysicalSizeX": 1 / size, "PhysicalSizeY": 1 / size}
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", planes, metadata=metadata)
        return tmp_path / f"{name}.ome.tif"

    files, index = [write(n, IMAGES[n][..., 1], 2) for n in (1, 2, 3)], tmp_path / "a.index"
    assert len(TextureIndex(files, index, channel="CD3", spacing=0.001)) == 3
    later = TextureIndex(files, index)
    best = later.search(write("query", IMAGES[2][..., 1], 4))[0]
    assert (later.described, best["file"], best["page"]) == (0, str(files[1]), 1)
    assert best["divergence"] == pytest.approx(0, abs=1e-6)
    assert search_files(tmp_path / "query.ome.tif", files, index=index)[0] == best
    with pytest.raises(ValueError, match="built with channel=CD3, not DAPI"):
        TextureIndex(files, index, channel="DAPI")
    with pytest.raises(ValueError, match=r"built with spacing=0\.001, not 0\.002"):
        TextureIndex(files, index, spacing=0.002)


def test_each_page_of_a_stack_is_a_result(folder, index):
    tifffile.imwrite(folder / "stack.tif", np.array(IMAGES[5:])[..., 0], photometric="minisblack")
    for described in (1, 0):
        collection = TextureIndex(folder, index)
        (best,) = collection.search(IMAGES[7][..., 0], 1)
        assert (len(collection), collection.described) == (9, described)
        assert (Path(best["file"]).name, best["page"], best["divergence"]) == ("stack.tif", 2, 0)


def test_a_stack_with_a_bad_page_keeps_the_numbers_of_the_others(folder, index):
    for image in (IMAGES[6], IMAGES[6][:2], IMAGES[7]):
        tifffile.imwrite(folder / "stack.tif", image, photometric="rgb", append=True)
    for _ in range(2):
        best, bad = search_files(IMAGES[7], folder, top=1, index=index)
        assert (best["page"], best["divergence"], bad["page"], bad["rank"]) == (2, 0, 1, None)


def test_a_name_that_is_not_unicode_is_indexed(folder, index):
    save(folder / os.fsdecode(b"caf\xe9 ?#%.ppm"), IMAGES[6])
    odd = index.with_name("a?b#c%20.index")
    assert [TextureIndex(folder, odd).described for _ in range(2)] == [7, 0]


def test_a_bad_file_costs_its_own_row_and_leaves_no_stale_signature(folder, index):
    (folder / "1.ppm").write_bytes(b"P6 40 40 255\n")
    save(folder / "tiny.ppm", IMAGES[0][:2])
    rows = search_files(IMAGES[1], folder, index=index)
    assert [row["status"] for row in rows] == ["ok"] * 5 + ["unreadable", "unusable"]
    assert "1.ppm" in rows[5]["message"]
    assert "too small" in rows[6]["message"]
    assert rows[0]["divergence"] > 0


@pytest.mark.parametrize("other", ["c2o", tg.Multiscale(rotation_invariant=True), mean_color])
def test_another_descriptor_is_refused(folder, index, other):
    before = index.read_bytes()
    with pytest.raises(ValueError, match=r"kept.index was built by Multiscale\(rotation_inv"):
        TextureIndex(folder, index, descriptor=other)
    assert index.read_bytes() == before


def test_an_edited_function_is_refused(folder, tmp_path):
    TextureIndex(folder, tmp_path / "own", descriptor=lambda image: mean_color(image))
    assert TextureIndex(folder, tmp_path / "own", descriptor=lambda i: mean_color(i)).described == 0
    with pytest.raises(ValueError, match="has changed since it built"):
        TextureIndex(folder, tmp_path / "own", descriptor=lambda image: image.std(axis=(0, 1)))


def test_a_function_that_fails_on_one_image_costs_that_row(folder):
    def fussy(image):
        return (
            np.ones(len(image) // 32) if len(image) < 100 else [np.nan] * (len(image) == 100) or [1]
        )

    save(folder / "long.ppm", np.tile(IMAGES[0], (2, 1, 1)))
    save(folder / "nan.ppm", np.tile(IMAGES[0], (3, 1, 1))[:100])
    long, nan = TextureIndex(folder, descriptor=fussy).failures
    assert "2 numbers and others have 1" in long["message"]
    assert "NaN or infinity" in nan["message"]


@pytest.mark.parametrize("content", [b"", b"my notes", None])
def test_a_file_that_is_no_index_is_never_changed(folder, tmp_path, content):
    path = tmp_path / "mine"
    if content is None:
        change(path, "CREATE TABLE files (path)")
    else:
        path.write_bytes(content)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="mine is not a texgauge index"):
        TextureIndex(folder, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 4", "kept.index is of format version 4"),
        ("DROP TABLE results", "kept.index is damaged"),
        ("DELETE FROM facts", "kept.index is damaged"),
        ("UPDATE results SET data = 3", "kept.index is damaged"),
    ],
)
def test_a_newer_or_broken_index_is_refused(folder, index, statement, message):
    change(index, statement)
    with pytest.raises(ValueError, match=message):
        TextureIndex(folder, index)


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9])
def test_a_cut_index_is_refused(folder, index, kept):
    os.truncate(index, int(index.stat().st_size * kept))
    with pytest.raises(ValueError, match=r"kept\.index is damaged"):
        TextureIndex(folder, index)


def test_a_signature_with_a_flipped_bit_is_made_again(folder, index):
    expected, content = TextureIndex(folder).signatures, bytearray(index.read_bytes())
    content[content.index(expected[3].tobytes()) + 6] ^= 1
    index.write_bytes(content)
    mended = TextureIndex(folder, index)
    assert mended.described == 1
    assert np.array_equal(mended.signatures, expected)


def test_a_read_only_index_serves_until_it_is_out_of_date(folder, index, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # file modes do not bind root
    assert len(TextureIndex(folder, index)) == 6
    save(folder / "new.ppm", IMAGES[6])
    with pytest.raises(ValueError, match="out of date and read-only"):
        TextureIndex(folder, index)


def test_an_interrupted_run_keeps_what_it_finished(folder, tmp_path):
    def interrupt(done, total):
        if done >= 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        TextureIndex(folder, tmp_path / "index", on_progress=interrupt)
    resumed = TextureIndex(folder, tmp_path / "index")
    assert resumed.described == 3
    assert np.array_equal(resumed.signatures, TextureIndex(folder).signatures)


KILLED = """
import os, signal, sys, time
from texgauge.search.index import TextureIndex

def report(done, total):
    if done == 2:
        time.sleep(1.1)
    if done == 4:
        os.kill(os.getpid(), signal.SIGKILL)

TextureIndex(*sys.argv[1:], on_progress=report)
"""


@pytest.mark.slow
def test_a_killed_run_keeps_all_but_its_last_second(folder, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, folder, tmp_path / "index"], check=False)
    assert killed.returncode == -9
    resumed = TextureIndex(folder, tmp_path / "index")
    assert 3 <= resumed.described <= 4
    assert np.array_equal(resumed.signatures, TextureIndex(folder).signatures)


def test_runs_at_the_same_time_share_an_index(folder, index):
    for number in range(6):
        os.utime(folder / f"{number}.ppm")
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: search_files(IMAGES[6], folder, index=index), range(3)))
    assert runs == [search_files(IMAGES[6], folder)] * 3
    assert TextureIndex(folder, index).described == 0


def test_the_address_of_an_index_on_a_network_share():
    assert (
        sqlite_address(PureWindowsPath(r"\\lab\data\a b.index")) == "file:////lab/data/a%20b.index"
    )
    assert sqlite_address(PureWindowsPath(r"C:\a.index")) == "file:///C:/a.index"
