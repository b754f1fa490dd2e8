import numpy as np
import pytest
from inspection_oracles import good, pitted, saved, surface
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational
from scipy import ndimage

import texgauge as tg
from texgauge.inspection.capture import changes, harmless_changes
from texgauge.inspection.framing import Framing
from texgauge.inspection.photos import Photo

pytestmark = pytest.mark.slow


def shot(path, image, speed=125, aperture=8, iso=100, quality=95, nested=True):
    """Cameras put these tags in a directory of their own; scripts often do not."""
    exif = Image.Exif()
    tags = {} if nested else exif
    tags[ExifTags.Base.ExposureTime] = IFDRational(1, speed)
    tags[ExifTags.Base.FNumber] = IFDRational(aperture)
    tags[ExifTags.Base.ISOSpeedRatings] = iso
    if nested:
        exif[ExifTags.IFD.Exif] = tags
    options = {"quality": quality} if path.suffix == ".jpg" else {}
    return saved(path, image, exif=exif.tobytes(), **options)


@pytest.fixture(scope="module")
def camera(quick_learn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    return quick_learn([shot(folder / f"{n}.jpg", image) for n, image in enumerate(good())])


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp"])
def test_exposure_is_read(tmp_path, ending, nested):
    facts = Photo.read(
        shot(tmp_path / f"a.{ending}", good()[0], 250, 5.6, 400, nested=nested), Framing()
    ).facts
    facts.pop("jpeg_quality")
    assert facts == pytest.approx(
        {"ExposureTime": 0.004, "FNumber": 5.6, "PhotographicSensitivity": 400}
    )


@pytest.mark.parametrize("quality", [30, 50, 75, 90, 98])
def test_jpeg_quality_is_read(tmp_path, quality):
    facts = Photo.read(shot(tmp_path / "a.jpg", good()[0], quality=quality), Framing()).facts
    assert facts["jpeg_quality"] == pytest.approx(quality, abs=1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"speed": 60}, "the exposure time is 1/60 s, not 1/125"),
        ({"aperture": 5.6}, "the f-number is 5.6, not 8"),
        ({"iso": 800}, "the ISO speed is 800, not 100"),
        ({"quality": 60}, "the JPEG quality is 60, not 95"),
    ],
)
def test_another_setting_fails_as_capture(camera, tmp_path, settings, words):
    assert camera.check(shot(tmp_path / "same.jpg", good()[0])).passed
    verdict = camera.check(shot(tmp_path / "other.jpg", good()[0], **settings))
    assert (verdict.reason, verdict.score > verdict.threshold) == ("capture", True)
    assert verdict.message.startswith(words)


def test_a_harmless_jpeg_quality_is_told_and_fails_nothing(quick_learn, tmp_path):
    reference = quick_learn(
        [shot(tmp_path / f"{n}.jpg", x, quality=92) for n, x in enumerate(good(19))]
    )
    fine = tg.read_image(tmp_path / "3.jpg")
    verdict = reference.check(shot(tmp_path / "a.jpg", fine, quality=98))
    assert (verdict.passed, verdict.message) == (True, "the JPEG quality is 98, not 92")
    assert verdict.score == max(verdict.scores.values())
    verdict = reference.check(shot(tmp_path / "b.jpg", pitted(fine), quality=98))
    assert (verdict.reason, verdict.message.endswith("is 98, not 92")) == ("local", True)


@pytest.mark.parametrize(
    ("samples", "new", "is_harmless"),
    [
        *(({"jpeg_quality": 75}, {"jpeg_quality": q}, q > 40) for q in (87, 65, 40)),
        *(({"jpeg_quality": 95}, {"jpeg_quality": q}, q > 70) for q in (80, 70)),
        ({"ExposureTime": 0.01, "FNumber": 8}, {"ExposureTime": 0.005, "FNumber": 5.6}, True),
        ({"ExposureTime": 0.01, "FNumber": 8}, {"ExposureTime": 0.02, "FNumber": 5.6}, False),
    ],
)
def test_only_a_change_that_could_hide_a_fault_fails(samples, new, is_harmless):
    known = {name: [value, value] for name, value in samples.items()}
    assert len((harmless_changes if is_harmless else changes)(new, known)) == len(new)
    assert not (changes if is_harmless else harmless_changes)(new, known)


def test_what_is_not_told_is_not_a_change(camera, tmp_path):
    pixels = tg.read_image(shot(tmp_path / "a.jpg", good()[0]))
    assert camera.check(pixels).passed
    assert camera.check(saved(tmp_path / "copy.png", pixels)).passed


def test_jpeg_after_lossless_samples(quick_learn, tmp_path):
    reference = quick_learn(
        [saved(tmp_path / f"{n}.png", image) for n, image in enumerate(good(19))]
    )
    verdict = reference.check(saved(tmp_path / "a.jpg", good()[0], quality=80))
    assert verdict.reason == "capture"
    assert "the JPEG quality is 80, not lossless" in verdict.message


def test_another_size(reference):
    verdict = reference.check(surface(100, (64, 80)))
    assert verdict.reason == "capture"
    assert verdict.message.startswith("the width is 80 pixels, not 64")


def test_a_setting_that_varied_among_the_samples_may_vary():
    known = {"ExposureTime": [1 / 200, 1 / 100]}
    assert changes({"ExposureTime": 1 / 70}, known) == []
    assert changes({"ExposureTime": 1 / 30}, known) == [
        "the exposure time is 1/30 s, not 1/200 to 1/100"
    ]


def test_one_sample_from_another_camera_is_named_and_does_not_widen_the_range(
    quick_learn, tmp_path
):
    files = [shot(tmp_path / f"{n}.jpg", x, iso=100 if n else 800) for n, x in enumerate(good())]
    reference = quick_learn(files)
    assert reference.odd == (("0.jpg", "the ISO speed is 800, not 100"),)
    assert reference.check(shot(tmp_path / "new.jpg", good()[1], iso=1600)).reason == "capture"


@pytest.mark.parametrize("sigma", [0.7, 1.2])
def test_blur_is_the_camera(reference, sigma):
    for seed in range(100, 106):
        verdict = reference.check(ndimage.gaussian_filter(surface(seed), (sigma, sigma, 0)))
        assert (verdict.reason, "blurred" in verdict.message) == ("capture", True)


def test_noise_is_the_camera(reference):
    noise = np.random.default_rng(0).normal(0, 0.03, (64, 64, 1))
    verdict = reference.check(surface(100) / 255 + noise)
    assert (verdict.reason, "noisier" in verdict.message) == ("capture", True)
