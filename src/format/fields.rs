//! Records to fields, at runs of blanks or at a delimiter.
//!
//! No record is cut up in full: a field is found by counting bits in masks, and then selecting one.

use std::hint::select_unpredictable;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use memchr::memmem;

use super::lines::Lines;
use super::spellings::{Delimited, undecided_slots};
use super::{Format, Syntax};
use crate::batch::chunk::{Boundary, Chunk};
use crate::batch::{MAX_BATCH, Span};
use crate::error::{Error, Result, excerpt};
use crate::extract::Extractor;
use crate::extract::field::type_hint;
use crate::extract::rows::{MISSING, Rows};
use crate::extract::scan::{BLOCK, FLATTEN_ROOM, blanks, equal, find, flatten, load, low_bits, nth_bit};
use crate::extract::stage::span;
use crate::options::Layout;

/// Where in a record a field is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    /// Number so many, from 0.
    FromStart(usize),
    /// Number so many before the last.
    FromEnd(usize),
    /// Wherever its format has that name.
    Named,
}

impl Field {
    pub fn parse(name: &str) -> Result<Field> {
        match name.parse::<i32>() {
            Ok(0) => Err(Error::Usage(
                "fields are numbered from 1, and -1 is the last; without -f the key is the whole record"
                    .into(),
            )),
            Ok(number @ 1..) => Ok(Field::FromStart(number as usize - 1)),
            Ok(number) => Ok(Field::FromEnd(number.unsigned_abs() as usize - 1)),
            Err(_) => Ok(Field::Named),
        }
    }
}

/// Lines whose fields have numbers.
pub(super) struct Numbered {
    fields: Vec<Field>,
}

impl Numbered {
    pub fn new(names: &[String]) -> Result<Self> {
        let parse = |name: &String| match Field::parse(name.trim())? {
            Field::Named => {
                let hint = type_hint(name)
                    .unwrap_or("for named fields add --log, --log-format, --logfmt, --csv or --json".into());
                let typed = excerpt(name.trim().as_bytes());
                Err(Error::Usage(format!(
                    "the field {typed} is not a number, or a range such as 2-4; {hint}"
                )))
            }
            field => Ok(field),
        };
        Ok(Numbered { fields: names.iter().map(parse).collect::<Result<_>>()? })
    }
}

impl Format for Numbered {
    fn boundary(&self, extractor: &Extractor) -> Boundary {
        let (terminator, surveyed) = (extractor.lines.terminator, undecided_slots(extractor));
        match extractor.spec.layout {
            Layout::Delimited(delimiter) if !surveyed.is_empty() => {
                let rule = Delimited { delimiter, terminator, fields: self.fields.clone(), surveyed };
                Boundary::with_header(terminator, Arc::new(rule))
            }
            _ => Boundary::after([terminator]),
        }
    }

    fn syntax<'f>(&'f self, extractor: &'f Extractor) -> Box<dyn Syntax + 'f> {
        let lines = Lines::new(extractor.level, extractor.lines);
        Box::new(Reader { extractor, fields: &self.fields, lines, cells: Vec::new() })
    }
}

struct Reader<'f> {
    extractor: &'f Extractor,
    fields: &'f [Field],
    lines: Lines,
    cells: Vec<Span>,
}

impl Syntax for Reader<'_> {
    fn parse(&mut self, chunk: &Chunk, rows: &mut Rows) -> Result<()> {
        let Reader { extractor, fields, lines, cells } = self;
        lines.for_each_batch(chunk, |records| {
            rows.filter(records);
            records.chunks(MAX_BATCH / fields.len().max(1)).try_for_each(|records| {
                cut(extractor.level, extractor.spec.layout, fields, rows.text, records, cells);
                rows.take_cut(records, cells)
            })
        })
    }
}

/// Sets `cells` to a row for each record, with a cell for each of `fields`.
pub(super) fn cut(
    level: Level,
    layout: Layout,
    fields: &[Field],
    bytes: &[u8],
    records: &[Span],
    cells: &mut Vec<Span>,
) {
    cells.resize(records.len() * fields.len(), MISSING);
    match layout {
        _ if fields.is_empty() => {}
        Layout::Delimited(delimiter)
            if delimiter.is_ascii()
                && fields == [Field::FromStart(0), Field::FromStart(1)]
                && dispatch!(level, simd => AtByte(simd, delimiter as u8).cut_pairs(bytes, records, cells)) =>
            {}
        Layout::Delimited(delimiter) if delimiter.is_ascii() => {
            dispatch!(level, simd => cut_by(&AtByte(simd, delimiter as u8), fields, bytes, records, cells));
        }
        Layout::Delimited(delimiter) => {
            cut_by(&AtText(memmem::Finder::new(&delimiter.to_string())), fields, bytes, records, cells);
        }
        _ => dispatch!(level, simd => cut_by(&AtBlanks(simd), fields, bytes, records, cells)),
    }
}

