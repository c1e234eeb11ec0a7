//! Counted keys to printed rows: which of them, in what order, and in what format.
//!
//! Each counting thread has a [`Sorter`], which makes sorted [`Runs`]; under `-k` they are only k rows
//! long. The runs are merged into an [`Output`]. Without an order, a [`Streamer`] writes rows there
//! as they are counted.

mod as_blocks;
mod buffer;
mod by_range;
mod format;
mod measure_column;
mod merge;
mod output;
mod ranking;
mod runs;
mod sort;
mod sorter;

use std::io::{self, Write};

pub(crate) use as_blocks::AsBlocks;
pub(crate) use buffer::RowBuffer;
pub(crate) use by_range::RangeSorter;
pub(crate) use format::Printer;
pub(crate) use measure_column::MeasureColumn;
pub use measure_column::Measurement;
pub(crate) use merge::MergeRoom;
pub(crate) use output::{Output, Render, Written, write_error};
pub(crate) use ranking::{Rank, Ranker, Ranking, old_and_new};
pub(crate) use runs::Runs;
pub(crate) use sorter::{Collector, Sorter, Streamer};

use crate::batch::Rows;

impl Render for Printer {
    fn begin(&mut self, counted: u64, first: &[Rows], out: &mut dyn Write) -> io::Result<()> {
        Printer::begin(self, counted, first, out)
    }

    fn render(&self, rows: Rows, counted_before: u64, out: &mut dyn Write) -> io::Result<()> {
        Printer::render(self, rows, counted_before, out)
    }

    fn is_serial(&self) -> bool {
        Printer::is_serial(self)
    }
}
