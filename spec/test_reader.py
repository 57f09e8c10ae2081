"""Check reader.py against the golden archives, and against one made by the binary in $HPF."""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_from_bytes

import pytest

from reader import (
    DICTIONARY,
    FILE,
    FOLDER,
    FRAME_SIZE,
    GROUP,
    LARGE,
    LINK,
    MAX_RECORD,
    Archive,
    ArchiveError,
    Cursor,
    Row,
    block_rows,
    checked,
)

SPEC = Path(__file__).parent
KINDS = {FILE: "file", LINK: "link", FOLDER: "folder"}
GOLDEN = sorted(SPEC.glob("golden/v*/*.hpf"))


class Built(NamedTuple):
    path: Path
    entries: dict[bytes, tuple[str, bytes]]
    removed: list[bytes]


def hpf(*args, stdin=b""):
    assert "HPF" in os.environ, "set HPF to the path of the hpf binary"
    command = [os.environ["HPF"], *args]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    rng = random.Random(1)
    path, entries = tmp_path_factory.mktemp("archive") / "a.hpf", {}
    phrases = [rng.randbytes(24).hex().encode() for _ in range(300)]

    def text():
        # Shared phrases make a dictionary pay, and the noise leaves enough bytes to pay for it.
        return b" ".join(rng.choices(phrases, k=50)) + rng.randbytes(300).hex().encode()

    def pack(batch, *options):
        source = tmp_path_factory.mktemp("source")
        for name, (kind, content) in batch.items():
            target = source / os.fsdecode(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            if kind == "link":
                target.symlink_to(os.fsdecode(content))
            elif kind == "folder":
                target.mkdir()
            else:
                target.write_bytes(content)
            for parent in Path(os.fsdecode(name)).parents[:-1]:
                entries[os.fsencode(parent)] = ("folder", b"")
        hpf("pack", "-q", path, source, *options)
        entries.update(batch)

    # Packed before there is a dictionary, so that it gets plain zstd.
    pack({b"early": ("file", b"again and " * 100)})

    # From here on each commit has under half the rows of the last, or hpf would merge layers.
    texts = [b"text/%d/%04d.txt" % (i % 7, i) for i in range(2400)]
    first = {name: ("file", text()) for name in texts}
    first[b"large"] = ("file", rng.randbytes(FRAME_SIZE) + b"ab" * FRAME_SIZE + b"end")
    first[b"one frame"] = ("file", b"x" * FRAME_SIZE)
    first[b"empty"] = ("file", b"")
    first[b"hollow"] = ("folder", b"")
    first[b"caf\xe9/\xff\xfe"] = ("file", b"not UTF-8")
    first[b"link"] = ("link", b"caf\xe9/\xff\xfe")
    pack(first, "--shard-capacity", "1000", "--part-size", "1MiB")

    rng.shuffle(texts)
    second = {name: ("file", rng.randbytes(40) * 9) for name in texts[:200]}
    second |= {b"noise/%d" % i: ("file", rng.randbytes(i)) for i in range(300)}
    pack(second, "--shard-capacity", "8", "--part-size", "4KiB")

    removed = texts[150:250]
    hpf("rm", "-q", path, "-0", "--names-from", "-", stdin=b"\0".join(removed))
    for name in removed:
        del entries[name]

    pack({removed.pop(): ("file", b"back again"), texts[0]: ("link", b"nowhere")})
    return Built(path, entries, removed)


@pytest.fixture
def copy(built, tmp_path):
    return Path(shutil.copytree(built.path, tmp_path / "a.hpf"))


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x01
    path.write_bytes(data)


def golden(name):
    return Archive(SPEC / f"golden/v2/{name}.hpf")


def field(layer, tag):
    return Cursor(layer.fields.get(tag, b"\0")).varint()


def parts(layer):
    return sorted(map(layer.part, range(layer.part_count)), key=lambda part: part.order)


def records(part):
    offset = 24
    while offset < part.length:
        record = part.record(offset, MAX_RECORD, range(8))
        yield offset, record
        offset += record.length


def all_records(archive):
    every_part = (part for layer in archive.layers for part in parts(layer))
    return [record for part in every_part for _, record in records(part)]


def test_the_archive_has_layers_shards_pages_nodes_and_parts(built):
    layers = Archive(built.path).layers
    assert json.loads(hpf("info", "--json", built.path))["layers"] == len(layers) >= 3
    assert sum(shard.pages > 1 for shard in layers[0].shards) > 1
    assert len(layers[1].shards) > 50
    assert len({shard.depth for shard in layers[1].shards}) > 1
    assert layers[0].height > 0
    assert layers[0].part_count > 1
    assert layers[1].part_count > 16


def test_every_entry_is_found_through_the_index(built):
    archive = Archive(built.path)
    for name, expected in built.entries.items():
        entry = archive.get(name)
        assert entry, name
        assert (KINDS[entry.kind], entry.content) == expected, name


def test_packed_entries_have_their_owner_and_hard_links(tmp_path):
    path, source = tmp_path / "a.hpf", tmp_path / "source"
    source.mkdir()
    for name in "ac":
        (source / name).write_bytes(b"the same " * 50)
    os.link(source / "a", source / "b")
    hpf("pack", "-q", path, source)
    a, b, c = Archive(path).rows()
    stat = (source / "a").stat()
    assert {row.owner[:2] for row in (a, b, c)} == {(stat.st_uid, stat.st_gid)}
    assert a.file() == b.file() != c.file()
    assert [row.link_count for row in (a, b, c)] == [2, 2, 1]
    assert a.place == b.place == c.place


def test_removed_and_never_stored_names_are_absent(built):
    archive = Archive(built.path)
    # Enough names that some pass a slot's fingerprint, and only the record rejects them.
    for name in [*built.removed, *(b"absent/%d" % i for i in range(2000))]:
        assert archive.get(name) is None, name


def test_the_listing_has_exactly_the_live_names(built):
    assert Archive(built.path).names() == sorted(built.entries)


def test_the_command_lists_names_or_writes_one_entry(built):
    def run(*name):
        command = [sys.executable, SPEC / "reader.py", built.path, *name]
        result = subprocess.run(command, capture_output=True, check=False)
        return result.returncode, result.stdout

    assert run() == (0, b"".join(name + b"\n" for name in sorted(built.entries)))
    assert run(b"./caf\xe9//\xff\xfe") == (0, b"not UTF-8")
    assert run("empty") == (0, b"")
    assert run("absent") == (1, b"")


@pytest.mark.parametrize("name", [b"noise/99", b"large"])
def test_a_flipped_byte_in_a_record_or_a_frame_raises(built, copy, name):
    for part in copy.glob("data/*.part"):
        if (offset := part.read_bytes().find(built.entries[name][1][:32])) >= 0:
            flip(part, offset + 8)
    with pytest.raises(ArchiveError, match="checksum"):
        Archive(copy).get(name)


@pytest.mark.parametrize(
    ("archive_name", "name", "record_type"),
    [
        ("dictionaries", b"similar/000.txt", DICTIONARY),
        ("references", b"first", GROUP),
        ("erased", b"shared", FILE),
    ],
)
def test_a_flipped_byte_in_a_dictionary_a_group_or_a_shared_record_raises(
    tmp_path, archive_name, name, record_type
):
    archive = Archive(shutil.copytree(SPEC / f"golden/v2/{archive_name}.hpf", tmp_path / "a.hpf"))
    ends = {
        (part.path, offset + record.length)
        for layer in archive.layers
        for part in parts(layer)
        for offset, record in records(part)
        if record.type == record_type
    }
    for path, end in ends:
        flip(path, end - 5)
    with pytest.raises(ArchiveError, match="checksum"):
        archive.get(name)


@pytest.mark.parametrize("place", ["catalog", "page", "part table", "root"])
def test_a_flipped_byte_in_a_layer_raises(built, copy, place):
    layer = Archive(copy).layers[-1]
    page_at = next(shard.pages_at for shard in layer.shards if shard.buckets > 1)
    offsets = {"catalog": 30, "page": page_at, "part table": layer.part_table_at, "root": -9}
    flip(layer.path, offsets[place])
    with pytest.raises(ArchiveError, match="checksum"):
        archive = Archive(copy)
        for name in archive.names():
            archive.get(name)


@pytest.mark.parametrize("order", [("manifest", "copy"), ("copy", "manifest")])
def test_either_manifest_copy_serves_but_an_older_generation_never_does(copy, order):
    generation = Archive(copy).generation
    first, second = (copy / f"manifests/{generation:020}.{extension}" for extension in order)
    flip(first, 40)
    assert Archive(copy).generation == generation
    shutil.copy(copy / f"manifests/{generation - 1:020}.manifest", first)
    assert Archive(copy).generation == generation
    first.unlink()
    assert Archive(copy).generation == generation
    flip(second, 40)
    with pytest.raises(ArchiveError):
        Archive(copy)


def test_a_layer_that_borrows_parts_reads_like_any_other(tmp_path):
    path, source = tmp_path / "a.hpf", tmp_path / "source"
    source.mkdir()
    for name in "abcd":
        (source / name).write_text(name)
    hpf("pack", "-q", path, source)
    hpf("pack", "-q", path, shutil.copy2(source / "b", tmp_path))
    archive = Archive(path)
    lower, upper = archive.layers
    assert (field(upper, 1), parts(upper)[0].path) == (1, parts(lower)[0].path)
    assert [archive.get(name).content for name in archive.names()] == [b"a", b"b", b"c", b"d"]


def test_an_older_part_never_passes_for_a_newer_one(tmp_path):
    path = tmp_path / "a.hpf"
    for content in (b"OLD", b"NEW"):
        hpf("put", path, "name", stdin=content)
    shutil.copy(*sorted(path.glob("data/*.part"), key=lambda part: b"NEW" in part.read_bytes()))
    with pytest.raises(ArchiveError, match="checksum"):
        Archive(path).get(b"name")


def test_an_older_part_never_passes_for_a_newer_one_in_format_1(tmp_path):
    path = shutil.copytree(SPEC / "golden/v1/layers.hpf", tmp_path / "a.hpf")
    shutil.copy(*sorted(part for part in path.glob("data/*") if b"item/114" in part.read_bytes()))
    with pytest.raises(ArchiveError, match="another part"):
        Archive(path).get(b"item/114")


def test_format_1_files_are_read_under_a_format_2_manifest(tmp_path):
    path = shutil.copytree(SPEC / "golden/v1/layers.hpf", tmp_path / "a.hpf")
    before = Archive(path)
    expected = {name: before.get(name).content for name in before.names()} | {b"new": b"bytes"}
    hpf("put", path, "new", stdin=b"bytes")
    after = Archive(path)
    assert (before.version, after.version) == (1, 2)
    assert {name: after.get(name).content for name in after.names()} == expected


def escape(name):
    return quote_from_bytes(name, bytes(range(ord("!"), ord("~") + 1)).replace(b"%", b""))


def golden_id(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.parametrize("path", GOLDEN, ids=golden_id)
def test_the_newest_generation_of_a_golden_archive_matches_its_listing(path):
    archive, lines, first_names = Archive(path), [], {}
    for row in archive.rows():
        kind, mode, time_ns, content = archive.get(row.name)
        assert (kind, mode, time_ns, len(content)) == (row.kind, row.mode, row.time_ns, row.size)
        line = f"{KINDS[kind]} {mode:04o} {time_ns} {len(content)} "
        line += f"{hashlib.sha256(content).hexdigest()} {escape(row.name)}"
        if row.owner:
            user_id, group_id, user, group = row.owner
            line += f" owner={user_id}:{group_id}:{escape(user)}:{escape(group)}"
        for name, value in row.extended.items():
            line += f" xattr={escape(name)}={escape(value)}"
        if row.file():
            line += f" link={row.link_count}:{escape(first_names.setdefault(row.file(), row.name))}"
        lines.append(line + "\n")
    digest = hashlib.sha256("".join(lines).encode()).hexdigest()
    listing = path.with_suffix(".txt").read_text().splitlines()
    newest = [line for line in listing if line.startswith("generation ")][-1]
    assert newest == f"generation {archive.generation} {len(lines)} {digest}"


def replay(layer):
    """Return what layer.md, section 10, makes of the parts that a layer owns."""
    found, lines = {}, {}
    for part in parts(layer)[field(layer, 1) :]:
        for offset, record in records(part):
            group = Cursor(record.content)
            if record.name:
                found[record.name] = (part.path.stem, offset)
            elif record.type == GROUP and group.uint(1) == 0:
                found |= {row.name: row for row in block_rows(group)}
            while record.type == GROUP and record.content[0] == 1 and group.has_more():
                number = group.uint(4)
                lines[number], _salt = checked(group.take(48), 0, "a part line").file_id()
    attributes = (None, {})
    for name, row in sorted(found.items()):
        if isinstance(row, Row):
            attributes = (row.owner, row.extended)
            place = row.place and (lines[row.place.part], row.place.offset)
            yield name, place, row.target, attributes, row.link_id
        else:
            yield name, row, b"", attributes, None


@pytest.mark.parametrize(
    "path", [it for it in GOLDEN if it.stem not in ("new", "emptied")], ids=golden_id
)
def test_replaying_a_layer_gives_its_rows(path):
    for layer in Archive(path).layers:
        stems = [layer.part(line).path.stem for line in range(layer.part_count)]
        expected = [
            (
                row.name,
                row.place and (stems[row.place.part], row.place.offset),
                row.target,
                (row.owner, row.extended),
                row.link_id,
            )
            for row in layer.rows()
        ]
        assert list(replay(layer)) == expected


# The writer chooses the structures below, so a change to it could leave them out of new archives.


def test_the_golden_archives_have_an_empty_layer_and_one_with_a_part_list():
    (empty,) = golden("emptied").layers
    assert (list(empty.rows()), empty.part_count) == ([], 0)
    layers = golden("layers").layers
    assert len(layers) == 4
    assert layers[0].part_count > 16


def test_the_golden_archives_have_every_codec():
    found = {(record.type, record.codec) for record in all_records(golden("dictionaries"))}
    assert {(FILE, 0), (FILE, 2), (FILE, 3), (LARGE, 0)} <= found
    assert (FILE, 1) in {(record.type, record.codec) for record in all_records(golden("entries"))}
    groups = [record for record in all_records(golden("groups")) if record.type == GROUP]
    codecs = [group.codec for group in groups if group.content[0] == 0]
    assert min(codecs.count(0), codecs.count(1)) > 1


def test_the_golden_references_share_large_files_and_borrow_a_part_without_an_owner():
    archive, owned, borrowed = golden("references"), set(), set()
    references = {row.name for row in archive.rows() if row.is_reference}
    assert references == {b"back", b"later-commit", b"later-large", b"moved/file", b"same-commit"}
    for layer in archive.layers:
        borrowed |= {part.path for part in parts(layer)[: field(layer, 1)]}
        owned |= {part.path for part in parts(layer)[field(layer, 1) :]}
    assert borrowed & owned
    assert borrowed - owned
    assert 5 in archive.layers[0].fields


def test_the_golden_erasure_leaves_a_nameless_record_and_no_erased_name():
    assert (FILE, b"") in {(record.type, record.name) for record in all_records(golden("erased"))}
    for file in SPEC.glob("golden/v2/erased.hpf/*/*"):
        assert b"private" not in file.read_bytes(), file


def test_the_mixed_golden_archive_has_layers_of_both_formats_and_refers_to_an_old_part():
    archive = golden("mixed")
    old = {path.name for path in SPEC.glob("golden/v1/history.hpf/data/*")}
    oldest, *_, newest = archive.layers
    assert (oldest.path.name in old, newest.path.name in old) == (True, False)
    row = next(row for row in newest.rows() if row.is_reference)
    assert newest.part(row.place.part).path.name in old


def test_a_bundle_reads_as_the_archive_that_it_was_made_of():
    bundle, archive = Archive(SPEC / "golden/bundle-v1/dictionaries.bundle"), golden("dictionaries")
    assert bundle.names() == archive.names()
    assert all(bundle.get(name) == archive.get(name) for name in archive.names()[::50])
    assert Archive(SPEC / "golden/lineage-v2.hpf").get(b"b").content == b"2\n"
