import io
import os
import random
import zipfile
from collections.abc import Mapping, MutableMapping
from pathlib import PurePosixPath

import pytest

import hpf
from support import damage, expire_history, hpf_command, sample, write, write_links


def test_a_reader_is_a_mapping_in_byte_order(location):
    files = write(location, sample(2500))
    reader = hpf.Reader(location)
    assert isinstance(reader, Mapping) and not isinstance(reader, MutableMapping)
    assert (len(reader), list(reader)) == (2500, sorted(files))
    assert reader.get_many(iter(files)) == list(files.values())
    for name in list(files)[:50]:
        assert reader[name] == reader.get(name) == reader.get_bytes(name) == files[name]
        assert name in reader


def test_an_empty_archive_is_an_empty_mapping(path):
    write(path, {})
    reader = hpf.Reader(path)
    assert (bool(reader), dict(reader), reader.get_many([])) == (False, {}, [])


@pytest.mark.parametrize("name", ["b", "a", "a/b/c", "", "../a/b", "a\0b", "x" * 5000, b"\xff"])
def test_a_missing_name_is_a_key_error(path, name):
    write(path, {"a/b": b"1"})
    reader = hpf.Reader(path)
    assert name not in reader
    assert (reader.get(name), reader.get(name, 5)) == (None, 5)
    calls = [reader.__getitem__, reader.get_bytes, reader.open, reader.metadata]
    for call in [*calls, lambda name: reader.get_many(["a/b"] * 3000 + [name, "a/b"])]:
        with pytest.raises(KeyError) as raised:
            call(name)
        assert raised.value.args == (name,)


def test_names_may_be_bytes_or_paths_and_need_not_be_utf8(path):
    names = [b"caf\xc3\xa9", b"cafe\xcc\x81", b"caf\xe9", b"new\nline"]
    write(path, {os.fsdecode(name): name for name in names})
    reader = hpf.Reader(path)
    assert [os.fsencode(name) for name in reader] == sorted(names)
    assert hpf_command("ls", "-0", path).split(b"\0")[:-1] == sorted(names)
    for name in names:
        assert reader[name] == reader[PurePosixPath(os.fsdecode(name))] == name


def test_what_is_no_name_is_a_type_error(path):
    write(path, {"a": b"1"})
    reader = hpf.Reader(path)
    for call, argument in [(reader.get, 1), (reader.get_many, "a"), (reader.get_many, [None])]:
        with pytest.raises(TypeError):
            call(argument)


def test_a_prefix_matches_whole_components(path):
    write(path, dict.fromkeys(["c/1", "c/1.txt", "c/1/x", "c/12"], b""))
    reader = hpf.Reader(path)
    assert reader.list("c/1") == reader.list("/c/1/") == ["c/1", "c/1/x"]
    assert reader.list("d") == []


def test_only_links_that_lead_to_files_are_keys(location, tmp_path):
    files = write_links(location, tmp_path / "source")
    reader = hpf.Reader(location)
    assert (len(reader), dict(reader)) == (len(files), files)
    assert "dangling" not in reader and "real" not in reader
    link = reader.metadata("dangling")
    assert (link.kind, link.target, reader.metadata("real").kind) == ("link", "nothing", "folder")


def test_metadata_has_the_mode_and_time(path, tmp_path):
    source = tmp_path / "source"
    source.write_bytes(b"12345")
    source.chmod(0o751)
    os.utime(source, ns=(0, -1_500_000_000))
    with hpf.Writer(path) as writer:
        writer.put_file("file", source)
    found = hpf.Reader(path).metadata("file")
    assert (found.kind, found.size, found.mode, found.target) == ("file", 5, 0o751, None)
    assert (found.mtime_ns, found.mtime) == (-1_500_000_000, -1.5)


