//! Passes over the input: chunks to batches on all threads, with the totals and the remarks.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::large_lists::LargeLists;
use super::lookup::ROW_MEMORY;
use super::{Engine, Opened, Round, Summary, measuring, querying, stored};
use crate::aggregate::Measures;
use crate::batch::chunk::{Chunk, Position};
use crate::batch::{Batch, KeyType, Picker, ValueType};
use crate::error::{Error, Result};
use crate::extract::lists::{Lists, Lookup};
use crate::extract::query::Query;
use crate::extract::{Fault, Limits, Remarks};
use crate::format::{Parser, Worker};
use crate::input::{self, Input, Reading};
use crate::options::{Measure, Order, Statistic};
use crate::plan::{self, Goal, Needs, Plan, Request, Strategy};
use crate::progress::{Phase, Progress};
use crate::store::{self, Store};
use crate::sys::sync::{lock, parallel};
use crate::table::{KeyFilter, Table};

/// The input of a planned job, ready to be read as often as it allows.
pub(crate) struct Scanner {
    pub engine: Engine,
    pub strategy: Strategy,
    pub input: Input,
    /// Whether the input is only a part of the job's, so that it may well hold no key.
    pub is_share: bool,
    /// Their keys follow those of the input in each pass.
    pub stores: Vec<Store>,
    pub parser: Arc<Parser>,
    pub reading: Reading,
    pub limits: Limits,
    /// What gives the rows of the stores new keys, if anything does.
    pub query: Option<Query>,
    /// The filter on keys from text or from the query. The rows of a store have been through its own.
    pub lists: Arc<Lists>,
    /// What stands in for that filter if it does not fit in memory.
    pub large_lists: Option<Arc<LargeLists>>,
    pub lookup: Option<Lookup>,
    /// Whether each source has given a key, where a store must know that.
    pub gave_keys: Box<[AtomicBool]>,
    passes: AtomicU32,
    /// The bytes of input that a pass reads, if that is known, and those that the last one has read.
    all_bytes: Option<u64>,
    bytes_read: AtomicU64,
    /// Its part of a pass, where the job has other inputs.
    stretch: Mutex<Range<f64>>,
    totals: OnceLock<Totals>,
}

/// What a whole pass found.
#[derive(Default)]
pub(crate) struct Totals {
    pub input_bytes: u64,
    /// The sum of the weights of all keys that the lists let through.
    pub counted: u64,
    pub remarks: Remarks,
    pub found_key: bool,
}

impl Totals {
    pub fn add(&mut self, keys: Batch) -> Result<()> {
        self.found_key = true;
        self.counted = keys.add_weights_to(self.counted)?;
        Ok(())
    }
}

/// Whether a pass should go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Continue,
    Abandon,
}

/// One reading of the input, which all threads share.
pub(crate) struct Pass<'s> {
    scanner: &'s Scanner,
    text: input::Pass<'s>,
    stores: store::Reading<'s>,
    abandoned: AtomicBool,
    /// Chunks are handed out in order and finished, so the earliest fault is the input's first.
    faults: Mutex<Vec<(Position, String)>>,
}

/// Counts a pass's batches into a table, and ends the pass if a key does not fit.
pub(crate) fn count_all(table: &mut Table, batch: Batch) -> Result<Flow> {
    Ok(if table.add(batch)?.len() == 0 { Flow::Continue } else { Flow::Abandon })
}

impl Scanner {
    /// Plans a job with this `goal`, whose caller has these `needs` of its own.
    pub fn open(opened: Opened, goal: Goal, needs: Needs, progress: &Progress) -> Result<Self> {
        Ok(Self::open_beside(opened, Vec::new(), goal, needs, progress)?.0)
    }

