//! The flags that say what to read, what a key is and what may be used, as parts of a plan.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use hashtally::{Budget, Error, KeySpec, Kind, Layout, Result, Size, Source, WordRules};

use super::terminal::say;

const INPUT: &str = "Input";
const PLACE: &str = "Where the key is (by default, the whole line)";
const KIND: &str = "What the key is (by default, the bytes as they are)";

// The files to read.
#[derive(Args)]
pub struct InputArgs {
    /// Files or stores to read; - or none is standard input
    ///
    /// gzip, zstd, xz, bzip2 and lz4 are recognised by their content, in pipes too.
    #[arg(value_name = "INPUT", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
}

impl InputArgs {
    pub fn sources(&self) -> Vec<Source> {
        if self.paths.is_empty() {
            return vec![Source::Stdin];
        }
        self.paths
            .iter()
            .map(|path| if is_dash(path) { Source::Stdin } else { Source::File(path.clone()) })
            .collect()
    }

    /// If the input will have to be typed, says so and returns true.
    pub fn announce_typing(&self) -> bool {
        let reads_stdin = self.paths.is_empty() || self.paths.iter().any(|path| is_dash(path));
        let typed = reads_stdin && io::stdin().is_terminal();
        if typed {
            say("waiting for input: type lines and end with Ctrl-D, or give a file or a pipe");
        }
        typed
    }
}

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

// How input becomes keys.
#[derive(Args)]
pub struct KeyArgs {
    /// Fields, by number from 1 (-1 is the last) or by name
    ///
    /// A list such as 1,3 or a repeated -f makes one key of several columns. Fields are cut at runs
    /// of blanks, as awk cuts them, unless -d, --log, --csv or --json says otherwise.
    #[arg(short, long = "field", alias = "fields", value_name = "LIST", help_heading = PLACE)]
    #[arg(allow_hyphen_values = true, value_parser = field)]
    fields: Vec<String>,

    /// Cut fields at this character; \t is a tab
    #[arg(short, long, value_name = "CHAR", help_heading = PLACE)]
    #[arg(value_parser = character, conflicts_with_all = ["log", "json"])]
    delimiter: Option<char>,

    /// Read web server logs: -f status, -f path, ...
    ///
    /// "Quoted" and [bracketed] fields stay whole. In the common and combined formats, fields have
    /// the names client, user, time, request, method, url, path, protocol, status, bytes, referer
    /// and agent. A path is a url without its query.
    #[arg(long, group = "layout", help_heading = PLACE)]
    log: bool,

    /// Read CSV; -f takes column names
    ///
    /// Each file's header is found below any title lines. The separator comes from -d, a sep= line
    /// or the header.
    #[arg(long, group = "layout", help_heading = PLACE)]
    csv: bool,

    /// The CSV has no header row
    #[arg(long, help_heading = PLACE, hide_short_help = true)]
    no_header: bool,

    /// Read JSON Lines; -f takes dotted paths
    #[arg(long, group = "layout", help_heading = PLACE)]
    json: bool,

    /// Count each match of a regular expression
    ///
    /// With -f, only matches within that field count. Capture groups, if any, are the key's columns.
    #[arg(short = 'e', long = "regex", value_name = "RE", allow_hyphen_values = true, help_heading = PLACE)]
    pattern: Option<String>,

    /// Each piece between white space
    #[arg(long, group = "kind", help_heading = KIND)]
    tokens: bool,

    /// Each word, in any script, in lower case
    ///
    /// A word is a run of letters, marks and digits that holds a letter; it may have inner
    /// apostrophes. Chinese, Japanese and Thai are cut by dictionary.
    #[arg(long, group = "kind", help_heading = KIND)]
    words: bool,

    /// Each signed 64-bit integer
    ///
    /// A whole line is cut at white space, commas and semicolons. A field is one integer.
    #[arg(long, group = "kind", help_heading = KIND)]
    ints: bool,

    /// The IPv4 or IPv6 address that the text starts with
    ///
    /// Ports, brackets and zones are dropped, and all spellings of an address count as one.
    #[arg(long, group = "kind", help_heading = KIND)]
    ips: bool,

    /// Every address anywhere in the text
    #[arg(long, group = "kind", help_heading = KIND)]
    find_ips: bool,

    /// Each piece between any of these characters
    #[arg(long, value_name = "CHARS", allow_hyphen_values = true, help_heading = KIND)]
    split: Option<String>,

    /// Fold case
    #[arg(short = 'i', long = "ignore-case", help_heading = KIND)]
    fold_case: bool,

