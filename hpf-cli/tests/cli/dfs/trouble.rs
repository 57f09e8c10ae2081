//! Servers that are away or hang are named, and keep nobody waiting for longer than they must.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use hpf_dfs::{Client, ClientOptions, Presence, WriteOptions};
use rustix::process::Signal;

use super::cluster::{Cluster, PATIENCE, Running, http, wait_until};
use crate::support::noise;

fn presence_of(cluster: &Cluster, number: usize) -> Option<Presence> {
    let mut servers = cluster.metrics().servers.into_iter();
    let found = servers.find(|it| it.server.address.to_string() == cluster.data[number].address);
    found.map(|status| status.presence)
}

#[test]
fn missing_servers_and_the_files_that_they_leave_lost_are_named() {
    let mut cluster = Cluster::start(3, "");
    cluster.write("whole", "bytes");
    cluster.wait_for_three_replicas();
    cluster.hpf("dfs put - single --replication 1").stdin("bytes").ok();
    let address = cluster.client.locate("single").unwrap().blocks[0].servers[0].address.to_string();
    cluster.data.iter_mut().find(|server| server.address == address).unwrap().kill();
    cluster.name.start();
    cluster.wait_for_reports();

    let said = cluster.hpf("dfs safemode").ok().text();
    assert!(said.contains(&format!("missing: {address};")), "{said}");
    assert!(said.ends_with("; blocks are lost in /single\n"), "{said}");
    let said = cluster.hpf("dfs metrics").ok().text();
    let line = said.lines().find(|line| line.starts_with(&format!("  {address}"))).unwrap();
    assert!(line.ends_with(" missing") && said.contains("(1 under-replicated, 1 lost,"), "{said}");
    assert!(said.ends_with("lost files    1\n  /single\n"), "{said}");
    let (_, page) = http(&cluster.name.address, "GET /", "", "");
    assert!(page.contains(r#"bad">1 missing"#) && !page.contains("all reporting"), "{page}");
    assert!(page.contains(r#"href="/files?path=/single""#) && page.contains(&address));
}

#[test]
fn a_hung_data_server_is_late_and_holds_up_no_read_or_write() {
    let (cluster, bytes) =
        (Cluster::start(3, "--block-size 1KiB --dead-after 1h"), noise(1, 200 << 10));
    cluster.write("old", &bytes);
    cluster.data[0].signal(Signal::STOP);
    // These would not give up on it within the test's patience, nor get through 200 blocks at a
    // second each.
    let clients = [(); 2].map(|()| cluster.name.client(10 * PATIENCE));
    let work = std::thread::spawn(move || {
        let file = clients[0].open("old").unwrap();
        for (start, block) in (0..).step_by(1024).zip(bytes.chunks(1024)) {
            assert_eq!(file.read_at(start..start + 1024).unwrap(), block);
        }
        clients[1].write("new", &bytes, &WriteOptions::default()).unwrap();
    });
    wait_until("both are done", || work.is_finished());
    work.join().unwrap();

    wait_until("it is late", || presence_of(&cluster, 0) == Some(Presence::Late));
    assert!(http(&cluster.name.address, "GET /", "", "").1.contains(r#"warn">late"#));
    cluster.data[0].signal(Signal::CONT);
    cluster.wait_for_three_replicas();
    wait_until("it is on time", || presence_of(&cluster, 0) == Some(Presence::Alive));
}

#[test]
fn a_writer_says_what_it_waits_for() {
    let mut cluster = Cluster::start(3, "--block-size 1KiB");
    cluster.sandbox.sh("mkfifo pipe");
    let put = cluster.hpf("dfs put pipe file").env([("HPF_TIMEOUT", "1s".into())]);
    let mut put = Running(put.spawn());
    let mut pipe = std::fs::File::create(cluster.sandbox.path("pipe")).unwrap();
    wait_until("the put has begun", || cluster.metrics().open_writes == 1);
    cluster.name.kill();
    cluster.data[0].kill();
    cluster.name.start();
    wait_until("it names the server", || {
        cluster.hpf("dfs mkdir a").exits(1).stderr.contains(&cluster.data[0].address)
    });
    pipe.write_all(b"bytes").unwrap();
    drop(pipe);

    let said = std::io::read_to_string(put.0.stderr.take().unwrap()).unwrap();
    let words = ["warning: ", "safe mode", &cluster.data[0].address, "trying again for up to"];
    assert!(said.lines().any(|line| words.iter().all(|word| line.contains(word))), "{said}");
    assert_eq!(put.0.wait().unwrap().code(), Some(1));
}

#[test]
fn the_calls_after_one_that_has_waited_in_vain_do_not_wait_again() {
    let (listener, requests) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let mut options = ClientOptions::default();
    options.timeout = Duration::from_secs(1);
    let client =
        Client::with_options(&listener.local_addr().unwrap().to_string(), options).unwrap();
    let counted = requests.clone();
    std::thread::spawn(move || {
        let busy = r#"{"kind":"unavailable","message":"busy","hint":null,"retry":"soon"}"#;
        for mut stream in listener.incoming().map(Result::unwrap) {
            // The request ends with its JSON, or the client has hung up.
            let _ = BufReader::new(&stream).read_until(b'}', &mut Vec::new());
            counted.fetch_add(1, SeqCst);
            let _ =
                write!(stream, "HTTP/1.0 503 Busy\r\nContent-Length: {}\r\n\r\n{busy}", busy.len());
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
    client.stat("first").unwrap_err();
    let before = requests.load(SeqCst);
    client.remove("second").unwrap_err();
    client.stat("third").unwrap_err();
    // A try that timed out may be counted late.
    assert!(before > 1 && requests.load(SeqCst) <= before + 3);
}
