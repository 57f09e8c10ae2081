//! `Tree` and `Dataset` against a model.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use fastrand::Rng;
use hpf_format::store::MemoryStore;
use hpf_format::{
    Archive, Content, Dataset, ErrorKind, Kind, Node, Pattern, Reader, Result, Writer, name,
};

/// Each node by its name, with a slash if it is a folder, and whether it has an entry.
type Model = BTreeMap<String, bool>;

/// Names that sort awkwardly around a slash, over several layers.
fn random_archive(rng: &mut Rng) -> (Reader, Model) {
    let archive = Archive::new(MemoryStore::new());
    let (mut writer, mut entries) = (Writer::open(&archive).unwrap(), BTreeMap::new());
    for _ in 0..rng.usize(..40) {
        let steps =
            (0..rng.usize(1..4)).map(|_| ["a", "a.b", "a.b.c", "a0", "a b", "b"][rng.usize(..6)]);
        let name = steps.collect::<Vec<_>>().join("/");
        match rng.u8(..8) {
            0 => drop((writer.remove(&name).unwrap(), entries.remove(&name))),
            1 => drop(writer.commit().unwrap()),
            2..5 => drop((writer.put(&name, &name).unwrap(), entries.insert(name, ""))),
            _ => drop((
                writer.put_entry(&name, Content::Folder, 0o700, UNIX_EPOCH).unwrap(),
                entries.insert(name, "/"),
            )),
        }
    }
    writer.commit().unwrap();
    let folders = entries
        .keys()
        .flat_map(|name| name.match_indices('/').map(|(at, _)| (name[..=at].into(), false)));
    let mut model: Model = folders.collect();
    model.extend(entries.iter().map(|(name, slash)| (format!("{name}{slash}"), true)));
    (Reader::open(&archive).unwrap(), model)
}

fn shown(node: &Node) -> (String, bool) {
    let slash = if node.kind() == Kind::Folder { "/" } else { "" };
    (format!("{}{slash}", str::from_utf8(node.name()).unwrap()), node.metadata().is_some())
}

fn all_shown(nodes: impl Iterator<Item = Result<Node>>) -> Vec<(String, bool)> {
    nodes.map(|node| shown(&node.unwrap())).collect()
}

fn those(model: &Model, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, bool)> {
    model.clone().into_iter().filter(|(key, _)| is_wanted(key)).collect()
}

fn bare(key: &str) -> &str {
    key.trim_end_matches('/')
}

fn is_within(key: &str, path: &str) -> bool {
    path.is_empty() || key == path || key.starts_with(&format!("{path}/"))
}

fn level(key: &str) -> usize {
    key.split_terminator('/').count()
}

