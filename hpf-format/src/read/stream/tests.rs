//! Seeded random archives, layouts and stopping points. Ranges are tiny here, so that there are many.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::store::MemoryStore;
use crate::{Dataset, Writer, WriterOptions, name};

type Files = Vec<(Vec<u8>, Vec<u8>)>;
/// Each batch of one rank.
type Epoch = Vec<Vec<Files>>;

/// Puts files in no order and over several commits, with equal ones and folders among samples.
fn random_archive(rng: &mut Rng) -> (Reader, BTreeMap<Vec<u8>, Vec<u8>>) {
    let (archive, mut model) = (Archive::new(MemoryStore::new()), BTreeMap::new());
    let options = WriterOptions { threads: 1.try_into().ok(), ..WriterOptions::default() };
    let keys = [1, 3, 20, 150][rng.usize(..4)];
    for _ in 0..rng.usize(1..4) {
        let mut files = vec![("a/0.jpg".to_string(), vec![7; 300])];
        for _ in 0..rng.usize(..2 * keys) {
            let ends =
                [".cls", ".jpg", ".jpg", ".seg.png", "", ".d/0.jpg", ".d/0.x.y/z.w", "/.hid"];
            let name = format!("a/{}{}", rng.usize(..keys), ends[rng.usize(..ends.len())]);
            let content = (0..rng.usize(..200)).map(|_| rng.u8(..)).collect();
            files.push((name, if rng.u8(..5) == 0 { vec![7; 300] } else { content }));
        }
        if rng.bool() {
            files.sort();
        }
        let mut writer = Writer::open_with(&archive, &options).unwrap();
        for (name, content) in files {
            writer.put(&name, &content).unwrap();
            model.insert(name.into_bytes(), content);
        }
        writer.commit().unwrap();
    }
    (Reader::open(&archive).unwrap(), model)
}

/// In the order of their first names.
fn expected(model: &BTreeMap<Vec<u8>, Vec<u8>>, samples: bool) -> Vec<Files> {
    let mut items = BTreeMap::<_, Files>::new();
    for (name, content) in model {
        let key = if samples { name::split_sample(name).map(|it| it.0) } else { Some(&name[..]) };
        if let Some(key) = key {
            items.entry(key).or_default().push((name.clone(), content.clone()));
        }
    }
    sorted(items.into_values())
}

fn sorted(items: impl IntoIterator<Item = Files>) -> Vec<Files> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

fn random_options(rng: &mut Rng, samples: bool, shuffle: bool) -> StreamOptions {
    StreamOptions {
        selection: Selection { samples, ..Selection::default() },
        batch_size: [1, 2, 7, 64][rng.usize(..4)],
        seed: 5,
        shuffle,
        drop_last: false,
        buffer_size: [1, 2000, 200_000, 1 << 30][rng.usize(..4)],
    }
}

fn random_ranks(rng: &mut Rng) -> Ranks {
    Ranks { rank: 0, world_size: rng.u64(1..5), workers: rng.u64(1..4) }
}

/// The rest of the epoch for each rank, taken from its workers in turn.
fn run(stream: &Stream, state: &StreamState, ranks: Ranks) -> Vec<Epoch> {
    let owned = |sample: &Sample| sample.files().map(|(a, b)| (a.into(), b.into())).collect();
    let of_rank = |rank| {
        let ranks = Ranks { rank, ..ranks };
        let start = |n| stream.batches(&stream.advance(state, ranks, n).unwrap(), ranks).unwrap();
        let mut workers: Vec<_> = (0..ranks.workers).map(start).collect();
        let turns = (0..workers.len()).cycle();
        let batches: Epoch = turns
            .map_while(|worker| workers[worker].next())
            .map(|batch| batch.unwrap().iter().map(owned).collect())
            .collect();
        assert!(workers.iter_mut().all(|worker| worker.next().is_none()));
        assert_eq!(batches.len() as u64, stream.batches_left(state, ranks).unwrap());
        batches
    };
    (0..ranks.world_size).map(of_rank).collect()
}

