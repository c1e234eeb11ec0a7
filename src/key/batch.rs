//! Keys in batches: the unit in which `extract` feeds the engine.

use bytemuck::{Pod, Zeroable};

use super::RawKey;
use crate::error::Result;

/// The most keys in one batch, so that a batch and what is derived from it stay in the cache.
pub(crate) const MAX_BATCH: usize = 4096;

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
}

/// At most [`MAX_BATCH`] keys of one family.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Keys<'a> {
    Numbers(&'a [i64]),
    /// `bytes` goes on for [`KEY_PADDING`] past the end of each span.
    Texts {
        bytes: &'a [u8],
        spans: &'a [Span],
    },
}

/// Keys, and what each adds to its count.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Batch<'a> {
    pub keys: Keys<'a>,
    /// One for each key; without them each key adds 1.
    pub weights: Option<&'a [u64]>,
}

impl<'a> Batch<'a> {
    pub fn len(&self) -> usize {
        match self.keys {
            Keys::Numbers(numbers) => numbers.len(),
            Keys::Texts { spans, .. } => spans.len(),
        }
    }

    /// Each key with its weight, for paths where speed does not matter.
    pub fn iter(self) -> impl Iterator<Item = (RawKey<'a>, u64)> {
        (0..self.len()).map(move |i| {
            let key = match self.keys {
                Keys::Numbers(numbers) => RawKey::Number(numbers[i]),
                Keys::Texts { bytes, spans } => RawKey::Text(spans[i].of(bytes)),
            };
            (key, self.weights.map_or(1, |weights| weights[i]))
        })
    }
}

/// Whatever takes batches.
pub(crate) type BatchSink<'s> = dyn FnMut(Batch<'_>) -> Result<()> + 's;
