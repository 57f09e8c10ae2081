use std::collections::BTreeMap;
use std::fs;

use super::namespace::Need;
use super::outcomes::REMEMBERED;
use super::{Namespace, Record, StateFolder, discarded, log, snapshot, staging};
use crate::edit::{Edit, Outcome, Roster, Term};
use crate::path::DfsPath;
use crate::{BlockId, ErrorKind, Id, Layout, Server};

const CLUSTER: Id = Id(1);

fn path(text: &str) -> DfsPath {
    DfsPath::new(text).unwrap()
}

fn make_folder(number: u64) -> Record {
    Record {
        request: Id(number),
        time_ms: 5,
        edit: Edit::MakeFolder { path: path(&format!("d{number}")) },
    }
}

fn log_of(records: u64) -> Vec<u8> {
    let mut bytes = log::empty(CLUSTER);
    (1..=records).for_each(|number| log::append(number, &make_folder(number), &mut bytes));
    bytes
}

/// The number of records that a log has, unless it is refused.
fn replayed(bytes: &[u8]) -> Option<u64> {
    let mut last = 0;
    log::read(bytes, CLUSTER, 1, |sequence, _, _| last = sequence).ok().map(|_| last)
}

#[test]
fn a_log_cut_anywhere_keeps_its_whole_records() {
    let (bytes, ends) = (log_of(3), [0, 1, 2, 3].map(|records| log_of(records).len()));
    for cut in ends[0]..=bytes.len() {
        let whole = ends.iter().rposition(|&end| end <= cut).map(|count| count as u64);
        assert_eq!(replayed(&bytes[..cut]), whole, "{cut}");
        assert_eq!(replayed(&[&bytes[..cut], &[0; 100]].concat()), whole, "{cut}");
    }
}

