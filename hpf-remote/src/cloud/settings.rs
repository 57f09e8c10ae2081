//! Checks that the clouds' settings share. No message repeats a value, which may be a secret.

use std::io;
use std::time::Duration;

use object_store::{BackoffConfig, RetryConfig};

/// For broken connections and faults: about three seconds of pauses in all.
pub(super) const RETRIES: RetryConfig = RetryConfig {
    max_retries: 6,
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(200),
        max_backoff: Duration::from_secs(2),
        base: 2.0,
    },
    // A retry has the first try's signature, which is good for 15 minutes.
    retry_timeout: Duration::from_secs(10 * 60),
};

pub(super) fn is_on(value: &str) -> bool {
    ["true", "1", "yes", "on", "y"].iter().any(|on| value.eq_ignore_ascii_case(on))
}

/// Whether it could be a bucket, an account or a region.
pub(super) fn is_name(text: &str) -> bool {
    (1..=255).contains(&text.len())
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

/// A kind of value that would make the client panic if it were malformed.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Endpoint,
    Name,
    /// One that goes into a header.
    Token,
}

impl Form {
    /// `name` is that of the setting.
    pub(super) fn check(self, name: &str, value: &str) -> io::Result<String> {
        let (checked, expected) = match self {
            Self::Endpoint => {
                let url = reqwest::Url::parse(value).ok().filter(|url| {
                    matches!(url.scheme(), "http" | "https")
                        && !url.authority().contains('@')
                        && url.query().or(url.fragment()).is_none()
                        && url.as_str().parse::<http::Uri>().is_ok()
                });
                let url = url.map(|url| url.as_str().trim_end_matches('/').into());
                (url, "a URL such as https://host:9000, with no user or password")
            }
            Self::Name => {
                (is_name(value).then(|| value.into()), "a name of letters, digits and hyphens")
            }
            Self::Token => {
                let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic());
                (is_plain.then(|| value.into()), "ASCII with no space or line break")
            }
        };
        checked.ok_or_else(|| io::Error::other(format!("{name} must be {expected}")))
    }
}

/// Whether `endpoint` is plain HTTP, which is allowed unless the variable `switch` is off.
pub(super) fn is_plain_http(
    endpoint: Option<&str>,
    config: &crate::Config,
    switch: &str,
) -> io::Result<bool> {
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http:"));
    if is_plain && !config.get(switch).is_none_or(is_on) {
        return Err(io::Error::other(format!("{switch} forbids the endpoint's plain HTTP")));
    }
    Ok(is_plain)
}
