//! What a job may use.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a job may use. What is `None` is chosen from the machine and the input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// Ceiling on the process's resident memory, in bytes; at least 16 MiB (`-m`).
    pub memory: Option<u64>,
    /// Ceiling on the temporary disk space held at once, in bytes (`--disk`).
    pub disk: Option<u64>,
    /// Where temporary files go (`-T`).
    pub temp_dir: Option<PathBuf>,
    /// The most threads to use; fewer run if the memory cannot feed them (`-j`).
    pub threads: Option<usize>,
    /// The number of partitions (`-n`).
    pub partitions: Option<u32>,
    /// Bytes that a thread reads at a time (`--chunk-size`).
    pub chunk_size: Option<usize>,
    /// The longest key, in bytes; by default 1 MiB, or as little as 64 KiB where memory is short (`--max-key`).
    pub max_key: Option<usize>,
    /// Whether the program keeps its own pages, code included, within 6 MiB. Otherwise 9 MiB of `memory` are left
    /// for them.
    #[serde(skip)]
    pub is_lean: bool,
}
