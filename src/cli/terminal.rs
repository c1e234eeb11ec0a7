//! Talking to the user: results on standard output, all else on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::AsFd;

use hashtally::{Error, Result};
use terminal_size::terminal_size_of;

/// Writes a result to standard output. Unlike `print!`, it returns a closed pipe as an error.
pub fn print(text: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text).and_then(|()| out.flush()).map_err(Error::io("write to standard output"))
}

/// Writes `hashtally: message` to standard error.
pub fn say(message: impl Display) {
    note(format_args!("hashtally: {message}"));
}

/// Writes a line to standard error. It may quote a file's name or content, so it is made harmless
/// to a terminal.
pub fn note(message: impl Display) {
    let mut line = String::new();
    for c in message.to_string().chars().chain(['\n']) {
        if c.is_control() && c != '\n' {
            line.extend(c.escape_debug());
        } else {
            line.push(c);
        }
    }
    // There is nowhere left to report a failure to report.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The width of `stream`, if it is a terminal that knows it.
pub fn columns(stream: impl AsFd) -> Option<u16> {
    terminal_size_of(stream).map(|(width, _)| width.0)
}
