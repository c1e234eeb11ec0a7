//! Chunks to records and their fields: lines, logs, CSV and JSON.
//!
//! A parser finds the fields that a job reads, and hands them to `extract` a batch of rows at a time.
//! A new format is a file that implements [`Format`], and a line in [`format_for`].

mod csv;
mod fields;
mod frame;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod hints;
mod json;
mod lines;
mod log;
mod logfmt;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod pending;
pub(crate) mod quotes;
mod spellings;
#[cfg(test)]
mod twins;
mod worker;

use std::cell::LazyCell;

pub(crate) use self::csv::{may_be_first_of_list, may_end_in_totals};
pub(crate) use self::frame::{Framer, Framing};
pub(crate) use self::worker::Worker;
use crate::batch::KeyType;
use crate::batch::chunk::{Boundary, Chunk, Rest};
use crate::error::{Error, Result};
use crate::extract::rows::Rows;
use crate::extract::{Extractor, Limits, keep_whole_names};
use crate::options::{KeySpec, Layout};
use crate::sys::{Ceilings, KIB};

/// The bytes of the first source in which names are looked for.
pub(crate) const HEAD_LEN: usize = 256 * KIB;

/// An input format, checked against the fields that a job reads. The threads share it.
trait Format: Send + Sync {
    /// One thread's parser.
    fn syntax<'f>(&'f self, extractor: &'f Extractor) -> Box<dyn Syntax + 'f>;

    /// Where a chunk of whole records may end.
    fn boundary(&self, extractor: &Extractor) -> Boundary {
        Boundary::after([extractor.lines.terminator])
    }

    /// The most memory that one thread's parser takes, with the fields that it copies out of a chunk.
    fn memory(&self, _extractor: &Extractor, _max_record: usize) -> usize {
        0
    }

    /// Whether records are found by [`Lines`](lines::Lines), so that its rules for line ends hold.
    fn has_lines(&self) -> bool {
        true
    }

    /// Whether one record may give several rows.
    fn has_several_rows(&self) -> bool {
        false
    }
}

/// Finds the records of a chunk, and a cell for each slot in them.
trait Syntax: Send {
    /// Gives `rows` each record. Trouble with the input is noted there, as a skip or a fault.
    fn parse(&mut self, chunk: &Chunk, rows: &mut Rows) -> Result<()>;
}

fn format_for(extractor: &Extractor) -> Result<Box<dyn Format>> {
    let names = &extractor.selection.names;
    Ok(match extractor.spec.layout {
        Layout::Csv { .. } => Box::new(csv::Csv::new(extractor)?),
        #[cfg(feature = "parquet")]
        Layout::Parquet => Box::new(parquet::Parquet),
        Layout::Json => Box::new(json::Json::new(&extractor.spec, extractor)?),
        Layout::Log => Box::new(log::Log::new(extractor)?),
        Layout::Logfmt => Box::new(logfmt::Logfmt),
        #[cfg(not(feature = "parquet"))]
        Layout::Parquet => Box::new(fields::Numbered::new(names)?),
        Layout::Blanks | Layout::Delimited(_) => Box::new(fields::Numbered::new(names)?),
    })
}

/// `spec`, with each field that could be read in several ways spelled out as the start of the input has it.
/// `None` means that nothing changes.
///
/// `preview` gives up to so many bytes of the input's start, and whether they are all of it.
pub(crate) fn settle_field_lists(
    spec: &KeySpec,
    preview: impl Fn(usize) -> (Vec<u8>, Rest),
) -> Option<KeySpec> {
    let head = LazyCell::new(|| preview(HEAD_LEN));
    let settled = match spec.layout {
        Layout::Csv { .. } => csv::settle(spec, || (&head.0, head.1)),
        Layout::Json | Layout::Log | Layout::Logfmt => {
            keep_whole_names(spec, |name| name.contains(':') && has_field(spec, &head.0, name))
        }
        _ => return None,
    };
    (settled != *spec).then_some(settled)
}

/// Whether an input that starts with `head` has a field of this name, which has a colon in it.
fn has_field(spec: &KeySpec, head: &[u8], name: &str) -> bool {
    match spec.layout {
        Layout::Json => json::has_field(head, name),
        Layout::Log => log::has_field(spec, head, name),
        Layout::Logfmt => {
            head.split(|&byte| byte == b'\n').any(|line| logfmt::keys_in(line).contains(&name.as_bytes()))
        }
        _ => false,
    }
}

/// A checked [`KeySpec`], which the threads of a job share.
pub(crate) struct Parser {
    pub extractor: Extractor,
    format: Box<dyn Format>,
}

impl Parser {
    pub fn new(spec: &KeySpec) -> Result<Parser> {
        Parser::within(spec, None)
    }

    /// With `ceilings`, regular expressions are compiled within their memory.
    pub fn within(spec: &KeySpec, ceilings: Option<&Ceilings>) -> Result<Parser> {
        if spec.log_format.is_some() && spec.layout != Layout::Log {
            return Err(Error::Usage("a log format needs the layout of a log".into()));
        }
        let extractor = Extractor::within(spec, ceilings)?;
        Ok(Parser { format: format_for(&extractor)?, extractor })
    }

    pub fn key_type(&self) -> &KeyType {
        self.extractor.key_type()
    }

    /// Where a chunk for [`Worker::extract`] may end.
    pub fn boundary(&self) -> Boundary {
        self.extractor.piece_boundary().unwrap_or_else(|| self.record_boundary())
    }

    /// Where a chunk of whole records may end.
    pub fn record_boundary(&self) -> Boundary {
        self.format.boundary(&self.extractor)
    }

    pub fn worker(&self, limits: Limits) -> Worker<'_> {
        Worker::new(self, limits)
    }

    /// The most memory that one worker takes in [`Worker::extract`].
    pub fn worker_memory(&self, limits: Limits) -> usize {
        self.extractor.worker_memory(limits) + self.format.memory(&self.extractor, limits.max_record)
    }
}
