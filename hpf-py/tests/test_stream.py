import itertools
import json
import pickle
import random

import pytest

import hpf
from support import damage, hpf_command, in_child, sample, write


def flat(batches):
    return [item for batch in batches for item in batch]


def saved(stream):
    return json.loads(json.dumps(stream.state_dict()))


def test_each_loop_is_an_epoch_in_a_new_order(location):
    files = write(location, sample(1000))
    stream = hpf.Stream(location, batch_size=64)
    first, second = [*stream], [*stream]
    assert len(first) == len(stream) == 16
    assert sorted(flat(first)) == sorted(flat(second)) == sorted(files.items())
    assert first != second
    next(iter(stream))
    assert [*stream] not in (first, second)
    assert stream.epoch == 4
    stream.set_epoch(1)
    assert [*stream] == second != [*hpf.Stream(location, batch_size=64, seed=1)]


def test_the_options_choose_and_shape_the_items(path):
    write(path, sample(100))
    options = {"prefix": "d1", "glob": "*2.bin", "transform": lambda name, data: (len(data), name)}
    assert flat(hpf.Stream(path, shuffle=False, **options)) == [*hpf.Dataset(path, **options)]
    assert [*map(len, hpf.Stream(path, 30, drop_last=True, buffer_size="1KiB"))] == [30] * 3
    for wrong in [{"batch_size": 0}, {"seed": -1}, {"buffer_size": "much"}, {"prefix": "e"}]:
        with pytest.raises(ValueError, match=next(iter(wrong)).replace("_", ".")):
            hpf.Stream(path, **wrong)
    with pytest.warns(RuntimeWarning, match="bytes"):
        hpf.Stream(path, buffer_size=1000)


@pytest.mark.parametrize("error", [OSError, StopIteration])
def test_an_error_never_passes_for_the_end_of_an_epoch(path, error):
    def transform(name, data):
        if name == "5":
            raise error

    write(path, dict.fromkeys("0123456789", b""))
    stream = hpf.Stream(path, 2, shuffle=False, transform=transform)
    batches = iter(stream)
    for _ in range(2):
        with pytest.raises((OSError, RuntimeError)):
            list(batches)
    resumed = hpf.Stream(path, 2, shuffle=False)
    resumed.load_state_dict(stream.state_dict())
    assert "".join(name for name, _ in flat(resumed)) == "456789"


@pytest.mark.parametrize("seed", range(20))
def test_a_job_resumes_at_any_point_on_any_ranks(path, seed):
    rng = random.Random(seed)
    files, state, seen = write(path, sample(rng.choice([1, 3, 200]))), None, []
    for is_last in [False, False, True]:
        world_size, batch_size, share = rng.randint(1, 5), rng.choice([1, 8]), rng.random()
        states = []
        for rank in range(world_size):
            stream = hpf.Stream(path, batch_size, rank=rank, world_size=world_size)
            if state:
                stream.load_state_dict(state)
            stream.set_epoch(2)
            seen += flat(itertools.islice(stream, None if is_last else int(share * len(stream))))
            states.append(saved(stream))
        state = states[0]
        assert states == [state] * world_size
        assert len(json.dumps(state)) < 600
        if state["epoch"] == 3:
            break
    assert sorted(seen) == sorted(files.items())


def test_a_state_from_an_epochs_very_end_neither_repeats_nor_skips(path):
    write(path, sample(20))
    stream = hpf.Stream(path, 5)
    inside = [saved(stream) for _ in stream][-1]
    after, second = saved(stream), [*stream]
    for state, expected in [(inside, [[], second]), (after, [second])]:
        resumed = hpf.Stream(path, 5, seed=99)
        resumed.load_state_dict(state)
        resumed.load_state_dict(saved(resumed))
        assert [[*resumed] for _ in range(resumed.epoch, 2)] == expected


