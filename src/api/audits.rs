//! Requests for audits and tunings.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use utoipa::ToSchema;

use super::content::{ContentFields, Fields, with_content_fields};
use super::list::List;
use super::text::{Text, Token};
use crate::audit::{Goal, Part, Sample};
use crate::model::{Content, Invalid, Mode, Settings, SettingsSpec};

with_content_fields! {
    /// A raw record, with exactly one of `vector`, `vector_b64`, `set`, `text` and `fields`.
    pub struct SampleItem<'a> {
        /// Accepted so that items can be sent as they are, and not used. Nor is `payload`.
        #[serde(rename = "id")]
        #[schema(value_type = Option<String>)]
        _id: Option<IgnoredAny>,
        #[serde(rename = "payload")]
        #[schema(value_type = Option<BTreeMap<String, serde_json::Value>>)]
        _payload: Option<IgnoredAny>,
        /// A sensitive attribute for the audit to infer: a string, a number or a boolean.
        label: Option<Value>,
    }
}

impl<'a> SampleItem<'a> {
    pub fn into_parts(mut self) -> Result<(Content<'a>, Option<String>), Invalid> {
        let content = self.take_content(None).into_content()?.ok_or_else(|| {
            Invalid::new("", "give one of vector, vector_b64, set, text and fields")
        })?;
        match self.label {
            Some(Value::Array(_) | Value::Object(_)) => {
                Err(Invalid::new("label", "must be a string, a number or a boolean"))
            }
            Some(Value::String(label)) => Ok((content, Some(label))),
            label => Ok((content, label.map(|label| label.to_string()))),
        }
    }
}

/// Settings to tune, which need no epsilon yet.
pub fn tunable(mut spec: SettingsSpec) -> Result<Settings, Invalid> {
    if spec.privacy.mode == Mode::Noise {
        spec.privacy.epsilon.get_or_insert(8.0);
    }
    spec.try_into()
}

/// Settings, and a sample on which to attack them.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditRequest<'a> {
    collection: SettingsSpec,
    /// A sample of 200 to 10,000 records. It is never stored.
    #[serde(borrow)]
    #[schema(value_type = Vec<SampleItem>)]
    items: List<SampleItem<'a>>,
    /// A collection with these settings, whose report and metrics are to show the result.
    publish_to: Option<String>,
    /// The groups of metrics to measure. Default: all.
    #[schema(value_type = Option<Vec<Part>>)]
    only: Option<List<Part>>,
}

impl AuditRequest<'_> {
    /// The sample, the parts to run, and where to publish.
    pub fn into_parts(self) -> Result<(Sample, Vec<Part>, Option<String>), Invalid> {
        let settings = Settings::try_from(self.collection).map_err(|it| it.within("collection"))?;
        let parts = self.only.map_or(Ok(Vec::new()), |parts| parts.each("only", Ok))?;
        Ok((
            Sample::new(settings, self.items.each("items", SampleItem::into_parts)?)?,
            parts,
            self.publish_to,
        ))
    }
}

/// With exactly one of `min_recall` and `max_mutual_information`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TuneRequest<'a> {
    /// Settings in noise mode. Their epsilon may be left out.
    collection: SettingsSpec,
    /// A sample of 200 to 10,000 records. It is never stored.
    #[serde(borrow)]
    #[schema(value_type = Vec<SampleItem>)]
    items: List<SampleItem<'a>>,
    /// Find the least epsilon with this recall@10.
    min_recall: Option<f64>,
    /// Find the greatest epsilon at which a sketch tells at most this many bits.
    max_mutual_information: Option<f64>,
}

impl TuneRequest<'_> {
    pub fn into_parts(self) -> Result<(Sample, Goal), Invalid> {
        let settings = tunable(self.collection).map_err(|it| it.within("collection"))?;
        let goal = Goal::new(&settings, self.min_recall, self.max_mutual_information)?;
        Ok((Sample::new(settings, self.items.each("items", SampleItem::into_parts)?)?, goal))
    }
}
