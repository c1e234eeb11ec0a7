#![doc = include_str!("../docs/library.md")]

#[cfg(target_endian = "big")]
compile_error!("hashtally's tables and packed blocks need a little-endian machine");

#[cfg(feature = "archive")]
pub mod archive;
mod block;
mod budget;
pub mod cluster;
mod count;
mod error;
mod extract;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod generate;
mod input;
mod job;
mod key;
mod output_file;
mod partition;
mod plan;
mod progress;
mod radix;
mod report;
mod simd;
mod spill;
mod store;
mod sync;
mod table;

pub use budget::{MemoryUse, Size};
pub use error::{Error, Place, Result};
pub use input::{Source, decompress};
pub use job::{Countable, Counter, Job, Key, Partitioner, Pusher, Row, RowIter, Summary};
pub use output_file::OutputFile;
pub use plan::{Budget, Format, KeySpec, Kind, Layout, Order, Report, Style, WordRules};
pub use progress::{Phase, Progress, Snapshot};
pub use store::{Part, Store};
