//! `inspect`: a store's settings, totals and balance, and a check of all that it holds.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use hashtally::{Budget, Part, Progress, Result, Size, Store};
use indicatif::HumanCount;

use super::progress::{ProgressArgs, Status};
use super::summary::bytes;
use super::terminal::print;

const MOST_BARS: usize = 16;
const BAR_WIDTH: u64 = 24;

#[derive(Args)]
pub struct InspectArgs {
    /// The store
    #[arg(value_hint = ValueHint::DirPath)]
    dir: PathBuf,

    /// Read every block, and check it against its checksum, the manifest and the routing rule
    #[arg(long)]
    verify: bool,

    /// Ceiling on resident memory, at least 16M
    #[arg(short, long, value_name = "SIZE")]
    memory: Option<Size>,

    /// The most threads to use
    #[arg(short = 'j', long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    #[command(flatten)]
    progress: ProgressArgs,
}

impl InspectArgs {
    pub fn run(self) -> Result<()> {
        let store = Store::open(&self.dir)?;
        store.check_lengths()?;
        let mut facts = facts(&store);
        if self.verify {
            let (memory, threads) = (self.memory.map(|size| size.0), self.threads.map(NonZeroUsize::get));
            let (budget, progress) = (Budget { memory, threads, ..Budget::default() }, Progress::default());
            let status = || {
                let now = progress.snapshot();
                Status { phase: "checking", done: now.done, total: now.total, ..Status::default() }
            };
            self.progress.watch(status, |_| store.verify(&budget, &progress))?;
            facts.push(("verified", "every block is sound".into()));
        }
        let facts: String = facts.iter().map(|(name, fact)| format!("{name:<12}{fact}\n")).collect();
        print(format!("{facts}\n{}", chart(store.parts())).as_bytes())
    }
}

fn facts(store: &Store) -> Vec<(&'static str, String)> {
    let (parts, number) = (store.parts(), |number| HumanCount(number).to_string());
    let rows = || parts.iter().map(|part| part.rows);
    let (all, least, most) = (rows().sum::<u64>(), rows().min().unwrap_or(0), rows().max().unwrap_or(0));
    let mut facts = vec![
        ("format", format!("version {}", store.version())),
        ("keys", store.key_options()),
        ("partitions", parts.len().to_string()),
        ("writes", number(store.writes())),
        ("input", bytes(store.input_bytes())),
        ("counted", number(store.counted())),
        ("skipped", number(store.skipped())),
        ("rows", number(all)),
        ("size", bytes(store.bytes())),
    ];
    if store.longest_key() > 0 {
        facts.push(("longest key", bytes(store.longest_key() as u64)));
    }
    if all > 0 {
        let (lead, least, most) =
            (most as f64 * parts.len() as f64 / all as f64, number(least), number(most));
        facts.push(("balance", format!("{least} to {most} rows; the fullest has {lead:.2} times the mean")));
    }
    facts
}

/// A bar of rows for each partition or, if there are many, for the fullest of each range of them.
/// A range's sum would hide the very partition that is out of balance.
fn chart(parts: &[Part]) -> String {
    let (step, most) =
        (parts.len().div_ceil(MOST_BARS), parts.iter().map(|part| part.rows).max().unwrap_or(0));
    let title = if step == 1 { "partition" } else { "fullest of" };
    let mut chart = format!("{title:>11} {:>15} {:>13} {:>10}\n", "counted", "rows", "size");
    for (first, range) in (0..).step_by(step).zip(parts.chunks(step)) {
        let Some(part) = range.iter().max_by_key(|part| part.rows) else { continue };
        let name =
            if range.len() == 1 { first.to_string() } else { format!("{first}-{}", first + range.len() - 1) };
        let (counted, rows) = (HumanCount(part.counted).to_string(), HumanCount(part.rows).to_string());
        let bar = "█".repeat((part.rows * BAR_WIDTH).div_ceil(most.max(1)) as usize);
        chart += format!("{name:>11} {counted:>15} {rows:>13} {:>10}  {bar}", bytes(part.bytes)).trim_end();
        chart.push('\n');
    }
    chart
}
