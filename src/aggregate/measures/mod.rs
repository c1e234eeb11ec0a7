//! Measures: what is worked out for each key besides its count.
//!
//! An [`Accumulator`] is the one seam. It holds one measure's state for each group of a table, updates
//! those a batch at a time, writes and merges them, and evaluates them. A measure whose state has a fixed
//! size only implements [`Fold`](fold::Fold), in a file of its own, and gets an arm in [`Measures::accumulators`].

mod distinct;
mod extreme;
mod fold;
mod grouped;
mod percentile;
mod presence;
mod projection;
mod selection;
mod sum;

pub(crate) use distinct::Pairs;
use fold::Folded;
pub(super) use grouped::{Grouped, by_group};
pub(crate) use presence::Side;
pub(crate) use projection::Projection;

use crate::batch::values::Values;
use crate::batch::{OpenTexts, Span};
use crate::block::{decimals, varint};
use crate::error::Result;
use crate::options::{Measure, Statistic};

/// The states of one measure, or of several that share them, by group number.
///
/// Group 0 takes the rows that are left out, and is never read.
pub(super) trait Accumulator: Send {
    /// Whether it would take an [`update`](Self::update) of `rows` rows, while the table has so many `groups`.
    fn has_room(&self, _rows: usize, _groups: usize) -> bool {
        true
    }

    /// Adds each row's value to the state of its group, as many `times` as given or else once.
    fn update(&mut self, groups: &[u32], values: &[Values], times: Option<&[u64]>);

    /// Takes a written state off the start of each of `states`, and merges it into that of the row's group.
    fn merge(&mut self, groups: &[u32], bytes: &[u8], states: &mut [Span]) -> Result<(), Unmerged>;

    /// Comes before the states of `groups` groups are written or evaluated.
    fn settle(&mut self, _groups: usize) {}

    /// If its states are lists, the room that a `part` needs, and whether there is a later one.
    fn list_room(&self, _part: Part) -> (usize, bool) {
        (0, false)
    }

    /// Appends one of `parts` to each row of `out`.
    fn write(&self, parts: &[Part], out: OpenTexts);

    /// Appends to each row of `out` the state that one of these `rows` of a batch would make by itself.
    fn write_alone(&self, rows: &[u16], values: &[Values], times: Option<&[u64]>, out: OpenTexts);

    /// Sets its measures' `results` for each group from the `first` on, in units of 10^-18. They will be printed
    /// with `round` decimals.
    fn evaluate(&mut self, first: usize, round: Option<u8>, results: Results) -> Result<()>;

    /// The group that takes nearly all of its memory, if one does.
    fn dominant_group(&self) -> Option<usize> {
        None
    }

    /// Ends a pass over the rows of a key that is too large to hold, and returns whether it needs another.
    fn end_pass(&mut self) -> bool {
        false
    }

    /// Empties the states of `groups` groups.
    fn clear(&mut self, groups: usize);
}

/// A group's state, or where that is too long for one row, a part of it.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub group: u32,
    /// From 0.
    pub number: u32,
}

/// For each of some groups, a result for each measure.
pub(super) type Results<'a> = std::slice::ChunksExactMut<'a, Option<i128>>;

/// The room that an accumulator needs to write a state, beside any [`list_room`](Accumulator::list_room).
pub(super) const STATE_ROOM: usize = 2 * varint::LONGEST + decimals::LONGEST;

/// Why states were not merged.
pub(super) enum Unmerged {
    NoRoom,
    Malformed,
}

/// How much a table's accumulators may hold.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub groups: usize,
    /// The memory for the values of all percentiles.
    pub for_values: usize,
    /// Whether there is just one key, whose rows can be read again.
    pub in_passes: bool,
}

/// The measures of a job.
#[derive(Debug)]
pub(crate) struct Measures {
    all: Vec<Measure>,
    /// Whether the last stands for a [`Presence`](presence::Presence).
    has_presence: bool,
}

impl Measures {
    /// `None` if there are none.
    pub fn new(measures: &[Measure]) -> Option<Self> {
        (!measures.is_empty()).then(|| Measures { all: measures.to_vec(), has_presence: false })
    }

    /// These, and then one whose values are [`Side`]s.
    pub fn with_presence(measures: &[Measure]) -> Self {
        Measures { all: [measures, &[Measure::new(Statistic::Max, "side")]].concat(), has_presence: true }
    }

    pub fn has_presence(&self) -> bool {
        self.has_presence
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Whether any needs the distinct values of each key, which are counted as [`Pairs`].
    pub fn has_distinct(&self) -> bool {
        self.all.iter().any(|measure| measure.statistic == Statistic::Distinct)
    }

    /// Whether any keeps each value, so that merging rows saves no room.
    pub fn keeps_values(&self) -> bool {
        self.percentile_fields().next().is_some()
    }

    /// What the accumulators take at the least, beside their groups.
    pub fn least_memory(&self) -> usize {
        self.percentile_fields().count() * percentile::LEAST_MEMORY
    }

    /// For each field with percentiles, their indices among the measures and their ranks in millionths.
    fn percentile_fields(&self) -> impl Iterator<Item = Vec<(usize, u32)>> {
        let rank = |(index, measure): (usize, &Measure)| match measure.statistic {
            Statistic::Median => Some((index, percentile::WHOLE / 2)),
            Statistic::Percentile { millionths } => Some((index, millionths)),
            _ => None,
        };
        let all: Vec<_> = self.all.iter().enumerate().filter_map(rank).collect();
        (0..self.all.len()).filter_map(move |first| {
            let of_field = all.iter().filter(|&&(index, _)| self.all[index].field == self.all[first].field);
            Some(of_field.copied().collect::<Vec<_>>())
                .filter(|ranks| ranks.first().is_some_and(|rank| rank.0 == first))
        })
    }

    /// What all the accumulators take for each group, at the most.
    pub(super) fn group_memory(&self) -> usize {
        self.all.len() * fold::LARGEST_STATE
    }

    /// Their states are written in this order, which stores rely on.
    pub(super) fn accumulators(&self, room: Room) -> Result<Vec<Box<dyn Accumulator>>> {
        let mut all = Vec::new();
        for (index, measure) in self.all.iter().enumerate() {
            let groups = room.groups;
            all.push(match measure.statistic {
                _ if self.has_presence && index + 1 == self.len() => {
                    Folded::boxed(presence::Presence, index, groups)
                }
                Statistic::Sum => Folded::boxed(sum::Sum::of(&measure.field), index, groups),
                Statistic::Mean => Folded::boxed(sum::Mean, index, groups),
                Statistic::Min => Folded::boxed(extreme::Extreme::<true>, index, groups),
                Statistic::Max => Folded::boxed(extreme::Extreme::<false>, index, groups),
                Statistic::Distinct => Folded::boxed(distinct::Distinct, index, groups),
                Statistic::Median | Statistic::Percentile { .. } => continue,
            }?);
        }
        let fields = self.percentile_fields().count();
        for ranks in self.percentile_fields() {
            all.push(match room.in_passes {
                true => Box::new(selection::Selection::new(ranks, room.for_values / fields)),
                false => Box::new(percentile::Percentiles::new(
                    ranks,
                    fields,
                    room.groups,
                    room.for_values / fields,
                )?),
            });
        }
        Ok(all)
    }
}
