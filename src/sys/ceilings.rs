//! A [`Budget`], checked, with what it leaves open filled in from the machine.

use std::path::PathBuf;
use std::sync::OnceLock;

use rustix::process::{Resource, getrlimit};

use super::{KIB, MIB, Size, machine};
use crate::error::{Error, Result};
use crate::options::Budget;

const LEAST_MEMORY: u64 = 16 * MIB as u64;
/// What a lean program takes less than any other.
const IDLE_CODE: usize = 3 * MIB;
const DEFAULT_MAX_KEY: usize = MIB;
/// Where memory is short, the default gives way down to this.
const LEAST_DEFAULT_MAX_KEY: usize = 64 * KIB;
/// Tables keep a key's length in 31 bits, and a batch's spans are 32 bits wide.
const MOST_MAX_KEY: usize = 512 * MIB;
const MOST_PARTITIONS: u32 = 1 << 16;
const MOST_THREADS: usize = 256;
/// The standard streams, the temporary files, the output and a directory's lock. Inputs take a sixth of the limit.
const OTHER_DESCRIPTORS: u64 = 16;
/// A job maps up to this many times the memory that it touches.
const MAPPED_PER_TOUCHED: u64 = 3;
/// A thread's stack, and what glibc maps while it makes the thread a heap of its own.
pub(super) const MAPPED_PER_THREAD: u64 = 130 * MIB as u64;

#[derive(Clone, Debug)]
pub(crate) struct Ceilings {
    pub memory: usize,
    /// What the threads may use of [`PROCESS`](super::PROCESS). Whether a job fits does not depend on it.
    pub reclaimed: usize,
    pub disk: Disk,
    pub threads: Threads,
    pub partitions: Option<u32>,
    pub chunk_size: Option<usize>,
    pub max_key: usize,
    /// How far [`Ceilings::fit`] may lower `max_key`.
    pub least_max_key: usize,
    /// The files that the threads may hold open, beside the inputs and the temporary files.
    pub spare_descriptors: usize,
}

/// The threads that a job may use.
#[derive(Clone, Debug)]
pub(crate) struct Threads {
    /// `-j`, or else the cores. The system takes a while to count those, which a small job is spared.
    allowed: OnceLock<usize>,
    most: usize,
}

impl Threads {
    pub fn all(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.most.min(*self.allowed.get_or_init(cores))
    }

    /// As many as there is work for, and at least one.
    pub fn up_to(&self, wanted: usize) -> usize {
        if wanted <= 1 { 1 } else { wanted.min(self.all()) }
    }
}

/// The disk space that a job may use.
#[derive(Clone, Debug)]
pub(crate) struct Disk {
    pub dir: PathBuf,
    /// Ceiling on allocated blocks.
    pub ceiling: u64,
    /// Free space to leave to others, however much they come to use. It is 0 under `--disk`.
    pub reserve: u64,
    /// `--disk`, if it was given.
    pub asked: Option<u64>,
    /// What `ulimit -f` leaves of the ceiling.
    pub file_limit: u64,
}

