//! Name services, whose nodes are relays for the one real name node.

use std::net::{SocketAddr, TcpListener};
use std::thread;
use std::time::Duration;

use hpf_remote::Config;
use hpf_remote::testing::Server;

use crate::write;

const OBSERVERS: &str = "org.apache.hadoop.hdfs.server.namenode.ha.ObserverReadProxyProvider";

fn pair(one: SocketAddr, two: SocketAddr) -> Config {
    Config::new()
        .set("dfs.ha.namenodes.pair", "one, two")
        .set("dfs.namenode.rpc-address.pair.one", one.to_string())
        .set("dfs.namenode.rpc-address.pair.two", two.to_string())
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_name_node_that_is_silent_from_the_start_costs_no_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = pair(silent.local_addr().unwrap(), Server::hdfs().address());
    let url = format!("hdfs://pair/{}", Server::new_path());
    let store = config.set("HPF_TIMEOUT", "24h").store(url).unwrap();
    write(&store, "file", b"x").unwrap();
    assert_eq!(store.read("file", 9).unwrap(), b"x");
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_listing_goes_on_after_its_name_node_falls_silent() {
    let (server, path) = (Server::hdfs(), Server::new_path());
    let (first, relay) = server.relayed();
    // More than a page, and HDFS sorts the last of these first.
    let names: Vec<_> =
        (0..1001).map(|number| format!("{number:04}")).chain(["é".into()]).collect();
    thread::scope(|scope| {
        for share in names.chunks(128) {
            let store = server.store(&path);
            scope.spawn(move || share.iter().for_each(|name| write(&store, name, b"").unwrap()));
        }
    });
    let config = pair(first.address(), server.address()).set("HPF_TIMEOUT", "2s");
    let store = config.store(format!("hdfs://pair/{path}")).unwrap();
    let listing = store.list("").unwrap().inspect(|_| relay.delay(Duration::from_secs(3600)));
    let mut listed: Vec<_> = listing.map(|file| file.unwrap().name).collect();
    listed.sort();
    assert_eq!(listed, names);
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn no_observer_is_looked_for() {
    let (server, relay) = Server::hdfs().relayed();
    relay.lose_reply_to("getHAServiceState", true);
    let config = pair(server.address(), server.address());
    let config = config.set("dfs.client.failover.proxy.provider.pair", OBSERVERS);
    let store = config.store(format!("hdfs://pair/{}", Server::new_path())).unwrap();
    write(&store, "file", b"x").unwrap();
    assert_eq!(store.names("").unwrap(), ["file"]);
    assert!(!relay.has_lost_reply());
}
