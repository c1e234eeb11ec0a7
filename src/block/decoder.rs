//! Blocks to keys. No content, however wrong, makes this panic or take more memory.

use std::io::Read;

use super::{Compression, Content, Frame, Origin, TEXT_BLOCK, numbers, texts};
use crate::error::Result;
use crate::key::{Batch, BatchSink, Gather, KEY_PADDING, Keys, MAX_BATCH, Span};

/// Some of a block's keys.
#[derive(Clone, Copy)]
pub(crate) enum Decoded<'a> {
    /// Numbers that each count once.
    Singles(&'a [u32]),
    Batch(Batch<'a>),
}

impl Decoded<'_> {
    /// Calls `then` with these keys as a batch. `numbers` is scratch space.
    pub fn as_batch<T>(self, numbers: &mut Vec<i64>, then: impl FnOnce(Batch) -> T) -> T {
        match self {
            Decoded::Batch(batch) => then(batch),
            Decoded::Singles(singles) => {
                numbers.clear();
                numbers.extend(singles.iter().map(|&single| i64::from(single)));
                then(Batch { keys: Keys::Numbers(numbers), weights: None })
            }
        }
    }
}

/// Reads blocks, in buffers that it reuses.
#[derive(Default)]
pub(crate) struct Decoder {
    frame: Frame,
    singles: Vec<u32>,
    keys: Vec<i64>,
    counts: Vec<u64>,
    plain: Vec<u8>,
    whole_keys: Vec<u8>,
    texts: Gather,
    zstd: zstd::bulk::Decompressor<'static>,
}

impl Decoder {
    /// Gives `sink` the keys of the next block of `from`, and returns the bytes that it took, or
    /// `None` at the end.
    pub fn next(
        &mut self,
        from: &mut dyn Read,
        origin: &Origin,
        sink: &mut dyn FnMut(Decoded) -> Result<()>,
    ) -> Result<Option<usize>> {
        let mut frame = std::mem::take(&mut self.frame);
        let found = frame.read(from, origin)?;
        if found {
            self.decode(&frame, origin, sink)?;
        }
        self.frame = frame;
        Ok(found.then(|| self.frame.len()))
    }

    /// Gives `sink` the keys of all the blocks of `from`, in order.
    pub fn batches(&mut self, from: &mut dyn Read, origin: &Origin, sink: &mut BatchSink) -> Result<()> {
        let mut numbers = Vec::new();
        while self.next(from, origin, &mut |keys| keys.as_batch(&mut numbers, &mut *sink))?.is_some() {}
        Ok(())
    }

    /// Gives `sink` the keys of `frame`, in order.
    pub fn decode(
        &mut self,
        frame: &Frame,
        origin: &Origin,
        sink: &mut dyn FnMut(Decoded) -> Result<()>,
    ) -> Result<()> {
        const SINGLES: u8 = Content::Singles as u8;
        const NUMBERS: u8 = Content::Numbers as u8;
        const TEXTS: u8 = Content::Texts as u8;
        const PREFIXED: u8 = Content::Prefixed as u8;
        const PLAIN: u8 = Compression::None as u8;
        const LZ4: u8 = Compression::Lz4 as u8;
        const ZSTD: u8 = Compression::Zstd as u8;

        let malformed = || origin.damaged("a block does not hold what its header says");
        let (payload, rows) = (&frame.padded[..frame.stored_len()], frame.rows());
        let (bytes, len) = match (frame.header[16], frame.header[17]) {
            (SINGLES, PLAIN) if rows <= MAX_BATCH => {
                self.singles.resize(rows, 0);
                numbers::read_singles(payload, &mut self.singles).ok_or_else(malformed)?;
                return sink(Decoded::Singles(&self.singles));
            }
            (NUMBERS, PLAIN) if rows <= MAX_BATCH => {
                self.keys.resize(rows, 0);
                self.counts.resize(rows, 0);
                numbers::read_numbers(payload, &mut self.keys, &mut self.counts).ok_or_else(malformed)?;
                return sink(Decoded::Batch(Batch {
                    keys: Keys::Numbers(&self.keys),
                    weights: Some(&self.counts),
                }));
            }
            (TEXTS | PREFIXED, PLAIN) => (&frame.padded, Some(payload.len())),
            (TEXTS | PREFIXED, compression @ (LZ4 | ZSTD)) => {
                self.plain.resize(TEXT_BLOCK + KEY_PADDING, 0);
                let out = &mut self.plain[..TEXT_BLOCK];
                let len = match compression {
                    LZ4 => lz4_flex::block::decompress_into(payload, out).ok(),
                    _ => self.zstd.decompress_to_buffer(payload, out).ok(),
                };
                (&self.plain, len)
            }
            _ => return Err(malformed()),
        };
        let len = len.ok_or_else(malformed)?;
        let (mut rest, mut gather) = (&bytes[..len], std::mem::take(&mut self.texts));
        let sink = &mut |batch: Batch| sink(Decoded::Batch(batch));
        let plain_len = if frame.header[16] == PREFIXED {
            self.whole_keys.resize(TEXT_BLOCK + 2 * KEY_PADDING, 0);
            let (keys, mut key) = (&mut self.whole_keys, Span::default());
            for _ in 0..rows {
                let count;
                (key, count) =
                    texts::take_prefixed_row(&mut rest, (bytes, len), keys, key).ok_or_else(malformed)?;
                gather.push_text(keys, key, count, sink)?;
            }
            gather.flush(keys, sink)?;
            key.end as usize
        } else {
            for _ in 0..rows {
                let (key, count) = texts::take_row(&mut rest, len).ok_or_else(malformed)?;
                gather.push_text(bytes, key, count, sink)?;
            }
            gather.flush(bytes, sink)?;
            len
        };
        self.texts = gather;
        if rest.is_empty() && plain_len == frame.plain_len() { Ok(()) } else { Err(malformed()) }
    }
}
