//! Who gets how much of the memory.
//!
//! It is all divided before the job starts, and each part is built with its share and cannot outgrow
//! it. The temporary space keeps its share throughout. Each thread spends its own anew in each phase:
//!
//! | Phase | Fixed | The rest goes to |
//! |---|---|---|
//! | one | reading and extraction | pre-aggregation, the partitions' buffers, compaction |
//! | two | a few of the longest key | the table, the rows to sort, splitting |
//! | merge | more of the longest key | windows of rows |
//!
//! The later phases are divided once the longest key is known. If it is very long, fewer threads may run in them.

use crate::batch::states::MOST_STATE;
use crate::batch::{KeyType, ValueType};
use crate::block::CODEC_MEMORY;
use crate::partition::BufferSizes;
use crate::report::MergeRoom;
use crate::sys::{Ceilings, Disk, KIB, MIB, PROCESS};

/// What the program may take beyond [`PROCESS`]. It is left unused where there is any to spare. A job that
/// has none is made of worst cases that do not all come at once, and is better run than refused.
const MARGIN: Tapered = Tapered { small: Percent(6), up_to: 4 * MIB, large: Percent(0) };
/// A thread's stack, and its batches and other small buffers.
const THREAD: usize = 256 * KIB;
/// The part of [`CODEC_MEMORY`] that a thread can do without while it reads no block.
const DECODER: usize = CODEC_MEMORY / 2;
/// What a partition's bookkeeping takes.
const PARTITION: usize = 128;
/// The most that a column of integers, addresses or times takes in a key, with every byte escaped.
const TYPED_COLUMN: usize = 40;
/// The long keys that a thread holds in phase two: in a block, stored and plain, in the table and in the rows.
const PHASE_TWO_KEYS: usize = 4;

/// The least temporary space, beside one longest key.
const LEAST_SPACE: usize = 128 * KIB;
/// The least that a thread can work in, beside what is fixed.
const LEAST_WORK: usize = 384 * KIB;
/// What each thread must have to work in before another is started. Smaller buffers make smaller
/// blocks and fewer partitions, which cost disk and time.
const GOOD_WORK: usize = 8 * MIB;
/// A second thread gains the most, so it needs less.
const WORK_FOR_TWO: usize = 7 * MIB / 4;
/// More than this makes no thread faster.
const MOST_WORK: usize = 512 * MIB;
/// There is a thread for each so much input, at the most.
const INPUT_PER_THREAD: u64 = 128 * KIB as u64;

/// The threads' part of the spare memory; the rest is temporary space. Their speed depends on it while it
/// is small. Where the disk is short, what they take would have saved passes.
const WORK: Tapered = Tapered { small: Percent(75), up_to: GOOD_WORK, large: Percent(50) };
const WORK_WITHOUT_DISK: Tapered = Tapered { small: Percent(33), up_to: GOOD_WORK, large: Percent(12) };

/// Phase one. Pre-aggregation gets what is left, which must be more where keys have states.
const FOR_COUNTS: PhaseOne = PhaseOne { buffers: Percent(50), compaction: Percent(20) };
const FOR_STATES: PhaseOne = PhaseOne { buffers: Percent(28), compaction: Percent(12) };
/// A smaller table would merge too few keys to be worth its decoder.
const LEAST_COMPACTION: usize = 128 * KIB;
/// A number costs no more to partition than to look up in a table that has left the caches.
const MOST_NUMBERS_TABLE: usize = 24 * MIB;

/// Phase two. The rows get what is left. Small budgets split the most, and each piece needs a buffer.
const COUNTING: Percent = Percent(40);
const SPLITTING: Tapered = Tapered { small: Percent(20), up_to: 512 * KIB, large: Percent(10) };
/// Sorting gets slower with size, as it leaves the caches.
const MOST_SORTING: usize = 64 * MIB;

