//! The least or the greatest value.

use super::fold::Fold;
use crate::block::decimals;
use crate::error::Result;

/// The state is the greatest [`Self::code`] so far.
pub(super) struct Extreme<const LEAST: bool>;

impl<const LEAST: bool> Extreme<LEAST> {
    /// A code that is higher for a value that is more extreme, and is never 0.
    #[inline(always)]
    fn code(value: i128) -> u128 {
        (if LEAST { value.wrapping_neg() } else { value } ^ i128::MIN) as u128
    }

    fn value(code: u128) -> Option<i128> {
        let value = code as i128 ^ i128::MIN;
        (code != 0).then(|| if LEAST { -value } else { value })
    }
}

impl<const LEAST: bool> Fold for Extreme<LEAST> {
    type State = u128;

    #[inline(always)]
    fn add(state: &mut u128, value: i128) {
        if Self::code(value) > *state {
            *state = Self::code(value);
        }
    }

    fn add_times(state: &mut u128, value: i128, times: u64) {
        if times > 0 {
            Self::add(state, value);
        }
    }

    #[inline(always)]
    fn write(state: &u128, out: &mut [u8]) -> usize {
        decimals::write(out, Self::value(*state))
    }

    #[inline(always)]
    fn merge(state: &mut u128, bytes: &mut &[u8]) -> Option<()> {
        decimals::take(bytes)?.inspect(|&value| Self::add(state, value));
        Some(())
    }

    fn evaluate(&self, state: &u128, _: Option<u8>) -> Result<Option<i128>> {
        Ok(Self::value(*state))
    }
}
