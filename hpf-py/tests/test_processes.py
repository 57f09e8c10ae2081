import gc
import os
import pickle
import random
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hpf
from support import expire_history, in_child, sample, write


def read_all(reader, dataset):
    return reader.get_many(reader), dataset[:]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_reads_the_generation_of_its_parent(location, method):
    items = sorted(write(location, sample(1500)).items())
    reader, dataset = hpf.Reader(location), hpf.Dataset(location)
    assert reader[items[0][0]] == items[0][1]
    write(location, {"later": b""})
    expected = [data for _, data in items], items
    assert in_child(method, read_all, reader, dataset) == expected
    assert read_all(reader, dataset) == expected


def test_a_batch_that_takes_several_cores_works_before_and_after_a_fork(path):
    rng = random.Random(1)
    files = {f"{n:04}": rng.randbytes(n * 20) * (1 + n % 3) for n in range(600)}
    items = sorted(write(path, {**files, "large": rng.randbytes(1000) * 3000}).items())
    reader, dataset = hpf.Reader(path), hpf.Dataset(path)
    expected = [data for _, data in items], items
    assert read_all(reader, dataset) == expected
    assert in_child("fork", read_all, reader, dataset) == expected


def test_a_fork_amid_other_threads_gets_reads_that_work(location):
    items = sorted(write(location, sample(1500)).items())
    reader, dataset, is_over = hpf.Reader(location), hpf.Dataset(location), threading.Event()

    def keep_reading():
        while not is_over.is_set():
            assert read_all(reader, dataset)[1] == items

    with ThreadPoolExecutor(2) as pool:
        threads = [pool.submit(keep_reading) for _ in range(2)]
        try:
            for _ in range(3):
                assert in_child("fork", read_all, reader, dataset)[1] == items
        finally:
            is_over.set()
    for thread in threads:
        thread.result()


def test_a_pickle_works_in_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.hpf", {"a": b"1"})
    pickled = pickle.dumps((hpf.Reader("a.hpf"), hpf.Dataset("a.hpf")))
    monkeypatch.chdir("/")
    assert read_all(*pickle.loads(pickled)) == ([b"1"], [("a", b"1")])


def test_an_expired_pickle_moves_on_only_without_at(path):
    write(path, {"old": b"first"})
    following, fixed = pickle.dumps(hpf.Reader(path)), pickle.dumps(hpf.Reader(path, at=1))
    expire_history(path)
    assert pickle.loads(following)["old"] == b"replaced"
    unpickled = pickle.loads(pickle.dumps(pickle.loads(fixed)))
    for call in [lambda: unpickled["old"], lambda: hpf.Reader(path, at=1)]:
        with pytest.raises(hpf.ExpiredError, match="hpf.tag") as raised:
            call()
    assert type(pickle.loads(pickle.dumps(raised.value))) is hpf.ExpiredError


def test_a_child_cannot_harm_the_writer_of_its_parent(path):
    data, writers = random.Random(1).randbytes(5_000_000), [hpf.Writer(path)]
    writers[0].put("large", data)

    def misuse():
        with pytest.raises(RuntimeError, match="process"):
            writers[0].commit()
        writers.pop().discard()
        return gc.collect() >= 0

    assert in_child("fork", misuse)
    writers[0].commit()
    assert hpf.Reader(path)["large"] == data


def store_from_a_pipe(path, pipe):
    with hpf.Writer(path) as writer, ThreadPoolExecutor(1) as pool:
        put = pool.submit(writer.put_file, "piped", pipe)
        pipe.write_bytes(b"x" * 1_000_000)
        put.result()
    return len(hpf.Reader(path)["piped"])


def test_a_call_that_waits_lets_other_threads_run(path, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert in_child("fork", store_from_a_pipe, path, tmp_path / "pipe") == 1_000_000


def growth_in_a_batch(read, keys):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    read(keys)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024


def test_a_batch_does_not_hold_all_of_its_files_twice(location):
    write(location, {"a": random.Random(1).randbytes(500_000)})
    for read, key in [
        (hpf.Reader(location).get_many, "a"),
        (hpf.Dataset(location).__getitems__, 0),
    ]:
        assert in_child("fork", growth_in_a_batch, read, [key] * 400) < 300e6


def size_with_little_memory(reader, room):
    with open("/proc/self/statm") as sizes:
        in_use = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + room, resource.RLIM_INFINITY))
    try:
        return len(reader["large"])
    except MemoryError:
        return len(reader["small"])


@pytest.mark.parametrize(("room", "size"), [(50_000_000, 1), (200_000_000, 120_000_000)])
def test_a_file_takes_its_size_in_memory_once_or_is_a_memory_error(path, room, size):
    write(path, {"large": bytes(120_000_000), "small": b"1"})
    assert in_child("spawn", size_with_little_memory, hpf.Reader(path), room) == size
