//! The keys and ranges of `--key`, and their counts.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::addresses::{AddressRange, address};
use super::set::KeySet;
use super::typed::Typed;
use crate::batch::chunk::CHUNK_PADDING;
use crate::batch::columns::Value;
use crate::batch::{Batch, KeyType, Keys, OwnedKey, RawKey, ValueType};
use crate::error::{Error, Result, excerpt};
use crate::extract::Extractor;
use crate::extract::chain::Feed;
use crate::extract::line_rules::is_blank;
use crate::extract::selection::Field;
use crate::extract::stage::span;
use crate::options::Layout;

/// What is to be looked up. Threads share it, and each counts into a tally of its own.
///
/// A *tally* has a count for each distinct number, then for each distinct text, and then for each
/// stretch of addresses between the edges of the ranges. Tallies merge by adding up, count by count.
pub(crate) struct Lookup {
    key_type: KeyType,
    keys: KeySet,
    ranges: Vec<AddressRange>,
    /// Sorted. An address belongs to the stretch numbered by how many edges lie before it.
    edges: Vec<Edge>,
    /// In the order given.
    wanted: Vec<Wanted>,
}

/// A place just before an address or, if true, just after it.
type Edge = (IpAddr, bool);

/// An id in the set of keys, or an index into the ranges.
#[derive(Clone, Copy)]
enum Wanted {
    Number(u32),
    Text(u32),
    Range(u32),
}

impl Lookup {
    pub fn new(extractor: &Extractor, typed_keys: &[Vec<u8>]) -> Result<Lookup> {
        let (mut keys, mut ranges, mut wanted) = (KeySet::new(), Vec::new(), Vec::new());
        let [mut reader, mut of_subnets] = [(); 2].map(|()| Typed::new(extractor, Feed::Typed));
        let subnets = extractor.key_subnets();
        for typed in typed_keys {
            let refusal =
                |cause: &str| Error::Usage(format!("--key {} cannot be a key: {cause}", excerpt(typed)));
            let (padded, before) = ([typed, &[0; CHUNK_PADDING][..]].concat(), wanted.len());
            reader.add(&padded, span(0, typed.len())).map_err(|cause| refusal(&cause))?;
            let mut add = |batch: Batch| {
                if let Some(cause) = extractor.never_selected(batch.key(0)) {
                    return Err(refusal(cause));
                }
                keys.add(batch.keys)?;
                let family = if let Keys::Numbers(_) = batch.keys { Wanted::Number } else { Wanted::Text };
                keys.find(batch.keys, |_, id| wanted.push(family(id as u32)));
                Ok(())
            };
            // A subnet as a report prints it is one key, which a store finds in one partition.
            if let Some(range) =
                reader.ranges.pop_if(|range| subnets.is_some_and(|prefixes| range.is_one_of(prefixes)))
            {
                let first = range.first.to_string();
                let padded = [first.as_bytes(), &[0; CHUNK_PADDING]].concat();
                of_subnets.add(&padded, span(0, first.len())).map_err(|cause| refusal(&cause))?;
                of_subnets.flush(&padded, &mut add)?;
            }
            if let Some(cause) = reader.flush(&padded, &mut add)? {
                return Err(refusal(&cause));
            }
            for range in reader.ranges.drain(..) {
                wanted.push(Wanted::Range(ranges.len() as u32));
                ranges.push(range);
            }
            if wanted.len() != before + 1 {
                return Err(refusal(&format!("these options find {} keys in it", wanted.len() - before)));
            }
        }
        let mut edges: Vec<_> =
            ranges.iter().flat_map(|range| [(range.first, false), (range.last, true)]).collect();
        edges.sort_unstable();
        Ok(Lookup { key_type: extractor.key_type().clone(), keys, ranges, edges, wanted })
    }

    /// The rows of the report: one for each `--key`.
    pub fn len(&self) -> usize {
        self.wanted.len()
    }

    /// What it takes, without tallies.
    pub fn memory(&self) -> usize {
        self.keys.memory()
            + size_of_val(&*self.ranges)
            + size_of_val(&*self.edges)
            + size_of_val(&*self.wanted)
    }

    /// The counts in a tally, which starts as so many zeros.
    pub fn tally_len(&self) -> usize {
        self.first_stretch() + self.edges.len() + 1
    }

    fn first_stretch(&self) -> usize {
        self.keys.extent().numbers + self.keys.extent().texts
    }

