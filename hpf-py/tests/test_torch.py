import itertools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import hpf
from support import sample, write

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:This DataLoader will create")]


def numbered(location, count):
    write(location, {f"{n:05}": str(n).encode() + b" " * 500 for n in range(count)})


def loader_of(location, batch_size=16, stream_options=None, **options):
    stream = hpf.Stream(
        location, batch_size, transform=lambda _, it: int(it), **stream_options or {}
    )
    return hpf.torch.DataLoader(stream, **options)


def flat(batches):
    return [number for batch in batches for number in batch.tolist()]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_set_gives_every_file_once(path, method):
    from torch.utils.data import DataLoader

    files = write(path, sample(3000))
    options = {"batch_size": 64, "shuffle": True, "num_workers": 2}
    loader = DataLoader(hpf.Dataset(path), multiprocessing_context=method, **options)
    seen = [item for names, contents in loader for item in zip(names, contents, strict=True)]
    assert sorted(seen) == sorted(files.items())


@pytest.mark.parametrize("persistent", [False, True])
def test_each_pass_of_the_workers_is_a_new_epoch(location, persistent):
    numbered(location, 500)
    loader = loader_of(location, num_workers=3, persistent_workers=persistent)
    next(iter(loader))
    epochs = [flat(loader), flat(loader)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == [*range(500)]
    assert epochs[0] != epochs[1]
    loader.set_epoch(1)
    assert flat(loader) == epochs[0]


def test_a_state_counts_what_was_consumed_and_suits_other_workers(path):
    numbered(path, 500)
    first = loader_of(path, num_workers=3, prefetch_factor=4)
    batches = iter(first)
    seen, state = flat(itertools.islice(batches, 7)), first.state_dict()
    write(path, {"later": b"-1"})
    same = loader_of(path, num_workers=3, persistent_workers=True)
    next(iter(same))
    same.load_state_dict(state)
    assert flat(same) == flat(batches)
    for workers, count in [(2, 5), (0, 3), (4, None)]:
        loader = loader_of(path, num_workers=workers)
        loader.load_state_dict(state)
        seen, state = seen + flat(itertools.islice(loader, count)), loader.state_dict()
    assert sorted(seen) == [*range(500)]


def test_a_rank_with_no_sample_gets_an_empty_batch_of_the_same_form(path):
    import torch

    write(path, {"only": b""})
    options = {
        "transform": lambda name, _: (torch.ones(2), {"n": 1, "name": name}),
        "world_size": 2,
    }
    streams = [hpf.Stream(path, 4, rank=rank, **options) for rank in range(2)]
    batches = [batch for it in streams for batch in hpf.torch.DataLoader(it, num_workers=3)]
    shapes = [(x.shape, y["n"].shape, len(y["name"])) for x, y in batches]
    assert shapes == [((1, 2), (1,), 1), ((0, 2), (0,), 0)]


def test_a_plain_loader_never_repeats_a_stream(path):
    from torch.utils.data import DataLoader, IterableDataset

    class Wrapped(IterableDataset):
        def __iter__(self):
            return iter(stream)

    numbered(path, 10)
    stream = hpf.Stream(path)
    for dataset in [stream, Wrapped()]:
        with pytest.raises((TypeError, RuntimeError), match="hpf.torch.DataLoader"):
            [*DataLoader(dataset, batch_size=None, num_workers=2)]


def test_two_real_ranks_finish_three_epochs_on_one_generation(path, tmp_path):
    numbered(path, 32 * 20 + 1)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [*torchrun, Path(__file__).with_name("ranks.py"), path, tmp_path]
    subprocess.run(command, check=True, timeout=600, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for method in ["fork", "spawn"]:
        first, second = (rank[method] for rank in ranks)
        assert first["generation"] == second["generation"]
        epochs = [a + b for a, b in zip(first["epochs"], second["epochs"], strict=True)]
        assert [sorted(epoch) for epoch in epochs] == [[*range(641)]] * 3
        assert len({tuple(epoch) for epoch in epochs}) == 3
    assert ["differ in seed" in rank.get("seeds", "") for rank in ranks].count(True) == 1
    assert "set_epoch" in ranks[1]["peek"]
