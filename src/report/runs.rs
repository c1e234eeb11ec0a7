//! Sorted runs of rows in temporary space.
//!
//! A run is a series of *segments*. A segment is a piece of rows as two blocks: its last row, which
//! tells a merge where the segment ends without decoding it, and then all the others.

use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::RowBuffer;
use super::as_blocks::Encoders;
use super::output::{Render, write_error};
use crate::batch::{RawKey, Rows};
use crate::block::{Block, Compression, Encoder};
use crate::error::{Error, Result};
use crate::options::Order;
use crate::spill::{Space, Stream};
use crate::sys::KIB;
use crate::sys::sync::lock;

/// Frees some temporary space, or returns false.
pub(crate) type MakeRoom<'a> = dyn Fn() -> bool + Sync + 'a;

pub(super) struct Run {
    pub segments: Stream,
    pub rows: u64,
}

/// The runs of one report.
///
/// Once a run has found no room, the later ones are only measured, so that the job can tell how much room it
/// needs. Merging then fails with [`Error::Disk`].
pub(crate) struct Runs {
    pub(super) order: Order,
    pub(super) space: Arc<Space>,
    pub(super) list: Mutex<Vec<Run>>,
    compression: Box<dyn Fn() -> Compression + Send + Sync>,
    encoders: Encoders,
    /// The longest last row of a segment. Any other is no longer than a piece.
    pub(super) longest_key: AtomicUsize,
    /// What has been sorted into runs, whether there was room for it or not.
    sorted_rows: AtomicU64,
    sorted_bytes: AtomicU64,
    has_overflowed: AtomicBool,
}

impl Runs {
    pub fn new(
        order: Order,
        space: &Arc<Space>,
        compression: impl Fn() -> Compression + Send + Sync + 'static,
    ) -> Self {
        Runs {
            order,
            space: Arc::clone(space),
            list: Mutex::default(),
            compression: Box::new(compression),
            encoders: Encoders::default(),
            longest_key: 0.into(),
            sorted_rows: 0.into(),
            sorted_bytes: 0.into(),
            has_overflowed: false.into(),
        }
    }

    pub fn no_room() -> Error {
        Error::Disk("there is no room for sorted runs".into())
    }

    pub fn len(&self) -> usize {
        lock(&self.list).len()
    }

    pub fn rows(&self) -> u64 {
        lock(&self.list).iter().map(|run| run.rows).sum()
    }

    /// The rows that have been sorted into runs, and their bytes.
    pub fn sorted(&self) -> (u64, u64) {
        (self.sorted_rows.load(Relaxed), self.sorted_bytes.load(Relaxed))
    }

    /// Fails if a run has found no room.
    pub fn check_room(&self) -> Result<()> {
        if self.has_overflowed.load(Relaxed) { Err(Runs::no_room()) } else { Ok(()) }
    }

    /// What [`Self::adopt`] must be told of the rows that were rendered here.
    pub fn longest_key(&self) -> usize {
        self.longest_key.load(Relaxed)
    }

    /// Adds a run that other runs of this order rendered, as on another machine.
    pub fn adopt(&self, segments: Stream, rows: u64, longest_key: usize) {
        self.longest_key.fetch_max(longest_key, Relaxed);
        if rows > 0 {
            lock(&self.list).push(Run { segments, rows });
        }
    }

    /// Adds a run of the first `limit` rows of `sorted`.
    pub(super) fn add(&self, sorted: &RowBuffer, limit: u64, make_room: &MakeRoom) -> Result<()> {
        let mut run = self.open(make_room);
        run.extend(sorted.pieces(limit)).map(|()| run.close())
    }

    pub(super) fn open<'a>(&'a self, make_room: &'a MakeRoom) -> OpenRun<'a> {
        OpenRun { runs: self, stream: Stream::new(&self.space), rows: 0, bytes: 0, make_room }
    }

    fn write_segment(&self, encoder: &mut Encoder, piece: Rows, out: &mut dyn Write) -> Result<()> {
        let mut write = |block: Block| block.write_to(out).map_err(write_error);
        let last = piece.len() - 1;
        if let (RawKey::Text(key), _) = piece.get(last) {
            self.longest_key.fetch_max(key.len(), Relaxed);
        }
        encoder.rows(piece.slice(last..last + 1), (self.compression)(), &mut write)?;
        match piece.slice(0..last) {
            Rows::Numbers(rows) => write(encoder.numbers(rows)),
            Rows::Texts { bytes, rows } => {
                encoder.sorted_texts(bytes, rows, (self.compression)(), &mut write)
            }
        }
    }
}

impl Render for &Runs {
    fn render(&self, piece: Rows, _: u64, out: &mut dyn Write) -> io::Result<()> {
        self.encoders.with(|encoder| self.write_segment(encoder, piece, out))
    }
}

/// A run that is being written: a piece at a time, or as the bytes that [`Runs`] renders.
pub(super) struct OpenRun<'a> {
    runs: &'a Runs,
    stream: Stream,
    pub rows: u64,
    bytes: u64,
    make_room: &'a MakeRoom<'a>,
}

impl OpenRun<'_> {
    /// Adds sorted `pieces`, which come after all that it has.
    pub fn extend<'p>(&mut self, pieces: impl Iterator<Item = Rows<'p>>) -> Result<()> {
        let (runs, bytes_before, mut rows) = (self.runs, self.bytes, 0);
        let mut out = BufWriter::with_capacity(32 * KIB, &mut *self);
        for piece in pieces {
            runs.render(piece, 0, &mut out).map_err(write_error)?;
            rows += piece.len() as u64;
        }
        out.into_inner().map_err(|failure| write_error(failure.into_error()))?;
        self.rows += rows;
        runs.sorted_rows.fetch_add(rows, Relaxed);
        runs.sorted_bytes.fetch_add(self.bytes - bytes_before, Relaxed);
        Ok(())
    }

    /// Makes it one of the runs.
    pub fn close(self) {
        let OpenRun { runs, stream, rows, .. } = self;
        if rows > 0 && runs.check_room().is_ok() {
            lock(&runs.list).push(Run { segments: stream, rows });
        }
    }
}

impl Write for OpenRun<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(256 * KIB)];
        while self.runs.check_room().is_ok() && !self.stream.append(&[bytes]).map_err(io::Error::other)? {
            if !(self.make_room)() {
                self.runs.has_overflowed.store(true, Relaxed);
            }
        }
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
