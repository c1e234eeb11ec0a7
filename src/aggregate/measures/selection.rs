//! Exact percentiles of one key with more values than memory holds, by reading them several times.
//!
//! The first pass finds how many there are and their range. Each later one makes a histogram of the range
//! in which a wanted rank lies, and goes on with the bucket that holds it, until that has one value.

use super::percentile::{Position, take_list};
use super::{Accumulator, Grouped, Part, Results, Unmerged};
use crate::batch::values::Values;
use crate::batch::{OpenTexts, Span};
use crate::error::Result;

/// The buckets of a histogram. More would leave the cache, and save no pass on ordinary numbers.
const BUCKETS: (usize, usize) = (16, 1 << 14);

/// Some values: how many, and the least and greatest of them.
#[derive(Clone, Copy, PartialEq)]
struct Bucket {
    values: u64,
    least: i128,
    greatest: i128,
}

impl Bucket {
    const EMPTY: Bucket = Bucket { values: 0, least: i128::MAX, greatest: i128::MIN };

    #[inline(always)]
    fn add(&mut self, value: i128, times: u64) {
        self.values += times;
        (self.least, self.greatest) = (self.least.min(value), self.greatest.max(value));
    }
}

struct Histogram {
    of: Bucket,
    /// A value's distance from the least, shifted right by this, is its bucket.
    shift: u32,
    buckets: Vec<Bucket>,
}

/// The search for the value of one rank, which is counted within `bucket`.
struct Search {
    rank: u64,
    bucket: Bucket,
}

pub(super) struct Selection {
    /// The index of each percentile among the job's measures, and its rank in millionths.
    ranks: Vec<(usize, u32)>,
    /// A power of two.
    buckets: usize,
    all: Bucket,
    /// After the first pass, two for each percentile.
    searches: Option<Vec<Search>>,
    histograms: Vec<Histogram>,
}

impl Selection {
    pub fn new(ranks: Vec<(usize, u32)>, memory: usize) -> Self {
        let buckets = (memory / size_of::<Bucket>() / (2 * ranks.len())).clamp(BUCKETS.0, BUCKETS.1);
        Selection {
            ranks,
            buckets: 1 << buckets.ilog2(),
            all: Bucket::EMPTY,
            searches: None,
            histograms: Vec::new(),
        }
    }

    fn positions(&self) -> impl Iterator<Item = Position> {
        self.ranks.iter().filter_map(|&(_, rank)| Position::new(rank, self.all.values))
    }
}

impl Accumulator for Selection {
    fn update(&mut self, _: &[u32], _: &[Values], _: Option<&[u64]>) {
        unreachable!("a key is read in passes only in phase two");
    }

    fn merge(&mut self, groups: &[u32], bytes: &[u8], states: &mut [Span]) -> Result<(), Unmerged> {
        let Selection { all, searches, histograms, .. } = self;
        Grouped::new(groups).each_state(bytes, states, |_, rest| {
            take_list(rest, |value, times| {
                if searches.is_none() {
                    all.add(value, times);
                }
                for Histogram { of, shift, buckets } in histograms.iter_mut() {
                    let distance = value.wrapping_sub(of.least) as u128;
                    if distance <= of.greatest.wrapping_sub(of.least) as u128 {
                        buckets[(distance >> *shift) as usize].add(value, times);
                    }
                }
                Ok(())
            })
        })
    }

    fn end_pass(&mut self) -> bool {
        let start = |rank| Search { rank, bucket: self.all };
        let first = self.positions().flat_map(|position| position.ranks).map(start).collect();
        let searches = self.searches.get_or_insert(first);
        for search in searches.iter_mut() {
            let Some(histogram) = self.histograms.iter().find(|histogram| histogram.of == search.bucket)
            else {
                continue;
            };
            for &bucket in &histogram.buckets {
                search.bucket = bucket;
                let Some(later) = search.rank.checked_sub(bucket.values) else { break };
                search.rank = later;
            }
        }
        self.histograms.clear();
        for &Search { bucket: of, .. } in &*searches {
            if of.least < of.greatest && !self.histograms.iter().any(|histogram| histogram.of == of) {
                let shift = (of.greatest.abs_diff(of.least).ilog2() + 1).saturating_sub(self.buckets.ilog2());
                self.histograms.push(Histogram { of, shift, buckets: vec![Bucket::EMPTY; self.buckets] });
            }
        }
        !self.histograms.is_empty()
    }

    fn write(&self, _: &[Part], _: OpenTexts) {
        unreachable!("a key is read in passes only for its results");
    }

    fn write_alone(&self, _: &[u16], _: &[Values], _: Option<&[u64]>, _: OpenTexts) {
        unreachable!("a key is read in passes only in phase two");
    }

    fn evaluate(&mut self, _: usize, _: Option<u8>, mut results: Results) -> Result<()> {
        let results = results.next().expect("there is one key");
        let mut found =
            self.positions().zip(self.searches.iter().flat_map(|searches| searches.as_chunks().0));
        for &(index, _) in &self.ranks {
            results[index] = found
                .next()
                .map(|(position, [below, above])| position.between(below.bucket.least, above.bucket.least));
        }
        Ok(())
    }

    /// What earlier passes have found is kept.
    fn clear(&mut self, _: usize) {}
}
