//! Asks the processor for memory before it is needed.

const CACHE_LINE: usize = 64;

/// Starts loading the cache line of `items[at]`. Any `at` is fine, and none causes a page fault.
#[inline]
#[allow(unsafe_code)]
pub(crate) fn prefetch<T>(items: &[T], at: usize) {
    let address = items.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing that the program can see and ignores invalid addresses.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Starts loading `len` bytes from `at`, up to a kilobyte; the processor follows on from there.
#[inline(always)]
pub(crate) fn prefetch_range(bytes: &[u8], at: usize, len: usize) {
    let last = len.saturating_sub(1).min(16 * CACHE_LINE);
    // Up to four lines take no loop, and so no guess at its length.
    for offset in [0, last.min(CACHE_LINE), last.min(2 * CACHE_LINE), last] {
        prefetch(bytes, at + offset);
    }
    let mut offset = 3 * CACHE_LINE;
    while offset < last {
        prefetch(bytes, at + offset);
        offset += CACHE_LINE;
    }
}
