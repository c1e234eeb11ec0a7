//! The keys of `--in`, `--not-in` or a large list: held in memory if they fit, and otherwise read again for each pass.

use std::sync::Mutex;

use super::input::as_texts;
use super::spool::{KeySaver, SavedKeys, without_records};
use crate::batch::TextBuffer;
use crate::batch::{Batch, Gather, Keys};
use crate::error::Result;
use crate::exec::scanner::Flow;
use crate::exec::{Engine, Scanner};
use crate::sys::sync::{lock, unwrap_lock};
use crate::table::{Groups, KeyFilter};

pub(super) struct List {
    /// Its own input, if it is not the large lists of the job's options.
    pub scanner: Option<Scanner>,
    /// Whether records are kept if their keys are in it, or if they are not.
    pub is_wanted: bool,
    /// Its keys, if it has a pipe and they are not in memory.
    saved: Option<SavedKeys>,
}

/// Texts in memory, numbered from 1 as they come.
pub(super) struct KeySet {
    pub groups: Groups,
    /// The number of each key that was last added.
    pub numbers: Vec<u32>,
    missed: Vec<u16>,
}

impl KeySet {
    pub fn new(memory: usize) -> Result<Self> {
        Ok(KeySet { groups: Groups::new(memory, 0)?, numbers: Vec::new(), missed: Vec::new() })
    }

    /// Returns whether there was room for all of `keys`.
    pub fn add(&mut self, keys: Keys) -> Result<bool> {
        let Keys::Texts { bytes, spans } = keys else { unreachable!("a filter's keys are texts") };
        self.numbers.resize(spans.len(), 0);
        self.missed.clear();
        self.groups.number((bytes, spans), usize::MAX, &mut self.numbers, &mut self.missed)?;
        Ok(self.missed.is_empty())
    }

    /// Starts to save keys with its first `len`, which came from `bytes_read` of input.
    pub fn save(&self, len: usize, engine: &Engine, bytes_read: u64) -> Result<KeySaver> {
        let (mut saver, mut gather) = (KeySaver::new(engine), Gather::default());
        let mut add = |keys: Batch| saver.add(keys, bytes_read);
        let (bytes, keys) = self.groups.keys();
        keys.take(len).try_for_each(|key| gather.push_text(bytes, key, 0, &mut add))?;
        gather.flush(bytes, &mut add)?;
        Ok(saver)
    }
}

/// Where the keys of a list are going.
enum Loading {
    Memory(Box<KeySet>),
    Saving(Box<KeySaver>),
}

impl List {
    pub fn new(scanner: Option<Scanner>, is_wanted: bool) -> Self {
        List { scanner, is_wanted, saved: None }
    }

    pub fn has_pipe(&self) -> bool {
        self.scanner.as_ref().is_some_and(|scanner| !scanner.input.rereadable())
    }

    /// Its keys, if they fit in `memory`. If they do not, it is left ready for [`read`](Self::read). It stops
    /// as soon as it `is_hopeless` with so much memory in use, unless it has a pipe.
    pub fn load(
        &mut self,
        memory: usize,
        is_hopeless: impl Fn(usize, &Scanner) -> bool + Sync,
    ) -> Result<Option<KeySet>> {
        let Some(scanner) = &self.scanner else { return Ok(None) };
        let loading = Mutex::new(Loading::Memory(KeySet::new(memory)?.into()));
        let add = |_: &mut (), keys: Batch| {
            let loading = &mut *lock(&loading);
            if let Loading::Memory(set) = loading {
                let fits = set.add(keys.keys)?;
                if scanner.input.rereadable() {
                    let goes_on = fits && !is_hopeless(set.groups.memory(), scanner);
                    return Ok(if goes_on { Flow::Continue } else { Flow::Abandon });
                } else if !fits {
                    *loading =
                        Loading::Saving(set.save(usize::MAX, &scanner.engine, scanner.bytes_read())?.into());
                }
            }
            if let Loading::Saving(saver) = loading {
                saver.add(keys, scanner.bytes_read())?;
            }
            Ok(Flow::Continue)
        };
        let is_whole = self.read(scanner, || Ok(()), add)?.is_some();
        match unwrap_lock(loading) {
            Loading::Memory(set) => Ok(is_whole.then_some(*set)),
            Loading::Saving(saver) => {
                self.saved = Some(saver.finish(scanner.bytes_read())?);
                Ok(None)
            }
        }
    }

    /// Gives up the `set` that it was loaded into, and is then ready for [`read`](Self::read).
    pub fn unload(&mut self, set: KeySet) -> Result<()> {
        if let Some(scanner) = self.scanner.as_ref().filter(|_| self.has_pipe()) {
            let read = scanner.bytes_read();
            self.saved = Some(set.save(usize::MAX, &scanner.engine, read)?.finish(read)?);
        }
        Ok(())
    }

    /// Gives `add` its keys as texts that stand for no record, with a state for each thread from `start`.
    /// Returns the states, unless `add` abandoned the pass. `job` is any of the job's scanners.
    pub fn read<S: Send>(
        &self,
        job: &Scanner,
        start: impl Fn() -> Result<S> + Sync,
        add: impl Fn(&mut S, Batch) -> Result<Flow> + Sync,
    ) -> Result<Option<Vec<S>>> {
        let are_numeric = job.parser.key_type().is_numeric();
        let Some(scanner) = self.scanner.as_ref().filter(|_| self.saved.is_none()) else {
            let (mut state, mut flow, mut texts) = (start()?, Flow::Continue, TextBuffer::default());
            let mut take = |keys: Batch| {
                if flow == Flow::Continue {
                    flow = add(&mut state, keys)?;
                }
                job.engine.progress.advance(0)
            };
            if let Some(saved) = &self.saved {
                saved.read(&mut take)?;
            } else if let Some(lists) = &job.large_lists {
                lists.read(job, self.is_wanted, &mut |keys| {
                    take(without_records(as_texts(keys, &mut texts, are_numeric)))
                })?;
            }
            return Ok((flow == Flow::Continue).then(|| vec![state]));
        };
        let start = || Ok((start()?, TextBuffer::default()));
        let states = scanner.pass(&KeyFilter::default(), start, |(state, texts), keys| {
            add(state, without_records(as_texts(keys, texts, are_numeric)))
        })?;
        Ok(states.map(|states| states.into_iter().map(|(state, _)| state).collect()))
    }
}
