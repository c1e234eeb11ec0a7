//! Memory and disk: what there is, and who holds how much.

mod buffer;
mod ceilings;
pub(crate) mod machine;
mod size;

pub(crate) use buffer::Buffer;
pub(crate) use ceilings::{Ceilings, Disk};
pub use machine::MemoryUse;
pub use size::Size;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;
