//! The vector instructions in use, chosen once at run time.

use std::sync::LazyLock;

use fearless_simd::{Level, Simd};

use crate::error::{Error, Result};

/// Names the highest level to use, so that tests and benchmarks can run each one that a CPU has.
const CAP_VARIABLE: &str = "HASHTALLY_SIMD";

/// Each level of this architecture, lowest first, and whether this CPU has it.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
pub(crate) fn levels() -> Vec<(&'static str, Option<Level>)> {
    let best = Level::new();
    vec![
        ("sse2", best.as_sse2().map(Level::Sse2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("avx512", best.as_avx512().map(Level::Avx512)),
    ]
}

/// Other architectures have one level.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
pub(crate) fn levels() -> Vec<(&'static str, Option<Level>)> {
    vec![("native", Some(Level::new()))]
}

/// The best level that this CPU has, up to the one that `cap` names. An empty name is no cap.
fn capped(cap: &str) -> Result<Level, String> {
    let levels = levels();
    match levels.iter().find(|(name, _)| name.eq_ignore_ascii_case(cap)) {
        Some((_, level)) => Ok(level.unwrap_or_else(Level::new)),
        None if cap.is_empty() => Ok(Level::new()),
        None => {
            let names: Vec<_> = levels.iter().map(|(name, _)| *name).collect();
            Err(format!("{CAP_VARIABLE} is {cap:?}; it takes {}", names.join(", ")))
        }
    }
}

static LEVEL: LazyLock<Result<Level, String>> =
    LazyLock::new(|| capped(&std::env::var_os(CAP_VARIABLE).unwrap_or_default().to_string_lossy()));

/// The level to use: the best that this CPU has, unless the environment caps it.
pub(crate) fn level() -> Level {
    LEVEL.as_ref().map_or_else(|_| Level::new(), |level| *level)
}

/// As [`level`], but a misspelt cap is an error: a benchmark would measure the wrong thing.
pub(crate) fn checked_level() -> Result<Level> {
    LEVEL.clone().map_err(Error::Usage)
}

/// Whether one instruction moves the chosen bytes of a vector to its start. This costs nothing at run time.
#[inline(always)]
pub(crate) fn compresses<S: Simd>(simd: S) -> bool {
    match simd.level() {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx512(_) => true,
        _ => false,
    }
}

/// The bytes that one [`prefetch`] loads.
pub(crate) const CACHE_LINE: usize = 64;

/// Starts loading `item` into the cache, so that a later use does not wait for memory.
#[inline(always)]
#[allow(unsafe_code, reason = "the standard library has no safe prefetch")]
pub(crate) fn prefetch<T>(item: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch of any address changes nothing that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(item.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = item;
}

/// Calls `visit` with the index of each of `keys` and its `place` among `items`, which is loaded ahead.
#[inline(always)]
pub(crate) fn each_prefetched<T, K: Copy>(
    items: *const T,
    keys: &[K],
    place: impl Fn(K) -> usize,
    mut visit: impl FnMut(usize, usize),
) {
    const AHEAD: usize = 48;
    let load = |&key: &K| prefetch(items.wrapping_add(place(key)));
    keys.iter().take(AHEAD).for_each(load);
    for (index, &key) in keys.iter().enumerate() {
        keys.get(index + AHEAD).map(load);
        visit(index, place(key));
    }
}

/// Starts loading up to a few lines of the `len` bytes at `start`.
#[inline(always)]
pub(crate) fn prefetch_bytes(start: *const u8, len: usize) {
    const MOST: usize = 4 * CACHE_LINE;
    prefetch(start);
    prefetch(start.wrapping_add(CACHE_LINE));
    if len > CACHE_LINE {
        (2..=MOST / CACHE_LINE).for_each(|line| prefetch(start.wrapping_add((line * CACHE_LINE).min(len))));
    }
}

#[cfg(test)]
mod tests {
    use std::mem::discriminant;

    use super::*;

    #[test]
    fn a_cap_selects_its_level_or_the_best_below() {
        for (name, level) in levels() {
            let chosen = capped(&name.to_uppercase()).unwrap();
            assert_eq!(discriminant(&chosen), discriminant(&level.unwrap_or_else(Level::new)));
        }
        assert!(capped("mmx").unwrap_err().contains(levels()[0].0));
    }
}
