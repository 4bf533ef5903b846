use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use super::places::{self, Storage};
use crate::engine::Options;
use crate::server::{ApiKey, Server};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    storage: Storage,
    /// The address to listen on. Any but loopback needs an API key
    #[arg(long, env = "NEARVEIL_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:7420")]
    listen: SocketAddr,
    /// A file whose trimmed text is the admin API key
    #[arg(long, env = "NEARVEIL_API_KEY_FILE", value_name = "FILE")]
    api_key_file: Option<PathBuf>,
    /// How long after a delete or a replacement a purge starts, at the latest
    #[arg(long, env = "NEARVEIL_PURGE_AFTER", value_name = "SECONDS")]
    #[arg(default_value_t = Options::PURGE_DEADLINE.as_secs() as u32)]
    purge_after: u32,
}

pub fn run(arguments: Arguments) -> Outcome {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    set_process_limits()?;
    let options = Options {
        data_dir: arguments.storage.data_dir()?,
        master_key: arguments.storage.master_key()?,
        purge_deadline: Duration::from_secs(arguments.purge_after.into()),
    };
    let api_key = arguments.api_key_file.as_deref().map(read_api_key).transpose()?;

    tokio::runtime::Runtime::new()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let stop = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let server = Server::bind(arguments.listen, api_key).await?;
        tracing::info!("loading {}", options.data_dir.display());
        Ok(server.run(options, stop).await?)
    })
}

fn read_api_key(path: &Path) -> Result<ApiKey, String> {
    ApiKey::new(&places::read_api_key(path)?)
        .ok_or_else(|| format!("the API key file {} must hold one line of text", path.display()))
}

fn set_process_limits() -> std::io::Result<()> {
    // A core dump would hold keys and records. A dump piped to a handler ignores the limit.
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    // Each collection keeps a few files open, and the usual soft limit is 1,024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum })?)
}
