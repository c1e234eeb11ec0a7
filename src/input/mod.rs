//! Files, pipes and decoders to chunks of text that end on a boundary.
//!
//! A plain file is cut into windows that any thread reads by position. Everything else is a stream,
//! which one thread at a time reads and decodes while the others count what it has read. This
//! module starts no threads for a pass: the work is done by the callers of `Reader::next`.

mod catalog;
mod compression;
mod directory;
mod encoding;
mod ends;
mod file;
mod gather;
mod gzip;
mod inspect;
mod lookahead;
mod lz4;
mod notices;
#[cfg_attr(not(feature = "parquet"), path = "no_parquet.rs")]
mod parquet;
mod pass;
mod pipe;
#[cfg(target_os = "linux")]
mod relay;
mod signature;
mod source;
mod stream;
#[cfg(test)]
mod tests;
mod window;

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::batch::chunk::{Boundary, CHUNK_PADDING, Header, HeaderRule, Position, Rest};
pub(crate) use inspect::may_be_parquet;
pub(crate) use notices::Notice;
pub(crate) use pass::Pass;
pub use source::Source;

use crate::error::{Error, Place, Result};
use crate::format::Framing;
use crate::options::{KeySpec, Layout};
use crate::progress::Progress;
use crate::sys::sync::lock;
use crate::sys::{KIB, MIB, Size};
use catalog::Catalog;
use encoding::Decoding;
use gather::{Gathered, Totals};
use lookahead::Bytes;
use notices::{Notices, SourceSet};
use source::Access;

/// The chunk size that leaves room in a core's L2 cache for the work on it.
pub(crate) const DEFAULT_CHUNK_SIZE: usize = 256 * KIB;

/// Places in a range that starts further into its file are given as bytes. To count lines, each of
/// a cluster's tasks would have to read all that comes before its own share.
const FAR_SHARE: u64 = 1 << 30;

/// How a pass reads.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub boundary: Boundary,
    /// Bytes read at a time. More than `max_record` counts as `max_record`.
    pub chunk_size: usize,
    /// The most bytes between two boundaries.
    pub max_record: usize,
    /// Streams that may be open at once.
    pub decoders: usize,
    /// The most that each stream's decoder may use.
    pub decoder_memory: usize,
    /// A memory ceiling this many times what a decoder needs would give it that, as a refusal advises.
    pub decoder_share: usize,
}

impl Reading {
    /// The most that one reader holds, with the unfinished record of a stream that it reads.
    pub fn memory_per_reader(&self) -> usize {
        let unfinished = if self.boundary.header.is_some() { self.max_record } else { self.step(usize::MAX) };
        self.buffer_len() + unfinished
    }

    fn buffer_len(&self) -> usize {
        ends::LOOKBEHIND + self.window_len() + self.max_record + 1 + CHUNK_PADDING
    }

    /// No record within one window is too long, so only those that leave it need measuring.
    fn window_len(&self) -> usize {
        self.chunk_size.min(self.max_record).max(1)
    }

    /// How much more to read when `held` bytes have shown no boundary. Doubling keeps the number of
    /// reads low for a long record, however small the chunks.
    fn step(&self, held: usize) -> usize {
        held.min(32 * KIB).max(self.window_len())
    }
}

/// What is shown each byte of each source's text once in a pass, before anything changes it.
///
/// It sees nothing of Parquet files and ranges, which [`Input::reread`] gives.
pub(crate) trait Tap: Send + Sync {
    /// A pass begins.
    fn restart(&self);

    /// A stream's text comes in order, and a plain file's in any order and from any thread.
    fn text(&self, source: usize, offset: u64, text: &[u8]) -> Result<()>;
}

/// The sources of a job, checked and ready to be read.
pub(crate) struct Input {
    entries: Catalog,
    totals: Totals,
    decoding: Decoding,
    framing: Option<Framing>,
    /// Whether places are given as lines; between NULs they are given as bytes.
    has_lines: bool,
    /// The sources whose lines end in a lone CR, so that a place counts those.
    lone_crs: Mutex<SourceSet>,
    notices: Mutex<Notices>,
    tap: Option<Arc<dyn Tap>>,
    /// If the input is Parquet: what the options mean there, and the columns that they need.
    parquet: Option<(KeySpec, parquet::Wanted)>,
}

impl Input {
    /// [`Input::open_within`] for sources that are known to be few.
    #[cfg(any(test, fuzzing))]
    pub fn open(sources: Vec<Source>, spec: &KeySpec) -> Result<Input> {
        Input::open_within(sources, spec, usize::MAX / 4)
    }

    /// Lists directories and looks at the start of each source, under a ceiling of `memory` on the
    /// process. It keeps none open but for pipes.
    pub fn open_within(sources: Vec<Source>, spec: &KeySpec, memory: usize) -> Result<Input> {
        Input::open_as(sources, spec, memory, false)
    }

