//! An archive's names as folders.

use super::{EntryReader, Reader, Walk};
use crate::format::Row;
use crate::layer::Location;
use crate::name::{self, components};
use crate::snapshot::{EntryCursor, FileRecord, Found, Snapshot, Span, reading};
use crate::util::Cursor;
use crate::{Error, Kind, Metadata, Node, Pattern, Result};

/// One generation as a file system would show it; see [`Reader::tree`].
///
/// A folder exists if anything is below it, with or without an entry of its own. Listing one reads
/// only its own part of the catalog, however much lies deeper.
///
/// ```
/// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
/// let mut writer = hpf_format::Writer::open(&archive)?;
/// writer.put("cats/2026/tom.jpg", b"...")?;
/// writer.put("cats/list.txt", b"tom")?;
/// writer.commit()?;
///
/// let reader = hpf_format::Reader::open(&archive)?;
/// let children = reader.tree().children("cats", "")?.collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(children[0].name(), b"cats/2026");
/// assert_eq!(std::io::read_to_string(reader.tree().open(&children[1])?)?, "tom");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Tree<'a>(pub(super) &'a Reader);

/// Where the content of a file is, or that of the file which a link leads to.
#[derive(Clone, Copy)]
pub(super) struct FileContent<'a> {
    pub(super) location: Location<'a>,
    pub(super) size: u64,
    /// Whether the record has the file's own name.
    pub(super) is_own: bool,
}

impl<'a> FileContent<'a> {
    /// `None` for a link.
    #[inline]
    fn of_file(row: &Row, location: Option<Location<'a>>) -> Option<Self> {
        let size = row.metadata.filter(|it| it.kind == Kind::File)?.size;
        Some(Self { location: location?, size, is_own: !row.is_reference })
    }
}

impl<'a> Tree<'a> {
    /// What is at `path`, without following links. A folder wins over a file of the same name.
    pub fn get(self, path: impl AsRef<[u8]>) -> Result<Option<Node>> {
        match name::normalize(path.as_ref()) {
            Ok(path) if path.is_empty() => Ok(Some(Node::default())),
            Ok(path) => {
                let mut nodes =
                    Self::walk_of(EntryCursor::new(self.snapshot(), &path)?, &path, Some(0))
                        .finding_shadowed();
                nodes.find(|node| !node.as_ref().is_ok_and(Node::is_shadowed)).transpose()
            }
            // No entry can have that name.
            Err(_) => Ok(None),
        }
    }

    /// The file that `path` leads to, following links, as a get would find it.
    pub fn resolve(self, path: impl AsRef<[u8]>) -> Result<Option<Metadata>> {
        let Ok(path) = name::normalize(path.as_ref()) else { return Ok(None) };
        let found = self.snapshot().entry(&path)?;
        self.snapshot()
            .follow_links(&path, found)
            .and_then(|it| it.metadata())
            .or_else(Error::unless_missing)
    }

    /// What is directly in `folder`, in the order of the names with a slash at the end of each.
    ///
    /// For the next page, pass the last component of the last name as `after`; `""` starts afresh.
    pub fn children(self, folder: impl AsRef<[u8]>, after: impl AsRef<[u8]>) -> Result<Walk> {
        let (folder, after) = (name::normalize(folder.as_ref())?, after.as_ref());
        let from = if after.is_empty() { Vec::new() } else { name::successor(after) };
        // `a` comes after `a.txt` here, though its entry does not.
        let prefixes = (1..after.len()).filter(|&end| after[end] < b'/');
        let prefixes = prefixes.map(|end| Span::exact(&name::join(&folder, &after[..end])));
        let spans = prefixes.chain([Span::below(&folder, &from)]).collect();
        let entries = EntryCursor::over(self.snapshot(), spans, b"")?;
        Ok(Walk::new(entries, &folder, Some(0)).finding_shadowed())
    }

    /// `path` and all below it, down to `depth` levels if given. A folder comes right before what is
    /// in it, so the order is that of the names, with a slash at the end of each folder's.
    ///
    /// It is an error if there is nothing at `path`.
    pub fn walk(self, path: impl AsRef<[u8]>, depth: Option<usize>) -> Result<Walk> {
        self.walk_matching(path, depth, &[])
    }