def test_a_state_keeps_its_generation_and_refuses_other_data(path, tmp_path):
    write(path, sample(50))
    write(tmp_path / "other", sample(50))
    stream = hpf.Stream(path, 5)
    batches = iter(stream)
    next(batches)
    state = saved(stream)
    write(path, {"later": b""})
    resumed = hpf.Stream(path, 5)
    resumed.load_state_dict(state)
    assert ([*resumed], resumed.generation) == ([*batches], 1)
    for other in [
        hpf.Stream(tmp_path / "other"),
        hpf.Stream(path, at=2),
        hpf.Stream(path, glob="*"),
    ]:
        with pytest.raises(ValueError, match="this state (belongs to|is for)"):
            other.load_state_dict(state)
    with pytest.raises(ValueError, match="state_dict"):
        resumed.load_state_dict({"epoch": 1})


def test_ranks_come_from_the_environment(path, monkeypatch):
    write(path, sample(40))
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(ValueError, match="RANK"):
        len(hpf.Stream(path))
    monkeypatch.setenv("RANK", " 3\r")
    assert [*hpf.Stream(path)] == [*hpf.Stream(path, rank=3, world_size=4)]
    assert (len(hpf.Stream(path)), len(hpf.Stream(path, world_size=1))) == (10, 40)


def test_ranks_that_cannot_agree_on_a_generation_stop(path):
    write(path, sample(10))
    hpf.tag(path, "changes-nothing")
    assert len(hpf.Stream(path, rank=0, world_size=2)) == 5
    write(path, {"later": b""})
    with pytest.raises(hpf.Error, match="at=3"):
        iter(hpf.Stream(path, rank=1, world_size=2))
    assert len(hpf.Stream(path, rank=1, world_size=2, at=3)) == 6


def test_samples_group_by_key_after_a_label_is_replaced(path):
    write(path, {f"a/{n}.{end}": end.encode() for n in range(3) for end in ["JPG", "cls"]})
    write(path, {"a/1.cls": b"7", "a/README": b"", "a/.DS_Store": b"", "a/2.seg.png": b"mask"})
    expected = [(f"a/{n}", {"jpg": b"JPG", "cls": b"cls"}) for n in range(3)]
    expected[1][1]["cls"], expected[2][1]["seg.png"] = b"7", b"mask"
    dataset = pickle.loads(pickle.dumps(hpf.Dataset(path, samples=True)))
    assert dataset.__getitems__([0, 1, 2, 2]) == [*expected, expected[2]]
    assert dataset.names() == ["a/0", "a/1", "a/2"]
    assert sorted(flat(hpf.Stream(path, 2, samples=True))) == expected


def test_damage_names_the_sample_and_names_need_no_content(path):
    files = write(path, sample(50) | {"d/bad.jpg": random.Random(1).randbytes(99)})
    damage(path, files["d/bad.jpg"])
    assert hpf.Dataset(path).names() == sorted(files)
    with pytest.raises(hpf.DamagedError, match="d/bad.jpg"):
        [*hpf.Stream(path, 8)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_stream_goes_to_another_process_in_the_middle_of_a_loop(path, method):
    write(path, sample(300))
    stream = hpf.Stream(path, 10, buffer_size="1B")
    running = iter(stream)
    next(running)
    assert in_child(method, flat, stream) == flat(stream)


def test_a_cache_serves_every_reader_and_no_replaced_archive(dfs, tmp_path, monkeypatch):
    monkeypatch.setenv("HPF_CACHE", str(tmp_path))
    location = f"dfs://{dfs}/cached.hpf"
    for seed in [1, 2]:
        files = write(location, sample(300, seed))
        assert dict(flat(hpf.Stream(location, 50))) == dict(hpf.Reader(location).items()) == files
        assert len([*tmp_path.glob("*/*.part-0")]) == seed
        for file in tmp_path.glob("*/*.part-0"):
            file.unlink()
        assert hpf_command("get", location, max(files)) == files[max(files)]
        assert [*tmp_path.glob("*/*.part-0")]
        hpf_command("dfs", "rm", "-r", "--server", dfs, "/cached.hpf")
    monkeypatch.setenv("HPF_CACHE_SIZE", "50")
    with pytest.raises(ValueError, match="HPF_CACHE_SIZE"):
        hpf.Reader(location)
