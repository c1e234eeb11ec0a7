//! Counting tables that never outgrow their memory.
//!
//! A [`Table`] takes whole batches and hands back the keys that it had no room for. A number takes a
//! slot of 16 bytes; a text takes one of 24, and if it is longer than 15 bytes, its length in an arena.

mod arena;
mod family;
mod sieve;
mod slots;

use arena::Arena;
use family::{Family, Home, TextId, Texts, home};
pub(crate) use sieve::Sieve;
use slots::{FEWEST_SLOTS, GROUP, Slot, Slots};

use crate::budget::KIB;
use crate::error::Result;
use crate::key::{Batch, BatchSink, Gather, Hasher, Keys, OwnedKey, Picker, RawKey, Span};

/// Spans are 32 bits wide.
const MOST_MEMORY: usize = 3 << 30;
/// What an empty table takes, and a little for keys.
const LEAST_MEMORY: usize = 64 * KIB;

/// Counts by key.
pub(crate) struct Table {
    hasher: Hasher,
    numbers: Slots<u64>,
    texts: Slots<TextId>,
    arena: Arena,
    memory: usize,
    /// Memory that slots may not take from the arena.
    longest_key: usize,
    most_keys: usize,
    missed: Picker,
}

impl Table {
    /// A table that takes at most `memory`, also while it grows. While it is empty, it has room for
    /// a text of `longest_key` bytes.
    pub fn new(memory: usize, longest_key: usize) -> Result<Self> {
        let memory = memory.clamp(LEAST_MEMORY + longest_key, MOST_MEMORY);
        Ok(Table {
            hasher: Hasher::random(),
            numbers: Slots::new(FEWEST_SLOTS)?,
            texts: Slots::new(FEWEST_SLOTS)?,
            arena: Arena::new(memory)?,
            memory,
            longest_key,
            most_keys: usize::MAX,
            missed: Picker::default(),
        })
    }

    /// A table of just `keys`, each with a count of 0, that admits no others.
    pub fn of(keys: &[OwnedKey]) -> Result<Self> {
        let mut memory = Table::memory_for(keys);
        loop {
            let mut table = Table::new(memory, 0)?;
            let mut missed = 0;
            for key in keys {
                missed += key.as_raw().as_batch(0, |batch| table.add(batch).map(|missed| missed.len()))?;
            }
            if missed == 0 {
                table.admit_up_to(0);
                return Ok(table);
            }
            // A seed can turn one number away, and one family's slots can crowd the other's.
            memory += memory / 4;
        }
    }

    /// About what [`Table::of`] takes.
    pub fn memory_for(keys: &[OwnedKey]) -> usize {
        let text = |key: &OwnedKey| if let OwnedKey::Text(text) = key { text.len() } else { 0 };
        2 * LEAST_MEMORY + keys.iter().map(|key| 8 * size_of::<Slot<TextId>>() + 2 * text(key)).sum::<usize>()
    }

    pub fn len(&self) -> usize {
        self.numbers.len() + self.texts.len()
    }

    /// The memory in use.
    pub fn memory(&self) -> usize {
        self.numbers.memory() + self.texts.memory() + self.arena.memory()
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
        self.missed.indices.clear();
        match (batch.keys, batch.weights) {
            (Keys::Numbers(numbers), None) => self.add_family(numbers, |_| 1),
            (Keys::Numbers(numbers), Some(weights)) => self.add_family(numbers, |i| weights[i]),
            (Keys::Texts { bytes, spans }, None) => self.add_family(Texts { bytes, spans }, |_| 1),
            (Keys::Texts { bytes, spans }, Some(weights)) => {
                self.add_family(Texts { bytes, spans }, |i| weights[i])
            }
        }?;
        Ok(self.missed.pick(batch))
    }

