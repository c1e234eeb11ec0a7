//! Keys in batches: the unit in which `extract` feeds the engine.

use bytemuck::{Pod, Zeroable};

use super::{Hasher, RawKey};
use crate::error::{Error, Result};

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

    /// Copies this key from `bytes` to the start of `out`. Both have [`KEY_PADDING`] after it, and
    /// that of `out` may be overwritten.
    #[inline(always)]
    pub fn copy_padded(self, bytes: &[u8], out: &mut [u8]) {
        if self.len() <= KEY_PADDING {
            // A copy of fixed length is a few vector moves; one of any length is a call and its branches.
            let key: [u8; KEY_PADDING] = *bytes[self.start as usize..].first_chunk().expect("padding");
            *out.first_chunk_mut().expect("padding") = key;
        } else {
            out[..self.len()].copy_from_slice(self.of(bytes));
        }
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

    #[inline(always)]
    pub fn key(&self, index: usize) -> RawKey<'a> {
        match self.keys {
            Keys::Numbers(numbers) => RawKey::Number(numbers[index]),
            Keys::Texts { bytes, spans } => RawKey::Text(spans[index].of(bytes)),
        }
    }

    #[inline(always)]
    pub fn weight(&self, index: usize) -> u64 {
        self.weights.map_or(1, |weights| weights[index])
    }

    /// `total` plus the weights. While the sum of all weights fits, so does every count.
    pub fn add_weights_to(&self, total: u64) -> Result<u64> {
        let sum =
            self.weights.map_or(self.len() as u128, |weights| weights.iter().copied().map(u128::from).sum());
        u64::try_from(sum + u128::from(total)).map_err(|_| Error::Overflow)
    }

    /// Calls `visit` with the index and hash of each key.
    #[inline(always)]
    pub fn each_hash(&self, hasher: &Hasher, mut visit: impl FnMut(usize, u64)) {
        // Hashing runs ahead, so that the visits' loads and stores do not wait for it.
        let mut hashes = [0; 64];
        for start in (0..self.len()).step_by(hashes.len()) {
            let hashes = &mut hashes[..(self.len() - start).min(64)];
            match self.keys {
                Keys::Numbers(numbers) => {
                    hashes
                        .iter_mut()
                        .zip(&numbers[start..])
                        .for_each(|(hash, &number)| *hash = hasher.number(number));
                }
                Keys::Texts { bytes, spans } => {
                    hashes
                        .iter_mut()
                        .zip(&spans[start..])
                        .for_each(|(hash, &span)| *hash = hasher.text(bytes, span));
                }
            }
            (start..).zip(&*hashes).for_each(|(index, &hash)| visit(index, hash));
        }
    }

    /// Each key with its weight, for paths where speed does not matter.
    pub fn iter(self) -> impl Iterator<Item = (RawKey<'a>, u64)> {
        (0..self.len()).map(move |index| (self.key(index), self.weight(index)))
    }
}

/// Whatever takes batches.
pub(crate) type BatchSink<'s> = dyn FnMut(Batch<'_>) -> Result<()> + 's;

/// Whatever takes the outcome of phase two: each key once, weighted by its count.
pub(crate) trait Collect {
    fn take(&mut self, batch: Batch) -> Result<()>;

    /// Keys with lower counts are of no use, and may be left out.
    fn least_count(&self) -> u64 {
        0
    }
}

impl<F: FnMut(Batch) -> Result<()>> Collect for F {
    fn take(&mut self, batch: Batch) -> Result<()> {
        self(batch)
    }
}

/// Collects weighted keys of one family, and sinks them as batches fill.
#[derive(Default)]
pub(crate) struct Gather {
    numbers: Vec<i64>,
    spans: Vec<Span>,
    weights: Vec<u64>,
}

impl Gather {
    const BATCH: usize = MAX_BATCH / 4;

    #[inline(always)]
    pub fn push_number(&mut self, number: i64, weight: u64, sink: &mut BatchSink) -> Result<()> {
        self.numbers.push(number);
        self.weights.push(weight);
        if self.weights.len() == Self::BATCH { self.flush(&[], sink) } else { Ok(()) }
    }

    /// `bytes` must be the same until the next flush.
    #[inline(always)]
    pub fn push_text(&mut self, bytes: &[u8], span: Span, weight: u64, sink: &mut BatchSink) -> Result<()> {
        self.spans.push(span);
        self.weights.push(weight);
        if self.weights.len() == Self::BATCH { self.flush(bytes, sink) } else { Ok(()) }
    }

    /// Sinks what is left. Texts lie in `bytes`.
    pub fn flush(&mut self, bytes: &[u8], sink: &mut BatchSink) -> Result<()> {
        let keys = match (&*self.numbers, &*self.spans) {
            ([], []) => return Ok(()),
            ([], spans) => Keys::Texts { bytes, spans },
            (numbers, _) => Keys::Numbers(numbers),
        };
        let sunk = sink(Batch { keys, weights: Some(&self.weights) });
        self.numbers.clear();
        self.spans.clear();
        self.weights.clear();
        sunk
    }
}

/// Room for a selection from a batch.
#[derive(Default)]
pub(crate) struct Picker {
    /// The keys to pick, in ascending order.
    pub indices: Vec<u16>,
    numbers: Vec<i64>,
    spans: Vec<Span>,
    weights: Vec<u64>,
}

impl Picker {
    /// The keys of `batch` at [`Self::indices`].
    pub fn pick<'a>(&'a mut self, batch: Batch<'a>) -> Batch<'a> {
        fn gather<'a, T: Copy>(into: &'a mut Vec<T>, from: &[T], indices: &[u16]) -> &'a [T] {
            into.clear();
            into.extend(indices.iter().map(|&index| from[usize::from(index)]));
            into
        }
        let indices = &self.indices;
        if indices.len() == batch.len() {
            return batch;
        }
        let keys = match batch.keys {
            Keys::Numbers(numbers) => Keys::Numbers(gather(&mut self.numbers, numbers, indices)),
            Keys::Texts { bytes, spans } => {
                Keys::Texts { bytes, spans: gather(&mut self.spans, spans, indices) }
            }
        };
        Batch { keys, weights: batch.weights.map(|weights| gather(&mut self.weights, weights, indices)) }
    }
}

impl RawKey<'_> {
    /// Calls `then` with a batch of this key alone, for paths where speed does not matter.
    pub fn as_batch<T>(self, weight: u64, then: impl FnOnce(Batch<'_>) -> T) -> T {
        let weights = Some(&[weight][..]);
        match self {
            RawKey::Number(number) => then(Batch { keys: Keys::Numbers(&[number]), weights }),
            RawKey::Text(text) => {
                let spans = &[Span { start: 0, end: text.len() as u32 }];
                then(Batch {
                    keys: Keys::Texts { bytes: &[text, &[0; KEY_PADDING]].concat(), spans },
                    weights,
                })
            }
        }
    }
}
