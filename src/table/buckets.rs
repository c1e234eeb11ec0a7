//! Open addressing by cache lines, once for both kinds of table.
//!
//! A bucket is a vector of ids and a vector of their values, so one comparison searches it. Its lanes
//! fill in order, an id of 0 marks a vacant one, and a full bucket overflows into the next.

use std::ops::{Index, IndexMut};

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{u32x8, u64x4};

use crate::error::Result;
use crate::sys::Buffer;
use crate::sys::simd::prefetch;

/// Keys are hashed, prefetched and probed this many at a time.
pub(super) const GROUP: usize = 256;
const FEWEST: usize = 256;
/// Up to this many buckets stay in the cache and cost little, so they are kept too sparse to overflow.
const CACHED: usize = 1 << 13;

/// Half of a bucket.
pub(super) trait Lanes: Pod + Index<usize, Output = Self::Item> + IndexMut<usize> {
    type Item: Pod + Eq;
    const LEN: usize = size_of::<Self>() / size_of::<Self::Item>();

    /// A bit for each lane that holds `item`.
    fn find<S: Simd>(&self, simd: S, item: Self::Item) -> u64;
}

impl Lanes for [u64; 4] {
    type Item = u64;

    #[inline(always)]
    fn find<S: Simd>(&self, simd: S, item: u64) -> u64 {
        u64x4::load_array_ref(simd, self).simd_eq(item).to_bitmask()
    }
}

impl Lanes for [u32; 8] {
    type Item = u32;

    #[inline(always)]
    fn find<S: Simd>(&self, simd: S, item: u32) -> u64 {
        u32x8::load_array_ref(simd, self).simd_eq(item).to_bitmask()
    }
}

/// The ids, and their values.
pub(super) type Bucket<L> = [L; 2];

/// A power of two of buckets.
pub(super) struct Buckets<L> {
    /// With one more, so that a key inside a bucket has padding like any other.
    padded: Buffer<Bucket<L>>,
    /// The lanes in use.
    pub len: usize,
}

impl<L: Lanes> Buckets<L> {
    pub fn new() -> Result<Self> {
        Self::with_count(FEWEST)
    }

    fn with_count(count: usize) -> Result<Self> {
        let padded = if count > FEWEST { Buffer::resident(count + 1) } else { Buffer::zeroed(count + 1) }?;
        Ok(Buckets { padded, len: 0 })
    }

    #[inline(always)]
    pub fn all(&self) -> &[Bucket<L>] {
        &self.padded[..self.padded.len() - 1]
    }

