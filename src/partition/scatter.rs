//! One thread's buffers, a few for each partition. Of a number only `value / N` is kept.

use std::sync::Arc;

use bytemuck::Pod;
use fearless_simd::dispatch;

use super::Partitions;
use super::block_writer::BlockWriter;
use super::bounds::Bounds;
use crate::batch::{Batch, KEY_PADDING, KeyType, Keys, MAX_BATCH, NumberRow, Span, ValueType};
use crate::block::TEXT_BLOCK;
use crate::block::texts::{self, ROW_OVERHEAD};
use crate::error::Result;
use crate::sys::Buffer;
use crate::sys::simd::{self, CACHE_LINE, prefetch};

/// Whole groups of this many numbers pack best.
const PACKED_GROUP: usize = 128;
/// There are no more partitions than leave a buffer so many numbers, or so many bytes of text.
const GOOD_NUMBERS: usize = 768;
const GOOD_TEXT: usize = TEXT_BLOCK / 2;
/// Up to so many partitions, this much text will do: short buffers cost less than splitting partitions once more.
const FEW_PARTITIONS: usize = 127;
const LEAST_TEXT: usize = TEXT_BLOCK / 4;
/// Numbers are routed this many at a time.
const ROUTED: usize = 256;

/// The memory for each kind of buffer, over all partitions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BufferSizes {
    singles: usize,
    numbers: usize,
    texts: usize,
}

impl BufferSizes {
    /// What one partition's buffers take at the least.
    pub const LEAST_PER_PARTITION: usize = 16 * CACHE_LINE;

    /// Divides `memory` by the kinds of key that can occur.
    pub fn new(memory: usize, key_type: &KeyType) -> Self {
        let eighths = match key_type.leading() {
            ValueType::Int if key_type.is_numeric() => [4, 4, 0],
            ValueType::Ip if key_type.is_numeric() => [5, 1, 2],
            _ => [0, 0, 8],
        };
        let [singles, numbers, texts] = eighths.map(|eighths| memory / 8 * eighths);
        BufferSizes { singles, numbers, texts }
    }

    #[cfg(test)]
    pub fn memory(&self) -> usize {
        self.singles + self.numbers + self.texts
    }

    pub fn halved(self) -> Self {
        BufferSizes { singles: self.singles / 2, numbers: self.numbers / 2, texts: self.texts / 2 }
    }

