//! Which bytes of CSV text lie inside quotes, 64 bytes at a time.
//!
//! A quote opens only at the start of a cell, or straight after a closing one, which is how a doubled
//! quote reads. Any other quote outside quotes is data, as in `5" disk`. Where backslashes
//! escape, the byte after one is data whatever it is.

use fearless_simd::{Simd, dispatch, prelude::*, u8x64};
use memchr::{memchr_iter, memmem, memrchr, memrchr2};

use crate::batch::chunk::Dialect;
use crate::error::excerpt;

/// How far before a text's last quote to look for one that settles the state.
const SURVEY_REACH: usize = 2048;

/// The state of a CSV scan between two bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Quotes {
    dialect: Dialect,
    inside: bool,
    /// Outside quotes, either of these lets a quote open.
    at_cell_start: bool,
    after_quote: bool,
    after_escape: bool,
}

/// The bytes of a block that shape rows. Bit `i` stands for byte `i`.
pub(crate) struct Marks {
    /// Separators outside quotes.
    pub separators: u64,
    /// Carriage returns outside quotes.
    pub returns: u64,
    /// Line feeds outside quotes.
    pub feeds: u64,
    /// Quotes that open or close.
    pub quotes: u64,
    /// Those of them that close.
    pub closing: u64,
    /// Backslashes that escape.
    pub escapes: u64,
    /// Quotes that are data outside quotes, and line ends inside them.
    pub doubts: u64,
}

/// What a text tells about its last row end without the state at its start.
pub(crate) enum Survey {
    NoQuotes,
    Settled { last_end: usize, after: Quotes },
    Unsettled,
}

impl Quotes {
    /// The state at the start of a row.
    pub fn new(dialect: Dialect) -> Self {
        Quotes { dialect, inside: false, at_cell_start: true, after_quote: false, after_escape: false }
    }

    pub fn is_inside(self) -> bool {
        self.inside
    }

    /// Outside quotes, whether a separator or a line end has just been passed.
    pub fn is_at_cell_start(self) -> bool {
        self.at_cell_start
    }

    /// Whether text with no quote would be cut at each separator and line end, and hold nothing doubtful.
    pub fn is_idle(self) -> bool {
        !self.inside && !self.after_quote && !self.dialect.has_escapes()
    }

    /// Moves over `text`, which has no quote or escape.
    pub fn pass_unquoted(&mut self, text: &[u8]) {
        let last = text.iter().rfind(|&&byte| !self.is_padding(byte));
        self.at_cell_start = last.map_or(self.at_cell_start, |&byte| self.ends_cell(byte));
        self.after_quote &= text.is_empty();
    }

    /// Moves over the first `len` bytes of `block`, which are at least 1.
    #[inline(always)]
    pub fn mark<S: Simd>(&mut self, simd: S, block: &[u8; 64], len: usize) -> Marks {
        let bytes = u8x64::from_slice(simd, block);
        let (mut valid, mut escapes) = (u64::MAX >> (64 - len), 0);
        if self.dialect.has_escapes() {
            valid &= !u64::from(self.after_escape);
            escapes = escapes_among(bytes.simd_eq(b'\\').to_bitmask() & valid);
            valid &= !(escapes << 1);
            self.after_escape = escapes >> (len - 1) != 0;
        }
        let separators = bytes.simd_eq(self.dialect.separator).to_bitmask() & valid;
        let returns = bytes.simd_eq(b'\r').to_bitmask() & valid;
        let feeds = bytes.simd_eq(b'\n').to_bitmask() & valid;
        let all_quotes = if self.dialect.has_quotes() { bytes.simd_eq(b'"').to_bitmask() & valid } else { 0 };
        let mut quotes = all_quotes;
        let mut before_cells = separators | returns | feeds;
        if self.dialect.spaced {
            // Adding the first bit of a run of spaces clears the whole run.
            let spaces = bytes.simd_eq(b' ').to_bitmask();
            before_cells |=
                spaces & !spaces.wrapping_add(spaces & (before_cells << 1 | u64::from(self.at_cell_start)));
        }
        let was_inside = u64::from(self.inside).wrapping_neg();
        let mut inside = was_inside;
        // Parity is right up to the first quote that seems to open where none may. Without that
        // quote, it is right up to the next such.
        while quotes != 0 {
            inside = prefix_parity(quotes) ^ was_inside;
            let strays = quotes
                & inside
                & !((before_cells | quotes) << 1 | u64::from(self.at_cell_start | self.after_quote));
            if strays == 0 {
                break;
            }
            quotes ^= strays & strays.wrapping_neg();
            inside = was_inside;
        }
        self.inside = inside >> 63 != 0;
        self.at_cell_start = before_cells >> (len - 1) & 1 != 0;
        self.after_quote = quotes >> (len - 1) & 1 != 0;
        Marks {
            separators: separators & !inside,
            returns: returns & !inside,
            feeds: feeds & !inside,
            quotes,
            closing: quotes & !inside,
            escapes,
            doubts: (all_quotes ^ quotes) | ((returns | feeds) & inside),
        }
    }

