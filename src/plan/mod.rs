//! The planner: what a job is asked to do, to how it will do it.
//!
//! It picks the [`Strategy`] and divides the memory before any input is read. It looks at nothing but
//! its [`Request`], so tests can cover any machine and any input.

mod memory;
mod reading;
mod report;
#[cfg(test)]
mod tests;

pub(crate) use memory::{MemoryPlan, Needs};
pub(crate) use report::ReportPlan;

use crate::batch::KeyType;
use crate::batch::chunk::Boundary;
use crate::error::Result;
use crate::extract::Limits;
use crate::input::Reading;
use crate::options::{Order, Report};
use crate::sys::{Ceilings, KIB, MIB, Size};

/// Up to this much input is counted in one table: partitions and runs would take longer to set up.
const ONE_TABLE_INPUT: u64 = 64 * KIB as u64;
/// With less input than this, the top-k methods gain nothing on partitions.
const LEAST_TOP_K_INPUT: u64 = 4 * MIB as u64;
/// With less than this, ranges do not make up for their sample.
const LEAST_RANGES_INPUT: u64 = 4 * MIB as u64;
/// The splitters of so many stay in the cache.
const MOST_RANGES: u32 = 1024;
/// With less temporary space than this for each byte of a compressed file, its keys may well not fit plain.
const ROOM_PER_COMPRESSED_BYTE: u64 = 16;
/// The most rows that the top-k methods look for.
const MOST_TOP_K: u64 = 10_000;

/// What a job is to produce.
#[derive(Clone, Copy)]
pub(crate) enum Goal<'a> {
    /// The rows of a report.
    Report(&'a Report),
    /// Every key, in numbered partitions: for a store, or for Spark's reducers.
    Partitions,
    /// Whole records, in the order of the input.
    Records,
    /// Those of them that pass tests of their keys.
    Filter,
    /// The keys whose counts differ between two inputs.
    Changes,
}

/// What is known of the text that a job reads. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Text {
    /// Its length as stored, unless some of it is a pipe.
    pub stored_bytes: Option<u64>,
    /// The sources that are read in sequence, and the most that one's decoder takes.
    pub streams: usize,
    pub decoder_memory: usize,
}

/// What is known of the stores that a job reads. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stores {
    pub count: usize,
    /// Whether they can be counted partition by partition, as they are.
    pub are_aligned: bool,
    /// What a thread takes to read one.
    pub reader_memory: usize,
}

/// All that the planner is told.
pub(crate) struct Request<'a> {
    pub goal: Goal<'a>,
    pub key_type: &'a KeyType,
    pub text: Text,
    pub stores: Stores,
    /// Where a chunk of text may end.
    pub boundary: Boundary,
    /// What the job holds whatever the plan: patterns, lists, manifests, and each thread's share of those.
    pub needs: Needs,
    /// What a thread takes to parse records and extract keys of these lengths.
    pub worker_memory: &'a dyn Fn(Limits) -> usize,
}

/// How a job gets from its sources to its sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    /// One pass, with a table of just the keys that are asked for.
    LookUp,
    /// The partitions of stores are counted as they are, with no phase one.
    Stores,
    /// One pass into one table. If the keys do not fit, partitions follow.
    OneTable,
    /// The commonest so many keys are first sought without partitions, and then in only those that may have them.
    TopK(usize, Sketches),
    /// Both phases, in as many passes as the temporary space calls for.
    Partitions,
    /// The same with partitions that are ranges of keys, if a sample finds such, so that rows are sorted only once.
    Ranges,
    /// One pass in order, which hands on whole records.
    Records,
    /// The same for some records, after passes that choose them if their keys do not fit in memory.
    Filter,
}

/// The top-k methods that may be tried. One that proves nothing costs another pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sketches {
    All,
    /// Only the one that mostly takes a single pass. It saves a fifth of a compressed file's time and may
    /// double it, so it is for where the disk is short.
    OnePass,
    None,
}

/// How a job will run.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub strategy: Strategy,
    pub memory: MemoryPlan,
    pub reading: Reading,
    pub limits: Limits,
}

impl Plan {
    /// Fails, naming the `-m` that would do, if the job does not fit the ceilings.
    pub fn new(request: &Request, ceilings: &Ceilings) -> Result<Plan> {
        let what = || match request.text.decoder_memory {
            decoder @ MIB.. => format!("this job, whose input takes {} to decompress", Size(decoder as u64)),
            _ => "this job with its --max-key, -n, patterns, lists of keys and list of files".into(),
        };
        ceilings.fit(what, |ceilings| Plan::within(request, ceilings))
    }

