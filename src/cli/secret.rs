//! The flags that set up sketching on this machine.

use std::path::{Path, PathBuf};

use super::Failure;
use super::places::Remote;
use crate::api;
use crate::crypto::read_key_file;
use crate::model::{Settings, SettingsSpec};
use crate::privacy::ClientSketcher;

#[derive(clap::Args)]
pub struct Secret {
    /// The secret to sketch with, from `nearveil keygen`. It stays on this machine
    #[arg(long, env = "NEARVEIL_SECRET_FILE", value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// The collection's settings as JSON, so that the server is not asked and cannot weaken them
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

impl Secret {
    /// `None` if no secret was given.
    pub fn sketcher(&self, remote: &Remote) -> Result<Option<ClientSketcher>, Failure> {
        let Some(path) = &self.secret_file else { return Ok(None) };
        let secret = read_key_file(path)?;
        if remote
            .files_sent()
            .any(|sent| read_key_file(sent).is_ok_and(|it| it.is_same_as(&secret)))
        {
            return Err("the secret is also given as a key that goes to the server; make another with `nearveil keygen`".into());
        }
        let settings = match &self.settings {
            Some(path) => {
                read_settings(path).map_err(|error| format!("{}: {error}", path.display()))?
            }
            None => ask_settings(remote).inspect(|settings| {
                eprintln!(
                    "the server says to sketch under {}",
                    serde_json::json!(settings.spec().privacy)
                );
            })?,
        };
        Ok(Some(ClientSketcher::new(&settings, &secret)?))
    }
}

fn read_settings(path: &Path) -> Result<Settings, Failure> {
    Ok(api::parse::<SettingsSpec>(&std::fs::read(path)?)?.try_into()?)
}

pub fn ask_settings(remote: &Remote) -> Result<Settings, Failure> {
    let (client, path) = remote.connect()?;
    let mut described = client.get(&path)?;
    if let Some(fields) = described.as_object_mut() {
        fields.retain(|name, _| !["name", "count", "index"].contains(&name.as_str()));
    }
    Ok(serde_json::from_value(described)?)
}
