//! The seam between `input` and `extract`: chunks of text, and the rule for where one may end.

/// Bytes, of any value, that follow a chunk's text, so that whole vectors can be loaded at its end.
pub(crate) const CHUNK_PADDING: usize = 192;

/// Where a chunk may end: just after one of these bytes, or at the end of its file.
///
/// No key crosses a boundary, so each belongs to exactly one chunk.
#[derive(Clone, Debug)]
pub(crate) struct Boundary {
    /// The record terminator alone, or also the separators where lines are only cut into tokens.
    pub after: Vec<u8>,
}

/// A position in the input. Positions order as the input does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    /// Which source, from 0.
    pub source: usize,
    /// Bytes from the start of the source's text.
    pub offset: u64,
    /// The line, from 1, in a source that cannot be read again to find it.
    pub line: Option<u64>,
}

/// Text from one source: decompressed, decoded, and without its byte-order mark.
pub(crate) struct Chunk<'a> {
    /// The text and [`CHUNK_PADDING`] more bytes. Its reader may change any of them.
    pub padded: &'a mut [u8],
    /// Where the text starts.
    pub start: Position,
}

impl Chunk<'_> {
    pub fn text(&self) -> &[u8] {
        &self.padded[..self.padded.len() - CHUNK_PADDING]
    }

    /// The position of byte `index` of the text. It takes time in proportion to `index`.
    pub fn position(&self, index: usize) -> Position {
        let lines_before = || memchr::memchr_iter(b'\n', &self.padded[..index]).count() as u64;
        Position {
            offset: self.start.offset + index as u64,
            line: self.start.line.map(|line| line + lines_before()),
            ..self.start
        }
    }
}
