//! Rows that are no records: blank ones, totals, and the headers of exports that were joined.
//!
//! A table indexed by a hash of the first cell clears nearly every row at once. Only the others are compared.

use std::cmp::Ordering;

use icu_properties::CodePointMapData;
use icu_properties::props::GeneralCategory;

use super::directives;
use super::row::Row;
use super::scanner::for_each_row;
use crate::batch::Span;
use crate::batch::chunk::{Chunk, Dialect, FOLLOWING_LEN, Header, Spelling};
use crate::error::excerpt;
use crate::extract::line_rules::{BYTE_ORDER_MARK, without_marks};
use crate::extract::stage::span;
use crate::extract::{Oddity, numbers};
use crate::sys::KIB;

/// What the first cell of a row of totals says, in any case.
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "grand totals"];

/// A row with one of these in their place is a record, but is reported.
const LIKE_TOTALS: [&str; 5] = ["subtotal", "subtotals", "sub total", "sub-total", "sum"];

/// The titles with which a reordered header is looked for. More would crowd the table.
const MOST_TITLES: usize = 64;

const HASH_BITS: u32 = 13;

/// Clearing this bit makes one of both cases of a letter, and nothing of a space.
const CASE_BITS: u64 = u64::from_le_bytes([0x20; 8]);

/// What a row is.
pub(super) enum Verdict {
    Record,
    /// A record that starts with a byte-order mark, and so must be cut again without it.
    Marked,
    /// A record that may be a row of totals.
    LikeTotals,
    Blank,
    /// No record, and reported as a row of this kind.
    PassedOver(Oddity),
    /// The run fails, for this cause.
    Refused(String),
}

/// Tells the records of one source from its other rows.
pub(super) struct Classifier {
    /// Every row but a blank one is a record.
    keeps_all: bool,
    header: Header,
    /// The header's titles, as by [`sorted_titles`], if they are words enough to be known in any case and order.
    titles: Option<Vec<Vec<u8>>>,
    /// What a row that is no record may start with: by its first byte, and by a hash of its first cell.
    by_first_byte: [bool; 256],
    by_hash: Box<[bool; 1 << HASH_BITS]>,
}

impl Classifier {
    /// With its copy of a header of some thousands of titles.
    pub const MEMORY: usize = (1 << HASH_BITS) + 128 * KIB;

    pub fn new(header: &Header, keeps_all: bool) -> Self {
        let titles = sorted_titles(&header.row, header.dialect);
        let is_word = |title: &Vec<u8>| title.len() > 1 && title.iter().any(|&byte| byte >= b'A');
        let mut classifier = Classifier {
            keeps_all,
            header: header.clone(),
            titles: (titles.iter().filter(|title| is_word(title)).count() > 1).then_some(titles),
            by_first_byte: [false; 256],
            by_hash: Box::new([false; _]),
        };
        for byte in [b' ', b'\t', b'#', BYTE_ORDER_MARK[0]] {
            classifier.by_first_byte[usize::from(byte & !0x20)] = true;
        }
        for total in TOTALS.iter().chain(&LIKE_TOTALS) {
            classifier.suspect(total.as_bytes());
            classifier.suspect(format!("{total}:").as_bytes());
        }
        for line in header.above.iter().chain([&header.row]) {
            // A line above the header need not be sound CSV.
            let _ = for_each_row(line, header.dialect, true, |row| {
                for (quoted, tail) in (0..row.width().min(MOST_TITLES)).map(|index| row.parts(index)) {
                    classifier.suspect([quoted, tail].concat().trim_ascii());
                }
                false
            });
        }
        classifier
    }

    pub fn is_for(&self, header: &Header) -> bool {
        self.header == *header
    }

    fn suspect(&mut self, value: &[u8]) {
        let mut word = [0; 8];
        word.iter_mut().zip(value).for_each(|(byte, &from)| *byte = from);
        self.by_hash[hash(u64::from_le_bytes(word) & !CASE_BITS)] = true;
    }

