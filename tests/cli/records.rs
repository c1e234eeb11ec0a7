//! `partition --records`, and the routing rule that it shows.

use std::fs;

use crate::common::Sandbox;
use crate::store::limited;

/// The text of each file that `sandbox` has in `parts`.
fn written(sandbox: &Sandbox) -> Vec<String> {
    let files = fs::read_dir(sandbox.path("parts")).unwrap().count();
    (0..files).map(|index| sandbox.read(format!("parts/part-{index:05}.txt"))).collect()
}

fn parts(options: &str, input: impl AsRef<[u8]>) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.pipe(&format!("partition --records -o parts {options}"), input).text();
    written(&sandbox)
}

/// Records that start with an integer, and the `n` files that they belong in.
fn numbered(records: i64, n: i64) -> (String, Vec<String>) {
    let (mut input, mut expected) = (String::new(), vec![String::new(); n as usize]);
    for index in 0..records {
        let key = if index % 3 == 0 { 4 } else { index * index % 7919 - 500 };
        let record = format!(
            "{key} {index}{}\n",
            "x".repeat(if index % 4000 == 7 { 200_000 } else { index as usize % 50 })
        );
        input += &record;
        expected[key.rem_euclid(n) as usize] += &record;
    }
    (input, expected)
}

/// The partitions come from the reference implementation of XXH3.
#[test]
fn routing_is_as_published() {
    let vectors = [
        ("--ints", "1000", 30),
        ("--ints", "-1", 96),
        ("--ints", "-9223372036854775808", 18),
        ("--ips", "192.0.2.7", 36),
        ("--ips", "::ffff:192.0.2.7", 36),
        ("--ips", "2001:db8::1", 94),
        ("", "tally", 60),
        ("-i", "TALLY", 60),
        ("", "1000", 72),
        ("-f 1,2", "GET /index.html", 45),
        ("-f 1,2", "a\x01 \0b", 89),
        ("-f 1,2 --ints", "007 -12", 84),
        ("-f 1,2 --ips", "192.0.2.7 2001:db8::1", 83),
    ];
    for (options, record, partition) in vectors {
        let found = parts(&format!("-n 97 {options}"), record).iter().position(|part| !part.is_empty());
        assert_eq!(found, Some(partition), "{record:?}");

        let sandbox = Sandbox::new();
        sandbox.pipe(&format!("partition -n 97 {options} -o store"), record).text();
        let store = hashtally::Store::open(sandbox.path("store")).unwrap();
        assert_eq!(store.parts()[partition].rows, 1, "{record:?}");
    }
}

#[test]
fn each_file_keeps_the_order_of_the_input() {
    for (n, budget) in [(1, ""), (7, "-j 4 --chunk-size 1K"), (64, "-j 3"), (5, "-j 1 --chunk-size 100")] {
        let (input, expected) = numbered(9000, n);
        let (first, second) = input.split_at(input[..input.len() / 2].rfind('\n').unwrap());
        let sandbox = Sandbox::new();
        let command = format!("partition --records -f 1 --ints -n {n} {budget} -o parts first -");
        sandbox.write("first", first).pipe(&command, second).text();
        assert!(written(&sandbox) == expected, "-n {n} {budget}");
    }
}

#[test]
fn partitions_may_far_outnumber_descriptors() {
    let (sandbox, (input, expected)) = (Sandbox::new(), numbered(60_000, 1000));
    let command = "partition --records -f 1 --ints -n 1000 -m 16M -o parts in";
    limited(sandbox.write("in", input), "-n 32", command).text();
    assert!(written(&sandbox) == expected);
}

#[test]
fn a_record_goes_once_to_each_of_its_keys_partitions() {
    assert_eq!(parts("--ints -n 3", "1 4 2 1\n3\n"), ["3\n", "1 4 2 1\n", "1 4 2 1\n"]);
}