    /// The same for a job that also reads `others`, one at a time. They share its engine and its way of making keys.
    pub fn open_beside(
        opened: Opened,
        others: Vec<Opened>,
        goal: Goal,
        needs: Needs,
        progress: &Progress,
    ) -> Result<(Self, Vec<Self>)> {
        let Opened { ceilings, parser, input, stores, list_files, lookup, query, .. } = opened;
        let others: Vec<_> = others.into_iter().map(|other| (other.input, other.stores)).collect();
        let inputs = || others.iter().map(|(input, _)| input).chain([&input]);
        let all_stores = || others.iter().flat_map(|(_, stores)| stores).chain(&stores);
        let catalogs = inputs().map(Input::memory).chain(all_stores().map(Store::memory)).sum::<usize>();
        let tally = lookup.as_ref().map_or(0, |lookup| lookup.tally_len() * size_of::<u64>());
        let wanted = lookup.as_ref().map_or(0, |lookup| 3 * lookup.memory() + lookup.len() * ROW_MEMORY);
        let held = parser.extractor.shared_memory() + catalogs + list_files.memory() + wanted;
        let makes_keys = inputs().any(|input| input.describe().len() > 0) || query.is_some();
        let is_stored = matches!(goal, Goal::Partitions);
        let (wants_records, is_filter) = (matches!(goal, Goal::Records), matches!(goal, Goal::Filter));
        let measured = match goal {
            Goal::Changes => vec![Measure::new(Statistic::Sum, "new")],
            _ => parser.extractor.spec.measures.clone(),
        };
        let key_type = if is_filter { KeyType::single(ValueType::Text) } else { parser.key_type().clone() };
        let request = Request {
            goal,
            key_type: &key_type,
            text: plan::Text {
                stored_bytes: inputs().map(Input::stored_bytes).sum(),
                streams: inputs().map(Input::streams).max().unwrap_or(0),
                decoder_memory: inputs().map(Input::decoder_memory).max().unwrap_or(0),
            },
            stores: stored::describe(&all_stores().collect::<Vec<_>>(), query.is_some()),
            boundary: if wants_records || is_filter { parser.record_boundary() } else { parser.boundary() },
            needs: Needs {
                shared: needs.shared + held,
                per_thread: needs.per_thread
                    + tally
                    + query.as_ref().map_or(0, |_| querying::thread_memory(&stores)),
                opens_files: needs.opens_files || all_stores().next().is_some(),
                ..needs
            },
            worker_memory: &|limits| {
                parser.worker_memory(limits)
                    + if wants_records { parser.extractor.records_memory(limits) } else { 0 }
            },
        };
        let plan = |for_lists: usize, measures: Option<&Measures>| {
            let needs = measuring::needs(
                measures,
                Needs { shared: request.needs.shared + for_lists, ..request.needs },
            );
            let worker_memory = &|limits: Limits| {
                (request.worker_memory)(limits)
                    + measures.map_or(0, |measures| measuring::thread_memory(measures, limits.max_key))
            };
            Plan::new(
                &Request { needs, worker_memory, boundary: request.boundary.clone(), ..request },
                &ceilings,
            )
        };
        let spec = &parser.extractor.spec;
        let can_join = match goal {
            Goal::Report(report) => {
                (input.rereadable() || report.order != Order::Unsorted)
                    && lookup.is_none()
                    && spec.ngrams.is_none()
                    && (stores.is_empty() || query.is_some())
            }
            _ => is_filter,
        } && list_files.can_repeat(spec);
        let lists = if makes_keys {
            list_files.load(&parser.extractor, held, can_join)
        } else {
            Ok(Lists::default())
        };
        let mut measures = Measures::new(&measured);
        let (Plan { strategy, memory, reading, limits }, lists, large_lists) =
            match lists.and_then(|lists| Ok((plan(lists.memory(), measures.as_ref())?, lists))) {
                Ok((plan, lists)) => (plan, lists, None),
                Err(Error::Memory(_)) if can_join => {
                    let decoder = list_files.decoder_for(spec);
                    let large = LargeLists::new(list_files, ceilings.memory, held + decoder);
                    measures = (!is_filter).then(|| Measures::with_presence(&measured));
                    let plan = plan(large.memory() + decoder, measures.as_ref())?;
                    (plan, Lists::default(), Some(Arc::new(large)))
                }
                Err(error) => return Err(error),
            };
        let engine =
            Engine::new(&ceilings, memory, &key_type, request.plain_bytes(), progress).measuring(measures);
        let (parser, lists) = (Arc::new(parser), Arc::new(lists));
        let scanner = |(input, stores): (Input, Vec<Store>)| Scanner {
            engine: engine.clone(),
            strategy,
            lists: Arc::clone(&lists),
            large_lists: large_lists.clone(),
            lookup: None,
            query: None,
            gave_keys: (0..if is_stored { input.describe().len() } else { 0 })
                .map(|_| false.into())
                .collect(),
            all_bytes: input.stored_bytes().map(|bytes| bytes + stores.iter().map(Store::bytes).sum::<u64>()),
            input,
            is_share: false,
            stores,
            parser: Arc::clone(&parser),
            reading: reading.clone(),
            limits,
            passes: 0.into(),
            bytes_read: 0.into(),
            stretch: Mutex::new(0.0..1.0),
            totals: OnceLock::new(),
        };
        Ok((Scanner { lookup, query, ..scanner((input, stores)) }, others.into_iter().map(scanner).collect()))
    }

    /// Makes the shares that `scanners` have read count as parts of one pass, which takes them in this order.
    pub fn read_in_turn(scanners: &[&Scanner]) {
        let are_known = scanners.iter().all(|scanner| scanner.all_bytes.is_some());
        let weight = |scanner: &Scanner| scanner.all_bytes.filter(|_| are_known).unwrap_or(1).max(1) as f64;
        let (all, mut start) = (scanners.iter().map(|scanner| weight(scanner)).sum::<f64>(), 0.0);
        for scanner in scanners {
            *lock(&scanner.stretch) = start / all..(start + weight(scanner)) / all;
            start += weight(scanner);
        }
    }

