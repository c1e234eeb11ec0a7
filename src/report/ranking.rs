//! Rows that rank by more than their count: by a measure, by a column, or within groups.
//!
//! Such a row becomes one text whose bytewise order is the report's, so that the sorter, the runs and the
//! merge take it as they take any key:
//!
//! ```text
//! the group's columns | the rank | the other columns | NUL | the results | their length
//! ```
//!
//! Rows that come in no order stay as they were counted: a key, and its results for a state.

use std::collections::{BinaryHeap, HashMap};

use rapidhash::fast::RandomState;

use super::{Collector, MeasureColumn};
use crate::batch::columns::{self, SEPARATOR};
use crate::batch::{Batch, Collect, KEY_PADDING, KeyType, Keys, RawKey, Span, TextBuffer, states};
use crate::block::decimals;
use crate::decimal::Decimal;
use crate::error::{Error, Result};
use crate::options::{Changed, Report};

/// A floor keeps no more of a row than this.
const FLOOR_TEXT: usize = 192;
/// What a group, or a row of one, takes among the floors beside its bytes.
const FLOOR_COST: usize = 96;

/// What rows rank by within their group, before their key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    /// Nothing at all, so they need no [`Ranker`].
    Unsorted,
    /// Nothing but the key.
    Key,
    Count,
    /// The measure, or the column of the key, with this index.
    Measure(usize),
    Column(usize),
    /// The size of the change between [`old_and_new`]. Only such keys get a row.
    Change(Changed),
}

/// The two counts of a key in a comparison, from its `count` in both inputs and its one measure.
#[inline]
pub(crate) fn old_and_new(count: u64, in_new: Option<Decimal>) -> (u64, u64) {
    let new = in_new.map_or(0, |new| new.whole() as u64);
    (count - new, new)
}

/// The same from the measure as it is written.
#[inline(always)]
fn written_old_and_new(count: u64, mut written: &[u8]) -> (u64, u64) {
    old_and_new(count, decimals::take(&mut written).flatten().map(Decimal::from_units))
}

/// How rows become texts that sort as the report does, and back.
#[derive(Clone, Debug)]
pub(crate) struct Ranking {
    pub key_type: KeyType,
    pub measures: Vec<MeasureColumn>,
    /// The decimals that measures are printed with.
    pub round: Option<u8>,
    /// The leading columns that make a group, and how many rows of each are wanted.
    pub group_columns: usize,
    pub top_of_each: Option<u64>,
    pub rank: Rank,
    pub lowest_first: bool,
}

