//! A filter for the commonest texts of a file in which few repeat at all.
//!
//! One pass notes in two bits, chosen by hash, whether a key has been met once or more than once. A key
//! that is alone there counts 1, and such keys rank by their text, so only the k least can be wanted.
//! The filter lets through those, and the few that are not alone.

use std::collections::BTreeSet;

use super::{Candidates, Estimate, Method};
use crate::batch::hash::scale;
use crate::batch::{Batch, Hasher, Keys, RawKey, Span};
use crate::error::Result;
use crate::exec::scanner::{Flow, Scanner};
use crate::sys::Buffer;
use crate::sys::simd::each_prefetched;
use crate::sys::sync::parallel;
use crate::table::KeyFilter;

/// There are so many buckets for each row: at the least, and if memory allows.
const BUCKETS_PER_ROW: (u64, u64) = (4, 16);
/// What a key takes in a set, beside its bytes.
const KEY_COST: usize = 96;

/// What one thread has met.
pub(super) struct Sketch {
    /// For each 64 buckets, those that have had a row, and those that have had more.
    buckets: Buffer<[u64; 2]>,
    hashes: Vec<u32>,
    least: Least,
}

pub(super) struct Repeats {
    k: usize,
    /// The buckets of each thread: a multiple of 64.
    len: u32,
    /// For each thread's least keys.
    memory: usize,
    hasher: Hasher,
}

impl Repeats {
    /// `None` if the keys are numbers, or the memory has too few buckets for the input.
    pub fn new(scanner: &Scanner, k: usize, Estimate { rows, .. }: Estimate) -> Option<Self> {
        let plan = &scanner.engine.memory;
        // All threads' buckets together take at most 16 bytes a row, so that they are quick to clear.
        let wanted =
            rows.saturating_mul(BUCKETS_PER_ROW.1.min(64 / plan.threads as u64)).min(u32::MAX.into());
        let words =
            (plan.phase_one / 8 * 7 / 2).min(plan.for_filter()).min(wanted as usize / 8) / size_of::<u64>();
        let fits = words > 0 && 64 * (words as u64 + 1) >= rows * BUCKETS_PER_ROW.0;
        (fits && !scanner.engine.key_type.is_numeric()).then(|| Repeats {
            k,
            len: 64 * words as u32,
            memory: plan.phase_one / 8,
            hasher: Hasher::random(),
        })
    }
}

impl Method for Repeats {
    type Sketch = Sketch;

    fn start(&self) -> Result<Sketch> {
        let least = Least { keys: BTreeSet::new(), k: self.k, memory: 0, lower: Vec::new() };
        Ok(Sketch { buckets: Buffer::resident(self.len as usize / 64)?, hashes: Vec::new(), least })
    }

    fn add(&self, sketch: &mut Sketch, batch: Batch) -> Result<Flow> {
        sketch.add(batch, &self.hasher, self.len);
        Ok(if sketch.least.add(batch, self.memory) { Flow::Continue } else { Flow::Abandon })
    }

    fn conclude(&self, mut sketches: Vec<Sketch>) -> Result<Option<Candidates>> {
        for sketch in &mut sketches {
            for key in std::mem::take(&mut sketch.least.keys) {
                RawKey::Text(&key).as_batch(1, |batch| sketch.add(batch, &self.hasher, self.len));
            }
        }
        let filter = KeyFilter::default().within_bits(self.hasher, self.len as usize, not_alone(sketches)?);
        Ok(Some(Candidates::Within(filter)))
    }
}

impl Sketch {
    /// A row with a weight may count for any number, and so is never taken to be alone.
    fn add(&mut self, batch: Batch, hasher: &Hasher, len: u32) {
        self.hashes.resize(batch.len(), 0);
        hasher.fill(batch.keys, &mut self.hashes);
        let weighted = if batch.weights.is_some() { u64::MAX } else { 0 };
        let buckets = &mut *self.buckets;
        each_prefetched(
            buckets.as_ptr(),
            &self.hashes,
            |hash| scale(hash, len) / 64,
            |index, place| {
                let [once, more] = &mut buckets[place];
                let bit = 1 << (scale(self.hashes[index], len) % 64);
                *more |= (*once | weighted) & bit;
                *once |= bit;
            },
        );
    }
}

/// A bit for each bucket that has had more than one row among all threads.
fn not_alone(mut threads: Vec<Sketch>) -> Result<Buffer<u64>> {
    let (first, others) = threads.split_first_mut().expect("a thread");
    let share = first.buckets.len().div_ceil(1 + others.len());
    let merge = |(part, words): (usize, &mut [[u64; 2]])| {
        for other in &*others {
            for ([once, more], [also_once, also_more]) in words.iter_mut().zip(&other.buckets[part * share..])
            {
                (*once, *more) = (*once | also_once, *more | also_more | *once & also_once);
            }
        }
        Ok(())
    };
    parallel(first.buckets.chunks_mut(share).enumerate(), || (), merge)?;
    threads.truncate(1);
    let mut bits = Buffer::resident(threads[0].buckets.len())?;
    bits.iter_mut().zip(&*threads[0].buckets).for_each(|(bits, [_, more])| *bits = *more);
    Ok(bits)
}

/// The `k` least texts that have come without a weight.
struct Least {
    keys: BTreeSet<Vec<u8>>,
    k: usize,
    memory: usize,
    /// Those of a batch that may be among them.
    lower: Vec<Span>,
}

impl Least {
    /// Returns false if they take more than `memory`.
    fn add(&mut self, batch: Batch, memory: usize) -> bool {
        let Batch { keys: Keys::Texts { bytes, spans }, weights: None } = batch else { return true };
        let is_lower = |keys: &BTreeSet<Vec<u8>>, key: &[u8]| {
            keys.len() < self.k || keys.last().is_some_and(|last| key < &last[..])
        };
        self.lower.clear();
        self.lower.extend(spans.iter().filter(|span| is_lower(&self.keys, span.of(bytes))));
        // In order, so that input which descends does not put each of its keys in the set.
        self.lower.sort_unstable_by_key(|span| span.of(bytes));
        for key in self.lower.iter().map(|span| span.of(bytes)) {
            if !is_lower(&self.keys, key) {
                break;
            }
            if self.memory + KEY_COST + key.len() > memory {
                return false;
            }
            if self.keys.insert(key.to_vec()) {
                self.memory += KEY_COST + key.len();
            }
            if self.keys.len() > self.k {
                self.memory -= self.keys.pop_last().map_or(0, |last| KEY_COST + last.len());
            }
        }
        true
    }
}
