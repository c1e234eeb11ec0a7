//! A store's states, rewritten for a job that has other measures.

use super::{Accumulator, Measures, Part, Room, STATE_ROOM};
use crate::batch::{OpenTexts, Span};
use crate::error::{Error, Result};
use crate::options::Statistic;

/// The first group that can be written.
const GROUP: usize = 1;

/// Picks the states of some stored measures, and fills in an empty one for each other measure of the job.
pub(crate) struct Projection {
    /// Merging into these is what finds the end of each stored state. Their results are never read.
    stored: Vec<Box<dyn Accumulator>>,
    found: Vec<Span>,
    pieces: Vec<Piece>,
}

enum Piece {
    Stored(usize),
    Empty(Vec<u8>),
}

impl Projection {
    /// `sources` says for each of the job's `measures` which of the `stored` ones it is, if any.
    pub fn new(stored: &Measures, measures: &Measures, sources: &[Option<usize>]) -> Result<Self> {
        let room = Room { groups: GROUP + 1, for_values: measures.least_memory(), in_passes: false };
        // No store has percentiles, whose accumulators come last.
        let is_folded = |index: &usize| {
            !matches!(measures.all[*index].statistic, Statistic::Median | Statistic::Percentile { .. })
        };
        let mut sources = (0..measures.len()).filter(is_folded).map(|index| *sources.get(index)?);
        let piece = |mut accumulator: Box<dyn Accumulator>| {
            sources.next().flatten().map(Piece::Stored).unwrap_or_else(|| {
                let (mut bytes, mut spans) = ([0; STATE_ROOM], [Span::default()]);
                accumulator.settle(GROUP + 1);
                let part = Part { group: GROUP as u32, number: 0 };
                accumulator.write(&[part], OpenTexts { bytes: &mut bytes, spans: &mut spans });
                Piece::Empty(spans[0].of(&bytes).into())
            })
        };
        let pieces = measures.accumulators(room)?.into_iter().map(piece).collect();
        Ok(Projection { stored: stored.accumulators(room)?, found: Vec::new(), pieces })
    }

    /// Writes the job's state for the stored one at `state`, and returns its length.
    pub fn write(&mut self, bytes: &[u8], state: Span, out: &mut [u8]) -> Result<usize> {
        let mut rest = [state];
        self.found.clear();
        for accumulator in &mut self.stored {
            let start = rest[0].start;
            accumulator.merge(&[0], bytes, &mut rest).map_err(|_| Error::Damaged {
                file: "a store".into(),
                cause: "a row does not hold the states of its measures".into(),
            })?;
            self.found.push(Span { start, end: rest[0].start });
        }
        Ok(self.pieces.iter().fold(0, |len, piece| {
            let piece = match piece {
                Piece::Stored(index) => self.found[*index].of(bytes),
                Piece::Empty(state) => state,
            };
            out[len..][..piece.len()].copy_from_slice(piece);
            len + piece.len()
        }))
    }
}
