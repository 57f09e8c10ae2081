//! The portal, in a browser and without one.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use hpf_dfs::SafeMode;

use super::browser::Browser;
use super::cluster::{Cluster, flip_byte, http, wait_until};
use crate::support::{Sandbox, noise};

const MARKUP: &str = "<img src=x onerror=alert(1)>\"'&amp;";

#[test]
fn names_logs_and_contents_stay_text() {
    let cluster = Cluster::start(1, "--replication 1");
    cluster.write(MARKUP, MARKUP);
    cluster.hpf("put DFS/a.hpf").arg(MARKUP).stdin(MARKUP).ok();
    let encoded: String = MARKUP
        .bytes()
        .flat_map(|byte| format!("%{byte:02x}").into_bytes())
        .map(char::from)
        .collect();
    let get = |page: &str| {
        http(&cluster.name.address, &format!("GET {}", page.replace('@', &encoded)), "", "").1
    };
    for page in [
        "/files",
        "/files?path=@",
        "/files?path=no@",
        "/archive?path=a.hpf",
        "/archive?path=a.hpf&entry=@",
    ] {
        let reply = get(page);
        assert!(reply.contains("&lt;img src=x") && !reply.contains("<img src=x"), "{reply}");
        assert!(reply.contains("content-security-policy: default-src 'none'"));
    }
    for page in ["/download?path=@", "/download?path=a.hpf&entry=@"] {
        let reply = get(page);
        assert!(
            reply.contains("attachment; filename*=UTF-8''%3Cimg") && reply.ends_with(MARKUP),
            "{reply}"
        );
    }

    // A data server's log comes to the name server in its heartbeats.
    let name = &cluster.name.address;
    let mut call = serde_json::json!({
        "server": "00000000000000aa", "session": "00000000000000bb", "address": name,
        "space": {"capacity": 0, "used": 0, "replicas": 0},
        "replicas": [], "is_complete": true, "finished": [],
    });
    call["log"] = serde_json::json!([{"time_us": 1, "level": "info", "text": MARKUP}]);
    for line in ["POST /v1/register", "POST /v1/heartbeat"] {
        assert_eq!(http(name, line, "", &call.to_string()).0, 200);
    }
    assert!(get("/logs?server=00000000000000aa").contains("&lt;img src=x"));
}

fn get(cluster: &Cluster, page: &str, headers: &str) -> (u16, String) {
    http(&cluster.name.address, &format!("GET {page}"), headers, "")
}

/// What comes between each `before` and the next `end`.
fn found(page: &str, before: &str, end: char) -> Vec<String> {
    let rests = page.split(before).skip(1);
    rests.map(|rest| rest.split(end).next().unwrap().replace("&amp;", "&")).collect()
}

#[test]
fn a_download_honours_a_range_of_the_same_content() {
    let cluster = Cluster::start(1, "--replication 1 --block-size 1KiB");
    let text: String = (1000..2000).map(|number: u32| number.to_string()).collect();
    cluster.write("file", &text);
    cluster.hpf("put DFS/a.hpf name").stdin(&text).ok();
    for page in ["/download?path=file", "/download?path=a.hpf&entry=name"] {
        let tag = found(&get(&cluster, page, "").1, "etag: ", '\r').remove(0);
        for (range, more, status, wanted) in [
            ("1020-1027", String::new(), 206, 1020..1028),
            ("3990-", format!("If-Range: {tag}\r\n"), 206, 3990..4000),
            ("3990-9999", String::new(), 206, 3990..4000),
            ("-4", String::new(), 206, 3996..4000),
            ("3990-", "If-Range: \"other\"\r\n".into(), 200, 0..4000),
            ("0-1,8-9", String::new(), 200, 0..4000),
            ("x", String::new(), 200, 0..4000),
        ] {
            let (got, reply) = get(&cluster, page, &format!("Range: bytes={range}\r\n{more}"));
            let said = format!("content-range: bytes {}-{}/4000", wanted.start, wanted.end - 1);
            assert_eq!((got, reply.contains(&said)), (status, status == 206), "{range}");
            assert_eq!(reply.split_once("\r\n\r\n").unwrap().1, &text[wanted]);
        }
        let (status, reply) = get(&cluster, page, "Range: bytes=4000-\r\n");
        assert!(status == 416 && reply.contains("content-range: bytes */4000"), "{reply}");
    }
    cluster.write("empty", "");
    assert_eq!(get(&cluster, "/download?path=empty", "").0, 200);
}

