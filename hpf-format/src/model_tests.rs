//! Runs seeded random histories against a `BTreeMap`.
//!
//! These live in the crate because only here do catalogs have tiny blocks, and only here is there
//! a hash under which names collide.

use std::collections::BTreeMap;
use std::io::Read;
use std::num::NonZero;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;

use crate::format::{Manifest, PartInfo, Row};
use crate::history::creation;
use crate::index::COLLIDING_SEED;
use crate::layer::{Layer, Staged, StagedPart};
use crate::store::{LocalStore, MemoryStore, ReadStore, Store};
use crate::util::Cursor;
use crate::{
    Archive, At, Attributes, Changes, Commit, CompactOptions, Content, Dataset, Erase, ErrorKind,
    Kind, Metadata, Owner, Reader, Settings, VerifyOptions, Writer, WriterOptions,
};

const SEEDS: u64 = 20;
const STEPS: usize = 40;
const KEEP: u32 = 5;

/// They sort just before and after `/`, and are prefixes of each other.
const COMPONENTS: [&str; 5] = ["a", "a.txt", "a0", "b", "é"];

type Model = BTreeMap<String, (Metadata, Vec<u8>, Attributes)>;

struct Run {
    rng: Rng,
    archive: Archive,
    names: Vec<String>,
    /// What each generation so far must hold.
    generations: Vec<Model>,
    /// Makes each write's time unique, so that no version can pass for another.
    clock: u64,
    /// What an erasure has just made of the generation that it built on.
    erased: Option<Model>,
}

impl Run {
    fn new(seed: u64, hash_seed: u64, part_size: u64) -> Self {
        let archive = Archive::new(MemoryStore::new());
        let settings =
            Settings { part_size, shard_capacity: 4, keep: KEEP, keep_days: 0, level: 1 };
        let first = Manifest { seed: hash_seed, ..Manifest::first(settings).unwrap() };
        creation::publish_first(&archive, &first).unwrap();

        let mut names = COMPONENTS.map(String::from).to_vec();
        for parent in 0..20 {
            names.extend(COMPONENTS.map(|child| format!("{}/{child}", names[parent])));
        }
        Self {
            rng: Rng::with_seed(seed),
            archive,
            names,
            generations: vec![Model::new()],
            clock: 0,
            erased: None,
        }
    }

    /// Goes on from a golden archive in format 1, with its history.
    fn from_format_1(seed: u64, name: &str) -> Self {
        let golden =
            LocalStore::new(format!("{}/../spec/golden/v1/{name}.hpf", env!("CARGO_MANIFEST_DIR")));
        let store = MemoryStore::new();
        for folder in ["data", "manifests"] {
            for path in golden.names(folder).unwrap().iter().map(|name| format!("{folder}/{name}"))
            {
                store.publish(&path, &golden.read(&path, u64::MAX).unwrap()).unwrap();
            }
        }
        let mut run = Self { archive: Archive::new(store), ..Self::new(seed, 0, 1 << 30) };
        let log = run.archive.log().unwrap();
        run.generations.resize(log[0].generation as usize + 1, Model::new());
        for line in log {
            let reader = Reader::open_at(&run.archive, &At::Generation(line.generation)).unwrap();
            for node in reader.tree().walk("", None).unwrap().map(Result::unwrap) {
                let (Some(&metadata), mut bytes) = (node.metadata(), Vec::new()) else { continue };
                reader.tree().open(&node).unwrap().read_to_end(&mut bytes).unwrap();
                let name = String::from_utf8(node.name).unwrap();
                run.generations[line.generation as usize]
                    .insert(name, (metadata, bytes, Attributes::default()));
            }
        }
        let old = run.generations.iter().flat_map(Model::keys).cloned();
        run.names.splice(..0, old.collect::<std::collections::BTreeSet<_>>());
        run
    }

    fn model(&self) -> &Model {
        self.generations.last().unwrap()
    }

    fn name(&mut self) -> String {
        // Short names come up more often, so that they are replaced and removed often.
        let among = self.rng.usize(1..=self.names.len());
        self.names[self.rng.usize(..among)].clone()
    }

