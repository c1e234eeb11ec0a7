//! A filter's first pass, which writes each record at once for as long as the keys that it needs fit in memory.
//!
//! Once they do not, it ends if the input is files. If there is a pipe, it spools the rest.

use super::copying::{Output, gather_kept};
use super::input::{FIRST_NUMBER, Numbered, Records};
use super::list::{KeySet, List};
use super::spool::{SavedKeys, Spool};
use crate::batch::{Batch, KEY_PADDING, Keys, MAX_BATCH, Span};
use crate::error::Result;
use crate::exec::Scanner;
use crate::exec::records::Heading;
use crate::exec::scanner::Flow;
use crate::extract::Fault;
use crate::extract::records::Fate;
use crate::options::Keep;
use crate::progress::Phase;
use crate::sys::sync::Turnstile;
use crate::sys::{KIB, MIB};

/// A thread holds keys back until it is its chunk's turn, in up to this part of its memory and these bytes.
const HELD_PART: usize = 4;
const MOST_HELD: usize = 768 * KIB;
/// A set that has reached this size is given up if it looks like outgrowing its memory so many times over.
/// One thread at a time adds to it, and that work would be lost.
const LEAST_SAMPLE: usize = 8 * MIB;
const HOPELESS: f64 = 4.0;
/// The set of a shorter input is mostly in the cache, and quick for one thread to fill.
const LEAST_FOR_PARTITIONS: u64 = 128 * MIB as u64;

/// What is left to do.
pub(super) struct Rest {
    /// The number of the first record.
    pub start: u64,
    /// The keys of the records before it, if those cannot be read again.
    pub seen: SavedKeys,
}

/// What the chunks use in turn.
struct Shared<'s, 'o> {
    output: &'s mut Output<'o>,
    /// The keys so far, while they fit, and how many of them came before the chunk whose turn it is.
    seen: Option<KeySet>,
    known: usize,
    /// For each of the others, the index of its first record.
    firsts: Vec<u32>,
    /// Whether the chunks still get written, and what takes over if they do not.
    is_streaming: bool,
    rest: Option<Rest>,
    spool: Spool,
}

/// Keys that wait for their chunk's turn.
#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    indexes: Vec<u64>,
}

/// Writes the records that need no more than memory. Unless those are all, leaves `records` and `lists` ready to
/// be read again.
pub(super) fn run(
    records: &mut Records,
    keep: Keep,
    lists: &mut [List],
    output: &mut Output,
) -> Result<Option<Rest>> {
    let plan = records.scanner.engine.memory;
    let are_files = records.scanner.input.rereadable();
    let for_held = (plan.phase_one / HELD_PART).min(MOST_HELD);
    // What came from a pipe may have to move from the sets to the temporary space.
    let has_pipe = !are_files || lists.iter().any(List::has_pipe);
    let mut memory = plan.threads * (plan.phase_one - 2 * for_held) + if has_pipe { 0 } else { plan.space };
    let is_hopeless = |memory: usize| {
        move |used: usize, scanner: &Scanner| {
            are_files && used > LEAST_SAMPLE && used as f64 > HOPELESS * memory as f64 * scanner.share_read()
        }
    };
    let (mut sets, mut is_streaming) = (Vec::new(), super::streams(keep));
    for list in lists.iter_mut() {
        let needs_reading = is_streaming || list.has_pipe();
        let set = if needs_reading { list.load(memory, is_hopeless(memory))? } else { None };
        memory = memory.saturating_sub(set.as_ref().map_or(0, |set| set.groups.memory()));
        is_streaming &= set.is_some();
        sets.push(set);
    }

    let mut rest = (!is_streaming).then(|| Rest { start: FIRST_NUMBER, seen: SavedKeys::default() });
    if is_streaming || !are_files {
        let seen = (is_streaming && keep == Keep::First).then(|| KeySet::new(memory)).transpose()?;
        let spool = Spool::new(&records.scanner.engine.space);
        let sets = sets.iter().zip(&*lists).filter(|_| is_streaming);
        let streaming = Streaming {
            scanner: &records.scanner,
            sets: sets.filter_map(|(set, list)| Some((set.as_ref()?, list.is_wanted))).collect(),
            dedups: seen.is_some(),
            keeps_keyless: output.keeps_keyless,
            for_held,
            is_hopeless: &is_hopeless(memory),
            turns: Turnstile::new(Shared {
                output,
                seen,
                known: 0,
                firsts: Vec::new(),
                is_streaming,
                rest,
                spool,
            }),
        };
        let take = |held: &mut Held, chunk: Numbered| streaming.take(held, chunk);
        records.pass(Phase::Read, || streaming.turns.close(), || Ok(Held::default()), take)?;
        let shared = streaming.turns.into_inner();
        rest = shared.rest;
        records.spool = (!are_files).then_some(shared.spool);
    }
    if rest.is_some() {
        for (list, set) in lists.iter_mut().zip(sets) {
            set.map_or(Ok(()), |set| list.unload(set))?;
        }
    }
    Ok(rest)
}

