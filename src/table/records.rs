//! Counts of longer texts: records in an arena, and buckets of hashes that point at them.
//!
//! A group of keys goes through one step at a time. Each step starts loading what the next will need,
//! and sorts the keys into bit sets, so that no branch waits for memory or is hard to predict.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64};

use super::Limits;
use super::arena::{Arena, NARROW, View};
use super::buckets::{Bucket, Buckets, GROUP, Lanes, seek};
use crate::batch::{Batch, Hasher, Keys, Span};
use crate::error::Result;

/// An id is a key's hash with its lowest bit set, and its value is the offset of the key's record.
pub(super) struct Records {
    pub buckets: Buckets<[u32; 8]>,
    pub arena: Arena,
}

/// What the rows of a batch do to the value that each record holds.
pub(super) trait Update {
    /// The value of a key that `row` is the first to bring.
    fn first(&self, row: usize) -> u64;

    /// Follows [`Self::first`] if there was room for the key.
    fn admitted(&mut self, _row: usize) {}

    /// What a `value` becomes when `row` brings its key again, if it changes.
    fn again(&mut self, row: usize, value: u64) -> Option<u64>;

    /// Is told the hashes of the rows that there was no room for, in order.
    fn missed(&mut self, _hashes: &[u32]) {}
}

/// Adds each row's weight, or 1.
pub(super) struct Counting<'a> {
    pub weights: Option<&'a [u64]>,
    /// Where to list the hashes of the rows that there is no room for, if anywhere.
    pub missed_hashes: Option<&'a mut Vec<u32>>,
}

impl Update for Counting<'_> {
    #[inline(always)]
    fn first(&self, row: usize) -> u64 {
        self.weights.map_or(1, |weights| weights[row])
    }

    /// The job has checked the sum of all weights, so no count wraps.
    #[inline(always)]
    fn again(&mut self, row: usize, count: u64) -> Option<u64> {
        Some(count.wrapping_add(self.first(row)))
    }

    fn missed(&mut self, hashes: &[u32]) {
        self.missed_hashes.iter_mut().for_each(|all| all.extend_from_slice(hashes));
    }
}

/// A bit for each text of a group.
type Bits = [u64; GROUP / 64];

/// A group of texts on their way through the steps.
struct Group {
    hashes: [u32; GROUP],
    /// For each text whose first bucket has its hash, the record that goes with that.
    records: [u32; GROUP],
    /// Those texts, and the ones that are yet to be found.
    likely: Bits,
    others: Bits,
    /// Whether all are known to be [`NARROW`]. To choose for each text would be a branch that is hard to predict.
    are_narrow: bool,
}

impl Group {
    const EMPTY: Group =
        Group { hashes: [0; _], records: [0; _], likely: [0; _], others: [0; _], are_narrow: false };

    /// Looks for the first `len` hashes in their first buckets.
    #[inline(always)]
    fn probe<S: Simd>(&mut self, simd: S, buckets: &[Bucket<[u32; 8]>], shift: u32, len: usize) {
        let mut lanes = [0; GROUP];
        for ((&hash, record), lanes) in self.hashes[..len].iter().zip(&mut self.records).zip(&mut lanes) {
            let [ids, offsets] = &buckets[(hash >> shift) as usize];
            let found = ids.find(simd, hash | 1);
            *record = offsets[found.trailing_zeros() as usize % 8];
            *lanes = found as u8;
        }
        for (word, lanes) in lanes.as_chunks::<64>().0.iter().enumerate() {
            let in_use = u64::MAX.unbounded_shr((64 * (word + 1)).saturating_sub(len) as u32);
            self.others[word] = u8x64::load_array_ref(simd, lanes).simd_eq(0).to_bitmask() & in_use;
            self.likely[word] = !self.others[word] & in_use;
        }
    }

    /// Gives `again` the index and the value of each likely text that is its record's. The rest join the others.
    #[inline(always)]
    fn confirm<S: Simd>(
        &mut self,
        simd: S,
        mut arena: View<&mut [u8], (&mut usize, usize)>,
        (bytes, spans): (&[u8], &[Span]),
        mut again: impl FnMut(usize, u64) -> Option<u64>,
    ) {
        let failed = filter_bits(
            self.likely,
            #[inline(always)]
            |i| {
                let holds = match self.are_narrow {
                    true => arena.holds_narrow(simd, self.records[i], bytes, spans[i]),
                    false => arena.holds(simd, self.records[i], bytes, spans[i]),
                };
                if holds {
                    arena.update(self.records[i], |value| again(i, value));
                }
                !holds
            },
        );
        self.others = std::array::from_fn(|word| self.others[word] | failed[word]);
    }
}

/// Those of `bits` whose index `keeps` accepts. It is given them in order.
#[inline(always)]
fn filter_bits(mut bits: Bits, mut keeps: impl FnMut(usize) -> bool) -> Bits {
    for (index, word) in bits.iter_mut().enumerate() {
        let (mut rest, mut kept) = (*word, 0);
        while rest != 0 {
            if keeps((64 * index + rest.trailing_zeros() as usize) % GROUP) {
                kept |= rest & rest.wrapping_neg();
            }
            rest &= rest - 1;
        }
        *word = kept;
    }
    bits
}

#[inline(always)]
fn each_bit(bits: Bits, mut visit: impl FnMut(usize)) {
    filter_bits(
        bits,
        #[inline(always)]
        |index| {
            visit(index);
            false
        },
    );
}

