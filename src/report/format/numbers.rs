//! Integers, addresses and percentages as text, many times faster than through `Display`.

use std::io;
use std::net::{IpAddr, Ipv6Addr};

use super::sink::Sink;
use crate::batch::{OCTETS, write_ipv4};
use crate::decimal::digits;

/// Each byte's two hexadecimal digits.
const HEX: [[u8; 2]; 256] = {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut pairs = [[0; 2]; 256];
    let mut byte = 0;
    while byte < 256 {
        pairs[byte] = [DIGITS[byte / 16], DIGITS[byte % 16]];
        byte += 1;
    }
    pairs
};

const fn digit(number: usize) -> u8 {
    b'0' + (number % 10) as u8
}

/// Room for the text of any number or IPv4 address.
pub(super) type NumberRoom = [u8; 24];

/// Writes an integer at the start of `room`, and returns its length.
#[inline(always)]
pub(super) fn write_integer(integer: impl itoa::Integer + TryInto<u64>, room: &mut NumberRoom) -> usize {
    if let Ok(small @ ..digits::NINE_DIGITS) = integer.try_into() {
        let (text, len) = digits::whole(small);
        room[..text.len()].copy_from_slice(&text);
        return len;
    }
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(integer).as_bytes();
    room[..digits.len()].copy_from_slice(digits);
    digits.len()
}

#[inline]
pub(super) fn put_integer(integer: impl itoa::Integer + TryInto<u64>, sink: &mut Sink) -> io::Result<()> {
    sink.put_within(|room| write_integer(integer, room))
}

pub(super) fn put_ip(ip: IpAddr, sink: &mut Sink) -> io::Result<()> {
    match ip {
        IpAddr::V4(ip) => sink.put_within(|room| write_ipv4(ip.to_bits(), room)),
        IpAddr::V6(ip) => sink.put_within(|room| write_ipv6(ip, room)),
    }
}

/// As RFC 5952 has it: lower case, no leading zeros, and `::` for the first longest run of two or
/// more zero groups.
pub(super) fn write_ipv6(ip: Ipv6Addr, room: &mut [u8; 48]) -> usize {
    let groups = ip.segments();
    let zero_groups = groups.iter().rev().fold(0, |bits, &group| 2 * bits + u32::from(group == 0));
    // Each round keeps the groups that start a run which is one longer.
    let (mut gap, mut starts) = (0..0, zero_groups & zero_groups >> 1);
    while starts != 0 {
        let start = starts.trailing_zeros() as usize;
        (gap, starts) = (start..start + gap.len().max(1) + 1, starts & starts >> 1);
    }
    let mut end = 0;
    for (index, &group) in groups.iter().enumerate() {
        if !gap.contains(&index) {
            let zeros = (group | 1).leading_zeros() as usize / 4;
            let [[a, b], [c, d]] = group.to_be_bytes().map(|byte| HEX[usize::from(byte)]);
            let text = u64::from_le_bytes([a, b, c, d, b':', 0, 0, 0]) >> (8 * zeros);
            room[end..end + 8].copy_from_slice(&text.to_le_bytes());
            end += 4 - zeros + usize::from(index < 7);
        } else if index == gap.start {
            room[end..end + 2].copy_from_slice(b"::");
            end += if index == 0 { 2 } else { 1 };
        }
    }
    end
}

pub(super) fn put_right_aligned(text: &[u8], width: usize, sink: &mut Sink) -> io::Result<()> {
    sink.put_spaces(width.saturating_sub(text.len()))?;
    sink.put(text)
}

/// A share in hundredths of a percent. Integer arithmetic makes it the same on every machine.
#[derive(Clone, Copy)]
pub(super) struct Percent(u64);

impl Percent {
    /// Rounds half up. A share of nothing is 0.
    pub fn of(part: u64, whole: u64) -> Self {
        let scaled = u128::from(part) * 10_000 + u128::from(whole / 2);
        Percent(scaled.checked_div(whole.into()).unwrap_or(0) as u64)
    }

    #[inline(always)]
    fn write(self, room: &mut NumberRoom) -> usize {
        let (whole, hundredths) = (self.0 / 100, (self.0 % 100) as usize);
        let point = match u8::try_from(whole) {
            Ok(whole) => {
                let (text, len) = OCTETS[usize::from(whole)];
                room[..4].copy_from_slice(&text);
                usize::from(len) - 1
            }
            Err(_) => write_integer(whole, room),
        };
        room[point..point + 3].copy_from_slice(&[b'.', digit(hundredths / 10), digit(hundredths)]);
        point + 3
    }

    /// For programs: `12.50`.
    #[inline(always)]
    pub fn put(self, sink: &mut Sink) -> io::Result<()> {
        sink.put_within(|room| self.write(room))
    }

    /// For people: `12.50%`, at the right of `width` columns.
    pub fn put_aligned(self, width: usize, sink: &mut Sink) -> io::Result<()> {
        let mut room = NumberRoom::default();
        let len = self.write(&mut room);
        room[len] = b'%';
        put_right_aligned(&room[..=len], width, sink)
    }
}
