//! The flags that say where a server keeps things, and where a command finds a server.

use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::Failure;
use crate::client::Client;
use crate::crypto::read_key_file;
use crate::engine::{self, MasterKeyFile};
use crate::model::CollectionName;

#[derive(clap::Args)]
pub struct Storage {
    /// Where collections are stored [default: nearveil/data in your data folder]
    #[arg(long, env = "NEARVEIL_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The master key, from `nearveil keygen` [default: nearveil/master.key in your config
    /// folder, made on first need]
    #[arg(long, env = "NEARVEIL_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// A file that holds a postgres:// URL, to store in instead of the data folder. Or put the URL
    /// itself in NEARVEIL_DATABASE_URL
    #[arg(long, env = "NEARVEIL_DATABASE_URL_FILE", value_name = "FILE")]
    database_url_file: Option<PathBuf>,
}

fn in_user_folder(folder: Option<PathBuf>, name: &str, flag: &str) -> Result<PathBuf, String> {
    let folder = folder.ok_or_else(|| format!("this user has no home folder; pass {flag}"))?;
    Ok(folder.join("nearveil").join(name))
}

impl Storage {
    pub fn location(&self) -> Result<engine::Storage, String> {
        // It has no flag, since it may hold a password.
        let url = match (&self.database_url_file, std::env::var_os("NEARVEIL_DATABASE_URL")) {
            (Some(_), Some(_)) => {
                return Err("give either --database-url-file or NEARVEIL_DATABASE_URL".into());
            }
            (Some(path), None) => std::fs::read_to_string(path)
                .map_err(|error| format!("cannot read the URL file {}: {error}", path.display()))?,
            (None, Some(url)) => url.to_string_lossy().into(),
            (None, None) => {
                let default = || in_user_folder(dirs::data_local_dir(), "data", "--data-dir");
                return self.data_dir.clone().map_or_else(default, Ok).map(engine::Storage::Folder);
            }
        };
        Ok(engine::Storage::Database(Box::new(url.trim().parse()?)))
    }

    pub fn master_key(&self) -> Result<MasterKeyFile, String> {
        match &self.key_file {
            Some(file) => Ok(MasterKeyFile::Given(file.clone())),
            None => in_user_folder(dirs::config_dir(), "master.key", "--key-file")
                .map(MasterKeyFile::MadeOnNeed),
        }
    }
}

pub fn read_api_key(path: &Path) -> Result<Zeroizing<String>, String> {
    let text = std::fs::read_to_string(path);
    text.map(Zeroizing::new)
        .map_err(|error| format!("cannot read the API key file {}: {error}", path.display()))
}

#[derive(clap::Args)]
pub struct Remote {
    /// The collection's name
    pub collection: String,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args)]
pub struct ServerFlags {
    /// The server's address
    #[arg(long, env = "NEARVEIL_URL", default_value = "http://127.0.0.1:7420")]
    url: String,
    #[command(flatten)]
    credentials: Credentials,
}

#[derive(clap::Args)]
pub struct Credentials {
    /// A file whose trimmed text is the API key
    #[arg(long, env = "NEARVEIL_API_KEY_FILE", value_name = "FILE")]
    api_key_file: Option<PathBuf>,
    /// The certificate authorities to trust, as PEM [default: the public ones]
    #[arg(long, env = "NEARVEIL_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// The key of a collection in its owner's custody. It is sent to the server
    #[arg(long, env = "NEARVEIL_COLLECTION_KEY_FILE", value_name = "FILE")]
    collection_key_file: Option<PathBuf>,
}

impl Credentials {
    pub fn client(&self, url: &str) -> Result<Client, Failure> {
        let mut client = Client::new(url, self.ca_file.as_deref())?;
        if let Some(path) = &self.api_key_file {
            client.set_api_key(&read_api_key(path)?);
        }
        if let Some(path) = &self.collection_key_file {
            client.set_owner_key(&read_key_file(path)?);
        }
        Ok(client)
    }
}

impl ServerFlags {
    pub fn client(&self) -> Result<Client, Failure> {
        self.credentials.client(&self.url)
    }
}

impl Remote {
    /// A client, and the collection's path.
    pub fn connect(&self) -> Result<(Client, String), Failure> {
        let name = CollectionName::new(&self.collection)?;
        Ok((self.server.client()?, format!("/v1/collections/{}", name.as_str())))
    }

    /// The files whose contents go to the server.
    pub fn files_sent(&self) -> impl Iterator<Item = &PathBuf> {
        let credentials = &self.server.credentials;
        credentials.api_key_file.iter().chain(&credentials.collection_key_file)
    }
}
