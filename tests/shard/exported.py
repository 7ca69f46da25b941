"""What each rank does in `test_training`: Hugging Face loads a model under exported plans."""

import json
from pathlib import Path

import torch
import torch.distributed as dist
import transformers as hf
from torch.distributed.tensor import DTensor
from transformers.distributed import DistributedConfig

from tests.shard import zoo
from tests.shard.test_planning import MEGATRON
from tuner import shard

PINS = {
    "megatron": MEGATRON,
    "whole attention": MEGATRON | {"*.self_attn.*_proj": "replicated"},
    "half": MEGATRON | {"*.o_proj": "replicated"},
    "columns": dict.fromkeys(MEGATRON, "column"),
    "rows": MEGATRON | {"*_proj": "row", "lm_head": "row"},
}


def whole(tensor):
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def held(tensor):
    return (tensor.to_local() if isinstance(tensor, DTensor) else tensor).numel()


def compared(model, batch, pins):
    plan = shard.plan(model, batch, (1, 2), layouts=pins)
    config = DistributedConfig(tp_plan=plan.tp_plan())
    loaded, found = type(model).from_pretrained("model", distributed_config=config), []
    for one in (loaded, model):
        one.zero_grad()
        (logits := one(**batch).logits).square().sum().backward()
        found.append([logits, *(whole(x.grad) for x in one.parameters())])
    weights = {key: loaded.get_submodule(key).weight for key in plan.layouts}
    return {
        "error": max(((x - y).norm() / y.norm()).item() for x, y in zip(*found, strict=True)),
        "split": [k for k, x in weights.items() if held(x) < model.get_submodule(k).weight.numel()],
        "planned": [key for key, layout in plan.layouts.items() if layout != "replicated"],
        "query": plan.tp_plan()["model.layers.*.self_attn.q_proj"],
    }


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    (llama, batch), found = zoo.llama(), {}
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 64, "head_dim": 4}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 4}
    normed = hf.Qwen3ForCausalLM(hf.Qwen3Config(num_hidden_layers=2, **sizes, **heads))
    for model in (llama, normed):
        model.save_pretrained("model")
        dist.barrier()
        found[model.config.model_type] = {k: compared(model, batch, x) for k, x in PINS.items()}
    Path(f"rank{dist.get_rank()}.json").write_text(json.dumps(found))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
