//! Seeded hashes of keys. Equality is always on the whole key, so a collision only costs time.
//!
//! A text is first reduced to one word, and a word to 32 bits. Both steps are sums of products with
//! secret factors, which no choice of keys makes collide often, and which vectors compute without a branch.

use std::hash::{BuildHasher, RandomState};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64, u32x8, u32x16, u64x8};
use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};

use super::{KEY_PADDING, Keys, Span, first_bytes};

/// Texts are reduced to words this many at a time.
const DIGESTS: usize = u128::BITS as usize;

/// One of a family of hash functions. Use the high bits of a hash.
#[derive(Clone, Copy)]
pub(crate) struct Hasher {
    level: Level,
    factors: [u32; 2],
    /// One for each of the first blocks of a text.
    pads: [[u32; 16]; 4],
    secrets: RapidSecrets,
}

impl Hasher {
    /// A function that no input can have been made to defeat.
    pub fn random() -> Self {
        Self::with_seed(RandomState::new().hash_one(0), crate::sys::simd::level())
    }

    /// The same function at every `level`.
    pub fn with_seed(seed: u64, level: Level) -> Self {
        let secrets = RapidSecrets::seed(seed);
        let draw = |index: usize| rapidhash_v3_seeded(&[index as u8], &secrets) as u32;
        let pads = bytemuck::cast::<[u32; 64], _>(std::array::from_fn(draw));
        Hasher { level, factors: [draw(64) | 1, draw(65) | 1], pads, secrets }
    }

    pub fn level(&self) -> Level {
        self.level
    }

    /// XOR with the seed, which is its own inverse.
    #[inline(always)]
    pub fn mask(&self, number: u64) -> u64 {
        number ^ self.secrets.seed
    }

    /// fxhash is sound only for one word, where it is a bijection, and this is its only use. It breaks
    /// up the clumps in which the sum leaves keys of some strides.
    #[inline(always)]
    pub fn word(&self, word: u64) -> u32 {
        let [low, high] = self.factors.map(u64::from);
        let sum = (u64::from(word as u32) * low).wrapping_add((word >> 32) * high);
        fxhash::hash32(&((sum ^ sum >> 32) as u32))
    }

    /// Fills `hashes` with those of the first keys.
    pub fn fill(&self, keys: Keys, hashes: &mut [u32]) {
        let (bytes, spans) = match keys {
            Keys::Numbers(numbers) => {
                return self.fill_words(bytemuck::cast_slice(numbers), 0, hashes);
            }
            Keys::Texts { bytes, spans } => (bytes, &spans[..hashes.len()]),
        };
        let mut digests = [0; DIGESTS];
        for (spans, hashes) in spans.chunks(digests.len()).zip(hashes.chunks_mut(digests.len())) {
            dispatch!(self.level, simd => self.digest_each(simd, bytes, spans, &mut digests));
            self.fill_words(&digests, 0, hashes);
        }
    }

    /// Fills `hashes` with those of `words`, shifted right.
    pub fn fill_words(&self, words: &[u64], shift: u32, hashes: &mut [u32]) {
        dispatch!(self.level, simd => self.word_each(simd, words, shift, hashes))
    }

    #[inline(always)]
    fn word_each<S: Simd>(&self, simd: S, words: &[u64], shift: u32, hashes: &mut [u32]) {
        // A copy, which no store can change, stays in registers.
        let (this, len) = (*self, words.len().min(hashes.len()));
        let ((eights, rest), (hash_eights, last_hashes)) =
            (words[..len].as_chunks::<8>(), hashes[..len].as_chunks_mut());
        for (hashes, words) in hash_eights.iter_mut().zip(eights) {
            (u32x8::from_fn(simd, |lane| this.word(words[lane])) >> shift).store_array(hashes);
        }
        for (hash, &word) in last_hashes.iter_mut().zip(rest) {
            *hash = self.word(word) >> shift;
        }
    }

    /// NH, the hash inside UMAC, of each text's first few blocks, plus its length and the rapidhash of any more.
    #[inline(always)]
    fn digest_each<S: Simd>(&self, simd: S, bytes: &[u8], spans: &[Span], digests: &mut [u64; DIGESTS]) {
        let pad = u32x16::load_array_ref(simd, &self.pads[0]);
        let ((eights, rest), digest_eights) = (spans.as_chunks(), digests.as_chunks_mut().0);
        let mut longer = 0u128;
        for (index, spans) in eights.iter().enumerate() {
            longer |=
                u128::from(digest_heads(simd, pad, bytes, spans, &mut digest_eights[index])) << (8 * index);
        }
        for (index, &span) in (8 * eights.len()..).zip(rest) {
            digests[index] = sum(products(simd, pad, bytes, span)).wrapping_add(span.len() as u64);
            longer |= u128::from(span.len() > KEY_PADDING) << index;
        }
        while longer != 0 {
            let index = longer.trailing_zeros() as usize % DIGESTS;
            digests[index] = digests[index].wrapping_add(self.digest_tail(simd, bytes, spans[index]));
            longer &= longer - 1;
        }
    }

    /// What follows the first block of a text adds this to its digest.
    #[inline(always)]
    fn digest_tail<S: Simd>(&self, simd: S, bytes: &[u8], mut text: Span) -> u64 {
        let mut sums = u64x8::splat(simd, 0);
        for pad in &self.pads[1..] {
            text = text.after(KEY_PADDING);
            sums += products(simd, u32x16::load_array_ref(simd, pad), bytes, text);
            if text.len() <= KEY_PADDING {
                return sum(sums);
            }
        }
        sum(sums).wrapping_add(self.digest_end(text.after(KEY_PADDING).of(bytes)))
    }