impl Ceilings {
    pub fn new(budget: &Budget) -> Result<Self> {
        let usage = |message: String| Err(Error::Usage(message));
        if let Some(memory @ ..LEAST_MEMORY) = budget.memory {
            return usage(format!("-m {} is too little: the least is {}", Size(memory), Size(LEAST_MEMORY)));
        }
        if budget.partitions.is_some_and(|partitions| !(1..=MOST_PARTITIONS).contains(&partitions)) {
            return usage(format!("-n must be from 1 to {MOST_PARTITIONS}"));
        }
        if budget.max_key.is_some_and(|max_key| !(1..=MOST_MAX_KEY).contains(&max_key)) {
            return usage(format!("--max-key must be from 1 to {}", Size(MOST_MAX_KEY as u64)));
        }
        if budget.threads == Some(0) || budget.chunk_size == Some(0) {
            return usage("-j and --chunk-size must be at least 1".into());
        }
        let memory = budget.memory.unwrap_or_else(|| (machine::available_memory() / 4).max(LEAST_MEMORY));
        let mappable = machine::address_space();
        let memory = memory.min(most_memory(mappable));
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into());
        let most_threads = 1 + mappable.saturating_sub(2 * memory) / MAPPED_PER_THREAD;
        Ok(Ceilings {
            memory: memory as usize,
            reclaimed: if budget.is_lean { IDLE_CODE } else { 0 },
            disk: Disk::new(budget)?,
            threads: Threads {
                allowed: budget.threads.map_or_else(OnceLock::new, OnceLock::from),
                most: most_threads.min(MOST_THREADS as u64) as usize,
            },
            partitions: budget.partitions,
            chunk_size: budget.chunk_size,
            max_key: budget.max_key.unwrap_or(DEFAULT_MAX_KEY),
            least_max_key: budget.max_key.unwrap_or(LEAST_DEFAULT_MAX_KEY),
            spare_descriptors: (descriptors - descriptors / 6).saturating_sub(OTHER_DESCRIPTORS) as usize,
        })
    }

    /// The longest record. It leaves a longest key some company, and grows with the memory.
    pub fn max_record(&self) -> usize {
        (self.memory / 256).min(256 * MIB).max(self.max_key + 64 * KIB)
    }

    /// Plans with `plan`, halving a default `max_key` until the job fits. If it does not even then, fails
    /// naming the `-m` that would do.
    pub fn fit<T>(&self, what: impl FnOnce() -> String, plan: impl Fn(&Ceilings) -> Option<T>) -> Result<T> {
        let plan = |ceilings: &Ceilings| {
            let halved = std::iter::successors(Some(self.max_key), |max_key| Some(max_key / 2));
            let mut allowed =
                halved.take_while(|&max_key| max_key >= self.least_max_key.clamp(1, self.max_key));
            allowed.find_map(|max_key| plan(&Ceilings { max_key, ..ceilings.clone() }))
        };
        plan(self).ok_or_else(|| {
            let higher = std::iter::successors(Some(self.memory), |memory| memory.checked_add(memory / 16));
            let enough = higher.map(|memory| memory.next_multiple_of(MIB)).take(500);
            let mut enough = enough.filter(|&memory| plan(&Ceilings { memory, ..self.clone() }).is_some());
            let remedy = match enough.next().map(|memory| memory as u64) {
                Some(memory) if memory > most_memory(machine::address_space()) => {
                    format!("; -m {} would do, under a ulimit of four times that", Size(memory))
                }
                Some(memory) => format!("; -m {} would do", Size(memory)),
                None => String::new(),
            };
            Error::Memory(format!(
                "{} of memory is too little for {}{remedy}",
                Size(self.memory as u64),
                what()
            ))
        })
    }
}

/// The most memory that a job can use if it may map `mappable` bytes.
fn most_memory(mappable: u64) -> u64 {
    (mappable / MAPPED_PER_TOUCHED).clamp(LEAST_MEMORY, (isize::MAX as u64).min(1 << 42))
}

impl Disk {
    /// For so many bytes of the ceiling, the threads may work in one byte of memory that would else be
    /// temporary space. So more disk always makes more room.
    pub const BYTES_PER_BYTE_OF_WORK: u64 = 8;

    fn new(budget: &Budget) -> Result<Self> {
        let dir = budget.temp_dir.clone().unwrap_or_else(machine::default_temp_dir);
        let free = machine::disk_space(&dir).and_then(|free| match dir.is_dir() {
            true => Ok(free),
            false => Err(std::io::ErrorKind::NotADirectory.into()),
        });
        // A directory that was not asked for is only missed if a job comes to need it.
        let free = match free {
            Err(error) if budget.temp_dir.is_some() => {
                return Err(Error::io(format_args!("use {} for temporary files", dir.display()))(error));
            }
            free => free.unwrap_or(u64::MAX >> 16),
        };
        let (ceiling, reserve) =
            budget.disk.map_or((free - free / 10, free / 10), |disk| (disk.min(u64::MAX >> 8), 0));
        // Past `ulimit -f`, a write would not fail but kill the process. Files grow 2 MiB at a time.
        let file_limit =
            getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).saturating_sub(2 * MIB as u64);
        Ok(Disk { dir, ceiling: ceiling.min(file_limit), reserve, asked: budget.disk, file_limit })
    }
}
