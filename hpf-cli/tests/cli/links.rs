//! Links whose targets would not be in the archive.

use crate::support::Sandbox;

/// As in a Hugging Face cache, with links that stay inside and that dangle beside.
fn cache() -> Sandbox {
    let sandbox = Sandbox::with(&["own"]);
    sandbox.write("blobs/1", "weights");
    sandbox.write("shared/sub/2", "more");
    for (name, target) in
        [("model", "../blobs/1"), ("extra", "../shared"), ("inside", "own"), ("dangling", "../no")]
    {
        sandbox.link(&format!("src/{name}"), target);
    }
    sandbox
}

#[test]
fn a_link_that_leaves_the_source_is_named_and_not_stored() {
    let sandbox = cache();
    let ran = sandbox.hpf("pack a.hpf src").exits(3).says("src/model: a link to ../blobs/1");
    ran.says("src/extra").says("--follow-links").says("2 skipped");
    assert_eq!(sandbox.ls(), ["dangling", "inside", "own"]);
    sandbox.hpf("pack a.hpf src --keep-links").ok().says("2 added");
    assert_eq!(sandbox.info()["links"], 4);
    sandbox.hpf("pack b.hpf src blobs shared --with-folder").ok();
}

#[test]
fn an_absolute_link_into_the_source_is_named_since_it_could_not_be_read() {
    let sandbox = Sandbox::with(&["own"]);
    sandbox.link("src/absolute", sandbox.path("src/own").to_str().unwrap());
    sandbox.hpf("pack a.hpf src").exits(3).says("an absolute path").says("--follow-links");
    sandbox.hpf("pack a.hpf src --follow-links").ok();
    assert_eq!(sandbox.get("absolute"), "own");
}

#[test]
fn following_stores_the_content_and_survives_loops() {
    let sandbox = cache();
    for (name, target) in [("back", "../src"), ("sub/self", "../../shared"), ("near", "sub/2")] {
        sandbox.link(&format!("shared/{name}"), target);
    }
    sandbox.hpf("pack a.hpf src --follow-links").ok();
    let names = ["extra/back", "extra/near", "extra/sub/2", "extra/sub/self"];
    assert_eq!(sandbox.ls(), [&["dangling"], &names[..], &["inside", "model", "own"]].concat());
    assert_eq!([sandbox.get("model"), sandbox.get("extra/near")], ["weights", "more"]);
    assert_eq!(sandbox.info()["files"], 3);
    sandbox.hpf("pack a.hpf src --follow-links").ok().says("nothing to commit");
}

#[test]
fn what_was_followed_outlasts_a_forgotten_option_and_a_lost_target() {
    let sandbox = cache();
    sandbox.hpf("pack a.hpf src --follow-links").ok();
    let contents = sandbox.contents();
    sandbox.hpf("pack a.hpf src --delete").exits(3);
    sandbox.sh("rm -r blobs shared");
    sandbox.hpf("pack a.hpf src --delete --follow-links").exits(3).says("which is gone");
    assert!(sandbox.contents() == contents);
}

#[test]
fn a_link_to_what_is_excluded_counts_as_leading_outside() {
    let sandbox = Sandbox::with(&[".dvc/cache/ab", "data/own"]);
    sandbox.link("src/data/model", "../.dvc/cache/ab");
    sandbox.link("src/data/inside", "own");
    sandbox.hpf("pack a.hpf src --exclude .dvc").exits(3).says("src/data/model: a link to");
    assert_eq!(sandbox.ls(), ["data/inside", "data/own"]);
    sandbox.hpf("pack a.hpf src --exclude .dvc --follow-links").ok();
    assert_eq!(sandbox.get("data/model"), sandbox.read("src/.dvc/cache/ab"));
    assert_eq!(sandbox.info()["links"], 1);
}
