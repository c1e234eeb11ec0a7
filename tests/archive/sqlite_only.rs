//! What only SQLite has: affinities, rowids, collations on keys, conflict clauses, files.

use crate::common::Run;
use crate::db::{ARCHIVE, Db, EVENTS, MOSTLY_OLD};

tests![
    values_keep_their_storage_class_under_every_affinity,
    a_strict_tables_any_column_keeps_text_that_looks_like_a_number,
    a_key_may_mix_types_and_hold_text_that_is_not_utf8,
    a_without_rowid_table_pages_in_its_keys_own_collation,
    rows_whose_key_is_null_are_archived_too,
    every_form_that_sqlite_gives_a_date_is_read,
    an_archives_conflict_clause_cannot_replace_archived_rows,
    an_archive_that_would_number_null_ids_is_refused,
    a_trigger_that_only_guards_is_obeyed,
    a_file_that_is_missing_or_no_database_is_left_alone,
    a_mistyped_connection_string_is_not_echoed,
];

fn values_keep_their_storage_class_under_every_affinity(db: &mut Db) {
    db.run("CREATE TABLE events (id INTEGER PRIMARY KEY, at, a, b VARCHAR(3), c DECIMAL(5, 2), d REAL, e BLOB, f ANY)");
    for value in ["'007'", "1.0", "9007199254740993", "x'00ff'", "'a' || char(0) || 'b'", "NULL", "1e999"] {
        db.run(&format!("INSERT INTO events VALUES (NULL, '2020-01-01', {})", [value; 6].join(", ")));
    }
    let contents = |db: &mut Db, table| {
        db.sorted(&format!("SELECT *, typeof(a), typeof(b), typeof(c), typeof(e) FROM {table}"))
    };
    let types = |db: &mut Db, table| db.rows(&format!("SELECT name, type FROM pragma_table_info('{table}')"));
    let before = contents(db, "events");
    db.archive_events("").prints(0, "moved 7,");
    assert_eq!(contents(db, ARCHIVE), before);
    assert_eq!(types(db, ARCHIVE), types(db, "events"));
}

fn a_strict_tables_any_column_keeps_text_that_looks_like_a_number(db: &mut Db) {
    db.run(
        "CREATE TABLE events (id INTEGER PRIMARY KEY, at TEXT, code ANY) STRICT;
         CREATE TABLE lax (id INTEGER, at TEXT, code ANY);
         INSERT INTO events VALUES (1, '2020-01-01', '007')",
    );
    db.refuses("--into lax", "would lose data");
    db.archive_events("").prints(0, "moved 1,");
    assert_eq!(db.rows(&format!("SELECT code FROM {ARCHIVE}")), ["007"]);
}

fn a_key_may_mix_types_and_hold_text_that_is_not_utf8(db: &mut Db) {
    db.run("CREATE TABLE events (id NOT NULL PRIMARY KEY, at DEFAULT '2020-01-01')");
    db.run(
        "INSERT INTO events (id) VALUES (2), (2.5), (1e999), ('1'), (CAST(x'61ff' AS TEXT)), ('b'), (x'00')",
    );
    let in_order = db.rows("SELECT id FROM events ORDER BY id");
    for _ in &in_order {
        db.archive_events("--max-rows 1").prints(0, "moved 1,");
    }
    assert_eq!(db.rows(&format!("SELECT id FROM {ARCHIVE} ORDER BY rowid")), in_order);
}

fn a_without_rowid_table_pages_in_its_keys_own_collation(db: &mut Db) {
    db.run(
        "CREATE TABLE events (a TEXT, b INT, at TEXT, PRIMARY KEY (a COLLATE NOCASE DESC, b)) WITHOUT ROWID",
    );
    db.fill("events", 300, &format!("substr('aAbBc', n % 5 + 1, 1), n, {MOSTLY_OLD}"));
    let old = db.sorted("SELECT * FROM events WHERE at < '2024'");
    db.archive_events("--batch 7").prints(0, "moved 200, left 0,");
    assert_eq!(db.sorted(&format!("SELECT * FROM {ARCHIVE}")), old);
}

fn rows_whose_key_is_null_are_archived_too(db: &mut Db) {
    db.run("CREATE TABLE events (id TEXT PRIMARY KEY, rowid TEXT, at TEXT)");
    db.fill("events", 30, &format!("CASE WHEN n % 2 = 0 THEN n END, 'not the rowid', {MOSTLY_OLD}"));
    db.archive_events("--batch 3").prints(0, "moved 20, left 0,");
    assert_eq!(db.count(&format!("{ARCHIVE} WHERE id IS NULL")), 10);
}

fn every_form_that_sqlite_gives_a_date_is_read(db: &mut Db) {
    db.run("CREATE TABLE events (id INTEGER PRIMARY KEY, at DATETIME)");
    for moment in ["2023-12-31 23:59:59", "2024-01-01 00:00:00"] {
        for form in ["date(", "datetime(", "julianday(", "unixepoch(", "strftime('%Y%m%d', "] {
            db.run(&format!("INSERT INTO events (at) VALUES ({form}'{moment}'))"));
        }
    }
    db.run("INSERT INTO events (at) VALUES (CAST('2020-01-01' AS BLOB))");
    db.archive_events("").prints(0, "moved 5, left 1,").says("x'3230");
    assert_eq!(db.ids(ARCHIVE), "1 2 3 4 5");
}

fn an_archives_conflict_clause_cannot_replace_archived_rows(db: &mut Db) {
    db.events(1);
    db.run(
        "CREATE TABLE old (id INTEGER PRIMARY KEY ON CONFLICT REPLACE, at TIMESTAMP, note TEXT);
         INSERT INTO old VALUES (1, '1999-01-01', 'precious')",
    );
    db.archive_events("--into old").prints(1, "moved 0, left 0, failed 1");
    assert_eq!((db.rows("SELECT note FROM old"), db.count("events")), (vec!["precious".into()], 1));
}

fn an_archive_that_would_number_null_ids_is_refused(db: &mut Db) {
    db.run(
        "CREATE TABLE events (id INT UNIQUE, at TEXT); INSERT INTO events VALUES (NULL, '2020-01-01');
         CREATE TABLE old (id INTEGER PRIMARY KEY, at TEXT)",
    );
    db.refuses("--into old", "would replace NULLs");
}

fn a_trigger_that_only_guards_is_obeyed(db: &mut Db) {
    db.events(6);
    db.run("CREATE TRIGGER hold BEFORE DELETE ON events WHEN old.id = 2 BEGIN SELECT RAISE(ROLLBACK, 'on hold'); END");
    db.archive_events("--batch 1 --keep-going").prints(1, "moved 3, left 0, failed 1").says("on hold");
    assert_eq!(db.ids(ARCHIVE), "1 4 5");
}

fn a_file_that_is_missing_or_no_database_is_left_alone(db: &mut Db) {
    let files = db.sandbox.write("notes.txt", "not a database\n".repeat(50)).names();
    db.sandbox.run(&format!("archive typo.db {EVENTS}")).fails(1).says("cannot open typo.db");
    db.sandbox.run(&format!("archive notes.txt {EVENTS}")).fails(1).says("not a SQLite database");
    assert_eq!(db.sandbox.names(), files);
}

fn a_mistyped_connection_string_is_not_echoed(db: &mut Db) {
    for address in ["postgress://app:hunter2@db/shop", "host=db password=hunter2", "app:hunter2@db/shop"] {
        let run = Run::from(db.command(address, EVENTS).output().unwrap());
        assert!(!run.fails(2).says("postgres://").stderr.contains("hunter2"));
    }
}
