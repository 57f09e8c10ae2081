//! What the integration tests share: quick ways to build archives, and to reach their files.

pub mod files;
pub mod repair;
pub mod specimen;
pub mod state;
pub mod streams;
pub mod unmapped;

use std::num::NonZero;

use hpf_format::store::{LocalStore, MemoryStore};
use hpf_format::{
    Archive, Commit, CompactOptions, Compaction, Damage, ErrorKind, Event, Reader, Result,
    VerifyOptions, Writer, WriterOptions,
};
use unmapped::Unmapped;

pub const MIB: usize = 1 << 20;

/// Starting threads would take most of the time of a job on a tiny archive.
pub const ONE_THREAD: Option<NonZero<usize>> = NonZero::new(1);

pub fn new_archive() -> (Archive, MemoryStore) {
    let store = MemoryStore::new();
    (Archive::new(store.clone()), store)
}

pub fn writer_with(archive: &Archive, set: impl FnOnce(&mut WriterOptions)) -> Writer {
    let mut options = WriterOptions::default();
    options.threads = ONE_THREAD;
    set(&mut options);
    Writer::open_with(archive, &options).unwrap()
}

pub fn writer(archive: &Archive) -> Writer {
    writer_with(archive, |_| {})
}

pub fn put(archive: &Archive, name: &str, bytes: impl AsRef<[u8]>) -> Commit {
    let mut writer = writer(archive);
    writer.put(name, bytes).unwrap();
    writer.commit().unwrap()
}

pub fn remove(archive: &Archive, name: &str) -> Commit {
    let mut writer = writer(archive);
    writer.remove(name).unwrap();
    writer.commit().unwrap()
}

/// The size of all the files of an archive but its manifests.
pub fn data_len(store: &MemoryStore) -> usize {
    files::read_all(store)
        .iter()
        .filter(|(path, _)| path.starts_with("data/"))
        .map(|(_, it)| it.len())
        .sum()
}

/// A copy of a golden archive that the first release wrote.
pub fn in_format_1(name: &str) -> (Archive, MemoryStore) {
    let path = format!("{}/../spec/golden/v1/{name}.hpf", env!("CARGO_MANIFEST_DIR"));
    let store = files::store_of(&files::read_all(&LocalStore::new(path)));
    (Archive::new(store.clone()), store)
}

pub fn compact(archive: &Archive) -> Compaction {
    archive.compact(&CompactOptions::default(), |_| {}).unwrap()
}

pub fn purge(archive: &Archive) -> Result<Compaction> {
    let mut options = CompactOptions::default();
    options.purge = true;
    archive.compact(&options, |_| {})
}

/// All that `verify` reports, once it is seen to agree with the totals.
pub fn verify(archive: &Archive) -> Vec<Damage> {
    let (mut options, mut found) = (VerifyOptions::default(), Vec::new());
    options.threads = ONE_THREAD;
    let collect = |event: Event<'_>| {
        if let Event::Damage(damage) = event {
            found.push(damage.clone());
        }
    };
    let totals = archive.verify(&options, collect).unwrap();
    let files = found.iter().filter(|damage| matches!(damage, Damage::File { .. })).count() as u64;
    assert_eq!((totals.damaged_files, totals.damaged_entries), (files, found.len() as u64 - files));
    found
}

/// Checks that the present version of `name` is damage, and stays so when its layer is merged.
pub fn assert_is_never_folded_in(store: &MemoryStore, name: &str) {
    let archives = [Archive::new(store.clone()), Archive::new(Unmapped::new(store.clone()))];
    let check = || {
        for archive in &archives {
            let get = |reader: &Reader| reader.get_bytes(name).map(drop);
            // Only the first of these fetches the part whole.
            for reader in [Reader::open(archive), Reader::open_briefly(archive)] {
                assert_eq!(get(&reader.unwrap()).unwrap_err().kind(), ErrorKind::Damaged);
            }
            let lines: Vec<_> = verify(archive).iter().map(Damage::to_string).collect();
            assert!(lines.contains(&format!("damaged entry: {name}")), "{lines:?}");
        }
    };
    check();
    let mut writer = writer_with(&archives[1], |options| options.part_size = Some(1 << 30));
    (0..200).for_each(|number| writer.put(format!("later/{number}"), "bytes").unwrap());
    let warnings = writer.commit().unwrap().warnings;
    assert!(matches!(&warnings[..], [only] if only.kind() == ErrorKind::Damaged), "{warnings:?}");
    check();
    let compaction = archives[1].compact(&CompactOptions::default(), |_| {});
    assert_eq!(compaction.unwrap_err().kind(), ErrorKind::Damaged);
}

/// Bytes that do not compress, so that they can be found again in a part.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// One of a family of texts with much in common, on which a dictionary pays.
pub fn form_letter(number: u64) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(number);
    let phrase = |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..40).map(move |_| rng.lowercase() as u8)
    };
    let mut text = Vec::new();
    for _ in 0..40 {
        text.extend(phrase(rng.u64(..100)));
        text.extend((0..24).map(|_| rng.alphanumeric() as u8));
    }
    text
}

/// Enough form letters for a dictionary, and for several parts of 1 MiB that share it.
pub const LETTERS: u64 = 3000;

pub fn letter_name(number: u64) -> String {
    format!("letters/{number:04}")
}

pub fn position(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    bstr::ByteSlice::find(haystack, needle)
}