/// The first prime that leaves an address a quotient of 22 bits.
const NUMBER_PARTITIONS: u64 = 1031;
const INPUT_PER_NUMBER_PARTITION: u64 = 128 * KIB as u64;
/// Text gets a partition for each short stretch of input, and past the usual number one for each long stretch.
const INPUT_PER_TEXT_PARTITION: (u64, u64) = (512 * KIB as u64, 16 * MIB as u64);
const USUAL_TEXT_PARTITIONS: u64 = 256;
const MOST_TEXT_PARTITIONS: u64 = 1024;

struct PhaseOne {
    buffers: Percent,
    compaction: Percent,
}

#[derive(Clone, Copy)]
struct Percent(usize);

impl Percent {
    fn of(self, whole: usize) -> usize {
        whole / 100 * self.0
    }
}

/// A share that is the `small` part of a whole while that is at most `up_to`, and never less than the `large` part.
struct Tapered {
    small: Percent,
    up_to: usize,
    large: Percent,
}

impl Tapered {
    fn of(&self, whole: usize) -> usize {
        self.small.of(whole).min(self.up_to).max(self.large.of(whole))
    }
}

/// What a job needs before any counting.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    /// For the whole job: decoders, patterns, lists.
    pub shared: usize,
    /// For each thread in phase one.
    pub per_thread: usize,
    /// Whether each thread keeps a file of a store open.
    pub opens_files: bool,
    /// Whether keys go on to partitions, so that there must be room for the longest.
    pub holds_keys: bool,
    /// If rows hold more than their key, as ranked ones do, what each thread takes for that in phase two.
    pub wide_rows: Option<usize>,
    /// Whether they do so from phase one on, as they hold the states of measures.
    pub has_states: bool,
    /// Whether the keys can mostly be counted in a small table, with no partitions.
    pub is_light: bool,
    /// The length of the input, where that is known.
    pub input_bytes: Option<u64>,
}

impl Default for Needs {
    fn default() -> Self {
        Needs {
            shared: 0,
            per_thread: 0,
            opens_files: false,
            holds_keys: true,
            wide_rows: None,
            has_states: false,
            is_light: false,
            input_bytes: None,
        }
    }
}

/// The division of the memory. All but `space` is for each thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryPlan {
    /// The ceiling that is divided.
    pub ceiling: usize,
    pub threads: usize,
    pub partitions: u32,
    /// The longest row that is held.
    pub longest_key: usize,
    /// For the partitions and runs that stay in memory.
    pub space: usize,
    /// Phase one: the table that pre-aggregates, the buffers, and the table that compacts partitions.
    pub pre_aggregation: usize,
    pub buffers: BufferSizes,
    pub compaction: Option<usize>,
    /// All of that, for a pass that needs none of it.
    pub phase_one: usize,
    /// Phase two: the table and the rows, each on top of a longest key, and the buffers for splitting.
    pub counting: usize,
    pub sorting: usize,
    pub splitting: usize,
    pub merging: MergeRoom,
    pub later: Later,
}

/// What the phases after the first are divided from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Later {
    /// The memory of all threads.
    memory: usize,
    wide_rows: Option<usize>,
    /// The sets of partitions that a thread counts side by side.
    sets: usize,
}

/// What a thread takes in phase one before it has anything to work in.
fn fixed_in_phase_one(needs: Needs) -> usize {
    THREAD + CODEC_MEMORY - DECODER + needs.per_thread
}

/// The same for the later phases.
struct Fixed {
    two: usize,
    merge: usize,
}

impl Fixed {
    fn new(wide_rows: Option<usize>, longest_key: usize) -> Self {
        Fixed {
            two: THREAD + CODEC_MEMORY + PHASE_TWO_KEYS * longest_key + wide_rows.unwrap_or(0),
            merge: THREAD + CODEC_MEMORY + MergeRoom::LONG_KEYS * longest_key,
        }
    }

    fn most(&self) -> usize {
        self.two.max(self.merge)
    }
}

