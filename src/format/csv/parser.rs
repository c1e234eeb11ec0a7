//! One thread's way from a chunk of CSV to rows of fields.
//!
//! Most rows come in *runs*: they have the usual width, plain cells, and a first cell that shows them to be
//! records. A run is taken a column at a time. Any other row is looked at on its own.

use std::ops::ControlFlow;

use memchr::memchr;

use super::doubts;
use super::row::{Row, index_among};
use super::scanner::{Batch, Flaw, Scanner, Style, for_each_row};
use super::untidy::{Classifier, Verdict};
use crate::batch::chunk::{Chunk, Header};
use crate::batch::{MAX_BATCH, Span};
use crate::error::{Error, Result, excerpt};
use crate::extract::line_rules::after_marks;
use crate::extract::rows::{MISSING, Rows};
use crate::extract::stage::span;
use crate::extract::{Extractor, Oddity};
use crate::format::Syntax;

/// Rows that are copied after one that had to be, so that order is kept without tiny batches.
const COPIED_RUN: usize = 64;

/// The cells that are sent on together.
const PENDING_CELLS: usize = MAX_BATCH / 2;

pub(super) struct Parser<'e> {
    extractor: &'e Extractor,
    scanner: Scanner,
    /// That of the last chunk's source.
    classifier: Option<Classifier>,
    records: Vec<Span>,
    cells: Vec<Span>,
}

impl<'e> Parser<'e> {
    pub const MEMORY: usize = Scanner::MEMORY + Classifier::MEMORY + 2 * PENDING_CELLS * size_of::<Span>();

    pub fn new(extractor: &'e Extractor) -> Self {
        let spans = || vec![Span::default(); PENDING_CELLS];
        Parser { extractor, scanner: Scanner::default(), classifier: None, records: spans(), cells: spans() }
    }
}

impl Syntax for Parser<'_> {
    fn parse(&mut self, chunk: &Chunk, rows: &mut Rows) -> Result<()> {
        let header = chunk.header.expect("a CSV boundary gives each chunk its header");
        let Extractor { spec, level, .. } = self.extractor;
        self.classifier.take_if(|classifier| !classifier.is_for(header));
        let mut intake = Intake {
            chunk,
            header,
            classifier: self.classifier.get_or_insert_with(|| Classifier::new(header, spec.raw)),
            has_filters: !spec.grep.is_empty() || !spec.vgrep.is_empty(),
            records: &mut self.records[..PENDING_CELLS / header.columns.len().max(1)],
            cells: &mut self.cells,
            pending: 0,
            to_copy: 0,
        };
        let mut sent = Ok(());
        let scan = self.scanner.scan(*level, chunk.text(), header.dialect, true);
        let scanned = scan.for_each_batch(|batch| match intake.take(batch, rows) {
            Ok(()) => Ok(ControlFlow::Continue(())),
            Err(Stop::Flaw(flaw)) => Err(flaw),
            Err(Stop::Sink(error)) => {
                sent = Err(error);
                Ok(ControlFlow::Break(()))
            }
        });
        if let Err((index, cause)) = scanned {
            rows.fail(index, cause);
        }
        sent.and_then(|()| intake.send(rows))
    }
}

/// Why a chunk is not parsed to its end.
enum Stop {
    Flaw(Flaw),
    Sink(Error),
}

/// Takes the rows of one chunk.
struct Intake<'a> {
    chunk: &'a Chunk<'a>,
    header: &'a Header,
    classifier: &'a Classifier,
    has_filters: bool,
    /// The first `pending` records have their values in the chunk, and have not been sent on.
    records: &'a mut [Span],
    cells: &'a mut [Span],
    pending: usize,
    /// How many more rows are copied whether they need it or not.
    to_copy: usize,
}

