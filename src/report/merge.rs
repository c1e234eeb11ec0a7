//! Merging runs on all threads, a window of rows at a time.
//!
//! A thread takes the segments that end first until it has a window's worth. Those, and the
//! segments at which the runs then stand, hold every row up to where the last of them ends. It
//! decodes, sorts and renders these rows by itself: only the fetching of blocks is serial. Where the segments
//! do not interleave, their rows come in order and need no sort.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::buffer::{NUMBER_COST, PIECE_COST, TEXT_COST};
use super::runs::{Run, Runs};
use super::sort::rank;
use super::{Output, RowBuffer};
use crate::batch::{Batch, KEY_PADDING, Keys, RawKey, Span};
use crate::block::{Decoded, Decoder, Frame, Origin};
use crate::error::Result;
use crate::options::Order;
use crate::progress::Progress;
use crate::spill::Stream;
use crate::sys::sync::{lock, parallel};
use crate::sys::{Buffer, MIB};

/// What a merge may use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MergeRoom {
    pub threads: usize,
    /// For each thread, on top of [`MergeRoom::LONG_KEYS`] of the longest key.
    pub memory: usize,
}

impl MergeRoom {
    /// The keys that a merge of two runs holds at once: each run's, a window's two ends, the block that
    /// is being read, the window's rows, and a copy for printing.
    pub const LONG_KEYS: usize = 7;

    /// A third is for the rows, a third for their segments, and a third for their rendering.
    fn third(self) -> usize {
        self.memory / 3
    }
}

impl Runs {
    /// The most runs that one merge takes.
    pub fn fan_in(&self, room: MergeRoom) -> usize {
        // Half of a window must be left for rows of its own.
        (room.third() / 2 / PIECE_COST.max(self.longest_key.load(Relaxed))).max(2)
    }

    /// Merges the shortest runs until at most `most` are left, keeping `limit` rows of each merge.
    pub fn condense(
        &self,
        most: usize,
        limit: Option<u64>,
        room: MergeRoom,
        progress: &Progress,
    ) -> Result<()> {
        let fan_in = self.fan_in(room);
        loop {
            self.check_room()?;
            let shortest = {
                let mut list = lock(&self.list);
                let Some(excess @ 1..) = list.len().checked_sub(most) else { return Ok(()) };
                list.sort_unstable_by_key(|run| std::cmp::Reverse(run.rows));
                let kept = list.len() - fan_in.min(excess + 1);
                list.split_off(kept)
            };
            let (mut merged, render) = (self.open(&|| false), &mut &*self);
            let output = Output::new(render, limit, &mut merged);
            self.merge(shortest, &output, room, &|_| progress.advance(0))?;
            merged.rows = output.finish()?.rows;
            merged.close();
        }
    }

    /// Gives `output` all rows in order.
    pub fn write(
        &self,
        output: &Output,
        limit: Option<u64>,
        room: MergeRoom,
        progress: &Progress,
    ) -> Result<()> {
        self.condense(self.fan_in(room), limit, room, progress)?;
        let runs = std::mem::take(&mut *lock(&self.list));
        self.merge(runs, output, room, &|rows| progress.advance(rows))
    }

    fn merge(
        &self,
        runs: Vec<Run>,
        output: &Output,
        room: MergeRoom,
        advance: &(dyn Fn(u64) -> Result<()> + Sync),
    ) -> Result<()> {
        // A window decodes a segment of each run for next to nothing, so it should hold many more.
        // Numbers are quick to decode, and gain more from a window that stays in the cache.
        let standing = runs.len() * PIECE_COST;
        let times = if self.longest_key.load(Relaxed) == 0 { 2 } else { 4 };
        let most_own = room.third().saturating_sub(standing).max(1);
        let own = |runs: usize| (times * runs * PIECE_COST).max(MIB).min(most_own);
        let capacity = own(runs.len()) + standing + PIECE_COST + TEXT_COST + self.longest_key.load(Relaxed);
        let rows: u64 = runs.iter().map(|run| run.rows).sum();
        let threads = room.threads.min(1 + (rows >> 14) as usize);

        let origin = self.space.origin();
        let mut fronts = Fronts {
            order: self.order,
            origin,
            runs: BTreeMap::new(),
            after: None,
            decoder: Decoder::default(),
        };
        runs.into_iter().try_for_each(|run| fronts.advance(run.segments))?;
        let fronts = Mutex::new(fronts);
        let work = |_| {
            let (mut rows, mut spool) =
                (RowBuffer::new(self.order, capacity)?, Buffer::zeroed(room.third())?);
            let mut decoder = Decoder::default();
            while !output.is_full() {
                let (ticket, window) = {
                    let mut fronts = lock(&fronts);
                    let cost = own(fronts.runs.len());
                    let Some(window) = fronts.window(cost)? else { break };
                    (output.ticket(), window)
                };
                window.decode(self.order, &mut decoder, origin, &mut rows)?;
                rows.sort();
                advance(rows.len() as u64)?;
                output.emit(ticket, &mut rows, &mut spool)?;
                rows.clear();
            }
            Ok(())
        };
        parallel(0..threads, || output.close(), work).map(drop)
    }
}

