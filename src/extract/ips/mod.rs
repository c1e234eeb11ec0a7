//! Pieces to addresses. An IPv4 address is a number, and an IPv6 address a text of 16 bytes.

mod find;
mod parse;
mod v6;

use std::net::{IpAddr, Ipv6Addr};

use fearless_simd::{Level, dispatch};

pub(super) use self::find::{FindIps, holds_address};
pub(super) use self::parse::leading;
use super::hints;
use super::stage::{Numbers, Output, Pieces, Stage, Texts};
use crate::error::Result;

/// Each piece starts with an address.
pub(super) struct Ips {
    level: Level,
    v4: Numbers,
    v6: Texts,
    /// For each piece that is no plain IPv4 address, its IPv6 address or zeros.
    octets: Vec<[u8; 16]>,
}

impl Ips {
    pub fn new(level: Level) -> Self {
        Ips { level, v4: Numbers::default(), v6: Texts::default(), octets: Vec::new() }
    }
}

impl Stage for Ips {
    fn take(&mut self, pieces: Pieces, out: &mut Output) -> Result<()> {
        let Pieces { bytes, spans, weights } = pieces;
        dispatch!(self.level, simd => {
            parse::v4_each(simd, bytes, spans, self.v4.values_for(spans));
            self.v4.mark_unread(|value| value >> 32 != 0);
        });
        if let others @ [_, ..] = self.v4.unread() {
            self.octets.resize(others.len(), [0; 16]);
            dispatch!(self.level, simd => v6::read_each(simd, bytes, spans, others, &mut self.octets));
        }
        let mut plain_v6 = self.octets.iter().map(|&octets| Ipv6Addr::from(octets));
        dispatch!(self.level, simd => self.v4.finish(weights, out, #[inline(always)] |row, out| {
            let piece = spans[row];
            let address = match plain_v6.next().filter(|address| !address.is_unspecified()) {
                Some(address) => Some(address.to_canonical()),
                None => leading(simd, bytes, piece),
            };
            match address {
                Some(IpAddr::V4(address)) => return Ok(Some(address.to_bits().into())),
                Some(IpAddr::V6(address)) => {
                    self.v6.push(piece.start, pieces.weight(row), out, |key| key.extend_from_slice(&address.octets()))?;
                }
                None => out.notes.skip(piece.start, || hints::no_address(piece.of(bytes))),
            }
            Ok(None)
        }))?;
        self.v6.flush(out)
    }
}
