//! Ids, records, settings, filters and queries. A value of these types has been validated.

mod filter;
mod grant;
mod invalid;
pub mod limits;
mod pace;
mod query;
mod record;
mod scalar;
mod settings;
mod settings_check;
mod settings_spec;
mod well_formed;

pub use filter::{Condition, Filter};
pub use grant::{Grant, Scope};
pub use invalid::Invalid;
pub use pace::{Halt, Pace, Stage, Unhurried};
pub use query::{Answer, Hit, Measure, Query, Subject};
pub use record::{CollectionName, Content, Id, IfExists, Item, Payload, Record};
pub use scalar::Scalar;
pub use settings::{
    Additive, Classic, Kind, Neighbours, Noise, Privacy, Randomizing, SetSettings, Settings, Source,
};
pub use settings_spec::{
    Buckets, CompareSpec, Keep, KeyCustody, KindName, MechanismName, Metric, Mode, PrivacySpec,
    SettingsSpec, Shingle, ShingleUnit, SketchedBy,
};