/// A row's place in the order.
type Place<'a> = (u64, RawKey<'a>);

/// The last row of a segment. These order as the rows do.
struct End {
    rank: u64,
    number: Option<i64>,
    /// If it is no number, its text and padding.
    padded: Vec<u8>,
    count: u64,
}

impl End {
    fn new(order: Order, key: RawKey, count: u64) -> Self {
        let (number, padded) = match key {
            RawKey::Number(number) => (Some(number), Vec::new()),
            RawKey::Text(text) => (None, [text, &[0; KEY_PADDING]].concat()),
        };
        End { rank: rank(order, count), number, padded, count }
    }

    fn text(&self) -> &[u8] {
        &self.padded[..self.padded.len().saturating_sub(KEY_PADDING)]
    }

    fn place(&self) -> Place<'_> {
        (self.rank, self.number.map_or(RawKey::Text(self.text()), RawKey::Number))
    }
}

impl Ord for End {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.place().cmp(&other.place())
    }
}

impl PartialOrd for End {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for End {
    fn eq(&self, other: &Self) -> bool {
        self.place() == other.place()
    }
}

impl Eq for End {}

/// Where each run stands. No two rows have the same key, so no two segments end alike.
struct Fronts<'a> {
    order: Order,
    origin: &'a Origin,
    /// By the end of its current segment: the rest of that segment, and the segments to come.
    runs: BTreeMap<Arc<End>, (Arc<Frame>, Stream)>,
    /// Where the last window ended.
    after: Option<Arc<End>>,
    decoder: Decoder,
}

/// The rows of `bodies` and `ends` from just `after` one row up to the last of `ends`.
struct Window {
    after: Option<Arc<End>>,
    bodies: Vec<Arc<Frame>>,
    ends: Vec<Arc<End>>,
}

impl Fronts<'_> {
    fn advance(&mut self, mut segments: Stream) -> Result<()> {
        let mut end = None;
        self.decoder.next(&mut segments, self.origin, &mut |keys| {
            end = keys.as_batch(&mut Vec::new(), |batch| {
                batch.iter().next().map(|(key, count)| End::new(self.order, key, count))
            });
            Ok(())
        })?;
        let mut body = Frame::default();
        if let Some(end) = end
            && body.read(&mut segments, self.origin)?
        {
            self.runs.insert(end.into(), (body.into(), segments));
        }
        Ok(())
    }

    /// The next window, whose own segments cost about `cost`.
    fn window(&mut self, cost: usize) -> Result<Option<Window>> {
        let (mut bodies, mut ends, mut taken) = (Vec::new(), Vec::new(), 0);
        while taken < cost
            && let Some((end, (body, segments))) = self.runs.pop_first()
        {
            taken += match end.number {
                Some(_) => (body.rows() + 1) * NUMBER_COST,
                None => (body.rows() + 1) * TEXT_COST + body.plain_len() + end.text().len(),
            };
            bodies.push(body);
            ends.push(end);
            self.advance(segments)?;
        }
        let Some(last) = ends.last() else { return Ok(None) };
        bodies.extend(self.runs.values().map(|(body, _)| Arc::clone(body)));
        Ok(Some(Window { after: self.after.replace(Arc::clone(last)), bodies, ends }))
    }
}

impl Window {
    fn decode(
        self,
        order: Order,
        decoder: &mut Decoder,
        origin: &Origin,
        rows: &mut RowBuffer,
    ) -> Result<()> {
        let (after, last) = (self.after.as_deref(), self.ends.last().map(|end| &**end));
        let mut add = |batch: Batch| {
            let up_to = |end: Option<&End>| {
                end.map_or(0, |end| {
                    count_while(batch.len(), |i| (rank(order, batch.weight(i)), batch.key(i)) <= end.place())
                })
            };
            let range = up_to(after)..up_to(last);
            assert_eq!(rows.extend_sorted(batch, range.clone()), range.end, "a window fits its buffer");
            Ok(())
        };
        self.bodies.iter().enumerate().try_for_each(|(index, body)| {
            decoder.decode(body, origin, &mut |keys: Decoded| keys.as_batch(&mut Vec::new(), &mut add))?;
            let Some(end) = self.ends.get(index) else { return Ok(()) };
            let spans = &[Span { start: 0, end: end.text().len() as u32 }];
            let keys = if end.number.is_some() {
                Keys::Numbers(end.number.as_slice())
            } else {
                Keys::Texts { bytes: &end.padded, spans }
            };
            add(Batch { keys, weights: Some(&[end.count]) })
        })
    }
}

/// How many of `0..len` meet `holds`, given that those come first.
fn count_while(len: usize, holds: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
