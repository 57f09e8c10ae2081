//! Says where a test server is, and names folders on it that nothing else uses.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::sync::Arc;

use hpf_format::store::Store;

use super::Relay;
use crate::Config;

/// A server on loopback, or a proxy for one.
#[derive(Clone, Copy, Debug)]
pub enum Server {
    /// One that has the bucket and keys that `scripts/s3-local` gives it.
    S3(SocketAddr),
    /// One that has the bucket and token that `scripts/gcs-local` gives it.
    Google(SocketAddr),
    /// One that has the account, container and key that `scripts/azure-local` gives it.
    Azure(SocketAddr),
    /// A name node.
    Hdfs(SocketAddr),
}

impl Server {
    pub(super) const KEY: &str = "hpf-test-key";

    /// The secret key that goes with [`Self::variables`].
    pub const SECRET: &str = "hpf-test-secret";

    /// The server that `scripts/s3-local start` runs.
    pub fn s3() -> Self {
        Self::S3(loopback("HPF_S3_PORT", 19100))
    }

    /// The server that `scripts/gcs-local start` runs.
    pub fn google() -> Self {
        Self::Google(loopback("HPF_GCS_PORT", 19300))
    }

    /// The server that `scripts/azure-local start` runs.
    pub fn azure() -> Self {
        Self::Azure(loopback("HPF_AZURE_PORT", 19200))
    }

    /// The server that `scripts/hdfs-local start` runs.
    pub fn hdfs() -> Self {
        Self::Hdfs(loopback("HPF_HDFS_PORT", 19000))
    }

    /// Where it listens.
    pub fn address(self) -> SocketAddr {
        let (Self::S3(address)
        | Self::Google(address)
        | Self::Azure(address)
        | Self::Hdfs(address)) = self;
        address
    }

    /// A server of the same kind at another address.
    #[must_use]
    pub fn at(self, address: SocketAddr) -> Self {
        match self {
            Self::S3(_) => Self::S3(address),
            Self::Google(_) => Self::Google(address),
            Self::Azure(_) => Self::Azure(address),
            Self::Hdfs(_) => Self::Hdfs(address),
        }
    }

    /// The same server, reached through a new relay. For HDFS that covers the data nodes too.
    pub fn relayed(self) -> (Self, Relay) {
        let relay = Relay::start(self.address(), matches!(self, Self::Hdfs(_)));
        (self.at(relay.address()), relay)
    }

    /// The environment that a process needs to use it.
    pub fn variables(self) -> Vec<(&'static str, String)> {
        match self {
            Self::S3(address) => vec![
                ("AWS_ENDPOINT_URL", format!("http://{address}")),
                ("AWS_ACCESS_KEY_ID", Self::KEY.into()),
                ("AWS_SECRET_ACCESS_KEY", Self::SECRET.into()),
                ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ],
            Self::Google(address) => vec![
                ("GOOGLE_BASE_URL", format!("http://{address}")),
                ("GOOGLE_BEARER_TOKEN", Self::SECRET.into()),
                ("NO_GCE_CHECK", "true".into()),
            ],
            Self::Azure(address) => vec![
                ("AZURE_STORAGE_ENDPOINT", format!("http://{address}/hpftest")),
                ("AZURE_STORAGE_ACCOUNT", "hpftest".into()),
                // The secret, in Base64.
                ("AZURE_STORAGE_KEY", "aHBmLXRlc3Qtc2VjcmV0".into()),
                ("AZURE_METADATA_DISABLED", "true".into()),
            ],
            Self::Hdfs(_) => Vec::new(),
        }
    }

    /// Those variables, for the library.
    pub fn config(self) -> Config {
        let variables = self.variables().into_iter();
        variables.fold(Config::new(), |config, (name, value)| config.set(name, value))
    }

    /// The URL of `path`, which starts at the root.
    pub fn url(self, path: &str) -> String {
        match self {
            Self::S3(_) => format!("s3://hpf-test/{path}"),
            Self::Google(_) => format!("gs://hpf-test/{path}"),
            Self::Azure(_) => format!("az://hpf-test/{path}"),
            Self::Hdfs(address) => format!("hdfs://{address}/{path}"),
        }
    }

    /// The store at `path`.
    pub fn store(self, path: &str) -> Arc<dyn Store> {
        self.config().store(self.url(path)).unwrap()
    }

    /// A path that has never been used, with characters in it that clients tend to mangle.
    pub fn new_path() -> String {
        format!("tests/{:016x}/y=1/a+b %3A c", RandomState::new().hash_one(()))
    }
}

fn loopback(variable: &str, usual_port: u16) -> SocketAddr {
    let port = std::env::var(variable).map_or(usual_port, |port| port.parse().unwrap());
    ([127, 0, 0, 1], port).into()
}
