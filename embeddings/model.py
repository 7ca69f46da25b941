"""One member of the graph network in its trainable form. `encoder.Encoder` is the same in NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MessagePassing, global_add_pool

from tuner.embeddings import inputs, words
from tuner.embeddings.encoder import COMPONENTS, HIDDEN, PART, ROUNDS, STATE, Encoder
from tuner.embeddings.graph import Graph
from tuner.embeddings.inputs import Matrix

_DROPOUT = 0.2


def batch_of(graphs: Sequence[Graph], scales: Mapping[str, Matrix]) -> Batch:
    return Batch.from_data_list([_data(inputs.arrange(graph, scales)) for graph in graphs])


def _data(given: inputs.Inputs) -> Data:
    return Data(
        x=torch.tensor(given.nodes),
        edge_index=torch.stack([torch.tensor(given.sources), torch.tensor(given.targets)]),
        edge_type=torch.tensor(given.relations),
        pools=torch.tensor(given.pools),
        overview=torch.tensor(given.overview)[None],
    )


class _Round(MessagePassing):  # type: ignore[misc]
    """Each node hears the mean of its neighbours' states, gated by the type of each edge.

    A vector per type, not a matrix, is about what a few hundred cases can determine.
    """

    def __init__(self) -> None:
        super().__init__(aggr="mean")
        self.gates = nn.Parameter(torch.randn(inputs.RELATIONS, STATE))
        self.blend = nn.Linear(2 * STATE, STATE)

    def forward(self, states: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        heard = self.propagate(edge_index, x=states, gate=self.gates.index_select(0, edge_type))
        return states + torch.tanh(self.blend(torch.cat([states, heard], dim=1)))

    def message(self, x_j: Tensor, gate: Tensor) -> Tensor:
        return x_j * gate


class Network(nn.Module):
    """Message passing, then pooling by shares of the work, beside a linear path from the inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Linear(inputs.NODE_WIDTH, STATE)
        self.rounds = nn.ModuleList(_Round() for _ in range(ROUNDS))
        self.mix = nn.Linear(inputs.POOLS * STATE + inputs.OVERVIEW_WIDTH, HIDDEN)
        self.leave = nn.Linear(HIDDEN, PART)
        self.skip = nn.Linear(inputs.OVERVIEW_WIDTH, PART)
        self.read = nn.Linear(words.WORDS, HIDDEN)
        self.judge = nn.Linear(HIDDEN, 1 + PART)
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Unit vectors for the graphs, and the final states of their nodes."""
        states = torch.relu(self.enter(batch.x))
        for layer in self.rounds:
            states = layer(states, batch.edge_index, batch.edge_type)
        weighted = (batch.pools[:, :, None] * states[:, None, :]).flatten(1)
        pooled = self.dropout(global_add_pool(weighted, batch.batch, batch.num_graphs))
        overview = self.dropout(batch.overview)
        hidden = torch.relu(self.mix(torch.cat([pooled, overview], dim=1)))
        vectors = self.leave(self.dropout(hidden)) + self.skip(overview)
        return functional.normalize(vectors, dim=1), states

    def forecast(self, vectors: Tensor, bags: Tensor) -> Tensor:
        """Regrets by case and candidate: its usual one, and how that moves with the embedding."""
        judged: Tensor = self.judge(torch.relu(self.read(bags)))
        return judged[:, 0] + vectors @ judged[:, 1:].T


def encoder_of(
    members: Sequence[Network], scales: Mapping[str, Matrix], batch: Batch, vocabulary: Matrix
) -> Encoder:
    """Its principal components are those of the batch. A few cases have fewer, and zeros follow."""
    centre = batch.overview.mean(dim=0)
    axes = torch.linalg.svd(batch.overview - centre, full_matrices=False).Vh[:COMPONENTS]
    axes = functional.pad(axes, (0, 0, 0, COMPONENTS - len(axes)))[None]
    components = {"components.weight": axes.numpy(), "components.bias": (-axes @ centre).numpy()}
    states = [member.state_dict() for member in members]
    weights = {name: torch.stack([state[name] for state in states]).numpy() for name in states[0]}
    return Encoder({**weights, **components, **scales, "vocabulary": vocabulary})
