//! Phase two and the report: partitions are counted on all threads, and their rows written in order.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::listing::Listing;
use super::sink::Part;
use super::top_k::Threshold;
use super::{Engine, Round, Sink, Summary, Supply};
use crate::aggregate::Stage;
use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::options::{Order, Report};
use crate::plan::ReportPlan;
use crate::progress::Phase;
use crate::report::{
    Collector, Output, RangeSorter, Rank, Ranker, Ranking, Render, Runs, Sorter, Streamer, Written,
};
use crate::sys::sync::parallel;
use crate::sys::{MIB, Size};

/// Up to this many rows need little memory to sort.
const FEW_ROWS: u64 = 1000;
/// One part in so many of the rows' memory tells which rows of each group are of no use.
const FLOORS_PART: usize = 8;
/// A thread is worth starting for this many bytes of blocks.
const BYTES_PER_THREAD: u64 = 32 << 10;
/// A job fails early if its runs take this share of the space, and look like taking this many times all of it.
const LEAST_SAMPLE: f64 = 1.0 / 8.0;
const HOPELESS: f64 = 1.25;

/// The sink that makes a report.
pub(crate) struct Reporting<'a> {
    /// The job's engine, and the same for keys no longer than the longest so far.
    planned: &'a Engine,
    engine: Engine,
    report: &'a Report,
    ranking: Option<&'a Ranking>,
    runs: Runs,
    output: Output<'a>,
    distinct: AtomicU64,
    /// What a partition must be able to reach to be counted, and whether any has not been.
    threshold: Option<Threshold>,
    has_pruned: AtomicBool,
    /// Which keys get a row, if the supplies hold those of lists too.
    listing: Option<&'a Listing>,
    round: Round,
    /// The bytes of the latest supply, and those that have been counted.
    supplied_bytes: u64,
    counted_bytes: AtomicU64,
}

impl Sink for Reporting<'_> {
    fn take(&mut self, supply: &dyn Supply, round: Round) -> Result<bool> {
        (self.round, self.supplied_bytes, self.counted_bytes) = (round, supply.bytes(), 0.into());
        let longest_key = supply.longest_key().max(self.engine.memory.longest_key);
        self.engine = self.planned.beside_filter(round.filter_memory).for_keys_up_to(longest_key);
        self.output.set_counted(self.listing.map_or(round.counted, Listing::counted));
        self.engine.begin_counting(supply, round);
        self.count_all(supply).map_err(|error| self.explain(error))?;
        if self.share_done() < 1.0 {
            self.prepare_for_more().map_err(|error| self.explain(error))?;
        }
        Ok(!self.output.is_full())
    }

    fn explain(&self, error: Error) -> Error {
        let Error::Disk(_) = error else { return error };
        let space = &self.engine.space;
        let needed = self.space_needed().max(space.capacity());
        let other_ways = match self.ranking {
            Some(Ranking { group_columns: 1.., .. }) => "",
            Some(Ranking { rank: Rank::Change(_), .. }) => ", or a small -k, which needs none",
            _ => ", or --sort none or a small -k, which need none",
        };
        Error::Disk(format!(
            "sorting the rows takes about {} of temporary space, which is more than {}; {} would do{other_ways}",
            Size(needed),
            space.limit(),
            space.remedy(needed),
        ))
    }
}

impl<'a> Reporting<'a> {
    pub fn new(
        engine: &'a Engine,
        plan: &'a ReportPlan,
        render: &'a mut dyn Render,
        out: &'a mut (dyn Write + Send),
    ) -> Self {
        let (report, ranking) = (&plan.report, plan.ranking.as_ref());
        let pressure = Arc::clone(&engine.pressure);
        let runs = Runs::new(report.order, &engine.space, move || pressure.compression_of_runs());
        Reporting {
            planned: engine,
            engine: engine.for_keys_up_to(0),
            report,
            ranking,
            runs,
            output: Output::new(render, report.top, out).in_groups(ranking),
            distinct: 0.into(),
            threshold: None,
            has_pruned: false.into(),
            listing: None,
            round: Round::default(),
            supplied_bytes: 0,
            counted_bytes: 0.into(),
        }
    }

    pub(super) fn listed_by(self, listing: &'a Listing) -> Self {
        Reporting { listing: Some(listing), ..self }
    }

    /// Leaves out the partitions that can have none of the commonest `k` keys.
    pub(super) fn prune_below_top(&mut self, k: usize) {
        self.threshold = Some(Threshold::new(k));
    }

    /// Keeps the runs of many passes from piling up, or fails now if they are bound to outgrow the space.
    fn prepare_for_more(&self) -> Result<()> {
        let Engine { memory, space, progress, .. } = &self.engine;
        if self.report.top.is_some() {
            return self.runs.condense(1, self.limit(), memory.merging, progress);
        }
        // A few rows, or one long key, tell little of the others.
        let sample = self.runs.sorted().1.saturating_sub(self.runs.longest_key() as u64) as f64;
        let capacity = space.capacity() as f64;
        let is_hopeless =
            sample > capacity * LEAST_SAMPLE && sample / self.share_done() > capacity * HOPELESS;
        if is_hopeless { Err(Runs::no_room()) } else { Ok(()) }
    }

    /// Counts all of `supply`, stopping now and then to merge runs, so that their list stays short.
    fn count_all(&self, supply: &dyn Supply) -> Result<()> {
        let Engine { memory, progress, .. } = &self.engine;
        loop {
            let most_runs = (16 * self.runs.fan_in(memory.merging)).max(4 * memory.threads);
            self.count_some(supply, most_runs)?;
            self.runs.check_room()?;
            if self.runs.len() < most_runs || self.output.is_full() {
                return Ok(());
            }
            self.runs.condense(most_runs / 2, self.limit(), memory.merging, progress)?;
        }
    }

