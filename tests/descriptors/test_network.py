import importlib.util
import json
import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest

import texgauge as tg
from texgauge.core.parallel import limited
from texgauge.descriptors import network
from texgauge.descriptors.dinov2 import Architecture
from texgauge.descriptors.network import NetworkWeights

# Importing ONNX Runtime here would start it before texgauge has turned its telemetry off.
if not importlib.util.find_spec("onnxruntime"):
    pytest.skip("the network extra is not installed", allow_module_level=True)
safetensors = importlib.import_module("safetensors.numpy")

TINY = {
    "model_type": "dinov2",
    "hidden_size": 16,
    "mlp_ratio": 2,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "image_size": 70,
    "layer_norm_eps": 1e-6,
}


def pixels(height, width):
    return np.random.default_rng(height).random((height, width, 3), np.float32)


@pytest.fixture
def folder(tmp_path):
    """A tiny DINOv2 with random weights."""
    (tmp_path / "config.json").write_text(json.dumps(TINY))
    rng, shapes = np.random.default_rng(0), Architecture.read(tmp_path / "config.json").shapes()
    tensors = {name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}
    safetensors.save_file(tensors, tmp_path / "model.safetensors")
    return tmp_path


@pytest.mark.slow
@pytest.mark.skipif(
    not importlib.util.find_spec("transformers"), reason="the oracle extra is not installed"
)
def test_tokens_are_those_of_transformers(tmp_path):
    """One test, since PyTorch and transformers take seconds to import."""
    import torch
    import transformers

    def compare(source, sizes):
        weights = NetworkWeights.of(source)
        oracle = transformers.Dinov2Model.from_pretrained(weights.verified()).float().eval()
        del oracle.encoder.layer[8:]
        for size in sizes:
            image = pixels(*size)
            standardized = (image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
            with torch.inference_mode():
                output = oracle(torch.tensor(standardized).float().permute(2, 0, 1)[None])
            expected = output.last_hidden_state[0, 1:].reshape(size[0] // 14, size[1] // 14, -1)
            np.testing.assert_allclose(network.tokens(weights, image), expected, atol=5e-4)

    torch.set_num_threads(1)
    compare(network.DEFAULT, [(14, 14), (75, 111), (28, 560)])

    # Other sizes, inside a classifier, in half precision, and with more tokens than one share.
    torch.manual_seed(0)
    settings = {key: value for key, value in TINY.items() if key != "model_type"}
    for dtype in (torch.float16, torch.bfloat16):
        model = transformers.Dinov2ForImageClassification(transformers.Dinov2Config(**settings))
        for tensor in model.parameters():
            torch.nn.init.normal_(tensor, std=0.3)
        model.to(dtype).save_pretrained(tmp_path / str(dtype))
        compare(tmp_path / str(dtype), [(70, 70), (350, 322)])


def test_threads_do_not_change_the_tokens(folder):
    weights, image = NetworkWeights.of(folder), pixels(140, 182)
    with limited(1):
        alone = network.tokens(weights, image)
    with limited(3):
        np.testing.assert_allclose(network.tokens(weights, image), alone, atol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_run_and_free_the_network(folder):
    weights, image = NetworkWeights.of(folder), pixels(140, 140)

    def child():
        np.testing.assert_array_equal(network.tokens(weights, image), expected)
        network._load.cache_clear()

    with limited(2):
        expected = network.tokens(weights, image)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
    process.join(20)
    process.kill()
    assert process.exitcode == 0


@pytest.mark.slow
def test_it_needs_no_pytorch_and_turns_telemetry_off_in_time(folder):
    code = """
import os, sys, numpy
from texgauge.descriptors import network
sys.modules.update(torch=None, transformers=None)
class Guard:
    def find_spec(name, *_):
        assert not name.startswith("onnxruntime.") or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.meta_path.insert(0, Guard)
network.tokens(network.NetworkWeights.of(sys.argv[1]), numpy.zeros((14, 14, 3)))
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    subprocess.run([sys.executable, "-c", code, folder], env=env, check=True)


@pytest.mark.parametrize("threads", [1, 3])
def test_nearest_looks_through_every_block(threads):
    points = np.random.default_rng(0).normal(size=(1700, 4))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    vectors, memory = points[:600].astype(np.float32), points[600:].astype(np.float16)
    cosines = (vectors.astype(float) @ memory.astype(float).T).max(axis=1)
    with limited(threads):
        distances = network.nearest(vectors, memory)
    np.testing.assert_allclose(distances**2, np.maximum(2 - 2 * cosines, 0), atol=1e-6)


@pytest.mark.parametrize("shape", [(13, 40, 3), (40, 40), (40, 40, 4)])
def test_only_rgb_of_at_least_one_token_is_taken(folder, shape):
    with pytest.raises(ValueError, match="pass RGB of at least 14 × 14"):
        network.tokens(NetworkWeights.of(folder), np.zeros(shape))


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"model_type": "resnet"}, "model_type is 'resnet', not 'dinov2'"),
        (TINY | {"model_type": "dinov2_with_registers"}, "model_type is 'dinov2_with_registers'"),
        (TINY | {"patch_size": 16}, "patch_size is 16, not 14"),
        (TINY | {"use_swiglu_ffn": True}, "use_swiglu_ffn is True"),
        (TINY | {"num_attention_heads": 3}, "cannot be split into 3 heads"),
        (TINY | {"num_hidden_layers": 3}, "has no tensor encoder.layer.2"),
        (TINY | {"hidden_size": 32}, r"has shape \[1, 1, 16\], not \[1, 1, 32\]"),
        (TINY | {"hidden_size": None}, "config.json cannot be read"),
        ({}, "config.json has no 'model_type'"),
        ([], "config.json cannot be read"),
    ],
)
def test_another_architecture_is_refused(folder, config, reason):
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match=f"not a DINOv2 .*{reason}.*name facebook/dinov2-small"):
        NetworkWeights.of(folder)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_file_that_was_cut_short_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(ValueError, match=f"its {name} cannot be read"):
        NetworkWeights.of(folder)


def test_quantized_weights_are_refused(folder):
    tensors = safetensors.load((folder / "model.safetensors").read_bytes())
    tensors["encoder.layer.1.mlp.fc1.weight"] = np.zeros((32, 16), np.int8)
    safetensors.save_file(tensors, folder / "model.safetensors")
    with pytest.raises(ValueError, match="holds I8, not floats"):
        NetworkWeights.of(folder)


def test_the_tensors_of_another_architecture_are_not_downloaded(folder, monkeypatch):
    (folder / "config.json").write_text('{"model_type": "vit"}')
    asked = []
    monkeypatch.setattr(network, "_download", lambda _, name: asked.append(name) or folder / name)
    with pytest.raises(ValueError, match="the weights someone/vit are not a DINOv2"):
        NetworkWeights.of("someone/vit")
    assert asked == ["config.json"]


@pytest.mark.slow
def test_classifiers_searches_and_tables_take_the_network(tmp_path):
    images = [0.5 + tg.fbm(56, hurst, rng=n) / 40 for hurst in (0.1, 0.9) for n in range(4)]
    model = tg.train(images[1:-1], ["rough"] * 3 + ["smooth"] * 3, network=True)
    model.save(tmp_path / "a.classifier")
    stored, unseen = tg.load_classifier(tmp_path / "a.classifier"), [images[0], images[-1]]
    np.testing.assert_allclose(stored.probabilities(unseen), model.probabilities(unseen))
    assert stored.probabilities(unseen).argmax(axis=1).tolist() == [0, 1]

    plain, deep = (tg.Material(network=flag).describe(images[0]) for flag in (False, True))
    columns = tg.features(images[0], sets="network")
    values = [column[0] for name, column in columns.items() if name.startswith("network_")]
    assert len(values) == len(deep) - len(plain) == 384
    assert np.ptp(values) > 0