impl MemoryPlan {
    /// Returns `None` if the ceiling is too low for even one thread.
    pub fn new(ceilings: &Ceilings, key_type: &KeyType, needs: Needs) -> Option<Self> {
        let texts = KeyType::single(ValueType::Text);
        let (key_type, shares) = if needs.has_states { (&texts, FOR_STATES) } else { (key_type, FOR_COUNTS) };
        let longest_key = if needs.holds_keys { longest_key(key_type, ceilings.max_key) } else { 0 };
        let longest_key = longest_row(longest_key, needs.wide_rows.is_some());
        let given = if needs.holds_keys { ceilings.partitions.unwrap_or(0) as usize } else { 0 };
        let least_buffers = given * BufferSizes::LEAST_PER_PARTITION;
        let first = fixed_in_phase_one(needs) + 2 * least_buffers;
        let later = Fixed::new(needs.wide_rows, longest_key).most();
        let least_space = longest_key + LEAST_SPACE;
        // Each thread works in phase one, and at least one in the later phases.
        let least = |threads: usize| (threads * (first + LEAST_WORK)).max(later + LEAST_WORK);

        let usable = ceilings.memory.checked_sub(PROCESS + needs.shared + given * PARTITION)?;
        usable.checked_sub(least(1) + least_space)?;
        let usable = usable + ceilings.reclaimed;
        let fed = usable / ((first + GOOD_WORK).max(later + LEAST_WORK) + least_space);
        let for_two = if needs.is_light { LEAST_WORK } else { WORK_FOR_TWO };
        let fed = fed.max(if 2 * (first + for_two) + least_space <= usable { 2 } else { 1 });
        let busy = needs.input_bytes.map_or(usize::MAX, |bytes| 1 + (bytes / INPUT_PER_THREAD) as usize);
        let with_files = if needs.opens_files { ceilings.spare_descriptors } else { usize::MAX };
        let threads = ceilings.threads.up_to(fed.min(busy).min(with_files));

        let least_thread = least(threads).div_ceil(threads);
        let least = least_space + threads * least_thread;
        let usable = usable.saturating_sub(MARGIN.of(ceilings.memory)).max(least);
        let spare = (usable - least) / threads;
        let for_disk = (ceilings.disk.ceiling / Disk::BYTES_PER_BYTE_OF_WORK) as usize / threads;
        let thread = least_thread + WORK.of(spare).min(WORK_WITHOUT_DISK.of(spare) + for_disk).min(MOST_WORK);

        let phase_one = thread - fixed_in_phase_one(needs);
        let beside_decoder = phase_one.saturating_sub(DECODER);
        let compaction = Some(shares.compaction.of(beside_decoder))
            .filter(|&table| table >= LEAST_COMPACTION && shares.buffers.of(beside_decoder) > least_buffers);
        let one = if compaction.is_some() { beside_decoder } else { phase_one };
        let buffers = BufferSizes::new(shares.buffers.of(one), key_type);
        let table = one - shares.buffers.of(one) - compaction.unwrap_or(0);
        let partitions = || buffers.partitions(wanted_partitions(key_type, needs.input_bytes));
        let plan = MemoryPlan {
            ceiling: ceilings.memory,
            threads,
            partitions: ceilings.partitions.unwrap_or_else(partitions),
            longest_key,
            space: usable - threads * thread,
            pre_aggregation: if key_type.is_numeric() { table.min(MOST_NUMBERS_TABLE) } else { table },
            buffers,
            compaction,
            phase_one,
            counting: 0,
            sorting: 0,
            splitting: 0,
            merging: MergeRoom { threads, memory: 0 },
            later: Later { memory: threads * thread, wide_rows: needs.wide_rows, sets: 1 },
        };
        Some(plan.with_later_phases())
    }

    /// This plan with the shares of the later phases, for as many threads as have room for the longest key.
    fn with_later_phases(self) -> Self {
        let Later { memory, wide_rows, sets } = self.later;
        let fixed = Fixed::new(wide_rows, self.longest_key);
        let threads = (memory / (fixed.most() + LEAST_WORK)).clamp(1, self.threads);
        let two = memory / threads - fixed.two;
        MemoryPlan {
            counting: COUNTING.of(two) / sets,
            sorting: (two - COUNTING.of(two) - SPLITTING.of(two)).min(MOST_SORTING),
            splitting: SPLITTING.of(two) / sets,
            merging: MergeRoom { threads, memory: memory / threads - fixed.merge },
            ..self
        }
    }

