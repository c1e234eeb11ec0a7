//! Passes over the records of a filter, which number them alike each time.
//!
//! A chunk is given a number for each of its line ends, so it need not be parsed before the next is given its
//! own. Some numbers go unused.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::spool::Spool;
use crate::batch::chunk::{Chunk, count_lines};
use crate::batch::{Batch, Keys, MAX_BATCH, Picker, TextBuffer, states};
use crate::error::{Error, Result};
use crate::exec::Scanner;
use crate::exec::scanner::{Flow, Pass, Totals};
use crate::extract::Fault;
use crate::extract::records::{Fate, IndexedSink, RecordList};
use crate::format::Worker;
use crate::progress::Phase;
use crate::sys::sync::{Turnstile, parallel};

/// Each chunk's numbers start at a multiple of this, so that its marks are whole words.
pub(super) const WORD: u64 = u64::BITS as u64;
pub(super) const FIRST_NUMBER: u64 = WORD;
/// What a thread takes for a batch's keys and numbers.
pub(super) const THREAD_MEMORY: usize = TextBuffer::MEMORY + 32 * MAX_BATCH;

/// The input of a filter.
pub(super) struct Records {
    pub scanner: Scanner,
    /// What is left to do of an input that has a pipe, once that has been read.
    pub spool: Option<Spool>,
    replays: AtomicU32,
    /// The bytes of the spool that the latest pass has read.
    replayed: AtomicU64,
    /// A number that no record so far has reached.
    end: AtomicU64,
}

/// One thread's room to key the records of a chunk.
#[derive(Default)]
struct Scratch {
    list: RecordList,
    totals: Totals,
    texts: TextBuffer,
    picker: Picker,
    marks: Vec<bool>,
}

/// A chunk of a pass.
pub(super) struct Numbered<'a, 'c, 'w> {
    pub chunk: Chunk<'c>,
    /// A record's number is its index in the chunk, from the start of these.
    pub numbers: Range<u64>,
    scanner: &'a Scanner,
    worker: &'a mut Worker<'w>,
    scratch: &'a mut Scratch,
}

impl Records {
    pub fn new(scanner: Scanner) -> Self {
        Records { scanner, spool: None, replays: 0.into(), replayed: 0.into(), end: 0.into() }
    }

    /// The passes over the spool.
    pub fn replays(&self) -> u32 {
        self.replays.load(Relaxed)
    }

    pub fn end(&self) -> u64 {
        self.end.load(Relaxed)
    }

    /// The share of the input that the latest pass has read.
    pub fn share_read(&self) -> f64 {
        match &self.spool {
            Some(spool) => {
                self.scanner.in_job(self.replayed.load(Relaxed) as f64 / spool.len().max(1) as f64)
            }
            None => self.scanner.share_read(),
        }
    }

