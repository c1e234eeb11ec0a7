//! The order of rows, and sorting each family into it.
//!
//! A row sorts by its [`rank`] and then by its key. Most rows share a few small counts, so they are
//! grouped by rank first and each group is then sorted by key alone.

use crate::key::{NumberRow, Span, TextRow};
use crate::plan::Order;
use crate::radix;

/// Counts below this are grouped in one radix pass.
const SMALL_COUNTS: u64 = 255;
/// Fewer texts than this are compared directly.
const FEW: usize = 8;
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
    if order == Order::Unsorted {
        return;
    }
    radix::sort(rows, scratch, NumberRow::ordinal);
    if order == Order::Key {
        return;
    }
    let flip = rank(order, 0);
    radix::sort(rows, scratch, |row| row.count.min(SMALL_COUNTS) ^ flip);
    let large = match order {
        Order::Count => 0..rows.partition_point(|row| row.count >= SMALL_COUNTS),
        _ => rows.partition_point(|row| row.count < SMALL_COUNTS)..rows.len(),
    };
    radix::sort(&mut rows[large], scratch, |row| row.count ^ flip);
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
    if rows.len() < FEW || round == MOST_ROUNDS {
        return rows.sort_unstable_by(|a, b| a.key.of(bytes)[depth..].cmp(&b.key.of(bytes)[depth..]));
    }
    loop {
        for row in rows.iter_mut() {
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
