//! Pieces to text keys: as they are, trimmed, or with their case folded.

use super::chars::CharInfo;
use super::stage::{Output, Pieces, Stage, Texts};
use crate::error::Result;
use crate::key::{Keys, Span};

/// Each piece is a key, where it lies.
pub(super) struct Verbatim;

impl Stage for Verbatim {
    fn take(&mut self, Pieces { bytes, spans, weights }: Pieces, out: &mut Output) -> Result<()> {
        if bytes.len() > out.max_key
            && let Some(long) = spans.iter().find(|span| span.len() > out.max_key)
        {
            out.refuse_long_key(long.start, long.of(bytes));
            return Ok(());
        }
        out.send(Keys::Texts { bytes, spans }, weights)
    }
}

/// Each piece is a key, with its case folded.
#[derive(Default)]
pub(super) struct Folded(Texts);

impl Stage for Folded {
    fn take(&mut self, pieces: Pieces, out: &mut Output) -> Result<()> {
        for (row, &piece) in pieces.spans.iter().enumerate() {
            self.0.push(piece.start, pieces.weight(row), out, |key| fold(pieces.bytes, piece, key))?;
        }
        self.0.flush(out)
    }
}

/// Appends a piece in simple case folding. Bytes that are not UTF-8 stay as they are.
#[inline(always)]
pub(super) fn fold(bytes: &[u8], piece: Span, out: &mut Vec<u8>) {
    const STEP: usize = 32;
    let start = out.len();
    for at in (piece.start as usize..piece.end as usize).step_by(STEP) {
        let block: &[u8; STEP] = bytes[at..].first_chunk().expect("text is padded");
        out.extend_from_slice(&block.map(|byte| byte.to_ascii_lowercase()));
        if !block.is_ascii() && !block[..STEP.min(piece.end as usize - at)].is_ascii() {
            out.truncate(start + at - piece.start as usize);
            return fold_unicode(&bytes[at..piece.end as usize], out);
        }
    }
    out.truncate(start + piece.len());
}

fn fold_unicode(text: &[u8], out: &mut Vec<u8>) {
    for part in text.utf8_chunks() {
        part.valid().chars().for_each(|c| push_char(CharInfo::of(c).folded(), out));
        out.extend_from_slice(part.invalid());
    }
}

#[inline(always)]
pub(super) fn push_char(c: char, out: &mut Vec<u8>) {
    let mut encoded = [0; 4];
    let len = out.len() + c.encode_utf8(&mut encoded).len();
    // A copy of fixed length is one store, where one of any length is a call.
    out.extend_from_slice(&encoded);
    out.truncate(len);
}

/// A piece without the Unicode white space around it.
#[inline(always)]
pub(super) fn trim(bytes: &[u8], piece: Span) -> Span {
    match piece.of(bytes) {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => piece,
        _ => trim_spaces(bytes, piece),
    }
}

fn trim_spaces(bytes: &[u8], mut piece: Span) -> Span {
    // No white space takes more than three bytes.
    let is_space = |c: &[u8]| match c {
        [byte] => matches!(byte, b'\t'..=b'\r' | b' '),
        [lead, ..] => *lead >= 0xc2 && str::from_utf8(c).is_ok_and(|c| c.trim().is_empty()),
        [] => false,
    };
    while let Some(len) = (1..=piece.len().min(3)).find(|&len| is_space(&piece.of(bytes)[..len])) {
        piece.start += len as u32;
    }
    while let Some(len) =
        (1..=piece.len().min(3)).find(|&len| is_space(&piece.of(bytes)[piece.len() - len..]))
    {
        piece.end -= len as u32;
    }
    piece
}
