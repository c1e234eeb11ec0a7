//! One reading of all sources, shared out among threads.
//!
//! A reader with nothing to read lends its buffer and waits. Whoever is reading a stream then hands
//! over each piece and carries on in a lent buffer, so a decoder that is the bottleneck never pauses
//! and stays on its core. There are never more buffers than readers, and no lock is held over a read.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, ThreadId};

use rustix::process::{Resource, getrlimit};

use super::source::Access;
use super::stream::Stream;
use super::window::Windows;
use super::{Input, Reading, parquet};
use crate::batch::Frame;
use crate::batch::cells::Cells;
use crate::batch::chunk::{CHUNK_PADDING, Chunk, Header, Position};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sys::Buffer;
use crate::sys::sync::{Wait, lock};

/// A chunk's place in a buffer, and what is known of it.
pub(super) struct Piece {
    pub text: Range<usize>,
    pub start: Position,
    pub mid_record: bool,
    pub frame: Frame,
    pub header: Option<Arc<Header>>,
    pub following: Vec<u8>,
    pub cells: Option<Cells>,
    /// The progress that it stands for.
    pub stored_bytes: u64,
}

impl Piece {
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    pub fn empty(start: Position) -> Self {
        Piece {
            frame: Frame::Lines,
            text: 0..0,
            start,
            mid_record: false,
            header: None,
            following: Vec::new(),
            cells: None,
            stored_bytes: 0,
        }
    }
}

/// A stream: what one thread at a time cuts into pieces.
pub(super) trait Cut<'a>: Send {
    /// Reads the next piece into `buffer`.
    fn cut(&mut self, buffer: &mut [u8], reading: &Reading) -> Result<Piece>;

    /// Whether the last piece has been cut.
    fn has_ended(&self) -> bool;

    /// Another stream that takes over a part of what is left, if that can be read on its own.
    fn split_off(&self) -> Option<OpenStream<'a>> {
        None
    }
}

pub(super) type OpenStream<'a> = Box<dyn Cut<'a> + 'a>;

/// A piece with its rank and the buffer that holds it.
struct Filled {
    buffer: Buffer<u8>,
    piece: Piece,
    rank: u64,
}

/// One reading of all sources. Each record is in exactly one chunk of one of its readers.
pub(crate) struct Pass<'a> {
    input: &'a Input,
    reading: Reading,
    progress: Progress,
    is_ordered: bool,
    /// The windows that are left out after each one that is read.
    skipped: u64,
    max_open: usize,
    schedule: Mutex<Schedule<'a>>,
    /// Signalled when a waiting reader may have something to do.
    changed: Condvar,
    stopped: Arc<AtomicBool>,
    stored_bytes: AtomicU64,
}

