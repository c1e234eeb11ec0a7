//! The vector steps that the scanners share: 64 bytes to a bit mask, and a mask to offsets.
//!
//! All of it must be inlined into a `dispatch!`, and so must the closures passed to it. Loads run
//! past the end of a span into whatever follows, so a caller masks those bits away.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x16, u8x64, u32x8, u32x16};

use crate::batch::Span;
use crate::sys::simd::compresses;

/// Bytes that one mask covers.
pub(crate) const BLOCK: usize = 64;

/// The room that [`flatten`] needs after the offsets already written.
pub(crate) const FLATTEN_ROOM: usize = BLOCK;

/// For each byte, the positions of its set bits.
static BIT_POSITIONS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut rest, mut found) = (byte as u8, 0);
        while rest != 0 {
            table[byte][found] = rest.trailing_zeros() as u8;
            rest &= rest - 1;
            found += 1;
        }
        byte += 1;
    }
    table
};

#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, bytes: &[u8], at: usize) -> u8x64<S> {
    u8x64::from_slice(simd, &bytes[at..at + BLOCK])
}

/// A bit for each `byte` in the block.
#[inline(always)]
pub(crate) fn equal<S: Simd>(block: u8x64<S>, byte: u8) -> u64 {
    block.simd_eq(byte).to_bitmask()
}

/// The lanes from `low` to `high`, both included.
#[inline(always)]
pub(crate) fn between<S: Simd>(block: u8x64<S>, low: u8, high: u8) -> mask8x64<S> {
    (block - low).simd_le(high - low)
}

/// The lanes that separate fields. A line feed is inside a record only where records end in NUL.
#[inline(always)]
pub(crate) fn blanks<S: Simd>(block: u8x64<S>) -> u64 {
    (block.simd_eq(b' ') | between(block, b'\t', b'\n')).to_bitmask()
}

/// The block with its ASCII letters in lower case.
#[inline(always)]
pub(crate) fn lower_case<S: Simd>(block: u8x64<S>) -> u8x64<S> {
    block | (between(block, b'A', b'Z').to_vector().cast_unsigned() & 0x20)
}

/// Appends `bytes[piece]` to `out`, each block as `change` leaves it. Returns a bit for each
/// lane that `watch` marked in any block.
#[inline(always)]
pub(crate) fn append<S: Simd>(
    simd: S,
    bytes: &[u8],
    piece: Span,
    out: &mut Vec<u8>,
    change: impl Fn(u8x64<S>) -> u8x64<S>,
    watch: impl Fn(u8x64<S>) -> mask8x64<S>,
) -> u64 {
    let (mut at, end, len) = (piece.start as usize, piece.end as usize, out.len() + piece.len());
    let mut seen = 0;
    while at < end {
        let block = load(simd, bytes, at);
        out.extend_from_slice(change(block).as_array());
        seen |= watch(block).to_bitmask() & low_bits(end - at);
        at += BLOCK;
    }
    out.truncate(len);
    seen
}

/// The lowest `count` bits, or all of them.
#[inline(always)]
pub(crate) fn low_bits(count: usize) -> u64 {
    if count < BLOCK { (1 << count) - 1 } else { u64::MAX }
}

/// The first byte in `from..end` that `wanted` marks, or `end`.
#[inline(always)]
pub(crate) fn find<S: Simd>(
    simd: S,
    bytes: &[u8],
    mut from: usize,
    end: usize,
    wanted: impl Fn(u8x64<S>) -> u64,
) -> usize {
    loop {
        let mask = wanted(load(simd, bytes, from));
        if mask != 0 || from + BLOCK >= end {
            return end.min(from + mask.trailing_zeros() as usize);
        }
        from += BLOCK;
    }
}

/// The position of each set bit, in order. It is quick only where the processor [`compresses`].
#[inline(always)]
fn positions<S: Simd>(simd: S, mask: u64) -> [u8; BLOCK] {
    u8x64::from_fn(simd, |lane| lane as u8).compress(mask8x64::from_bitmask(simd, mask)).to_array()
}

