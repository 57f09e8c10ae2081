"""Read the newest generation of an hpf archive. Written from the pages in this folder alone.

Usage: python3 reader.py ARCHIVE [NAME]

Lists every name, or writes one entry to stdout. A link gives its target, and is not followed.
It leaves out the optional check for a newest manifest that has lost both its files.
"""

import os
import re
import struct
import sys
import tempfile
from bisect import bisect_right
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard
from xxhash import xxh3_64_intdigest as xxh3

VERSIONS = (1, 2)
GROUP, FILE, LINK, FOLDER, REMOVAL, LARGE, FRAME, DICTIONARY = range(8)
USUAL_MODE = {FILE: 0o644, LINK: 0o777, FOLDER: 0o755, LARGE: 0o644}
FRAME_SIZE, MAX_RECORD = 2**20, 2**25 + 2**14
TIE_FACTOR = 0x9E3779B97F4A7C15
DICTIONARY_MAGIC = b"\x37\xa4\x30\xec"


class ArchiveError(Exception):
    """The archive is missing, damaged or too new."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ArchiveError(problem)


def read(path: Path, offset: int, length: int) -> bytes:
    try:
        with path.open("rb") as file:
            require(0 <= offset <= offset + length <= file.seek(0, 2), f"{path} is too short")
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise ArchiveError(error) from error


def decompress(frame: bytes, size: int, dictionary: bytes = b"") -> bytes:
    try:
        decoder = zstandard.ZstdDecompressor(zstandard.ZstdCompressionDict(dictionary))
        content = decoder.stream_reader(b"\x28\xb5\x2f\xfd" + frame).read(size + 1)
    except zstandard.ZstdError as error:
        raise ArchiveError(error) from error
    require(len(content) == size, "a zstd frame has the wrong size")
    return content


class Cursor:
    """Takes the types of README.md, section 2.1, from the front of some bytes."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, length: int) -> bytes:
        self.at += length
        require(self.at <= len(self.data), "a field is cut short")
        return self.data[self.at - length : self.at]

    def uint(self, length: int) -> int:
        return int.from_bytes(self.take(length), "little")

    def varint(self, limit: int = 2**64 - 1) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.uint(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        require(byte < 0x80 and value <= limit, "a number is out of range")
        return value

    def zigzag(self) -> int:
        value = self.varint()
        return (value >> 1) ^ -(value & 1)

    def string(self, limit: int = 2**64 - 1) -> bytes:
        """Take what the pages call `bytes`."""
        return self.take(self.varint(limit))

    def rest(self) -> bytes:
        return self.take(len(self.data) - self.at)

    def has_more(self) -> bool:
        return self.at < len(self.data)

    def fields(self) -> dict[int, bytes]:
        fields = {}
        while tag := self.varint():
            fields[tag] = self.string()
        return fields

    def file_id(self) -> tuple[str, int]:
        """Return the id as it is in a path, and the file salt."""
        stamp, writer, sequence = self.uint(8), self.uint(8), self.uint(4)
        return f"{stamp:012x}-{writer:016x}-{sequence:08x}", writer ^ (sequence << 32)


def checked(data: bytes, salt: int, what: str, tie: int = 0) -> Cursor:
    """Check the checksum that ends `data`, and return what it covers."""
    checksum = struct.pack("<I", xxh3(data[:-4], salt % 2**64) % 2**32 ^ tie)
    require(data[-4:] == checksum, f"{what} fails its checksum")
    return Cursor(data[:-4])


class Owner(NamedTuple):
    user_id: int
    group_id: int
    user: bytes
    group: bytes


class Place(NamedTuple):
    part: int
    offset: int
    length: int
    frames_len: int


class Row(NamedTuple):
    """What a layer says about one name (layer.md, sections 5.3 to 5.5)."""

    name: bytes
    kind: int  # FILE, LINK, FOLDER or REMOVAL.
    size: int
    mode: int
    time_ns: int
    place: Place | None
    is_reference: bool
    target: bytes
    owner: Owner | None
    extended: dict[bytes, bytes]
    link_id: int | None
    link_count: int

    def file(self) -> tuple[int, ...] | None:
        """Return what the hard links to one file have in common."""
        if self.link_id is None:
            return None
        return self.link_id, self.kind, self.size, self.mode, self.time_ns


def parse_attributes(data: bytes) -> tuple[Owner | None, dict[bytes, bytes]]:
    c, owner, extended = Cursor(data), None, {}
    while c.has_more():
        tag, field = c.varint(), Cursor(c.string())
        if tag == 1:
            ids = field.varint(2**32 - 1), field.varint(2**32 - 1)
            owner = Owner(*ids, field.string(), field.string())
        elif tag == 2:
            name = field.string()
            extended[name] = field.rest()
    return owner, extended


def block_names(block: Cursor) -> Iterator[bytes]:
    """Yield the names of a block or a node. The caller takes an item from `block` after each."""
    names, name = Cursor(block.string()), b""
    while names.has_more():
        before, name = name, name[: names.varint(len(name))] + names.string()
        require(before < name and len(name) <= 4096, "a name is too long or out of order")
        yield name


def block_rows(c: Cursor) -> Iterator[Row]:
    """Yield the rows of a catalog block or of a group."""
    secs, nanos, attributes, part, end = 0, 0, b"", [0, 0], [0, 0]
    for name in block_names(c):
        flags, more = c.uint(1), 0
        if flags & 0x0F == 0x0C:
            more, flags = flags, c.uint(1)
        kind, size, mode = flags & 3 or REMOVAL, 0, 0
        if kind == REMOVAL:
            secs = nanos = 0
        else:
            size = c.varint(2**42)
            mode = c.varint(0o7777) if flags & 0x04 else USUAL_MODE[kind]
            if flags & 0x08:
                secs = (secs + c.zigzag() + 2**63) % 2**64 - 2**63
                nanos += c.zigzag()
                require(0 <= nanos < 10**9, "a row has a bad time")
        r, place, target = bool(more & 0x20), None, b""
        require(kind == FILE or not r, "a reference is not a file")
        if more & 0x10:
            require(kind != FILE and size <= 4096, "a row lacks its record")
            target = c.take(size)
        else:
            part[r] = c.varint() if flags & 0x10 else part[r]
            gap = c.zigzag() if flags & 0x20 else 0
            frames_len = c.varint() if flags & 0x40 else 0
            offset = end[r] + gap + frames_len
            place = Place(part[r], offset, c.varint() + (0 if r else len(name)), frames_len)
            end[r] = offset + place.length
        _source_id = c.take(5 if flags & 0x80 else 0)
        attributes = c.string(56 * 2**10) if more & 0x40 else attributes
        link = (c.uint(8), c.varint(2**32 - 1)) if more & 0x80 else (None, 1)
        time_ns, (owner, extended) = secs * 10**9 + nanos, parse_attributes(attributes)
        yield Row(name, kind, size, mode, time_ns, place, r, target, owner, extended, *link)


class Entry(NamedTuple):
    kind: int  # FILE, LINK or FOLDER. Inside a layer it may also be REMOVAL.
    mode: int
    time_ns: int
    content: bytes


class Record(NamedTuple):
    type: int
    codec: int
    name: bytes
    mode: int
    time_ns: int
    content: bytes
    length: int
    checksum: int
    frames_len: int

    def entry(self) -> Entry:
        kind = FILE if self.type == LARGE else self.type
        return Entry(kind, self.mode, self.time_ns, self.content)


class Part:
    """A file of records (part.md), made from its line of the part table."""

    def __init__(self, data: Path, line: Cursor) -> None:
        stem, self.salt = line.file_id()
        self.path, self.length = data / f"{stem}.part", line.uint(8)
        self.dictionary_hash, self.dictionary_len = line.uint(8), line.uint(4)
        self.order = line.uint(4) % 2**30

    def tie(self, offset: int) -> int:
        """Return what ties a record to its place (section 6)."""
        high, low = divmod(self.salt * TIE_FACTOR % 2**64, 2**32)
        return ((low << 32 | high) ^ offset) * TIE_FACTOR % 2**64 >> 32

    def record(self, offset: int, max_len: int, types: Container[int]) -> Record:
        data = read(self.path, offset, min(max_len, self.length - offset, MAX_RECORD))
        c = Cursor(data)
        flags, details_len, name_len, body_len = c.uint(1), c.uint(1), c.varint(4096), c.varint()
        name, details, body = c.take(name_len), Cursor(c.take(details_len)), c.take(body_len)
        checksum = c.uint(4)
        tie = self.tie(offset) if flags & 0x80 else 0
        checked(data[: c.at], 0, f"the record at {offset} in {self.path}", tie)
        if name and not flags & 0x80:  # Format 1.
            stem, _salt = Cursor(read(self.path, 4, 20)).file_id()
            require(stem == self.path.stem, f"{self.path} has the header of another part")
        kind, codec = flags & 7, flags >> 3 & 3
        require(kind != GROUP or flags & 0x80, "a group has no tie")
        # Only a file may use a dictionary, so loading one cannot recurse.
        max_codec = {FILE: 3, FRAME: 1, GROUP: 1}.get(kind, 0)
        require(kind in types and codec <= max_codec, "unexpected record flags")
        size, mode, time_ns, frames_len = body_len, 0, 0, 0
        if codec or kind == LARGE:
            size = details.varint(2**42 if kind == LARGE else FRAME_SIZE)
        if kind in USUAL_MODE:
            time_ns = details.zigzag() * 10**9 + (details.uint(4) if flags & 0x20 else 0)
            mode = details.uint(2) if flags & 0x40 else USUAL_MODE[kind]
        if kind == LARGE:
            table, body = body, b"".join(self.frames(offset, body, size))
            frames_len = sum(length for length, _ in struct.iter_unpack("<II", table))
        elif codec:
            frame = Cursor(body)
            number = frame.uint(1) if codec == 3 else 0
            body = decompress(frame.rest(), size, self.dictionary(number) if codec > 1 else b"")
        return Record(kind, codec, name, mode, time_ns, body, c.at, checksum, frames_len)

    def frames(self, end: int, table: bytes, size: int) -> Iterator[bytes]:
        require(size > FRAME_SIZE and len(table) == 8 * -(-size // FRAME_SIZE), "bad frame table")
        lines = list(struct.iter_unpack("<II", table))
        offset = end - sum(length for length, _ in lines)
        for length, checksum in lines:
            frame = self.record(offset, length, [FRAME])
            found = frame.length, frame.checksum, len(frame.content)
            require(found == (length, checksum, min(size, FRAME_SIZE)), "the wrong frame")
            yield frame.content
            offset, size = offset + length, size - FRAME_SIZE

    def dictionary(self, number: int) -> bytes:
        record = self.record(24, self.dictionary_len, [DICTIONARY])
        found = record.length, xxh3(record.content)
        require(found == (self.dictionary_len, self.dictionary_hash), "the wrong dictionary")
        if record.content.startswith(DICTIONARY_MAGIC):  # Format 1.
            dictionaries = [(len(record.content), record.content)]
        else:
            c = Cursor(record.content)
            dictionaries = [(c.varint(FRAME_SIZE), c.string()) for _ in range(c.varint(16))]
        require(number < len(dictionaries), "a record needs a dictionary that its part lacks")
        size, stored = dictionaries[number]
        return stored if len(stored) == size else decompress(stored, size)


class Shard(NamedTuple):
    first_hash: int
    depth: int
    pages: int
    buckets: int
    first_page: int
    pages_at: int


class Layer:
    """A catalog and a hash index (layer.md), made from its line of the manifest."""

    def __init__(self, data: Path, line: Cursor, seed: int, version: int) -> None:
        stem, self.salt = line.file_id()
        self.path = data / f"{stem}.layer"
        length, rows, _since, self.part_count = (line.varint() for _ in range(4))
        line.take(20 * line.varint(16))
        if version > 1:
            line.fields()
        root_len = Cursor(read(self.path, length - 8, 4)).uint(4)
        require(root_len <= 2**24, f"the root of {self.path} is too long")
        c = self.structure(length - 8 - root_len, root_len + 8, 0)
        root_rows, self.height = c.varint(), c.varint(40)
        self.top, _entries = (c.varint(), c.varint(2**17)), c.varint()
        at, self.offset_bits, self.slot_len = c.varint(), c.uint(1), 3 + c.uint(1)
        self.shards: list[Shard] = []
        first_hash = self.pages = 0
        for _ in range(c.varint()):
            depth, keys = c.varint(20), c.varint()
            pages = max(1, -(-keys // 256))
            buckets = max(1, -(-keys // (2 * pages)))
            self.shards.append(Shard(first_hash, depth, pages, buckets, self.pages, at))
            first_hash += 2 ** (64 - depth)
            self.pages += pages
            at += pages * (2 * (buckets + 1) + 4) + keys * self.slot_len
        self.tables_at, self.part_table_at = at, c.varint()
        end = at + 4 * (self.pages + len(self.shards))
        found = root_rows, c.varint(), c.uint(8), first_hash, end
        require(found == (rows, self.part_count, seed, 2**64, self.part_table_at), "bad layer root")
        _archive_id, _generation, _below = c.uint(8), c.varint(), c.take(20 * c.varint(256))
        # Gets and listings need none of these. In format 1 only `root_len` is left.
        self.fields = c.fields() if len(c.data) - c.at > 4 else {}

    def structure(self, offset: int, length: int, salt: int) -> Cursor:
        what = f"the structure at {offset} in {self.path}"
        return checked(read(self.path, offset, length), self.salt + salt, what)

    def part(self, line: int) -> Part:
        require(line < self.part_count, f"{self.path} has no part {line}")
        return Part(self.path.parent, self.structure(self.part_table_at + 48 * line, 48, line))

    def follow(self, row: Row) -> Entry:
        """Read what a row points at (section 5.3)."""
        if row.place is None:
            return Entry(row.kind, row.mode, row.time_ns, row.target)
        line, offset, length, frames_len = row.place
        record = self.part(line).record(offset, length, range(FILE, LARGE + 1))
        entry = Entry(row.kind, row.mode, row.time_ns, record.content)
        found = record.entry().kind, len(record.content), record.length, record.frames_len
        is_own = (record.name, record.entry()) == (row.name, entry)
        fits = found == (row.kind, row.size, length, frames_len) and (row.is_reference or is_own)
        require(fits, "a row points at the wrong record")
        return entry

    def get(self, name: bytes, seed: int) -> Entry | None:
        """Find an entry or a removal through the hash index (section 7.1)."""
        name_hash = xxh3(name, seed)
        for record in self.candidates(name_hash):
            if record.type == GROUP:
                group = Cursor(record.content)
                require(group.uint(1) == 0, "a slot points at a group without rows")
                if row := next((row for row in block_rows(group) if row.name == name), None):
                    return self.follow(row)
            elif record.name == name:
                return record.entry()
            else:
                fits = record.name and xxh3(record.name, seed) % 256 == name_hash % 256
                require(fits, "a slot points at the wrong record")
        return None

    def candidates(self, name_hash: int) -> Iterator[Record]:
        """Yield the records that may have a name with this hash (section 6.5)."""
        number = bisect_right(self.shards, name_hash, key=lambda shard: shard.first_hash) - 1
        shard = self.shards[number]
        key = (name_hash << shard.depth) % 2**64
        p, fraction = divmod(key * shard.pages >> 32, 2**32)
        # The tables are back to back, and each has one more number than its shard has pages.
        table_at = self.tables_at + 4 * (shard.first_page + number)
        low, high = struct.unpack("<II", read(self.path, table_at + 4 * p, 8))
        require(0 <= high - low < 2**16, f"bad page table in {self.path}")
        fixed_len = 2 * (shard.buckets + 1) + 4
        page_at = shard.pages_at + p * fixed_len + low * self.slot_len
        page_len = fixed_len + (high - low) * self.slot_len
        page = self.structure(page_at, page_len, shard.first_page + p)
        starts = page.take(fixed_len - 4)
        start, end = struct.unpack_from("<HH", starts, 2 * (fraction * shard.buckets >> 32))
        page.take(start * self.slot_len)
        slots = [page.take(self.slot_len) for _ in range(start, end)]

        rank = skip = 0
        for i in range(1, len(slots)):
            if (branch := slots[i][0]) > skip:
                rank, skip = (i, 0) if key >> (branch - 1) & 1 else (rank, branch)
        for i, (branch, fingerprint, size_class, *address) in enumerate(slots[rank:]):
            if i and branch:  # Only names with the very same hash have a branch of 0.
                break
            if fingerprint == name_hash % 256:
                line, offset = divmod(int.from_bytes(address, "little"), 2**self.offset_bits)
                max_len = (8 + (size_class & 7)) << (size_class >> 3)
                yield self.part(line).record(offset, max_len, range(GROUP, LARGE + 1))

    def rows(self) -> Iterator[Row]:
        """Yield the rows of the catalog (section 5)."""
        return self.rows_below(*self.top, self.height)

    def rows_below(self, offset: int, length: int, height: int) -> Iterator[Row]:
        c = self.structure(offset, length, offset)
        codec, size = c.uint(1), c.varint(2**17)
        block = Cursor(decompress(c.rest(), size) if codec == 1 else c.rest())
        require(codec <= 1 and len(block.data) == size, "bad catalog envelope")
        if height == 0:
            yield from block_rows(block)
            return
        for _first_name in block_names(block):
            child, child_len, _entries = block.varint(), block.varint(2**17), block.varint()
            yield from self.rows_below(child, child_len, height - 1)


def newest_manifest(folder: Path) -> tuple[int, Cursor]:
    """Return the newest generation and a sound copy of its manifest (manifest.md, section 5)."""
    generation, manifest = -1, None
    while True:
        names = (re.fullmatch(r"([0-9]{20})\.(manifest|copy)", p.name) for p in folder.glob("*"))
        highest = max((int(match[1]) for match in names if match), default=-1)
        if highest == generation:
            break
        generation, manifest = highest, None
        for extension in ("manifest", "copy"):
            path = folder / f"{generation:020}.{extension}"
            try:
                c = checked(read(path, 0, min(path.stat().st_size, 2**24)), 0, str(path))
                require(c.take(4) == b"HPFM", "not a manifest")
                # A later version may keep the number elsewhere.
                if Cursor(c.data[4:]).uint(2) in VERSIONS:
                    require(Cursor(c.data[38:]).varint() == generation, "another generation")
            except (OSError, ArchiveError):
                continue
            manifest = c
            break
    if manifest is None:
        raise ArchiveError(f"the newest manifest in {folder} is missing or damaged")
    return generation, manifest


def unbundle(bundle: Path, folder: Path) -> Path:
    """Lay the files of a bundle out as an archive in `folder` (bundle.md)."""
    start = Cursor(read(bundle, 0, 10))
    require(start.take(4) == b"HPFB" and start.uint(2) == 1, "not a bundle of a known version")
    offset = start.uint(4)
    require(offset <= 2**26, "the header is too long")
    c = checked(read(bundle, 0, offset), 0, "the header")
    c.take(10)
    manifest = c.string()
    files = {f"manifests/{Cursor(manifest[38:]).varint():020}.manifest": manifest}
    for _ in range(c.varint(2**20 + 2)):
        kind, (stem, _salt), length = c.varint(2), c.file_id(), c.varint(2**43)
        files[f"data/{stem}.{('part', 'parts', 'layer')[kind]}"] = read(bundle, offset, length)
        offset += length
    require(bundle.stat().st_size == offset + 4, "the bundle has the wrong length")
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


class Archive:
    """The generation that was the newest when this was made."""

    def __init__(self, path: Path) -> None:
        if path.is_file():
            self.folder = tempfile.TemporaryDirectory()
            path = unbundle(path, Path(self.folder.name))
        self.generation, c = newest_manifest(path / "manifests")
        self.version = c.uint(2)
        require(self.version in VERSIONS and c.uint(4) == 0, "unknown version or read feature")
        _write_features, _archive_id, self.seed, _commit = (c.uint(n) for n in (4, 8, 8, 8))
        _generation, _time, _era, _floor, _repaired = (c.varint() for _ in range(5))
        _operation, _flags = c.take(2)
        _settings_totals_and_changes = [c.varint() for _ in range(5 + 5 + 3)]
        self.layers = [
            Layer(path / "data", c, self.seed, self.version) for _ in range(c.varint(256))
        ]

    def get(self, name: bytes) -> Entry | None:
        """Find an entry through the hash index (layer.md, section 7.1)."""
        components = [c for c in name.split(b"/") if c not in (b"", b".")]
        if b".." in components or b"\0" in name:
            raise ValueError("a name cannot have `..` or NUL")
        name = b"/".join(components)
        for layer in reversed(self.layers):
            if entry := layer.get(name, self.seed):
                return None if entry.kind == REMOVAL else entry
        return None

    def rows(self) -> list[Row]:
        """List every entry, with its attributes, from the catalogs (layer.md, section 7.2)."""
        rows = {row.name: row for layer in self.layers for row in layer.rows()}
        return [rows[name] for name in sorted(rows) if rows[name].kind != REMOVAL]

    def names(self) -> list[bytes]:
        return [row.name for row in self.rows()]


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        archive = Archive(Path(sys.argv[1]))
        if len(sys.argv) == 2:
            sys.stdout.buffer.writelines(name + b"\n" for name in archive.names())
        elif entry := archive.get(os.fsencode(sys.argv[2])):
            sys.stdout.buffer.write(entry.content)
        else:
            sys.exit(f"not found: {sys.argv[2]}")
    except (ArchiveError, ValueError) as error:
        sys.exit(f"error: {error}")
