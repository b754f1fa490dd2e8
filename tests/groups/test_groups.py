import csv
import io
import os
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from scipy import ndimage, stats

import texgauge as tg
from texgauge.entropy.job import EntropyJob
from texgauge.groups import statistics
from texgauge.groups.design import apply_design, from_folders, from_table
from texgauge.io.discovery import Entry
from texgauge.io.files import ImageFile
from texgauge.io.loader import Page
from texgauge.io.model import Picture


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(groups, measure="distribution", spacing=None, **options):
    job = EntropyJob.of(measure, options)
    np.save("any", np.eye(2))
    with ImageFile("any.npy") as file:
        return [
            row | {"file": f"{group}/{number}.png"}
            for group, images in groups.items()
            for number, image in enumerate(images)
            for row in job.process(
                Entry("", "", ""), Page(Picture(image, spacing=(spacing or {}).get(group)), file)
            ).rows
        ]


def textures(rng, count=10, side=32, gain=1.0):
    fields = ndimage.gaussian_filter(rng.normal(size=(count, side, side)), (0, 1, 1), mode="wrap")
    return np.rint(gain * (128 + 90 * fields)).clip(0, 255).astype(np.uint8)


def verdicts(rows, **options):
    return [test["verdict"] for test in tg.compare_groups(rows, **options).tests]


@pytest.mark.slow
@pytest.mark.parametrize("second", [{}, {"gain": 0.4}, {"gain": 0.88}, {"side": 20}])
def test_one_texture_is_rarely_called_different(second):
    rng, trials = np.random.default_rng(7), 30
    measures = "distribution,sample,permutation,espinosa"
    found = [
        verdicts(rows_of({"a": textures(rng, 7), "b": textures(rng, 7, **second)}, measures, r=0.5))
        for _ in range(trials)
    ]
    assert sum("different" in run for run in found) <= stats.binom.ppf(0.99, trials, 0.05)
    if not second:
        assert np.mean(np.array(found) == "confounded") < 0.1


@pytest.mark.parametrize(
    "stored", [lambda x: x, lambda x: np.rint((x + 2) * 63.75).astype(np.uint8)]
)
@pytest.mark.parametrize("side", [32, 64])
def test_mix2d_groups_are_called_different(stored, side):
    groups = {
        p: [stored(tg.mix2d(side, p, rng=[n, int(10 * p)])) for n in range(10)] for p in (0.3, 0.5)
    }
    assert verdicts(rows_of(groups, "distribution,dispersion,fuzzy")) == ["different"] * 3


def test_spacing_and_undefined_values_confound():
    rng = np.random.default_rng(9)
    groups = {"a": textures(rng), "b": textures(rng)}
    (test,) = tg.compare_groups(rows_of(groups, spacing={"a": (0.5, 0.5), "b": (0.7, 0.7)})).tests
    assert test["remedy"].startswith("--spacing 0.7")
    rows = rows_of(groups, "permutation")
    for row in rows[:4]:
        row.update(value=None, status="undefined")
    assert "undefined" in tg.compare_groups(rows).tests[0]["cause"]


def made_up(values, measure="fuzzy"):
    return [
        {"file": file, "measure": measure, "value": v, "status": "ok"} for file, v in values.items()
    ]


def test_many_images_of_few_subjects_are_few_subjects():
    means = {"a/s1": 1, "a/s2": 1.1, "b/s3": 2, "b/s4": 2.1}
    rows = made_up(
        {f"x/{s}/{n}.png": mean + n / 1e3 for s, mean in means.items() for n in range(20)}
    )
    (test,) = tg.compare_groups(rows).tests
    assert (test["subjects_a"], test["verdict"]) == (2, "too few subjects")
    assert (test["difference"], test["p"]) == pytest.approx((1, 1 / 3))


def test_pairs_need_to_be_declared():
    values = {f"{g}{n}.png": n + (g == "b") * (0.1 + n / 1e3) for g in "ab" for n in range(8)}
    lines = [f"{file},{file[1]},{file[0]}" for file in values]
    Path("d.csv").write_text("\n".join(["file,subject,group", *lines]))
    with pytest.raises(ValueError, match="paired"):
        tg.compare_groups(made_up(values), "d.csv")
    (test,) = tg.compare_groups(made_up(values), "d.csv", paired=True).tests
    assert (test["p"], test["verdict"]) == (2 / 2**8, "different")


def test_mixed_settings_are_refused():
    images = textures(np.random.default_rng(0), 3)
    with pytest.raises(ValueError, match="bins"):
        tg.compare_groups(rows_of({"a": images}) + rows_of({"b": images}, bins=64))


def test_effect_size_and_correction():
    rng = np.random.default_rng(10)
    for shift in (0, 1.5, 40):
        found = [
            statistics.effect_size(rng.normal(size=6), rng.normal(shift, 1, 9), False, 0.1)
            for _ in range(300)
        ]
        effect, low, high = np.transpose(found)
        assert effect.mean() == pytest.approx(shift, abs=0.1, rel=0.04)
        assert np.mean((low < shift) & (shift < high)) == pytest.approx(0.925, abs=0.05)
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


FILES = ["data/ctl/é 1.png", "data/ctl/x.png", "data/trt/x.png", "data/trt/scan.nii.gz"]
DESIGN = (
    "file,subject,group\né 1.png,01,Contrôle\nctl/x.png,02,Contrôle\ntrt/x.png,03,T\nscan,03,T\n"
)