    fn step(&mut self) {
        let (commit, model, changes) = match self.rng.u8(..16) {
            0 => {
                let has_tags = self.archive.log().unwrap().iter().any(|line| !line.tags.is_empty());
                let (purge, full) = (self.rng.u8(..4) == 0 && !has_tags, self.rng.u8(..4) == 0);
                let options = CompactOptions {
                    purge,
                    full,
                    threads: NonZero::new(1),
                    ..CompactOptions::default()
                };
                let commit = self.archive.compact(&options, |_| {}).unwrap().commit;
                (commit, self.model().clone(), Changes::default())
            }
            1 => {
                let generation = self.rng.choice(self.archive.log().unwrap()).unwrap().generation;
                let model = self.generations[generation as usize].clone();
                let commit = self.archive.restore(&At::Generation(generation)).unwrap();
                let changes = changes_between(self.model(), &model);
                (commit, model, changes)
            }
            2 => return drop(self.stage()),
            step @ 3..7 => {
                let done = if step == 3 { self.erase() } else { self.transfer(step) };
                let Some((commit, model)) = done else { return };
                let changes = changes_between(self.model(), &model);
                (commit, model, changes)
            }
            _ => {
                let (mut writer, model) = self.stage();
                let changes = changes_between(self.model(), &model);
                (writer.commit().unwrap(), model, changes)
            }
        };
        assert_eq!(commit.changes, changes);
        assert!(commit.warnings.is_empty(), "{:?}", commit.warnings);
        if let Some(erased) = self.erased.take() {
            *self.generations.last_mut().unwrap() = erased;
        }
        if commit.is_new {
            self.generations.push(model);
        } else {
            assert_eq!(&model, self.model());
        }
        assert_eq!(commit.generation, self.generations.len() as u64 - 1);
    }

    /// Moves or copies something to a new name, or copies it there from an older generation.
    fn transfer(&mut self, step: u8) -> Option<(Commit, Model)> {
        let older = self.rng.choice(self.archive.log().unwrap()).unwrap().generation;
        let source =
            if step == 4 { &self.generations[older as usize] } else { self.model() }.clone();
        let (from, to) = (self.name(), format!("to{}", self.generations.len()));
        let result = match step {
            4 => self.archive.copy(&from, &to, Some(&At::Generation(older))),
            5 => self.archive.copy(&from, &to, None),
            _ => self.archive.rename(&from, &to),
        };
        let (mut model, mut has_any) = (self.model().clone(), false);
        for (name, entry) in source.into_iter().filter(|(name, _)| is_within(name, &from)) {
            model.retain(|old, _| step != 6 || *old != name);
            let name = format!("{to}{}", &name[from.len()..]);
            self.names.insert(self.rng.usize(..self.names.len()), name.clone());
            model.insert(name, entry);
            has_any = true;
        }
        assert_eq!(
            result.as_ref().err().map(crate::Error::kind),
            (!has_any).then_some(ErrorKind::NotFound)
        );
        Some((result.ok()?, model))
    }

    fn erase(&mut self) -> Option<(Commit, Model)> {
        let name = self.name();
        let erase = Erase { recursive: true, threads: NonZero::new(1), ..Erase::new([&name]) };
        let result = erase.run(&self.archive, |_| {});
        let (mut model, is_kept) =
            (self.model().clone(), |entry: &String, _: &mut _| !is_within(entry, &name));
        model.retain(is_kept);
        match result {
            Err(error) => assert_eq!((error.kind(), &model), (ErrorKind::NotFound, self.model())),
            Ok(erased) => {
                // The last is left for the caller to compare the new one with.
                let (_, older) = self.generations.split_last_mut().unwrap();
                for older in older.iter_mut() {
                    older.retain(is_kept);
                }
                self.erased = Some(model.clone());
                return Some((erased.commit, model));
            }
        }
        None
    }

    /// Returns a writer with some changes, and what committing them must give.
    fn stage(&mut self) -> (Writer, Model) {
        let options = WriterOptions { threads: NonZero::new(1), ..WriterOptions::default() };
        let mut writer = Writer::open_with(&self.archive, &options).unwrap();
        let mut model = self.model().clone();
        let most = self.rng.choice([1, 3, 8, 60]).unwrap();
        for _ in 0..self.rng.usize(..=most) {
            let name = self.name();
            let (kind, bytes) = match self.rng.u8(..10) {
                0..3 => {
                    writer.remove(&name).unwrap();
                    model.remove(&name);
                    continue;
                }
                3 => (Kind::Link, b"nowhere".to_vec()),
                4 => (Kind::Folder, Vec::new()),
                _ => (Kind::File, self.content()),
            };
            self.clock += 1;
            let time = UNIX_EPOCH + Duration::from_millis(self.clock * 500);
            let mode = self.rng.choice([kind.usual_mode(), 0o4711]).unwrap();
            let content = match kind {
                Kind::File => Content::File(&mut &bytes[..]),
                Kind::Link => Content::Link(&bytes),
                Kind::Folder => Content::Folder,
            };
            let owner =
                Owner { user_id: self.rng.u32(..2), group_id: 7, user: b"", group: b"staff" };
            let extended = (self.rng.u8(..8) == 0).then_some(("user.note", &name));
            let attributes =
                Attributes::new(Some(owner).filter(|_| self.clock % 50 > 9), extended).unwrap();
            writer.put_entry_with(&name, content, mode.into(), time, &attributes).unwrap();
            let metadata = Metadata { kind, mode, size: bytes.len() as u64, mtime: time.into() };
            model.insert(name, (metadata, bytes, attributes));
        }
        (writer, model)
    }

