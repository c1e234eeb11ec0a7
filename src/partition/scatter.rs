//! One thread's buffers, a few for each partition, and their sealing into blocks.
//!
//! Of a number only `value / N` is kept. Buffers are sorted as they are sealed, which merges equal
//! numbers and leaves small differences to pack: about 1.6 bytes for a random address.

use std::sync::Arc;

use bytemuck::Pod;

use super::Partitions;
use crate::block::texts::{self, ROW_OVERHEAD};
use crate::block::{Encoder, TEXT_BLOCK};
use crate::budget::Buffer;
use crate::error::Result;
use crate::key::{Batch, KEY_PADDING, KeyType, Keys, MAX_BATCH, NumberRow, Rows, Span, TextRow, ValueType};
use crate::radix;
use crate::simd::prefetch;

const CACHE_LINE: usize = 64;
/// Whole groups of this many numbers pack best.
const PACKED_GROUP: usize = 128;

/// The memory for each kind of buffer, over all partitions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes {
    singles: usize,
    numbers: usize,
    texts: usize,
}

impl Lanes {
    /// What one partition's buffers take at the least.
    pub const LEAST_PER_PARTITION: usize = 16 * CACHE_LINE;

    /// Shares out `memory` by the kinds of key that can occur.
    pub fn new(memory: usize, key_type: &KeyType) -> Self {
        let eighths = match key_type.values {
            ValueType::Int if key_type.is_numeric() => [4, 4, 0],
            ValueType::Ip if key_type.is_numeric() => [5, 1, 2],
            _ => [0, 0, 8],
        };
        let [singles, numbers, texts] = eighths.map(|eighths| memory / 8 * eighths);
        Lanes { singles, numbers, texts }
    }

    /// A number of partitions near `wanted` that leaves the commonest kind of buffer long enough to
    /// be efficient. It is 1 or prime, because real addresses and ids come in strides.
    pub fn partitions(&self, wanted: u64) -> u32 {
        let most = if self.singles > 0 {
            self.singles / (768 * size_of::<u32>())
        } else {
            self.texts / (TEXT_BLOCK / 2)
        };
        let is_prime = |&n: &u32| (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
        (1..=wanted.min(most.max(3) as u64) as u32).rfind(is_prime).unwrap_or(1)
    }
}

/// A buffer for each partition.
struct Lane<T> {
    items: Buffer<T>,
    /// For each partition, the items in its buffer and the rows that they make.
    fills: Vec<(u32, u32)>,
    capacity: usize,
    /// An odd number of cache lines, so that buffers that fill alike do not evict each other.
    stride: usize,
}

impl<T: Pod> Lane<T> {
    /// The lane in `slot`, which is made when it is first needed.
    fn open<'a>(
        slot: &'a mut Option<Self>,
        memory: usize,
        most: usize,
        to: &Partitions,
    ) -> Result<&'a mut Self> {
        if let Some(lane) = slot {
            return Ok(lane);
        }
        let (partitions, line) = (to.router.partitions() as usize, CACHE_LINE / size_of::<T>());
        let room = (memory / partitions / size_of::<T>()).saturating_sub(3 * line).clamp(line, most);
        let capacity = if room > PACKED_GROUP { room - room % PACKED_GROUP } else { room };
        let stride = ((capacity + KEY_PADDING / size_of::<T>()).div_ceil(line) | 1) * line;
        let items = Buffer::zeroed(partitions * stride + 2 * line)?;
        items.prefer_huge_pages(0);
        Ok(slot.insert(Lane { items, fills: vec![(0, 0); partitions], capacity, stride }))
    }

    /// Adds an item to each `(partition, item)`, and calls `seal` on each buffer that fills.
    #[inline(always)]
    fn extend(
        &mut self,
        routed: impl Iterator<Item = (usize, T)>,
        mut seal: impl FnMut(usize, &mut [T]) -> Result<()>,
    ) -> Result<()> {
        let (items, fills) = (&mut *self.items, &mut *self.fills);
        let (capacity, stride) = (self.capacity, self.stride);
        for (partition, item) in routed {
            let fill = &mut fills[partition].0;
            let at = partition * stride + *fill as usize;
            // The processor cannot follow a thousand streams of writes by itself.
            prefetch(&items[at + CACHE_LINE / size_of::<T>()]);
            items[at] = item;
            *fill += 1;
            if *fill as usize == capacity {
                *fill = 0;
                seal(partition, &mut items[partition * stride..][..capacity])?;
            }
        }
        Ok(())
    }

    /// Calls `seal` on each buffer that is not empty, with its rows.
    fn finish(mut self, mut seal: impl FnMut(usize, &mut [T], usize) -> Result<()>) -> Result<()> {
        let buffers = self.items.chunks_mut(self.stride).zip(self.fills).enumerate();
        buffers.filter(|(_, (_, (fill, _)))| *fill > 0).try_for_each(|(partition, (buffer, (fill, rows)))| {
            seal(partition, &mut buffer[..fill as usize], rows as usize)
        })
    }
}

