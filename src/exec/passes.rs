//! Both phases, in as many passes over the input as the temporary space calls for.
//!
//! A pass keeps as many partitions as fit, and the next starts with the first that did not. If not
//! even one fits, its keys are divided among several passes by hash.

use std::ops::Range;
use std::sync::Arc;

use super::scanner::{Flow, Scanner};
use super::{Engine, Measuring, PartitionWriter, Partitioning, Round, Sink};
use crate::batch::{Batch, Router};
use crate::error::{Error, Result};
use crate::partition::Partitions;
use crate::plan::Strategy;
use crate::progress::Phase;
use crate::sys::Size;
use crate::table::KeyFilter;

/// A partition that fits in no pass even after so many divisions holds a key that does not fit.
const MOST_DIVISIONS: usize = 24;
/// So does one that this many divisions in a row let get less than this much further, if keys keep their values.
const MOST_STALLS: usize = 6;
const LEAST_ADVANCE: f64 = 1.25;
/// The filters for so many pieces take the square of this in bytes.
const MOST_PIECES: f64 = 128.0;
/// Shares of the keys are estimates, but one that is still to come is never taken to be nothing.
const LEAST_SHARE: f64 = 1e-6;
/// Sorted runs that take more of the space than this leave too little for a pass.
const MOST_HELD: f64 = 15.0 / 16.0;
/// Partitions that take more of the space than this stay in order, so that runs can evict them.
const MOST_TO_REORDER: f64 = 0.75;
/// A partition is divided into this many times the pieces that would just fit.
const SPARE_PIECES: f64 = 1.2;

/// The keys that a pass is for.
struct Slice {
    partitions: Range<u32>,
    filter: KeyFilter,
    divisions: usize,
    /// The part of each partition that the divisions have left.
    share: f64,
    /// The share of the input that had been read when the slice that it came from did not fit, and the
    /// divisions in a row that have got no further.
    reached: f64,
    stalls: usize,
}

/// What a pass has brought.
pub(crate) struct Filled {
    pub partitions: Arc<Partitions>,
    /// The pairs of distinct counts, where they are to be folded elsewhere.
    pub pairs: Option<Arc<Partitions>>,
}

/// Whatever fills partitions in passes over its input.
pub(crate) trait Producer {
    fn engine(&self) -> &Engine;

    /// Whether there can be more than one pass.
    fn is_repeatable(&self) -> bool;

    /// Whether, measures aside, a key's rows stay apart, so that one key may have more than fit.
    fn has_unmerged_rows(&self) -> bool {
        false
    }

    /// How far the latest pass got: in bytes, and as a share of the input or 0.
    fn reached(&self) -> (u64, f64);

    /// The round of a supply that no other follows, once a pass has been completed.
    fn round(&self) -> Round;

    /// Phase one for the keys that `filter` lets through to the `wanted` partitions of `router`. `None` if
    /// nothing that is whole was kept.
    fn fill(
        &self,
        engine: &Engine,
        router: &Router,
        wanted: Range<u32>,
        filter: &KeyFilter,
    ) -> Result<Option<Filled>>;
}

impl Producer for Scanner {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn is_repeatable(&self) -> bool {
        self.input.rereadable()
    }

    fn reached(&self) -> (u64, f64) {
        (self.bytes_read(), self.share_read())
    }

    fn round(&self) -> Round {
        self.only_round()
    }

    fn fill(
        &self,
        engine: &Engine,
        router: &Router,
        wanted: Range<u32>,
        filter: &KeyFilter,
    ) -> Result<Option<Filled>> {
        fill(self, engine, router, wanted, filter)
    }
}

/// Partitions the keys that `filter` lets through, and gives each pass's partitions to `sink`.
///
/// The `router` is by hash unless one is given. With a published one every partition keeps its number, however small
/// the job.
pub(crate) fn partition(
    producer: &dyn Producer,
    router: Option<Router>,
    filter: KeyFilter,
    sink: &mut dyn Sink,
) -> Result<()> {
    let filter_memory = filter.memory();
    let engine = &producer.engine().beside_filter(filter_memory);
    let router = router.unwrap_or_else(|| Router::private(engine.memory.partitions));
    let may_evict = producer.is_repeatable();
    let mut slices = vec![Slice {
        partitions: 0..router.partitions(),
        filter,
        divisions: 0,
        share: 1.0,
        reached: 0.0,
        stalls: 0,
    }];
    // The share of the keys that the passes so far have brought.
    let mut done = 0.0;
    while let Some(slice) = slices.pop() {
        let held = engine.space.used();
        let Some(Filled { partitions, pairs }) =
            producer.fill(engine, &router, slice.partitions.clone(), &slice.filter)?
        else {
            check_room(engine, held, done).map_err(|error| sink.explain(error))?;
            slices.extend(divide(producer, slice)?);
            continue;
        };
        let is_last = slices.is_empty() && !partitions.has_evicted();
        let later =
            if is_last { 0.0 } else { (1.0 - done - slice.share * partitions.share_kept()).max(LEAST_SHARE) };
        let round = Round { earlier: done, later, may_evict, filter_memory, ..producer.round() };
        if let Some(pairs) = pairs {
            sink.take(&*pairs, Round { has_pairs: true, ..round })?;
        }
        if !sink.take(&*partitions, round)? {
            return Ok(());
        }
        // The sink may have evicted more.
        done = (done + slice.share * partitions.share_kept()).min(1.0 - LEAST_SHARE);
        if partitions.has_evicted() {
            slices.push(Slice { partitions: partitions.kept().end..slice.partitions.end, ..slice });
        }
    }
    Ok(())
}

