//! Open addressing with linear probing, once for both families of keys.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::arena::Arena;
use super::family::{Family, Id};
use crate::budget::Buffer;
use crate::error::Result;
use crate::key::Hasher;
use crate::simd::prefetch;

/// Keys are hashed, prefetched and probed this many at a time.
pub(super) const GROUP: usize = 128;
pub(super) const FEWEST_SLOTS: usize = 1024;
/// Up to this many slots, an eighth of them are used: a key found at the first try costs no
/// mispredicted branch, and vacant slots cost no cache. Beyond it, half are used.
const SPARSE_SLOTS: usize = 1 << 16;
/// With no more keys than this, their slots are in the cache and prefetching only costs.
const CACHED_KEYS: usize = 4096;
/// Vacant slots after the last, so that a key inside a slot has padding like any other.
const PADDING_SLOTS: usize = 3;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Slot<I> {
    pub id: I,
    pub count: u64,
}

/// A power of two of slots, at most half of them in use.
pub(super) struct Slots<I> {
    slots: Buffer<Slot<I>>,
    len: usize,
}

impl<I: Id> Slots<I> {
    pub fn new(capacity: usize) -> Result<Self> {
        let slots = Buffer::zeroed(capacity + PADDING_SLOTS)?;
        slots.prefer_huge_pages(0);
        Ok(Slots { slots, len: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    fn capacity(&self) -> usize {
        self.slots.len() - PADDING_SLOTS
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.slots)
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.slots)
    }

    /// Calls `visit` with the index and content of each slot in use.
    #[inline(always)]
    pub fn each(&self, mut visit: impl FnMut(usize, I, u64) -> Result<()>) -> Result<()> {
        if self.len == 0 {
            return Ok(());
        }
        for (number, group) in self.slots[..self.capacity()].as_chunks::<64>().0.iter().enumerate() {
            // A mask first, because a branch on each slot would be mispredicted half of the time.
            let bit = |(i, slot): (usize, &Slot<I>)| u64::from(!{ slot.id }.is_vacant()) << i;
            let mut used: u64 = group.iter().enumerate().map(bit).sum();
            while used != 0 {
                let i = used.trailing_zeros() as usize;
                visit(number * 64 + i, group[i].id, group[i].count)?;
                used &= used - 1;
            }
        }
        Ok(())
    }

    /// Grows, if `more` keys call for it and the old and new slots fit in `memory` together.
    pub fn reserve(&mut self, more: usize, memory: usize, hasher: &Hasher) -> Result<()> {
        let keys_per_slot = if self.capacity() < SPARSE_SLOTS { 8 } else { 2 };
        if (self.len + more) * keys_per_slot <= self.capacity() || 3 * self.memory() > memory {
            return Ok(());
        }
        let mut grown = Self::new(2 * self.capacity())?;
        let probe = Probe::new(grown.capacity());
        let slots = &mut *grown.slots;
        self.each(|_, id, count| {
            let (at, _) = probe.seek(slots, probe.home(id.hash(hasher)), |_| false);
            slots[at] = Slot { id, count };
            Ok(())
        })?;
        self.slots = grown.slots;
        Ok(())
    }

    /// Empties the slots, and keeps as many as the keys they held would need again.
    pub fn clear(&mut self) -> Result<()> {
        if self.capacity() > FEWEST_SLOTS && self.len * 32 < self.capacity() {
            *self = Self::new((self.len * 8).next_power_of_two().max(FEWEST_SLOTS))?;
        } else if self.len > 0 {
            self.slots.fill(Slot::zeroed());
            self.len = 0;
        }
        Ok(())
    }

    /// Adds at most [`GROUP`] keys, of which at most `admit` may be new, and lists the others in `missed`.
    #[inline(always)]
    pub fn add<F: Family<Id = I>>(
        &mut self,
        (keys, group): (F, Range<usize>),
        weight: impl Fn(usize) -> u64,
        admit: usize,
        (hasher, arena): (&Hasher, &mut Arena),
        missed: &mut Vec<u16>,
    ) {
        let probe = Probe::new(self.capacity());
        let cached = self.len <= CACHED_KEYS;
        let most = (self.len + admit).min(self.capacity() / 2);
        let (slots, len) = (&mut *self.slots, &mut self.len);
        let mut add = {
            #[inline(always)]
            |slots: &mut [Slot<I>], index: usize, id: I, home: usize| {
                let (at, found) = probe.seek(slots, home, |held| keys.matches(index, id, held, arena));
                if found {
                    // The job has checked the sum of all weights, so no count wraps.
                    slots[at].count = slots[at].count.wrapping_add(weight(index));
                } else if *len < most
                    && let Some(id) = keys.admit(index, id, arena)
                {
                    slots[at] = Slot { id, count: weight(index) };
                    *len += 1;
                } else {
                    missed.push(index as u16);
                }
            }
        };
        if cached {
            for index in group {
                let id = keys.id(index, hasher);
                add(slots, index, id, probe.home(id.hash(hasher)));
            }
            return;
        }
        let mut staged = [(I::zeroed(), 0); GROUP];
        for (index, stage) in group.clone().zip(&mut staged) {
            let id = keys.id(index, hasher);
            *stage = (id, probe.home(id.hash(hasher)));
            prefetch(&slots[stage.1]);
        }
        for (index, &(id, home)) in group.zip(&staged) {
            add(slots, index, id, home);
        }
    }

    /// The count of key `index`, if it is here.
    #[inline(always)]
    pub fn get<F: Family<Id = I>>(
        &self,
        keys: F,
        index: usize,
        hasher: &Hasher,
        arena: &Arena,
    ) -> Option<u64> {
        let probe = Probe::new(self.capacity());
        let id = keys.id(index, hasher);
        let matches = |held| keys.matches(index, id, held, arena);
        let (at, found) = probe.seek(&self.slots, probe.home(id.hash(hasher)), matches);
        found.then(|| self.slots[at].count)
    }
}

/// The order in which slots are tried.
#[derive(Clone, Copy)]
struct Probe {
    shift: u32,
    mask: usize,
}

impl Probe {
    #[inline(always)]
    fn new(capacity: usize) -> Self {
        Probe { shift: u64::BITS - capacity.trailing_zeros(), mask: capacity - 1 }
    }

    #[inline(always)]
    fn home(self, hash: u64) -> usize {
        (hash >> self.shift) as usize
    }

    /// The first slot from `at` that `matches` or is vacant, and whether it matches.
    #[inline(always)]
    fn seek<I: Id>(self, slots: &[Slot<I>], mut at: usize, matches: impl Fn(I) -> bool) -> (usize, bool) {
        loop {
            let held = slots[at].id;
            if matches(held) {
                return (at, true);
            }
            if held.is_vacant() {
                return (at, false);
            }
            at = (at + 1) & self.mask;
        }
    }
}
