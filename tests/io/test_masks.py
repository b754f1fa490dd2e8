import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

from texgauge.io.masks.reading import find_mask, read_regions
from texgauge.io.picture import Picture

IMAGE = Picture(np.zeros((48, 64)))
DISK = np.hypot(*np.ogrid[-20:28, -25:39]) < 15


def regions(tmp_path, mask, name="mask.png", **options):
    Image.fromarray(mask).save(tmp_path / name)
    return list(read_regions(tmp_path / name, IMAGE, **options))


def test_the_mask_variants_are_one_region(data):
    found = [next(read_regions(path, IMAGE)) for path in (data / "variants" / "masks").iterdir()]
    assert len(found) == 5
    assert 0 < found[0].inside.mean() < 1
    for region in found:
        assert_array_equal(region.inside, found[0].inside)
        assert not region.note


@pytest.mark.parametrize(
    ("sigma", "name"), [(0, "a.jpg"), (0.4, "a.png"), (1, "a.png"), (4, "a.png")]
)
def test_soft_masks_are_cut_at_half_and_refused_as_labels(tmp_path, sigma, name):
    soft = np.rint(ndimage.gaussian_filter(DISK * 255.0, sigma)).astype(np.uint8)
    (region,) = regions(tmp_path, soft, name)
    assert_array_equal(region.inside, soft > soft.max() / 2)
    assert "half" in region.note
    with pytest.raises(ValueError, match="labels"):
        regions(tmp_path, soft, name, labels=True)


@pytest.mark.parametrize("values", [(1, 2, 3), (10, 128, 255)])
def test_labels_are_not_taken_for_soft_edges(tmp_path, values):
    mask = np.zeros((48, 64), np.uint8)
    mask[3, 3], mask[10:20, 5:30], mask[20:40, 5:30] = values
    assert_array_equal(regions(tmp_path, mask)[0].inside, mask > 0)
    found = regions(tmp_path, mask, labels=True)
    assert [region.name for region in found] == [str(value) for value in values]
    for region, value in zip(found, values, strict=True):
        assert region.inside.sum() == (mask[region.box] == value).sum() == (mask == value).sum()


def test_colors_of_equal_brightness_are_different_regions(tmp_path):
    mask = np.zeros((48, 64, 3), np.uint8)
    mask[:10, :10, 0] = mask[20:, 20:, 2] = 255
    found = regions(tmp_path, mask, labels=True)
    assert {r.name: r.inside.sum() for r in found} == {"#0000ff": 28 * 44, "#ff0000": 100}


def test_transparent_is_outside(tmp_path):
    mask = np.dstack([np.full((48, 64, 3), 255), DISK * 255]).astype(np.uint8)
    assert_array_equal(regions(tmp_path, mask)[0].inside, DISK)


def test_another_shape_names_both(tmp_path):
    with pytest.raises(ValueError, match=r"\(64, 48\).*\(48, 64\)"):
        regions(tmp_path, DISK.T)


def test_masks_are_found_by_stem(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("a.1.PNG", "a.2.nii.gz", "b.png", "b.tif", "a.1.json"):
        (tmp_path / "sub" / name).touch()
    assert find_mask(tmp_path, "sub/a.1.jpg").name == "a.1.PNG"
    assert find_mask(tmp_path, "sub/a.2.dcm").name == "a.2.nii.gz"
    with pytest.raises(ValueError, match="more than one"):
        find_mask(tmp_path, "sub/b.jpg")
    with pytest.raises(ValueError, match=r"looked for .*other.a\.\*"):
        find_mask(tmp_path, "other/a.jpg")
