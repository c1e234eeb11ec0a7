//! Where a key has been met, for a count that is joined with lists. It is a measure that no report shows.

use super::fold::Fold;
use crate::batch::MAX_BATCH;
use crate::batch::values::{Decimals, Values};
use crate::block::decimals;
use crate::decimal::Decimal;
use crate::error::Result;

/// A place that keys come from, as a bit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Input = 1,
    OnlyKeys = 2,
    StopWords = 4,
}

impl Side {
    /// The values of the measure for any batch of keys from here.
    pub fn values(self) -> Values<'static> {
        static BITS: [[i64; MAX_BATCH]; 3] = [[1; _], [2; _], [4; _]];
        let digits = &BITS[(self as u8).ilog2() as usize];
        Values::Decimals(Decimals::Narrow { scale: Decimal::DECIMALS, digits })
    }

    /// Whether a key came from here, given the last byte of its results.
    pub fn is_among(self, result: u8) -> bool {
        let sides = decimals::take(&mut &[result][..]).flatten().expect("the sides take one byte");
        Decimal::from_units(sides).whole() as u8 & self as u8 != 0
    }
}

/// The state is a bit for each [`Side`].
pub(super) struct Presence;

impl Fold for Presence {
    type State = u8;

    #[inline(always)]
    fn add(sides: &mut u8, side: i128) {
        *sides |= side as u8;
    }

    /// A key that counts 0 is there all the same.
    fn add_times(sides: &mut u8, side: i128, _: u64) {
        Self::add(sides, side);
    }

    fn write(sides: &u8, out: &mut [u8]) -> usize {
        out[0] = *sides;
        1
    }

    fn merge(sides: &mut u8, bytes: &mut &[u8]) -> Option<()> {
        bytes.split_off_first().map(|more| *sides |= more)
    }

    fn evaluate(&self, sides: &u8, _: Option<u8>) -> Result<Option<i128>> {
        Ok(Some(Decimal::from(u64::from(*sides)).units()))
    }
}