    /// Drop white space around each key
    #[arg(long, help_heading = KIND, hide_short_help = true)]
    trim: bool,

    /// With --words, let inner hyphens join
    #[arg(long, help_heading = KIND, hide_short_help = true)]
    hyphens: bool,

    /// With --words, keep case
    #[arg(long, conflicts_with = "fold_case", help_heading = KIND, hide_short_help = true)]
    keep_case: bool,

    /// With --words, take bytes that are not UTF-8 as spaces instead of failing
    #[arg(long, help_heading = KIND, hide_short_help = true)]
    lossy: bool,

    /// Leave out the keys in this file; repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = KIND)]
    stop_words: Vec<PathBuf>,

    /// Add this field's value instead of 1
    ///
    /// It must be a non-negative integer. An empty field, or - in a log, adds 0.
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true, value_parser = field, help_heading = KIND)]
    weight: Option<String>,

    /// Keep only lines that match; repeatable, and any may match
    #[arg(long, value_name = "RE", allow_hyphen_values = true, help_heading = INPUT)]
    grep: Vec<String>,

    /// Drop lines that match; repeatable
    #[arg(long, value_name = "RE", allow_hyphen_values = true, help_heading = INPUT, hide_short_help = true)]
    vgrep: Vec<String>,

    /// Keep only lines whose field matches in full; repeatable
    #[arg(long = "where", value_name = "FIELD=RE", allow_hyphen_values = true, help_heading = INPUT)]
    conditions: Vec<String>,

    /// Fail at the first line that has no such field or no valid key
    ///
    /// Otherwise such lines are skipped, and standard error says how many and shows the first.
    #[arg(long, help_heading = INPUT, hide_short_help = true)]
    strict: bool,

    /// Decode from this encoding, such as latin1, gbk or shift_jis
    ///
    /// UTF-16 with a byte-order mark needs no option.
    #[arg(long, value_name = "LABEL", help_heading = INPUT, hide_short_help = true)]
    encoding: Option<String>,

    /// Records end in NUL, and so do tsv and uniq rows
    #[arg(short = 'z', long = "zero-terminated", help_heading = INPUT, hide_short_help = true)]
    nul_terminated: bool,

    /// Carriage returns, byte-order marks and blank lines are data
    #[arg(long, help_heading = INPUT, hide_short_help = true)]
    raw: bool,
}

impl KeyArgs {
    /// The specification, with the stop lists read in within `budget`.
    pub fn spec(self, budget: &Budget) -> Result<KeySpec> {
        self.check_companions()?;
        Ok(KeySpec {
            layout: self.layout()?,
            kind: self.kind(),
            stop_lists: read_stop_lists(&self.stop_words, budget)?,
            nul_terminated: self.nul_terminated,
            raw: self.raw,
            encoding: self.encoding,
            grep: self.grep,
            vgrep: self.vgrep,
            conditions: self.conditions,
            fields: self.fields,
            pattern: self.pattern,
            split: self.split.as_deref().map(unescape),
            fold_case: self.fold_case,
            trim: self.trim,
            weight: self.weight,
            strict: self.strict,
        })
    }

    /// clap's `requires` is waived when the required flag conflicts with another that was given.
    fn check_companions(&self) -> Result<()> {
        let companions = [
            ("--no-header", self.no_header, "--csv", self.csv),
            ("--hyphens", self.hyphens, "--words", self.words),
            ("--keep-case", self.keep_case, "--words", self.words),
            ("--lossy", self.lossy, "--words", self.words),
        ];
        match companions.into_iter().find(|&(_, given, _, accompanied)| given && !accompanied) {
            Some((flag, _, companion, _)) => Err(Error::Usage(format!("{flag} works only with {companion}"))),
            None => Ok(()),
        }
    }

    fn layout(&self) -> Result<Layout> {
        Ok(match self.delimiter {
            Some(c) if self.csv && (!c.is_ascii() || matches!(c, '"' | '\r' | '\n')) => {
                return Err(Error::Usage(format!(
                    "{c:?} cannot separate CSV columns; use an ASCII character other than a quote or a line end"
                )));
            }
            separator if self.csv => {
                Layout::Csv { separator: separator.map(|c| c as u8), header: !self.no_header }
            }
            Some(c) => Layout::Delimited(c),
            None if self.log => Layout::Log,
            None if self.json => Layout::Json,
            None => Layout::Blanks,
        })
    }

