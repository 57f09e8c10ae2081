import errno
import pickle
import random
import shutil

import fsspec
import pandas
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.tests import abstract

import hpf
from hpf.fsspec import HpfFileSystem
from support import damage, hpf_command, write, write_links


class Staged(HpfFileSystem):
    """Lets fsspec's fixtures set up files: each change goes to a folder, which is then packed."""

    def __init__(self, archive, folder):
        self.archive, self.folder = archive, folder
        write(archive, {})
        super().__init__(archive)

    def change(self, call, path, *more):
        call(self.folder / path, *more)
        hpf_command("pack", "--delete", "--force", self.archive, self.folder)
        self._reader.refresh()

    def makedirs(self, path):
        self.change(LocalFileSystem().makedirs, path)

    def pipe(self, path, value):
        self.change(LocalFileSystem(auto_mkdir=True).pipe_file, path, value)

    def touch(self, path):
        self.pipe(path, b"")

    def rm(self, path, recursive):
        self.change(shutil.rmtree, path)

    mkdir = makedirs


class TestFsspecsOwnGets(abstract.AbstractGetTests, abstract.AbstractFixtures):
    """Its other suites, for copy, put, pipe and exclusive open, all write."""

    @pytest.fixture
    def fs(self, tmp_path_factory):
        return Staged(tmp_path_factory.mktemp("archive"), tmp_path_factory.mktemp("folder"))

    @pytest.fixture
    def fs_path(self):
        return "top"


def test_pandas_reads_a_chained_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for value in [2, 3]:
        write("data.hpf", {"a/b.csv": f"x,y\n1,{value}\n".encode()})
        assert pandas.read_csv("hpf://a/b.csv::data.hpf").to_dict("list") == {
            "x": [1],
            "y": [value],
        }
    assert pandas.read_csv("hpf://a/b.csv::data.hpf", storage_options={"at": 1})["y"][0] == 2


def test_any_store_can_be_named_in_the_options(location):
    write(location, {"a/1.txt": b"one", "a/2.txt": b"two", "a/3.bin": b""})
    with fsspec.open_files("hpf://a/*.txt", "rt", fo=location) as files:
        assert [file.read() for file in files] == ["one", "two"]


def test_a_url_that_fsspec_took_apart_is_put_together(dfs):
    write(f"dfs://{dfs}/chained.hpf", {"a": b"1"})
    assert read(f"hpf://a::dfs://{dfs}/chained.hpf") == b"1"
    with pytest.raises(ValueError, match="storage option `user`"):
        read(f"hpf://a::dfs://{dfs}/chained.hpf", dfs={"user": "u"})


@pytest.mark.servers
def test_a_url_can_end_in_a_bucket_and_bring_its_keys(bucket):
    url, keys = bucket
    with hpf.Writer(url, storage_options=keys) as writer:
        writer.put("a/b.csv", b"x\n7\n")
    assert read(f"hpf://a/b.csv::{url}", s3=keys) == b"x\n7\n"
    assert pandas.read_csv(f"hpf://a/b.csv::{url}", storage_options=keys)["x"][0] == 7
    assert keys["secret"].encode() not in pickle.dumps(HpfFileSystem(url, **keys))


def read(url, **options):
    with fsspec.open(url, **options) as file:
        return file.read()


def test_folders_need_no_entry_and_win_over_a_file(path):
    write(path, {"a": b"hidden", "a.txt": b"12345", "a/b/c": b"", "a/d": b"", "a0": b""})
    fs = fsspec.filesystem("hpf", fo=path)
    assert [(info["name"], info["type"], info["size"]) for info in fs.ls("/")] == [
        ("a", "directory", 0),
        ("a.txt", "file", 5),
        ("a0", "file", 0),
    ]
    assert fs.find("hpf://a") == ["a/b/c", "a/d"]
    assert (fs.ls("a.txt", detail=False), fs.cat_file("a.txt", -3, -1)) == (["a.txt"], b"34")
    assert fs.modified("a.txt").timestamp() == hpf.Reader(path).metadata("a.txt").mtime
    assert (fs.exists("a/b"), fs.exists("b"), fs.exists("../a"), fs.find("b")) == (1, 0, 0, [])
    for name, error in [("b", FileNotFoundError), ("a/b", IsADirectoryError)]:
        with pytest.raises(error):
            fs.open(name)


def test_links_show_as_the_files_that_they_lead_to(path, tmp_path):
    files = write_links(path, tmp_path / "source")
    fs = HpfFileSystem(path)
    assert fs.du("", total=False) == {name: len(data) for name, data in files.items()}
    assert fs.ls("real", detail=False) == ["real/empty", "real/file"]


def test_changes_are_refused(path):
    write(path, {"a": b"1"})
    fs = HpfFileSystem(path)
    for call in [fs.touch, fs.mkdir, fs.rm, lambda name: fs.cp(name, "b")]:
        with pytest.raises(OSError, match="hpf.Writer") as raised:
            call("a")
        assert raised.value.errno == errno.EROFS


def test_damage_is_not_taken_for_a_missing_file(path):
    content = random.Random(1).randbytes(100)
    write(path, {"a": content})
    damage(path, content)
    fs = HpfFileSystem(path)
    for call in [fs.exists, fs.isfile, fs.find, fs.cat]:
        with pytest.raises(hpf.DamagedError):
            call("a")


def test_a_pickle_keeps_its_generation(path):
    write(path, {"a": b"old"})
    pickled = pickle.dumps(HpfFileSystem(path))
    write(path, {"a": b"new"})
    assert pickle.loads(pickled).cat("a") == b"old"
