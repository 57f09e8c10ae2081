//! Tells URLs from local paths, and takes them apart.
//!
//! The path of a URL is literal, as `aws s3` and `hadoop fs` take it: `%`, `?`, `#` and spaces
//! stand for themselves. That rules out a general URL parser. Only a `file:` URL is percent-decoded,
//! since programs write those, and escape them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::{fmt, io};

use hpf_format::name::escape;
use hpf_format::store::url_scheme;
use percent_encoding::percent_decode;

/// Whether a location is meant as a URL: it starts with `scheme:/`, white space aside.
///
/// Anything else is local, and so is a `file:` URL. [`local_path`] gives the path of either.
pub fn is_url(location: impl AsRef<OsStr>) -> bool {
    url_scheme(location.as_ref()).is_some_and(|scheme| !scheme.eq_ignore_ascii_case("file"))
}

pub(crate) fn is_web(location: &OsStr) -> bool {
    url_scheme(location).is_some_and(|it| ["http", "https"].contains(&&*it.to_ascii_lowercase()))
}

/// The path on this machine that a plain path or a `file:` URL names; `None` for any other URL.
///
/// `file:///a%20b`, `file://localhost/a%20b` and `file:/a%20b` all name `/a b`.
pub fn local_path(location: &OsStr) -> io::Result<Option<PathBuf>> {
    if is_url(location) {
        return Ok(None);
    }
    let Some(scheme) = url_scheme(location) else { return Ok(Some(location.into())) };
    let rest = location.as_bytes().strip_prefix(format!("{scheme}:").as_bytes());
    let path = rest.and_then(|rest| {
        let Some(rest) = rest.strip_prefix(b"//") else { return Some(rest) };
        let (host, path) = rest.split_at(rest.iter().position(|&byte| byte == b'/')?);
        (host.is_empty() || host.eq_ignore_ascii_case(b"localhost")).then_some(path)
    });
    // The rest is not shown, since it may hold a password.
    let why = "a file URL starts with exactly `file:///` or `file://localhost/`; or give a path";
    let path = path.ok_or_else(|| invalid("file://...", why))?;
    Ok(Some(OsString::from_vec(percent_decode(path).collect()).into()))
}

/// `scheme://authority/path`. It holds no secret, so it can be shown.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{scheme}://{}/{}", escape(authority.as_bytes()), escape(path.as_bytes()))]
pub(crate) struct Url {
    /// In lower case.
    pub(crate) scheme: String,
    /// A bucket, or a host with or without a port. May be empty.
    pub(crate) authority: String,
    /// With no slash at either end and no empty, `.` or `..` component. Empty for the root.
    pub(crate) path: String,
}

impl Url {
    pub(crate) fn parse(location: &OsStr) -> io::Result<Self> {
        let scheme = url_scheme(location);
        let scheme = scheme.ok_or_else(|| invalid(escape(location.as_bytes()), "not a URL"))?;
        let Some(rest) = location.as_bytes().strip_prefix(format!("{scheme}://").as_bytes()) else {
            let why = format!(
                "a URL starts with exactly `{scheme}://`, and a local path that looks like one \
                 needs `./` in front"
            );
            return Err(invalid(format_args!("{scheme}:/..."), why));
        };
        let scheme = scheme.to_ascii_lowercase();
        let text = String::from_utf8_lossy(rest);
        let (authority, path) = text.split_once('/').unwrap_or((&text, ""));
        // A secret key may have slashes in it, so its `@` can come after the first of them.
        let has_port = |(_, port): (&str, &str)| port.parse::<u16>().is_ok();
        let may_start_secret = authority.rsplit_once(':').is_some_and(|halves| !has_port(halves));
        let has_user = authority.contains('@') && !is_azure_container(&scheme, authority);
        if has_user || (may_start_secret && path.contains('@')) || has_signature(&text) {
            return Err(invalid(
                format_args!("{scheme}://..."),
                "a URL cannot hold a user, key or password; give those in the environment",
            ));
        }
        let shown = escape(location.as_bytes());
        if str::from_utf8(rest).is_err() {
            return Err(invalid(shown, "a URL must be UTF-8"));
        }
        let components: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        if components.iter().any(|part| matches!(*part, "." | "..")) {
            return Err(invalid(shown, "a URL cannot have `.` or `..` in its path"));
        }
        let is_container = is_azure_container(&scheme, authority);
        let authority = if is_container { authority.to_lowercase() } else { authority.into() };
        Ok(Self { scheme, authority, path: components.join("/") })
    }

