//! The records of a table's longer texts, one after another: a count, a length and the key.

use byteorder::{ByteOrder, NativeEndian};
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x64};

use crate::batch::{BatchSink, Gather, KEY_PADDING, Span};
use crate::error::Result;
use crate::sys::simd::{prefetch, prefetch_bytes};
use crate::sys::{Buffer, KIB, MIB};

/// What a record takes beside its key.
pub(super) const HEAD: usize = 12;
/// A key up to this length can be compared with a vector that mostly stays within one cache line.
pub(super) const NARROW: usize = 16;
const HUGE_PAGE: usize = 2 * MIB;
/// Records that take no more than this stay in the cache.
const CACHED: usize = 128 * KIB;
/// Records that are read or written in order are prefetched by this many bytes.
const AHEAD: usize = 2 * KIB;

pub(super) struct Arena {
    bytes: Buffer<u8>,
    len: usize,
    /// The most that `len` has been: pages once touched stay resident.
    touched: usize,
    /// What touching one more byte may cost.
    page: usize,
    /// The most that `len` may be.
    limit: usize,
}

impl Arena {
    pub fn new(capacity: usize) -> Result<Self> {
        let bytes = Buffer::zeroed(capacity + KEY_PADDING)?;
        let page = if capacity >= 8 * HUGE_PAGE { HUGE_PAGE } else { 0 };
        if page > 0 {
            bytes.prefer_huge_pages(HUGE_PAGE / 2);
        }
        Ok(Arena { bytes, len: 0, touched: 0, page, limit: capacity - page })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory(&self) -> usize {
        self.touched.max(self.len) + self.page
    }

    /// Lets the arena grow until it takes `memory`.
    pub fn allow(&mut self, memory: usize) {
        self.limit = memory.saturating_sub(self.page).max(self.touched);
    }

    #[inline(always)]
    pub fn view(&self) -> View<&[u8], ()> {
        View { bytes: &self.bytes, growth: () }
    }

    #[inline(always)]
    pub fn open(&mut self) -> View<&mut [u8], (&mut usize, usize)> {
        View { bytes: &mut self.bytes, growth: (&mut self.len, self.limit) }
    }

    pub fn is_cached(&self) -> bool {
        self.len <= CACHED
    }

    /// Starts loading as much of `record` as a comparison reads.
    #[inline(always)]
    pub fn prefetch(&self, record: u32, is_narrow: bool) {
        let start = self.bytes.as_ptr().wrapping_add(record as usize);
        prefetch(start);
        prefetch(start.wrapping_add(if is_narrow { HEAD + NARROW - 1 } else { KEY_PADDING }));
    }

    /// Gives `sink` every key that counts at least `least`, weighted by its count.
    pub fn rows(&self, least: u64, gather: &mut Gather, sink: &mut BatchSink) -> Result<()> {
        let (view, mut record) = (self.view(), 0);
        while (record as usize) < self.len {
            let (key, count) = (view.key(record), view.count(record));
            prefetch_bytes(view.bytes.as_ptr().wrapping_add(record as usize + AHEAD), key.len());
            if count >= least {
                gather.push_text(view.bytes, key, count, sink)?;
            }
            record = key.end;
        }
        gather.flush(view.bytes, sink)
    }

    /// Padded bytes, and where in them each key lies, in the order in which they came.
    pub fn keys(&self) -> (&[u8], impl Iterator<Item = Span>) {
        let key = |record: u32| ((record as usize) < self.len).then(|| self.view().key(record));
        (&self.bytes, std::iter::successors(key(0), move |before| key(before.end)))
    }

    pub fn clear(&mut self) {
        self.touched = self.touched.max(self.len);
        self.len = 0;
    }
}

/// An arena's bytes, for the length of a loop. If it may change, `growth` is its length and limit.
pub(super) struct View<B, G> {
    bytes: B,
    growth: G,
}

impl<B: AsRef<[u8]>, G> View<B, G> {
    #[inline(always)]
    pub fn count(&self, record: u32) -> u64 {
        NativeEndian::read_u64(&self.bytes.as_ref()[record as usize..][..8])
    }

