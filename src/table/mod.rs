//! Counting tables that never outgrow their memory.
//!
//! A [`Table`] takes whole batches and hands back the keys that it had no room for. A number, or a text
//! of up to 7 bytes, takes a lane of 16 bytes. A longer text takes one of 8, and its length plus 12 in
//! an arena. A small table uses up to a quarter of its lanes, a large one five eighths, and one that
//! cannot grow three quarters.

mod arena;
mod buckets;
mod combine;
mod filter;
mod groups;
mod lengths;
mod records;
mod words;

use combine::Combining;
pub(crate) use combine::{Combine, NO_RECORD};
pub(crate) use filter::KeyFilter;
pub(crate) use groups::Groups;
use lengths::{ByLength, Short};
use records::{Counting, Records};
use words::Words;

use crate::batch::{Batch, BatchSink, Gather, Hasher, Keys, Picker};
use crate::error::Result;
use crate::sys::KIB;

/// Spans are 32 bits wide.
const MOST_MEMORY: usize = 3 << 30;
/// What an empty table takes, and a little for keys.
const LEAST_MEMORY: usize = 64 * KIB;

/// Counts by key.
pub(crate) struct Table {
    hasher: Hasher,
    combine: Combine,
    numbers: Words,
    short: Words,
    long: Records,
    memory: usize,
    /// Memory that buckets may not take from the arena.
    longest_key: usize,
    most_keys: usize,
    by_length: ByLength,
    missed: Picker,
    /// The hashes of those, if they are asked for.
    missed_hashes: Option<Vec<u32>>,
}

/// How far one part of a table may grow.
#[derive(Clone, Copy)]
struct Limits {
    keys: usize,
    memory: usize,
    /// What its arena may take on top of that.
    longest_key: usize,
}

impl Table {
    /// A table that takes at most `memory`, also while it grows. While it is empty, it has room for
    /// a text of `longest_key` bytes.
    pub fn new(memory: usize, longest_key: usize) -> Result<Self> {
        let memory = memory.clamp(LEAST_MEMORY + longest_key, MOST_MEMORY);
        Ok(Table {
            hasher: Hasher::random(),
            combine: Combine::Sum,
            numbers: Words::new()?,
            short: Words::new()?,
            long: Records::new(memory)?,
            memory,
            longest_key,
            most_keys: usize::MAX,
            by_length: ByLength::default(),
            missed: Picker::default(),
            missed_hashes: None,
        })
    }

    /// This empty table, for weights that `combine` so.
    pub fn combining(self, combine: Combine) -> Self {
        Table { combine, ..self }
    }

    /// This empty table of counts, which hashes with `hasher` and so can tell its [`Self::missed_hashes`] cheaply.
    pub fn hashing_with(self, hasher: Hasher) -> Self {
        Table { hasher, missed_hashes: Some(Vec::new()), ..self }
    }

