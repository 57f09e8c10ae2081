//! Keeps archives in the clouds and on HDFS, and turns any location, a path or a URL, into a [`Store`].
//!
//! ```no_run
//! use hpf_format::Reader;
//!
//! let reader = Reader::open(hpf_remote::archive("s3://bucket/photos.hpf")?)?;
//! let cat = reader.get_bytes("cats/1.jpg")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | location | cargo feature | settings |
//! | --- | --- | --- |
//! | a path, or `file:///path` | | |
//! | `https://host/path` or `http://`, for reading a bundle | `web` | |
//! | `s3://bucket/path`, or `s3a://` or `s3n://` | `s3` | `AWS_*` and the profiles in `~/.aws` |
//! | `gs://bucket/path` | `gcs` | `GOOGLE_*` and the login of `gcloud` |
//! | `az://container/path`, `abfss://container@account.dfs.core.windows.net/path` | `azure` | `AZURE_*` and the login of `az` |
//! | `hdfs://host:port/path`, `hdfs://service/path`, `hdfs:///path` | `hdfs` | `HADOOP_CONF_DIR` |
//!
//! The path of a URL is literal: only a `file:` URL is percent-decoded. The functions here take their
//! settings from the environment, and a [`Config`] takes them from the program.
//!
//! Every call blocks, and has a timeout. Stores can be used and dropped on any thread, inside any
//! async runtime, and in a child after `fork`. A long wait is reported as a warning of the `log` crate.

#![cfg_attr(
    not(all(feature = "azure", feature = "gcs", feature = "hdfs", feature = "s3")),
    allow(dead_code, unused)
)]

#[cfg(feature = "blocking")]
mod blocking;
mod cache;
#[cfg(feature = "cloud")]
mod cloud;
mod config;
#[cfg(feature = "hdfs")]
mod hdfs;
mod options;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod url;
#[cfg(feature = "web")]
mod web;

use std::ffi::OsStr;
use std::io;
use std::sync::Arc;

use hpf_format::Archive;
use hpf_format::store::Store;

pub use crate::config::Config;
use crate::url::{Url, invalid};
pub use crate::url::{is_url, local_path};

/// The store for the folder at a path or URL. Makes no network call.
pub fn store(location: impl AsRef<OsStr>) -> io::Result<Arc<dyn Store>> {
    Config::from_env().store(location)
}

/// The archive that is, or is to be, at a path or URL. Makes no network call.
pub fn archive(location: impl AsRef<OsStr>) -> io::Result<Archive> {
    Config::from_env().archive(location)
}

/// The store for the parent of a file or folder, and the name of that within it.
///
/// The name is empty for the root of a bucket or file system, and the store is then that root.
pub fn source(location: impl AsRef<OsStr>) -> io::Result<(Arc<dyn Store>, String)> {
    Config::from_env().source(location)
}

fn open(url: &Url, config: &Config) -> io::Result<Arc<dyn Store>> {
    let left_out = |feature| invalid(url, format!("this build lacks the `{feature}` feature"));
    match url.scheme.as_str() {
        #[cfg(feature = "s3")]
        "s3" | "s3a" | "s3n" => Ok(Arc::new(cloud::CloudStore::s3(url, config)?)),
        #[cfg(feature = "gcs")]
        "gs" => Ok(Arc::new(cloud::CloudStore::google(url, config)?)),
        #[cfg(feature = "azure")]
        "az" | "abfs" | "abfss" => Ok(Arc::new(cloud::CloudStore::azure(url, config)?)),
        #[cfg(feature = "hdfs")]
        "hdfs" => Ok(Arc::new(hdfs::HdfsStore::new(url, config)?)),
        #[cfg(feature = "dfs")]
        "dfs" => hpf_dfs::ClientOptions::from_variables(|name| config.get(name).map(Into::into))
            .and_then(|options| hpf_dfs::Client::with_options(&url.authority, options))
            .and_then(|client| Ok(Arc::new(client.store(&url.path)?) as _))
            .map_err(|error| invalid(url, format_args!("{error:#}"))),
        #[allow(unreachable_patterns)]
        "dfs" => Err(left_out("dfs")),
        #[allow(unreachable_patterns)]
        "s3" | "s3a" | "s3n" => Err(left_out("s3")),
        #[allow(unreachable_patterns)]
        "gs" => Err(left_out("gcs")),
        #[allow(unreachable_patterns)]
        "az" | "abfs" | "abfss" => Err(left_out("azure")),
        #[allow(unreachable_patterns)]
        "hdfs" => Err(left_out("hdfs")),
        "http" | "https" if cfg!(feature = "web") => Err(invalid(
            "http://...",
            "only a bundle can be at a web address, and it can only be read",
        )),
        "http" | "https" => Err(invalid("http://...", "this build lacks the `web` feature")),
        // The rest is not shown, since a signed link has its secret there.
        other => Err(invalid(format_args!("{other}://..."), "this kind of URL is not supported")),
    }
}
