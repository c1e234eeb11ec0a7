//! Which partition a key goes to: numbers by value mod N, texts by hash or by range.

use std::net::IpAddr;
use std::sync::Arc;

use fearless_simd::dispatch;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::columns::{ESCAPE, SEPARATOR, Value};
use super::ranges::Ranges;
use super::{Batch, Hasher, KeyType, Keys, RawKey, Span, ValueType, hash::scale, states};

/// Sends each key to one of N partitions.
#[derive(Clone)]
pub(crate) struct Router {
    partitions: u32,
    /// `floor((2^64 - 1) / N)`, which turns a division into a multiplication.
    reciprocal: u64,
    rule: TextRule,
    /// What the columns hold, if keys have several.
    columns: Option<Arc<KeyType>>,
    /// Whether texts are rows with [`states`], of which only the key counts.
    has_states: bool,
}

#[derive(Clone)]
enum TextRule {
    PublishedHash,
    Hash(Arc<Hasher>),
    Ranges(Arc<Ranges>),
}

impl Router {
    /// For temporary partitions, where any hash will do.
    pub fn private(partitions: u32) -> Self {
        Router { rule: TextRule::Hash(Hasher::random().into()), ..Self::published(partitions) }
    }

    /// For temporary partitions whose texts are to be sorted: one for each of the `ranges`.
    pub fn by_ranges(partitions: u32, ranges: Ranges) -> Self {
        Router { rule: TextRule::Ranges(ranges.into()), ..Self::published(partitions) }
    }

    /// For partitions that other programs see: a text goes to `XXH3-64(text) mod N`.
    pub fn published(partitions: u32) -> Self {
        Router {
            partitions,
            reciprocal: u64::MAX / u64::from(partitions),
            rule: TextRule::PublishedHash,
            columns: None,
            has_states: false,
        }
    }

    /// This published router, for keys of a type that may have several columns.
    pub fn for_keys(self, key_type: &KeyType) -> Self {
        Router { columns: (key_type.columns.len() > 1).then(|| Arc::new(key_type.clone())), ..self }
    }

    /// This router, for rows that have states if `has_states`.
    pub fn for_states(self, has_states: bool) -> Self {
        Router { has_states, ..self }
    }

    /// This router by hash with each partition cut into `parts` adjacent ones, as far as texts go.
    pub fn subdivided(&self, parts: u32) -> Self {
        let Router { partitions, reciprocal, .. } = Self::published(self.partitions * parts);
        Router { partitions, reciprocal, ..self.clone() }
    }

    /// Whether its partitions stay within this process.
    pub fn is_private(&self) -> bool {
        !matches!(self.rule, TextRule::PublishedHash)
    }

    /// Whether each partition's texts come after those of the one before.
    pub fn keeps_order(&self) -> bool {
        matches!(self.rule, TextRule::Ranges(_))
    }

    pub fn partitions(&self) -> u32 {
        self.partitions
    }

    /// `number mod N`, and the quotient, which is all that the partition needs to hold.
    #[inline(always)]
    pub fn number(&self, number: i64) -> (usize, i64) {
        // A negative number's quotient is the complement of its complement's.
        let (n, sign) = (u64::from(self.partitions), number >> 63);
        let magnitude = (number ^ sign) as u64;
        // This is the quotient, or one less.
        let rough = ((u128::from(magnitude) * u128::from(self.reciprocal)) >> 64) as u64;
        let quotient = (rough + u64::from(magnitude - rough * n >= n)) as i64 ^ sign;
        (number.wrapping_sub(quotient.wrapping_mul(n as i64)) as usize, quotient)
    }

    /// The same for `numbers` whose quotients fit in 32 bits. If they `are_narrow` and fit themselves,
    /// they are divided in vectors.
    pub fn numbers(&self, numbers: &[i64], are_narrow: bool, partitions: &mut [u32], quotients: &mut [u32]) {
        let routes = numbers.iter().zip(partitions.iter_mut().zip(quotients));
        if !are_narrow {
            return routes.for_each(|(&number, (partition, quotient))| {
                let route = self.number(number);
                (*partition, *quotient) = (route.0 as u32, route.1 as u32);
            });
        }
        let (n, reciprocal) = (self.partitions, self.reciprocal >> 32);
        dispatch!(crate::sys::simd::level(), _ => for (&number, (partition, quotient)) in routes {
            // This is the quotient, or one less.
            let rough = ((u64::from(number as u32) * reciprocal) >> 32) as u32;
            let rest = (number as u32).wrapping_sub(rough.wrapping_mul(n));
            (*partition, *quotient) = (rest.min(rest.wrapping_sub(n)), rough.wrapping_add(u32::from(rest >= n)));
        })
    }

