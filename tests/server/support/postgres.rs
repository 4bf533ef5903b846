//! PostgreSQL for the tests that need it: a schema in a running one, or a server of a test's own.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// The rows, one on a line.
#[track_caller]
pub fn sql(url: &str, statement: &str) -> String {
    output(Command::new("psql").args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-c", statement, url]))
}

/// An empty schema in the database of `NEARVEIL_TEST_DATABASE_URL`.
pub struct Schema {
    name: String,
    pub url: String,
}

impl Schema {
    pub fn new() -> Self {
        let base = std::env::var("NEARVEIL_TEST_DATABASE_URL").expect("see .ci/postgres");
        let name = format!("test_{:x}", rand::random::<u64>());
        sql(&base, &format!("CREATE SCHEMA {name}"));
        Self { url: format!("{base}?options=-csearch_path%3D{name}"), name }
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            sql(&self.url, &format!("DROP SCHEMA {} CASCADE", self.name));
        }
    }
}

/// A server on loopback, from the programs on the `PATH`.
pub struct Postgres {
    folder: TempDir,
    pub port: u16,
}

/// It refuses to run as root.
fn owner() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(65534)
}

impl Postgres {
    fn unmade() -> Self {
        let folder = tempfile::tempdir().unwrap();
        chown(folder.path(), owner(), owner()).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self { folder, port }
    }

    /// It is not started yet.
    pub fn new() -> Self {
        let postgres = Self::unmade();
        postgres.run("initdb", "--no-sync --auth=trust --username=nearveil --pgdata=data");
        postgres.configure("shared_buffers = 16MB");
        postgres
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("data").join(name)
    }

    #[track_caller]
    fn run(&self, program: &str, arguments: &str) {
        let mut command = Command::new(program);
        if let Some(id) = owner() {
            command.uid(id).gid(id);
        }
        output(command.args(arguments.split(' ')).current_dir(self.folder.path()));
    }

    pub fn configure(&self, lines: &str) {
        let (path, port) = (self.path("postgresql.conf"), self.port);
        let own =
            format!("listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''");
        fs::write(&path, format!("{}\n{own}\n{lines}\n", fs::read_to_string(&path).unwrap()))
            .unwrap();
    }

    /// Puts a file in its data folder, for it alone to read.
    pub fn give(&self, name: impl AsRef<Path>, text: &str) {
        let path = self.path("").join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, owner(), owner()).unwrap();
    }

    /// The arguments of `pg_ctl`.
    #[track_caller]
    pub fn control(&self, arguments: &str) {
        self.run("pg_ctl", &format!("--pgdata=data --log=log --wait {arguments}"));
    }

    /// A running standby of this one.
    pub fn standby(&self) -> Self {
        let standby = Self::unmade();
        let source = format!("--host=127.0.0.1 --port={} --username=nearveil", self.port);
        standby.run(
            "pg_basebackup",
            &format!("{source} --pgdata=data --checkpoint=fast --no-sync -R"),
        );
        standby.configure("");
        standby.control("start");
        standby
    }

    /// Of whichever of `servers` takes writes.
    pub fn url(servers: &[&Self]) -> String {
        let hosts = Vec::from_iter(servers.iter().map(|it| format!("127.0.0.1:{}", it.port)));
        format!("postgres://nearveil@{}/postgres", hosts.join(","))
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        sql(&Self::url(&[self]), statement)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.path("postmaster.pid").exists() {
            self.control("stop --mode=immediate");
        }
    }
}
