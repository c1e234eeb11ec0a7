//! Sorting rows by their texts: a multikey quicksort that finishes on vectors.
//!
//! Each row's count gives way to a *digest* of seven bytes of its key, so that comparisons touch no
//! key. Rows are split around pivots, and those with equal digests go on to their next bytes.

use std::array::from_fn;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u64x8};

use super::{KEY_PADDING, Span, TextRow};
use crate::sys::simd::{self, prefetch};

/// Keys are prefetched this many rows before they are read.
pub(crate) const AHEAD: usize = 64;
/// The bytes in a digest. They are zero-filled, and followed by their number: a prefix sorts first.
const DIGEST: usize = 7;
const DIGEST_BITS: u32 = 8 * DIGEST as u32 + 3;
/// Up to this many rows are each compared with all others. Their ranks fit above a digest.
const FEW: usize = 1 << (u64::BITS - DIGEST_BITS);
/// Up to this many bytes that all keys seem to share are checked while the digests are loaded.
const CHECKED: usize = 16;
/// Rows that are unsorted after this many steps are compared directly, which bounds time and recursion.
const MOST_STEPS: u32 = 96;

/// Sorts `rows` by key, and leaves anything in their counts.
pub(crate) fn sort(rows: &mut [TextRow], bytes: &[u8]) {
    Sort { level: simd::level(), bytes, depth: 0, steps: 0 }.afresh(rows);
}

/// The sorting of rows whose keys agree in their first `depth` bytes.
#[derive(Clone, Copy)]
struct Sort<'a> {
    level: Level,
    bytes: &'a [u8],
    depth: usize,
    steps: u32,
}

impl Sort<'_> {
    fn afresh(self, rows: &mut [TextRow]) {
        if rows.len() <= 2 {
            return self.directly(rows);
        }
        let depth = dispatch!(self.level, simd => load_digests(simd, rows, self.bytes, self.depth));
        Sort { depth, ..self }.by_digests(rows);
    }

    fn directly(self, rows: &mut [TextRow]) {
        rows.sort_unstable_by_key(|row| &row.key.of(self.bytes)[self.depth..]);
    }

    fn by_digests(mut self, mut rows: &mut [TextRow]) {
        while rows.len() > FEW {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                return self.directly(rows);
            }
            let (pivot, mut ties) = (pivot(rows), 0);
            let lower;
            (lower, rows) = split(rows, |digest| {
                ties += usize::from(digest == pivot);
                digest < pivot
            });
            self.by_digests(lower);
            if ties == rows.len() {
                return self.tied(rows, DIGEST);
            } else if lower.is_empty() || ties > rows.len() / 4 {
                let tied;
                (tied, rows) = split(rows, |digest| digest == pivot);
                self.tied(tied, DIGEST);
            }
        }
        if dispatch!(self.level, simd => sort_few(simd, rows, self.bytes, self.depth)) {
            rows.chunk_by_mut(|a, b| a.count == b.count).for_each(|tied| self.tied(tied, 2 * DIGEST));
        }
    }

    /// Goes on with `rows` whose digests of the next `known` bytes are equal.
    fn tied(self, rows: &mut [TextRow], known: usize) {
        let depth = self.depth + known;
        if rows.len() > 1 && rows[0].key.len() >= depth {
            Sort { depth, steps: self.steps + 1, ..self }.afresh(rows);
        }
    }
}

/// The median of three medians of digests.
fn pivot(rows: &[TextRow]) -> u64 {
    let median = |[a, b, c]: [u64; 3]| a.min(b).max(a.max(b).min(c));
    let step = (rows.len() - 1) / 8;
    median([0, 1, 2].map(|first| median([0, 3, 6].map(|nth| rows[(first + nth) * step].count))))
}

