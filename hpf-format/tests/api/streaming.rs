//! A stream's order, what it reads, and what it refuses. Its property tests are beside its code.

use std::collections::BTreeSet;

use hpf_format::{Archive, ErrorKind, Ranks, Reader, Stream, StreamOptions, StreamState};

use crate::common::streams::{CLASSES, PICTURES, epoch, metered, picture, pictures, stream};
use crate::common::{MIB, data_len, files, in_format_1, new_archive, noise, purge, put, writer};

fn names(stream: &Stream, state: &StreamState, ranks: Ranks) -> Vec<Vec<u8>> {
    let samples = stream.batches(state, ranks).unwrap().flat_map(Result::unwrap);
    samples.map(|sample| sample.name().into()).collect()
}

#[test]
fn sorted_classes_are_mixed_anew_in_each_epoch() {
    let stream = stream(&Archive::new(pictures(1)));
    let epochs = [0, 1].map(|number| epoch(&stream, 1, number).unwrap());
    assert_ne!(epochs[0][0], epochs[1][0]);
    let classes = |batch: &Vec<u64>| {
        batch.iter().map(|number| number * CLASSES / PICTURES).collect::<BTreeSet<_>>().len()
    };
    let batches = epochs.concat();
    let mean = batches.iter().map(classes).sum::<usize>() as f64 / batches.len() as f64;
    assert!(mean > 8.0, "{mean}");
}

/// Saved states count on this order, so a change to it needs a new state version.
#[test]
fn the_order_is_the_same_in_every_release() {
    let batches = epoch(&stream(&Archive::new(pictures(1))), 1, 7).unwrap();
    assert_eq!(
        [&batches[0][..4], &batches[40][..4]],
        [[2716, 353, 2367, 1613], [197, 269, 3581, 3960]]
    );
}

#[test]
fn all_workers_together_read_each_byte_about_once() {
    let store = pictures(1);
    let (archive, meter) = metered(&store);
    let (stream, mut count) = (stream(&archive), 0);
    for (rank, worker) in (0..4).flat_map(|rank| [(rank, 0), (rank, 1)]) {
        let ranks = Ranks { rank, world_size: 4, workers: 2 };
        let state = stream.advance(&stream.start(0), ranks, worker).unwrap();
        count += names(&stream, &state, ranks).len() as u64;
    }
    assert_eq!(count, PICTURES);
    assert!(meter.usage().bytes_read < data_len(&store) as u64 * 21 / 20);
}

#[test]
fn files_that_were_put_in_no_order_are_still_read_in_ranges() {
    let (archive, store) = new_archive();
    let mut writer = writer(&archive);
    for (name, bytes) in (0..PICTURES).map(|number| picture(1, number * 997 % PICTURES)) {
        writer.put(name, bytes).unwrap();
    }
    writer.commit().unwrap();
    let (archive, meter) = metered(&store);
    assert_eq!(epoch(&stream(&archive), 1, 0).unwrap().concat().len() as u64, PICTURES);
    assert!(meter.usage().reads < PICTURES / 6, "{:?}", meter.usage());
}

#[test]
fn resuming_reads_little_of_what_was_seen_and_nothing_past_the_buffer() {
    let store = pictures(1);
    let (archive, meter) = metered(&store);
    let (stream, ranks, stored) = (stream(&archive), Ranks::default(), data_len(&store) as u64);
    let state = stream.advance(&stream.start(0), ranks, 56).unwrap();
    assert_eq!(names(&stream, &state, ranks).len() as u64, PICTURES - 56 * 64);
    assert!(meter.usage().bytes_read < stored / 5);

    let before = meter.usage().bytes_read;
    let mut batches = stream.batches(&stream.start(0), ranks).unwrap();
    batches.next().unwrap().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(meter.usage().bytes_read - before < stored / 8);
}