/// A way to number the fields of a record.
pub(super) trait Cutter {
    fn count(&self, bytes: &[u8], record: Span) -> usize;

    /// Field number `index`, from 0.
    fn nth(&self, bytes: &[u8], record: Span, index: usize) -> Option<Span>;

    /// Field number `back` before the last.
    #[inline(always)]
    fn nth_back(&self, bytes: &[u8], record: Span, back: usize) -> Option<Span> {
        self.nth(bytes, record, self.count(bytes, record).checked_sub(back + 1)?)
    }
}

/// Fills the cells of the numbered fields.
#[inline(always)]
pub(super) fn cut_by(
    cutter: &impl Cutter,
    fields: &[Field],
    bytes: &[u8],
    records: &[Span],
    cells: &mut [Span],
) {
    for (slot, field) in fields.iter().enumerate() {
        let rows = cells.chunks_exact_mut(fields.len()).zip(records);
        match *field {
            Field::FromStart(index) => {
                for (row, &record) in rows {
                    row[slot] = cutter.nth(bytes, record, index).unwrap_or(MISSING);
                }
            }
            Field::FromEnd(back) => {
                for (row, &record) in rows {
                    row[slot] = cutter.nth_back(bytes, record, back).unwrap_or(MISSING);
                }
            }
            Field::Named => {}
        }
    }
}

/// The first `byte` in `from..end`, or `end`.
#[inline(always)]
pub(super) fn find_byte<S: Simd>(simd: S, bytes: &[u8], from: usize, end: usize, byte: u8) -> usize {
    find(
        simd,
        bytes,
        from,
        end,
        #[inline(always)]
        |block| equal(block, byte),
    )
}

/// The position of mark number `rank` in a record, or else how many marks it has.
#[inline(always)]
fn nth_mark<S: Simd>(
    simd: S,
    record: Span,
    rank: usize,
    mut marks_at: impl FnMut(usize) -> u64,
) -> Result<usize, usize> {
    let (mut at, end, mut passed) = (record.start as usize, record.end as usize, 0);
    while at < end {
        let marks = marks_at(at) & low_bits(end - at);
        let count = marks.count_ones() as usize;
        if passed + count > rank {
            let bit = if rank == 0 {
                marks.trailing_zeros() as usize
            } else {
                nth_bit(simd, marks, (rank - passed) as u32)
            };
            return Ok(at + bit);
        }
        passed += count;
        at += BLOCK;
    }
    Err(passed)
}

struct AtBlanks<S>(S);

impl<S: Simd> AtBlanks<S> {
    /// So many fields usually end within two blocks.
    const NEARBY: usize = 10;

    /// Field number `index`, if it ends within the record's first two blocks, or the first field within one.
    /// No branch depends on which block it is in.
    #[inline(always)]
    fn nth_nearby(&self, bytes: &[u8], record: Span, index: usize) -> Option<Span> {
        let (simd, at) = (self.0, record.start as usize);
        let front = blanks(load(simd, bytes, at));
        let (start, end) = if index == 0 {
            (0, Some(front.trailing_zeros() as usize).filter(|&end| end < BLOCK)?)
        } else {
            let all = u128::from(blanks(load(simd, bytes, at + BLOCK))) << BLOCK | u128::from(front);
            let starts = !all & (all << 1 | 1);
            let in_front = (starts as u64).count_ones() as usize;
            let (base, marks, rank) = select_unpredictable(
                index < in_front,
                (0, starts as u64, index),
                (BLOCK, (starts >> BLOCK) as u64, index.wrapping_sub(in_front)),
            );
            if rank >= marks.count_ones() as usize {
                return None;
            }
            let start = base + nth_bit(simd, marks, rank as u32);
            (start, Some(start + (all >> start).trailing_zeros() as usize).filter(|&end| end < 2 * BLOCK)?)
        };
        let end = end.min(record.len());
        (start < end).then(|| span(at + start, at + end))
    }

