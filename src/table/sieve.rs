//! Filters on batches: which keys a pass is about.

use std::sync::Arc;

use super::Table;
use crate::key::hash::scale;
use crate::key::{Batch, Hasher, MAX_BATCH, Picker};

/// Lets through the keys that meet all of its rules. The default lets all through.
#[derive(Clone, Default)]
pub(crate) struct Sieve {
    rules: Vec<Rule>,
}

#[derive(Clone)]
enum Rule {
    /// The key is not in this table.
    Except(Arc<Table>),
    /// The key hashes to one of the buckets marked true.
    Buckets(Hasher, Arc<[bool]>),
}

impl Sieve {
    /// This sieve, less the keys in `table`.
    pub fn except(self, table: Table) -> Self {
        self.and(Rule::Except(table.into()))
    }

    /// This sieve, less the keys that hash to a bucket marked false.
    pub fn within(self, hasher: Hasher, buckets: impl IntoIterator<Item = bool>) -> Self {
        self.and(Rule::Buckets(hasher, buckets.into_iter().collect()))
    }

    /// Sieves that share this one's keys among them about evenly. Each call uses a fresh hash, so
    /// no set of keys stays together for long.
    pub fn divide(&self, pieces: usize) -> impl Iterator<Item = Sieve> {
        let hasher = Hasher::random();
        (0..pieces).map(move |piece| self.clone().within(hasher, (0..pieces).map(|bucket| bucket == piece)))
    }

    fn and(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    pub fn is_open(&self) -> bool {
        self.rules.is_empty()
    }

    /// The keys of `batch` that get through.
    pub fn sift<'a>(&self, batch: Batch<'a>, picker: &'a mut Picker) -> Batch<'a> {
        if self.is_open() {
            return batch;
        }
        let mut passes = [true; MAX_BATCH];
        let passes = &mut passes[..batch.len()];
        for rule in &self.rules {
            match rule {
                Rule::Except(table) => table.look_up(batch, |i, found| passes[i] &= found.is_none()),
                Rule::Buckets(hasher, open) => {
                    batch.each_hash(hasher, |i, hash| passes[i] &= open[scale(hash, open.len() as u32)]);
                }
            }
        }
        picker.choose(passes.iter().copied());
        picker.pick(batch)
    }
}
