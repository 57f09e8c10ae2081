//! Addresses other than loopback, in a network namespace that has no way out.

use std::process::Command;

use super::cluster::{Cluster, http, is_run_apart};
use crate::support::Sandbox;

const TOKEN: &str = "0123456789abcdef";

#[test]
#[ignore = "needs `ip`, and the right to make a network namespace"]
fn servers_on_other_addresses_need_a_token_and_find_each_other() {
    if !is_run_apart(&["unshare", "--map-root-user", "--net"]) {
        return;
    }
    let setup = "ip link set lo up; for n in 1 2 3; do ip address add 192.0.2.$n/32 dev lo; done";
    assert!(Command::new("sh").args(["-ec", setup]).status().unwrap().success());
    let sandbox = Sandbox::new();
    for words in ["name-server --listen 192.0.2.1:0", "data-server --listen 0.0.0.0:0"] {
        sandbox.hpf(&format!("dfs {words} --dir open")).fails("there is no token");
    }

    let mut cluster = Cluster::name_server(sandbox, "192.0.2.1", TOKEN, "");
    for (listen, flags) in [
        ("192.0.2.2:35001", ""),
        ("0.0.0.0:35002", ""),
        ("0.0.0.0:35003", "--advertise 192.0.2.3:35003"),
    ] {
        cluster.add_data_server_at(listen, flags);
    }
    cluster.wait_until_ready();
    let servers = cluster.metrics().servers;
    let addresses: Vec<_> = servers.iter().map(|it| it.server.address.to_string()).collect();
    assert_eq!(addresses, ["192.0.2.1:35002", "192.0.2.2:35001", "192.0.2.3:35003"]);
    cluster.hpf("put DFS/a.hpf name").stdin("bytes").ok();
    cluster.wait_for_three_replicas();

    // The name server fetches its log, and the portal its files, from those addresses.
    cluster.name.wipe();
    let port = cluster.name.address.rsplit_once(':').unwrap().1;
    let address = format!("192.0.2.1:{port}");
    cluster.name.address = format!("0.0.0.0:{port}");
    cluster.name.try_start_with("--recover").unwrap();
    cluster.wait_until_ready();
    let login = format!("Authorization: Bearer {TOKEN}\r\n");
    let download = "GET /download?path=a.hpf&entry=name";
    assert!(http(&address, download, &login, "").1.ends_with("\r\n\r\nbytes"));
    assert_eq!(http(&address, download, "", "").0, 401);
    let switch = |origin| {
        http(&address, "POST /safe-mode/on", &format!("{login}Origin: http://{origin}\r\n"), "").0
    };
    assert_eq!([switch("192.0.2.2"), switch(&address)], [403, 303]);
}
