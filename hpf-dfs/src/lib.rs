//! A small distributed file system for a handful of machines: one name server, and data servers
//! that keep several checksummed copies of each block.
//!
//! ```no_run
//! use hpf_dfs::{Client, WriteOptions};
//! use hpf_format::{Archive, Writer};
//!
//! let client = Client::new("127.0.0.1:35000")?;
//! client.write("/notes/today.txt", b"hello", &WriteOptions::default())?;
//! assert_eq!(client.open("/notes/today.txt")?.read_at(1..4)?, b"ell");
//!
//! let mut writer = Writer::open(Archive::new(client.store("/photos.hpf")?))?;
//! writer.put("cat.png", b"...")?;
//! writer.commit()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The [`Client`] blocks and needs no async runtime. The `server` feature has the servers behind
//! `hpf dfs`, and is not a stable API.

mod chunk;
mod client;
#[cfg(feature = "server")]
mod data_server;
mod edit;
mod error;
mod id;
mod limits;
#[cfg(feature = "server")]
mod name_server;
mod path;
#[cfg(feature = "server")]
mod portal;
mod protocol;
#[cfg(feature = "server")]
mod server;
#[cfg(any(feature = "server", feature = "testing"))]
#[cfg_attr(not(feature = "server"), allow(dead_code))]
mod state;
mod status;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod token;
mod util;

pub use client::{
    Client, ClientOptions, DfsStore, Entries, FileReader, FileWriter, PutOptions, Transferred,
    WriteOptions,
};
#[cfg(feature = "server")]
pub use data_server::{DataServer, DataServerOptions};
pub use error::{Error, ErrorKind, Result};
pub use id::{BlockId, Id};
#[cfg(feature = "server")]
pub use name_server::{NameServer, NameServerOptions, Placement};
#[cfg(feature = "server")]
pub use server::ServerOptions;
pub use status::{
    BlockStatus, DataServerStatus, Entry, FileStatus, Health, Layout, Metrics, Presence, SafeMode,
    Server,
};
pub use token::Token;
