//! SequenceFiles, MapFiles, HARs and Java HPF archives, whole and broken.

use hpf_convert::Import;
use hpf_convert::testing::hadoop::{CODECS, Layout, TIME, har, java_hpf, sequence_file};
use hpf_convert::testing::{Files, file, folder, stream};

use crate::support::{assert_refused, files, imported, millis, noise, try_run};

const USUAL: [&str; 2] = ["Text", "BytesWritable"];

fn changed(mut folder: Files, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> Files {
    change(&mut folder.iter_mut().find(|file| file.0 == name).unwrap().1);
    folder
}

#[test]
fn a_sequence_file_is_read_in_every_layout_codec_and_class() {
    let compressed = CODECS.into_iter().flat_map(|it| [Layout::Records(it), Layout::Blocks(it)]);
    for layout in compressed.chain([Layout::Plain]) {
        for classes in [USUAL, ["BytesWritable", "Text"]] {
            imported(stream(&sequence_file(&files(), classes, layout))).assert_holds(&files());
        }
    }
}

#[test]
fn a_map_file_is_read_from_its_data() {
    let data = sequence_file(&files(), USUAL, Layout::Records("Default"));
    imported(folder(&vec![("data".into(), data), ("index".into(), vec![])])).assert_holds(&files());
}

#[test]
fn unknown_classes_codecs_and_versions_are_named() {
    let made = |classes, layout| file("a", &sequence_file(&files(), classes, layout));
    assert_refused(
        made(["LongWritable", "Text"], Layout::Plain),
        "keys are of the class org.apache.hadoop.io.LongWritable",
    );
    assert_refused(made(["Text", "MapWritable"], Layout::Plain), "values are of the class");
    assert_refused(made(USUAL, Layout::Blocks("Lzo")), "LzoCodec");
    assert_refused(stream(b"SEQ\x04rest"), "version 4");
}

#[test]
fn a_sequence_file_that_is_cut_inside_a_record_is_refused() {
    let one: Files = vec![("name".into(), noise(40))];
    for layout in [
        Layout::Plain,
        Layout::Records("Default"),
        Layout::Blocks("Gzip"),
        Layout::Blocks("Snappy"),
    ] {
        let (header, whole) =
            (sequence_file(&vec![], USUAL, layout), sequence_file(&one, USUAL, layout));
        // Only a sync marker between records is a place where a file can end.
        let may_end = |len| {
            len == header.len()
                || (len == header.len() + 20 && !matches!(layout, Layout::Blocks(_)))
        };
        for len in (4..whole.len()).filter(|&len| !may_end(len)) {
            assert_refused(stream(&whole[..len]), "cut short");
        }
    }
}

#[test]
fn a_wrong_sync_marker_or_checksum_is_refused() {
    let mut bytes = sequence_file(&files(), USUAL, Layout::Records("Default"));
    *bytes.last_mut().unwrap() ^= 1;
    assert_refused(stream(&bytes), "zlib data cannot be decoded");
    bytes[sequence_file(&vec![], USUAL, Layout::Records("Default")).len() + 5] ^= 1;
    assert_refused(stream(&bytes), "sync marker");
}

#[test]
fn a_har_keeps_names_folders_modes_and_times() {
    let outcome = imported(folder(&har(&files())));
    outcome.assert_holds(&files());
    assert_eq!([outcome.mode("zeros"), outcome.mode("hollow")], [0o640, 0o700]);
    assert_eq!(outcome.time("zeros"), millis(TIME));
}

#[test]
fn a_har_of_version_1_has_plain_names_and_a_folder_may_have_any_number_of_children() {
    let index = format!("/ dir none 0 0 {}\n/a+b%20 file part-0 1 2 \n", "child ".repeat(20_000));
    let files = [("_index", &*index), ("_masterindex", "1 \n"), ("part-0", "abcd")];
    let har = files.map(|(name, text)| (name.into(), text.into())).into();
    assert_eq!(imported(folder(&har)).entries(), ["a+b%20=bc"]);
}

#[test]
fn a_har_with_a_short_or_missing_file_is_refused() {
    let whole = || har(&files());
    assert_refused(folder(&changed(whole(), "part-0", |part| part.truncate(10))), "cut short");
    let to_a_line_end =
        |index: &mut Vec<u8>| index.truncate(index.iter().position(|&it| it == b'\n').unwrap() + 1);
    assert_refused(folder(&changed(whole(), "_index", to_a_line_end)), "cut short, at _index");
    assert_refused(folder(&whole()[..3].into()), "folder/part-1: cannot read it");
}

#[test]
fn a_har_cannot_name_a_file_outside_its_folder() {
    let add = |index: &mut Vec<u8>| index.extend(b"%2Fx file ../secret 0 1 \n");
    assert_refused(folder(&changed(har(&files()), "_index", add)), "a line is malformed");
}

#[test]
fn a_java_hpf_archive_is_read_whatever_the_size_of_its_files() {
    let mut files = files();
    files.push(("large".into(), noise(50_000).repeat(30)));
    imported(folder(&java_hpf(&files))).assert_holds(&files);
}

#[test]
fn a_java_hpf_archive_whose_files_disagree_is_refused() {
    let whole = || java_hpf(&files());
    assert_refused(
        folder(&changed(whole(), "names", |names| names.truncate(6))),
        "cut short, at names",
    );
    assert_refused(folder(&changed(whole(), "part-1", |part| part.truncate(50))), "cut short");
    assert_refused(folder(&changed(whole(), "index-0", Vec::clear)), "no record of its own");
    assert_refused(folder(&changed(whole(), "part-1", |part| part[3] -= 1)), "longer than it says");
    // These two names have one hash, and Java gives the first one's bytes for both.
    let twins =
        changed(java_hpf(&vec![("Aa".into(), vec![1])]), "names", |names| names.extend(b"\x02BB"));
    assert_refused(folder(&twins), "no record of its own in the index, at BB");
}

#[test]
fn a_java_hpf_archive_that_was_never_closed_gives_what_it_has_names_for() {
    let mut unclosed = changed(java_hpf(&files()), "names", |names| names.truncate(16));
    unclosed.iter_mut().find(|file| file.0 == "index-1").unwrap().0 = "temopraryIndex".into();
    let outcome = try_run(Import::new([folder(&unclosed)])).unwrap();
    assert_eq!(outcome.entries(), ["a/b/one=1", "empty="]);
    assert_eq!(outcome.skipped, ["memory/folder: files whose names were never saved in it: 3"]);
}