#[derive(Default)]
struct Schedule<'a> {
    next_source: usize,
    next_rank: u64,
    /// The plain file that is being shared out, and its windows that no reader has taken.
    current: Option<(Arc<Windows<'a>>, Range<u64>)>,
    /// Sources that are open, and how many of them are streams.
    open: usize,
    open_streams: usize,
    /// Open streams that no reader is reading, and the thread that last read each.
    idle: Vec<(Option<ThreadId>, OpenStream<'a>)>,
    /// Between them, these two hold one buffer for each waiting reader.
    lent: Vec<Buffer<u8>>,
    handed_over: VecDeque<Filled>,
}

enum Task<'a> {
    Window { file: Arc<Windows<'a>>, index: u64, rank: u64 },
    Open(usize),
    Continue(OpenStream<'a>),
}

impl<'a> Pass<'a> {
    pub(super) fn new(input: &'a Input, reading: Reading, progress: Progress) -> Self {
        // Most descriptors are left to temporary files and to the program around this one.
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Pass {
            input,
            reading,
            progress,
            is_ordered: false,
            skipped: 0,
            max_open: (descriptors / 6).clamp(1, 1024) as usize,
            schedule: Mutex::default(),
            changed: Condvar::new(),
            stopped: Arc::default(),
            stored_bytes: AtomicU64::new(0),
        }
    }

    /// Makes [`Chunk::rank`] follow the input. Streams are then read one by one, and chunks may be empty.
    pub fn ordered(self) -> Self {
        Pass { is_ordered: true, ..self }
    }

    /// Makes it a sample, which leaves out so many `windows` of a plain file after each that it reads. Those of CSV
    /// cannot be read so, as each needs the quote state of the one before.
    pub fn skipping(self, windows: u64) -> Self {
        Pass { skipped: windows, ..self }
    }

    /// A reader for one thread.
    pub fn reader(&self) -> Result<Reader<'_, 'a>> {
        let buffer = Some(Buffer::zeroed(self.reading.buffer_len())?);
        Ok(Reader { pass: self, buffer, header: None, following: Vec::new(), cells: None })
    }

    /// Makes every reader end soon, as if the input had. An error from any reader does so too.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
        self.wake_all(lock(&self.schedule));
    }

    /// The progress made by the chunks handed out so far.
    pub fn stored_bytes_read(&self) -> u64 {
        self.stored_bytes.load(Relaxed)
    }

    /// Gets the next piece, in `buffer` or in another that it is exchanged for.
    fn fill(&self, mut buffer: Buffer<u8>) -> Result<Option<Filled>> {
        let (wait, mut schedule) = (Wait::begin(), lock(&self.schedule));
        let task = loop {
            if self.stopped.load(Relaxed) {
                return Ok(None);
            } else if let Some(task) = self.next_task(&mut schedule) {
                break task;
            } else if schedule.open_streams == 0 && schedule.next_source == self.input.entries.len() {
                return Ok(None);
            }
            schedule.lent.push(buffer);
            schedule = wait.on(&self.changed, &self.schedule, schedule);
            if let Some(filled) = schedule.handed_over.pop_front() {
                return Ok(Some(filled));
            }
            buffer = schedule.lent.pop().expect("each waiting reader has left a buffer");
        };
        drop(schedule);
        match task {
            Task::Window { file, index, rank } => {
                let piece = file.cut(index, &mut buffer, &self.reading, &self.stopped)?;
                if let Some(file) = Arc::into_inner(file) {
                    file.close()?;
                    let mut schedule = lock(&self.schedule);
                    schedule.open -= 1;
                    self.wake_all(schedule);
                }
                Ok(piece.map(|piece| Filled { buffer, piece, rank }))
            }
            Task::Open(source) => match self.open_stream(source) {
                Ok(stream) => self.read_stream(stream, buffer),
                Err(error) => self.unless_stopped(error),
            },
            Task::Continue(stream) => self.read_stream(stream, buffer),
        }
    }

    fn open_stream(&self, source: usize) -> Result<OpenStream<'a>> {
        match &self.input.entries.get(source).access {
            Access::Parquet(file, range) => parquet::open(self.input, source, file, range),
            _ => Ok(Box::new(Stream::open(self.input, source, &self.reading, &self.stopped)?)),
        }
    }

    fn next_task(&self, schedule: &mut Schedule<'a>) -> Option<Task<'a>> {
        // A stream's window is still in the cache of the core that last read it.
        let own = schedule.idle.iter().position(|(reader, _)| *reader == Some(thread::current().id()));
        if let Some(index) = own.or(schedule.idle.len().checked_sub(1)) {
            return Some(Task::Continue(schedule.idle.swap_remove(index).1));
        }
        let (file, mut windows) = match schedule.current.take() {
            Some(current) => current,
            None => {
                let source = schedule.next_source;
                let entry = (source < self.input.entries.len()).then(|| self.input.entries.get(source))?;
                let is_stream = !matches!(entry.access, Access::Windows(..));
                if schedule.open == self.max_open
                    || (self.is_ordered && schedule.open_streams > 0)
                    || (is_stream && schedule.open_streams >= self.reading.decoders.max(1))
                {
                    return None;
                }
                schedule.next_source += 1;
                schedule.open += 1;
                let Access::Windows(stored, share) = &entry.access else {
                    schedule.open_streams += 1;
                    return Some(Task::Open(source));
                };
                let file = Windows::new(self.input, source, stored.clone(), share.clone());
                let windows = 0..file.count(&self.reading);
                (Arc::new(file), windows)
            }
        };
        let index = windows.next()?;
        windows.start += self.skipped;
        if !windows.is_empty() {
            schedule.current = Some((file.clone(), windows));
        }
        Some(Task::Window { file, index, rank: schedule.take_rank() })
    }

    /// Reads pieces for waiting readers as long as there are any, and then one for the caller.
    fn read_stream(&self, mut stream: OpenStream<'a>, mut buffer: Buffer<u8>) -> Result<Option<Filled>> {
        self.share_out(&*stream);
        while !self.stopped.load(Relaxed) {
            let piece = match stream.cut(&mut buffer, &self.reading) {
                Ok(piece) => piece,
                Err(error) => return self.unless_stopped(error),
            };
            // A finished stream gives up its decoder and descriptor before another may take their place.
            let unfinished = Some(stream).filter(|stream| !stream.has_ended());
            let mut schedule = lock(&self.schedule);
            let filled = Filled { buffer, piece, rank: schedule.take_rank() };
            let Some(unfinished) = unfinished else {
                schedule.open -= 1;
                schedule.open_streams -= 1;
                self.wake_all(schedule);
                return Ok(Some(filled));
            };
            let Some(lent) = schedule.lent.pop() else {
                schedule.idle.push((Some(thread::current().id()), unfinished));
                return Ok(Some(filled));
            };
            schedule.handed_over.push_back(filled);
            drop(schedule);
            self.changed.notify_one();
            (stream, buffer) = (unfinished, lent);
        }
        Ok(None)
    }

    /// Offers a part of `stream` to other readers, if there is room for another stream.
    fn share_out(&self, stream: &dyn Cut<'a>) {
        let mut schedule = lock(&self.schedule);
        if !self.is_ordered
            && schedule.open_streams < self.reading.decoders
            && schedule.open < self.max_open
            && let Some(part) = stream.split_off()
        {
            schedule.open += 1;
            schedule.open_streams += 1;
            schedule.idle.push((None, part));
            self.wake_all(schedule);
        }
    }

    /// Stopping a pass makes a wait for a pipe fail, which is no news.
    fn unless_stopped(&self, error: Error) -> Result<Option<Filled>> {
        if self.stopped.load(Relaxed) { Ok(None) } else { Err(error) }
    }

    fn wake_all(&self, schedule: MutexGuard<'_, Schedule<'a>>) {
        let some_wait = !schedule.lent.is_empty();
        drop(schedule);
        if some_wait {
            self.changed.notify_all();
        }
    }
}

impl Schedule<'_> {
    fn take_rank(&mut self) -> u64 {
        let next = self.next_rank + 1;
        mem::replace(&mut self.next_rank, next)
    }
}

