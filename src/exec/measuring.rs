//! Phase one for measures: keys with values go to rows with states, and for distinct counts also to pairs.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::large_lists::LargeLists;
use super::querying::{self, StoredMeasures};
use super::scanner::{Flow, Pass, Totals};
use super::{Engine, PartitionWriter, Partitioning, Scanner, Supply};
use crate::aggregate::{Measured, Measures, Pairs, Side, Stage, States};
use crate::batch::values::Values;
use crate::batch::{Batch, Keys, MAX_BATCH, Picker, RawKey, Residue, Router, TextBuffer, states};
use crate::block::CODEC_MEMORY;
use crate::error::Result;
use crate::plan::Needs;
use crate::report::Ranker;
use crate::sys::sync::{lock, parallel};
use crate::table::KeyFilter;

/// One filling of the partitions of a job with measures.
pub(crate) struct Measuring {
    /// With the memory that the pairs leave.
    engine: Engine,
    measures: Arc<Measures>,
    pub states: Arc<Partitioning>,
    pub pairs: Option<Arc<Partitioning>>,
}

/// One thread's part in a [`Measuring`].
pub(crate) struct MeasureWriter {
    are_numeric: bool,
    keys: TextBuffer,
    table: States,
    states: PartitionWriter,
    pairs: Option<(Pairs, PartitionWriter)>,
}

/// `needs`, and what a thread takes in phase two for any `measures`.
pub(crate) fn needs(measures: Option<&Measures>, needs: Needs) -> Needs {
    let Some(measures) = measures else { return needs };
    Needs {
        wide_rows: Some(Ranker::MEMORY + States::BATCH_MEMORY + measures.least_memory()),
        has_states: true,
        ..needs
    }
}

/// What a thread takes in phase one for `measures`, beside its share.
pub(crate) fn thread_memory(measures: &Measures, max_key: usize) -> usize {
    let for_pairs = CODEC_MEMORY + TextBuffer::MEMORY + 2 * max_key;
    let for_states = States::BATCH_MEMORY + TextBuffer::MEMORY + measures.least_memory() + 2 * max_key;
    for_states + if measures.has_distinct() { for_pairs } else { 0 }
}

impl Measuring {
    /// Keeps the `wanted` partitions of `router`. Pairs `follow_keys` to partitions of the same numbers if they
    /// are to be sent on, and otherwise spread over all, so that one key's are shared among the threads.
    pub fn new(
        engine: &Engine,
        measures: &Arc<Measures>,
        router: Router,
        wanted: Range<u32>,
        follow_keys: bool,
    ) -> Self {
        let engine = if measures.has_distinct() { engine.halved() } else { engine.clone() };
        let pairs = measures.has_distinct().then(|| {
            let (counting, all) = (engine.for_pairs(), router.partitions());
            let partitions = match follow_keys {
                true => engine.partitions(router.clone(), wanted.clone()),
                false => counting.partitions(Router::private(all), 0..all),
            };
            Partitioning::new(&counting, partitions)
        });
        let states = Partitioning::new(&engine, engine.partitions(router, wanted));
        Measuring { engine, measures: Arc::clone(measures), states, pairs }
    }

    /// Whether anything was given up that another pass could not bring back by itself.
    pub fn has_lost_pairs(&self) -> bool {
        self.pairs
            .as_ref()
            .is_some_and(|pairs| pairs.partitions.has_evicted() || self.states.partitions.has_evicted())
    }

    /// A writer for one thread, which also makes pairs if the job has them and `with_pairs`.
    pub fn writer(&self, longest_key: usize, with_pairs: bool) -> Result<MeasureWriter> {
        let (memory, pairs) = (&self.engine.memory, self.pairs.as_ref().filter(|_| with_pairs));
        let pairs = pairs.map(|pairs| pairs.writer()).transpose()?;
        Ok(MeasureWriter {
            are_numeric: self.engine.key_type.is_numeric(),
            keys: TextBuffer::default(),
            table: States::new(&self.measures, Stage::Partial, memory.pre_aggregation, longest_key)?,
            states: self.states.writer()?,
            pairs: pairs.map(|writer| (Pairs::new(&self.measures, memory.longest_key), writer)),
        })
    }

