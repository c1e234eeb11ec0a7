//! `--stop-words` and `--only-keys` with more keys than memory holds.
//!
//! They are read as streams, and joined with the input in the partitions: a count's with its keys ([`Listing`]), and
//! a filter's with its records, as for `--in`. A range of addresses cannot be joined, so the input's own keys within
//! it stand for it.
//!
//! [`Listing`]: super::listing::Listing

use super::Scanner;
use super::lists::ListFiles;
use crate::batch::{BatchSink, Picker, RawKey};
use crate::error::{Error, Result};
use crate::extract::Fault;
use crate::extract::lists::{List, Listed, Lists, reading_memory};
use crate::extract::ranges::RangeSetBuilder;
use crate::progress::Progress;
use crate::sys::{KIB, PROCESS};

/// A line of a list may take this part of the memory that the job has to divide, or the least.
const LINE_PART: usize = 96;
const LEAST_LINE: usize = 64 * KIB;
/// Ranges are held in this part of it, and the input is read each time that it is full.
const RANGES_PART: usize = 48;

pub(crate) struct LargeLists {
    files: ListFiles,
    /// The memory that the job has to divide.
    room: usize,
}

impl LargeLists {
    /// For a job under a `ceiling` that has `held` some of it already.
    pub fn new(files: ListFiles, ceiling: usize, held: usize) -> Self {
        LargeLists { files, room: ceiling.saturating_sub(PROCESS + held) }
    }

    /// What reading them takes, beside their decoder.
    pub fn memory(&self) -> usize {
        reading_memory(self.longest_line()) + self.room / RANGES_PART
    }

    fn longest_line(&self) -> usize {
        (self.room / LINE_PART).max(LEAST_LINE)
    }

    /// Gives `sink` the keys of the lists whose keys are `wanted`, or of those whose keys are not.
    pub fn read(&self, scanner: &Scanner, wanted: bool, sink: &mut BatchSink) -> Result<()> {
        let (extractor, mut picker) = (&scanner.parser.extractor, Picker::default());
        let (longest_line, mut ranges) = (self.longest_line(), RangeSetBuilder::default());
        for list in List::all(&extractor.spec).filter(|list| matches!(list, List::OnlyFile(_)) == wanted) {
            extractor.read_list(list, &|path| self.files.open(path), longest_line, &mut |listed| {
                let keys = match listed {
                    Listed::Keys(keys) => keys,
                    Listed::Range(range) => {
                        ranges.push(range);
                        let is_full = ranges.memory() >= self.room / RANGES_PART;
                        return if is_full { read_within(scanner, &mut ranges, sink) } else { Ok(()) };
                    }
                };
                // No record has a longer key.
                let is_too_long =
                    |key| matches!(key, RawKey::Text(text) if text.len() > scanner.limits.max_key);
                picker.choose((0..keys.len()).map(|row| !is_too_long(keys.key(row))));
                scanner.engine.progress.advance(0).and_then(|()| sink(picker.pick(keys)))
            })?;
        }
        if ranges.is_empty() { Ok(()) } else { read_within(scanner, &mut ranges, sink) }
    }
}

/// Empties `ranges`, and gives `sink` the keys of the input that lie within them.
fn read_within(scanner: &Scanner, ranges: &mut RangeSetBuilder, sink: &mut BatchSink) -> Result<()> {
    if !scanner.input.rereadable() {
        return Err(Error::Memory(
            "where the input is a pipe, a list with ranges of addresses must fit in memory; raise -m, or give a file"
                .into(),
        ));
    }
    let (within, mut picker) = (Lists::within(std::mem::take(ranges).finish()), Picker::default());
    let pass = scanner.input.pass(scanner.reading.clone(), &Progress::default())?;
    let (mut reader, mut worker) = (pass.reader()?, scanner.parser.worker(scanner.limits));
    while let Some(chunk) = reader.next()? {
        scanner.engine.progress.advance(0)?;
        // A fault of the input is left for the pass that joins its records.
        if let Err(Fault::Other(error)) =
            worker.extract(chunk, &mut |keys| sink(within.filter(keys, &mut picker)))
        {
            return Err(error);
        }
    }
    Ok(())
}
