use std::collections::BTreeSet;

use hpf_format::name::{escape, normalize};
use hpf_format::{Action, Kind, Node, Pattern, Reader, Tree, Writer};

use super::pack::print_action;
use crate::args::{self, Changing, Names};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::report::{Report, count};

/// Remove entries, all in one commit
///
/// Older generations still have them, so `hpf restore` can undo this until those expire.
/// `hpf erase` removes files from the history too.
#[derive(clap::Args)]
#[command(mut_arg("given", |names| names.required_unless_present("glob")))]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    #[command(flatten)]
    names: Names,
    /// Also remove the names that match, as in .gitignore; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = args::parsed::<Pattern>)]
    glob: Vec<Pattern>,
    /// Remove folders, with everything in them
    #[arg(short, long)]
    recursive: bool,
    /// Only list what would be removed
    #[arg(short = 'n', long)]
    dry_run: bool,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let archive = self.location.archive()?;
        let reader = Reader::open_briefly(&archive)?;
        let mut writer = (!self.dry_run).then(|| Writer::open(&archive)).transpose()?;
        let mut paths = BTreeSet::new();
        for name in self.names.all()? {
            let name = name?;
            let nodes = nodes_of(&reader, &name, self.recursive)?;
            match &mut writer {
                Some(writer) => {
                    nodes.into_iter().try_for_each(|node| writer.remove(node?.name()))?;
                }
                None => drop(paths.insert(normalize(&name)?.into_owned())),
            }
        }
        for pattern in &self.glob {
            reader.tree().for_each_match(pattern, self.recursive, |node| match &mut writer {
                Some(writer) => writer.remove(node.name()),
                None => {
                    paths.insert(node.name().into());
                    Ok(())
                }
            })?;
        }
        let Some(mut writer) = writer else {
            let removed = count(plan(reader.tree(), &paths, self.recursive)?, "entry", "entries");
            report.summary(format_args!("{removed} would be removed (dry run)"));
            return Ok(());
        };
        let commit = writer.commit()?;
        report.committed(&commit, report.counts(commit.changes));
        Ok(())
    }
}

/// Lists and counts the files and links that would go.
fn plan(tree: Tree<'_>, paths: &BTreeSet<Vec<u8>>, recursive: bool) -> Result<u64> {
    let (mut out, mut removed) = (Output::stdout()?, 0);
    // No paths would mean everything.
    for node in tree.walk_all(&Vec::from_iter(paths))?.take_while(|_| !paths.is_empty()) {
        let node = node?;
        if node.kind() != Kind::Folder && (recursive || paths.contains(node.name())) {
            print_action(&mut out, Action::Remove, node.name())?;
            removed += 1;
        }
    }
    out.finish().map(|()| removed)
}

/// The entries that `name` stands for. It is an error if there is none, except at the root.
fn nodes_of(
    reader: &Reader,
    name: &[u8],
    recursive: bool,
) -> Result<impl Iterator<Item = hpf_format::Result<Node>> + use<>> {
    if name.is_empty() {
        return Err(Failure::new("a name is empty", "to remove everything, use `-r /`"));
    }
    let (path, mut nodes) = (normalize(name)?, reader.tree().walk(name, None)?.peekable());
    let is_file = |node: &Node| node.name() == &*path && node.kind() != Kind::Folder;
    if !recursive && !nodes.peek().is_some_and(|first| first.as_ref().map_or(true, is_file)) {
        let message = format!("{}: {}: a folder", reader.archive(), escape(name));
        return Err(Failure::new(message, "use -r to remove it with everything in it"));
    }
    let entries = nodes.filter(|node| node.as_ref().map_or(true, |it| it.metadata().is_some()));
    Ok(entries.take(if recursive { usize::MAX } else { 1 }))
}
