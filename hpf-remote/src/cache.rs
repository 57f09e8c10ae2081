//! Turns `HPF_CACHE` and `HPF_CACHE_SIZE` into a disk cache.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use bytesize::ByteSize;
use hpf_format::DiskCache;
use hpf_format::name::escape;

use crate::url::invalid;
use crate::{Config, is_url, local_path};

/// None of these was meant as the name of a folder.
const SWITCHES: [&str; 8] = ["0", "1", "false", "true", "no", "yes", "off", "on"];

/// Anything less was meant to have a unit.
const MIN_SIZE: ByteSize = ByteSize::kb(100);

impl Config {
    /// The cache for the archive at `location`: none if that is local, or `HPF_CACHE` is not set.
    pub fn disk_cache(&self, location: impl AsRef<OsStr>) -> io::Result<Option<DiskCache>> {
        let Some(folder) = self.get("HPF_CACHE").filter(|_| is_url(location)) else {
            return Ok(None);
        };
        let size = self.get("HPF_CACHE_SIZE").map(|text| {
            text.parse()
                .ok()
                .filter(|&size| size >= MIN_SIZE)
                .map(|size: ByteSize| size.0)
                .ok_or_else(|| {
                    let shown = escape(text.as_bytes());
                    invalid(
                        "HPF_CACHE_SIZE",
                        format!("`{shown}` is not a size from 100KB up, such as 50GiB"),
                    )
                })
        });
        let is_switch = SWITCHES.iter().any(|word| word.eq_ignore_ascii_case(folder));
        let folder = local_path(folder.as_ref())?.filter(|_| !is_switch).ok_or_else(|| {
            invalid("HPF_CACHE", "it must be a folder on this machine, or be empty for no cache")
        })?;
        // Only a shell expands this, and the variable is often set elsewhere.
        let at_home = folder.strip_prefix("~").ok().zip(self.get("HOME"));
        let folder = at_home.map_or(folder.clone(), |(rest, home)| Path::new(home).join(rest));
        DiskCache::new(folder, size.transpose()?)
            .map(Some)
            .map_err(|error| invalid("HPF_CACHE", error))
    }
}
