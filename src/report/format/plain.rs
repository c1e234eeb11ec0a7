//! The fast path: rows whose keys need no escaping, put together from fixed-size copies.
//!
//! In a long report nearly all rows have a small count, so the text on each side of the key is
//! looked up by count. That text is made by the general path, which also takes every odd row.

use std::io;

use super::escape::may_start_formula;
use super::numbers::{NumberRoom, write_integer, write_ipv6};
use super::sink::Sink;
use super::{Printer, Tally};
use crate::batch::{KEY_PADDING, NumberRow, RawKey, Rows, TextRow, ValueType, write_ipv4};
use crate::options::Format;
use crate::sys::simd::prefetch_bytes;

/// Counts below this have a ready-made frame.
const FRAMES: u64 = 256;
/// Text keys are checked this many bytes at a time.
const BLOCK: usize = 32;
/// A text key up to this long is copied with whatever follows it.
const SHORT: usize = KEY_PADDING;
/// Sorted rows point all over their buffer, so longer keys are prefetched this many rows ahead.
const AHEAD: usize = 16;
/// Room for a frame and any key that is copied at a fixed size.
type RowRoom = [u8; 3 * Piece::ROOM + SHORT];

/// A short text, padded so that it can be copied at a fixed size.
#[derive(Clone, Copy)]
struct Piece {
    bytes: [u8; Piece::ROOM],
    len: u8,
}

impl Piece {
    /// The longest is `"],"count":255}` and a line feed.
    const ROOM: usize = 16;

    fn new(text: &[u8]) -> Piece {
        let mut bytes = [0; Piece::ROOM];
        bytes[..text.len()].copy_from_slice(text);
        Piece { bytes, len: text.len() as u8 }
    }

    #[inline(always)]
    fn write(&self, room: &mut [u8]) -> usize {
        room[..Piece::ROOM].copy_from_slice(&self.bytes);
        // The mask changes nothing, and spares the bounds checks that follow.
        usize::from(self.len) & (2 * Piece::ROOM - 1)
    }

    #[inline(always)]
    fn put(&self, sink: &mut Sink) -> io::Result<()> {
        sink.put_within::<{ Piece::ROOM }>(|room| self.write(room))
    }
}

/// All of a row but its key.
struct Frame {
    before: Piece,
    after: Piece,
}

impl Frame {
    /// Writes a row whose key `write_key` writes in at most `N` bytes, and returns its length.
    #[inline(always)]
    fn write<const N: usize>(
        &self,
        room: &mut RowRoom,
        write_key: impl FnOnce(&mut [u8; N]) -> usize,
    ) -> usize {
        let mut end = self.before.write(room);
        end += write_key(room[end..].first_chunk_mut().expect("a row has room for its key"));
        end + self.after.write(&mut room[end..])
    }
}

/// The bytes that send a text key to the general path. It may name more than need escaping.
#[derive(Clone, Copy)]
struct Specials {
    /// The bytes from this one on, wrapping after 0xff, ...
    first: u8,
    /// ... to this many.
    run: u8,
    others: [u8; 3],
}

impl Specials {
    fn of(printer: &Printer) -> Option<Specials> {
        let joined = printer.key_type.columns.len() > 1;
        // Between columns NUL is the separator, and a real NUL is spelled with 0x01.
        let controls = |others| Specials { first: joined.into(), run: b' ' - u8::from(joined), others };
        match printer.style.format {
            Format::Csv => Some(controls(*b"\",;")),
            Format::Jsonl => Some(controls(*b"\"\\\\")),
            _ if printer.backslashes => Some(controls(*b"\\\\\\")),
            _ => joined.then_some(Specials { first: 1, run: 1, others: [1; 3] }),
        }
    }

    /// Whether the first `len` bytes of `padded` hold a special, and whether they are all ASCII.
    /// The loop has no early exit, so that it compiles to vector instructions.
    #[inline(always)]
    fn scan(self, padded: &[u8], len: usize) -> (bool, bool) {
        const MASKS: [[u8; BLOCK]; 2] = [[0xff; BLOCK], [0; BLOCK]];
        let [a, b, c] = self.others;
        let mut found = [0; BLOCK];
        for (index, block) in padded.as_chunks::<BLOCK>().0[..len.div_ceil(BLOCK)].iter().enumerate() {
            let mask = &MASKS.as_flattened()[BLOCK - (len - index * BLOCK).min(BLOCK)..][..BLOCK];
            for lane in 0..BLOCK {
                let byte = block[lane];
                let special =
                    (byte.wrapping_sub(self.first) < self.run) | (byte == a) | (byte == b) | (byte == c);
                found[lane] |= (u8::from(special) | byte & 0x80) & mask[lane];
            }
        }
        let found = bytemuck::cast::<_, [u64; BLOCK / 8]>(found).into_iter().fold(0, |all, word| all | word);
        (found & 0x0101_0101_0101_0101 != 0, found & 0x8080_8080_8080_8080 == 0)
    }
}

