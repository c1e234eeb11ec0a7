//! The commonest keys of a file with little skew, in two quick passes and with no partitions.
//!
//! The first pass fills a count-min sketch of one row: each key adds to one of millions of small counters,
//! chosen by hash, so a counter bounds the counts of its keys. The second counts exactly the few keys whose
//! counters are the highest. If the k-th of those counts is more than any other counter holds, the top k are
//! known.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::dispatch;

use super::{Candidates, Estimate, Method, TRIAL_SHARE, gather, kth_count};
use crate::batch::hash::scale;
use crate::batch::{Batch, Hasher};
use crate::error::Result;
use crate::exec::scanner::{Flow, Scanner, count_all};
use crate::sys::Buffer;
use crate::sys::simd::each_prefetched;
use crate::sys::sync::parallel;
use crate::table::{KeyFilter, Table};

/// If memory allows, there is a counter for so many bytes of keys, and from half to four for each row.
const BYTES_PER_COUNTER: u64 = 32;
/// With more rows than this for each counter, no key stands out.
const MOST_ROWS_PER_COUNTER: u64 = 8;
/// Up to this many keys stay in the cache, so that pre-aggregation counts them in one pass.
const FEW_KEYS: u64 = 1 << 16;
/// The second pass is for one in so many of the counters in use, and for so many for each key wanted.
const ONE_IN: usize = 32;
const COUNTERS_PER_WANTED: usize = 8;
/// This many counters show how high the others are.
const SAMPLE: usize = 1 << 17;
/// What a key takes in a table, beside its bytes.
const KEY_COST: u64 = 40;
/// A counter this high is no accident.
const HIGH: u16 = 64;
/// A trial can be judged once so many pairs of keys have met by chance, or so many keys have come twice.
const TELLING_BY_CHANCE: f64 = 128.0;
const TELLING_SECONDS: u64 = 256;
/// Keys must come twice this many times as often as chance explains. With more than so many rows to a counter,
/// counts are so alike that two keys in a counter outdo any one, and the lead must be greater.
const LEAD: f64 = 2.0;
const CROWDED_ROWS_PER_COUNTER: u64 = 3;
const LEAD_IF_CROWDED: f64 = 16.0;

/// One thread's counters. One that is full stays so.
pub(super) struct Sketch {
    counters: Buffer<u16>,
    hashes: Vec<u32>,
    trial: Option<Trial>,
}

/// What the first rows show of the method's prospects.
#[derive(Default)]
struct Trial {
    rows: u64,
    /// The counters that have reached 1; those that have reached 2 by rows that were not adjacent;
    /// and those that have reached [`HIGH`].
    firsts: u64,
    seconds: u64,
    high: u64,
}

pub(super) struct CountMin<'a> {
    scanner: &'a Scanner,
    k: usize,
    estimate: Estimate,
    /// The counters of each thread.
    len: usize,
    hasher: Hasher,
    saw_few_repeats: AtomicBool,
}

impl Method for CountMin<'_> {
    type Sketch = Sketch;

    fn start(&self) -> Result<Sketch> {
        Ok(Sketch {
            counters: Buffer::resident(self.len)?,
            hashes: Vec::new(),
            trial: Some(Trial::default()),
        })
    }

    fn add(&self, sketch: &mut Sketch, batch: Batch) -> Result<Flow> {
        sketch.add(batch, &self.hasher);
        let is_due = |trial: &mut Trial| {
            self.scanner.share_read() >= TRIAL_SHARE && trial.is_telling(self.k, self.len)
        };
        let has_failed = |trial: &Trial| !trial.is_promising(self.k, self.estimate.rows, self.len);
        let Some(failed) = sketch.trial.take_if(is_due).filter(has_failed) else { return Ok(Flow::Continue) };
        self.saw_few_repeats.store(failed.firsts > failed.rows / 4 * 3, Relaxed);
        Ok(Flow::Abandon)
    }

    fn conclude(&self, sketches: Vec<Sketch>) -> Result<Option<Candidates>> {
        // The highest counters are also the most crowded.
        let keys_per_counter = 3 + self.estimate.rows / self.len as u64 / 2;
        let counter_cost = (self.estimate.key_len + KEY_COST) * keys_per_counter;
        let memory = self.scanner.engine.memory.phase_one / 4 * 3;
        let Some(cutoff) = cutoff(&sketches, self.k, memory / counter_cost as usize) else { return Ok(None) };
        let filter = KeyFilter::default().within_bits(
            self.hasher,
            self.len,
            reaching(&sketches, cutoff, &self.hasher)?,
        );
        drop(sketches);
        self.recount(&filter, cutoff, memory)
    }
}

impl<'a> CountMin<'a> {
    /// `None` if the memory has too few counters for the input.
    pub fn new(scanner: &'a Scanner, k: usize, estimate: Estimate) -> Option<Self> {
        let (Estimate { rows, key_len }, plan) = (estimate, &scanner.engine.memory);
        // All threads' counters together must be quicker to clear and sum than the keys are to read.
        let memory =
            (plan.phase_one as u64 / 8 * 7).min(rows.saturating_mul(key_len) / 2 / plan.threads as u64);
        let affordable = memory / size_of::<u16>() as u64;
        let wanted = rows.saturating_mul(key_len.clamp(BYTES_PER_COUNTER / 2, 4 * BYTES_PER_COUNTER))
            / BYTES_PER_COUNTER;
        let len = wanted.min(u32::MAX.into()).min(affordable).max(SAMPLE as u64) as usize / 64 * 64;
        let fits = rows / MOST_ROWS_PER_COUNTER <= affordable && len as u64 <= affordable;
        fits.then(|| CountMin {
            scanner,
            k,
            estimate,
            len,
            hasher: Hasher::random(),
            saw_few_repeats: false.into(),
        })
    }

