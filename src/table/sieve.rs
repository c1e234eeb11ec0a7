//! Filters on batches: which keys a pass is about.

use std::sync::Arc;

use super::Table;
use crate::key::hash::scale;
use crate::key::{Batch, Hasher, Picker};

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
        let marks = &mut picker.indices;
        marks.clear();
        marks.resize(batch.len(), 1);
        for rule in &self.rules {
            match rule {
                Rule::Except(table) => {
                    table.look_up(batch.keys, |i, found| marks[i] &= u16::from(found.is_none()))
                }
                Rule::Buckets(hasher, open) => {
                    batch.each_hash(hasher, |i, hash| {
                        marks[i] &= u16::from(open[scale(hash, open.len() as u32)])
                    });
                }
            }
        }
        // Marks become indices in place, without a branch that half of the keys would mispredict.
        let mut kept = 0;
        for i in 0..marks.len() {
            let mark = marks[i];
            marks[kept] = i as u16;
            kept += usize::from(mark);
        }
        marks.truncate(kept);
        picker.pick(batch)
    }
}
