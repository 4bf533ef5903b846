//! A dump of a database in format 1 must still open, and hold what [`crate::fixture`] says.

use std::fs;
use std::process::Command;

use crate::fixture::{check, fill, tar};
use crate::support::{Postgres, Setup, in_repository, is_switched_on};

const FILES: [&str; 3] = ["dump.sql", "master.key", "scoped.key"];

fn on_new_database() -> (Postgres, String, Setup) {
    let postgres = Postgres::new();
    postgres.control("start");
    let url = Postgres::url(&[&postgres]);
    (postgres, url.clone(), Setup::new().env("NEARVEIL_DATABASE_URL", url))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn format_1_opens_with_all_that_it_held() {
    let archive = in_repository("tests/fixtures/format-1-postgres.tar.gz");
    if is_switched_on("NEARVEIL_WRITE_FIXTURE") && !archive.exists() {
        let (_postgres, url, setup) = on_new_database();
        fill(setup.start());
        let dump = Command::new("pg_dump").args(["--no-owner", &url]).output().unwrap();
        let text = String::from_utf8(dump.stdout).unwrap();
        // An older psql does not know these two commands.
        let lines = text
            .lines()
            .filter(|it| !it.starts_with("\\restrict") && !it.starts_with("\\unrestrict"));
        fs::write(setup.path("dump.sql"), Vec::from_iter(lines).join("\n")).unwrap();
        tar("-czf", &archive, &setup, &FILES);
    }
    let (_postgres, url, setup) = on_new_database();
    tar("-xzf", &archive, &setup, &FILES);
    let mut psql = Command::new("psql");
    psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", &url, "--file"]).arg(setup.path("dump.sql"));
    assert!(psql.output().unwrap().status.success());
    check(setup);
}