/// One thread's share of a [`Pass`]. It holds at most [`Reading::memory_per_reader`] bytes.
pub(crate) struct Reader<'p, 'a> {
    pass: &'p Pass<'a>,
    /// `None` once the pass has ended.
    buffer: Option<Buffer<u8>>,
    header: Option<Arc<Header>>,
    following: Vec<u8>,
    cells: Option<Cells>,
}

impl Reader<'_, '_> {
    /// The next chunk, or `None` when there is none left for this reader.
    pub fn next(&mut self) -> Result<Option<Chunk<'_>>> {
        let pass = self.pass;
        let Some(Filled { buffer, piece, rank }) = self.next_piece().inspect_err(|_| pass.stop())? else {
            return Ok(None);
        };
        (self.header, self.following, self.cells) = (piece.header, piece.following, piece.cells);
        let padded = &mut self.buffer.insert(buffer)[piece.text.start..piece.text.end + CHUNK_PADDING];
        Ok(Some(Chunk {
            padded,
            start: piece.start,
            rank,
            mid_record: piece.mid_record,
            frame: piece.frame,
            header: self.header.as_deref(),
            following: &self.following,
            cells: self.cells.as_ref(),
        }))
    }

    fn next_piece(&mut self) -> Result<Option<Filled>> {
        while let Some(buffer) = self.buffer.take()
            && let Some(filled) = self.pass.fill(buffer)?
        {
            self.pass.stored_bytes.fetch_add(filled.piece.stored_bytes, Relaxed);
            self.pass.progress.advance(filled.piece.stored_bytes)?;
            if self.pass.is_ordered || !filled.piece.text.is_empty() {
                return Ok(Some(filled));
            }
            self.buffer = Some(filled.buffer);
        }
        Ok(None)
    }
}

impl Drop for Reader<'_, '_> {
    /// A reader that panics may be holding a stream that others wait for.
    fn drop(&mut self) {
        if thread::panicking() {
            self.pass.stop();
        }
    }
}
