//! Cuts CSV text into rows and cells: first to an array of cell ends, then row by row.

use std::ops::ControlFlow;

use fearless_simd::{Level, Simd, dispatch};

use super::doubts;
use super::row::{Row, next_start};
use crate::batch::Span;
use crate::batch::chunk::Dialect;
use crate::extract::scan::{BLOCK, equal, flatten, load};
use crate::extract::stage::span;
use crate::format::quotes::{Quotes, unclosed_quote};
use crate::sys::simd;

/// The most cells in a row, which bounds the array of their ends. A spreadsheet has an eighth of it.
pub(super) const MAX_CELLS: usize = 1 << 17;

/// Cell ends that are found before rows are handed out, few enough to stay in the first cache.
const BATCH: usize = 2048;

/// An index into the text, and what is wrong there.
pub(super) type Flaw = (usize, String);

/// The arrays of a scan, kept so that the next one need not allocate.
#[derive(Default)]
pub(super) struct Scanner {
    /// The separator or line end after each cell.
    cell_ends: Vec<u32>,
    /// For each row, the number of cell ends up to and including its last.
    row_ends: Vec<u32>,
}

impl Scanner {
    pub const MEMORY: usize = 2 * size_of::<u32>() * (MAX_CELLS + 2 * BATCH);

    /// Scans `text`, which starts with a row. Unless `is_whole`, an unfinished last row is left out.
    pub fn scan<'s>(
        &'s mut self,
        level: Level,
        text: &'s [u8],
        dialect: Dialect,
        is_whole: bool,
    ) -> Scan<'s> {
        Scan {
            arrays: self,
            level,
            text,
            is_whole,
            dialect,
            quotes: Quotes::new(dialect),
            scanned: 0,
            cells: 0,
            row_start: 0,
            after_return: 0,
            after_closing: 0,
            irregular_until: 0,
            doubtful_until: 0,
            has_quotes: false,
        }
    }
}