/// Writes `base` plus the position of each set bit to the start of `out`, and returns how many.
///
/// It overwrites up to [`FLATTEN_ROOM`] items.
#[inline(always)]
pub(crate) fn flatten<S: Simd>(simd: S, mask: u64, base: usize, out: &mut [u32]) -> usize {
    let out = &mut out[..FLATTEN_ROOM];
    if compresses(simd) {
        let (count, positions) = (mask.count_ones() as usize, positions(simd, mask));
        for at in (0..BLOCK).step_by(16) {
            if at == BLOCK / 2 && count <= at {
                break;
            }
            (u32x16::from_fn(simd, |lane| positions[at + lane].into()) + base as u32)
                .store_slice(&mut out[at..at + 16]);
        }
        return count;
    }
    let mut base = u32x8::splat(simd, base as u32);
    for (index, byte) in mask.to_le_bytes().into_iter().enumerate() {
        let (positions, before) =
            (&BIT_POSITIONS[byte as usize], (mask & low_bits(8 * index)).count_ones() as usize);
        (u32x8::from_fn(simd, |lane| positions[lane].into()) + base)
            .store_slice(&mut out[before..before + 8]);
        base += 8;
    }
    mask.count_ones() as usize
}

/// As [`flatten`], but quicker for a mask of at most `FEW` bits.
#[inline(always)]
pub(crate) fn flatten_sparse<S: Simd, const FEW: usize>(
    simd: S,
    mask: u64,
    base: usize,
    out: &mut [u32],
) -> usize {
    let count = mask.count_ones() as usize;
    if count > FEW {
        crate::sys::rarely();
        return flatten(simd, mask, base, out);
    }
    let mut rest = mask;
    for offset in &mut out[..FEW] {
        *offset = base as u32 + rest.trailing_zeros();
        rest &= rest.wrapping_sub(1);
    }
    count
}

/// The position of set bit number `rank`, from 0, which must exist.
#[inline(always)]
pub(crate) fn nth_bit<S: Simd>(simd: S, mut mask: u64, mut rank: u32) -> usize {
    if compresses(simd) {
        return positions(simd, mask)[rank as usize % BLOCK].into();
    }
    let mut position = 0;
    for width in [32, 16, 8] {
        let below = (mask & low_bits(width)).count_ones();
        let (skip, passed) = std::hint::select_unpredictable(rank >= below, (width, below), (0, 0));
        mask >>= skip;
        position += skip;
        rank -= passed;
    }
    position + BIT_POSITIONS[mask as u8 as usize][rank as usize % 8] as usize
}

/// A set of ASCII bytes, of any size, that a block is tested against with two table look-ups.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ByteSet {
    /// Bit `h` of item `l` stands for the byte `16 * h + l`.
    by_low_nibble: [u8; 16],
}

impl ByteSet {
    pub fn new(ascii: impl IntoIterator<Item = u8>) -> Self {
        let mut set = ByteSet::default();
        for byte in ascii {
            set.by_low_nibble[usize::from(byte % 16)] |= 1 << (byte / 16);
        }
        set
    }

    pub fn contains(&self, byte: u8) -> bool {
        byte.is_ascii() && self.by_low_nibble[usize::from(byte % 16)] >> (byte / 16) & 1 != 0
    }

    pub fn bytes(self) -> impl Iterator<Item = u8> {
        (0..0x80).filter(move |&byte| self.contains(byte))
    }

    /// A bit for each byte of the block that is not in the set.
    #[inline(always)]
    pub fn others<S: Simd>(&self, simd: S, block: u8x64<S>) -> u64 {
        const BY_HIGH_NIBBLE: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
        let low = u8x64::block_splat(u8x16::load_array(simd, self.by_low_nibble));
        let high = u8x64::block_splat(u8x16::load_array(simd, BY_HIGH_NIBBLE));
        equal(low.swizzle_dyn_within_blocks(block & 15) & high.swizzle_dyn_within_blocks(block >> 4), 0)
    }
}
