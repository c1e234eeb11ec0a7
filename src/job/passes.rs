//! Both phases, in as many passes over the input as the temporary space calls for.
//!
//! A pass keeps as many partitions as fit, and the next starts with the first that did not. If not
//! even one fits, its keys are divided among several passes by hash.

use std::ops::Range;

use super::feed::Intake;
use super::scan::{Flow, Scanner};
use crate::budget::Size;
use crate::error::{Error, Result};
use crate::key::Router;
use crate::partition::Partitions;
use crate::table::Sieve;

/// A partition that fits in no pass even after so many divisions holds a key that does not fit.
const MOST_DIVISIONS: usize = 24;

/// The keys that a pass is for.
struct Slice {
    partitions: Range<u32>,
    sieve: Sieve,
    divisions: usize,
}

/// How a pass's partitions are to be taken.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    /// The rows that all the passes bring, as far as the first could tell.
    pub all_rows: u64,
    /// Whether another pass can make up for partitions that are shed.
    pub may_shed: bool,
}

impl Scanner {
    /// Partitions the keys that `sieve` lets through, and calls `take` on each pass's partitions. It
    /// may shed more of them if its [`Round`] says so, and must take the others or return false.
    ///
    /// With a `published` router every partition keeps its number, however small the job.
    pub fn partition(
        &self,
        published: Option<Router>,
        sieve: Sieve,
        mut take: impl FnMut(&Partitions, Round) -> Result<bool>,
    ) -> Result<()> {
        let engine = &self.engine;
        let router = published.unwrap_or_else(|| Router::private(engine.shares.partitions));
        let may_shed = self.input.rereadable();
        let mut slices = vec![Slice { partitions: 0..router.partitions(), sieve, divisions: 0 }];
        let mut all_rows = None;
        while let Some(slice) = slices.pop() {
            let Range { start, end } = slice.partitions;
            let intake = Intake::new(engine, engine.partitions(router, start..end));
            let is_lost =
                |partitions: &Partitions| partitions.kept().is_empty() || !may_shed && partitions.has_shed();
            let feeders = self.pass(
                &slice.sieve,
                || intake.feeder(),
                |feeder, batch| {
                    feeder.add(batch)?;
                    Ok(if is_lost(&intake.partitions) { Flow::Abandon } else { Flow::Continue })
                },
            )?;
            let partitions = match feeders {
                Some(feeders) if published.is_some() => intake.flush(feeders)?,
                Some(feeders) => intake.finish(feeders)?,
                None => std::sync::Arc::clone(&intake.partitions),
            };
            if is_lost(&partitions) {
                slices.extend(self.divide(slice)?);
                continue;
            }
            let all_rows = *all_rows.get_or_insert_with(|| partitions.routed());
            if !take(&partitions, Round { all_rows, may_shed })? {
                return Ok(());
            }
            if partitions.has_shed() {
                slices.push(Slice { partitions: partitions.kept().end..end, ..slice });
            }
        }
        Ok(())
    }

    /// Smaller slices in place of one whose first partition did not fit, the last to be read first.
    fn divide(&self, slice: Slice) -> Result<Vec<Slice>> {
        let (space, read) = (&self.engine.space, self.engine.progress.snapshot().done);
        let Some(all) = self.input.stored_bytes() else {
            return Err(Error::Disk(format!(
                "after {} of input the temporary data takes more than {}, and a pipe cannot be read again; \
                 give more --disk or -m, another -T, or the input as files, which are read in several passes",
                Size(read),
                space.limit()
            )));
        };
        if slice.divisions == MOST_DIVISIONS {
            let enough = space.disk_for(2 * space.capacity());
            return Err(Error::Disk(format!(
                "the keys do not fit in {}; try --disk {enough}",
                space.limit()
            )));
        }
        let Range { start, end } = slice.partitions;
        let pieces = (all as f64 / read.max(1) as f64 * 1.2).ceil().clamp(2.0, 1024.0) as usize;
        let piece = |sieve| Slice { partitions: start..start + 1, sieve, divisions: slice.divisions + 1 };
        let pieces: Vec<_> = slice.sieve.divide(pieces).map(piece).collect();
        let others = (start + 1 < end).then_some(Slice { partitions: start + 1..end, ..slice });
        Ok(others.into_iter().chain(pieces).collect())
    }
}
