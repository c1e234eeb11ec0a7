//! Rows of several pieces to one key of several columns.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};

use super::convert::Converter;
use super::stage::{COPY_LIMIT, Output, Pieces, Stage, span};
use crate::batch::columns::{self, ESCAPE, SEPARATOR};
use crate::batch::{KEY_PADDING, Keys, Span, ValueType};
use crate::error::{Result, excerpt};

/// Columns are copied this many bytes at a time.
const STEP: usize = 32;
/// Rows are joined up to this many at a time.
const RUN: usize = 128;

/// Reads each column of a batch, and then joins them row by row.
pub(super) struct Columns<'e> {
    level: Level,
    /// Under `--each`, a first column that is the same in every key.
    constant: Option<u8>,
    converters: Vec<Converter<'e>>,
    /// Whether each row has a value that is not of its type.
    is_dropped: Vec<bool>,
    keys: Joined,
}

/// One column of a batch.
#[derive(Clone, Copy)]
struct Part<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
    /// All ones if its bytes are not yet escaped.
    unescaped: u64,
}

#[derive(Default)]
struct Joined {
    /// What follows the last key is room.
    bytes: Vec<u8>,
    spans: Vec<Span>,
    weights: Vec<u64>,
}

impl<'e> Columns<'e> {
    pub fn new(level: Level, constant: Option<u8>, converters: Vec<Converter<'e>>) -> Self {
        Columns { level, constant, converters, is_dropped: Vec::new(), keys: Joined::default() }
    }
}

impl Stage for Columns<'_> {
    fn take(&mut self, pieces: Pieces, out: &mut Output) -> Result<()> {
        let (Pieces { bytes, spans: cells, .. }, width) = (pieces, self.converters.len());
        if cells.is_empty() {
            return Ok(());
        }
        self.is_dropped.clear();
        self.is_dropped.resize(cells.len() / width, false);
        for (index, converter) in self.converters.iter_mut().enumerate() {
            converter.read(bytes, &cells[index..], width, &mut out.notes);
            converter.encode();
            for row in converter.unreadable() {
                if !std::mem::replace(&mut self.is_dropped[row], true) {
                    let cell = cells[row * width + index];
                    converter.note_unreadable(cell.start, cell.of(bytes), &mut out.notes);
                }
            }
        }
        let parts = self.converters.iter().map(|converter| {
            let (bytes, spans) = converter.texts(bytes);
            Part {
                bytes,
                spans,
                unescaped: if converter.field_type.held_as() == ValueType::Text { u64::MAX } else { 0 },
            }
        });
        let (parts, keys) = (parts.collect::<Vec<_>>(), &mut self.keys);
        let (mut row, rows) = (0, self.is_dropped.len());
        while row < rows {
            let run = row..row + self.is_dropped[row..].iter().take_while(|&&is_dropped| !is_dropped).count();
            while row < run.end {
                let first = row;
                // Two columns are the commonest, and get a loop of their own.
                row = match (&parts[..], self.constant) {
                    (&[a, b], None) => {
                        dispatch!(self.level, simd => keys.join_plainly(simd, None, &[a, b], row..run.end, out.max_key))
                    }
                    (parts, constant) => {
                        dispatch!(self.level, simd => keys.join_plainly(simd, constant, parts, row..run.end, out.max_key))
                    }
                };
                if row == first {
                    let key = keys.join_with_escapes(self.constant, &parts, row, out.max_key);
                    row += 1;
                    if key.len() > out.max_key {
                        out.refuse_long_key(cells[first * width].start, key.of(&keys.bytes));
                        continue;
                    }
                    keys.spans.push(key);
                }
                keys.weights.extend_from_slice(pieces.weights.map_or(&[], |weights| &weights[first..row]));
                if keys.end() >= COPY_LIMIT {
                    keys.flush(out)?;
                }
            }
            row += 1;
        }
        keys.flush(out)
    }
}

/// Copies the first [`STEP`] bytes from the start of `cell` on, and returns a bit for each of its own that needs an escape.
#[inline(always)]
fn copy_block<S: Simd>(simd: S, bytes: &[u8], cell: Span, room: &mut [u8]) -> u64 {
    let block = u8x32::load_array_ref(simd, cell.head(bytes));
    room[..STEP].copy_from_slice(block.as_array());
    block.simd_le(ESCAPE).to_bitmask() & ((1 << cell.len().min(STEP)) - 1)
}

