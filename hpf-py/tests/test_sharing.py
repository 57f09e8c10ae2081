import io
import os
import pickle
import tarfile
from datetime import UTC, date, datetime

import pytest

import hpf
from support import damage, in_child, sample, write


def stage_in_a_worker(location, files):
    with hpf.Writer(location) as writer:
        for name, data in files.items():
            writer.put(name, data)
        return writer.stage()


def test_workers_stage_and_one_commit_has_it_all(location):
    shares = [sample(20), {"large": os.urandom(2 << 20)}]
    staged = [in_child("fork", stage_in_a_worker, location, files) for files in shares]
    with pytest.raises(FileNotFoundError):
        hpf.Reader(location)
    assert hpf.commit(location, pickle.loads(pickle.dumps(staged)), message="all") == 1
    assert dict(hpf.Reader(location).items()) == shares[0] | shares[1]
    with pytest.raises(hpf.Error, match="committed or discarded"):
        hpf.commit(location, staged)
    with pytest.raises(TypeError):
        hpf.commit(location, [None])

    hpf.discard(location, [stage_in_a_worker(location, {"never": b""}), *staged])
    assert hpf.verify(location).generations == 2 and hpf.log(location)[0].message == "all"


def test_a_copy_and_a_bundle_can_be_on_any_store(location, tmp_path):
    local, content = tmp_path / "local.hpf", os.urandom(300)
    files = write(local, sample(20) | {"precious": content})
    assert hpf.sync(local, f"{location}/copy").is_new
    assert hpf.sync(local, f"{location}/copy").files == 0
    damage(local, content)
    assert not hpf.repair(local, from_=f"{location}/copy").lost

    for _ in range(2):
        assert hpf.bundle(local, f"{location}/a.bundle") > 300
    bundled = pickle.loads(pickle.dumps(hpf.Reader(f"{location}/a.bundle")))
    assert dict(bundled.items()) == files == dict(hpf.Dataset(f"{location}/a.bundle"))
    assert dict(item for batch in hpf.Stream(f"{location}/a.bundle", 7) for item in batch) == files
    with pytest.raises(ValueError, match="can only be read"):
        hpf.Writer(f"{location}/a.bundle")


def test_diffs_logs_messages_and_times(path):
    with hpf.Writer(path, message="usual") as writer:
        writer.put("a", b"1")
        writer.commit("first")
        writer.put("b", b"22")
    hpf.move(path, "a", "c", message="moved")
    assert hpf.diff(path, 2) == [
        hpf.Difference("D", "a", 1, None),
        hpf.Difference("A", "c", None, 1),
    ]
    assert [line.message for line in hpf.log(path)] == ["moved", "usual", "first", ""]
    assert [line.generation for line in hpf.log(path, "a")] == [3, 1]
    for at in (hpf.log(path)[0].time, datetime.now(), datetime.now(UTC).date()):
        assert hpf.Reader(path, at=at).generation == 3
    with pytest.raises(ValueError, match="no generation at 1999"):
        hpf.Reader(path, at=date(1999, 1, 1))
    with pytest.raises(TypeError):
        hpf.diff(path)


def test_a_diff_with_a_folder_is_empty_only_if_all_was_compared(path, tmp_path):
    (folder := tmp_path / "source").mkdir()
    (folder / "a").write_bytes(b"old")
    hpf.pack(path, folder, prefix="in")
    assert hpf.diff(path, source=folder, prefix="in") == []
    (folder / "a").write_bytes(b"new")
    os.mkfifo(folder / "pipe")
    assert [it.name for it in hpf.diff(path, source=folder, prefix="in", exclude="pipe")] == [
        "in/a"
    ]
    with pytest.warns(RuntimeWarning), pytest.raises(hpf.Error, match="could not be compared"):
        hpf.diff(path, source=folder, prefix="in")


def test_globs_choose_what_is_copied_out_imported_and_removed(path, tmp_path):
    write(path, {"cats/a.jpg": b"1", "cats/a.txt": b"2", "b.jpg": b"3"})
    assert hpf.extract(path, tmp_path / "out", glob="*.jpg").entries == 2
    hpf.export(path, tar := io.BytesIO(), glob=["*.txt"])
    with tarfile.open(fileobj=io.BytesIO(tar.getvalue())) as exported:
        assert exported.getnames() == ["cats/a.txt"]
    with pytest.raises(ValueError, match="empty"):
        hpf.extract(path, tmp_path / "out", glob=[])
    with hpf.Writer(path) as writer:
        with pytest.raises(ValueError, match="recursive=True"):
            writer.remove_matching("cats")
        writer.remove_matching("cats", recursive=True)
    assert hpf.Reader(path).list() == ["b.jpg"]
    assert hpf.import_(tmp_path / "cats.hpf", path, at=1, glob="cats").added == 2