pub(super) struct Plain {
    /// By count. There are none with `--percent`, so a framed row need not add to the running total.
    frames: Vec<Frame>,
    /// What stands before, between and after the columns of a key.
    open: Piece,
    between: Piece,
    close: Piece,
    specials: Option<Specials>,
}

impl Plain {
    pub fn new(printer: &Printer) -> Option<Plain> {
        if printer.style.format == Format::Table {
            return None;
        }
        let (quote, [open, close]) = (printer.quote(printer.key_type.plain_type()?), printer.brackets());
        let piece = |parts: &[&[u8]]| Piece::new(&parts.concat());
        let mut plain = Plain {
            frames: Vec::new(),
            open: piece(&[open, quote]),
            between: piece(&[quote, printer.separator(), quote]),
            close: piece(&[quote, close]),
            specials: Specials::of(printer),
        };
        if !printer.style.percent {
            plain.frames = plain.make_frames(printer).ok()?;
        }
        Some(plain)
    }

    fn make_frames(&self, printer: &Printer) -> io::Result<Vec<Frame>> {
        // No frame holds this byte, so it can stand for the key and part the rows.
        const MARK: u8 = 0xff;
        let mut text = Vec::new();
        Sink::with(&mut text, |sink| {
            (0..FRAMES).try_for_each(|count| {
                self.row(printer, Tally { count, running: 0 }, sink, |sink| sink.put(&[MARK]))?;
                sink.put(&[MARK])
            })
        })?;
        let pieces: Vec<_> = text.split(|&byte| byte == MARK).map(Piece::new).collect();
        Ok(pieces.as_chunks().0.iter().map(|&[before, after]| Frame { before, after }).collect())
    }

    pub fn render(&self, printer: &Printer, rows: Rows, tally: Tally, sink: &mut Sink) -> io::Result<()> {
        match (rows, printer.key_type.leading()) {
            (Rows::Numbers(rows), ValueType::Ip) => {
                self.numbers(printer, rows, tally, sink, |bits, room| write_ipv4(bits as u32, room))
            }
            (Rows::Numbers(rows), _) => self.numbers(printer, rows, tally, sink, write_integer),
            (Rows::Texts { bytes, rows }, ValueType::Text) if !printer.style.terminal => {
                self.texts(printer, bytes, rows, tally, sink)
            }
            (Rows::Texts { .. }, ValueType::Ip) if printer.key_type.columns.len() == 1 => {
                self.ipv6(printer, rows, tally, sink)
            }
            _ => printer.rows(rows, tally, sink),
        }
    }

    #[inline(always)]
    fn frame(&self, count: u64) -> Option<&Frame> {
        self.frames.get(usize::try_from(count).ok()?)
    }

    /// Writes a row whose key `put_key` writes, whatever its count.
    #[inline(always)]
    fn row(
        &self,
        printer: &Printer,
        tally: Tally,
        sink: &mut Sink,
        put_key: impl FnOnce(&mut Sink) -> io::Result<()>,
    ) -> io::Result<()> {
        if let Some(frame) = self.frame(tally.count) {
            frame.before.put(sink)?;
            put_key(sink)?;
            return frame.after.put(sink);
        }
        printer.before_key(tally, sink)?;
        self.open.put(sink)?;
        put_key(sink)?;
        self.close.put(sink)?;
        printer.after_key(tally, sink)
    }

    fn numbers(
        &self,
        printer: &Printer,
        mut rows: &[NumberRow],
        mut tally: Tally,
        sink: &mut Sink,
        write: impl Fn(i64, &mut NumberRoom) -> usize,
    ) -> io::Result<()> {
        loop {
            rows = sink.put_each(rows, |row, room| {
                Some(self.frame(row.count)?.write(room, |room| write(row.key, room)))
            })?;
            let Some(row) = rows.split_off_first() else { return Ok(()) };
            self.row(printer, tally.next(row.count), sink, |sink| {
                sink.put_within(|room| write(row.key, room))
            })?;
        }
    }