/// Calls `visit` for each row of `text` that is not blank, while it returns true. This is for a few rows
/// at the top of a source. Unless `is_whole`, an unfinished last row is left out.
pub(super) fn for_each_row(
    text: &[u8],
    dialect: Dialect,
    is_whole: bool,
    mut visit: impl FnMut(&Row<'_>) -> bool,
) -> Result<(), Flaw> {
    Scanner::default().scan(simd::level(), text, dialect, is_whole).for_each_batch(|batch| {
        while let Some(row) = batch.next_row()? {
            if !row.is_blank() && !visit(&row) {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    })
}

pub(super) struct Scan<'s> {
    arrays: &'s mut Scanner,
    level: Level,
    text: &'s [u8],
    is_whole: bool,
    dialect: Dialect,
    quotes: Quotes,
    scanned: usize,
    /// How much of the array of cell ends is in use.
    cells: usize,
    /// Where the first row in the arrays starts.
    row_start: usize,
    /// 1 if the last byte scanned was a CR that ended a row, or a quote that closed.
    after_return: u64,
    after_closing: u64,
    /// Of the rows that have been scanned, those from here on are [regular](Row::is_regular).
    irregular_until: usize,
    /// From here on, none is [doubtful](Row::is_doubtful).
    doubtful_until: usize,
    /// Some cell has been quoted.
    has_quotes: bool,
}

impl Scan<'_> {
    /// Calls `take` with each batch of rows. It must take them all, or break.
    #[inline(always)]
    pub fn for_each_batch(
        mut self,
        mut take: impl FnMut(&mut Batch<'_>) -> Result<ControlFlow<()>, Flaw>,
    ) -> Result<(), Flaw> {
        while self.scanned < self.text.len() {
            let rows = self.find_ends()?;
            let mut batch = Batch {
                text: self.text,
                dialect: self.dialect,
                cell_ends: &self.arrays.cell_ends[..self.cells],
                row_ends: &self.arrays.row_ends[..rows],
                first_cell: 0,
                row_start: self.row_start,
                irregular_until: self.irregular_until,
                doubtful_until: self.doubtful_until,
                has_quotes: self.has_quotes,
            };
            if take(&mut batch)?.is_break() {
                return Ok(());
            }
            let Batch { first_cell, row_start, .. } = batch;
            self.arrays.cell_ends.copy_within(first_cell..self.cells, 0);
            (self.cells, self.row_start) = (self.cells - first_cell, row_start);
        }
        if self.is_whole && self.quotes.is_inside() {
            return Err((self.row_start, unclosed_quote(&self.text[self.row_start..])));
        }
        Ok(())
    }

    /// Adds about a batch of ends to the arrays, and returns how many rows they then hold.
    fn find_ends(&mut self) -> Result<usize, Flaw> {
        if self.cells >= MAX_CELLS {
            return Err(too_wide(self.row_start));
        }
        // A block may add 64 ends, and the end of the text one more.
        let room = BATCH.min(self.text.len()) + 65;
        let Scanner { cell_ends, row_ends } = &mut *self.arrays;
        cell_ends.resize(cell_ends.len().max(self.cells + room), 0);
        row_ends.resize(row_ends.len().max(room), 0);
        let (enough, mut rows) = (self.cells + BATCH, 0);
        if self.quotes.is_idle() {
            rows = dispatch!(self.level, simd => self.mark_unquoted_blocks(simd, enough));
        }
        rows = dispatch!(self.level, simd => self.mark_blocks(simd, enough, rows));
        let is_ended = matches!(self.text.last(), Some(b'\n' | b'\r')) && self.quotes.is_at_cell_start();
        if self.scanned == self.text.len() && self.is_whole && !is_ended && !self.quotes.is_inside() {
            self.arrays.cell_ends[self.cells] = self.text.len() as u32;
            self.arrays.row_ends[rows] = self.cells as u32 + 1;
            (self.cells, rows) = (self.cells + 1, rows + 1);
        }
        Ok(rows)
    }

    /// As [`mark_blocks`](Self::mark_blocks), up to the first block that has a quote or is not whole.
    #[inline(always)]
    fn mark_unquoted_blocks<S: Simd>(&mut self, simd: S, enough: usize) -> usize {
        let (cell_ends, row_ends) = (&mut self.arrays.cell_ends[..], &mut self.arrays.row_ends[..]);
        let (mut at, mut cells, mut rows, mut after_return) =
            (self.scanned, self.cells, 0, self.after_return);
        let separator = self.dialect.separator;
        for block in self.text[at..].as_chunks::<BLOCK>().0 {
            let block = load(simd, block, 0);
            if cells >= enough || equal(block, b'"') != 0 {
                break;
            }
            let returns = equal(block, b'\r');
            let line_ends = line_ends(returns, equal(block, b'\n'), &mut after_return);
            let ends = equal(block, separator) | line_ends;
            rows += write_row_ends(line_ends, ends, cells, &mut row_ends[rows..]);
            cells += flatten(simd, ends, at, &mut cell_ends[cells..]);
            at += BLOCK;
        }
        self.quotes.pass_unquoted(&self.text[self.scanned..at]);
        (self.scanned, self.cells, self.after_return) = (at, cells, after_return);
        rows
    }

    /// Adds ends until there are `enough` of cells, after the first `rows` of rows. Returns how many those are then.
    #[inline(always)]
    fn mark_blocks<S: Simd>(&mut self, simd: S, enough: usize, mut rows: usize) -> usize {
        let (cell_ends, row_ends) = (&mut self.arrays.cell_ends[..], &mut self.arrays.row_ends[..]);
        let (mut quotes, mut at, mut cells) = (self.quotes, self.scanned, self.cells);
        let (mut after_return, mut after_closing) = (self.after_return, self.after_closing);
        let mut short_block = [0; 64];
        while at < self.text.len() && cells < enough {
            let rest = &self.text[at..];
            let marks = match rest.first_chunk() {
                Some(block) => quotes.mark(simd, block, 64),
                None => {
                    short_block[..rest.len()].copy_from_slice(rest);
                    quotes.mark(simd, &short_block, rest.len())
                }
            };
            let line_ends = line_ends(marks.returns, marks.feeds, &mut after_return);
            let ends = marks.separators | line_ends;
            let within_cells = (marks.closing << 1 | after_closing) & !ends;
            if within_cells | marks.escapes | marks.doubts != 0 {
                if within_cells | marks.escapes != 0 {
                    self.irregular_until = at + 64;
                }
                if within_cells & !marks.quotes | marks.doubts != 0 {
                    self.doubtful_until = at + 64;
                }
            }
            self.has_quotes |= marks.quotes != 0;
            after_closing = marks.closing >> 63;
            rows += write_row_ends(line_ends, ends, cells, &mut row_ends[rows..]);
            cells += flatten(simd, ends, at, &mut cell_ends[cells..]);
            at += BLOCK;
        }
        (self.quotes, self.scanned, self.cells) = (quotes, at.min(self.text.len()), cells);
        (self.after_return, self.after_closing) = (after_return, after_closing);
        rows
    }
}

/// The first byte of each line end in a block. `after_return` is 1 where the block before ended in a CR.
#[inline(always)]
fn line_ends(returns: u64, feeds: u64, after_return: &mut u64) -> u64 {
    returns | (feeds & !(returns << 1 | std::mem::replace(after_return, returns >> 63)))
}

/// For each of a block's `line_ends`, writes `cells` plus its `ends` up to that one. Returns how many it wrote.
#[inline(always)]
fn write_row_ends(mut line_ends: u64, ends: u64, cells: usize, out: &mut [u32]) -> usize {
    let count = line_ends.count_ones() as usize;
    // They are written in pairs, past the last bit if need be: a branch would cost more.
    for pair in out[..BLOCK].as_chunks_mut::<2>().0 {
        for slot in pair {
            *slot = cells as u32 + (ends & (line_ends ^ line_ends.wrapping_sub(1))).count_ones();
            line_ends &= line_ends.wrapping_sub(1);
        }
        if line_ends == 0 {
            break;
        }
    }
    count
}

fn too_wide(start: usize) -> Flaw {
    (start, format!("this row has more than {MAX_CELLS} cells, which is the limit"))
}

/// The most that cells may need undone, from least to most.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Bare,
    /// A cell that starts with a quote ends with one, and has no other.
    Quoted,
    /// It may have pairs of them between those, and any cell may have backslashes that escape.
    Escaped,
    Other,
}

/// Rows whose cell ends have been found.
pub(super) struct Batch<'a> {
    text: &'a [u8],
    dialect: Dialect,
    cell_ends: &'a [u32],
    /// Those of the rows that have not been taken.
    row_ends: &'a [u32],
    /// Where the next row starts, in `cell_ends` and in the text.
    first_cell: usize,
    row_start: usize,
    irregular_until: usize,
    doubtful_until: usize,
    has_quotes: bool,
}