#[test]
fn an_epoch_gives_each_sample_once_and_each_rank_as_many_batches() {
    for seed in 0..80 {
        let rng = &mut Rng::with_seed(seed);
        let ((reader, model), samples, shuffle) =
            (random_archive(rng), rng.bool(), rng.u8(..4) > 0);
        let (mut options, ranks) = (random_options(rng, samples, shuffle), random_ranks(rng));
        options.drop_last = rng.u8(..4) == 0;
        let (stream, expected) =
            (Stream::new(&reader, options.clone()).unwrap(), expected(&model, samples));
        let epochs = run(&stream, &stream.start(seed), ranks);

        let count = stream.batch_count(ranks.world_size).unwrap();
        assert!(epochs.iter().all(|epoch| epoch.len() as u64 == count), "seed {seed}");
        let lens = epochs.iter().flatten().map(|batch| batch.len() as u64);
        let given = sorted(epochs.iter().flatten().flatten().cloned());
        if options.drop_last {
            assert!(lens.clone().all(|len| len == options.batch_size), "seed {seed}");
            assert!(
                ((expected.len() - given.len()) as u64) < ranks.world_size * options.batch_size
            );
            assert!(
                given.is_sorted_by(|a, b| a < b) && given.iter().all(|it| expected.contains(it))
            );
        } else {
            assert_eq!(given, expected, "seed {seed}");
            let least = u64::from(given.len() as u64 >= count * ranks.world_size);
            assert!(lens.clone().all(|len| (least..=options.batch_size).contains(&len)), "{seed}");
        }
    }
}

#[test]
fn resuming_in_the_same_layout_gives_the_same_batches() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let ((reader, _), samples, shuffle) = (random_archive(rng), rng.bool(), rng.u8(..4) > 0);
        let (options, ranks) = (random_options(rng, samples, shuffle), random_ranks(rng));
        let stream = Stream::new(&reader, options).unwrap();
        let (whole, mut state, mut done) =
            (run(&stream, &stream.start(3), ranks), stream.start(3), 0);
        for _ in 0..2 {
            let more = rng.usize(..=whole[0].len() - done);
            (state, done) = (stream.advance(&state, ranks, more as u64).unwrap(), done + more);
            let resumed = Stream::resume(reader.archive(), &stream.ticket()).unwrap();
            let rest: Vec<_> = whole.iter().map(|epoch| epoch[done..].to_vec()).collect();
            assert_eq!(run(&resumed.restore(&state).unwrap(), &state, ranks), rest, "seed {seed}");
        }
    }
}

#[test]
fn resuming_in_other_layouts_gives_just_what_is_left() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let ((reader, model), samples, shuffle) =
            (random_archive(rng), rng.bool(), rng.u8(..4) > 0);
        let (mut state, mut given) = (None, Vec::new());
        for is_last in [false, false, false, true] {
            let (mut options, ranks) = (random_options(rng, samples, shuffle), random_ranks(rng));
            options.drop_last = !is_last && rng.bool();
            let stream = Stream::new(&reader, options).unwrap();
            let start = state.unwrap_or_else(|| stream.start(1));
            let stream = stream.restore(&start).unwrap();
            let epochs = run(&stream, &start, ranks);
            let stop = if is_last { epochs[0].len() } else { rng.usize(..=epochs[0].len()) };
            given.extend(epochs.iter().flat_map(|epoch| epoch[..stop].concat()));
            state = Some(stream.advance(&start, ranks, stop as u64).unwrap());
        }
        assert_eq!(sorted(given), expected(&model, samples), "seed {seed}");
    }
}

#[test]
fn without_a_shuffle_a_stream_and_a_data_set_agree() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let ((reader, model), samples) = (random_archive(rng), seed % 4 > 0);
        let (options, expected) = (random_options(rng, samples, false), expected(&model, samples));
        let dataset = Dataset::new(&reader, options.selection.clone()).unwrap();
        let dataset = Dataset::resume(reader.archive(), &dataset.ticket()).unwrap();
        let item = |position| -> Files {
            let files = dataset.get_many(&[position]).unwrap();
            files.into_iter().map(|(name, bytes)| (name, bytes.into_owned())).collect()
        };
        assert_eq!((0..dataset.len()).map(item).collect::<Vec<_>>(), expected, "seed {seed}");
        let stream = Stream::new(&reader, options).unwrap();
        assert_eq!(run(&stream, &stream.start(0), Ranks::default())[0].concat(), expected);
    }
}