    /// The rows that a merge must keep: one more than is wanted tells whether there are more.
    fn limit(&self) -> Option<u64> {
        self.report.top.map(|top| top.saturating_add(1))
    }

    /// Counts partitions until there are none, or `most_runs` runs.
    fn count_some(&self, supply: &dyn Supply, most_runs: usize) -> Result<()> {
        let Engine { memory, progress, .. } = &self.engine;
        let (stop, make_room) = (|| self.output.close(), || self.round.may_evict && supply.evict());
        let work = |_| {
            // What few rows do not need is better spent on the table.
            let few_rows =
                self.report.order == Order::Unsorted || self.report.top.is_some_and(|top| top <= FEW_ROWS);
            let sorting =
                if few_rows { memory.sorting.min(MIB / 2).max(memory.sorting / 8) } else { memory.sorting };
            let for_floors = if self.ranking.is_some() { sorting / FLOORS_PART } else { 0 };
            let (for_rows, counting) =
                (sorting - for_floors + memory.longest_key, memory.counting + memory.sorting - sorting);
            let mut collector: Box<dyn Collector> = match self.report.order {
                Order::Unsorted => {
                    Box::new(Streamer::new(self.report, for_rows, memory.longest_key, &self.output)?)
                }
                _ if supply.is_in_order() && RangeSorter::fits(for_rows, memory.longest_key) => {
                    Box::new(RangeSorter::new(self.report, for_rows, &self.runs, &make_room)?)
                }
                _ => Box::new(Sorter::new(self.report, for_rows, &self.runs, &make_room)?),
            };
            if let Some(ranking) = self.ranking.filter(|ranking| ranking.rank != Rank::Unsorted) {
                collector =
                    Box::new(Ranker::new(ranking, self.report, for_floors, memory.longest_key, collector));
            }
            let mut counter = self.engine.counter(
                counting,
                memory.longest_key,
                Stage::Final { round: self.report.round },
            )?;
            while !self.output.is_full()
                && self.runs.len() < most_runs
                && self.runs.check_room().is_ok()
                && let Some(Part { residue, blocks, most_count, .. }) = supply.next()
            {
                let bytes = blocks.bytes();
                let keys = match (&self.threshold, self.listing) {
                    (Some(threshold), _) if most_count < threshold.count() => {
                        self.has_pruned.store(true, Relaxed);
                        0
                    }
                    (Some(threshold), _) => {
                        counter.count(blocks, residue, &mut threshold.watching(&mut *collector))?
                    }
                    (None, Some(listing)) => counter
                        .count(blocks, residue, &mut |rows: Batch| listing.pass_on(rows, &mut *collector))?,
                    (None, None) => counter.count(blocks, residue, &mut *collector)?,
                };
                collector.end_partition()?;
                self.distinct.fetch_add(keys, Relaxed);
                self.counted_bytes.fetch_add(bytes, Relaxed);
                progress.advance(bytes)?;
            }
            Ok(collector)
        };
        let threads = memory.threads.min(supply.len()).min(1 + (supply.bytes() / BYTES_PER_THREAD) as usize);
        let collectors = parallel(0..threads, stop, work)?;
        // The last runs wait until no partition takes room.
        parallel(collectors, stop, |mut collector| collector.finish()).map(drop)
    }

    /// Writes what is still to be written. The summary has no figures on the input.
    pub fn finish(self) -> Result<Summary> {
        let Engine { memory, progress, .. } = &self.engine;
        let saw_all_keys = !(self.output.is_full() || self.has_pruned.load(Relaxed));
        let distinct = saw_all_keys.then(|| self.listing.map_or(self.distinct.load(Relaxed), Listing::keys));
        self.listing.inspect(|listing| self.output.set_counted(listing.counted()));
        if self.report.order != Order::Unsorted {
            let limit = self.limit();
            progress.begin(
                Phase::Write,
                self.round.pass,
                Some(self.runs.rows().min(limit.unwrap_or(u64::MAX))),
            );
            self.runs
                .write(&self.output, limit, memory.merging, progress)
                .map_err(|error| self.explain(error))?;
        }
        let Written { rows, more_rows, .. } = self.output.finish()?;
        Ok(Summary { distinct, rows, more_rows, ..self.planned.summary() })
    }

    /// About what share of the distinct keys has been counted. It is 1 only when no more are due.
    fn share_done(&self) -> f64 {
        let Round { earlier, later, .. } = self.round;
        let uncounted = self.supplied_bytes.saturating_sub(self.counted_bytes.load(Relaxed));
        1.0 - later - (1.0 - earlier - later) * uncounted as f64 / self.supplied_bytes.max(1) as f64
    }

    /// About the most space that the job takes at once, if the keys so far are like the others.
    fn space_needed(&self) -> u64 {
        let (Round { earlier, later, may_evict, .. }, memory) = (self.round, &self.engine.memory);
        let (rows, bytes) = self.runs.sorted();
        let runs = bytes as f64 / self.share_done().max(f64::EPSILON);
        let partitions = self.supplied_bytes as f64 / (1.0 - earlier - later).max(f64::EPSILON);
        let share_at_once = memory.share_at_once();
        // Between passes, the runs of a top are cut down to its rows, beside a copy of those.
        let top = self.report.top.filter(|_| may_evict);
        let kept = top.map_or(runs, |top| 2.0 * top as f64 * bytes as f64 / rows.max(1) as f64);
        (runs.min(kept + runs * share_at_once) + partitions * share_at_once) as u64
    }
}
