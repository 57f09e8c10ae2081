//! Tokens, requests from other sites, and requests that are too large, malformed or stalled.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;

use hpf_dfs::SafeMode;

use super::cluster::{Cluster, Running, exchange, http, own_host, wait_until};
use crate::support::Sandbox;

const TOKEN: &str = "0123456789abcdef";

#[test]
fn a_token_guards_every_route_of_every_server() {
    let mut cluster = Cluster::name_server(Sandbox::new(), &own_host(), TOKEN, "--replication 1");
    cluster.add_data_server("");
    cluster.wait_until_ready();
    cluster.hpf("put DFS/a.hpf name").stdin("bytes").ok();
    cluster.write("file", "bytes");
    let block = cluster.client.locate("file").unwrap().blocks.remove(0);
    let replica = format!("/v1/{}/blocks/{}", block.servers[0].id, block.id);
    let (name, data) = (&cluster.name.address, &cluster.data[0].address);

    let pages = "/ /files /archive?path=a.hpf /logs /download?path=file /style.css /icon.svg";
    let calls =
        "change renew place stat list locate metrics unknown safe-mode register heartbeat follow";
    let mut routes: Vec<_> = pages.split(' ').map(|page| (name, format!("GET {page}"))).collect();
    routes.extend(calls.split(' ').map(|call| (name, format!("POST /v1/{call}"))));
    routes.extend(["on", "off"].map(|to| (name, format!("POST /safe-mode/{to}"))));
    let blocks =
        [format!("GET {replica}/0/1"), format!("POST {replica}/check"), format!("PUT {replica}")];
    let mirror =
        ["", "/snapshot/0"].map(|it| format!("GET /v1/{}/mirror{it}", block.servers[0].id));
    routes.extend(blocks.into_iter().chain(mirror).map(|line| (data, line)));
    for (address, line) in routes {
        let status = |headers: &str| http(address, &line, headers, "").0;
        assert_eq!([status(""), status("Authorization: Bearer 0123456789abcdeF\r\n")], [401; 2]);
        let let_in = status(&format!("Authorization: Bearer {TOKEN}\r\n"));
        assert!([200, 303, 400].contains(&let_in), "{line}: {let_in}");
    }
    // As a browser sends `me` and the token.
    assert_eq!(
        http(name, "GET /", "Authorization: Basic bWU6MDEyMzQ1Njc4OWFiY2RlZg==\r\n", "").0,
        200
    );

    let (status, page) = http(name, "GET /", "Accept: text/html,*/*\r\n", "");
    assert!(status == 401 && page.contains("<html") && page.contains("as the password"), "{page}");
    assert!(page.contains("www-authenticate: Basic"));

    let with = |token: &str| {
        let call = cluster.sandbox.hpf("dfs cat file --server").arg(name);
        call.env([("HPF_DFS_TOKEN", token.into())])
    };
    with("").fails("the token is missing or wrong");
    assert!(!with("hush").fails("16 to 1,024").stderr.contains("hush"));
    assert_eq!(with(&format!("\u{feff}{TOKEN}\r\n")).ok().text(), "bytes");
    assert!(!(cluster.name.log() + &cluster.data[0].log()).contains(TOKEN));
}

#[test]
#[ignore = "needs root"]
fn without_a_token_only_its_own_user_and_root_are_served() {
    let mut other = Sandbox::new();
    other.drop_privileges();
    let cluster = Cluster::start(1, "--replication 1");
    cluster.write("file", "bytes");
    for server in cluster.running() {
        let call = other.hpf("dfs cat file --server").arg(&server.address);
        call.fails("serves only the user who started it").says("HPF_DFS_TOKEN");
    }

    let address = format!("{}:35000", own_host());
    let _theirs = Running(other.hpf("dfs name-server --dir name --listen").arg(&address).spawn());
    wait_until("it listens", || TcpStream::connect(&address).is_ok());
    assert_ne!(other.path("name").metadata().unwrap().uid(), 0);
    for user in [&other, &cluster.sandbox] {
        user.hpf("dfs metrics --server").arg(&address).ok();
    }
}