    /// The path from the root to what `path` names within this folder.
    pub(crate) fn join(&self, path: &str) -> String {
        let slash = if self.path.is_empty() || path.is_empty() { "" } else { "/" };
        format!("{}{slash}{path}", self.path)
    }

    /// The parent folder and the last component, which is empty for a root.
    pub(crate) fn split_last(self) -> (Self, String) {
        let (folder, name) = self.path.rsplit_once('/').unwrap_or(("", &self.path));
        let (path, name) = (folder.into(), name.into());
        (Self { path, ..self }, name)
    }
}

/// Whether it has the query of a signed link, which would otherwise pass for a part of the path.
fn has_signature(text: &str) -> bool {
    let query = text.split_once('?').map(|(_, query)| query.to_lowercase()).unwrap_or_default();
    let mut names = query.split('&').filter_map(|pair| Some(pair.split_once('=')?.0));
    names.any(|name| matches!(name, "sig" | "x-amz-signature" | "x-goog-signature"))
}

/// Whether it is `CONTAINER@HOST`. Azure's keys are too long and too varied to pass for the former.
fn is_azure_container(scheme: &str, authority: &str) -> bool {
    let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'$');
    matches!(scheme, "az" | "abfs" | "abfss")
        && authority.split_once('@').is_some_and(|(container, host)| {
            let host = host.bytes().map(|byte| byte.to_ascii_lowercase());
            container.len() <= 63 && container.bytes().chain(host).all(is_plain)
        })
}

/// Refuses a location.
pub(crate) fn invalid(location: impl fmt::Display, why: impl fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("{location}: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> io::Result<String> {
        Ok(Url::parse(text.as_ref())?.to_string())
    }

    #[test]
    fn a_path_is_literal_but_for_doubled_slashes() {
        for (typed, meant) in [
            ("S3://bucket/y=1/a+b %3A c/?#@", "s3://bucket/y=1/a+b %3A c/?#@"),
            ("hdfs://nn:8020//a//b@c/", "hdfs://nn:8020/a/b@c"),
            ("hdfs:///a", "hdfs:///a"),
            ("abfss://c@a.dfs.core.windows.net/b", "abfss://c@a.dfs.core.windows.net/b"),
            ("az://$web@Me.blob.core.windows.net/B", "az://$web@me.blob.core.windows.net/B"),
            ("s3://bucket", "s3://bucket/"),
        ] {
            assert_eq!(parse(typed).unwrap(), meant);
        }
    }

    #[test]
    fn a_path_with_a_colon_is_still_a_path() {
        for path in ["a.hpf", "a:b", "./s3://a", "/s3://a", "://a", "1://a", ""] {
            assert_eq!(local_path(path.as_ref()).unwrap(), Some(path.into()));
        }
    }

    #[test]
    fn a_mangled_url_is_refused_and_not_repeated() {
        for url in ["s3:/key:secret@bucket/a", "hdfs:/secret", " s3://secret/a", "\ts3:/secret"] {
            let message = parse(url).unwrap_err().to_string();
            assert!(
                message.contains("starts with exactly") && !message.contains("sec"),
                "{message}"
            );
        }
    }

    #[test]
    fn keys_in_a_url_are_refused_and_not_repeated() {
        for url in [
            "s3://key:secret@bucket/a",
            "s3a://key:sec/secret@bucket",
            "x://secret@h/..",
            "az://a:secret@h/a",
            "az://c/a.hpf?sv=2022&sig=secret",
            "s3://bucket/a?X-Amz-Signature=secret",
        ] {
            let message = parse(url).unwrap_err().to_string();
            assert!(message.contains("cannot hold") && !message.contains("sec"), "{message}");
        }
    }

    #[test]
    fn dots_and_other_encodings_are_refused() {
        assert!(parse("s3://bucket/a/../b").is_err());
        assert!(Url::parse(OsStr::from_bytes(b"s3://bucket/\xff")).is_err());
    }
}