    /// A number of partitions near `wanted` that leaves the commonest kind of buffer long enough to
    /// be efficient. It is 1 or prime, because real addresses and ids come in strides.
    pub fn partitions(&self, wanted: u64) -> u32 {
        let most = if self.singles > 0 {
            self.singles / (GOOD_NUMBERS * size_of::<u32>())
        } else {
            (self.texts / GOOD_TEXT).max((self.texts / LEAST_TEXT).min(FEW_PARTITIONS))
        };
        let is_prime = |&n: &u32| (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
        (1..=wanted.min(most.max(3) as u64) as u32).rfind(is_prime).unwrap_or(1)
    }
}

/// A buffer for each partition.
struct Buffers<T> {
    items: Buffer<T>,
    /// For each partition, the items in its buffer and the rows that they make.
    fills: Vec<(u32, u32)>,
    capacity: usize,
    /// An odd number of cache lines, so that buffers that fill alike do not evict each other.
    stride: usize,
}

impl<T: Pod> Buffers<T> {
    /// The buffers in `slot`, which are made when they are first needed.
    fn open<'a>(
        slot: &'a mut Option<Self>,
        memory: usize,
        most: usize,
        to: &Partitions,
    ) -> Result<&'a mut Self> {
        if let Some(buffers) = slot {
            return Ok(buffers);
        }
        let (partitions, line) = (to.router.partitions() as usize, CACHE_LINE / size_of::<T>());
        let room = (memory / partitions / size_of::<T>()).saturating_sub(3 * line).clamp(line, most);
        let capacity = if room > PACKED_GROUP { room - room % PACKED_GROUP } else { room };
        let stride = ((capacity + KEY_PADDING / size_of::<T>()).div_ceil(line) | 1) * line;
        let items = Buffer::zeroed(partitions * stride + 2 * line)?;
        items.prefer_huge_pages(0);
        Ok(slot.insert(Buffers { items, fills: vec![(0, 0); partitions], capacity, stride }))
    }

    /// Adds an item to each `(partition, item)`, and calls `write_block` on each buffer that fills.
    #[inline(never)]
    fn extend(
        &mut self,
        routed: impl Iterator<Item = (usize, T)>,
        mut write_block: impl FnMut(usize, &mut [T]) -> Result<()>,
    ) -> Result<()> {
        let (items, fills) = (&mut *self.items, &mut *self.fills);
        let (capacity, stride) = (self.capacity, self.stride);
        for (partition, item) in routed {
            let fill = &mut fills[partition].0;
            let (at, filled) = (partition * stride + *fill as usize, *fill + 1);
            // The processor cannot follow a thousand streams of writes by itself.
            prefetch(items.as_ptr().wrapping_add(at + 3));
            items[at] = item;
            *fill = filled;
            if filled as usize == capacity {
                crate::sys::rarely();
                *fill = 0;
                write_block(partition, &mut items[partition * stride..][..capacity])?;
            }
        }
        Ok(())
    }

    /// Calls `write_block` on each buffer that is not empty, with the items and the rows in it.
    fn drain(
        mut self,
        mut write_block: impl FnMut(usize, &mut [T], usize, usize) -> Result<()>,
    ) -> Result<()> {
        for (partition, (buffer, fill)) in self.items.chunks_mut(self.stride).zip(&mut self.fills).enumerate()
        {
            if let (fill @ 1.., rows) = std::mem::take(fill) {
                write_block(partition, buffer, fill as usize, rows as usize)?;
            }
        }
        Ok(())
    }
}

impl Buffers<u8> {
    /// Adds a batch's texts, each to the partition that `routes` names.
    #[inline(always)]
    fn extend_texts(&mut self, batch: Batch, routes: &[u32], writer: &mut BlockWriter) -> Result<()> {
        let Keys::Texts { bytes, spans } = batch.keys else { return Ok(()) };
        let (items, fills) = (&mut *self.items, &mut *self.fills);
        let (capacity, stride) = (self.capacity, self.stride);
        for (i, (&span, &partition)) in spans.iter().zip(routes).enumerate() {
            let (partition, needed) = (partition as usize, ROW_OVERHEAD + span.len());
            let (buffer, (fill, rows)) = (&mut items[partition * stride..], &mut fills[partition]);
            if *fill as usize + needed > capacity {
                crate::sys::rarely();
                if needed > capacity {
                    writer.long_text(partition, bytes, span, batch.weight(i))?;
                    continue;
                }
                writer.texts(partition, buffer, *fill as usize, *rows as usize)?;
                (*fill, *rows) = (0, 0);
            }
            *fill += texts::write_row(&mut buffer[*fill as usize..], bytes, span, batch.weight(i)) as u32;
            *rows += 1;
            // The next row is likely to be about as long as this one.
            let next = buffer.as_ptr().wrapping_add(*fill as usize + 2 * CACHE_LINE - 1);
            prefetch(next);
            if span.len() > KEY_PADDING {
                [next.wrapping_sub(CACHE_LINE), next.wrapping_add(CACHE_LINE)].into_iter().for_each(prefetch);
            }
        }
        Ok(())
    }
}

/// Routes batches to partitions.
pub(crate) struct Scatter {
    buffers: BufferSizes,
    /// Quotients of 32 bits that count once.
    singles: Option<Buffers<u32>>,
    /// All other quotients, with their counts.
    numbers: Option<Buffers<NumberRow>>,
    texts: Option<Buffers<u8>>,
    routes: Vec<u32>,
    bounds: Option<Bounds>,
    writer: BlockWriter,
}

