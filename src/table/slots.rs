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
pub(super) const GROUP: usize = 256;
pub(super) const FEWEST_SLOTS: usize = 1024;
/// Up to this many slots, an eighth of them are used: a key found at the first try costs no
/// mispredicted branch, and vacant slots cost no cache. Beyond it, half are used.
const SPARSE_SLOTS: usize = 1 << 16;
/// Vacant slots after the last, so that a key inside a slot has padding like any other.
const PADDING_SLOTS: usize = 3;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Slot<I> {
    pub id: I,
    pub count: u64,
}

/// A key that has been hashed, and the first slot to try.
#[derive(Clone, Copy)]
struct Staged<I> {
    id: I,
    home: usize,
}

/// A power of two of slots, at most half of them in use while they can grow, and then three quarters.
pub(super) struct Slots<I> {
    slots: Buffer<Slot<I>>,
    len: usize,
    staged: Vec<Staged<I>>,
}

impl<I: Id> Slots<I> {
    pub fn new(capacity: usize) -> Result<Self> {
        let slots = Buffer::zeroed(capacity + PADDING_SLOTS)?;
        if capacity > FEWEST_SLOTS {
            slots.prefer_huge_pages(0);
            slots.touch(0..capacity);
        }
        Ok(Slots { slots, len: 0, staged: vec![Staged { id: I::zeroed(), home: 0 }; GROUP] })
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
        weight: impl Fn(usize) -> u64 + Copy,
        admit: usize,
        (hasher, arena): (&Hasher, &mut Arena),
        missed: &mut Vec<u16>,
    ) {
        let probe = Probe::new(self.capacity());
        let most = (self.len + admit).min(self.capacity() / 4 * 3);
        let (slots, staged) = (&mut *self.slots, &mut self.staged[..group.len()]);
        stage(keys, group.clone(), hasher, (probe, slots), staged);
        let mut len = self.len;
        for (first, staged) in group.step_by(64).zip(staged.chunks(64)) {
            let mut others = if staged[0].id.is_indirect() {
                staged.iter().for_each(|staged| staged.id.prefetch_rest(slots[staged.home].id, arena));
                u64::MAX >> (64 - staged.len())
            } else {
                add_at_home(slots, staged, |i| weight(first + i))
            };
            while others != 0 {
                let i = others.trailing_zeros() as usize;
                others &= others - 1;
                let (index, Staged { id, home }) = (first + i, staged[i]);
                let (at, found) = probe.seek(slots, home, |held| keys.matches(index, id, held, arena));
                if found {
                    slots[at].count = slots[at].count.wrapping_add(weight(index));
                } else if len < most
                    && let Some(id) = keys.admit(index, id, arena)
                {
                    slots[at] = Slot { id, count: weight(index) };
                    len += 1;
                } else {
                    missed.push(index as u16);
                }
            }
        }
        self.len = len;
    }

    /// Calls `visit` with the index of each of `keys` and its count, if it is here.
    #[inline(always)]
    pub fn look_up<F: Family<Id = I>>(
        &self,
        keys: F,
        hasher: &Hasher,
        arena: &Arena,
        mut visit: impl FnMut(usize, Option<u64>),
    ) {
        let (probe, slots) = (Probe::new(self.capacity()), &*self.slots);
        for (index, id) in keys.ids(0..keys.len(), hasher).enumerate() {
            let home = probe.home(id.hash(hasher));
            // Most keys are settled by their first slot, and which way is hard to predict.
            let (held, count) = (slots[home].id, slots[home].count);
            let found = id.is_at(held);
            if found | held.is_vacant() {
                visit(index, found.then_some(count));
            } else {
                let (at, found) = probe.seek(slots, home, |held| keys.matches(index, id, held, arena));
                visit(index, found.then(|| slots[at].count));
            }
        }
    }
}

/// Hashes the keys in `group`, and starts loading their first slots.
#[inline(never)]
fn stage<F: Family>(
    keys: F,
    group: Range<usize>,
    hasher: &Hasher,
    (probe, slots): (Probe, &[Slot<F::Id>]),
    staged: &mut [Staged<F::Id>],
) {
    for (id, staged) in keys.ids(group, hasher).zip(staged) {
        let home = probe.home(id.hash(hasher));
        prefetch(slots.as_ptr().wrapping_add(home));
        *staged = Staged { id, home };
    }
}

/// Counts those of at most 64 keys that are in their first slot, and returns a bit for each other.
///
/// No branch depends on what a slot holds. The job has checked the sum of all weights, so no count wraps.
#[inline(never)]
fn add_at_home<I: Id>(slots: &mut [Slot<I>], staged: &[Staged<I>], weight: impl Fn(usize) -> u64) -> u64 {
    let mut others = 0;
    for (i, &Staged { id, home }) in staged.iter().enumerate().rev() {
        let slot = &mut slots[home];
        let found = id.is_at(slot.id);
        slot.count = slot.count.wrapping_add(weight(i) * u64::from(found));
        others = 2 * others + u64::from(!found);
    }
    others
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
