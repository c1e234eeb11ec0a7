//! Texts that are built in place, and passed on a batch at a time.

use super::{Batch, BatchSink, KEY_PADDING, Keys, MAX_BATCH, Span};
use crate::error::Result;
use crate::sys::KIB;

/// A batch is passed on at this size, so that it stays in the cache.
const BATCH_BYTES: usize = 24 * KIB;
/// The buffer grows by at least this much.
const GROWTH: usize = 4 * KIB;

/// A batch of texts. They are written one by one, or begun so and then added to a column at a time.
#[derive(Default)]
pub(crate) struct TextBuffer {
    /// Those from `end` on are free.
    bytes: Vec<u8>,
    end: usize,
    spans: Vec<Span>,
    weights: Vec<u64>,
}

/// Texts that each have room after them.
pub(crate) struct OpenTexts<'a> {
    pub bytes: &'a mut [u8],
    pub spans: &'a mut [Span],
}

impl OpenTexts<'_> {
    /// Lets `write` add to each text in turn for one of `items`. It returns how much of the room it has used.
    #[inline(always)]
    pub fn append<T>(self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(T, &mut [u8]) -> usize) {
        for (span, item) in self.spans.iter_mut().zip(items) {
            span.end += write(item, &mut self.bytes[span.end as usize..]) as u32;
        }
    }
}

impl TextBuffer {
    /// What it takes, beside one long text.
    pub const MEMORY: usize = 128 * KIB;

    /// Room for the next text, which may take `most` bytes, and for padding.
    #[inline(always)]
    pub fn room(&mut self, most: usize) -> &mut [u8] {
        if self.bytes.len() < self.end + most + KEY_PADDING {
            self.grow(most);
        }
        &mut self.bytes[self.end..]
    }

    #[cold]
    fn grow(&mut self, most: usize) {
        let len = self.end + most + GROWTH;
        self.bytes.reserve_exact(len - self.bytes.len());
        self.bytes.resize(len, 0);
    }

    /// Makes a text of the first `len` bytes of the room, and leaves `spare` more to it.
    #[inline(always)]
    pub fn end_text(&mut self, len: usize, spare: usize) {
        self.spans.push(Span { start: self.end as u32, end: (self.end + len) as u32 });
        self.end += len + spare;
    }

    /// The same for a text with a weight. Returns whether that fills the batch.
    #[inline(always)]
    pub fn open_row(&mut self, len: usize, spare: usize, weight: u64) -> bool {
        self.end_text(len, spare);
        self.weights.push(weight);
        self.end >= BATCH_BYTES || self.spans.len() == MAX_BATCH / 4
    }

    /// The same for a text that is complete. If that fills the batch, it is given to `sink`.
    #[inline(always)]
    pub fn end_row(&mut self, len: usize, weight: u64, sink: &mut BatchSink) -> Result<()> {
        if self.open_row(len, 0, weight) { self.flush(sink) } else { Ok(()) }
    }

    /// Adds `texts` of one length.
    pub fn extend<const N: usize>(&mut self, texts: impl ExactSizeIterator<Item = [u8; N]>) {
        let (start, len) = (self.end as u32, texts.len());
        self.room(len * N).as_chunks_mut().0.iter_mut().zip(texts).for_each(|(room, text)| *room = text);
        let edge = |index: u32| start + index * N as u32;
        self.spans.extend((0..len as u32).map(|index| Span { start: edge(index), end: edge(index + 1) }));
        self.end += len * N;
    }

    pub fn open_texts(&mut self) -> OpenTexts<'_> {
        OpenTexts { bytes: &mut self.bytes, spans: &mut self.spans }
    }

    /// Padded bytes, and where in them each text lies.
    pub fn texts(&self) -> (&[u8], &[Span]) {
        (&self.bytes, &self.spans)
    }

    /// Gives `sink` the rows that are left.
    pub fn flush(&mut self, sink: &mut BatchSink) -> Result<()> {
        if self.spans.is_empty() {
            return Ok(());
        }
        let keys = Keys::Texts { bytes: &self.bytes, spans: &self.spans };
        let sunk = sink(Batch { keys, weights: Some(&self.weights) });
        self.clear();
        sunk
    }

    pub fn clear(&mut self) {
        self.end = 0;
        self.spans.clear();
        self.weights.clear();
    }
}