    /// The keys that the last [`add`](Self::add) of `batch` returned, and their hashes.
    pub fn missed_hashes<'a>(&'a self, batch: Batch<'a>) -> (Batch<'a>, &'a [u32]) {
        (self.missed.picked(batch), self.missed_hashes.as_deref().expect("the table was given a hasher"))
    }

    pub fn len(&self) -> usize {
        self.numbers.buckets.len + self.short.buckets.len + self.long.buckets.len
    }

    /// The memory in use.
    pub fn memory(&self) -> usize {
        self.numbers.buckets.memory() + self.short.buckets.memory() + self.long.memory()
    }

    /// What each of its keys would take in a large table.
    pub fn memory_per_key(&self) -> f64 {
        let lanes = 16 * (self.numbers.buckets.len + self.short.buckets.len);
        (2 * lanes + self.long.memory_if_large()) as f64 / self.len().max(1) as f64
    }

    /// Gives up as much of `wanted` as it has not used of its memory, and returns that.
    pub fn cede(&mut self, wanted: usize) -> usize {
        let ceded = wanted.min(self.memory.saturating_sub(self.memory() + self.longest_key + LEAST_MEMORY));
        self.memory -= ceded;
        ceded
    }

    /// Turns new keys away once the table holds this many.
    pub fn admit_up_to(&mut self, keys: usize) {
        self.most_keys = keys;
    }

    /// Counts `batch`, and returns the part of it that there was no room for.
    ///
    /// A key that was turned away is turned away again, until the table is cleared or admits more.
    pub fn add<'a>(&'a mut self, batch: Batch<'a>) -> Result<Batch<'a>> {
        self.missed.clear();
        self.missed_hashes.iter_mut().for_each(Vec::clear);
        match batch.keys {
            Keys::Numbers(_) => self.add_part(batch, false)?,
            // Only the part for long texts does more than add.
            Keys::Texts { .. } if self.combine != Combine::Sum => self.add_part(batch, true)?,
            Keys::Texts { spans, .. } => match Short::among(self.hasher.level(), spans) {
                Short::Some => {
                    let mut by_length = std::mem::take(&mut self.by_length);
                    for chunk in batch.chunks(ByLength::KEYS) {
                        let [short, long] = by_length.divide(self.hasher.level(), chunk);
                        self.add_part(short, false)?;
                        self.add_part(long, true)?;
                    }
                    self.by_length = by_length;
                }
                short => self.add_part(batch, short == Short::None)?,
            },
        }
        Ok(self.missed.picked(batch))
    }

    /// Counts keys that all belong in one part of the table.
    fn add_part(&mut self, batch: Batch, are_long: bool) -> Result<()> {
        let (len, memory) = match batch.keys {
            Keys::Numbers(_) => (self.numbers.buckets.len, self.numbers.buckets.memory()),
            _ if are_long => (self.long.buckets.len, self.long.memory()),
            _ => (self.short.buckets.len, self.short.buckets.memory()),
        };
        let (limits, hasher, missed) = (self.limits(len, memory), &self.hasher, &mut self.missed.indices);
        missed.clear();
        match batch.keys {
            Keys::Numbers(_) => self.numbers.add(batch, hasher, limits, missed),
            Keys::Texts { bytes, spans } if self.combine != Combine::Sum => {
                let mut update = Combining { batch, combine: self.combine };
                self.long.update((bytes, spans), &mut update, hasher, limits, missed)
            }
            Keys::Texts { bytes, spans } if are_long => {
                let mut update =
                    Counting { weights: batch.weights, missed_hashes: self.missed_hashes.as_mut() };
                self.long.update((bytes, spans), &mut update, hasher, limits, missed)
            }
            Keys::Texts { .. } => self.short.add(batch, hasher, limits, missed),
        }?;
        self.missed.append(batch);
        // Numbers and short texts are placed by another hash.
        if let Some(hashes) = &mut self.missed_hashes {
            let (known, missed) = (hashes.len(), self.missed.picked(batch));
            hashes.resize(missed.len(), 0);
            self.hasher.fill(missed.part(known..missed.len()).keys, &mut hashes[known..]);
        }
        Ok(())
    }

    /// The limits of the part that now has `len` keys in `memory`.
    fn limits(&self, len: usize, memory: usize) -> Limits {
        let available = self.memory.saturating_sub(self.memory() - memory);
        let longest_key = self.longest_key.min(available);
        Limits {
            keys: self.most_keys.saturating_sub(self.len() - len),
            memory: available - longest_key,
            longest_key,
        }
    }

    /// Calls `visit`, in no order, with the index of each key of `batch` and its count, if the table has it.
    #[inline(always)]
    pub fn look_up(&self, batch: Batch, mut visit: impl FnMut(usize, Option<u64>)) {
        if let Keys::Numbers(_) = batch.keys {
            return self.numbers.look_up(batch, &self.hasher, visit);
        }
        // Each key takes its index along in place of a weight.
        let (mut indices, mut by_length) = (Vec::new(), ByLength::default());
        for (start, chunk) in (0..).step_by(ByLength::KEYS).zip(batch.chunks(ByLength::KEYS)) {
            indices.clear();
            indices.extend(start..start + chunk.len() as u64);
            let [short, long] =
                by_length.divide(self.hasher.level(), Batch { weights: Some(&indices), ..chunk });
            self.short.look_up(short, &self.hasher, |i, count| visit(short.weight(i) as usize, count));
            self.long.look_up(long, &self.hasher, |i, count| visit(long.weight(i) as usize, count));
        }
    }

    /// The count of `key`, for paths where speed does not matter.
    #[cfg(test)]
    pub fn get(&self, key: crate::batch::RawKey) -> Option<u64> {
        let mut found = None;
        key.as_batch(0, |batch| self.look_up(batch, |_, count| found = count));
        found
    }

    /// Gives `sink` every key, weighted by its count, in no order.
    pub fn rows(&self, sink: &mut BatchSink) -> Result<()> {
        self.rows_from(0, sink)
    }

    /// The same for the keys that count at least `least`.
    pub fn rows_from(&self, least: u64, sink: &mut BatchSink) -> Result<()> {
        let gather = &mut Gather::default();
        self.numbers.numbers(&self.hasher, least, gather, sink)?;
        self.short.texts(least, gather, sink)?;
        self.long.arena.rows(least, gather, sink)
    }

    pub fn clear(&mut self) -> Result<()> {
        self.long.arena.clear();
        self.long.buckets.clear()?;
        self.short.buckets.clear()?;
        self.numbers.buckets.clear()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::batch::{OwnedKey, RawKey};

    fn mixed_key(i: u64) -> OwnedKey {
        match i % 3 {
            0 => OwnedKey::Number(i as i64 - 300),
            _ => OwnedKey::Text([i.to_string().into_bytes(), vec![0; i as usize % 29]].concat()),
        }
    }

    #[test]
    fn every_key_is_counted_or_handed_back_within_the_memory() {
        for memory in [0, 300 * KIB, 64 << 20] {
            let mut table = Table::new(memory, 0).unwrap();
            let (mut expected, mut found) = (BTreeMap::new(), BTreeMap::new());
            let mut note = |batch: Batch| {
                batch.iter().for_each(|(key, count)| *found.entry(key.to_owned()).or_insert(0) += count);
                Ok(())
            };
            for i in (0..20_000).chain(0..5000) {
                *expected.entry(mixed_key(i)).or_insert(0) += i % 4;
                mixed_key(i).as_raw().as_batch(i % 4, |batch| note(table.add(batch)?)).unwrap();
            }
            assert!(table.memory() <= memory.max(LEAST_MEMORY));
            assert_eq!(table.len() == 20_000, memory > 300 * KIB);
            table.rows(&mut note).unwrap();
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn the_number_that_looks_vacant_is_handed_back() {
        let mut table = Table::new(0, 0).unwrap();
        let numbers = [table.hasher.mask(0) as i64; 2];
        assert_eq!(table.add(Batch { keys: Keys::Numbers(&numbers), weights: None }).unwrap().len(), 2);
        assert_eq!(table.get(RawKey::Number(numbers[0])), None);
    }
}
