//! The order of rows, and sorting each family into it.
//!
//! A row sorts by its [`rank`] and then by its key. Most rows share a few small counts, so they are
//! grouped by rank first and each group is then sorted by key alone.

use bytemuck::Pod;

use crate::key::{NumberRow, Span, TextRow};
use crate::plan::Order;
use crate::radix;
use crate::simd::prefetch;

/// Texts that still tie after this many rounds are compared directly, which bounds the recursion.
const MOST_ROUNDS: usize = 64;

/// What a row sorts by before its key.
#[inline(always)]
pub(super) fn rank(order: Order, count: u64) -> u64 {
    match order {
        Order::Count => !count,
        Order::CountAscending => count,
        Order::Key | Order::Unsorted => 0,
    }
}

pub(super) fn sort_numbers(rows: &mut [NumberRow], scratch: &mut [NumberRow], order: Order) {
    if order == Order::Unsorted || rows.is_empty() {
        return;
    }
    let first = rows[0].ordinal();
    let differing = rows.iter().fold(0, |bits, row| bits | (row.ordinal() ^ first));
    if differing >> 32 == 0 {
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
    for index in 0..rows.len() {
        let row = rows[index];
        (words[bare], rows[others]) = (word(&row), row);
        bare += usize::from(row.count == usual);
        others += usize::from(row.count != usual);
    }
    let (words, spare) = words.split_at_mut(bare);
    radix::sort(words, spare, |&word| word.into());
    // The bare words took no more than their rows' part of the scratch space.
    let (words, spare) = scratch.split_at_mut(bare);
    radix::sort(&mut rows[..others], spare, NumberRow::ordinal);
    radix::sort(&mut rows[..others], spare, |row| rank(order, row.count));

    let words: &[W] = &bytemuck::cast_slice(words)[..bare];
    for (below, &word) in words.iter().enumerate().rev() {
        let row = NumberRow { key: key(word), count: usual };
        while others > 0
            && (rank(order, rows[others - 1].count), rows[others - 1].key) > (rank(order, usual), row.key)
        {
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
            sort_by_key(rows, bytes, 0, 0);
            rows.iter_mut().for_each(|row| row.count = count_of(row.key));
        }
        Order::Count | Order::CountAscending => {
            let flip = rank(order, 0);
            rows.sort_unstable_by_key(|row| row.count ^ flip);
            for tied in rows.chunk_by_mut(|a, b| a.count == b.count) {
                let count = tied[0].count;
                sort_by_key(tied, bytes, 0, 0);
                tied.iter_mut().for_each(|row| row.count = count);
            }
        }
    }
}

/// Sorts texts that agree in their first `depth` bytes, seven more bytes a round. Those are loaded
/// once into each row, so that comparisons touch no key.
fn sort_by_key(rows: &mut [TextRow], bytes: &[u8], mut depth: usize, round: usize) {
    const MORE: u64 = 8;
    if rows.len() < 2 || round == MOST_ROUNDS {
        return rows.sort_unstable_by(|a, b| a.key.of(bytes)[depth..].cmp(&b.key.of(bytes)[depth..]));
    }
    loop {
        for index in 0..rows.len() {
            if let Some(later) = rows.get(index + 24) {
                prefetch(bytes.as_ptr().wrapping_add(later.key.start as usize + depth));
                prefetch(bytes.as_ptr().wrapping_add(later.key.start as usize + depth + 24));
            }
            let row = &mut rows[index];
            // Seven bytes, zero-filled, and then how many are left: a prefix sorts first.
            let left = (row.key.len() - depth).min(MORE as usize);
            let word =
                u64::from_be_bytes(*bytes[row.key.start as usize + depth..].first_chunk().expect("padding"));
            row.count = word & !(u64::MAX >> (8 * left.min(7))) | left as u64;
        }
        depth += 7;
        if rows[0].count & 0xff < MORE || rows.iter().any(|row| row.count != rows[0].count) {
            break;
        }
    }
    rows.sort_unstable_by_key(|row| row.count);
    for tied in rows.chunk_by_mut(|a, b| a.count == b.count) {
        if tied.len() > 1 && tied[0].count & 0xff == MORE {
            sort_by_key(tied, bytes, depth, round + 1);
        }
    }
}