#[test]
fn a_flipped_bit_is_refused_unless_it_is_in_the_last_record() {
    let (mut bytes, last) = (log_of(3), log_of(2).len());
    for bit in 0..8 * bytes.len() {
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(replayed(&bytes), (bit / 8 >= last).then_some(2), "{bit}");
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn the_example_in_the_spec_is_what_is_written() {
    let spec = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../spec/dfs.md")).unwrap();
    let example = spec.split("```hex\n").nth(1).unwrap().split("```").next().unwrap();
    let words = example.lines().flat_map(|line| line.split('#').next().unwrap().split_whitespace());
    let servers = vec![Server { id: Id(7), address: ([10, 0, 0, 2], 35001).into() }];
    let term = Term { recovery: 0, start: 1, id: Id(9) };
    let edit = Edit::Enlist { term, roster: Roster { copies: 1, servers } };
    let mut written = log_of(1);
    log::append(2, &Record { request: Id(2), time_ms: 5, edit }, &mut written);
    let shown: Vec<_> = words.map(|word| u8::from_str_radix(word, 16).unwrap()).collect();
    assert_eq!(shown, written, "{written:02x?}");
}

#[test]
fn a_checkpoint_that_stops_at_any_step_loses_nothing_but_a_missing_log_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let load = || StateFolder::load(folder.path());
    let log = |first: u64| folder.path().join(format!("edits-{first:020}"));
    for number in 1..=3 {
        let mut loaded = load().unwrap();
        assert_eq!(loaded.namespace.folder_count(), number - 1);
        loaded.folder.append([make_folder(number)].iter()).unwrap();
        loaded.namespace.apply(&make_folder(number), &mut Vec::new());
        drop(loaded.folder.begin_checkpoint(number, snapshot::save(&loaded.namespace)).unwrap());
    }
    let second = fs::read(log(2)).unwrap();
    fs::remove_file(log(2)).unwrap();
    assert_eq!(load().err().unwrap().kind(), ErrorKind::Damaged);
    fs::write(log(2), &second).unwrap();

    let mut loaded = load().unwrap();
    loaded.folder.replace_snapshot(snapshot::save(&loaded.namespace)).unwrap();
    assert_eq!([1, 2, 3, 4].map(|first| log(first).exists()), [false, false, false, true]);
    fs::write(log(2), &second).unwrap();
    assert_eq!(load().unwrap().namespace, loaded.namespace);
}

#[test]
fn a_copy_takes_only_the_next_records_and_a_snapshot_from_the_middle_of_its_log() {
    let [own, copied] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let mut loaded = StateFolder::load(own.path()).unwrap();
    let mut copy = StateFolder::create(copied.path(), &snapshot::save(&loaded.namespace)).unwrap();
    let records = [1, 2, 3].map(make_folder);
    let encoded = loaded.folder.append(records.iter()).unwrap();
    assert!(copy.append_encoded(&encoded[1]).is_err());
    assert!(copy.append_encoded(&encoded[0][..25]).is_err());
    copy.append_encoded(&encoded.concat()).unwrap();
    loaded.namespace.replay(&records[0]);
    copy.replace_snapshot(snapshot::save(&loaded.namespace)).unwrap();

    assert_eq!(StateFolder::open(copied.path()).unwrap().unwrap().position, loaded.folder.position);
    let [own, copied] = [&own, &copied].map(|it| StateFolder::load(it.path()).unwrap().namespace);
    assert!(own == copied && own.folder_count() == 3);
}

#[test]
fn an_exchange_of_states_that_stops_at_any_step_leaves_the_old_or_the_new() {
    let log = "edits-00000000000000000001";
    let steps = [
        "mv next.draft next.whole".into(),
        format!("rm {log}"),
        "rm snapshot".into(),
        "mv next.whole next.moving".into(),
        format!("mv next.moving/{log} ."),
        "mv next.moving/snapshot .".into(),
    ];
    for done in 0..=steps.len() {
        let folder = tempfile::tempdir().unwrap();
        let old = StateFolder::load(folder.path()).unwrap().namespace.cluster;
        let draft = staging::begin(folder.path()).unwrap();
        let mut new =
            StateFolder::create(&draft, &snapshot::save(&Namespace::new(CLUSTER))).unwrap();
        new.append([make_folder(1)].iter()).unwrap();
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", &steps[..done].join(";")]).current_dir(&folder);
        assert!(shell.status().unwrap().success());
        let found = StateFolder::load(folder.path()).unwrap().namespace;
        assert_eq!(
            (found.cluster, found.sequence),
            if done == 0 { (old, 0) } else { (CLUSTER, 1) }
        );
    }
}

#[test]
fn only_the_blocks_of_files_that_are_known_to_have_gone_are_unneeded() {
    let (mut namespace, mut requests) = (Namespace::new(CLUSTER), (1000..).map(Id));
    let mut apply = |namespace: &mut Namespace, request: Option<Id>, edit| {
        let request = request.or_else(|| requests.next()).unwrap();
        namespace.replay(&Record { request, time_ms: 0, edit });
    };
    let need = |namespace: &Namespace, file| namespace.need(BlockId { file: Id(file), index: 0 });
    let layout = Layout { block_size: 1024, replication: 1, records: false };
    let many = 2 * discarded::REMEMBERED as u64;
    for file in (0..many + 3).map(Id) {
        apply(&mut namespace, Some(file), Edit::Begin { path: path("free"), overwrite: false });
    }
    // The last of these finds its path taken.
    for (file, name) in (0..=many).map(|number| (Id(number), number % many)) {
        let (path, blocks) = (path(&format!("d/{name:03}")), vec![1]);
        apply(&mut namespace, None, Edit::Finish { file, path, overwrite: false, layout, blocks });
    }
    apply(&mut namespace, None, Edit::Abandon { file: Id(many + 1) });
    apply(&mut namespace, None, Edit::Discard { files: vec![Id(0), Id(many + 2), Id(500)] });
    assert_eq!(
        [0, many, many + 1, many + 2, 500, 501].map(|file| need(&namespace, file)),
        [
            Need::Replicas { count: 1, len: 1 },
            Need::Nothing,
            Need::Nothing,
            Need::Pending,
            Need::Nothing,
            Need::Unknown
        ]
    );

    apply(&mut namespace, None, Edit::Remove { path: path("d"), recursive: true });
    let mut remembered = || {
        apply(&mut namespace, None, Edit::MakeFolder { path: path("d") });
        (0..many).filter(|&file| need(&namespace, file) == Need::Nothing).count()
    };
    assert_eq!(remembered() as u64, many);
    assert_eq!((0..many).map(|_| remembered()).min(), Some(discarded::REMEMBERED));
}

#[test]
fn a_request_is_remembered_until_enough_others_have_come() {
    let mut namespace = Namespace::new(CLUSTER);
    for number in 0..=REMEMBERED as u64 {
        assert_eq!(namespace.outcome_of(Id(0)).is_some(), number > 0);
        namespace.apply(&make_folder(number), &mut Vec::new());
    }
    assert_eq!(namespace.outcome_of(Id(0)), None);
}

/// The size of each file, and `None` for each folder, by paths that have no slash at the end.
#[derive(Default)]
struct Model(BTreeMap<String, Option<u64>>);

impl Model {
    fn tree(&self, top: &str) -> Vec<String> {
        let below = format!("{top}/");
        self.0.keys().filter(|path| *path == top || path.starts_with(&below)).cloned().collect()
    }

    /// Adds an entry and the folders above it, unless a file is in their way.
    fn add(&mut self, path: &str, size: Option<u64>) -> bool {
        let above = || path.match_indices('/').skip(1).map(|(slash, _)| &path[..slash]);
        let is_clear = above().all(|folder| !matches!(self.0.get(folder), Some(Some(_))));
        if is_clear {
            self.0.extend(above().map(|folder| (folder.into(), None)).chain([(path.into(), size)]));
        }
        is_clear
    }

    fn apply(&mut self, edit: &Edit) -> bool {
        match edit {
            Edit::Finish { path, overwrite, blocks, .. } => {
                self.0.get(path.as_str()).is_none_or(|old| *overwrite && old.is_some())
                    && self.add(path.as_str(), Some(blocks[0].into()))
            }
            Edit::MakeFolder { path } => {
                self.0.get(path.as_str()).is_none_or(Option::is_none)
                    && self.add(path.as_str(), None)
            }
            Edit::Rename { from, to } => {
                let (tree, from, to) = (self.tree(from.as_str()), from.as_str(), to.as_str());
                let is_free = !self.0.contains_key(to) && !to.starts_with(&format!("{from}/"));
                let moves = !tree.is_empty() && is_free && self.add(to, None);
                for old in tree.iter().filter(|_| moves) {
                    let size = self.0.remove(old).unwrap();
                    self.0.insert(old.replacen(from, to, 1), size);
                }
                moves
            }
            Edit::Remove { path, recursive } => {
                let tree = self.tree(path.as_str());
                let goes = tree.len() == 1 || (*recursive && !tree.is_empty());
                self.0.retain(|path, _| !(goes && tree.contains(path)));
                goes
            }
            _ => unreachable!(),
        }
    }
}

#[test]
fn random_edits_agree_with_a_model_and_survive_a_snapshot() {
    let (mut namespace, mut model) = (Namespace::new(CLUSTER), Model::default());
    let (mut rng, mut names) = (fastrand::Rng::with_seed(1), fastrand::Rng::with_seed(2));
    // These sort on both sides of `a/`.
    let mut any_path = || {
        let components = (0..names.u8(1..4)).map(|_| ["a", "a.", "a0"][names.usize(..3)]);
        path(&components.collect::<Vec<_>>().join("/"))
    };
    let layout = Layout { block_size: 1024, replication: 1, records: false };
    for number in 0..3000 {
        let mut apply = |id, edit| {
            namespace.apply(&Record { request: id, time_ms: number, edit }, &mut Vec::new())
        };
        let (file, flag) = (Id(2 * number), rng.bool());
        let edit = match rng.u8(..4) {
            0 => {
                apply(file, Edit::Begin { path: path("free"), overwrite: false });
                Edit::Finish {
                    file,
                    path: any_path(),
                    overwrite: flag,
                    layout,
                    blocks: vec![rng.u32(1..99)],
                }
            }
            1 => Edit::MakeFolder { path: any_path() },
            2 => Edit::Rename { from: any_path(), to: any_path() },
            _ => Edit::Remove { path: any_path(), recursive: flag },
        };
        assert_eq!(
            apply(Id(2 * number + 1), edit.clone()) == Outcome::Done,
            model.apply(&edit),
            "{edit:?}"
        );

        let listed = namespace.list("/", true, None);
        let listed =
            listed.map(|it| (it.path.trim_end_matches('/').into(), it.layout.map(|_| it.size)));
        assert_eq!(listed.collect::<BTreeMap<String, _>>(), model.0);
        let at_the_top = model.0.keys().filter(|path| path.rfind('/') == Some(0));
        assert_eq!(namespace.list("/", false, None).count(), at_the_top.count());
        assert_eq!(namespace.bytes, model.0.values().flatten().sum::<u64>());
        assert_eq!(snapshot::load(&snapshot::save(&namespace)).unwrap().1, namespace);
    }
}