    /// The distinct keys, unless there is a range, whose keys could be any.
    pub fn keys(&self) -> Option<impl Iterator<Item = RawKey<'_>>> {
        let numbers = (0..self.keys.extent().numbers).map(|id| self.keys.number(id));
        let texts = (0..self.keys.extent().texts).map(|id| self.keys.text(id));
        self.ranges.is_empty().then(|| numbers.chain(texts))
    }

    /// Fails if a time was given without an offset where those of the input have one, or the other way round.
    /// No record has such a key, though many may have the time that was meant.
    ///
    /// `has_only` tells whether the input has times in a column, and all have an offset or all have none.
    pub fn check_offsets(
        &self,
        extractor: &Extractor,
        has_only: impl Fn(usize, bool) -> Result<bool>,
    ) -> Result<()> {
        let keys = self.keys().into_iter().flatten().filter(|_| self.key_type.each.is_empty());
        let given: BTreeSet<_> = keys.flat_map(|key| self.key_type.offsets(key)).collect();
        for (column, has_offset) in given {
            if has_only(column, !has_offset)? {
                let (theirs, remedy) = if has_offset {
                    ("no offset", "leave it out")
                } else {
                    ("an offset", "add it, as in 12:00Z")
                };
                return Err(Error::Usage(format!(
                    "the times in the field {} have {theirs}, unlike one in --key; {remedy}, or give --time-zone",
                    excerpt(extractor.selection.key[column].name.as_bytes())
                )));
            }
        }
        Ok(())
    }

    /// Counts the wanted keys of `batch`. The weights of all batches together must fit in 64 bits.
    pub fn add(&self, batch: Batch, tally: &mut [u64]) {
        let first = if let Keys::Numbers(_) = batch.keys { 0 } else { self.keys.extent().numbers };
        self.keys.find(batch.keys, |row, id| tally[first + id] += batch.weight(row));
        if !self.ranges.is_empty() {
            let stretches = &mut tally[self.first_stretch()..];
            let addresses = batch.iter().filter_map(|(key, weight)| Some((address(key)?, weight)));
            addresses.for_each(|(address, weight)| stretches[self.stretch(address)] += weight);
        }
    }

    fn stretch(&self, address: IpAddr) -> usize {
        self.edges.partition_point(|&edge| edge <= (address, false))
    }

    /// The type of the keys of [`rows`](Self::rows). Beside a range, an address is given as its text too.
    pub fn row_type(&self) -> KeyType {
        if self.ranges.is_empty() { self.key_type.clone() } else { KeyType::single(ValueType::Text) }
    }

    /// Each key or range with its count in `tally`, in the order given.
    pub fn rows(&self, tally: &[u64]) -> impl Iterator<Item = (OwnedKey, u64)> {
        let sums = tally[self.first_stretch()..].iter().scan(0, |sum, count| {
            *sum += count;
            Some(*sum)
        });
        let before: Vec<u64> = std::iter::once(0).chain(sums).collect();
        self.wanted.iter().map(move |&wanted| match wanted {
            Wanted::Number(id) => (self.shown(self.keys.number(id as usize)), tally[id as usize]),
            Wanted::Text(id) => {
                (self.shown(self.keys.text(id as usize)), tally[self.keys.extent().numbers + id as usize])
            }
            Wanted::Range(index) => {
                let range = self.ranges[index as usize];
                let count = before[self.stretch(range.last) + 1] - before[self.stretch(range.first)];
                (OwnedKey::Text(range.to_string().into()), count)
            }
        })
    }

    fn shown(&self, key: RawKey) -> OwnedKey {
        match self.key_type.values(key).next().filter(|_| !self.ranges.is_empty()) {
            Some(Value::Ip(address)) => OwnedKey::Text(address.to_string().into()),
            Some(Value::Text(subnet)) => OwnedKey::Text(subnet.into()),
            _ => key.to_owned(),
        }
    }
}

impl Extractor {
    /// Why no record could give `key`, if that is plain from how records and fields are cut.
    fn never_selected(&self, key: RawKey) -> Option<&'static str> {
        let RawKey::Text(key) = key else { return None };
        if self.key_type.leading() != ValueType::Text || self.key_type.columns.len() > 1 {
            return None;
        }
        // A whole record, the rest of one, a run of words and the text of `--missing` may hold anything.
        let is_cut = |field: &Field| self.selection.uses.get(field.slot).is_some_and(|uses| !uses.rest);
        let is_field = self.selection.key.first().is_some_and(is_cut)
            && self.spec.ngrams.is_none()
            && self.spec.missing.as_ref().is_none_or(|missing| missing.as_bytes() != key);
        match self.spec.layout {
            Layout::Csv { .. } | Layout::Json | Layout::Logfmt | Layout::Parquet => None,
            _ if key.contains(&self.lines.terminator) => Some("it holds the end of a record"),
            Layout::Blanks if is_field && key.iter().any(|&byte| is_blank(&[byte])) => {
                Some("fields are cut at blanks")
            }
            Layout::Delimited(delimiter) if is_field && String::from_utf8_lossy(key).contains(delimiter) => {
                Some("it holds the delimiter")
            }
            _ => None,
        }
    }
}