    fn add_family<F: Family>(&mut self, keys: F, weight: impl Fn(usize) -> u64 + Copy) -> Result<()>
    where
        Self: Holds<F::Id>,
    {
        for start in (0..keys.len()).step_by(GROUP) {
            let admit = self.most_keys.saturating_sub(self.len()).min(GROUP);
            let all_slots = self.numbers.memory() + self.texts.memory();
            let for_slots = self.memory.saturating_sub(self.arena.memory() + self.longest_key);
            let memory = self.memory;
            let (slots, hasher, arena, missed) = self.parts();
            let other_slots = all_slots - slots.memory();
            slots.reserve(admit, for_slots.saturating_sub(other_slots), hasher)?;
            arena.allow(memory - other_slots - slots.memory());
            slots.add((keys, start..keys.len().min(start + GROUP)), weight, admit, (hasher, arena), missed);
        }
        Ok(())
    }

    /// Calls `visit` with the index of each of `keys` and its count, if the table has it.
    #[inline(always)]
    pub fn look_up(&self, keys: Keys, visit: impl FnMut(usize, Option<u64>)) {
        match keys {
            Keys::Numbers(numbers) => self.numbers.look_up(numbers, &self.hasher, &self.arena, visit),
            Keys::Texts { bytes, spans } => {
                self.texts.look_up(Texts { bytes, spans }, &self.hasher, &self.arena, visit)
            }
        }
    }

    /// The count of `key`, for paths where speed does not matter.
    pub fn get(&self, key: RawKey) -> Option<u64> {
        let mut found = None;
        key.as_batch(0, |batch| self.look_up(batch.keys, |_, count| found = count));
        found
    }

    /// Gives `sink` every key, weighted by its count, in no order.
    pub fn rows(&self, sink: &mut BatchSink) -> Result<()> {
        let mut numbers = Gather::default();
        self.numbers.each(|_, id, count| numbers.push_number(self.hasher.mask(id) as i64, count, sink))?;
        numbers.flush(&[], sink)?;

        let (slot_bytes, arena_bytes) = (self.texts.as_bytes(), self.arena.bytes());
        let (mut short, mut long) = (numbers, Gather::default());
        self.texts.each(|index, id, count| match home(id) {
            Home::Slot(len) => {
                let start = (index * size_of::<Slot<TextId>>()) as u32;
                short.push_text(slot_bytes, Span { start, end: start + len }, count, sink)
            }
            Home::Arena(span) => long.push_text(arena_bytes, span, count, sink),
        })?;
        short.flush(slot_bytes, sink)?;
        long.flush(arena_bytes, sink)
    }

    pub fn clear(&mut self) -> Result<()> {
        self.arena.clear();
        self.numbers.clear()?;
        self.texts.clear()
    }
}

/// Picks the slots that hold ids of type `I`, along with what adding to them needs.
trait Holds<I> {
    fn parts(&mut self) -> (&mut Slots<I>, &Hasher, &mut Arena, &mut Vec<u16>);
}

impl Holds<u64> for Table {
    fn parts(&mut self) -> (&mut Slots<u64>, &Hasher, &mut Arena, &mut Vec<u16>) {
        (&mut self.numbers, &self.hasher, &mut self.arena, &mut self.missed.indices)
    }
}

impl Holds<TextId> for Table {
    fn parts(&mut self) -> (&mut Slots<TextId>, &Hasher, &mut Arena, &mut Vec<u16>) {
        (&mut self.texts, &self.hasher, &mut self.arena, &mut self.missed.indices)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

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

    #[test]
    fn a_table_of_given_keys_has_room_for_them_all() {
        for len in [0, 1, 127, 513, 8200, 33_000] {
            let keys: Vec<_> = (0..len).map(mixed_key).collect();
            let table = Table::of(&keys).unwrap();
            assert!(keys.iter().all(|key| table.get(key.as_raw()) == Some(0)));
            assert_eq!(table.get(mixed_key(len).as_raw()), None);
        }
    }
}