    fn content(&mut self) -> Vec<u8> {
        match self.rng.u16(..1000) {
            0..3 => [vec![7; 1 << 20], vec![self.rng.u8(..2)]].concat(),
            // A few contents that many names have, at once and in turn.
            number @ 3..300 => {
                (0..number % 12 * 110).map(|byte| (byte / 3 + number % 12) as u8).collect()
            }
            300..600 => vec![self.rng.u8(..); self.rng.usize(..200)],
            _ => (0..self.rng.usize(..600)).map(|_| self.rng.u8(..)).collect(),
        }
    }

    fn check(&mut self, reader: &Reader) {
        let model = self.generations[reader.generation() as usize].clone();
        self.check_gets(reader, &model);
        self.check_list(reader, &model, "");
        check_nodes_and_positions(reader, &model);
        for _ in 0..4 {
            let prefix = self.name();
            self.check_list(reader, &model, &prefix);
        }
        let count = |kind| model.values().filter(|entry| entry.0.kind == kind).count() as u64;
        assert_eq!(reader.len(), count(Kind::File) + count(Kind::Link));
        assert_eq!(reader.info().unwrap().folders, count(Kind::Folder));
    }

    fn check_gets(&self, reader: &Reader, model: &Model) {
        for (name, batched) in self.names.iter().zip(reader.get_many(&self.names)) {
            let entry = model.get(name);
            assert_eq!(reader.contains(name).unwrap(), entry.is_some(), "{name}");
            let metadata = reader.metadata(name).map_err(|error| error.kind());
            assert_eq!(metadata, entry.map(|entry| entry.0).ok_or(ErrorKind::NotFound), "{name}");

            let expected = match entry.map(|(metadata, bytes, _)| (metadata.kind, bytes)) {
                // The golden archives have links that lead somewhere.
                Some((Kind::Link, target)) if target != b"nowhere" => {
                    assert_eq!(reader.read_link(name).unwrap(), *target);
                    continue;
                }
                Some((Kind::File, bytes)) => Ok(&bytes[..]),
                Some((Kind::Folder, _)) => Err(ErrorKind::WrongKind),
                Some((Kind::Link, _)) | None => Err(ErrorKind::NotFound),
            };
            let streamed = reader.get(name).map(|mut stream| {
                let mut bytes = Vec::new();
                stream.read_to_end(&mut bytes).unwrap();
                bytes.into()
            });
            for found in [reader.get_bytes(name), batched, streamed] {
                assert_eq!(found.as_deref().map_err(crate::Error::kind), expected, "{name}");
            }
        }
    }

    /// Lists `prefix` to its end, with skips here and there unless it is the root.
    fn check_list(&mut self, reader: &Reader, model: &Model, prefix: &str) {
        let folder = format!("{prefix}/");
        let is_under =
            |name: &str| prefix.is_empty() || name == prefix || name.starts_with(&folder);
        let mut expected = model.iter().filter(|(name, _)| is_under(name)).peekable();
        let mut list = reader.list(prefix).unwrap();
        loop {
            if !prefix.is_empty() && self.rng.u8(..4) == 0 {
                let start = if self.rng.bool() { &folder[..] } else { "" };
                let to = format!("{start}{}", self.name());
                list.skip_to(&to).unwrap();
                while expected.next_if(|(name, _)| **name < to).is_some() {}
                continue;
            }
            let found = list.next().transpose().unwrap();
            assert_eq!(
                found.as_ref().map(|entry| (entry.name(), entry.metadata())),
                expected.next().map(|(name, entry)| (name.as_bytes(), &entry.0)),
                "under `{prefix}`"
            );
            if found.is_none() {
                return;
            }
        }
    }
}

fn is_within(name: &str, folder: &str) -> bool {
    crate::name::is_within(name.as_bytes(), folder.as_bytes())
}

/// These read by the catalog, and not through the index.
fn check_nodes_and_positions(reader: &Reader, model: &Model) {
    let mut found = Model::new();
    for node in reader.tree().walk("", None).unwrap().map(Result::unwrap) {
        let (Some(&metadata), mut bytes) = (node.metadata(), Vec::new()) else { continue };
        reader.tree().open(&node).unwrap().read_to_end(&mut bytes).unwrap();
        found.insert(String::from_utf8(node.name).unwrap(), (metadata, bytes, node.row.attributes));
    }
    assert!(found == *model);
    let dataset = Dataset::new(reader, crate::Selection::default()).unwrap();
    let items = dataset.get_many(&(0..dataset.len()).collect::<Vec<_>>()).unwrap();
    let is_file = |name: &[u8]| model[str::from_utf8(name).unwrap()].0.kind == Kind::File;
    let items =
        items.iter().filter(|(name, _)| is_file(name)).map(|(name, bytes)| (&name[..], &bytes[..]));
    let files = model.iter().map(|(name, entry)| (name.as_bytes(), &entry.1[..]));
    assert!(items.eq(files.filter(|(name, _)| is_file(name))));
}

