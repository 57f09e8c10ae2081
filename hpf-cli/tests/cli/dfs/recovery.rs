//! The name server's folder can be lost, old or in two places, and no file is the worse for it.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use hpf_dfs::{Client, SafeMode, WriteOptions};
use rustix::process::Signal;

use super::cluster::{Cluster, Server, StopOnDrop, flip_byte, http, wait_until};
use crate::support::{noise, sized};

const IMPATIENT: Duration = Duration::from_secs(1);

/// Tries a call with little patience until it is refused with all of these words.
#[track_caller]
fn assert_is_refused<T>(
    cluster: &Cluster,
    call: fn(&Client) -> hpf_dfs::Result<T>,
    words: &[&str],
) {
    wait_until("it says why", || {
        let error = call(&cluster.name.client(IMPATIENT / 8)).err().unwrap();
        words.iter().all(|word| format!("{error:#}").contains(word))
    });
}

/// What each path must hold, or `None` if it must be gone. Unanswered changes are left out.
type Acknowledged = BTreeMap<String, Option<Vec<u8>>>;

fn write_and_remove(
    client: &Mutex<Client>,
    worker: usize,
    written: &AtomicUsize,
    stop: &AtomicBool,
) -> Acknowledged {
    let mut files = Acknowledged::new();
    for number in (0..).take_while(|_| !stop.load(Relaxed)) {
        let client = client.lock().unwrap().clone();
        let path = format!("/load/{worker}/{number}");
        let bytes = noise(1000 * number + worker, number % 4 * 500);
        if client.write(&path, &bytes, &WriteOptions::default()).is_err() {
            thread::sleep(Duration::from_millis(20));
            continue;
        }
        written.fetch_add(1, Relaxed);
        if number % 3 < 2 {
            files.insert(path, Some(bytes));
        } else if client.remove(&path).is_ok() {
            files.insert(path, None);
        }
    }
    files
}

