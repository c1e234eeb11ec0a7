//! Phase one, from batches on: what each thread runs, and what they do together when space runs low.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::Engine;
use crate::aggregate::{Counter, Stage};
use crate::batch::{Batch, Residue, Router};
use crate::error::Result;
use crate::partition::{Partitions, PreAggregator, Scatter};
use crate::sys::sync::{lock, parallel};

/// Pre-aggregators that hold no more than this together, and all the keys, are counted as one partition.
const FEW_KEYS: usize = 1 << 16;

/// Keys are merged when the temporary memory, or the whole space, is this full.
const NEARLY_FULL: f64 = 7.0 / 8.0;
/// One in so many partitions shows whether a compaction pays.
const TRIAL_PARTITIONS: u32 = 64;
/// It pays if it leaves at most this share of the rows, as those are written and read once more. That is
/// worth more where it may save a pass, or keep the job off the disk.
const MOST_LEFT: f64 = 0.5;
const MOST_LEFT_IF_URGENT: f64 = 0.75;

fn nearly(full: u64) -> u64 {
    (full as f64 * NEARLY_FULL) as u64
}

/// One filling of the partitions.
pub(crate) struct Partitioning {
    engine: Engine,
    pub partitions: Arc<Partitions>,
    /// The space in use at which equal keys are next merged.
    compact_at: AtomicU64,
    compaction: Mutex<Compaction>,
}

/// A round of merging the equal keys in each partition, which makes the space in use follow the
/// distinct keys and not the rows. It is called off if the first partitions show that it does not pay.
#[derive(Default)]
struct Compaction {
    /// Where the last one stopped: the partitions that it merged would show too little gain.
    first: u32,
    /// Partitions that have been started, and finished.
    started: u32,
    finished: u32,
    rows_before: u64,
    rows_after: u64,
    /// Whether the space, or its memory, may run out before the next.
    is_urgent: bool,
}

impl Partitioning {
    pub fn new(engine: &Engine, partitions: Arc<Partitions>) -> Arc<Self> {
        let keeps_values = engine.measures.as_ref().is_some_and(|measures| measures.keeps_values());
        let compact_at = if engine.memory.compaction.is_some() && !keeps_values {
            nearly(engine.space.memory())
        } else {
            u64::MAX
        };
        Arc::new(Partitioning {
            engine: engine.clone(),
            partitions,
            compact_at: compact_at.into(),
            compaction: Mutex::default(),
        })
    }

    /// What feeds one thread's batches to the partitions.
    pub fn writer(self: &Arc<Self>) -> Result<PartitionWriter> {
        let memory = &self.engine.memory;
        let scatter = Scatter::new(&self.partitions, memory.buffers);
        Ok(PartitionWriter {
            partitioning: Arc::clone(self),
            table: self
                .engine
                .measures
                .is_none()
                .then(|| PreAggregator::new(memory.pre_aggregation, self.engine.combine))
                .transpose()?,
            scatter,
            merger: None,
        })
    }

    /// Moves all that `writers` hold into the partitions.
    pub fn flush(&self, writers: Vec<PartitionWriter>) -> Result<Arc<Partitions>> {
        let Engine { space, memory, .. } = &self.engine;
        let may_reach_disk = space.used() + (writers.len() * memory.phase_one) as u64 > space.memory();
        if may_reach_disk
            && space.used() > 0
            && space.peak_disk() == 0
            && self.compact_at.load(Relaxed) < u64::MAX
        {
            // One more compaction may leave room for all that the writers hold.
            self.compact_at.store(0, Relaxed);
        }
        parallel(writers, || (), PartitionWriter::finish)?;
        Ok(Arc::clone(&self.partitions))
    }