/// Writes the key of `row` from `end` on, and returns where it ends, unless it needs an escape or more room.
#[inline(always)]
fn join_row<S: Simd>(
    simd: S,
    constant: Option<u8>,
    parts: &[Part],
    row: usize,
    room: &mut [u8],
    mut end: usize,
) -> Option<usize> {
    let mut special = 0;
    if let Some(constant) = constant {
        room.get_mut(end..end + 2)?.copy_from_slice(&[constant, SEPARATOR]);
        end += 2;
    }
    for part in parts {
        let cell = part.spans[row];
        let room = room.get_mut(end..end + cell.len() + KEY_PADDING)?;
        let mut found = copy_block(simd, part.bytes, cell, room);
        if cell.len() > STEP {
            crate::sys::rarely();
            for at in (STEP..cell.len()).step_by(STEP) {
                found |= copy_block(simd, part.bytes, cell.after(at), &mut room[at..]);
            }
        }
        special |= found & part.unescaped;
        room[cell.len()] = SEPARATOR;
        end += cell.len() + 1;
    }
    (special == 0).then_some(end - 1)
}

impl Joined {
    /// Room for a full batch, and for a long key after it.
    const ROOM: usize = 2 * COPY_LIMIT;

    fn end(&self) -> usize {
        self.spans.last().map_or(0, |last| last.end as usize)
    }

    /// Appends the keys of `rows` with whole vectors, until the batch is full or one needs an escape or more room.
    /// Returns the first row that is left.
    #[inline(always)]
    fn join_plainly<S: Simd>(
        &mut self,
        simd: S,
        constant: Option<u8>,
        parts: &[Part],
        rows: Range<usize>,
        max_key: usize,
    ) -> usize {
        let (mut end, before) = (self.end(), self.spans.len());
        self.spans.resize(before + rows.len().min(RUN), Span::default());
        let (room, mut joined) = (&mut self.bytes[..], 0);
        for (key, row) in self.spans[before..].iter_mut().zip(rows.clone()) {
            match join_row(simd, constant, parts, row, room, end) {
                Some(after) if end < COPY_LIMIT && after - end <= max_key => {
                    (*key, end) = (span(end, after), after)
                }
                _ => break,
            }
            joined += 1;
        }
        self.spans.truncate(before + joined);
        rows.start + joined
    }

    /// Writes any key after the others, but no more columns of it than show that it is over `max_key`.
    #[cold]
    fn join_with_escapes(
        &mut self,
        constant: Option<u8>,
        parts: &[Part],
        row: usize,
        max_key: usize,
    ) -> Span {
        let start = self.end();
        let mut key: Vec<u8> = constant.into_iter().flat_map(|constant| [constant, SEPARATOR]).collect();
        for part in parts {
            let text = part.spans[row].of(part.bytes);
            match part.unescaped {
                _ if key.len().saturating_sub(1) > max_key => break,
                0 => key.extend_from_slice(text),
                _ => columns::push_escaped(&mut key, &text[..text.len().min(max_key.saturating_add(1))]),
            }
            key.push(SEPARATOR);
        }
        key.truncate((key.len() - 1).min(max_key.saturating_add(1)));
        let end = start + key.len();
        let needed = Self::ROOM.max(end + KEY_PADDING).max(self.bytes.len());
        self.bytes.reserve_exact(needed - self.bytes.len());
        self.bytes.resize(needed, 0);
        self.bytes[start..end].copy_from_slice(&key);
        span(start, end)
    }

    fn flush(&mut self, out: &mut Output) -> Result<()> {
        let Pieces { bytes, spans, weights } = Pieces::new(&self.bytes, &self.spans, &self.weights);
        let sent = out.send(Keys::Texts { bytes, spans }, weights);
        // Under `--each` there are many of these, and only one at a time may hold a long key.
        self.bytes.truncate(Self::ROOM);
        self.bytes.shrink_to(Self::ROOM);
        self.spans.clear();
        self.weights.clear();
        sent
    }
}

/// Keys of `--each` as a user types them: the name of a field, and a value that goes down its chain.
pub(super) struct NamedFields<'e>(Vec<(&'e str, Box<dyn Stage + 'e>)>);

impl<'e> NamedFields<'e> {
    pub fn new(chains: Vec<(&'e str, Box<dyn Stage + 'e>)>) -> Self {
        NamedFields(chains)
    }
}

impl Stage for NamedFields<'_> {
    fn take(&mut self, pieces: Pieces, out: &mut Output) -> Result<()> {
        for (row, &[name, value]) in pieces.spans.as_chunks().0.iter().enumerate() {
            let (typed, weights) = (name.of(pieces.bytes), pieces.weights.map(|weights| &weights[row..=row]));
            match self.0.iter_mut().find(|(known, _)| known.as_bytes() == typed) {
                Some((_, chain)) => chain.take(Pieces { spans: &[value], weights, ..pieces }, out)?,
                None => out
                    .notes
                    .skip(name.start, || (format!("{} is not a field of --each", excerpt(typed)), None)),
            }
        }
        Ok(())
    }
}