    /// Fills `partitions` with those of the texts at `spans`.
    pub fn texts(&self, bytes: &[u8], spans: &[Span], partitions: &mut Vec<u32>) {
        partitions.resize(spans.len(), 0);
        if !self.has_states {
            return self.keys(bytes, spans, partitions);
        }
        let mut keys = [Span::default(); 256];
        for (rows, partitions) in spans.chunks(keys.len()).zip(partitions.chunks_mut(keys.len())) {
            keys.iter_mut().zip(rows).for_each(|(key, &row)| *key = states::split(bytes, row).0);
            self.keys(bytes, &keys[..rows.len()], partitions);
        }
    }

    fn keys(&self, bytes: &[u8], spans: &[Span], partitions: &mut [u32]) {
        match &self.rule {
            TextRule::Hash(hasher) => {
                hasher.fill(Keys::Texts { bytes, spans }, partitions);
                partitions.iter_mut().for_each(|hash| *hash = scale(*hash, self.partitions) as u32);
            }
            TextRule::Ranges(ranges) => ranges.route(bytes, spans, partitions),
            TextRule::PublishedHash => {
                for (partition, span) in partitions.iter_mut().zip(spans) {
                    *partition = self.published_text(span.of(bytes)) as u32;
                }
            }
        }
    }

    /// The published partition of any key.
    #[inline(always)]
    pub fn key(&self, key: RawKey) -> usize {
        match key {
            RawKey::Number(number) => self.number(number).0,
            RawKey::Text(text) => self.published_text(text),
        }
    }

    fn published_text(&self, text: &[u8]) -> usize {
        let is_typed =
            |key_type: &KeyType| key_type.columns.iter().any(|column| column.values != ValueType::Text);
        let hash = match &self.columns {
            Some(key_type) if is_typed(key_type) || text.contains(&ESCAPE) => hash_columns(key_type, text),
            _ => xxh3_64(text),
        };
        (hash % u64::from(self.partitions)) as usize
    }
}

/// The hash of a key's columns as other programs know them, joined by a NUL: text unescaped,
/// integers and IPv4 addresses as they are printed, and IPv6 addresses as their 16 bytes.
fn hash_columns(key_type: &KeyType, key: &[u8]) -> u64 {
    let mut hash = Xxh3Default::new();
    for (index, value) in key_type.values(RawKey::Text(key)).enumerate() {
        hash.update(&[SEPARATOR][..index.min(1)]);
        match value {
            Value::Text(text) => hash.update(&text),
            Value::Int(int) => hash.update(itoa::Buffer::new().format(int).as_bytes()),
            Value::Ip(IpAddr::V4(ip)) => hash.update(ip.to_string().as_bytes()),
            Value::Ip(IpAddr::V6(ip)) => hash.update(&ip.octets()),
        }
    }
    hash.digest()
}

/// What turns the quotients that a partition holds back into numbers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Residue {
    modulus: i64,
    remainder: i64,
}

impl Residue {
    /// For numbers that were never divided.
    pub const WHOLE: Residue = Residue { modulus: 1, remainder: 0 };

    /// The residue of partition `index`, when these quotients are routed to `partitions` again.
    pub fn within(self, index: u32, partitions: u32) -> Self {
        Residue {
            modulus: self.modulus.wrapping_mul(partitions.into()),
            remainder: self.restore(index.into()),
        }
    }

    #[inline(always)]
    pub fn restore(self, quotient: i64) -> i64 {
        quotient.wrapping_mul(self.modulus).wrapping_add(self.remainder)
    }

    /// `batch` with its quotients restored, in `numbers`.
    pub fn restore_batch<'a>(self, batch: Batch<'a>, numbers: &'a mut Vec<i64>) -> Batch<'a> {
        let Keys::Numbers(quotients) = batch.keys else { return batch };
        numbers.clear();
        numbers.extend(quotients.iter().map(|&quotient| self.restore(quotient)));
        Batch { keys: Keys::Numbers(numbers), ..batch }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_go_to_their_remainder_and_come_back_whole() {
        let edges = [i64::MIN, -1001, -1, 0, 1, 999, 1000, u32::MAX.into(), 1 << 32, i64::MAX];
        let near_multiples = (0..2000).map(|step| i64::from(u32::MAX) - step);
        let near_ends = (0..2000).flat_map(|step| [i64::MIN + step, i64::MAX - step]);
        for number in edges.into_iter().chain(near_multiples).chain(near_ends) {
            for n in [1, 2, 7, 1000, 1021, 65536] {
                let (outer, quotient) = Router::private(n).number(number);
                assert_eq!(outer as i64, number.rem_euclid(n.into()));
                if let Ok(small) = u32::try_from(quotient) {
                    let (mut partitions, mut quotients) = ([0; 9], [0; 9]);
                    Router::private(n).numbers(
                        &[number; 9],
                        number >> 32 == 0,
                        &mut partitions,
                        &mut quotients,
                    );
                    assert_eq!((partitions, quotients), ([outer as u32; 9], [small; 9]));
                }
                let (inner, quotient) = Router::private(13).number(quotient);
                let residue = Residue::WHOLE.within(outer as u32, n).within(inner as u32, 13);
                assert_eq!(residue.restore(quotient), number);
            }
        }
    }
}
