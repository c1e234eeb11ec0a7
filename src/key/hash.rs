//! Seeded hashes of keys. Equality is always on the whole key, so a collision only costs time.

use std::hash::{BuildHasher, RandomState};

use rapidhash::v3::{RapidSecrets, rapidhash_v3_nano_inline, rapidhash_v3_seeded};

use super::Span;

/// The longest text that fits in two words with its length.
pub(crate) const SHORT_TEXT: usize = 15;

/// One of a family of hash functions. All 64 bits of a text's hash are good; of a number's, use the
/// high ones.
#[derive(Clone, Copy)]
pub(crate) struct Hasher {
    seeds: [u64; 2],
    secrets: RapidSecrets,
}

impl Hasher {
    /// A function that no input can have been made to defeat.
    pub fn random() -> Self {
        Self::with_seed(RandomState::new().hash_one(0))
    }

    pub fn with_seed(seed: u64) -> Self {
        let secrets = RapidSecrets::seed(seed);
        Hasher { seeds: [secrets.seed, secrets.secrets[1]], secrets }
    }

    /// `number` under a disguise that is undone by applying it again.
    #[inline(always)]
    pub fn mask(&self, number: u64) -> u64 {
        number ^ self.seeds[0]
    }

    /// fxhash is sound only for one word, where it is a bijection, and this is its only use. One
    /// round leaves keys of some strides in clumps; a second, on the swapped halves, does not.
    #[inline(always)]
    pub fn number(&self, number: i64) -> u64 {
        fxhash::hash64(&fxhash::hash64(&self.mask(number as u64)).rotate_left(32))
    }

    /// The hash of a key in a batch.
    #[inline(always)]
    pub fn text(&self, bytes: &[u8], span: Span) -> u64 {
        if span.len() <= SHORT_TEXT { self.short(pack(bytes, span)) } else { self.long(span.of(bytes)) }
    }

    /// The hash of a [`pack`]ed text.
    #[inline(always)]
    pub fn short(&self, words: [u64; 2]) -> u64 {
        let product = u128::from(words[0] ^ self.seeds[0]) * u128::from(words[1] ^ self.seeds[1]);
        (product >> 64) as u64 ^ product as u64
    }

    /// Out of line, so that loops over short texts keep their registers.
    #[inline(never)]
    pub fn long(&self, text: &[u8]) -> u64 {
        match text.len() {
            ..=128 => rapidhash_v3_nano_inline::<true, false>(text, &self.secrets),
            _ => rapidhash_v3_seeded(text, &self.secrets),
        }
    }
}

/// A short text as two little-endian words: its bytes, zeros, and last its length plus one.
#[inline(always)]
pub(crate) fn pack(bytes: &[u8], span: Span) -> [u64; 2] {
    const MASKS: [[u64; 3]; 16] = {
        let mut masks = [[0; 3]; 16];
        let mut len = 0;
        while len < 16 {
            let mask = (1u128 << (8 * len)) - 1;
            masks[len] = [mask as u64, (mask >> 64) as u64, (len as u64 + 1) << 56];
            len += 1;
        }
        masks
    };
    let start = span.start as usize;
    let loaded = u128::from_le_bytes(bytes[start..start + 16].try_into().expect("16 bytes"));
    let [low, high, length] = MASKS[span.len() % 16];
    [loaded as u64 & low, (loaded >> 64) as u64 & high | length]
}

/// Maps the high bits of `hash` evenly onto `0..n`.
#[inline(always)]
pub(crate) fn scale(hash: u64, n: u32) -> usize {
    (((hash >> 32) * u64::from(n)) >> 32) as usize
}
