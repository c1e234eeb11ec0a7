//! ASCII stand-ins for the characters that need no context, so that the bit masks can find words
//! in Cyrillic, Greek, accented Latin and the like.
//!
//! Each byte of a plain letter becomes `a`, and each byte of a separator a space. Marks, links,
//! digits, letters that may compose or are cut by dictionary, and broken UTF-8 stay as they are.

use fearless_simd::prelude::*;

use super::WINDOW;
use crate::extract::chars::CharInfo;
use crate::extract::scan::{BLOCK, FLATTEN_ROOM, between, flatten, load};
use crate::plan::WordRules;

pub(super) struct StandIns {
    folds: bool,
    text: Vec<u8>,
    /// Where the characters of two or three bytes start.
    leads: Vec<u32>,
}

impl StandIns {
    pub fn new(rules: WordRules) -> Self {
        StandIns { folds: !rules.keep_case, text: Vec::new(), leads: vec![0; WINDOW + FLATTEN_ROOM] }
    }

    /// Returns the start of `source` with its stand-ins, padded. `copy` is that start too, and the
    /// case of the plain letters in it is folded.
    #[inline(always)]
    pub fn replace<S: Simd>(&mut self, simd: S, source: &[u8], copy: &mut [u8]) -> &[u8] {
        self.text.clear();
        self.text.extend_from_slice(&source[..copy.len() + BLOCK + 1]);
        let mut count = 0;
        for at in (0..copy.len()).step_by(BLOCK) {
            count += flatten(
                simd,
                between(load(simd, source, at), 0xc2, 0xef).to_bitmask(),
                at,
                &mut self.leads[count..],
            );
        }
        replace_each(
            &source[..copy.len()],
            &self.leads[..count],
            self.folds,
            &mut self.text[..copy.len()],
            copy,
        );
        &self.text
    }
}

fn replace_each(source: &[u8], leads: &[u32], folds: bool, text: &mut [u8], copy: &mut [u8]) {
    let bits = |continuation: u8| u32::from(continuation & 0x3f);
    for &at in leads {
        let at = at as usize;
        match source.get(at..) {
            Some(&[lead @ ..0xe0, b @ 0x80..0xc0, ..]) => {
                replace_one::<2>(
                    u32::from(lead & 0x1f) << 6 | bits(b),
                    folds,
                    &mut text[at..],
                    &mut copy[at..],
                );
            }
            Some(&[lead, b @ 0x80..0xc0, c @ 0x80..0xc0, ..]) if (lead, b) >= (0xe0, 0xa0) => {
                let code = u32::from(lead & 0xf) << 12 | bits(b) << 6 | bits(c);
                replace_one::<3>(code, folds, &mut text[at..], &mut copy[at..]);
            }
            _ => {}
        }
    }
}

/// Handles the character `code`, whose `LEN` bytes start both `text` and `copy`.
#[inline(always)]
fn replace_one<const LEN: usize>(code: u32, folds: bool, text: &mut [u8], copy: &mut [u8]) {
    let Some(info) = char::from_u32(code).map(CharInfo::of) else { return };
    if info.traits() & (CharInfo::LETTER | CharInfo::UNSTABLE | CharInfo::RESIZES) == CharInfo::LETTER {
        text[..LEN].fill(b'a');
        if folds {
            info.folded().encode_utf8(&mut copy[..LEN]);
        }
    } else if info.separates() {
        text[..LEN].fill(b' ');
    }
}
