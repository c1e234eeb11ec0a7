//! A table of keys with their counts and the states of their measures.
//!
//! It gives each key of a batch a group number, and then each accumulator runs its own loop over those.
//! Phase one uses it to pre-aggregate values, and phase two to merge the rows that phase one wrote.

use super::Aggregator;
use super::measures::{Accumulator, Grouped, Measures, Part, Room, STATE_ROOM, Unmerged, by_group};
use crate::batch::values::Values;
use crate::batch::{Batch, BatchSink, Collect, Keys, Picker, Residue, Span, TextBuffer, states};
use crate::block::{Decoded, decimals};
use crate::error::{Error, Result};
use crate::partition::{Admission, Outcome};
use crate::sys::{Buffer, KIB};
use crate::table::Groups;

/// What a key of ordinary length takes in the table. It sets how the memory is divided between keys and states.
const USUAL_KEY: usize = 56;
/// Where values are kept, they get all but this part of the memory.
const GROUPS_PART: usize = 4;
/// There is room for this many groups however little the memory.
const FEWEST_GROUPS: usize = 64;
/// Groups are evaluated for about this many results at a time.
const RESULTS: usize = 512;

/// What a table's rows hold when it is drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// States, which can be merged again.
    Partial,
    /// Results, each as [`decimals`] writes it. They will be printed with `round` decimals.
    Final { round: Option<u8> },
}

/// Keys, and the values beside them.
#[derive(Clone, Copy)]
pub(crate) struct Measured<'a> {
    /// Texts, as [`states::texts_of`] makes them.
    pub keys: Batch<'a>,
    /// A column for each measure.
    pub values: &'a [Values<'a>],
    /// Whether a row's weight is the number of records that it stands for, as in a store.
    pub weights_repeat: bool,
}

impl<'a> Measured<'a> {
    /// How many times each row's values count, if not once.
    fn times(self) -> Option<&'a [u64]> {
        self.keys.weights.filter(|_| self.weights_repeat)
    }
}

pub(crate) struct States {
    stage: Stage,
    groups: Groups,
    most_groups: usize,
    counts: Buffer<u64>,
    accumulators: Vec<Box<dyn Accumulator>>,
    measures: usize,
    keeps_values: bool,
    /// In phase one, which keys it takes in, and what each takes in the arrays.
    admission: Admission,
    group_memory: usize,
    /// The group of each row of a batch, and room to work that out.
    numbers: Vec<u32>,
    pending: Picker,
    picked: Vec<u32>,
    missed: Vec<u16>,
    spans: [Vec<Span>; 2],
    out: TextBuffer,
}

impl States {
    /// What it takes for its batches, beside its memory and two long keys.
    pub const BATCH_MEMORY: usize = TextBuffer::MEMORY + 192 * KIB;

    /// While it is empty, it has room for a key of `longest_key` bytes on top of `memory`.
    pub fn new(measures: &Measures, stage: Stage, memory: usize, longest_key: usize) -> Result<Self> {
        Self::with_passes(measures, stage, memory, longest_key, false)
    }

    /// The same for one key whose rows can be read again, `in_passes`.
    pub(super) fn with_passes(
        measures: &Measures,
        stage: Stage,
        memory: usize,
        longest_key: usize,
        in_passes: bool,
    ) -> Result<Self> {
        let for_groups = if measures.keeps_values() { memory / GROUPS_PART } else { memory };
        let state = size_of::<u64>() + measures.group_memory();
        let groups = (for_groups / (state + USUAL_KEY)).clamp(FEWEST_GROUPS, u32::MAX as usize);
        Ok(States {
            stage,
            groups: Groups::new(for_groups.saturating_sub(groups * state), longest_key)?,
            most_groups: groups - 1,
            counts: by_group(groups)?,
            accumulators: measures.accumulators(Room {
                groups,
                for_values: memory - for_groups,
                in_passes,
            })?,
            measures: measures.len(),
            keeps_values: measures.keeps_values(),
            admission: Admission::new(for_groups),
            group_memory: state,
            numbers: Vec::new(),
            pending: Picker::default(),
            picked: Vec::new(),
            missed: Vec::new(),
            spans: Default::default(),
            out: TextBuffer::default(),
        })
    }

