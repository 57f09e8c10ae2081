//! An erasure leaves no name or byte of its entries, and all else as it was.

use std::collections::BTreeMap;

use hpf_format::{Archive, At, Cause, Erase, Erased, ErrorKind, Event, Kind, Reader, Result};

use crate::common::files::{self, has_trace};
use crate::common::state::{self, State};
use crate::common::{
    LETTERS, MIB, compact, form_letter, in_format_1, letter_name, new_archive, noise, purge, put,
    remove, verify, writer, writer_with,
};

/// No other name shares a byte of its start, so a catalog has it whole.
const PERSON: &str = "zq8-informant-xk3";

fn history(archive: &Archive) -> BTreeMap<u64, State> {
    let generations = archive.log().unwrap().into_iter().map(|line| line.generation);
    generations.map(|number| (number, state::at(archive, &At::Generation(number)))).collect()
}

/// Also returns a line for each event.
fn run(archive: &Archive, erase: &Erase) -> Result<(Erased, Vec<String>)> {
    let mut lines = Vec::new();
    let erased = erase.run(archive, |event| match event {
        Event::Planned { name, .. } => lines.push(format!("erase {}", name.escape_ascii())),
        Event::SharedContent(name) => lines.push(format!("shared {}", name.escape_ascii())),
        Event::Skipped(reason) => lines.push(reason.to_string()),
        _ => {}
    })?;
    Ok((erased, lines))
}

/// Erases `name` and all below it, and checks every generation and tag.
fn erase_below(archive: &Archive, name: &str) -> Vec<String> {
    let (mut expected, tags) = (
        history(archive),
        archive.log().unwrap().into_iter().map(|line| line.tags).collect::<Vec<_>>(),
    );
    let mut erase = Erase::new([name]);
    erase.recursive = true;
    let (erased, lines) = run(archive, &erase).unwrap();
    for state in expected.values_mut() {
        state.retain(|entry, _| entry != name && !entry.starts_with(&format!("{name}/")));
    }
    expected.insert(erased.commit.generation, expected.values().next_back().unwrap().clone());
    let found = history(archive);
    assert!(found.iter().all(|(generation, state)| expected[generation] == *state));
    let tagged = |tags: &Vec<String>| !tags.is_empty();
    assert!(
        archive
            .log()
            .unwrap()
            .into_iter()
            .map(|line| line.tags)
            .filter(tagged)
            .eq(tags.into_iter().filter(tagged))
    );
    assert_eq!(verify(archive), []);
    lines
}

#[test]
fn every_version_goes_from_every_generation_and_tag() {
    let (archive, store) = new_archive();
    let secrets = [noise(1, 2 * MIB), noise(2, 3000), noise(3, 20)];
    let mut writer = writer(&archive);
    (0..300).for_each(|number| {
        writer.put(format!("public/{number}"), noise(number + 10, 5000)).unwrap();
    });
    writer.put(format!("{PERSON}/scan"), &secrets[0]).unwrap();
    writer.commit().unwrap();
    archive.tag("first", None).unwrap();
    put(&archive, &format!("{PERSON}/scan"), &secrets[1]);
    put(&archive, &format!("{PERSON}/note"), &secrets[2]);
    remove(&archive, &format!("{PERSON}/note"));
    archive.rename("public/7", "moved").unwrap();
    compact(&archive);

    let traces = || {
        [PERSON.as_bytes(), &secrets[0][MIB + 9..][..20], &secrets[1][..20], &secrets[2]]
            .map(|it| has_trace(&store, it))
    };
    assert_eq!(traces(), [true; 4]);
    let generations = history(&archive).len();
    assert_eq!(
        erase_below(&archive, PERSON),
        ["note", "scan"].map(|name| format!("erase {PERSON}/{name}"))
    );
    assert_eq!((traces(), history(&archive).len()), ([false; 4], generations + 1));
}

