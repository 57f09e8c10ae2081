//! Shows the one file of a bundle as the folder of an archive, so that nothing above knows of it.
//!
//! Opening takes one request, and a second where the store does not tell a file's length.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::format::bundle::{FIRST_READ, Header, MAX_HEADER_LEN, TRAILER_LEN, VERSION};
use crate::format::{DATA_FOLDER, MANIFEST_FOLDER, Manifest, ManifestCopy};
use crate::store::{
    Access, Audience, Bytes, FileInfo, Listing, ReadOnly, ReadStore, Store, StoredFile,
};
use crate::{Cause, Corruption, Error, Result};

struct Bundle {
    store: Arc<dyn Store>,
    file: Box<dyn StoredFile>,
    /// Both are made at once, since the path may come to be another file's.
    random: Option<Bytes>,
    sequential: Option<Bytes>,
    /// What the first request gave.
    start: Vec<u8>,
    header: Header,
    manifest_paths: [String; 2],
    /// The number and the place of each data file, by its path.
    files: HashMap<String, (u64, Range<u64>)>,
}

/// Opens the bundle that is the store's own path.
pub(super) fn open(store: Arc<dyn Store>) -> Result<impl Store> {
    let archive = store.location();
    let broken = |source| Error::from(Cause::BrokenBundle { archive: archive.clone(), source });
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Cause::NoArchive { archive: archive.clone() }.into(),
        io::ErrorKind::NotADirectory => not_a_bundle(&archive),
        io::ErrorKind::UnexpectedEof => broken("is cut short".into()),
        _ => Error::io(&archive, "read it", error).fatal(),
    };

    let mut start = store.read("", FIRST_READ).map_err(failed)?;
    let (version, header_len) = Header::peek(&start).ok_or_else(|| not_a_bundle(&archive))?;
    if version > VERSION {
        return Err(Cause::NewerFormat { archive, found: version, supported: VERSION }.into());
    }
    let file = store.open("").map_err(failed)?;
    if (start.len() as u64 + 1..=MAX_HEADER_LEN).contains(&header_len) {
        start.extend(file.read(start.len() as u64..header_len).map_err(failed)?);
    }
    let damaged = || broken("has a damaged header".into());
    let sealed = start.get(..header_len as usize).ok_or_else(damaged)?;
    let header = Header::decode(sealed).ok_or_else(damaged)?;

    let (mut files, mut end) = (HashMap::new(), header_len);
    for ((id, len), number) in header.files.iter().zip(0..) {
        files.insert(id.path(), (number, end..end + len));
        end += len;
    }
    let (random, expected) = (file.mapped(Access::Random), end + TRAILER_LEN);
    let found = random.as_ref().map(|bytes| bytes.len() as u64).or(file.known_len());
    if let Some(found) = found.filter(|&found| found != expected) {
        return Err(broken(Corruption::WrongLength { found, expected }));
    }
    if file.known_len().is_none() && !sealed.ends_with(&file.read(end..expected).map_err(failed)?) {
        return Err(broken("does not end as its header says".into()));
    }
    // A manifest that cannot be used is for its reader to explain.
    let generation = Manifest::decode(&header.manifest).map_or(0, |it| it.generation);
    let manifest_paths = ManifestCopy::BOTH.map(|copy| copy.path(generation));
    let sequential = file.mapped(Access::Sequential);
    let bundle = Bundle { store, file, random, sequential, start, header, manifest_paths, files };
    Ok(ReadOnly(BundleStore(Arc::new(bundle))))
}

fn not_a_bundle(archive: &str) -> Error {
    Cause::NotAnArchive { archive: archive.into(), is_folder: false }.into()
}

struct BundleStore(Arc<Bundle>);

impl BundleStore {
    fn member(&self, path: &str) -> io::Result<Member> {
        let (number, place) = self.0.files.get(path).cloned().ok_or(io::ErrorKind::NotFound)?;
        Ok(Member { bundle: self.0.clone(), number, place })
    }
}

impl ReadStore for BundleStore {
    fn location(&self) -> String {
        self.0.store.location()
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>> {
        Ok(Box::new(self.member(path)?))
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        if self.0.manifest_paths.iter().any(|known| known == path) {
            return Ok(self.0.header.manifest.iter().copied().take(limit as usize).collect());
        }
        let member = self.member(path)?;
        member.read(0..limit.min(member.place.end - member.place.start))
    }

    fn list(&self, folder: &str) -> io::Result<Listing<'_>> {
        const TIME: SystemTime = UNIX_EPOCH;
        let Bundle { header, manifest_paths, .. } = &*self.0;
        let files: Vec<(String, u64)> = match folder {
            "" => [DATA_FOLDER, MANIFEST_FOLDER].map(|name| (format!("{name}/"), 0)).into(),
            DATA_FOLDER => header.files.iter().map(|(id, len)| (id.name(), *len)).collect(),
            _ => (manifest_paths.iter())
                .filter_map(|path| path.strip_prefix(folder)?.strip_prefix('/'))
                .map(|name| (name.into(), header.manifest.len() as u64))
                .collect(),
        };
        Ok(Box::new(files.into_iter().map(|(name, len)| Ok(FileInfo::new(name, len, TIME)))))
    }

    fn concurrency(&self) -> usize {
        self.0.store.concurrency()
    }

    fn readers(&self) -> io::Result<Option<Audience>> {
        self.0.store.readers()
    }
}

/// One of the archive's files.
struct Member {
    bundle: Arc<Bundle>,
    number: u64,
    place: Range<u64>,
}

impl Member {
    fn in_bundle(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let Range { start, end } = self.place;
        (range.start <= range.end && range.end <= end - start)
            .then(|| start + range.start..start + range.end)
    }
}

impl StoredFile for Member {
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let range = self.in_bundle(&range).ok_or(io::ErrorKind::UnexpectedEof)?;
        // It was whole when it was opened, so neither is damage to this one member.
        self.bundle.file.read(range).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => {
                io::Error::other("the bundle was changed or deleted while it was being read")
            }
            _ => error,
        })
    }

    fn preloaded(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let Bundle { start, header, .. } = &*self.bundle;
        let place = self.in_bundle(&range)?;
        let excerpt = || header.excerpts.iter().find_map(|it| it.get(self.number, &range));
        start.get(place.start as usize..place.end as usize).or_else(excerpt).map(Vec::from)
    }

    fn block_end(&self, offset: u64) -> Option<u64> {
        let end = self.bundle.file.block_end(self.place.start.checked_add(offset)?)?;
        end.checked_sub(self.place.start)
    }

    fn mapped(&self, access: Access) -> Option<Bytes> {
        let Bundle { random, sequential, .. } = &*self.bundle;
        let whole = if access == Access::Random { random } else { sequential }.as_ref()?;
        Some(whole.slice_ref(whole.get(self.place.start as usize..self.place.end as usize)?))
    }

    fn will_need(&self, range: Range<u64>) {
        let start = self.place.start;
        self.bundle.file.will_need(start + range.start..start + range.end);
    }
}