#[test]
fn a_download_that_cannot_be_read_says_why() {
    let mut cluster = Cluster::start(1, "--replication 1");
    cluster.write("damaged", noise(1, 50_000));
    flip_byte(&cluster.data[0].replicas()[0], 30_000);
    cluster.write("file", "bytes");
    let (status, page) = get(&cluster, "/download?path=damaged", "");
    assert!(status == 500 && page.contains("fails its checksum"), "{page}");
    cluster.data[0].kill();
    let (status, page) = get(&cluster, "/download?path=file", "");
    assert!(status == 503 && page.contains("/file: no replica of block"), "{page}");
}

#[test]
fn slow_downloads_lock_out_only_other_downloads() {
    let cluster = Cluster::start(1, "--replication 1 --request-timeout 10m");
    cluster.write("large", vec![0; 24 << 20]);
    let address = &cluster.name.address;
    let stall = |_| {
        let (mut stream, mut status) = (TcpStream::connect(address).unwrap(), [0; 12]);
        write!(stream, "GET /download?path=large HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        stream
    };
    let _stalled: Vec<_> = (0..32).map(stall).collect();
    let statuses =
        ["/", "/logs", "/files", "/download?path=large"].map(|it| get(&cluster, it, "").0);
    assert_eq!(statuses, [200, 200, 200, 503]);
}

#[test]
fn only_an_archive_is_offered_as_one_and_a_wrong_address_gets_a_page() {
    let cluster = Cluster::start(1, "--replication 1");
    cluster.write("deploy/manifests/service.yaml", "kind: Service");
    cluster.client.make_folder("hollow/manifests").unwrap();
    cluster.hpf("put DFS/a.hpf name").stdin("bytes").ok();
    let is_offered =
        |path| get(&cluster, &format!("/files?path={path}"), "").1.contains("look-inside");
    assert_eq!(["a.hpf", "deploy", "hollow"].map(is_offered), [true, false, false]);
    let (status, page) = get(&cluster, "/nowhere", "");
    assert!(status == 404 && page.contains("<nav>") && page.contains("no page at this address"));
}

#[test]
fn paging_shows_each_name_once_and_can_jump() {
    let cluster = Cluster::start(1, "--replication 1");
    let mut names: Vec<_> = (0..199).map(|number| format!("a{number:03}")).collect();
    names.extend(["lib.rs", "lib/in", "m 0", "m 1"].map(String::from));
    for name in &names {
        cluster.sandbox.write(format!("src/é +/{name}"), "");
    }
    cluster.hpf("pack DFS/a.hpf src").ok();
    cluster.hpf("dfs put src plain").ok();
    names[200] = "lib".into();
    let rows = |page: &str| {
        let links = found(page, "<a class=\"name ", '<');
        links.iter().map(|link| link.rsplit('>').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    for start in ["/archive?path=a.hpf&entry=%C3%A9%20%2B", "/files?path=plain/%C3%A9%20%2B"] {
        let first = get(&cluster, start, "").1;
        let second = get(&cluster, &found(&first, "id=\"next\" href=\"", '"')[0], "").1;
        assert_eq!([rows(&first), rows(&second)].concat(), names);

        let on = found(&first, "name=\"on\" value=\"", '"').remove(0);
        let on = on.replace('%', "%25").replace('&', "%26");
        let action = start.split('?').next().unwrap();
        for (typed, index) in [("a197", 197), ("lib", 199), ("m+0", 201), ("m+1", 202), ("z", 203)]
        {
            let page = get(&cluster, &format!("{action}?on={on}&from={typed}"), "").1;
            assert_eq!(rows(&page), names[index..], "{typed}");
        }
    }
}

/// Five servers of three sizes, of which one has died, with an archive and some plain files.
fn lived_in() -> Cluster {
    let flags = "--dead-after 5s --block-size 256KiB";
    let mut cluster = Cluster::name_server(Sandbox::new(), "127.0.0.1", "", flags);
    for mebibytes in [24, 24, 48, 96, 48] {
        cluster.add_data_server(&format!("--capacity {mebibytes}MiB"));
    }
    cluster.wait_until_ready();
    for number in 0..250 {
        cluster.sandbox.write(format!("src/train/{number:03}.jpg"), noise(number, 80_000));
    }
    cluster.sandbox.write("src/labels.csv", "000.jpg,cat\n");
    cluster.sandbox.write(
        "src/dot.gif",
        b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;",
    );
    cluster.hpf("pack DFS/photos.hpf src").ok();
    cluster.write("notes/today.txt", "hello");
    cluster.write(&format!("notes/{MARKUP}"), MARKUP);
    cluster.data[4].kill();
    cluster.wait_for_three_replicas();
    cluster
}

/// With `HPF_TEST_SCREENSHOTS` set to a folder, it leaves a picture of each kind of page there.
#[test]
#[ignore = "needs Chromium"]
fn a_browser_can_use_every_page() {
    let mut cluster = lived_in();
    let (home, sandbox) = (format!("http://{}/", cluster.name.address), &cluster.sandbox);
    let browser = &mut Browser::start(&sandbox.path(""));
    let look = |browser: &mut Browser, page: &str| {
        let loaded = "performance.getEntriesByType('resource').map(it => new URL(it.name).origin)";
        assert_eq!(browser.evaluate(&format!("[...new Set({loaded})] + '/'")), *home);
        save_picture(browser, sandbox, page);
    };
    let download = |browser: &mut Browser, name: &str, text: &str| {
        browser.click("Download");
        wait_until("it is saved", || {
            std::fs::read(sandbox.path(name)).is_ok_and(|it| it == text.as_bytes())
        });
    };

    browser.open(&home);
    browser.shows("#capacity", "192.0 MiB");
    browser.shows("#blocks", &cluster.metrics().blocks.to_string());
    browser.shows("#servers .dead", &cluster.data[4].address);
    assert_eq!(browser.texts("#servers .usage").len(), 5);
    look(browser, "overview");

    browser.follow(&["Logs"]);
    browser.shows("#log .warning", "is dead");
    look(browser, "logs");
    for server in &cluster.data {
        browser.follow(&[&server.address]);
        browser.shows("#log", "joined cluster");
    }

    browser.follow(&["Files", "notes", MARKUP]);
    assert_eq!(browser.texts("#contents"), [MARKUP]);
    assert!(browser.texts("main img").is_empty());
    browser.follow(&["notes", "today.txt"]);
    assert_eq!(browser.texts("#blocks .chip").len(), 3);
    look(browser, "file");
    download(browser, "today.txt", "hello");

    browser.follow(&["Files", "photos.hpf", "Look inside this archive"]);
    assert_eq!(browser.texts("#listing .name"), ["dot.gif", "labels.csv", "train"]);
    look(browser, "archive");
    browser.follow(&["train", "Next page"]);
    assert_eq!(browser.texts("#listing .name").len(), 50);
    browser.evaluate("from.value = '247'");
    browser.follow(&["Jump"]);
    assert_eq!(browser.texts("#listing .name"), ["247.jpg", "248.jpg", "249.jpg"]);
    look(browser, "jump");
    browser.follow(&["photos.hpf", "dot.gif"]);
    assert_eq!(browser.evaluate("picture.naturalWidth"), 1);
    browser.follow(&["photos.hpf", "labels.csv"]);
    download(browser, "labels.csv", "000.jpg,cat\n");

    browser.open(&another_site(&format!("{home}safe-mode/on")));
    browser.follow(&["Win a prize"]);
    browser.shows(".notice", "comes from another site");
    save_picture(browser, sandbox, "refusal");
    assert_eq!(cluster.client.safe_mode().unwrap(), SafeMode::Off);

    browser.open(&home);
    browser.follow(&["Safe mode"]);
    browser.shows("#safe-mode-notice", "by hand");
    assert_eq!(cluster.client.safe_mode().unwrap(), SafeMode::On);
    look(browser, "safe-mode");
    browser.follow(&["Safe mode"]);
    assert_eq!(cluster.client.safe_mode().unwrap(), SafeMode::Off);

    cluster.hpf("dfs put - single --replication 1").stdin("bytes").ok();
    let address = cluster.client.locate("single").unwrap().blocks[0].servers[0].address.to_string();
    cluster.data.iter_mut().find(|server| server.address == address).unwrap().kill();
    cluster.name.start();
    cluster.wait_for_reports();
    browser.open(&home);
    browser.shows("#alive .bad", "missing");
    browser.shows("#safe-mode-notice", &address);
    browser.shows("#lost", "/single");
    look(browser, "trouble");
}

fn save_picture(browser: &mut Browser, sandbox: &Sandbox, page: &str) {
    if let Ok(folder) = std::env::var("HPF_TEST_SCREENSHOTS") {
        sandbox.write("picture", browser.screenshot());
        sandbox.sh(&format!("base64 -d <picture >'{folder}/{page}.png'"));
    }
}

/// Serves a page with a form that posts to `target`, and returns its URL.
fn another_site(target: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let form = format!("<form method=post action={target}><button>Win a prize</button></form>");
    let reply = format!("HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{form}");
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            // A browser also opens connections that it never uses.
            if stream.read(&mut [0; 4096]).is_ok_and(|len| len > 0) {
                stream.write_all(reply.as_bytes()).unwrap();
            }
        }
    });
    url
}
