//! The disk cache saves requests, and never changes an answer.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hpf_format::store::MemoryStore;
use hpf_format::{Archive, DiskCache, ErrorKind, Reader};

use crate::common::streams::{epoch, metered, picture, pictures, stream};
use crate::common::{data_len, files, verify};

const AMPLE: Option<u64> = Some(1 << 30);

fn cached(archive: Archive, folder: &Path, size: Option<u64>) -> Archive {
    archive.with_disk_cache(Some(DiskCache::new(folder, size).unwrap()))
}

/// The share of the data that an epoch in a new process asks the store for, but for manifests.
fn fetched(store: &MemoryStore, seed: u64, folder: &Path, size: Option<u64>, number: u64) -> f64 {
    let (archive, meter) = metered(store);
    epoch(&stream(&cached(archive, folder, size)), seed, number).unwrap();
    let manifest = files::read_all(store).into_iter().rfind(|it| it.0.starts_with("manifests"));
    (meter.usage().bytes_read - manifest.unwrap().1.len() as u64) as f64 / data_len(store) as f64
}

fn contents(folder: &Path) -> Vec<PathBuf> {
    let list = |folder| fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    list(folder.to_owned()).flat_map(list).collect()
}

fn used(folder: &Path) -> u64 {
    contents(folder).iter().map(|file| file.metadata().unwrap().blocks() * 512).sum()
}

#[test]
fn the_second_epoch_asks_for_no_data() {
    let (store, folder) = (pictures(1), tempfile::tempdir().unwrap());
    assert!((0.9..1.05).contains(&fetched(&store, 1, folder.path(), AMPLE, 0)));
    assert!(fetched(&store, 1, folder.path(), AMPLE, 1) <= 0.0);
}

#[test]
fn half_a_cache_saves_half_and_gives_way_only_once_it_is_idle() {
    let (stores, folder) = ([pictures(1), pictures(2)], tempfile::tempdir().unwrap());
    let (size, folder) = (data_len(&stores[0]) as u64 / 2, folder.path());
    let share =
        |seed: u64, size, epoch| fetched(&stores[seed as usize - 1], seed, folder, size, epoch);
    assert!(share(1, Some(size), 0) > 0.9);
    for epoch in 1..3 {
        assert!(share(2, None, epoch) > 0.9 && share(1, None, epoch) < 0.6);
    }
    let long_ago = SystemTime::now() - Duration::from_secs(3600);
    for file in contents(folder) {
        fs::File::open(file).unwrap().set_modified(long_ago).unwrap();
    }
    assert!(share(2, None, 3) > 0.9 && share(2, None, 4) < 0.6);
    assert!((size * 9 / 10..=size).contains(&used(folder)));
}

#[test]
fn a_damaged_or_deleted_cache_only_costs_requests() {
    let (store, folder) = (pictures(1), tempfile::tempdir().unwrap());
    fetched(&store, 1, folder.path(), AMPLE, 0);
    let harms: [fn(&Path, u64); 4] = [
        |path, len| {
            let file = fs::File::options().write(true).open(path).unwrap();
            (0..len).step_by(50_000).for_each(|at| file.write_all_at(b"rot", at).unwrap());
        },
        |path, len| fs::File::options().write(true).open(path).unwrap().set_len(len / 2).unwrap(),
        |path, _| fs::write(path, "junk").unwrap(),
        |path, _| fs::remove_file(path).unwrap(),
    ];
    for harm in harms {
        for file in contents(folder.path()) {
            harm(&file, file.metadata().unwrap().len());
        }
        assert!(fetched(&store, 1, folder.path(), AMPLE, 1) > 0.0);
        assert!(fetched(&store, 1, folder.path(), AMPLE, 2) <= 0.0);
    }
}

#[test]
fn checks_see_past_the_cache_and_damage_does_not_stay_in_it() {
    let (store, folder) = (pictures(1), tempfile::tempdir().unwrap());
    let (archive, (name, bytes)) = (cached(metered(&store).0, folder.path(), AMPLE), picture(1, 9));
    let get = || Reader::open(&archive)?.get_bytes(&name).map(|found| assert!(*found == *bytes));
    let all = files::read_all(&store);
    let (part, at) = files::find(&all, &bytes).unwrap();

    files::flip(&store, part, at);
    assert_eq!(get().unwrap_err().kind(), ErrorKind::Damaged);
    files::flip(&store, part, at);
    get().unwrap();
    files::flip(&store, part, at);
    get().unwrap();
    assert!(!verify(&archive).is_empty());
}

#[test]
fn the_cache_is_its_users_alone() {
    let folder = tempfile::tempdir().unwrap();
    fetched(&pictures(1), 1, folder.path(), AMPLE, 0);
    let files = contents(folder.path());
    let own = files[0].parent().unwrap();
    assert!(files.iter().all(|file| file.metadata().unwrap().mode() & 0o777 == 0o600));
    for _ in 0..2 {
        assert_eq!(own.metadata().unwrap().mode() & 0o777, 0o700);
        fs::set_permissions(own, Permissions::from_mode(0o770)).unwrap();
        DiskCache::new(folder.path(), AMPLE).unwrap();
    }
    fs::remove_dir_all(own).unwrap();
    std::os::unix::fs::symlink(folder.path(), own).unwrap();
    assert!(DiskCache::new(folder.path(), AMPLE).unwrap_err().to_string().contains("this user's"));
}
