//! What to do: how keys are made, which rows are wanted, and within what budget.
//!
//! These are plain data with the command line's defaults. Each field names its flag.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// How input becomes keys. The default makes each line a key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KeySpec {
    /// Records end in NUL, not in a line feed (`-z`).
    pub nul_terminated: bool,
    /// CR, byte-order marks and blank lines are data (`--raw`).
    pub raw: bool,
    /// Decode the input from this WHATWG encoding label (`--encoding`).
    pub encoding: Option<String>,
    /// Keep only records that match one of these regular expressions (`--grep`).
    pub grep: Vec<String>,
    /// Drop records that match any of these regular expressions (`--vgrep`).
    pub vgrep: Vec<String>,
    /// Keep only records that meet each of these `FIELD=RE` conditions (`--where`).
    pub conditions: Vec<String>,
    /// How a record is cut into fields.
    pub layout: Layout,
    /// Lists of fields, such as `"1,3"` or `"status"` (`-f`). None means the whole record.
    pub fields: Vec<String>,
    /// Each match of this regular expression is a key, and its groups are the columns (`-e`).
    pub pattern: Option<String>,
    /// What the selected text holds.
    pub kind: Kind,
    /// First cut the selected text at any of these characters (`--split`).
    pub split: Option<String>,
    /// Fold case (`-i`).
    pub fold_case: bool,
    /// Drop white space around a key (`--trim`).
    pub trim: bool,
    /// The text of stop lists, whose keys are left out (`--stop-words`).
    pub stop_lists: Vec<Vec<u8>>,
    /// Add this field's value instead of 1 (`--weight`).
    pub weight: Option<String>,
    /// Fail at the first record that would be skipped (`--strict`).
    pub strict: bool,
}

/// How a record is cut into fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// At runs of spaces and tabs, as awk does.
    #[default]
    Blanks,
    /// At each occurrence of a character (`-d`).
    Delimited(char),
    /// As a web server's log, with quoted and bracketed fields and named ones (`--log`).
    Log,
    /// As RFC 4180 CSV (`--csv`).
    Csv {
        /// The separator (`-d`); by default it is read from each file's header.
        separator: Option<u8>,
        /// Whether files start with a header row (false is `--no-header`).
        header: bool,
    },
    /// As JSON Lines, with dotted paths for fields (`--json`).
    Json,
}

/// What the selected text holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// One key: the bytes as they are.
    #[default]
    Text,
    /// Pieces between ASCII white space (`--tokens`).
    Tokens,
    /// Words in any script (`--words`).
    Words(WordRules),
    /// Signed 64-bit integers (`--ints`).
    Ints,
    /// The address that the text starts with (`--ips`).
    Ips,
    /// Every address anywhere in the text (`--find-ips`).
    FindIps,
}

/// The choices in what counts as a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WordRules {
    /// An inner hyphen joins (`--hyphens`).
    pub hyphens: bool,
    /// Case is not folded (`--keep-case`).
    pub keep_case: bool,
    /// Bytes that are not UTF-8 separate words instead of failing the run (`--lossy`).
    pub lossy: bool,
}

/// Which rows are wanted, and in what order. The default is all of them, commonest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The order of the rows (`--sort`).
    pub order: Order,
    /// Only the first so many rows of that order (`-k`).
    pub top: Option<u64>,
    /// Only keys counted at least this often (`--min-count`).
    pub min_count: u64,
    /// Only these keys, in this order, with 0 for an absent one (`--key`).
    pub keys: Vec<Vec<u8>>,
}

/// The order of rows. Equal counts come by key: numbers by value, IPv4 before IPv6, text bytewise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Highest count first.
    #[default]
    Count,
    /// Lowest count first.
    CountAscending,
    /// By key.
    Key,
    /// Whatever is fastest; it may differ from run to run.
    Unsorted,
}

/// How rows are printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Style {
    /// The layout of a row (`--format`).
    pub format: Format,
    /// Add each row's share and running share of all that was counted (`--percent`).
    pub percent: bool,
    /// In CSV, do not guard keys that a spreadsheet would run as formulas (`--verbatim`).
    pub verbatim: bool,
    /// The columns that a table may fill; 80 if not given.
    pub width: Option<u16>,
    /// The rows go to a terminal, so control characters are escaped in every format.
    pub terminal: bool,
}

/// The layout of a printed row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// `count<TAB>key`, with no header.
    #[default]
    Tsv,
    /// Aligned columns with percentages and bars.
    Table,
    /// A header, then `key,count`.
    Csv,
    /// One JSON object a line.
    Jsonl,
    /// As `uniq -c` prints.
    Uniq,
}

/// What a job may use. What is `None` is chosen from the machine and the input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// Ceiling on the process's resident memory, in bytes; at least 16 MiB (`-m`).
    pub memory: Option<u64>,
    /// Ceiling on the temporary disk space held at once, in bytes (`--disk`).
    pub disk: Option<u64>,
    /// Where temporary files go (`-T`).
    pub temp_dir: Option<PathBuf>,
    /// The most threads to use; fewer run if the memory cannot feed them (`-j`).
    pub threads: Option<usize>,
    /// The number of partitions (`-n`).
    pub partitions: Option<u32>,
    /// Bytes that a thread reads at a time (`--chunk-size`).
    pub chunk_size: Option<usize>,
    /// The longest key, in bytes; by default 1 MiB, or as little as 64 KiB where memory is short (`--max-key`).
    pub max_key: Option<usize>,
}