#[test]
fn walks_give_each_node_once_and_each_folder_right_before_its_contents() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..100 {
        let (reader, model) = random_archive(&mut rng);
        let paths: Vec<_> = model.keys().map(|key| bare(key)).chain([""]).collect();
        for &path in &paths {
            let depth = Some(rng.usize(..4)).filter(|&depth| depth < 3);
            let is_near = |key: &str| depth.is_none_or(|depth| level(key) <= level(path) + depth);
            if (path, depth) != ("", Some(0)) {
                let expected = those(&model, |key| is_within(key, path) && is_near(key));
                assert_eq!(
                    all_shown(reader.tree().walk(path, depth).unwrap()),
                    expected,
                    "{path} {depth:?}"
                );
            }
            let chosen = [path, paths[rng.usize(..paths.len())]];
            let is_above = |key: &str, path: &str| key.ends_with('/') && path.starts_with(key);
            let expected = those(&model, |key| {
                chosen.iter().any(|path| is_within(key, path) || is_above(key, path))
            });
            assert_eq!(all_shown(reader.tree().walk_all(&chosen).unwrap()), expected, "{chosen:?}");
            let files = expected.iter().filter(|(key, _)| !key.ends_with('/'));
            assert_eq!(
                reader.tree().size_of(&chosen).unwrap(),
                files.map(|(key, _)| key.len() as u64).sum()
            );
        }
        assert_eq!(reader.tree().walk("c", None).unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[test]
fn patterns_give_what_filtering_a_whole_walk_would() {
    let mut rng = Rng::with_seed(1);
    let globs = ["a*", "*.b", "/a", "/a*", "/a.b*/**", "a/a*", "a/*/", "a0/**/b", "/b/a?b", "/c*"];
    for _ in 0..100 {
        let (reader, model) = random_archive(&mut rng);
        let tree = reader.tree();
        for path in model.keys().map(|key| bare(key)).chain([""; 20]) {
            let patterns = [(); 2].map(|()| globs[rng.usize(..globs.len())].parse().unwrap());
            let matching = |nodes: Vec<(String, bool)>, patterns: &[Pattern]| {
                let is_match = |(key, _): &(String, bool)| {
                    patterns.iter().any(|it| it.matches(bare(key).as_bytes(), key.ends_with('/')))
                };
                nodes.into_iter().filter(is_match).collect::<Vec<_>>()
            };
            let depth = Some(rng.usize(1..5)).filter(|&depth| depth < 3);
            assert_eq!(
                all_shown(tree.walk_matching(path, depth, &patterns).unwrap()),
                matching(all_shown(tree.walk(path, depth).unwrap()), &patterns),
                "{path} {depth:?} {patterns:?}"
            );
            let files = |pattern| all_shown(tree.files(path.as_bytes(), pattern, b"").unwrap());
            assert_eq!(files(Some(&patterns[0])), matching(files(None), &patterns[..1]));
        }
    }
}

#[test]
fn a_folder_lists_the_same_from_any_page_on_and_as_a_lookup_finds_it() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..100 {
        let (reader, model) = random_archive(&mut rng);
        let tree = reader.tree();
        for folder in model.keys().filter(|key| key.ends_with('/')).map(|key| bare(key)).chain([""])
        {
            let mut expected =
                those(&model, |key| is_within(key, folder) && level(key) == level(folder) + 1);
            expected.sort_by_key(|(key, _)| format!("{}/", bare(key)));
            let children: Vec<_> = tree.children(folder, "").unwrap().map(Result::unwrap).collect();
            assert_eq!(children.iter().map(shown).collect::<Vec<_>>(), expected);
            for (place, child) in children.iter().enumerate() {
                assert_eq!(
                    child.is_shadowed(),
                    model.contains_key(&format!("{}/", shown(child).0))
                );
                if !child.is_shadowed() {
                    assert_eq!(tree.get(child.name()).unwrap().as_ref(), Some(child));
                    let rest = tree.children(folder, name::split(child.name()).1).unwrap();
                    assert_eq!(all_shown(rest), expected[place + 1..]);
                }
                if child.kind() == Kind::File {
                    assert_eq!(
                        std::io::read_to_string(tree.open(child).unwrap()).unwrap(),
                        shown(child).0
                    );
                }
            }
        }
    }
}

#[test]
fn a_node_of_another_generation_is_refused() {
    let archive = Archive::new(MemoryStore::new());
    let mut writer = Writer::open(&archive).unwrap();
    let [old, new] = ["old", "new"].map(|content| {
        writer.put("a", content).unwrap();
        writer.commit().unwrap();
        Reader::open(&archive).unwrap()
    });
    let node = old.tree().get("a").unwrap().unwrap();
    assert_eq!(new.tree().open(&node).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_data_set_has_the_files_and_the_links_to_files_at_the_same_positions_in_any_process() {
    let archive = Archive::new(MemoryStore::new());
    let (mut writer, mut expected) = (Writer::open(&archive).unwrap(), Vec::new());
    writer.put("target", b"linked").unwrap();
    for number in 0..5000 {
        let name = format!("set/{number:04}.{}", if number % 5 == 0 { "txt" } else { "jpg" });
        let (content, bytes) = match number % 7 {
            0 => (Content::Link(b"../target"), Some("linked")),
            1 => (Content::Link(b"nowhere"), None),
            2 => (Content::Folder, None),
            _ => (Content::File(&mut name.as_bytes()), Some(&*name)),
        };
        writer.put_entry(&name, content, 0o755, UNIX_EPOCH).unwrap();
        expected.extend(
            bytes
                .filter(|_| number % 5 != 0)
                .map(|bytes| (name.clone().into_bytes(), bytes.as_bytes().to_vec().into())),
        );
    }
    writer.commit().unwrap();
    let reader = Reader::open(&archive).unwrap();
    let mut selection = hpf_format::Selection::default();
    (selection.prefix, selection.pattern) = ("set".into(), Some("*.jpg".parse().unwrap()));
    let first = Dataset::new(&reader, selection.clone()).unwrap();
    writer.remove("set/0003.jpg").unwrap();
    writer.commit().unwrap();

    let mut positions: Vec<_> = (0..expected.len() as u64).collect();
    Rng::with_seed(3).shuffle(&mut positions);
    let expected: Vec<_> =
        positions.iter().map(|&position| expected[position as usize].clone()).collect();
    for dataset in [&first, &Dataset::resume(&archive, &first.ticket()).unwrap()] {
        assert!(dataset.get_many(&positions).unwrap() == expected);
        assert_eq!(dataset.get_many(&[dataset.len()]).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert!(Dataset::resume(&archive, &reader.ticket()).is_err());
    selection.prefix.pop();
    assert_eq!(Dataset::new(&reader, selection).unwrap_err().kind(), ErrorKind::NotFound);
}
