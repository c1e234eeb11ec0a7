//! A row whose cell ends are known, and the values of its cells.

use std::ops::Range;

use memchr::{memchr, memchr2};

use crate::batch::chunk::Dialect;
use crate::extract::line_rules::is_blank;

/// A row, with at least one cell.
pub(super) struct Row<'a> {
    pub text: &'a [u8],
    pub start: usize,
    /// The separator or line end after each cell.
    pub ends: &'a [u32],
    pub dialect: Dialect,
    /// It has no escape, and each quoted cell ends with its closing quote and holds no other.
    pub is_regular: bool,
    /// It may have a quote in the middle of a cell, or a line end within quotes.
    pub is_doubtful: bool,
}

/// Where the row after the line end at `end` starts.
#[inline(always)]
pub(super) fn next_start(text: &[u8], end: usize) -> usize {
    end + 1 + usize::from(text.get(end..end + 2) == Some(b"\r\n"))
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// Where it lies in the text, without its line end.
    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.start..self.ends[self.ends.len() - 1] as usize
    }

    pub fn bytes(&self) -> &'a [u8] {
        &self.text[self.range()]
    }

    /// Where the next row starts, or the text ends.
    #[inline(always)]
    pub fn next_start(&self) -> usize {
        next_start(self.text, self.range().end).min(self.text.len())
    }

    /// The index of `column`, which counts from 0, or from -1 for the last cell, if the row reaches it.
    #[inline(always)]
    pub fn index_of(&self, column: isize) -> Option<usize> {
        index_among(self.width(), column)
    }

    /// Where cell `index` lies in the text, quotes and all.
    #[inline(always)]
    pub fn cell(&self, index: usize) -> Range<usize> {
        let mut start = index.checked_sub(1).map_or(self.start, |before| self.ends[before] as usize + 1);
        while self.dialect.spaced && self.text.get(start) == Some(&b' ') {
            start += 1;
        }
        start..self.ends[index] as usize
    }

    /// Whether there are separators, and a space follows each one that has a cell after it.
    pub fn is_spaced(&self) -> bool {
        let mut filled = self.filled().filter(|&index| index > 0).peekable();
        filled.peek().is_some() && filled.all(|index| self.text[self.ends[index - 1] as usize + 1] == b' ')
    }

    /// Where the value of cell `index` lies in the text, unless it has to be put together.
    #[inline(always)]
    pub fn value_range(&self, index: usize) -> Option<Range<usize>> {
        let cell = self.cell(index);
        let quoted = usize::from(self.dialect.has_quotes() & (self.text.get(cell.start) == Some(&b'"')));
        let is_verbatim = || {
            let bytes = &self.text[cell.clone()];
            (quoted == 0 || memchr(b'"', &bytes[1..]) == Some(bytes.len() - 2))
                && !(self.dialect.has_escapes() && memchr(b'\\', bytes).is_some())
        };
        (self.is_regular || is_verbatim()).then(|| cell.start + quoted..cell.end - quoted)
    }

    /// Appends the value of cell `index`: without its quotes, and with its escapes undone.
    #[inline(always)]
    pub fn append_value(&self, index: usize, out: &mut Vec<u8>) {
        match self.is_regular.then(|| self.value_range(index)).flatten() {
            Some(range) => out.extend_from_slice(&self.text[range]),
            None => {
                let (quoted, tail) = self.parts(index);
                unescape(quoted, [b'"', escape(self.dialect)], out);
                match tail {
                    // This is no escape, but how a database writes a null.
                    _ if !self.dialect.has_escapes() || tail == b"\\N" => out.extend_from_slice(tail),
                    _ => unescape(tail, [b'\\'; 2], out),
                }
            }
        }
    }

    pub fn value(&self, index: usize) -> Vec<u8> {
        let mut value = Vec::new();
        self.append_value(index, &mut value);
        value
    }

    pub fn values(&self) -> impl Iterator<Item = Vec<u8>> {
        (0..self.width()).map(move |index| self.value(index))
    }

    /// What lies between the quotes of cell `index`, if it starts with one, and the rest of it.
    pub fn parts(&self, index: usize) -> (&'a [u8], &'a [u8]) {
        let cell = &self.text[self.cell(index)];
        let Some(inner) = cell.strip_prefix(b"\"").filter(|_| self.dialect.has_quotes()) else {
            return (&[], cell);
        };
        let mut at = 0;
        while let Some(index) = inner.get(at..).and_then(|rest| memchr2(b'"', escape(self.dialect), rest)) {
            at += index;
            if inner[at] == b'"' && inner.get(at + 1) != Some(&b'"') {
                return (&inner[..at], &inner[at + 1..]);
            }
            at += 2;
        }
        (inner, &[])
    }

    /// Whether cell `index` holds nothing but spaces and tabs.
    pub fn is_empty_at(&self, index: usize) -> bool {
        let (quoted, tail) = self.parts(index);
        is_blank(quoted) && is_blank(tail)
    }

    /// The indexes of the cells that are not empty.
    pub fn filled(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.width()).filter(move |&index| !self.is_empty_at(index))
    }

    pub fn is_blank(&self) -> bool {
        self.filled().next().is_none()
    }

    /// Whether it has data beyond `width` cells.
    #[inline(always)]
    pub fn overflows(&self, width: usize) -> bool {
        (width..self.width()).any(|index| !self.is_empty_at(index))
    }
}

#[inline(always)]
pub(super) fn index_among(width: usize, column: isize) -> Option<usize> {
    let index = if column < 0 { width.wrapping_add_signed(column) } else { column as usize };
    (index < width).then_some(index)
}

/// The byte that makes data of the next one within quotes, besides a quote.
fn escape(dialect: Dialect) -> u8 {
    if dialect.has_escapes() { b'\\' } else { b'"' }
}

/// Appends `text`, in which each of `escapes` stands with the next byte for one byte.
fn unescape(mut text: &[u8], escapes: [u8; 2], out: &mut Vec<u8>) {
    while let Some(at) = memchr2(escapes[0], escapes[1], text).filter(|at| at + 1 < text.len()) {
        out.extend_from_slice(&text[..at]);
        out.push(match text[at + 1] {
            b'0' => 0,
            b'b' => 0x08,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 0x0b,
            b'Z' => 0x1a,
            byte => byte,
        });
        text = &text[at + 2..];
    }
    out.extend_from_slice(text);
}