/// Routes batches to partitions.
pub(crate) struct Scatter {
    lanes: Lanes,
    /// Quotients of 32 bits that count once.
    singles: Option<Lane<u32>>,
    /// All other quotients, with their counts.
    numbers: Option<Lane<NumberRow>>,
    texts: Option<Lane<u8>>,
    sealer: Sealer,
}

impl Scatter {
    pub fn new(to: &Arc<Partitions>, lanes: Lanes) -> Self {
        let sealer =
            Sealer { to: Arc::clone(to), encoder: Encoder::default(), singles: vec![], rows: vec![] };
        Scatter { lanes, singles: None, numbers: None, texts: None, sealer }
    }

    /// Whether it has been given no key.
    pub fn is_unused(&self) -> bool {
        self.singles.is_none() && self.numbers.is_none() && self.texts.is_none()
    }

    pub fn add(&mut self, batch: Batch) -> Result<()> {
        match batch.keys {
            Keys::Numbers(numbers) => self.add_numbers(numbers, batch.weights),
            Keys::Texts { bytes, spans } => self.add_texts(bytes, spans, batch),
        }
    }

    fn add_numbers(&mut self, numbers: &[i64], weights: Option<&[u64]>) -> Result<()> {
        let Scatter { lanes, sealer, .. } = self;
        let router = sealer.to.router;
        let routed = numbers.iter().map(|&number| router.number(number));
        let bits = numbers.iter().fold(0, |bits, &number| bits | number as u64);
        let each_once = weights.is_none_or(|weights| weights.iter().all(|&weight| weight == 1));
        if each_once && bits >> 32 < router.partitions().into() {
            let lane = Lane::open(&mut self.singles, lanes.singles, MAX_BATCH, &sealer.to)?;
            let routed = routed.map(|(partition, quotient)| (partition, quotient as u32));
            return lane.extend(routed, |partition, singles| sealer.singles(partition, singles));
        }
        let lane = Lane::open(&mut self.numbers, lanes.numbers, MAX_BATCH, &sealer.to)?;
        let row = |(i, (partition, key))| {
            (partition, NumberRow { key, count: weights.map_or(1, |weights| weights[i]) })
        };
        lane.extend(routed.enumerate().map(row), |partition, rows| sealer.numbers(partition, rows))
    }

