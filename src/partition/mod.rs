//! Phase one: keys into partitions.
//!
//! Each thread has a [`HotTable`], which absorbs the keys that repeat, and a [`Scatter`], which
//! buffers the others by partition and appends them as blocks to the shared [`Partitions`].

mod hot;
mod pressure;
mod scatter;

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub(crate) use hot::HotTable;
pub(crate) use pressure::Pressure;
pub(crate) use scatter::{Lanes, Scatter};

use crate::block::Block;
use crate::error::Result;
use crate::key::Router;
use crate::spill::{Space, Stream};
use crate::sync::lock;

/// The blocks of each partition.
///
/// When the space is full, the highest partition is *shed*: its blocks are freed and later ones
/// ignored. So appending never lacks room, and the partitions that are left are whole.
pub(crate) struct Partitions {
    pub router: Router,
    pub pressure: Arc<Pressure>,
    slots: Vec<Mutex<Slot>>,
    /// The partitions that are kept, and not yet taken by [`Partitions::next`].
    waiting: Mutex<Range<u32>>,
    wanted: Range<u32>,
    /// The wanted partitions from here on have been shed. It changes only while `waiting` is locked.
    end: AtomicU32,
}

struct Slot {
    partition: Partition,
    /// The rows routed here, whether kept or not.
    routed: u64,
}

/// The blocks of one partition.
pub(crate) struct Partition {
    pub blocks: Stream,
    pub rows: u64,
}

impl Partitions {
    /// Keeps only the partitions in `wanted`.
    pub fn new(space: &Arc<Space>, router: Router, wanted: Range<u32>, pressure: Arc<Pressure>) -> Arc<Self> {
        let slot =
            |_| Mutex::new(Slot { partition: Partition { blocks: Stream::new(space), rows: 0 }, routed: 0 });
        let slots = (0..router.partitions()).map(slot).collect();
        Arc::new(Partitions {
            router,
            pressure,
            slots,
            end: wanted.end.into(),
            waiting: wanted.clone().into(),
            wanted,
        })
    }

    /// The wanted partitions that have not been shed.
    pub fn kept(&self) -> Range<u32> {
        self.wanted.start..self.end.load(Relaxed)
    }

    pub fn has_shed(&self) -> bool {
        self.kept() != self.wanted
    }

    /// Notes that `rows` rows are routed to partition `index`, and returns whether it is kept.
    fn offer(&self, index: usize, rows: usize) -> bool {
        lock(&self.slots[index]).routed += rows as u64;
        self.kept().contains(&(index as u32))
    }

    /// The rows that were routed to any partition, whether kept or not.
    pub fn routed(&self) -> u64 {
        self.slots.iter().map(|slot| lock(slot).routed).sum()
    }

    /// The bytes of all kept blocks.
    pub fn bytes(&self) -> u64 {
        self.slots.iter().map(|slot| lock(slot).partition.blocks.len()).sum()
    }

    pub fn append(&self, index: u32, block: Block) -> Result<()> {
        loop {
            let mut slot = lock(&self.slots[index as usize]);
            if !self.kept().contains(&index) {
                return Ok(());
            }
            if slot.partition.blocks.append(&block.parts)? {
                slot.partition.rows += block.rows as u64;
                return Ok(());
            }
            drop(slot);
            self.shed();
        }
    }

    /// Frees the highest partition that is still waiting. Returns false if none is.
    pub fn shed(&self) -> bool {
        // The lock is held until the room is free, so that nobody sheds another for want of it.
        let mut waiting = lock(&self.waiting);
        let Some(index) = waiting.next_back() else { return false };
        self.end.store(index, Relaxed);
        drop(self.take(index));
        true
    }

    fn take(&self, index: u32) -> Partition {
        let partition = &mut lock(&self.slots[index as usize]).partition;
        Partition { blocks: partition.blocks.take(), rows: std::mem::take(&mut partition.rows) }
    }

    /// Takes the blocks that partition `index` has so far, to route their keys to it again.
    pub fn take_back(&self, index: u32) -> Partition {
        let partition = self.take(index);
        lock(&self.slots[index as usize]).routed -= partition.rows;
        partition
    }

    /// Takes the lowest partition that is waiting, once phase one is over.
    pub fn next(&self) -> Option<(u32, Partition)> {
        let index = lock(&self.waiting).next()?;
        Some((index, self.take(index)))
    }
}
