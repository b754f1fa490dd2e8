"""Build ONNX graphs, and run them on the processor with ONNX Runtime.

Both packages belong to the network extra, so they are imported only when they are used.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texgauge.core.types import Array

Function = Callable[..., Array]


class Graph:
    """A graph from matrices to one array of floats. Each value is known by its name."""

    def __init__(self) -> None:
        import onnx

        self._onnx = onnx
        # The versions are fixed, since the newest of onnx may be too new for ONNX Runtime.
        opsets = [onnx.helper.make_opsetid("", 20), onnx.helper.make_opsetid("com.microsoft", 1)]
        self._model = onnx.ModelProto(ir_version=9, opset_import=opsets)

    def input(self, name: str, dtype: DTypeLike = np.float32) -> str:
        """Add a matrix of any size as an input."""
        kind = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        value = self._onnx.helper.make_tensor_value_info(name, kind, [None, None])
        self._model.graph.input.append(value)
        return name

    def node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add an operator, and return its output. Arrays among the inputs become constants."""
        graph, names = self._model.graph, []
        for value in inputs:
            if isinstance(value, str):
                names.append(value)
            else:
                names.append(f"constant{len(graph.initializer)}")
                graph.initializer.append(self._onnx.numpy_helper.from_array(value, names[-1]))
        output = f"{operator}{len(graph.node)}"
        graph.node.append(self._onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def compile(self, output: str) -> Function:
        """Return the function that computes `output` from the inputs, which it takes by name.

        It runs on the caller's thread, without the GIL, and several threads may call it at once.
        """
        # ONNX Runtime reports its use to Microsoft, unless this is set before it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        # Builds that report through the event tracing of Windows ignore that variable.
        onnxruntime.disable_telemetry_events()
        value = self._onnx.helper.make_tensor_value_info(output, self._onnx.TensorProto.FLOAT, None)
        self._model.graph.output.append(value)
        options = onnxruntime.SessionOptions()
        # Threads come from core/parallel.py. A session with its own could not follow a new limit,
        # and would hang a forked process that frees it.
        options.intra_op_num_threads = 1
        # Each of many sessions would otherwise keep the memory of its largest run.
        options.enable_cpu_mem_arena = False
        session = onnxruntime.InferenceSession(
            self._model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return lambda **inputs: session.run(None, inputs)[0]


def dot_products(vectors: Array, others: Array) -> Array:
    """Return ``vectors @ others.T`` for float32 `vectors`, on the caller's thread.

    NumPy's product ignores the limit on threads, and is slow to widen `others` from float16.
    """
    return _dot_products(others.dtype)(vectors=vectors, others=others)


@cache
def _dot_products(dtype: np.dtype[np.floating]) -> Function:
    graph = Graph()
    vectors = graph.input("vectors")
    others = graph.node("CastLike", graph.input("others", dtype), vectors)
    return graph.compile(graph.node("Gemm", vectors, others, transB=1))
