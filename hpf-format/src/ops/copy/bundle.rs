//! Writes one generation as one file.
//!
//! A bundle is for handing out, so it holds what a purge would leave and no more. The parts that
//! are clean go in as they are. The others, and the one layer, are first written to a temporary folder.

use std::collections::HashMap;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use super::file::{Item, Sink, read_layer, read_part};
use crate::format::bundle::{Excerpt, FIRST_READ, Header, TRAILER_LEN};
use crate::format::{FileId, HEADER_LEN, Manifest, NO_GENERATION, Totals};
use crate::io::{ReadContext, Uploads};
use crate::layer::{self, Layer};
use crate::name::escape_path;
use crate::ops::compact;
use crate::part::Part;
use crate::snapshot::Snapshot;
use crate::store::{Access, Audience, LocalStore, NewFile};
use crate::util::Pool;
use crate::write::{SourceLocation, StoredPath, privacy, resolve_existing_part};
use crate::{Archive, CompactOptions, Draft, Error, Event, Reader, Result, Source};

/// Dictionaries are copied into the header only if they are at most one part in this many of the file.
const MAX_EXCERPT_SHARE: u64 = 200;
/// The kernel can map a file as huge pages if it was written in aligned chunks of this length.
const CHUNK: usize = 2 << 20;

/// Writes one generation as one file, which [`Reader`] opens as it would an archive.
///
/// The file has no history, and no trace of what was removed or replaced.
///
/// ```
/// use hpf_format::{Bundle, Reader, Writer};
///
/// # let folder = tempfile::tempdir()?;
/// # let (archive, file) = (folder.path().join("a.hpf"), folder.path().join("a.bundle"));
/// let mut writer = Writer::open(&archive)?;
/// writer.put("a", b"1")?;
/// writer.commit()?;
///
/// Bundle::default().run(&Reader::open(&archive)?, &file, |_| {})?;
/// assert_eq!(*Reader::open(&file)?.get_bytes("a")?, *b"1");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Bundle {
    /// By default one for each core, up to 48.
    pub threads: Option<NonZero<usize>>,
}

