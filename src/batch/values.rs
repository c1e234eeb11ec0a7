//! The values that stand beside a batch's keys, for measures.

use super::{Batch, MAX_BATCH, Span};
use crate::decimal::Decimal;
use crate::error::Result;

/// A column of numbers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Decimals<'a> {
    /// Each is `digits / 10^scale`, with a scale of at most 18, or [`Decimals::NARROW_NONE`].
    Narrow { scale: u8, digits: &'a [i64] },
    /// Each has 18 decimals, or is [`Decimals::WIDE_NONE`].
    Wide(&'a [i128]),
}

impl Decimals<'_> {
    /// These stand for "no value".
    pub const NARROW_NONE: i64 = i64::MIN;
    pub const WIDE_NONE: i128 = i128::MIN;
}

/// One measure's value for each key of a batch. There may be more values than keys.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Values<'a> {
    Decimals(Decimals<'a>),
    /// Equal values have equal bytes. `bytes` goes on for [`KEY_PADDING`](super::KEY_PADDING) past each span,
    /// and [`Values::NO_TEXT`] stands for "no value".
    Texts {
        bytes: &'a [u8],
        spans: &'a [Span],
    },
}

static NO_TEXTS: [Span; MAX_BATCH] = [Values::NO_TEXT; MAX_BATCH];

impl Values<'_> {
    pub const NO_TEXT: Span = Span { start: u32::MAX, end: u32::MAX };
    /// No value, for each key of any batch.
    pub const NONE: Values<'static> = Values::Texts { bytes: &[], spans: &NO_TEXTS };

    /// The number in `row`, if there is one, in units of 10^-18.
    #[inline(always)]
    pub fn units(self, row: usize) -> Option<i128> {
        match self {
            Values::Decimals(Decimals::Narrow { scale, digits }) => (digits[row] != Decimals::NARROW_NONE)
                .then(|| Decimal::from_scaled(digits[row], scale).units()),
            Values::Decimals(Decimals::Wide(units)) => {
                Some(units[row]).filter(|&units| units != Decimals::WIDE_NONE)
            }
            Values::Texts { .. } => None,
        }
    }
}

/// Whatever takes keys and, for each of the job's measures in order, their values.
pub(crate) type ValueSink<'s> = dyn FnMut(Batch<'_>, &[Values<'_>]) -> Result<()> + 's;
