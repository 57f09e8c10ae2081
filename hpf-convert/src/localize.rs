//! Chooses, among the builds of a file for several systems, the one for this system.
//!
//! A file or link called `_native_<os>_foo.so` is a *variant* of `foo.so` in the same folder.

use std::num::NonZero;
use std::path::Path;

use bstr::ByteSlice;
use hpf_format::name::{self, escape};
use hpf_format::{Cause, Renamed};
use hpf_format::{Error, ErrorKind, Event, Extract, Extracted, Kind, Reader, Result};

use crate::os_release;

const MARK: &[u8] = b"_native_";

/// Systems with variants in one folder. Each of them costs a lookup for every missing file.
const MAX_SYSTEMS: usize = 256;

/// Links followed in a row, as on Linux.
const MAX_LINKS: usize = 40;

/// Extracts an archive as one system should see it, or picks that system's build of one file.
///
/// ```
/// use hpf_convert::Localize;
/// use hpf_format::Reader;
///
/// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
/// # let mut writer = hpf_format::Writer::open(&archive)?;
/// writer.put("lib/_native_centos7_foo.so", b"for CentOS 7")?;
/// writer.put("lib/foo.so", b"for any other")?;
/// # writer.commit()?;
/// let reader = Reader::open(&archive)?;
/// let name = Localize::for_os("centos7")?.choose(&reader, "lib/foo.so")?;
/// assert_eq!(name, b"lib/_native_centos7_foo.so");
/// assert_eq!(Localize::for_os("debian12")?.choose(&reader, "lib/foo.so")?, b"lib/foo.so");
/// # Ok::<(), hpf_format::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Localize {
    os: String,
    /// Replace files and links that are in the way, rather than skip their entries.
    pub overwrite: bool,
    /// Leave everything to whoever extracts it, even if that is root.
    pub no_same_owner: bool,
    /// Go by owners' stored numbers, even where this machine has other numbers for their names.
    pub numeric_owner: bool,
    /// Leave out extended attributes.
    pub no_xattrs: bool,
    /// By default one for each core, up to 48.
    pub threads: Option<NonZero<usize>>,
}

