//! The flags that say what a job may use.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::{Args, ValueHint};
use hashtally::{Budget, Size};

/// From this ceiling on, the plan leaves a margin that covers all of the program's pages.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
const SMALL_MEMORY: u64 = 64 << 20;

// What a job may use.
#[derive(Args)]
#[command(next_help_heading = "Budget (sizes as 256M or 1.5G)")]
pub struct BudgetArgs {
    /// Ceiling on memory, such as 256M; at least 16M
    ///
    /// It limits the resident memory of the whole process. The default is a quarter of what the machine,
    /// its cgroup and ulimit leave. A small job uses only what it needs.
    #[arg(short, long, value_name = "SIZE")]
    memory: Option<Size>,

    /// Ceiling on temporary disk space; 0 uses none
    ///
    /// The default is 90% of the free space. Under a tight ceiling, files are read in more passes.
    /// A sorted list of all keys still needs room for its rows, compressed; --sort none does not.
    #[arg(long, value_name = "SIZE")]
    disk: Option<Size>,

    /// Where temporary files go
    ///
    /// The default is $TMPDIR, or else /tmp or /var/tmp, whichever is not in RAM.
    #[arg(short = 'T', long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    temp_dir: Option<PathBuf>,

    /// The most threads to use
    ///
    /// The default is one for each core, or fewer if memory is short.
    #[arg(short = 'j', long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// The number of partitions
    ///
    /// The default is chosen from the input and the budget.
    #[arg(short = 'n', long, value_name = "N")]
    partitions: Option<NonZeroU32>,

    /// Bytes that a thread reads at a time
    #[arg(long, value_name = "SIZE")]
    chunk_size: Option<Size>,

    /// The longest key; a longer one fails the run [default: 1M]
    ///
    /// Under a small -m the default is lower, but never below 64K.
    #[arg(long, value_name = "SIZE")]
    max_key: Option<Size>,
}

impl BudgetArgs {
    pub fn budget(self) -> Budget {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        let is_lean =
            self.memory.is_some_and(|memory| memory.0 < SMALL_MEMORY) && crate::resident::keep_no_idle_code();
        #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
        let is_lean = false;
        let in_memory = |size: Size| usize::try_from(size.0).unwrap_or(usize::MAX);
        Budget {
            memory: self.memory.map(|size| size.0),
            disk: self.disk.map(|size| size.0),
            temp_dir: self.temp_dir,
            threads: self.threads.map(NonZeroUsize::get),
            partitions: self.partitions.map(NonZeroU32::get),
            chunk_size: self.chunk_size.map(in_memory),
            max_key: self.max_key.map(in_memory),
            is_lean,
        }
    }
}