#[test]
fn content_that_another_name_has_stays_and_is_reported_but_the_name_goes() {
    for len in [3000, 2 * MIB] {
        for purges in [false, true] {
            let ((archive, store), bytes) = (new_archive(), noise(1, len));
            put(&archive, PERSON, &bytes);
            put(&archive, "twin", &bytes);
            if purges {
                remove(&archive, PERSON);
                purge(&archive).unwrap();
            } else {
                assert_eq!(
                    erase_below(&archive, PERSON),
                    [format!("erase {PERSON}"), "shared twin".into()]
                );
            }
            assert!(!has_trace(&store, PERSON.as_bytes()));
            assert!(*Reader::open(&archive).unwrap().get_bytes("twin").unwrap() == *bytes);
        }
    }
}

#[test]
fn a_moved_file_stays_under_its_old_name_only_while_a_generation_shows_that() {
    for (others, keeps_old_name) in [(0, true), (300, true), (300, false)] {
        let ((archive, store), bytes) = (new_archive(), noise(1, 5000));
        let mut first = writer(&archive);
        (0..others)
            .for_each(|number| first.put(number.to_string(), noise(number + 2, 5000)).unwrap());
        first.put("old", &bytes).unwrap();
        first.commit().unwrap();
        archive.rename("old", PERSON).unwrap();
        put(&archive, "later", "1");
        if !keeps_old_name {
            writer_with(&archive, |options| (options.keep, options.keep_days) = (Some(1), Some(0)))
                .commit()
                .unwrap();
        }
        assert_eq!(erase_below(&archive, PERSON).contains(&"shared old".into()), keeps_old_name);
        assert_eq!(has_trace(&store, &bytes[..20]), keeps_old_name);
    }
}

#[test]
fn what_is_left_of_an_expired_entry_is_erased_too() {
    let ((archive, store), bytes) = (new_archive(), noise(1, 5000));
    let mut first = writer(&archive);
    first.put(PERSON, &bytes).unwrap();
    first.put("large", noise(2, 2 * MIB)).unwrap();
    first.commit().unwrap();
    remove(&archive, PERSON);
    remove(&archive, "large");
    compact(&archive);
    archive.copy("large", "large", Some(&At::Generation(1))).unwrap();
    writer_with(&archive, |options| (options.keep, options.keep_days) = (Some(1), Some(0)))
        .commit()
        .unwrap();
    assert!(has_trace(&store, PERSON.as_bytes()));
    assert!(
        matches!(&erase_below(&archive, PERSON)[..], [only] if only.contains("in no generation of the history"))
    );
    assert!(!has_trace(&store, PERSON.as_bytes()) && !has_trace(&store, &bytes[..20]));
}

#[test]
fn a_large_file_that_only_starts_alike_is_not_reported() {
    let ((archive, _), start) = (new_archive(), noise(1, MIB));
    put(&archive, PERSON, [&start[..], b"1"].concat());
    put(&archive, "other", [&start[..], b"2"].concat());
    assert_eq!(erase_below(&archive, PERSON), [format!("erase {PERSON}")]);
}

#[test]
fn pieces_of_an_erased_file_leave_the_dictionaries_of_other_parts() {
    const SECRET: &[u8] = b"the combination of the safe is 31-41-59-26-53-58-97-93";
    let (archive, store) = new_archive();
    let mut writer = writer_with(&archive, |options| options.part_size = Some(MIB as u64));
    (0..300).for_each(|number| {
        writer
            .put(format!("a/{number}"), [SECRET, &form_letter(number + LETTERS)].concat())
            .unwrap();
    });
    (0..LETTERS).for_each(|number| writer.put(letter_name(number), form_letter(number)).unwrap());
    writer.commit().unwrap();
    let stored = files::read_all(&store);
    assert!(files::is_compressed_in(files::dictionaries(&stored).last().unwrap().1, SECRET));
    erase_below(&archive, "a");
    assert!(!has_trace(&store, &SECRET[20..40]));
}