impl Ranking {
    /// The group that a ranked row, or a key of several columns, starts with, with its last separator.
    #[inline]
    pub fn group<'t>(&self, text: &'t [u8]) -> &'t [u8] {
        &text[..columns_len(text, self.group_columns)]
    }

    /// The key of a ranked `row`, which may need `room`. Its measures go to `results`.
    pub fn read<'t>(
        &self,
        row: RawKey<'t>,
        room: &'t mut Vec<u8>,
        results: &mut Vec<Option<Decimal>>,
    ) -> RawKey<'t> {
        let RawKey::Text(row) = row else { unreachable!("ranked rows are texts") };
        self.read_padded(row, Span { start: 0, end: row.len() as u32 }, room, results).0
    }

    /// The same for a `row` of padded `bytes`. A key of text comes with padded bytes that start with it.
    #[inline]
    pub fn read_padded<'t>(
        &self,
        bytes: &'t [u8],
        row: Span,
        room: &'t mut Vec<u8>,
        results: &mut Vec<Option<Decimal>>,
    ) -> (RawKey<'t>, &'t [u8]) {
        if self.rank == Rank::Unsorted {
            let (key, written) = states::split(bytes, row);
            self.read_results(&bytes[written.start as usize..], results);
            return (
                states::raw_key(key.of(bytes), self.key_type.is_numeric()),
                &bytes[key.start as usize..],
            );
        }
        let padded = &bytes[row.start as usize..];
        let (row, len) = row.of(bytes).split_last_chunk().expect("a ranked row ends in a length");
        let row = &row[..row.len() - usize::from(u16::from_le_bytes(*len))];
        self.read_results(&padded[row.len()..], results);

        let (group, rest) = row.split_at(self.group(row).len());
        let rank_len = match self.rank {
            Rank::Unsorted | Rank::Key => 0,
            Rank::Count | Rank::Change(_) => size_of::<u64>(),
            Rank::Measure(_) => size_of::<u128>(),
            Rank::Column(_) => 1 + memchr::memchr(SEPARATOR ^ self.flip(), rest).expect("a column is ended"),
        };
        let others = &rest[rank_len..rest.len() - 1];
        room.clear();
        if !group.is_empty() {
            room.extend_from_slice(group);
            room.extend_from_slice(others);
        } else if self.escapes() && others.contains(&columns::ESCAPE) {
            room.extend_from_slice(&columns::unescape(others));
        } else {
            return (states::raw_key(others, self.key_type.is_numeric()), &padded[rank_len..]);
        }
        room.extend([0; KEY_PADDING]);
        (RawKey::Text(&room[..room.len() - KEY_PADDING]), room)
    }

    #[inline(always)]
    fn read_results(&self, mut written: &[u8], results: &mut Vec<Option<Decimal>>) {
        results.resize(self.measures.len(), None);
        for result in results {
            *result = decimals::take(&mut written).flatten().map(Decimal::from_units);
        }
    }

    /// Whether keys may hold the separator. Those of several columns cannot, and numbers all have one length.
    fn escapes(&self) -> bool {
        self.key_type.columns.len() == 1 && !self.key_type.is_numeric()
    }

    fn flip(&self) -> u8 {
        if self.lowest_first { 0 } else { u8::MAX }
    }

    /// What a row ranks by, if that is a number: as the start of a big-endian word, and its length.
    #[inline(always)]
    fn code(&self, count: u64, mut results: &[u8]) -> (u128, usize) {
        let short = |code: u64| (u128::from(code) << 64, size_of::<u64>());
        match self.rank {
            Rank::Unsorted | Rank::Key | Rank::Column(_) => (0, 0),
            Rank::Count => short(if self.lowest_first { count } else { !count }),
            Rank::Change(_) => {
                let (old, new) = written_old_and_new(count, results);
                short(!old.abs_diff(new))
            }
            Rank::Measure(index) => {
                let result = (0..=index).fold(None, |_, _| decimals::take(&mut results).flatten());
                let ascending = |units: i128| if self.lowest_first { units } else { -units };
                // No result is the least of all numbers, so the highest code is free for "no value".
                (
                    result.map_or(u128::MAX, |units| (ascending(units) ^ i128::MIN) as u128 - 1),
                    size_of::<u128>(),
                )
            }
        }
    }

    /// Writes in the room of `out` the ranked row of the key at `key`, whose results are written at `results`.
    #[inline(always)]
    fn write<'o>(
        &self,
        out: &'o mut TextBuffer,
        bytes: &[u8],
        (key, results): (Span, Span),
        code: (u128, usize),
    ) -> &'o [u8] {
        let (text, group) = (key.of(bytes), self.group(key.of(bytes)).len());
        let escaped_len = if self.escapes() { columns::escaped_len(text) } else { text.len() };
        let copies = 1 + usize::from(matches!(self.rank, Rank::Column(_)));
        let room = out.room(copies * escaped_len + results.len() + 2 * size_of::<u128>());
        let copy = |text: Span, room: &mut [u8], at: usize| {
            text.copy_padded(bytes, &mut room[at..]);
            at + text.len()
        };

        let mut len = copy(key.part(0..group), room, 0);
        room[len..][..size_of::<u128>()].copy_from_slice(&code.0.to_be_bytes());
        len += code.1;
        if let Rank::Column(index) = self.rank {
            let end = match self.key_type.columns.len() {
                1 => columns::write_escaped(text, room, len),
                _ => {
                    let column = text.split(|&byte| byte == SEPARATOR).nth(index).unwrap_or_default();
                    room[len..][..column.len()].copy_from_slice(column);
                    len + column.len()
                }
            };
            room[end] = SEPARATOR;
            room[len..=end].iter_mut().for_each(|byte| *byte ^= self.flip());
            len = end + 1;
        }
        len = if escaped_len > text.len() {
            columns::write_escaped(text, room, len)
        } else {
            copy(key.after(group), room, len)
        };
        room[len] = SEPARATOR;
        len = copy(results, room, len + 1);
        room[len..len + 2].copy_from_slice(&(results.len() as u16).to_le_bytes());
        &room[..len + 2]
    }
}

/// The length of the first `count` columns of `key`, each with its separator.
#[inline(always)]
fn columns_len(key: &[u8], count: usize) -> usize {
    let after = |start: usize, _| {
        start + key[start..].iter().position(|&byte| byte == SEPARATOR).map_or(0, |end| end + 1)
    };
    (0..count).fold(0, after)
}

/// Turns one thread's counted keys into ranked rows for another collector.
pub(crate) struct Ranker<'a> {
    ranking: &'a Ranking,
    report: &'a Report,
    longest_row: usize,
    floors: Floors,
    keys: TextBuffer,
    rows: TextBuffer,
    next: Box<dyn Collector + 'a>,
}

impl<'a> Ranker<'a> {
    /// What it takes beside the memory for its floors, and one long row.
    pub const MEMORY: usize = 2 * TextBuffer::MEMORY;

