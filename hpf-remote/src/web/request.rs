//! One ranged GET, with its redirects and retries.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};
use reqwest::header::{self, HeaderName, HeaderValue};
use reqwest::{Client, Response, StatusCode, Url, redirect};

use crate::blocking::{self, PerProcess, block_on, quote};

const MAX_REDIRECTS: usize = 10;
/// About three seconds of pauses in all.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(4);

pub(super) struct Resource {
    url: Url,
    timeout: Duration,
    /// Where its redirects led last time.
    target: PerProcess<Mutex<Option<Url>>>,
    /// For `http` and for `https`. Loading the system's certificates takes longer than a whole get.
    clients: [PerProcess<Client>; 2],
}

/// What a reply says of the whole file.
#[derive(Clone)]
pub(super) struct Version {
    pub(super) len: Option<u64>,
    /// The entity tag, or else the time of the last change.
    stamp: Option<HeaderValue>,
}

impl Version {
    pub(super) fn check(&self, later: &Self) -> io::Result<()> {
        fn differ<T: PartialEq>(first: Option<T>, later: Option<T>) -> bool {
            first.zip(later).is_some_and(|(first, later)| first != later)
        }
        if differ(self.len, later.len) || differ(self.stamp.as_ref(), later.stamp.as_ref()) {
            return Err(io::Error::other(
                "the file changed on the server while it was being read; open it again",
            ));
        }
        Ok(())
    }
}

impl Resource {
    pub(super) fn new(url: Url, timeout: Duration) -> Self {
        Self {
            url,
            timeout,
            target: PerProcess::new(),
            clients: [PerProcess::new(), PerProcess::new()],
        }
    }

    /// As much of `range` as the file has, which must still be of the version that is `known`.
    pub(super) fn get(
        &self,
        range: &Range<u64>,
        known: Option<&Version>,
    ) -> io::Result<(Vec<u8>, Version)> {
        let attempt = || {
            block_on(async {
                let _turn = blocking::turn().await?;
                self.receive(self.reach(range).await?, range, known).await
            })
        };
        attempt.retry(RETRIES).when(|error| error.kind() == ErrorKind::ConnectionAborted).call()
    }

