"""The node tests that the `onnx` package ships, for the operators that have a row."""

import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node

import tuner.onnx
from tuner.onnx import reading, tracing
from tuner.onnx.table import ROWS, TYPES


@functools.cache
def cases():
    """By operator. Those that spell a function out in other operators are filed under ""."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        every = node.collect_testcases(None)
    found = {}
    for case in every:
        nodes = case.model.graph.node
        if all(one.op_type in ROWS and not one.domain for one in nodes):
            found.setdefault("" if "expanded" in case.name else nodes[0].op_type, []).append(case)
    return found


def _array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def refusal(case):
    """The words with which it must be refused, if it is of a kind that the manual leaves out."""
    ports = [*case.model.graph.input, *case.model.graph.output]
    if any(port.type.WhichOneof("value") != "tensor_type" for port in ports):
        return "sequence_type|optional_type"
    if any(port.type.tensor_type.elem_type not in TYPES for port in ports):
        return "element type"
    return "training mode" if case.name.startswith("test_training_dropout") else None


def compiled(model):
    return tuner.onnx.load(model, strict=True)


def interpreted(model):
    """The rows, run by PyTorch."""
    network = tracing.folded(reading.read(model))

    def call(*inputs):
        given = {
            port.name: reading.as_tensor(x) for port, x in zip(network.inputs, inputs, strict=True)
        }
        return [reading.as_array(one.contiguous()) for one in tracing.run(network, given)]

    return call


def check(case, load):
    if words := refusal(case):
        with np.testing.assert_raises_regex(tuner.onnx.ModelError, words):
            load(case.model)(*(_array(x) for x in case.data_sets[0][0]))
        return
    model = load(case.model)
    for inputs, outputs in case.data_sets:
        results = model(*map(_array, inputs))
        for actual, expected in zip(results, map(_array, outputs), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), case.name
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, expected, case.name)
            else:
                rtol = max(case.rtol, 2**-6 * (expected.dtype.name == "bfloat16"))
                # Spelt out, a function cancels digits that its expected results have kept.
                lost = (
                    8 * 2.0 ** -(10 if expected.itemsize == 2 else 23) * ("expanded" in case.name)
                )
                both = actual.astype(float), expected.astype(float)
                np.testing.assert_allclose(*both, rtol, case.atol + lost, err_msg=case.name)
