//! The order of rows, and sorting each family into it.
//!
//! A row sorts by its [`rank`] and then by its key. Most rows share a few small counts, so they are
//! grouped by rank first and each group is then sorted by key alone.

use bytemuck::Pod;

use crate::batch::by_text::{self, AHEAD};
use crate::batch::{NumberRow, Span, TextRow};
use crate::options::Order;
use crate::sys::radix::{self, Side};
use crate::sys::simd::prefetch;

/// Rows of one count mostly come together, and are then taken this many at a time.
const GROUP: usize = 64;

/// What a row sorts by before its key.
#[inline(always)]
pub(super) fn rank(order: Order, count: u64) -> u64 {
    match order {
        Order::Count => !count,
        Order::CountAscending => count,
        Order::Key | Order::Unsorted => 0,
    }
}

/// `are_narrow` if all keys are known to fit in 32 bits without a sign.
pub(super) fn sort_numbers(
    rows: &mut [NumberRow],
    scratch: &mut [NumberRow],
    order: Order,
    are_narrow: bool,
) {
    if order == Order::Unsorted || rows.is_empty() {
        return;
    }
    let first = rows[0].ordinal();
    if are_narrow || rows.iter().all(|row| (row.ordinal() ^ first) >> 32 == 0) {
        let high = rows[0].key & !i64::from(u32::MAX);
        sort_with_words(rows, scratch, order, |row| row.key as u32, |low| high | i64::from(low));
    } else {
        sort_with_words(rows, scratch, order, NumberRow::ordinal, |ordinal| ordinal as i64 ^ i64::MIN);
    }
}

/// Sorts the rows that have the usual count as bare words, which is a half or a quarter of the bytes
/// to move, and merges them with the others.
fn sort_with_words<W: Pod + Into<u64>>(
    rows: &mut [NumberRow],
    scratch: &mut [NumberRow],
    order: Order,
    word: impl Fn(&NumberRow) -> W,
    key: impl Fn(W) -> i64,
) {
    let mut samples = [1, 3, 5, 7, 9].map(|tenths| rows[rows.len() * tenths / 10].count);
    samples.sort_unstable();
    let usual = samples[2];

    let words: &mut [W] = bytemuck::cast_slice_mut(scratch);
    let (mut bare, mut others) = (0, 0);
    for start in (0..rows.len()).step_by(GROUP) {
        let group = start..rows.len().min(start + GROUP);
        if rows[group.clone()].iter().fold(0, |differing, row| differing | (row.count ^ usual)) == 0 {
            words[bare..].iter_mut().zip(&rows[group.clone()]).for_each(|(bare, row)| *bare = word(row));
            bare += group.len();
            continue;
        }
        for index in group {
            let row = rows[index];
            (words[bare], rows[others]) = (word(&row), row);
            bare += usize::from(row.count == usual);
            others += usize::from(row.count != usual);
        }
    }
    // The bare words, twice over, take no more than their rows' part of the scratch space.
    let (words, spare) = scratch.split_at_mut(bare);
    radix::sort(&mut rows[..others], spare, NumberRow::ordinal);
    radix::sort(&mut rows[..others], spare, |row| rank(order, row.count));
    let (words, spare) = bytemuck::cast_slice_mut::<_, W>(words).split_at_mut(bare);
    let words = match radix::sort_either(words, spare, |&word| word.into()) {
        Side::Items => &*words,
        Side::Scratch => &spare[..bare],
    };

    if order != Order::Key {
        let before = rows[..others].partition_point(|row| rank(order, row.count) < rank(order, usual));
        rows.copy_within(before..others, before + bare);
        for (row, &word) in rows[before..].iter_mut().zip(words) {
            *row = NumberRow { key: key(word), count: usual };
        }
        return;
    }
    for (below, &word) in words.iter().enumerate().rev() {
        let row = NumberRow { key: key(word), count: usual };
        while others > 0 && rows[others - 1].key > row.key {
            others -= 1;
            rows[below + others + 1] = rows[others];
        }
        rows[below + others] = row;
    }
}

/// The rows' counts serve as scratch space, and are then restored from `count_of`.
pub(super) fn sort_texts(rows: &mut [TextRow], bytes: &[u8], order: Order, count_of: impl Fn(Span) -> u64) {
    match order {
        Order::Unsorted => {}
        Order::Key => {
            by_text::sort(rows, bytes);
            for index in 0..rows.len() {
                if let Some(later) = rows.get(index + AHEAD) {
                    prefetch(bytes.as_ptr().wrapping_add(later.key.start as usize).wrapping_sub(8));
                }
                rows[index].count = count_of(rows[index].key);
            }
        }
        Order::Count | Order::CountAscending => {
            let flip = rank(order, 0);
            rows.sort_unstable_by_key(|row| row.count ^ flip);
            for tied in rows.chunk_by_mut(|a, b| a.count == b.count) {
                let count = tied[0].count;
                by_text::sort(tied, bytes);
                tied.iter_mut().for_each(|row| row.count = count);
            }
        }
    }
}