    /// The same. If it `is_live`, the records of its first pipe do not wait for a chunk to fill.
    pub fn open_as(sources: Vec<Source>, spec: &KeySpec, memory: usize, is_live: bool) -> Result<Input> {
        let decoding = Decoding::new(spec)?;
        let Gathered { catalog, notices, totals } = gather::gather(sources, spec, decoding, memory, is_live)?;
        let mut input = Input {
            entries: catalog,
            totals,
            decoding,
            framing: Framing::new(spec),
            has_lines: !spec.nul_terminated,
            lone_crs: Mutex::default(),
            notices: Mutex::new(notices),
            tap: None,
            parquet: None,
        };
        input.check_one_kind(spec.layout)?;
        if input.totals.first_parquet.is_some() {
            input.parquet = Some(parquet::survey(&mut input, spec, memory)?);
        }
        Ok(input)
    }

    /// Text and Parquet name their fields in different ways, so a job reads one or the other.
    fn check_one_kind(&self, layout: Layout) -> Result<()> {
        let name = |source| self.name(source);
        Err(Error::Usage(match (self.totals.first_parquet.map(name), self.totals.first_text, layout) {
            (Some(parquet), _, _) if !matches!(layout, Layout::Blanks | Layout::Parquet) => {
                format!(
                    "{parquet} is a Parquet file, which has its own columns; leave out the option that names a format"
                )
            }
            (Some(parquet), Some(text), _) => format!(
                "{parquet} is a Parquet file and {} is not; count one kind at a time, as with --glob '*.parquet'",
                name(text)
            ),
            (None, Some(text), Layout::Parquet) => {
                format!("the keys are columns of Parquet files, and {} is not one", name(text))
            }
            _ => return Ok(()),
        }))
    }

    /// If the input is Parquet, the options as its schemas settle them.
    pub fn parquet_keys(&self) -> Option<&KeySpec> {
        self.parquet.as_ref().map(|(keys, _)| keys)
    }

    pub fn set_tap(&mut self, tap: Arc<dyn Tap>) {
        self.tap = Some(tap);
    }

    /// The name of each source, and when a file with a path was last modified, as [`Position::source`] counts them.
    pub fn describe(&self) -> impl ExactSizeIterator<Item = (String, Option<SystemTime>)> {
        self.entries.iter().map(|entry| {
            let modified = || entry.file()?.path()?.metadata().ok()?.modified().ok();
            (entry.name.clone(), modified())
        })
    }