    /// The nodes of a [`walk`](Self::walk) that match any of `patterns`, or all if there are none.
    ///
    /// A pattern such as `train/cat*` reads only the names that start with `train/cat`.
    pub fn walk_matching(
        self,
        path: impl AsRef<[u8]>,
        depth: Option<usize>,
        patterns: &[Pattern],
    ) -> Result<Walk> {
        let path = name::normalize(path.as_ref())?;
        let mut entries = self.existing(&path)?;
        if !patterns.is_empty() {
            let spans = patterns.iter().flat_map(|pattern| Span::matching(&path, pattern));
            entries = EntryCursor::over(self.snapshot(), spans.collect(), b"")?;
        }
        Ok(Self::walk_of(entries, &path, depth).matching(patterns))
    }

    /// One [`walk`](Self::walk) over all of `paths`, which may overlap, and the folders above them.
    /// No paths means everything.
    pub fn walk_all(self, paths: &[impl AsRef<[u8]>]) -> Result<Walk> {
        let mut spans = Vec::from_iter(paths.is_empty().then(|| Span::below(b"", b"")));
        for path in paths {
            let path = name::normalize(path.as_ref())?;
            self.existing(&path)?;
            spans.extend(name::ancestors(&path).map(Span::folder).chain(Span::subtree(&path)));
        }
        Ok(Self::walk_of(EntryCursor::over(self.snapshot(), spans, b"")?, b"", None))
    }

    /// The sizes of the files that [`walk_all`](Self::walk_all) gives, added up.
    pub fn size_of(self, paths: &[impl AsRef<[u8]>]) -> Result<u64> {
        if paths.is_empty() {
            return Ok(self.snapshot().manifest.totals.bytes);
        }
        self.walk_all(paths)?
            .try_fold(0, |sum, node| Ok(node?.row.totals().bytes.saturating_add(sum)))
    }

