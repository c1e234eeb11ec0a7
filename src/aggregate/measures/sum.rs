//! Sums and means. A running sum has 192 bits, so whether the final one fits does not depend on the order.

use bytemuck::{Pod, Zeroable};

use super::fold::Fold;
use crate::block::{decimals, varint};
use crate::decimal::Decimal;
use crate::error::{Error, Result, excerpt};

/// A mean below this many units shows all 18 decimals in its six significant digits.
const TINY: u128 = 1_000_000;

/// The sum is `low + carry * 2^128`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Total {
    low: i128,
    carry: i64,
    values: u64,
}

impl Total {
    #[inline(always)]
    fn add(&mut self, low: i128, values: u64) {
        let wrapped;
        (self.low, wrapped) = self.low.overflowing_add(low);
        self.values = self.values.wrapping_add(values);
        if wrapped {
            crate::sys::rarely();
            self.carry = self.carry.wrapping_add(low.signum() as i64);
        }
    }

    fn add_times(&mut self, value: i128, times: u64) {
        // The value's two halves each give a product of 128 bits.
        let (high, low) = ((value >> 64) * i128::from(times), u128::from(value as u64) * u128::from(times));
        let middle = high + (low >> 64) as i128;
        let low = middle << 64 | i128::from(low as u64);
        self.carry = self.carry.wrapping_add((middle >> 64) as i64).wrapping_add(i64::from(low < 0));
        self.add(low, times);
    }

    /// Twice the number of values, plus one if there is a carry; then, unless there are none, the sum and the carry.
    #[inline(always)]
    fn write(&self, out: &mut [u8]) -> usize {
        let mut len = varint::write(out, self.values << 1 | u64::from(self.carry != 0));
        if self.values > 0 {
            len += decimals::write(&mut out[len..], Some(self.low));
        }
        if self.carry != 0 {
            out[len..][..size_of::<i64>()].copy_from_slice(&self.carry.to_le_bytes());
            len += size_of::<i64>();
        }
        len
    }

    #[inline(always)]
    fn merge(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let head = varint::take(bytes)?;
        if head > 1 {
            self.add(decimals::take(bytes)??, head >> 1);
        }
        if head & 1 != 0 {
            let carry = i64::from_le_bytes(bytes.split_off(..size_of::<i64>())?.try_into().ok()?);
            self.carry = self.carry.wrapping_add(carry);
        }
        Some(())
    }

    /// Whether the sum is negative, and its magnitude divided by the number of values, with the remainder.
    fn divide(&self) -> (bool, u128, u128) {
        let (high, low) = (self.carry.wrapping_sub(i64::from(self.low < 0)), self.low as u128);
        let (negative, values) = (high < 0, u128::from(self.values));
        let (high, low) = if negative {
            (!high as u64 + u64::from(low == 0), low.wrapping_neg())
        } else {
            (high as u64, low)
        };
        if high == 0 {
            return (negative, low / values, low % values);
        }
        let upper = u128::from(high) << 64 | low >> 64;
        let lower = (upper % values) << 64 | u128::from(low as u64);
        (negative, (upper / values) << 64 | (lower / values), lower % values)
    }
}

pub(super) struct Sum {
    field: String,
}

impl Sum {
    pub fn of(field: &str) -> Self {
        Sum { field: field.into() }
    }
}

impl Fold for Sum {
    type State = Total;

    #[inline(always)]
    fn add(total: &mut Total, value: i128) {
        total.add(value, 1);
    }

    fn add_times(total: &mut Total, value: i128, times: u64) {
        total.add_times(value, times);
    }

    #[inline(always)]
    fn write(total: &Total, out: &mut [u8]) -> usize {
        // A sum only needs to know whether there are values.
        Total { values: total.values.min(1), ..*total }.write(out)
    }

    #[inline(always)]
    fn merge(total: &mut Total, bytes: &mut &[u8]) -> Option<()> {
        total.merge(bytes)
    }

    #[inline(always)]
    fn evaluate(&self, total: &Total, _: Option<u8>) -> Result<Option<i128>> {
        if total.carry != 0 || total.low == i128::MIN {
            return Err(Error::SumOverflow(excerpt(self.field.as_bytes())));
        }
        Ok((total.values > 0).then_some(total.low))
    }
}

pub(super) struct Mean;

impl Fold for Mean {
    type State = Total;

    #[inline(always)]
    fn add(total: &mut Total, value: i128) {
        total.add(value, 1);
    }

    fn add_times(total: &mut Total, value: i128, times: u64) {
        total.add_times(value, times);
    }

    #[inline(always)]
    fn write(total: &Total, out: &mut [u8]) -> usize {
        total.write(out)
    }

    #[inline(always)]
    fn merge(total: &mut Total, bytes: &mut &[u8]) -> Option<()> {
        total.merge(bytes)
    }

    /// The mean is cut off at 18 decimals, so that rounding it to fewer gives what rounding the exact one
    /// would. It is rounded only where all 18 will be printed.
    fn evaluate(&self, total: &Total, round: Option<u8>) -> Result<Option<i128>> {
        if total.values == 0 {
            return Ok(None);
        }
        let (negative, quotient, remainder) = total.divide();
        let shows_all = round.map_or(quotient < TINY, |decimals| decimals >= Decimal::DECIMALS);
        let magnitude = (quotient + u128::from(shows_all && 2 * remainder >= total.values.into())) as i128;
        Ok(Some(if negative { magnitude.wrapping_neg() } else { magnitude }))
    }
}
