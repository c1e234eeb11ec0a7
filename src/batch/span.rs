//! Where a text key lies, and what whole vectors can do with it there.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::u8x64;

/// Bytes, of any value, that must follow the end of each text key, so that whole vectors can be loaded.
pub(crate) const KEY_PADDING: usize = 64;

/// Where a text key lies in its batch's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline(always)]
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline(always)]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }

    /// The first `N` bytes from the start of this key on, where `N` is at most [`KEY_PADDING`].
    #[inline(always)]
    pub fn head<const N: usize>(self, bytes: &[u8]) -> &[u8; N] {
        bytes[self.start as usize..self.start as usize + N].try_into().expect("N bytes")
    }

    /// Copies this key from `bytes` to the start of `out`. Both have [`KEY_PADDING`] after it, and
    /// that of `out` may be overwritten.
    #[inline(always)]
    pub fn copy_padded(self, bytes: &[u8], out: &mut [u8]) {
        if self.len() <= KEY_PADDING {
            // A copy of fixed length is a few vector moves; one of any length is a call and its branches.
            *out.first_chunk_mut().expect("padding") = *self.head::<KEY_PADDING>(bytes);
        } else {
            out[..self.len()].copy_from_slice(self.of(bytes));
        }
    }

    /// The bytes that this key and `other` start with alike, given that the first `known` are.
    #[inline(always)]
    pub fn shared_with<S: Simd>(self, simd: S, other: Span, bytes: &[u8], mut known: usize) -> usize {
        let most = self.len().min(other.len());
        loop {
            let (ours, theirs) = (self.after(known).head(bytes), other.after(known).head(bytes));
            let same = u8x64::load_array_ref(simd, ours).simd_eq(u8x64::load_array_ref(simd, theirs));
            let same = same.to_bitmask().trailing_ones() as usize;
            known += same;
            if same < KEY_PADDING || known >= most {
                return known.min(most);
            }
        }
    }

    /// A `range` of this key's bytes.
    #[inline(always)]
    pub fn part(self, range: std::ops::Range<usize>) -> Span {
        Span { start: self.start + range.start as u32, end: self.start + range.end as u32 }
    }

    /// This key without its first `len` bytes.
    #[inline(always)]
    pub fn after(self, len: usize) -> Span {
        Span { start: self.start + len as u32, ..self }
    }
}

/// A vector whose first `len` bytes, at most 64, have all bits set, and whose others are 0.
#[inline(always)]
pub(crate) fn first_bytes<S: Simd>(simd: S, len: usize) -> u8x64<S> {
    static ONES_THEN_ZEROS: [[u8; KEY_PADDING]; 2] = [[u8::MAX; KEY_PADDING], [0; KEY_PADDING]];
    u8x64::from_slice(simd, &ONES_THEN_ZEROS.as_flattened()[KEY_PADDING - len..][..KEY_PADDING])
}
