//! `dedup`, `filter` and `diff`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use crate::common::Sandbox;

fn piped(args: &str, input: &str) -> String {
    Sandbox::new().pipe(args, input).text().into()
}

#[test]
fn each_choice_keeps_its_records_in_order() {
    let input = "1 ash\n2 elm\n3 ash\nbare\n4 oak\n5 ash";
    for (keep, expected) in [
        ("first", "1 ash\n2 elm\nbare\n4 oak\n"),
        ("last", "2 elm\nbare\n4 oak\n5 ash\n"),
        ("repeated", "1 ash\n3 ash\n5 ash\n"),
        ("unique", "2 elm\nbare\n4 oak\n"),
    ] {
        let run = Sandbox::new().pipe(&format!("filter -f 2 --keep {keep}"), input);
        assert_eq!(run.says("bare").text(), expected);
    }
}

#[test]
fn line_ends_and_blank_lines_are_tidied_unless_raw() {
    assert_eq!(piped("dedup", "x\r\n\ny\r\nx\n"), "x\ny\n");
    assert_eq!(piped("dedup", "x\ry\rx\r"), "x\ny\n");
    assert_eq!(piped("dedup --raw", "x\r\n\n\nx\n"), "x\r\n\nx\n");
    assert_eq!(piped("dedup -z", "x\ny\0z\0x\ny\0"), "x\ny\0z\0");
    assert_eq!(piped("filter --keep last", ""), "");
}

#[test]
fn filters_drop_records_before_their_keys_are_compared() {
    let input = "a 1\na 7\nb 9\na 8\n";
    let run = Sandbox::new().pipe("dedup -f 1 --where '2>5' --vgrep b --progress always", input);
    assert_eq!(run.says("4 read, 1 kept, 3 dropped").text(), "a 7\n");
}

#[test]
fn several_csv_files_share_one_header() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,n\n1,x\n").write("b.csv", "ID,n\n1,y\n2,z\n").write("c.csv", "n,id\nw,3\n");
    assert_eq!(sandbox.run("filter --csv -f id --keep last a.csv b.csv").text(), "id,n\n1,y\n2,z\n");
    assert_eq!(sandbox.run("filter --csv -f id --in c.csv a.csv").text(), "id,n\n");
    sandbox.run("dedup --csv -f id -o out.csv a.csv c.csv").fails(1).says("cannot share a file");
    assert_eq!(sandbox.names(), ["a.csv", "b.csv", "c.csv"]);
}

#[test]
fn a_log_keeps_its_fields_lines() {
    let log = "#Version: 1.0\n#Fields: c-ip cs-method\n::1 GET\n::1 PUT\n#Fields: cs-method c-ip\nGET ::2\nGET ::1\n";
    assert_eq!(
        piped("dedup --log -f c-ip", log),
        "#Fields: c-ip cs-method\n::1 GET\n#Fields: cs-method c-ip\nGET ::2\n"
    );
}

#[test]
fn lists_combine_and_may_be_stores() {
    let sandbox = Sandbox::new();
    sandbox
        .write("old", "9 Fir\n")
        .write("allowed", "1 fir\n1 yew\n")
        .write("new", "1 FIR\n2 Yew\n3 yew\n4 box\n");
    assert_eq!(sandbox.run("dedup -f 2 -i --in allowed --not-in old new").text(), "2 Yew\n");
    sandbox.run("partition -f 2 -i -o store old").text();
    assert_eq!(sandbox.run("filter --not-in store new").text(), "2 Yew\n3 yew\n4 box\n");
    assert_eq!(sandbox.pipe("filter -f 2 --keep last --in - new", "0 box\n").text(), "4 box\n");
    assert_eq!(sandbox.run("diff store new").text(), "2\t0\t2\tyew\n1\t0\t1\tbox\n");
    sandbox.run("filter -f 1 --in store new").fails(2).says("store");
}