    /// Whether a row whose first cell has this value is sure to be a record. Padding follows it in `bytes`.
    #[inline(always)]
    pub fn clears(&self, bytes: &[u8], value: Span) -> bool {
        static MASKS: [u64; 9] = {
            let (mut masks, mut len) = ([0; _], 1);
            while len < masks.len() {
                masks[len] = u64::MAX >> (64 - 8 * len) & !CASE_BITS;
                len += 1;
            }
            masks
        };
        let word = u64::from_le_bytes(*value.head(bytes)) & MASKS[value.len().min(8)];
        !(self.by_first_byte[usize::from(word as u8)] | self.by_hash[hash(word)])
    }

    /// What a row of `chunk` is.
    #[inline(always)]
    pub fn classify(&self, row: &Row, chunk: &Chunk) -> Verdict {
        // Doubled quotes stay so, as they do for a run of rows.
        let between_quotes = || row.parts(0).1.is_empty().then(|| row.cell(0).start + 1..row.cell(0).end - 1);
        match row.value_range(0).or_else(between_quotes) {
            Some(first) if self.clears(chunk.padded, span(first.start, first.end)) => Verdict::Record,
            _ => self.compare(row, chunk),
        }
    }

    fn compare(&self, row: &Row, chunk: &Chunk) -> Verdict {
        let (header, line) = (&self.header, without_marks(row.bytes()));
        if row.is_blank() {
            Verdict::Blank
        } else if self.keeps_all {
            Verdict::Record
        } else if self.is_header(line) {
            Verdict::PassedOver(Oddity::RepeatedHeader)
        } else if header.has_directives && line.starts_with(b"#") {
            match directives::names_in(line) {
                Some(_) => Verdict::Refused(format!(
                    "this #Fields line names other columns than the first: {}; --log follows such changes",
                    excerpt(line)
                )),
                None => Verdict::PassedOver(Oddity::Directive),
            }
        } else if header.above.iter().any(|above| above == line) {
            Verdict::PassedOver(Oddity::RepeatedTitle)
        } else if is_totals(row, &TOTALS) && self.ends_table(&row.text[row.next_start()..], chunk.following) {
            Verdict::PassedOver(Oddity::Totals)
        } else if let Some(difference) = self.other_header(row, line) {
            Verdict::Refused(format!(
                "this row has {difference}: {}; if exports were joined, give them as \
                 separate files, and if it is data, give --raw",
                excerpt(line)
            ))
        } else if line.len() < row.bytes().len() {
            Verdict::Marked
        } else if is_totals(row, &TOTALS) || is_totals(row, &LIKE_TOTALS) {
            Verdict::LikeTotals
        } else {
            Verdict::Record
        }
    }

    /// Whether `line` is the header but for quotes, padding and, unless the titles are mere letters, case.
    fn is_header(&self, line: &[u8]) -> bool {
        let Header { row, dialect, .. } = &self.header;
        let letters = |line| {
            letters(line, *dialect)
                .map(|byte| if self.titles.is_some() { byte.to_ascii_lowercase() } else { byte })
        };
        !row.is_empty() && letters(line).eq(letters(row))
    }

    /// How a row differs from the header, if it is that of an export with other columns.
    fn other_header(&self, row: &Row, line: &[u8]) -> Option<&'static str> {
        let (dialect, titles) = (self.header.dialect, self.titles.as_ref()?);
        let first = || letters(&row.text[row.cell(0)], dialect).map(|byte| byte.to_ascii_lowercase());
        let may_be = line.len() < row.bytes().len()
            || (!row.is_empty_at(0) && titles.iter().any(|title| first().eq(title.iter().copied())));
        let cells = may_be.then(|| sorted_titles(line, dialect))?;
        let has_all = |all: &[Vec<u8>], some: &[Vec<u8>]| {
            some.len() > 1
                && some.is_sorted_by(|a, b| a < b)
                && some.iter().all(|title| all.binary_search(title).is_ok())
        };
        match row.width().cmp(&self.header.usual_width) {
            _ if cells == *titles => Some("the header's names in another order"),
            Ordering::Less if has_all(titles, &cells) => Some("some of the header's names, and nothing else"),
            Ordering::Greater if has_all(&cells, titles) => Some("the header's names, and more"),
            _ => None,
        }
    }

    /// Whether no row comes next, or a header does, in the text that is `rest` and then `following`.
    fn ends_table(&self, rest: &[u8], following: &[u8]) -> bool {
        let Header { dialect, above, .. } = &self.header;
        let mut text = rest.iter().chain(following).take(FOLLOWING_LEN).copied().peekable();
        while text.peek().is_some() {
            let line: Vec<u8> = text.by_ref().take_while(|byte| !matches!(byte, b'\n' | b'\r')).collect();
            let line = without_marks(&line);
            if !line.iter().all(|&byte| is_filler(byte, *dialect)) && !above.iter().any(|above| above == line)
            {
                return self.is_header(line);
            }
        }
        true
    }
}

