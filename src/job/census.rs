//! The commonest texts of a file with little skew, in two quick passes and with no partitions.
//!
//! The first pass keeps no key: it only adds to one of millions of small counters, chosen by hash, so
//! a counter bounds the counts of its keys. The second counts exactly the few keys whose counters are
//! the highest. If the k-th of those counts is more than any other counter holds, the top k are known.

use fearless_simd::dispatch;

use super::scan::{Flow, Scanner};
use super::shortlist::{Shortlist, kth_count};
use crate::budget::Buffer;
use crate::error::Result;
use crate::key::hash::scale;
use crate::key::{Batch, Hasher, Picker, Router};
use crate::partition::Scatter;
use crate::simd::prefetch;
use crate::sync::parallel;
use crate::table::{Sieve, Table};

/// There is a counter for so many rows: the first number if memory allows, and at worst the second.
const ROWS_PER_COUNTER: (u64, u64) = (2, 8);
/// The method is judged after this share of the input.
const TRIAL_SHARE: f64 = 1.0 / 16.0;
/// Up to this many keys stay in the cache, so that one pass with a hot table is quicker.
const FEW_KEYS: u64 = 1 << 16;
/// The second pass is for one in so many of the counters in use, and for so many for each key wanted.
const ONE_IN: usize = 32;
const COUNTERS_PER_WANTED: usize = 8;
/// This many counters show how high the others are.
const SAMPLE: usize = 1 << 17;

/// One thread's counters. One that is full stays so.
struct Census {
    counters: Buffer<u16>,
    hashes: Vec<u32>,
    /// Until the trial is over: the rows, and those that were the first in their counter.
    trial: Option<(u64, u64)>,
}

impl Scanner {
    /// The commonest `k` keys among about `rows`, if two passes prove them.
    pub(super) fn census(&self, k: usize, rows: u64) -> Result<Option<Shortlist>> {
        let shares = &self.engine.shares;
        let affordable = (shares.phase_one / 8 * 7 / size_of::<u16>()) as u64;
        let len = (rows / ROWS_PER_COUNTER.0).min(affordable).max(SAMPLE as u64) as usize / 64 * 64;
        if rows / ROWS_PER_COUNTER.1 > affordable || len as u64 > affordable {
            return Ok(None);
        }
        let hasher = Hasher::random();
        let start = || {
            let counters = Buffer::zeroed(len)?;
            counters.prefer_huge_pages(0);
            counters.touch(0..len);
            Ok(Census { counters, hashes: Vec::new(), trial: Some((0, 0)) })
        };
        let add = |census: &mut Census, batch: Batch| {
            census.add(batch, &hasher);
            let is_hopeless = self.share_read() >= TRIAL_SHARE && !census.pass_trial();
            Ok(if is_hopeless { Flow::Abandon } else { Flow::Continue })
        };
        let Some(threads) = self.pass(&Sieve::default(), start, add)? else { return Ok(None) };
        let Some(bar) = bar(&threads, k) else { return Ok(None) };
        let sieve = Sieve::default().within_bits(hasher, len, reaching(&threads, bar, &hasher)?);
        drop(threads);
        self.recount(&sieve, k, bar)
    }

    /// Counts the keys that `sieve` lets through. All others count less than `bar`.
    fn recount(&self, sieve: &Sieve, k: usize, bar: u16) -> Result<Option<Shortlist>> {
        let engine = &self.engine;
        let add = |table: &mut Table, batch: Batch| {
            Ok(if table.add(batch)?.len() == 0 { Flow::Continue } else { Flow::Abandon })
        };
        let mut tables =
            self.pass(sieve, || Table::new(engine.shares.phase_one / 2, 0), add)?.unwrap_or_default();
        let Some(mut all) = tables.pop() else { return Ok(None) };
        let mut missed = 0;
        for table in tables {
            table.rows(&mut |batch| all.add(batch).map(|rest| missed += rest.len()))?;
        }
        let floor = kth_count(&all, k)?;
        if missed > 0 || floor < bar.into() {
            return Ok(None);
        }
        let partitions = engine.partitions(Router::private(1), 0..1);
        let (mut scatter, mut picker) = (Scatter::new(&partitions, engine.shares.lanes), Picker::default());
        all.rows(&mut |batch| {
            picker.choose((0..batch.len()).map(|index| batch.weight(index) >= floor));
            scatter.add(picker.pick(batch))
        })?;
        scatter.finish()?;
        Ok((!partitions.has_shed()).then_some(Shortlist::Proved { partitions, complete: false }))
    }
}