impl Scatter {
    pub fn new(to: &Arc<Partitions>, buffers: BufferSizes) -> Self {
        let (bounds, writer) = (to.new_bounds(), BlockWriter::new(to));
        Scatter { buffers, singles: None, numbers: None, texts: None, routes: vec![], bounds, writer }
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
        let Scatter { buffers, writer, .. } = self;
        let router = writer.to.router.clone();
        let bits =
            dispatch!(simd::level(), _ => numbers.iter().fold(0, |bits, &number| bits | number as u64));
        let each_once = weights.is_none_or(|weights| weights.iter().all(|&weight| weight == 1));
        if each_once && bits >> 32 < router.partitions().into() {
            let open = Buffers::open(&mut self.singles, buffers.singles, MAX_BATCH, &writer.to)?;
            let (mut partitions, mut quotients) = ([0; ROUTED], [0; ROUTED]);
            return numbers.chunks(partitions.len()).try_for_each(|numbers| {
                router.numbers(numbers, bits >> 32 == 0, &mut partitions, &mut quotients);
                let routed = partitions[..numbers.len()].iter().zip(&quotients);
                let routed = routed.map(|(&partition, &quotient)| (partition as usize, quotient));
                open.extend(routed, |partition, singles| writer.singles(partition, singles))
            });
        }
        let open = Buffers::open(&mut self.numbers, buffers.numbers, MAX_BATCH, &writer.to)?;
        let mut routed = [(0, NumberRow::default()); ROUTED];
        (0..).step_by(routed.len()).zip(numbers.chunks(routed.len())).try_for_each(|(first, numbers)| {
            for (i, (routed, &number)) in (first..).zip(routed.iter_mut().zip(numbers)) {
                let (partition, key) = router.number(number);
                *routed = (partition, NumberRow { key, count: weights.map_or(1, |weights| weights[i]) });
            }
            let routed = routed[..numbers.len()].iter().copied();
            open.extend(routed, |partition, rows| writer.numbers(partition, rows))
        })
    }

    fn add_texts(&mut self, bytes: &[u8], spans: &[Span], batch: Batch) -> Result<()> {
        if self.is_unused() && self.buffers.singles > self.buffers.texts {
            // Where IPv6 addresses come first, they are likely to be most of the addresses.
            std::mem::swap(&mut self.buffers.singles, &mut self.buffers.texts);
        }
        let Scatter { writer, bounds, routes, .. } = self;
        match bounds {
            Some(bounds) => bounds.route(batch, routes),
            None => writer.to.router.texts(bytes, spans, routes),
        }
        let memory = self.buffers.texts.saturating_sub(bounds.as_ref().map_or(0, Bounds::memory));
        // Front coding may add a byte to each row.
        let most = TEXT_BLOCK - if writer.to.router.keeps_order() { MAX_BATCH } else { 0 };
        let open = Buffers::open(&mut self.texts, memory, most, &writer.to)?;
        dispatch!(simd::level(), _ => open.extend_texts(batch, routes, writer))
    }

    /// Writes what the buffers still hold.
    pub fn finish(self) -> Result<()> {
        let mut writer = self.writer;
        // Numbers are in no bound.
        writer.to.add_bounds(self.bounds.filter(|_| self.singles.is_none() && self.numbers.is_none()));
        if let Some(open) = self.singles {
            open.drain(|partition, singles, len, _| writer.singles(partition, &mut singles[..len]))?;
        }
        if let Some(open) = self.numbers {
            open.drain(|partition, rows, len, _| writer.numbers(partition, &mut rows[..len]))?;
        }
        if let Some(open) = self.texts {
            open.drain(|partition, padded, len, rows| writer.texts(partition, padded, len, rows))?;
        }
        Ok(())
    }
}