    fn add_texts(&mut self, bytes: &[u8], spans: &[Span], batch: Batch) -> Result<()> {
        let sealer = &mut self.sealer;
        let router = sealer.to.router;
        let lane = Lane::open(&mut self.texts, self.lanes.texts, TEXT_BLOCK, &sealer.to)?;
        let (items, capacity) = (&mut *lane.items, lane.capacity);
        for (i, &span) in spans.iter().enumerate() {
            let (partition, count) = (router.text(bytes, span), batch.weight(i));
            let needed = ROW_OVERHEAD + span.len();
            if needed > capacity {
                sealer.long_text(partition, bytes, span, count)?;
                continue;
            }
            let (buffer, (fill, rows)) = (&mut items[partition * lane.stride..], &mut lane.fills[partition]);
            if *fill as usize + needed > capacity {
                sealer.texts(partition, &buffer[..*fill as usize], *rows as usize)?;
                (*fill, *rows) = (0, 0);
            }
            *fill += texts::write_row(&mut buffer[*fill as usize..], bytes, span, count) as u32;
            *rows += 1;
            prefetch(&buffer[*fill as usize + 2 * CACHE_LINE - 1]);
        }
        Ok(())
    }

    /// Seals what the buffers still hold.
    pub fn finish(self) -> Result<()> {
        let mut sealer = self.sealer;
        self.singles
            .map_or(Ok(()), |lane| lane.finish(|partition, singles, _| sealer.singles(partition, singles)))?;
        self.numbers
            .map_or(Ok(()), |lane| lane.finish(|partition, rows, _| sealer.numbers(partition, rows)))?;
        self.texts
            .map_or(Ok(()), |lane| lane.finish(|partition, plain, rows| sealer.texts(partition, plain, rows)))
    }
}

/// Turns buffers into blocks.
struct Sealer {
    to: Arc<Partitions>,
    encoder: Encoder,
    singles: Vec<u32>,
    rows: Vec<NumberRow>,
}

impl Sealer {
    #[inline(never)]
    fn singles(&mut self, partition: usize, singles: &mut [u32]) -> Result<()> {
        if !self.to.offer(partition, singles.len()) {
            return Ok(());
        }
        self.singles.resize(singles.len(), 0);
        radix::sort(singles, &mut self.singles, |&single| single.into());
        let repeats: u32 = singles.iter().zip(&singles[1..]).map(|(a, b)| u32::from(a == b)).sum();
        if (repeats as usize) < singles.len() / 2 {
            return self.to.append(partition as u32, self.encoder.singles(singles));
        }
        let row = |equal: &[u32]| NumberRow { key: equal[0].into(), count: equal.len() as u64 };
        self.rows.clear();
        self.rows.extend(singles.chunk_by(|a, b| a == b).map(row));
        self.to.append(partition as u32, self.encoder.numbers(&self.rows))
    }

    #[inline(never)]
    fn numbers(&mut self, partition: usize, rows: &mut [NumberRow]) -> Result<()> {
        if !self.to.offer(partition, rows.len()) {
            return Ok(());
        }
        self.rows.resize(rows.len(), NumberRow::default());
        radix::sort(rows, &mut self.rows, NumberRow::ordinal);
        let count = |equal: &[NumberRow]| equal.iter().fold(0u64, |sum, row| sum.wrapping_add(row.count));
        self.rows.clear();
        self.rows.extend(
            rows.chunk_by(|a, b| a.key == b.key).map(|equal| NumberRow { count: count(equal), ..equal[0] }),
        );
        self.to.append(partition as u32, self.encoder.numbers(&self.rows))
    }

    #[inline(never)]
    fn texts(&mut self, partition: usize, plain: &[u8], rows: usize) -> Result<()> {
        if !self.to.offer(partition, rows) {
            return Ok(());
        }
        self.to.append(partition as u32, self.encoder.texts(plain, rows, self.to.pressure.compression())?)
    }

    /// A key that is longer than a buffer makes a block by itself.
    #[cold]
    fn long_text(&mut self, partition: usize, bytes: &[u8], key: Span, count: u64) -> Result<()> {
        if !self.to.offer(partition, 1) {
            return Ok(());
        }
        let rows = Rows::Texts { bytes, rows: &[TextRow { key, count }] };
        let to = &self.to;
        self.encoder.rows(rows, to.pressure.compression(), &mut |block| to.append(partition as u32, block))
    }
}
