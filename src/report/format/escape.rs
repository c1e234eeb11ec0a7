//! Keeps users' text text: in a TSV or CSV cell, in a JSON string, in a spreadsheet and on a terminal.

use std::io::{self, Write};

use serde::Serializer;
use serde_json::ser::Formatter;
use unicode_width::UnicodeWidthStr;

use super::sink::Sink;

/// Whether a terminal would act on `c` instead of showing it. Besides the control codes, those are
/// the line separators and the controls that reorder the text around them.
fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Cuts `text` into runs that a terminal may be given, each with the control that ends it.
fn between_controls(text: &str) -> impl Iterator<Item = (&str, Option<char>)> {
    text.split_inclusive(is_control).map(|run| match run.char_indices().next_back() {
        Some((at, last)) if is_control(last) => (&run[..at], Some(last)),
        _ => (run, None),
    })
}

/// Writes `text` with controls and bytes that are not UTF-8 spelled out, and returns its width.
pub(super) fn visible(text: &[u8], out: &mut impl Write) -> io::Result<usize> {
    if text.iter().fold(true, |printable, byte| printable & matches!(byte, b' '..=b'~')) {
        return out.write_all(text).map(|()| text.len());
    }
    let mut width = 0;
    let mut show = |piece: &str| {
        width += piece.width();
        out.write_all(piece.as_bytes())
    };
    for part in text.utf8_chunks() {
        for (run, control) in between_controls(part.valid()) {
            show(run)?;
            match control {
                Some(c) if c.is_ascii() => show(&(c as u8).escape_ascii().to_string())?,
                Some(c) => show(&c.escape_unicode().to_string())?,
                None => {}
            }
        }
        show(&part.invalid().escape_ascii().to_string())?;
    }
    Ok(width)
}

/// Writes `text` as it is, except to a terminal.
#[inline]
pub(super) fn verbatim(text: &[u8], terminal: bool, sink: &mut Sink) -> io::Result<()> {
    if terminal { visible(text, sink).map(drop) } else { sink.put(text) }
}

/// Escapes what would end a TSV column or row, and the backslash that does the escaping.
pub(super) fn backslashes(
    mut text: &[u8],
    terminator: u8,
    terminal: bool,
    sink: &mut Sink,
) -> io::Result<()> {
    let is_special = |&byte: &u8| matches!(byte, b'\t' | b'\n' | b'\r' | b'\\') || byte == terminator;
    while let Some(at) = text.iter().position(is_special) {
        verbatim(&text[..at], terminal, sink)?;
        write!(sink, "{}", text[at].escape_ascii())?;
        text = &text[at + 1..];
    }
    verbatim(text, terminal, sink)
}

/// Writes one RFC 4180 cell. With `guard`, a formula is marked as text.
pub(super) fn csv(mut text: &[u8], guard: bool, terminal: bool, sink: &mut Sink) -> io::Result<()> {
    // Spreadsheets may also cut at semicolons and tabs, which would let a formula start mid-key.
    let quoted = memchr::memchr3(b',', b';', b'"', text)
        .or_else(|| memchr::memchr3(b'\n', b'\r', b'\t', text))
        .is_some();
    if quoted {
        sink.put(b"\"")?;
    }
    if guard && is_formula(text) {
        sink.put(b"'")?;
    }
    while let Some(at) = memchr::memchr(b'"', text) {
        verbatim(&text[..=at], terminal, sink)?;
        sink.put(b"\"")?;
        text = &text[at + 1..];
    }
    verbatim(text, terminal, sink)?;
    if quoted { sink.put(b"\"") } else { Ok(()) }
}

/// A quick test that every formula passes, and few other texts do.
#[inline(always)]
pub(super) fn may_start_formula(first: u8) -> bool {
    // The full-width signs start with 0xef.
    matches!(first, 0..=b' ' | b'=' | b'+' | b'-' | b'@' | 0xef)
}

/// Whether a spreadsheet might run `text`. Some drop leading blanks, and some take full-width signs.
fn is_formula(text: &[u8]) -> bool {
    const SIGNS: [&str; 8] = ["=", "+", "-", "@", "＝", "＋", "－", "＠"];
    if !text.first().copied().is_some_and(may_start_formula) {
        return false;
    }
    let start = text.iter().position(|&byte| byte > b' ').unwrap_or(text.len());
    let signed = SIGNS.iter().any(|sign| text[start..].starts_with(sign.as_bytes()));
    matches!(text[0], b'\t' | b'\r') || signed && text != b"-" && !is_plain_number(text)
}

fn is_plain_number(text: &[u8]) -> bool {
    // The parser also takes `-inf` and `+nan`, which are names to a spreadsheet.
    text.last().is_some_and(|last| !last.is_ascii_alphabetic())
        && str::from_utf8(text).is_ok_and(|text| text.parse::<f64>().is_ok())
}

/// Writes a JSON string.
pub(super) fn json(text: &str, terminal: bool, sink: &mut Sink) -> io::Result<()> {
    Ok(serde_json::Serializer::with_formatter(sink, JsonText { terminal }).serialize_str(text)?)
}

/// JSON itself escapes only the controls below the space.
struct JsonText {
    terminal: bool,
}

impl Formatter for JsonText {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if !self.terminal {
            return out.write_all(fragment.as_bytes());
        }
        between_controls(fragment).try_for_each(|(run, control)| {
            out.write_all(run.as_bytes())?;
            control.map_or(Ok(()), |c| write!(out, "\\u{:04x}", u32::from(c)))
        })
    }
}
