//! Settings for reaching servers, under the names that users know from the environment.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::{env, io};

use hpf_format::Archive;
use hpf_format::name::escape;
use hpf_format::store::{LocalStore, Store};

use crate::url::{Url, invalid, is_web, local_path};

/// Endpoints, keys and other settings, for a program that does not leave them to the environment.
///
/// ```
/// let config = hpf_remote::Config::new()
///     .set("AWS_ENDPOINT_URL", "http://127.0.0.1:9000")
///     .set("AWS_ACCESS_KEY_ID", "key")
///     .set("AWS_SECRET_ACCESS_KEY", "secret")
///     .set("dfs.client.use.datanode.hostname", "true");
/// let archive = config.archive("s3://bucket/photos.hpf")?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("{:?}", _0.keys())]
pub struct Config(BTreeMap<String, String>, Interrupt);

/// Says whether the user wants a long wait to end.
#[derive(Clone, Default)]
pub(crate) struct Interrupt(Option<Arc<dyn Fn() -> bool + Send + Sync + RefUnwindSafe>>);

impl Interrupt {
    pub(crate) fn is_set(&self) -> bool {
        self.0.as_ref().is_some_and(|is_set| is_set())
    }
}

impl Config {
    /// No settings: it reads no profile, login or Hadoop file, and asks no metadata service for keys.
    pub fn new() -> Self {
        let switches = ["AWS_EC2_METADATA_DISABLED", "AZURE_METADATA_DISABLED", "NO_GCE_CHECK"];
        switches.into_iter().fold(Self::empty(), |config, name| config.set(name, "true"))
    }

    fn empty() -> Self {
        Self(BTreeMap::new(), Interrupt::default())
    }

    /// The settings that the environment has now.
    pub fn from_env() -> Self {
        // The HDFS client reads the user's name itself, and knows that Kerberos overrides it.
        let is_wanted = |name: &str| {
            ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|cloud| name.starts_with(cloud))
                || matches!(name, "CLOUDSDK_CONFIG" | "IDENTITY_ENDPOINT" | "NO_GCE_CHECK")
                || matches!(name, "HADOOP_CONF_DIR" | "HADOOP_HOME" | "HOME")
                || matches!(name, "HPF_CACHE" | "HPF_CACHE_SIZE" | "HPF_DFS_TOKEN" | "HPF_TIMEOUT")
        };
        let wanted = env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok().filter(|name| is_wanted(name))?;
            Some((name, value.to_string_lossy().into_owned()))
        });
        wanted.fold(Self::empty(), |config, (name, value)| config.set(name, value))
    }

    /// Sets what an environment variable would, or a Hadoop property if `name` has a dot in it.
    ///
    /// The variables are the clouds', `HADOOP_CONF_DIR`, `HADOOP_HOME`, `HADOOP_USER_NAME`,
    /// `HPF_CACHE`, `HPF_CACHE_SIZE`, `HPF_DFS_TOKEN` and `HPF_TIMEOUT`, in any letter case. White
    /// space around a value is dropped, and an empty value unsets the name.
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: impl AsRef<str>) -> Self {
        let mut name = name.into();
        if !name.contains('.') {
            name.make_ascii_uppercase();
        }
        match value.as_ref().trim() {
            "" => self.0.remove(&name),
            value => self.0.insert(name, value.into()),
        };
        self
    }

    /// Makes a wait for a server, which can last minutes, end in an error once `is_set` says so.
    ///
    /// It is asked many times a second during such a wait, on the thread that waits.
    #[must_use]
    pub fn with_interrupt(
        self,
        is_set: impl Fn() -> bool + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self(self.0, Interrupt(Some(Arc::new(is_set))))
    }

    /// Like [`store`](crate::store), with these settings.
    pub fn store(&self, location: impl AsRef<OsStr>) -> io::Result<Arc<dyn Store>> {
        #[cfg(feature = "web")]
        if is_web(location.as_ref()) {
            return crate::web::store(location.as_ref(), self);
        }
        match local_path(location.as_ref())? {
            Some(path) => Ok(Arc::new(LocalStore::new(path))),
            None => crate::open(&Url::parse(location.as_ref())?, self),
        }
    }

    /// Like [`archive`](crate::archive), with these settings.
    pub fn archive(&self, location: impl AsRef<OsStr>) -> io::Result<Archive> {
        Ok(Archive::new(self.store(&location)?).with_disk_cache(self.disk_cache(&location)?))
    }

    /// Like [`source`](Self::source), for what may also be a bundle on the web. That is a store of its own.
    pub fn input(&self, location: impl AsRef<OsStr>) -> io::Result<(Arc<dyn Store>, String)> {
        if is_web(location.as_ref()) {
            Ok((self.store(location)?, String::new()))
        } else {
            self.source(location)
        }
    }

    /// Like [`source`](crate::source), with these settings.
    pub fn source(&self, location: impl AsRef<OsStr>) -> io::Result<(Arc<dyn Store>, String)> {
        let Some(path) = local_path(location.as_ref())? else {
            let (parent, name) = Url::parse(location.as_ref())?.split_last();
            return Ok((crate::open(&parent, self)?, name));
        };
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok((Arc::new(LocalStore::new(path)), String::new()));
        };
        let shown = escape(path.as_os_str().as_encoded_bytes());
        let name = name.to_str().ok_or_else(|| invalid(shown, "its name must be UTF-8"))?;
        let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
        Ok((Arc::new(LocalStore::new(parent)), name.into()))
    }

    pub(crate) fn interrupt(&self) -> Interrupt {
        self.1.clone()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
