//! Phase two: one partition to keys with their counts and measures.
//!
//! A partition with more keys than the table holds is split again, numbers by another modulus and
//! texts under a fresh seed, until the pieces fit. Where it is only a little too large, or there is no
//! room for the pieces, it is read several times instead, for a share of its keys each time. Either way it ends, whatever the keys.

mod counts;
mod join;
mod measures;
mod states;

use std::io::Read;
use std::rc::Rc;
use std::sync::Arc;

use counts::Counts;
use join::Join;
pub(crate) use measures::{Measures, Pairs, Projection, Side};
pub(crate) use states::{Measured, Stage, States};

use crate::batch::{Batch, BatchSink, Collect, KeyType, Picker, Residue, Router, Span};
use crate::block::{Blocks, Decoded, Decoder, Origin};
use crate::error::Result;
use crate::partition::{BufferSizes, Partition, Partitions, Pressure, Scatter};
use crate::progress::Progress;
use crate::spill::Space;
use crate::table::{Combine, KeyFilter};

/// The most times that blocks are read for shares of their keys, before they are divided further.
const MOST_READS: usize = 3;

impl Blocks for Partition {
    fn open(&self) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(self.blocks.peek()))
    }

    fn origin(&self) -> &Origin {
        self.blocks.space().origin()
    }

    fn bytes(&self) -> u64 {
        self.blocks.len()
    }

    fn rows(&self) -> u64 {
        self.rows
    }
}

/// A table that combines the rows of equal keys: [`Counts`], or [`States`] where there are measures.
trait Aggregator: Send {
    /// Readies an empty table for about `rows` rows.
    fn expect(&mut self, _rows: u64) {}

    /// Takes in `rows`, and gives those that there is no room for to `overflow`.
    fn add(&mut self, rows: Decoded, overflow: &mut BatchSink) -> Result<()>;

    /// Gives `sink` the results that no later row can change.
    fn give_early(&mut self, _sink: &mut dyn Collect) -> Result<()> {
        Ok(())
    }

    /// Gives `sink` each key, weighted by its count, and is then empty. Returns the number of keys.
    fn drain(&mut self, residue: Residue, sink: &mut dyn Collect) -> Result<u64>;

    /// The key whose values have filled nearly all of it, if one has.
    fn dominant_key(&self) -> Option<Vec<u8>> {
        None
    }
}

/// What a [`Counter`] works with.
#[derive(Clone)]
pub(crate) struct Config {
    pub key_type: KeyType,
    /// If there are any, rows have states, and come out at this stage.
    pub measures: Option<(Arc<Measures>, Stage)>,
    /// Otherwise, how weights combine, unless records are to be matched with a list.
    pub combine: Combine,
    pub is_join: bool,
    pub longest_key: usize,
    /// For the table, on top of one longest key.
    pub memory: usize,
    /// For splitting.
    pub buffers: BufferSizes,
    pub space: Arc<Space>,
    pub pressure: Arc<Pressure>,
    pub progress: Progress,
}

impl Config {
    fn table(&self) -> Result<Box<dyn Aggregator>> {
        Ok(match &self.measures {
            Some((measures, stage)) => {
                Box::new(States::new(measures, *stage, self.memory, self.longest_key)?)
            }
            None if self.is_join => Box::new(Join::new(self.memory, self.longest_key)?),
            None => Box::new(Counts::new(self.memory, self.longest_key, &self.key_type, self.combine)?),
        })
    }
}

/// One thread's counting of partition after partition.
pub(crate) struct Counter {
    config: Config,
    table: Box<dyn Aggregator>,
    reader: Reader,
    /// For the next few partitions, the rows after which an earlier one had filled the table.
    last_overflow: std::iter::RepeatN<u64>,
}

impl Counter {
    pub fn new(config: Config) -> Result<Self> {
        let reader = Reader { has_states: config.measures.is_some(), ..Reader::default() };
        Ok(Counter { table: config.table()?, config, reader, last_overflow: std::iter::repeat_n(0, 0) })
    }