    /// Whether the trial failed because most keys came only once.
    pub fn saw_few_repeats(&self) -> bool {
        self.saw_few_repeats.load(Relaxed)
    }

    /// Counts the keys that `filter` lets through, in `memory` for each thread. All others count less than `cutoff`.
    fn recount(&self, filter: &KeyFilter, cutoff: u16, memory: usize) -> Result<Option<Candidates>> {
        let mut tables = self.scanner.pass(filter, || Table::new(memory, 0), count_all)?.unwrap_or_default();
        let Some(mut all) = tables.pop() else { return Ok(None) };
        let mut missed = 0;
        for table in tables {
            table.rows(&mut |batch| all.add(batch).map(|rest| missed += rest.len()))?;
        }
        let floor = kth_count(&all, self.k)?;
        if missed > 0 || floor < cutoff.into() {
            return Ok(None);
        }
        let partitions = gather(&self.scanner.engine, |sink| all.rows_from(floor, sink))?;
        Ok(partitions.map(|partitions| Candidates::Counted { partitions, are_all_keys: false }))
    }
}

impl Sketch {
    fn add(&mut self, batch: Batch, hasher: &Hasher) {
        self.hashes.resize(batch.len(), 0);
        hasher.fill(batch.keys, &mut self.hashes);
        let (hashes, len) = (&*self.hashes, self.counters.len() as u32);
        let counters = &mut *self.counters;
        each_prefetched(
            counters.as_ptr(),
            hashes,
            |hash| scale(hash, len),
            |index, place| {
                let counter = &mut counters[place];
                *counter = counter.saturating_add(batch.weight(index).min(u16::MAX.into()) as u16);
                if let Some(trial) = &mut self.trial {
                    trial.rows += 1;
                    trial.firsts += u64::from(*counter == 1);
                    trial.seconds +=
                        u64::from((*counter == 2) & (hashes[index.saturating_sub(1)] != hashes[index]));
                    trial.high += u64::from(*counter == HIGH);
                }
            },
        );
    }
}

impl Trial {
    /// The times that two keys have met by chance in one of `counters`.
    fn by_chance(&self, counters: usize) -> f64 {
        self.firsts as f64 * self.firsts as f64 / 2.0 / counters as f64
    }

    /// Whether there is enough to judge by.
    fn is_telling(&self, k: usize, counters: usize) -> bool {
        self.by_chance(counters) >= TELLING_BY_CHANCE
            || self.seconds >= TELLING_SECONDS
            || self.high >= k as u64
    }

    /// Whether keys are many, and `k` of them look like standing out from those that meet by chance.
    fn is_promising(&self, k: usize, rows: u64, counters: usize) -> bool {
        let lead = if rows > CROWDED_ROWS_PER_COUNTER * counters as u64 { LEAD_IF_CROWDED } else { LEAD };
        let stand_out = self.seconds as f64 > lead * self.by_chance(counters) || self.high >= k as u64;
        stand_out && (self.firsts > FEW_KEYS || self.firsts > self.rows / 8)
    }
}

/// The sums of all threads' counters from `start` on.
#[inline(always)]
fn sums(threads: &[Sketch], start: usize) -> [u16; 64] {
    let mut sums = [0u16; 64];
    for thread in threads {
        for (sum, &counter) in sums.iter_mut().zip(&thread.counters[start..start + 64]) {
            *sum = sum.saturating_add(counter);
        }
    }
    sums
}

/// How high a counter must be for its keys to be counted, unless more than about `most` would be.
fn cutoff(threads: &[Sketch], k: usize, most: usize) -> Option<u16> {
    let mut used: Vec<u16> =
        (0..SAMPLE).step_by(64).flat_map(|start| sums(threads, start)).filter(|&sum| sum > 0).collect();
    let in_sample = |counters: usize| counters.saturating_mul(SAMPLE).div_ceil(threads[0].counters.len());
    let most = in_sample(most).min(used.len() / 4);
    let least = in_sample(k * COUNTERS_PER_WANTED);
    let rank = used.len().checked_sub(1 + (used.len() / ONE_IN).min(most / 2).max(least))?;
    let cutoff = *used.select_nth_unstable(rank).1;
    // Small counts tie by the thousand.
    let suits = |&cutoff: &u16| (least..=most).contains(&used.iter().filter(|&&sum| sum >= cutoff).count());
    [cutoff, cutoff.saturating_add(1)].into_iter().find(suits)
}

/// A bit for each counter that reaches `cutoff`.
fn reaching(threads: &[Sketch], cutoff: u16, hasher: &Hasher) -> Result<Buffer<u64>> {
    let mut bits = Buffer::zeroed(threads[0].counters.len() / 64)?;
    let share = bits.len().div_ceil(threads.len());
    let fill = |(part, words): (usize, &mut [u64])| {
        dispatch!(hasher.level(), _ => for (index, word) in (part * share..).zip(words) {
            let sums = sums(threads, 64 * index);
            *word = (0..64).map(|lane| u64::from(sums[lane] >= cutoff) << lane).sum();
        });
        Ok(())
    };
    parallel(bits.chunks_mut(share).enumerate(), || (), fill)?;
    Ok(bits)
}
