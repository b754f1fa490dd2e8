"""The vision transformer DINOv2 (Oquab and others 2023), as ONNX graphs built from its weights.

The files are those that Hugging Face's transformers writes for a ``Dinov2Model`` of any width.
"""

import json
import math
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from texgauge.core import parallel
from texgauge.core.types import Array
from texgauge.descriptors.runtime import Function, Graph

#: The side of the square of pixels that each token stands for.
TOKEN = 14

#: Only this many blocks are run. Later ones say what an object is, not how it is made.
_BLOCKS = 8
#: The mean and the standard deviation of each channel, in the images that it was trained on.
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
#: The graphs are right only for these settings. They are also what a config means by omitting them.
_FIXED = {"patch_size": TOKEN, "hidden_act": "gelu", "qkv_bias": True, "use_swiglu_ffn": False}
_PROJECTION = "embeddings.patch_embeddings.projection"


class Architecture(NamedTuple):
    """The sizes of a DINOv2."""

    width: int
    mlp_width: int
    heads: int
    blocks: int
    #: The side, in tokens, of the square images for which it learned position embeddings.
    side: int
    epsilon: float

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a ``config.json``, or raise with the reason why this module cannot run it."""
        try:
            config = {**_FIXED, **json.loads(path.read_bytes())}
            for key, value in {"model_type": "dinov2", **_FIXED}.items():
                if config[key] != value:
                    raise ValueError(f"its {key} is {config[key]!r}, not {value!r}")
            width, heads = int(config["hidden_size"]), int(config["num_attention_heads"])
            if heads < 1 or width % heads:
                raise ValueError(f"its hidden_size of {width} cannot be split into {heads} heads")
            return cls(
                width,
                int(width * config["mlp_ratio"]),
                heads,
                min(int(config["num_hidden_layers"]), _BLOCKS),
                int(config["image_size"]) // TOKEN,
                float(config["layer_norm_eps"]),
            )
        except KeyError as error:
            raise ValueError(f"its {path.name} has no {error}") from error
        except (TypeError, OverflowError, UnicodeError, json.JSONDecodeError) as error:
            raise ValueError(f"its {path.name} cannot be read: {error}") from error

    def shapes(self) -> dict[str, list[int]]:
        """Return the name and the shape of each tensor that the graphs need."""
        width = self.width
        block = {
            "norm1": [width],
            "attention.attention.query": [width, width],
            "attention.attention.key": [width, width],
            "attention.attention.value": [width, width],
            "attention.output.dense": [width, width],
            "norm2": [width],
            "mlp.fc1": [self.mlp_width, width],
            "mlp.fc2": [width, self.mlp_width],
        }
        layers = {_PROJECTION: [width, 3, TOKEN, TOKEN], "layernorm": [width]}
        shapes = {
            "embeddings.cls_token": [1, 1, width],
            "embeddings.position_embeddings": [1, 1 + self.side**2, width],
        }
        for prefix in self.block_names():
            layers |= {f"{prefix}.{name}": shape for name, shape in block.items()}
            shapes |= {f"{prefix}.layer_scale{k}.lambda1": [width] for k in (1, 2)}
        for name, shape in layers.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return shapes

    def block_names(self) -> list[str]:
        return [f"encoder.layer.{index}" for index in range(self.blocks)]

    def find_tensors(self, path: Path) -> dict[str, str]:
        """Return the key of each tensor in a safetensors file, or raise if one does not fit."""
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(path, "numpy") as file:
                # A classifier that is built on DINOv2 holds it under this prefix.
                keys = {key.removeprefix("dinov2."): key for key in file.keys()}  # noqa: SIM118
                for name, shape in self.shapes().items():
                    if name not in keys:
                        raise ValueError(f"its {path.name} has no tensor {name}")
                    tensor = file.get_slice(keys[name])
                    if tensor.get_shape() != shape:
                        raise ValueError(f"its {name} has shape {tensor.get_shape()}, not {shape}")
                    if tensor.get_dtype() not in ("F64", "F32", "F16", "BF16"):
                        raise ValueError(f"its {name} holds {tensor.get_dtype()}, not floats")
        except SafetensorError as error:
            raise ValueError(f"its {path.name} cannot be read: {error}") from error
        return {name: keys[name] for name in self.shapes()}


class Dinov2:
    """The network, ready to run. Each step is a graph of its own, so that threads can share it."""

    def __init__(self, architecture: Architecture, path: Path) -> None:
        # Importing ml_dtypes teaches NumPy bfloat16.
        import ml_dtypes  # noqa: F401
        from safetensors import safe_open

        self._architecture = architecture
        with safe_open(path, "numpy") as file:
            self._tensors = {
                name: file.get_tensor(key).astype(np.float32, copy=False)
                for name, key in architecture.find_tensors(path).items()
            }
        self._embed = self._embedding()
        self._blocks = [
            (self._keys_and_values(block), self._block(block))
            for block in architecture.block_names()
        ]
        last = Graph()
        self._last_norm = last.compile(self._norm(last, last.input("x"), "layernorm"))
        # The graphs have their own copies.
        self._tensors.clear()

    def __call__(self, pixels: Array) -> Array:
        """Return ``(rows, cols, width)`` patch tokens, for sRGB floats of whole tokens a side."""
        rows, cols = pixels.shape[0] // TOKEN, pixels.shape[1] // TOKEN
        standardized = (pixels.astype(np.float32, copy=False) - _MEAN) / _STD
        patches = standardized.reshape(rows, TOKEN, cols, TOKEN, 3).transpose(0, 2, 4, 1, 3)
        x = self._embed(
            patches=patches.reshape(rows * cols, -1),
            rows=_bicubic(self._architecture.side, rows),
            cols=_bicubic(self._architecture.side, cols),
        )
        for keys_and_values, block in self._blocks:
            x = _by_rows(block, x, keys_and_values=_by_rows(keys_and_values, x))
        # The first token is the class token, which stands for no square.
        return self._last_norm(x=x[1:]).reshape(rows, cols, -1)

    def _embedding(self) -> Function:
        """Project the patches, add their positions, and put the class token before them."""
        graph, side, width = Graph(), self._architecture.side, self._architecture.width
        # The position embeddings are resized to the image, along its rows and then its columns.
        positions = self._tensors["embeddings.position_embeddings"][0]
        by_row = graph.node("MatMul", graph.input("rows"), positions[1:].reshape(side, -1))
        by_row = graph.node("Reshape", by_row, np.array([-1, side, width]))
        resized = graph.node("MatMul", graph.input("cols"), by_row)
        resized = graph.node("Reshape", resized, np.array([-1, width]))
        x = graph.node("Add", self._linear(graph, graph.input("patches"), _PROJECTION), resized)
        class_token = self._tensors["embeddings.cls_token"][0] + positions[:1]
        return graph.compile(graph.node("Concat", class_token, x, axis=0))

    def _keys_and_values(self, block: str) -> Function:
        """Compute what a block needs to know of all tokens before it can update any of them."""
        graph = Graph()
        normed = self._norm(graph, graph.input("x"), f"{block}.norm1")
        keys = self._linear(graph, normed, f"{block}.attention.attention.key")
        values = self._linear(graph, normed, f"{block}.attention.attention.value")
        return graph.compile(graph.node("Concat", keys, values, axis=1))

    def _block(self, block: str) -> Function:
        """Update some tokens by attention to all of them, and then by the MLP."""
        graph, width = Graph(), self._architecture.width

        def residual(x: str, branch: str, scale: str) -> str:
            scaled = graph.node("Mul", branch, self._tensors[f"{block}.{scale}.lambda1"])
            return graph.node("Add", x, scaled)

        x, both = graph.input("x"), graph.input("keys_and_values")
        normed = self._norm(graph, x, f"{block}.norm1")
        queries = self._linear(graph, normed, f"{block}.attention.attention.query")
        keys, values = (
            graph.node("Slice", both, np.array([start]), np.array([start + width]), np.array([1]))
            for start in (0, width)
        )
        # This operator takes a batch of images.
        batch = (graph.node("Unsqueeze", part, np.array([0])) for part in (queries, keys, values))
        mixed = graph.node(
            "MultiHeadAttention", *batch, num_heads=self._architecture.heads, domain="com.microsoft"
        )
        mixed = graph.node("Squeeze", mixed, np.array([0]))
        attended = self._linear(graph, mixed, f"{block}.attention.output.dense")
        x = residual(x, attended, "layer_scale1")

        hidden = self._linear(graph, self._norm(graph, x, f"{block}.norm2"), f"{block}.mlp.fc1")
        output = self._linear(graph, graph.node("Gelu", hidden), f"{block}.mlp.fc2")
        return graph.compile(residual(x, output, "layer_scale2"))

    def _linear(self, graph: Graph, x: str, name: str) -> str:
        weight, bias = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
        return graph.node("Gemm", x, weight.reshape(len(bias), -1), bias, transB=1)

    def _norm(self, graph: Graph, x: str, name: str) -> str:
        weight, bias = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
        return graph.node("LayerNormalization", x, weight, bias, epsilon=self._architecture.epsilon)


def _by_rows(step: Function, x: Array, **shared: Array) -> Array:
    """Run a step on equal shares of the tokens, on the available threads."""
    # Smaller shares would mostly read weights, and larger ones fall out of the processor's cache.
    threads = max(min(parallel.available(), len(x) // 32), 1)
    shares = np.array_split(x, threads * math.ceil(len(x) / (512 * threads)))
    return np.concatenate(parallel.map_blocks(lambda share: step(x=share, **shared), shares))


def _bicubic(old: int, new: int) -> Array:
    """Return the ``(new, old)`` matrix that resizes an axis as PyTorch's ``bicubic`` mode does.

    That is Keys's kernel with a = -0.75, without antialiasing, and with the edges repeated.
    """
    a = -0.75
    centers = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    t = np.abs(taps - centers)
    weights = np.where(t <= 1, ((a + 2) * t - a - 3) * t**2 + 1, a * (t - 1) * (t - 2) ** 2)
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix
