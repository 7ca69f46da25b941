"""ONNX files with inputs for them: a published one, and one that PyTorch exports."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import tuner
from benchmarks.models import networks

Case = tuple[Path, dict[str, np.ndarray]]


def sentences(count: int, length: int) -> dict[str, np.ndarray]:
    tokens, mask = (one.numpy() for one in networks.sentences(count, length, 30_000))
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}


def minilm(folder: Path, small: bool) -> Case:
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return Path(path), sentences(*((2, 11) if small else (8, 128)))


def resnet(folder: Path, small: bool) -> Case:
    """With its batch norms still apart, and any size of batch."""
    model, inputs = networks.resnet(small)
    model(*inputs)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(),
            inputs,
            folder / "resnet.onnx",
            input_names=["image"],
            dynamic_axes={"image": {0: "batch"}},
            do_constant_folding=False,
            dynamo=False,
        )
    return folder / "resnet.onnx", {"image": inputs[0].numpy()}


MODELS = {make.__name__: make for make in (minilm, resnet)}


def calls(name: str, folder: Path, options: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    import onnxruntime

    path, inputs = MODELS[name](folder, False)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    model = tuner.onnx.load(path, **options)
    return {"onnxruntime": lambda: session.run(None, inputs), "ours": lambda: model(**inputs)}
