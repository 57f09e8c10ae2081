//! What changed: diffs, the log of a name, messages, and finding a generation by its time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hpf_format::store::Meter;
use hpf_format::testing::age;
use hpf_format::{Archive, At, Changes, CompactOptions, Content, ErrorKind, Reader};

use crate::common::unmapped::Unmapped;
use crate::common::{MIB, files, new_archive, noise, put, remove, writer, writer_with};

/// Each name with whether it is a link, its bytes and its mode.
type Model = BTreeMap<String, (bool, Vec<u8>, u32)>;

fn open(archive: &Archive, generation: u64) -> Reader {
    Reader::open_at(archive, &At::Generation(generation)).unwrap()
}

fn lines(old: &Reader, new: &Reader) -> Vec<String> {
    let differences = old.diff(new).unwrap().map(Result::unwrap);
    differences.map(|it| format!("{} {}", it.change(), str::from_utf8(&it.name).unwrap())).collect()
}

fn expected(old: &Model, new: &Model) -> Vec<String> {
    let line = |name| match (old.get(name), new.get(name)) {
        (old, new) if old == new => None,
        (None, _) => Some(format!("A {name}")),
        (_, None) => Some(format!("D {name}")),
        _ => Some(format!("M {name}")),
    };
    old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(line).collect()
}

/// All entries have one time and few sizes, so that only their bytes tell them apart.
fn random_commit(
    archive: &Archive,
    history: &BTreeMap<u64, Model>,
    rng: &mut fastrand::Rng,
) -> (u64, Model) {
    let mut model = history.last_key_value().map(|(_, model)| model.clone()).unwrap_or_default();
    let name =
        |rng: &mut fastrand::Rng| format!("{}/{}", ["a", "a.b", "c"][rng.usize(..3)], rng.u8(..8));
    let commit = match (rng.u8(..8), rng.choice(model.keys()).cloned()) {
        (0, Some(_)) => {
            let mut options = CompactOptions::default();
            options.full = true;
            archive.compact(&options, |_| {}).unwrap().commit
        }
        (1, Some(from)) => {
            let (to, entry) = (format!("moved/{}", rng.u64(..)), model.remove(&from).unwrap());
            model.insert(to.clone(), entry);
            archive.rename(from, to).unwrap()
        }
        (2, Some(_)) => {
            let (generation, earlier) = rng.choice(history).unwrap();
            model = earlier.clone();
            archive.restore(&At::Generation(*generation)).unwrap()
        }
        _ => {
            let mut writer = writer_with(archive, |options| options.keep = Some(100));
            for _ in 0..rng.usize(1..8) {
                let (name, is_link) = (name(rng), rng.u8(..5) == 0);
                let (bytes, mode) = (
                    vec![rng.u8(b'x'..=b'z'); [3, 200][rng.usize(..2)]],
                    [0o644, 0o755][rng.usize(..2)],
                );
                if rng.u8(..4) == 0 {
                    writer.remove(&name).unwrap();
                    model.remove(&name);
                    continue;
                }
                let content =
                    if is_link { Content::Link(&bytes) } else { Content::File(&mut &bytes[..]) };
                writer.put_entry(&name, content, mode, UNIX_EPOCH).unwrap();
                model.insert(name, (is_link, bytes, mode));
            }
            writer.commit().unwrap()
        }
    };
    (commit.generation, model)
}

#[test]
fn diffs_and_logs_agree_with_a_model_through_compactions_moves_and_restores() {
    for seed in 0..25 {
        let ((archive, _), mut rng) = (new_archive(), fastrand::Rng::with_seed(seed));
        let mut history = BTreeMap::new();
        for _ in 0..25 {
            let (generation, model) = random_commit(&archive, &history, &mut rng);
            history.insert(generation, model);
        }
        let readers: Vec<_> =
            history.iter().map(|(it, model)| (open(&archive, *it), model)).collect();
        for ((old, before), (new, after)) in
            readers.iter().flat_map(|a| readers.iter().map(move |b| (a, b)))
        {
            assert_eq!(lines(old, new), expected(before, after), "seed {seed}: {old:?} to {new:?}");
        }

        let (mut before, mut counts) = (&Model::new(), Vec::new());
        for (generation, after) in &history {
            let count =
                expected(before, after).iter().filter(|line| line[2..].starts_with("a/")).count();
            counts.extend((count > 0).then_some((*generation, count as u64)));
            before = after;
        }
        let total = |it: Changes| it.added + it.replaced + it.removed;
        let log = archive.log_of("a").unwrap().into_iter().rev();
        assert_eq!(
            log.map(|it| (it.generation, total(it.changes))).collect::<Vec<_>>(),
            counts,
            "seed {seed}"
        );
    }
}

