//! How each family of keys sits in a slot.

use std::ops::Range;

use bytemuck::Pod;

use super::arena::Arena;
use crate::key::hash::{SHORT_TEXT, pack};
use crate::key::{Hasher, Span};
use crate::simd::prefetch;

/// What a slot holds of its key. All zeros marks a vacant slot.
pub(super) trait Id: Pod + Eq {
    fn is_vacant(&self) -> bool;

    fn hash(&self, hasher: &Hasher) -> u64;

    /// Whether a slot that holds `held` is known by that alone to hold this key. It has no branch.
    fn is_at(self, held: Self) -> bool;

    /// Whether the key's bytes are kept in the arena.
    #[inline(always)]
    fn is_indirect(&self) -> bool {
        false
    }

    /// Starts loading the bytes of `held`, if it looks like this key.
    #[inline(always)]
    fn prefetch_rest(&self, _held: Self, _arena: &Arena) {}
}

/// A batch's keys, as a table needs them.
pub(super) trait Family: Copy {
    type Id: Id;

    fn len(self) -> usize;

    /// The ids under which to look for the keys in `range`.
    fn ids(self, range: Range<usize>, hasher: &Hasher) -> impl Iterator<Item = Self::Id>;

    /// Whether a slot that holds `held` holds key `index`, whose id is `id`.
    fn matches(self, index: usize, id: Self::Id, held: Self::Id, arena: &Arena) -> bool;

    /// What a slot must hold for key `index`, if there is room for that.
    fn admit(self, index: usize, id: Self::Id, arena: &mut Arena) -> Option<Self::Id>;
}

/// A number is held masked, so the one number that looks vacant differs from table to table. It is
/// turned away as if the table were full.
impl Id for u64 {
    #[inline(always)]
    fn is_vacant(&self) -> bool {
        *self == 0
    }

    #[inline(always)]
    fn hash(&self, hasher: &Hasher) -> u64 {
        hasher.number(hasher.mask(*self) as i64)
    }

    #[inline(always)]
    fn is_at(self, held: u64) -> bool {
        (self == held) & !self.is_vacant()
    }
}

impl Family for &[i64] {
    type Id = u64;

    #[inline(always)]
    fn len(self) -> usize {
        <[i64]>::len(self)
    }

    #[inline(always)]
    fn ids(self, range: Range<usize>, hasher: &Hasher) -> impl Iterator<Item = u64> {
        self[range].iter().map(|&number| hasher.mask(number as u64))
    }

    #[inline(always)]
    fn matches(self, _: usize, id: u64, held: u64, _: &Arena) -> bool {
        id.is_at(held)
    }

    #[inline(always)]
    fn admit(self, _: usize, id: u64, _: &mut Arena) -> Option<u64> {
        (!id.is_vacant()).then_some(id)
    }
}

/// A short text is held [`pack`]ed. A long one is held as its hash, then a word of `LONG`, its length
/// (31 bits) and its offset in the arena (32 bits).
pub(super) type TextId = [u64; 2];

const LONG: u64 = 1 << 63;
const OFFSET: u64 = u32::MAX as u64;

/// Where a text's bytes are.
pub(super) enum Home {
    /// In the slot: this many of them.
    Slot(u32),
    Arena(Span),
}

#[inline(always)]
pub(super) fn home(id: TextId) -> Home {
    if !id.is_indirect() {
        return Home::Slot((id[1] >> 56) as u32 - 1);
    }
    let (start, len) = (id[1] as u32, ((id[1] ^ LONG) >> 32) as u32);
    Home::Arena(Span { start, end: start + len })
}

impl Id for TextId {
    #[inline(always)]
    fn is_vacant(&self) -> bool {
        self[1] == 0
    }

    #[inline(always)]
    fn hash(&self, hasher: &Hasher) -> u64 {
        if self.is_indirect() { self[0] } else { hasher.short(*self) }
    }

    #[inline(always)]
    fn is_at(self, held: TextId) -> bool {
        (self[0] ^ held[0]) | (self[1] ^ held[1]) == 0
    }

    #[inline(always)]
    fn is_indirect(&self) -> bool {
        self[1] & LONG != 0
    }

    #[inline(always)]
    fn prefetch_rest(&self, held: TextId, arena: &Arena) {
        // For any other key this is the arena's first line, which costs less than a branch.
        let start = (held[1] & OFFSET) as usize * usize::from(self[0] == held[0]);
        prefetch(arena.bytes().as_ptr().wrapping_add(start));
        prefetch(arena.bytes().as_ptr().wrapping_add(start + 48));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Texts<'a> {
    pub bytes: &'a [u8],
    pub spans: &'a [Span],
}

impl Family for Texts<'_> {
    type Id = TextId;

    #[inline(always)]
    fn len(self) -> usize {
        self.spans.len()
    }

    #[inline(always)]
    fn ids(self, range: Range<usize>, hasher: &Hasher) -> impl Iterator<Item = TextId> {
        self.spans[range].iter().map(move |&span| {
            if span.len() <= SHORT_TEXT {
                let [low, high] = pack(self.bytes, span);
                // This changes nothing, but tells the compiler that the text is short.
                return [low, high & !LONG];
            }
            // No key lies at the last offset, so this equals no id that a slot holds.
            [hasher.long(span.of(self.bytes)), LONG | (span.len() as u64) << 32 | OFFSET]
        })
    }

    #[inline(always)]
    fn matches(self, index: usize, id: TextId, held: TextId, arena: &Arena) -> bool {
        if id == [held[0], held[1] | OFFSET]
            && let Home::Arena(span) = home(held)
        {
            return same_long_text(span.of(arena.bytes()), self.spans[index].of(self.bytes));
        }
        id.is_at(held)
    }

    #[inline(always)]
    fn admit(self, index: usize, id: TextId, arena: &mut Arena) -> Option<TextId> {
        if !id.is_indirect() {
            return Some(id);
        }
        let offset = arena.push(self.bytes, self.spans[index])?;
        Some([id[0], id[1] & !OFFSET | offset as u64])
    }
}

/// Compares texts of one length. Up to 64 bytes that is four vectors, which overlap as they must.
#[inline(always)]
fn same_long_text(a: &[u8], b: &[u8]) -> bool {
    let last @ ..=48 = a.len().wrapping_sub(16) else { return a == b };
    let vector =
        |text: &[u8], at: usize| u128::from_ne_bytes(*text[at.min(last)..].first_chunk().expect("16 bytes"));
    [0, 16, 32, 48].into_iter().fold(0, |differing, at| differing | (vector(a, at) ^ vector(b, at))) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_texts_with_one_hash_stay_apart() {
        let bytes = [[b'a'; 20], [b'b'; 20], [0; 20], [0; 20], [0; 20], [0; 20]].concat();
        let texts =
            Texts { bytes: &bytes, spans: &[Span { start: 0, end: 20 }, Span { start: 20, end: 40 }] };
        let mut arena = Arena::new(1 << 10).unwrap();
        let id = texts.ids(0..1, &Hasher::with_seed(1)).next().unwrap();
        let held = texts.admit(0, id, &mut arena).unwrap();
        assert!(texts.matches(0, id, held, &arena));
        assert!(!texts.matches(1, id, held, &arena));
    }

    #[test]
    fn long_texts_that_differ_in_any_one_byte_are_told_apart() {
        for len in 16..100 {
            let text = vec![b'a'; len];
            assert!(same_long_text(&text, &text.clone()));
            for at in 0..len {
                let mut other = text.clone();
                other[at] = b'b';
                assert!(!same_long_text(&text, &other), "byte {at} of {len}");
            }
        }
    }
}
