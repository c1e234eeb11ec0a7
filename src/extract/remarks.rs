//! What a job learns of its input besides the keys, and how that is put to the user.
//!
//! Remarks merge in any order, across threads and across machines, with the same result.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::batch::chunk::Position;
use crate::error::{Error, Result, excerpt};
use crate::time::write_offset;

/// A record, or a piece of one, that holds no key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Skip {
    /// Which part of the input it is in, where the input is divided among machines.
    part: u32,
    /// It means nothing on another machine, which has the `place` instead.
    #[serde(skip, default = "nowhere")]
    pub position: Position,
    place: String,
    /// Why, with an excerpt.
    pub cause: String,
    /// Which option would fit.
    pub hint: Option<String>,
}

fn nowhere() -> Position {
    Position { source: 0, offset: 0, line: None }
}

impl Skip {
    pub(super) fn new(position: Position, (cause, hint): (String, Option<String>)) -> Self {
        Skip { part: 0, position, place: String::new(), cause, hint }
    }
}

/// How many skips there were, and the first in the input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Skips {
    pub count: u64,
    pub first: Option<Skip>,
}

impl Skips {
    pub fn merge(&mut self, other: Skips) {
        self.count += other.count;
        self.first =
            self.first.take().into_iter().chain(other.first).min_by_key(|skip| (skip.part, skip.position));
    }

    /// Words them, given what to call one and what to call several.
    fn describe(&self, verb: &str, one: &str, several: &str) -> Option<String> {
        let Skip { place, cause, hint, .. } = self.first.as_ref()?;
        let hint = hint.as_ref().map_or(String::new(), |hint| format!("; {hint}"));
        Some(match self.count {
            1 => format!("{verb} 1 {one}, at {place}: {cause}{hint}"),
            count => format!("{verb} {count} {several}; the first is at {place}: {cause}{hint}"),
        })
    }
}

/// A kind of row that is no skip, but that the user should hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Oddity {
    // These are passed over.
    Totals,
    RepeatedTitle,
    Directive,
    RepeatedHeader,
    // These are records, and may not be meant as such.
    LikeTotals,
    LoneCrs,
}

impl Oddity {
    fn describe(self, rows: &Skips) -> Option<String> {
        let passed_over = |kind: &str| {
            let notice = rows.describe("passed over", &format!("row {kind}"), &format!("rows {kind}"))?;
            Some(format!("{notice}; --raw keeps {}", if rows.count == 1 { "it" } else { "them" }))
        };
        let read = |one, several, advice| Some(format!("{}; {advice}", rows.describe("read", one, several)?));
        match self {
            Oddity::Totals => passed_over("of totals"),
            Oddity::RepeatedTitle => passed_over("repeated from above the header"),
            Oddity::Directive => passed_over("starting with #"),
            Oddity::RepeatedHeader => passed_over("with the header's names"),
            Oddity::LikeTotals => read(
                "row that looks like totals as a record",
                "rows that look like totals as records",
                "--vgrep leaves such rows out",
            ),
            Oddity::LoneCrs => read(
                "first line with carriage returns in it as one record",
                "first lines with carriage returns in them as one record each",
                "if those end lines, pipe the input through tr '\\r' '\\n'",
            ),
        }
    }
}

/// The least and the greatest offset among some times. To have none is least of all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Offsets(Option<i32>, Option<i32>);

impl Offsets {
    pub fn of(offset: Option<i32>) -> Self {
        Offsets(offset, offset)
    }