@pytest.mark.parametrize(
    "saved",
    [
        DESIGN.encode(),
        DESIGN.replace("\n", "\r\n").encode("utf-8-sig"),
        DESIGN.replace(",", ";").encode("cp1252"),
        DESIGN.replace(",", "\t").encode("utf-16"),
        DESIGN.replace("\n", "\r").encode(),
        ("sep=,\nStudy of 2026,,\n\n" + DESIGN.replace("\n", ",,\n") + ",,\n").encode(),
        DESIGN.replace("file,subject,group", " File Name , Patient ID ,GROUP").encode(),
        DESIGN.replace("02,Contrôle", '02 , "contrôle "').encode(),
        DESIGN.replace("ctl/x.png", r"C:\study\ctl\X.PNG").replace("é", "e\u0301").encode(),
    ],
)
def test_designs_as_people_save_them(saved):
    Path("d.csv").write_bytes(saved)
    rows, notes, *_ = apply_design([{"file": file} for file in FILES], "d.csv", False, None)
    members = [(row["group"], row["subject"]) for row in rows]
    assert members == [("Contrôle", "01"), ("Contrôle", "02"), ("T", "03"), ("T", "03")]
    assert ["slips" in note for note in notes] == [True] * (b'"contr' in saved)


def test_a_design_in_a_workbook():
    book = openpyxl.Workbook()
    sheet = book.create_sheet("design")
    for row in [["Study"], ["group", "file", "subject"], ["a", "scan.nii.gz", 7]]:
        sheet.append(row)
    book.save("d.xlsx")
    members, notes, *_ = from_table("d.xlsx", FILES)
    assert members == {FILES[3]: ("a", "7")}
    assert "3 file(s) are not in the design" in notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DESIGN.replace("ctl/x", "x"), "line 3.*could be"),
        (DESIGN.replace("03,T\ns", "03,\ns"), "line 4.*no group"),
        (DESIGN + "scan,04,T\n", "line 6.*listed before"),
        (DESIGN.replace("subject", "rat"), "no column named subject"),
        (DESIGN.replace("group", "g"), "no header"),
    ],
)
def test_an_ambiguous_design_names_the_cause(text, message):
    Path("d.csv").write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        from_table("d.csv", FILES)


@pytest.mark.parametrize(
    ("files", "subjects"),
    [
        ("s/a/images/1 s/a/images/2 s/b/images/1", "1 2 1"),
        ("a/m0/1 a/m1/1 b/m9/1 b/m9/2", "m0 m1 m9 m9"),
        ("a/m0/1 a/m0/2 b/m9/1 b/m9/2", "m0 m0 m9 m9"),
        ("a/m1/1 a/m1/2 b/m1/1 b/m1/2", "m1 m1 m1 m1"),
        ("a/40x/p/1 a/40x/q/1 b/40x/r/1", "p q r"),
    ],
)
def test_only_folders_that_all_groups_share_are_passed_over(files, subjects):
    members = from_folders(files.split()).members
    assert [member.subject for member in members.values()] == subjects.split()


@pytest.mark.parametrize("root", ["", "/lab/study/", "C:\\study\\"])
def test_a_design_matches_no_file_of_another_folder(root):
    lines = [
        f"{root}{name}/scan.nii,{name},{name[0]}"
        for name in ("control/m1", "treated/m2", "treated/m9")
    ]
    Path("d.csv").write_text("\n".join(["file,subject,group", *lines]))
    files = [f"data/{name}/scan.nii" for name in ("control/m1", "treated/m2", "control/m9")]
    members, notes, *_ = from_table("d.csv", files)
    assert list(members) == files[:2]
    assert "treated/m9" in notes[0]
    assert "control/m9" in notes[1]


@pytest.mark.parametrize(
    ("encoding", "groups"),
    [
        ("cp1251", ("Контроль", "Лечение")),
        ("cp1250", ("próbka", "leczona żółć")),
        ("cp1252", ("pequeño", "Gefäß")),
        ("cp932", ("対照群", "治療群")),
        ("gbk", ("对照组", "治疗组")),
        ("big5", ("對照組", "治療組")),
        ("cp949", ("대조군", "치료군")),
        ("cp866", ("Контроль", "Лечение")),
    ],
)
def test_designs_in_other_code_pages(encoding, groups):
    lines = [f"{n}.png,m{n},{groups[n % 2]}" for n in range(8)]
    Path("d.csv").write_bytes("\n".join(["file,subject,group", *lines]).encode(encoding))
    rows = made_up({f"{n}.png": n for n in range(8)})
    (test,) = tg.compare_groups(
        rows, "d.csv", encoding=encoding if encoding == "cp866" else None
    ).tests
    assert {test["group_a"], test["group_b"]} == set(groups)
    with pytest.raises(ValueError, match="--encoding"):
        tg.compare_groups(rows, "d.csv", encoding="ascii")


def test_the_command_and_its_page(cli, browse, tmp_path):
    for group, p in {"=low": 0.3, "<b>high": 0.5}.items():
        os.mkdir(group)
        for number in range(10):
            np.save(f"{group}/{number}", tg.mix2d(32, p, rng=[number, int(10 * p)]))
    for name in ("t.csv", "t.jsonl"):
        tg.measure_files(["=low", "<b>high"], output=name)
    cells = list(csv.reader(io.StringIO(Path("t.csv").read_text())))
    european = [[c if "npy" in c else c.replace(".", ",") for c in row] for row in cells]
    Path("excel.csv").write_text("\n".join(map(";".join, european)), encoding="utf-8-sig")
    status, out, _ = cli("groups", "t.csv", "-o", "g.html")
    assert (status, ",different," in out, "'=low" in out) == (0, True, True)
    assert cli("groups", "t.jsonl")[1] == cli("groups", "excel.csv")[1] == out
    page = browse(tmp_path / "g.html")
    assert "<b>high (10)" in page.inner_text("body")
    assert page.locator("details tbody tr").count() == 20
