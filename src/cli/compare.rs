use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::places::{Credentials, read_api_key};
use super::{Failure, Outcome};
use crate::client::{Client, compare};
use crate::model::CollectionName;
use crate::protocol::{Method, Requester};

#[derive(clap::Args)]
pub struct Arguments {
    /// Your set, one element a line, or - for standard input. It is sent only encrypted
    file: PathBuf,
    /// The server that holds the other sets
    #[arg(long, env = "NEARVEIL_URL", value_name = "URL")]
    supporter: String,
    /// Its collection, which must have the setting `compare`
    #[arg(long, value_name = "NAME")]
    collection: String,
    /// The item to compare with. Repeat it for several
    #[arg(long, required = true)]
    id: Vec<String>,
    /// A third party to hold the key [default: this command holds it]
    #[arg(long, value_name = "URL")]
    anonymizer: Option<String>,
    /// The anonymizer's API key. The supporter's is never sent there
    #[arg(long, value_name = "FILE", requires = "anonymizer")]
    anonymizer_api_key_file: Option<PathBuf>,
    #[arg(long, default_value = "jaccard")]
    measure: Measure,
    /// Russell-Rao: every possible element, one a line. The supporter can learn them
    #[arg(long, value_name = "FILE")]
    universe: Option<PathBuf>,
    /// Jaccard: more bins give a narrower interval for large sets [default: 256]
    #[arg(long, value_name = "N")]
    bins: Option<u32>,
    #[command(flatten)]
    credentials: Credentials,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Measure {
    Jaccard,
    RussellRao,
}

fn read_elements(path: &Path) -> Result<BTreeSet<String>, String> {
    let text = if path == "-" {
        std::io::read_to_string(std::io::stdin())
    } else {
        std::fs::read_to_string(path)
    };
    let text = text.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    Ok(lines.filter(|line| !line.is_empty()).map(String::from).collect())
}

impl Arguments {
    fn method(&self) -> Result<Method, Failure> {
        Ok(match (self.measure, &self.universe, self.bins) {
            (Measure::Jaccard, None, bins) => {
                Method::Jaccard { bins: bins.unwrap_or(Method::USUAL_BINS) }
            }
            (Measure::Jaccard, Some(_), _) => Err("--universe goes with --measure russell-rao")?,
            (Measure::RussellRao, _, Some(_)) => Err("--bins goes with --measure jaccard")?,
            (Measure::RussellRao, None, _) => Err("--measure russell-rao needs --universe")?,
            (Measure::RussellRao, Some(file), None) => {
                Method::RussellRao { universe: read_elements(file)? }
            }
        })
    }

    fn anonymizer(&self) -> Result<Option<Client>, Failure> {
        let Some(url) = &self.anonymizer else { return Ok(None) };
        let mut client = Client::new(url, self.credentials.ca_file.as_deref())?;
        if let Some(path) = &self.anonymizer_api_key_file {
            client.set_api_key(&read_api_key(path)?);
        }
        Ok(Some(client))
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    let requester = Requester::new(read_elements(&arguments.file)?, arguments.method()?)?;
    let (supporter, anonymizer) =
        (arguments.credentials.client(&arguments.supporter)?, arguments.anonymizer()?);
    let (collection, ids) = (CollectionName::new(&arguments.collection)?, arguments.id.clone());
    for comparison in compare(requester, &supporter, &collection, ids, anonymizer.as_ref())? {
        writeln!(std::io::stdout(), "{}", serde_json::to_string(&comparison)?)?;
    }
    Ok(())
}
