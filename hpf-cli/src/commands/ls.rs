use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use hpf_format::name::{ancestors, normalize};
use hpf_format::{Kind, Metadata, Node, Pattern, Tree};
use serde_json::{Value, json};

use super::ls_attributes::{add_to_json, columns, set_bytes};
use crate::args::{self, Reading};
use crate::failure::{Failure, Result};
use crate::output::{self, Output};
use crate::report::Report;

/// List the full names of files and links, in byte order
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    /// List only this entry and what is below it
    path: Option<OsString>,
    /// Also show each mode, link count, owner, group, size, time (UTC) and link target
    #[arg(short, long)]
    long: bool,
    /// End each name with NUL instead of a newline
    #[arg(short = '0', long)]
    null: bool,
    /// Print a JSON object for each entry, one a line
    #[arg(long, conflicts_with_all = ["long", "null"])]
    json: bool,
    /// List only names that match, as in .gitignore; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = args::parsed::<Pattern>)]
    glob: Vec<Pattern>,
    /// Also list the folders below PATH, each with a slash at its end
    #[arg(long)]
    dirs: bool,
    /// Go at most N levels below PATH, and list the folders at that level
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    depth: Option<u16>,
}

impl super::Run for Args {
    fn run(self, _: &mut Report) -> Result {
        let reads_links = self.long || self.json;
        let reader = if reads_links { self.reading.open() } else { self.reading.open_briefly() }?;
        let path = normalize(self.path.as_deref().unwrap_or_default().as_bytes())?;
        let (tree, depth, mut out) =
            (reader.tree(), self.depth.map(usize::from), Output::stdout()?);
        let level = |name: &[u8]| if name.is_empty() { 0 } else { ancestors(name).count() + 1 };
        let is_listed = |node: &Node| {
            // Without --dirs, only the folders at which the depth stops are listed.
            let is_shown = || match level(node.name()) - level(&path) {
                0 => false,
                below => self.dirs || Some(below) == depth,
            };
            node.kind() != Kind::Folder || is_shown()
        };
        let mut nodes = tree.walk_matching(&path, depth, &self.glob)?;
        if reads_links {
            let nodes = nodes.filter(|node| node.as_ref().map_or(true, is_listed));
            for node in tree.prefetch(nodes, |node| node.kind() == Kind::Link) {
                self.print(tree, &node?, &mut out)?;
            }
        } else {
            let mut node = Node::default();
            while nodes.next_into(&mut node)? {
                if is_listed(&node) {
                    self.print(tree, &node, &mut out)?;
                }
            }
        }
        out.finish()
    }
}

impl Args {
    fn print(&self, tree: Tree<'_>, node: &Node, out: &mut Output) -> Result {
        let (name, kind, metadata) = (node.name(), node.kind(), node.metadata());
        let mut target = ((self.long || self.json) && kind == Kind::Link).then(Vec::new);
        if let Some(target) = &mut target {
            tree.open(node)?
                .read_to_end(target)
                .map_err(|error| Failure::io("a link", "read it", error))?;
        }
        if self.json {
            let mut object = to_json(name, kind, metadata, target.as_deref());
            add_to_json(&mut object, node.attributes());
            return out.json(&object);
        }
        let owner = || columns(node.attributes());
        match metadata.filter(|_| self.long) {
            Some(metadata) => {
                let (mode, time) =
                    (mode_string(kind, metadata.mode()), output::time(metadata.modified(), false));
                out.text(format_args!("{mode} {} {:>12} {time} ", owner(), metadata.size()))?;
            }
            None if self.long => {
                out.text(format_args!("d????????? {} {:>12} {:<20} ", owner(), 0, "-"))?;
            }
            None => {}
        }
        out.name(name)?;
        if kind == Kind::Folder {
            out.bytes(b"/")?;
        }
        if let Some(target) = target {
            out.bytes(b" -> ")?;
            out.name(&target)?;
        }
        out.bytes(if self.null { b"\0" } else { b"\n" })
    }
}

fn to_json(name: &[u8], kind: Kind, metadata: Option<&Metadata>, target: Option<&[u8]>) -> Value {
    let mut object = json!({
        "name": "",
        "kind": kind.to_string(),
        "size": metadata.map_or(0, Metadata::size),
        "mode": metadata.map(Metadata::mode),
        "mtime": metadata.map(|metadata| output::time(metadata.modified(), true)),
    });
    for (field, bytes) in [("name", Some(name)), ("target", target)] {
        let Some(bytes) = bytes else { continue };
        set_bytes(&mut object, field, bytes);
    }
    object
}

/// The mode as `ls -l` shows it.
fn mode_string(kind: Kind, mode: u32) -> String {
    let mut text = String::from(match kind {
        Kind::Folder => 'd',
        Kind::Link => 'l',
        _ => '-',
    });
    for (shift, special, letters) in
        [(6, 0o4000, ['S', 's']), (3, 0o2000, ['S', 's']), (0, 0o1000, ['T', 't'])]
    {
        let bit = |bit: u32| usize::from(mode >> shift & bit != 0);
        let last = if mode & special == 0 { ['-', 'x'] } else { letters };
        text.extend([['-', 'r'][bit(4)], ['-', 'w'][bit(2)], last[bit(1)]]);
    }
    text
}
