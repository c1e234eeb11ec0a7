//! Texts as rows, one after another.
//!
//! A row is a varint of twice the key's length, plus one if a count follows; the count as a varint,
//! unless it is 1; and the key.
//!
//! A *prefixed* row is front-coded: a varint of how many bytes its key shares with the start of the key before,
//! and then a row of the rest of the key.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::varint;
use crate::batch::{KEY_PADDING, Span, TextRow, first_bytes};
use crate::sys::KIB;
use crate::sys::simd::prefetch;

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

/// The rows that [`write_row`] has written in `plain`.
pub(crate) fn rows(plain: &[u8]) -> impl Iterator<Item = TextRow> {
    let mut rest = plain;
    std::iter::from_fn(move || {
        // Each row waits for the length of the one before.
        prefetch(rest.as_ptr().wrapping_add(2 * KIB));
        take_row(&mut rest, plain.len()).map(|(key, count)| TextRow { key, count })
    })
}

/// Writes a prefixed row as [`write_row`] does a plain one. `before` is the previous key.
#[inline(always)]
pub(super) fn write_prefixed_row<S: Simd>(
    simd: S,
    out: &mut [u8],
    bytes: &[u8],
    (before, key): (Span, Span),
    count: u64,
) -> usize {
    let shared = key.shared_with(simd, before, bytes, 0);
    let at = varint::write(out, shared as u64);
    at + write_row(&mut out[at..], bytes, key.after(shared), count)
}

/// Takes a prefixed row off `rest`, which ends at byte `end` of `payload`, and puts its whole key in
/// `keys` just after the key `before`. Both end in padding.
///
/// `head` is the start of the key before, and then of this one: to read back what has just been
/// written in pieces would stall.
#[inline(always)]
pub(super) fn take_prefixed_row<S: Simd>(
    rest: &mut &[u8],
    (payload, end): (&[u8], usize),
    (keys, before): (&mut [u8], Span),
    head: &mut u8x64<S>,
) -> Option<(Span, u64)> {
    let simd = head.token();
    let shared = varint::take(rest).filter(|&shared| shared <= before.len() as u64)? as usize;
    let (own, count) = take_row(rest, end)?;
    let (start, len) = (before.end as usize, shared + own.len());
    let (key, room) = (
        Span { start: before.end, end: (start + len) as u32 },
        keys.get_mut(start..start + len + KEY_PADDING)?,
    );
    if let Some(aligned) = (own.start as usize).checked_sub(shared).filter(|_| shared <= KEY_PADDING) {
        let kept = first_bytes(simd, shared);
        *head = *head & kept | u8x64::from_slice(simd, &payload[aligned..aligned + KEY_PADDING]) & !kept;
        head.store_slice(&mut room[..KEY_PADDING]);
        if len > KEY_PADDING {
            own.copy_padded(payload, keys.get_mut(start + shared..start + len + KEY_PADDING)?);
        }
    } else {
        room[shared..len].copy_from_slice(own.of(payload));
        keys.copy_within(before.start as usize..before.start as usize + shared, start);
        *head = u8x64::load_array_ref(simd, key.head(keys));
    }
    Some((key, count))
}