#[test]
fn records_are_whole_however_their_keys_are_changed() {
    assert_eq!(parts("-i --trim -n 1", "\u{feff} Ab \r\n\r\nlast"), [" Ab \nlast\n"]);
    assert_eq!(parts("--words -n 1", "It’s A, b\n"), ["It’s A, b\n"]);
    assert_eq!(parts("--json -f k --ints -n 2", "{\"k\": \"\\u0031\"}\n"), ["", "{\"k\": \"\\u0031\"}\n"]);
    assert_eq!(parts("-z -n 1", "a\nb\0c"), ["a\nb\0c\0"]);
}

#[test]
fn records_with_no_wanted_key_are_left_out() {
    let sandbox = Sandbox::new();
    let command = "partition --records -f 1 --ints --vgrep no --stop-words stop -n 1 -o parts";
    sandbox
        .write("stop", "7\n")
        .pipe(command, "1 a\n2 no\n7 b\nx c\n3 d\n")
        .says("skipped 1 entry that has no key, at standard input, line 4")
        .text();
    assert_eq!(written(&sandbox), ["1 a\n3 d\n"]);
}

#[test]
fn each_csv_part_gets_the_header() {
    let sandbox = Sandbox::new();
    sandbox
        .write("empty", "")
        .write("a", "Orders\r\nid;note\r\n1;\"two\r\nlines\"\r\n3;\"\"\"q\"\"\"\r\n")
        .write("b", "\"ID\";\"Note\"\n4;d");
    sandbox
        .run("partition --records --csv -f id --ints -n 3 -o parts empty a b")
        .says("passed over 1 line")
        .text();
    assert_eq!(
        written(&sandbox),
        ["id;note\n3;\"\"\"q\"\"\"\n", "id;note\n1;\"two\r\nlines\"\n4;d\n", "id;note\n"]
    );
    assert_eq!(parts("--csv -f id -n 2", "id,note\n"), ["id,note\n"; 2]);
    assert_eq!(parts("--csv --no-header -f 1 --ints -n 2", "1,a\n2,b\n"), ["2,b\n", "1,a\n"]);
}

#[test]
fn csv_files_with_other_columns_do_not_share_parts() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "id,note\n1,x\n").write("b", "note,id\ny,2\n");
    sandbox
        .run("partition --records --csv -f id -o parts a b")
        .fails(1)
        .says("\"note,id\", but that of a is \"id,note\"");
    assert_eq!(sandbox.names(), ["a", "b"]);
}

#[test]
fn a_failure_leaves_no_parts_and_names_the_first_fault() {
    let (sandbox, (input, _)) = (Sandbox::new(), numbered(5000, 1));
    sandbox.write("in", input + &"bad\n".repeat(5000));
    let command = "partition --records -f 1 --ints -j 4 --chunk-size 1K -o parts in";
    sandbox.run(&format!("{command} --strict")).fails(1).says("line 5001:");
    limited(&sandbox, "-f 20", command).fails(1).says("write to parts/");
    sandbox.run("partition --records --ips -o parts in").fails(1).says("found no key");
    assert_eq!(sandbox.names(), ["in"]);
}

#[test]
fn a_killed_run_does_not_look_finished_and_is_cleared_by_the_next() {
    use std::io::Write;
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("partition --records -f 1 --ints -n 5 -o parts");
    let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    while !sandbox.path("parts/UNFINISHED/part-00004.txt").exists() {
        child.stdin.as_ref().unwrap().write_all(numbered(1000, 1).0.as_bytes()).unwrap();
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(fs::read_dir(sandbox.path("parts")).unwrap().count(), 1);
    sandbox.pipe("partition --records --ints -n 2 -o parts", "1\n").text();
    assert_eq!(written(&sandbox), ["", "1\n"]);
}

#[test]
fn a_store_has_no_records() {
    let sandbox = Sandbox::new();
    sandbox.pipe("partition -n 1 -o store", "a\n").text();
    sandbox.run("partition --records -o parts store").fails(2).says("no records");
}
