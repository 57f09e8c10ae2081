//! Archives and sources on the test servers. To run these:
//!
//! ```text
//! scripts/with-servers scripts/test-remote
//! ```

mod busy;
mod commands;
mod convert;
mod copies;
mod data_nodes;
mod defaults;
mod failures;
mod keys;
mod requests;
mod sources;

use std::process::Command;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use hpf_remote::testing::Server;

use crate::support::{Call, Sandbox};

/// Held for writing while the name node is in safe mode or a data node is down, which would fail other tests.
static CLUSTER: RwLock<()> = RwLock::new(());

/// A local sandbox, and a new folder on a server. The archive there is always `a.hpf`.
struct Site {
    sandbox: Sandbox,
    server: Server,
    folder: String,
    in_use: Option<RwLockReadGuard<'static, ()>>,
}

impl Site {
    fn new(server: Server, names: &[&str]) -> Self {
        let in_use = Some(CLUSTER.read().unwrap_or_else(PoisonError::into_inner));
        Self { sandbox: Sandbox::with(names), server, folder: Server::new_path(), in_use }
    }

    /// With these files in `src`, and packed as generation 1.
    fn packed(server: Server, names: &[&str]) -> Self {
        let site = Self::new(server, names);
        site.hpf("pack @a.hpf src").ok();
        site
    }

    fn url(&self, server: Server, name: &str) -> String {
        server.url(&format!("{}/{name}", self.folder))
    }

    /// A call in which `@NAME` stands for the URL of that name in the folder.
    fn hpf(&self, words: &str) -> Call<'_> {
        self.hpf_through(self.server, words)
    }

    fn hpf_through(&self, proxy: Server, words: &str) -> Call<'_> {
        // A call on HDFS can have a source on S3.
        let call = self.sandbox.hpf("").env(Server::s3().variables()).env(proxy.variables());
        words.split(' ').fold(call, |call, word| match word.strip_prefix('@') {
            Some(name) => call.arg(self.url(proxy, name)),
            None => call.arg(word),
        })
    }

    fn generation(&self) -> u64 {
        self.hpf("info @a.hpf --json").ok().json_lines()[0]["generation"].as_u64().unwrap()
    }

    /// Copies a folder of the sandbox to the server with the server's usual tool.
    fn upload(&self, name: &str) {
        let (local, remote) = (self.sandbox.path(name), format!("/{}/{name}", self.folder));
        let local = local.to_str().unwrap();
        if let Server::S3(_) = self.server {
            script("s3-local", &["rclone", "copy", local, &format!("test:hpf-test{remote}")]);
        } else {
            script("hdfs-local", &["hadoop", "fs", "-mkdir", "-p", &format!("/{}", self.folder)]);
            script("hdfs-local", &["hadoop", "fs", "-put", local, &remote]);
        }
    }

    /// Copies a folder of the server to `to` in the sandbox, with the server's usual tool.
    fn download(&self, name: &str, to: &str) {
        let (local, remote) = (self.sandbox.path(to), format!("/{}/{name}", self.folder));
        let local = local.to_str().unwrap();
        if let Server::S3(_) = self.server {
            script("s3-local", &["rclone", "copy", &format!("test:hpf-test{remote}"), local]);
        } else {
            script("hdfs-local", &["hadoop", "fs", "-get", &remote, local]);
        }
    }
}

#[track_caller]
fn script(name: &str, args: &[&str]) -> String {
    let path = format!("{}/../scripts/{name}", env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(path).args(args).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}
