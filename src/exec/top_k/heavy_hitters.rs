//! The commonest keys of a skewed file, in one pass.
//!
//! Each thread counts the first keys that it meets, exactly, in a table that never evicts. Any other
//! key only adds to one of some buckets, chosen by hash, so a bucket bounds the counts of its keys.
//! If no key's bound reaches the k-th exact count, the top k are known. If some do, the bounds still
//! rule out most keys.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::leaders::{Bounds, Leaders};
use super::{Candidates, Estimate, Highest, Method, TRIAL_SHARE, gather, kth_count};
use crate::batch::hash::scale;
use crate::batch::{Batch, Hasher, Keys, NumberRow, Picker};
use crate::error::Result;
use crate::exec::Engine;
use crate::exec::scanner::{Flow, Scanner};
use crate::sys::{Buffer, MIB};
use crate::table::{KeyFilter, Table};

const MOST_TABLE_MEMORY: usize = 32 * MIB;
/// Threads add their rows to the total this many at a time.
const ROWS_PER_REPORT: u64 = 1 << 16;
/// Few buckets stay in the cache, but the k-th count of a large k stands out only among more.
const FEWEST_BUCKETS: usize = 1 << 15;
const BUCKETS_PER_WANTED: usize = 512;
/// A small table stays in the cache. It holds this many keys, and more for a larger k.
const TABLE_KEYS: usize = 1 << 13;
const KEYS_PER_WANTED: usize = 16;
/// Up to this many look-ups are worth spending to learn the number of distinct keys.
const FEW_LOOK_UPS: u64 = 1 << 17;
/// A trial lasts for this many keys a bucket, unless it reaches its share of the input first.
const TRIAL_KEYS: usize = 4;
/// The method is given up unless the k-th count is set to be this many times an average bucket.
const LEAST_LEAD: u64 = 6;
/// Past this share of the input, going on costs less than starting again.
const LAST_CHANCE: f64 = 0.5;

pub(crate) struct HeavyHitters<'a> {
    scanner: &'a Scanner,
    k: usize,
    hasher: Hasher,
    /// The rows that all threads have met, and the length of a key when the trial failed.
    rows: AtomicU64,
    key_len: AtomicU64,
}

/// One thread's counts.
pub(super) struct Sketch {
    table: Table,
    buckets: Buffer<u64>,
    has_missed: bool,
    trial: Trial,
    /// Rows that are not yet in the total of all threads, from which a failed trial estimates them all.
    unreported: u64,
}

/// The stretch after a table has filled, by which the method's prospects are judged.
enum Trial {
    Waiting,
    /// With the share of the input that had been read, the k-th count then, and the keys since.
    Running {
        from: f64,
        kth_before: u64,
        keys: usize,
    },
    Over,
}

impl Method for HeavyHitters<'_> {
    type Sketch = Sketch;

    fn start(&self) -> Result<Sketch> {
        let memory = self.scanner.engine.memory.phase_one;
        let table_memory = (memory / 2).min(MOST_TABLE_MEMORY);
        let mut table = Table::new(table_memory, 0)?.hashing_with(self.hasher);
        table.admit_up_to(TABLE_KEYS.max(self.k * KEYS_PER_WANTED));
        let buckets = (self.k * BUCKETS_PER_WANTED).min(memory / 64).max(FEWEST_BUCKETS);
        let buckets = Buffer::resident(buckets.min((memory - table_memory) / size_of::<u64>()))?;
        Ok(Sketch { table, buckets, has_missed: false, trial: Trial::Waiting, unreported: 0 })
    }

    fn add(&self, sketch: &mut Sketch, batch: Batch) -> Result<Flow> {
        sketch.unreported += batch.len() as u64;
        if sketch.unreported >= ROWS_PER_REPORT || matches!(sketch.trial, Trial::Running { .. }) {
            self.rows.fetch_add(std::mem::take(&mut sketch.unreported), Relaxed);
        }
        let flow = self.count(sketch, batch)?;
        // Weights would fill the small counters of the methods that follow.
        if flow == Flow::Abandon && batch.weights.is_none() && batch.len() > 0 {
            self.key_len.store(mean_len(batch.keys), Relaxed);
        }
        Ok(flow)
    }

    fn conclude(&self, sketches: Vec<Sketch>) -> Result<Option<Candidates>> {
        conclude(&self.scanner.engine, &sketches, self.k, self.hasher).map(Some)
    }
}

impl<'a> HeavyHitters<'a> {
    pub fn new(scanner: &'a Scanner, k: usize) -> Self {
        HeavyHitters { scanner, k, hasher: Hasher::random(), rows: 0.into(), key_len: 0.into() }
    }

