"""ONNX models, compiled and tuned like PyTorch's. Needs the extra `onnx`."""

try:
    import onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ONNX models need the package onnx: pip install 'kindred-tuner[onnx]'", name="onnx"
    ) from error

from tuner.onnx.errors import ModelError
from tuner.onnx.model import Model, load

__all__ = ["Model", "ModelError", "load"]