    /// What a get can answer at or below `prefix`: files, and links that lead to one. They come in
    /// byte order, starting at `from`, and match `pattern` if there is one.
    pub fn files(
        self,
        prefix: &[u8],
        pattern: Option<&'a Pattern>,
        from: &[u8],
    ) -> Result<impl Iterator<Item = Result<Node>> + use<'a>> {
        let files = self.locate(self.entries_matching(prefix, pattern, from)?, pattern);
        Ok(files.map(|file| file.map(|(node, _)| node)))
    }

    /// Gives `visit` the [`files`](Self::files) and the places of their content, until it returns `false`.
    pub(super) fn for_each_file(
        self,
        prefix: &[u8],
        pattern: Option<&'a Pattern>,
        from: &[u8],
        mut visit: impl FnMut(&[u8], FileContent<'a>) -> Result<bool>,
    ) -> Result<()> {
        let mut entries = self.entries_matching(prefix, pattern, from)?;
        // Making nodes takes a third of the time, and only links need them.
        while let Some((layer, name, row)) = entries.entry() {
            if is_wanted(name, row, pattern) {
                let location = Location::of(&self.snapshot().layers[layer], row);
                let Some(content) = FileContent::of_file(row, location) else { break };
                if !visit(name, content)? {
                    return Ok(());
                }
            }
            entries.advance()?;
        }
        for file in self.locate(entries, pattern) {
            let (node, content) = file?;
            if !visit(&node.name, content)? {
                break;
            }
        }
        Ok(())
    }

    fn entries_matching(
        self,
        prefix: &[u8],
        pattern: Option<&Pattern>,
        from: &[u8],
    ) -> Result<EntryCursor> {
        let prefix = name::normalize(prefix)?;
        let spans = match pattern {
            Some(pattern) => Span::matching(&prefix, pattern).collect(),
            None => Span::subtree(&prefix).into(),
        };
        EntryCursor::over(self.snapshot(), spans, from)
    }

    fn locate(
        self,
        entries: EntryCursor,
        pattern: Option<&'a Pattern>,
    ) -> impl Iterator<Item = Result<(Node, FileContent<'a>)>> + use<'a> {
        let nodes = entries.into_nodes().filter(move |node| {
            node.as_ref().map_or(true, |node| is_wanted(&node.name, &node.row, pattern))
        });
        let locate = move |node: Node| {
            let content = match node.kind() {
                Kind::Link => {
                    let Some(file) = self.target_of(&node)? else { return Ok(None) };
                    let size = file.metadata()?.map_or(0, |it| it.size);
                    file.location().map(|location| FileContent { location, size, is_own: false })
                }
                _ => FileContent::of_file(&node.row, self.snapshot().location_of(&node)),
            };
            Ok(content.map(|content| (node, content)))
        };
        self.prefetch_links(nodes).filter_map(move |node| node.and_then(locate).transpose())
    }

    /// How many [`files`](Self::files) there are in all. With links among them, this follows each.
    pub fn count_files(self) -> Result<u64> {
        if self.snapshot().manifest.totals.links == 0 {
            return Ok(self.0.len());
        }
        self.files(b"", None, b"")?.try_fold(0, |count, file| file.map(|_| count + 1))
    }

    /// Pairs each node with its metadata, which for a link is that of the file that it leads to.
    /// Links that lead to no file are left out.
    pub fn resolve_links<I: Iterator<Item = Result<Node>>>(
        self,
        nodes: I,
    ) -> impl Iterator<Item = Result<(Node, Option<Metadata>)>> + use<'a, I> {
        let resolve = move |node: Node| match node.row.metadata {
            Some(link) if link.kind == Kind::Link => {
                self.target_of(&node)?.map(|file| Ok((node, file.metadata()?))).transpose()
            }
            metadata => Ok(Some((node, metadata))),
        };
        self.prefetch_links(nodes).filter_map(move |node| node.and_then(resolve).transpose())
    }

    /// A file's bytes, or a link's target. This needs no lookup, since a node knows where it lies.
    pub fn open(self, node: &Node) -> Result<EntryReader> {
        let (name, metadata) = (node.name(), node.row.metadata);
        if let Some(metadata) = metadata.filter(|metadata| metadata.kind != Kind::File) {
            return Ok(EntryReader::of_bytes(metadata, self.snapshot().target_of(node)?.into()));
        }
        let record = self.snapshot().record_of(node)?;
        EntryReader::new(&FileRecord { name, record, metadata }).map_err(reading(name))
    }

    /// Whether `node` is an entry of this very generation, as [`open`](Self::open) requires.
    pub fn holds(self, node: &Node) -> bool {
        node.metadata().is_some() && self.snapshot().layer_of(node).is_ok()
    }

    /// Passes `nodes` on, having fetched in batches those that are `wanted`. On a remote store,
    /// [opening](Self::open) each as it comes then takes no request of its own.
    pub fn prefetch(
        self,
        nodes: impl Iterator<Item = Result<Node>>,
        wanted: impl Fn(&Node) -> bool,
    ) -> impl Iterator<Item = Result<Node>> {
        self.snapshot().prefetch_nodes(nodes, wanted, false)
    }

    fn prefetch_links<I: Iterator<Item = Result<Node>>>(
        self,
        nodes: I,
    ) -> impl Iterator<Item = Result<Node>> + use<'a, I> {
        self.snapshot().prefetch_nodes(nodes, |node| node.kind() == Kind::Link, true)
    }

    fn target_of(self, link: &Node) -> Result<Option<Found<'a>>> {
        let found = Found::Row(self.snapshot().layer_of(link)?, link.row.clone());
        self.snapshot()
            .follow_links(&link.name, Some(found))
            .map(Some)
            .or_else(Error::unless_missing)
    }

    fn existing(self, path: &[u8]) -> Result<EntryCursor> {
        let entries = EntryCursor::new(self.snapshot(), path)?;
        if entries.entry().is_none() && !path.is_empty() {
            return Err(self.snapshot().no_entry(path));
        }
        Ok(entries)
    }

    fn walk_of(entries: EntryCursor, path: &[u8], depth: Option<usize>) -> Walk {
        let limit = depth.map(|depth| depth.saturating_add(components(path).count()));
        Walk::new(entries, name::split(path).0, limit)
    }

    fn snapshot(self) -> &'a Snapshot {
        self.0.snapshot()
    }
}

#[inline]
fn is_wanted(name: &[u8], row: &Row, pattern: Option<&Pattern>) -> bool {
    row.is_counted() && pattern.is_none_or(|pattern| pattern.matches(name, false))
}
