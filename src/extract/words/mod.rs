//! Pieces to words.
//!
//! Text is copied a window at a time with its ASCII case folded, and bit masks give the words in
//! the copy. Only a run that holds a byte beyond ASCII goes on to [`unicode`].

mod unicode;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use self::unicode::UnicodeWords;
use super::scan::{BLOCK, ByteSet, FLATTEN_ROOM, between, equal, flatten, load, low_bits};
use super::split::Separators;
use super::stage::{Output, Pieces, Stage, Texts, span};
use crate::budget::KIB;
use crate::error::Result;
use crate::key::{MAX_BATCH, Span};
use crate::plan::WordRules;

/// ICU's dictionaries and property tables, which become resident as they are used.
pub(super) const ICU_MEMORY: usize = 3200 * KIB;

/// The bytes scanned at a time. They hold at most half a batch of words.
const WINDOW: usize = MAX_BATCH;

/// Characters that no word holds, so that text may be cut after them.
pub(super) fn separators(rules: WordRules) -> Separators {
    /// The stops, commas and spaces of scripts whose lines may hold no ASCII at all.
    const WIDE: &str = "。，、．！？\u{3000}\u{200b}\u{a0}།።፡។။";
    let in_word = |c: &char| c.is_ascii_alphanumeric() || *c == '\'' || (rules.hyphens && *c == '-');
    Separators::new(('\0'..='\x7f').filter(|c| !in_word(c)).chain(WIDE.chars()))
}

pub(super) struct Words {
    level: Level,
    rules: WordRules,
    separators: ByteSet,
    words: Texts,
    /// Where the runs of a window start and end in the copy, in turn.
    edges: Vec<u32>,
    /// The runs that are not plain words, by number, and whether each holds a byte beyond ASCII.
    odd_runs: Vec<(u32, bool)>,
    /// Those that do, as spans of the source, last first.
    foreign_runs: Vec<Span>,
    unicode: UnicodeWords,
}

impl Words {
    pub fn new(level: Level, rules: WordRules) -> Self {
        Words {
            level,
            rules,
            separators: separators(rules).ascii,
            words: Texts::default(),
            edges: vec![0; WINDOW + BLOCK + FLATTEN_ROOM],
            odd_runs: Vec::new(),
            foreign_runs: Vec::new(),
            unicode: UnicodeWords::new(rules),
        }
    }

    /// Copies `window` to the words' buffer and finds its runs. Returns the number of edges.
    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, bytes: &[u8], window: Span) -> usize {
        let (start, len) = (window.start as usize, window.len());
        let case_bit = if self.rules.keep_case { 0 } else { 0x20 };
        let hyphen = if self.rules.hyphens { b'-' } else { b'\'' };
        let (edges, base) = (&mut self.edges[..], self.words.bytes.len());
        let mut count = 0;
        let (mut after_word, mut open, mut letter_carry, mut foreign_carry) = (0, 0, false, false);
        for offset in (0..len + 1).step_by(BLOCK) {
            let (block, valid) = (load(simd, bytes, start + offset), low_bits(len - offset));
            let is_letter = between(block | 0x20, b'a', b'z');
            self.words.bytes.extend_from_slice(is_letter.select(block | case_bit, block).as_slice());

            let letters = is_letter.to_bitmask() & valid;
            let foreign = block.simd_ge(0x80).to_bitmask() & valid;
            let word = letters | foreign | (between(block, b'0', b'9').to_bitmask() & valid);
            let next = bytes[start + offset + BLOCK];
            let before_word = (offset + BLOCK < len) & (next.is_ascii_alphanumeric() | !next.is_ascii());
            let inner = (word << 1 | after_word) & (word >> 1 | u64::from(before_word) << (BLOCK - 1));
            let inside = word | (inner & (equal(block, b'\'') | equal(block, hyphen)));
            let changes = inside ^ (inside << 1 | open);

            // Adding some of a run's bits to the run carries a one into the position just past it.
            let (with_letter, with_foreign);
            (with_letter, letter_carry) = inside.carrying_add(letters, letter_carry);
            (with_foreign, foreign_carry) = inside.carrying_add(foreign, foreign_carry);
            let mut odd_ends = changes & !inside & (!with_letter | with_foreign);
            while odd_ends != 0 {
                let end = odd_ends & odd_ends.wrapping_neg();
                let run = (count as u32 + (changes & (end - 1)).count_ones()) / 2;
                self.odd_runs.push((run, with_foreign & end != 0));
                odd_ends ^= end;
            }

            count += flatten(simd, changes, base + offset, &mut edges[count..]);
            (after_word, open) = (word >> (BLOCK - 1), inside >> (BLOCK - 1));
        }
        self.words.bytes.truncate(base + len);
        count
    }

    fn take_window(
        &mut self,
        bytes: &[u8],
        window: Span,
        weight: Option<u64>,
        out: &mut Output,
    ) -> Result<()> {
        let base = self.words.bytes.len() as u32;
        let in_source =
            |run: Span| Span { start: run.start - base + window.start, end: run.end - base + window.start };
        let count = dispatch!(self.level, simd => self.scan(simd, bytes, window));

        let mut runs: &mut [Span] = bytemuck::cast_slice_mut(&mut self.edges[..count]);
        for (run, is_foreign) in self.odd_runs.drain(..).rev() {
            if is_foreign {
                self.foreign_runs.push(in_source(runs[run as usize]));
            }
            runs.swap(run as usize, runs.len() - 1);
            runs.split_off_last_mut();
        }
        let is_long = |run: &&Span| run.len() > out.max_key;
        if window.len() > out.max_key
            && let Some(&long) = runs.iter().filter(is_long).min_by_key(|run| run.start)
        {
            out.refuse_long_key(in_source(long).start, long.of(&self.words.bytes));
        } else {
            self.words.spans.extend_from_slice(runs);
        }
        if let Some(weight) = weight {
            self.words.weights.resize(self.words.spans.len(), weight);
        }
        self.words.flush_if_full(out)?;

        for run in self.foreign_runs.drain(..).rev() {
            self.unicode.cut(bytes, run, weight, &mut self.words, out)?;
        }
        Ok(())
    }
}

impl Stage for Words {
    fn take(&mut self, pieces: Pieces, out: &mut Output) -> Result<()> {
        let (bytes, separators) = (pieces.bytes, self.separators);
        let is_separator = |byte: &u8| separators.contains(*byte);
        for (row, piece) in pieces.spans.iter().enumerate() {
            let (mut at, end, weight) = (piece.start as usize, piece.end as usize, pieces.weight(row));
            while end - at > WINDOW {
                let len = if let Some(last) = bytes[at..at + WINDOW].iter().rposition(is_separator) {
                    self.take_window(bytes, span(at, at + last), weight, out)?;
                    last + 1
                } else {
                    let len = bytes[at..end].iter().position(is_separator).unwrap_or(end - at);
                    self.unicode.cut(bytes, span(at, at + len), weight, &mut self.words, out)?;
                    len
                };
                at += len;
            }
            self.take_window(bytes, span(at, end), weight, out)?;
        }
        self.words.flush(out)
    }
}
