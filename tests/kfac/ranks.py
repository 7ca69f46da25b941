"""What each rank does in `test_ranks`. Bytes are counted at PyTorch's operators and storages."""

import contextlib
import gc
import json
import sys
from dataclasses import asdict
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils._python_dispatch import TorchDispatchMode

from tests.kfac.support import Training
from tuner.kfac import choosing


class Sending(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.sent = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "c10d":
            size, group = sum(x.nbytes for x in args[0]), dist.ProcessGroup.unbox(args[1])
            if "allreduce" in str(func):
                self.sent += 2 * (group.size() - 1) * size / group.size()
            else:
                assert "broadcast" in str(func)
                self.sent += (group.size() - 1) * size * (args[2] == group.rank())
        return func(*args, **kwargs or {})


def held(kfac):
    """By the tensors that it can reach, other than through the model and the optimiser."""
    seen, waiting, sizes = set(), [kfac], {}
    while waiting:
        one = waiting.pop()
        if type(one) is torch.Tensor:
            sizes[one.untyped_storage().data_ptr()] = one.untyped_storage().nbytes()
        elif id(one) not in seen and (
            type(one) in (dict, list, tuple) or type(one).__module__.startswith("tuner")
        ):
            seen.add(id(one))
            waiting += gc.get_referents(one)
    return sum(sizes.values())


def parallel(**options):
    return Training(
        lambda model: DistributedDataParallel(model, find_unused_parameters=True), **options
    )


def in_a_subgroup(rank):
    """Four of five ranks, of which one is in a further group."""
    dist.new_group([0, 4])
    group = dist.new_group(range(4))
    if rank == 4:
        return None

    def wrap(model):
        whole = DistributedDataParallel(model, process_group=group, find_unused_parameters=True)
        return torch.compiler.disable(whole)

    training = Training(wrap, grad_worker_fraction=0.5)
    return training.run(range(7), slice(4 * rank, 4 * rank + 4)).weights.tolist()


def in_the_world(rank):
    found = {}
    rows = slice(4 * rank, 4 * rank + 4)
    for fraction in (0.25, 0.5, 1.0):
        modes = {step: Sending() for step in (4, 5, 6)}
        training = parallel(grad_worker_fraction=fraction)
        training.run(
            range(7), rows, 2, lambda step, modes=modes: modes.get(step, contextlib.nullcontext())
        )
        training.save(f"{fraction} {rank}.state")
        everything, gradients, with_factors = (one.sent for one in modes.values())
        measured = [
            held(training.kfac),
            with_factors - gradients,
            everything - with_factors,
            gradients,
        ]
        resumed = parallel(grad_worker_fraction=fraction).load(sys.argv[1]).run(range(7, 10), rows)
        found[fraction] = {
            "weights": training.weights.tolist(),
            "resumed": resumed.weights.tolist(),
            "measured": measured,
            "predicted": list(asdict(training.kfac.predicted_bytes()).values()),
        }
    limit = choosing.fitting(training.kfac._curvature.layers, 4, None)[1].most_held
    auto = parallel(grad_worker_fraction="auto", memory_limit=limit).run(range(7), rows)
    choosing.measured = None
    again = parallel(grad_worker_fraction="auto", memory_limit=limit).run(range(7), rows)
    fractions = [one.kfac.grad_worker_fraction for one in (auto, again)]
    found["auto"] = {
        "weights": auto.weights.tolist(),
        "fractions": fractions,
        "spare": limit - held(auto.kfac),
    }
    moved = parallel(grad_worker_fraction=0.25).run(range(3), rows)
    moved.kfac._curvature.move(2)
    found["moved"] = {"weights": moved.run(range(3, 7), rows).weights.tolist()}
    try:
        parallel(grad_worker_fraction=0.75)
    except ValueError as error:
        found["refusal"] = str(error)
    return found


def main():
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    found = in_the_world(rank) if dist.get_world_size() == 4 else in_a_subgroup(rank)
    dist.barrier()
    Path(f"rank{rank}.json").write_text(json.dumps(found))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
