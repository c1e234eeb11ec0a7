//! The commonest k keys of a file, without partitions, where that can be proved.
//!
//! Each [`Method`] makes one pass with a sketch that bounds the counts which it does not keep. So it ends
//! with the exact top k, or with a filter that they get through. A trial on the start of the input tells
//! whether it is likely to; if not, the next method is tried, and last of all partitions, of
//! which only those are counted that can reach the [`Threshold`].
//!
//! | Input | Method |
//! |---|---|
//! | Skewed | [`heavy_hitters`] |
//! | Long keys that repeat, with little skew | [`count_min`] |
//! | Texts that seldom repeat | [`repeats`] |

mod count_min;
mod heavy_hitters;
mod leaders;
mod repeats;
mod threshold;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use count_min::CountMin;
pub(crate) use heavy_hitters::HeavyHitters;
pub(crate) use leaders::Leaders;
use repeats::Repeats;
pub(super) use threshold::Threshold;

use super::Engine;
use super::scanner::{Flow, Scanner};
use crate::batch::{Batch, BatchSink, Router};
use crate::error::Result;
use crate::partition::{Partitions, Scatter};
use crate::plan::Sketches;
use crate::table::{KeyFilter, Table};

/// A trial lasts for at most this share of the input.
const TRIAL_SHARE: f64 = 1.0 / 16.0;

/// Keys among which the commonest k are.
pub(super) enum Candidates {
    /// With their exact counts.
    Counted { partitions: Arc<Partitions>, are_all_keys: bool },
    /// Those that get through this filter.
    Within(KeyFilter),
}

/// A way to narrow the keys down in one pass.
trait Method: Sync {
    /// What each thread fills.
    type Sketch: Send;

    fn start(&self) -> Result<Self::Sketch>;

    /// Abandons the pass if the trial fails.
    fn add(&self, sketch: &mut Self::Sketch, batch: Batch) -> Result<Flow>;

    /// What the sketches of all threads prove, if anything.
    fn conclude(&self, sketches: Vec<Self::Sketch>) -> Result<Option<Candidates>>;
}

/// What a failed trial has shown of the input.
#[derive(Clone, Copy)]
struct Estimate {
    rows: u64,
    /// What a key takes in a partition, on average.
    key_len: u64,
}

/// What can be told of the commonest `k` keys without partitions.
pub(super) fn candidates(scanner: &Scanner, k: usize, allowed: Sketches) -> Result<Candidates> {
    let all_keys = || Candidates::Within(KeyFilter::default());
    if allowed == Sketches::None {
        return Ok(all_keys());
    }
    let heavy_hitters = HeavyHitters::new(scanner, k);
    if let Some(candidates) = attempt(scanner, &heavy_hitters)? {
        return Ok(candidates);
    }
    let Some(estimate) = heavy_hitters.estimate().filter(|_| allowed == Sketches::All) else {
        return Ok(all_keys());
    };
    let Some(count_min) = CountMin::new(scanner, k, estimate) else { return Ok(all_keys()) };
    if let Some(candidates) = attempt(scanner, &count_min)? {
        return Ok(candidates);
    }
    match Repeats::new(scanner, k, estimate).filter(|_| count_min.saw_few_repeats()) {
        Some(repeats) => Ok(attempt(scanner, &repeats)?.unwrap_or_else(all_keys)),
        None => Ok(all_keys()),
    }
}

fn attempt(scanner: &Scanner, method: &impl Method) -> Result<Option<Candidates>> {
    let sketches =
        scanner.pass(&KeyFilter::default(), || method.start(), |sketch, batch| method.add(sketch, batch))?;
    sketches.map_or(Ok(None), |sketches| method.conclude(sketches))
}

/// One partition of the rows that `fill` gives, if there is room for them.
fn gather(
    engine: &Engine,
    fill: impl FnOnce(&mut BatchSink) -> Result<()>,
) -> Result<Option<Arc<Partitions>>> {
    let partitions = engine.partitions(Router::private(1), 0..1);
    let mut scatter = Scatter::new(&partitions, engine.memory.buffers);
    fill(&mut |batch| scatter.add(batch))?;
    scatter.finish()?;
    Ok((!partitions.has_evicted()).then_some(partitions))
}

/// The `k`-th highest count in `table`, or 0.
fn kth_count(table: &Table, k: usize) -> Result<u64> {
    let mut highest = Highest::new(k);
    table.rows(&mut |batch| {
        batch.iter().for_each(|(_, count)| highest.add(count));
        Ok(())
    })?;
    Ok(highest.last())
}

/// The `k` highest of some counts.
struct Highest(BinaryHeap<Reverse<u64>>);

impl Highest {
    fn new(k: usize) -> Self {
        Highest(vec![Reverse(0); k].into())
    }

    fn add(&mut self, count: u64) {
        if let Some(mut lowest) = self.0.peek_mut().filter(|lowest| lowest.0 < count) {
            lowest.0 = count;
        }
    }

    fn last(&self) -> u64 {
        self.0.peek().map_or(0, |lowest| lowest.0)
    }
}