#[test]
fn a_diff_reads_little_of_what_two_generations_share() {
    let (archive, store) = new_archive();
    let mut writer = writer(&archive);
    (0..200_000).for_each(|number| writer.put(format!("{number:06}"), b"old").unwrap());
    writer.commit().unwrap();
    put(&archive, "100000", "newer");

    let meter = Meter::default();
    let archive = Archive::new(meter.watch(Unmapped::new(store)));
    assert_eq!(lines(&open(&archive, 1), &open(&archive, 2)), ["M 100000"]);
    assert!(meter.usage().bytes_read < 50_000, "{:?}", meter.usage());
}

#[test]
fn a_large_file_that_is_only_compressed_otherwise_is_no_difference() {
    let ((first, _), (second, _), bytes) = (new_archive(), new_archive(), vec![7; 2 * MIB]);
    for (archive, level) in [(&first, 0), (&second, 3)] {
        let mut writer = writer_with(archive, |options| options.level = Some(level));
        writer.put_entry("large", Content::File(&mut &bytes[..]), 0o644, UNIX_EPOCH).unwrap();
        writer.commit().unwrap();
    }
    assert_eq!(lines(&open(&first, 1), &open(&second, 1)), [""; 0]);
}

#[test]
fn damage_in_what_has_to_be_compared_is_an_error() {
    let (archive, store) = new_archive();
    for seed in [1, 2] {
        let mut writer = writer(&archive);
        writer.put_entry("a", Content::File(&mut &noise(seed, 99)[..]), 0o644, UNIX_EPOCH).unwrap();
        writer.commit().unwrap();
    }
    let all = files::read_all(&store);
    let (path, offset) = files::find(&all, &noise(1, 99)).unwrap();
    files::flip(&store, path, offset);
    let mut diff = open(&archive, 1).diff(&open(&archive, 2)).unwrap();
    assert_eq!(diff.next().unwrap().unwrap_err().kind(), ErrorKind::Damaged);
    assert!(diff.next().is_none());
}

#[test]
fn the_log_of_a_name_says_when_expired_commits_may_have_made_a_change() {
    let (archive, _) = new_archive();
    writer_with(&archive, |options| (options.keep, options.keep_days) = (Some(3), Some(0)))
        .commit()
        .unwrap();
    for name in ["a", "b", "c", "d"] {
        put(&archive, name, "1");
    }
    remove(&archive, "a");
    let log = archive.log_of("a").unwrap();
    assert_eq!(
        log.iter().map(|it| (it.generation, it.includes_expired)).collect::<Vec<_>>(),
        [(5, false), (3, true)]
    );
    assert_eq!(archive.log_of("never").unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_message_stays_with_its_own_commit() {
    let (archive, _) = new_archive();
    let saying = |message| archive.clone().with_message(message).unwrap();
    let mut writer = writer(&saying("first"));
    writer.put("a", "1").unwrap();
    writer.commit().unwrap();
    writer.put("b", "2").unwrap();
    writer.set_message("").unwrap();
    writer.commit().unwrap();
    saying("caf\u{e9}\nmore").tag("v1", None).unwrap();
    put(&archive, "c", "3");
    let messages = archive.log().unwrap().into_iter().map(|it| it.message);
    assert_eq!(messages.collect::<Vec<_>>(), ["", "caf\u{e9}\nmore", "", "first", ""]);
    assert_eq!(
        archive.with_message(&"x".repeat(1025)).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[test]
fn a_time_finds_the_generation_that_was_the_newest_then_and_no_other() {
    const HOUR: Duration = Duration::from_secs(3600);
    let (archive, _) = new_archive();
    for name in ["a", "b", "c"] {
        put(&archive, name, "1");
        age(&archive, 48 * HOUR);
    }
    let ago = |hours: u32| At::from(SystemTime::now() - HOUR * hours);
    let found = |at: &At| {
        Reader::open_at(&archive, at).map(|it| it.generation()).map_err(|it| it.to_string())
    };
    assert_eq!([ago(120), ago(72), ago(24)].map(|at| found(&at)), [Ok(1), Ok(2), Ok(3)]);
    assert!(found(&ago(200)).unwrap_err().contains("there is no generation at"));

    // A date lasts to its end, and a whole second too.
    let At::Time(second) = At::from(archive.log().unwrap()[1].time) else { panic!("not a time") };
    for text in [
        &second[..10],
        &second[..19],
        &second[..19].replace('T', " "),
        &format!("{}+00:00", &second[..19]),
    ] {
        assert_eq!(found(&text.parse().unwrap()), Ok(2), "{text}");
    }
    archive.tag(&second[..10], Some(&At::Generation(1))).unwrap();
    assert_eq!(found(&second[..10].parse().unwrap()), Ok(1));

    writer_with(&archive, |options| (options.keep, options.keep_days) = (Some(1), Some(0)))
        .commit()
        .unwrap();
    assert!(found(&ago(72)).unwrap_err().contains("no longer kept"));
}
