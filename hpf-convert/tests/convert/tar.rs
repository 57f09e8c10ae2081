//! Every dialect of tar, in every wrapping, whole and broken.

use hpf_convert::Import;
use hpf_convert::testing::tar::{TIME, Tar, sparse_in_every_form};
use hpf_convert::testing::{compress, file, stream};

use crate::support::{
    assert_refused, files, imported, imported_with_repeats, millis, noise, try_run,
};

const CODECS: [&str; 4] = ["gzip", "zstd", "bzip2", "xz"];

fn tar() -> Tar {
    Tar::default()
}

fn sample() -> Vec<u8> {
    files().iter().fold(tar(), |tar, (name, bytes)| tar.file(name, bytes)).finish()
}

#[test]
fn kinds_modes_and_times_are_kept() {
    let tar = tar().member(b'5', "./", "").member(b'5', "./d/", "").set(100, "0001750");
    let outcome = imported(stream(&tar.file("./d/f", "x").link("/d/l", "../f").finish()));
    assert_eq!(outcome.entries(), ["d/", "d/f=x", "d/l->../f"]);
    assert_eq!([outcome.mode("d"), outcome.mode("d/f")], [0o1750, 0o640]);
    assert_eq!(outcome.time("d/l"), millis(TIME * 1000));
}

#[test]
fn junk_modes_become_ordinary_ones() {
    let tar = (tar().member(b'5', "d/", "").set(100, "7777777"))
        .file("minus", "")
        .set(100, [0xff; 8])
        .file("typed", "")
        .set(100, "0104711");
    let outcome = imported(stream(&tar.finish()));
    assert_eq!(["d", "minus", "typed"].map(|name| outcome.mode(name)), [0o755, 0o644, 0o4711]);
}

#[test]
fn every_codec_is_read_in_one_frame_or_several_and_with_padding() {
    let plain = sample();
    imported(file("a", &plain)).assert_holds(&files());
    for codec in CODECS {
        imported(file("a", &compress(codec, &plain))).assert_holds(&files());
        let mut frames: Vec<_> =
            plain.chunks(3000).flat_map(|part| compress(codec, part)).collect();
        frames.extend([0; 777]);
        imported(stream(&frames)).assert_holds(&files());
    }
    let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0hi";
    imported(stream(&[skippable, &compress("zstd", &plain)[..]].concat())).assert_holds(&files());
}

#[test]
fn v7_members_need_no_magic_and_mark_folders_with_a_slash() {
    let tar = tar().member(0, "d/", "").set(257, [0; 8]).member(0, "d/f", "x").set(257, [0; 8]);
    assert_eq!(imported(stream(&tar.set(100, "   644 \0").finish())).entries(), ["d/", "d/f=x"]);
}

#[test]
fn a_first_name_that_looks_like_another_format_is_still_a_tar() {
    for name in ["BZh91AY", "PK\x03\x04", "SEQ\x06", "LZIP"] {
        assert_eq!(
            imported(stream(&tar().file(name, "").finish())).entries(),
            [format!("{name}=")]
        );
    }
}

#[test]
fn long_names_come_from_a_prefix_a_gnu_header_or_a_pax_record() {
    let [gnu, pax, target] = ["g", "p", "t"].map(|letter| letter.repeat(300));
    let tar = (tar().file("f", "1").set(345, "pre/fix"))
        .file("gnu-has-no-prefix", "2")
        .set(257, "ustar  \0")
        .set(345, "14524770400")
        .member(b'L', "././@LongLink", format!("{gnu}\0"))
        .member(b'K', "././@LongLink", format!("{target}\0"))
        .link("short", "short")
        .pax(b'x', &[("path", &pax), ("linkpath", &target)])
        .link("short", "short");
    let expected = [
        &format!("{gnu}->{target}"),
        "gnu-has-no-prefix=2",
        &format!("{pax}->{target}"),
        "pre/fix/f=1",
    ];
    assert_eq!(imported(stream(&tar.finish())).entries(), expected);
}

