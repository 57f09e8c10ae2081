//! What `--stats` prints: the use made of every store that the command opened.

use std::sync::LazyLock;

use hpf_format::store::{Meter, Store, Usage};

static METER: LazyLock<Meter> = LazyLock::new(Meter::default);

/// Returns `store`, with its calls counted.
pub(crate) fn watch<S: Store>(store: S) -> impl Store + use<S> {
    METER.watch(store)
}

/// Counts what was done without a store, as by the shell of the DFS.
pub(crate) fn add(usage: Usage) {
    METER.add(usage);
}

/// One line of `key=number` pairs, so that a script can read it as easily as a person.
pub(crate) fn summary() -> String {
    let usage = METER.usage();
    format!(
        "stats: requests={} reads={} lists={} writes={} deletes={} bytes_read={} bytes_written={}",
        usage.requests(),
        usage.reads,
        usage.lists,
        usage.writes,
        usage.deletes,
        usage.bytes_read,
        usage.bytes_written,
    )
}
