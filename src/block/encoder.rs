//! Keys to blocks.

use std::io::{self, Write};

use fearless_simd::{Simd, dispatch};

use super::texts::{self, ROW_OVERHEAD};
use super::{Compression, Content, HEADER, TEXT_BLOCK, numbers, scratch, varint, write_header};
use crate::batch::{KEY_PADDING, MAX_BATCH, NumberRow, Rows, Span, TextRow};
use crate::error::{Error, Result};
use crate::sys::simd::{self, prefetch_bytes};

/// A lone row of fewer bytes than this is left as it is.
const LEAST_TO_COMPRESS: usize = 256;
/// LZ4 is at its slowest where it gains least, as on hashes. So if it saves less than one part in so many of
/// a block that is long enough to judge by, the next few blocks are left plain.
const LEAST_GAIN_PART: usize = 8;
const LEAST_TO_JUDGE: usize = TEXT_BLOCK / 8;
const SKIPS_AFTER_LITTLE_GAIN: u8 = 15;
/// Rows are prefetched this many before they are front-coded.
const AHEAD: usize = 32;

/// An encoded block. It comes in two parts, so that a payload that needs no change is not copied.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub parts: [&'a [u8]; 2],
    pub rows: usize,
}

impl Block<'_> {
    pub fn len(&self) -> usize {
        self.parts[0].len() + self.parts[1].len()
    }

    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        self.parts.iter().try_for_each(|part| out.write_all(part))
    }
}

/// Makes blocks, in buffers that it reuses.
#[derive(Default)]
pub(crate) struct Encoder {
    head: Vec<u8>,
    /// A header and a compressed payload.
    compressed: Vec<u8>,
    text_rows: Vec<u8>,
    /// The blocks still to be left plain before LZ4 is tried again.
    lz4_skips: u8,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Encoder {
    /// A block of at most [`MAX_BATCH`] numbers that each count once.
    pub fn singles(&mut self, ascending: &[u32]) -> Block<'_> {
        numbers::write_singles(self.start(), ascending);
        self.finish(&[], ascending.len(), Content::Singles)
    }