#[test]
fn pax_values_may_hold_newlines_and_whole_records() {
    let records = [("path", "a\nb=c"), ("comment", "x\n13 path=evil\n"), ("size", "3")];
    let tar = tar().pax(b'x', &records).file("short", "").raw("abc").file("next", "");
    assert_eq!(imported(stream(&tar.finish())).entries(), ["a\nb=c=abc", "next="]);
}

#[test]
fn global_records_hold_until_they_are_overridden_or_cancelled() {
    let tar = (tar().pax(b'g', &[("mtime", "5")]).file("a", ""))
        .pax(b'x', &[("mtime", "6.25")])
        .file("b", "")
        .pax(b'x', &[("mtime", "")])
        .file("c", "")
        .file("d", "");
    let outcome = imported(stream(&tar.finish()));
    let expected = [5000, 6250, TIME * 1000, 5000].map(millis);
    assert_eq!(["a", "b", "c", "d"].map(|name| outcome.time(name)), expected);
}

#[test]
fn times_before_1970_are_kept() {
    let binary = &(-315_619_200i128).to_be_bytes()[4..];
    let tar =
        tar().file("gnu", "").set(136, binary).pax(b'x', &[("mtime", "-1.25")]).file("pax", "");
    let outcome = imported(stream(&tar.finish()));
    assert_eq!(
        [outcome.time("gnu"), outcome.time("pax")],
        [-315_619_200_000i64, -1250].map(millis)
    );
}

#[test]
fn sparse_files_expand_in_every_form() {
    let (bytes, tar) = sparse_in_every_form();
    let files = ["gnu", "pax-0.0", "pax-0.1", "pax-1.0"].map(|name| (name.into(), bytes.clone()));
    imported(stream(&tar)).assert_holds(&files.into());
}

#[test]
fn a_sparse_map_that_does_not_add_up_is_refused() {
    for map in ["0,1", "0,2,1,1", "9,3", "0", "18446744073709551615,3"] {
        let records = [("GNU.sparse.size", "10"), ("GNU.sparse.map", map)];
        assert_refused(stream(&tar().pax(b'x', &records).file("f", "abc").finish()), "sparse file");
    }
}

#[test]
fn a_hard_link_has_what_its_target_had_at_the_time() {
    let tar = (tar().file("./a", "old").hard_link("b", "./a").hard_link("c", "b"))
        .hard_link("a", "a")
        .file("a", "new")
        .hard_link("d", "a")
        .hard_link("e", "a")
        .file("e", "own")
        .link("s", "a")
        .hard_link("t", "s");
    let expected = ["a=new", "b=old", "c=old", "d=new", "e=own", "s->a", "t->a"];
    assert_eq!(imported_with_repeats(stream(&tar.finish()), 3).entries(), expected);
}

#[test]
fn a_hard_link_to_a_large_file_is_a_whole_copy() {
    let bytes = noise((2 << 20) + 1);
    let outcome = imported(stream(&tar().file("a", &bytes).hard_link("b", "a").finish()));
    outcome.assert_holds(&vec![("a".into(), bytes.clone()), ("b".into(), bytes)]);
}

#[test]
fn joined_tars_are_all_read_and_the_last_of_a_name_wins() {
    let first = tar().file("a", "1").file("a", "2").file("b", "1").raw([0; 9000]).finish();
    let joined = [first, tar().file("b", "2").finish()].concat();
    assert_eq!(imported_with_repeats(stream(&joined), 2).entries(), ["a=2", "b=2"]);
    assert!(imported(stream(&[0; 10_240])).reader.is_empty());
}

