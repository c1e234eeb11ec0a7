//! LEB128: seven bits a byte, lowest first, with the top bit set on all bytes but the last.

pub(crate) const LONGEST: usize = 10;

/// Writes `value` at the start of `out`, and returns the bytes that it took.
#[inline(always)]
pub(crate) fn write(out: &mut [u8], mut value: u64) -> usize {
    let mut len = 0;
    while value >= 0x80 {
        out[len] = value as u8 | 0x80;
        value >>= 7;
        len += 1;
    }
    out[len] = value as u8;
    len + 1
}

#[inline(always)]
pub(crate) fn push(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The top bit of each byte of a word.
const MORE: u64 = 0x8080_8080_8080_8080;
/// Each step moves the upper half of every field of a word by so many bits. These are the lower halves.
const SPREADS: [(u32, u64); 3] = [(4, 0x0fff_ffff), (2, 0x0000_3fff_0000_3fff), (1, 0x007f_007f_007f_007f)];

/// As [`write`], for values whose lengths are too mixed for a branch. It may overwrite all [`LONGEST`] bytes.
#[inline(always)]
pub(crate) fn write_any(out: &mut [u8], value: u64) -> usize {
    if value >> 56 != 0 {
        return write(out, value);
    }
    let word = SPREADS.iter().fold(value, |word, &(shift, lower)| word & lower | (word & !lower) << shift);
    let last = (word | 1).ilog2() / 8;
    out[..8].copy_from_slice(&(word | MORE & ((1 << (8 * last)) - 1)).to_le_bytes());
    last as usize + 1
}

/// As [`take`], for such values. It is quick if `bytes` goes on for a word.
#[inline(always)]
pub(crate) fn take_any(bytes: &mut &[u8]) -> Option<u64> {
    let word = bytes.first_chunk().map_or(MORE, |&word| u64::from_le_bytes(word));
    let ends = !word & MORE;
    if ends == 0 {
        return take(bytes);
    }
    *bytes = &bytes[ends.trailing_zeros() as usize / 8 + 1..];
    let word = word & (ends ^ (ends - 1)) & !MORE;
    Some(SPREADS.iter().rev().fold(word, |word, &(shift, lower)| word & lower | (word & !lower) >> shift))
}

/// Takes a value off the start of `bytes`.
#[inline(always)]
pub(crate) fn take(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut value = u64::from(first & 0x7f);
    for shift in (7..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[test]
fn values_of_every_length_are_the_same_bytes_with_branches_and_without() {
    for value in (0..64).flat_map(|bits| [(1 << bits) - 1, 1 << bits, 0xdead_beef_cafe_f00d >> bits]) {
        let (mut plain, mut any) = ([0xff; 2 * LONGEST], [0xff; 2 * LONGEST]);
        let len = write(&mut plain, value);
        assert_eq!((write_any(&mut any, value), &any[..len]), (len, &plain[..len]));
        for end in [len, plain.len()] {
            let mut rest = &plain[..end];
            assert_eq!((take_any(&mut rest), rest.len()), (Some(value), end - len));
        }
        assert_eq!(take_any(&mut &plain[..len - 1]), None);
    }
}
