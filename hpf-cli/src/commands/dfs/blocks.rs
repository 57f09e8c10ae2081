//! `fileinfo`, `blocks` and `blockinfo`.

use bytesize::ByteSize;
use hpf_dfs::{BlockId, BlockStatus, Entry, ErrorKind, Server};
use hpf_format::name::escape;
use serde_json::{Value, json};

use super::remote::Remote;
use super::{Format, files};
use crate::failure::Result;
use crate::output::{self, Output};

/// Show a file's size and layout, and each block's range and servers
#[derive(clap::Args)]
pub(super) struct FileInfo {
    /// A file in the cluster
    path: String,
    #[command(flatten)]
    format: Format,
}

impl FileInfo {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let ((client, path), mut out) = (remote.at(&self.path)?, Output::stdout()?);
        let file = client.locate(path)?;
        let entry = &file.entry;
        if self.format.json {
            let mut json = files::to_json(entry);
            json["blocks"] = file.blocks.iter().map(|block| to_json(entry, block)).collect();
            out.json(&json)?;
        } else if let Some(layout) = entry.layout {
            out.line(format_args!("path         {}", escape(entry.path.as_bytes())))?;
            out.line(format_args!("size         {} ({} bytes)", ByteSize(entry.size), entry.size))?;
            out.line(format_args!("modified     {}", output::time(entry.modified(), false)))?;
            out.line(format_args!("replication  {}", layout.replication))?;
            out.line(format_args!("block size   {}", ByteSize(layout.block_size)))?;
            out.line(format_args!("records      {}", if layout.records { "yes" } else { "no" }))?;
            out.line(format_args!("blocks       {}", file.blocks.len()))?;
            file.blocks
                .iter()
                .try_for_each(|block| out.line(format_args!("  {}", to_line(block))))?;
        }
        out.finish()
    }
}

/// List the blocks at or below a path: id, range in the file, servers and file
#[derive(clap::Args)]
pub(super) struct Blocks {
    /// A file or folder in the cluster
    #[arg(default_value = "/")]
    path: String,
    #[command(flatten)]
    format: Format,
}

impl Blocks {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let ((client, path), mut out) = (remote.at(&self.path)?, Output::stdout()?);
        for entry in files::entries(&client, path, true)? {
            let file = match entry? {
                entry if entry.size == 0 => continue,
                entry => match client.locate(&entry.path) {
                    // It has been removed since it was listed.
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    file => file?,
                },
            };
            for block in &file.blocks {
                if self.format.json {
                    out.json(&to_json(&file.entry, block))?;
                } else {
                    out.text(format_args!("{} ", to_line(block)))?;
                    out.name(file.entry.path.as_bytes())?;
                    out.line("")?;
                }
            }
        }
        out.finish()
    }
}

/// Show a block's file, range and servers
#[derive(clap::Args)]
pub(super) struct BlockInfo {
    /// An id that `blocks` or `fileinfo` gave
    block: BlockId,
    #[command(flatten)]
    format: Format,
}

impl BlockInfo {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let ((file, block), mut out) =
            (remote.client()?.locate_block(self.block)?, Output::stdout()?);
        if self.format.json {
            out.json(&to_json(&file, &block))?;
        } else {
            let wanted = file.layout.map_or(0, |layout| layout.replication);
            out.line(format_args!("block     {}", block.id))?;
            out.line(format_args!("file      {}", escape(file.path.as_bytes())))?;
            out.line(format_args!(
                "range     {:?} ({})",
                block.range(),
                ByteSize(block.len.into())
            ))?;
            out.line(format_args!("replicas  {} of {wanted}", block.servers.len()))?;
            out.line(format_args!("servers   {}", places(&block)))?;
        }
        out.finish()
    }
}

fn addresses(servers: &[Server]) -> impl Iterator<Item = String> {
    servers.iter().map(|server| server.address.to_string())
}

fn places(block: &BlockStatus) -> String {
    let damaged = addresses(&block.damaged).map(|address| address + "(damaged)");
    let places: Vec<_> = addresses(&block.servers).chain(damaged).collect();
    if places.is_empty() { "missing".into() } else { places.join(",") }
}

fn to_line(block: &BlockStatus) -> String {
    format!("{} {:?} {}", block.id, block.range(), places(block))
}

fn to_json(file: &Entry, block: &BlockStatus) -> Value {
    json!({
        "id": block.id,
        "path": file.path,
        "offset": block.offset,
        "len": block.len,
        "replication": file.layout.map(|layout| layout.replication),
        "servers": addresses(&block.servers).collect::<Value>(),
        "damaged": addresses(&block.damaged).collect::<Value>(),
    })
}
