//! Rows held for sorting, in one array of fixed size.
//!
//! Number rows grow from the bottom, and text records (count, length, key) from the top. The gap is
//! kept wide enough to sort in: it is the radix sort's scratch space, and then holds the text rows.

use std::ops::Range;

use byteorder::{ByteOrder, NativeEndian};

use super::sort::{rank, sort_numbers, sort_texts};
use crate::batch::{Batch, KEY_PADDING, Keys, NumberRow, RawKey, Rows, Span, TextRow};
use crate::error::Result;
use crate::options::Order;
use crate::sys::simd::prefetch_bytes;
use crate::sys::{Buffer, KIB, MIB};

const ROW: usize = size_of::<NumberRow>();
/// The count and the length that come before a text.
const RECORD_HEAD: usize = 12;

/// What a number takes in a buffer.
pub(super) const NUMBER_COST: usize = 2 * ROW;
/// What a text takes beside its bytes.
pub(super) const TEXT_COST: usize = ROW + RECORD_HEAD;
/// The most that the rows of one piece take, but for its last.
pub(super) const PIECE_COST: usize = 32 * KIB;

pub(crate) struct RowBuffer {
    order: Order,
    cells: Buffer<NumberRow>,
    numbers: usize,
    texts: usize,
    /// Text records lie from this byte to `end`, which is followed by padding.
    records: usize,
    end: usize,
    counted: u64,
    /// The bits that any number has had.
    number_bits: i64,
    huge_pages: bool,
    /// How many of the texts are known to have come in order, from the first on.
    in_order: usize,
}

impl RowBuffer {
    /// A buffer for rows that cost `memory` together.
    pub fn new(order: Order, memory: usize) -> Result<Self> {
        let end = memory.min(3 << 30).next_multiple_of(ROW);
        let cells = Buffer::zeroed((end + KEY_PADDING) / ROW)?;
        Ok(RowBuffer {
            order,
            cells,
            numbers: 0,
            texts: 0,
            records: end,
            end,
            counted: 0,
            number_bits: 0,
            huge_pages: false,
            in_order: 0,
        })
    }

    pub fn len(&self) -> usize {
        self.numbers + self.texts
    }

    /// The sum of the counts that were added since it was last empty.
    pub fn counted(&self) -> u64 {
        self.counted
    }

    /// What its rows take.
    pub fn cost(&self) -> usize {
        self.numbers * NUMBER_COST + self.texts * ROW + (self.end - self.records)
    }

    pub fn is_half_full(&self) -> bool {
        self.cost() >= self.end / 2
    }

    /// Adds the keys in `range` of `batch` that `keep` accepts, until there is no room. Returns the
    /// index of the first key that it did not get to.
    #[inline(always)]
    pub fn extend(&mut self, batch: Batch, range: Range<usize>, keep: impl Fn(RawKey, u64) -> bool) -> usize {
        if !self.huge_pages && self.cost() > MIB {
            self.huge_pages = true;
            self.cells.prefer_huge_pages(0);
        }
        let (mut room, mut counted) = (self.end - self.cost(), self.counted);
        let mut reached = range.end;
        match batch.keys {
            Keys::Numbers(numbers) => {
                reached = reached.min(range.start + room / NUMBER_COST);
                let (rows, mut len) = (&mut *self.cells, self.numbers);
                for (index, &key) in (range.start..).zip(&numbers[range.start..reached]) {
                    let count = batch.weight(index);
                    if keep(RawKey::Number(key), count) {
                        rows[len] = NumberRow { key, count };
                        len += 1;
                        counted = counted.wrapping_add(count);
                    }
                }
                self.numbers = len;
                self.number_bits |= numbers[range.start..reached].iter().fold(0, |bits, key| bits | key);
            }
            Keys::Texts { bytes, spans } => {
                let all: &mut [u8] = bytemuck::cast_slice_mut(&mut self.cells);
                for index in range {
                    let (key, count) = (spans[index].of(bytes), batch.weight(index));
                    if !keep(RawKey::Text(key), count) {
                        continue;
                    }
                    let Some(left) = room.checked_sub(TEXT_COST + key.len()) else {
                        reached = index;
                        break;
                    };
                    prefetch_bytes(all.as_ptr().wrapping_add(self.records).wrapping_sub(2 * KIB), key.len());
                    // A copy of fixed length is quicker. What it writes before the key lands in the gap.
                    match bytes[..spans[index].end as usize].last_chunk::<KEY_PADDING>() {
                        Some(tail) if key.len() <= KEY_PADDING && left >= KEY_PADDING => {
                            all[self.records - KEY_PADDING..self.records].copy_from_slice(tail)
                        }
                        _ => all[self.records - key.len()..self.records].copy_from_slice(key),
                    }
                    self.records -= RECORD_HEAD + key.len();
                    let record = &mut all[self.records..];
                    NativeEndian::write_u64(record, count);
                    NativeEndian::write_u32(&mut record[8..], key.len() as u32);
                    (room, counted) = (left, counted.wrapping_add(count));
                    self.texts += 1;
                }
            }
        }
        self.counted = counted;
        reached
    }

    /// As [`extend`](Self::extend), for keys that are in order among themselves.
    pub fn extend_sorted(&mut self, batch: Batch, range: Range<usize>) -> usize {
        let place = |first: usize| (rank(self.order, batch.weight(first)), batch.key(first));
        let follows =
            self.in_order == self.texts && (range.is_empty() || self.last_text() < Some(place(range.start)));
        let reached = self.extend(batch, range, |_, _| true);
        if follows {
            self.in_order = self.texts;
        }
        reached
    }

