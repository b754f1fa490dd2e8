"""How photographs are read: their depth, their mosaic, and the reference's channel and spacing."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from inspection_oracles import good, pitted, saved, surface

import texgauge as tg
from texgauge.inspection import mosaic
from texgauge.inspection.framing import Framing


def dark(seed, level=15_000):
    return np.random.default_rng(seed).normal(level, level / 100, (48, 48)).astype(np.uint16)


def test_what_is_brighter_than_dark_16_bit_samples_is_not_clipped(quick_learn):
    samples, part = [dark(seed) for seed in range(19)], dark(100)
    part[20:26, 20:26] = 30_000
    guessed, stated = quick_learn(samples).check(part), quick_learn(samples, bits=16).check(part)
    lightness = tg.to_lab(np.array([[15_000, 30_000]], np.uint16))[0, :, 0]
    assert stated.defects[0].delta_e == pytest.approx(np.ptp(lightness), abs=1)
    assert guessed.reason == stated.reason == "local"
    assert guessed.defects[0].delta_e > stated.defects[0].delta_e
    assert "reach 30,000, past the 14 bits" in guessed.message
    assert "bits" not in stated.message


def test_values_past_the_depth_keep_the_scale_of_the_others_and_their_mask():
    pixels = np.ma.array([[100, 200, 300, 5000, 9]] * 2, np.uint16, mask=[[0, 0, 0, 0, 1]] * 2)
    stretched = Framing(bits=12).stretch_bits(pixels)
    assert (stretched[0, :4] * 65535).tolist() == pytest.approx([1600, 3200, 4800, 80_000])
    assert (stretched.mask == pixels.mask).all()


def test_an_older_reference_clips_as_it_did():
    old = tg.load_reference(Path(__file__).with_name("version2.ref")).framing
    assert replace(old, bits=12).stretch_bits(np.uint16([[1, 5000]])).tolist() == [[16, 65520]]


def raw(image, tint=(30, 0, -30)):
    colors = (image + np.array(tint)).clip(0, 255).astype(np.uint8)
    rows, cols = np.indices(image.shape[:2])
    return colors[rows, cols, rows % 2 + cols % 2]


def is_bayer(images):
    return mosaic.is_bayer([mosaic.middle(image) for image in images])


@pytest.mark.parametrize("corner", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("tint", [(30, 0, -30), (-50, 10, -20)])
def test_each_order_of_a_bayer_mosaic_is_noticed(corner, tint):
    assert is_bayer([raw(image, tint)[corner[0] :, corner[1] :] for image in good(9)])


@pytest.mark.parametrize("period", [2, 2.05, 3, 4, 6, 8, 10])
@pytest.mark.parametrize("kind", ["waves", "threads", "stripes"])
def test_a_gray_weave_is_no_mosaic(kind, period):
    rng = np.random.default_rng(0)

    def weave():
        # Whole periods longer than 2 are tried at their hardest, fixed to the pixels.
        shift = rng.uniform(0, period, (2, 1, 1)) * (period < 3 and kind != "stripes")
        down, across = (np.indices((64, 64)) + shift) % period
        patterns = {
            "waves": np.cos(2 * np.pi * down / period) * np.cos(2 * np.pi * across / period),
            "threads": (down < 1) | (across < 1),
            "stripes": across < 1,
        }
        return 120 + 40 * patterns[kind] + rng.normal(0, 2, down.shape)

    assert not is_bayer([weave() for _ in range(9)])


def test_no_real_gray_surface_is_a_mosaic(data):
    for folder in (data / "surfaces").iterdir():
        images = [tg.read_image(path) for path in sorted(folder.glob("train/*"))[:3]]
        assert not is_bayer([np.atleast_3d(image)[..., 0] for image in images]), folder


def test_raw_frames_are_refused_by_name(quick_learn, reference):
    frames = [raw(image) for image in good(19)]
    with pytest.raises(ValueError, match=r"raw Bayer .* demosaic"):
        quick_learn(frames)
    assert quick_learn(frames, channel="gray").images == 19
    verdict = reference.check(frames[0])
    assert (verdict.reason, "raw Bayer" in verdict.message) == ("capture", True)
    assert "Bayer" not in reference.check(good()[0][..., 1]).message


def scan(path, image, other, zoom=1):
    """Save the green of two images as the channels of a 12-bit file, at 0.1 mm a pixel."""
    planes = np.stack([other[..., 1], image[..., 1]]).astype(np.uint16) << 4
    path.parent.mkdir(exist_ok=True)
    metadata = {"axes": "CYX", "unit": "mm"}
    planes = planes.repeat(zoom, axis=1).repeat(zoom, axis=2)
    tifffile.imwrite(path, planes, imagej=True, resolution=(10 * zoom,) * 2, metadata=metadata)
    return path


@pytest.mark.slow
def test_the_reference_applies_its_channel_and_spacing(quick_learn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("texgauge.io.arrivals.QUIET_UNKNOWN", 0.05)
    for number, image in enumerate(good(19)):
        scan(Path(f"good/{number}.tif"), image, image[::-1] // 2, zoom=2)
    mask = saved(Path("mask.png"), np.pad(np.full((112, 112), 255, np.uint8), 8))
    quick_learn("good", channel=1, spacing=0.1, mask=mask, output="a.ref", report="a.html")
    reference, fine, bad = tg.load_reference("a.ref"), good()[3], pitted(surface(100))
    assert (reference.images, reference.pixel_size) == (19, pytest.approx(0.1))
    assert reference.inspected == pytest.approx((112 / 128) ** 2)
    assert "in channel 1, resampled to 0.1 mm, as 12-bit data" in str(reference)
    assert Path("a.html").read_text().count("<img") == 12

    paths = scan(Path("new/a.tif"), fine, bad), scan(Path("new/b.tif"), bad, fine, zoom=3)
    rows = tg.check_files("a.ref", "new", report="b.html", channel=1)
    assert [(row["page"], row["reason"]) for row in rows] == [(1, None), (1, "local")]
    assert [row["score"] for row in rows] == [reference.check(path).score for path in paths]
    assert Path("b.html").read_text().count('alt="Heat map') == 2
    watched = tg.watch("a.ref", "new")
    assert {next(watched)["score"] for _ in rows} == {row["score"] for row in rows}
    watched.close()

    (row,) = tg.check_files(reference, saved(Path("plain.png"), fine))
    assert (row["reason"], "pixel size" in row["message"]) == ("unusable", True)
    with pytest.raises(ValueError, match=r"channel=0 does not fit .* channel=1"):
        tg.check_files(reference, "new", channel=0)
    with pytest.raises(ValueError, match="has no channel 5"):
        quick_learn("good", channel=5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bits": 17}, "bits=17"),
        ({"channel": "each"}, "name one"),
        ({"spacing": 0}, "spacing=0"),
        ({"spacing": 1, "pixel_size": 1}, "leave out pixel_size"),
    ],
)
def test_wrong_settings_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        tg.learn(good(19), **options)