impl Bundle {
    /// Writes the generation of `reader` to `file`, a path or a file in a store, and returns its size.
    ///
    /// A file that is there is replaced once the new one is whole. That is no more open than the archive.
    pub fn run(
        &self,
        reader: &Reader,
        file: impl Into<Source>,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<u64> {
        let (source, file) = (reader.snapshot(), file.into());
        let failed = |error| Error::io(&file, "write it", error);
        source.manifest.check_features(source.archive())?;
        let (mut out, folder) = match &file.0 {
            SourceLocation::Local(path) => create_local(path, source.archive())?,
            SourceLocation::Stored(stored) => {
                (create_stored(stored, source.archive())?, std::env::temp_dir())
            }
        };
        let scratch = tempfile::Builder::new()
            .prefix(".hpf-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&folder);
        let scratch = scratch
            .map_err(|error| Error::io(escape_path(&folder), "make a temporary folder", error))?;
        let mut uploads =
            Uploads::new(&source.archive().beside(LocalStore::new(scratch.path())), None)?;

        let contents = self.gather(source, &mut uploads, &mut on_event)?;
        let header = contents.header(&source.manifest)?.encode();
        let total = contents.len() + header.len() as u64 + TRAILER_LEN;
        let mut done = 0;
        let mut sink = |record: &[u8]| {
            source.archive().check_interrupt()?;
            done += record.len() as u64;
            if done % (1 << 20) < record.len() as u64 {
                on_event(Event::progress(done, total));
            }
            out.write_record(record).map_err(failed)
        };
        sink(&header)?;
        contents.write(&mut sink)?;
        sink(&header[header.len() - TRAILER_LEN as usize..])?;
        out.finish().map(|()| total).map_err(failed)
    }

    fn gather(
        &self,
        source: &Snapshot,
        uploads: &mut Uploads,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<Contents> {
        let options = CompactOptions { purge: true, ..CompactOptions::default() };
        let next = Manifest { generation: NO_GENERATION, ..source.manifest.clone() };
        let rewritten =
            compact::rewrite(source, &next, &options, &Pool::new(self.threads), uploads, on_event)?;
        let (layer, totals) = match rewritten {
            Some(compact::Rewritten { built, totals, .. }) => {
                let context = ReadContext::for_checking(uploads.archive());
                (Some(Arc::new(Layer::open(&context, &built.reference)?)), totals)
            }
            None => (source.layers.first().cloned(), source.manifest.totals),
        };
        let Some(layer) = layer else { return Ok(Contents::default()) };

        // Through the reader's own layers, which may hold small parts that the archive has let go.
        let mut owners = HashMap::<FileId, _>::new();
        for layer in &source.layers {
            owners.extend(
                layer.part_table()?.iter().zip(0..).map(|(info, it)| (info.id, (layer, it))),
            );
        }
        let open = |(info, number): (&crate::format::PartInfo, u32)| {
            let (owner, number) = owners.get(&info.id).copied().unwrap_or((&layer, number));
            owner.part(number).cloned()
        };
        let parts = layer.part_table()?.iter().zip(0..).map(open).collect::<Result<_>>()?;
        let list = Item::all_of(&layer)?.into_iter().find(|it| matches!(it, Item::PartList(..)));
        Ok(Contents { layer: Some(layer), list, parts, totals })
    }
}

/// The files of a bundle, in their order. A small layer thus comes with the first request.
#[derive(Default)]
struct Contents {
    layer: Option<Arc<Layer>>,
    list: Option<Item>,
    parts: Vec<Arc<Part>>,
    totals: Totals,
}

impl Contents {
    fn files(&self) -> impl Iterator<Item = (FileId, u64)> {
        let layer = self.layer.iter().map(|layer| (layer.file.id(), layer.file.len()));
        let parts = self.parts.iter().map(|part| (part.info.id, part.info.len));
        layer.chain(parts).chain(self.list.iter().map(|list| (list.id(), list.len())))
    }

    fn len(&self) -> u64 {
        self.files().map(|(_, len)| len).sum()
    }

    fn header(&self, source: &Manifest) -> Result<Header> {
        // It is an archive of its own, so that no sync takes it for a later state of its source.
        let manifest = Manifest {
            seed: source.seed,
            generation: source.generation,
            time: source.time,
            operation: source.operation,
            changes: source.changes,

            totals: self.totals,
            layers: self.layer.iter().map(|layer| layer.reference.clone()).collect(),
            ..Manifest::first(source.settings)?
        };
        let mut header = Header {
            manifest: manifest.encode(),
            files: self.files().collect(),
            excerpts: Vec::new(),
        };
        let Some(layer) = &self.layer else { return Ok(header) };

        let (len, tail_len) = (layer.file.len(), layer::tail_len(&layer.reference));
        if tail_len < len {
            let bytes = layer.file.read(len - tail_len..len, Access::Random)?.into();
            header.excerpts.push(Excerpt { places: vec![(0, len - tail_len)], bytes });
        }
        let taken = header.encode().len() as u64 + if tail_len < len { 0 } else { len };
        let mut room = FIRST_READ.saturating_sub(taken).min(self.len() / MAX_EXCERPT_SHARE);
        let mut numbers = HashMap::new();
        for (part, number) in self.parts.iter().zip(1..) {
            let Some(dictionary) = part.info.dictionary else { continue };
            let record = HEADER_LEN..part.info.records_start();
            let known = numbers.get(&dictionary.id).copied();
            // Each place takes a few bytes too.
            let cost = 16 + if known.is_some() { 0 } else { u64::from(dictionary.record_len) };
            let Some(left) = room.checked_sub(cost) else { continue };
            room = left;
            if known.is_none() {
                numbers.insert(dictionary.id, header.excerpts.len());
                let bytes = part.file.read(record, Access::Random)?.into();
                header.excerpts.push(Excerpt { places: Vec::new(), bytes });
            }
            header.excerpts[numbers[&dictionary.id]].places.push((number, HEADER_LEN));
        }
        Ok(header)
    }

    fn write(&self, sink: &mut Sink<'_>) -> Result<()> {
        let Some(layer) = &self.layer else { return Ok(()) };
        read_layer(layer, sink)?;
        self.parts.iter().try_for_each(|part| read_part(&part.file, sink))?;
        self.list.iter().try_for_each(|list| list.read(layer.file.context(), sink))
    }
}

fn inside_archive(file: impl std::fmt::Display) -> Error {
    Error::invalid(file, "it is inside the archive").with_hint("write to a file outside it")
}

fn create_stored(file: &StoredPath, archive: &Archive) -> Result<Box<dyn NewFile>> {
    if file.to_string().starts_with(&format!("{}/", archive.to_string().trim_end_matches('/'))) {
        return Err(inside_archive(file));
    }
    let audience = privacy::of_archive(archive, &Archive::new(file.store.clone()))?;
    let created = match file.stat() {
        Ok(None) => Err(io::ErrorKind::IsADirectory.into()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => file.store.replace(&file.path, &audience),
    };
    created.map_err(|error| Error::io(file, "write it", error))
}

/// Also returns the folder that it is in.
fn create_local(path: &Path, archive: &Archive) -> Result<(Box<dyn NewFile>, std::path::PathBuf)> {
    let failed = |error| Error::io(escape_path(path), "write it", error);
    let real = resolve_existing_part(&std::path::absolute(path).map_err(failed)?);
    if archive
        .store()
        .local_folder()
        .is_some_and(|own| real.starts_with(resolve_existing_part(own)))
    {
        return Err(inside_archive(escape_path(path)));
    }
    if path.as_os_str().as_bytes().ends_with(b"/") || real.metadata().is_ok_and(|it| !it.is_file())
    {
        return Err(Error::invalid(escape_path(path), "not a regular file")
            .with_hint("give the path of a file"));
    }
    let folder = real.parent().unwrap_or(&real);
    let audience: Audience = privacy::of_archive(archive, &Archive::from(folder))?;
    let create = || {
        let (folder, name) = (File::open(folder)?, real.file_name().unwrap_or_default());
        let mode = audience.limit(0o666, &folder.metadata()?.gid().to_string());
        let draft = Draft::new(folder.try_clone()?, name.as_bytes(), mode as u16)?;
        // Its group may be the writer's, and not the folder's.
        let made = draft.file().metadata()?;
        let mode = audience.limit(made.mode(), &made.gid().to_string());
        if mode != made.mode() {
            draft.file().set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(LocalFile { draft, folder, chunk: Vec::with_capacity(CHUNK) })
    };
    Ok((Box::new(create().map_err(failed)?), folder.into()))
}

struct LocalFile {
    draft: Draft<File>,
    folder: File,
    chunk: Vec<u8>,
}

impl NewFile for LocalFile {
    fn write_record(&mut self, record: &[u8]) -> io::Result<()> {
        self.chunk.extend_from_slice(record);
        let whole = self.chunk.len() / CHUNK * CHUNK;
        self.draft.file().write_all(self.chunk.drain(..whole).as_slice())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.draft.file().write_all(&self.chunk)?;
        self.draft.file().sync_all()?;
        self.draft.publish(true)?;
        self.folder.sync_all()
    }
}