    /// Gives `sink` each key of `blocks` once, with its count. Returns the number of keys.
    pub fn count(&mut self, blocks: Rc<dyn Blocks>, residue: Residue, sink: &mut dyn Collect) -> Result<u64> {
        // Partitions are mostly alike, so a try that is bound to fail is left out, but not for long.
        match self.last_overflow.next().map(|fitted| blocks.rows() as f64 / fitted as f64) {
            Some(excess @ 1.0..) => {
                self.count_in_parts(blocks, (&KeyFilter::default(), excess), residue, sink)
            }
            _ => self.count_share(blocks, &KeyFilter::default(), residue, sink, true),
        }
    }

    /// Counts the keys that `filter` lets through. `typical` if these are a whole partition of the job.
    fn count_share(
        &mut self,
        blocks: Rc<dyn Blocks>,
        filter: &KeyFilter,
        residue: Residue,
        sink: &mut dyn Collect,
        typical: bool,
    ) -> Result<u64> {
        let Some(fitted) = self.load(&*blocks, filter, sink)? else {
            drop(blocks);
            return self.table.drain(residue, sink);
        };
        let dominant = self.table.dominant_key();
        // A new table has a new seed, and has not spent its memory on one family of keys.
        self.table = self.config.table()?;
        if let Some((alone, others)) = dominant.map(|key| filter.set_apart(key.into()))
            && self.evaluate_in_passes(&*blocks, (&alone, filter), sink)?
        {
            return Ok(1 + self.count_share(blocks, &others, residue, sink, false)?);
        }
        if typical && !self.config.measures.as_ref().is_some_and(|(measures, _)| measures.keeps_values()) {
            self.last_overflow = std::iter::repeat_n(fitted, 15);
        }
        let excess = blocks.rows() as f64 / fitted as f64;
        self.count_in_parts(blocks, (filter, excess), residue, sink)
    }

    /// Gives `sink` the results of the one key that gets through `alone`, which has more values than memory
    /// holds. Returns false instead if it is not most of what gets through `all`: then the others should be
    /// split off first, and not be read again and again.
    fn evaluate_in_passes(
        &mut self,
        blocks: &dyn Blocks,
        (alone, all): (&KeyFilter, &KeyFilter),
        sink: &mut dyn Collect,
    ) -> Result<bool> {
        let Config { measures: Some((measures, stage)), memory, longest_key, progress, .. } = &self.config
        else {
            return Ok(false);
        };
        let mut table = States::with_passes(measures, *stage, *memory, *longest_key, true)?;
        let (mut picker, mut keys, mut numbers) = (Picker::default(), Vec::new(), Vec::new());
        loop {
            let (mut from, mut own, mut rows) = (blocks.open()?, 0, 0);
            let mut add = |batch: Batch| {
                let picked = alone.apply_to_states(batch, &mut keys, &mut picker);
                (own, rows) = (own + picked.len(), rows + batch.len());
                table.add(Decoded::Batch(picked), &mut |_| unreachable!("one key fits"))
            };
            while self
                .reader
                .next(&mut from, blocks.origin(), all, &mut |rows| rows.as_batch(&mut numbers, &mut add))?
                .is_some()
            {
                progress.advance(0)?;
            }
            if 2 * own < rows {
                return Ok(false);
            } else if !table.needs_another_pass()? {
                return table.drain(Residue::WHOLE, sink).map(|_| true);
            }
        }
    }

    /// Counts keys that take about `excess` times the table.
    fn count_in_parts(
        &mut self,
        blocks: Rc<dyn Blocks>,
        (filter, excess): (&KeyFilter, f64),
        residue: Residue,
        sink: &mut dyn Collect,
    ) -> Result<u64> {
        let parts = (excess * 1.2).ceil().max(2.0) as usize;
        // Reading text a few times costs less than writing it again. Numbers get denser by splitting.
        let rereading = parts <= MOST_READS
            && filter.is_open()
            && (self.reader.has_states || !self.config.key_type.is_numeric());
        let mut distinct = 0;
        if !rereading && let Some(pieces) = self.split(&*blocks, filter, 3 * parts as u64)? {
            drop(blocks);
            while let Some((index, piece)) = pieces.next() {
                let residue = residue.within(index, pieces.router.partitions());
                distinct += self.count_share(Rc::new(piece), &KeyFilter::default(), residue, sink, false)?;
            }
            return Ok(distinct);
        }
        let parts = parts.min(MOST_READS);
        for (share, blocks) in filter.divide(parts).zip(std::iter::repeat_n(blocks, parts)) {
            distinct += self.count_share(blocks, &share, residue, sink, false)?;
        }
        Ok(distinct)
    }

