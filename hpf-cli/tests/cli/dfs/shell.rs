//! `hpf dfs` and the archive commands, as users type them.

use std::io::{BufRead, BufReader, Read};

use super::cluster::{Cluster, Running, own_host};
use crate::support::{Sandbox, noise};

fn single() -> Cluster {
    Cluster::start(1, "--replication 1")
}

#[test]
fn up_runs_a_cluster_that_ends_with_it_and_keeps_its_files() {
    let (sandbox, host) = (Sandbox::with(&["file"]), own_host());
    for (flag, words) in [("", "pack URL src"), ("", "get URL file"), ("--recover", "get URL file")]
    {
        if !flag.is_empty() {
            sandbox.sh("rm -r cluster/name");
        }
        let up = sandbox
            .hpf(&format!("dfs up --dir cluster --heartbeat 100ms --listen {host}:0 {flag}"));
        let mut up = Running(up.spawn());
        let mut said = BufReader::new(up.0.stderr.take().unwrap());
        let last = said.by_ref().lines().map(Result::unwrap).find(|line| line.contains("dfs://"));
        let address = last.unwrap().split('/').nth(2).unwrap().to_owned();
        sandbox.hpf("dfs waitsafemode --server").arg(&address).ok();
        let metrics = sandbox.hpf("dfs metrics --json --server").arg(&address).ok().json_lines();
        assert_eq!(metrics[0]["servers"].as_array().unwrap().len(), 3);
        let ran = sandbox.hpf(&words.replace("URL", &format!("dfs://{address}/a.hpf"))).ok();
        assert!(ran.stderr.contains("1 added") || ran.text() == "file");
        drop(up);
        // The servers share that pipe, so it ends only when they all have.
        said.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
fn up_starts_the_data_servers_after_one_whose_folder_is_lost() {
    let sandbox = Sandbox::new();
    sandbox.mkdir("cluster/data-1");
    sandbox.mkdir("cluster/data-3");
    let up = sandbox.hpf("dfs up --dir cluster --replication 1 --listen");
    let mut up = Running(up.arg(format!("{}:0", own_host())).spawn());
    let said = BufReader::new(up.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let starting = said.take_while(|line| !line.contains("dfs://"));
    assert_eq!(starting.filter(|line| line.contains("started as server")).count(), 3);
}

#[test]
fn every_archive_command_works_on_a_url() {
    let cluster = single();
    cluster.sandbox.write("src/a", "first");
    cluster.hpf("dfs put src plain").ok();
    for words in [
        "pack DFS/a.hpf src",
        "tag DFS/a.hpf v1",
        "pack DFS/a.hpf DFS/plain --prefix copy",
        "put DFS/a.hpf b src/a",
        "rm DFS/a.hpf a",
        "restore DFS/a.hpf 4",
        "compact DFS/a.hpf",
        "verify DFS/a.hpf",
        "repair DFS/a.hpf",
        "info DFS/a.hpf",
        "log DFS/a.hpf",
        "export DFS/a.hpf -o a.tar",
        "dfs put a.tar /",
        "import DFS/b.hpf DFS/a.tar",
        "localize DFS/b.hpf -C out --os debian12",
    ] {
        cluster.hpf(words).ok();
    }
    assert_eq!(cluster.sandbox.read("out/copy/a"), "first");
    assert_eq!(cluster.hpf("ls DFS/a.hpf").ok().lines(), ["a", "b", "copy/a"]);
    assert_eq!(cluster.hpf("get DFS/a.hpf a --at v1").ok().text(), "first");
    cluster
        .hpf("ls DFS/none.hpf")
        .exits(1)
        .says(&format!("dfs://{}/none.hpf", cluster.name.address));
    cluster.hpf("ls dfs:///a.hpf").exits(1).says("HOST:PORT");
}

#[test]
fn an_archive_copied_in_or_out_as_plain_files_opens() {
    let cluster = single();
    (0..50)
        .for_each(|number| cluster.sandbox.write(format!("src/{number}"), noise(number, 30_000)));
    cluster.hpf("pack a.hpf src").ok();
    cluster.hpf("dfs put a.hpf / --block-size 100KB").ok();
    cluster.hpf("dfs get a.hpf copy.hpf").ok();
    for (archive, target) in [("DFS/a.hpf", "one"), ("copy.hpf", "two")] {
        cluster.hpf(&format!("extract {archive} -C {target}")).ok();
        assert_eq!(cluster.sandbox.tree(target), cluster.sandbox.tree("src"));
    }
}

#[test]
fn put_and_get_copy_files_and_folders_and_replace_nothing_unasked() {
    let cluster = single();
    let sandbox = &cluster.sandbox;
    sandbox.write("src/a b/é%20", "text");
    sandbox.write("src/empty", "");
    sandbox.mkdir("src/hollow");
    sandbox.link("src/link", "empty");
    cluster.hpf("dfs put src /in/").exits(3).says("src/link: not a regular file").says("2 files");
    cluster.hpf("dfs get DFS/in/src out").ok();
    assert_eq!(sandbox.read("out/a b/é%20") + &sandbox.read("out/empty"), "text");
    assert!(sandbox.path("out/hollow").is_dir());

    cluster.hpf("dfs put - in/src/empty").stdin("new").fails("exists already").says("--overwrite");
    cluster.hpf("dfs put - in/src/empty --overwrite").stdin("new").ok();
    cluster.hpf("dfs get in/src/empty out").fails("exists already");
    cluster.hpf("dfs get in/src/empty out --overwrite").ok();
    assert_eq!(sandbox.read("out/empty"), "new");
    for folder in ["in", "new/"] {
        cluster.hpf("dfs put -").arg(folder).fails("stdin has no name");
    }
    cluster.hpf("dfs put out/. in").ok();
    cluster.hpf("dfs get in/. out --overwrite").ok();
    assert_eq!(cluster.read("in/empty"), b"new");
    assert_eq!(sandbox.read("out/src/empty"), "new");
    cluster.hpf("dfs put missing x").fails("missing: cannot read it");
    cluster.hpf("dfs put - x --replication 2").stdin("x").fails("2 replicas need more");
    cluster.hpf("dfs put - x --block-size 1").exits(2).says("1KiB");
}

#[test]
fn stats_count_what_the_shell_did() {
    let cluster = single();
    for (words, counts) in [
        ("put - a", "requests=2 reads=0 lists=1 writes=1 deletes=0 bytes_read=0 bytes_written=5"),
        (
            "cat a DFS/a",
            "requests=4 reads=2 lists=2 writes=0 deletes=0 bytes_read=10 bytes_written=0",
        ),
        ("rm a", "requests=1 reads=0 lists=0 writes=0 deletes=1 bytes_read=0 bytes_written=0"),
    ] {
        cluster.hpf(&format!("--stats dfs {words}")).stdin("bytes").ok().says(counts);
    }
}

#[test]
fn folders_are_made_listed_moved_and_removed() {
    let cluster = single();
    cluster.hpf("dfs mkdir a/b c").ok();
    cluster.write("a/file", "bytes");
    let listed = cluster.hpf("dfs ls a --json").ok().json_lines();
    assert!(listed.len() == 2 && listed[0]["kind"] == "folder" && listed[1]["size"] == 5);
    cluster.hpf("dfs mv a c").ok();
    assert_eq!(cluster.paths(), ["/c/", "/c/a/", "/c/a/b/", "/c/a/file"]);
    assert_eq!(cluster.hpf("dfs ls -r").ok().lines().len(), 4);
    for (words, error) in [
        ("mv c c/a/b", "inside itself"),
        ("mv none c", "no such file"),
        ("mkdir c/a/file/d", "a file is where a folder should be"),
        ("cat c", "a folder"),
        ("rm c", "not empty"),
        ("rm -r /", "the root cannot be moved or removed"),
        ("mkdir other://c", "no URLs but dfs://"),
        ("ls c/../c", "cannot contain `..`"),
    ] {
        cluster.hpf(&format!("dfs {words}")).fails(error);
    }
    cluster.hpf("dfs rm -r c/a").ok();
    assert_eq!(cluster.paths(), ["/c/"]);
}

#[test]
fn lines_stay_within_blocks_whose_ranges_and_servers_are_reported() {
    let cluster = Cluster::start(3, "");
    let lines =
        [300, 500, 400, 3000, 10, 0].map(|len| "x".repeat(len) + "\r\n").concat() + "no end";
    cluster
        .hpf("dfs put - text --records lines --block-size 1KiB --replication 2")
        .stdin(&lines)
        .ok();
    assert_eq!(cluster.hpf("dfs cat text").ok().text(), lines);

    let file = cluster.hpf("dfs fileinfo text --json").ok().json_lines().remove(0);
    let blocks = file["blocks"].as_array().unwrap();
    assert_eq!(file["records"], true);
    assert_eq!(*blocks, cluster.hpf("dfs blocks --json").ok().json_lines());
    let mut offset = 0;
    assert_eq!(blocks.len(), 4);
    for (block, len) in blocks.iter().zip([804, 402, 3002, 20]) {
        assert!(block["offset"] == offset && block["len"] == len, "{block}");
        let id = block["id"].as_str().unwrap();
        assert_eq!(cluster.hpf("dfs blockinfo --json").arg(id).ok().json_lines()[0], *block);
        let holders = cluster.data.iter().filter(|it| it.replica_of(id.parse().unwrap()).is_some());
        let named = block["servers"].as_array().unwrap();
        assert_eq!(
            holders.map(|it| named.contains(&it.address.clone().into())).collect::<Vec<_>>(),
            [true; 2]
        );
        assert!(cluster.hpf("dfs blockinfo").arg(id).ok().text().contains("replicas  2 of 2"));
        offset += len;
    }
    for (words, text) in [
        ("fileinfo text", "804..1206"),
        ("blocks", "/text"),
        ("metrics", "3 alive, 0 dead"),
        ("version", concat!("name server  ", env!("CARGO_PKG_VERSION"))),
    ] {
        assert!(cluster.hpf(&format!("dfs {words}")).ok().text().contains(text), "{words}");
    }
}
