//! Exact decimal numbers: 18 digits after the point, and 20 before it.
//!
//! Whatever is rounded, in reading, dividing or printing, has its halves rounded away from zero.

pub(crate) mod digits;
mod parse;
#[cfg(test)]
mod tests;

use std::fmt;

pub use self::parse::ParseDecimalError;
pub(crate) use self::parse::{Scaled, split_digits, split_sign};

/// The powers of ten from 1 to 10¹⁸.
pub(crate) const POWERS: [i64; Decimal::DECIMALS as usize + 1] = {
    let mut powers = [1; _];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// The units in 1.
const ONE: u128 = POWERS[Decimal::DECIMALS as usize] as u128;

/// An exact decimal number, such as a sum, with 18 decimals and a magnitude of up to 1.7 × 10²⁰.
///
/// It prints without an exponent or trailing zeros, unless the format has a precision.
///
/// ```
/// use hashtally::Decimal;
///
/// let (a, b): (Decimal, Decimal) = ("0.1".parse()?, "2e-1".parse()?);
/// let sum = a.checked_add(b).unwrap();
/// assert_eq!(format!("{sum} {sum:.2}"), "0.3 0.30");
/// # Ok::<(), hashtally::ParseDecimalError>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal(i128);

impl Decimal {
    /// The digits that are kept after the point.
    pub const DECIMALS: u8 = 18;

    /// The number that is `units` times 10⁻¹⁸.
    pub const fn from_units(units: i128) -> Self {
        Decimal(units)
    }

    /// This number times 10¹⁸.
    pub const fn units(self) -> i128 {
        self.0
    }

    /// `digits` with `scale` of them after the point. It panics if `scale` is over 18.
    #[inline]
    pub const fn from_scaled(digits: i64, scale: u8) -> Self {
        Decimal(digits as i128 * POWERS[(Self::DECIMALS - scale) as usize] as i128)
    }

    /// The sum, unless it is out of range.
    pub fn checked_add(self, other: Decimal) -> Option<Decimal> {
        self.0.checked_add(other.0).map(Decimal)
    }

    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        self.to_string().parse().expect("a decimal prints as a float does")
    }

    /// This number with at most `decimals` decimals. One that would round out of range is rounded down.
    pub fn round(self, decimals: u8) -> Decimal {
        self.divide(1, decimals)
    }

    /// This number over `count`, rounded once to at most `decimals` decimals. It panics if `count` is 0.
    pub fn divide(self, count: u64, decimals: u8) -> Decimal {
        let step = step(decimals);
        let units = divide_rounding(self.0.unsigned_abs(), u128::from(count) * step) * step;
        let units = i128::try_from(units).unwrap_or_else(|_| (units - step) as i128);
        Decimal(if self.0 < 0 { -units } else { units })
    }

    /// The mean of `count` values with this sum, to 6 decimals, or to 6 significant digits if that is more.
    pub fn mean(self, count: u64) -> Decimal {
        const DIGITS: u8 = 6;
        let tenth = u128::from(count) * (ONE / 10);
        let zeros = match self.0.unsigned_abs() {
            sum if sum >= tenth => 0,
            sum => {
                let digits = (sum / u128::from(count)).checked_ilog10().map_or(0, |log| log as u8 + 1);
                Self::DECIMALS - digits
            }
        };
        self.divide(count, DIGITS + zeros)
    }

    /// This number in millionths, if it has at most six decimals and those take at most 60 bits, as most do.
    #[inline(always)]
    pub(crate) fn millionths(self) -> Option<i64> {
        // If the product is small, it is the exact quotient by 10^12.
        let quotient = (self.0 >> 12).wrapping_mul(INVERSE_OF_FIVES);
        (self.0 & 0xFFF == 0 && quotient.unsigned_abs() < 1 << 60).then_some(quotient as i64)
    }

    /// This number without its decimals.
    #[inline(always)]
    pub(crate) fn whole(self) -> i128 {
        self.millionths().map_or_else(|| self.0 / ONE as i128, |millionths| (millionths / 1_000_000).into())
    }

    /// Appends this number, without trailing zeros.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        const MILLION: u64 = 1_000_000;
        if let Some(size) = self.millionths().map(i64::unsigned_abs)
            && size < digits::NINE_DIGITS * MILLION
        {
            out.extend((self.0 < 0).then_some(b'-'));
            for (text, len) in [digits::whole(size / MILLION), digits::fraction(size % MILLION)] {
                let end = out.len() + len;
                out.extend_from_slice(&text);
                out.truncate(end);
            }
            return;
        }
        let fraction = write_whole(self.0 < 0, self.0.unsigned_abs(), out);
        if fraction != 0 {
            write_fraction(fraction, out);
            out.truncate(out.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1));
        }
    }

    /// Appends this number with exactly `decimals` decimals.
    pub(crate) fn write_fixed(self, decimals: u8, out: &mut Vec<u8>) {
        let units = divide_rounding(self.0.unsigned_abs(), step(decimals)) * step(decimals);
        let fraction = write_whole(self.0 < 0 && units != 0, units, out);
        if decimals > 0 {
            let end = out.len() + 1 + usize::from(decimals);
            write_fraction(fraction, out);
            out.resize(end, b'0');
        }
    }
}

/// Multiplying by this, modulo 2^128, divides a multiple of 5^12 by that. It is far quicker than a division.
const INVERSE_OF_FIVES: i128 = {
    let fives = 5i128.pow(12);
    // Each of Newton's steps doubles the bits that are right.
    let (mut inverse, mut step) = (fives, 0);
    while step < 6 {
        inverse = inverse.wrapping_mul(2i128.wrapping_sub(fives.wrapping_mul(inverse)));
        step += 1;
    }
    inverse
};

/// The units in the last of `decimals` decimals.
fn step(decimals: u8) -> u128 {
    POWERS[usize::from(Decimal::DECIMALS.saturating_sub(decimals))] as u128
}

fn divide_rounding(dividend: u128, divisor: u128) -> u128 {
    (dividend + divisor / 2) / divisor
}

/// Appends the sign and the digits before the point, and returns the units that are left.
fn write_whole(is_negative: bool, units: u128, out: &mut Vec<u8>) -> u64 {
    let (whole, mut digits) = (units / ONE, itoa::Buffer::new());
    if is_negative {
        out.push(b'-');
    }
    out.extend_from_slice(match u64::try_from(whole) {
        Ok(whole) => digits.format(whole).as_bytes(),
        Err(_) => digits.format(whole).as_bytes(),
    });
    (units - whole * ONE) as u64
}

/// Appends the point and all 18 decimals.
fn write_fraction(units: u64, out: &mut Vec<u8>) {
    // A leading 1 keeps the zeros after it, and then gives its place to the point.
    let point = out.len();
    out.extend_from_slice(itoa::Buffer::new().format(ONE as u64 + units).as_bytes());
    out[point] = b'.';
}

impl From<i64> for Decimal {
    fn from(whole: i64) -> Self {
        Decimal::from_scaled(whole, 0)
    }
}

impl From<u64> for Decimal {
    fn from(whole: u64) -> Self {
        Decimal(i128::from(whole) * ONE as i128)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = Vec::new();
        match f.precision() {
            Some(decimals) => self.write_fixed(u8::try_from(decimals).unwrap_or(u8::MAX), &mut bytes),
            None => self.write(&mut bytes),
        }
        let text = String::from_utf8_lossy(&bytes);
        f.pad_integral(!text.starts_with('-'), "", text.trim_start_matches('-'))
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