    pub fn and(self, others: Option<Offsets>) -> Self {
        others.map_or(self, |others| Offsets(self.0.min(others.0), self.1.max(others.1)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Remarks {
    pub skips: Skips,
    pub(super) oddities: BTreeMap<Oddity, Skips>,
    /// The records that `--grep` or `--vgrep` dropped, that a condition dropped, and that were kept.
    pub(super) unmatched: u64,
    dropped: u64,
    kept: u64,
    /// Notices that one record is enough to disprove, and whether one has.
    doubts: BTreeMap<String, bool>,
    /// By field.
    offsets: BTreeMap<String, Offsets>,
}

impl Remarks {
    pub(super) fn add_records(&mut self, dropped: u64, kept: u64) {
        self.dropped += dropped;
        self.kept += kept;
    }

    pub(super) fn add_doubt(&mut self, notice: String, is_disproved: bool) {
        *self.doubts.entry(notice).or_default() |= is_disproved;
    }

    /// Whether the times of `field` have offsets, if they were all alike in that and were not converted.
    pub(crate) fn has_offsets(&self, field: &str) -> Option<bool> {
        let Offsets(least, greatest) = self.offsets.get(field)?;
        Some(least.is_some()).filter(|&has| has == greatest.is_some())
    }

    pub(super) fn add_offsets(&mut self, field: String, offsets: Offsets) {
        let all = offsets.and(self.offsets.get(&field).copied());
        self.offsets.insert(field, all);
    }

    /// The records that `--grep` or `--vgrep` dropped.
    pub fn unmatched(&self) -> u64 {
        self.unmatched
    }

    pub fn merge(&mut self, other: Remarks) {
        self.skips.merge(other.skips);
        self.unmatched += other.unmatched;
        self.add_records(other.dropped, other.kept);
        other
            .oddities
            .into_iter()
            .for_each(|(kind, rows)| self.oddities.entry(kind).or_default().merge(rows));
        other.doubts.into_iter().for_each(|(notice, is_disproved)| self.add_doubt(notice, is_disproved));
        other.offsets.into_iter().for_each(|(field, offsets)| self.add_offsets(field, offsets));
    }

    fn firsts(&mut self) -> impl Iterator<Item = &mut Skip> {
        self.oddities.values_mut().chain([&mut self.skips]).filter_map(|skips| skips.first.as_mut())
    }

    /// Names the places that the notices show, before they are worded or leave this process.
    pub fn locate(&mut self, place: impl Fn(Position) -> String) {
        self.firsts().for_each(|first| first.place = place(first.position));
    }

    /// Where the input is divided among machines, says which part of it these are about.
    pub fn of_part(mut self, part: u32) -> Self {
        self.firsts().for_each(|first| first.part = part);
        self
    }

    fn describe_skips(&self) -> Option<String> {
        self.skips.describe("skipped", "entry that has no key", "entries that have no key")
    }

    /// For a run that found no key: fails it if skips are the reason.
    pub fn check_keyless(&self) -> Result<()> {
        let is_filtered_out = self.dropped > 0 && self.kept == 0 && self.skips.count < self.dropped;
        match self.describe_skips().filter(|_| !is_filtered_out) {
            Some(skips) => Err(Error::NoKeys(format!("found no key: {skips}"))),
            None => Ok(()),
        }
    }

    /// What standard error should say, a line for each.
    pub fn notices(&self) -> Vec<String> {
        let oddities = self.oddities.iter().filter_map(|(kind, rows)| kind.describe(rows));
        let nothing_left = (self.kept == 0 && self.unmatched + self.dropped > 0).then(|| {
            match self.unmatched + self.dropped + self.skips.count {
                1 => "the filters left nothing of the 1 record that was read".into(),
                read => format!("the filters left nothing of the {read} records that were read"),
            }
        });
        let doubts =
            self.doubts.iter().filter(|&(_, &is_disproved)| !is_disproved && self.dropped + self.kept > 0);
        let mixed = self.offsets.iter().filter(|(_, offsets)| offsets.0 != offsets.1).map(|(field, offsets)| {
            let [least, greatest] = [offsets.0, offsets.1].map(|offset| {
                let mut text = String::from(if offset.is_none() { "none" } else { "" });
                offset.inspect(|&offset| write_offset(offset, &mut text));
                text
            });
            format!(
                "the times in the field {} have different offsets, such as {least} and {greatest}, and each stays \
                 on its own clock; --time-zone UTC puts them on one",
                excerpt(field.as_bytes())
            )
        });
        let doubts = doubts.map(|(notice, _)| notice.clone());
        oddities.chain(self.describe_skips()).chain(nothing_left).chain(doubts).chain(mixed).collect()
    }
}
