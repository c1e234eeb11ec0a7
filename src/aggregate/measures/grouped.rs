//! The loops over a batch's rows, each with the number of its group.

use bytemuck::Pod;

use super::Unmerged;
use crate::batch::Span;
use crate::batch::values::{Decimals, Values};
use crate::decimal::POWERS;
use crate::error::Result;
use crate::sys::Buffer;
use crate::sys::simd::prefetch;

/// The states of this many groups stay in the cache.
const CACHED_GROUPS: usize = 1 << 12;
/// A state is prefetched this many rows ahead. The processor would drop most prefetches of a whole batch at once.
const AHEAD: usize = 96;

/// An array for so many groups or values. Only a large table comes to use huge pages.
pub(crate) fn by_group<T: Pod>(groups: usize) -> Result<Buffer<T>> {
    let items = Buffer::zeroed(groups)?;
    items.prefer_huge_pages(CACHED_GROUPS);
    Ok(items)
}

/// The group of each row of a batch.
pub(crate) struct Grouped<'a, T> {
    groups: &'a [u32],
    /// The array by group to prefetch from, if any.
    items: Option<*const T>,
}

impl<'a> Grouped<'a, ()> {
    pub fn new(groups: &'a [u32]) -> Self {
        Grouped { groups, items: None }
    }

    /// Has the loop prefetch each group's item, if those look like having left the cache.
    pub fn loading<T>(self, items: &[T]) -> Grouped<'a, T> {
        let are_far = self.groups.iter().take(8).any(|&group| group as usize > CACHED_GROUPS);
        Grouped { groups: self.groups, items: are_far.then_some(items.as_ptr()) }
    }
}

impl<T> Grouped<'_, T> {
    /// Calls `visit` with each group and the next of `rows`.
    #[inline(always)]
    pub fn each<R>(self, mut rows: impl Iterator<Item = R>, mut visit: impl FnMut(usize, R)) {
        let mut groups = self.groups;
        if let Some(items) = self.items {
            let load = |&group: &u32| prefetch(items.wrapping_add(group as usize));
            let (first, later) = groups.split_at(groups.len().min(AHEAD));
            first.iter().for_each(load);
            for ((&group, later), row) in groups.iter().zip(later).zip(&mut rows) {
                load(later);
                visit(group as usize, row);
            }
            groups = &groups[later.len()..];
        }
        groups.iter().zip(rows).for_each(|(&group, row)| visit(group as usize, row));
    }

    /// Calls `visit` with the row, the group and the units of 10^-18 of each number among `values`.
    #[inline(always)]
    pub(super) fn each_number(self, values: Values, mut visit: impl FnMut(usize, usize, i128)) {
        match values {
            Values::Decimals(Decimals::Narrow { scale, digits }) => {
                let unit = i128::from(POWERS[POWERS.len() - 1 - usize::from(scale)]);
                self.each(
                    digits.iter().enumerate(),
                    #[inline(always)]
                    |group, (row, &digits)| {
                        if digits != Decimals::NARROW_NONE {
                            visit(row, group, i128::from(digits) * unit);
                        }
                    },
                )
            }
            Values::Decimals(Decimals::Wide(units)) => {
                self.each(units.iter().enumerate(), |group, (row, &units)| {
                    if units != Decimals::WIDE_NONE {
                        visit(row, group, units);
                    }
                })
            }
            Values::Texts { .. } => {}
        }
    }

    /// Calls `take` with the group of each of `states` and its bytes, of which it takes some off the start.
    #[inline(always)]
    pub(super) fn each_state(
        self,
        bytes: &[u8],
        states: &mut [Span],
        mut take: impl FnMut(usize, &mut &[u8]) -> Result<(), Unmerged>,
    ) -> Result<(), Unmerged> {
        for (row, (&group, state)) in self.groups.iter().zip(states).enumerate() {
            if let (Some(items), Some(&later)) = (self.items, self.groups.get(row + AHEAD)) {
                prefetch(items.wrapping_add(later as usize));
            }
            // With what follows the state, its numbers can be read as whole words.
            let mut rest = &bytes[state.start as usize..];
            take(group as usize, &mut rest)?;
            state.start = (bytes.len() - rest.len()) as u32;
            if state.start > state.end {
                return Err(Unmerged::Malformed);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_comes_once_with_its_group_whether_or_not_it_is_prefetched() {
        for len in [0, 1, AHEAD - 1, AHEAD, AHEAD + 1, 3 * AHEAD] {
            for first in [1, 2 * CACHED_GROUPS] {
                let (groups, mut seen): (Vec<_>, _) = ((first as u32..).take(len).collect(), Vec::new());
                Grouped::new(&groups).loading(&[0u8]).each(0.., |group, row| seen.push((group, row)));
                assert!(seen.into_iter().eq((first..).zip(0..len)), "{len} rows from group {first}");
            }
        }
    }
}
