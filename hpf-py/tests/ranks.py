"""One rank of a job that `torchrun` starts. It writes what it was given, as JSON."""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import hpf.torch


def number(name, data):
    return int(data)


def main(location, out):
    dist.init_process_group("gloo")
    rank, given = dist.get_rank(), {}
    for method in ["fork", "spawn"]:
        # The second rank opens the archive only after the first has changed it.
        for turn in range(2):
            if turn == rank:
                stream = hpf.Stream(location, 16, transform=number)
                hpf.move(location, hpf.Reader(location).list()[0], f"moved/{method}{rank}")
            dist.barrier()
        options = {"multiprocessing_context": method, "persistent_workers": method == "spawn"}
        loader = hpf.torch.DataLoader(stream, num_workers=2, **options)
        given[method] = {"generation": stream.generation, "epochs": [[], [], []]}
        for epoch in given[method]["epochs"]:
            for batch in loader:
                dist.all_reduce(torch.ones(1))  # hangs unless every rank has a batch
                epoch += batch.tolist()
    if rank == 0:
        len(hpf.Stream(location, glob="*"))
    try:
        iter(hpf.Stream(location, glob="*", seed=rank))
    except ValueError as error:
        given["seeds"] = str(error)

    stream = hpf.Stream(location, 16)
    if rank == 0:
        next(iter(stream))
    batches = iter(stream)
    dist.barrier()
    try:
        list(batches)
    except RuntimeError as error:
        given["peek"] = str(error)
    Path(out, f"{rank}.json").write_text(json.dumps(given))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
