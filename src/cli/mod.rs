//! The command line: what was typed becomes a plan for the library.

#[cfg(feature = "archive")]
mod archive;
mod count;
mod flags;
mod generate;
mod inspect;
mod manual;
mod partition;
mod progress;
mod spark;
mod summary;
mod terminal;

use clap::{CommandFactory, Parser, Subcommand};
use hashtally::Result;

pub use terminal::say;

const EXAMPLES: &str = "\
Examples:
  hashtally count --ips -k 10 access.log      the ten busiest clients
  hashtally count --words book.txt            the commonest words
  hashtally count --csv -f city people.csv    a column's values
  hashtally count --help                      every option, and more examples

Exit status: 0 done, 1 failed while running, 2 wrong call.";

/// Count things exactly in files far larger than RAM
#[derive(Parser)]
#[command(name = "hashtally", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Each variant takes its help from its `Args`.
#[derive(Subcommand)]
enum Command {
    Count(Box<count::CountArgs>),
    Partition(Box<partition::PartitionArgs>),
    Inspect(inspect::InspectArgs),
    Generate(generate::GenerateArgs),
    #[cfg(feature = "archive")]
    Archive(Box<archive::ArchiveArgs>),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
    #[command(hide = true)]
    Task(spark::TaskArgs),
}

/// Runs the subcommand that the process's arguments name.
pub fn run() -> Result<()> {
    match Cli::parse().command {
        Command::Count(args) => args.run(),
        Command::Partition(args) => args.run(),
        Command::Inspect(args) => args.run(),
        Command::Generate(args) => args.run(),
        #[cfg(feature = "archive")]
        Command::Archive(args) => args.run(),
        Command::Completions(args) => args.run(Cli::command()),
        Command::Man(args) => args.run(Cli::command()),
        Command::Task(args) => args.run(),
    }
}
