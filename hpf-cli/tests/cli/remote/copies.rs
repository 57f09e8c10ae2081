//! Copies and bundles on the servers.

use hpf_remote::on_both_servers;
use hpf_remote::testing::{HttpProxy, Server, reply};

use super::Site;
use crate::support::noise;

on_both_servers!(
    an_archive_is_synced_there_and_back_and_mended_from_there,
    a_bundle_is_written_replaced_and_read_there
);

fn an_archive_is_synced_there_and_back_and_mended_from_there(server: Server) {
    let site = Site::new(server, &["a", "b"]);
    site.sandbox.write("src/large", noise(1, 9 << 20));
    site.hpf("pack a.hpf src").ok();
    site.hpf("sync a.hpf @a.hpf").ok();
    site.hpf("erase a.hpf b").ok();
    site.hpf("sync a.hpf @a.hpf").ok();
    site.hpf("sync @a.hpf back.hpf").ok();
    site.sandbox.flip_in("a.hpf", &noise(1, 500));
    site.hpf("repair a.hpf --from @a.hpf").ok().says("put back");
    site.hpf("import merged.hpf @a.hpf").ok();
    for archive in ["a.hpf", "@a.hpf", "back.hpf", "merged.hpf"] {
        site.hpf(&format!("verify {archive}")).ok();
        assert_eq!(site.hpf(&format!("diff {archive} --source src")).ok().lines(), ["A\tb"]);
    }
}

fn a_bundle_is_written_replaced_and_read_there(server: Server) {
    let site = Site::packed(server, &["a", "b"]);
    site.hpf("bundle @a.hpf -o @a.bundle").ok();
    site.hpf("rm @a.hpf b").ok();
    site.hpf("bundle @a.hpf -o @a.bundle").ok();
    assert_eq!(site.hpf("ls @a.bundle").ok().lines(), ["a"]);
    assert_eq!(site.hpf("get @a.bundle a").ok().text(), "a");
    site.hpf("verify @a.bundle").ok();
    site.hpf("import b.hpf @a.bundle").ok().says("1 added");
    site.hpf("put @a.bundle c").fails("can only be read");
    site.hpf("bundle b.hpf -o @a.hpf").exits(1).says("directory");
    site.hpf("bundle @a.hpf -o @a.hpf/x").fails("inside the archive");
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_failed_upload_is_not_mistaken_for_the_older_file_in_its_place() {
    let site = Site::new(Server::s3(), &[]);
    site.sandbox.write("src/large", noise(1, 9 << 20));
    site.hpf("pack a.hpf src").ok();
    site.hpf("bundle a.hpf -o @a.bundle").ok();
    let proxy = HttpProxy::start(|request| {
        let refusal = reply(400, "<Error><Code>InvalidPart</Code></Error>");
        if request.is(&["POST", "uploadId="]) { refusal } else { request.forward() }
    });
    site.hpf_through(proxy.server, "bundle a.hpf -o @a.bundle").exits(1).says("InvalidPart");
}
