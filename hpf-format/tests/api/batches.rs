//! Batches that are large enough to be decoded on several cores, and reads into a caller's memory.

use std::mem::MaybeUninit;

use hpf_format::store::MemoryStore;
use hpf_format::{Dataset, ErrorKind, Fetched, Reader};

use crate::common::{MIB, files, form_letter, new_archive, noise, writer};

const COUNT: u64 = 1500;
const DAMAGED: usize = 700;

/// Tiny, compressed, stored, shared and large files in turn.
fn content(number: u64) -> Vec<u8> {
    match number % 5 {
        _ if number % 500 == 3 => form_letter(number).repeat(3 * MIB / form_letter(number).len()),
        0 => noise(number, 5000),
        1 => noise(number, number as usize % 40),
        2 => form_letter(0),
        _ => form_letter(number),
    }
}

fn mixed() -> (Reader, MemoryStore, Vec<String>) {
    let (archive, store) = new_archive();
    let (mut writer, mut names) = (writer(&archive), Vec::new());
    for number in 0..COUNT {
        names.push(format!("{number:04}"));
        writer.put(&names[number as usize], content(number)).unwrap();
    }
    writer.commit().unwrap();
    (Reader::open(&archive).unwrap(), store, names)
}

fn buffers(files: &[Fetched<'_, '_>]) -> Vec<Vec<MaybeUninit<u8>>> {
    files.iter().map(|file| vec![MaybeUninit::new(0xa5); file.size() as usize]).collect()
}

#[allow(unsafe_code)]
fn bytes_of(buffer: &[MaybeUninit<u8>]) -> Vec<u8> {
    // SAFETY: every buffer here is made of initialized bytes.
    buffer.iter().map(|byte| unsafe { byte.assume_init() }).collect()
}

#[test]
fn a_large_batch_comes_in_order_by_name_by_position_and_into_buffers() {
    let (reader, _, names) = mixed();
    let expected: Vec<_> = (0..COUNT).map(content).collect();
    assert!(reader.get_many(&names).map(Result::unwrap).eq(expected.iter().map(Vec::as_slice)));

    let dataset = Dataset::new(&reader, hpf_format::Selection::default()).unwrap();
    let positions: Vec<_> = (0..COUNT).collect();
    let found = dataset.get_many(&positions).unwrap();
    assert!(found.iter().map(|it| &*it.1).eq(&expected));

    let by_name: Vec<_> = reader.fetch_many(&names).map(Result::unwrap).collect();
    for files in [by_name, dataset.fetch_many(&positions).unwrap().map(Result::unwrap).collect()] {
        let mut buffers = buffers(&files);
        Fetched::read_each(files.iter().zip(buffers.iter_mut().map(Vec::as_mut_slice))).unwrap();
        assert!(buffers.iter().map(|it| bytes_of(it)).eq(expected.iter().cloned()));
        assert!(files.iter().map(Fetched::name).eq(names.iter().map(String::as_bytes)));
        assert_eq!(
            files[0].read_into(&mut buffers[0][1..]).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
}

#[test]
fn a_failure_in_a_large_batch_is_that_of_its_own_file() {
    let (reader, store, mut names) = mixed();
    let stored = files::read_all(&store);
    let (path, offset) = files::find(&stored, &content(DAMAGED as u64)).unwrap();
    files::flip(&store, path, offset + 100);
    let reader = Reader::open(reader.archive()).unwrap();

    let files: Vec<_> = reader.fetch_many(&names).map(Result::unwrap).collect();
    let mut buffers = buffers(&files);
    let jobs = files.iter().zip(buffers.iter_mut().map(Vec::as_mut_slice));
    let (index, error) = Fetched::read_each(jobs).unwrap_err();
    assert!(index == DAMAGED && error.to_string().contains("0700"), "{error}");
    assert!(buffers[..DAMAGED].iter().zip(0..).all(|(it, number)| bytes_of(it) == content(number)));
    drop(files);

    names[900] = "missing".into();
    for (number, result) in reader.get_many(&names).enumerate() {
        let expected = match number {
            DAMAGED => Err(ErrorKind::Damaged),
            900 => Err(ErrorKind::NotFound),
            _ => Ok(content(number as u64)),
        };
        assert!(result.map(Vec::from).map_err(|error| error.kind()) == expected, "{number}");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the build folder to be on a disk"]
fn a_cold_batch_asks_for_its_pages_before_it_touches_them() {
    use nix::sys::resource::{UsageWho, getrusage};
    use rustix::fs::{Advice, fadvise};

    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut writer = hpf_format::Writer::open(folder.path()).unwrap();
    for number in 0..8000 {
        writer.put(number.to_string(), noise(number, 3000)).unwrap();
    }
    writer.commit().unwrap();
    drop(writer);
    for path in files::read_all(Reader::open(folder.path()).unwrap().archive().store()).keys() {
        let file = std::fs::File::open(folder.path().join(path)).unwrap();
        fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    }
    let reader = Reader::open(folder.path()).unwrap();
    let names: Vec<_> = (0..200).map(|number| (number * 3571 % 8000).to_string()).collect();
    let before = getrusage(UsageWho::RUSAGE_THREAD).unwrap();
    assert_eq!(reader.fetch_many(&names).flatten().count(), 200);
    let after = getrusage(UsageWho::RUSAGE_THREAD).unwrap();
    assert!(
        after.block_reads() - before.block_reads() > 200 * 3000 / 512,
        "nothing came from a disk"
    );
    let faults = after.major_page_faults() - before.major_page_faults();
    assert!(faults < 40, "{faults} reads were waited for one at a time");
}
