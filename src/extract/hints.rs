//! Words for a skip: what was seen, and which option would fit it.

use fearless_simd::{Level, dispatch};

use super::skips::Reason;
use super::stage::span;
use super::{ips, json, log};
use crate::budget::KIB;
use crate::error::excerpt;
use crate::input::CHUNK_PADDING;
use crate::plan::Layout;

/// The start of a text, which is all that a guess is worth.
fn sample(text: &[u8]) -> &[u8] {
    text[..text.len().min(4 * KIB)].trim_ascii()
}

fn is_web_log(text: &[u8]) -> bool {
    let padded = [text, &[0; CHUNK_PADDING]].concat();
    dispatch!(Level::baseline(), simd => log::has_shape(simd, &padded, span(0, text.len())))
}

/// A hint for text that is in some other format altogether.
fn other_format(text: &[u8]) -> Option<&'static str> {
    if text.starts_with(b"{\"") {
        Some("this looks like JSON Lines: try --json -f NAME")
    } else if text.len() > 2 && text.chunks_exact(2).all(|pair| pair.contains(&0)) {
        Some("this looks like UTF-16 without a byte-order mark: try --encoding utf-16le")
    } else if text.contains(&0) {
        Some("there are NUL bytes here: if they end the records, add -z")
    } else {
        None
    }
}

/// A hint that names the commonest likely delimiter in `text`.
fn other_delimiter(text: &[u8]) -> Option<String> {
    let delimiters = [(b':', ":"), (b'|', "'|'"), (b';', "';'"), (b',', ","), (b'\t', "'\\t'")];
    let counts = delimiters.map(|(byte, typed)| (memchr::memchr_iter(byte, text).count(), typed));
    let (_, typed) = counts.into_iter().filter(|&(count, _)| count > 0).max_by_key(|&(count, _)| count)?;
    Some(format!("to cut fields there, try -d {typed}, or --csv if the file has a header or quotes"))
}

pub(super) fn no_address(piece: &[u8]) -> Reason {
    let text = sample(piece);
    let hint = other_format(text).unwrap_or(if ips::holds_address(text) {
        "there is an address further on: select its field with -f, or count every address with --find-ips"
    } else {
        "--ips reads the address that the text starts with; --find-ips finds addresses anywhere, and without either the text itself is counted"
    });
    (format!("no address at the start of {}", excerpt(piece)), Some(hint.into()))
}

pub(super) fn no_integer(piece: &[u8]) -> Reason {
    let text = sample(piece);
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    if !unsigned.is_empty() && unsigned.iter().all(u8::is_ascii_digit) {
        let hint = "without --ints, or with --tokens, numbers of any size are counted as text";
        return (format!("{} does not fit a signed 64-bit integer", excerpt(piece)), Some(hint.into()));
    }
    let hint = other_format(text).unwrap_or(if ips::holds_address(text) {
        "for addresses use --ips or --find-ips"
    } else if str::from_utf8(text).is_ok_and(|text| text.parse::<f64>().is_ok()) {
        "--ints takes whole numbers only; without it, or with --tokens, decimals are counted as text"
    } else if text.iter().any(u8::is_ascii_digit) {
        "select the number with -f, --split CHARS or -e '-?\\d+'"
    } else {
        "for a file with a header use --csv -f NAME; for text use --tokens or --words"
    });
    (format!("{} is not an integer", excerpt(piece)), Some(hint.into()))
}

pub(super) fn no_weight(field: &[u8]) -> String {
    let hint = match sample(field) {
        b"-" => "; with --log a dash is 0",
        text if !text.iter().any(u8::is_ascii_digit) => {
            "; if this is a header, use --csv or drop it with --vgrep"
        }
        _ => "",
    };
    format!("the weight {} is not a whole number from 0 to {}{hint}", excerpt(field), u64::MAX)
}

pub(super) fn no_field(layout: Layout, name: &str, record: &[u8]) -> Reason {
    let text = sample(record);
    let by_format = || other_format(text).map(String::from);
    let is_numbered = name.trim().parse::<i64>().is_ok();
    let hint = match layout {
        Layout::Log if !is_web_log(&record[..record.len().min(64 * KIB)]) && !is_numbered => {
            let hint =
                by_format().unwrap_or("in other logs, select fields by number, as in --log -f 5".into());
            return (format!("not in the common or combined log format: {}", excerpt(record)), Some(hint));
        }
        Layout::Json => json_members(text),
        Layout::Csv { .. } => None,
        Layout::Log => by_format(),
        Layout::Delimited(delimiter) if String::from_utf8_lossy(text).contains(delimiter) => None,
        Layout::Delimited(_) => by_format()
            .or_else(|| other_delimiter(text))
            .or_else(|| text.contains(&b' ').then(|| "without -d, fields are cut at runs of blanks".into())),
        Layout::Blanks if text.contains(&b'\t') || is_web_log(text) => None,
        Layout::Blanks => by_format().or_else(|| other_delimiter(text)),
    };
    let name = if is_numbered { name.trim().into() } else { excerpt(name.as_bytes()) };
    (format!("no field {name} in {}", excerpt(record)), hint)
}

fn json_members(line: &[u8]) -> Option<String> {
    const SHOWN: usize = 20;
    if let Some(items) = line.strip_prefix(b"[") {
        let holds_objects = items.trim_ascii_start().starts_with(b"{");
        return Some(
            if holds_objects { json::ONE_ARRAY } else { "an array's items are numbered from 0, as in -f 0" }
                .into(),
        );
    }
    let paths = json::paths_in(line);
    let shown: Vec<_> = paths.iter().take(SHOWN).map(|path| excerpt(path.as_bytes())).collect();
    let more = if paths.len() > SHOWN { " and more" } else { "" };
    (!shown.is_empty()).then(|| format!("its fields are {}{more}", shown.join(", ")))
}
