//! Rows that carry more than a count: a key and its *state*, together as one text.
//!
//! Such a row is the key's length, the key, and the state. The length is one byte, or 0xFF and then four
//! little-endian bytes. Blocks, partitions and stores hold these rows as they hold any text, and only
//! routing and filtering need to know that the key is a part of it.
//!
//! Where keys are mostly numbers, a number stands there as 0 and its 8 big-endian bytes with the sign bit
//! flipped, the empty text as 1, and any other as 2 and its bytes. That keeps their order.

use super::{Batch, Keys, RawKey, Span, TextBuffer};
use crate::sys::KIB;

/// The most that a row takes beside its key.
pub(crate) const MOST_STATE: usize = 16 * KIB;

/// The most that comes before its key.
pub(crate) const LONGEST_HEAD: usize = 5;

const LONG_KEY: u8 = 0xFF;
const NUMBER: u8 = 0;
const EMPTY_TEXT: u8 = 1;
const TEXT: u8 = 2;

/// The key and the state of the row at `row`. Both lie within it, whatever its bytes.
#[inline(always)]
pub(crate) fn split(bytes: &[u8], row: Span) -> (Span, Span) {
    let (head, len) = match bytes[row.start as usize..] {
        [LONG_KEY, a, b, c, d, ..] => (LONGEST_HEAD as u32, u32::from_le_bytes([a, b, c, d])),
        [len, ..] => (1, len.into()),
        [] => (0, 0),
    };
    let start = row.end.min(row.start + head);
    let end = row.end.min(start.saturating_add(len));
    (Span { start, end }, Span { start: end, end: row.end })
}

/// The keys alone of a batch of such rows, in `room`.
pub(crate) fn keys<'a>(rows: Batch<'a>, room: &'a mut Vec<Span>) -> Batch<'a> {
    let Keys::Texts { bytes, spans } = rows.keys else { return rows };
    room.clear();
    room.extend(spans.iter().map(|&row| split(bytes, row).0));
    Batch { keys: Keys::Texts { bytes, spans: room }, ..rows }
}

/// The key that `text` stands for in such a row, given whether keys `are_numeric`.
#[inline(always)]
pub(crate) fn raw_key(text: &[u8], are_numeric: bool) -> RawKey<'_> {
    match text {
        _ if !are_numeric => RawKey::Text(text),
        &[NUMBER, a, b, c, d, e, f, g, h] => {
            RawKey::Number(i64::from_be_bytes([a, b, c, d, e, f, g, h]) ^ i64::MIN)
        }
        _ => RawKey::Text(text.get(1..).unwrap_or_default()),
    }
}

/// Starts a row in `room` with the key at `key` of padded `bytes`, and returns where its state goes.
#[inline(always)]
pub(crate) fn write_key(room: &mut [u8], bytes: &[u8], key: Span) -> usize {
    room[0] = key.len().min(LONG_KEY.into()) as u8;
    let head = if room[0] == LONG_KEY {
        room[1..LONGEST_HEAD].copy_from_slice(&(key.len() as u32).to_le_bytes());
        LONGEST_HEAD
    } else {
        1
    };
    key.copy_padded(bytes, &mut room[head..]);
    head + key.len()
}

/// The bytes and spans of `keys` as they stand in rows with states, given whether they `are_numeric`.
pub(crate) fn texts_of<'a>(
    keys: Keys<'a>,
    are_numeric: bool,
    texts: &'a mut TextBuffer,
) -> (&'a [u8], &'a [Span]) {
    texts.clear();
    match keys {
        Keys::Texts { bytes, spans } if !are_numeric => return (bytes, spans),
        Keys::Texts { bytes, spans } => spans.iter().for_each(|&text| {
            let room = texts.room(1 + text.len());
            room[0] = if text.len() == 0 { EMPTY_TEXT } else { TEXT };
            text.copy_padded(bytes, &mut room[1..]);
            texts.end_text(1 + text.len(), 0);
        }),
        Keys::Numbers(numbers) => texts.extend(numbers.iter().map(|number| {
            let [a, b, c, d, e, f, g, h] = (number ^ i64::MIN).to_be_bytes();
            [NUMBER, a, b, c, d, e, f, g, h]
        })),
    }
    texts.texts()
}