    fn ipv6(&self, printer: &Printer, rows: Rows, mut tally: Tally, sink: &mut Sink) -> io::Result<()> {
        rows.iter().try_for_each(|(key, count)| {
            if let RawKey::Text(text) = key
                && let Ok(octets) = <[u8; 16]>::try_from(text)
            {
                self.row(printer, tally.next(count), sink, |sink| {
                    sink.put_within(|room| write_ipv6(octets.into(), room))
                })
            } else {
                printer.row(key, tally.next(count), sink)
            }
        })
    }

    fn texts(
        &self,
        printer: &Printer,
        bytes: &[u8],
        mut rows: &[TextRow],
        mut tally: Tally,
        sink: &mut Sink,
    ) -> io::Result<()> {
        let joined = printer.key_type.columns.len() > 1;
        let split = |row: &TextRow| (row.key.of(bytes), &bytes[row.key.start as usize..]);
        loop {
            rows = sink.put_each(rows, |row, room| {
                let (frame, (key, padded)) = (self.frame(row.count)?, split(row));
                let copy = |room: &mut [u8; SHORT]| {
                    room.copy_from_slice(&padded[..SHORT]);
                    key.len()
                };
                (!joined && key.len() <= SHORT && self.is_plain(printer, key, padded))
                    .then(|| frame.write(room, copy))
            })?;
            let Some(row) = rows.split_off_first() else { return Ok(()) };
            if let Some(later) = rows.get(AHEAD) {
                prefetch_bytes(split(later).1.as_ptr(), later.key.len());
            }
            let (tally, (key, padded)) = (tally.next(row.count), split(row));
            if !self.is_plain(printer, key, padded) {
                printer.row(RawKey::Text(key), tally, sink)?;
            } else if joined {
                self.row(printer, tally, sink, |sink| self.put_columns(key, padded, sink))?;
            } else {
                self.row(printer, tally, sink, |sink| sink.put(key))?;
            }
        }
    }

    #[inline(always)]
    fn is_plain(&self, printer: &Printer, key: &[u8], padded: &[u8]) -> bool {
        let Some(specials) = self.specials else { return true };
        let (special, ascii) = specials.scan(padded, key.len());
        !special
            && match printer.style.format {
                Format::Jsonl => ascii || str::from_utf8(key).is_ok(),
                Format::Csv if printer.key_type.columns.len() > 1 => {
                    !may_start_formula(padded[0])
                        && !memchr::memchr_iter(0, key).any(|at| may_start_formula(padded[at + 1]))
                }
                Format::Csv => !may_start_formula(padded[0]),
                _ => true,
            }
    }

    /// Writes the columns of a text `key` of `tsv`, `uniq` or `csv`, which `padded` starts with, if they need no
    /// escaping. Returns whether it did.
    pub fn put_key(&self, printer: &Printer, key: &[u8], padded: &[u8], sink: &mut Sink) -> io::Result<bool> {
        if printer.key_type.leading() != ValueType::Text || printer.style.terminal {
            return Ok(false);
        }
        match (self.is_plain(printer, key, padded), printer.key_type.columns.len()) {
            (false, _) => Ok(false),
            (true, 1) => sink.put(key).map(|()| true),
            (true, _) => self.put_columns(key, padded, sink).map(|()| true),
        }
    }

    fn put_columns(&self, key: &[u8], padded: &[u8], sink: &mut Sink) -> io::Result<()> {
        if self.between.len == 1 {
            let separator = self.between.bytes[0];
            let mut blocks = padded.as_chunks::<BLOCK>().0.iter().zip(key.chunks(BLOCK));
            return blocks.try_for_each(|(block, part)| {
                sink.put_within(|room: &mut [u8; BLOCK]| {
                    for lane in 0..BLOCK {
                        room[lane] = if block[lane] == 0 { separator } else { block[lane] };
                    }
                    part.len()
                })
            });
        }
        let mut start = 0;
        for end in memchr::memchr_iter(0, key) {
            sink.put(&key[start..end])?;
            self.between.put(sink)?;
            start = end + 1;
        }
        sink.put(&key[start..])
    }
}
