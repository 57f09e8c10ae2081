//! Any bytes as a bundle whose checksums all pass.

#![no_main]

use hpf_format::testing::fuzz;
use hpf_format::{Archive, Bundle, Reader};
use hpf_fuzz::{exercise, files, jobs, sample, write_seeds};
use libfuzzer_sys::fuzz_target;

fuzz_target!(init: write_seeds(seeds()), |input: &[u8]| run(input));

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    [sample::every_kind(0, false), sample::History::new(false).files].into_iter().map(|files| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bundle");
        let reader = Reader::open(Archive::new(files::to_store(&files))).unwrap();
        Bundle::default().run(&reader, &path, |_| {}).unwrap();
        std::fs::read(path).unwrap()
    })
}

fn run(input: &[u8]) {
    fuzz::ignore_checksums();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let archive = Archive::from(file.path());
    let _ = exercise::read(&archive);
    let _ = jobs::is_sound(&archive);
}
