//! The seam between the phases: partitions that are ready, and whatever takes them.

use std::rc::Rc;

use crate::batch::Residue;
use crate::block::Blocks;
use crate::error::{Error, Result};
use crate::partition::Partitions;

/// Partitions that are ready to be counted. No key is in two of them.
pub(crate) trait Supply: Sync {
    /// The bytes of their blocks.
    fn bytes(&self) -> u64;
    /// How many there are, at most.
    fn len(&self) -> usize;
    /// Takes the next one.
    fn next(&self) -> Option<Part>;
    /// No key of theirs is longer.
    fn longest_key(&self) -> usize {
        usize::MAX
    }
    /// Whether their keys are texts, and each has later ones than those that were taken before it.
    fn is_in_order(&self) -> bool {
        false
    }
    /// Gives up one that has not been taken, to free its temporary space, if it can.
    fn evict(&self) -> bool {
        false
    }
}

/// One partition of a [`Supply`].
pub(crate) struct Part {
    pub index: u32,
    /// What turns its quotients back into numbers.
    pub residue: Residue,
    pub blocks: Rc<dyn Blocks>,
    /// None of its keys counts more.
    pub most_count: u64,
}

impl Part {
    pub fn new(index: u32, partitions: u32, blocks: impl Blocks + 'static) -> Self {
        Part {
            index,
            residue: Residue::WHOLE.within(index, partitions),
            blocks: Rc::new(blocks),
            most_count: u64::MAX,
        }
    }
}

/// Where a supply stands in its job.
#[derive(Clone, Copy, Default)]
pub(crate) struct Round {
    /// The pass that brought it, from 1.
    pub pass: u32,
    /// The sum of the counts of all keys, of this supply or not.
    pub counted: u64,
    /// The shares of the distinct keys that earlier and later passes bring. These are estimates, but
    /// `later` is 0 only if no pass is due.
    pub earlier: f64,
    pub later: f64,
    /// Whether another pass can make up for partitions that are evicted.
    pub may_evict: bool,
    /// What a filter of keys takes of the memory meanwhile.
    pub filter_memory: usize,
    /// Whether it holds the pairs of distinct counts, which only a share of a job hands on unfolded.
    pub has_pairs: bool,
}

/// Takes the supplies of a job, one for each pass.
pub(crate) trait Sink {
    /// Takes all of `supply` that it does not evict, or returns false if it needs no more.
    fn take(&mut self, supply: &dyn Supply, round: Round) -> Result<bool>;

    /// Gives better advice, if it can, on a lack of room for what it keeps in the temporary space.
    fn explain(&self, error: Error) -> Error {
        error
    }
}

impl Supply for Partitions {
    fn bytes(&self) -> u64 {
        self.bytes()
    }

    fn len(&self) -> usize {
        self.kept().len()
    }

    fn next(&self) -> Option<Part> {
        let (index, partition) = self.next()?;
        Some(Part {
            most_count: self.most_count(index),
            ..Part::new(index, self.router.partitions(), partition)
        })
    }

    fn longest_key(&self) -> usize {
        self.longest_key()
    }

    fn is_in_order(&self) -> bool {
        self.router.keeps_order()
    }

    fn evict(&self) -> bool {
        self.evict()
    }
}