    fn kind(&self) -> Kind {
        let rules = WordRules { hyphens: self.hyphens, keep_case: self.keep_case, lossy: self.lossy };
        let kinds = [
            (self.tokens, Kind::Tokens),
            (self.words, Kind::Words(rules)),
            (self.ints, Kind::Ints),
            (self.ips, Kind::Ips),
            (self.find_ips, Kind::FindIps),
        ];
        kinds.into_iter().find_map(|(given, kind)| given.then_some(kind)).unwrap_or_default()
    }
}

/// The lists are read before the job can account for them, so they are held to a part of `-m` here.
fn read_stop_lists(paths: &[PathBuf], budget: &Budget) -> Result<Vec<Vec<u8>>> {
    const PART: u64 = 4;
    const SMALL: u64 = 1 << 20;
    const WITHOUT_CEILING: u64 = 256 << 20;
    let limit = budget.memory.map_or(WITHOUT_CEILING, |memory| (memory / PART).max(SMALL));
    let mut held = 0;
    let read = |path: &PathBuf| {
        let mut list = Vec::new();
        File::open(path)
            .and_then(hashtally::decompress)
            .and_then(|text| text.take(limit - held + 1).read_to_end(&mut list))
            .map_err(Error::io(format_args!("read the stop words in {}", path.display())))?;
        held += list.len() as u64;
        if held > limit {
            let (path, limit) = (path.display(), Size(limit));
            return Err(Error::Memory(format!(
                "with {path} the stop lists pass {limit}; raise -m to at least {PART} times their size"
            )));
        }
        Ok(list)
    };
    paths.iter().map(read).collect()
}

/// A field may start with a hyphen, so a forgotten one would swallow the next option.
fn field(typed: &str) -> Result<String, String> {
    if typed.starts_with("--") {
        Err("a field must come before the next option".into())
    } else {
        Ok(typed.into())
    }
}

fn character(typed: &str) -> Result<char, String> {
    match typed {
        "tab" => Ok('\t'),
        "space" => Ok(' '),
        _ => unescape(typed).parse().map_err(|_| r"give one character, such as ',' or '\t'".into()),
    }
}

/// Reads the escapes for characters that are hard to type. Any other backslash stands for itself.
fn unescape(typed: &str) -> String {
    let escapes = [(r"\t", "\t"), (r"\n", "\n"), (r"\r", "\r"), (r"\0", "\0")];
    let unescape =
        |part: &str| escapes.iter().fold(part.to_owned(), |part, (from, to)| part.replace(from, to));
    typed.split(r"\\").map(unescape).collect::<Vec<_>>().join(r"\")
}

// What a job may use.
#[derive(Args)]
#[command(next_help_heading = "Budget (sizes as 256M or 1.5G)")]
pub struct BudgetArgs {
    /// Ceiling on resident memory, at least 16M
    ///
    /// The default is a quarter of what the machine, its cgroup and ulimit leave. A small job
    /// touches only what it needs.
    #[arg(short, long, value_name = "SIZE")]
    memory: Option<Size>,

    /// Ceiling on temporary disk space; 0 uses none
    ///
    /// The default is 90% of the free space. Under a tight ceiling, files are read in more passes.
    /// Sorted full output also needs room for its compressed runs; --sort none does not.
    #[arg(long, value_name = "SIZE")]
    disk: Option<Size>,

    /// Where temporary files go
    ///
    /// The default is $TMPDIR, or else /tmp or /var/tmp, whichever is not in RAM.
    #[arg(short = 'T', long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    temp_dir: Option<PathBuf>,

    /// The most threads to use
    ///
    /// The default is every core that the memory can feed.
    #[arg(short = 'j', long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// The number of partitions
    ///
    /// The default is chosen from the input and the budget.
    #[arg(short = 'n', long, value_name = "N", hide_short_help = true)]
    partitions: Option<NonZeroU32>,

    /// Bytes that a thread reads at a time
    #[arg(long, value_name = "SIZE", hide_short_help = true)]
    chunk_size: Option<Size>,

    /// The longest key; a longer one fails the run [default: 1M]
    ///
    /// Where -m is too small for that, the default is lower, and 64K at the least.
    #[arg(long, value_name = "SIZE", hide_short_help = true)]
    max_key: Option<Size>,
}

impl BudgetArgs {
    pub fn budget(self) -> Budget {
        let in_memory = |size: Size| usize::try_from(size.0).unwrap_or(usize::MAX);
        Budget {
            memory: self.memory.map(|size| size.0),
            disk: self.disk.map(|size| size.0),
            temp_dir: self.temp_dir,
            threads: self.threads.map(NonZeroUsize::get),
            partitions: self.partitions.map(NonZeroU32::get),
            chunk_size: self.chunk_size.map(in_memory),
            max_key: self.max_key.map(in_memory),
        }
    }
}