    /// The share of the partitions that are counted at once. One that is too large for the table keeps its temporary
    /// space until all of its rows are in runs.
    pub fn share_at_once(&self) -> f64 {
        (self.threads as f64 / f64::from(self.partitions)).min(1.0)
    }

    /// The most that a filter of keys may take while both phases run.
    pub fn for_filter(&self) -> usize {
        let later = self.counting.min(self.merging.memory) * self.merging.threads;
        (self.pre_aggregation * self.threads).min(later) / 2
    }

    /// This plan, less the `memory` of such a filter.
    pub fn beside_filter(self, memory: usize) -> Self {
        let memory @ 1.. = memory.min(self.for_filter()) else { return self };
        let pre_aggregation = self.pre_aggregation - memory / self.threads;
        let later = Later { memory: self.later.memory - memory, ..self.later };
        MemoryPlan { pre_aggregation, later, ..self }.with_later_phases()
    }

    /// Half of this plan, for each of two sets of partitions that a thread fills or counts side by side.
    pub fn halved(self) -> Self {
        let halved = MemoryPlan {
            pre_aggregation: self.pre_aggregation / 2,
            buffers: self.buffers.halved(),
            compaction: self.compaction.map(|table| table / 2),
            later: Later { sets: 2, ..self.later },
            ..self
        };
        halved.with_later_phases()
    }

    /// This plan for the phases after the first, given that no key is longer than `longest_key`.
    ///
    /// Keys are seldom as long as they may be, and under a small ceiling most of the memory is set aside for that.
    pub fn for_keys_up_to(self, longest_key: usize) -> Self {
        let plan = match longest_row(longest_key, self.later.wide_rows.is_some()) {
            longest_key if longest_key < self.longest_key => {
                MemoryPlan { longest_key, ..self }.with_later_phases()
            }
            _ => self,
        };
        MemoryPlan { threads: plan.merging.threads, ..plan }
    }

    /// The most that the whole process takes under this plan, in its worst phase.
    #[cfg(test)]
    pub(super) fn peak(&self, needs: Needs) -> usize {
        let fixed = Fixed::new(needs.wide_rows, self.longest_key);
        let one =
            self.pre_aggregation + self.buffers.memory() + self.compaction.map_or(0, |table| table + DECODER);
        let phases = [
            self.threads * (fixed_in_phase_one(needs) + one.max(self.phase_one)),
            self.merging.threads * (fixed.two + self.counting + self.sorting + self.splitting),
            self.merging.threads * (fixed.merge + self.merging.memory),
        ];
        PROCESS + needs.shared + self.space + phases.into_iter().max().unwrap_or(0)
    }
}

fn longest_key(key_type: &KeyType, max_key: usize) -> usize {
    let has_text = key_type.columns.iter().any(|column| column.values == ValueType::Text);
    if has_text { max_key } else { TYPED_COLUMN * key_type.columns.len() }
}

/// A wide row may hold its key escaped, or a key and a value, which can each double it.
fn longest_row(longest_key: usize, is_wide: bool) -> usize {
    if is_wide { longest_key.saturating_mul(2).saturating_add(MOST_STATE) } else { longest_key }
}

fn wanted_partitions(key_type: &KeyType, input_bytes: Option<u64>) -> u64 {
    let (short, long) = INPUT_PER_TEXT_PARTITION;
    match input_bytes {
        Some(bytes) if key_type.is_numeric() => (bytes / INPUT_PER_NUMBER_PARTITION).min(NUMBER_PARTITIONS),
        Some(bytes) => (bytes / short).min((bytes / long).clamp(USUAL_TEXT_PARTITIONS, MOST_TEXT_PARTITIONS)),
        None if key_type.is_numeric() => NUMBER_PARTITIONS,
        None => USUAL_TEXT_PARTITIONS,
    }
}