    /// What the failed trial showed, if keys make up most of the input. Only then does reading it twice
    /// cost less than partitions do.
    pub(super) fn estimate(&self) -> Option<Estimate> {
        let rows = (self.rows.load(Relaxed) as f64 / self.scanner.share_read()) as u64;
        let key_len = self.key_len.load(Relaxed);
        let spelt_len = if self.scanner.engine.key_type.is_numeric() { 2 * key_len } else { key_len };
        (rows.saturating_mul(spelt_len) >= self.scanner.input.stored_bytes()? / 2)
            .then_some(Estimate { rows, key_len })
    }

    /// Whether the trial is passed within the first `bytes` of the input. There is none if all keys fit the table.
    pub fn passes_trial(&self, bytes: u64) -> Result<bool> {
        let has_passed = AtomicBool::new(false);
        let add = |sketch: &mut Sketch, batch: Batch| {
            let (flow, is_over) = (self.count(sketch, batch)?, matches!(sketch.trial, Trial::Over));
            has_passed.fetch_or(is_over && flow == Flow::Continue, Relaxed);
            Ok(if is_over || self.scanner.bytes_read() > bytes { Flow::Abandon } else { Flow::Continue })
        };
        self.scanner.pass(&KeyFilter::default(), || self.start(), add)?;
        Ok(has_passed.into_inner())
    }

    /// Makes a whole pass, whatever its prospects, over what is only a share of the input.
    pub fn leaders(&self) -> Result<Leaders> {
        let add = |sketch: &mut Sketch, batch: Batch| self.count(sketch, batch).map(|_| Flow::Continue);
        let sketches = self.scanner.pass(&KeyFilter::default(), || self.start(), add)?;
        let sketches = sketches.expect("the pass is never abandoned");
        let mut leaders = Leaders::new(self.k, ceilings(&sketches, 0).max().unwrap_or(0));
        each_bound(&sketches, &self.hasher, 0, &mut |batch, bounds| {
            let new = batch.iter().zip(bounds).filter(|(_, bound)| !bound.repeated);
            leaders.list(
                new.map(|((key, _), &Bound { least, most, .. })| (key.to_owned(), Bounds { least, most })),
            );
            Ok(())
        })?;
        Ok(leaders)
    }

    fn count(&self, sketch: &mut Sketch, batch: Batch) -> Result<Flow> {
        sketch.table.add(batch)?;
        let (k, (missed, hashes), buckets) =
            (self.k, sketch.table.missed_hashes(batch), &mut *sketch.buckets);
        for (index, &hash) in hashes.iter().enumerate() {
            let bucket = &mut buckets[scale(hash, buckets.len() as u32)];
            *bucket = bucket.wrapping_add(missed.weight(index));
        }
        sketch.has_missed |= !hashes.is_empty();
        if !sketch.has_missed || matches!(sketch.trial, Trial::Over) {
            return Ok(Flow::Continue);
        }
        let read = self.scanner.share_read();
        let Trial::Running { from, kth_before, keys } = &mut sketch.trial else {
            sketch.trial = Trial::Running { from: read, kth_before: kth_count(&sketch.table, k)?, keys: 0 };
            return Ok(Flow::Continue);
        };
        *keys += batch.len();
        if *keys < TRIAL_KEYS * buckets.len() && read - *from < TRIAL_SHARE {
            return Ok(Flow::Continue);
        }
        // What the k-th count and an average bucket will be in the end, if the rest is like the trial.
        let scale = ((1.0 - *from) / (read - *from).max(1e-9)).max(1.0);
        let kth_now = kth_count(&sketch.table, k)?;
        let gained = kth_now.saturating_sub(*kth_before);
        // A gain of a few may be chance, which does not scale.
        let kth =
            if gained < LEAST_LEAD { kth_now as f64 } else { *kth_before as f64 + gained as f64 * scale };
        let bucket = buckets.iter().map(|&bucket| bucket as f64).sum::<f64>() / buckets.len() as f64 * scale;
        sketch.trial = Trial::Over;
        let hopeless = kth < bucket * LEAST_LEAD as f64;
        Ok(if read < LAST_CHANCE && hopeless { Flow::Abandon } else { Flow::Continue })
    }
}

