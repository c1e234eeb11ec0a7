//! The command as users run it, a module for each topic.

#[path = "../common/mod.rs"]
mod common;

#[cfg(target_os = "linux")]
mod ceilings;
mod csv;
mod generate;
mod input;
mod keys;
mod manual;
mod output;
mod records;
mod reports;
#[cfg(target_os = "linux")]
mod signals;
mod store;
mod terminal;
mod usage;
#[cfg(target_os = "linux")]
mod watch;
