//! Sorting the rows of partitions that are ranges of keys, and come in order.
//!
//! Each partition is sorted alone, while it is in the cache. Its rows of any one count follow those of the partitions
//! before, so they extend a run for that count. Such runs do not interleave, and the merge need not sort them again.
//! Few rows can have a high count, so those go to an ordinary [`Sorter`].

use std::collections::BTreeMap;
use std::iter;
use std::ops::RangeInclusive;

use super::runs::{MakeRoom, OpenRun, Runs};
use super::sort::rank;
use super::{Collector, RowBuffer, Sorter};
use crate::batch::{Batch, Collect, Rows};
use crate::error::Result;
use crate::options::{Order, Report};

/// Each count up to this has its run.
const MOST_LOW_COUNT: u64 = 8;
/// The rows with high counts get one part in so many of the memory.
const HIGH_PART: usize = 4;

pub(crate) struct RangeSorter<'a> {
    rows: RowBuffer,
    low_counts: RangeInclusive<u64>,
    /// By the rank of their rows.
    open: BTreeMap<u64, OpenRun<'a>>,
    high: Sorter<'a>,
    runs: &'a Runs,
    make_room: &'a MakeRoom<'a>,
}

impl<'a> RangeSorter<'a> {
    /// Whether `memory` is enough for one.
    pub fn fits(memory: usize, longest_key: usize) -> bool {
        memory / HIGH_PART >= 2 * longest_key
    }

    /// For a report of all rows, whose keys are texts.
    pub fn new(report: &Report, memory: usize, runs: &'a Runs, make_room: &'a MakeRoom) -> Result<Self> {
        let most_low = if report.order == Order::Key { u64::MAX - 1 } else { MOST_LOW_COUNT };
        let (counts, for_high) = (report.counts(), memory / HIGH_PART);
        let high = Report { min_count: report.min_count.max(most_low + 1), ..report.clone() };
        Ok(RangeSorter {
            rows: RowBuffer::new(report.order, memory - for_high)?,
            low_counts: *counts.start()..=most_low.min(*counts.end()),
            open: BTreeMap::new(),
            high: Sorter::new(&high, for_high, runs, make_room)?,
            runs,
            make_room,
        })
    }
}

impl Collect for RangeSorter<'_> {
    fn take(&mut self, batch: Batch) -> Result<()> {
        let mut next = 0;
        loop {
            next = self.rows.extend(batch, next..batch.len(), |_, count| self.low_counts.contains(&count));
            if next == batch.len() {
                return self.high.take(batch);
            }
            // The rest of the partition will have keys among these.
            self.rows.sort();
            self.runs.add(&self.rows, u64::MAX, self.make_room)?;
            self.rows.clear();
        }
    }

    fn least_count(&self) -> u64 {
        *self.low_counts.start()
    }
}

impl Collector for RangeSorter<'_> {
    fn end_partition(&mut self) -> Result<()> {
        let RangeSorter { rows, open, runs, make_room, .. } = self;
        rows.sort();
        let mut pieces = rows.pieces(u64::MAX).flat_map(|piece| by_rank(piece, runs.order)).peekable();
        while let Some(&(rank, _)) = pieces.peek() {
            let of_rank = iter::from_fn(|| Some(pieces.next_if(|piece| piece.0 == rank)?.1));
            open.entry(rank).or_insert_with(|| runs.open(*make_room)).extend(of_rank)?;
        }
        drop(pieces);
        rows.clear();
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        std::mem::take(&mut self.open).into_values().for_each(OpenRun::close);
        self.high.finish()
    }
}

/// The parts of `piece` whose rows have one rank, each with that.
fn by_rank(piece: Rows<'_>, order: Order) -> impl Iterator<Item = (u64, Rows<'_>)> {
    let Rows::Texts { bytes, rows } = piece else { unreachable!("only texts have ranges") };
    let parts = rows.chunk_by(move |a, b| rank(order, a.count) == rank(order, b.count));
    parts.map(move |rows| (rank(order, rows[0].count), Rows::Texts { bytes, rows }))
}
