//! Phase one: keys into partitions.
//!
//! Each thread has a [`PreAggregator`], which absorbs the keys that repeat, and a [`Scatter`], which
//! buffers the others by partition and appends them as blocks to the shared [`Partitions`].

mod admission;
mod block_writer;
mod bounds;
mod pre_aggregation;
mod pressure;
mod scatter;

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub(crate) use admission::{Admission, Outcome};
use bounds::Bounds;
pub(crate) use pre_aggregation::PreAggregator;
pub(crate) use pressure::Pressure;
pub(crate) use scatter::{BufferSizes, Scatter};

use crate::batch::{KEY_PADDING, Router};
use crate::block::{Block, TEXT_BLOCK};
use crate::error::Result;
use crate::spill::{Appender, Space, Stream};
use crate::sys::sync::lock;

/// A longer block than this, header included, holds one key.
const LONGEST_BLOCK_OF_MANY: usize = TEXT_BLOCK + KEY_PADDING;
/// The bounds of so many partitions are small enough to keep through phase two.
const MOST_BOUNDED: u32 = 1100;

/// The blocks of each partition.
///
/// When the space is full, the highest partition is *evicted*: its blocks are freed and later ones
/// ignored. So appending never lacks room, and the partitions that are left are whole.
pub(crate) struct Partitions {
    pub router: Router,
    pub pressure: Arc<Pressure>,
    /// If counts are bounded, the bounds of the scatters that have finished.
    bounds: Mutex<Option<Bounds>>,
    longest_key: AtomicUsize,
    slots: Vec<Mutex<Slot>>,
    /// The texts routed to any partition, kept or not. Their hash spreads them evenly.
    texts: AtomicU64,
    /// The partitions that are kept, and not yet taken by [`Partitions::next`].
    waiting: Mutex<Range<u32>>,
    /// Those that have stopped waiting to be taken in another order, the next one last.
    queued: Mutex<Vec<u32>>,
    wanted: Range<u32>,
    /// The wanted partitions from here on have been evicted. It changes only while `waiting` is locked.
    end: AtomicU32,
}

struct Slot {
    partition: Partition,
    /// The numbers routed here, whether kept or not, less those that repeat the one before. They go by
    /// their value, so some partitions may get far more than others.
    numbers: u64,
    /// Whether it has a key that is longer than a block of many. Merging has no room to read one.
    has_long_key: bool,
}

/// The blocks of one partition.
pub(crate) struct Partition {
    pub blocks: Stream,
    pub rows: u64,
}

impl Partitions {
    /// Keeps only the partitions in `wanted`.
    pub fn new(space: &Arc<Space>, router: Router, wanted: Range<u32>, pressure: Arc<Pressure>) -> Arc<Self> {
        let slot = |_| {
            Mutex::new(Slot {
                partition: Partition { blocks: Stream::new(space), rows: 0 },
                numbers: 0,
                has_long_key: false,
            })
        };
        let slots = (0..router.partitions()).map(slot).collect();
        Arc::new(Partitions {
            pressure,
            bounds: Mutex::default(),
            queued: Mutex::default(),
            longest_key: LONGEST_BLOCK_OF_MANY.into(),
            texts: 0.into(),
            router,
            slots,
            end: wanted.end.into(),
            waiting: wanted.clone().into(),
            wanted,
        })
    }

    /// The wanted partitions that have not been evicted.
    pub fn kept(&self) -> Range<u32> {
        self.wanted.start..self.end.load(Relaxed)
    }

    /// No key here is longer.
    pub fn longest_key(&self) -> usize {
        self.longest_key.load(Relaxed)
    }

    pub fn has_evicted(&self) -> bool {
        self.kept() != self.wanted
    }

    /// Makes the scatters that are yet to start bound the counts of each partition. The router must be private.
    pub fn bound_counts(&self) {
        *lock(&self.bounds) = (self.router.partitions() <= MOST_BOUNDED).then(|| Bounds::new(&self.router));
    }

    fn new_bounds(&self) -> Option<Bounds> {
        lock(&self.bounds).as_ref().map(|_| Bounds::new(&self.router))
    }

    /// Takes the bounds of a scatter that has finished. If it has none, no others hold.
    fn add_bounds(&self, more: Option<Bounds>) {
        let mut bounds = lock(&self.bounds);
        *bounds = bounds.take().zip(more).map(|(bounds, more)| more.merge(&bounds));
    }

