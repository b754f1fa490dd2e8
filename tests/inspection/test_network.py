import importlib.util
import shutil

import numpy as np
import pytest
from inspection_oracles import good, pitted, saved, surface

import texgauge as tg
from texgauge.descriptors import network as dinov2
from texgauge.inspection import parameters
from texgauge.inspection.detectors import network
from texgauge.inspection.framing import Framing
from texgauge.inspection.photos import Photo, measure

needs_extra = pytest.mark.skipif(
    not importlib.util.find_spec("onnxruntime"), reason="the network extra is not installed"
)


def test_without_the_extra_the_message_says_how_to_install_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    saved(tmp_path / "good" / "a.png", good()[0])
    status, _, err = cli("learn", tmp_path / "good", "--network", "-o", tmp_path / "a.ref")
    assert (status, "pip install 'texgauge[network]'" in err) == (2, True)


def test_weights_need_a_network(reference):
    with pytest.raises(ValueError, match="learn it again"):
        reference.with_weights(".")


@pytest.mark.parametrize("count", [1, 32, 33, 60, 61, 143])
def test_tiles_answer_for_every_token_once(count):
    spans = network._tiles(count, 32)
    assert [k for tile, kept in spans for k in range(count)[tile][kept]] == list(range(count))
    assert all(tile.stop - tile.start <= 32 and tile.stop <= count for tile, _ in spans)


@pytest.mark.slow
@needs_extra
def test_the_real_model(quick_learn, tmp_path, cli, monkeypatch):
    """One test, so that the model is loaded and the samples are seen once."""
    run, seen = dinov2.tokens, {}

    def tokens_once(weights, pixels):
        key = weights, pixels.shape, pixels.tobytes()
        if key not in seen:
            seen[key] = run(weights, pixels)
        return seen[key]

    monkeypatch.setattr(dinov2, "tokens", tokens_once)
    learned = quick_learn(good(9), false_reject=0.1, network=True, output=tmp_path / "a.ref")
    reference, image = tg.load_reference(tmp_path / "a.ref"), pitted(surface(100), side=8)
    verdict = reference.check(image)
    assert verdict.score == pytest.approx(learned.check(image).score, rel=1e-4)
    assert (verdict.reason, verdict.mask[34, 24], "network" in str(reference)) == (
        "local",
        True,
        True,
    )

    calibrated = reference.model.local[-1]
    scene = measure(Photo(image, None, {}), Framing()).scene
    detection = calibrated.detect(scene)
    assert detection.statistic > 3 * reference.model.pooling.medians[-1] + 3
    assert np.unravel_index(detection.squared_z_map(scene).argmax(), scene.grid) == pytest.approx(
        (8, 6), abs=2
    )
    tokens, memory = (
        calibrated.detector.tokens(scene, 1.0)[0],
        calibrated.detector.learned["memory0"],
    )
    plain = [np.linalg.norm(memory.astype(float) - token, axis=1).min() for token in tokens]
    np.testing.assert_allclose(dinov2.nearest(tokens, memory), plain, atol=2e-3)
    mean, whitening = (calibrated.detector.learned[name] for name in ("mean0", "whitening0"))
    (level,) = calibrated.detector.scan(scene)
    tokens = calibrated.detector.tokens(scene, *calibrated.detector.scales)[0]
    mahalanobis = np.linalg.norm((tokens - mean) @ whitening.T, axis=1)
    np.testing.assert_allclose(level.responses[1].ravel(), 100 * mahalanobis, rtol=1e-4)

    folder = shutil.copytree(calibrated.detector.weights.verified(), tmp_path / "weights")
    moved = tg.load_reference(tmp_path / "a.ref", weights=folder)
    assert moved.check(image).score == pytest.approx(verdict.score, rel=1e-4)
    with (folder / "model.safetensors").open("r+b") as file:
        file.seek(-1, 2)
        file.write(b"\1")
    photo = saved(tmp_path / "b.png", image)
    status, _, err = cli("check", tmp_path / "a.ref", photo, "--weights", folder)
    assert (status, "are not those that the reference was learned with" in err) == (2, True)
    assert "has no config.json" in cli("check", tmp_path / "a.ref", photo, "--weights", tmp_path)[2]

    # A speck in a large image, which no view of the whole would hold, on the seam of two tiles.
    large = np.random.default_rng(0).normal(0.5, 0.02, (200, 1700))
    detail = network.Network(calibrated.detector.weights, (0.5,))
    detail = detail.fit([detail.summarize(measure(Photo(large[::-1], None, {}), Framing()).scene)])
    large[100:108, 846:854] = 0.1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parameters, "NETWORK_MAX_TOKENS", 100)
        (level,) = detail.scan(measure(Photo(large, None, {}), Framing()).scene)
    peak = np.unravel_index(level.responses[0].argmax(), level.zones.shape)
    assert np.multiply(np.add(peak, 0.5), level.side) == pytest.approx((104, 850), abs=28)


def test_a_large_image_is_also_seen_in_tiles():
    assert network.Network.for_side(112, ("", "")).scales == pytest.approx([2.26], abs=0.01)
    assert network.Network.for_side(3464, ("", "")).scales == pytest.approx([0.5, 0.13], abs=0.01)
