import pytest

from texgauge.io.discovery import find_images
from texgauge.io.output import atomic, write_text
from texgauge.io.tables import Csv, read_written_table, write_table


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = ["10.png", "2.PNG", "sub/1.tif", "[x].png"]
    for name in [*images, ".hidden.png", ".git/a.png", "Thumbs.db", "notes.txt"]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text("x")
    (tmp_path / "in" / "scan").write_bytes(b"II*\0")
    (tmp_path / "in" / "sub" / "loop").symlink_to(tmp_path / "in")


def relative(*paths, **options):
    return [entry.relative for entry in find_images(paths, **options).entries]


@pytest.mark.usefixtures("tree")
def test_folders_globs_and_named_files():
    assert relative("in") == ["2.PNG", "10.png", "[x].png", "scan", "sub/1.tif"]
    assert find_images("in").passed_over == 3
    assert relative("in", "in/10.png", exclude=["in/sub"]) == ["2.PNG", "10.png", "[x].png", "scan"]
    assert relative("in/s*/*.tif") == ["sub/1.tif"]
    assert relative("in/[x].png", "in/notes.txt", "gone.png") == [
        "[x].png",
        "notes.txt",
        "gone.png",
    ]
    with pytest.raises(ValueError, match="no images"):
        find_images("in/*.txt")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail():
        with atomic(tmp_path / "a", overwrite=True) as draft:
            draft.write_text("half")
            raise OSError("full")

    write_text(tmp_path / "a", "old")
    with pytest.raises(FileExistsError):
        write_text(tmp_path / "a", "new")
    with pytest.raises(OSError, match="full"):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_rows_read_back_as_written(tmp_path, name):
    names = ["=1+1.png", "'=a", "'b", '-"a",\n試料', "@x"]
    rows = [{"file": name, "value": -0.1 - 0.2, "count": 365.0} for name in names]
    write_table(tmp_path / name, rows)
    read = list(
        read_written_table(tmp_path / name, {"file": str, "value": float, "count": int}, [])
    )
    assert (read, type(read[0]["count"])) == (rows, int)


def test_formulas_stay_text_and_numbers_stay_numbers():
    form = Csv({"file": str, "value": float, "error": float})
    row = {"file": "=1+1.png", "value": -1.5, "error": float("nan")}
    assert form.encode([row]) == b"'=1+1.png,-1.5,\r\n"