#[test]
fn the_parts_of_other_commits_are_left_alone() {
    let (archive, store) = new_archive();
    let mut writer = writer(&archive);
    (0..LETTERS).for_each(|number| writer.put(letter_name(number), form_letter(number)).unwrap());
    writer.commit().unwrap();
    let before = files::read_all(&store);
    put(&archive, PERSON, noise(1, 3000));
    erase_below(&archive, PERSON);
    assert!(files::read_all(&store).contains_key(files::dictionaries(&before)[0].0));
}

#[test]
fn an_archive_in_format_1_is_erased_from_with_its_tags_and_history() {
    for golden in ["history", "repaired", "layers"] {
        let (archive, store) = in_format_1(golden);
        let oldest = history(&archive).into_values().find(|state| !state.is_empty()).unwrap();
        let (name, _) = oldest.into_iter().rfind(|(_, (kind, _))| *kind == Kind::File).unwrap();
        assert!(has_trace(&store, name.as_bytes()));
        erase_below(&archive, &name);
        assert!(name.len() < 4 || !has_trace(&store, name.as_bytes()), "{golden}: {name}");
    }
}

#[test]
fn a_dry_run_a_folder_and_a_name_that_was_never_there_change_nothing() {
    let (archive, store) = new_archive();
    put(&archive, "d/a.jpg", "1");
    put(&archive, "d/b.txt", "2");
    let before = files::read_all(&store);
    assert!(matches!(
        run(&archive, &Erase::new(["d"])).unwrap_err().cause(),
        Cause::IsAFolder { .. }
    ));
    assert_eq!(run(&archive, &Erase::new(["d/a"])).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(run(&archive, &Erase::new(["/"])).unwrap_err().kind(), ErrorKind::InvalidInput);

    let mut erase = Erase::new(["typo"]);
    (erase.dry_run, erase.patterns) = (true, vec!["*.jpg".parse().unwrap()]);
    let (erased, lines) = run(&archive, &erase).unwrap();
    assert!(
        matches!(&lines[..], [jpg, typo] if typo.contains("typo: it is in no") && jpg == "erase d/a.jpg"),
        "{lines:?}"
    );
    assert!(erased.names == 1 && erased.rewritten_bytes > 0 && files::read_all(&store) == before);
}

#[test]
fn a_reader_of_a_tag_opens_it_again() {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::from(folder.path());
    let mut writer = writer(&archive);
    writer.put("large", noise(1, 2 * MIB)).and_then(|()| writer.put(PERSON, "x")).unwrap();
    writer.commit().and_then(|_| archive.tag("v1", None)).unwrap();
    let mut reader = Reader::open_at(&archive, &At::Tag("v1".into())).unwrap();
    let node = reader.tree().get("large").unwrap().unwrap();
    run(&archive, &Erase::new([PERSON])).unwrap();

    let error = reader.get_bytes("large").unwrap_err();
    assert!(error.to_string().contains("rewritten by an erasure"), "{error}");
    reader.reopen(error).unwrap();
    assert!(reader.generation() == 1 && reader.len() == 1 && !reader.tree().holds(&node));
    assert!(reader.get_bytes("large").unwrap() == noise(1, 2 * MIB));
}

#[test]
fn a_copy_of_a_file_from_format_1_is_named() {
    let (archive, _) = in_format_1("history");
    let reader = Reader::open(&archive).unwrap();
    let mut files = reader.list("").unwrap().map(Result::unwrap);
    let file =
        files.find(|it| it.metadata().kind() == Kind::File && it.metadata().size() > 0).unwrap();
    put(&archive, "copy", reader.get_bytes(file.name()).unwrap());
    let (_, lines) = run(&archive, &Erase::new([file.name()])).unwrap();
    assert!(lines.contains(&"shared copy".into()), "{lines:?}");
}