    fn within(request: &Request, ceilings: &Ceilings) -> Option<Plan> {
        let Request { goal, key_type, stores, needs, .. } = *request;
        let reading = reading::plan(request, ceilings);
        let limits = Limits { max_key: ceilings.max_key, max_record: reading.max_record };
        let for_text = reading.memory_per_reader() + (request.worker_memory)(limits);
        let needs = Needs {
            shared: needs.shared + reading.decoders * reading.decoder_memory,
            per_thread: needs.per_thread + for_text.max(stores.reader_memory),
            input_bytes: request.plain_bytes(),
            holds_keys: !matches!(goal, Goal::Records),
            is_light: request.is_light(),
            ..needs
        };
        let memory = MemoryPlan::new(ceilings, key_type, needs)?;
        Some(Plan { strategy: request.strategy(&memory, ceilings.disk.ceiling), memory, reading, limits })
    }
}

impl Request<'_> {
    /// The length of the input, if all of it is plain files.
    pub fn plain_bytes(&self) -> Option<u64> {
        self.text.stored_bytes.filter(|_| self.text.streams == 0 && self.stores.count == 0)
    }

    /// Whether the keys that the report needs can mostly be found without partitions.
    fn is_light(&self) -> bool {
        let Goal::Report(report) = self.goal else { return false };
        !report.keys.is_empty() || commonest(report).is_some() && self.needs.wide_rows.is_none()
    }

    /// `room` is the temporary space, in memory and on disk.
    fn sketches(&self, room: u64) -> Sketches {
        match (self.plain_bytes(), self.text.stored_bytes) {
            (Some(_), _) => Sketches::All,
            (None, Some(stored)) if self.stores.count == 0 && room / ROOM_PER_COMPRESSED_BYTE < stored => {
                Sketches::OnePass
            }
            _ => Sketches::None,
        }
    }

    /// Whether all rows are texts to be sorted, from input that can be sampled.
    fn suits_ranges(&self, report: &Report, memory: &MemoryPlan) -> bool {
        report.top.is_none()
            && report.min_count <= 1
            && report.order != Order::Unsorted
            && !self.key_type.is_numeric()
            && !self.boundary.is_csv
            && memory.partitions <= MOST_RANGES
    }

    fn strategy(&self, memory: &MemoryPlan, disk: u64) -> Strategy {
        let report = match self.goal {
            Goal::Report(report) => report,
            Goal::Partitions | Goal::Changes => return Strategy::Partitions,
            Goal::Filter => return Strategy::Filter,
            Goal::Records => return Strategy::Records,
        };
        match (self.plain_bytes(), commonest(report)) {
            _ if !report.keys.is_empty() => Strategy::LookUp,
            _ if self.stores.are_aligned && self.text.stored_bytes == Some(0) => Strategy::Stores,
            _ if self.needs.wide_rows.is_some() => Strategy::Partitions,
            // A job that asks for partitions with `-n` gets them.
            (Some(..=ONE_TABLE_INPUT), _) if memory.partitions == 1 => Strategy::OneTable,
            (Some(LEAST_TOP_K_INPUT..) | None, Some(k)) => {
                Strategy::TopK(k, self.sketches(disk + memory.space as u64))
            }
            (Some(LEAST_RANGES_INPUT..), _) if self.suits_ranges(report, memory) => Strategy::Ranges,
            _ => Strategy::Partitions,
        }
    }
}

/// How many of the commonest keys a `report` needs, if the top-k methods can find those.
pub(crate) fn commonest(report: &Report) -> Option<usize> {
    let is_commonest = report.order == Order::Count && report.max_count.is_none();
    // One more than is wanted tells whether there are more.
    report.top.filter(|&top| is_commonest && top < MOST_TOP_K).map(|top| top as usize + 1)
}

impl Strategy {
    /// What `--stats` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Strategy::LookUp => "look-up",
            Strategy::Stores => "stores",
            Strategy::OneTable => "one-table",
            Strategy::TopK(..) => "top-k",
            Strategy::Partitions => "partitions",
            Strategy::Ranges => "ranges",
            Strategy::Records => "records",
            Strategy::Filter => "filter",
        }
    }
}
