//! Runs the commands that read JSON lines.

use std::fs::{self, File};

use serde_json::Value;

use super::{Server, Setup};

pub struct Ran(std::process::Output);

impl Ran {
    /// What a command that succeeded printed.
    #[track_caller]
    pub fn text(self) -> String {
        assert!(self.0.status.success(), "{}", String::from_utf8_lossy(&self.0.stderr));
        String::from_utf8(self.0.stdout).unwrap()
    }

    #[track_caller]
    pub fn lines(self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Checks that standard error holds these words.
    #[track_caller]
    pub fn saying(self, words: &str) -> Self {
        let message = String::from_utf8_lossy(&self.0.stderr);
        assert!(message.contains(words), "{message}");
        self
    }

    #[track_caller]
    pub fn fails_with(self, words: &str) {
        let message = String::from_utf8_lossy(&self.0.stderr);
        assert!(self.0.status.code() == Some(1) && message.contains(words), "{message}");
    }
}

impl Setup {
    /// `arguments` are split at spaces, and `input` is given on standard input.
    pub fn run(&self, arguments: &str, input: &[Value]) -> Ran {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, String::from_iter(input.iter().map(|it| format!("{it}\n")))).unwrap();
        let mut command = self.command();
        Ran(command.args(arguments.split(' ')).stdin(File::open(&file).unwrap()).output().unwrap())
    }

    /// Writes a key to the file of that name, and returns it.
    pub fn keygen(&self, name: &str) -> String {
        self.run(&format!("keygen {name}"), &[]).lines();
        fs::read_to_string(self.path(name)).unwrap().trim().into()
    }
}

impl Server {
    /// Runs a command against this server.
    pub fn run(&self, arguments: &str, input: &[Value]) -> Ran {
        self.setup.run(&format!("{arguments} --url {}", self.url()), input)
    }
}