/// Divides `rows`, without a branch, into those whose digests come `first` and the others.
#[inline(always)]
fn split(rows: &mut [TextRow], mut first: impl FnMut(u64) -> bool) -> (&mut [TextRow], &mut [TextRow]) {
    let mut firsts = 0;
    for index in 0..rows.len() {
        let (row, edge) = (rows[index], firsts.min(index));
        rows[index] = rows[edge];
        rows[edge] = row;
        firsts += usize::from(first(row.count));
    }
    rows.split_at_mut(firsts)
}

/// Sorts at most [`FEW`] rows by their digests, and by the next if any are equal. Returns whether some
/// still tie. Those then have equal counts.
#[inline(always)]
fn sort_few<S: Simd>(simd: S, rows: &mut [TextRow], bytes: &[u8], depth: usize) -> bool {
    let (mut keys, mut words) = ([Span::default(); FEW], [u64::MAX; FEW]);
    for ((key, word), row) in keys.iter_mut().zip(&mut words).zip(&*rows) {
        (*key, *word) = (row.key, row.count);
    }
    let (mut ranks, mut has_ties) = rank(simd, &words, rows.len());
    if has_ties {
        for ((word, key), rank) in words.iter_mut().zip(&keys[..rows.len()]).zip(ranks) {
            *word = rank << DIGEST_BITS | digest(key.after(key.len().min(depth + DIGEST)), bytes);
        }
        (ranks, has_ties) = rank(simd, &words, rows.len());
    }
    let mut placed = [0u8; FEW];
    for (&key, rank) in keys[..rows.len()].iter().zip(ranks) {
        let before = &mut placed[rank as usize % FEW];
        rows[rank as usize + usize::from(*before)] = TextRow { key, count: rank };
        *before += 1;
    }
    has_ties
}

/// How many of the first `len` `words` are less than each, and whether any of those are equal.
#[inline(always)]
fn rank<S: Simd>(simd: S, words: &[u64; FEW], len: usize) -> ([u64; FEW], bool) {
    let vectors: [_; FEW / 8] = from_fn(
        #[inline(always)]
        |i| u64x8::from_slice(simd, &words[8 * i..][..8]),
    );
    let mut ranks = [u64x8::splat(simd, 0); FEW / 8];
    for &word in &words[..len] {
        for (ranks, words) in ranks.iter_mut().zip(vectors) {
            *ranks -= words.simd_gt(word).to_vector().cast_unsigned();
        }
    }
    // Each lane past `len` is above all of the words, and each unequal pair among those adds one.
    let sum: u64 = (ranks[0] + ranks[1] + ranks[2] + ranks[3]).to_array().iter().sum();
    (
        bytemuck::cast(ranks.map(
            #[inline(always)]
            |ranks| ranks.to_array(),
        )),
        sum as usize != (FEW - len) * len + len * len.saturating_sub(1) / 2,
    )
}

#[inline(always)]
fn digest(text: Span, bytes: &[u8]) -> u64 {
    let len = text.len().min(DIGEST);
    (u64::from_be_bytes(*text.head(bytes)) & !(u64::MAX >> (8 * len))) >> (u64::BITS - DIGEST_BITS)
        | len as u64
}

/// Gives each row a digest of the first bytes in which they are not all alike, and returns their depth.
#[inline(always)]
fn load_digests<S: Simd>(simd: S, rows: &mut [TextRow], bytes: &[u8], depth: usize) -> usize {
    rows.iter().take(AHEAD).for_each(|row| prefetch_key(row, bytes, depth..depth + 2 * CHECKED));
    // A few rows suggest how much all of them share, and the pass that loads the digests checks that.
    let likely = shared(simd, rows, rows.len() / 4 + 1, bytes, depth);
    if likely - depth <= CHECKED && load_if_alike(simd, rows, bytes, depth..likely) {
        return likely;
    }
    let depth = shared(simd, rows, 1, bytes, depth);
    load_if_alike(simd, rows, bytes, depth..depth);
    depth
}