impl Intake<'_> {
    fn take(&mut self, batch: &mut Batch, rows: &mut Rows) -> Result<(), Stop> {
        loop {
            let first = self.pending;
            match batch.style() {
                _ if self.to_copy > 0 || self.header.usual_width == 0 => {}
                Style::Bare => self.take_run::<false, false>(batch),
                Style::Quoted => self.take_run::<true, false>(batch),
                Style::Escaped if self.header.dialect.has_quotes() => self.take_run::<true, true>(batch),
                Style::Escaped => self.take_run::<false, true>(batch),
                Style::Other => {}
            }
            let is_full = self.pending == self.records.len();
            if self.has_filters {
                self.filter_from(first, rows);
            }
            if is_full {
                self.send(rows).map_err(Stop::Sink)?;
            } else if let Some(row) = &batch.next_row().map_err(Stop::Flaw)? {
                self.take_row(row, rows)?;
            } else {
                return Ok(());
            }
        }
    }

    /// Drops the pending rows from `first` on that `--grep` and `--vgrep` do not want.
    fn filter_from(&mut self, first: usize, rows: &mut Rows) {
        let (width, mut kept) = (self.header.columns.len(), first);
        for row in first..self.pending {
            if rows.is_wanted(self.records[row]) {
                self.records[kept] = self.records[row];
                (0..width).for_each(|slot| self.cells[kept * width + slot] = self.cells[row * width + slot]);
                kept += 1;
            }
        }
        self.pending = kept;
    }

    #[inline(never)]
    fn take_run<const QUOTES: bool, const ESCAPED: bool>(&mut self, batch: &mut Batch) {
        let (bytes, width, columns) = (&*self.chunk.padded, self.header.usual_width, &self.header.columns);
        let has_escapes = self.header.dialect.has_escapes();
        let unquoted = |cell: Span| {
            let quoted = u32::from(QUOTES && bytes[cell.start as usize] == b'"');
            // An empty last cell starts in the padding.
            let quoted = quoted.min(cell.end - cell.start);
            Span { start: cell.start + quoted, end: cell.end - quoted }
        };
        let has_verbatim_values = |start: u32, ends: &[u32]| {
            columns.iter().filter_map(|&column| index_among(width, column)).all(|index| {
                let start = if index == 0 { start } else { ends[index - 1] + 1 };
                let value = unquoted(Span { start, end: ends[index] });
                (value.start == start || memchr(b'"', value.of(bytes)).is_none())
                    && !(has_escapes && memchr(b'\\', value.of(bytes)).is_some())
            })
        };
        let (records, classifier) = (&mut self.records[self.pending..], self.classifier);
        let ends = batch.take_run(width, records, |start, ends| {
            classifier.clears(bytes, unquoted(Span { start, end: ends[0] }))
                && (!ESCAPED || has_verbatim_values(start, ends))
        });
        let taken = ends.len() / width;
        let cells = &mut self.cells[self.pending * columns.len()..][..taken * columns.len()];
        for (slot, &column) in columns.iter().enumerate() {
            let rows = cells.chunks_exact_mut(columns.len()).zip(ends.chunks_exact(width));
            match index_among(width, column) {
                Some(0) => rows.zip(&*records).for_each(|((cells, ends), record)| {
                    cells[slot] = unquoted(Span { start: record.start, end: ends[0] });
                }),
                Some(index) => rows.for_each(|(cells, ends)| {
                    cells[slot] = unquoted(Span { start: ends[index - 1] + 1, end: ends[index] });
                }),
                None => rows.for_each(|(cells, _)| cells[slot] = MISSING),
            }
        }
        self.pending += taken;
    }

    #[inline(always)]
    fn take_row(&mut self, row: &Row, rows: &mut Rows) -> Result<(), Stop> {
        let (record, header) = (span(row.range().start, row.range().end), self.header);
        let refusal = |cause| Err(Stop::Flaw((row.start, cause)));
        if (row.is_doubtful || row.width() < header.usual_width)
            && header.dialect.quoting.is_none()
            && let Some(cause) = doubts::other_quoting(row, header.usual_width)
        {
            return refusal(cause);
        }
        match self.classifier.classify(row, self.chunk) {
            Verdict::Blank => {}
            Verdict::Marked => self.take_marked(after_marks(rows.text, record), rows)?,
            _ if !rows.is_wanted(record) => {}
            Verdict::PassedOver(kind) => rows.report(record, kind),
            Verdict::Refused(cause) => return refusal(cause),
            _ if row.overflows(header.width.unwrap_or(usize::MAX)) => {
                rows.add_skip(record, || too_wide(row, header.usual_width));
            }
            Verdict::Record if self.to_copy == 0 && self.push(row, record) => {}
            verdict @ (Verdict::Record | Verdict::LikeTotals) => {
                if matches!(verdict, Verdict::LikeTotals) {
                    rows.report(record, Oddity::LikeTotals);
                }
                self.copy(row, record, rows).map_err(Stop::Sink)?;
            }
        }
        Ok(())
    }

    /// Takes a record that followed a byte-order mark, which hid any quote that it starts with.
    #[cold]
    fn take_marked(&mut self, record: Span, rows: &mut Rows) -> Result<(), Stop> {
        let (header, mut taken) = (self.header, Ok(()));
        for_each_row(record.of(rows.text), header.dialect, true, |row| {
            match rows.is_wanted(record) {
                false => {}
                true if row.overflows(header.width.unwrap_or(usize::MAX)) => {
                    rows.add_skip(record, || too_wide(row, header.usual_width));
                }
                true => taken = self.copy(row, record, rows),
            }
            false
        })
        .map_err(|(index, cause)| Stop::Flaw((record.start as usize + index, cause)))?;
        taken.map_err(Stop::Sink)
    }

    /// Adds a row to those pending, unless one of its values has to be put together.
    #[inline(always)]
    fn push(&mut self, row: &Row, record: Span) -> bool {
        let columns = &self.header.columns;
        for (cell, &column) in self.cells[self.pending * columns.len()..].iter_mut().zip(columns) {
            *cell = match row.index_of(column).map(|index| row.value_range(index)) {
                Some(Some(value)) => span(value.start, value.end),
                Some(None) => return false,
                None => MISSING,
            };
        }
        self.records[self.pending] = record;
        self.pending += 1;
        true
    }

    fn copy(&mut self, row: &Row, record: Span, rows: &mut Rows) -> Result<()> {
        if self.to_copy == 0 {
            self.send(rows)?;
            self.to_copy = COPIED_RUN;
        }
        let columns = &self.header.columns;
        rows.add(record, |slot, out| {
            row.index_of(columns[slot]).map(|index| row.append_value(index, out)).is_some()
        })?;
        self.to_copy -= 1;
        if self.to_copy == 0 { rows.flush() } else { Ok(()) }
    }

    fn send(&mut self, rows: &mut Rows) -> Result<()> {
        match std::mem::take(&mut self.pending) {
            0 => Ok(()),
            count => rows.take_cut(&self.records[..count], &self.cells[..count * self.header.columns.len()]),
        }
    }
}

fn too_wide(row: &Row, width: usize) -> (String, Option<String>) {
    let cause = format!("{} has {} cells, but the header has {width}", excerpt(row.bytes()), row.width());
    let hint = match memchr::memmem::find(row.bytes(), &[b'\\', row.dialect.separator]) {
        Some(_) => "if a backslash escapes the separator, give --quoting backslash",
        None => {
            "quote the cells that hold the separator; if the header or separator is not the one meant, \
             name a column with -f, or give -d or --no-header"
        }
    };
    (cause, Some(hint.into()))
}
