//! What settles most records of a join without the partitions, as in a hybrid hash join.
//!
//! A Bloom filter of one hash tells of most keys that are not in the list. The list's first keys are held
//! too, and a skewed list's commonest keys are among its first.

use std::sync::Mutex;

use super::list::KeySet;
use crate::batch::hash::scale;
use crate::batch::{Batch, Hasher, MAX_BATCH, Picker};
use crate::error::Result;
use crate::sys::simd::each_prefetched;
use crate::sys::sync::{lock, unwrap_lock};
use crate::sys::{Buffer, MIB};
use crate::table::KeyFilter;

/// Look-ups among more keys than take this would wait for memory.
const MOST_HELD: usize = 8 * MIB;
/// More bits than take this would cost a short list more to clear than they save a long one.
const MOST_BITS_MEMORY: usize = 64 * MIB;

/// A [`Screen`] while the list is being read.
pub(super) struct Draft {
    hasher: Hasher,
    bits: Mutex<Buffer<u64>>,
    /// With whether it has had room for all keys so far.
    held: Mutex<(KeySet, bool)>,
}

pub(super) struct Screen {
    may_be_listed: KeyFilter,
    held: KeySet,
}

/// One thread's room for screening.
#[derive(Default)]
pub(super) struct Scratch {
    possible: Picker,
    unsettled: Picker,
    listed: Vec<u64>,
}

impl Draft {
    pub fn new(memory: usize) -> Result<Self> {
        let for_held = (memory / 2).min(MOST_HELD);
        let for_bits = (memory - for_held).min(MOST_BITS_MEMORY);
        Ok(Draft {
            hasher: Hasher::random(),
            bits: Buffer::resident((for_bits / size_of::<u64>()).max(1))?.into(),
            held: (KeySet::new(for_held)?, true).into(),
        })
    }

    /// Takes note of some of the list's `keys`.
    pub fn add(&self, keys: Batch) -> Result<()> {
        if let (set, has_room @ true) = &mut *lock(&self.held) {
            *has_room = set.add(keys.keys)?;
        }
        let hashes = &mut [0; MAX_BATCH][..keys.len()];
        self.hasher.fill(keys.keys, hashes);
        let bits = &mut **lock(&self.bits);
        let len = 64 * bits.len() as u32;
        each_prefetched(
            bits.as_ptr(),
            hashes,
            |hash| scale(hash, len) / 64,
            |index, word| {
                bits[word] |= 1 << (scale(hashes[index], len) % 64);
            },
        );
        Ok(())
    }

    /// Once it has had all keys of the list.
    pub fn finish(self) -> Screen {
        let bits = unwrap_lock(self.bits);
        let may_be_listed = KeyFilter::default().within_bits(self.hasher, 64 * bits.len(), bits);
        Screen { may_be_listed, held: unwrap_lock(self.held).0 }
    }
}

impl Screen {
    /// The weights of those `records` that are sure to be listed, and the records that may be.
    pub fn apply<'a>(&self, records: Batch<'a>, scratch: &'a mut Scratch) -> (&'a [u64], Batch<'a>) {
        let Scratch { possible, unsettled, listed } = scratch;
        let records = self.may_be_listed.apply(records, possible);
        let is_held = &mut [false; MAX_BATCH][..records.len()];
        self.held.groups.find(records.keys, |row, is_there| is_held[row] = is_there);
        unsettled.choose_marked(is_held);
        listed.clear();
        listed.extend(unsettled.indices.iter().map(|&row| records.weight(row.into())));
        unsettled.choose(is_held.iter().map(|&is_held| !is_held));
        (listed, unsettled.pick(records))
    }
}
