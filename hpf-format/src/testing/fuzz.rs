//! The ways into private code that the targets in `fuzz/` need.

use zstd::zstd_safe::CDict;

use crate::format::manifest::INLINE_PARTS;
use crate::format::wire::IGNORES_CHECKSUMS;
use crate::format::{
    Body, Codec, FileId, FileKind, HEADER_LEN, LayerRef, Manifest, ManifestCopy, Put, RecordType,
    Timestamp, VERSION, codec, part, record,
};
use crate::io::{DataFile, ReadContext};
use crate::layer::{Layer, Root};
use crate::{Archive, Kind, Metadata, Result, Settings, layer};

/// Makes every checksum pass on this thread, so that mutated bytes reach the parsers.
pub fn ignore_checksums() {
    IGNORES_CHECKSUMS.set(true);
}

/// Creates an empty archive with a fixed hash seed, so that a finding can be replayed.
pub fn create(archive: &Archive) {
    publish(archive, &first_manifest());
}

/// Seals `unsealed` and, if that is a manifest, checks its round trip and makes it the newest.
pub fn install_manifest(archive: &Archive, unsealed: &[u8]) -> bool {
    let mut sealed = unsealed.to_vec();
    sealed.seal(0, 0);
    let Ok(manifest) = Manifest::decode(&sealed) else { return false };
    assert_eq!(
        Manifest::decode(&manifest.encode()),
        Ok(Manifest { version: VERSION, ..manifest.clone() })
    );
    publish(archive, &manifest);
    true
}

/// Makes `bytes` the only file of `archive`, as a part whose header is right.
pub fn install_part(archive: &Archive, bytes: &[u8]) {
    write_with_header(archive, file_id(FileKind::Part), bytes);
}

/// Makes `bytes` the only layer of `archive`, with `parts` under the names that it gives them.
pub fn install_layer(archive: &Archive, bytes: &[u8], parts: &[Vec<u8>]) -> Result<()> {
    let (context, id, len) =
        (ReadContext::for_checking(archive), file_id(FileKind::Layer), bytes.len() as u64);
    write_with_header(archive, id, bytes);
    let root = Root::read(&DataFile::open(&context, id, len)?)?;
    let (seed, mut reference) = (root.seed, root.reference(id, len));
    let table = Layer::open(&context, &reference)?.part_table()?;
    for line in &table {
        if let Some(part) = parts.get(line.order as usize) {
            write_with_header(archive, line.id, part);
        }
    }
    if reference.part_list().is_none() {
        layer::list_parts(&mut reference, &table);
    }
    publish(archive, &Manifest { seed, layers: vec![reference], ..first_manifest() });
    Ok(())
}

/// Reads `bytes` as the list of a layer that has just too many parts for a manifest to name.
pub fn read_part_list(archive: &Archive, bytes: &[u8]) -> Result<()> {
    let (id, part_count) = (file_id(FileKind::Layer), INLINE_PARTS as u32 + 1);
    let reference = LayerRef::new(id, 0, 0, part_count, 0);
    write(archive, &file_id(FileKind::PartList).path(), bytes);
    layer::listed_parts(&ReadContext::for_checking(archive), &reference).map(drop)
}

/// A small part with a trained dictionary, which a writer would make only for megabytes of files.
pub fn part_with_dictionary() -> Vec<u8> {
    let samples: Vec<_> = (0..200)
        .map(|n| format!(r#"{{"id": {n}, "square": {}, "kind": "sample"}}"#, n * n))
        .collect();
    let dictionary = zstd::dict::from_samples(&samples, 512).unwrap();
    let prepared = CDict::create(&dictionary, 3);
    let (mut bytes, mut scratch) = (part::header(file_id(FileKind::Part)), Vec::new());
    record::encode(RecordType::Dictionary, b"", None, Body::plain(&dictionary), &mut bytes);
    for (name, content) in [b"a", b"b"].into_iter().zip(&samples) {
        let size = content.len() as u64;
        let stored = codec::compress(content.as_bytes(), 3, Some(&prepared), &mut scratch).unwrap();
        let body = Body { codec: Codec::ZstdDictionary, stored, size };
        let metadata =
            Metadata { kind: Kind::File, mode: 0o644, size, mtime: Timestamp::default() };
        let tie = record::tie(file_id(FileKind::Part).salt(), bytes.len() as u64);
        record::encode(RecordType::File, name, Some(&metadata), body, &mut bytes);
        record::toggle_tie(&mut bytes, tie);
    }
    bytes
}

/// The path of the data file called `name`, if hpf could have written that name.
pub fn data_file_path(name: &str) -> Option<String> {
    FileId::from_name(name).map(FileId::path)
}

fn first_manifest() -> Manifest {
    Manifest { archive_id: 1, seed: 1, ..Manifest::first(Settings::default()).unwrap() }
}

fn file_id(kind: FileKind) -> FileId {
    FileId { kind, stamp: 1, writer: 1, sequence: 0 }
}

fn publish(archive: &Archive, manifest: &Manifest) {
    for copy in ManifestCopy::BOTH {
        write(archive, &copy.path(manifest.generation), &manifest.encode());
    }
}

fn write_with_header(archive: &Archive, id: FileId, bytes: &[u8]) {
    let rest = bytes.get(HEADER_LEN as usize..).unwrap_or_default();
    write(archive, &id.path(), &[&part::header(id), rest].concat());
}

fn write(archive: &Archive, path: &str, bytes: &[u8]) {
    archive.store().publish(path, bytes).unwrap();
}
