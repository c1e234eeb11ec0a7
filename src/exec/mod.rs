//! The driver: runs a plan, from its sources to its sink, on all threads.
//!
//! ```text
//! Scanner -> Partitioning -> Supply -> Counter -> Sink
//! ```
//!
//! A [`Scanner`] makes passes over text and stores. [`Partitioning`] is phase one, for its batches or for
//! those that a program pushes. Partitions that are ready, from there, from a store or from Spark, are a
//! [`Supply`]. A [`Sink`] takes supplies: it makes a report, writes a store, or sends them on.

pub(crate) mod agreement;
mod beside;
pub(crate) mod diff;
mod engine;
#[cfg(test)]
mod faults;
pub(crate) mod filter;
mod large_lists;
mod listing;
mod lists;
pub(crate) mod lookup;
pub(crate) mod measuring;
mod one_table;
mod opened;
mod partitioning;
mod passes;
mod querying;
pub(crate) mod records;
pub(crate) mod repeats;
mod reporting;
mod sampling;
pub(crate) mod scanner;
mod sink;
mod stored;
mod storing;
mod summary;
mod top_k;

use std::io::Write;

pub(crate) use engine::Engine;
use listing::Listing;
pub(crate) use measuring::Measuring;
pub(crate) use opened::Opened;
pub(crate) use partitioning::{PartitionWriter, Partitioning};
pub(crate) use passes::partition;
pub(crate) use reporting::Reporting;
pub(crate) use scanner::Scanner;
pub(crate) use sink::{Round, Sink, Supply};
pub(crate) use storing::Storing;
pub use summary::Summary;
use top_k::Candidates;
pub(crate) use top_k::{HeavyHitters, Leaders};

use crate::block::Compression;
use crate::error::Result;
use crate::options::{Order, Report};
use crate::plan::{Goal, Needs, ReportPlan, Strategy};
use crate::progress::Progress;
use crate::report::{AsBlocks, Ranker, Render};
use crate::table::KeyFilter;

/// Plans and runs a count, and writes its report.
pub(crate) fn report(
    opened: Opened,
    plan: &ReportPlan,
    progress: &Progress,
    render: &mut dyn Render,
    out: &mut (dyn Write + Send),
) -> Result<Summary> {
    let needs = Needs { wide_rows: plan.ranking.as_ref().map(|_| Ranker::MEMORY), ..Needs::default() };
    let scanner = Scanner::open(opened, Goal::Report(&plan.report), needs, progress)?;
    match scanner.large_lists {
        Some(_) => join(&scanner, plan, render, out),
        None => run(&scanner, plan, render, out),
    }
}

/// Counts the keys that the scanner's large lists allow.
fn join(
    scanner: &Scanner,
    plan: &ReportPlan,
    render: &mut dyn Render,
    out: &mut (dyn Write + Send),
) -> Result<Summary> {
    let count = |plan: &ReportPlan, total, render: &mut dyn Render, out: &mut (dyn Write + Send)| {
        let listing = Listing::new(&scanner.parser.extractor, total);
        let mut sink = Reporting::new(&scanner.engine, plan, render, out).listed_by(&listing);
        partition(scanner, None, KeyFilter::default(), &mut sink)?;
        let summary = scanner.complete(sink.finish()?);
        Ok(Summary { counted: listing.counted(), ..summary })
    };
    // Rows that are printed as they come need the total for their shares, so a report of one row finds that first.
    let mut total = None;
    if plan.report.order == Order::Unsorted {
        let report = Report { order: Order::Key, top: Some(1), ..plan.report.clone() };
        let first = ReportPlan { report, ranking: plan.ranking.clone() };
        total =
            Some(count(&first, None, &mut AsBlocks::new(Compression::None), &mut std::io::sink())?.counted);
    }
    count(plan, total, render, out)
}

/// Follows the plan's strategy.
fn run(
    scanner: &Scanner,
    plan: &ReportPlan,
    render: &mut dyn Render,
    out: &mut (dyn Write + Send),
) -> Result<Summary> {
    let mut strategy = scanner.strategy;
    if let Some(wanted) = &scanner.lookup {
        let counts = lookup::count(scanner, wanted)?;
        lookup::check_offsets(scanner, wanted)?;
        lookup::write(wanted, &counts, scanner.totals().counted, render, out)?;
        return Ok(scanner.complete(Summary { rows: wanted.len() as u64, ..scanner.engine.summary() }));
    }
    if strategy == Strategy::OneTable
        && let Some(table) = one_table::count(scanner)?
    {
        return Ok(scanner.complete(one_table::write(scanner, &table, &plan.report, render, out)?));
    }

    let mut sink = Reporting::new(&scanner.engine, plan, render, out);
    let mut saw_all_keys = true;
    match strategy {
        Strategy::Stores => stored::supply(scanner, &mut sink)?,
        Strategy::TopK(k, sketches) => match top_k::candidates(scanner, k, sketches)? {
            Candidates::Counted { partitions, are_all_keys } => {
                saw_all_keys = are_all_keys;
                sink.take(&*partitions, scanner.only_round())?;
            }
            Candidates::Within(filter) => {
                saw_all_keys = filter.is_open();
                sink.prune_below_top(k);
                partition(scanner, None, filter, &mut sink)?;
            }
        },
        Strategy::Ranges => {
            let router = sampling::router(scanner);
            strategy = if router.is_some() { strategy } else { Strategy::Partitions };
            partition(scanner, router, KeyFilter::default(), &mut sink)?;
        }
        _ => partition(scanner, None, KeyFilter::default(), &mut sink)?,
    }
    let summary = scanner.complete(sink.finish()?);
    Ok(Summary { distinct: summary.distinct.filter(|_| saw_all_keys), strategy: strategy.name(), ..summary })
}