fn fill(
    scanner: &Scanner,
    engine: &Engine,
    router: &Router,
    wanted: Range<u32>,
    filter: &KeyFilter,
) -> Result<Option<Filled>> {
    let may_evict = scanner.input.rereadable();
    let is_lost =
        |partitions: &Partitions| partitions.kept().is_empty() || !may_evict && partitions.has_evicted();
    if let Some(measures) = &engine.measures {
        let measuring = Measuring::new(engine, measures, router.clone(), wanted, scanner.is_share);
        let is_lost = || measuring.has_lost_pairs() || is_lost(&measuring.states.partitions);
        if !measuring.fill(scanner, filter, &is_lost)? || is_lost() {
            return Ok(None);
        }
        let mut pairs = measuring.pairs.as_ref().map(|pairs| Arc::clone(&pairs.partitions));
        if let Some(pairs) = pairs.take_if(|_| !scanner.is_share) {
            engine.progress.begin(Phase::Count, scanner.passes(), Some(pairs.bytes()));
            measuring.fold_pairs()?;
        }
        return Ok(
            (!is_lost()).then(|| Filled { partitions: Arc::clone(&measuring.states.partitions), pairs })
        );
    }

    let partitioning = Partitioning::new(engine, engine.partitions(router.clone(), wanted));
    let is_bounded = matches!(scanner.strategy, Strategy::TopK(..)) && router.is_private();
    if is_bounded {
        partitioning.partitions.bound_counts();
    }
    let add = |writer: &mut PartitionWriter, batch: Batch| {
        writer.add(batch)?;
        Ok(if is_lost(&partitioning.partitions) { Flow::Abandon } else { Flow::Continue })
    };
    let Some(writers) = scanner.pass(filter, || partitioning.writer(), add)? else { return Ok(None) };
    let partitions =
        if router.is_private() { partitioning.finish(writers) } else { partitioning.flush(writers) }?;
    if is_bounded && engine.space.used() as f64 <= engine.space.capacity() as f64 * MOST_TO_REORDER {
        partitions.put_highest_first();
    }
    Ok((!is_lost(&partitions)).then_some(Filled { partitions, pairs: None }))
}

/// Fails if the sorted runs of the share of the keys that is `done`, which take `held` bytes, leave
/// so little room that the passes would get ever shorter.
fn check_room(engine: &Engine, held: u64, done: f64) -> Result<()> {
    let space = &engine.space;
    if held as f64 <= space.capacity() as f64 * MOST_HELD {
        return Ok(());
    }
    Err(Error::Disk(format!(
        "sorting the rows takes more than {}; {} would do",
        space.limit(),
        space.remedy((held as f64 / done.max(LEAST_SHARE)) as u64),
    )))
}

/// Smaller slices in place of one whose first partition did not fit, the last to be read first.
fn divide(producer: &dyn Producer, slice: Slice) -> Result<Vec<Slice>> {
    let Engine { key_type, measures, memory, space, .. } = producer.engine();
    let (read, reached) = producer.reached();
    if !producer.is_repeatable() {
        return Err(Error::Disk(format!(
            "after {} of input the temporary data takes more than {}, and a pipe cannot be read again; \
                 give more --disk or -m, another -T, or the input as files, which are read in several passes",
            Size(read),
            space.limit()
        )));
    }
    if slice.divisions == MOST_DIVISIONS {
        let (limit, remedy) = (space.limit(), space.remedy(2 * space.capacity()));
        return Err(Error::Disk(format!("the keys do not fit in {limit}; try {remedy}")));
    }
    let Range { start, end } = slice.partitions;
    let has_pairs = measures.as_ref().is_some_and(|measures| measures.has_distinct());
    let keeps_values = has_pairs
        || producer.has_unmerged_rows()
        || measures.as_ref().is_some_and(|measures| measures.keeps_values());
    let stalls = if keeps_values && reached < LEAST_ADVANCE * slice.reached { slice.stalls + 1 } else { 0 };
    if stalls == MOST_STALLS || key_type.columns.is_empty() {
        let held = space.capacity() + (memory.threads * memory.phase_one) as u64;
        let (limit, remedy) = (space.limit(), space.remedy((held as f64 / reached.max(LEAST_SHARE)) as u64));
        return Err(Error::Disk(format!("the values of one key take more than {limit}; {remedy} would do")));
    }
    let pieces =
        if stalls > 0 { 2 } else { (SPARE_PIECES / reached).ceil().clamp(2.0, MOST_PIECES) as usize };
    let (divisions, share) = (slice.divisions + 1, slice.share / pieces as f64);
    // Pairs are not routed by their keys, so fewer partitions would not make them fewer.
    let divided = if has_pairs { end } else { start + 1 };
    let piece = |filter| Slice { partitions: start..divided, filter, divisions, share, reached, stalls };
    let pieces: Vec<_> = slice.filter.divide(pieces).map(piece).collect();
    let others = (divided < end).then_some(Slice { partitions: divided..end, ..slice });
    Ok(others.into_iter().chain(pieces).collect())
}