    #[inline(always)]
    fn nth_start(&self, bytes: &[u8], record: Span, rank: usize) -> Result<usize, usize> {
        let mut open = 0;
        nth_mark(
            self.0,
            record,
            rank,
            #[inline(always)]
            |at| {
                let inside = !blanks(load(self.0, bytes, at));
                inside & !(inside << 1 | std::mem::replace(&mut open, inside >> (BLOCK - 1)))
            },
        )
    }
}

impl<S: Simd> Cutter for AtBlanks<S> {
    #[inline(always)]
    fn count(&self, bytes: &[u8], record: Span) -> usize {
        self.nth_start(bytes, record, usize::MAX).err().unwrap_or_default()
    }

    #[inline(always)]
    fn nth(&self, bytes: &[u8], record: Span, index: usize) -> Option<Span> {
        if index < Self::NEARBY
            && let Some(field) = self.nth_nearby(bytes, record, index)
        {
            return Some(field);
        }
        let start = self.nth_start(bytes, record, index).ok()?;
        Some(span(
            start,
            find(
                self.0,
                bytes,
                start,
                record.end as usize,
                #[inline(always)]
                |block| blanks(block),
            ),
        ))
    }
}

/// Records of two fields that are scanned together. The effort is lost if one is irregular.
const PAIRS_AT_ONCE: usize = 256;

struct AtByte<S>(S, u8);

impl<S: Simd> AtByte<S> {
    /// Cuts records that have two fields each, such as a key and its value, with one scan of them all.
    /// Returns false if any has more or fewer.
    #[inline(always)]
    fn cut_pairs(&self, bytes: &[u8], records: &[Span], cells: &mut [Span]) -> bool {
        let mut delimiters = [0; PAIRS_AT_ONCE + FLATTEN_ROOM];
        for (records, cells) in records.chunks(PAIRS_AT_ONCE).zip(cells.chunks_mut(2 * PAIRS_AT_ONCE)) {
            let (mut at, end, mut count) =
                (records[0].start as usize, records[records.len() - 1].end as usize, 0);
            while at < end && count <= records.len() {
                let marks = equal(load(self.0, bytes, at), self.1) & low_bits(end - at);
                count += flatten(self.0, marks, at, &mut delimiters[count..]);
                at += BLOCK;
            }
            let mut are_pairs = count == records.len();
            for ((row, &Span { start, end }), &at) in
                cells.as_chunks_mut().0.iter_mut().zip(records).zip(&delimiters)
            {
                are_pairs &= (start <= at) & (at < end);
                *row = [Span { start, end: at }, Span { start: at + 1, end }];
            }
            if !are_pairs {
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn nth_delimiter(&self, bytes: &[u8], record: Span, rank: usize) -> Result<usize, usize> {
        nth_mark(
            self.0,
            record,
            rank,
            #[inline(always)]
            |at| equal(load(self.0, bytes, at), self.1),
        )
    }
}

impl<S: Simd> Cutter for AtByte<S> {
    #[inline(always)]
    fn count(&self, bytes: &[u8], record: Span) -> usize {
        self.nth_delimiter(bytes, record, usize::MAX).err().unwrap_or_default() + 1
    }

    #[inline(always)]
    fn nth(&self, bytes: &[u8], record: Span, index: usize) -> Option<Span> {
        let start = match index {
            0 => record.start as usize,
            _ => self.nth_delimiter(bytes, record, index - 1).ok()? + 1,
        };
        Some(span(start, find_byte(self.0, bytes, start, record.end as usize, self.1)))
    }
}

/// A delimiter of several bytes.
struct AtText<'a>(memmem::Finder<'a>);

impl Cutter for AtText<'_> {
    fn count(&self, bytes: &[u8], record: Span) -> usize {
        self.0.find_iter(record.of(bytes)).count() + 1
    }

    fn nth(&self, bytes: &[u8], record: Span, index: usize) -> Option<Span> {
        let mut delimiters = self.0.find_iter(record.of(bytes));
        let start = if index == 0 { 0 } else { delimiters.nth(index - 1)? + self.0.needle().len() };
        let end = delimiters.next().unwrap_or(record.len());
        Some(span(record.start as usize + start, record.start as usize + end))
    }
}
