//! Every command, on a sound server.

use std::thread;

use hpf_remote::testing::Server;
use hpf_remote::{on_both_servers, on_every_server};

use super::Site;
use crate::support::{Sandbox, noise, sized};

on_both_servers!(a_copy_made_with_the_usual_tool_opens_both_ways);
on_every_server!(
    a_folder_packs_and_extracts_equal,
    every_command_takes_a_url,
    eight_writers_at_once_lose_nothing,
);

fn a_folder_packs_and_extracts_equal(server: Server) {
    let site = Site::new(server, &["a b", "y=1/%3A+"]);
    for number in 0..sized(500, 50_000) {
        site.sandbox.write(format!("src/{}/{number}", number % 7), noise(number, number % 3000));
    }
    site.sandbox.write("src/large", noise(0, 9 << 20));
    site.sandbox.link("src/link", "a b");
    site.sandbox.mkdir("src/empty");
    site.hpf("pack @a.hpf src").ok();
    site.hpf("extract @a.hpf -C out").ok();
    assert!(site.sandbox.tree("out") == site.sandbox.tree("src"));
    site.hpf("verify @a.hpf").ok();
    site.hpf("pack @a.hpf src").ok().says("nothing to commit");
}

fn every_command_takes_a_url(server: Server) {
    let site = Site::packed(server, &["one", "two"]);
    site.hpf("ls @missing.hpf").exits(1).says("no such archive");
    site.hpf("tag @a.hpf v1").ok();
    site.hpf("put @a.hpf three").stdin("3").ok();
    site.hpf("rm @a.hpf one").ok();
    assert_eq!(site.hpf("ls @a.hpf").ok().lines(), ["three", "two"]);
    assert_eq!(site.hpf("get @a.hpf three two").ok().text(), "3two");
    assert_eq!(site.hpf("log @a.hpf --json").ok().json_lines().len(), 5);
    site.hpf("restore @a.hpf v1").ok();
    site.hpf("tag @a.hpf v1 --delete").ok();
    site.hpf("compact @a.hpf --purge").ok();
    site.hpf("export @a.hpf -o a.tar").ok();
    site.hpf("import @b.hpf a.tar").ok();
    site.hpf("localize @b.hpf -C out").ok();
    assert_eq!(site.sandbox.read("out/two"), "two");

    let store = server.store(&format!("{}/a.hpf", site.folder));
    let mut names = store.list("data").unwrap().map(|file| file.unwrap().name);
    store.delete(&format!("data/{}", names.find(|name| name.contains(".layer")).unwrap())).unwrap();
    assert!(site.hpf("verify @a.hpf").exits(1).text().contains("is missing"));
    site.hpf("repair @a.hpf").ok();
    assert_eq!(site.hpf("get @a.hpf one two").ok().text(), "onetwo");
}

fn a_copy_made_with_the_usual_tool_opens_both_ways(server: Server) {
    let site = Site::new(server, &["one"]);
    site.hpf("pack a.hpf src").ok();
    site.upload("a.hpf");
    site.hpf("put @a.hpf two").stdin("2").ok();
    site.download("a.hpf", "back.hpf");
    for archive in ["@a.hpf", "back.hpf"] {
        assert_eq!(site.hpf(&format!("get {archive} one two")).ok().text(), "one2");
        site.hpf(&format!("verify {archive}")).ok();
    }
}

fn eight_writers_at_once_lose_nothing(server: Server) {
    let (site, puts) = (&Site::new(server, &[]), sized(3, 25));
    let names: Vec<_> = (0..8 * puts).map(|number| format!("{number:04}")).collect();
    thread::scope(|scope| {
        for share in names.chunks(puts) {
            scope.spawn(move || {
                for name in share {
                    site.hpf("put @a.hpf").arg(name).stdin(name).ok();
                }
            });
        }
    });
    assert_eq!(site.hpf("ls @a.hpf").ok().lines(), names);
    let got = site.hpf("get @a.hpf --names-from -").stdin(names.join("\n")).ok();
    assert_eq!(got.text(), names.concat());
    assert_eq!(site.generation(), names.len() as u64);
    site.hpf("verify @a.hpf").ok();
}

#[test]
fn stats_count_what_a_command_asked_for_even_if_it_fails() {
    let sandbox = Sandbox::packed(&["file"]);
    let put = sandbox.hpf("put a.hpf new --stats -q").stdin("x").ok().says("stats: requests=");
    assert!(!put.stderr.contains("writes=0") && put.stderr.lines().count() == 1, "{}", put.stderr);
    sandbox.hpf("--stats get a.hpf missing").exits(1).says(" writes=0 deletes=0 ");
}
