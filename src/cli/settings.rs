//! The flags that describe a collection.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::Failure;
use crate::api;
use crate::model::SettingsSpec;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingsFlags {
    /// Any settings as JSON, as PUT takes them. The flags below override them
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// How records are protected
    #[arg(long, value_parser = ["none", "encrypted", "randomized", "noise"])]
    mode: Option<String>,
    /// [default: that of the file's records, where there is a file]
    #[arg(long, value_parser = ["vector", "set", "text", "fields"])]
    kind: Option<String>,
    /// Vectors: the coordinates [default: those of the file's first, where there is a file]
    #[arg(long)]
    dim: Option<u32>,
    /// Vectors [default: cosine]
    #[arg(long, value_parser = ["cosine", "l2", "dot"])]
    metric: Option<String>,
    /// Fields: their names
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    fields: Option<Vec<String>>,
    /// Sets, text and fields: the lowest similarity to tune for [default: 0.5]
    #[arg(long)]
    threshold: Option<f64>,
    /// Noise: the privacy loss of one record
    #[arg(long)]
    epsilon: Option<f64>,
    /// Noise, vectors: the distance within which two vectors should be hard to tell apart
    #[arg(long)]
    radius: Option<f64>,
    /// Share this collection's hash key and sketch settings, so that the two can be linked
    #[arg(long, value_name = "COLLECTION")]
    sketch_like: Option<String>,
}

/// Settings of which some may be missing yet.
#[derive(Clone)]
pub struct Draft(pub Value);

impl SettingsFlags {
    /// `None` if no flag was given.
    pub fn draft(&self) -> Result<Option<Draft>, Failure> {
        let read = |path: &PathBuf| {
            let parse = || Ok::<_, Failure>(api::parse::<Value>(&std::fs::read(path)?)?);
            parse().map_err(|error| format!("{}: {error}", path.display()))
        };
        let kind = self.kind.as_deref().or(self.fields.as_ref().and(Some("fields")));
        let mut draft = Draft(json!({}));
        draft.fill(json!({
            "kind": kind, "dim": self.dim, "metric": self.metric, "fields": self.fields, "threshold": self.threshold,
            "sketch_like": self.sketch_like,
            "privacy": {"mode": self.mode, "epsilon": self.epsilon, "radius": self.radius},
        }));
        self.settings.as_ref().map(read).transpose()?.into_iter().for_each(|file| draft.fill(file));
        Ok((self.settings.is_some() || draft.0 != json!({})).then_some(draft))
    }
}

impl Draft {
    /// Takes from `more` whatever is not settled yet.
    pub fn fill(&mut self, more: Value) {
        fn fill(held: &mut Value, more: Value) {
            match more {
                Value::Object(fields) if held.is_object() || held.is_null() => {
                    for (name, value) in fields {
                        let mut field = held.get_mut(&name).map_or(Value::Null, Value::take);
                        fill(&mut field, value);
                        if !field.is_null() {
                            held[name] = field;
                        }
                    }
                }
                more if held.is_null() => *held = more,
                _ => {}
            }
        }
        fill(&mut self.0, more);
    }

    pub fn spec(&self) -> Result<SettingsSpec, Failure> {
        if self.0["privacy"]["mode"].is_null() {
            return Err("say how to protect the records, with --mode encrypted or another".into());
        }
        if self.0["kind"].is_null() {
            return Err("say what the records are, with --kind".into());
        }
        Ok(api::parse(self.0.to_string().as_bytes())?)
    }
}
