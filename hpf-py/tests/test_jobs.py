import dataclasses
import io
import json
import pickle
import random
import tarfile

import pytest

import hpf
from support import damage, hpf_command, in_child, sample, write


@pytest.fixture
def folder(tmp_path):
    for name in ["a/1.txt", "a/2.tmp", "b.txt"]:
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / name).write_text(name)
    return tmp_path / "source"


def test_pack_takes_the_commands_options(location, folder):
    stored = hpf.pack(location, folder, prefix="p", exclude="*.tmp", level=9, part_size="1MiB")
    assert (stored.added, hpf.Reader(location).list()) == (2, ["p/a/1.txt", "p/b.txt"])
    assert (hpf.info(location).level, hpf.info(location).part_size) == (9, 1 << 20)
    assert not hpf.pack(location, folder, prefix="p", files=["b.txt"]).is_new
    (folder / "b.txt").unlink()
    planned = hpf.pack(location, folder, prefix="p", delete=True, dry_run=True).planned
    assert sorted(planned) == [("add", "p/a/2.tmp"), ("remove", "p/b.txt")]
    assert hpf.pack(location, folder, prefix="p", delete=True).removed == 1


def test_what_is_left_out_or_mistyped_is_said(path, folder):
    (folder / "out").symlink_to("/etc")
    with pytest.warns(RuntimeWarning) as caught:
        stored = hpf.pack(path, folder, exclude=["*.tpm"])
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert "follow_links" in stored.skipped[0] and "*.tpm" in str(caught[1].message)
    for wrong, kind in [({"levle": 1}, TypeError), ({"keep": -1}, ValueError)]:
        with pytest.raises(kind, match=next(iter(wrong))):
            hpf.pack(path, folder, **wrong)
    with pytest.raises(ValueError, match="empty"):
        hpf.extract(path, folder, [])


def test_history_is_as_the_command_shows_it(path):
    write(path, {"a": b"1"})
    hpf.tag(path, "v1")
    write(path, {"a": b"2", "b": b""})
    assert hpf.restore(path, "v1") == 4
    assert dict(hpf.Reader(path)) == {"a": b"1"}
    shown = [json.loads(line) for line in hpf_command("log", "--json", path).splitlines()]
    for line, expected in zip(hpf.log(path), shown, strict=True):
        assert dataclasses.asdict(line) | {"time": 0} == expected | {"time": 0}
        assert f"{line.time:%Y-%m-%dT%H:%M:%S}" == expected["time"][:19]
    info = json.loads(hpf_command("info", "--json", "--at", "3", path))
    assert dataclasses.asdict(hpf.info(path, at=3)) == info.pop("settings") | info
    with pytest.raises(hpf.Error, match="untag"):
        hpf.compact(path, purge=True)
    hpf.untag(path, "v1")
    assert hpf.compact(path, purge=True).history_bytes == 0


def test_verify_raises_for_damage_and_repair_names_the_loss(path):
    files = write(path, sample(20) | {"bad": random.Random(1).randbytes(99)})
    assert hpf.verify(path).bytes == hpf.info(path).stored_bytes
    damage(path, files["bad"])
    with pytest.raises(hpf.DamagedError) as caught:
        hpf.verify(path)
    assert (len(caught.value.files), caught.value.entries) == (1, ["bad"])
    with pytest.warns(RuntimeWarning, match="bad"):
        assert hpf.repair(path).lost
    assert hpf.verify(path).generations > 0


def test_files_go_out_and_in_again(path, folder, tmp_path):
    hpf.pack(path, folder)
    assert hpf.extract(path, tmp_path / "out", ["a"]).entries == 2
    assert (tmp_path / "out/a/2.tmp").read_text() == "a/2.tmp"
    assert hpf.localize(path, tmp_path / "local", os="centos7").entries == 3
    with open(tmp_path / "all.tar", "wb") as file:
        assert hpf.export(path, file).entries == 3
    with tarfile.open(tmp_path / "all.tar") as tar:
        assert "b.txt" in tar.getnames()
    assert hpf.import_(tmp_path / "copy", tmp_path / "all.tar", with_folder=True).added == 3
    assert hpf.Reader(tmp_path / "copy")["all/b.txt"] == b"b.txt"
    with pytest.raises(TypeError, match="bytes"):
        hpf.export(path, io.StringIO())


def test_progress_goes_to_a_function_or_a_bar(path, folder, capsys):
    calls = []
    hpf.pack(path, folder, progress=lambda *call: calls.append(call))
    assert calls[-1] == (19, 19)
    assert capsys.readouterr().err == ""
    hpf.verify(path, progress=True)
    assert "verify: 100%" in capsys.readouterr().err


def test_items_and_values_span_many_batches(path):
    files = write(path, sample(5000) | {f"large/{n}": bytes([n]) * (9 << 20) for n in range(3)})
    reader = hpf.Reader(path)
    assert [*reader.items()] == sorted(files.items())
    assert [*reader.values()] == [files[name] for name in sorted(files)]
    assert len(reader.items()) == len(files) and ("large/1", b"") not in reader.items()


@pytest.mark.servers
def test_keys_reach_workers_but_no_other_pickle(bucket, folder):
    url, keys = bucket
    hpf.pack(url, folder, storage_options=keys)
    hpf.pack(f"{url}2", f"{url}/manifests", storage_options=keys)
    for kind in [hpf.Reader, hpf.Dataset, hpf.Stream]:
        opened = kind(url, storage_options=keys)
        assert len(in_child("spawn", list, opened)) == 3
        assert b"hpf-test-secret" not in pickle.dumps(opened)
        with pytest.raises(ValueError, match="no keys"):
            [*pickle.loads(pickle.dumps(opened))]


def test_a_hint_names_keyword_arguments_in_place_of_flags(path, folder, tmp_path):
    tars = [tmp_path / "1.tar", tmp_path / "2.tar"]
    for name in tars:
        with tarfile.open(name, "w") as tar:
            tar.add(folder / "b.txt", "b.txt")
    hint = "with `with_folder`, or choose one with `on_conflict` skip or replace"
    with pytest.raises(hpf.Error, match=hint):
        hpf.import_(path, *tars)
