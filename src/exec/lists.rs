//! Opens the lists that a job's options name: the user's files, and the copies that a store keeps.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::extract::Extractor;
use crate::extract::lists::{List, Lists, Loaded};
use crate::input::{self, decompress};
use crate::options::KeySpec;
use crate::store::{Digest, Store, StoredList};
use crate::sys::{Ceilings, KIB, MIB, PROCESS, Size};

/// Where a list may be compressed, its decoder gets this share of the memory.
const DECODER_SHARE: usize = 4;
/// Lists that are sent to other machines, in several copies at a time, may take this share of the memory.
const SHIPPED_SHARE: usize = 16;
/// About what a job takes at least besides its lists, for advice that is given before it is planned.
const REST_OF_JOB: usize = 12 * MIB;

/// A list that fits in memory is read only once, as it may be a pipe.
pub(crate) struct ListFiles {
    stored: Vec<StoredList>,
    /// The text of lists that other machines will need, by their paths on this one.
    pub shipped: Vec<(PathBuf, Arc<[u8]>)>,
    /// The paths of lists that have been read, each with a copy to read in its place.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// The job's memory ceiling.
    memory: usize,
}

impl ListFiles {
    /// Those of a job that makes keys as `model` did, if it has one.
    pub fn new(model: Option<&Store>, ceilings: &Ceilings) -> Self {
        ListFiles {
            stored: model.into_iter().flat_map(Store::lists).collect(),
            shipped: Vec::new(),
            copies: Vec::new(),
            memory: ceilings.memory,
        }
    }

    /// The text of the list at `path`.
    pub fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        if let Some(text) = self.open_copy(path) {
            return text;
        }
        let (head, rest) = read_head(path)?;
        let needs = input::decoder_memory(&head).unwrap_or(0);
        let text = decompress(Cursor::new(head).chain(rest))?;
        Ok(match self.decoder_memory() {
            allowed if needs > allowed => Box::new(Short { text: text.take(allowed as u64), needs }),
            _ => Box::new(text),
        })
    }

    /// The same if the job has a copy of it, which is not compressed.
    fn open_copy(&self, path: &Path) -> Option<io::Result<Box<dyn Read>>> {
        if let Some((_, copy)) = self.copies.iter().find(|(original, _)| original == path) {
            Some(File::open(copy).map(|file| Box::new(file) as _))
        } else if let Some((_, text)) = self.shipped.iter().find(|(original, _)| original == path) {
            Some(Ok(Box::new(Cursor::new(Arc::clone(text)))))
        } else {
            let stored = self.stored.iter().find(|stored| stored.path == path)?;
            Some(stored.open().map(|text| Box::new(text) as _))
        }
    }

    /// Reads the files that `keys` name into [`shipped`](Self::shipped), for tasks that have `memory`.
    pub fn ship(&mut self, keys: &KeySpec, memory: usize) -> Result<()> {
        self.memory = memory;
        for list in List::all(keys) {
            let (List::StopFile(path) | List::OnlyFile(path)) = list else { continue };
            let (mut text, room) = (Vec::new(), (memory / SHIPPED_SHARE).saturating_sub(self.memory()));
            list.open(&|path| self.open(path))?
                .take(room as u64 + 1)
                .read_to_end(&mut text)
                .map_err(list.failed())?;
            if text.len() > room {
                return Err(Error::Memory(format!(
                    "with {} the lists pass {}, and each task gets a copy; raise -m to {SHIPPED_SHARE} times their size",
                    path.display(),
                    Size((memory / SHIPPED_SHARE) as u64),
                )));
            }
            self.shipped.push((path.into(), text.into()));
        }
        Ok(())
    }

    /// The memory that it holds.
    pub fn memory(&self) -> usize {
        self.shipped.iter().map(|(_, text)| text.len()).sum()
    }

    fn decoder_memory(&self) -> usize {
        self.memory.saturating_sub(PROCESS) / DECODER_SHARE
    }

    /// Reads the lists of `keys`, to give what a store would know them by.
    pub fn digests(&self, keys: &KeySpec) -> Result<Vec<Digest>> {
        List::all(keys)
            .map(|list| Digest::of(list.open(&|path| self.open(path))?).map_err(list.failed()))
            .collect()
    }

    /// What decompressing the lists of `spec` may take.
    pub fn decoder_for(&self, spec: &KeySpec) -> usize {
        let is_plain = |path: &Path| {
            self.open_copy(path).is_some()
                || path.is_file()
                    && read_head(path).is_ok_and(|(head, _)| input::decoder_memory(&head).is_none())
        };
        if spec.stop_files.iter().chain(&spec.only_files).all(|path| is_plain(path)) {
            0
        } else {
            self.decoder_memory()
        }
    }

    /// Whether `spec` has lists in files, and each can be read again.
    pub fn can_repeat(&self, spec: &KeySpec) -> bool {
        let mut paths = spec.stop_files.iter().chain(&spec.only_files).peekable();
        paths.peek().is_some() && paths.all(|path| self.open_copy(path).is_some() || path.is_file())
    }

    /// Reads the lists of `extractor`, while the job holds `held` memory. A refusal is quicker, but its advice
    /// is of no use, if the caller `has_other_way`.
    pub fn load(&self, extractor: &Extractor, held: usize, has_other_way: bool) -> Result<Lists> {
        let decoder = self.decoder_for(&extractor.spec);
        let needs = match Lists::load(
            extractor,
            &|path| self.open(path),
            self.memory.saturating_sub(PROCESS + held + decoder),
            !has_other_way,
        )? {
            Loaded::Fit(lists) => return Ok(*lists),
            Loaded::TooLarge { needs } => needs.map(|needs| needs + held),
        };
        let remedy = needs.map_or("; no memory would hold so many keys".into(), |needs| {
            let decoder = if decoder > 0 { needs / (DECODER_SHARE - 1) } else { 0 };
            format!(
                "; -m {} would do",
                Size((PROCESS + needs + decoder.max(REST_OF_JOB)).next_multiple_of(MIB) as u64)
            )
        });
        Err(Error::Memory(format!(
            "{} of memory is too little for the keys of the lists{remedy}",
            Size(self.memory as u64)
        )))
    }
}

/// Enough of a file to tell how it is compressed, and the rest of it.
fn read_head(path: &Path) -> io::Result<(Vec<u8>, File)> {
    let (mut head, mut file) = (Vec::new(), File::open(path)?);
    file.by_ref().take(4 * KIB as u64).read_to_end(&mut head)?;
    Ok((head, file))
}

/// Text whose decoder `needs` more memory than it may have. It touches no more of its window than it has
/// given out, so the text can be read if it is short enough.
struct Short<R> {
    text: io::Take<R>,
    needs: usize,
}

impl<R: Read> Read for Short<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.text.limit() > 0 {
            return self.text.read(bytes);
        }
        let enough = Size((PROCESS + self.needs * DECODER_SHARE).next_multiple_of(MIB) as u64);
        Err(io::Error::other(format!(
            "decompressing it takes {}; use -m {enough}, or decompress it first",
            Size(self.needs as u64)
        )))
    }
}
