//! The rules for entry names.
//!
//! A name is up to 4,096 bytes, `/`-separated and compared exactly. Every call that takes a name
//! first applies [`normalize`].

use std::borrow::Cow;

use bstr::ByteSlice;

pub use crate::error::escape;
pub(crate) use crate::error::escape_path;
use crate::format::MAX_NAME_LEN;
use crate::{Error, Result};

/// Drops empty and `.` components, and refuses `..`, NUL and names past the limit.
///
/// The result is empty for the root of the archive.
///
/// ```
/// use hpf_format::name::normalize;
///
/// assert_eq!(&*normalize(b"./photos//cat.png")?, b"photos/cat.png");
/// assert!(normalize(b"../secret").is_err());
/// # Ok::<(), hpf_format::Error>(())
/// ```
pub fn normalize(name: &[u8]) -> Result<Cow<'_, [u8]>> {
    if is_plainly_normal(name) {
        return Ok(Cow::Borrowed(name));
    }
    if name.contains(&0) {
        return Err(Error::invalid(escape(name), "a name cannot hold a NUL byte"));
    }
    if components(name).any(|component| component == b"..") {
        return Err(Error::invalid(escape(name), "a name cannot contain `..`")
            .with_hint("give the name from the root of the archive"));
    }
    let normal = bstr::join("/", components(name));
    if normal.len() > MAX_NAME_LEN {
        let reason =
            format!("the name is {} bytes long, and the limit is {MAX_NAME_LEN}", normal.len());
        return Err(Error::invalid(format_args!("{}...", escape(&normal[..60])), reason)
            .with_hint("shorten the name or its folders"));
    }
    Ok(Cow::Owned(normal))
}

/// [`normalize`], for a name that an entry is to have.
pub(crate) fn for_entry(name: &[u8]) -> Result<Cow<'_, [u8]>> {
    let normal = normalize(name)?;
    if normal.is_empty() {
        return Err(Error::invalid(format_args!("`{}`", escape(name)), "an entry needs a name"));
    }
    Ok(normal)
}

/// Whether an entry may have just this name. An archive from elsewhere can hold others.
pub fn is_valid(name: &[u8]) -> bool {
    for_entry(name).is_ok_and(|normal| *normal == *name)
}

/// A quick test that passes nearly all real names. It has no early exit, so it vectorises.
#[allow(clippy::needless_bitwise_bool)]
fn is_plainly_normal(name: &[u8]) -> bool {
    let (Some(&first), Some(&last)) = (name.first(), name.last()) else { return true };
    let suspect = name.iter().zip(&name[1..]).fold(false, |suspect, (&byte, &next)| {
        suspect | (next == 0) | ((byte == b'/') & (next | 1 == b'/'))
    });
    !suspect && !matches!(first, 0 | b'.' | b'/') && last != b'/' && name.len() <= MAX_NAME_LEN
}

/// The components that mean something: all but the empty ones and `.`.
pub(crate) fn components(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    name.split(|&byte| byte == b'/').filter(|component| !matches!(*component, b"" | b"."))
}

/// Splits a name into its folder, which is empty at the root, and its last component.
pub fn split(name: &[u8]) -> (&[u8], &[u8]) {
    name.rfind_byte(b'/').map_or((b"", name), |slash| (&name[..slash], &name[slash + 1..]))
}

/// Joins two names, either of which may be the root.
pub fn join(folder: &[u8], rest: &[u8]) -> Vec<u8> {
    let slash: &[u8] = if folder.is_empty() || rest.is_empty() { b"" } else { b"/" };
    [folder, slash, rest].concat()
}

/// What every name below `folder` starts with.
pub(crate) fn with_slash(folder: &[u8]) -> Vec<u8> {
    if folder.is_empty() { Vec::new() } else { [folder, b"/"].concat() }
}

/// Splits a name at the first dot of its last component, into a sample's key and an extension.
///
/// This is the rule of WebDataset. A name with no dot there, or a hidden file's, is in no sample.
///
/// ```
/// use hpf_format::name::split_sample;
///
/// assert_eq!(split_sample(b"v1.0/001.seg.png"), Some((&b"v1.0/001"[..], &b"seg.png"[..])));
/// assert_eq!(split_sample(b"v1.0/README"), None);
/// ```
#[inline]
pub fn split_sample(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let own = split(name).1;
    let dot =
        name.len() - own.len() + own.iter().position(|&it| it == b'.').filter(|&at| at > 0)?;
    Some((&name[..dot], &name[dot + 1..]))
}

/// The first name that sorts after everything below `folder`, since `0` is the byte after `/`.
pub(crate) fn successor(folder: &[u8]) -> Vec<u8> {
    [folder, b"0"].concat()
}

/// The names of the folders that `name` lies in, outermost first.
pub fn ancestors(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..name.len()).filter(|&at| name[at] == b'/').map(|slash| &name[..slash])
}

/// Whether `name` is `folder` or lies below it.
pub(crate) fn is_within(name: &[u8], folder: &[u8]) -> bool {
    folder.is_empty() || matches!(name.strip_prefix(folder), Some([] | [b'/', ..]))
}

/// Whether `name`, which sorts after `folder`, also sorts after everything below it.
///
/// Names such as `a.txt` sort between `a` and `a/b`.
pub(crate) fn is_past(name: &[u8], folder: &[u8]) -> bool {
    !folder.is_empty() && !matches!(name.strip_prefix(folder), Some([] | [..=b'/', ..]))
}

/// How many leading bytes two names share.
pub(crate) fn shared_len(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let start = words.take_while(|(a, b)| a == b).count() * 8;
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_test_never_passes_a_name_that_needs_work() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let name: Vec<u8> = (0..rng.usize(..7)).map(|_| b"a./\0"[rng.usize(..4)]).collect();
            let refused = name.contains(&0) || components(&name).any(|c| c == b"..");
            let expected = (!refused).then(|| bstr::join("/", components(&name)));
            assert_eq!(normalize(&name).ok().map(Cow::into_owned), expected, "{name:?}");
        }
    }

    #[test]
    fn the_limit_applies_after_normalizing() {
        let longest = vec![b'x'; MAX_NAME_LEN];
        assert!(normalize(&[b"./", &longest[..]].concat()).is_ok());
        assert!(normalize(&[b"x", &longest[..]].concat()).is_err());
    }

    #[test]
    fn prefixes_match_whole_components() {
        assert!(is_within(b"c/1/x", b"c/1") && is_within(b"c/1", b"c/1"));
        assert!(!is_within(b"c/12", b"c/1"));
        assert!(!is_past(b"a.txt", b"a") && !is_past(b"a/b", b"a") && is_past(b"a0", b"a"));
    }

    #[test]
    fn terminal_controls_are_escaped() {
        assert_eq!(escape("é\x1b[2J\u{202e}".as_bytes()).to_string(), r"é\u{1b}[2J\u{202e}");
    }
}
