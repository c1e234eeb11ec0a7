//! Texts as rows, one after another.
//!
//! A row is a varint of twice the key's length, plus one if a count follows; the count as a varint,
//! unless it is 1; and the key.

use super::varint;
use crate::key::{KEY_PADDING, Span};

/// The most that a row takes beside its key.
pub(crate) const ROW_OVERHEAD: usize = 5 + varint::LONGEST;

/// Writes what comes before a key of `len` bytes, and returns the bytes that it took.
#[inline(always)]
pub(super) fn write_prefix(out: &mut [u8], len: usize, count: u64) -> usize {
    let taken = varint::write(out, (len as u64) << 1 | u64::from(count != 1));
    if count == 1 { taken } else { taken + varint::write(&mut out[taken..], count) }
}

/// Writes a row at the start of `out`, and returns the bytes that it took. Up to [`KEY_PADDING`]
/// bytes after the row may be overwritten, and must be there.
#[inline(always)]
pub(crate) fn write_row(out: &mut [u8], bytes: &[u8], key: Span, count: u64) -> usize {
    let at = write_prefix(out, key.len(), count);
    if key.len() <= KEY_PADDING {
        // A copy of fixed length is two vector moves; one of any length is a call and its branches.
        out[at..][..KEY_PADDING].copy_from_slice(&bytes[key.start as usize..][..KEY_PADDING]);
    } else {
        out[at..][..key.len()].copy_from_slice(key.of(bytes));
    }
    at + key.len()
}

/// Takes a row off the start of `rest`, which ends at byte `end` of the payload.
#[inline(always)]
pub(super) fn take_row(rest: &mut &[u8], end: usize) -> Option<(Span, u64)> {
    let prefix = varint::take(rest)?;
    let count = if prefix & 1 == 0 { 1 } else { varint::take(rest)? };
    let start = end - rest.len();
    rest.split_off(..usize::try_from(prefix >> 1).ok()?)?;
    Some((Span { start: start as u32, end: (end - rest.len()) as u32 }, count))
}
