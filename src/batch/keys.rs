//! Keys in batches: the unit in which `extract` feeds the engine.

use std::ops::Range;

use super::{Hasher, KEY_PADDING, RawKey, Span};
use crate::error::{Error, Result};

/// The most keys in one batch, so that a batch and what is derived from it stay in the cache.
pub(crate) const MAX_BATCH: usize = 4096;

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

    pub fn part(self, range: Range<usize>) -> Batch<'a> {
        let keys = match self.keys {
            Keys::Numbers(numbers) => Keys::Numbers(&numbers[range.clone()]),
            Keys::Texts { bytes, spans } => Keys::Texts { bytes, spans: &spans[range.clone()] },
        };
        Batch { keys, weights: self.weights.map(|weights| &weights[range]) }
    }

    /// This batch in parts of at most `len` keys.
    pub fn chunks(self, len: usize) -> impl Iterator<Item = Batch<'a>> {
        (0..self.len()).step_by(len).map(move |start| self.part(start..self.len().min(start + len)))
    }

    /// `total` plus the weights. While the sum of all weights fits, so does every count.
    pub fn add_weights_to(&self, total: u64) -> Result<u64> {
        let sum =
            self.weights.map_or(self.len() as u128, |weights| weights.iter().copied().map(u128::from).sum());
        u64::try_from(sum + u128::from(total)).map_err(|_| Error::Overflow)
    }

    /// Calls `visit` with the index and hash of each key.
    #[inline(always)]
    pub fn each_hash(&self, hasher: &Hasher, mut visit: impl FnMut(usize, u32)) {
        let mut hashes = [0; 256];
        for (start, chunk) in (0..).step_by(hashes.len()).zip(self.chunks(hashes.len())) {
            let hashes = &mut hashes[..chunk.len()];
            hasher.fill(chunk.keys, hashes);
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
    /// The keys to pick, each once.
    pub indices: Vec<u16>,
    numbers: Vec<i64>,
    spans: Vec<Span>,
    weights: Vec<u64>,
}

impl Picker {
    /// Chooses the keys that `wanted` marks, without a branch, which half of them might mispredict.
    #[inline(always)]
    pub fn choose(&mut self, wanted: impl ExactSizeIterator<Item = bool>) {
        self.indices.resize(wanted.len(), 0);
        let (indices, mut chosen) = (&mut *self.indices, 0);
        for (index, wanted) in wanted.enumerate() {
            indices[chosen] = index as u16;
            chosen += usize::from(wanted);
        }
        self.indices.truncate(chosen);
    }

    /// The same for `marks`, which is quicker if all are set.
    pub fn choose_marked(&mut self, marks: &[bool]) {
        if marks.iter().fold(true, |all, &is_marked| all & is_marked) {
            self.choose_all(marks.len());
        } else {
            self.choose(marks.iter().copied());
        }
    }

    pub fn choose_all(&mut self, len: usize) {
        self.indices.clear();
        self.indices.extend(0..len as u16);
    }

    /// The keys of `batch` at [`Self::indices`].
    pub fn pick<'a>(&'a mut self, batch: Batch<'a>) -> Batch<'a> {
        if self.indices.len() == batch.len() {
            return batch;
        }
        self.clear();
        self.append(batch);
        self.picked(batch)
    }

    /// Forgets the keys that have been picked.
    pub fn clear(&mut self) {
        self.numbers.clear();
        self.spans.clear();
        self.weights.clear();
    }

    /// Adds the keys of `part` at [`Self::indices`] to those picked.
    pub fn append(&mut self, part: Batch) {
        fn gather<T: Copy>(into: &mut Vec<T>, from: &[T], indices: &[u16]) {
            into.extend(indices.iter().map(|&index| from[usize::from(index)]));
        }
        match part.keys {
            Keys::Numbers(numbers) => gather(&mut self.numbers, numbers, &self.indices),
            Keys::Texts { spans, .. } => gather(&mut self.spans, spans, &self.indices),
        }
        part.weights.inspect(|weights| gather(&mut self.weights, weights, &self.indices));
    }

    /// The keys that have been picked from parts of `batch`.
    pub fn picked<'a>(&'a self, batch: Batch<'a>) -> Batch<'a> {
        let keys = match batch.keys {
            Keys::Numbers(_) => Keys::Numbers(&self.numbers),
            Keys::Texts { bytes, .. } => Keys::Texts { bytes, spans: &self.spans },
        };
        Batch { keys, weights: batch.weights.map(|_| &self.weights[..]) }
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