    /// A `share` of this input as a share of such a pass.
    pub fn in_job(&self, share: f64) -> f64 {
        let Range { start, end } = *lock(&self.stretch);
        start + share * (end - start)
    }

    /// The passes that have been started.
    pub fn passes(&self) -> u32 {
        self.passes.load(Relaxed)
    }

    /// The bytes of input that the latest pass has read.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    /// The same as a share of the input, or 0 if that has no known length.
    pub fn share_read(&self) -> f64 {
        self.all_bytes.map_or(0.0, |all| self.in_job(self.bytes_read() as f64 / all.max(1) as f64))
    }

    fn note_read(&self, bytes: u64) {
        self.bytes_read.fetch_max(bytes, Relaxed);
        if self.all_bytes.is_some() {
            self.engine.pressure.note_read(self.share_read());
        }
    }

    /// What the first whole pass found. There must have been one.
    pub fn totals(&self) -> &Totals {
        self.totals.get().expect("a pass has been completed")
    }

    /// The round of a supply that no other follows.
    pub fn only_round(&self) -> Round {
        Round { pass: self.passes(), counted: self.totals().counted, ..Round::default() }
    }

    /// Reads the input once. Each thread gives the keys that `filter` lets through to `add`, with a
    /// state of its own from `start`. Returns the states, unless `add` abandoned the pass.
    pub fn pass<S: Send>(
        &self,
        filter: &KeyFilter,
        start: impl Fn() -> Result<S> + Sync,
        add: impl Fn(&mut S, Batch) -> Result<Flow> + Sync,
    ) -> Result<Option<Vec<S>>> {
        let work = |pass: &Pass| {
            let (mut state, mut totals) = (start()?, Totals::default());
            let (mut listed, mut filtered) = (Picker::default(), Picker::default());
            let mut sink = |batch: Batch| {
                add(&mut state, filter.apply(batch, &mut filtered)).map(|flow| pass.follow(flow))
            };
            let mut remarks = pass.chunks(|worker, chunk| {
                let source = chunk.start.source;
                worker.extract(chunk, &mut |batch| {
                    let batch = self.lists.filter(batch, &mut listed);
                    self.note_keys(source, batch, &mut totals)?;
                    sink(batch)
                })
            })?;
            let mut sink = |batch: Batch| totals.add(batch).and_then(|()| sink(batch));
            match &self.query {
                None => pass.stored_batches(|_, batch| sink(batch))?,
                Some(query) => remarks.merge(querying::regroup(self, query, pass, |rows| {
                    sink(self.lists.filter(rows.keys, &mut listed))
                })?),
            }
            Ok((state, Totals { remarks, ..totals }))
        };
        self.on_all_threads(|| (), work)
    }

    /// Takes note of `keys` from a source's text, which the lists have let through.
    pub fn note_keys(&self, source: usize, keys: Batch, totals: &mut Totals) -> Result<()> {
        if let Some(gave_keys) =
            self.gave_keys.get(source).filter(|gave| keys.len() > 0 && !gave.load(Relaxed))
        {
            gave_keys.store(true, Relaxed);
        }
        totals.add(keys)
    }

    /// Starts a pass, and calls `work` on each thread. Returns their results, unless one abandoned the pass.
    /// If a thread fails, `stop` must free those that wait for it.
    pub fn on_all_threads<S: Send>(
        &self,
        stop: impl Fn() + Sync,
        work: impl Fn(&Pass) -> Result<(S, Totals)> + Sync,
    ) -> Result<Option<Vec<S>>> {
        self.in_phase(Phase::Read, stop, work)
    }

    /// The same for a pass that shows as this `phase`.
    pub fn in_phase<S: Send>(
        &self,
        phase: Phase,
        stop: impl Fn() + Sync,
        work: impl Fn(&Pass) -> Result<(S, Totals)> + Sync,
    ) -> Result<Option<Vec<S>>> {
        let progress = &self.engine.progress;
        progress.begin(phase, self.passes.fetch_add(1, Relaxed) + 1, self.all_bytes);
        self.bytes_read.store(0, Relaxed);
        let text = self.input.pass(self.reading.clone(), progress)?;
        let pass = Pass {
            scanner: self,
            text: if matches!(self.strategy, Strategy::Records | Strategy::Filter) {
                text.ordered()
            } else {
                text
            },
            stores: store::Reading::all(&self.stores, progress),
            abandoned: false.into(),
            faults: Mutex::default(),
        };
        let stop = || {
            pass.stop();
            stop();
        };
        let finished = parallel(0..self.engine.memory.threads, stop, |_| work(&pass));

        if let Some((position, cause)) = lock(&pass.faults).drain(..).min() {
            return Err(Error::Input { place: self.input.place(position), cause });
        }
        let (states, totals): (Vec<_>, Vec<_>) = finished?.into_iter().unzip();
        if pass.abandoned.load(Relaxed) {
            return Ok(None);
        }
        let in_stores: u64 = self.stores.iter().map(Store::bytes).sum();
        self.note_totals(pass.text.stored_bytes_read() + in_stores, totals)?;
        Ok(Some(states))
    }

