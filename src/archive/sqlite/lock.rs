//! Keeps a second run off a table, with a locked file beside the database.
//!
//! The system drops the lock when its process dies. The database file itself cannot serve: closing any
//! descriptor of it would drop the locks that SQLite holds.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use crate::archive::error::{Error, Result};

pub(super) struct LockFile {
    path: PathBuf,
    _locked: File,
}

impl LockFile {
    /// `None` if another run holds the lock.
    pub fn try_take(database: &Path, table: &str) -> Result<Option<LockFile>> {
        let mut path = database.to_owned();
        path.as_mut_os_string().push(format!("-archive-{:016x}.lock", xxh3_64(table.as_bytes())));
        LockFile::try_take_at(&path)
            .map_err(|error| Error::Connection(format!("cannot lock {}: {error}", path.display())))
    }

    fn try_take_at(path: &Path) -> io::Result<Option<LockFile>> {
        loop {
            // Reading is enough to lock a file that another user's killed run left behind.
            let file = File::open(path).or_else(|_| File::options().append(true).create(true).open(path))?;
            match file.try_lock() {
                Ok(()) if is_unlinked(&file)? => {}
                Ok(()) => return Ok(Some(LockFile { path: path.into(), _locked: file })),
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

/// Whether the last holder removed the file between our opening and locking it.
fn is_unlinked(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() == 0)
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // A file that stays behind is only untidy: it is the lock on it that counts.
        let _ = fs::remove_file(&self.path);
    }
}
