"""What counts as one subject, one group, one structure and one channel."""

import csv
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile

import texgauge as tg


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def row(file, value, **cells):
    return {"file": file, "measure": "dispersion", "value": value, **cells}


def study(cells=lambda group, number: [{}], count=6):
    """Return two groups that differ plainly. `cells` gives the further cells of a file's rows."""
    return [
        row(f"{group}/{number}.tif", mean + number % 3 / 50) | own
        for group, mean in {"a": 1, "b": 2}.items()
        for number in range(count)
        for own in cells(group, number)
    ]


def verdict(rows, *design, **options):
    (test,) = tg.compare_groups(rows, *design, **options).tests
    return test["verdict"]


def save(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    return path


def fields(name, scatter=0.1):
    """Return ten files of each of three animals a group. As files, the groups differ."""
    rng = np.random.default_rng(0)
    return [
        row(f"{group}/{name(animal, k)}", rng.normal(shift + animal, scatter))
        for group, shift in {"a": 0, "b": 1.5}.items()
        for animal in range(3)
        for k in range(10)
    ]


@pytest.mark.parametrize(
    "name",
    [
        lambda n, k: f"m{n}_{k}.png",
        lambda n, k: f"{n}{'abcdefghij'[k]}.nii.gz",
        lambda n, k: f"{['Ada', 'Bo', 'Cy'][n]}{f' ({k})' * (k > 0)}.jpg",
        lambda n, k: f"2024-05-01 rat-{n} 40x {10 * n + k:04}.tif",
        lambda n, k: f"img{10 * n + k}_m{n}.png",
        lambda n, k: f"p{n}_visit{k}/scan.nii",
    ],
)
def test_repeats_are_confounded_and_the_draft_names_their_subjects(name):
    rows = fields(name)
    result = tg.compare_groups(rows, write_design="d.csv")
    assert (result.tests[0]["verdict"], result.has_repeats) == ("confounded", True)
    assert "6 subjects and not 60" in result.tests[0]["cause"]
    (test,) = tg.compare_groups(rows, "d.csv").tests
    assert (test["subjects_a"], test["subjects_b"], test["verdict"]) == (3, 3, "too few subjects")


def test_a_design_settles_repeats_only_if_it_names_subjects():
    rows = fields(lambda n, k: f"m{n}_{k}.png")
    design = [{"file": own["file"], "group": own["file"][0]} for own in rows]
    assert verdict(rows, save("d.csv", design)) == "confounded"
    named = [own | {"subject": own["file"]} for own in design]
    assert verdict(rows, save("d.csv", named)) == "different"


def test_repeats_in_one_outcome_confound_all():
    rows = fields(lambda n, k: f"m{n}_{k}.png")
    rows += [own | {"scale": 2, "value": n // 30 + n % 5 / 9} for n, own in enumerate(rows)]
    assert [test["verdict"] for test in tg.compare_groups(rows).tests] == ["confounded"] * 2


def test_the_fields_of_a_single_animal_are_known_by_name():
    rows = [own | {"file": own["file"].replace("/", "/mouse1_field")} for own in study()]
    assert verdict(rows) == "confounded"
    assert (
        verdict([own | {"file": own["file"].replace("mouse1", "")} for own in rows]) == "different"
    )


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"ctrl_{n}",
        lambda n: f"P{n:02}_slice{n % 2}",
        lambda n: f"2024-03-{n // 3:02}_{n % 3}",
        lambda n: f"{'ABC'[n // 4]}{n % 4:02}",
    ],
)
def test_honest_studies_are_rarely_doubted(name):
    rng = np.random.default_rng(3)
    studies = (
        [row(f"{g}/{name(n)}.png", rng.normal(5 * g, 1 + 2 * g)) for g in (0, 1) for n in range(12)]
        for _ in range(25)
    )
    assert sum(verdict(rows) == "different" for rows in studies) >= 23


def test_the_command_and_the_page_offer_the_design(cli):
    save("t.csv", fields(lambda n, k: f"<i>m{n}_{k}.png"))
    status, out, err = cli("groups", "t.csv", "-o", "g.html")
    assert (status, ",confounded," in out, "--write-design" in err) == (0, True, True)
    assert "file,subject,group" in err
    assert "<td>b/&lt;i&gt;m2_9.png</td>" in Path("g.html").read_text("utf-8")
    assert cli("groups", "t.csv", "--write-design", "t.csv", "--overwrite")[0] == 2


def typed(groups, subjects=None, **options):
    """Compare files whose groups, and perhaps subjects, are typed like this in a design."""
    subjects = subjects or [f"s{n}" for n in range(len(groups))]
    design = [
        {"file": f"{n}.png", "subject": subject, "group": group}
        for n, (subject, group) in enumerate(zip(subjects, groups, strict=True))
    ]
    rows = [row(f"{n}.png", n) for n in range(len(groups))]
    result = tg.compare_groups(rows, save("d.csv", design), **options)
    sizes = {name: len(group) for name, group in result.outcomes[0].groups.items()}
    return sizes, " ".join(result.notes)


@pytest.mark.parametrize(
    "names",
    ["BB Bb bb", "AaBb aabb Aabb", "Apoe APOE", "WT null NA", "- + ++", "CD4 CD4- CD4+", "1.5 15"],
)
def test_groups_mean_what_was_typed(names):
    assert typed(names.split() * 4)[0] == dict.fromkeys(names.split(), 4)


def test_what_is_decided_about_case_is_said():
    assert "'Bb' and 'bb'" in typed(["Bb", "bb"] * 4)[1]
    sizes, notes = typed(["WT"] * 5 + ["wt"] + ["Treated", "treated"] * 2)
    assert sizes == {"WT": 6, "Treated": 4}
    assert "'wt' as 'WT', 'treated' as 'Treated'" in notes
    # A lone bb could be a slip for either of the others.
    assert typed(["BB", "Bb"] * 4 + ["bb"])[0] == {"BB": 4, "Bb": 4, "bb": 1}


def test_subjects_mean_what_was_typed():
    sizes, notes = typed([*"xxxyyy"], ["a", "A", "NA", "-", "null", "b"])
    assert (sizes, "'a' and 'A'" in notes, "'NA'" in notes) == ({"x": 3, "y": 3}, True, True)
    sizes, notes = typed([*"xxxxyy"], ["m1", "m1", "M1", "m1", "m2", "m3"])
    assert (sizes, "'M1' as 'm1'" in notes) == ({"x": 1, "y": 2}, True)
    assert "'P1' as 'p1'" in typed([*"xxyy"], ["p1", "p2", "P1", "p2"], paired=True)[1]


@pytest.mark.parametrize("names", [("control", "control."), ("wild type", "Wild-type")])
def test_stray_punctuation_is_asked_about(names):
    with pytest.raises(ValueError, match=f"are '{names[0]}' and '{names[1]}' one group"):
        typed([*names, "t", "t"])
    with pytest.raises(ValueError, match="one subject"):
        typed([*"xxyy"], [*names, "1_11", "11_1"])


def regions_tested(rows, **options):
    tests = tg.compare_groups(rows, **options).tests
    return {test["region"]: test["verdict"] for test in tests}


def test_named_structures_are_tested_apart():
    def structures(group, number):
        tumor = "Tumor" if number else "TUMOR (2)"
        return [{"region": "body", "value": number}, {"region": tumor}]

    rows = study(structures)[::-1]
    assert regions_tested(rows) == {"body": "no evidence", "Tumor": "different"}
    assert regions_tested(rows, per_region=False) == {None: "no evidence"}


def test_numbered_cells_count_for_their_subject_class_by_class():
    cells = [{"region": name} for name in ("1", "0012-0345", "#ff00aa", "cell 7")]
    cells += [{"region": name, "region_class": "stroma", "value": 0} for name in "23"]
    rows = study(lambda group, number: cells)
    assert regions_tested(rows) == {None: "different", "stroma": "no evidence"}
    assert len(regions_tested(rows, per_region=True)) == 6


def test_a_structure_of_one_group_is_named():
    with pytest.raises(ValueError, match=r"nothing in common.*GTV_a, GTV_b.*--no-per-region"):
        tg.compare_groups(study(lambda group, number: [{"region": f"GTV_{group}"}]))


def test_the_masks_of_one_image_are_structures_unless_they_are_numbered():
    def organs(group, number):
        liver = [{"mask": f"{group}/p{number}_liver.nii", "value": number}]
        return [{"mask": f"{group}/p{number}_tumor.nii"}, *liver * (number > 0)]

    assert regions_tested(study(organs)) == {"tumor": "different", "liver": "no evidence"}
    lesions = study(lambda group, number: [{"mask": f"lesion{k}.nii"} for k in range(2)])
    assert regions_tested(lesions) == {None: "different"}


def test_a_design_gives_each_file_its_channel():
    rows, design = [], []
    for own in study():
        for channel, sign in {"DAPI": 1, "actin": -1}.items():
            rows.append(row(f"{own['file']}-{channel}", sign * own["value"], channel="gray"))
            member = {"subject": own["file"], "group": own["file"][0]}
            design.append({"file": rows[-1]["file"], **member, "Channel": channel})
    tests = tg.compare_groups(rows, save("d.csv", design)).tests
    assert {t["channel"]: t["difference"] for t in tests} == pytest.approx({"DAPI": 1, "actin": -1})
    colors = [own | {"channel": color} for own in rows for color in ("red", "blue")]
    channels = [test["channel"] for test in tg.compare_groups(colors, "d.csv").tests]
    assert channels == ["DAPI/red", "DAPI/blue", "actin/red", "actin/blue"]


@pytest.mark.parametrize("columns", [("subject", "group"), ("patient_id", "treatment")])
def test_the_rows_own_columns_are_the_design(columns):
    def cells(group, number):
        return [dict(zip(columns, (f"{group}{number // 2}", f"dose {group}"), strict=True))]

    rows = study(cells, count=8)
    for table in (rows, save("t.csv", rows)):
        (test,) = tg.compare_groups(table).tests
        assert (test["group_a"], test["subjects_a"]) == ("dose a", 4)
    design = [{"file": own["file"], "group": "xy"[n % 2]} for n, own in enumerate(rows)]
    assert tg.compare_groups(rows, save("d.csv", design)).tests[0]["group_a"] == "x"
    rows[3][columns[1]] = None
    with pytest.raises(ValueError, match=f"a/3.tif has no {columns[1]}"):
        tg.compare_groups(rows)


def test_one_image_may_hold_both_groups_of_a_pair():
    rows = [
        own | {"file": own["file"][2:], "mask": f"{side}.nii", "group": side}
        for own in study()
        for side in ["left" if own["file"][0] == "a" else "right"]
    ]
    assert verdict(rows, paired=True) == "different"


@pytest.mark.parametrize("axes", [None, "ZYX", "TYX"])
def test_pages_are_pooled_only_if_they_are_stated_to_be_slices_or_times(axes):
    rng = np.random.default_rng(0)
    for group in "ab":
        Path("in", group).mkdir(parents=True)
        for number in range(2):
            pages = rng.integers(0, 256, (2, 12, 12), np.uint8)
            metadata = axes and {"axes": axes}
            tifffile.imwrite(f"in/{group}/{number}.tif", pages, metadata=metadata)
    rows = tg.measure_files("in", "permutation")
    if axes:
        means = tg.compare_groups(rows).outcomes[0].means("a")
        assert means["0.tif"] == pytest.approx((rows[0]["value"] + rows[1]["value"]) / 2)
        return
    with pytest.raises(ValueError, match=r"a/0\.tif.*--channel each.*--volume"):
        tg.compare_groups(rows)
    markers = tg.compare_groups(tg.measure_files("in", "permutation", channel="each"))
    assert [test["channel"] for test in markers.tests] == ["0", "1"]


def test_volumes_along_an_unnamed_axis_are_not_pooled():
    with pytest.raises(ValueError, match="named axes"):
        verdict(study(lambda group, number: [{"first_page": n, "slice": None} for n in (0, 9)]))


def with_air(shares, **cells):
    """Return rows in which each subject of a group has this share of air, at −1000."""

    def pixels(group, number):
        share = shares[group][number]
        air = {"inlier_low": -200.0 - number, "inlier_high": 90.5, "range_low": -1000.0}
        clean = {"inlier_low": None, "inlier_high": None, "range_low": -80.0}
        own = {"outlier_share": share, "range_high": 60.0 if share else 120.0, **cells}
        return [{"source": "ct", "flags": "--measure dispersion"} | own | (air if share else clean)]

    return study(pixels)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([0] * 6, [0.009] * 6, "confounded"),
        ([0] * 6, [0.001, 0] * 3, "confounded"),
        ([0.001] * 6, [0.02] * 6, "confounded"),
        ([0.01, 0.012] * 3, [0.012, 0.011] * 3, "different"),
        ([0] * 6, [0] * 6, "different"),
    ],
)
def test_far_off_pixels_confound_if_the_groups_differ_in_them(first, second, expected):
    assert verdict(with_air({"a": first, "b": second})) == expected


