//! The commonest keys of a skewed file, in one pass and with no partitions, where that can be proved.
//!
//! Each thread counts the first keys that it meets, exactly, in a table that never evicts. Any other
//! key only adds to one of some buckets, chosen by hash, so a bucket bounds the counts of its keys.
//! If no key's bound reaches the k-th exact count, the top k are known. If some do, the bounds still
//! rule out most keys, and the usual engine reads the input again for the rest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::Engine;
use super::scan::{Flow, Scanner};
use crate::budget::{Buffer, KIB, MIB};
use crate::error::Result;
use crate::key::hash::scale;
use crate::key::{Batch, Hasher, Picker, Router};
use crate::partition::{Partitions, Scatter};
use crate::table::{Sieve, Table};

const BUCKETS: u32 = 1 << 15;
/// A small table stays in the cache. It holds this many keys, and more for a larger k.
const TABLE_KEYS: usize = 1 << 13;
const KEYS_PER_WANTED: usize = 16;
const MOST_WANTED: u64 = 10_000;
/// Below this there is nothing to gain, and partitions also tell the number of distinct keys.
const LEAST_INPUT: u64 = 4 * MIB as u64;
/// The method is given up early unless the k-th count is this many times an average bucket.
const LEAST_LEAD: u64 = 6;

pub(super) enum Shortlist {
    /// Exact counts of at least the commonest k keys. `complete` if these are all the keys.
    Proved { partitions: Arc<Partitions>, complete: bool },
    /// The commonest k keys get through this sieve.
    Within(Sieve),
}

/// One thread's counts.
struct Skim {
    table: Table,
    buckets: Buffer<u64>,
    seen: u64,
    has_missed: bool,
}

impl Scanner {
    /// What one pass can tell of the commonest `k` keys.
    pub(super) fn shortlist(&self, k: u64) -> Result<Shortlist> {
        let shares = &self.engine.shares;
        let table_memory = (shares.phase_one / 4).min(32 * MIB);
        let large = self.input.stored_bytes().is_some_and(|bytes| bytes >= LEAST_INPUT);
        if !(large && self.input.is_plain() && k <= MOST_WANTED && table_memory >= 256 * KIB) {
            return Ok(Shortlist::Within(Sieve::default()));
        }
        let (k, hasher) = (k as usize, Hasher::random());
        let start = || {
            let mut table = Table::new(table_memory, 0)?;
            table.admit_up_to(TABLE_KEYS.max(k * KEYS_PER_WANTED));
            let buckets = Buffer::zeroed(BUCKETS as usize)?;
            buckets.touch(0..buckets.len());
            Ok(Skim { table, buckets, seen: 0, has_missed: false })
        };
        match self.pass(&Sieve::default(), start, |skim, batch| self.skim(skim, batch, k, &hasher))? {
            Some(skims) => conclude(&self.engine, &skims, k, hasher),
            None => Ok(Shortlist::Within(Sieve::default())),
        }
    }

    fn skim(&self, skim: &mut Skim, batch: Batch, k: usize, hasher: &Hasher) -> Result<Flow> {
        let missed = skim.table.add(batch)?;
        let (buckets, any_missed) = (&mut *skim.buckets, missed.len() > 0);
        missed.each_hash(hasher, |i, hash| {
            let bucket = &mut buckets[scale(hash, BUCKETS)];
            *bucket = bucket.wrapping_add(missed.weight(i));
        });
        skim.has_missed |= any_missed;
        // The prospects are judged once, when the buckets have had a few keys each.
        let judged = |seen| seen >= 4 * u64::from(BUCKETS);
        let was_judged = judged(skim.seen);
        skim.seen += if skim.has_missed { batch.len() as u64 } else { 0 };
        if was_judged || !judged(skim.seen) {
            return Ok(Flow::Continue);
        }
        let missed = buckets.iter().fold(0u64, |sum, &bucket| sum.saturating_add(bucket));
        let now = self.engine.progress.snapshot();
        let early = now.total.is_some_and(|total| now.done < total / 2);
        let hopeless =
            kth_count(&skim.table, k)? < (missed / u64::from(BUCKETS) + 1).saturating_mul(LEAST_LEAD);
        Ok(if early && hopeless { Flow::Abandon } else { Flow::Continue })
    }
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

/// Decides from all threads' counts.
fn conclude(engine: &Engine, skims: &[Skim], k: usize, hasher: Hasher) -> Result<Shortlist> {
    // The k-th highest count is at least `floor`.
    let mut floor = Highest::new(k);
    each_bound(skims, &hasher, &mut |_, bounds| {
        bounds.iter().for_each(|bound| floor.add(bound.least));
        Ok(())
    })?;
    let floor = floor.last();

    // The most that any key in each bucket can count: so far, any key that no table holds.
    let mut ceilings: Vec<u64> =
        (0..BUCKETS as usize).map(|at| skims.iter().map(|skim| skim.buckets[at]).sum()).collect();
    let complete = !skims.iter().any(|skim| skim.has_missed);
    let mut proved = complete || ceilings.iter().all(|&ceiling| ceiling < floor);
    let partitions = engine.partitions(Router::private(1), 0..1);
    let (mut scatter, mut picker) = (Scatter::new(&partitions, engine.shares.lanes), Picker::default());
    each_bound(skims, &hasher, &mut |batch, bounds| {
        let mut counts = Vec::new();
        picker.indices.clear();
        for bound in bounds.iter().filter(|bound| bound.most >= floor || complete) {
            ceilings[bound.bucket] = ceilings[bound.bucket].max(bound.most);
            proved &= bound.least == bound.most;
            picker.indices.push(bound.index);
            counts.push(bound.least);
        }
        scatter.add(Batch { weights: Some(&counts), ..picker.pick(batch) })
    })?;
    scatter.finish()?;
    Ok(match proved && !partitions.has_shed() {
        true => Shortlist::Proved { partitions, complete },
        false => Shortlist::Within(
            Sieve::default().within(hasher, ceilings.iter().map(|&ceiling| ceiling >= floor)),
        ),
    })
}

/// What is known of a key that some table holds.
#[derive(Clone, Copy, Default)]
struct Bound {
    /// Its place in its batch.
    index: u16,
    bucket: usize,
    /// The least and the most that its count can be.
    least: u64,
    most: u64,
    /// Whether an earlier thread's table holds it too.
    repeated: bool,
}

/// Gives `visit` the keys of all tables, in batches, and one bound for each distinct key.
fn each_bound(
    skims: &[Skim],
    hasher: &Hasher,
    visit: &mut dyn FnMut(Batch, &[Bound]) -> Result<()>,
) -> Result<()> {
    let mut bounds = Vec::new();
    for (owner, skim) in skims.iter().enumerate() {
        skim.table.rows(&mut |batch| {
            bounds.clear();
            batch.each_hash(hasher, |i, hash| {
                bounds.push(Bound { index: i as u16, bucket: scale(hash, BUCKETS), ..Bound::default() })
            });
            for (thread, other) in skims.iter().enumerate() {
                other.table.look_up(batch.keys, |i, count| {
                    let bound = &mut bounds[i];
                    bound.least += count.unwrap_or(0);
                    bound.most += count.unwrap_or(other.buckets[bound.bucket]);
                    bound.repeated |= thread < owner && count.is_some();
                });
            }
            bounds.retain(|bound| !bound.repeated);
            visit(batch, &bounds)
        })?;
    }
    Ok(())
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
