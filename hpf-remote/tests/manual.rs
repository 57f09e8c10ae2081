//! The Rust examples of the README and the manual. That of the DFS is in `remote/dfs.rs`.

#![allow(clippy::unwrap_used, unused_variables)]

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use hpf_format::{ErrorKind, Reader};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

mod readme {
    use hpf_format::{Reader, Writer};

    fn main() -> hpf_format::Result<()> {
        let mut writer = Writer::open("notes.hpf")?; // creates the archive if it is missing
        writer.put("notes/today.txt", b"hello")?;
        writer.commit()?; // dropping the writer instead discards the put

        let reader = Reader::open("notes.hpf")?; // cheap to clone, and shared between threads
        assert_eq!(*reader.get_bytes("notes/today.txt")?, *b"hello");
        for entry in reader.list("notes")? {
            println!("{} bytes", entry?.metadata().size());
        }
        Ok(())
    }

    pub(super) const MAIN: fn() -> hpf_format::Result<()> = main;
}

fn history(reader: &mut Reader, name: &str) -> Outcome<Vec<u8>> {
    let bytes = match reader.get_bytes(name).map(Cow::into_owned) {
        Err(error) if error.kind() == ErrorKind::Expired => {
            reader.refresh()?;
            reader.get_bytes(name)?.into_owned()
        }
        result => result?,
    };
    Ok(bytes)
}

fn remote(endpoint: &str, key: &str, secret: &str) -> Outcome {
    let reader = hpf_format::Reader::open(hpf_remote::archive("s3://hpf-test/manual.hpf")?)?;

    // Or with settings that do not come from the environment:
    let config = hpf_remote::Config::new()
        .set("AWS_ENDPOINT_URL", endpoint)
        .set("AWS_ACCESS_KEY_ID", key)
        .set("AWS_SECRET_ACCESS_KEY", secret);
    let writer = hpf_format::Writer::open(config.archive("s3://hpf-test/manual.hpf")?)?;
    Ok(())
}

#[test]
fn the_local_examples_run() {
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&folder).unwrap();
    readme::MAIN().unwrap();
    let mut reader = Reader::open("notes.hpf").unwrap();
    assert_eq!(history(&mut reader, "notes/today.txt").unwrap(), b"hello");
}

#[test]
#[ignore = "needs scripts/s3-local, and the variables that it prints"]
fn the_example_for_a_bucket_runs() {
    let variable = |name| std::env::var(name).unwrap();
    assert!(variable("AWS_ENDPOINT_URL").starts_with("http://127.0.0.1:"));
    let archive = hpf_remote::archive("s3://hpf-test/manual.hpf").unwrap();
    hpf_format::Writer::open(archive).unwrap().commit().unwrap();
    remote(
        &variable("AWS_ENDPOINT_URL"),
        &variable("AWS_ACCESS_KEY_ID"),
        &variable("AWS_SECRET_ACCESS_KEY"),
    )
    .unwrap();
}

#[test]
fn every_example_is_tested() {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let tested = squeeze(concat!(include_str!("manual.rs"), include_str!("remote/dfs.rs")));
    let mut count = 0;
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|file| file.unwrap().path());
    for page in
        docs.chain([root.join("README.md")]).filter(|p| p.extension() == Some("md".as_ref()))
    {
        for rest in fs::read_to_string(&page).unwrap().split("```rust\n").skip(1) {
            let example = rest.split_once("```").unwrap().0;
            let example = example
                .replace("s3://bucket/photos.hpf", "s3://hpf-test/manual.hpf")
                .replace("\"127.0.0.1:35000\"", "address");
            assert!(tested.contains(&squeeze(&example)), "{}:\n{example}", page.display());
            count += 1;
        }
    }
    assert_eq!(count, 4);
}
