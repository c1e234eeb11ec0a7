//! A chunk to batches of records, without their line ends and without blank lines.

use fearless_simd::{Level, Simd, dispatch};

use super::scan::{BLOCK, FLATTEN_ROOM, equal, flatten_sparse, load, low_bits};
use super::stage::span;
use crate::budget::KIB;
use crate::key::Span;
use crate::plan::KeySpec;

/// A batch ends at this many lines or bytes, so that later stages find its text in the cache.
const BATCH_LINES: usize = 1024;
const BATCH_BYTES: usize = 24 * KIB;

/// What ends a record, and what is no part of one.
#[derive(Clone, Copy, Debug)]
pub(super) struct LineRules {
    pub terminator: u8,
    pub drops_cr: bool,
    pub drops_blanks: bool,
}

impl LineRules {
    pub fn new(spec: &KeySpec) -> Self {
        LineRules {
            terminator: if spec.nul_terminated { 0 } else { b'\n' },
            drops_cr: !spec.raw && !spec.nul_terminated,
            drops_blanks: !spec.raw,
        }
    }
}

pub(super) fn is_blank(text: &[u8]) -> bool {
    text.iter().all(|byte| matches!(byte, b' ' | b'\t'))
}

pub(super) struct Lines {
    level: Level,
    rules: LineRules,
    ends: Vec<u32>,
    records: Vec<Span>,
}

impl Lines {
    pub fn new(level: Level, rules: LineRules) -> Self {
        Lines { level, rules, ends: vec![0; BATCH_LINES + FLATTEN_ROOM], records: Vec::new() }
    }

    /// The next records in `bytes[*at..len]`. Moves `at` past them, and past `len` at the end.
    pub fn next_batch(&mut self, bytes: &[u8], at: &mut usize, len: usize) -> &mut Vec<Span> {
        let (terminator, ends) = (self.rules.terminator, &mut self.ends[..]);
        let count = dispatch!(self.level, simd => find_ends(simd, bytes, *at, len, terminator, ends));
        let ends = &ends[..count];

        self.records.resize(count, Span::default());
        self.records[0] = span(*at, ends[0] as usize);
        for (record, pair) in self.records[1..].iter_mut().zip(ends.windows(2)) {
            *record = Span { start: pair[0] + 1, end: pair[1] };
        }
        *at = ends[count - 1] as usize + 1;
        if self.rules.drops_blanks {
            tidy(bytes, &mut self.records, self.rules.drops_cr);
        }
        &mut self.records
    }
}

/// Finds where the next lines end. There is at least one: the last needs no terminator.
#[inline(always)]
fn find_ends<S: Simd>(
    simd: S,
    bytes: &[u8],
    from: usize,
    len: usize,
    terminator: u8,
    ends: &mut [u32],
) -> usize {
    let (mut at, mut count) = (from, 0);
    while at + BLOCK < len {
        count += flatten_sparse(simd, equal(load(simd, bytes, at), terminator), at, &mut ends[count..]);
        at += BLOCK;
        if count >= BATCH_LINES || (at - from >= BATCH_BYTES && count > 0) {
            return count;
        }
    }
    let mask = equal(load(simd, bytes, at), terminator) & low_bits(len - at);
    count += flatten_sparse(simd, mask, at, &mut ends[count..]);
    if bytes[len - 1] != terminator {
        ends[count] = len as u32;
        count += 1;
    }
    count
}

/// Drops carriage returns at the ends of lines, and blank lines.
fn tidy(bytes: &[u8], records: &mut Vec<Span>, drops_cr: bool) {
    // A line that ends in a visible character needs neither, and most batches have only those.
    let ends_visibly =
        |line: &Span| bytes.get((line.end as usize).wrapping_sub(1)).is_some_and(|&last| last > b' ');
    let Some(first) = records.iter().position(|line| !ends_visibly(line)) else { return };
    let mut kept = first;
    for index in first..records.len() {
        let mut line = records[index];
        line.end -= u32::from(drops_cr && line.of(bytes).last() == Some(&b'\r'));
        records[kept] = line;
        kept += usize::from(ends_visibly(&line) || !is_blank(line.of(bytes)));
    }
    records.truncate(kept);
}