    /// The first reply that is no redirect.
    async fn reach(&self, range: &Range<u64>) -> io::Result<Response> {
        let target = self.target.get_or_try_init(|| Ok(Mutex::default()))?;
        let target = || target.lock().unwrap_or_else(PoisonError::into_inner);
        let last = target().clone();
        // A signed link expires, and the first address then gives a new one.
        if let Some(last) = last
            && let Ok(reply) = self.send(&last, range).await
            && reply.status().is_success()
        {
            return Ok(reply);
        }
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.send(&url, range).await?;
            let Some(next) =
                text(&reply, header::LOCATION).filter(|_| reply.status().is_redirection())
            else {
                *target() = Some(url).filter(|url| *url != self.url);
                return Ok(reply);
            };
            let is_safe = |next: &Url| next.scheme() == "https" || next.scheme() == url.scheme();
            url = url.join(next).ok().filter(is_safe).ok_or_else(|| {
                io::Error::other(format!(
                    "{} redirects to an address that is invalid or less secure",
                    server(&url)
                ))
            })?;
        }
        Err(io::Error::other(format!("it is redirected over {MAX_REDIRECTS} times")))
    }

    async fn send(&self, url: &Url, range: &Range<u64>) -> io::Result<Response> {
        let request = self.client(url.scheme() == "https")?.get(url.clone());
        let request =
            request.header(header::RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        let sent = request.header(header::ACCEPT_ENCODING, "identity").send().await;
        sent.map_err(|error| self.failed(url, "no reply from", &error))
    }

    fn client(&self, is_secure: bool) -> io::Result<&Client> {
        self.clients[usize::from(is_secure)].get_or_try_init(|| {
            // This fails only if the program has chosen a provider, which then serves as well.
            #[allow(deprecated)] // It lacks post-quantum key exchange, but needs no long C build.
            let _ = rustls::crypto::ring::default_provider().install_default();
            let builder = Client::builder()
                .user_agent(concat!("hpf/", env!("CARGO_PKG_VERSION")))
                .redirect(redirect::Policy::none())
                .connect_timeout(self.timeout)
                .read_timeout(self.timeout);
            if is_secure { builder } else { builder.tls_certs_only([]) }
                .build()
                .map_err(io::Error::other)
        })
    }

    async fn receive(
        &self,
        mut reply: Response,
        range: &Range<u64>,
        known: Option<&Version>,
    ) -> io::Result<(Vec<u8>, Version)> {
        let (url, status) = (reply.url().clone(), reply.status());
        let (served, len) = served_range(&reply, range)?;
        let stamp = [header::ETAG, header::LAST_MODIFIED]
            .iter()
            .find_map(|it| reply.headers().get(it))
            .cloned();
        // The stamp of an error page is not the file's.
        let version = Version { len, stamp: stamp.filter(|_| status.is_success()) };
        known.map_or(Ok(()), |known| known.check(&version))?;

        let (wanted, mut bytes) = ((served.end - served.start) as usize, Vec::new());
        while bytes.len() < wanted {
            let cut =
                || format!("the download was cut off after {} of {wanted} bytes by", bytes.len());
            match reply.chunk().await {
                Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
                Ok(None) => {
                    return Err(io::Error::new(
                        ErrorKind::ConnectionAborted,
                        format!("{} {}", cut(), server(&url)),
                    ));
                }
                Err(error) => return Err(self.failed(&url, &cut(), &error)),
            }
        }
        bytes.truncate(wanted);
        Ok((bytes, version))
    }

    /// The library's own message has the whole URL in it, and so any signature.
    fn failed(&self, url: &Url, what: &str, error: &reqwest::Error) -> io::Error {
        if error.is_timeout() {
            return blocking::timed_out(&server(url), self.timeout);
        }
        let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = quote(&cause.map(ToString::to_string).unwrap_or_default());
        let (kind, what) = if error.is_connect() {
            (ErrorKind::ConnectionRefused, "cannot connect to")
        } else {
            (ErrorKind::ConnectionAborted, what)
        };
        io::Error::new(kind, format!("{what} {}: {cause}", server(url)))
    }
}

/// The range that `reply` has of the one `asked` for, and the file's length if it tells that.
fn served_range(reply: &Response, asked: &Range<u64>) -> io::Result<(Range<u64>, Option<u64>)> {
    let stated = text(reply, header::CONTENT_RANGE)
        .and_then(|it| it.strip_prefix("bytes ")?.split_once('/'));
    let len: Option<u64> = stated.and_then(|(_, len)| len.parse().ok());
    let served = match reply.status() {
        StatusCode::PARTIAL_CONTENT => stated.and_then(|(range, _)| {
            let (first, last) = range.split_once('-')?;
            Some((first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?, len))
        }),
        // A server may answer so if the range is all of the file.
        StatusCode::OK => reply.content_length().map(|len| (0..len, Some(len))),
        StatusCode::RANGE_NOT_SATISFIABLE => return Ok((0..0, len)),
        status => return Err(refusal(reply.url(), status)),
    };
    let is_right = |(served, len): &(Range<u64>, Option<u64>)| {
        served.start == asked.start
            && (served.start..=asked.end).contains(&served.end)
            && len.is_none_or(|len| served.end == asked.end.min(len))
    };
    let is_plain = text(reply, header::CONTENT_ENCODING).is_none_or(|it| it == "identity");
    served.filter(|served| is_plain && is_right(served)).ok_or_else(|| {
        let server = server(reply.url());
        let message = format!(
            "{server} does not serve ranges; download the file, or put it on a server that does"
        );
        io::Error::new(ErrorKind::Unsupported, message)
    })
}

fn refusal(url: &Url, status: StatusCode) -> io::Error {
    let kind = match status.as_u16() {
        404 | 410 => ErrorKind::NotFound,
        408 | 429 | 500.. => ErrorKind::ConnectionAborted,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, format!("{} replied {status}", server(url)))
}

fn text(reply: &Response, name: HeaderName) -> Option<&str> {
    reply.headers().get(name)?.to_str().ok()
}

fn server(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}{port}", url.host_str().unwrap_or_default())
}