    #[inline(always)]
    pub fn all_mut(&mut self) -> &mut [Bucket<L>] {
        let count = self.padded.len() - 1;
        &mut self.padded[..count]
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.padded)
    }

    pub fn memory(&self) -> usize {
        self.as_bytes().len()
    }

    fn lanes(&self) -> usize {
        self.all().len() * L::LEN
    }

    /// How many more ids it can take, short of being so full that searches get long.
    pub fn room(&self) -> usize {
        self.lanes() / 4 * 3 - self.len
    }

    /// A hash, shifted right by this much, is the first bucket to try.
    #[inline(always)]
    pub fn shift(&self) -> u32 {
        u32::BITS - self.all().len().trailing_zeros()
    }

    /// Starts loading the buckets at `homes`, if they may have left the cache.
    #[inline(always)]
    pub fn prefetch(&self, homes: impl Iterator<Item = u32>) {
        let all = self.all();
        if all.len() > CACHED {
            homes.for_each(|home| prefetch(all.as_ptr().wrapping_add(home as usize)));
        }
    }

    /// Calls `visit` with the bucket and lane of each id whose value is `wanted`.
    #[inline(always)]
    pub fn each(
        &self,
        wanted: impl Fn(L::Item) -> bool,
        mut visit: impl FnMut(usize, usize) -> Result<()>,
    ) -> Result<()> {
        if self.len == 0 {
            return Ok(());
        }
        let at_once = 64 / L::LEN;
        for (first, buckets) in (0..).step_by(at_once).zip(self.all().chunks_exact(at_once)) {
            // A mask first, because a branch on each lane would be mispredicted half of the time.
            let is_used = |lane: usize| {
                let [ids, values] = &buckets[lane / L::LEN];
                (ids[lane % L::LEN] != L::Item::zeroed()) & wanted(values[lane % L::LEN])
            };
            let mut used: u64 = (0..64).map(|lane| u64::from(is_used(lane)) << lane).sum();
            while used != 0 {
                let lane = used.trailing_zeros() as usize;
                visit(first + lane / L::LEN, lane % L::LEN)?;
                used &= used - 1;
            }
        }
        Ok(())
    }

    /// Doubles, if `more` ids call for it and the old and new buckets fit in `memory` together.
    #[inline(always)]
    pub fn reserve<S: Simd>(
        &mut self,
        simd: S,
        more: usize,
        memory: usize,
        hash: impl Fn(L::Item) -> u32,
    ) -> Result<()> {
        let eighths = if self.all().len() < CACHED { 2 } else { 5 };
        if self.len + more <= self.lanes() / 8 * eighths || 3 * self.memory() > memory {
            return Ok(());
        }
        let mut grown = Self::with_count(2 * self.all().len())?;
        let (shift, from, to) = (grown.shift(), self.all(), grown.all_mut());
        self.each(
            |_| true,
            #[inline(always)]
            |bucket, lane| {
                let [id, value] = [0, 1].map(|half| from[bucket][half][lane]);
                seek(simd, to, (hash(id) >> shift, id), |_| false).fill(to, id, value);
                Ok(())
            },
        )?;
        self.padded = grown.padded;
        Ok(())
    }

    /// Empties the buckets, and keeps as many as the ids they held would need again.
    pub fn clear(&mut self) -> Result<()> {
        if self.all().len() > FEWEST && self.len * 32 < self.lanes() {
            *self = Self::with_count((self.len * 4 / L::LEN).next_power_of_two().max(FEWEST))?;
        } else if self.len > 0 {
            self.padded.fill(Bucket::zeroed());
            self.len = 0;
        }
        Ok(())
    }
}

/// The lane in which a key is, or would go.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub bucket: usize,
    pub lane: usize,
    pub found: bool,
}

impl Place {
    #[inline(always)]
    pub fn value<L: Lanes>(self, buckets: &[Bucket<L>]) -> L::Item {
        buckets[self.bucket][1][self.lane]
    }

    #[inline(always)]
    pub fn fill<L: Lanes>(self, buckets: &mut [Bucket<L>], id: L::Item, value: L::Item) {
        let [ids, values] = &mut buckets[self.bucket];
        (ids[self.lane], values[self.lane]) = (id, value);
    }
}

/// The first lane from bucket `home` on that is vacant, or holds `id` and a value that `is_it` accepts.
#[inline(always)]
pub(super) fn seek<S: Simd, L: Lanes>(
    simd: S,
    buckets: &[Bucket<L>],
    (home, id): (u32, L::Item),
    is_it: impl Fn(L::Item) -> bool,
) -> Place {
    let mut bucket = home as usize;
    loop {
        let [ids, values] = &buckets[bucket];
        let mut alike = ids.find(simd, id);
        while alike != 0 {
            let lane = alike.trailing_zeros() as usize % L::LEN;
            if is_it(values[lane]) {
                return Place { bucket, lane, found: true };
            }
            alike &= alike - 1;
        }
        let vacant = ids.find(simd, L::Item::zeroed());
        if vacant != 0 {
            return Place { bucket, lane: vacant.trailing_zeros() as usize % L::LEN, found: false };
        }
        bucket = (bucket + 1) & (buckets.len() - 1);
    }
}
