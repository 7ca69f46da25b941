import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch

from tests.embeddings import nests
from tuner.embeddings.encoder import COMPONENTS, DIMENSIONS, MEMBERS, Encoder
from tuner.embeddings.inputs import fit_scales
from tuner.embeddings.model import Network, batch_of, encoder_of
from tuner.embeddings.words import bags, vocabulary_of

CANDIDATES = [(), ("Fuse(depth=8)",), ("Fuse(depth=1)", "Tile(loop='next', rows=4)")]
VOCABULARY = vocabulary_of(CANDIDATES)


@pytest.fixture(scope="module")
def graphs():
    cases = [nests.matmul(64), nests.csr(nests.skewed_rows()), nests.stencil(900)]
    return [nests.graph_of(case) for case in [*cases, (nests.subgraph("empty"), {})]]


@pytest.fixture(scope="module")
def members():
    torch.manual_seed(0)
    return [Network().eval() for _ in range(MEMBERS)]


def encoder(members, graphs):
    return encoder_of(members, fit_scales(graphs), batch_of(graphs, fit_scales(graphs)), VOCABULARY)


@pytest.fixture
def weights(members, graphs, tmp_path):
    encoder(members, graphs).save(tmp_path / "weights.safetensors")
    return tmp_path / "weights.safetensors"


def rewrite(path, name, change):
    content = safetensors.numpy.load(path.read_bytes())
    safetensors.numpy.save_file(content | {name: change(content[name])}, path)


def test_numpy_computes_what_torch_does(members, graphs, weights):
    batch = batch_of(graphs, fit_scales(graphs))
    with torch.no_grad():
        parts, states = zip(*(member(batch) for member in members), strict=True)
    vectors = torch.cat(parts, dim=1) / MEMBERS**0.5
    loops = torch.nn.functional.normalize(states[0], dim=1)
    for graph, vector, first in zip(graphs, vectors, batch.ptr, strict=False):
        embedding = Encoder.load(weights).embed(graph)
        assert (embedding.vector.dtype, embedding.vector.shape) == (np.float32, (DIMENSIONS,))
        np.testing.assert_allclose(embedding.vector[: len(vector)] * 2**0.5, vector, atol=1e-5)
        for role, node in graph.roles:
            np.testing.assert_allclose(embedding.loops[role], loops[first + node], atol=1e-5)


def test_numpy_foresees_what_torch_does_but_nothing_of_unknown_steps(members, graphs, weights):
    batch, rows = (
        batch_of(graphs, fit_scales(graphs)),
        torch.tensor(bags(CANDIDATES, VOCABULARY)[0]),
    )
    with torch.no_grad():
        expected = sum(one.forecast(one(batch)[0], rows) for one in members) / MEMBERS
    loaded = Encoder.load(weights)
    for graph, row in zip(graphs, expected, strict=True):
        found = loaded.forecast(loaded.embed(graph).vector, [*CANDIDATES, ("Fuse(depth=3)",)])
        np.testing.assert_allclose(found, [*row, np.nan], atol=1e-5)


def test_the_components_keep_the_angles_between_a_few_cases_features(graphs, weights):
    rows = batch_of(graphs, fit_scales(graphs)).overview
    rows = torch.nn.functional.normalize(rows - rows.mean(dim=0), dim=1)
    ends = np.array([Encoder.load(weights).embed(graph).vector[-COMPONENTS:] for graph in graphs])
    np.testing.assert_allclose(2 * ends @ ends.T, rows @ rows.T, atol=1e-4)


def test_the_version_follows_the_weights(members, graphs, weights):
    version = encoder(members, graphs).version
    assert Encoder.load(weights).version == version
    assert weights.stat().st_size < 5_000_000
    rewrite(weights, "skip.bias", lambda bias: bias + 1)
    assert Encoder.load(weights).version != version


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("feature_version", lambda version: version + 1, "of the features"),
        ("skip.bias", lambda bias: bias[1:], "do not fit"),
        ("skip.bias", lambda bias: bias * np.nan, "NaN"),
    ],
)
def test_unusable_weights_are_refused(weights, name, change, complaint):
    rewrite(weights, name, change)
    with pytest.raises(ValueError, match=complaint):
        Encoder.load(weights)


def test_a_missing_or_cut_file_says_what_to_do(weights):
    with pytest.raises(FileNotFoundError, match="tune train"):
        Encoder.load(weights.with_name("absent"))
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(ValueError, match="tune train"):
        Encoder.load(weights)


def test_embedding_a_stored_graph_imports_nothing_heavy(graphs, weights):
    script = """
import sys
from tuner.embeddings.encoder import Encoder
from tuner.embeddings.graph import Graph
Encoder.load(sys.argv[1]).embed(Graph.from_json(sys.argv[2]))
heavy = {"torch", "torch_geometric", "faiss", "islpy", "scipy"} & set(sys.modules)
assert not heavy, heavy
"""
    command = [sys.executable, "-c", script, weights, graphs[0].to_json()]
    subprocess.run(command, cwd=weights.parent, check=True, timeout=60)
