//! The spellings of an address.
//!
//! Each parser reads from the start of a span, and returns the address and the index after it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fearless_simd::prelude::*;
use fearless_simd::{i16x8, u8x16, u16x8, u64x2};

use crate::extract::scan::{between, equal, load, low_bits};
use crate::extract::stage::span;
use crate::key::Span;

/// One of the 81 ways in which four octets can have one to three digits each.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Shape {
    /// Moves each octet's digits to a lane of its own, as tens, ones, nothing and hundreds. Byte 15
    /// stands for nothing: no address is long enough to have a digit there.
    shuffle: [u8; 16],
    /// A bit for each dot, and one for the byte after the address.
    stops: u32,
}

/// A multiplier, found by search, that gives each shape a slot of its own.
const fn slot(stops: u32) -> usize {
    (stops.wrapping_mul(0x56af_0e45) >> 24) as usize
}

static SHAPES: [Shape; 256] = {
    let mut shapes = [Shape { shuffle: [0; 16], stops: u32::MAX }; 256];
    let mut lengths = 0;
    while lengths < 81 {
        let mut shape = Shape { shuffle: [15; 16], stops: 0 };
        let (mut octet, mut start) = (0, 0);
        while octet < 4 {
            let len = lengths / 3u8.pow(octet as u32) % 3 + 1;
            let (end, lane) = (start + len, 4 * octet);
            shape.shuffle[lane + 1] = end - 1;
            if len > 1 {
                shape.shuffle[lane] = end - 2;
            }
            if len > 2 {
                shape.shuffle[lane + 3] = end - 3;
            }
            shape.stops |= 1 << end;
            (octet, start) = (octet + 1, end + 1);
        }
        assert!(shapes[slot(shape.stops)].stops == u32::MAX, "two shapes share a slot");
        shapes[slot(shape.stops)] = shape;
        lengths += 1;
    }
    shapes
};

/// Bytes after which an address is whole, whatever follows them.
static CLOSES: [bool; 256] = {
    let mut closes = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        closes[byte] = !is_word_byte(byte as u8) && !matches!(byte as u8, b'.' | b'-');
        byte += 1;
    }
    closes
};

/// Letters beyond ASCII do not count: Chinese and Japanese put no space around an address.
pub(super) const fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Reads an IPv4 address with one shuffle. It declines whatever takes more than one byte of context.
#[inline(always)]
pub(super) fn v4_quickly<S: Simd>(simd: S, bytes: &[u8], piece: Span) -> Option<(u32, usize)> {
    let start = piece.start as usize;
    let text: &[u8; 16] = bytes[start..start + 16].first_chunk()?;
    let block = u8x16::load_array_ref(simd, text);
    let digits = block - b'0';
    let others = digits.simd_gt(9).to_bitmask() as u32;
    let dots = block.simd_eq(b'.').to_bitmask() as u32;
    let ends = (others ^ dots) | 1 << 15;
    let stops = others & (ends ^ (ends - 1));
    let len = ends.trailing_zeros() as usize;
    let shape = &SHAPES[slot(stops)];
    if shape.stops != stops || len > piece.len() || !CLOSES[usize::from(text[len])] {
        return None;
    }

    const ALL_BUT_LAST: [u8; 16] = (u128::MAX >> 8).to_le_bytes();
    const GATHER: [u8; 16] = [12, 8, 4, 0, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0];
    let lanes = (digits & u8x16::load_array(simd, ALL_BUT_LAST)).swizzle_dyn(shape.shuffle);
    let pairs = (lanes.bitcast::<u16x8<S>>() * (10 << 8 | 1)) >> 8;
    let octets = pairs.bitcast::<i16x8<S>>().pairwise_dot_product([1, 100, 1, 100, 1, 100, 1, 100]);
    // The octets' high bytes land above the address, so one over 255 makes the word too large.
    let word = octets.to_bytes().swizzle_dyn(GATHER).bitcast::<u64x2<S>>()[0];
    Some((u32::try_from(word).ok()?, start + len))
}

/// Reads four dotted octets, whatever follows them. Leading zeros are decimal.
fn v4(bytes: &[u8], piece: Span) -> Option<(Ipv4Addr, usize)> {
    let mut rest = piece.of(bytes);
    let mut octets = [0; 4];
    for (index, octet) in octets.iter_mut().enumerate() {
        if index > 0 {
            rest = rest.strip_prefix(b".")?;
        }
        let len = rest.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
        let value = rest[..len].iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        *octet = u8::try_from(value).ok().filter(|_| len > 0)?;
        rest = &rest[len..];
    }
    Some((octets.into(), piece.end as usize - rest.len()))
}

