"""Groups in tables of features: ours and other programs', and with covariates."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests

import texgauge as tg


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(**columns):
    """Return a row for each value. The second half is the group b."""
    count = len(next(iter(columns.values())))
    return [
        {"file": f"{n}.png", "subject": f"s{n}", "group": "ab"[2 * n // count]}
        | {name: column[n] for name, column in columns.items()}
        for n in range(count)
    ]


def write(path, rows, **dialect):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)


def noise(seed, shift=0, count=20):
    return np.random.default_rng(seed).normal(size=count) + np.repeat([0, shift], count // 2)


def verdicts(*arguments, **options):
    return {t["column"]: t["verdict"] for t in tg.compare_groups(*arguments, **options).tests}


def test_a_screen_holds_the_false_discovery_rate_and_small_studies_get_an_answer():
    result = tg.compare_groups(rows_of(**{f"f{n}": noise(n, 9 * (n < 60), 10) for n in range(200)}))
    p = [test["p"] for test in result.tests]
    for column, method in (("p_corrected", "fdr_bh"), ("p_holm", "holm")):
        found = [test[column] for test in result.tests]
        assert found == pytest.approx(multipletests(p, method=method)[1])
    assert [test["verdict"] for test in result.tests[:60]] == ["different"] * 60
    assert sum(test["verdict"] == "no evidence" for test in result.tests) > 135
    assert "Benjamini" in " ".join(result.messages())


def test_sizes_confound_an_entropy_and_are_the_finding_of_the_area():
    size = np.exp(6 + noise(0, 3) / 4)
    rows = rows_of(
        shape_area=size,
        pixels=size,
        shape_centroid_x=noise(1, 5),
        entropy_dispersion=np.log(size) + noise(2) / 50,
        entropy_dispersion_rarefied=noise(3),
        intensity_mean=noise(4, 6),
        settings=["--levels 32"] * 20,
        age=noise(5, 5),
    )
    assert verdicts(rows) == {
        "shape_area": "different",
        "entropy_dispersion": "confounded",
        "entropy_dispersion_rarefied": "no evidence",
        "intensity_mean": "different",
    }
    assert verdicts(rows, covariates="size", columns="entropy_*,shape_area,!*rarefied") == {
        "entropy_dispersion": "no evidence"
    }
    with pytest.raises(ValueError, match="no column is like 'glcm"):
        tg.compare_groups(rows, columns="glcm*")
    rows[0]["settings"] = "--levels 8"
    with pytest.raises(ValueError, match="mixes the settings"):
        tg.compare_groups(rows)


def test_confounded_columns_do_not_lower_the_bar_for_the_others():
    size = np.exp(noise(0, 9) / 4)
    columns = {f"glcm_contrast_{n}": size + noise(n) / 9 for n in range(50)}
    columns |= {f"intensity_mean_{n}": noise(100 + n) for n in range(20)}
    tests = tg.compare_groups(rows_of(pixels=size, **columns)).tests[50:]
    expected = stats.false_discovery_control([test["p"] for test in tests])
    assert [test["p_corrected"] for test in tests] == pytest.approx(expected)


def test_each_marker_has_its_own_far_off_pixels_and_empty_cells():
    rows = rows_of(
        glcm_contrast_A=noise(0),
        glcm_contrast_B=noise(1),
        multiscale_grain_A=[None] * 5 + [*noise(2)[5:]],
        outlier_share_A=[0.0] * 20,
        outlier_share_B=[0.0] * 10 + [0.01] * 10,
    )
    tests = tg.compare_groups(rows).tests
    assert [(test["channel"], (test["cause"] or "")[:7]) for test in tests] == [
        ("A", ""),
        ("B", "far-off"),
        ("A", "share o"),
    ]


def test_the_objects_of_cellprofiler_are_averaged_by_image():
    rng = np.random.default_rng(0)
    rows = [
        {"ImageNumber": image, "ObjectNumber": cell, "Metadata_Treatment": "ab"[image // 6]}
        | {"Metadata_Well": f"A{image}", "AreaShape_Area": rng.normal(200 + 300 * (image // 6), 9)}
        | {"AreaShape_Center_X": rng.random(), "Location_Center_Y": rng.random()}
        | {"Number_Object_Number": cell, "Texture_Entropy_DNA_3_00_256": rng.random()}
        | {"Intensity_MeanIntensity_DNA": rng.random()}
        for image in range(12)
        for cell in range(5)
    ]
    write("Cells.csv", rows)
    result = tg.compare_groups("Cells.csv")
    assert {test["column"]: (test["subjects_a"], test["verdict"]) for test in result.tests} == {
        "AreaShape_Area": (6, "different"),
        "Texture_Entropy_DNA_3_00_256": (6, "confounded"),
        "Intensity_MeanIntensity_DNA": (6, "no evidence"),
    }
    first = np.mean([row["AreaShape_Area"] for row in rows[:5]])
    assert result.outcomes[0].means("a")["0"] == pytest.approx(first)


def test_pyradiomics_states_its_spacing():
    rows = [
        {"Image": f"/study/{group}/p{n}.nrrd", "Mask": f"/study/{group}/p{n}-label.nrrd"}
        | {"diagnostics_Image-original_Spacing": f"({side}, {side}, 3.0)"}
        | {"diagnostics_Mask-original_VoxelNum": 900, "original_shape_Sphericity": noise(n)[0]}
        | {"original_glcm_Contrast": noise(n)[1]}
        for group, side in (("benign", 0.5), ("malignant", 0.9))
        for n in range(6)
    ]
    write("radiomics.csv", rows)
    shape, texture = tg.compare_groups("radiomics.csv").tests
    assert (shape["column"], shape["verdict"]) == ("original_shape_Sphericity", "no evidence")
    assert (texture["verdict"], texture["remedy"]) == ("confounded", "--spacing 0.9")


def test_numbers_as_people_save_them():
    rows = rows_of(grain=noise(0, 2).round(4).tolist(), note=["seen"] * 20)
    expected = tg.compare_groups(rows).tests
    commas = [row | {"grain": str(row["grain"]).replace(".", ",")} for row in rows]
    write("t.csv", commas, delimiter=";")
    assert tg.compare_groups("t.csv").tests == expected
    for typed, told in (("1.2.3", r"line 5: grain is '1\.2\.3'"), ("1,234", "thousands")):
        write("t.csv", [*rows[:3], rows[3] | {"grain": typed}, *rows[4:]])
        with pytest.raises(ValueError, match=told):
            tg.compare_groups("t.csv")


@pytest.mark.parametrize("kind", ["features", "entropies"])
def test_covariates_give_the_regression_of_statsmodels(kind):
    age, batch = 50 + 9 * noise(0, 1), np.arange(20) % 3
    value = age / 9 + (batch == 1) + noise(1, 1)
    design = rows_of(Age=age, batch=batch)
    write("design.csv", design)
    cells = [
        {"grain": x} if kind == "features" else {"measure": "fuzzy", "value": x} for x in value
    ]
    rows = [{"file": row["file"]} | own for row, own in zip(design, cells, strict=True)]
    result = tg.compare_groups(rows, "design.csv", covariates="age,batch")
    model = np.column_stack([np.arange(20) >= 10, age, np.eye(3)[batch]])
    fit = OLS(value, model).fit(cov_type="HC3")
    assert result.tests[0]["difference"] == pytest.approx(fit.params[0])
    assert result.tests[0]["p"] == pytest.approx(2 * stats.t.sf(abs(fit.tvalues[0]), 9))
    assert "age (a number), batch (3 categories)" in result.notes[-1]


def test_pairs_are_adjusted_for_what_changed():
    dose, own = noise(0, 1), np.tile(noise(1, count=10), 2)
    value = 9 * own + dose + noise(2) / 3
    rows = rows_of(grain=value, dose=dose, sex=[*"fmfmfmfmfm"] * 2)
    for number, row in enumerate(rows):
        row["subject"] = f"s{number % 10}"
    (test,) = tg.compare_groups(rows, covariates=["dose", "sex"], paired=True).tests
    model = np.column_stack([np.ones(10), dose[10:] - dose[:10]])
    fit = OLS(value[10:] - value[:10], model).fit(cov_type="HC3")
    assert test["p"] == pytest.approx(2 * stats.t.sf(abs(fit.tvalues[0]), 8))


@pytest.mark.parametrize("batches", [[1, 2], ["May", "June", "July", "August"]])
def test_a_batch_that_coincides_with_the_groups_is_confounded(batches):
    rows = rows_of(grain=noise(0, 5), batch=np.repeat(batches, 20 // len(batches)))
    (test,) = tg.compare_groups(rows, covariates="batch").tests
    assert (test["verdict"], test["p"]) == ("confounded", None)
    assert "batch" in test["cause"]


def test_a_covariate_must_be_there_for_everyone():
    rows = rows_of(grain=noise(0), age=[None, *range(19)])
    with pytest.raises(ValueError, match=r"0\.png has no age"):
        tg.compare_groups(rows, covariates="age")
    with pytest.raises(ValueError, match="covariate 'weight'"):
        tg.compare_groups(rows, covariates="weight")


def test_the_figure_and_the_page_keep_names_as_text(cli, browse):
    write("t.csv", rows_of(**{"$a$ <b>": noise(0, 3), "grain": noise(1)}))
    assert cli("groups", "t.csv", "-o", "f.svg", "-o", "f.pdf", "-o", "p.html")[0] == 0
    figure = Path("f.svg").read_text(encoding="utf-8")
    assert "$a$ &lt;b&gt;" in figure
    assert "Benjamini-Hochberg" in figure
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")
    assert "$a$ <b>" in browse(Path("p.html").absolute()).inner_text("table")
