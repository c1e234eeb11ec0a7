//! Keys that the user names: the lists of `--stop-words` and `--only-keys`, and `--key`.
//!
//! They are normalised as the input's keys are. A list is read as a stream, once, into a [`KeySet`].
//! Where keys are addresses, a range stands for all of its own.

mod addresses;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod lines;
mod lookup;
mod set;
#[cfg(test)]
mod tests;
mod typed;

use std::io::{self, Read};
use std::net::IpAddr;
use std::path::Path;

use ipnet::IpNet;

use self::addresses::{AddressRange, address};
use self::lines::Lines;
pub(crate) use self::lookup::Lookup;
pub(crate) use self::set::KeySet;
use self::set::{Extent, MOST_MEMORY};
use self::typed::{Typed, part_of_a_subnet};
use super::Extractor;
use super::chain::Feed;
use super::line_rules::{after_marks, is_blank};
use super::ranges::{RangeSet, RangeSetBuilder};
use super::stage::span;
use crate::batch::columns::{Column, FieldType, Prefixes};
use crate::batch::{Batch, KEY_PADDING, Keys, MAX_BATCH, Picker, RawKey, ValueType};
use crate::error::{Error, Result};
use crate::options::KeySpec;
use crate::sys::{KIB, MIB};

/// One list that the options name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum List<'a> {
    /// A stop list that was given as text, and its number from 1.
    StopText(&'a [u8], usize),
    StopFile(&'a Path),
    OnlyFile(&'a Path),
}

/// Gives the text of the list at a path, decompressed.
pub(crate) type OpenList<'a> = dyn Fn(&Path) -> io::Result<Box<dyn Read>> + 'a;

impl<'a> List<'a> {
    pub fn all(spec: &'a KeySpec) -> impl Iterator<Item = List<'a>> {
        let texts = spec.stop_lists.iter().zip(1..).map(|(text, number)| List::StopText(text, number));
        let stop_files = spec.stop_files.iter().map(|path| List::StopFile(path));
        texts.chain(stop_files).chain(spec.only_files.iter().map(|path| List::OnlyFile(path)))
    }

    pub fn open(self, open: &OpenList) -> Result<Box<dyn Read + 'a>> {
        match self {
            List::StopText(text, _) => Ok(Box::new(text)),
            List::StopFile(path) | List::OnlyFile(path) => open(path).map_err(self.failed()),
        }
    }

    /// For `map_err`: a failure to read it.
    pub fn failed(self) -> impl FnOnce(io::Error) -> Error {
        move |error| match self {
            List::StopText(_, number) => Error::io(format_args!("read stop list {number}"))(error),
            List::StopFile(path) => {
                Error::io(format_args!("read the stop words in {}", path.display()))(error)
            }
            List::OnlyFile(path) => Error::io(format_args!("read the keys in {}", path.display()))(error),
        }
    }

    fn refusal(self, cause: String) -> Error {
        Error::Usage(match self {
            List::StopText(_, number) => format!("--stop-words list {number}: {cause}"),
            List::StopFile(path) => format!("--stop-words {}: {cause}", path.display()),
            List::OnlyFile(path) => format!("--only-keys {}: {cause}", path.display()),
        })
    }
}

/// A part of a list.
pub(crate) enum Listed<'a> {
    /// Keys, which may repeat.
    Keys(Batch<'a>),
    Range(IpNet),
}

impl Extractor {
    /// Streams what `list` holds to `sink`. It takes [`reading_memory`] of `longest_line`.
    pub fn read_list(
        &self,
        list: List,
        open: &OpenList,
        longest_line: usize,
        sink: &mut dyn FnMut(Listed) -> Result<()>,
    ) -> Result<()> {
        if self.key_type.columns.is_empty() {
            return Err(list.refusal("there are no keys to compare it with; add -f FIELD".into()));
        }
        let feed = if let List::OnlyFile(_) = list { Feed::Typed } else { Feed::StopWords };
        let (mut lines, mut typed) =
            (Lines::new(list.open(open)?, &self.spec, longest_line), Typed::new(self, feed));
        // A number, a time or an address cannot start with these, so there they can only start a comment.
        let has_comments = self.key_type().leading() != ValueType::Text;
        let is_comment = |line: &[u8]| has_comments && matches!(line.trim_ascii_start(), [b'#' | b';', ..]);
        while let Some((text, lines)) = lines.next().map_err(list.failed())? {
            let mut lines = lines
                .map(|line| after_marks(text, line))
                .filter(|line| !is_blank(line.of(text)) && !is_comment(line.of(text)))
                .peekable();
            while let Some(line) = lines.next() {
                typed.add(text, line).map_err(|cause| list.refusal(cause))?;
                if typed.is_full() || lines.peek().is_none() {
                    if let Some(cause) = typed.flush(text, &mut |keys| {
                        self.check_listed(keys, list).and_then(|()| sink(Listed::Keys(keys)))
                    })? {
                        return Err(list.refusal(cause));
                    }
                    typed
                        .ranges
                        .drain(..)
                        .flat_map(|range| range.subnets())
                        .try_for_each(|subnet| sink(Listed::Range(subnet)))?;
                }
            }
        }
        Ok(())
    }

    /// Whole subnets are listed as ranges. A lone address would take all its neighbours with it.
    fn check_listed(&self, keys: Batch, list: List) -> Result<()> {
        let Some(subnets) = self.key_subnets() else { return Ok(()) };
        let is_part = |first: IpAddr| !AddressRange { first, last: first }.is_one_of(subnets);
        match keys.iter().filter_map(|(key, _)| address(key)).any(is_part) {
            true => Err(list.refusal(part_of_a_subnet("a lone address", FieldType::Subnet(subnets)))),
            false => Ok(()),
        }
    }

    /// Their lengths, if each key is one subnet.
    fn key_subnets(&self) -> Option<Prefixes> {
        match self.key_type.columns[..] {
            [Column { field_type: FieldType::Subnet(prefixes), .. }] => Some(prefixes),
            _ => None,
        }
    }
}

/// What reading a list takes, besides its decoder: blocks and batches, and a line with the keys made of it.
pub(crate) fn reading_memory(longest_line: usize) -> usize {
    4 * lines::BLOCK + 384 * KIB + 4 * longest_line
}

/// The filter that a job's lists make. The default lets all keys through.
#[derive(Default)]
pub(crate) struct Lists {
    stop: Option<Members>,
    only: Option<Members>,
    memory: usize,
}

/// What came of [`Lists::load`].
pub(crate) enum Loaded {
    Fit(Box<Lists>),
    /// It would have fitted in so much memory, unless it fits in none or was not measured.
    TooLarge {
        needs: Option<usize>,
    },
}

impl Lists {
    /// A line may take this share of the memory.
    const LINE_SHARE: usize = 32;

    /// Reads the lists of `extractor`'s options, within `memory` at every moment. If they do not fit, it reads on
    /// to learn what they need only if it `measures_all`.
    pub fn load(extractor: &Extractor, open: &OpenList, memory: usize, measures_all: bool) -> Result<Loaded> {
        let longest_line = (memory / Self::LINE_SHARE).clamp(lines::BLOCK, 16 * MIB);
        let room = memory.saturating_sub(reading_memory(longest_line));
        let [mut stop, mut only]: [Option<Builder>; 2] = [None, None];
        for list in List::all(&extractor.spec) {
            let (own, other) =
                if let List::OnlyFile(_) = list { (&mut only, &stop) } else { (&mut stop, &only) };
            let (own, room) = (
                own.get_or_insert_with(Builder::new),
                room.saturating_sub(other.as_ref().map_or(0, Builder::memory)),
            );
            let is_done = |own: &Builder| !own.can_be_held() || !measures_all && own.left_out.is_some();
            let read = extractor.read_list(list, open, longest_line, &mut |listed| {
                own.add(listed, room)?;
                // The rest would change no answer, and that of a pipe may never end.
                if is_done(own) { Err(Error::Cancelled) } else { Ok(()) }
            });
            if is_done(own) {
                return Ok(Loaded::TooLarge { needs: None });
            }
            read?;
        }
        let builders = || stop.iter().chain(&only);
        if builders().all(|builder| builder.left_out.is_none()) {
            let [mut stop, only] = [stop, only].map(|builder| builder.map(Builder::finish));
            let memory = stop.iter().chain(&only).map(Members::memory).sum();
            // Runs of words are checked word by word, before they are joined.
            if let Some(words) = stop.take_if(|_| extractor.spec.ngrams.is_some()) {
                extractor.set_word_filter(Box::new(move |keys, marks| words.mark(keys, marks, false)));
            }
            return Ok(Loaded::Fit(Box::new(Lists { stop, only, memory })));
        }
        let sets = builders().map(Builder::memory).sum::<usize>() + reading_memory(lines::BLOCK);
        let needs = sets + sets * 4 / (Self::LINE_SHARE - 4);
        Ok(Loaded::TooLarge { needs: Some(needs) })
    }

    /// The filter that lets through the addresses and subnets within `ranges`.
    pub fn within(ranges: RangeSet) -> Self {
        let members = Members { keys: KeySet::new(), ranges: Some(ranges) };
        Lists { memory: members.memory(), only: Some(members), ..Lists::default() }
    }

    /// The memory that it holds.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Whether it lets all keys through.
    pub fn is_open(&self) -> bool {
        self.stop.is_none() && self.only.is_none()
    }

    /// The keys of `batch` that are in no stop list and, if there are `--only-keys`, are among those.
    #[inline]
    pub fn filter<'a>(&self, batch: Batch<'a>, picker: &'a mut Picker) -> Batch<'a> {
        if self.is_open() {
            return batch;
        }
        let passes = &mut [true; MAX_BATCH][..batch.len()];
        self.mark(batch.keys, passes);
        picker.choose_marked(passes);
        picker.pick(batch)
    }

    /// Whether [`filter`](Self::filter) would keep one key. `scratch` is for a copy of it.
    #[inline]
    pub fn allows(&self, key: RawKey, scratch: &mut Vec<u8>) -> bool {
        let mut passes = [true];
        match key {
            _ if self.is_open() => {}
            RawKey::Number(number) => self.mark(Keys::Numbers(&[number]), &mut passes),
            RawKey::Text(text) => {
                scratch.clear();
                scratch.extend_from_slice(text);
                scratch.extend_from_slice(&[0; KEY_PADDING]);
                self.mark(Keys::Texts { bytes: scratch, spans: &[span(0, text.len())] }, &mut passes);
            }
        }
        passes[0]
    }

    /// Sets `passes[row]` to whether [`filter`](Self::filter) would keep that row.
    pub fn mark(&self, keys: Keys, passes: &mut [bool]) {
        passes.fill(self.only.is_none());
        if let Some(only) = &self.only {
            only.mark(keys, passes, true);
        }
        if let Some(stop) = &self.stop {
            stop.mark(keys, passes, false);
        }
    }
}

/// The keys and ranges of all lists of one kind.
struct Members {
    keys: KeySet,
    ranges: Option<RangeSet>,
}

impl Members {
    fn memory(&self) -> usize {
        self.keys.memory() + self.ranges.as_ref().map_or(0, RangeSet::memory)
    }

    /// Sets `marks[row]` to `mark` for each of `keys` that is a member.
    fn mark(&self, keys: Keys, marks: &mut [bool], mark: bool) {
        self.keys.find(keys, |row, _| marks[row] = mark);
        let Some(ranges) = &self.ranges else { return };
        let set = |old: &mut bool, is_member: bool| *old = is_member & mark | !is_member & *old;
        match keys {
            Keys::Numbers(numbers) => marks
                .iter_mut()
                .zip(numbers)
                .for_each(|(old, &bits)| set(old, ranges.contains_v4((bits as u32).into()))),
            Keys::Texts { .. } => {
                let keys = Batch { keys, weights: None }.iter();
                marks.iter_mut().zip(keys).for_each(|(old, (key, _))| {
                    set(old, address(key).is_some_and(|address| ranges.contains(address)))
                });
            }
        }
    }
}

struct Builder {
    keys: KeySet,
    ranges: Option<RangeSetBuilder>,
    /// Once there is no more room: all keys so far, and the memory of the ranges that were not kept.
    left_out: Option<(Extent, usize)>,
}

impl Builder {
    /// What a range takes at most in a set, with its share of the index.
    const RANGE_MEMORY: [usize; 2] = [20, 32];

    fn new() -> Self {
        Builder { keys: KeySet::new(), ranges: None, left_out: None }
    }

    fn extent(&self) -> Extent {
        self.left_out.map_or_else(|| self.keys.extent(), |(extent, _)| extent)
    }

    fn range_memory(&self) -> usize {
        self.ranges.as_ref().map_or(0, RangeSetBuilder::memory)
            + self.left_out.map_or(0, |(_, memory)| memory)
    }

    /// The most that it would take to hold all that was added.
    fn memory(&self) -> usize {
        self.extent().memory() + self.range_memory()
    }

    /// Whether any amount of memory would do.
    fn can_be_held(&self) -> bool {
        self.extent().can_be_held() && self.range_memory() <= MOST_MEMORY
    }

    /// Adds to the set while that fits in `room`, and after that only measures what is added.
    fn add(&mut self, listed: Listed, room: usize) -> Result<()> {
        let extent =
            if let Listed::Keys(batch) = listed { self.extent().plus(batch.keys) } else { self.extent() };
        if self.left_out.is_none() && (extent.memory() + self.range_memory() > room || !extent.can_be_held())
        {
            self.left_out = Some((extent, 0));
        }
        match (listed, &mut self.left_out) {
            (Listed::Keys(batch), None) => self.keys.add(batch.keys)?,
            (Listed::Range(range), None) => self.ranges.get_or_insert_default().push(range),
            (Listed::Keys(_), Some((all, _))) => *all = extent,
            (Listed::Range(range), Some((_, memory))) => {
                *memory += Self::RANGE_MEMORY[usize::from(range.addr().is_ipv6())]
            }
        }
        Ok(())
    }

    fn finish(self) -> Members {
        Members { keys: self.keys, ranges: self.ranges.map(RangeSetBuilder::finish) }
    }
}