    /// As [`Self::flush`], but a small job gets a single partition, which is far quicker to start.
    pub fn finish(&self, mut writers: Vec<PartitionWriter>) -> Result<Arc<Partitions>> {
        let all = 0..self.partitions.router.partitions();
        let all_in_tables = writers.iter().all(|writer| writer.scatter.is_unused());
        let tables = || writers.iter().filter_map(|writer| writer.table.as_ref());
        let bytes = tables().map(|table| table.memory() as u64).sum::<u64>();
        let few = tables().map(PreAggregator::len).sum::<usize>() <= FEW_KEYS;
        if !(all_in_tables && few && self.partitions.kept() == all && bytes < self.engine.space.memory() / 2)
        {
            return self.flush(writers);
        }
        let single = self.engine.partitions(Router::private(1), 0..1);
        let mut scatter = Scatter::new(&single, self.engine.memory.buffers);
        writers
            .iter_mut()
            .filter_map(|writer| writer.table.as_mut())
            .try_for_each(|table| table.flush(&mut |batch| scatter.add(batch)))?;
        scatter.finish()?;
        Ok(single)
    }

    /// The next partition to merge, while a compaction is due.
    fn next_to_merge(&self) -> Option<u32> {
        let mut compaction = lock(&self.compaction);
        let (space, kept) = (&self.engine.space, self.partitions.kept());
        if space.used() < self.compact_at.load(Relaxed) {
            return None;
        }
        compaction.is_urgent |= space.used() >= space.capacity() / 2 || space.peak_disk() == 0;
        let judged = compaction.finished > kept.len() as u32 / TRIAL_PARTITIONS;
        let most_left = if compaction.is_urgent { MOST_LEFT_IF_URGENT } else { MOST_LEFT };
        let pays = !judged || compaction.rows_after as f64 <= compaction.rows_before as f64 * most_left;
        if compaction.started < kept.len() as u32 && pays {
            self.compact_at.store(0, Relaxed);
            compaction.started += 1;
            return Some(kept.start + (compaction.first + compaction.started - 1) % kept.len() as u32);
        }
        // Waiting for the space in use to double keeps the total work linear. There is an earlier
        // try before the disk is first touched, and before the space runs out.
        let used = space.used();
        let last_chances = [space.memory(), space.capacity()].map(nearly);
        let next = last_chances.into_iter().find(|&chance| chance > used + used / 4).unwrap_or(u64::MAX);
        self.compact_at.store(next.min((2 * used).max(last_chances[0])), Relaxed);
        *compaction = Compaction {
            first: (compaction.first + compaction.started) % (kept.len() as u32).max(1),
            ..Compaction::default()
        };
        None
    }
}

/// One thread's part in a [`Partitioning`].
pub(crate) struct PartitionWriter {
    partitioning: Arc<Partitioning>,
    /// Rows with states have been pre-aggregated already.
    table: Option<PreAggregator>,
    scatter: Scatter,
    merger: Option<Counter>,
}

impl PartitionWriter {
    pub fn add(&mut self, batch: Batch) -> Result<()> {
        match &mut self.table {
            Some(table) => table.add(batch, &mut |rest| self.scatter.add(rest))?,
            None => self.scatter.add(batch)?,
        }
        let partitioning = &*self.partitioning;
        if partitioning.engine.space.used() >= partitioning.compact_at.load(Relaxed) {
            self.compact()
        } else {
            Ok(())
        }
    }

    /// Moves all that it holds into the partitions.
    pub fn finish(mut self) -> Result<()> {
        self.compact()?;
        drop(self.merger);
        self.table.map_or(Ok(()), |mut table| table.flush(&mut |batch| self.scatter.add(batch)))?;
        self.scatter.finish()
    }

    #[cold]
    fn compact(&mut self) -> Result<()> {
        let Partitioning { engine, partitions, compaction, .. } = &*self.partitioning;
        while let Some(index) = self.partitioning.next_to_merge() {
            let merger = match &mut self.merger {
                Some(merger) => merger,
                none => {
                    none.insert(engine.counter(engine.memory.compaction.unwrap_or(0), 0, Stage::Partial)?)
                }
            };
            let residue = Residue::WHOLE.within(index, partitions.router.partitions());
            let (before, after) = partitions.merge(index, |partition| {
                merger.merge(partition, residue, &mut |batch| self.scatter.add(batch))
            })?;
            let mut compaction = lock(compaction);
            compaction.finished += 1;
            compaction.rows_before += before;
            compaction.rows_after += after;
        }
        Ok(())
    }
}