    /// Adds what it can of these `rows` of a batch, and gives the others to `overflow` with a state each.
    pub fn update(&mut self, batch: Measured, rows: &[u16], overflow: &mut BatchSink) -> Result<()> {
        rows.clone_into(&mut self.pending.indices);
        if !self.accumulators.iter().all(|each| each.has_room(batch.keys.len(), self.groups.len())) {
            self.admission.note_emptied(self.groups.len());
            self.flush(overflow)?;
        }
        let Some(most_groups) = self.admission.offer(rows.len()) else {
            return self.pass_on(batch, overflow);
        };
        let before = self.groups.len();
        self.count_pending(batch.keys, most_groups)?;
        self.accumulators.iter_mut().for_each(|each| each.update(&self.numbers, batch.values, batch.times()));
        self.pass_on(batch, overflow)?;

        let (len, turned_away) = (self.groups.len(), self.pending.indices.len());
        let memory_per_key = self.groups.memory_per_key() + self.group_memory as f64;
        let outcome = Outcome { are_numbers: false, new: len - before, turned_away, len, memory_per_key };
        if self.admission.judge(outcome) { self.flush(overflow) } else { Ok(()) }
    }

    /// Gives `sink` the pending rows of `batch`, each with the state of its own values.
    fn pass_on(&mut self, batch: Measured, sink: &mut BatchSink) -> Result<()> {
        let States { accumulators, pending, out, .. } = self;
        let ((bytes, keys), spare) = (texts(batch.keys), accumulators.len() * STATE_ROOM);
        let mut rows = &pending.indices[..];
        while !rows.is_empty() {
            let fills = |&row: &u16| {
                open_row(out, bytes, keys[usize::from(row)], spare, batch.keys.weight(row.into()))
            };
            let opened;
            (opened, rows) = rows.split_at(rows.iter().position(fills).map_or(rows.len(), |last| last + 1));
            accumulators
                .iter()
                .for_each(|each| each.write_alone(opened, batch.values, batch.times(), out.open_texts()));
            out.flush(sink)?;
        }
        Ok(())
    }

    /// Gives `sink` each key with its state, in several rows if that is a long list.
    fn write_states(&mut self, sink: &mut BatchSink) -> Result<()> {
        let States { groups, counts, accumulators, out, .. } = self;
        let ((bytes, keys), counts, mut parts) = (groups.keys(), &**counts, Vec::new());
        let lists = if self.keeps_values { &accumulators[..] } else { &[] };
        let mut send = |parts: &mut Vec<Part>, out: &mut TextBuffer| {
            accumulators.iter().for_each(|each| each.write(parts, out.open_texts()));
            parts.clear();
            out.flush(sink)
        };
        for (group, key) in (1..).zip(keys) {
            for number in 0.. {
                let (part, mut spare, mut has_more) =
                    (Part { group, number }, accumulators.len() * STATE_ROOM, false);
                for (room, goes_on) in lists.iter().map(|list| list.list_room(part)) {
                    (spare, has_more) = (spare + room, has_more | goes_on);
                }
                parts.push(part);
                if open_row(out, bytes, key, spare, if number == 0 { counts[group as usize] } else { 0 }) {
                    send(&mut parts, out)?;
                }
                if !has_more {
                    break;
                }
            }
        }
        send(&mut parts, out)
    }

    /// Gives `sink` each key with its results, which will be printed with `round` decimals.
    fn write_results(&mut self, round: Option<u8>, sink: &mut BatchSink) -> Result<()> {
        let States { groups, counts, accumulators, out, measures, .. } = self;
        let ((bytes, mut keys), at_once) = (groups.keys(), RESULTS.div_ceil(*measures));
        let mut results = Vec::new();
        for (first, counts) in (1..).step_by(at_once).zip(counts[1..=groups.len()].chunks(at_once)) {
            results.resize(counts.len() * *measures, None);
            for accumulator in accumulators.iter_mut() {
                accumulator.evaluate(first, round, results.chunks_exact_mut(*measures))?;
            }
            for ((results, &count), key) in results.chunks_exact(*measures).zip(counts).zip(&mut keys) {
                let room = out.room(states::LONGEST_HEAD + key.len() + results.len() * decimals::LONGEST);
                let at = states::write_key(room, bytes, key);
                let len =
                    results.iter().fold(at, |at, &result| at + decimals::write(&mut room[at..], result));
                out.end_row(len, count, sink)?;
            }
        }
        out.flush(sink)
    }

    /// Gives all that it holds to `sink`, and is then empty.
    pub fn flush(&mut self, sink: &mut BatchSink) -> Result<()> {
        self.drain(Residue::WHOLE, &mut |batch: Batch| sink(batch)).map(drop)
    }