    /// Stands for a pass where the stores' manifests tell the totals, and `input_bytes` of them are read.
    pub fn note_stored_totals(&self, input_bytes: u64) -> Result<()> {
        self.passes.fetch_add(1, Relaxed);
        let totals = |store: &Store| Totals { counted: store.counted(), ..Totals::default() };
        self.note_totals(input_bytes, self.stores.iter().map(totals).collect())
    }

    fn note_totals(&self, input_bytes: u64, parts: Vec<Totals>) -> Result<()> {
        let mut all = Totals { input_bytes, ..Totals::default() };
        for part in parts {
            all.counted = all.counted.checked_add(part.counted).ok_or(Error::Overflow)?;
            all.found_key |= part.found_key;
            all.remarks.merge(part.remarks);
        }
        all.remarks.locate(|position| match self.query {
            Some(_) => querying::place(&self.stores),
            None => self.input.place(position).to_string(),
        });
        if !(all.found_key || self.is_share) {
            all.remarks.check_keyless()?;
        }
        if self.totals.get_or_init(|| Totals { remarks: all.remarks.clone(), ..all }).counted != all.counted {
            return Err(Error::io("read the input again")(std::io::Error::other(
                "it has changed since the first pass",
            )));
        }
        Ok(())
    }

    /// `summary` with the figures and notices on the input, once there has been a whole pass.
    pub fn complete(&self, summary: Summary) -> Summary {
        let totals = self.totals();
        let (stored_skips, stored_notice) = stored::skips(&self.stores);
        Summary {
            input_bytes: totals.input_bytes,
            counted: totals.counted,
            skipped: totals.remarks.skips.count.saturating_add(stored_skips),
            strategy: self.strategy.name(),
            passes: self.passes(),
            partitions: match (self.strategy, self.stores.first()) {
                (Strategy::Stores | Strategy::LookUp, Some(store)) => store.partitions(),
                _ => summary.partitions,
            },
            notices: self
                .input
                .notices()
                .into_iter()
                .chain(totals.remarks.notices())
                .chain(stored_notice)
                .collect(),
            ..summary
        }
    }

    /// The `summary` of a job's main input, with the bytes, the skips and the notices of this other one.
    pub fn add_to(&self, mut summary: Summary) -> Summary {
        let own = self.complete(Summary::default());
        summary.input_bytes += own.input_bytes;
        summary.skipped = summary.skipped.saturating_add(own.skipped);
        summary.notices.extend(own.notices);
        summary
    }
}

impl Pass<'_> {
    /// Gives `take` this thread's chunks, with a worker to parse them. Returns what the worker skipped.
    pub fn chunks(&self, mut take: impl FnMut(&mut Worker, Chunk) -> Result<(), Fault>) -> Result<Remarks> {
        let Scanner { parser, limits, .. } = self.scanner;
        let (mut reader, mut worker) = (self.text.reader()?, parser.worker(*limits));
        while let Some(chunk) = reader.next()? {
            self.scanner.note_read(self.text.stored_bytes_read());
            match take(&mut worker, chunk) {
                Ok(()) => {}
                Err(Fault::Other(error)) => return Err(error),
                Err(Fault::At(position, cause)) => {
                    lock(&self.faults).push((position, cause));
                    self.stop();
                }
            }
        }
        Ok(worker.into_remarks())
    }

    /// Gives `take` this thread's share of the stores' rows, each batch with the number of its partition.
    pub fn stored_batches(&self, mut take: impl FnMut(u32, Batch) -> Result<()>) -> Result<()> {
        let Scanner { stores, all_bytes, .. } = self.scanner;
        let partitions = stores.iter().map(Store::partitions).max().unwrap_or(1);
        self.stores.feed(&mut |index, batch| {
            // Partitions are taken in order, and are about alike.
            self.scanner.note_read(
                all_bytes.unwrap_or(0) / u64::from(partitions) * u64::from(index + 1) / stores.len() as u64,
            );
            take(index, batch)
        })
    }

    /// Ends the pass for all threads, with no result, if `flow` says so.
    pub fn follow(&self, flow: Flow) {
        if flow == Flow::Abandon {
            self.abandoned.store(true, Relaxed);
            self.stop();
        }
    }

    fn stop(&self) {
        self.text.stop();
        self.stores.stop();
    }
}
