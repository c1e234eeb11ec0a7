//! Passwords and TLS, against the cluster that `.ci/postgres` sets up. Its certificate names
//! `localhost`, `tls_only` may only log in over TLS, and `by_certificate` only with a certificate.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::common::Run;
use crate::db::{Db, EVENTS, restart_server, server_file};

tests![
    the_password_may_come_from_the_url_the_environment_or_a_file_and_is_never_shown,
    sslmode_decides_whether_the_connection_is_encrypted,
    the_verifying_modes_check_the_authority_and_then_the_name,
    a_client_certificate_logs_in,
    a_self_signed_certificate_is_its_own_root_after_a_server_restart,
];

fn dry_run(db: &Db, login: &str, host: &str, query: &str, variables: &[(&str, &str)]) -> Run {
    let (_, port_and_name) = db.address.rsplit_once(':').unwrap();
    let url = format!("postgresql://{login}@{host}:{port_and_name}?hostaddr=127.0.0.1&{query}");
    db.command(&url, &format!("{EVENTS} --dry-run")).envs(variables.iter().copied()).output().unwrap().into()
}

fn password() -> String {
    fs::read_to_string(server_file("password")).unwrap().trim().into()
}

fn add_user(db: &mut Db, name: &str) {
    db.run(&format!("DROP ROLE IF EXISTS {name}; CREATE USER {name} SUPERUSER PASSWORD '{}'", password()));
}

fn with_root(db: &Db, host: &str, mode: &str, root: &str) -> Run {
    let query = format!("sslmode={mode}&sslrootcert={}", server_file(root).display());
    dry_run(db, "postgres", host, &query, &[("PGPASSWORD", &password())])
}

fn the_password_may_come_from_the_url_the_environment_or_a_file_and_is_never_shown(db: &mut Db) {
    db.events(3);
    let password = password();
    let wrong = dry_run(db, "postgres:hunter2", "localhost", "", &[("PGPASSWORD", &password)]);
    assert!(!wrong.fails(1).says("password authentication failed").stderr.contains("hunter2"));

    let from_url = dry_run(db, &format!("postgres:{password}"), "localhost", "", &[]);
    let from_variable = dry_run(db, "postgres", "localhost", "", &[("PGPASSWORD", &password)]);
    db.sandbox.write(".pgpass", format!("*:*:*:other:no\nlocalhost:*:*:postgres:{password}\n"));
    fs::set_permissions(db.sandbox.path(".pgpass"), Permissions::from_mode(0o600)).unwrap();
    for run in [from_url, from_variable, dry_run(db, "postgres", "localhost", "", &[])] {
        run.prints(0, "postgres://postgres@localhost:");
        assert!(!run.text().contains(&password) && !run.stderr.contains(&password));
    }
}

fn sslmode_decides_whether_the_connection_is_encrypted(db: &mut Db) {
    db.events(3);
    add_user(db, "tls_only");
    let login = format!("tls_only:{}", password());
    for query in ["", "sslmode=allow", "sslmode=prefer", "sslmode=require&channel_binding=require"] {
        dry_run(db, &login, "localhost", query, &[]).prints(0, "2 rows");
    }
    dry_run(db, &login, "localhost", "", &[("PGSSLMODE", "disable")]).fails(1).says("no encryption");
    dry_run(db, &login, "localhost", "sslmode=verify-full", &[]).fails(2).says("sslrootcert");
    dry_run(db, &login, "localhost", "sslmode=on", &[]).fails(2).says("sslmode is one of");
}

fn the_verifying_modes_check_the_authority_and_then_the_name(db: &mut Db) {
    db.events(3);
    with_root(db, "localhost", "verify-full", "root.crt").prints(0, "2 rows");
    with_root(db, "127.0.0.1", "verify-ca", "root.crt").prints(0, "2 rows");
    with_root(db, "127.0.0.1", "verify-full", "root.crt").fails(1).says("not valid for name");
    for mode in ["require", "verify-ca", "verify-full"] {
        with_root(db, "localhost", mode, "self-signed.crt").fails(1).says("UnknownIssuer");
    }
    with_root(db, "localhost", "require", "missing.crt").fails(1).says("missing.crt");
}

fn a_client_certificate_logs_in(db: &mut Db) {
    db.events(3);
    add_user(db, "by_certificate");
    let [certificate, key] = ["client.crt", "client.key"].map(|name| server_file(name).display().to_string());
    dry_run(db, "by_certificate", "localhost", "", &[]).fails(1).says("client certificate");
    dry_run(db, "by_certificate", "localhost", &format!("sslcert={certificate}&sslkey={key}"), &[])
        .prints(0, "2 rows");
}

fn a_self_signed_certificate_is_its_own_root_after_a_server_restart(db: &mut Db) {
    let serve = |db: &mut Db, name: &str| {
        for (setting, extension) in [("ssl_cert_file", "crt"), ("ssl_key_file", "key")] {
            db.run(&format!("ALTER SYSTEM SET {setting} = '{}.{extension}'", server_file(name).display()));
        }
        restart_server("fast");
        db.reconnect();
    };
    db.events(3);
    serve(db, "self-signed");
    let [named, misnamed] =
        ["localhost", "127.0.0.1"].map(|host| with_root(db, host, "verify-full", "self-signed.crt"));
    serve(db, "server");
    named.prints(0, "2 rows");
    misnamed.fails(1).says("not valid for name");
}
