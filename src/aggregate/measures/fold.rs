//! Measures whose state has a fixed size.

use bytemuck::{Pod, Zeroable};

use super::{Accumulator, Grouped, Part, Results, Unmerged, by_group};
use crate::batch::values::Values;
use crate::batch::{OpenTexts, Span};
use crate::error::Result;
use crate::sys::Buffer;

/// No [`Fold::State`] is larger.
pub(super) const LARGEST_STATE: usize = 32;

/// How one key's values combine. The result must not depend on their order. Numbers are units of 10^-18.
pub(super) trait Fold: Send + 'static {
    /// All zeros is the state of no values.
    type State: Pod + Send;

    fn add(state: &mut Self::State, value: i128);

    /// Adds a value that stands for `times` records, which may be none.
    fn add_times(state: &mut Self::State, value: i128, times: u64);

    /// Writes a state within [`STATE_ROOM`](super::STATE_ROOM), and returns its length. Stores hold these bytes, so
    /// they must keep their meaning.
    fn write(state: &Self::State, out: &mut [u8]) -> usize;

    /// Takes a written state off the start of `bytes`, and merges it into `state`.
    fn merge(state: &mut Self::State, bytes: &mut &[u8]) -> Option<()>;

    /// The result, which will be printed with `round` decimals if that is given.
    fn evaluate(&self, state: &Self::State, round: Option<u8>) -> Result<Option<i128>>;
}

/// A [`Fold`] for each group.
pub(super) struct Folded<F: Fold> {
    fold: F,
    /// Which of the job's measures it is.
    index: usize,
    states: Buffer<F::State>,
}

impl<F: Fold> Folded<F> {
    pub fn boxed(fold: F, index: usize, groups: usize) -> Result<Box<dyn Accumulator>> {
        const { assert!(size_of::<F::State>() <= LARGEST_STATE) };
        Ok(Box::new(Folded { fold, index, states: by_group(groups)? }))
    }
}

impl<F: Fold> Accumulator for Folded<F> {
    fn update(&mut self, groups: &[u32], values: &[Values], times: Option<&[u64]>) {
        let (states, values) = (&mut *self.states, values[self.index]);
        let rows = Grouped::new(groups).loading(states);
        match times {
            None => rows.each_number(values, |_, group, value| F::add(&mut states[group], value)),
            Some(times) => rows
                .each_number(values, |row, group, value| F::add_times(&mut states[group], value, times[row])),
        }
    }

    fn merge(&mut self, groups: &[u32], bytes: &[u8], written: &mut [Span]) -> Result<(), Unmerged> {
        let states = &mut *self.states;
        Grouped::new(groups).loading(states).each_state(bytes, written, |group, rest| {
            F::merge(&mut states[group], rest).ok_or(Unmerged::Malformed)
        })
    }

    fn write(&self, parts: &[Part], out: OpenTexts) {
        let states = &*self.states;
        out.append(parts, |part, room| {
            F::write(&if part.number == 0 { states[part.group as usize] } else { F::State::zeroed() }, room)
        });
    }

    fn write_alone(&self, rows: &[u16], values: &[Values], times: Option<&[u64]>, out: OpenTexts) {
        let values = values[self.index];
        out.append(rows, |&row, room| {
            let mut state = F::State::zeroed();
            match (values.units(row.into()), times.map_or(1, |times| times[usize::from(row)])) {
                (None, _) => {}
                (Some(value), 1) => F::add(&mut state, value),
                (Some(value), times) => F::add_times(&mut state, value, times),
            }
            F::write(&state, room)
        });
    }

    fn evaluate(&mut self, first: usize, round: Option<u8>, results: Results) -> Result<()> {
        for (results, state) in results.zip(&self.states[first..]) {
            results[self.index] = self.fold.evaluate(state, round)?;
        }
        Ok(())
    }

    fn clear(&mut self, groups: usize) {
        self.states[..groups].fill(F::State::zeroed());
    }
}
