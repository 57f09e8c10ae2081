//! `ls`, `mkdir`, `mv` and `rm`.

use hpf_dfs::{Client, Entry};
use serde_json::{Value, json};

use super::Format;
use super::remote::{Remote, destination};
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::report::{Report, count};

/// List a folder, with each file's replication, size and time
#[derive(clap::Args)]
pub(super) struct Ls {
    /// The folder or file to list
    #[arg(default_value = "/")]
    path: String,
    /// Also list everything in its subfolders
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    #[command(flatten)]
    format: Format,
}

impl Ls {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let ((client, path), mut out) = (remote.at(&self.path)?, Output::stdout()?);
        for entry in entries(&client, path, self.recursive)? {
            let entry = entry?;
            if self.format.json {
                out.json(&to_json(&entry))?;
                continue;
            }
            let (replication, size) = match entry.layout {
                Some(layout) => (format!("{}x", layout.replication), entry.size.to_string()),
                None => ("-".into(), "-".into()),
            };
            let time = output::time(entry.modified(), false);
            out.text(format_args!("{replication:>2} {size:>13} {time} "))?;
            out.name(entry.path.as_bytes())?;
            out.line("")?;
        }
        out.finish()
    }
}

/// What is in the folder at `path`, or the file there.
pub(super) fn entries(
    client: &Client,
    path: &str,
    recursive: bool,
) -> Result<Box<dyn Iterator<Item = hpf_dfs::Result<Entry>>>> {
    Ok(match client.stat(path)? {
        file if !file.is_folder() => Box::new([Ok(file)].into_iter()),
        _ if recursive => Box::new(client.walk(path)?),
        _ => Box::new(client.list(path)?),
    })
}

pub(super) fn to_json(entry: &Entry) -> Value {
    json!({
        "path": entry.path,
        "kind": if entry.is_folder() { "folder" } else { "file" },
        "size": entry.size,
        "modified": output::time(entry.modified(), true),
        "replication": entry.layout.map(|layout| layout.replication),
        "block_size": entry.layout.map(|layout| layout.block_size),
        "records": entry.layout.map(|layout| layout.records),
    })
}

/// Make folders, and any missing ones above them
#[derive(clap::Args)]
pub(super) struct Mkdir {
    /// The folders to make
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<String>,
    /// Ignored, since missing parent folders are always made
    #[arg(short, long, hide = true)]
    parents: bool,
}

impl Mkdir {
    pub(super) fn run(self, remote: &Remote) -> Result {
        self.paths.iter().try_for_each(|path| {
            let (client, path) = remote.at(path)?;
            Ok(client.make_folder(path)?)
        })
    }
}

/// Move or rename a file or folder, all at once
#[derive(clap::Args)]
pub(super) struct Mv {
    /// The file or folder to move
    from: String,
    /// The new path, or an existing folder to move it into
    to: String,
}

impl Mv {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let ((client, from), (other, to)) = (remote.at(&self.from)?, remote.at(&self.to)?);
        if client.server() != other.server() {
            let message = format!("{} and {} may be two clusters", client.server(), other.server());
            return Err(Failure::new(message, "give both paths the same server"));
        }
        Ok(client.rename(from, &destination(&client, to, client.stat(from)?.name())?)?)
    }
}

/// Remove files and empty folders, for good
#[derive(clap::Args)]
pub(super) struct Rm {
    /// What to remove, in order. It stops at the first error
    #[arg(value_name = "PATH", required_unless_present = "unknown_blocks")]
    paths: Vec<String>,
    /// Remove folders, with everything in them
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    /// Delete the blocks that `metrics` counts as unknown. They may belong to lost files
    #[arg(long, conflicts_with = "paths")]
    unknown_blocks: bool,
}

impl Rm {
    pub(super) fn run(self, remote: &Remote, report: &mut Report) -> Result {
        if self.unknown_blocks {
            let blocks = remote.client()?.remove_unknown_blocks()?;
            report.summary(format_args!("{} removed", count(blocks, "block", "blocks")));
        }
        let remove = if self.recursive { Client::remove_all } else { Client::remove };
        self.paths.iter().try_for_each(|path| {
            let (client, path) = remote.at(path)?;
            Ok(remove(&client, path)?)
        })
    }
}
