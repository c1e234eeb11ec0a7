//! Reads a PostgreSQL URL as libpq does, completes it from the environment, and connects.
//!
//! The driver's own parser knows neither the environment nor half of the `sslmode`s. No message here
//! repeats any part of the URL, since a malformed one may have its password anywhere.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use postgres::config::SslMode;
use postgres::{Client, Config, NoTls};

use super::tls::{Mode, Tls};
use super::{describe, password_file};
use crate::archive::error::{Error, Result};

/// The parameters that an environment variable can supply.
const VARIABLES: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// Where Debian and Red Hat, and then a build from source, keep the server's socket.
const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];

type Parameters = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Address {
    config: Config,
    tls: Tls,
    shown: String,
}

impl Address {
    /// Reads what follows `postgres://`.
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Address> {
        let mut given = split_url(url)?;
        let user = variable("USER").or_else(|| variable("LOGNAME"));
        let from_variables = VARIABLES.iter().map(|(name, variable_name)| (*name, variable(variable_name)));
        for (name, value) in from_variables.chain([("application_name", Some("hashtally".into()))]) {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                given.entry(name.into()).or_insert(value);
            }
        }
        let host = given.get("hostaddr").cloned().unwrap_or_else(default_host);
        let host = given.entry("host".into()).or_insert(host).clone();
        let port = given.entry("port".into()).or_insert("5432".into()).clone();
        // The driver finds the system's name for this user by itself.
        let user = given.get("user").cloned().or(user).unwrap_or_default();
        let dbname = given.get("dbname").unwrap_or(&user).clone();

        let home = variable("HOME").map(PathBuf::from);
        let mut file = |name: &str, default: &str| {
            let default = home.as_ref().map(|home| home.join(default)).filter(|path| path.exists());
            given.remove(name).map(PathBuf::from).or(default)
        };
        let passfile = file("passfile", ".pgpass");
        let roots = file("sslrootcert", ".postgresql/root.crt");
        let identity =
            file("sslcert", ".postgresql/postgresql.crt").zip(file("sslkey", ".postgresql/postgresql.key"));
        let mut tls = Tls::new(given.remove("sslmode").as_deref(), roots, identity)?;
        let is_socket = host.split(',').all(|host| host.starts_with('/')) && !given.contains_key("hostaddr");
        if is_socket {
            tls.mode = Mode::Disable;
        }

        let mut config = driver_config(&given)?;
        if config.get_password().is_none() {
            let host = if is_socket { "localhost" } else { &host };
            if let Some(password) =
                passfile.and_then(|path| password_file::find(&path, [host, &port, &dbname, &user]))
            {
                config.password(password);
            }
        }
        Ok(Address { config, tls, shown: format!("postgres://{user}@{host}:{port}/{dbname}") })
    }

    pub(super) fn connect(&self) -> Result<Client> {
        let mut config = self.config.clone();
        let plain = || self.config.clone().ssl_mode(SslMode::Disable).connect(NoTls);
        let connected = match self.tls.mode {
            Mode::Disable => plain(),
            mode => {
                let connector = self.tls.connector()?;
                let mut secure = |ssl_mode| config.ssl_mode(ssl_mode).connect(connector.clone());
                match mode {
                    Mode::Allow => plain().or_else(|first| secure(SslMode::Require).map_err(|_| first)),
                    Mode::Prefer => secure(SslMode::Prefer).or_else(|first| plain().map_err(|_| first)),
                    _ => secure(SslMode::Require),
                }
            }
        };
        connected
            .map_err(|error| Error::Connection(format!("cannot connect to {self}: {}", describe(&error))))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

fn default_host() -> String {
    let directory =
        SOCKET_DIRECTORIES.into_iter().find(|directory| cfg!(unix) && Path::new(directory).is_dir());
    directory.unwrap_or("localhost").into()
}

/// `[user[:password]@][host[:port],...][/dbname][?name=value&...]`, without the parts that are empty.
fn split_url(url: &str) -> Result<Parameters> {
    let malformed =
        || Error::Usage("the database URL is malformed; percent-encode any @ / ? or % in a password".into());
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (authority, dbname) = url.split_once('/').unwrap_or((url, ""));
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers
        .split(',')
        .map(|server| match server.rsplit_once(':') {
            Some((host, port)) if !server.ends_with(']') => (host.trim_matches(['[', ']']), port),
            _ => (server.trim_matches(['[', ']']), ""),
        })
        .unzip();
    if dbname.contains('@') || ports.iter().any(|port| !port.is_empty() && port.parse::<u16>().is_err()) {
        return Err(malformed());
    }
    let (host, port) = (hosts.join(","), ports.join(","));
    let parts =
        [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", dbname)];
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let mut given = Parameters::new();
    for part in parts.into_iter().map(Some).chain(pairs) {
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let (name, value) = part.filter(|(name, _)| is_name(name)).ok_or_else(malformed)?;
        if !value.is_empty() {
            given.insert(
                name.into(),
                percent_decode_str(value).decode_utf8().map_err(|_| malformed())?.into(),
            );
        }
    }
    Ok(given)
}

/// Passes the remaining parameters to the driver, in the `name='value'` form that it checks.
fn driver_config(given: &Parameters) -> Result<Config> {
    let escape = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
    let pairs: Vec<_> = given.iter().map(|(name, value)| format!("{name}='{}'", escape(value))).collect();
    let mut config: Config = pairs.join(" ").parse().map_err(|error| Error::Usage(describe(&error)))?;
    // A server that vanishes must not hold an unattended job for hours.
    if !given.contains_key("connect_timeout") {
        config.connect_timeout(Duration::from_secs(30));
    }
    if !given.contains_key("keepalives_idle") {
        config.keepalives_idle(Duration::from_secs(60));
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Address> {
        Address::parse(url, |wanted| {
            variables.iter().find(|(name, _)| *name == wanted).map(|(_, v)| v.to_string())
        })
    }

    #[test]
    fn the_url_wins_over_the_environment_which_fills_its_gaps() {
        let variables = [("PGPORT", "6000"), ("PGUSER", "other"), ("PGPASSWORD", "it's \\")];
        let address = parse("app@[::1]/my%20shop", &variables).unwrap();
        assert_eq!(address.to_string(), "postgres://app@::1:6000/my shop");
        assert_eq!(address.config.get_password(), Some(&b"it's \\"[..]));
    }

    #[test]
    fn a_password_is_never_shown_however_it_is_written() {
        for url in [
            "app:hunter2@db/shop",
            "app:x@hunter2@db/shop",
            "app:hunter2/x@db/shop",
            "app:12/hunter2@db/shop",
            "app:12?hunter2@db/shop",
            "app:hunter2?x=y@db/shop",
            "app:hunter2%ff@db/shop",
            "db/shop?password=hunter2",
            "db/shop?password=hunter2&sslmode=never",
        ] {
            let shown = parse(url, &[]).map_or_else(|error| error.to_string(), |address| address.to_string());
            assert!(!shown.contains("hunter"), "{url} gave {shown}");
        }
    }
}
