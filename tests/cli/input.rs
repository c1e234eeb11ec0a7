//! Files, pipes, compression and encodings, as the command meets them.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::process::Stdio;

use crate::common::{Run, Sandbox, count};

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn inputs_of_every_kind_add_up_and_are_not_joined() {
    let sandbox = Sandbox::new();
    let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_be_bytes).collect();
    sandbox
        .write("plain", "\u{feff}b")
        .write("empty", "")
        .write("wide", utf16)
        .write("packed.txt", gzip("b\né"));
    let piped = zstd::encode_all(&b"b"[..], 3).unwrap();
    assert_eq!(sandbox.pipe("count plain empty - wide packed.txt plain -", piped).text(), "5\tb\n2\té\n");
}

#[test]
fn redirected_input_is_read_from_where_it_stands() {
    let sandbox = Sandbox::new();
    let mut file = File::open(sandbox.write("list", "title\na\nb\na\n").path("list")).unwrap();
    file.seek(SeekFrom::Start(6)).unwrap();
    let run = Run::from(sandbox.command("count --chunk-size 3").stdin(file).output().unwrap());
    assert_eq!(run.text(), "2\ta\n1\tb\n");
}

#[test]
fn named_pipes_may_be_written_one_after_the_other() {
    let script = "mkfifo p q; (yes a | head -n 900000 > p; echo b > q) & hashtally count p q";
    assert_eq!(Sandbox::new().shell(script).text(), "900000\ta\n1\tb\n");
}

#[test]
fn thousands_of_files_need_few_descriptors() {
    let sandbox = Sandbox::new();
    for index in 0..2000 {
        let text = format!("{}\n", index % 2).into_bytes();
        sandbox.write(format!("{index}.log"), if index % 3 == 0 { gzip(text) } else { text });
    }
    assert_eq!(sandbox.shell("ulimit -n 24; hashtally count -j 32 *.log").text(), "1000\t0\n1000\t1\n");
}

#[test]
fn a_failure_does_not_wait_for_a_silent_pipe() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.write("bad", "oops\n").command("count --ips --strict -j 2 - bad");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut still_open = child.stdin.take().unwrap();
    still_open.write_all("10.0.0.1\n".repeat(1000).as_bytes()).unwrap();
    Run::from(child.wait_with_output().unwrap()).fails(1).says("bad, line 1");
}

#[test]
fn a_cut_file_fails_by_name_and_line() {
    let sandbox = Sandbox::new();
    let stored = gzip("a\n".repeat(500));
    sandbox.write("good", "a\n").write("cut.gz", &stored[..stored.len() - 3]);
    sandbox.run("count good cut.gz").fails(1).says("cut.gz, line 501: the gzip data is cut short");
}

#[test]
fn a_window_past_the_ceiling_is_refused_and_runs_under_a_higher_one() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(27).unwrap();
    encoder.write_all(b"a\n").unwrap();
    let stored = encoder.finish().unwrap();
    count("-m 64M", &stored).fails(1).says("-m ");
    assert_eq!(count("-m 256M", &stored).text(), "1\ta\n");
}

#[cfg(target_os = "linux")]
#[test]
fn windows_of_finished_files_do_not_add_up_across_threads() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(23).unwrap();
    encoder.write_all(format!("{}\n", "a".repeat(999)).repeat(10_000).as_bytes()).unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("w", encoder.finish().unwrap());
    let run = sandbox.run(&format!("count -m 64M -j 8 --stats stats {}", "w ".repeat(24)));
    assert!(run.text().starts_with("240000\t"));
    let stats: serde_json::Value = serde_json::from_str(&sandbox.read("stats")).unwrap();
    assert!(stats["peak_memory_bytes"].as_u64().unwrap() < 48 << 20, "{stats}");
}

#[test]
fn text_that_only_starts_like_a_signature_is_text() {
    assert_eq!(count("", "BZh9 and more\n").text(), "1\tBZh9 and more\n");
}

#[test]
fn what_holds_no_text_is_refused_with_advice() {
    count("--csv -f 1", b"PK\x03\x04\x14\0\0\0").fails(1).says("save it as CSV");
    count("", b"\xff\xfe\0\0a\0\0\0").fails(1).says("UTF-32");
    Sandbox::new().run("count .").fails(1).says("directory");
}

#[test]
fn a_stop_list_may_be_compressed_as_an_input_may() {
    let sandbox = Sandbox::new();
    sandbox
        .write("stop.gz", gzip("fig\n"))
        .write("stop.zip", "PK\x03\x04")
        .write("cut.gz", &gzip("fig\n")[..12]);
    for kind in ["", "--words"] {
        assert_eq!(
            sandbox.pipe(&format!("count {kind} --stop-words stop.gz"), "fig\npear\n").text(),
            "1\tpear\n"
        );
    }
    sandbox.pipe("count --stop-words stop.zip", "fig\n").fails(1).says("stop.zip").says("unzip -p");
    sandbox.pipe("count --stop-words cut.gz", "fig\n").fails(1).says("cut.gz").says("cut short");
}

#[test]
fn an_encoding_is_applied_checked_and_must_be_known() {
    assert_eq!(count("--encoding windows-1251", b"\xe4\xe0\n").text(), "1\tда\n");
    count("--encoding euc-kr", b"a\n\xb0\n").fails(1).says("line 2").says("EUC-KR");
    assert_eq!(count("--encoding euc-kr --words --lossy", b"a\xffa\n").text(), "2\ta\n");
    count("--encoding klingon", "a\n").fails(2).says("klingon");
}

#[test]
fn an_endless_record_fails_at_once_with_its_place() {
    let run = Sandbox::new().shell("(echo a; yes | tr -d '\\n') | hashtally count -m 16M -f 1");
    run.fails(1).says("standard input, line 2").says("--max-key");
}
