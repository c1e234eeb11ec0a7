//! One thread's rows on their way out of phase two: into sorted runs, or straight to the output.

use std::ops::RangeInclusive;

use super::runs::{MakeRoom, Runs};
use super::sort::rank;
use super::{Output, RowBuffer};
use crate::batch::{Batch, Collect, OwnedKey, RawKey};
use crate::error::Result;
use crate::options::{Order, Report};
use crate::sys::{Buffer, MIB};

/// A [`Floor`] keeps no more of a text than this.
const FLOOR_TEXT: usize = 256;

/// Takes rows, and is told when there are no more.
pub(crate) trait Collector: Collect + Send {
    /// Follows the last row of each partition.
    fn end_partition(&mut self) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()>;

    /// If rows are texts in order, the start of the last that is still of use.
    fn last_wanted(&self) -> Option<&[u8]> {
        None
    }
}

/// Makes sorted runs. Under a limit it keeps only the rows that may still be among the first.
pub(crate) struct Sorter<'a> {
    rows: RowBuffer,
    runs: &'a Runs,
    make_room: &'a MakeRoom<'a>,
    counts: RangeInclusive<u64>,
    /// One more than is wanted, so that the output can tell whether there are more.
    limit: u64,
    floor: Option<Floor>,
}

/// The last of `limit` rows: whatever comes after it is of no use.
struct Floor {
    count: u64,
    key: OwnedKey,
}

impl<'a> Sorter<'a> {
    /// `memory` includes room for the longest key.
    pub fn new(report: &Report, memory: usize, runs: &'a Runs, make_room: &'a MakeRoom) -> Result<Self> {
        let limit = report.top.map_or(u64::MAX, |top| top.saturating_add(1));
        let rows = RowBuffer::new(runs.order, memory)?;
        Ok(Sorter { rows, runs, make_room, counts: report.counts(), limit, floor: None })
    }

    /// Drops the rows past the limit, and writes a run of the others if `must` or if they are many.
    fn reduce(&mut self, must: bool) -> Result<()> {
        self.rows.sort();
        if self.rows.len() as u64 >= self.limit {
            let last = self.rows.pieces(self.limit).last().map(|piece| piece.get(piece.len() - 1));
            self.floor = last.map(|(key, count)| Floor { count, key: shorten(key).to_owned() });
            self.rows.truncate(self.limit);
            if !must && !self.rows.is_half_full() {
                return Ok(());
            }
            self.rows.sort();
        }
        self.runs.add(&self.rows, self.limit, self.make_room)?;
        self.rows.clear();
        Ok(())
    }
}

#[inline(always)]
fn shorten(key: RawKey) -> RawKey {
    match key {
        RawKey::Text(text) => RawKey::Text(&text[..text.len().min(FLOOR_TEXT)]),
        number => number,
    }
}

impl Collect for Sorter<'_> {
    fn take(&mut self, batch: Batch) -> Result<()> {
        let (order, counts) = (self.runs.order, self.counts.clone());
        let mut next = 0;
        while next < batch.len() {
            let (start, rest) = (next, next..batch.len());
            next = match &self.floor {
                None => self.rows.extend(batch, rest, |_, count| counts.contains(&count)),
                Some(floor) => {
                    let floor = (rank(order, floor.count), floor.key.as_raw());
                    self.rows.extend(batch, rest, |key, count| {
                        (rank(order, count), shorten(key)) <= floor && counts.contains(&count)
                    })
                }
            };
            if next == start || self.rows.len() as u64 >= self.limit.saturating_mul(2).max(256) {
                self.reduce(next == start && (self.rows.len() as u64) <= self.limit)?;
            }
        }
        Ok(())
    }

    fn least_count(&self) -> u64 {
        let floor = self.floor.as_ref().filter(|_| self.runs.order == Order::Count);
        floor.map_or(0, |floor| floor.count).max(*self.counts.start())
    }
}

impl Collector for Sorter<'_> {
    fn finish(&mut self) -> Result<()> {
        self.reduce(true)
    }

    fn last_wanted(&self) -> Option<&[u8]> {
        match &self.floor {
            Some(Floor { key: OwnedKey::Text(text), .. }) if self.runs.order == Order::Key => Some(text),
            _ => None,
        }
    }
}

/// Writes rows as they come.
pub(crate) struct Streamer<'s, 'a> {
    rows: RowBuffer,
    spool: Buffer<u8>,
    output: &'s Output<'a>,
    counts: RangeInclusive<u64>,
}

impl<'s, 'a> Streamer<'s, 'a> {
    /// `memory` includes room for the `longest_key`.
    pub fn new(report: &Report, memory: usize, longest_key: usize, output: &'s Output<'a>) -> Result<Self> {
        let half = ((memory - longest_key) / 2).min(MIB);
        let rows = RowBuffer::new(Order::Unsorted, half + longest_key)?;
        Ok(Streamer { rows, spool: Buffer::zeroed(half)?, output, counts: report.counts() })
    }
}

impl Collect for Streamer<'_, '_> {
    fn take(&mut self, batch: Batch) -> Result<()> {
        let mut next = 0;
        while next < batch.len() {
            next = self.rows.extend(batch, next..batch.len(), |_, count| self.counts.contains(&count));
            if next < batch.len() || self.rows.cost() >= self.spool.len() / 2 {
                self.finish()?;
            }
        }
        Ok(())
    }

    fn least_count(&self) -> u64 {
        *self.counts.start()
    }
}

impl Collector for Streamer<'_, '_> {
    fn finish(&mut self) -> Result<()> {
        if self.rows.len() > 0 {
            self.rows.sort();
            self.output.emit(self.output.ticket(), &mut self.rows, &mut self.spool)?;
            self.rows.clear();
        }
        Ok(())
    }
}
