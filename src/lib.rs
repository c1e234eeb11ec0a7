//! Counts things exactly in files far larger than memory.

#[cfg(feature = "archive")]
pub mod archive;
mod budget;
mod error;
mod extract;
pub mod generate;
mod input;
mod key;
mod output_file;
mod plan;
mod progress;
mod report;
mod simd;

pub use budget::{MemoryUse, Size};
pub use error::{Error, Place, Result};
pub use input::Source;
pub use key::columns::Value;
pub use output_file::OutputFile;
pub use plan::{Budget, Format, KeySpec, Kind, Layout, Order, Report, Style, WordRules};
pub use progress::{Phase, Progress, Snapshot};