fn changes_between(old: &Model, new: &Model) -> Changes {
    let mut changes = Changes::default();
    let counted = |model: &Model, name: &str| {
        model.get(name).map(|entry| entry.0).filter(|metadata| metadata.kind != Kind::Folder)
    };
    for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
        match (counted(old, name), counted(new, name)) {
            (None, Some(_)) => changes.added += 1,
            (Some(_), None) => changes.removed += 1,
            (before, after) => changes.replaced += u64::from(before != after),
        }
    }
    changes
}

/// Repair rests on this: a layer that is lost comes back exactly from its parts.
fn check_replay(layer: &Layer) {
    let describe = |name: &[u8], mut row: Row, parts: &[PartInfo]| {
        let part = row.has_record().then(|| parts[std::mem::take(&mut row.place.part) as usize]);
        (name.to_vec(), row, part.map(|part| (part.id, part.len, part.dictionary)))
    };
    let table = layer.part_table().unwrap();
    let (mut cursor, mut listed) = (layer.cursor(b"").unwrap(), Vec::new());
    while let Some((name, row)) = cursor.entry() {
        listed.push(describe(name, row.clone(), &table));
        cursor.advance().unwrap();
    }

    let mut oldest_first = table.clone();
    oldest_first.sort_by_key(|part| part.order);
    let parts: Vec<_> = oldest_first[layer.root.borrowed as usize..]
        .iter()
        .map(|part| (part.id, part.len))
        .collect();
    let (staged, unsound) =
        crate::ops::repair::replay::replay(layer.file.context(), &parts).unwrap();
    let info = |part: &StagedPart| match part {
        StagedPart::Written(info) | StagedPart::Borrowed(info) => *info,
        StagedPart::Lent(part, _) | StagedPart::Copied(part) => part.info,
    };
    let table: Vec<_> = staged.parts.iter().map(info).collect();
    let (mut cursor, mut replayed) = (staged.rows.cursor().unwrap(), Vec::new());
    while let Some((name, row)) = Staged::row(&cursor) {
        replayed.push(describe(name, row, &table));
        cursor.advance().unwrap();
    }
    assert_eq!((replayed, unsound), (listed, Vec::new()));
}

fn agrees_with_the_model(hash_seed: impl Fn(u64) -> u64, part_size: u64) {
    runs_agree(SEEDS, |seed| Run::new(seed ^ part_size, hash_seed(seed), part_size));
}

fn runs_agree(seeds: u64, start: impl Fn(u64) -> Run) {
    for seed in 0..seeds {
        // Shown only if the test fails.
        println!("seed {seed}");
        let mut run = start(seed);
        for _ in 0..STEPS {
            run.step();
            let reader = Reader::open(&run.archive).unwrap();
            if reader.generation() % 4 == 3 {
                reader.preload().unwrap();
            }
            assert_eq!(reader.generation(), run.generations.len() as u64 - 1);
            run.check(&reader);
            reader.snapshot().layers.iter().for_each(|layer| check_replay(layer));
            let mut rows = reader.snapshot().rows(b"").unwrap();
            let mut totals = crate::format::Totals::default();
            while let Some((.., row)) = rows.row() {
                totals = totals.plus(row.totals());
                rows.advance().unwrap();
            }
            assert_eq!(totals, reader.snapshot().manifest.totals);
        }
        for kept in run.archive.log().unwrap() {
            run.check(&Reader::open_at(&run.archive, &At::Generation(kept.generation)).unwrap());
        }
        let verified = run.archive.verify(&VerifyOptions::default(), |_| {}).unwrap();
        assert_eq!(verified.damaged_files, 0);
    }
}

#[test]
fn random_histories_agree_with_a_map_when_they_start_in_format_1() {
    runs_agree(8, |seed| Run::from_format_1(seed, ["history", "layers"][seed as usize % 2]));
}

#[test]
fn random_histories_agree_with_a_map() {
    agrees_with_the_model(|seed| seed, 1 << 30);
}

#[test]
fn random_histories_agree_with_a_map_when_parts_are_small() {
    agrees_with_the_model(|seed| seed, 1 << 10);
}

#[test]
fn random_histories_agree_with_a_map_when_hashes_collide() {
    agrees_with_the_model(|_| COLLIDING_SEED, 1 << 29);
}

#[test]
fn random_histories_agree_with_a_map_when_hashes_collide_and_parts_are_small() {
    agrees_with_the_model(|_| COLLIDING_SEED, 1 << 11);
}