    pub fn new(
        ranking: &'a Ranking,
        report: &'a Report,
        memory: usize,
        longest_row: usize,
        next: Box<dyn Collector + 'a>,
    ) -> Self {
        let floors = Floors { groups: HashMap::default(), memory };
        Ranker {
            ranking,
            report,
            longest_row,
            floors,
            keys: TextBuffer::default(),
            rows: TextBuffer::default(),
            next,
        }
    }
}

impl Collect for Ranker<'_> {
    fn take(&mut self, batch: Batch) -> Result<()> {
        let Ranker { ranking, floors, rows, next, .. } = self;
        let (bytes, spans) = match batch.keys {
            Keys::Texts { bytes, spans } if !ranking.measures.is_empty() => (bytes, spans),
            keys => states::texts_of(keys, ranking.key_type.is_numeric(), &mut self.keys),
        };
        // Without groups a row starts with its code, so most rows of a top need not be written.
        let last_code = next.last_wanted().filter(|_| ranking.group_columns == 0).map_or(u128::MAX, |row| {
            u128::from_be_bytes(std::array::from_fn(|at| row.get(at).copied().unwrap_or(0)))
        });
        let (counts, mut sink) = (self.report.counts(), |batch: Batch| next.take(batch));
        for (index, &span) in spans.iter().enumerate() {
            let count = batch.weight(index);
            if !counts.contains(&count) {
                continue;
            }
            let parts = if !ranking.measures.is_empty() {
                states::split(bytes, span)
            } else {
                (span, span.after(span.len()))
            };
            // The results are quicker to read with what follows them.
            let results = &bytes[parts.1.start as usize..];
            let code = ranking.code(count, results);
            if code.0 > last_code {
                continue;
            } else if let Rank::Change(changed) = ranking.rank
                && let (old, new) = written_old_and_new(count, results)
                && !changed.includes(old, new)
            {
                continue;
            }
            let row = ranking.write(rows, bytes, parts, code);
            let len = row.len();
            if len > self.longest_row {
                return Err(Error::Memory("a key is too long to be ranked so; raise --max-key".into()));
            }
            if ranking.top_of_each.is_none_or(|top| floors.admits(ranking.group(row).len(), row, top)) {
                rows.end_row(len, count, &mut sink)?;
            }
        }
        rows.flush(&mut sink)
    }

    fn least_count(&self) -> u64 {
        self.report.min_count
    }
}

impl Collector for Ranker<'_> {
    fn finish(&mut self) -> Result<()> {
        self.next.finish()
    }
}

/// The last in the report's order is on top.
type RowStarts = BinaryHeap<Box<[u8]>>;

/// The starts of the first rows so far of each group, for as many groups as fit. They only save work: the
/// output makes the final cut.
struct Floors {
    groups: HashMap<Box<[u8]>, RowStarts, RandomState>,
    /// What is left for more.
    memory: usize,
}

impl Floors {
    /// Whether `row`, whose group is `group_len` long, may be among the first `top` of that or just after them.
    #[inline]
    fn admits(&mut self, group_len: usize, row: &[u8], top: u64) -> bool {
        let (group, rest) = row.split_at(group_len);
        let start = &rest[..rest.len().min(FLOOR_TEXT)];
        let Some(first) = self.groups.get_mut(group) else {
            let cost = top
                .saturating_add(2)
                .saturating_mul((FLOOR_COST + FLOOR_TEXT) as u64)
                .saturating_add(group_len as u64);
            if cost <= self.memory as u64 {
                self.memory -= cost as usize;
                self.groups.insert(group.into(), BinaryHeap::from([start.into()]));
            }
            return true;
        };
        if first.len() as u64 <= top {
            first.push(start.into());
            return true;
        }
        let mut last = first.peek_mut().expect("a group has a row");
        let admitted = start <= &last[..];
        if admitted {
            *last = start.into();
        }
        admitted
    }
}

/// Cuts sorted rows down to the first of each group.
pub(super) struct GroupLimit<'a> {
    ranking: &'a Ranking,
    top: u64,
    /// The group of the last row, and its rows so far.
    group: Vec<u8>,
    rows: u64,
}

impl<'a> GroupLimit<'a> {
    /// `None` if all rows are wanted.
    pub fn new(ranking: &'a Ranking) -> Option<Self> {
        Some(GroupLimit { ranking, top: ranking.top_of_each?, group: Vec::new(), rows: 0 })
    }

    /// Whether the next row is wanted.
    pub fn admits(&mut self, row: &[u8]) -> bool {
        if self.group.is_empty() || !row.starts_with(&self.group) {
            self.ranking.group(row).clone_into(&mut self.group);
            self.rows = 0;
        }
        self.rows += 1;
        self.rows <= self.top
    }
}