#[test]
fn what_lies_between_the_files_of_a_sparse_selection_counts_against_the_buffer() {
    let store = pictures(1);
    let (archive, meter) = metered(&store);
    let mut options = stream(&archive).options().clone();
    (options.selection.pattern, options.batch_size) = (Some("*[05].png".parse().unwrap()), 1);
    let sparse = Stream::new(&Reader::open(&archive).unwrap(), options).unwrap();
    let mut batches = sparse.batches(&sparse.start(0), Ranks::default()).unwrap();
    batches.next().unwrap().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert!(meter.usage().bytes_read < data_len(&store) as u64 / 7);
}

#[test]
fn damage_is_an_error_that_names_the_sample() {
    let (name, bytes) = picture(1, 1234);
    for damage in ["content", "header", "name", "cut"] {
        let store = pictures(1);
        let all = files::read_all(&store);
        let (part, at) = files::find(&all, &bytes).unwrap();
        let start = files::records(&all[part]).into_iter().find(|it| it.range.contains(&at));
        match (damage, start.unwrap().range.start) {
            ("content", _) => files::flip(&store, part, at + 9),
            ("header", start) => files::flip(&store, part, start + 3),
            ("name", start) => files::flip(&store, part, start + 9),
            _ => files::edit(&store, part, |bytes| bytes.truncate(at)),
        }
        let mut options = StreamOptions::default();
        (options.shuffle, options.buffer_size) = (false, 1);
        let stream = Stream::new(&Reader::open(metered(&store).0).unwrap(), options).unwrap();
        let error = epoch(&stream, 1, 0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert!(error.to_string().contains(&name), "{damage}: {error}");
    }
}

#[test]
fn a_state_goes_back_to_its_generation_or_is_refused() {
    let (archive, ranks) = (Archive::new(pictures(1)), Ranks::default());
    let first = stream(&archive);
    let state = first.advance(&first.start(2), ranks, 30).unwrap();
    put(&archive, "0/late.png", "new");
    let restored = stream(&archive).restore(&state).unwrap();
    assert_eq!(names(&restored, &state, ranks), names(&first, &state, ranks));
    assert!(stream(&archive).batches(&state, ranks).is_err());

    let mut narrower = first.options().clone();
    narrower.selection.prefix = "1".into();
    let narrower = Stream::new(first.reader(), narrower).unwrap();
    for (other, why) in [(stream(&Archive::new(pictures(1))), "archive"), (narrower, "prefix")] {
        assert!(other.restore(&state).unwrap_err().to_string().contains(why));
    }
    purge(&archive).unwrap();
    assert!(stream(&archive).restore(&state).unwrap_err().to_string().contains("no longer kept"));
}

#[test]
fn large_files_links_and_format_1_come_as_a_get_gives_them() {
    let archive = in_format_1("entries").0;
    for grows in [false, true] {
        if grows {
            put(&archive, "large", noise(1, 3 * MIB));
            put(&archive, "large again", noise(1, 3 * MIB));
        }
        let reader = Reader::open(&archive).unwrap();
        let (stream, mut count) = (Stream::new(&reader, StreamOptions::default()).unwrap(), 0);
        for sample in
            stream.batches(&stream.start(0), Ranks::default()).unwrap().flat_map(Result::unwrap)
        {
            let (name, bytes) = sample.files().next().unwrap();
            assert!(*bytes == *reader.get_bytes(name).unwrap());
            count += 1;
        }
        assert_eq!(count, reader.tree().count_files().unwrap());
    }
}

#[test]
fn samples_that_would_lose_a_file_are_refused() {
    let archive = new_archive().0;
    let mut options = StreamOptions::default();
    options.selection.samples = true;
    let count = || Stream::new(&Reader::open(&archive)?, options.clone())?.sample_count();
    put(&archive, "README", "");
    assert!(count().unwrap_err().to_string().contains("part of a sample"));
    put(&archive, "1.JPG", "");
    assert_eq!(count().unwrap(), 1);
    put(&archive, "1.jpg", "");
    assert!(count().unwrap_err().to_string().contains("1.JPG and 1.jpg"));
}
