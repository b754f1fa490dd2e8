import numpy as np
import pytest
import tifffile
from multiscale_oracles import small_textures
from PIL import Image

import texgauge as tg
from texgauge import compare

A, B = small_textures(2)


def test_files_pages_and_masks_equal_their_arrays(tmp_path):
    mask = np.zeros(A.shape[:2], np.uint8)
    mask[5:, :31] = 255
    Image.fromarray(A).save(tmp_path / "a.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")
    Image.fromarray(np.dstack([A, mask])).save(tmp_path / "alpha.png")
    tifffile.imwrite(tmp_path / "stack.tif", np.array([A, B]), photometric="rgb")
    expected = compare(A[5:, :31], B)
    stack = tmp_path / "stack.tif"
    assert compare(tmp_path / "a.png", stack, mask_a=tmp_path / "mask.png", page_b=1) == expected
    assert compare(tmp_path / "alpha.png", B) == expected
    assert compare(A, B, mask_a=mask) == expected
    assert compare(np.ma.array(A, mask=np.dstack([mask == 0] * 3)), B) == expected
    assert expected != compare(A, B)
    with pytest.raises(ValueError, match="stack of 2 pages"):
        compare(A, stack)


def test_the_numbers_are_those_of_the_pixels():
    first, second = (tg.to_lab(image).reshape(-1, 3) for image in (A, B))
    found = compare(A, B)
    assert found.delta_e == pytest.approx(np.linalg.norm(first.mean(0) - second.mean(0)))
    assert found.contrast_ratio == pytest.approx(np.sqrt(second.var(0).sum() / first.var(0).sum()))
    assert found.divergence == pytest.approx(found.color + found.contrast + found.roughness)


def test_an_error_says_which_image():
    with pytest.raises(ValueError, match=r"^B: a region of 4 pixels"):
        compare(A, B[:2, :2])
    with pytest.raises(ValueError, match=r"^A: .*divide 8-bit"):
        compare(A * 1.0, B)
    with pytest.raises(ValueError, match="B is an array"):
        compare(A, B, page_b=0)


@pytest.mark.parametrize("kind", ["gray", "color"])
def test_one_picture_in_any_format_is_the_same_texture(data, kind):
    folder = data / "variants" / kind
    for path in folder.iterdir():
        if path.name == "rescaled.dcm":  # physical units, which do not say what white is
            with pytest.raises(ValueError, match=r"rescaled\.dcm: the image spans 0 to 255"):
                compare(folder / "plain.png", path)
        else:
            assert compare(folder / "plain.png", path).divergence < 1e-4, path.name
