//! Servers that are down, silent or slow, or that die and come back.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

use hpf_remote::on_both_servers;
use hpf_remote::testing::{HttpProxy, Server};
use tokio::net::TcpSocket;

use crate::{fails, first_name, noise, write};

on_both_servers!(an_open_file_outlives_an_outage, a_write_that_is_cut_off_fails);

#[test]
fn a_server_that_is_down_is_named() {
    // Bound but not listening, so that the port refuses and stays ours.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    for server in [Server::S3(address), Server::Hdfs(address)] {
        fails(first_name(&server.store("a")), &format!("{address}: Connection refused"));
    }
}

#[test]
fn a_silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    for server in [Server::S3, Server::Google, Server::Azure, Server::Hdfs].map(|at| at(address)) {
        let store = server.config().set("HPF_TIMEOUT", "20ms").store(server.url("a")).unwrap();
        for result in [
            first_name(&store).map(drop),
            store.read("file", 1).map(drop),
            store.open("file").unwrap().read(0..1).map(drop),
            store.stat("file").map(drop),
            store.publish("file", b"x").map(drop),
            store.delete("file"),
            write(&store, "file", b"x"),
        ] {
            assert_eq!(fails(result, "no reply from").kind(), ErrorKind::TimedOut);
        }
    }
}

#[test]
fn sixty_four_reads_can_be_in_flight_at_once() {
    const READS: usize = 64;
    let (count, arrived) = (Mutex::new(0), Condvar::new());
    let mock = HttpProxy::start(move |_| {
        *count.lock().unwrap() += 1;
        arrived.notify_all();
        let limit = Duration::from_secs(10);
        let waited = arrived.wait_timeout_while(count.lock().unwrap(), limit, |it| *it < READS);
        let status = if waited.unwrap().1.timed_out() { 400 } else { 206 };
        format!("HTTP/1.1 {status} \r\ncontent-range: bytes 0-0/1\r\ncontent-length: 1\r\n\r\nx")
            .into()
    });
    let file = mock.server.store("a").open("file").unwrap();
    thread::scope(|scope| {
        for _ in 0..READS {
            scope.spawn(|| assert_eq!(file.read(0..1).unwrap(), b"x"));
        }
    });
}

fn an_open_file_outlives_an_outage(server: Server) {
    let (server, relay) = server.relayed();
    let store = server.store(&Server::new_path());
    write(&store, "file", b"abc").unwrap();
    let file = store.open("file").unwrap();
    assert_eq!(file.read(0..1).unwrap(), b"a");
    relay.die_after(0);
    // Not `NotFound` or `UnexpectedEof`, which a reader would report as damage.
    let error = fails(file.read(1..2), &server.address().to_string());
    assert_eq!(error.kind(), ErrorKind::ConnectionAborted);
    relay.revive();
    assert_eq!(file.read(2..3).unwrap(), b"c");
}

fn a_write_that_is_cut_off_fails(server: Server) {
    let (server, relay) = server.relayed();
    relay.die_after(500_000);
    assert!(write(&server.store(&Server::new_path()), "file", &noise(1 << 20)).is_err());
}