    /// The path of each source that has one, with directories expanded.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.entries.iter().filter_map(|entry| Some(entry.file()?.path()?.into()))
    }

    /// A source's text, outside any pass; of Parquet, the file's own bytes. `None` is a pipe.
    pub fn reread(&self, source: usize) -> Option<io::Result<Box<dyn Read + '_>>> {
        let entry = self.entries.get(source);
        let file = entry.file()?.open();
        Some(file.and_then(|file| -> io::Result<Box<dyn Read>> {
            Ok(match &entry.access {
                Access::Windows(_, share) => {
                    let text = &share.boundaries;
                    Box::new(file.starting_at(share.mark + text.start).take(text.end - text.start))
                }
                Access::Parquet(..) => Box::new(file),
                _ => Box::new(self.decoding.text(Box::new(file), self.memory_outside_passes())?.bytes),
            })
        }))
    }

    /// Whether a source can be read only once.
    pub fn is_pipe(&self, source: usize) -> bool {
        self.entries.get(source).file().is_none()
    }

    /// Whether there can be more than one pass.
    pub fn rereadable(&self) -> bool {
        self.stored_bytes().is_some()
    }

    /// What a whole pass adds to its progress, if that is known.
    pub fn stored_bytes(&self) -> Option<u64> {
        (self.totals.pipes == 0).then_some(self.totals.stored_bytes)
    }

    /// What one decoder needs, going by the first header of each source.
    pub fn decoder_memory(&self) -> usize {
        self.totals.decoder_memory
    }

    /// What a decoder may take while no pass holds any memory.
    fn memory_outside_passes(&self) -> usize {
        self.decoder_memory() + self.totals.spare_memory
    }

    /// The number of sources that are read in sequence.
    pub fn streams(&self) -> usize {
        self.totals.streams
    }

    /// What the list of sources itself takes, which matters when there are very many.
    pub fn memory(&self) -> usize {
        self.entries.memory() + self.totals.spent_memory
    }

    /// Up to `len` bytes of the first source that has any text, before the first pass. Whatever
    /// goes wrong only ends the preview: the pass will meet it again, and report it.
    pub fn preview(&self, len: usize) -> (Vec<u8>, Rest) {
        let mut text = Vec::new();
        for entry in self.entries.iter() {
            let mut read = |stored: Bytes<'_>| {
                let decoded = self.decoding.text(stored, self.memory_outside_passes())?;
                decoded.bytes.take(len as u64).read_to_end(&mut text)
            };
            let outcome = match &entry.access {
                Access::Windows(file, share) => file
                    .open()
                    .and_then(|file| file.starting_at(share.mark).take(len as u64).read_to_end(&mut text)),
                Access::Decoded(file) | Access::Parquet(file, _) => {
                    file.open().and_then(|file| read(Box::new(file)))
                }
                Access::Once(pipe) => {
                    lock(pipe).as_mut().map_or(Ok(0), |pipe| read(Box::new(pipe.preview())))
                }
            };
            match outcome {
                Ok(0) => {}
                Ok(read) if read < len => break,
                _ => return (text, Rest::OutOfReach),
            }
        }
        (text, Rest::Nothing)
    }

    /// Starts reading all sources from their beginning.
    pub fn pass(&self, reading: Reading, progress: &Progress) -> Result<Pass<'_>> {
        if let Some(entry) = self.entries.unpacked().find(|entry| entry.is_spent()) {
            return Err(Error::Usage(format!("{} cannot be read twice", entry.name)));
        }
        self.tap.iter().for_each(|tap| tap.restart());
        Ok(Pass::new(self, reading, progress.clone()))
    }

    /// Names a position for a message. For a plain file this reads up to it, to count lines.
    pub fn place(&self, position: Position) -> Place {
        let entry = self.entries.get(position.source);
        let line = match &entry.access {
            Access::Windows(file, share) if self.has_lines && share.boundaries.start < FAR_SHARE => {
                let line_end = if lock(&self.lone_crs).contains(position.source) { b'\r' } else { b'\n' };
                let before = share.mark..share.mark + position.offset;
                file.count_lines(before, line_end).ok().map(|lines| lines + 1)
            }
            Access::Parquet(..) => Some(position.offset + 1),
            _ => position.line,
        };
        Place { file: entry.name.clone(), line, offset: position.offset }
    }

    /// What the user should know about how the sources were read.
    pub fn notices(&self) -> Vec<String> {
        self.listing_notice().into_iter().chain(Notice::abridge(self.content_notices())).collect()
    }

    /// The first part of that: which files in directories are not read.
    pub fn listing_notice(&self) -> Option<String> {
        lock(&self.notices).passed_over.line()
    }

    /// The second part: what was passed over at the top of sources.
    pub fn content_notices(&self) -> Vec<Notice> {
        lock(&self.notices).on_contents()
    }

    fn name(&self, source: usize) -> String {
        self.entries.get(source).name.clone()
    }

    /// Where a source's text begins.
    fn start_of(&self, source: usize) -> Position {
        let is_stream = !matches!(self.entries.get(source).access, Access::Windows(..));
        Position { source, offset: 0, line: (is_stream && self.has_lines).then_some(1) }
    }

    fn show_tap(&self, source: usize, offset: u64, text: &[u8]) -> Result<()> {
        self.tap.as_ref().filter(|_| !text.is_empty()).map_or(Ok(()), |tap| tap.text(source, offset, text))
    }

    /// Reads the top of a CSV source into `room` until `rule` finds the header, and returns that and
    /// the bytes read. `read` fills a slice from an index on, and returns how far the text reaches.
    fn read_header(
        &self,
        source: usize,
        rule: &dyn HeaderRule,
        room: &mut [u8],
        mut read: impl FnMut(&mut [u8], usize) -> Result<usize>,
    ) -> Result<(Header, usize)> {
        let mut len = 0;
        loop {
            let wanted = (4 * len).max(512).min(room.len());
            len = read(&mut room[..wanted], len)?;
            let rest = match len {
                _ if len < wanted => Rest::Nothing,
                _ if len == room.len() => Rest::OutOfReach,
                _ => Rest::Available,
            };
            let refusal =
                |(index, cause)| self.refusal(self.start_of(source).after(&room[..index], b'\n'), cause);
            match rule.find(&room[..len], rest).map_err(refusal)? {
                Some(header) => {
                    if header.lone_cr {
                        lock(&self.lone_crs).insert(source);
                    }
                    if let Some(notice) = &header.notice {
                        lock(&self.notices).titles.add(source, format!("{}: {notice}", self.name(source)));
                    }
                    return Ok((header, len));
                }
                None if rest == Rest::Available => {}
                None => {
                    let limit = Size(len as u64 - 1);
                    let cause = format!(
                        "found no header in the first {limit}; if a row is that long, raise --max-key or -m, \
                         and if not, look for a quote that is never closed"
                    );
                    return Err(self.refusal(self.start_of(source), cause));
                }
            }
        }
    }

    fn refusal(&self, position: Position, cause: String) -> Error {
        Error::Input { place: self.place(position), cause }
    }
}

/// What the decoder takes of data that starts with `head`, if that is compressed.
pub(crate) fn decoder_memory(head: &[u8]) -> Option<usize> {
    compression::is_compressed(head).then(|| compression::stream_memory(head))
}

/// The plain bytes of something small that may be compressed as inputs are, such as a stop list.
///
/// What a job would refuse as no text, such as a zip archive, is refused here too. No budget covers
/// the decoder, which touches a few megabytes more than the caller reads.
pub fn decompress<'a>(stored: impl Read + Send + 'a) -> io::Result<impl Read + 'a> {
    const LARGEST_WINDOW: usize = 256 * MIB;
    let mut plain = compression::decompress(Box::new(stored), LARGEST_WINDOW)?;
    match signature::identify(plain.peek(signature::SIGNATURE_LEN)?, false) {
        Some(not_text) => Err(not_text.into()),
        None => Ok(plain),
    }
}
