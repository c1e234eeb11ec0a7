//! Finds a password in a `.pgpass` file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The password of the first line that matches `login`. As with libpq, a file that is missing or that
/// other users can read gives none.
pub(super) fn find(path: &Path, login: [&str; 4]) -> Option<String> {
    if path.metadata().ok()?.mode() & 0o077 != 0 {
        return None;
    }
    fs::read_to_string(path).ok()?.lines().find_map(|line| password_for(line, login))
}

fn password_for(line: &str, login: [&str; 4]) -> Option<String> {
    let mut rest = line.chars();
    let mut field = || {
        let mut field = String::new();
        while let Some(next) = rest.next().filter(|next| *next != ':') {
            field.extend(if next == '\\' { rest.next() } else { Some(next) });
        }
        field
    };
    login.iter().all(|wanted| ["*", wanted].contains(&field().as_str())).then(field)
}

#[cfg(test)]
mod tests {
    use super::password_for;

    #[test]
    fn a_line_matches_by_value_or_star_and_unescapes_its_fields() {
        let login = ["::1", "5432", "shop", "app"];
        assert_eq!(password_for(r"\:\:1:*:shop:app:a\:b\\", login).unwrap(), r"a:b\");
        assert_eq!(password_for("*:*:other:app:secret", login), None);
        assert_eq!(password_for("#*:*:*:*:secret", login), None);
    }
}
