//! The name server keeps all that it has acknowledged, whenever it is killed.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use hpf_dfs::{Client, WriteOptions};
use rustix::process::Signal;

use super::cluster::{Cluster, StopOnDrop, flip_byte, http, wait_until};
use crate::support::{noise, sized};

/// Makes changes that would fail if they happened twice, and returns the files that they leave.
fn churn(client: &Client, worker: usize, stop: &AtomicBool) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for number in (0..).take_while(|_| !stop.load(Relaxed)) {
        let [draft, path] = ["draft", "file"].map(|name| format!("/load/{worker}/{name}-{number}"));
        let bytes = noise(1000 * number + worker, number % 5 * 500);
        client.write(&draft, &bytes, &WriteOptions::default()).unwrap();
        client.rename(&draft, &path).unwrap();
        files.insert(path, bytes);
        if number % 3 == 2 {
            client.remove(&files.pop_first().unwrap().0).unwrap();
        }
    }
    files
}

#[test]
fn kills_under_load_and_during_snapshots_lose_nothing_acknowledged() {
    let mut cluster = Cluster::start(3, "--snapshot-every 20 --block-size 1KiB");
    let (client, stop) = (cluster.client.clone(), AtomicBool::new(false));
    // Each of these adds 250 KB to a snapshot, which makes writing one long enough to hit.
    for number in 0..sized(10, 40) {
        client.make_folder(&format!("{number}{}", format!("/{:030}", 0).repeat(127))).unwrap();
    }
    let (folders, draft) = (cluster.metrics().folders, cluster.name.folder.join("snapshot.draft"));
    let draft_time = || draft.metadata().and_then(|file| file.modified()).ok();
    let (wanted, mut kills, mut in_snapshots) = (sized(6, 50), 0, 0);

    let acknowledged: BTreeMap<_, _> = thread::scope(|scope| {
        let (client, stop) = (&client, &stop);
        let workers = [0, 1, 2, 3].map(|worker| scope.spawn(move || churn(client, worker, stop)));
        let (stopper, mut rng) = (StopOnDrop(stop), fastrand::Rng::with_seed(1));
        while kills < wanted || in_snapshots < wanted / 5 {
            assert!(
                kills < 20 * wanted && !workers.iter().any(thread::ScopedJoinHandle::is_finished)
            );
            let old_draft = draft_time();
            let is_in_a_snapshot = || draft_time().is_some_and(|time| Some(time) != old_draft);
            let changes = rng.u64(..100);
            wait_until("the load is on", || cluster.metrics().changes >= changes);
            for _ in (0..5000).take_while(|_| kills % 2 == 0 && !is_in_a_snapshot()) {
                thread::sleep(Duration::from_micros(200));
            }
            cluster.name.kill();
            kills += 1;
            in_snapshots += usize::from(is_in_a_snapshot());
            cluster.name.start();
        }
        drop(stopper);
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    cluster.name.start();
    cluster.wait_until_ready();
    let files = cluster.paths().into_iter().filter(|path| !path.ends_with('/'));
    let found: BTreeMap<_, _> = files.map(|path| (path.clone(), cluster.read(&path))).collect();
    println!("{kills} kills, {in_snapshots} of them in a snapshot; {} files", found.len());
    assert!(!found.is_empty() && found == acknowledged);
    assert_eq!(cluster.metrics().folders, folders + 5);
    cluster.wait_for_three_replicas();
}

#[test]
fn a_torn_last_record_is_dropped_and_earlier_damage_stops_the_start() {
    let mut cluster = Cluster::start(1, "--replication 1");
    for path in ["a", "b"] {
        cluster.client.make_folder(path).unwrap();
    }
    cluster.name.kill();
    let log = cluster.name.folder.join("edits-00000000000000000001");
    let whole = fs::read(&log).unwrap();

    flip_byte(&log, 45);
    let said = cluster.name.try_start().unwrap_err();
    assert!(said.contains("edits-00000000000000000001 is damaged at byte 20: record 1"), "{said}");
    assert_eq!(fs::read(&log).unwrap().len(), whole.len());

    fs::write(&log, [&whole[..], b"torn"].concat()).unwrap();
    cluster.name.start();
    cluster.wait_until_ready();
    assert!(cluster.name.log().contains("dropped a torn last record"));
    cluster.client.make_folder("c").unwrap();
    cluster.name.start();
    assert_eq!(cluster.paths(), ["/a/", "/b/", "/c/"]);

    cluster.name.kill();
    let snapshot = cluster.name.folder.join("snapshot");
    flip_byte(&snapshot, 15);
    assert!(cluster.name.try_start().unwrap_err().contains("snapshot is damaged"));
    fs::remove_file(snapshot).unwrap();
    assert!(cluster.name.try_start().unwrap_err().contains("snapshot is missing"));
}

#[test]
fn a_change_that_is_sent_again_happens_once_even_after_a_restart() {
    let mut cluster = Cluster::start(1, "--replication 1 --snapshot-every 2");
    let change =
        r#"{"request":"00000000000000aa","edit":{"remove":{"path":"/a","recursive":true}}}"#;
    for _ in 0..3 {
        cluster.client.make_folder("a").unwrap();
        let (_, reply) = http(&cluster.name.address, "POST /v1/change", "", change);
        assert!(reply.contains(r#""outcome":"done""#), "{reply}");
        cluster.name.start();
        cluster.wait_until_ready();
    }
    assert_eq!(cluster.paths(), ["/a/"]);
}

#[test]
fn concurrent_changes_share_a_sync() {
    let cluster = Cluster::start(1, "--replication 1");
    wait_until("two changes are in one sync", || {
        thread::scope(|scope| {
            for _ in 0..32 {
                scope.spawn(|| cluster.client.make_folder("a").unwrap());
            }
        });
        let metrics = cluster.metrics();
        metrics.syncs < metrics.changes
    });
}

#[test]
fn a_name_server_that_stood_still_takes_nobody_for_dead() {
    let cluster = Cluster::start(3, "--dead-after 5s");
    cluster.name.signal(Signal::STOP);
    thread::sleep(Duration::from_secs(6));
    cluster.name.signal(Signal::CONT);
    cluster.write("file", "bytes");
    cluster.wait_for_three_replicas();
    assert!(!cluster.name.log().contains("is dead"));
}

#[test]
fn a_folder_serves_one_server_of_one_kind() {
    let mut cluster = Cluster::start(1, "--replication 1");
    let start = |cluster: &Cluster, words: &str, error: &str| {
        cluster.hpf(words).arg("--listen=127.0.0.1:0").fails(error);
    };
    start(&cluster, "dfs name-server --dir name", "another server is using it");
    cluster.name.kill();
    cluster.data[0].kill();
    start(&cluster, "dfs name-server --dir data-1", "belongs to a data server");
    start(&cluster, "dfs data-server --dir name", "the folder is not new");
}