    /// Makes a pass over the input for the keys that `filter` lets through, unless it `is_lost` on the way.
    /// Returns whether it was completed.
    pub fn fill(
        &self,
        scanner: &Scanner,
        filter: &KeyFilter,
        is_lost: &(dyn Fn() -> bool + Sync),
    ) -> Result<bool> {
        let columns = &scanner.parser.extractor.selection.measured;
        // One thread reads the lists, while the others start on the input.
        let lists = Mutex::new(scanner.large_lists.as_deref());
        let work = |pass: &Pass| {
            let (mut writer, mut totals) = (self.writer(scanner.limits.max_key, true)?, Totals::default());
            let (mut marks, mut picker) = (vec![true; MAX_BATCH], Picker::default());
            let follow = || pass.follow(if is_lost() { Flow::Abandon } else { Flow::Continue });
            let lists = lock(&lists).take();
            lists.map_or(Ok(()), |lists| self.add_lists(lists, scanner, filter, &mut writer))?;
            if self.engine.key_type.columns.is_empty() {
                // With no key there is one row, even of no records.
                RawKey::Text(b"").as_batch(0, |key| {
                    let values = vec![Values::NONE; columns.len()];
                    writer.add(
                        Measured { keys: key, values: &values, weights_repeat: false },
                        filter,
                        &mut [true],
                        &mut picker,
                    )
                })?;
            }
            let mut remarks = pass.chunks(|worker, chunk| {
                let source = chunk.start.source;
                let mut add = |keys: Batch<'_>, values: &[Values<'_>]| {
                    let marks = &mut marks[..keys.len()];
                    scanner.lists.mark(keys.keys, marks);
                    picker.choose_marked(marks);
                    scanner.note_keys(source, picker.pick(keys), &mut totals)?;
                    let values = self.by_measure(columns, values);
                    let measured = Measured { keys, values: &values, weights_repeat: false };
                    writer.add(measured, filter, marks, &mut picker).map(|()| follow())
                };
                match columns.is_empty() {
                    true => worker.extract(chunk, &mut |keys| add(keys, &[])),
                    false => worker.measure(chunk, &mut add),
                }
            })?;
            if let Some(query) = &scanner.query {
                let mut stored = StoredMeasures::new(query, &self.measures, &self.engine.key_type)?;
                remarks.merge(querying::regroup(scanner, query, pass, |rows| {
                    let marks = &mut marks[..rows.keys.len()];
                    scanner.lists.mark(rows.keys.keys, marks);
                    picker.choose_marked(marks);
                    totals.add(picker.pick(rows.keys))?;
                    if querying::counts_with_values(query, &self.measures) {
                        let values = self.by_measure(columns, rows.values);
                        let measured = Measured { keys: rows.keys, values: &values, weights_repeat: true };
                        writer.add(measured, filter, marks, &mut picker)?;
                    }
                    let add = |stored: &mut StoredMeasures| {
                        stored.send(rows, filter, marks, &mut |rows| writer.states.add(rows))
                    };
                    stored.as_mut().map_or(Ok(()), add).map(|()| follow())
                })?);
            } else {
                let mut keys = Vec::new();
                pass.stored_batches(|_, rows| {
                    totals.add(rows)?;
                    writer.states.add(filter.apply_to_states(rows, &mut keys, &mut picker)).map(|()| follow())
                })?;
            }
            Ok((writer, Totals { remarks, ..totals }))
        };
        let Some(writers) = scanner.on_all_threads(|| (), work)? else { return Ok(false) };
        self.finish(writers).map(|()| true)
    }

    /// The values of each measure for keys of the input, which are these `columns` of `values`.
    fn by_measure<'v>(&self, columns: &[usize], values: &[Values<'v>]) -> Vec<Values<'v>> {
        let side = self.measures.has_presence().then(|| Side::Input.values());
        columns.iter().map(|&column| values[column]).chain(side).collect()
    }

    /// Adds the keys of `lists` that `filter` lets through, with no count and no value but their side.
    fn add_lists(
        &self,
        lists: &LargeLists,
        scanner: &Scanner,
        filter: &KeyFilter,
        writer: &mut MeasureWriter,
    ) -> Result<()> {
        let mut picker = Picker::default();
        let (zeros, mut values) = (vec![0; MAX_BATCH], vec![Values::NONE; self.measures.len()]);
        for side in [Side::OnlyKeys, Side::StopWords] {
            lists.read(scanner, side == Side::OnlyKeys, &mut |keys| {
                values[self.measures.len() - 1] = side.values();
                let keys = Batch { weights: Some(&zeros[..keys.len()]), ..keys };
                let measured = Measured { keys, values: &values, weights_repeat: false };
                writer.add(measured, filter, &mut [true; MAX_BATCH][..keys.len()], &mut picker)
            })?;
        }
        Ok(())
    }

    /// Counts the pairs, and adds each distinct one to its key's state.
    pub fn fold_pairs(&self) -> Result<()> {
        let Some(Partitioning { partitions: pairs, .. }) = self.pairs.as_deref() else { return Ok(()) };
        let (engine, stopped) =
            (self.engine.for_pairs().for_keys_up_to(pairs.longest_key()), AtomicBool::new(false));
        let memory = &engine.memory;
        let work = |_| {
            let mut counter = engine.counter(memory.counting, memory.longest_key, Stage::Partial)?;
            let (mut writer, mut folder) =
                (self.writer(memory.longest_key, false)?, Pairs::new(&self.measures, 0));
            let all_rows: Vec<u16> = (0..MAX_BATCH as u16).collect();
            let MeasureWriter { table, states, .. } = &mut writer;
            while !stopped.load(Relaxed)
                && !self.has_lost_pairs()
                && let Some(part) = Supply::next(&**pairs)
            {
                let bytes = part.blocks.bytes();
                counter.count(part.blocks, Residue::WHOLE, &mut |pairs: Batch| {
                    let (keys, values) = folder.fold(pairs);
                    let measured = Measured { keys, values: &values, weights_repeat: false };
                    table.update(measured, &all_rows[..keys.len()], &mut |rows| states.add(rows))
                })?;
                engine.progress.advance(bytes)?;
            }
            Ok(writer)
        };
        self.finish(parallel(
            0..memory.threads.min(pairs.kept().len()),
            || stopped.store(true, Relaxed),
            work,
        )?)
    }

    /// Moves all that `writers` hold into the partitions.
    pub fn finish(&self, writers: Vec<MeasureWriter>) -> Result<()> {
        let finish = |mut writer: MeasureWriter| {
            writer.table.flush(&mut |rows| writer.states.add(rows))?;
            writer.pairs.map_or(Ok(()), |(_, pairs)| pairs.finish())?;
            writer.states.finish()
        };
        parallel(writers, || (), finish).map(drop)
    }
}

impl MeasureWriter {
    /// Adds the rows of `batch` that are marked and that `filter` lets through.
    pub fn add(
        &mut self,
        batch: Measured,
        filter: &KeyFilter,
        marks: &mut [bool],
        picker: &mut Picker,
    ) -> Result<()> {
        let (bytes, spans) = states::texts_of(batch.keys.keys, self.are_numeric, &mut self.keys);
        let keys = Batch { keys: Keys::Texts { bytes, spans }, ..batch.keys };
        filter.mark(keys, marks);
        picker.choose_marked(marks);
        if let Some((pairs, writer)) = &mut self.pairs {
            pairs.make(keys, batch.values, &mut picker.indices, &mut |pairs| writer.add(pairs))?;
        }
        self.table.update(Measured { keys, ..batch }, &picker.indices, &mut |rows| self.states.add(rows))
    }
}