    /// Out of line, so that the loop over shorter texts keeps its registers.
    #[inline(never)]
    fn digest_end(&self, text: &[u8]) -> u64 {
        rapidhash_v3_seeded(text, &self.secrets)
    }
}

/// The terms of NH for the first block of a text.
#[inline(always)]
fn products<S: Simd>(simd: S, pad: u32x16<S>, bytes: &[u8], text: Span) -> u64x8<S> {
    let block =
        u8x64::load_array_ref(simd, text.head(bytes)) & first_bytes(simd, text.len().min(KEY_PADDING));
    let pairs = (block.bitcast::<u32x16<S>>() + pad).bitcast::<u64x8<S>>();
    (pairs & u64::from(u32::MAX)) * (pairs >> 32)
}

#[inline(always)]
fn sum<S: Simd>(terms: u64x8<S>) -> u64 {
    terms.to_array().into_iter().fold(0, u64::wrapping_add)
}

/// Digests the first blocks and the lengths of eight texts, whose terms are summed for the price of three.
/// Returns a bit for each that is longer.
#[inline(always)]
fn digest_heads<S: Simd>(
    simd: S,
    pad: u32x16<S>,
    bytes: &[u8],
    spans: &[Span; 8],
    digests: &mut [u64; 8],
) -> u8 {
    let fold = {
        #[inline(always)]
        |a: u64x8<S>, b: u64x8<S>| a.unzip_low(b) + a.unzip_high(b)
    };
    let pair = {
        #[inline(always)]
        |first: usize| {
            fold(products(simd, pad, bytes, spans[first]), products(simd, pad, bytes, spans[first + 1]))
        }
    };
    let sums = fold(fold(pair(0), pair(2)), fold(pair(4), pair(6)));
    let spans = u64x8::load_array(simd, bytemuck::cast(*spans));
    let lens = ((spans >> 32) - spans) & u64::from(u32::MAX);
    (sums + lens).store_array(digests);
    lens.simd_gt(KEY_PADDING as u64).to_bitmask() as u8
}

/// Maps the high bits of `hash` evenly onto `0..n`.
#[inline(always)]
pub(crate) fn scale(hash: u32, n: u32) -> usize {
    ((u64::from(hash) * u64::from(n)) >> 32) as usize
}

/// A word that looks random, for test data.
#[cfg(test)]
pub(crate) fn noise(index: i64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&index.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fullest of 256 buckets, over the mean.
    fn crowding(hasher: &Hasher, keys: Keys, len: usize) -> f64 {
        let (mut hashes, mut buckets) = (vec![0; len], [0u32; 256]);
        hasher.fill(keys, &mut hashes);
        hashes.iter().for_each(|&hash| buckets[scale(hash, 256)] += 1);
        f64::from(buckets.into_iter().max().unwrap()) * 256.0 / len as f64
    }

    #[test]
    fn numbers_of_any_stride_spread_evenly() {
        for (seed, shift) in (0..48).enumerate() {
            let numbers: Vec<i64> = (0..1 << 15).map(|step| step << shift).collect();
            let hasher = Hasher::with_seed(seed as u64, crate::sys::simd::level());
            assert!(crowding(&hasher, Keys::Numbers(&numbers), numbers.len()) < 1.5, "stride 2^{shift}");
        }
    }

    #[test]
    fn texts_that_differ_anywhere_spread_evenly() {
        for at in (0..300).step_by(7) {
            let (mut bytes, mut spans) = (Vec::new(), Vec::new());
            for number in 0..1 << 15 {
                let start = bytes.len() as u32;
                bytes.extend(format!("{}{number}", "/".repeat(at)).bytes());
                spans.push(Span { start, end: bytes.len() as u32 });
            }
            bytes.extend([0; KEY_PADDING]);
            let hasher = Hasher::with_seed(at as u64, crate::sys::simd::level());
            assert!(crowding(&hasher, Keys::Texts { bytes: &bytes, spans: &spans }, spans.len()) < 1.5);
        }
    }

    #[test]
    fn a_text_hashes_by_its_length_and_not_by_what_follows_it() {
        let hashes = |level, padding: u8| -> Vec<u32> {
            let hash = |len: usize| {
                let (bytes, mut hash) = ([vec![0; len], vec![padding; KEY_PADDING]].concat(), [0]);
                let keys = Keys::Texts { bytes: &bytes, spans: &[Span { start: 0, end: len as u32 }] };
                Hasher::with_seed(1, level).fill(keys, &mut hash);
                hash[0]
            };
            (0..300).map(hash).collect()
        };
        let expected = hashes(crate::sys::simd::level(), 0);
        assert_eq!(expected.iter().collect::<std::collections::HashSet<_>>().len(), 300);
        for level in crate::sys::simd::levels().into_iter().filter_map(|(_, level)| level) {
            assert_eq!(hashes(level, b'x'), expected);
        }
    }

    #[test]
    fn a_text_hashes_alike_wherever_it_stands_in_a_batch() {
        let bytes: Vec<_> = (0..1000).map(|index| noise(index) as u8).collect();
        let spans: Vec<_> = (0..300).map(|start| Span { start, end: start + start * 37 % 300 }).collect();
        let (hasher, mut together, mut alone) = (Hasher::random(), [0; 300], [0; 300]);
        hasher.fill(Keys::Texts { bytes: &bytes, spans: &spans }, &mut together);
        for (spans, hash) in spans.chunks(1).zip(alone.chunks_mut(1)) {
            hasher.fill(Keys::Texts { bytes: &bytes, spans }, hash);
        }
        assert_eq!(together, alone);
    }
}
