//! A table that numbers keys as they first come, so that their states can lie in arrays.

use super::records::{Records, Update};
use super::{LEAST_MEMORY, Limits, MOST_MEMORY};
use crate::batch::{Batch, Hasher, Keys, Span};
use crate::error::Result;

/// The number of each text that it has been given, from 1.
pub(crate) struct Groups {
    hasher: Hasher,
    records: Records,
    memory: usize,
    longest_key: usize,
}

struct Numbering<'a> {
    numbers: &'a mut [u32],
    next: u32,
}

impl Update for Numbering<'_> {
    #[inline(always)]
    fn first(&self, _: usize) -> u64 {
        self.next.into()
    }

    #[inline(always)]
    fn admitted(&mut self, row: usize) {
        self.numbers[row] = self.next;
        self.next += 1;
    }

    #[inline(always)]
    fn again(&mut self, row: usize, number: u64) -> Option<u64> {
        self.numbers[row] = number as u32;
        None
    }
}

impl Groups {
    /// A table that takes at most `memory`. While it is empty, it has room for a text of `longest_key` on top.
    pub fn new(memory: usize, longest_key: usize) -> Result<Self> {
        let memory = memory.clamp(LEAST_MEMORY, MOST_MEMORY - longest_key);
        Ok(Groups {
            hasher: Hasher::random(),
            records: Records::new(memory + longest_key)?,
            memory,
            longest_key,
        })
    }

    pub fn len(&self) -> usize {
        self.records.buckets.len
    }

    /// Sets `numbers` to those of the texts at `spans`, while there are at most `most_keys`. The rows that
    /// there is no room for keep theirs, and are listed in `missed`.
    pub fn number(
        &mut self,
        texts: (&[u8], &[Span]),
        most_keys: usize,
        numbers: &mut [u32],
        missed: &mut Vec<u16>,
    ) -> Result<()> {
        let limits = Limits { keys: most_keys, memory: self.memory, longest_key: self.longest_key };
        let mut numbering = Numbering { numbers, next: self.len() as u32 + 1 };
        self.records.update(texts, &mut numbering, &self.hasher, limits, missed)
    }

    /// The memory in use.
    pub fn memory(&self) -> usize {
        self.records.memory()
    }

    /// What each of its keys would take in a large table.
    pub fn memory_per_key(&self) -> f64 {
        self.records.memory_if_large() as f64 / self.len().max(1) as f64
    }

    /// Calls `visit`, in no order, with the index of each of `texts`, and whether it has been given that.
    #[inline(always)]
    pub fn find(&self, texts: Keys, mut visit: impl FnMut(usize, bool)) {
        let batch = Batch { keys: texts, weights: None };
        self.records.look_up(batch, &self.hasher, |row, number| visit(row, number.is_some()));
    }

    /// Padded bytes, and where in them each key lies, in the order of their numbers.
    pub fn keys(&self) -> (&[u8], impl Iterator<Item = Span>) {
        self.records.arena.keys()
    }

    pub fn clear(&mut self) -> Result<()> {
        self.records.arena.clear();
        self.records.buckets.clear()
    }
}
