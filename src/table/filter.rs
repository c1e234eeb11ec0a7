//! Filters on batches: which keys a pass is about.

use std::ops::Deref;
use std::sync::Arc;

use crate::batch::hash::scale;
use crate::batch::{Batch, Hasher, MAX_BATCH, Picker, RawKey, Span, states};
use crate::sys::simd::each_prefetched;

/// Lets through the keys that meet all of its rules. The default lets all through.
#[derive(Clone, Default)]
pub(crate) struct KeyFilter {
    rules: Vec<Rule>,
}

#[derive(Clone)]
enum Rule {
    /// The key hashes to one of so many buckets whose bit is set.
    Buckets(Arc<Hasher>, u32, Arc<dyn Deref<Target = [u64]> + Send + Sync>),
    /// The key is this text, or if false is not.
    Text(Arc<[u8]>, bool),
}

impl KeyFilter {
    /// This filter, less the keys that hash to a bucket marked false.
    pub fn within(self, hasher: Hasher, buckets: impl IntoIterator<Item = bool>) -> Self {
        let buckets: Vec<bool> = buckets.into_iter().collect();
        let word = |bits: &[bool]| bits.iter().rev().fold(0, |word, &bit| 2 * word + u64::from(bit));
        self.within_bits(hasher, buckets.len(), buckets.chunks(64).map(word).collect::<Vec<_>>())
    }

    /// The same for `len` buckets that are marked by a bit each.
    pub fn within_bits(
        self,
        hasher: Hasher,
        len: usize,
        bits: impl Deref<Target = [u64]> + Send + Sync + 'static,
    ) -> Self {
        self.and(Rule::Buckets(hasher.into(), len as u32, Arc::new(bits)))
    }

    /// Filters that share this one's keys among them about evenly. Each call uses a fresh hash, so
    /// no set of keys stays together for long.
    pub fn divide(&self, pieces: usize) -> impl Iterator<Item = KeyFilter> {
        let hasher = Hasher::random();
        (0..pieces).map(move |piece| self.clone().within(hasher, (0..pieces).map(|bucket| bucket == piece)))
    }

    /// A filter for just `key`, and this one less that key.
    pub fn set_apart(&self, key: Arc<[u8]>) -> (Self, Self) {
        (Self::default().and(Rule::Text(Arc::clone(&key), true)), self.clone().and(Rule::Text(key, false)))
    }

    fn and(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// What its buckets take.
    pub fn memory(&self) -> usize {
        let memory = |rule: &Rule| if let Rule::Buckets(_, len, _) = rule { *len as usize / 8 } else { 0 };
        self.rules.iter().map(memory).sum()
    }

    pub fn is_open(&self) -> bool {
        self.rules.is_empty()
    }

    /// The keys of `batch` that get through.
    pub fn apply<'a>(&self, batch: Batch<'a>, picker: &'a mut Picker) -> Batch<'a> {
        if self.is_open() { batch } else { self.pick(batch, batch, picker) }
    }

    /// The same for `rows` with states. `keys` is scratch space.
    pub fn apply_to_states<'a>(
        &self,
        rows: Batch<'a>,
        keys: &mut Vec<Span>,
        picker: &'a mut Picker,
    ) -> Batch<'a> {
        if self.is_open() { rows } else { self.pick(states::keys(rows, keys), rows, picker) }
    }

    fn pick<'a>(&self, keys: Batch, rows: Batch<'a>, picker: &'a mut Picker) -> Batch<'a> {
        let passes = &mut [true; MAX_BATCH][..keys.len()];
        self.mark(keys, passes);
        picker.choose_marked(passes);
        picker.pick(rows)
    }

    /// Clears the item of `passes` for each key of `batch` that does not get through.
    pub fn mark(&self, batch: Batch, passes: &mut [bool]) {
        for rule in &self.rules {
            match rule {
                Rule::Buckets(hasher, len, bits) => {
                    let bits: &[u64] = bits;
                    let hashes = &mut [0; MAX_BATCH][..batch.len()];
                    hasher.fill(batch.keys, hashes);
                    let word = |hash: u32| scale(hash, *len) / 64;
                    each_prefetched(bits.as_ptr(), hashes, word, |i, word| {
                        passes[i] &= bits[word] >> (scale(hashes[i], *len) % 64) & 1 != 0;
                    });
                }
                Rule::Text(text, wanted) => {
                    passes
                        .iter_mut()
                        .zip(batch.iter())
                        .for_each(|(passes, (key, _))| *passes &= (key == RawKey::Text(text)) == *wanted);
                }
            }
        }
    }
}