impl Localize {
    /// For the system with this tag, such as `centos7`. Letter case does not matter in a tag.
    pub fn for_os(tag: &str) -> Result<Self> {
        if tag.is_empty() || !tag.chars().all(|it| it.is_ascii_alphanumeric() || ".-".contains(it))
        {
            let message = format!("`{}` is not the tag of a system", escape(tag.as_bytes()));
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("a tag has letters, digits, dots and dashes, as in `debian12`"));
        }
        Ok(Self {
            os: tag.to_ascii_lowercase(),
            overwrite: false,
            no_same_owner: false,
            numeric_owner: false,
            no_xattrs: false,
            threads: None,
        })
    }

    /// For this machine, whose tag is the `ID` and the major `VERSION_ID` in its `os-release`.
    pub fn for_this_machine() -> Result<Self> {
        os_release::tag().and_then(|tag| Self::for_os(&tag)).map_err(|cause| {
            Error::new(cause.kind(), format!("os-release does not tell the system: {cause}"))
                .with_hint("name it with --os, such as centos6")
        })
    }

    /// The system's tag, in lower case.
    pub fn os(&self) -> &str {
        &self.os
    }

    /// The entry that stands for `name` on this system: its variant, or else `name` itself.
    ///
    /// If there is neither, the error is an [`ErrorKind::NotFound`] with the tags on offer.
    pub fn choose(&self, reader: &Reader, name: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        let name = name::normalize(name.as_ref())?;
        let systems = systems_in(reader, name::split(&name).0)?;
        if let Some(own) = self.own_variant(reader, &name, &systems)? {
            return Ok(own);
        }
        if !reader.contains(&name)? {
            let offered = offered(reader, &name, &systems)?;
            if !offered.is_empty() {
                return Err(self.missing(&name, &offered));
            }
            return Err(Cause::NoEntry {
                archive: reader.archive().to_string(),
                name: name.into(),
            }
            .into());
        }
        Ok(name.into_owned())
    }

    /// Extracts into `folder` as [`Extract`] does, with this system's variants under their plain
    /// names, and without the files that they displace or the variants for other systems.
    ///
    /// A file that only other systems have is reported as [`Event::Skipped`], with their tags. A
    /// link to a variant beside it becomes a copy, since no variant keeps its name.
    pub fn run(
        &self,
        reader: &Reader,
        folder: impl AsRef<Path>,
        on_event: impl FnMut(Event<'_>),
    ) -> Result<Extracted> {
        let mut extract = Extract::default();
        (extract.overwrite, extract.threads) = (self.overwrite, self.threads);
        (extract.no_same_owner, extract.numeric_owner) = (self.no_same_owner, self.numeric_owner);
        extract.no_xattrs = self.no_xattrs;
        // Most folders have no variants, and then their files need no lookups.
        let mut last: Option<(Vec<u8>, Vec<Vec<u8>>)> = None;
        let rename = |name: &[u8], kind| {
            let parent = name::split(name).0;
            let known = match last.take() {
                Some(known) if known.0 == parent => known,
                _ => (parent.to_vec(), systems_in(reader, parent)?),
            };
            let systems = &last.insert(known).1;
            let Some(own_name) = self.rename(reader, name, systems)? else { return Ok(None) };
            let may_break = kind == Kind::Link && !systems.is_empty();
            let content_of = if may_break { stand_in(reader, name, &own_name)? } else { None };
            Ok(Some(Renamed { own_name, content_of }))
        };
        extract.run_renaming(reader, folder, rename, on_event)
    }

    /// The last component that the file or link `name` is extracted under, if it is extracted.
    fn rename(&self, reader: &Reader, name: &[u8], systems: &[Vec<u8>]) -> Result<Option<Vec<u8>>> {
        let (folder, own_name) = name::split(name);
        let Some((system, plain_name)) = parse(own_name) else {
            return Ok(self
                .own_variant(reader, name, systems)?
                .is_none()
                .then(|| own_name.to_vec()));
        };
        let plain = name::join(folder, plain_name);
        let chosen = self.own_variant(reader, &plain, systems)?;
        if chosen.as_deref() == Some(name) {
            if reader.tree().get(&plain)?.is_some_and(|node| node.kind() == Kind::Folder) {
                let message = format!(
                    "{}: a folder already has the name that this file would get",
                    escape(name)
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            return Ok(Some(plain_name.to_vec()));
        }
        if chosen.is_some() || has_file(reader, &plain)? {
            return Ok(None);
        }
        // Only the first of its variants reports a missing file.
        match offered(reader, &plain, systems)? {
            offered if offered.first().is_some_and(|first| first == system) => {
                Err(self.missing(&plain, &offered))
            }
            _ => Ok(None),
        }
    }

    /// This system's variant of `name`, where `systems` have variants in its folder.
    fn own_variant(
        &self,
        reader: &Reader,
        name: &[u8],
        systems: &[Vec<u8>],
    ) -> Result<Option<Vec<u8>>> {
        for system in systems.iter().filter(|it| it.eq_ignore_ascii_case(self.os.as_bytes())) {
            let own = variant(name, system);
            if has_file(reader, &own)? {
                return Ok(Some(own));
            }
        }
        Ok(None)
    }

    fn missing(&self, name: &[u8], offered: &[Vec<u8>]) -> Error {
        let (name, tags) = (escape(name), bstr::join(", ", offered));
        let message = format!("{name}: not built for {}, only for {}", self.os, escape(&tags));
        Error::new(ErrorKind::NotFound, message)
            .with_hint("add a build for this system or a plain one, or choose another with --os")
    }
}

/// The entry to extract in place of `link`, if that would lead nowhere once it is called `own_name`:
/// its target is a variant, or the plain file that it displaces.
fn stand_in(reader: &Reader, link: &[u8], own_name: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut reached = link.to_vec();
    for _ in 0..MAX_LINKS {
        let target = reader.read_link(&reached)?;
        let sibling = target.strip_prefix(b"./").unwrap_or(&target);
        let next = name::join(name::split(link).0, sibling);
        let is_gone = !sibling.contains(&b'/') && (parse(sibling).is_some() || sibling == own_name);
        if !is_gone || !has_file(reader, &next)? {
            return Ok((reached != link).then_some(reached));
        }
        if reader.metadata(&next)?.kind() != Kind::Link {
            return Ok(Some(next));
        }
        reached = next;
    }
    let message = format!("{}: a loop of links, or over {MAX_LINKS} in a row", escape(link));
    Err(Error::new(ErrorKind::InvalidInput, message))
}

/// The tag and the plain name in the last component of a variant's name.
fn parse(own_name: &[u8]) -> Option<(&[u8], &[u8])> {
    let (system, plain) = own_name.strip_prefix(MARK)?.split_once_str("_")?;
    (!system.is_empty() && !matches!(plain, b"" | b"." | b"..")).then_some((system, plain))
}

fn variant(name: &[u8], system: &[u8]) -> Vec<u8> {
    let (folder, own_name) = name::split(name);
    name::join(folder, &[MARK, system, b"_", own_name].concat())
}

fn has_file(reader: &Reader, name: &[u8]) -> Result<bool> {
    match reader.metadata(name) {
        Ok(metadata) => Ok(metadata.kind() != Kind::Folder),
        // The name of a variant may be longer than any can be.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

/// Those of `systems` that have a variant of `name`.
fn offered(reader: &Reader, name: &[u8], systems: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
    let mut offered = Vec::new();
    for system in systems {
        offered.extend(has_file(reader, &variant(name, system))?.then(|| system.clone()));
    }
    Ok(offered)
}

/// The tags of the variants directly in `folder`, found by skipping from each to the next.
fn systems_in(reader: &Reader, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (start, mut list, mut systems) =
        (name::join(folder, MARK), reader.list(folder)?, Vec::new());
    list.skip_to(&start)?;
    while let Some(entry) = list.next().transpose()?.filter(|it| it.name().starts_with(&start)) {
        let rest = &entry.name()[start.len()..];
        let Some(end) = rest.find_byteset(b"_/") else { continue };
        list.skip_to([&start[..], &rest[..end], &[rest[end] + 1]].concat())?;
        systems.extend((rest[end] == b'_').then(|| rest[..end].to_vec()));
        if systems.len() > MAX_SYSTEMS {
            let message =
                format!("{}/: it has variants for over {MAX_SYSTEMS} systems", escape(folder));
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("use `hpf extract`, which gives `_native_` no meaning"));
        }
    }
    Ok(systems)
}
