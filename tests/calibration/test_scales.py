import numpy as np
import pytest

import texgauge as tg
from texgauge.calibration.scales import SCALES, as_scale

FILE = """# Around our beige
means = [[60, 5, 20], [61, 5, 20]]
deviations = [[4, 2, 2], [5, 2, 2]]
correlations = [0.5, 0, 0]
hurst = [0.3, 0.5]
size = 32
"""
COVARIANCES = [[[16, 4, 0], [4, 4, 0], [0, 0, 4]], [[25, 5, 0], [5, 4, 0], [0, 0, 4]]]
EXPECTED = tg.Scale([(60, 5, 20), (61, 5, 20)], COVARIANCES, (0.3, 0.5), size=32, name="beige")


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_the_built_in_grids(scale):
    assert scale.grid == (4, 2, 10)
    assert len({reference.rng for reference in scale.references()}) == len(scale) == 400
    assert len(set(scale.classes)) == 80


def test_paper_scatters_its_means_and_scales_its_covariances():
    third = SCALES["paper"].references()[200:300]
    means = np.array([reference.mean for reference in third])
    np.testing.assert_allclose(means.mean(axis=0), (48.3, 0.2, 40.5), atol=1.5)
    np.testing.assert_allclose(means.std(axis=0), (6.4, 1.3, 3.0), rtol=0.2)
    np.testing.assert_allclose(np.sqrt(np.diag(third[-1].covariance)), (19.2, 5.07, 11.7))
    assert third[0].load().dtype == np.uint8


def test_a_reference_is_one_call_of_the_public_generator():
    reference = EXPECTED.references(rng=7)[-1]
    expected = tg.color_fbm(32, 0.5, (61, 5, 20), COVARIANCES[1], rng=reference.rng)
    label, image = list(EXPECTED.images(7))[-1]
    assert label == "mean2-cov2-H0.5"
    assert np.array_equal(image, expected.clip(0, 1))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_as_editors_save_it(tmp_path, encoding, newline):
    (tmp_path / "beige.toml").write_text(FILE, encoding, newline=newline)
    assert as_scale(tmp_path / "beige.toml") == EXPECTED


def test_lone_values_are_lists_of_one():
    scale = tg.Scale((50, 0, 0), np.eye(3), [0.2, 0.4])
    assert scale.grid == (1, 1, 2)
    assert list(scale.collection().groups) == ["hurst", "all"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.toml", FILE.encode("utf-16"), "save it as UTF-8"),
        ("a.toml", FILE.replace("hurst", "Hurst"), "'Hurst' is unknown; use hurst"),
        ("a.toml", FILE.replace("hurst", "#"), "no hurst"),
        ("a.toml", FILE.replace("0.3, 0.5", "0,3, 0,5"), "hurst=.*"),
        ("a.toml", FILE.replace("0.3, 0.5", "0.5, 0.5"), "repeats a value"),
        ("a.toml", FILE.replace("61, 5, 20", "61, 5"), r"\[L, a, b\]"),
        ("a.toml", FILE.replace("[0.5, 0, 0]", "[1.5, 0, 0]"), "semidefinite"),
        ("a.toml", FILE.replace("32", '"32"'), "size='32'"),
        ("a.toml", FILE + "covariances = []", "keep one form"),
        ("a.toml", FILE + "per_class = 10000", "past the limit"),
        ("a.toml", FILE + "size 3", "line 7"),
        ("a.toml", "", "no means"),
        ("a.json", "[]", "no keys"),
        ("a.json", '{"hurst": 0.5, "hurst": 0.6}', "appears twice"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        as_scale(tmp_path / name)


def test_an_unknown_name():
    with pytest.raises(ValueError, match="paper, clean, fine"):
        as_scale("coarse")
