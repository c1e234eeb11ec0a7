//! The command as users run it, a module for each topic.

#[path = "../common/mod.rs"]
mod common;

mod csv;
mod generate;
mod input;
mod keys;
mod output;
mod records;
mod reports;
mod store;
mod terminal;
mod usage;
