//! Pushing keys, and iterating over rows.

use std::net::IpAddr;

use hashtally::{Budget, Counter, Error, Job, Key, KeySpec, Order, Progress, Report, Row, RowIter, Source};

use super::data::{Data, Family, Shape};
use super::{all, cramped};

fn tsv(rows: RowIter) -> Vec<u8> {
    rows.map(Result::unwrap).flat_map(|Row { key, count }| format!("{count}\t{key}\n").into_bytes()).collect()
}

/// Pushes the records of `data` from three threads.
fn push_all<K: hashtally::Countable + ?Sized>(data: &Data, parse: impl Fn(&str) -> K::Key<'_> + Sync) {
    let counter = Counter::<K>::new(&cramped()).unwrap();
    let lines: Vec<_> = str::from_utf8(&data.text).unwrap().lines().collect();
    std::thread::scope(|scope| {
        for lines in lines.chunks(lines.len() / 3 + 1) {
            let (mut pusher, parse) = (counter.pusher(), &parse);
            scope.spawn(move || {
                for line in lines {
                    let (key, weight) = line.split_once(' ').unwrap_or((line, "1"));
                    pusher.push_weighted(parse(key), weight.parse().unwrap()).unwrap();
                }
            });
        }
    });
    data.assert_report(&tsv(counter.finish(&Report::default()).unwrap()), &Report::default(), "pushed");
}

#[test]
fn keys_pushed_from_several_threads_count_as_a_map_does() {
    for weighted in [false, true] {
        let data = |family| Data::new(family, Shape::Uniform, 150_000, weighted, 1);
        push_all::<i64>(&data(Family::SparseInts), |key| key.parse().unwrap());
        push_all::<IpAddr>(&data(Family::MixedIps), |key| key.parse().unwrap());
        push_all::<[u8]>(&data(Family::Urls), |key| key.as_bytes());
    }
}

#[test]
fn a_counter_that_outgrows_its_disk_fails_at_the_push_and_at_the_end() {
    let counter = Counter::<i64>::new(&Budget { disk: Some(0), ..cramped() }).unwrap();
    let mut pusher = counter.pusher();
    let pushed = (0..i64::MAX).try_for_each(|n| pusher.push(n.wrapping_mul(0x2545_f491_4f6c_dd1d)));
    assert!(matches!(pushed, Err(Error::Disk(_))));
    drop(pusher);
    assert!(matches!(counter.finish(&Report::default()), Err(Error::Disk(_))));
}

#[test]
fn an_error_in_a_dropped_pushers_last_batch_is_not_lost() {
    let counter = Counter::<str>::new(&Budget::default()).unwrap();
    let mut pusher = counter.pusher();
    pusher.push_weighted("a", u64::MAX).and_then(|()| pusher.push("a")).unwrap();
    drop(pusher);
    assert!(matches!(counter.finish(&Report::default()), Err(Error::Overflow)));
}

#[test]
fn a_key_past_the_limit_is_refused_alone() {
    let counter = Counter::<str>::new(&Budget { max_key: Some(3), ..Budget::default() }).unwrap();
    assert!(matches!(counter.pusher().push("four"), Err(Error::Usage(_))));
    counter.pusher().push("two").unwrap();
    assert_eq!(tsv(counter.finish(&Report::default()).unwrap()), b"1\ttwo\n");
}

#[test]
fn a_cancelled_counter_gives_no_rows() {
    let progress = Progress::default();
    let counter = Counter::<i64>::with_progress(&Budget::default(), &progress).unwrap();
    counter.pusher().push(1).unwrap();
    progress.cancel();
    assert!(matches!(counter.finish(&Report::default()), Err(Error::Cancelled)));
}

fn reader(text: &[u8]) -> Vec<Source> {
    vec![Source::Reader { name: "text".into(), reader: Box::new(std::io::Cursor::new(text.to_vec())) }]
}

#[test]
fn rows_can_be_left_unread_and_the_job_run_again() {
    let data = Data::new(Family::Urls, Shape::Distinct, 100_000, false, 2);
    let job = Job { report: all(Order::Key), ..Job::default() };
    let mut rows = job.rows(reader(&data.text)).unwrap();
    assert!(rows.next().is_some() && rows.summary().is_none());
    drop(rows);
    data.assert_report(&tsv(job.rows(reader(&data.text)).unwrap()), &job.report, "again");
}

#[test]
fn a_key_of_several_fields_comes_as_columns() {
    let keys = KeySpec { fields: vec!["2,1".into()], kind: hashtally::Kind::Ints, ..KeySpec::default() };
    let row = Job { keys, ..Job::default() }.rows(reader(b"1 -2\n")).unwrap().next().unwrap().unwrap();
    assert_eq!(row, Row { key: Key::Columns(vec![Key::Int(-2), Key::Int(1)]), count: 1 });
}