    /// Counts the keys that `filter` lets through. If they do not fit, says after about how many rows.
    fn load(
        &mut self,
        blocks: &dyn Blocks,
        filter: &KeyFilter,
        sink: &mut dyn Collect,
    ) -> Result<Option<u64>> {
        let (mut from, mut bytes, mut full) = (blocks.open()?, 0, false);
        self.table.expect(blocks.rows());
        while !full {
            let mut add = |keys: Decoded| {
                self.table.add(keys, &mut |_| {
                    full = true;
                    Ok(())
                })
            };
            let Some(len) = self.reader.next(&mut from, blocks.origin(), filter, &mut add)? else {
                return Ok(None);
            };
            self.table.give_early(sink)?;
            bytes += len as u64;
            self.config.progress.advance(0)?;
        }
        Ok(Some(1 + (blocks.rows() as f64 * bytes as f64 / blocks.bytes() as f64) as u64))
    }

    /// Routes the keys that `filter` lets through to about `pieces` partitions, if there is room.
    fn split(
        &mut self,
        blocks: &dyn Blocks,
        filter: &KeyFilter,
        pieces: u64,
    ) -> Result<Option<Arc<Partitions>>> {
        let Config { buffers, space, pressure, progress, .. } = &self.config;
        let pieces = buffers.partitions(pieces.clamp(7, 251));
        let pieces = Partitions::new(
            space,
            Router::private(pieces).for_states(self.reader.has_states),
            0..pieces,
            Arc::clone(pressure),
        );
        let (mut from, mut scatter, mut numbers) =
            (blocks.open()?, Scatter::new(&pieces, *buffers), Vec::new());
        let mut add = |keys: Decoded| keys.as_batch(&mut numbers, |batch| scatter.add(batch));
        while !pieces.has_evicted()
            && self.reader.next(&mut from, blocks.origin(), filter, &mut add)?.is_some()
        {
            progress.advance(0)?;
        }
        scatter.finish()?;
        Ok((!pieces.has_evicted()).then_some(pieces))
    }

    /// Gives `sink` the keys of `partition`, with equal ones merged as far as memory allows. Its
    /// space is freed as it is read. Returns the number of rows that `sink` was given.
    pub fn merge(&mut self, mut partition: Partition, residue: Residue, sink: &mut BatchSink) -> Result<u64> {
        let (origin, all) = (partition.origin().clone(), KeyFilter::default());
        let (mut rows, mut unmerged, mut numbers) = (0, 0, Vec::new());
        self.table.expect(partition.rows);
        loop {
            let mut pass_on = |batch: Batch| {
                unmerged += batch.len() as u64;
                sink(residue.restore_batch(batch, &mut numbers))
            };
            let mut add = |keys: Decoded| self.table.add(keys, &mut pass_on);
            let ended = self.reader.next(&mut partition.blocks, &origin, &all, &mut add)?.is_none();
            if ended || unmerged > 0 {
                rows += std::mem::take(&mut unmerged)
                    + self.table.drain(residue, &mut |batch: Batch| sink(batch))?;
            }
            if ended {
                return Ok(rows);
            }
        }
    }
}

/// Decodes blocks through a filter.
#[derive(Default)]
struct Reader {
    decoder: Decoder,
    has_states: bool,
    keys: Vec<Span>,
    picker: Picker,
    numbers: Vec<i64>,
}

impl Reader {
    fn next(
        &mut self,
        from: &mut dyn Read,
        origin: &Origin,
        filter: &KeyFilter,
        sink: &mut dyn FnMut(Decoded) -> Result<()>,
    ) -> Result<Option<usize>> {
        if filter.is_open() {
            return self.decoder.next(from, origin, sink);
        }
        self.decoder.next(from, origin, &mut |keys| {
            keys.as_batch(&mut self.numbers, |batch| {
                sink(Decoded::Batch(match self.has_states {
                    true => filter.apply_to_states(batch, &mut self.keys, &mut self.picker),
                    false => filter.apply(batch, &mut self.picker),
                }))
            })
        })
    }
}
