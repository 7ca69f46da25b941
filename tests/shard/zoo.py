"""Small models without dropout, in double precision, each with a batch."""

import torch
import transformers as hf
from torch import nn
from torch.nn import functional as F

from benchmarks.models import networks
from tuner.shard import Hardware


def tokens(words=64):
    return torch.randint(words, (4, 8))


def llama(layers=2, **sizes):
    usual = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 8}
    config = hf.LlamaConfig(num_hidden_layers=layers, **usual | {"num_key_value_heads": 4} | sizes)
    return hf.LlamaForCausalLM(config), {"input_ids": tokens()}


def bert():
    config = hf.BertConfig(
        vocab_size=64,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=64,
        max_position_embeddings=16,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    ids, mask = networks.sentences(4, 8, 64)
    return hf.BertForMaskedLM(config), {"input_ids": ids, "attention_mask": mask, "labels": ids}


def gpt2(dropout=0.0):
    drops = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), dropout)
    sizes = {"vocab_size": 64, "n_positions": 16, "n_embd": 32, "n_layer": 2, "n_head": 4}
    config = hf.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes, **drops)
    return hf.GPT2LMHeadModel(config), {"input_ids": tokens()}


def t5():
    sizes = {
        "vocab_size": 64,
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 64,
        "num_layers": 2,
        "num_heads": 4,
    }
    config = hf.T5Config(dropout_rate=0.0, decoder_start_token_id=0, **sizes)
    return hf.T5ForConditionalGeneration(config), {"input_ids": tokens(), "labels": tokens()}


def resnet():
    model, (image,) = networks.resnet(True)
    model[-1] = nn.Linear(model[-1].in_features, 4096)
    return model, {"input": image[..., :16, :16].double()}


class Gated(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.gate, self.up = nn.Linear(width, hidden), nn.Linear(width, hidden)
        self.down = nn.Linear(hidden, width)

    def forward(self, x):
        return x + self.down(F.silu(self.gate(x)) * self.up(x))


def gated(layers=2, width=16, hidden=48, rows=8):
    model = nn.Sequential(*(Gated(width, hidden) for _ in range(layers)))
    return model, {"input": torch.randn(rows, width, dtype=torch.float64)}


class Experts(nn.Module):
    def __init__(self, count=4, width=7, hidden=33):
        super().__init__()
        self.router = nn.Linear(width, count)
        self.up = nn.Parameter(torch.randn(count, width, hidden) / 3)
        self.down = nn.Parameter(torch.randn(count, hidden, width) / 3)

    def forward(self, x):
        inner = torch.einsum("td,edh->eth", x, self.up).relu()
        return torch.einsum("te,etd->td", self.router(x).softmax(-1), inner @ self.down)


def experts():
    return Experts(), {"x": torch.randn(6, 7, dtype=torch.float64)}


ZOO = {make.__name__: make for make in (llama, bert, gpt2, t5, resnet, gated, experts)}


def made(name, *args, **kwargs):
    torch.manual_seed(0)
    model, inputs = ZOO[name](*args, **kwargs)
    return model.double(), inputs


SLOW = Hardware(operations=1e6, bandwidth=1e7)
"""Devices so slow that even these models are worth splitting."""