#[test]
fn other_users_cannot_read_what_a_server_keeps_on_its_disk() {
    let cluster = Cluster::start(1, "--replication 1");
    cluster.write("file", "bytes");
    let folders = cluster.running().map(|server| server.folder.clone());
    for path in folders.chain(cluster.data[0].replicas()) {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn another_site_can_neither_change_nor_read_anything() {
    let cluster = Cluster::start(1, "--replication 1");
    let name = &cluster.name.address;
    for headers in [
        "Origin: http://other.example\r\n",
        "Origin: null\r\n",
        "Sec-Fetch-Site: same-site\r\n",
        "Host: rebound.example\r\nOrigin: http://rebound.example\r\n",
    ] {
        for line in ["POST /safe-mode/on", "POST /v1/safe-mode"] {
            assert_eq!(http(name, line, headers, r#"{"on":true}"#).0, 403, "{headers}");
        }
    }
    assert_eq!(http(name, "GET /", "Host: rebound.example\r\n", "").0, 403);
    assert_eq!(http(name, "GET /safe-mode/on", "", "").0, 405);
    assert_eq!(cluster.client.safe_mode().unwrap(), SafeMode::Off);
    assert_eq!(http(name, "POST /safe-mode/on", &format!("Origin: http://{name}\r\n"), "").0, 303);
    assert_eq!(cluster.client.safe_mode().unwrap(), SafeMode::On);
}

#[test]
fn oversized_and_malformed_requests_are_refused_and_change_nothing() {
    let cluster = Cluster::start(1, "--replication 1");
    let (name, data) = (&cluster.name.address, &cluster.data[0].address);
    let block = format!("/v1/{}/blocks/00000000000000aa-0", cluster.metrics().servers[0].server.id);

    // No body follows, so the refusal cannot have waited for one.
    for (address, line) in [(name, "POST /v1/change"), (data, &format!("PUT {block}"))] {
        let head = format!("{line} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n");
        let reply = exchange(address, &format!("{head}Content-Length: 9999999999\r\n\r\n"));
        assert!(reply.contains("over the limit"), "{reply}");
        let reply = exchange(address, &format!("{head}Transfer-Encoding: chunked\r\n\r\n"));
        assert!(reply.contains("no Content-Length"), "{reply}");
        assert!(exchange(address, "\x01 nonsense\r\n\r\n").starts_with("HTTP/1.1 400"));
    }
    let make = |path: &str| {
        format!(r#"{{"request":"00000000000000aa","edit":{{"make_folder":{{"path":"{path}"}}}}}}"#)
    };
    let paths =
        ["/a/../b", "a", "/a\\u0000", &"/a".repeat(129), &"/abcdefghi".repeat(500)].map(make);
    for body in paths.into_iter().chain(["", "{}", &"[".repeat(10_000)].map(Into::into)) {
        assert_eq!(http(name, "POST /v1/change", "", &body).0, 400, "{body}");
    }
    assert_eq!(http(data, &format!("PUT {block}"), "", "with no checksum").0, 400);
    assert_eq!(http(data, &format!("GET {block}/0/1025"), "", "").0, 400);
    let outside = block.replace("blocks/00000000000000aa-0", "mirror/..%2Fidentity/0");
    assert_eq!(http(data, &format!("GET {outside}"), "", "").0, 400);
    let enlist = r#"{"request":"00000000000000ab","edit":{"enlist":{"roster":{"copies":0,"servers":[]},
        "term":{"recovery":0,"start":9,"id":"00000000000000ac"}}}}"#;
    assert!(http(name, "POST /v1/change", "", enlist).1.contains("only the name server"));
    assert!(cluster.paths().is_empty() && cluster.data[0].replicas().is_empty());
    assert_eq!(http(name, "POST /v1/change", "", &make("/a")).0, 200);
}

#[test]
fn a_server_hangs_up_on_a_client_that_stalls() {
    let cluster = Cluster::name_server(Sandbox::new(), &own_host(), "", "--request-timeout 1s");
    let name = &cluster.name.address;
    assert!(!exchange(name, "GET / HT").contains("200 OK"));
    let half = format!("POST /v1/stat HTTP/1.1\r\nHost: {name}\r\nContent-Length: 9\r\n\r\n{{");
    assert!(exchange(name, &half).contains("did not arrive"));
}

#[test]
fn a_client_gives_up_on_a_server_that_never_answers() {
    let (sandbox, silent) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let root = format!("dfs://{}/a", silent.local_addr().unwrap());
    let call = |words| sandbox.hpf(words).arg(&root).env([("HPF_TIMEOUT", "200ms".into())]);
    call("dfs ls").fails("timed out");
    call("ls").exits(1).says("timed out");
    call("dfs mkdir").exits(4).says("may or may not");
}
