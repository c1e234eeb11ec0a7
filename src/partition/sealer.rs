//! Full buffers to blocks.
//!
//! Numbers are sorted, which merges equal ones and leaves small differences to pack: about 1.7 bytes
//! for a random address. Where they are spread evenly, sorting by the top bits alone does as well.

use std::hint::select_unpredictable;
use std::sync::Arc;

use super::Partitions;
use crate::block::Encoder;
use crate::block::texts::Spelling;
use crate::error::Result;
use crate::key::{NumberRow, Rows, Span, TextRow};
use crate::radix;

/// After a block that a full sort did little for, this many are only grouped.
const GROUPED_BLOCKS: u8 = 31;

pub(super) struct Sealer {
    pub to: Arc<Partitions>,
    encoder: Encoder,
    singles: Vec<u32>,
    rows: Vec<NumberRow>,
    to_group: u8,
}

impl Sealer {
    pub fn new(to: &Arc<Partitions>) -> Self {
        Sealer { to: Arc::clone(to), encoder: Encoder::default(), singles: vec![], rows: vec![], to_group: 0 }
    }

    #[inline(never)]
    pub fn singles(&mut self, partition: usize, singles: &mut [u32]) -> Result<()> {
        if !self.to.offer(partition, singles.len()) {
            return Ok(());
        }
        self.singles.resize(singles.len(), 0);
        if self.to_group > 0 {
            self.to_group -= 1;
            let low_bits = radix::group(singles, &mut self.singles);
            return self.to.append(partition as u32, self.encoder.grouped(&self.singles, low_bits));
        }
        radix::sort(singles, &mut self.singles, |&single| single.into());
        let repeats: u32 = singles.iter().zip(&singles[1..]).map(|(a, b)| u32::from(a == b)).sum();
        if (repeats as usize) < singles.len() / 2 {
            let (block, len) = (self.encoder.singles(singles), singles.len());
            // Grouped, a number takes its low bits and up to two for the others.
            let width = u32::BITS - (singles[0] ^ singles[len - 1]).leading_zeros();
            let grouped_bits = len * (radix::ungrouped_bits(len, width) as usize + 2);
            if self.to.router.is_private() && grouped_bits / 8 <= block.len() + block.len() / 8 {
                self.to_group = GROUPED_BLOCKS;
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
        if !self.to.offer(partition, rows.len()) {
            return Ok(());
        }
        self.rows.resize(rows.len(), NumberRow::default());
        radix::sort(rows, &mut self.rows, NumberRow::ordinal);
        self.to.append(partition as u32, self.encoder.numbers(merge_equal(rows)))
    }

    #[inline(never)]
    pub fn texts(&mut self, partition: usize, plain: &[u8], rows: usize, spelling: Spelling) -> Result<()> {
        if !self.to.offer(partition, rows) {
            return Ok(());
        }
        self.to.append(
            partition as u32,
            self.encoder.texts(plain, (rows, spelling), self.to.pressure.compression())?,
        )
    }

    /// A key that is longer than a buffer makes a block by itself.
    #[cold]
    pub fn long_text(&mut self, partition: usize, bytes: &[u8], key: Span, count: u64) -> Result<()> {
        if !self.to.offer(partition, 1) {
            return Ok(());
        }
        let rows = Rows::Texts { bytes, rows: &[TextRow { key, count }] };
        let to = &self.to;
        self.encoder.rows(rows, to.pressure.compression(), &mut |block| to.append(partition as u32, block))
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
