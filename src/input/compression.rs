//! Compressed data to plain bytes, member by member, within a memory limit.
//!
//! Each member's header is read before its decoder allocates. A stream ends well only between
//! members, so one that is cut or has other bytes after it is an error. What was compressed twice
//! is decompressed twice.

use std::io::{self, BufRead, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use byteorder::{ByteOrder, LittleEndian};
use liblzma::stream as xz;
use zstd::stream::raw::{self as zstd_raw, Operation};

use super::lookahead::{self, Bytes, Lookahead};
use super::{gzip, lz4};
use crate::sys::KIB;

/// Bytes that hold any member's header, up to the size of its window.
pub(super) const SNIFF_LEN: usize = super::file::SAMPLE_LEN;

/// The buffers before and after a decompressor, and a transcoder's.
const BUFFERS: usize = 2 * lookahead::CAPACITY + 8 * KIB;

/// Data may be compressed so many times over. More is a file that unpacks to itself.
const MOST_LAYERS: usize = 8;

/// What any stream is given, whatever its header says. It is enough for gzip.
pub(super) const LEAST_STREAM_MEMORY: usize = BUFFERS + gzip::MEMORY;

/// The failure of a member that needs this much memory, which is more than it may have.
#[derive(Debug, thiserror::Error)]
#[error("its decoder needs {0} bytes")]
pub(super) struct NeedsMemory(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Gzip,
    Zstd,
    Xz,
    Lzma,
    Bzip2,
    Lz4,
}

impl Format {
    /// The format of the member that `head` starts with, and the memory that its decoder takes.
    fn of(head: &[u8]) -> Option<(Format, usize)> {
        Some(match *head {
            [0x1f, 0x8b, 8, ..] => (Format::Gzip, gzip::MEMORY),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => (Format::Zstd, zstd_window(head).saturating_add(600 * KIB)),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                (Format::Xz, xz_memory(xz::Stream::new_stream_decoder(1, 0), head))
            }
            [b'B', b'Z', b'h', level @ b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, 0x53, 0x59, ..]
            | [b'B', b'Z', b'h', level @ b'1'..=b'9', 0x17, 0x72, 0x45, 0x38, 0x50, 0x90, ..] => {
                (Format::Bzip2, 100 * KIB + 400_000 * usize::from(level - b'0'))
            }
            _ if head.starts_with(&lz4::MAGIC) || head.starts_with(&lz4::LEGACY_MAGIC) => {
                (Format::Lz4, lz4::memory(head))
            }
            _ if is_lzma(head) => (Format::Lzma, xz_memory(xz::Stream::new_lzma_decoder(1), head)),
            _ => return None,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Format::Gzip => "gzip",
            Format::Zstd => "zstd",
            Format::Xz => "xz",
            Format::Lzma => "lzma",
            Format::Bzip2 => "bzip2",
            Format::Lz4 => "lz4",
        }
    }

    fn cut(self) -> io::Error {
        invalid(format!(
            "the {} data is cut short; copy the file again, or let its writer finish",
            self.name()
        ))
    }

    fn damaged(self, detail: impl ToString) -> io::Error {
        invalid(format!("the {} data is damaged ({}); copy the file again", self.name(), detail.to_string()))
    }
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

/// The length of a frame that zstd and lz4 decoders pass over, if `head` starts with one.
fn skippable_len(head: &[u8]) -> Option<u64> {
    match *head {
        [0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ..] => {
            Some(8 + u64::from(u32::from_le_bytes([a, b, c, d])))
        }
        _ => None,
    }
}

/// RFC 8878, 3.1.1.1: a frame keeps its window, or all its content if that is known to be less.
fn zstd_window(head: &[u8]) -> usize {
    let content = zstd::zstd_safe::get_frame_content_size(head).ok().flatten().unwrap_or(u64::MAX);
    let window = match head[4..] {
        [flags, _, ..] if flags & 0x20 != 0 => content,
        [_, descriptor, ..] => (8 + u64::from(descriptor & 7)) << (7 + (descriptor >> 3)),
        _ => 0,
    };
    // The decoder refuses a window above 2 GiB as damage, which no amount of memory would mend.
    usize::try_from(window.min(content)).ok().filter(|&window| window <= 1 << 31).unwrap_or(0)
}

/// The format before xz has no magic number, but its header allows few values, and no text has them:
/// a byte of parameters, the dictionary's size, the text's length or all ones, and a zero.
fn is_lzma(head: &[u8]) -> bool {
    const PARAMETER_SETS: u8 = 9 * 5 * 5;
    let Some(header) = head.first_chunk::<14>() else { return false };
    let (dictionary, len) = (LittleEndian::read_u32(&header[1..]), LittleEndian::read_u64(&header[5..]));
    header[0] < PARAMETER_SETS
        && (11..31).contains(&dictionary.trailing_zeros())
        && (len == u64::MAX || len < 1 << 38)
        && header[13] == 0
        // All but the usual parameters must be borne out by a usual size.
        && (header[0] == 0x5d || (header[0] > 0 && dictionary.is_power_of_two()))
}

/// What `decoder`, which has no memory to speak of, asks for on reading `head`.
fn xz_memory(decoder: Result<xz::Stream, xz::Error>, head: &[u8]) -> usize {
    let Ok(mut decoder) = decoder else { return 0 };
    match decoder.process(head, &mut [0], xz::Action::Run) {
        Err(xz::Error::MemLimit) => xz_wanted(&mut decoder),
        _ => 0,
    }
}

/// What a decoder that hit its limit asks for. The bindings tell only whether a limit is enough.
fn xz_wanted(decoder: &mut xz::Stream) -> usize {
    let too_little = |limit: usize, bit: u32| match decoder.set_memlimit((limit | 1 << bit) as u64) {
        Ok(()) => limit,
        Err(_) => limit | 1 << bit,
    };
    (0..usize::BITS - 1).rev().fold(0, too_little) + 1
}

pub(super) fn is_compressed(head: &[u8]) -> bool {
    skippable_len(head).is_some() || Format::of(head).is_some()
}

/// What reading a stream that starts with `head` takes, besides the readers' own buffers.
pub(super) fn stream_memory(mut head: &[u8]) -> usize {
    while let Some(len) = skippable_len(head) {
        head = head.get(len as usize..).unwrap_or_default();
    }
    Format::of(head).map_or(0, |(_, memory)| BUFFERS + memory).max(LEAST_STREAM_MEMORY)
}

/// The plain bytes of `stored`, which need not be compressed.
pub(super) fn decompress(mut stored: Bytes<'_>, memory: usize) -> io::Result<Lookahead<'_>> {
    let (memory, in_use) = (memory.max(LEAST_STREAM_MEMORY), Arc::default());
    for _ in 0..=MOST_LAYERS {
        let mut layer = Lookahead::new(stored);
        if !is_compressed(layer.peek_before_failure(SNIFF_LEN)) {
            return Ok(layer);
        }
        let in_use = Arc::clone(&in_use);
        stored = Box::new(Members { stored: layer, memory, in_use, held: 0, last: None, in_member: false });
    }
    Err(invalid(format!("the data is compressed more than {MOST_LAYERS} times over; decompress it first")))
}

struct Members<'a> {
    stored: Lookahead<'a>,
    /// What all layers may use and do use, and this one's part of that.
    memory: usize,
    in_use: Arc<AtomicUsize>,
    held: usize,
    /// The decoder of the current member, or of the one before.
    last: Option<(Format, Decoder<'a>)>,
    in_member: bool,
}

enum Decoder<'a> {
    Gzip(Box<gzip::Inflater>),
    Zstd(zstd_raw::Decoder<'static>),
    Xz(xz::Stream),
    Bzip2(bzip2::Decompress),
    Lz4(Box<lz4::Frame<'a>>),
}

/// What one call to a decoder did.
pub(super) struct Step {
    pub consumed: usize,
    pub produced: usize,
    pub ended: bool,
}

impl Members<'_> {
    /// Moves to the next member. Returns false at the end of the stream.
    fn begin_member(&mut self) -> io::Result<bool> {
        let previous = self.last.as_ref().map_or(Format::Zstd, |(format, _)| *format);
        loop {
            let head = self.stored.peek(SNIFF_LEN)?;
            if head.is_empty() {
                return Ok(false);
            } else if let Some(len) = skippable_len(head) {
                if io::copy(&mut (&mut self.stored).take(len), &mut io::sink())? < len {
                    return Err(previous.cut());
                }
            } else if head[0] == 0 && matches!(previous, Format::Gzip | Format::Xz) {
                // Tapes pad gzip files with zeros, and xz allows them between streams.
                let zeros = head.iter().take_while(|&&byte| byte == 0).count();
                self.stored.consume(zeros);
            } else {
                let not_a_member = || previous.damaged("other bytes follow its last whole member");
                let (format, memory) = Format::of(head).ok_or_else(not_a_member)?;
                let others = self.in_use.load(Relaxed) - self.held;
                self.held = self.held.max(BUFFERS + memory);
                self.in_use.store(others + self.held, Relaxed);
                if others + self.held > self.memory {
                    return Err(io::Error::other(NeedsMemory(others + self.held)));
                }
                // These decoders are ready for the next member, and keep the pages of their windows.
                let goes_on = previous == format && matches!(format, Format::Gzip | Format::Zstd);
                let kept = self.last.take().filter(|_| goes_on);
                self.last = Some(kept.map_or_else(
                    || Decoder::new(format, head, self.memory - others - BUFFERS).map(|new| (format, new)),
                    Ok,
                )?);
                return Ok(true);
            }
        }
    }
}

impl Read for Members<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !out.is_empty() && (self.in_member || self.begin_member()?) {
            let Some((format, decoder)) = &mut self.last else { break };
            let step = decoder.step(*format, &mut self.stored, out)?;
            self.stored.consume(step.consumed);
            self.in_member = !step.ended;
            if step.produced > 0 {
                return Ok(step.produced);
            }
            if step.consumed == 0 && !step.ended {
                let is_cut = self.stored.fill_buf()?.is_empty();
                return Err(if is_cut { format.cut() } else { format.damaged("the decoder cannot go on") });
            }
        }
        Ok(0)
    }
}

impl<'a> Decoder<'a> {
    fn new(format: Format, head: &[u8], memory: usize) -> io::Result<Self> {
        Ok(match format {
            Format::Gzip => Decoder::Gzip(Box::new(gzip::Inflater::new())),
            Format::Zstd => {
                let mut decoder = zstd_raw::Decoder::new()?;
                decoder.set_parameter(zstd_raw::DParameter::WindowLogMax(31.min(usize::BITS - 2)))?;
                Decoder::Zstd(decoder)
            }
            Format::Xz => Decoder::Xz(xz::Stream::new_stream_decoder(memory as u64, 0)?),
            Format::Lzma => Decoder::Xz(xz::Stream::new_lzma_decoder(memory as u64)?),
            Format::Bzip2 => Decoder::Bzip2(bzip2::Decompress::new(false)),
            Format::Lz4 => Decoder::Lz4(Box::new(lz4::Frame::new(head))),
        })
    }

    fn step(&mut self, format: Format, stored: &mut Lookahead<'a>, out: &mut [u8]) -> io::Result<Step> {
        // Some decoders tell what a call did only by their running totals.
        macro_rules! by_totals {
            ($decoder:ident, $ended:expr) => {{
                let before = ($decoder.total_in(), $decoder.total_out());
                let ended = $ended;
                let consumed = ($decoder.total_in() - before.0) as usize;
                Ok(Step { consumed, produced: ($decoder.total_out() - before.1) as usize, ended })
            }};
        }
        let input = stored.fill_buf()?;
        match self {
            Decoder::Gzip(decoder) => decoder.step(input, out).map_err(|error| format.damaged(error)),
            Decoder::Bzip2(decoder) => by_totals!(decoder, {
                decoder.decompress(input, out).map_err(|error| format.damaged(error))?
                    == bzip2::Status::StreamEnd
            }),
            Decoder::Xz(decoder) => by_totals!(decoder, {
                match decoder.process(input, out, xz::Action::Run) {
                    Err(xz::Error::MemLimit) => {
                        return Err(io::Error::other(NeedsMemory(BUFFERS + xz_wanted(decoder))));
                    }
                    status => status.map_err(|error| format.damaged(error))? == xz::Status::StreamEnd,
                }
            }),
            Decoder::Zstd(decoder) => {
                let status = decoder.run_on_buffers(input, out).map_err(|error| format.damaged(error))?;
                Ok(Step {
                    consumed: status.bytes_read,
                    produced: status.bytes_written,
                    ended: status.remaining == 0,
                })
            }
            Decoder::Lz4(frame) => match frame.read(stored, out) {
                Ok(produced) => Ok(Step { consumed: 0, produced, ended: produced == 0 }),
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(format.cut()),
                Err(error) => Err(error
                    .downcast::<lz4_flex::frame::Error>()
                    .map_or_else(|other| other, |error| format.damaged(error))),
            },
        }
    }
}