    /// Numbers and counts the pending rows of `keys`. Those that there is no room for among `most_groups` stay
    /// pending, and all that are not counted get group 0.
    fn count_pending(&mut self, keys: Batch, most_groups: usize) -> Result<()> {
        let States { groups, numbers, pending, picked, missed, .. } = self;
        let most = self.most_groups.min(most_groups);
        let are_all = pending.indices.len() == keys.len();
        numbers.clear();
        numbers.resize(keys.len(), 0);
        missed.clear();
        if are_all {
            groups.number(texts(keys), most, numbers, missed)?;
        } else {
            picked.clear();
            picked.resize(pending.indices.len(), 0);
            groups.number(texts(pending.pick(keys)), most, picked, missed)?;
            pending.indices.iter().zip(&*picked).for_each(|(&row, &group)| numbers[usize::from(row)] = group);
            missed.iter_mut().for_each(|row| *row = pending.indices[usize::from(*row)]);
        }
        std::mem::swap(missed, &mut pending.indices);

        let counts = &mut *self.counts;
        let rows = Grouped::new(numbers).loading(counts);
        // The job has checked the sum of all weights, so only group 0 can wrap.
        let add = |group: usize, weight: u64| counts[group] = counts[group].wrapping_add(weight);
        match keys.weights {
            None => rows.each(numbers.iter().map(|_| 1), add),
            Some(weights) => rows.each(weights.iter().copied(), add),
        }
        Ok(())
    }

    /// Ends a pass over the rows of its one key. If it needs another, it is emptied for that.
    pub(super) fn needs_another_pass(&mut self) -> Result<bool> {
        let again = self.accumulators.iter_mut().fold(false, |again, each| each.end_pass() | again);
        if again {
            self.clear()?;
        }
        Ok(again)
    }

    fn clear(&mut self) -> Result<()> {
        let groups = self.groups.len() + 1;
        self.counts[..groups].fill(0);
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.clear(groups));
        self.groups.clear()
    }
}

impl Aggregator for States {
    /// If values do not fit, all rows go to `overflow`, and what it holds is of no further use.
    fn add(&mut self, rows: Decoded, overflow: &mut BatchSink) -> Result<()> {
        let Decoded::Batch(rows @ Batch { keys: Keys::Texts { bytes, spans }, .. }) = rows else {
            return Err(malformed());
        };
        let [mut keys, mut written] = std::mem::take(&mut self.spans);
        keys.resize(spans.len(), Span::default());
        written.resize(spans.len(), Span::default());
        for ((key, state), &row) in keys.iter_mut().zip(&mut written).zip(spans) {
            (*key, *state) = states::split(bytes, row);
        }
        self.pending.choose_all(rows.len());
        self.count_pending(Batch { keys: Keys::Texts { bytes, spans: &keys }, ..rows }, usize::MAX)?;
        let merged =
            self.accumulators.iter_mut().try_for_each(|each| each.merge(&self.numbers, bytes, &mut written));
        let is_spent = written.iter().fold(true, |all, state| all & (state.start == state.end));
        self.spans = [keys, written];
        match merged {
            Err(Unmerged::NoRoom) => overflow(rows),
            Ok(()) if is_spent && self.pending.indices.is_empty() => Ok(()),
            Ok(()) if is_spent => overflow(self.pending.pick(rows)),
            _ => Err(malformed()),
        }
    }

    fn drain(&mut self, _: Residue, sink: &mut dyn Collect) -> Result<u64> {
        let (len, sink) = (self.groups.len(), &mut |batch: Batch| sink.take(batch));
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.settle(len + 1));
        match self.stage {
            Stage::Partial => self.write_states(sink)?,
            Stage::Final { round } => self.write_results(round, sink)?,
        }
        self.clear()?;
        Ok(len as u64)
    }

    fn dominant_key(&self) -> Option<Vec<u8>> {
        let group = self.accumulators.iter().find_map(|accumulator| accumulator.dominant_group())?;
        let (bytes, mut keys) = self.groups.keys();
        Some(keys.nth(group.checked_sub(1)?)?.of(bytes).to_vec())
    }
}

/// Starts a row of `out` with a key of padded `bytes`, and leaves `spare` room for its state. Returns whether that
/// fills the batch.
#[inline(always)]
fn open_row(out: &mut TextBuffer, bytes: &[u8], key: Span, spare: usize, count: u64) -> bool {
    let len = states::write_key(out.room(states::LONGEST_HEAD + key.len() + spare), bytes, key);
    out.open_row(len, spare, count)
}

fn texts(batch: Batch<'_>) -> (&[u8], &[Span]) {
    let Keys::Texts { bytes, spans } = batch.keys else { unreachable!("keys with states are texts") };
    (bytes, spans)
}

fn malformed() -> Error {
    Error::Damaged {
        file: "a partition".into(),
        cause: "a row does not hold the states of these measures".into(),
    }
}