def test_the_kept_values_hold_the_tissue_of_every_region():
    shares = {"a": [0] * 6, "b": [0.009] * 6}
    rows = with_air(shares, flags="--keep-values=-2000,500", keep_values="[-2000, 500]")
    # Air does not set the scale of permutation entropy, but it is still in those regions.
    rows += [own | {"measure": "permutation", "outlier_share": 0} for own in rows]
    result = tg.compare_groups(save("t.csv", rows))
    assert [test["remedy"] for test in result.tests] == ["--keep-values=-205,120", None]
    assert shlex.split(result.command)[2:] == ["ct", "--keep-values=-205,120", "-o", "t-2.csv"]

    rows = with_air(shares)
    rows[0]["range_low"] = -1024.0
    assert "ordinary in another" in tg.compare_groups(rows).tests[0]["remedy"]


def test_interpolation_confounds_and_the_remedy_is_the_coarser_spacing():
    def resampled(factors):
        same = {"row_spacing": 0.5, "col_spacing": 0.5, "source": "ct", "flags": "--spacing 0.5"}
        return study(lambda group, number: [same | {"enlargement": factors[group]}])

    result = tg.compare_groups(resampled({"a": 1, "b": 1.6}))
    assert result.tests[0]["cause"] == "interpolation (factor): 1 against 1.6"
    assert result.command == "texgauge entropy ct --spacing 0.8 -o table-2.csv"
    assert verdict(resampled({"a": 1.6, "b": 1.6})) == "different"


@pytest.mark.parametrize(("asked", "expected"), [(4, "different"), (None, "confounded")])
def test_spacings_that_differ_only_by_rounding_to_whole_pixels_are_alike(asked, expected):
    sizes = {"a": 3.75, "b": 4.1}
    rows = study(lambda group, _: [{"spacing": asked, "row_spacing": sizes[group]}])
    assert verdict(rows) == expected


def test_a_manifest_gives_each_file_its_channel():
    rows = study(lambda _, number: [{"manifest_channel": f"T{1 + number % 2}"}], count=12)
    assert [test["channel"] for test in tg.compare_groups(rows).tests] == ["T1", "T2"]


def test_tables_without_the_columns_are_not_checked():
    assert {"far-off pixels", "interpolation"} <= set(tg.compare_groups(study()).unchecked)
