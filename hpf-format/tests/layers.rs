//! Each folder of `src` uses only the layers below it, as `ARCHITECTURE.md` draws them.

#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

/// From the bottom up. Folders on one line may not use each other.
const LAYERS: &[&[&str]] = &[
    &["error"],
    &["util"],
    &["format"],
    &["spill"],
    &["store"],
    &["io"],
    &["part", "index", "catalog"],
    &["layer"],
    &["history"],
    &["snapshot"],
    &["read"],
    &["write"],
    &["ops"],
    &["testing"],
];

type ModulePath = Vec<String>;

/// Each file by its path below `src`.
type Sources = BTreeMap<String, String>;

fn read_sources(folder: &Path, prefix: &str, sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() {
            read_sources(&entry.path(), &format!("{name}/"), sources);
        } else {
            sources.insert(name, fs::read_to_string(entry.path()).unwrap());
        }
    }
}

fn sources() -> Sources {
    let mut sources = Sources::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut sources);
    sources
}

/// Every path in `tokens`, with the groups of a `use` spelt out. Unit tests may use any layer.
fn paths(tokens: TokenStream, prefix: &[String], found: &mut Vec<ModulePath>) {
    let (mut path, mut colons, mut is_test) = (prefix.to_vec(), 2, false);
    for token in tokens {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Ident(name) if colons == 2 => path.push(name.to_string()),
            TokenTree::Group(group) if colons == 2 => {
                paths(group.stream(), &std::mem::replace(&mut path, prefix.to_vec()), found);
            }
            other => {
                let ended = std::mem::replace(&mut path, prefix.to_vec());
                match other {
                    TokenTree::Ident(name) => {
                        is_test = ended == ["mod"] && name == "tests";
                        path.push(name.to_string());
                    }
                    TokenTree::Group(group) if !std::mem::take(&mut is_test) => {
                        paths(group.stream(), &[], found);
                    }
                    _ => {}
                }
                found.push(ended);
            }
        }
        colons = 0;
    }
    found.push(path);
}

fn paths_in(source: &str) -> Vec<ModulePath> {
    let mut found = Vec::new();
    paths(source.parse().unwrap(), &[], &mut found);
    found
}

/// For each folder, the folders that it uses, and a file that does so.
fn uses(sources: &Sources) -> BTreeMap<(String, String), String> {
    let exported = paths_in(&sources["lib.rs"]).into_iter().filter(|path| path.len() > 1);
    let exported: BTreeMap<_, _> =
        exported.map(|path| (path.last().unwrap().clone(), path)).collect();
    let folders: BTreeSet<_> =
        sources.keys().filter_map(|file| Some(file.rsplit_once('/')?.0)).collect();
    let mut uses = BTreeMap::new();
    for (file, source) in sources {
        let Some((folder, _)) = file.rsplit_once('/').filter(|(_, name)| *name != "tests.rs")
        else {
            continue;
        };
        let module: ModulePath = file
            .trim_end_matches(".rs")
            .trim_end_matches("/mod")
            .split('/')
            .map(Into::into)
            .collect();
        for path in paths_in(source) {
            let supers = path.iter().take_while(|step| *step == "super").count();
            let mut target = match path.split_first() {
                Some((first, rest)) if first == "crate" => rest.to_vec(),
                _ if supers > 0 => [&module[..module.len() - supers], &path[supers..]].concat(),
                _ => continue,
            };
            target = target.first().and_then(|name| exported.get(name)).unwrap_or(&target).clone();
            let used = (1..=target.len())
                .rev()
                .map(|len| target[..len].join("/"))
                .find(|it| folders.contains(&**it));
            uses.extend(used.map(|used| ((folder.to_owned(), used), file.clone())));
        }
    }
    uses
}

fn violations(sources: &Sources) -> Vec<String> {
    let top = |folder: &str| folder.split('/').next().unwrap().to_owned();
    let level =
        |folder: &str| LAYERS.iter().position(|layer| layer.contains(&&*top(folder))).unwrap();
    let is_nested = |a: &str, b: &str| Path::new(a).starts_with(b) || Path::new(b).starts_with(a);
    let mut uses = uses(sources);
    uses.retain(|(from, to), _| !is_nested(from, to));
    let leads_back = |from: &String, to: &String| {
        let mut reached = vec![to];
        while let Some((_, next)) =
            uses.keys().find(|(a, b)| reached.contains(&a) && !reached.contains(&b))
        {
            reached.push(next);
        }
        reached.contains(&from)
    };
    let is_wrong = |(from, to): &(String, String)| {
        if top(from) == top(to) { leads_back(from, to) } else { level(from) <= level(to) }
    };
    uses.iter()
        .filter(|(edge, _)| is_wrong(edge))
        .map(|((_, to), file)| format!("{file} uses {to}"))
        .collect()
}

#[test]
fn no_folder_uses_a_layer_above_its_own_and_none_is_in_a_cycle() {
    let sources = sources();
    assert_eq!(violations(&sources), [""; 0]);
    let outside_folders: Vec<_> = sources.keys().filter(|file| !file.contains('/')).collect();
    assert_eq!(outside_folders, ["lib.rs", "model_tests.rs"]);
}

#[test]
fn a_wrong_import_is_caught_however_it_is_written() {
    for (file, code, expected) in [
        ("index/new.rs", "use crate::snapshot::Snapshot;", "snapshot"),
        ("index/new.rs", "use crate::{Result, catalog::{self, CatalogRoot}};", "catalog"),
        ("layer/new.rs", "use crate::{Error, Reader};", "read"),
        ("io/new.rs", "fn f() { g!(super::super::history::manifests::newest()) }", "history"),
        ("format/new.rs", "fn f(writer: &crate::Writer) {}", "write"),
        ("ops/verify/new.rs", "use super::super::repair::RepairOptions;", "ops/repair"),
    ] {
        let mut sources = sources();
        sources.insert(file.into(), code.into());
        assert!(violations(&sources).contains(&format!("{file} uses {expected}")), "{code}");
    }
}

#[test]
fn the_diagram_shows_the_layers_in_this_order() {
    let page = include_str!("../../ARCHITECTURE.md");
    let diagram = page.split("```").nth(1).unwrap();
    let drawn =
        diagram.lines().filter_map(|line| Some(line.strip_prefix("| ")?.split_once("  ")?.0));
    let checked = LAYERS.iter().rev().skip(1).map(|layer| layer.join(", "));
    assert_eq!(drawn.collect::<Vec<_>>(), checked.collect::<Vec<_>>());
}