impl Census {
    fn add(&mut self, batch: Batch, hasher: &Hasher) {
        /// A counter is prefetched this many keys before it is used.
        const AHEAD: usize = 48;
        self.hashes.resize(batch.len(), 0);
        hasher.fill(batch.keys, 0, &mut self.hashes);
        let (counters, hashes, mut firsts) = (&mut *self.counters, &*self.hashes, 0);
        let (base, len) = (counters.as_ptr(), counters.len() as u32);
        let load = |&hash: &u32| prefetch(base.wrapping_add(scale(hash, len)));
        hashes.iter().take(AHEAD).for_each(load);
        for (index, &hash) in hashes.iter().enumerate() {
            hashes.get(index + AHEAD).map(load);
            let counter = &mut counters[scale(hash, len)];
            firsts += u64::from(*counter == 0);
            *counter = counter.saturating_add(batch.weight(index).min(u16::MAX.into()) as u16);
        }
        if let Some(trial) = &mut self.trial {
            *trial = (trial.0 + batch.len() as u64, trial.1 + firsts);
        }
    }

    /// Ends the trial, once enough keys have repeated to judge by. It fails if keys are few, or
    /// repeat less often than they meet in a counter by chance.
    fn pass_trial(&mut self) -> bool {
        let Some((rows, firsts)) = self.trial.take_if(|(rows, firsts)| *rows - *firsts >= 256) else {
            return true;
        };
        let by_chance = rows as f64 * firsts as f64 / 2.0 / self.counters.len() as f64;
        (firsts > FEW_KEYS || firsts > rows / 8) && (rows - firsts) as f64 > 2.0 * by_chance
    }
}

/// The sums of all threads' counters from `start` on.
#[inline(always)]
fn sums(threads: &[Census], start: usize) -> [u16; 64] {
    let mut sums = [0u16; 64];
    for thread in threads {
        for (sum, &counter) in sums.iter_mut().zip(&thread.counters[start..start + 64]) {
            *sum = sum.saturating_add(counter);
        }
    }
    sums
}

/// How high a counter must be for its keys to be counted, unless that would be too many of them.
fn bar(threads: &[Census], k: usize) -> Option<u16> {
    let mut used: Vec<u16> =
        (0..SAMPLE).step_by(64).flat_map(|start| sums(threads, start)).filter(|&sum| sum > 0).collect();
    let wanted = (k * COUNTERS_PER_WANTED * SAMPLE).div_ceil(threads[0].counters.len());
    let rank = used.len().checked_sub(1 + wanted.max(used.len() / ONE_IN))?;
    let bar = *used.select_nth_unstable(rank).1;
    (used.iter().filter(|&&sum| sum >= bar).count() <= used.len() / 4).then_some(bar)
}

/// A bit for each counter that reaches `bar`.
fn reaching(threads: &[Census], bar: u16, hasher: &Hasher) -> Result<Buffer<u64>> {
    let mut bits = Buffer::zeroed(threads[0].counters.len() / 64)?;
    let share = bits.len().div_ceil(threads.len());
    let fill = |(part, words): (usize, &mut [u64])| {
        dispatch!(hasher.level(), _ => for (index, word) in (part * share..).zip(words) {
            let sums = sums(threads, 64 * index);
            *word = (0..64).map(|lane| u64::from(sums[lane] >= bar) << lane).sum();
        });
        Ok(())
    };
    parallel(bits.chunks_mut(share).enumerate(), || (), fill)?;
    Ok(bits)
}
