//! Decimals in as few bytes as their digits need.
//!
//! One is a varint whose two lowest bits give its form, and whose other bits are its digits in zigzag form:
//!
//! | Form | The digits are |
//! |--:|---|
//! | 0, 1, 2 | the number times 1, 100 or 1,000,000 |
//! | 3 | 0 for no value; or 1 and then the number times 10^18, in 16 little-endian bytes |

use super::varint;
use crate::decimal::Decimal;

/// The units of 10^-18 in a digit of each short form.
const UNITS: [i64; 3] = [10i64.pow(18), 10i64.pow(16), 10i64.pow(12)];
const NONE: u64 = 3;
const WIDE: u64 = 1 << 2 | 3;

/// The most bytes that one takes.
pub(crate) const LONGEST: usize = 1 + size_of::<i128>();

/// Writes a number of units of 10^-18, or no value, at the start of `out`, and returns the bytes that it took.
/// It may overwrite all [`LONGEST`].
#[inline(always)]
pub(crate) fn write(out: &mut [u8], units: Option<i128>) -> usize {
    let Some(units) = units else { return varint::write(out, NONE) };
    let Some(millionths) = Decimal::from_units(units).millionths() else {
        out[0] = WIDE as u8;
        out[1..LONGEST].copy_from_slice(&units.to_le_bytes());
        return LONGEST;
    };
    let (digits, form) = match millionths {
        millionths if millionths % 10_000 != 0 => (millionths, 2),
        millionths if millionths % 1_000_000 != 0 => (millionths / 10_000, 1),
        millionths => (millionths / 1_000_000, 0),
    };
    varint::write_any(out, ((digits << 1 ^ digits >> 63) as u64) << 2 | form)
}

/// Takes what [`write`] wrote off the start of `bytes`. The outer `None` is for bytes that it cannot have written.
#[inline(always)]
pub(crate) fn take(bytes: &mut &[u8]) -> Option<Option<i128>> {
    let head = varint::take_any(bytes)?;
    let Some(&units) = UNITS.get(head as usize & 3) else {
        return match head {
            NONE => Some(None),
            WIDE => Some(Some(i128::from_le_bytes(bytes.split_off(..size_of::<i128>())?.try_into().ok()?))),
            _ => None,
        };
    };
    let digits = (head >> 3) as i64 ^ -(head as i64 >> 2 & 1);
    Some(Some(i128::from(digits) * i128::from(units)))
}

#[test]
fn numbers_read_back_and_ordinary_ones_are_short() {
    let digits = [0, 1, 7, 99, 12_345, (1 << 60) - 1, 1 << 60, i128::from(i64::MAX)];
    let scaled = digits.into_iter().flat_map(|digits| (0..=18).map(move |zeros| digits * 10i128.pow(zeros)));
    let all = scaled.flat_map(|units| [units, -units]).chain([i128::MIN, i128::MAX]).map(Some).chain([None]);
    let written = |units| {
        let mut bytes = [0; LONGEST];
        let len = write(&mut bytes, units);
        bytes[..len].to_vec()
    };
    for units in all {
        let bytes = written(units);
        let mut rest = &bytes[..];
        assert_eq!((take(&mut rest), rest.len()), (Some(units), 0));
    }
    let lens = [7 * 10i128.pow(18), -1999 * 10i128.pow(16), 1].map(|units| written(Some(units)).len());
    assert_eq!(lens, [1, 2, 17]);
}