/// Whether filling a set of the records' keys, which has `used` so much, is most of the work, and partitions would
/// stay in memory. All threads fill those together.
fn is_slower_than_partitions(used: usize, scanner: &Scanner) -> bool {
    let Scanner { engine, input, .. } = scanner;
    let fitting = LEAST_FOR_PARTITIONS..engine.memory.space as u64 / 2;
    let fits = input.streams() == 0 && input.stored_bytes().is_some_and(|bytes| fitting.contains(&bytes));
    fits && engine.memory.threads > 1 && used > LEAST_SAMPLE && used as u64 > scanner.bytes_read() / 2
}

struct Streaming<'s, 'o> {
    scanner: &'s Scanner,
    /// The keys of each list, and whether they are the wanted ones.
    sets: Vec<(&'s KeySet, bool)>,
    dedups: bool,
    keeps_keyless: bool,
    for_held: usize,
    is_hopeless: &'s (dyn Fn(usize, &Scanner) -> bool + Sync),
    turns: Turnstile<Shared<'s, 'o>>,
}

impl Streaming<'_, '_> {
    fn take(&self, held: &mut Held, mut chunk: Numbered) -> Result<Flow, Fault> {
        let (scanner, rank) = (self.scanner, chunk.chunk.rank);
        let keyed = chunk.keys(&mut |keys, fates| {
            for &(set, is_wanted) in &self.sets {
                set.groups.find(keys.keys, |row, is_listed| {
                    if is_listed != is_wanted {
                        fates[keys.weight(row) as usize] = Fate::Dropped;
                    }
                });
            }
            if self.dedups
                && !held.add(keys, self.for_held)
                && let Ok(mut shared) = self.turns.enter(rank)
            {
                shared.note(keys)?;
            }
            Ok(())
        });
        let Ok(mut shared) = self.turns.enter(rank) else { return Ok(Flow::Abandon) };
        keyed?;
        held.flush(&mut |keys| shared.note(keys))?;
        shared.output.check_header(Heading::of(&chunk.chunk), scanner)?;

        let is_hopeless = |seen: &KeySet| {
            let used = seen.groups.memory();
            (self.is_hopeless)(used, scanner) || is_slower_than_partitions(used, scanner)
        };
        if shared.is_streaming && !shared.seen.as_ref().is_some_and(is_hopeless) {
            let (text, list) = chunk.parts();
            if self.dedups {
                shared.keep_firsts(&mut list.fates);
            }
            let kept = gather_kept(text, list, self.keeps_keyless, scanner);
            shared.output.write(kept)?;
        } else if scanner.input.rereadable() {
            shared.rest = Some(Rest { start: chunk.numbers.start, seen: SavedKeys::default() });
            return Ok(Flow::Abandon);
        } else {
            let (engine, read) = (&scanner.engine, scanner.bytes_read());
            if let Some(seen) = shared.seen.take() {
                let seen = seen.save(shared.known, engine, read)?.finish(read)?;
                shared.rest = Some(Rest { start: FIRST_NUMBER, seen });
            }
            shared.spool.add(&chunk.chunk, engine, read)?;
        }
        drop(shared);
        self.turns.pass();
        Ok(Flow::Continue)
    }
}

impl Shared<'_, '_> {
    /// Takes keys of the chunk whose turn it is, in any order.
    fn note(&mut self, keys: Batch) -> Result<()> {
        let Some(seen) = self.seen.as_mut().filter(|_| self.is_streaming) else { return Ok(()) };
        self.is_streaming = seen.add(keys.keys)?;
        if self.is_streaming {
            self.firsts.resize(seen.groups.len() - self.known, u32::MAX);
            for (row, &number) in seen.numbers.iter().enumerate() {
                if let Some(first) = self.firsts.get_mut((number as usize - 1).wrapping_sub(self.known)) {
                    *first = (*first).min(keys.weight(row) as u32);
                }
            }
        }
        Ok(())
    }

    /// Ends a chunk's turn: of the records that have a key, drops all but those that are the first with it.
    fn keep_firsts(&mut self, fates: &mut [Fate]) {
        self.known += self.firsts.len();
        self.firsts.retain(|&first| fates[first as usize] == Fate::Kept);
        fates.iter_mut().for_each(|fate| *fate = if *fate == Fate::Kept { Fate::Dropped } else { *fate });
        self.firsts.drain(..).for_each(|first| fates[first as usize] = Fate::Kept);
    }
}

impl Held {
    /// Adds all of `keys` if it then takes no more than `memory`, and returns whether it has.
    fn add(&mut self, keys: Batch, memory: usize) -> bool {
        let Keys::Texts { bytes, spans } = keys.keys else { return false };
        let text = self.bytes.len() + spans.iter().map(|span| span.len()).sum::<usize>();
        if text + (self.spans.len() + spans.len()) * (size_of::<Span>() + size_of::<u64>()) > memory {
            return false;
        }
        for span in spans {
            let start = self.bytes.len() as u32;
            self.bytes.extend_from_slice(span.of(bytes));
            self.spans.push(Span { start, end: self.bytes.len() as u32 });
        }
        self.indexes.extend(keys.weights.unwrap_or_default());
        true
    }

    fn flush(&mut self, sink: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        self.bytes.extend([0; KEY_PADDING]);
        let keys = Keys::Texts { bytes: &self.bytes, spans: &self.spans };
        Batch { keys, weights: Some(&self.indexes) }.chunks(MAX_BATCH).try_for_each(sink)?;
        self.bytes.clear();
        self.spans.clear();
        self.indexes.clear();
        Ok(())
    }
}
