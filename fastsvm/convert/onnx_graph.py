"""Building an ONNX graph one operator at a time. A value is known by its name.

Only operators that are written the same way from operator set 13 onwards are used, since skl2onnx chooses the set.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import InstallationError, ModelError

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise InstallationError("Writing ONNX needs the onnx package: pip install 'fastsvm[onnx]'") from error

LEAST_OPSET = 13
ML_DOMAIN = "ai.onnx.ml"
ML_OPSET = 2
MAX_BYTES = 2**31 - 2**26  # of all constants. A file is one protobuf message, of under 2 GiB


def element_type(dtype: Any) -> int:
    """ONNX's code for a NumPy type."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declare(name: str, dtype: Any, shape: list[int | str] | None) -> onnx.ValueInfoProto:
    """An input or an output."""
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


class Graph:
    """Nodes and constants. All arithmetic is in `dtype`, and no new name is one of those `taken`."""

    def __init__(self, dtype: type, taken: Iterable[str] = (), prefix: str = "svm") -> None:
        self.dtype = dtype
        self.taken = set(taken)
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def new_name(self, hint: str) -> str:
        name = f"{self.prefix}_{hint}_{len(self.taken)}"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def require_room(self, numbers: int) -> None:
        """Call this before making a large constant."""
        size = numbers * np.dtype(self.dtype).itemsize
        if size > MAX_BYTES:
            raise ModelError(
                f"An ONNX file holds up to 2 GB, and this model needs {size / 1e9:,.1f} GB, since every zero is "
                "stored. Compress the model, or use --float32, fewer features or the linear kernel."
            )

    def constant(self, array: Any) -> str:
        """The array, in its own type."""
        name = self.new_name("constant")
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def reals(self, values: Any) -> str:
        with np.errstate(over="ignore"):
            array: Array = np.asarray(values).astype(self.dtype)
        if not np.isfinite(array).all():
            raise ModelError(f"The model holds numbers that are too large for {array.dtype}. Scale the features.")
        return self.constant(array)

    def integers(self, values: Any) -> str:
        return self.constant(np.asarray(values, np.int64))

    def apply(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        """Add a node with one output."""
        output = output or self.new_name(operator)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def cast(self, value: str, dtype: Any) -> str:
        return self.apply("Cast", value, to=element_type(dtype))

    def reshape(self, value: str, *shape: int) -> str:
        return self.apply("Reshape", value, self.integers(shape))

    def take(self, value: str, index: Any, axis: int) -> str:
        """As NumPy's `take`, with a constant index."""
        return self.apply("Gather", value, self.integers(index), axis=axis)

    def sum(self, value: str, axis: int, keepdims: bool = False) -> str:
        return self.apply("ReduceSum", value, self.integers([axis]), keepdims=int(keepdims))

    def split(self, value: str, sizes: Any, axis: int) -> list[str]:
        parts = [self.new_name("part") for _ in sizes]
        self.nodes.append(helper.make_node("Split", [value, self.integers(sizes)], parts, axis=axis))
        return parts

    def in_blocks(
        self, matrix: str, width: int, most_rows: int, work: Callable[["Graph", str], str], result_width: int
    ) -> str:
        """work(graph, rows) for equal blocks of the matrix's rows, joined. So its temporaries have a bounded size."""
        one = self.integers([1])
        rows = self.take(self.apply("Shape", matrix), [0], axis=0)
        blocks = self.apply("Max", self._divide_up(rows, self.integers([most_rows])), one)
        height = self.apply("Max", self._divide_up(rows, blocks), one)
        spare_rows = self.apply("Sub", self.apply("Mul", blocks, height), rows)
        pads = self.apply("Concat", self.integers([0, 0]), spare_rows, self.integers([0]), axis=0)
        shape = self.apply("Concat", blocks, height, self.integers([width]), axis=0)
        stacked = self.apply("Reshape", self.apply("Pad", matrix, pads), shape)

        body = Graph(self.dtype, prefix=self.prefix)
        body.taken = self.taken  # a subgraph sees the names around it
        block = body.new_name("block")
        result = work(body, block)
        inputs = [declare(block, self.dtype, ["block_rows", width])]
        outputs = [declare(result, self.dtype, ["block_rows", result_width])]
        results = self.apply("Scan", stacked, body=body.finish("block", inputs, outputs), num_scan_inputs=1)
        return self.apply("Slice", self.reshape(results, -1, result_width), self.integers([0]), rows)

    def _divide_up(self, count: str, divisor: str) -> str:
        return self.apply("Div", self.apply("Add", count, self.apply("Sub", divisor, self.integers([1]))), divisor)

    def finish(self, name: str, inputs: list[Any], outputs: list[Any]) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, name, inputs, outputs, self.constants)
