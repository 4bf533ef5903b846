//! The flags that set up sketching on this machine.

use std::path::{Path, PathBuf};

use super::Failure;
use super::places::Remote;
use crate::api;
use crate::crypto::read_key_file;
use crate::model::{CollectionName, Settings, SettingsSpec};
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
    /// A sketcher and the settings that it works under, or `None` if no secret was given.
    pub fn sketcher(&self, remote: &Remote) -> Result<Option<(ClientSketcher, Settings)>, Failure> {
        let Some(path) = &self.secret_file else { return Ok(None) };
        let secret = read_key_file(path)?;
        if remote
            .files_sent()
            .any(|sent| read_key_file(sent).is_ok_and(|it| it.is_same_as(&secret)))
        {
            return Err("the secret is also given as a key that goes to the server; make another with `nearveil keygen`".into());
        }
        // It becomes part of a file's name.
        CollectionName::new(&remote.collection)?;
        let settings = match &self.settings {
            Some(file) => {
                let settings =
                    read_settings(file).map_err(|error| format!("{}: {error}", file.display()))?;
                // So that a later run without the flag does not take the server's word. The secret's
                // folder may be read-only, and such a run then fails.
                let _ = std::fs::write(
                    pin_file(path, &remote.collection),
                    serde_json::to_string(&settings)?,
                );
                settings
            }
            None => pinned(ask_settings(remote)?, path, &remote.collection)?,
        };
        Ok(Some((ClientSketcher::new(&settings, &secret)?, settings)))
    }

    pub fn asks_server(&self) -> bool {
        self.settings.is_none()
    }
}

/// Trusts the server's settings the first time, and notes them beside the secret. A server that
/// could change them later could ask for sketches with no noise, or of more columns.
fn pinned(settings: Settings, secret: &Path, collection: &str) -> Result<Settings, Failure> {
    let path = &pin_file(secret, collection);
    let known = path.exists().then(|| read_settings(path)).transpose();
    match known.map_err(|error| format!("{}: {error}", path.display()))? {
        Some(known)
            if known.sketch_description() == settings.sketch_description()
                && known.spec().fields == settings.spec().fields => {}
        Some(_) => {
            let advice = "if you recreated the collection, delete that file";
            return Err(format!(
                "the server's settings differ from those in {}; {advice}",
                path.display()
            )
            .into());
        }
        None if settings.is_sketched_by_client() => {
            let text = serde_json::to_string(&settings)?;
            std::fs::write(path, &text).map_err(|error| {
                format!(
                    "cannot note the settings in {}: {error}; pass them with --settings",
                    path.display()
                )
            })?;
            eprintln!(
                "sketching under the server's settings, now noted in {}: {text}",
                path.display()
            );
        }
        None => {}
    }
    Ok(settings)
}

fn pin_file(secret: &Path, collection: &str) -> PathBuf {
    let mut path = secret.as_os_str().to_owned();
    path.push(format!(".{collection}.json"));
    path.into()
}

fn read_settings(path: &Path) -> Result<Settings, Failure> {
    Ok(api::parse::<SettingsSpec>(&std::fs::read(path)?)?.try_into()?)
}

pub fn ask_settings(remote: &Remote) -> Result<Settings, Failure> {
    let (client, path) = remote.connect()?;
    settings_in(client.get(&path)?)
}

/// The settings in the server's description of a collection.
pub fn settings_in(mut described: serde_json::Value) -> Result<Settings, Failure> {
    if let Some(fields) = described.as_object_mut() {
        fields.retain(|name, _| !["name", "instance", "count", "index"].contains(&name.as_str()));
    }
    Ok(serde_json::from_value(described)?)
}