#[test]
fn what_cannot_be_stored_is_named_and_the_rest_is_committed() {
    let tar = (tar().member(b'3', "null", "").member(b'6', "pipe", "").file("a/../../b", "x"))
        .hard_link("orphan", "nothing")
        .link("nowhere", "")
        .file(".", "x")
        .pax(b'x', &[("path", &"n".repeat(4097))])
        .file("long", "x")
        .pax(b'x', &[("GNU.sparse.size", "4398046511105")])
        .file("vast", "")
        .file("kept", "x");
    let outcome = try_run(Import::new([stream(&[&tar.finish()[..], b"junk"].concat())])).unwrap();
    assert_eq!(outcome.entries(), ["kept=x"]);
    let reasons = [
        "stream: null: a device",
        "pipe: a FIFO",
        "a/../../b: a name cannot contain",
        "orphan: a hard link to nothing",
        "nowhere: a link whose target is empty",
        "without a name",
        "4097 bytes long",
        "vast: a file of over 4 TiB",
        "after the end of the tar",
    ];
    assert_eq!(outcome.skipped.len(), reasons.len(), "{:#?}", outcome.skipped);
    outcome
        .skipped
        .iter()
        .zip(reasons)
        .for_each(|(line, part)| assert!(line.contains(part), "{line}"));
}

#[test]
fn a_download_that_left_zeros_in_place_of_the_rest_is_refused() {
    let mut partial = tar().file("a", [1; 2000]).finish()[..1000].to_vec();
    partial.resize(1 << 20, 0);
    assert_eq!(imported(stream(&partial)).reader.len(), 1, "that much may be padding");
    partial.resize(5 << 20, 0);
    for (bytes, entries) in [(partial, 1), (vec![0; 10_241], 0)] {
        assert_refused(stream(&bytes), "a long run of zeros");
        let mut import = Import::new([stream(&bytes)]);
        import.allow_unfinished = true;
        assert_eq!(try_run(import).unwrap().reader.len(), entries);
    }
}

#[test]
fn other_bytes_after_a_compressed_tar_are_named_as_that() {
    for codec in CODECS {
        let bytes = [&compress(codec, &sample())[..], b"\n"].concat();
        assert_refused(stream(&bytes), &format!("other bytes follow its {codec} data"));
    }
}

#[test]
fn a_tar_that_is_cut_anywhere_before_its_end_marker_is_refused() {
    let whole = tar().pax(b'x', &[("path", "a")]).file("-", [1; 600]).file("b", "x").bytes;
    for len in (300..=whole.len()).filter(|len| len % 512 < 2 || len % 97 == 0) {
        assert_refused(stream(&whole[..len]), "cut short");
    }
    assert_refused(file("in.tar", &whole[..1600]), "memory/in.tar: it is cut short, at a");
    let mut import = Import::new([stream(&whole)]);
    import.allow_unfinished = true;
    assert_eq!(try_run(import).unwrap().reader.len(), 2);
}

#[test]
fn compressed_data_is_checked_to_its_last_byte() {
    for codec in CODECS {
        let mut packed = compress(codec, &sample());
        for len in [20, packed.len() / 2, packed.len() - 1] {
            assert_refused(stream(&packed[..len]), "cut short");
        }
        let near_the_end = packed.len() - 2;
        packed[near_the_end] ^= 0x10;
        assert_refused(stream(&packed), &format!("its {codec} data cannot be decoded"));
    }
}

#[test]
fn a_damaged_header_is_refused() {
    for offset in [3, 1024 + 3] {
        let mut bytes = tar().file("a", "x").file("b", "y").finish();
        bytes[offset] ^= 1;
        assert_refused(stream(&bytes), "wrong checksum");
    }
    assert_refused(stream(&tar().file("a", "").set(124, "12x").finish()), "bad size, at a");
    assert_refused(
        stream(&tar().member(b'x', "p", "99 a=b\n").finish()),
        "PAX header is malformed",
    );
    assert_refused(stream(&tar().member(b'M', "a", "").finish()), "multi-volume");
}

#[test]
fn sizes_that_lie_and_windows_past_the_limit_are_refused_at_once() {
    let claiming = |flag| stream(&tar().member(flag, "a", "x").set(124, "777777777777").finish());
    assert_refused(claiming(b'0'), "cut short");
    assert_refused(claiming(b'x'), "over the limit");
    assert_refused(claiming(b'L'), "over the limit");
    // A zstd frame whose header asks for 2 GiB.
    assert_refused(stream(b"\x28\xb5\x2f\xfd\x00\xa8\x01\0\0"), "window is over the limit");
}
