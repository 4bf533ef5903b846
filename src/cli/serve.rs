use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use super::places::{self, Storage};
use crate::client::HttpCourier;
use crate::engine::{self, Engine, NodeOptions, Options};
use crate::memory;
use crate::server::{AdminKey, Config, Server, Tls};
use crate::store::Shard;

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
    /// The certificate and its chain, as PEM, to serve HTTPS with
    #[arg(long, env = "NEARVEIL_TLS_CERT_FILE", value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, env = "NEARVEIL_TLS_KEY_FILE", value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// Where to append who did what [default: standard error, if there is an API key]
    #[arg(long, env = "NEARVEIL_AUDIT_LOG", value_name = "FILE")]
    audit_log: Option<PathBuf>,
    /// The memory to keep within, such as 4GiB [default: the container's, or else the machine's]
    #[arg(long, env = "NEARVEIL_MEMORY_LIMIT", value_name = "SIZE", value_parser = memory_size)]
    memory_limit: Option<usize>,
    /// How long a client may keep the server waiting
    #[arg(long, env = "NEARVEIL_IDLE_TIMEOUT", value_name = "SECONDS")]
    #[arg(default_value_t = Config::IDLE_TIMEOUT.as_secs() as u32, value_parser = clap::value_parser!(u32).range(1..))]
    idle_timeout: u32,
    /// Hold the keys of homomorphic comparisons, and no collections
    #[arg(long, env = "NEARVEIL_ANONYMIZER")]
    anonymizer: bool,
    /// How long a deleted or replaced item may stay on the disk
    #[arg(long, env = "NEARVEIL_PURGE_AFTER", value_name = "SECONDS")]
    #[arg(default_value_t = Options::PURGE_DEADLINE.as_secs() as u32)]
    purge_after: u32,
    /// With a database: index only this part of each collection, such as 1/2 [default: 1/1]
    #[arg(long, env = "NEARVEIL_SHARD", value_name = "I/N")]
    shard: Option<Shard>,
    /// With a database: where other nodes reach this one [default: the address that it listens on]
    #[arg(long, env = "NEARVEIL_ADVERTISE", value_name = "URL", value_parser = node_url)]
    advertise: Option<String>,
}

pub fn run(arguments: Arguments) -> Outcome {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    set_process_limits()?;
    let (location, master_key) = (arguments.storage.location()?, arguments.storage.master_key()?);
    let purge_deadline = Duration::from_secs(arguments.purge_after.into());
    let is_node = matches!(location, engine::Storage::Database(_)) && !arguments.anonymizer;
    if !is_node && (arguments.shard.is_some() || arguments.advertise.is_some()) {
        return Err(
            "--shard and --advertise are for the nodes of a database; set NEARVEIL_DATABASE_URL"
                .into(),
        );
    }
    if is_node && arguments.advertise.is_none() && arguments.listen.ip().is_unspecified() {
        return Err(format!(
            "other nodes cannot reach this one at {}; pass --advertise URL",
            arguments.listen
        )
        .into());
    }
    let tls = arguments.tls_cert_file.zip(arguments.tls_key_file);
    let config = Config {
        listen: arguments.listen,
        admin_key: arguments.api_key_file.as_deref().map(read_admin_key).transpose()?,
        tls: tls.map(|(certificate, key)| Tls::load(&certificate, &key)).transpose()?,
        audit_log: arguments.audit_log,
        is_anonymizer: arguments.anonymizer,
        is_node,
        idle_timeout: Duration::from_secs(arguments.idle_timeout.into()),
    };
    memory::set_limit(arguments.memory_limit.or_else(memory::available).unwrap_or(usize::MAX));

    tokio::runtime::Runtime::new()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let stop = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let server = Server::bind(config).await?;
        let url = arguments.advertise.unwrap_or_else(|| server.url());
        let open = move || match location {
            _ if arguments.anonymizer => Ok(Engine::in_memory().into()),
            engine::Storage::Folder(data_dir) => {
                tracing::info!("loading {}", data_dir.display());
                Engine::open(&Options { data_dir, master_key, purge_deadline }).map(Into::into)
            }
            engine::Storage::Database(database) => {
                let (database, shard) = (*database, arguments.shard.unwrap_or(Shard::WHOLE));
                tracing::info!("loading shard {shard} from {database}");
                let courier = Box::new(HttpCourier::default());
                Engine::join(NodeOptions {
                    database,
                    shard,
                    url,
                    courier,
                    master_key,
                    purge_deadline,
                })
            }
        };
        Ok(server.run(open, stop).await?)
    })
}

fn node_url(text: &str) -> Result<String, String> {
    match text.parse::<axum::http::Uri>().as_ref().map(|url| url.scheme_str()) {
        Ok(Some("http" | "https")) => Ok(text.trim_end_matches('/').into()),
        _ => Err("it must be a URL such as http://10.0.0.5:7420".into()),
    }
}

fn memory_size(text: &str) -> Result<usize, String> {
    let size = text.parse::<bytesize::ByteSize>()?.as_u64() as usize;
    if size >= 128 << 20 { Ok(size) } else { Err("the server needs at least 128MiB".into()) }
}

fn read_admin_key(path: &Path) -> Result<AdminKey, String> {
    AdminKey::new(&places::read_api_key(path)?)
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
