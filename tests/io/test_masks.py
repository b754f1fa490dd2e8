import numpy as np
import pytest
import skimage.data
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

import texgauge as tg
from texgauge.core.regions import as_mask
from texgauge.io.discovery import MaskFolder
from texgauge.io.masks.regions import read_regions

SHAPE = (48, 64)
DISK = np.hypot(*np.ogrid[-20:28, -25:39]) < 15


def regions(tmp_path, mask, name="mask.png", **options):
    Image.fromarray(mask).save(tmp_path / name)
    return list(read_regions(tmp_path / name, SHAPE, **options).split()[1])


def test_the_mask_variants_are_one_region(data):
    found = [read_regions(path, SHAPE) for path in (data / "variants" / "masks").iterdir()]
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
    def find_mask(relative):
        return MaskFolder(tmp_path).find(relative, "elsewhere")

    (tmp_path / "sub").mkdir()
    for name in ("a.1.PNG", "a.2.nii.gz", "b.png", "b.tif", "a.1.json"):
        (tmp_path / "sub" / name).touch()
    assert find_mask("sub/a.1.jpg").name == "a.1.PNG"
    assert find_mask("sub/a.2.dcm").name == "a.2.nii.gz"
    with pytest.raises(ValueError, match="more than one"):
        find_mask("sub/b.jpg")
    with pytest.raises(ValueError, match=r"looked for .*other.a\.\*"):
        find_mask("other/a.jpg")


def paletted(indices, colors):
    image = Image.fromarray(indices.astype(np.uint8), "P")
    image.putpalette(np.ravel(colors).tolist())
    return image


WHITE, BLACK, RED = (255, 255, 255), (0, 0, 0), (255, 0, 0)


@pytest.mark.parametrize("name", ["m.png", "m.gif", "m.bmp", "m.tif", None])
@pytest.mark.parametrize(
    ("indices", "colors", "inside"),
    [
        (DISK, [WHITE, RED], DISK),
        (DISK, [WHITE, RED, BLACK], DISK),
        (DISK, [WHITE, BLACK, RED], ~DISK),
        (DISK & False, [RED, BLACK], DISK | True),
    ],
)
def test_palettes(tmp_path, name, indices, colors, inside):
    image = paletted(indices, colors)
    if name:
        image.save(tmp_path / name, optimize=False)
    assert_array_equal(
        read_regions(tmp_path / name, SHAPE).inside if name else as_mask(image), inside
    )


def test_an_empty_page_of_a_white_stack_is_outside(tmp_path):
    pages = [paletted(own, [WHITE, RED]) for own in (DISK & False, DISK)]
    pages[0].save(tmp_path / "m.tif", save_all=True, append_images=pages[1:])
    np.save(tmp_path / "a.npy", np.ones((2, *SHAPE)))
    rows = tg.measure_files(tmp_path / "a.npy", mask=tmp_path / "m.tif")
    assert [row["measured_share"] for row in rows] == [0, DISK.mean()]


def test_masks_from_imagej_and_tifffile_mean_their_stored_values(tmp_path):
    path, codes = tmp_path / "m.tif", DISK * np.uint8(255)
    inverted = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))
    for mask, options in [
        (DISK, {}),
        (codes, {"photometric": "miniswhite", "metadata": None}),
        (codes, {"imagej": True, "colormap": inverted}),
        (codes, {"colormap": inverted}),
    ]:
        tifffile.imwrite(path, mask, **options)
        assert_array_equal(read_regions(path, SHAPE).inside, DISK)
    tifffile.imwrite(path, codes, photometric="miniswhite", metadata=None, software="a scanner")
    assert_array_equal(read_regions(path, SHAPE).inside, ~DISK)


def textures():
    rng, bump = np.random.default_rng(0), np.exp(-(np.hypot(*np.ogrid[-20:28, -25:39]) ** 2) / 150)
    smooth = ndimage.gaussian_filter(rng.normal(size=SHAPE), 2)
    smooth = (smooth - smooth.min()) / np.ptp(smooth)
    nucleus = np.minimum(1, 3 * bump**4) + 0.05 + rng.random(SHAPE) / 50
    photographs = [
        getattr(skimage.data, n)()[200:248, 200:264] + 1.0 for n in ("grass", "camera", "moon")
    ]
    return [
        *photographs,
        bump,
        smooth + 0.01,
        np.minimum(smooth + 0.01, 0.5),
        smooth - 0.4,
        nucleus,
    ]


@pytest.mark.parametrize("image", textures())
def test_an_image_times_a_region_is_the_region(tmp_path, image):
    np.save(tmp_path / "m.npy", image * DISK)
    assert_array_equal(as_mask(image * DISK), DISK)
    assert_array_equal(read_regions(tmp_path / "m.npy", SHAPE).inside, DISK)


@pytest.mark.parametrize("sigma", [0.5, 1.5, 3])
def test_arrays_and_files_mean_the_same_to_every_user_of_masks(tmp_path, sigma):
    soft = ndimage.gaussian_filter(DISK * 1.0, sigma)
    image, half = np.random.default_rng(0).random(SHAPE), soft > soft.max() / 2
    np.save(tmp_path / "m.npy", soft)
    for mask in (soft, np.dstack([soft] * 3), np.dstack([half, ~half & False, half])):
        assert tg.measure(image, mask=mask).value == tg.measure(image, mask=half).value
        assert tg.compare(image, image, mask_a=mask, mask_b=tmp_path / "m.npy").divergence == 0


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a.png", "a_cp_masks.png"),
        ("a.png", "a-GT.tif"),
        ("a_image.png", "a_seg.png"),
        ("image.png", "mask.png"),
    ],
)
def test_masks_beside_their_images(tmp_path, image, mask):
    for name in (image, mask, "other_mask.png"):
        Image.fromarray(DISK).save(tmp_path / name)
    rows = tg.measure_files(tmp_path, masks=tmp_path)
    assert [(row["mask"], row["status"]) for row in rows] == [(mask, "ok"), (None, "bad_mask")]
    assert len(tg.measure_files(tmp_path)) == 3
