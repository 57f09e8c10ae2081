//! Class-sorted pictures, and epochs over them.

use hpf_format::store::{MemoryStore, Meter};
use hpf_format::{Archive, Ranks, Reader, Result, Stream, StreamOptions};

use super::unmapped::Unmapped;
use super::{new_archive, noise, writer};

pub const CLASSES: u64 = 10;
pub const PICTURES: u64 = 4000;
pub const PICTURE_LEN: u64 = 2000;

pub fn picture(seed: u64, number: u64) -> (String, Vec<u8>) {
    let name = format!("{}/{number:05}.png", number * CLASSES / PICTURES);
    (name, noise(seed << 32 | number, PICTURE_LEN as usize))
}

pub fn pictures(seed: u64) -> MemoryStore {
    let (archive, store) = new_archive();
    let mut writer = writer(&archive);
    for (name, bytes) in (0..PICTURES).map(|number| picture(seed, number)) {
        writer.put(name, bytes).unwrap();
    }
    writer.commit().unwrap();
    store
}

/// As on a server, with the requests counted.
pub fn metered(store: &MemoryStore) -> (Archive, Meter) {
    let meter = Meter::default();
    (Archive::new(meter.watch(Unmapped::new(store.clone()))), meter)
}

/// Batches of 64, from a buffer of a tenth of the pictures.
pub fn stream(archive: &Archive) -> Stream {
    let mut options = StreamOptions::default();
    (options.batch_size, options.buffer_size) = (64, PICTURES * PICTURE_LEN / 10);
    Stream::new(&Reader::open(archive).unwrap(), options).unwrap()
}

/// The numbers of the pictures in each batch, whose bytes are checked against those of `seed`.
pub fn epoch(stream: &Stream, seed: u64, epoch: u64) -> Result<Vec<Vec<u64>>> {
    let number = |sample: &hpf_format::Sample| {
        let number = str::from_utf8(&sample.name()[2..7]).unwrap().parse().unwrap();
        assert!(sample.files().next().unwrap().1 == picture(seed, number).1);
        number
    };
    let batches = stream.batches(&stream.start(epoch), Ranks::default())?;
    batches.map(|batch| Ok(batch?.iter().map(number).collect())).collect()
}
