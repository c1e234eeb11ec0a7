//! Full buffers to blocks.
//!
//! Numbers are sorted, which merges equal ones and leaves small differences to pack: about 1.7 bytes
//! for a random address. Where they are spread evenly, sorting by the top bits alone does as well.
//!
//! Texts of one range share much of their start. Sorting and front coding them takes half the time of LZ4.

use std::hint::select_unpredictable;
use std::sync::Arc;

use fearless_simd::dispatch;

use super::Partitions;
use crate::batch::{MAX_BATCH, NumberRow, Rows, Span, TextRow, by_text};
use crate::block::{Compression, Encoder, texts};
use crate::error::Result;
use crate::sys::{radix, simd};

/// One in so many blocks shows whether sorting by the top bits alone packs the others well enough.
const BLOCKS_PER_TRIAL: usize = 32;
/// It does if a block is then longer by at most one part in so many.
const MOST_LOSS_PART: usize = 8;
/// Front coding must halve a block. If it does not, so many more go straight to LZ4.
const LEFT_UNSORTED: usize = 31;

pub(super) struct BlockWriter {
    pub to: Arc<Partitions>,
    encoder: Encoder,
    singles: Vec<u32>,
    rows: Vec<NumberRow>,
    /// The blocks of singles until the next trial.
    to_group: usize,
    texts: Vec<TextRow>,
    to_leave_unsorted: usize,
}

impl BlockWriter {
    pub fn new(to: &Arc<Partitions>) -> Self {
        BlockWriter {
            to: Arc::clone(to),
            encoder: Encoder::default(),
            singles: vec![],
            rows: vec![],
            to_group: 0,
            texts: vec![],
            to_leave_unsorted: 0,
        }
    }

    #[inline(never)]
    pub fn singles(&mut self, partition: usize, singles: &mut [u32]) -> Result<()> {
        if !self.to.offer_numbers(partition, singles, |&single| single) {
            return Ok(());
        }
        self.singles.resize(singles.len(), 0);
        if self.to_group > 0 {
            self.to_group -= 1;
            let low_bits = dispatch!(simd::level(), _ => radix::group(singles, &mut self.singles));
            return self.to.append(partition as u32, self.encoder.grouped(&self.singles, low_bits));
        }
        radix::sort(singles, &mut self.singles, |&single| single.into());
        let repeats: u32 = singles.iter().zip(&singles[1..]).map(|(a, b)| u32::from(a == b)).sum();
        if (repeats as usize) < singles.len() / 2 {
            let (block, len) = (self.encoder.singles(singles), singles.len());
            // Grouped, a number takes its low bits and up to two for the others.
            let width = u32::BITS - (singles[0] ^ singles[len - 1]).leading_zeros();
            let grouped_bits = len * (radix::ungrouped_bits(len, width) as usize + 2);
            if self.to.router.is_private() && grouped_bits / 8 <= block.len() + block.len() / MOST_LOSS_PART {
                self.to_group = BLOCKS_PER_TRIAL - 1;
            }
            return self.to.append(partition as u32, block);
        }
        let row = |equal: &[u32]| NumberRow { key: equal[0].into(), count: equal.len() as u64 };
        self.rows.clear();
        self.rows.extend(singles.chunk_by(|a, b| a == b).map(row));
        self.to.append(partition as u32, self.encoder.numbers(&self.rows))
    }

    #[inline(never)]
    pub fn numbers(&mut self, partition: usize, rows: &mut [NumberRow]) -> Result<()> {
        if !self.to.offer_numbers(partition, rows, |row| row.key) {
            return Ok(());
        }
        self.rows.resize(rows.len(), NumberRow::default());
        radix::sort(rows, &mut self.rows, NumberRow::ordinal);
        self.to.append(partition as u32, self.encoder.numbers(merge_equal(rows)))
    }

    /// The `rows` are the first `len` bytes of `padded`.
    #[inline(never)]
    pub fn texts(&mut self, partition: usize, padded: &[u8], len: usize, rows: usize) -> Result<()> {
        if !self.to.offer_texts(partition, rows) {
            return Ok(());
        }
        let compression = self.to.pressure.compression();
        let may_sort = compression == Compression::Lz4 && self.to.router.keeps_order() && rows <= MAX_BATCH;
        if may_sort && self.front_coded(partition, padded, len)? {
            return Ok(());
        }
        self.to.append(partition as u32, self.encoder.texts(&padded[..len], rows, compression)?)
    }

    /// Appends such rows sorted and front-coded, if that pays. Returns whether it did.
    fn front_coded(&mut self, partition: usize, padded: &[u8], len: usize) -> Result<bool> {
        let BlockWriter { to, encoder, texts: rows, to_leave_unsorted, .. } = self;
        if *to_leave_unsorted > 0 {
            *to_leave_unsorted -= 1;
            return Ok(false);
        }
        rows.clear();
        rows.extend(texts::rows(&padded[..len]));
        // The sort does not keep counts.
        if rows.iter().any(|row| row.count != 1) {
            return Ok(false);
        }
        by_text::sort(rows, padded);
        rows.iter_mut().for_each(|row| row.count = 1);
        encoder.sorted_texts(padded, rows, Compression::None, &mut |block| {
            if block.len() <= len / 2 {
                return to.append(partition as u32, block);
            }
            *to_leave_unsorted = LEFT_UNSORTED;
            Ok(())
        })?;
        Ok(*to_leave_unsorted == 0)
    }

    /// A key that is longer than a buffer makes a block by itself.
    #[cold]
    pub fn long_text(&mut self, partition: usize, bytes: &[u8], key: Span, count: u64) -> Result<()> {
        if !self.to.offer_texts(partition, 1) {
            return Ok(());
        }
        let rows = Rows::Texts { bytes, rows: &[TextRow { key, count }] };
        let compression = self.to.pressure.compression();
        self.to.note_length(partition as u32, key.len());
        self.to.append_with(partition as u32, 1, |out| {
            self.encoder.rows(rows, compression, &mut |block| out.write(&block.parts))
        })
    }
}

/// Merges the `sorted` rows that have equal keys, without a branch.
fn merge_equal(sorted: &mut [NumberRow]) -> &[NumberRow] {
    let Some(&(mut last)) = sorted.first() else { return sorted };
    let mut before = 0;
    for index in 1..sorted.len() {
        let row = sorted[index];
        let is_new = row.key != last.key;
        before += usize::from(is_new);
        last =
            NumberRow { count: row.count.wrapping_add(select_unpredictable(is_new, 0, last.count)), ..row };
        sorted[before] = last;
    }
    &sorted[..=before]
}
