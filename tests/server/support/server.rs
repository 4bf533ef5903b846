//! Runs the binary on a temporary folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::postgres::{self, Schema};
use super::{Client, wait_for};

pub const ADMIN_KEY: &str = "correct-horse";

/// A folder, and how to start a server on it. Clones share the folder.
#[derive(Clone)]
pub struct Setup {
    folder: Arc<TempDir>,
    flags: BTreeMap<&'static str, OsString>,
    variables: BTreeMap<&'static str, OsString>,
    schema: Option<Arc<Schema>>,
    /// The shards of the nodes that start and stop together with a server.
    companions: Vec<String>,
}

impl Setup {
    /// With `NEARVEIL_TEST_SHARDS=N`, each server is one of N shards on a database.
    pub fn new() -> Self {
        let Ok(count) = std::env::var("NEARVEIL_TEST_SHARDS") else { return Self::on_folder() };
        let companions =
            (2..=count.parse().unwrap()).map(|it: u8| format!("{it}/{count}")).collect();
        Self { companions, ..Self::on_folder().on_database().flag("--shard", format!("1/{count}")) }
    }

    pub fn on_database(self) -> Self {
        let schema = Arc::new(Schema::new());
        Self { schema: Some(schema.clone()), ..self.env("NEARVEIL_DATABASE_URL", &schema.url) }
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        postgres::sql(&self.schema.as_ref().expect("it is on a database").url, statement)
    }

    fn on_folder() -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let (flags, variables, schema, companions) = Default::default();
        let setup = Self { folder, flags, variables, schema, companions };
        for name in ["home", "tmp"] {
            fs::create_dir(setup.path(name)).unwrap();
        }
        fs::write(setup.key_file(), "5a".repeat(32)).unwrap();
        let (data_dir, key_file) = (setup.data_dir(), setup.key_file());
        setup
            .flag("--listen", "127.0.0.1:0")
            .flag("--data-dir", data_dir)
            .flag("--key-file", key_file)
    }

    pub fn flag(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.flags.insert(name, value.into());
        self
    }

    /// With [`ADMIN_KEY`] as the API key.
    pub fn with_admin_key(self) -> Self {
        fs::write(self.path("api.key"), format!("  {ADMIN_KEY}\n")).unwrap();
        self.flag("--api-key-file", "api.key")
    }

    pub fn without(mut self, flag: &str) -> Self {
        self.flags.remove(flag);
        self
    }

    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.insert(name, value.into());
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.path("data")
    }

    pub fn key_file(&self) -> PathBuf {
        self.path("master.key")
    }

    /// The binary, cut off from the user's own folders and `NEARVEIL_*` variables.
    /// `NEARVEIL_TEST_BINARY` names another build of it, for the long drills.
    pub fn command(&self) -> Command {
        let binary = std::env::var("NEARVEIL_TEST_BINARY");
        let mut command = Command::new(binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_nearveil")));
        command.env_clear().env("HOME", self.path("home")).env("TMPDIR", self.path("tmp"));
        command.envs(&self.variables).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    /// All that the servers on this folder have printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into()
    }

    #[track_caller]
    pub fn start(&self) -> Server {
        let mut server = Server {
            setup: self.clone(),
            process: None,
            companions: Vec::new(),
            client: Client::new(),
        };
        server.start();
        server
    }

    /// What a server says when it refuses to start, as this one must.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let Err((status, output)) = self.launch() else { panic!("the server started") };
        assert_eq!(status.code(), Some(1), "{output}");
        output
    }

    /// Starts a server, and does not wait for it.
    pub fn spawn(&self) -> Process {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = self.command();
        command.arg("serve").stdout(log.try_clone().unwrap()).stderr(log);
        for (name, value) in &self.flags {
            command.arg(name).arg(value);
        }
        Process(command.spawn().unwrap())
    }

    /// The process and its address once it has loaded, or else how it ended and what it said.
    fn launch(&self) -> Result<(Process, String), (ExitStatus, String)> {
        let (earlier, mut process) = (self.log().len(), self.spawn());
        let address = wait_for("the server to start", || {
            let ended = process.0.try_wait().unwrap();
            let output = self.log().split_off(earlier);
            if let Some(status) = ended {
                return Some(Err((status, output)));
            }
            Some(Ok(output
                .split_once("listening on ")?
                .1
                .split_once('\n')?
                .0
                .split_once("://")?
                .1
                .into()))
        })?;
        Ok((process, address))
    }
}

/// A child that does not outlive its test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A server, which is also its own [`Client`].
pub struct Server {
    process: Option<Process>,
    companions: Vec<Server>,
    client: Client,
    pub setup: Setup,
}

impl Server {
    #[track_caller]
    pub fn new() -> Self {
        Setup::new().start()
    }

    #[track_caller]
    pub fn start(&mut self) {
        self.try_start().unwrap_or_else(|output| panic!("the server did not start: {output}"))
    }

    /// If it does not start, how it ended and what it said.
    pub fn try_start(&mut self) -> Result<(), String> {
        assert!(self.process.is_none(), "the server is running");
        let alone = Setup { companions: Vec::new(), ..self.setup.clone() };
        let start = |shard: &String| alone.clone().flag("--shard", shard).start();
        self.companions = self.setup.companions.iter().map(start).collect();
        let (process, address) =
            self.setup.launch().map_err(|(status, output)| format!("{status}\n{output}"))?;
        self.process = Some(process);
        self.client.point_at(Some(address));
        Ok(())
    }

    pub fn admin(&self) -> Client {
        self.with_key(ADMIN_KEY)
    }

    pub fn signal(&self, signal: Signal) {
        // Another test's server may be given the port as soon as it is free.
        self.client.point_at(None);
        self.pause_or_resume(signal);
    }

    /// Sends a signal that it survives.
    pub fn pause_or_resume(&self, signal: Signal) {
        let Process(child) = self.process.as_ref().expect("the server is running");
        kill_process(Pid::from_child(child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let mut process = self.process.take().expect("the server is running");
        let status = wait_for("the server to exit", || process.0.try_wait().unwrap());
        self.companions.drain(..).for_each(|mut companion| companion.stop());
        status
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success());
    }

    #[track_caller]
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        assert_eq!(self.wait().code(), None, "the server had already exited");
    }

    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    #[track_caller]
    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.start();
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let log = self.setup.log();
        if std::thread::panicking() {
            eprintln!("The server's log:\n{log}");
        } else {
            // A background thread can panic without any request failing. sled does on damage.
            let is_ours = |line: &str| line.contains("panicked") && !line.contains("/sled-0");
            let is_expected = log.contains("is damaged") && !log.lines().any(is_ours);
            assert!(!log.contains("panicked") || is_expected, "{log}");
        }
    }
}
