//! Counted keys to printed rows: which of them, in what order, and in what format.

mod format;

pub(crate) use format::Printer;
