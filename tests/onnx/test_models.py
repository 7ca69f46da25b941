"""Whole models against ONNX Runtime, their files, and what is refused."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import tuner
from benchmarks.models import exported
from tests.support import normal
from tuner.cli import main
from tuner.db.database import Database


def model_of(graph, opset=17):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "other": 1]> {graph}')


def matches(model, source, **inputs):
    expected = onnxruntime.InferenceSession(source).run(None, inputs)
    for mine, theirs in zip(model(**inputs), expected, strict=True):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=2e-5)


def test_a_published_encoder_at_changing_sizes(tmp_path):
    try:
        path, _ = exported.minilm(tmp_path, True)
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    tuner.models.reset()
    model = tuner.onnx.load(path, strict=True)
    for sizes in ((3, 19), (2, 40), (5, 23)):
        matches(model, path, **exported.sentences(*sizes))
    assert tuner.models.explain().count("operators are ours") == 1
    assert tuner.models.coverage().share >= 0.9


def test_an_exported_resnet_with_external_weights(tmp_path):
    path, inputs = exported.resnet(tmp_path, True)
    whole = onnx.load(path)
    assert "BatchNormalization" in {node.op_type for node in whole.graph.node}
    onnx.save(whole, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    model = tuner.onnx.load(path, strict=True)
    for count in (4, 3):
        matches(model, path, image=inputs["image"][:count])
    assert "sub" not in model.explain().replace("subgraph", ""), "a batch norm is left"
    weights = (tmp_path / "weights.bin").read_bytes()
    (tmp_path / "weights.bin").write_bytes(weights[:100])
    with pytest.raises(tuner.onnx.ModelError, match=r"resnet\.onnx"):
        tuner.onnx.load(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(tuner.onnx.ModelError, match=r"weights\.bin"):
        tuner.onnx.load(path)


SHAPED = """
g (float[n, m] x, float[k] y, int64[1] last) => (float[a] flat, int64 size, float[n, m] same)
<int64 zero = {0}, int64 two = {2}, int64[1] start = {-2}, int64[1] front = {0},
 int64[1] back = {-1}> {
    shape = Shape(x)  rows = Gather(shape, zero)
    half = Div(rows, two)  halves = Unsqueeze(half, front)
    top = Slice(x, front, halves)  turned = Slice(top, start, last, back, back)
    real = Cast<to = 1>(rows)  scaled = Mul(turned, real)  line = Reshape(scaled, back)
    flat = Concat<axis = 0>(line, y)  size = Size(flat)  same = Identity(x)
}"""


def test_arithmetic_on_shapes_and_inputs_that_decide_them():
    source = model_of(SHAPED)
    model = tuner.onnx.load(source, strict=True)
    for n, m, last in ((6, 5, 0), (9, 7, 0), (9, 7, -100), (4, 3, 0), (1, 3, 0)):
        x, y = normal(n, m).astype(np.float32), np.ones(2, np.float32)
        matches(model, source.SerializeToString(), x=x, y=y, last=np.array([last]))
    assert not np.shares_memory(model(x, y, [0])[2], x)


def test_a_constant_result_is_new_in_each_call():
    model = tuner.onnx.load(model_of("g () => (float[2] y) <float[2] w = {1, 2}> { y = Neg(w) }"))
    model()[0][:] = 0
    assert model()[0].tolist() == [-1, -2]


def test_inputs_are_checked():
    model = tuner.onnx.load(
        model_of("g (float[n, 3] x, float[n, 3] y) => (float[n, 3] z) { z = Add(x, y) }")
    )
    x = np.ones((2, 3), np.float32)
    assert model(x[::-1], y=[[1, 2, 3]] * 2)[0].tolist() == [[2, 3, 4]] * 2
    with pytest.raises(TypeError, match="takes x, y, but got 1 by position"):
        model(x)
    with pytest.raises(TypeError, match="'y' must be float32, not float64"):
        model(x, np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"'x' must have the shape \('n', 3\), not \(3, 2\)"):
        model(x.T, x)
    with pytest.raises(tuner.onnx.ModelError, match=r"Add \(node 0\) cannot take its inputs"):
        model(x, np.ones((4, 3), np.float32))


@pytest.mark.parametrize(
    ("nodes", "opset", "words"),
    [
        ("t = Hardmax(x)  y = other.Relu(t)", 17, "the operator Hardmax, other.Relu is not"),
        ("y = Relu(x)", 99, "opset 99"),
        ("y = Add<broadcast = 1>(x, x)", 6, r"Add \(node 0\) in opset 6"),
        ("y = Mish(x)", 17, r"Mish \(node 0\) in opset 17"),
        ("y = Cast<to = 8>(x)", 17, "element type STRING"),
        ("y = Relu(missing)", 17, "damaged: Relu .* reads 'missing'"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(nodes, opset, words):
    with pytest.raises(tuner.onnx.ModelError, match=words):
        tuner.onnx.load(model_of(f"g (float[3] x) => (float[3] y) {{ {nodes} }}", opset))


def layer():
    model = model_of(
        "g (float[rows, 96] x) => (float[rows, 96] y) { t = Mul(x, w)  y = Softmax(t) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(np.arange(96, dtype=np.float32), "w"))
    return model.SerializeToString()


@pytest.mark.parametrize(
    "content", [b"", b"<html>", layer()[:-150], layer()[:200], b"version https://git-lfs"]
)
def test_a_damaged_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "broken.onnx").write_bytes(content)
    with pytest.raises(tuner.onnx.ModelError, match=r"broken\.onnx is damaged"):
        tuner.onnx.load(tmp_path / "broken.onnx")


def test_tune_finds_models_and_a_later_load_uses_their_recipes(tmp_path, capsys):
    (tmp_path / "layer.onnx").write_bytes(layer())
    (tmp_path / "broken.onnx").write_bytes(b"<html>")
    with pytest.raises(SystemExit, match="1"):
        main([str(tmp_path), "--trials", "2", "--dim", "rows=300", "--json"])
    broken, tuned = json.loads(capsys.readouterr().out)["functions"]
    assert broken["status"] == "failed" and "damaged" in broken["note"]
    assert (tuned["status"], tuned["note"]) == ("tuned", "tuned for x (300, 96)")
    with Database() as database:
        assert len(database.tunings()) == 1
    model = tuner.onnx.load(tmp_path / "layer.onnx")
    matches(model, layer(), x=normal(200, 96).astype(np.float32))
    assert "with the recipes that tuning stored" in model.explain()


@pytest.mark.parametrize(("size", "scale"), [(10, 0.9), (10, 0.7), (30, 46 / 30 + 1e-7)])
def test_resizing_rounds_in_single_precision(size, scale):
    source = model_of(
        f"g (float[1, 1, n] x) => (float[1, 1, m] y) <float[3] s = {{1, 1, {scale}}}> {{ y = Resize"
        '<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , s) }'
    )
    x = np.arange(size, dtype=np.float32)[None, None]
    matches(tuner.onnx.load(source), source.SerializeToString(), x=x)


def test_a_quotient_of_sizes_may_have_either_sign():
    source = model_of(
        "g (float[n] x) => (int64[1] y) <int64[1] nine = {9}, int64[1] two = {2}>"
        "{ size = Shape(x)  less = Sub(size, nine)  y = Div(less, two) }"
    )
    model = tuner.onnx.load(source)
    assert [model(np.ones(n, np.float32))[0].item() for n in (4, 14, 6)] == [-2, 2, -1]
