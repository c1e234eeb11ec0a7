//! Texts as rows, one after another.
//!
//! A row is a varint of twice the key's length, plus one if a count follows; the count as a varint,
//! unless it is 1; and the key.
//!
//! A *prefixed* row is a varint of how many bytes its key shares with the start of the key before,
//! and then a row of the rest of the key.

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
    key.copy_padded(bytes, &mut out[at..]);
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

/// Writes a prefixed row as [`write_row`] does a plain one. `before` is the previous key.
#[inline(always)]
pub(super) fn write_prefixed_row(
    out: &mut [u8],
    bytes: &[u8],
    (before, key): (Span, Span),
    count: u64,
) -> usize {
    let word = |span: Span, at: usize| {
        u64::from_le_bytes(*bytes[span.start as usize + at..].first_chunk().expect("padding"))
    };
    let (most, mut shared) = (before.len().min(key.len()), 0);
    while shared < most {
        let equal = (word(before, shared) ^ word(key, shared)).trailing_zeros() as usize / 8;
        shared += equal;
        if equal < 8 {
            break;
        }
    }
    let shared = shared.min(most);
    let at = varint::write(out, shared as u64);
    at + write_row(&mut out[at..], bytes, Span { start: key.start + shared as u32, ..key }, count)
}

/// Takes a prefixed row off `rest`, which ends at byte `end` of `payload`, and puts its whole key in
/// `keys` just after the key `before`. Both end in padding.
#[inline(always)]
pub(super) fn take_prefixed_row(
    rest: &mut &[u8],
    (payload, end): (&[u8], usize),
    keys: &mut [u8],
    before: Span,
) -> Option<(Span, u64)> {
    let shared = varint::take(rest).filter(|&shared| shared <= before.len() as u64)? as usize;
    let (own, count) = take_row(rest, end)?;
    let (start, len) = (before.end as usize, shared + own.len());
    if start + len + 2 * KEY_PADDING > keys.len() {
        return None;
    }
    if len <= KEY_PADDING {
        let prefix: [u8; KEY_PADDING] = *keys[before.start as usize..].first_chunk()?;
        keys[start..][..KEY_PADDING].copy_from_slice(&prefix);
        keys[start + shared..][..KEY_PADDING].copy_from_slice(&payload[own.start as usize..][..KEY_PADDING]);
    } else {
        keys.copy_within(before.start as usize..before.start as usize + shared, start);
        keys[start + shared..start + len].copy_from_slice(own.of(payload));
    }
    Some((Span { start: start as u32, end: (start + len) as u32 }, count))
}