    /// No key of partition `index` counts more, once phase one is over.
    pub fn most_count(&self, index: u32) -> u64 {
        lock(&self.bounds).as_ref().map_or(u64::MAX, |bounds| bounds.most_count(index))
    }

    /// Has those with the highest bounds taken first. None can be evicted after this.
    pub fn put_highest_first(&self) {
        let mut queued: Vec<_> = std::mem::take(&mut *lock(&self.waiting)).collect();
        queued.sort_by_cached_key(|&index| self.most_count(index));
        *lock(&self.queued) = queued;
    }

    /// Notes that `rows` texts are routed to partition `index`, and returns whether it is kept.
    fn offer_texts(&self, index: usize, rows: usize) -> bool {
        self.texts.fetch_add(rows as u64, Relaxed);
        self.kept().contains(&(index as u32))
    }

    /// The same for `rows` of numbers.
    fn offer_numbers<T, K: Eq>(&self, index: usize, rows: &[T], key: impl Fn(&T) -> K) -> bool {
        let changes: u32 = rows.iter().zip(&rows[1..]).map(|(a, b)| u32::from(key(a) != key(b))).sum();
        lock(&self.slots[index]).numbers += 1 + u64::from(changes);
        self.kept().contains(&(index as u32))
    }

    /// About what share of all distinct keys the kept partitions have.
    pub fn share_kept(&self) -> f64 {
        let texts_each = self.texts.load(Relaxed) as f64 / self.slots.len() as f64;
        let keys = |index: u32| lock(&self.slots[index as usize]).numbers as f64 + texts_each;
        self.kept().map(keys).sum::<f64>() / (0..self.router.partitions()).map(keys).sum::<f64>().max(1.0)
    }

    /// The bytes of all kept blocks.
    pub fn bytes(&self) -> u64 {
        self.slots.iter().map(|slot| lock(slot).partition.blocks.len()).sum()
    }

    pub fn append(&self, index: u32, block: Block) -> Result<()> {
        self.note_length(index, block.len());
        self.append_with(index, block.rows, |out| out.write(&block.parts))
    }

    /// Takes note that partition `index` is about to get a key of up to `len` bytes.
    fn note_length(&self, index: u32, len: usize) {
        if len > LONGEST_BLOCK_OF_MANY {
            self.longest_key.fetch_max(len, Relaxed);
            lock(&self.slots[index as usize]).has_long_key = true;
        }
    }

    /// Appends the blocks of `rows` rows that `fill` writes, with no other between them.
    fn append_with(
        &self,
        index: u32,
        rows: usize,
        mut fill: impl FnMut(&mut Appender) -> Result<()>,
    ) -> Result<()> {
        loop {
            let mut slot = lock(&self.slots[index as usize]);
            if !self.kept().contains(&index) {
                return Ok(());
            }
            if slot.partition.blocks.append_with(&mut fill)? {
                slot.partition.rows += rows as u64;
                return Ok(());
            }
            drop(slot);
            self.evict();
        }
    }

    /// Frees the highest partition that is still waiting. Returns false if none is.
    pub fn evict(&self) -> bool {
        // The lock is held until the room is free, so that nobody evicts another for want of it.
        let mut waiting = lock(&self.waiting);
        let Some(index) = waiting.next_back() else { return false };
        self.end.store(index, Relaxed);
        drop(self.take(index));
        true
    }

    fn take(&self, index: u32) -> Partition {
        let partition = &mut lock(&self.slots[index as usize]).partition;
        Partition { blocks: partition.blocks.take(), rows: partition.rows }
    }

    /// Gives `merge` the blocks that partition `index` has so far. It routes their keys here again,
    /// and returns how many rows they now make. Returns the rows before and after.
    pub fn merge(&self, index: u32, merge: impl FnOnce(Partition) -> Result<u64>) -> Result<(u64, u64)> {
        let slot = &self.slots[index as usize];
        let partition = {
            let Slot { partition, has_long_key: false, .. } = &mut *lock(slot) else { return Ok((0, 0)) };
            Partition { blocks: partition.blocks.take(), rows: std::mem::take(&mut partition.rows) }
        };
        let (before, after) = (partition.rows, merge(partition)?);
        // Those keys have been offered twice.
        let numbers = &mut lock(slot).numbers;
        *numbers = numbers.saturating_sub(after);
        Ok((before, after))
    }

    /// Takes the next partition, once phase one is over.
    pub fn next(&self) -> Option<(u32, Partition)> {
        let index = lock(&self.waiting).next().or_else(|| lock(&self.queued).pop())?;
        Some((index, self.take(index)))
    }
}