/// The bytes that the first row shares with every `step`-th of the others, given that `depth` are shared.
#[inline(always)]
fn shared<S: Simd>(simd: S, rows: &[TextRow], step: usize, bytes: &[u8], depth: usize) -> usize {
    let mut least = usize::MAX;
    for index in (1..rows.len()).step_by(step) {
        if let Some(later) = rows.get(index + AHEAD * step) {
            prefetch_key(later, bytes, depth..depth + KEY_PADDING);
        }
        least = least.min(rows[0].key.shared_with(simd, rows[index].key, bytes, depth));
    }
    least
}

/// Loads the digests that follow `skipped`, and returns whether all keys have the same bytes there.
#[inline(always)]
fn load_if_alike<S: Simd>(simd: S, rows: &mut [TextRow], bytes: &[u8], skipped: Range<usize>) -> bool {
    let first = u8x16::load_array_ref(simd, rows[0].key.after(skipped.start).head(bytes));
    let (mut differing, mut shortest) = (u8x16::splat(simd, 0), usize::MAX);
    // The next digest too, which `sort_few` may want.
    let read = skipped.start..skipped.end + 2 * DIGEST + 1;
    for index in 0..rows.len() {
        if let Some(later) = rows.get(index + AHEAD) {
            prefetch_key(later, bytes, read.clone());
        }
        let TextRow { key, count } = &mut rows[index];
        differing |= first ^ u8x16::load_array_ref(simd, key.after(skipped.start).head(bytes));
        shortest = shortest.min(key.len());
        *count = digest(key.after(key.len().min(skipped.end)), bytes);
    }
    shortest >= skipped.end && differing.simd_eq(0).to_bitmask().trailing_ones() as usize >= skipped.len()
}

/// Starts loading both ends of `range` in a key.
#[inline(always)]
fn prefetch_key(row: &TextRow, bytes: &[u8], range: Range<usize>) {
    let key = bytes.as_ptr().wrapping_add(row.key.start as usize);
    prefetch(key.wrapping_add(range.start));
    prefetch(key.wrapping_add(range.end));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::hash::noise;

    fn check(keys: &[Vec<u8>]) {
        let (mut bytes, mut rows) = (Vec::new(), Vec::new());
        for key in keys {
            let start = bytes.len() as u32;
            bytes.extend(key);
            rows.push(TextRow { key: Span { start, end: bytes.len() as u32 }, count: 0 });
        }
        bytes.extend([0xff; KEY_PADDING]);
        let mut expected: Vec<_> = keys.iter().map(Vec::as_slice).collect();
        expected.sort();
        for (name, level) in simd::levels() {
            let (Some(level), mut rows) = (level, rows.clone()) else { continue };
            Sort { level, bytes: &bytes, depth: 0, steps: 0 }.afresh(&mut rows);
            assert!(rows.iter().map(|row| row.key.of(&bytes)).eq(expected.iter().copied()), "{name}");
        }
    }

    #[test]
    fn keys_of_few_pieces_sort_whatever_they_share() {
        for piece_len in [1, 2, 6, 7, 8, 13, 14, 15, 16, 17, 70] {
            for rows in (0..70).chain([500, 3000]) {
                let key = |row: i64| -> Vec<u8> {
                    let [pieces, picks @ ..] = noise(row * 97 + rows).to_le_bytes();
                    let last = |pick: u8| [0, 1, 0xff][usize::from(pick % 3)];
                    let piece = |&pick: &u8| [vec![0; piece_len - 1], vec![last(pick)]].concat();
                    picks.iter().take(usize::from(pieces % 8)).flat_map(piece).collect()
                };
                check(&(0..rows).map(key).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn one_key_may_differ_from_the_others_anywhere() {
        for (odd, at) in (0..100).zip((0..40).cycle()) {
            let mut keys: Vec<_> = (0..100).map(|row| [&[b'/'; 20][..], &[row; 20]].concat()).collect();
            keys[odd][at] = b'.';
            check(&keys);
            keys[odd].truncate(at);
            check(&keys);
        }
    }

    #[test]
    fn keys_that_each_extend_the_last_end_the_recursion() {
        check(&(0..3000).rev().map(|len| vec![b'a'; 3 * len]).collect::<Vec<_>>());
    }
}
