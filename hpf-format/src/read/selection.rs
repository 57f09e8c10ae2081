//! Which files a data set or a stream has, and how they group into samples.

use smallvec::SmallVec;

use super::Reader;
use super::tree::FileContent;
use crate::format::{Fields, NameBuffer, Put};
use crate::name::{self, escape};
use crate::{Cause, Error, Pattern, Result};

/// The [files](crate::Tree::files) that a [`Dataset`](crate::Dataset) or a
/// [`Stream`](crate::Stream) has. The default is all of them, one to an item.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Only the files at or below this name.
    pub prefix: Vec<u8>,
    /// Only the files that match this.
    pub pattern: Option<Pattern>,
    /// Make one item of the files that share a [key](name::split_sample), such as a picture and its
    /// label. Files that have no key are left out.
    pub samples: bool,
}

/// The files of one item, in name order.
pub(super) type Item<'n, 'a> = [(&'n [u8], FileContent<'a>)];

type Files<'a> = Vec<(NameBuffer, FileContent<'a>)>;

impl Selection {
    /// Gives `visit` each item until it returns `false`. They come in the order of their first
    /// names, starting at `from`, which is empty or such a name.
    #[inline]
    pub(super) fn for_each<'a>(
        &'a self,
        reader: &'a Reader,
        from: &[u8],
        mut visit: impl FnMut(&Item<'_, 'a>) -> Result<bool>,
    ) -> Result<()> {
        if self.samples {
            return self.for_each_sample(reader, from, &mut visit);
        }
        self.for_each_file(reader, from, |name, content| visit(&[(name, content)]))
    }

    #[inline]
    fn for_each_file<'a>(
        &'a self,
        reader: &'a Reader,
        from: &[u8],
        visit: impl FnMut(&[u8], FileContent<'a>) -> Result<bool>,
    ) -> Result<()> {
        reader.tree().for_each_file(&self.prefix, self.pattern.as_ref(), from, visit)
    }

    /// A sample's files are neighbours, unless a folder such as `1.frames` parts `1.cls` from `1.jpg`.
    fn for_each_sample<'a>(
        &'a self,
        reader: &'a Reader,
        from: &[u8],
        visit: &mut dyn FnMut(&Item<'_, 'a>) -> Result<bool>,
    ) -> Result<()> {
        let (mut files, mut previous) = (Files::new(), Vec::new());
        let mut give = |files: &mut Files<'a>| {
            let item: SmallVec<[_; 4]> = files.iter().map(|(name, it)| (&name[..], *it)).collect();
            let goes_on = item.is_empty() || check_extensions(&item).and_then(|()| visit(&item))?;
            drop(item);
            files.clear();
            Ok(goes_on)
        };
        self.for_each_file(reader, from, |name, content| {
            if let Some(stem) = files.first().and_then(|(first, _)| stem(first)) {
                match name.strip_prefix(stem) {
                    Some(rest) if !rest.contains(&b'/') => {
                        files.push((name.into(), content));
                        return Ok(true);
                    }
                    Some(_) => files = self.files_of(reader, stem)?,
                    None => {}
                }
                if !give(&mut files)? {
                    return Ok(false);
                }
            }
            if let Some(stem) = stem(name) {
                let is_first = !previous.starts_with(stem)
                    || self.files_of(reader, stem)?.first().is_some_and(|it| *it.0 == *name);
                files.extend(is_first.then(|| (name.into(), content)));
            }
            name.clone_into(&mut previous);
            Ok(true)
        })?;
        give(&mut files).map(drop)
    }

    /// The files of one sample, passing over the folders among them.
    fn files_of<'a>(&'a self, reader: &'a Reader, stem: &[u8]) -> Result<Files<'a>> {
        let (mut files, mut next) = (Files::new(), Some(stem.to_vec()));
        while let Some(from) = next.take() {
            self.for_each_file(reader, &from, |name, content| {
                let Some(rest) = name.strip_prefix(stem) else { return Ok(false) };
                match rest.iter().position(|&byte| byte == b'/') {
                    Some(slash) => next = Some(name::successor(&name[..stem.len() + slash])),
                    None => files.push((name.into(), content)),
                }
                Ok(next.is_none())
            })?;
        }
        Ok(files)
    }

    /// A selection that matches nothing is likely to be mistyped.
    pub(super) fn check_matches(&self, reader: &Reader) -> Result<()> {
        if self.prefix.is_empty() && self.pattern.is_none() && !self.samples {
            return Ok(());
        }
        let (mut has_file, mut has_item) = (false, false);
        self.for_each_file(reader, b"", |name, _| {
            (has_file, has_item) = (true, !self.samples || stem(name).is_some());
            Ok(!has_item)
        })?;
        if has_item {
            return Ok(());
        }
        if has_file {
            return Err(Error::invalid(
                reader.archive(),
                "none of these files is part of a sample",
            )
            .with_hint("a sample's files have extensions, as in `001.jpg` and `001.cls`"));
        }
        let pattern = self.pattern.as_ref().map(Pattern::to_string);
        let (archive, prefix) = (reader.archive().to_string(), self.prefix.clone());
        Err(Cause::NoMatch { archive, prefix, pattern }.into())
    }

    pub(super) fn is_of_every_folder(&self) -> bool {
        self.prefix.is_empty() && self.pattern.as_ref().is_none_or(|it| it.prefix().is_empty())
    }

    /// What an item is called, given the name of its first file.
    pub(super) fn name_of<'n>(&self, first: &'n [u8]) -> &'n [u8] {
        name::split_sample(first).filter(|_| self.samples).map_or(first, |(key, _)| key)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.put_bytes(&name::normalize(&self.prefix).unwrap_or_default());
        out.put_bytes(self.pattern.as_ref().map_or(b"", |pattern| pattern.text.as_bytes()));
        out.push(self.samples.into());
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let (prefix, pattern) = (fields.bytes()?.to_vec(), str::from_utf8(fields.bytes()?).ok()?);
        let pattern = pattern.parse().ok().filter(|_| !pattern.is_empty());
        Some(Self { prefix, pattern, samples: fields.u8()? == 1 })
    }
}

/// A sample's key with the dot after it, which all its names start with.
pub(super) fn stem(name: &[u8]) -> Option<&[u8]> {
    name::split_sample(name).map(|(key, _)| &name[..=key.len()])
}

/// Extensions are given out in lower case, so one file must not hide another that way.
fn check_extensions(item: &Item<'_, '_>) -> Result<()> {
    let key_len = stem(item[0].0).map_or(0, <[u8]>::len);
    if !item.iter().any(|(name, _)| name[key_len..].iter().any(u8::is_ascii_uppercase)) {
        return Ok(());
    }
    let mut names: Vec<_> = item.iter().map(|&(name, _)| name).collect();
    names.sort_by_cached_key(|name| name.to_ascii_lowercase());
    let clash = names.windows(2).find(|pair| pair[0].eq_ignore_ascii_case(pair[1]));
    clash.map_or(Ok(()), |pair| {
        let both = format_args!("{} and {}", escape(pair[0]), escape(pair[1]));
        Err(Error::invalid(both, "one sample has two extensions that differ only in case")
            .with_hint("rename one, or leave it out with a glob"))
    })
}