    /// The same for numbers that ascend but for their `low_bits`.
    pub fn grouped(&mut self, singles: &[u32], low_bits: u32) -> Block<'_> {
        numbers::write_grouped(self.start(), singles, low_bits as u8);
        self.finish(&[], singles.len(), Content::Grouped)
    }

    /// A block of at most [`MAX_BATCH`] rows. It is small where keys ascend.
    pub fn numbers(&mut self, rows: &[NumberRow]) -> Block<'_> {
        numbers::write_numbers(self.start(), rows);
        self.finish(&[], rows.len(), Content::Numbers)
    }

    /// A block of one text of any length.
    pub fn text<'a>(&'a mut self, key: &'a [u8], count: u64) -> Block<'a> {
        let mut prefix = [0; ROW_OVERHEAD];
        let len = texts::write_prefix(&mut prefix, key.len(), count);
        self.start().extend_from_slice(&prefix[..len]);
        self.finish(key, 1, Content::Texts)
    }

    /// A block of at most [`TEXT_BLOCK`] bytes that [`texts::write_row`] wrote.
    pub fn texts<'a>(
        &'a mut self,
        plain: &'a [u8],
        rows: usize,
        compression: Compression,
    ) -> Result<Block<'a>> {
        self.compressed_block(plain, (plain.len(), rows), (Content::Texts, compression))
    }

    /// Gives `sink` one front-coded block of `rows` that are mostly in order. As plain rows, and with one more byte
    /// for each, they must fit in a [`TEXT_BLOCK`].
    pub fn sorted_texts(
        &mut self,
        bytes: &[u8],
        rows: &[TextRow],
        compression: Compression,
        sink: &mut dyn FnMut(Block) -> Result<()>,
    ) -> Result<()> {
        let mut plain = std::mem::take(&mut self.text_rows);
        let keys_len: usize = rows.iter().map(|row| row.key.len()).sum();
        let room = room_for_rows(&mut plain, keys_len + rows.len() * (varint::LONGEST + ROW_OVERHEAD));
        let len = dispatch!(simd::level(), simd => write_prefixed_rows(simd, room, bytes, rows));
        let tags = (Content::Prefixed, compression);
        sink(self.compressed_block(&plain[..len], (keys_len, rows.len()), tags)?)?;
        self.text_rows = plain;
        Ok(())
    }

    /// A block of `plain`, compressed if that makes it shorter.
    fn compressed_block<'a>(
        &'a mut self,
        plain: &'a [u8],
        (plain_len, rows): (usize, usize),
        (content, compression): (Content, Compression),
    ) -> Result<Block<'a>> {
        if compression == Compression::Lz4 && self.lz4_skips > 0 {
            self.lz4_skips -= 1;
        } else if compression != Compression::None {
            let len = self.compress(plain, compression).map_err(Error::io("compress a block"))?;
            let gains_little =
                plain.len() > LEAST_TO_JUDGE && len > plain.len() - plain.len() / LEAST_GAIN_PART;
            self.lz4_skips = if gains_little { SKIPS_AFTER_LITTLE_GAIN } else { 0 };
            if len < plain.len() {
                write_header(
                    &mut self.compressed[..HEADER + len],
                    &[],
                    plain_len,
                    rows,
                    (content, compression),
                );
                return Ok(Block { parts: [&self.compressed[..HEADER + len], &[]], rows });
            }
        }
        write_header(self.start(), plain, plain_len, rows, (content, Compression::None));
        Ok(Block { parts: [&self.head, plain], rows })
    }

    /// Gives `sink` any number of rows, in order, in as few blocks as hold them.
    pub fn rows(
        &mut self,
        rows: Rows,
        compression: Compression,
        sink: &mut dyn FnMut(Block) -> Result<()>,
    ) -> Result<()> {
        let (bytes, mut rows) = match rows {
            Rows::Numbers(rows) => {
                return rows.chunks(MAX_BATCH).try_for_each(|rows| sink(self.numbers(rows)));
            }
            Rows::Texts { bytes, rows } => (bytes, rows),
        };
        let mut plain = std::mem::take(&mut self.text_rows);
        let plain_len = rows.iter().map(|row| ROW_OVERHEAD + row.key.len()).sum();
        while let [first, ..] = rows {
            let (len, written) = write_rows(room_for_rows(&mut plain, plain_len), bytes, rows);
            match written {
                0 if compression != Compression::None => self.pieces(first.key.of(bytes), first.count, sink),
                0 | 1 if len < LEAST_TO_COMPRESS => sink(self.text(first.key.of(bytes), first.count)),
                _ => sink(self.texts(&plain[..len], written, compression)?),
            }?;
            rows = &rows[written.max(1)..];
        }
        self.text_rows = plain;
        Ok(())
    }

    /// Gives `sink` one long row in pieces, so that compressing it takes no more memory than any block does.
    fn pieces(&mut self, key: &[u8], count: u64, sink: &mut dyn FnMut(Block) -> Result<()>) -> Result<()> {
        let mut prefix = [0; ROW_OVERHEAD];
        let prefix_len = texts::write_prefix(&mut prefix, key.len(), count);
        for (index, piece) in [&prefix[..prefix_len]].into_iter().chain(key.chunks(TEXT_BLOCK)).enumerate() {
            let sizes = (prefix_len + key.len(), usize::from(index == 0));
            sink(self.compressed_block(piece, sizes, (Content::Piece, Compression::Lz4))?)?;
        }
        Ok(())
    }

    fn compress(&mut self, plain: &[u8], compression: Compression) -> io::Result<usize> {
        let room = |len| {
            HEADER + lz4_flex::block::get_maximum_output_size(len).max(zstd::zstd_safe::compress_bound(len))
        };
        let out = &mut scratch(&mut self.compressed, room(plain.len()), room(TEXT_BLOCK))[HEADER..];
        if compression == Compression::Lz4 {
            return lz4_flex::block::compress_into(plain, out).map_err(io::Error::other);
        }
        let zstd = match &mut self.zstd {
            Some(zstd) => zstd,
            none => none.insert(zstd::bulk::Compressor::new(1)?),
        };
        zstd.compress_to_buffer(plain, out)
    }

    fn start(&mut self) -> &mut Vec<u8> {
        self.head.clear();
        self.head.resize(HEADER, 0);
        &mut self.head
    }

    fn finish<'a>(&'a mut self, tail: &'a [u8], rows: usize, content: Content) -> Block<'a> {
        let plain_len = self.head.len() - HEADER + tail.len();
        write_header(&mut self.head, tail, plain_len, rows, (content, Compression::None));
        Block { parts: [&self.head, tail], rows }
    }
}

/// Room in `plain` for a block of rows that take up to `len` bytes.
fn room_for_rows(plain: &mut Vec<u8>, len: usize) -> &mut [u8] {
    scratch(plain, len + KEY_PADDING, TEXT_BLOCK + KEY_PADDING)
}

/// Writes all of `rows`, and returns the bytes written.
#[inline(always)]
fn write_prefixed_rows<S: Simd>(simd: S, plain: &mut [u8], bytes: &[u8], rows: &[TextRow]) -> usize {
    let (mut len, mut before) = (0, Span::default());
    for (index, row) in rows.iter().enumerate() {
        // Sorted rows point all over their buffer, and the copy of a key's end reads on into its padding.
        if let Some(TextRow { key: later, .. }) = rows.get(index + AHEAD) {
            prefetch_bytes(bytes.as_ptr().wrapping_add(later.start as usize), later.len() + KEY_PADDING - 8);
        }
        len += texts::write_prefixed_row(simd, &mut plain[len..], bytes, (before, row.key), row.count);
        before = row.key;
    }
    len
}

/// Writes as many of `rows` as one block holds. Returns the bytes and the rows written.
fn write_rows(plain: &mut [u8], bytes: &[u8], rows: &[TextRow]) -> (usize, usize) {
    let mut len = 0;
    for (written, row) in rows.iter().enumerate() {
        if len + ROW_OVERHEAD + row.key.len() > TEXT_BLOCK {
            return (len, written);
        }
        len += texts::write_row(&mut plain[len..], bytes, row.key, row.count);
    }
    (len, rows.len())
}
