"""A model with every kind of layer, and its training."""

import contextlib

import torch
from torch import nn
from torch.nn import functional as F

from tuner.kfac import KFAC


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.slide = nn.Embedding(11, 8), nn.Conv1d(8, 8, 3, padding=1, groups=2)
        self.block = nn.TransformerEncoderLayer(8, 2, 12, 0.0, batch_first=True)
        self.head, self.rare = nn.Linear(8, 5), nn.Linear(5, 5)

    def forward(self, words):
        y = self.head(self.block(self.slide(self.words(words).mT).relu_().mT).mean(1))
        # On some ranks no example goes this way.
        rare = (words[:, 0] == 0).nonzero()[:, 0]
        return y.index_add(0, rare, self.rare(y[rare])) if len(rare) else y


def batch(step):
    generator = torch.Generator().manual_seed(step)
    words = torch.randint(1, 11, (16, 6), generator=generator)
    words[0, 0] = 0
    return words, words.sum(1) % 5


class Training:
    def __init__(self, wrap=lambda model: model, dtype=torch.float64, **options):
        torch.manual_seed(0)
        self.bare = Mixed().to(dtype)
        self.model = wrap(self.bare)
        self.optimiser = torch.optim.SGD(self.model.parameters(), 0.05, momentum=0.9)
        usual = {"factor_interval": 2, "decomposition_interval": 4}
        self.kfac = KFAC(self.model, self.optimiser, **usual | options)

    def backward(self, step, rows=slice(None), parts=1, scale=lambda loss: loss):
        self.optimiser.zero_grad()
        words, labels = (one[rows] for one in batch(step))
        for x, y in zip(words.chunk(parts), labels.chunk(parts), strict=True):
            scale(F.cross_entropy(self.model(x), y, reduction="sum") / len(words)).backward()

    def run(self, steps, rows=slice(None), parts=1, around=lambda step: contextlib.nullcontext()):
        for step in steps:
            self.backward(step, rows, parts)
            with around(step):
                self.kfac.step()
            self.optimiser.step()
        return self

    @property
    def weights(self):
        return nn.utils.parameters_to_vector(self.bare.parameters()).detach()

    def save(self, path):
        torch.save([one.state_dict() for one in (self.bare, self.optimiser, self.kfac)], path)

    def load(self, path):
        for one, state in zip(
            (self.bare, self.optimiser, self.kfac), torch.load(path), strict=True
        ):
            one.load_state_dict(state)
        return self
