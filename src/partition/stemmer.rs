//! The judgement of when leaving out the [`Stems`] of texts pays.

use std::sync::Arc;

use super::Partitions;
use super::sealer::Spelling;
use crate::block::texts::STEM_NUMBER;
use crate::block::{Stem, StemFinder, Stems};
use crate::key::Span;

/// Stems are judged by this many keys, and first tried after as many: a small job has no use for them.
const WINDOW: usize = 1 << 12;
/// Where they do not pay, they are tried again after this many keys.
const REST: usize = 1 << 20;

pub(super) struct Stemmer {
    /// None if the blocks must hold all of their keys.
    stems: Option<Arc<Stems>>,
    finder: StemFinder,
    spelling: Spelling,
    /// The keys until the next judgement, and whether that is to try stems out.
    left: usize,
    trying: bool,
    /// Since the last judgement: the bytes that rows take with their stems, and without.
    whole: usize,
    stemmed: usize,
}

impl Stemmer {
    pub fn new(to: &Partitions) -> Self {
        let (stems, finder) = (to.stems.clone(), StemFinder::default());
        Stemmer {
            stems,
            finder,
            spelling: Spelling::Whole,
            left: WINDOW,
            trying: false,
            whole: 0,
            stemmed: 0,
        }
    }

    /// How the next batch is to be written.
    pub fn spelling(&self) -> Spelling {
        self.spelling
    }

    /// The stem of each text, unless they are to be written whole.
    pub fn find(&mut self, bytes: &[u8], spans: &[Span]) -> Option<&[Stem]> {
        let (table, spelling) = (self.stems.as_ref()?, self.spelling);
        self.left = self.left.saturating_sub(spans.len());
        if spelling == Spelling::Whole && !self.trying {
            if self.left == 0 {
                // The table needs a while to learn them.
                (self.trying, self.left) = (true, 4 * WINDOW);
            }
            return None;
        }
        let stems = table.find(bytes, spans, &mut self.finder);
        let whole = spans.iter().map(|span| 1 + span.len()).sum::<usize>();
        self.whole += whole;
        self.stemmed +=
            whole + STEM_NUMBER * spans.len() - stems.iter().map(|stem| usize::from(stem.len)).sum::<usize>();
        if self.left == 0 {
            (self.spelling, self.left) = match 100 * self.stemmed / self.whole.max(1) {
                ..=55 => (Spelling::Brief, WINDOW),
                56..=80 => (Spelling::Stemmed, WINDOW),
                _ => (Spelling::Whole, REST),
            };
            (self.trying, self.whole, self.stemmed) = (false, 0, 0);
        }
        (spelling != Spelling::Whole).then_some(stems)
    }
}