impl Records {
    pub fn new(memory: usize) -> Result<Self> {
        Ok(Records { buckets: Buckets::new()?, arena: Arena::new(memory)? })
    }

    pub fn memory(&self) -> usize {
        self.buckets.memory() + self.arena.memory()
    }

    /// What its keys would take in a large table, which uses about half of its lanes.
    pub fn memory_if_large(&self) -> usize {
        2 * size_of::<[u32; 2]>() * self.buckets.len + self.arena.len()
    }

    /// Lets each text `update` its record, and lists those that there is no room for in `missed`, in order.
    pub fn update(
        &mut self,
        (bytes, spans): (&[u8], &[Span]),
        update: &mut impl Update,
        hasher: &Hasher,
        limits: Limits,
        missed: &mut Vec<u16>,
    ) -> Result<()> {
        let (level, mut group) = (hasher.level(), Group::EMPTY);
        for (first, spans) in (0..).step_by(GROUP).zip(spans.chunks(GROUP)) {
            let admit = limits.keys.saturating_sub(self.buckets.len).min(spans.len());
            let for_buckets = limits.memory.saturating_sub(self.arena.memory());
            dispatch!(level, simd => self.buckets.reserve(simd, admit, for_buckets, |id| id))?;
            self.arena.allow((limits.memory + limits.longest_key).saturating_sub(self.buckets.memory()));

            // Each step is a function of its own, so that its loop has all the registers.
            let (texts, group) = ((bytes, spans), &mut group);
            self.probe(texts, hasher, group);
            dispatch!(level, simd => group.confirm(simd, self.arena.open(), texts, |i, value| update.again(first + i, value)));
            dispatch!(level, simd => self.add_others(simd, texts, group, (update, first), admit));
            if group.others != [0; _] {
                let (mut rows, mut len) = ([0; GROUP], 0);
                each_bit(group.others, |i| {
                    (rows[len % GROUP], group.records[len % GROUP]) = ((first + i) as u16, group.hashes[i]);
                    len += 1;
                });
                missed.extend_from_slice(&rows[..len]);
                update.missed(&group.records[..len]);
            }
        }
        Ok(())
    }

    /// Hashes up to a group of texts, and looks in the first bucket of each.
    fn probe(&self, (bytes, spans): (&[u8], &[Span]), hasher: &Hasher, group: &mut Group) {
        let (shift, len) = (self.buckets.shift(), spans.len());
        hasher.fill(Keys::Texts { bytes, spans }, &mut group.hashes[..len]);
        self.buckets.prefetch(group.hashes[..len].iter().map(|hash| hash >> shift));
        dispatch!(hasher.level(), simd => group.probe(simd, self.buckets.all(), shift, len));
        if !self.arena.is_cached() {
            group.are_narrow = spans.iter().all(|span| span.len() <= NARROW);
            each_bit(group.likely, |i| self.arena.prefetch(group.records[i], group.are_narrow));
        }
    }

    /// Adds the texts of `group` that have not been found, and admits up to `admit` new ones. Only those
    /// that it turns away stay among the others.
    #[inline(always)]
    fn add_others<S: Simd>(
        &mut self,
        simd: S,
        (bytes, spans): (&[u8], &[Span]),
        group: &mut Group,
        (update, first): (&mut impl Update, usize),
        admit: usize,
    ) {
        let (shift, room) = (self.buckets.shift(), admit.min(self.buckets.room()));
        let (buckets, mut arena, mut added) = (self.buckets.all_mut(), self.arena.open(), 0);
        group.others = filter_bits(
            group.others,
            #[inline(always)]
            |i| {
                let (key, id) = (spans[i], group.hashes[i] | 1);
                let is_it = {
                    #[inline(always)]
                    |record| arena.holds(simd, record, bytes, key)
                };
                let place = seek(simd, buckets, (id >> shift, id), is_it);
                if place.found {
                    arena.update(place.value(buckets), |value| update.again(first + i, value));
                } else if added < room
                    && let Some(record) = arena.push(bytes, key, update.first(first + i))
                {
                    place.fill(buckets, id, record);
                    update.admitted(first + i);
                    added += 1;
                } else {
                    return true;
                }
                false
            },
        );
        self.buckets.len += added;
    }

    /// Calls `visit`, in no order, with the index of each text, and its count if it is here.
    #[inline(always)]
    pub fn look_up(&self, batch: Batch, hasher: &Hasher, mut visit: impl FnMut(usize, Option<u64>)) {
        let Keys::Texts { bytes, spans } = batch.keys else { return };
        let (buckets, shift, arena) = (self.buckets.all(), self.buckets.shift(), self.arena.view());
        let mut group = Group::EMPTY;
        for (first, spans) in (0..).step_by(GROUP).zip(spans.chunks(GROUP)) {
            self.probe((bytes, spans), hasher, &mut group);
            // With those that are likely to be here apart from the others, the branches are easy to predict.
            dispatch!(hasher.level(), simd => for bits in [group.likely, group.others] {
                each_bit(bits, #[inline(always)] |i| {
                    let (key, hash) = (spans[i], group.hashes[i]);
                    let is_it = {
                        #[inline(always)]
                        |record| arena.holds(simd, record, bytes, key)
                    };
                    let place = seek(simd, buckets, (hash >> shift, hash | 1), is_it);
                    visit(first + i, place.found.then(|| arena.count(place.value(buckets))));
                });
            })
        }
    }
}