impl<'a> Batch<'a> {
    /// Takes the next row, which may be blank.
    #[inline(always)]
    pub fn next_row(&mut self) -> Result<Option<Row<'a>>, Flaw> {
        let Some(&end_cell) = self.row_ends.split_off_first() else { return Ok(None) };
        let row = Row {
            text: self.text,
            start: self.row_start,
            ends: &self.cell_ends[self.first_cell..end_cell as usize],
            dialect: self.dialect,
            is_regular: self.row_start >= self.irregular_until,
            is_doubtful: self.row_start < self.doubtful_until,
        };
        (self.first_cell, self.row_start) = (end_cell as usize, row.next_start());
        if row.width() > MAX_CELLS {
            Err(too_wide(row.start))
        } else if row.is_doubtful && doubts::has_runaway_quote(&row) {
            Err((row.start, unclosed_quote(row.bytes())))
        } else {
            Ok(Some(row))
        }
    }

    /// How the cells of the rows that are left are written.
    #[inline(always)]
    pub fn style(&self) -> Style {
        let is_regular = self.row_start >= self.irregular_until;
        if self.row_start < self.doubtful_until || self.dialect.spaced {
            Style::Other
        } else if !is_regular {
            Style::Escaped
        } else if self.has_quotes {
            Style::Quoted
        } else {
            Style::Bare
        }
    }

    /// Takes rows, one for each of `records`, while they have `width` cells and `accepts` their start and
    /// cell ends. Returns those ends.
    #[inline(always)]
    pub fn take_run(
        &mut self,
        width: usize,
        records: &mut [Span],
        accepts: impl Fn(u32, &[u32]) -> bool,
    ) -> &'a [u32] {
        let (cell_ends, mut start) = (&self.cell_ends[self.first_cell..], self.row_start);
        let (mut rest, mut end_cell, mut taken) = (cell_ends, self.first_cell, 0);
        for (&row_end, record) in self.row_ends.iter().zip(records) {
            let Some((ends @ &[.., end], after)) = rest.split_at_checked(width) else { break };
            if row_end as usize != end_cell + width || !accepts(start as u32, ends) {
                break;
            }
            let end = end as usize;
            *record = span(start, end);
            (start, rest, end_cell, taken) = (next_start(self.text, end), after, end_cell + width, taken + 1);
        }
        (self.row_ends, self.first_cell, self.row_start) = (&self.row_ends[taken..], end_cell, start);
        &cell_ends[..taken * width]
    }
}