    /// Moves to just after the first row end in `text` and returns that index, or moves over all of it.
    pub(crate) fn first_end(&mut self, text: &[u8]) -> Option<usize> {
        let end = dispatch!(crate::sys::simd::level(), simd => self.scan::<_, true>(simd, text));
        if end.is_some() {
            *self = Quotes::new(self.dialect);
        }
        end
    }

    /// Moves over `text`, and returns the index after its last row end.
    pub(crate) fn last_end(&mut self, text: &[u8], survey: Survey) -> Option<usize> {
        match survey {
            Survey::NoQuotes => {
                self.pass_unquoted(text);
                if self.inside { None } else { memrchr2(b'\n', b'\r', text).map(|index| index + 1) }
            }
            Survey::Settled { last_end, after } => {
                *self = after;
                Some(last_end)
            }
            Survey::Unsettled => {
                dispatch!(crate::sys::simd::level(), simd => self.scan::<_, false>(simd, text))
            }
        }
    }

    /// Does the work of [`Self::last_end`] that does not depend on the state, which is nearly always all.
    ///
    /// A lone quote after an ordinary byte either closes or is data, so what follows it is outside
    /// quotes whatever came before. Only the text from such a quote on needs scanning.
    pub(crate) fn survey(self, text: &[u8]) -> Survey {
        if self.dialect.has_escapes() {
            return Survey::Unsettled;
        } else if !self.dialect.has_quotes() {
            return Survey::NoQuotes;
        }
        let Some(last_quote) = memrchr(b'"', text) else { return Survey::NoQuotes };
        let from = last_quote.saturating_sub(SURVEY_REACH).max(1);
        let settles = |&quote: &usize| {
            let before = text[quote - 1];
            let is_ordinary = before != b'"' && !self.ends_cell(before) && !self.is_padding(before);
            is_ordinary && text.get(quote + 1).is_some_and(|&next| next != b'"')
        };
        let Some(quote) = memchr_iter(b'"', &text[from..]).map(|index| from + index).find(settles) else {
            return Survey::Unsettled;
        };
        let mut after = Quotes { at_cell_start: false, ..Quotes::new(self.dialect) };
        let among_quotes = after.last_end(&text[quote + 1..last_quote + 1], Survey::Unsettled);
        let past_quotes = after.last_end(&text[last_quote + 1..], Survey::NoQuotes);
        match past_quotes.map(|end| last_quote + 1 + end).or(among_quotes.map(|end| quote + 1 + end)) {
            Some(last_end) => Survey::Settled { last_end, after },
            None => Survey::Unsettled,
        }
    }

    fn ends_cell(self, byte: u8) -> bool {
        byte == self.dialect.separator || byte == b'\n' || byte == b'\r'
    }

    fn is_padding(self, byte: u8) -> bool {
        self.dialect.spaced && byte == b' '
    }

    #[inline(always)]
    fn scan<S: Simd, const FIRST: bool>(&mut self, simd: S, text: &[u8]) -> Option<usize> {
        let (blocks, rest) = text.as_chunks::<64>();
        let mut last_block = [0; 64];
        last_block[..rest.len()].copy_from_slice(rest);
        let mut found = None;
        for start in (0..text.len()).step_by(64) {
            let marks =
                self.mark(simd, blocks.get(start / 64).unwrap_or(&last_block), (text.len() - start).min(64));
            let ends = marks.returns | marks.feeds;
            if ends != 0 && FIRST {
                return Some(start + ends.trailing_zeros() as usize + 1);
            } else if ends != 0 {
                found = Some(start + 64 - ends.leading_zeros() as usize);
            }
        }
        found
    }
}

/// The cause for a row that starts with `row` and has a quote that is never closed.
pub(crate) fn unclosed_quote(row: &[u8]) -> String {
    format!("a quote in this row is never closed: {}; {}", excerpt(row), quote_remedy(row))
}

/// What to do about a row whose quote is left open.
pub(crate) fn quote_remedy(row: &[u8]) -> &'static str {
    match memmem::find(row, b"\\\"") {
        Some(_) => "if a backslash escapes quotes, give --quoting backslash, or else close or remove it",
        None => "close or remove it, or give --quoting none if quotes are data",
    }
}

/// The backslashes that are not themselves escaped.
#[inline(always)]
fn escapes_among(backslashes: u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    // Adding the first bit of a run clears the run. In each run, every other one escapes from the first on.
    let even_starts = backslashes & !(backslashes << 1) & EVEN;
    let in_odd_runs = backslashes & backslashes.wrapping_add(even_starts);
    backslashes & (EVEN ^ in_odd_runs)
}

/// Bit `i` is the parity of bits 0 to `i`.
#[inline(always)]
pub(super) fn prefix_parity(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

#[test]
fn every_other_backslash_of_a_run_escapes() {
    for backslashes in (0..1u64 << 12).flat_map(|bits| [bits, bits << 52, !bits, !(bits << 52)]) {
        let escapes = |found: u64, at: u32| found | backslashes & !(found << 1) & 1 << at;
        assert_eq!(escapes_among(backslashes), (0..64).fold(0, escapes), "{backslashes:b}");
    }
}