def test_an_open_file_acts_like_a_real_one(location):
    rng = random.Random(2)
    data = rng.randbytes(2_500_000)
    write(location, {"large": data})
    model = io.BytesIO(data)
    with hpf.Reader(location).open("large") as file:
        for _ in range(30):
            offset, size = rng.randrange(len(data) + 1000), rng.choice([0, 9, 1_200_000, -1])
            assert file.seek(offset) == model.seek(offset)
            assert (file.readline(), file.read(size)) == (model.readline(), model.read(size))
            assert file.tell() == model.tell()
        assert (file.seek(-3, io.SEEK_END), file.read()) == (len(data) - 3, data[-3:])
    with pytest.raises(ValueError, match="closed"):
        file.read()


def test_zipfile_can_seek_back_past_the_start_of_a_small_file(path):
    empty_zip = io.BytesIO()
    zipfile.ZipFile(empty_zip, "w").close()
    write(path, {"empty.zip": empty_zip.getvalue()})
    assert zipfile.ZipFile(hpf.Reader(path).open("empty.zip")).namelist() == []


def test_damage_is_never_taken_for_a_missing_name(path):
    content = random.Random(3).randbytes(100)
    write(path, {"a": content, "b": b"sound"})
    damage(path, content)
    reader, dataset = hpf.Reader(path), hpf.Dataset(path)
    calls = [reader.get, reader.__getitem__, reader.__contains__, reader.open]
    for call in [*calls, lambda name: reader.get_many([name]), lambda _: dataset[0]]:
        with pytest.raises(hpf.DamagedError, match="hpf.verify"):
            call("a")
    assert (reader["b"], dataset[1]) == (b"sound", ("b", b"sound"))


def test_generations_and_tags_can_be_read(path):
    write(path, {"a": b"first"})
    reader = hpf.Reader(path)
    hpf_command("tag", path, "v1")
    write(path, {"a": b"second"})
    assert reader["a"] == hpf.Reader(path, "v1")["a"] == hpf.Reader(path, at=1)["a"] == b"first"
    assert (reader.refresh(), reader.refresh(), reader.generation) == (True, False, 3)
    reader.preload()
    assert reader["a"] == b"second"
    with pytest.raises(ValueError, match="no tag `v2`"):
        hpf.Reader(path, at="v2")


def test_only_a_reader_without_at_moves_on_from_an_expired_generation(location):
    write(location, {"old": random.Random(4).randbytes(1_500_000)})
    following, fixed = hpf.Reader(location), hpf.Reader(location, at=1)
    expire_history(location)
    assert following["old"] == b"replaced"
    with pytest.raises(hpf.ExpiredError, match="tag"):
        fixed["old"]


def test_get_many_never_mixes_generations(path):
    write(path, {"small": b"first", "old": random.Random(4).randbytes(1_500_000)})
    write(path, {"small": b"second"})
    reader = hpf.Reader(path)

    def names():
        yield from ["small"] * 5000
        write(path, {"small": b"third"})
        expire_history(path)
        yield "old"

    assert reader.get_many(names()) == [b"third"] * 5000 + [b"replaced"]


def test_a_bad_location_says_what_is_wrong(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing.hpf"):
        hpf.Reader(tmp_path / "missing.hpf")
    for location, cause in [("", "empty"), ("ftp://host/a.hpf", "not supported")]:
        with pytest.raises(ValueError, match=cause):
            hpf.Reader(location)


def test_a_closed_reader_refuses_but_its_files_stay_open(path):
    write(path, {"a": b"1"})
    with hpf.Reader(path) as reader:
        file = reader.open("a")
    assert file.read() == b"1"
    with pytest.raises(ValueError, match="closed"):
        reader["a"]


def test_a_loop_over_a_reader_never_mixes_generations(path):
    rng = random.Random(1)
    with hpf.Writer(path) as writer:
        writer.put("first", b"1")
        writer.put("old", rng.randbytes(2 << 20))
    reader = hpf.Reader(path)
    items = iter(reader)
    assert next(items) == "first"
    expire_history(path)
    with pytest.raises(hpf.ExpiredError):
        reader["old"]
    items.close()
    assert reader["old"] == b"replaced"