/// About what each of `keys` takes in a partition, or 0 for narrow numbers, which are quick to partition.
fn mean_len(keys: Keys) -> u64 {
    /// Among a thousand partitions, these leave a quotient of 32 bits.
    const NARROW_BITS: u32 = 42;
    match keys {
        Keys::Texts { spans, .. } => {
            (spans.iter().map(|span| 1 + span.len()).sum::<usize>() / spans.len()) as u64
        }
        Keys::Numbers(numbers) if numbers.iter().any(|&number| number >> NARROW_BITS != 0) => {
            size_of::<NumberRow>() as u64
        }
        Keys::Numbers(_) => 0,
    }
}

/// Decides from all threads' counts.
fn conclude(engine: &Engine, sketches: &[Sketch], k: usize, hasher: Hasher) -> Result<Candidates> {
    // The k-th highest count is at least `floor`.
    let leading =
        sketches.iter().try_fold(0, |most, sketch| kth_count(&sketch.table, k).map(|kth| kth.max(most)))?;
    let mut floor = Highest::new(k);
    each_bound(sketches, &hasher, leading, &mut |_, bounds| {
        bounds.iter().filter(|bound| !bound.repeated).for_each(|bound| floor.add(bound.least));
        Ok(())
    })?;
    let floor = floor.last();

    // Every table is asked about each key that is looked at, so rare keys are left out if there are many.
    let (threads, keys) =
        (sketches.len() as u64, sketches.iter().map(|sketch| sketch.table.len() as u64).sum::<u64>());
    let all_held = !sketches.iter().any(|sketch| sketch.has_missed);
    let rare = if all_held && keys * threads <= FEW_LOOK_UPS { 0 } else { floor / 4 / threads };
    let complete = all_held && rare == 0;

    // The most that any key in each bucket can count: so far, any key that is rare in all tables.
    let mut ceilings: Vec<u64> = ceilings(sketches, threads * rare).collect();
    let mut proved = complete || ceilings.iter().all(|&ceiling| ceiling < floor);
    let mut picker = Picker::default();
    let partitions = gather(engine, |sink| {
        each_bound(sketches, &hasher, rare, &mut |batch, bounds| {
            let mut counts = Vec::new();
            picker.indices.clear();
            for (index, bound) in (0..).zip(bounds) {
                if !bound.repeated && (bound.most >= floor || complete) {
                    ceilings[bound.bucket] = ceilings[bound.bucket].max(bound.most);
                    proved &= bound.least == bound.most;
                    picker.indices.push(index);
                    counts.push(bound.least);
                }
            }
            sink(Batch { weights: Some(&counts), ..picker.pick(batch) })
        })
    })?;
    Ok(match partitions.filter(|_| proved) {
        Some(partitions) => Candidates::Counted { partitions, are_all_keys: complete },
        None => Candidates::Within(
            KeyFilter::default().within(hasher, ceilings.iter().map(|&ceiling| ceiling >= floor)),
        ),
    })
}

/// For each bucket, the most that a key can count if the tables together have counted it `held` times.
fn ceilings(sketches: &[Sketch], held: u64) -> impl Iterator<Item = u64> {
    let ceiling = move |at: usize| {
        sketches.iter().fold(held, |sum, sketch: &Sketch| sum.saturating_add(sketch.buckets[at]))
    };
    (0..sketches[0].buckets.len()).map(ceiling)
}

/// What is known of a key that some table holds.
#[derive(Clone, Copy, Default)]
struct Bound {
    bucket: usize,
    /// The least and the most that its count can be.
    least: u64,
    most: u64,
    /// Whether it has been visited before, from an earlier thread's table.
    repeated: bool,
}

/// Gives `visit` the keys that any table has counted at least `from` times, each with its bound.
fn each_bound(
    sketches: &[Sketch],
    hasher: &Hasher,
    from: u64,
    visit: &mut dyn FnMut(Batch, &[Bound]) -> Result<()>,
) -> Result<()> {
    let mut bounds = Vec::new();
    for (owner, sketch) in sketches.iter().enumerate() {
        sketch.table.rows_from(from, &mut |batch| {
            bounds.clear();
            batch.each_hash(hasher, |_, hash| {
                bounds.push(Bound { bucket: scale(hash, sketch.buckets.len() as u32), ..Bound::default() })
            });
            for (thread, other) in sketches.iter().enumerate() {
                other.table.look_up(batch, |i, count| {
                    let bound = &mut bounds[i];
                    bound.least += count.unwrap_or(0);
                    bound.most += count.unwrap_or(other.buckets[bound.bucket]);
                    bound.repeated |= thread < owner && count.is_some_and(|count| count >= from);
                });
            }
            visit(batch, &bounds)
        })?;
    }
    Ok(())
}