/// Reads an IPv6 address, whatever follows it. One that maps an IPv4 address is that address.
#[inline(always)]
fn v6<S: Simd>(simd: S, bytes: &[u8], piece: Span) -> Option<(IpAddr, usize)> {
    /// Eight groups of four digits, each with a colon after it.
    const LONGEST: usize = 40;
    let (start, valid) = (piece.start as usize, low_bits(piece.len()));
    let block = load(simd, bytes, start);
    let is_letter = between(block | 0x20, b'a', b'f');
    let hex = (is_letter | between(block, b'0', b'9')).to_bitmask() & valid;
    let colons = equal(block, b':') & valid;
    let nibbles = ((block + (is_letter.to_vector().cast_unsigned() & 9)) & 15).to_array();

    // The run of digits and colons, less a last colon that is only punctuation.
    let mut len = (hex | colons).trailing_ones() as usize;
    let gaps = colons & colons >> 1 & low_bits(len);
    if len < 2 || len > LONGEST || gaps.count_ones() > 1 || colons & !gaps & 1 != 0 {
        return None;
    }
    len -= (colons >> (len - 1) & !gaps >> (len - 2) & 1) as usize;
    let hex = hex & low_bits(len);
    let (mut starts, mut ends) = (hex & !(hex << 1), !hex & hex << 1);
    let mut count = starts.count_ones();
    let before_gap = (starts & gaps.wrapping_sub(1)).count_ones();

    let last = starts.checked_ilog2().filter(|_| bytes[start + len] == b'.' && ends >> len != 0);
    let tail =
        last.and_then(|last| Some((last, v4(bytes, span(start + last as usize, piece.end as usize))?)));
    if let Some((last, _)) = tail {
        starts ^= 1 << last;
    }
    let mut bits = 0u128;
    while starts != 0 {
        let at = starts.trailing_zeros() as usize;
        let unused = 4usize.checked_sub(ends.trailing_zeros() as usize - at)?;
        let spread = u32::from_be_bytes(*nibbles[at..].first_chunk()?) >> (8 * unused);
        let pairs = (spread | spread >> 4) & 0x00ff_00ff;
        bits = bits << 16 | u128::from((pairs | pairs >> 8) as u16);
        (starts, ends) = (starts & (starts - 1), ends & (ends - 1));
    }
    if let Some((_, (tail, end))) = tail {
        (bits, count, len) = (bits << 32 | u128::from(tail.to_bits()), count + 1, end - start);
    }

    if gaps != 0 && count < 8 {
        let after_gap = bits & ((1 << (16 * (count - before_gap))) - 1);
        bits = (bits ^ after_gap).unbounded_shl(16 * (8 - count)) | after_gap;
    } else if gaps != 0 || count != 8 {
        return None;
    }
    Some((Ipv6Addr::from_bits(bits).to_canonical(), start + len))
}

/// Whether an address that ends at `end` is not the start of a host name, number or word.
#[inline]
fn ends_cleanly(bytes: &[u8], end: usize, limit: usize) -> bool {
    match bytes[end..limit] {
        // A range of addresses is two of them.
        [b'-', next, ..] if is_word_byte(next) => v4(bytes, span(end + 1, limit)).is_some(),
        [b'.', next, ..] | [next, ..] => !is_word_byte(next),
        [] => true,
    }
}

/// The address that `piece` starts with, after blanks, a quote or a bracket.
#[inline(always)]
pub(in crate::extract) fn leading<S: Simd>(simd: S, bytes: &[u8], mut piece: Span) -> Option<IpAddr> {
    if !bytes[piece.start as usize].is_ascii_hexdigit() {
        let text = piece.of(bytes).trim_ascii_start();
        let text = text.strip_prefix(b"\"").or(text.strip_prefix(b"'")).unwrap_or(text).trim_ascii_start();
        piece.start = piece.end - text.strip_prefix(b"[").unwrap_or(text).len() as u32;
    }
    Some(whole(simd, bytes, piece, true)?.0)
}

/// Reads an address that is not the start of a host name, number or word.
#[inline(always)]
pub(super) fn whole<S: Simd>(simd: S, bytes: &[u8], piece: Span, allows_v6: bool) -> Option<(IpAddr, usize)> {
    if let Some((bits, end)) = v4_quickly(simd, bytes, piece) {
        return Some((Ipv4Addr::from_bits(bits).into(), end));
    }
    let (address, end) = match if allows_v6 { v6(simd, bytes, piece) } else { None } {
        Some(found) => found,
        None => v4(bytes, piece).map(|(address, end)| (address.into(), end))?,
    };
    ends_cleanly(bytes, end, piece.end as usize).then_some((address, end))
}