    #[inline(always)]
    fn key(&self, record: u32) -> Span {
        let start = record + HEAD as u32;
        Span { start, end: start + NativeEndian::read_u32(&self.bytes.as_ref()[record as usize..][8..HEAD]) }
    }

    /// Whether `record` is that of `key`, which lies in padded `bytes`.
    #[inline(always)]
    pub fn holds<S: Simd>(&self, simd: S, record: u32, bytes: &[u8], key: Span) -> bool {
        let at = record as usize;
        let record = &self.bytes.as_ref()[at..at + HEAD + KEY_PADDING];
        if NativeEndian::read_u32(&record[8..]) as usize != key.len() {
            return false;
        }
        if key.len() > KEY_PADDING {
            return self.key(at as u32).of(self.bytes.as_ref()) == key.of(bytes);
        }
        let same =
            u8x64::from_slice(simd, &record[HEAD..]).simd_eq(u8x64::load_array_ref(simd, key.head(bytes)));
        same.to_bitmask().trailing_ones() as usize >= key.len()
    }

    /// The same for a key that is [`NARROW`].
    #[inline(always)]
    pub fn holds_narrow<S: Simd>(&self, simd: S, record: u32, bytes: &[u8], key: Span) -> bool {
        let (head, text) = self.bytes.as_ref()[record as usize..][..HEAD + NARROW].split_at(HEAD);
        let same = u8x16::from_slice(simd, text).simd_eq(u8x16::load_array_ref(simd, key.head(bytes)));
        NativeEndian::read_u32(&head[8..]) as usize == key.len()
            && same.to_bitmask().trailing_ones() as usize >= key.len()
    }
}

impl View<&mut [u8], (&mut usize, usize)> {
    /// Replaces a record's count with what `change` makes of it, if anything.
    #[inline(always)]
    pub fn update(&mut self, record: u32, change: impl FnOnce(u64) -> Option<u64>) {
        if let Some(count) = change(self.count(record)) {
            NativeEndian::write_u64(&mut self.bytes[record as usize..][..8], count);
        }
    }

    /// Makes a record of `key`, which lies in padded `bytes`, if there is room.
    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8], key: Span, count: u64) -> Option<u32> {
        let (len, limit) = &mut self.growth;
        let (start, end) = (**len, **len + HEAD + key.len());
        if end > *limit {
            return None;
        }
        prefetch_bytes(self.bytes.as_ptr().wrapping_add(end + AHEAD), key.len());
        let (head, text) = self.bytes[start..].split_at_mut(HEAD);
        NativeEndian::write_u64(head, count);
        NativeEndian::write_u32(&mut head[8..], key.len() as u32);
        key.copy_padded(bytes, text);
        **len = end;
        Some(start as u32)
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;

    #[test]
    fn texts_that_differ_in_any_one_byte_or_in_length_are_told_apart() {
        let mut arena = Arena::new(MIB).unwrap();
        for len in 1..100 {
            let (text, key) = (vec![b'a'; len + 1 + KEY_PADDING], Span { start: 0, end: len as u32 });
            let record = arena.open().push(&text, key, 1).unwrap();
            let holds = |text: &[u8], key: Span| {
                dispatch!(crate::sys::simd::level(), simd => {
                    let holds = arena.view().holds(simd, record, text, key);
                    assert!(key.len() > NARROW || arena.view().holds_narrow(simd, record, text, key) == holds);
                    holds
                })
            };
            assert!(
                !holds(&text, Span { end: key.end + 1, ..key }) && !holds(&text, Span { start: 1, ..key })
            );
            for at in 0..=len {
                let mut other = text.clone();
                other[at] = b'b';
                assert_eq!(holds(&other, key), at == len, "byte {at} of {len}");
            }
        }
    }
}