    /// The rank and the key of the text that was added last.
    fn last_text(&self) -> Option<(u64, RawKey<'_>)> {
        let record =
            bytemuck::cast_slice::<_, u8>(&self.cells)[self.records..self.end].split_at_checked(RECORD_HEAD);
        let (head, rest) = record?;
        let key = RawKey::Text(&rest[..NativeEndian::read_u32(&head[8..]) as usize]);
        Some((rank(self.order, NativeEndian::read_u64(head)), key))
    }

    /// Puts the rows in order. They can then be read, until more are added.
    pub fn sort(&mut self) {
        let (low, high) = self.cells.split_at_mut(self.records / ROW);
        let (numbers, gap) = low.split_at_mut(self.numbers);
        sort_numbers(numbers, gap, self.order, self.number_bits >> 32 == 0);

        // Spans count from the cell in which the records start.
        let (records, base): (&[u8], _) = (bytemuck::cast_slice(high), self.records / ROW * ROW);
        let rows: &mut [TextRow] = bytemuck::cast_slice_mut(&mut gap[..self.texts]);
        let mut at = self.records - base;
        for row in rows.iter_mut().rev() {
            let start = at + RECORD_HEAD;
            let end = start + NativeEndian::read_u32(&records[at + 8..]) as usize;
            prefetch_bytes(records.as_ptr().wrapping_add(at + 2 * KIB), end - start);
            *row = TextRow {
                key: Span { start: start as u32, end: end as u32 },
                count: NativeEndian::read_u64(&records[at..]),
            };
            at = end;
        }
        if self.in_order < self.texts {
            sort_texts(rows, records, self.order, |key| {
                NativeEndian::read_u64(&records[key.start as usize - RECORD_HEAD..])
            });
        }
    }

    /// The first `limit` sorted rows, in pieces of at most [`PIECE_COST`] and one more row.
    pub fn pieces(&self, limit: u64) -> impl Iterator<Item = Rows<'_>> {
        let mut numbers = &self.cells[..self.numbers];
        let mut texts: &[TextRow] = bytemuck::cast_slice(&self.cells[self.numbers..][..self.texts]);
        let bytes = bytemuck::cast_slice(&self.cells[self.records / ROW..]);
        let (order, mut left) = (self.order, limit.min(self.len() as u64) as usize);
        std::iter::from_fn(move || {
            let next_text = texts.first().map_or(u64::MAX, |row| rank(order, row.count));
            let window = &numbers[..numbers.len().min(left).min(PIECE_COST / NUMBER_COST + 1)];
            let piece = match window.partition_point(|row| rank(order, row.count) <= next_text) {
                0 => {
                    let next_number = numbers.first().map(|row| rank(order, row.count));
                    let mut cost = 0;
                    let fits = |row: &&TextRow| {
                        let fits = cost <= PIECE_COST
                            && next_number.is_none_or(|next| rank(order, row.count) < next);
                        cost += TEXT_COST + row.key.len();
                        fits
                    };
                    let len = texts.iter().take(left).take_while(fits).count();
                    Rows::Texts { bytes, rows: texts.split_off(..len)? }
                }
                len => Rows::Numbers(numbers.split_off(..len)?),
            };
            left -= piece.len();
            (piece.len() > 0).then_some(piece)
        })
    }

    /// Keeps only the sorted texts that `keep` accepts, in order, and returns whether it left any out.
    /// It must be cleared before more are added.
    pub fn retain_texts(&mut self, mut keep: impl FnMut(&[u8]) -> bool) -> bool {
        let (low, high) = self.cells.split_at_mut(self.records / ROW);
        let rows: &mut [TextRow] = bytemuck::cast_slice_mut(&mut low[self.numbers..][..self.texts]);
        self.texts = 0;
        for index in 0..rows.len() {
            if keep(rows[index].key.of(bytemuck::cast_slice(high))) {
                rows[self.texts] = rows[index];
                self.texts += 1;
            } else {
                self.counted = self.counted.wrapping_sub(rows[index].count);
            }
        }
        self.texts < rows.len()
    }

    /// Keeps only the first `limit` sorted rows. They must be sorted again to be read.
    pub fn truncate(&mut self, limit: u64) {
        let is_texts = |piece: &Rows| matches!(piece, Rows::Texts { .. });
        let texts = self.pieces(limit).filter(is_texts).map(|piece| piece.len()).sum::<usize>();
        let numbers = limit.min(self.len() as u64) as usize - texts;

        let (low, high) = self.cells.split_at_mut(self.records / ROW);
        let (records, base): (&mut [u8], _) = (bytemuck::cast_slice_mut(high), self.records / ROW * ROW);
        let kept: &mut [TextRow] = bytemuck::cast_slice_mut(&mut low[self.numbers..][..texts]);
        // The highest record moves first, so none is overwritten before it has moved.
        kept.sort_unstable_by_key(|row| std::cmp::Reverse(row.key.start));
        let mut to = self.end - base;
        for row in kept {
            to -= RECORD_HEAD + row.key.len();
            records.copy_within(row.key.start as usize - RECORD_HEAD..row.key.end as usize, to);
        }
        (self.numbers, self.texts, self.records, self.in_order) = (numbers, texts, base + to, 0);
    }

    pub fn clear(&mut self) {
        (self.numbers, self.texts, self.records, self.counted, self.in_order) = (0, 0, self.end, 0, 0);
    }
}
