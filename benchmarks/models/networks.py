"""Whole networks with random weights, at a size for timing and a small one for tests."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn

Case = tuple[nn.Module, tuple[Tensor, ...]]


class Residual(nn.Module):
    def __init__(self, given: int, made: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_normalised(given, made, 3, stride), nn.ReLU(inplace=True), *_normalised(made, made, 3)
        )
        is_same = given == made and stride == 1
        self.skip = nn.Sequential(*([] if is_same else _normalised(given, made, 1, stride)))

    def forward(self, x: Tensor) -> Tensor:
        y = self.body(x)
        y += self.skip(x)
        return y.relu_()


class InvertedBottleneck(nn.Module):
    """EfficientNet's block: expand, filter each channel, squeeze and excite, and project."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        wide, narrow = 6 * width, max(width // 4, 1)
        self.expand = nn.Sequential(*_normalised(width, wide, 1), nn.SiLU(inplace=True))
        self.filter = nn.Sequential(*_normalised(wide, wide, kernel, groups=wide), nn.SiLU())
        self.excite = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(wide, narrow, 1),
            nn.SiLU(),
            nn.Conv2d(narrow, wide, 1),
            nn.Sigmoid(),
        )
        self.project = nn.Sequential(*_normalised(wide, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        y = self.filter(self.expand(x))
        return x + self.project(y * self.excite(y))


class MixerLayer(nn.Module):
    def __init__(self, patches: int, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.across, self.within = _perceptron(patches, width // 2), _perceptron(width, 4 * width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.across(self.norms[0](x).transpose(1, 2)).transpose(1, 2)
        return x + self.within(self.norms[1](x))


class Mixer(nn.Module):
    def __init__(self, side: int, patch: int, width: int, layers: int, classes: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(3, width, patch, patch)
        each = (MixerLayer((side // patch) ** 2, width) for _ in range(layers))
        self.layers = nn.Sequential(*each, nn.LayerNorm(width))
        self.head = nn.Linear(width, classes)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.layers(self.embed(image).flatten(2).transpose(1, 2)).mean(1))


class Text(nn.Module):
    """A Hugging Face model's first output."""

    def __init__(self, model: nn.Module, **options: object) -> None:
        super().__init__()
        self.model, self.options = model, options

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        return self.model(input_ids=tokens, attention_mask=mask, **self.options)[0]


def _normalised(
    given: int, made: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    convolution = nn.Conv2d(given, made, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(made)]


def _perceptron(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))


def sentences(count: int, length: int, words: int) -> tuple[Tensor, Tensor]:
    lengths = torch.linspace(length, length // 2, count)
    return torch.randint(words, (count, length)), (torch.arange(length) < lengths[:, None]).long()


def bert(small: bool) -> Case:
    from transformers import BertConfig, BertModel

    width, layers, heads, words = (32, 2, 2, 100) if small else (384, 4, 12, 8000)
    config = BertConfig(
        vocab_size=words,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        intermediate_size=4 * width,
    )
    sizes = (3, 20) if small else (8, 128)
    return Text(BertModel(config, add_pooling_layer=False)), sentences(*sizes, words)


def gpt2(small: bool) -> Case:
    from transformers import GPT2Config, GPT2LMHeadModel

    width, layers, heads, words = (32, 2, 2, 100) if small else (384, 4, 6, 8000)
    config = GPT2Config(
        vocab_size=words, n_embd=width, n_layer=layers, n_head=heads, bos_token_id=0, eos_token_id=0
    )
    sizes = (3, 20) if small else (8, 128)
    return Text(GPT2LMHeadModel(config), use_cache=False), sentences(*sizes, words)


def resnet(small: bool) -> Case:
    """ResNet-18, unless it is small."""
    widths = (8, 8, 16) if small else (64, 64, 64, 128, 128, 256, 256, 512, 512)
    pairs = itertools.pairwise(widths)
    model = nn.Sequential(
        *_normalised(3, widths[0], 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *(Residual(given, made, made // given) for given, made in pairs),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], 10 if small else 1000),
    )
    return model, (torch.randn((4, 3, 32, 32) if small else (8, 3, 224, 224)),)


def efficientnet_block(small: bool) -> Case:
    shape = (3, 4, 10, 10) if small else (16, 24, 56, 56)
    return InvertedBottleneck(shape[1]), (torch.randn(shape),)


def mixer(small: bool) -> Case:
    if small:
        return Mixer(16, 4, 24, 2, 10), (torch.randn(3, 3, 16, 16),)
    return Mixer(224, 16, 256, 4, 1000), (torch.randn(8, 3, 224, 224),)


NETWORKS: dict[str, Callable[[bool], Case]] = {
    make.__name__: make for make in (bert, gpt2, resnet, efficientnet_block, mixer)
}
