//! Where rows go: files that appear whole or not at all, links, devices and closed pipes.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::process::{Command, Stdio};

use crate::common::{Run, Sandbox, count};

#[test]
fn the_output_may_be_an_input() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.write("list", "b\na\nb\n").run("count list -o list").text(), "");
    assert_eq!(sandbox.read("list"), "2\tb\n1\ta\n");
    assert_eq!(sandbox.names(), ["list"]);
}

#[test]
fn a_large_output_is_the_same_in_a_file_as_in_a_pipe() {
    let sandbox = Sandbox::new();
    sandbox.write("in", (0..100_000).map(|n| format!("{n:0100}\n")).collect::<String>());
    assert_eq!(sandbox.run("count in -o out").text(), "");
    assert_eq!(sandbox.read("out").len(), 100_000 * 103);
    assert!(sandbox.read("out") == sandbox.run("count in -o -").text());
}

#[test]
fn a_failed_run_leaves_the_old_file_and_makes_no_new_one() {
    let sandbox = Sandbox::new();
    sandbox.write("old", "kept\n");
    for output in ["old", "new"] {
        sandbox.pipe(&format!("count --ints --strict --stats stats -o {output}"), "1\nx\n").fails(1);
    }
    assert_eq!(sandbox.read("old"), "kept\n");
    assert_eq!(sandbox.names(), ["old"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_run_leaves_the_old_file_and_nothing_beside_it() {
    let sandbox = Sandbox::new();
    let mut child =
        sandbox.write("out", "kept\n").command("count -o out").stdin(Stdio::piped()).spawn().unwrap();
    // This is more than a pipe holds, so the output has been opened by the time it is taken.
    child.stdin.as_ref().unwrap().write_all(&b"line\n".repeat(1 << 20)).unwrap();
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None);
    assert_eq!(sandbox.read("out"), "kept\n");
    assert_eq!(sandbox.names(), ["out"]);
}

#[test]
fn a_replaced_file_keeps_its_mode_and_a_new_one_gets_the_usual() {
    let sandbox = Sandbox::new();
    sandbox.write("usual", "").write("private", "");
    fs::set_permissions(sandbox.path("private"), Permissions::from_mode(0o640)).unwrap();
    for output in ["private", "new"] {
        assert_eq!(sandbox.pipe(&format!("count -o {output}"), "a\n").text(), "");
    }
    let mode = |name| sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("private"), mode("new")), (0o640, mode("usual")));
}

#[test]
fn links_are_followed_and_stay_links() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("dir")).unwrap();
    symlink("dir/hop", sandbox.path("link")).unwrap();
    symlink("target", sandbox.path("dir/hop")).unwrap();
    for key in ["dangling", "existing"] {
        assert_eq!(sandbox.pipe("count -o link", key).text(), "");
        assert_eq!(sandbox.read("dir/target"), format!("1\t{key}\n"));
    }
    assert!(sandbox.path("link").is_symlink() && sandbox.path("dir/hop").is_symlink());
}

#[test]
fn a_fifo_is_written_to_and_not_replaced() {
    let sandbox = Sandbox::new();
    assert!(Command::new("mkfifo").arg(sandbox.path("fifo")).status().unwrap().success());
    let mut child = sandbox.write("in", "a\n").command("count in -o fifo").spawn().unwrap();
    assert_eq!(sandbox.read("fifo"), "1\ta\n");
    assert!(child.wait().unwrap().success());
    assert!(sandbox.path("fifo").metadata().unwrap().file_type().is_fifo());
}

#[test]
fn a_descriptor_that_appends_keeps_what_was_there() {
    let sandbox = Sandbox::new();
    let log = File::options().append(true).open(sandbox.write("log", "earlier\n").path("log")).unwrap();
    assert!(
        sandbox.write("in", "a\n").command("count in -o /dev/fd/1").stdout(log).status().unwrap().success()
    );
    assert_eq!(sandbox.read("log"), "earlier\n1\ta\n");
}

#[test]
fn an_output_that_cannot_be_written_fails_before_any_input_is_read() {
    let sandbox = Sandbox::new();
    symlink("loop", sandbox.path("loop")).unwrap();
    for args in ["-o gone/out", "-o .", "-o new/", "-o loop", "--stats gone/stats"] {
        // Standard input never ends, so a run that read it first would never return.
        let (input, _held_open) = io::pipe().unwrap();
        let run = Run::from(sandbox.command(&format!("count {args}")).stdin(input).output().unwrap());
        run.fails(1).says(&format!("cannot write to {}", args.split_once(' ').unwrap().1));
    }
    assert_eq!(sandbox.names(), ["loop"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_device_fails_the_run_and_is_named() {
    let sandbox = Sandbox::new();
    let full = File::options().write(true).open("/dev/full").unwrap();
    let run = Run::from(sandbox.write("in", "a\n").command("count in").stdout(full).output().unwrap());
    run.fails(1).says("standard output: No space left");
}

#[test]
fn a_closed_pipe_ends_every_subcommand_silently() {
    let sandbox = Sandbox::new();
    sandbox.write("in", (0..200_000).map(|n| format!("{n}\n")).collect::<String>());
    for args in ["count in", "count in --sort none", "count --help", "man", "completions bash"] {
        let (_, closed) = io::pipe().unwrap();
        let run = Run::from(sandbox.command(args).stdout(closed).output().unwrap());
        assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""), "{args}");
    }
}

#[test]
fn figures_can_go_to_standard_error() {
    assert_eq!(count("--stats /dev/fd/2", "a\n").says("\"counted\":1,").text(), "1\ta\n");
}
