//! What is refused before any row moves, on either database.

use crate::db::{ARCHIVE, Db, EVENTS};

tests![
    wrong_options_exit_with_status_two,
    a_missing_table_or_column_is_named,
    a_table_without_a_key_for_every_row_is_refused,
    an_archive_that_would_lose_data_is_refused,
    foreign_keys_that_change_other_rows_are_refused,
    a_cascade_within_the_table_is_refused,
    triggers_on_either_table_are_refused_unless_allowed,
    triggers_that_a_move_does_not_fire_are_no_obstacle,
    a_second_copy_of_a_running_job_is_refused,
];

/// Makes `event` on `table` empty the table `other`.
fn add_trigger(db: &mut Db, event: &str, table: &str) {
    let sql = db.pick(
        format!("CREATE TRIGGER on_{event} AFTER {event} ON {table} BEGIN DELETE FROM other; END"),
        format!(
            "CREATE OR REPLACE FUNCTION purge() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN DELETE FROM other; RETURN NULL; END';
             CREATE TRIGGER on_{event} AFTER {event} ON {table} FOR EACH ROW EXECUTE FUNCTION purge()"
        ),
    );
    db.run(&format!("CREATE TABLE IF NOT EXISTS other (id INT); INSERT INTO other VALUES (1); {sql}"));
}

fn wrong_options_exit_with_status_two(db: &mut Db) {
    db.archive("--table t --column c --before 01/02/2024").fails(2).says("not a date");
    db.archive_events("--time-zone Mars/Olympus").fails(2).says("not a time zone");
    db.archive_events("--batch 0").fails(2).says("--batch");
    db.archive_events("-j 0").fails(2).says("-j");
    db.archive_events("--into ''").fails(2).says("empty");
    db.archive_events("--sleep soon").fails(2).says("250ms");
}

fn a_missing_table_or_column_is_named(db: &mut Db) {
    db.archive(EVENTS).fails(1).says("has no table \"events\"");
    db.run("CREATE TABLE events (id INTEGER PRIMARY KEY, created DATE); CREATE VIEW recent AS SELECT * FROM events");
    db.refuses("", "has no column \"at\"; it has id, created");
    db.archive("--table recent --column created --before 2024-01-01").fails(1).says("not an ordinary");
}

fn a_table_without_a_key_for_every_row_is_refused(db: &mut Db) {
    db.run("CREATE TABLE events (id INT NOT NULL, at DATE); INSERT INTO events VALUES (1, '2020-01-01')");
    db.refuses("", "no unique key");
    db.run(
        "CREATE INDEX plain ON events (id); CREATE UNIQUE INDEX partial ON events (id) WHERE id > 5;
         CREATE UNIQUE INDEX computed ON events (id, (id + 1))",
    );
    db.refuses("", "no unique key");
    db.run("CREATE UNIQUE INDEX whole ON events (id)");
    db.archive_events("").prints(0, "moved 1,");
}

fn an_archive_that_would_lose_data_is_refused(db: &mut Db) {
    db.events(3);
    for (columns, reason) in [
        ("id INTEGER, at TIMESTAMP", "would lose data: it has no column note"),
        ("id INTEGER, at TIMESTAMP, note INTEGER", "would lose data: its column note is"),
        ("id REAL, at TIMESTAMP, note TEXT", "would lose data: its column id is"),
        ("id INTEGER, at TIMESTAMP, note TEXT GENERATED ALWAYS AS ('x') STORED", "note is generated"),
        ("id INTEGER, at TIMESTAMP, note TEXT, who TEXT NOT NULL", "needs a value for who"),
    ] {
        db.run(&format!("DROP TABLE IF EXISTS old; CREATE TABLE old ({columns})"));
        db.refuses("--into old", reason);
    }
    db.refuses("--into EVENTS", "cannot be its own archive");
    db.refuses("--into hashtally_archive_log", "its own records");
}

fn foreign_keys_that_change_other_rows_are_refused(db: &mut Db) {
    db.events(3);
    for action in ["CASCADE", "SET NULL", "SET DEFAULT"] {
        db.run(&format!(
            "DROP TABLE IF EXISTS tags; CREATE TABLE tags (event INT REFERENCES EVENTS ON DELETE {action})"
        ));
        db.refuses("--allow-triggers", &format!("tags is ON DELETE {action}"));
    }
}

fn a_cascade_within_the_table_is_refused(db: &mut Db) {
    db.run("CREATE TABLE events (id INTEGER PRIMARY KEY, at DATE, parent INT REFERENCES events ON DELETE CASCADE)");
    db.refuses("", "events is ON DELETE CASCADE");
}

fn triggers_on_either_table_are_refused_unless_allowed(db: &mut Db) {
    db.events(3);
    db.run("CREATE TABLE old (id INTEGER, at TIMESTAMP, note TEXT)");
    add_trigger(db, "insert", "old");
    db.refuses("--into old", "trigger on_insert");
    add_trigger(db, "delete", "events");
    db.refuses("", "trigger on_delete");
    db.archive_events("--allow-triggers").prints(0, "moved 2,");
    assert_eq!(db.count("other"), 0);
}

fn triggers_that_a_move_does_not_fire_are_no_obstacle(db: &mut Db) {
    db.events(3);
    add_trigger(db, "insert", "events");
    add_trigger(db, "update", "events");
    db.archive_events("").prints(0, "moved 2,");
    assert_eq!(db.count("other"), 2);
}

fn a_second_copy_of_a_running_job_is_refused(db: &mut Db) {
    db.events(30);
    db.run(
        "CREATE TABLE visits (id INTEGER PRIMARY KEY, at DATE); INSERT INTO visits VALUES (1, '2020-01-01')",
    );
    let _first = db.start_moving("--batch 5 --sleep 1h");
    db.archive_events("").fails(1).says("already archiving");
    db.archive("--table EVENTS --column at --before 2025-01-01").fails(1).says("already archiving");
    assert_eq!((db.count(ARCHIVE), db.log().len()), (5, 1));
    db.archive_events("--dry-run").prints(0, "15 rows would be moved");
    db.archive("--table visits --column at --before 2024-01-01").prints(0, "moved 1,");
}