#[test]
fn the_first_key_of_a_plain_list_is_not_taken_for_a_header() {
    let sandbox = Sandbox::new();
    sandbox
        .write("trees", "tree,age\nfir,3\nyew,9\nbox,1\n")
        .write("plain", "fir\nyew\n")
        .write("titled", "\"Tree\"\nfir\nyew\n");
    for args in ["filter --in plain", "filter --not-in plain", "diff plain"] {
        sandbox
            .run(&format!("{args} trees --csv -f 1"))
            .fails(2)
            .says("first line of plain")
            .says("--only-keys");
    }
    for list in ["--in titled", "--only-keys plain"] {
        assert_eq!(
            sandbox.run(&format!("filter --csv -f 1 {list} trees")).text(),
            "tree,age\nfir,3\nyew,9\n"
        );
    }
}

#[test]
fn the_output_may_be_an_input() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "q\np\nq\n").run("filter --keep last -o list list").text();
    assert_eq!(sandbox.read("list"), "p\nq\n");
}

#[test]
fn what_has_no_one_key_or_no_records_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a b\n").write("array", "[\n{\"a\":1}\n]\n").run("partition -o store in").text();
    for (args, words) in [
        ("dedup --words in", "several keys"),
        ("dedup -e a in", "several keys"),
        ("dedup -f 1 --weight 2 in", "--weight"),
        ("dedup store", "no records"),
        ("filter in", "--keep"),
        ("filter --in -", "standard input"),
        ("diff - -", "standard input"),
    ] {
        sandbox.run(args).fails(2).says(words);
    }
    sandbox.run("dedup --json -f a array").fails(1).says("JSON Lines");
}

#[test]
fn new_records_come_out_while_the_pipe_is_still_open() {
    for (options, records) in [
        ("", ["one", "one", "two"]),
        ("--json -f k", [r#"{"k":1}"#, r#"{"k":1,"v":2}"#, r#"{"k":2}"#]),
        ("--csv --no-header -f 1", ["1,a", "1,b", "2,c"]),
    ] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&format!("dedup {options}"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(output).lines().try_for_each(|line| sender.send(line.unwrap()))
        });
        for (record, is_new) in records.into_iter().zip([true, false, true]) {
            input.write_all(format!("{record}\n").as_bytes()).unwrap();
            if is_new {
                assert_eq!(lines.recv_timeout(Duration::from_secs(30)).as_deref(), Ok(record), "{options}");
            }
        }
        drop(input);
        assert!(child.wait().unwrap().success() && lines.recv().is_err());
    }
}

#[test]
fn a_title_that_comes_long_before_the_header_is_not_taken_for_it() {
    let run = Sandbox::new()
        .shell(r"(echo Sales; sleep 1; printf 'id,n\n1,a\n1,b\n') | hashtally dedup --csv -f 1");
    assert_eq!(run.text(), "id,n\n1,a\n");
}

#[test]
fn changes_print_in_each_format() {
    let sandbox = Sandbox::new();
    sandbox.write("old", "up\ndown\ndown\ndown\ndown\nsame\n").write("new", "same\nup\nup\nup\nfresh\n");
    let diff = |options: &str| sandbox.run(&format!("diff {options} old new")).text().to_owned();
    assert_eq!(diff(""), "-4\t4\t0\tdown\n2\t1\t3\tup\n1\t0\t1\tfresh\n");
    assert_eq!(diff("--only gone --format csv"), "key,change,old,new\ndown,-4,4,0\n");
    assert_eq!(diff("--only new --format jsonl"), "{\"key\":\"fresh\",\"change\":1,\"old\":0,\"new\":1}\n");
    let table = [
        "change     old     new                         key\n",
        "    -4       4       0  ░░░░░░░░░░│            down\n",
        "    +2       1       3            │█████       up\n",
    ];
    assert_eq!(diff("-k 2 --format table"), table.concat());
}

#[test]
fn changes_are_of_weights_where_there_are_any() {
    let sandbox = Sandbox::new();
    sandbox.write("old", "a 9000000000000000000\nb 2\n").write("new", "a 1\nb 1\nb 1\n");
    assert_eq!(
        sandbox.run("diff -f 1 --weight 2 old new").text(),
        "-8999999999999999999\t9000000000000000000\t1\ta\n"
    );
}
