//! Writes an archive's entries as a tar.
//!
//! Members are in byte order of their names in the tar, where a folder's ends in a slash. That puts
//! a folder right before its contents, which tar needs in order to restore its mode and time.

use std::io::{self, BufRead, Read, Write};

use hpf_format::name::{self, escape};
use hpf_format::store::Audience;
use hpf_format::{EntryReader, Error, ErrorKind, Event, Kind, Node, Pattern, Reader, Result, Tree};

use crate::hard_links::FirstNames;
use crate::tar::write::{Heading, TarWriter};

/// The set-user-id and set-group-id bits.
const SET_ID: u32 = 0o6000;

/// Writes a POSIX tar that keeps every name, link, hard link, permission, time, owner and extended
/// attribute exactly.
///
/// The same entries always give the same bytes. An entry that has no owner goes to user and group 0,
/// so such a file loses its set-user-id and set-group-id bits, with which it would run as root.
///
/// ```
/// use hpf_convert::Export;
/// use hpf_format::Reader;
///
/// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
/// # let mut writer = hpf_format::Writer::open(&archive)?;
/// # writer.put("docs/a.txt", b"hello")?;
/// # writer.commit()?;
/// let mut tar = Vec::new();
/// Export::default().run(&Reader::open(&archive)?, &mut tar, |_| {})?;
/// assert!(tar.starts_with(b"docs/a.txt"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Export {
    /// The entries to write, each with all below it and under its full name. None means all.
    ///
    /// The folders above them are written too, so that tar makes those with their stored modes.
    pub paths: Vec<Vec<u8>>,
    /// If there are any, write only what one of these matches, and what is in a folder that does.
    pub patterns: Vec<Pattern>,
    /// Leave out extended attributes.
    pub no_xattrs: bool,
}

/// What an export wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exported {
    /// Files and links.
    pub entries: u64,
    /// The sizes of the files among them.
    pub bytes: u64,
    /// Who may read all of the members, by their modes. The tar should be no more open than that.
    pub audience: Audience,
}

impl Export {
    /// Writes the tar to `out`, which should be buffered.
    ///
    /// A damaged entry is reported as [`Event::Skipped`], unless part of it is written already. That
    /// or any other error leaves the tar without its end. An error is either that of `out`, or
    /// holds an [`Error`].
    pub fn run(
        &self,
        reader: &Reader,
        out: impl Write,
        mut on_event: impl FnMut(Event<'_>),
    ) -> io::Result<Exported> {
        let tree = reader.tree();
        let total = tree.size_of_selection(&self.paths, &self.patterns)?;
        let nodes = tree.select(&self.paths, &self.patterns)?;
        let (mut tar, mut exported) = (TarWriter::new(out), Exported::default());
        let mut first_names = FirstNames::new(reader.archive());
        for node in tree.prefetch(nodes, |node| node.kind() != Kind::Folder) {
            let node = node?;
            let Some(metadata) = node.metadata() else { continue };
            let first_name = first_names.get(&node)?;
            let is_hard_link = first_name.is_some();
            let mut content = match open(tree, &node, is_hard_link) {
                Err(reason) if reason.kind() == ErrorKind::Damaged => {
                    on_event(Event::Skipped(reason));
                    continue;
                }
                content => content?,
            };
            let mut target = first_name.unwrap_or_default();
            if let Some(mut link) = content.take_if(|_| node.kind() == Kind::Link) {
                link.read_to_end(&mut target)?;
            }
            let attributes = node.attributes();
            let keeps_set_id = node.kind() == Kind::Folder || attributes.owner().is_some();
            let mode = metadata.mode() & if keeps_set_id { !0 } else { !SET_ID };
            exported.audience.narrow(&Audience::of_entry(metadata));
            let (name, kind, modified) = (node.name(), node.kind(), metadata.modified());
            let mut size = if kind == Kind::File { metadata.size() } else { 0 };
            if is_hard_link {
                exported.bytes += std::mem::take(&mut size);
            } else {
                first_names.insert(&node)?;
            }
            tar.start(&Heading {
                name,
                kind,
                mode,
                modified,
                size,
                target: &target,
                is_hard_link,
                attributes,
                with_xattrs: !self.no_xattrs && !is_hard_link,
            })?;
            while let Some(file) = &mut content
                && let piece @ [_, ..] = file.fill_buf()?
            {
                tar.content(piece)?;
                let len = piece.len();
                file.consume(len);
                exported.bytes += len as u64;
                on_event(Event::progress(exported.bytes, total));
            }
            exported.entries += u64::from(kind != Kind::Folder);
        }
        tar.finish()?;
        Ok(exported)
    }
}

fn open(tree: Tree<'_>, node: &Node, is_hard_link: bool) -> Result<Option<EntryReader>> {
    if !name::is_valid(node.name()) {
        return Err(Error::new(
            ErrorKind::Damaged,
            format!("{}: not a valid name", escape(node.name())),
        ));
    }
    (node.kind() != Kind::Folder && !is_hard_link).then(|| tree.open(node)).transpose()
}