#[test]
fn losing_the_name_server_and_a_data_server_under_load_loses_nothing_acknowledged() {
    let mut cluster = Cluster::start(3, "--snapshot-every 300 --block-size 1KiB");
    let (written, stop) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    let clients = [(); 8].map(|()| Mutex::new(cluster.name.client(IMPATIENT)));
    let (rounds, mut rng) = (sized(2, 20), fastrand::Rng::with_seed(1));

    let acknowledged: Acknowledged = thread::scope(|scope| {
        let work =
            |(worker, client)| scope.spawn(move || write_and_remove(client, worker, written, stop));
        let workers: Vec<_> = clients.iter().enumerate().map(work).collect();
        let stopper = StopOnDrop(stop);
        for round in 0..rounds {
            let enough = written.load(Relaxed) + rng.usize(20..100);
            wait_until("the load is on", || written.load(Relaxed) >= enough);
            let lost = rng.usize(..3);
            cluster.name.wipe();
            cluster.data[lost].wipe();
            if round % 2 == 0 {
                cluster.name.try_start_with("--recover").unwrap();
                cluster.data[lost].start();
            } else {
                cluster.recover_elsewhere();
                cluster.data.iter_mut().for_each(|server| server.follow(&cluster.name.address));
                for client in &clients {
                    *client.lock().unwrap() = cluster.name.client(IMPATIENT);
                }
            }
            cluster.wait_until_ready();
            let health = || cluster.metrics().health;
            wait_until("the lost replicas are made up", || health().under_replicated == 0);
            assert_eq!((health().missing, health().unknown), (0, 0));
        }
        drop(stopper);
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    let paths = cluster.paths();
    for (path, bytes) in &acknowledged {
        assert!(paths.binary_search(path).is_ok().then(|| cluster.read(path)) == *bytes, "{path}");
    }
    let kept = acknowledged.values().flatten().count();
    println!(
        "{rounds} recoveries; {kept} files read back, {} stay removed",
        acknowledged.len() - kept
    );
    assert!(kept > 0);
}

#[test]
fn a_recovery_waits_for_the_data_servers_that_may_have_the_newest_changes() {
    let mut cluster = Cluster::start(3, "");
    // Their paths make a snapshot and a log of several pieces each.
    let deep = |number: usize| format!("{number}{}", format!("/{:030}", 0).repeat(127));
    (0..6).for_each(|number| cluster.client.make_folder(&deep(number)).unwrap());
    cluster.name.try_start_with("--snapshot-every 1").unwrap();
    wait_until("there is a snapshot", || cluster.name.log().contains("wrote a snapshot"));
    cluster.name.start();
    cluster.wait_until_ready();
    cluster.data[0].kill();
    cluster.write("new", "bytes");
    cluster.data.iter_mut().for_each(Server::kill);
    cluster.name.wipe();

    cluster.name.try_start_with("--recover").unwrap();
    cluster.hpf("dfs waitsafemode --timeout 100ms").fails("a data server with a copy of the log");
    assert_is_refused(&cluster, |client| client.stat("new"), &["not yet compared its log"]);
    cluster.data[0].start();
    cluster.data[1].wipe();
    cluster.data[1].start();
    cluster.wait_for_reports();
    assert_eq!(http(&cluster.name.address, "POST /safe-mode/off", "", "").0, 503);
    assert!(cluster.client.safe_mode().unwrap().to_string().contains(&cluster.data[2].address));

    // A recovery that was cut short goes on, with or without the flag.
    cluster.name.start();
    cluster.data[2].start();
    cluster.wait_until_ready();
    assert_eq!(cluster.read("new"), b"bytes");
    assert_eq!(cluster.metrics().folders, 6 * 128);
    assert!(
        cluster.name.try_start_with("--recover").unwrap_err().contains("start without --recover")
    );
}

#[test]
fn a_replaced_name_server_can_change_and_delete_nothing() {
    let mut cluster = Cluster::start(3, "");
    cluster.write("old", "1");
    cluster.wait_for_three_replicas();
    cluster.name.signal(Signal::STOP);
    let mut old = cluster.recover_elsewhere();
    cluster.data[1..].iter_mut().for_each(|server| server.follow(&cluster.name.address));
    wait_until("safe mode can end", || cluster.client.set_safe_mode(false).is_ok());
    cluster.write("new", "2");

    // It comes back, still running, and with a data server that knows no better.
    old.signal(Signal::CONT);
    let stale = old.client(Duration::from_millis(250));
    stale.remove("old").unwrap_err();
    stale.make_folder("stray").unwrap_err();
    assert_eq!(cluster.data[0].replicas().len(), 1);

    // One that does know better makes it end, then and at every start.
    for _ in 0..2 {
        cluster.data[1].follow(&old.address);
        let process = &mut old.process.as_mut().unwrap().0;
        wait_until("it ends", || process.try_wait().unwrap().is_some());
        cluster.data[1].kill();
        old.start();
    }
    assert_eq!(old.log().matches("a recovery has replaced this name server").count(), 2);

    cluster.data.iter_mut().for_each(|server| server.follow(&cluster.name.address));
    cluster.wait_until_ready();
    cluster.wait_for_three_replicas();
    assert_eq!(cluster.paths(), ["/new", "/old"]);
    assert_eq!([cluster.read("old"), cluster.read("new")], [b"1", b"2"]);
}

/// A stopped cluster whose name server has a folder from before `new` was written.
fn on_an_old_folder(data_servers: usize, flags: &str, down_meanwhile: usize) -> Cluster {
    let mut cluster = Cluster::start(data_servers, flags);
    cluster.write("removed", "1");
    cluster.name.kill();
    cluster.sandbox.sh("cp -R name backup");
    cluster.name.start();
    cluster.wait_until_ready();
    cluster.data[..down_meanwhile].iter_mut().for_each(Server::kill);
    cluster.write("new", "2");
    cluster.client.remove("removed").unwrap();
    cluster.name.wipe();
    cluster.data.iter_mut().for_each(Server::kill);
    cluster.sandbox.sh("mv backup name");
    cluster.name.start();
    cluster
}

#[test]
fn a_name_server_on_an_old_folder_catches_up_however_soon_safe_mode_is_switched_off() {
    let mut cluster = on_an_old_folder(3, "--snapshot-every 2", 1);
    let click = |cluster: &Cluster| http(&cluster.name.address, "POST /safe-mode/off", "", "");
    cluster.data[0].start();
    cluster.wait_for_reports();
    let (status, page) = click(&cluster);
    assert!(status == 503 && page.contains("of the 2 data servers that log a change"), "{page}");

    cluster.data[1].start();
    wait_until("the switch works", || click(&cluster).0 == 303);
    cluster.write("newest", "3");
    cluster.data[2].start();
    cluster.wait_for_three_replicas();
    assert_eq!(cluster.paths(), ["/new", "/newest"]);
    assert_eq!(cluster.read("new"), b"2");
    assert!(cluster.name.log().contains("caught up from record"));
}

#[test]
fn going_on_by_force_keeps_the_blocks_and_the_log_that_it_left_behind() {
    let mut cluster = on_an_old_folder(2, "--replication 1", 1);
    cluster.data[0].start();
    cluster.wait_for_reports();
    let words = ["may lack changes", &cluster.data[1].address, "--force"];
    assert_is_refused(&cluster, |client| client.set_safe_mode(false), &words);
    cluster.hpf("dfs safemode off --force").ok();
    cluster.client.make_folder("forced").unwrap();
    cluster.data[1].start();
    cluster.wait_until_ready();
    assert_eq!(cluster.paths(), ["/forced/", "/removed"]);
    assert_eq!(cluster.metrics().health.unknown, 1);
    let address = cluster.data[1].address.clone();
    wait_until("its log is named", || cluster.metrics().set_aside_logs == [address.clone()]);
    assert!(http(&cluster.name.address, "GET /", "", "").1.contains("set aside another log"));
    assert_is_refused(&cluster, Client::remove_unknown_blocks, &[&address, "set aside"]);

    // The manual's way back.
    cluster.name.wipe();
    cluster.data.iter_mut().for_each(Server::kill);
    cluster.sandbox.sh("cp -R data-2/mirror/set-aside-* name; rm -r data-*/mirror");
    cluster.name.start();
    cluster.data.iter_mut().for_each(Server::start);
    cluster.wait_for_reports();
    cluster.client.force_safe_mode_off().unwrap();
    assert_eq!((cluster.paths(), cluster.read("new")), (vec!["/new".into()], b"2".into()));
}

#[test]
fn a_write_that_was_open_in_an_old_folder_keeps_its_blocks() {
    let mut cluster = Cluster::start(2, "--replication 1 --lease 3s");
    let mut file = cluster.client.create("during", &WriteOptions::default()).unwrap();
    cluster.name.signal(Signal::STOP);
    cluster.sandbox.sh("cp -R name backup");
    cluster.data[0].kill();
    cluster.name.signal(Signal::CONT);
    file.write_all(b"acknowledged").unwrap();
    file.finish().unwrap();
    cluster.name.wipe();
    cluster.data[1].kill();
    cluster.sandbox.sh("mv backup name");
    cluster.name.start();
    cluster.data[0].start();
    cluster.wait_for_reports();
    cluster.hpf("dfs safemode off --force").ok();
    wait_until("the write is given up", || cluster.metrics().open_writes == 0);
    cluster.data[1].start();
    wait_until("its block is kept", || cluster.metrics().health.unknown == 1);
}

#[test]
fn a_block_that_the_name_server_has_never_heard_of_goes_only_when_asked() {
    let mut cluster = Cluster::start(1, "--replication 1");
    cluster.write("kept", "1");
    cluster.write("removed", "2");
    let stray = cluster.data[0].folder.join("blocks/00000000000000aa-0.1.block");
    fs::copy(&cluster.data[0].replicas()[0], stray).unwrap();
    cluster.data[0].start();
    wait_until("it is reported", || cluster.metrics().health.unknown == 1);
    cluster.client.remove("removed").unwrap();
    wait_until("the removed block is deleted", || cluster.data[0].replicas().len() == 2);
    assert_eq!(cluster.metrics().health.unknown, 1);

    cluster.hpf("dfs rm --unknown-blocks").ok().says("1 block removed");
    wait_until("the stray one is deleted", || cluster.data[0].replicas().len() == 1);
    assert_eq!(cluster.read("kept"), b"1");
}

#[test]
fn a_damaged_copy_of_the_log_is_never_recovered_from_and_heals() {
    let mut cluster = Cluster::start(3, "");
    cluster.write("file", "bytes");
    for damaged in 0..3 {
        cluster.name.wipe();
        flip_byte(&cluster.data[damaged].folder.join("mirror/snapshot"), 15);
        cluster.data[damaged].start();
        cluster.name.try_start_with("--recover").unwrap();
        cluster.wait_until_ready();
        assert!(cluster.data[damaged].log().contains("must be fetched again"));
    }
    assert_eq!(cluster.read("file"), b"bytes");
}

#[test]
fn a_cluster_that_has_lost_most_of_its_data_servers_goes_on_with_new_ones_when_told() {
    let mut cluster = Cluster::start(3, "--dead-after 2s");
    cluster.write("file", "bytes");
    cluster.wait_for_three_replicas();
    cluster.data[..2].iter_mut().for_each(Server::wipe);
    (0..2).for_each(|_| cluster.add_data_server(""));
    cluster.wait_for_three_replicas();
    let words = ["too few data servers", &cluster.data[0].address];
    assert_is_refused(&cluster, |client| client.make_folder("a"), &words);

    assert_eq!(cluster.client.force_safe_mode_off().unwrap(), SafeMode::Off);
    cluster.write("more", "bytes");
    cluster.wait_until_ready();
    assert_eq!(cluster.read("file"), b"bytes");
}
