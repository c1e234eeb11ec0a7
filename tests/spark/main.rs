//! `hashtally count --spark`, against a single machine's output.
//!
//! The harness is our own so that, without Spark, the tests that need it show as ignored and not as
//! passed. `.ci/spark cargo test` runs them all.

#[expect(dead_code, reason = "shared with the tests of the other subcommands")]
#[path = "../common/mod.rs"]
mod common;

mod clusters;
mod protocol;
mod real;

use std::process::{Command, ExitCode};

use common::{Run, Sandbox};
use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let has_python = Command::new("python3").arg("--version").output().is_ok();
    let has_spark = std::env::var_os("HASHTALLY_TEST_SPARK").is_some();
    let stand_in = protocol::TESTS.iter().map(|&(name, test)| trial(format!("protocol::{name}"), test));
    let trials = stand_in.map(|trial| trial.with_ignored_flag(!has_python));
    let trials = trials.chain(real::trials().into_iter().map(|trial| trial.with_ignored_flag(!has_spark)));

    let arguments = Arguments::from_args();
    let conclusion = libtest_mimic::run(&arguments, trials.collect());
    real::stop_cluster();
    if conclusion.num_ignored > 0 && !arguments.list {
        let count = conclusion.num_ignored;
        eprintln!("LEFT OUT: {count} tests that need Apache Spark. `.ci/spark cargo test` runs them.\n");
    }
    conclusion.exit_code()
}

fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test();
        Ok(())
    })
}

/// Writes `records` of a kind that `generate` knows to the file `input`, and then `last`.
fn generated(kind: &str, records: u32, last: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let made = sandbox.run(&format!("generate {kind} --records {records}"));
    sandbox.write("input", [made.bytes(), last.as_bytes()].concat());
    sandbox
}

/// Asserts that `on_cluster` ended, printed and said what `count ARGS` does on one machine.
#[track_caller]
fn assert_as_on_one_machine(sandbox: &Sandbox, args: &str, on_cluster: &Run) {
    let alone = sandbox.run(&format!("count {args}"));
    // A cluster names files by their full paths.
    let here = format!("{}/", sandbox.path("").canonicalize().unwrap().display());
    let said = on_cluster.stderr.replace(&here, "");
    let said = said.lines().filter(|line| line.starts_with("hashtally: "));
    assert_eq!(said.collect::<Vec<_>>(), alone.stderr.lines().collect::<Vec<_>>(), "{args}");
    assert_eq!(on_cluster.status, alone.status, "{args}: {}", on_cluster.stderr);
    let rows = |run: &Run| {
        let mut rows: Vec<_> =
            run.stdout.split(|&byte| byte == b'\n').map(|row| row.escape_ascii().to_string()).collect();
        if args.contains("--sort none") {
            rows.sort();
        }
        rows
    };
    let (found, expected) = (rows(on_cluster), rows(&alone));
    assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None, "{args}");
    assert_eq!(found.len(), expected.len(), "{args}");
}