    /// Gives each chunk to `take`, with a state for each thread from `start`. Returns the states, unless `take`
    /// abandoned the pass. As soon as it has, or has failed, `stop` must free all who wait for a turn.
    pub fn pass<S: Send>(
        &self,
        phase: Phase,
        stop: impl Fn() + Sync,
        start: impl Fn() -> Result<S> + Sync,
        take: impl Fn(&mut S, Numbered) -> Result<Flow, Fault> + Sync,
    ) -> Result<Option<Vec<S>>> {
        let (scanner, numbering) = (&self.scanner, Turnstile::new(FIRST_NUMBER));
        let stop = || {
            numbering.close();
            stop();
        };
        let visit = |state: &mut S, scratch: &mut Scratch, worker: &mut Worker, chunk: Chunk| {
            let len = self.most_records(&chunk).next_multiple_of(WORD);
            let Ok(mut next) = numbering.enter(chunk.rank) else { return Ok(Flow::Abandon) };
            let numbers = *next..*next + len;
            *next = numbers.end;
            drop(next);
            numbering.pass();
            self.end.fetch_max(numbers.end, Relaxed);
            let outcome = take(state, Numbered { chunk, numbers, scanner, worker, scratch });
            if !matches!(outcome, Ok(Flow::Continue)) {
                stop();
            }
            outcome
        };
        let Some(spool) = &self.spool else {
            return scanner.in_phase(phase, stop, |pass: &Pass| {
                let (mut state, mut scratch) = (start()?, Scratch::default());
                let remarks = pass.chunks(|worker, chunk| {
                    visit(&mut state, &mut scratch, worker, chunk).map(|flow| pass.follow(flow))
                })?;
                Ok((state, Totals { remarks, ..scratch.totals }))
            });
        };

        let (engine, replay) = (&scanner.engine, spool.replay());
        let pass = scanner.passes() + self.replays.fetch_add(1, Relaxed) + 1;
        engine.progress.begin(phase, pass, Some(spool.len()));
        self.replayed.store(0, Relaxed);
        let work = |_| {
            let (mut state, mut scratch) = (start()?, Scratch::default());
            let (mut worker, mut room) = (scanner.parser.worker(scanner.limits), Vec::new());
            while let Some(chunk) = replay.next(&mut room)? {
                let len = chunk.text().len() as u64;
                self.replayed.fetch_add(len, Relaxed);
                engine.pressure.note_read(self.share_read());
                engine.progress.advance(len)?;
                match visit(&mut state, &mut scratch, &mut worker, chunk) {
                    Ok(Flow::Continue) => {}
                    Ok(Flow::Abandon) => return Ok(None),
                    Err(Fault::Other(error)) => return Err(error),
                    Err(Fault::At(at, cause)) => {
                        return Err(Error::Input { place: scanner.input.place(at), cause });
                    }
                }
            }
            Ok(Some(state))
        };
        Ok(parallel(0..engine.memory.threads, stop, work)?.into_iter().collect())
    }

    fn most_records(&self, chunk: &Chunk) -> u64 {
        let Scanner { parser, reading, .. } = &self.scanner;
        let ends = count_lines(chunk.text(), parser.extractor.lines.terminator);
        let may_end_in_cr = reading.boundary.is_csv || ends == 0;
        1 + ends + if may_end_in_cr { count_lines(chunk.text(), b'\r') } else { 0 }
    }
}

impl Numbered<'_, '_, '_> {
    /// Lists the records, and gives `sink` the keys that the job's lists let through, as texts.
    pub fn keys(&mut self, sink: &mut IndexedSink) -> Result<(), Fault> {
        let (lists, are_numeric) = (&self.scanner.lists, self.scanner.parser.key_type().is_numeric());
        let Scratch { list, totals, texts, picker, marks } = self.scratch;
        self.worker.list_records(&mut self.chunk, list, &mut |keys, fates| {
            let mut keys: Batch = keys;
            totals.found_key = true;
            totals.counted += keys.len() as u64;
            if !lists.is_open() {
                marks.resize(keys.len(), false);
                lists.mark(keys.keys, marks);
                for row in (0..keys.len()).filter(|&row| !marks[row]) {
                    fates[keys.weight(row) as usize] = Fate::Dropped;
                }
                picker.choose_marked(marks);
                keys = picker.pick(keys);
            }
            sink(as_texts(keys, texts, are_numeric), fates)
        })
    }

    /// The chunk, and the records that [`keys`](Self::keys) has listed.
    pub fn parts(&mut self) -> (&mut [u8], &mut RecordList) {
        (self.chunk.padded, &mut self.scratch.list)
    }
}

/// `keys` in the one form in which a filter compares them.
pub(super) fn as_texts<'a>(keys: Batch<'a>, room: &'a mut TextBuffer, are_numeric: bool) -> Batch<'a> {
    let (bytes, spans) = states::texts_of(keys.keys, are_numeric, room);
    Batch { keys: Keys::Texts { bytes, spans }, ..keys }
}
