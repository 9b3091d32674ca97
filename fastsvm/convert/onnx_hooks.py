"""The three methods by which skl2onnx asks an estimator that it does not know how to convert it."""

from collections.abc import Callable
from typing import Any


class OnnxHooks:
    """Nothing is imported until skl2onnx calls one of these."""

    def onnx_parser(self) -> Callable[..., Any]:
        """For skl2onnx: declares the outputs."""
        from fastsvm.convert.onnx_sklearn import parser_for

        return parser_for(self)

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """For skl2onnx: checks the input."""
        from fastsvm.convert.onnx_sklearn import check_input

        return check_input

    def onnx_converter(self) -> Callable[..., None]:
        """For skl2onnx: adds the nodes."""
        from fastsvm.convert.onnx_sklearn import convert

        return convert