#[inline(always)]
fn hash(word: u64) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - HASH_BITS)) as usize
}

/// Whether `byte` is one of those that blank rows are made of.
fn is_filler(byte: u8, dialect: Dialect) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
        || byte == dialect.separator
        || (byte == b'"' && dialect.has_quotes())
}

/// The bytes of a line without its quotes, its spaces, and the empty cells at its end.
fn letters(line: &[u8], dialect: Dialect) -> impl Iterator<Item = u8> {
    let len = line.iter().rposition(|&byte| !is_filler(byte, dialect)).map_or(0, |last| last + 1);
    line[..len].iter().copied().filter(move |&byte| byte == dialect.separator || !is_filler(byte, dialect))
}

/// The cells of a line as [`letters`] in lower case, in order. A line with too many gives none.
fn sorted_titles(line: &[u8], dialect: Dialect) -> Vec<Vec<u8>> {
    const MOST: usize = 1024;
    let line: Vec<u8> = letters(line, dialect).map(|byte| byte.to_ascii_lowercase()).collect();
    let mut titles: Vec<_> =
        line.split(|&byte| byte == dialect.separator).take(MOST).map(Vec::from).collect();
    titles.sort_unstable();
    if titles.len() < MOST { titles } else { Vec::new() }
}

/// Whether `header` is a single cell that names no column of `other`, and so may well be the first of a plain list.
pub(crate) fn may_be_first_of_list(header: &Header, other: &Header) -> bool {
    let titles = |header: &Header| sorted_titles(&header.row, header.dialect);
    header.width == Some(1)
        && other.width.is_some()
        && !titles(header).iter().all(|title| titles(other).contains(title))
}

/// Whether the last row of `text` may be one of totals, so that what follows `text` decides what it is.
pub(crate) fn may_end_in_totals(text: &[u8], dialect: Dialect) -> bool {
    let last = text.iter().rposition(|&byte| !is_filler(byte, dialect)).map_or(0, |last| last + 1);
    let start = memchr::memrchr2(b'\n', b'\r', &text[..last]).map_or(0, |end| end + 1);
    starts_with_any(&text[start..last], &TOTALS, dialect)
}

fn starts_with_any(line: &[u8], labels: &[&str], dialect: Dialect) -> bool {
    let line = &line[line.iter().take_while(|&&byte| is_filler(byte, dialect)).count()..];
    labels.iter().any(|total| {
        line.get(..total.len()).is_some_and(|start| start.eq_ignore_ascii_case(total.as_bytes()))
    })
}

/// Whether the first cell that is not empty is one of `labels`, and the others hold amounts. In a list of one
/// column, that is a word like any other.
fn is_totals(row: &Row, labels: &[&str]) -> bool {
    let is_label = |label: Vec<u8>| {
        let label = label.trim_ascii();
        labels
            .iter()
            .any(|total| label.strip_suffix(b":").unwrap_or(label).eq_ignore_ascii_case(total.as_bytes()))
    };
    let mut values = row.filled().map(|index| row.value(index));
    row.width() > 1
        && starts_with_any(row.bytes(), labels, row.dialect)
        && values.next().is_some_and(is_label)
        && values.all(|value| is_amount(&value))
        && memchr::memchr2(b'\n', b'\r', row.bytes()).is_none()
}

/// Whether a cell is a dash or a number, perhaps dressed as `($12)` or `100%` is.
fn is_amount(cell: &[u8]) -> bool {
    let is_dressing = |c: char| {
        matches!(c, '%' | '(' | ')')
            || CodePointMapData::<GeneralCategory>::new().get(c) == GeneralCategory::CurrencySymbol
    };
    let bare = String::from_utf8_lossy(cell).replace(is_dressing, "");
    let is_number = |spelling| matches!(numbers::read(bare.as_bytes(), spelling), Ok(Some(_)));
    bare.trim() == "-" || is_number(Spelling::Point) || is_number(Spelling::Comma)
}
