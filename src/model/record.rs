//! Raw records. None of these types can be serialized, and their `Debug` shows nothing, so a
//! record reaches a file or a log only by a deliberate call.

use std::borrow::Cow;
use std::fmt;

use compact_str::CompactString;

use super::well_formed::WellFormed;
use super::{Invalid, limits};

macro_rules! debug_shows_nothing {
    ($($name:ty),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("<hidden>")
            }
        }
    )*};
}
debug_shows_nothing!(Id, Payload, Content<'_>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CollectionName(String);

impl CollectionName {
    /// Holds the server's own records. No user can give this name.
    pub const ARCHIVE: &str = ".archive";

    pub(crate) fn from_storage(name: &str) -> Option<Self> {
        if name == Self::ARCHIVE { Some(Self(name.into())) } else { Self::new(name).ok() }
    }

    pub fn new(name: &str) -> Result<Self, Invalid> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        if (1..=64).contains(&name.len()) && name.bytes().all(allowed) {
            return Ok(Self(name.into()));
        }
        Err(Invalid::new("name", "a collection's name is 1 to 64 of A-Z, a-z, 0-9, _ and -"))
    }

    pub fn is_archive(&self) -> bool {
        self.0 == Self::ARCHIVE
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id(CompactString);

impl Id {
    pub fn new(id: &str) -> Result<Self, Invalid> {
        if (1..=limits::ID_BYTES).contains(&id.len()) {
            return Ok(Self(id.into()));
        }
        Err(Invalid::new("", format!("an id is 1 to {} bytes", limits::ID_BYTES)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A JSON object, kept as written so that it comes back unchanged.
#[derive(Clone, PartialEq)]
pub struct Payload(Box<str>);

impl Payload {
    pub fn new(json: &str) -> Result<Self, Invalid> {
        if json.len() > limits::PAYLOAD_BYTES {
            let detail = format!("a payload is at most {} bytes", limits::PAYLOAD_BYTES);
            return Err(Invalid::new("", detail));
        }
        match serde_json::from_str::<WellFormed>(json) {
            Ok(_) if json.trim_start().starts_with('{') => Ok(Self(json.into())),
            _ => Err(Invalid::new(
                "",
                "a payload is a JSON object, under 128 levels deep, with finite numbers and valid \
                 Unicode",
            )),
        }
    }

    /// For text that [`Payload::new`] accepted before it was stored.
    pub(crate) fn from_storage(json: &str) -> Self {
        Self(json.into())
    }

    pub fn as_json(&self) -> &str {
        &self.0
    }
}

/// What is searched. It may borrow from a request, so that large content is not copied.
#[derive(Clone, PartialEq)]
pub enum Content<'a> {
    Vector(Cow<'a, [f32]>),
    Set(Vec<Cow<'a, str>>),
    Text(Cow<'a, str>),
    /// Names and values.
    Fields(Vec<(Cow<'a, str>, Cow<'a, str>)>),
    /// Made by a [`ClientSketcher`](crate::privacy::ClientSketcher).
    Sketch(Vec<u8>),
}

impl Content<'_> {
    /// The request field that holds this kind of content.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Vector(_) => "vector",
            Self::Set(_) => "set",
            Self::Text(_) => "text",
            Self::Fields(_) => "fields",
            Self::Sketch(_) => "sketch",
        }
    }

    pub fn borrowed(&self) -> Content<'_> {
        match self {
            Self::Vector(values) => Content::Vector(Cow::Borrowed(values)),
            Self::Set(elements) => {
                Content::Set(elements.iter().map(|it| Cow::from(&**it)).collect())
            }
            Self::Text(text) => Content::Text(Cow::Borrowed(text)),
            Self::Sketch(bytes) => Content::Sketch(bytes.clone()),
            Self::Fields(fields) => Content::Fields(
                fields.iter().map(|(a, b)| (Cow::from(&**a), Cow::from(&**b))).collect(),
            ),
        }
    }

    pub fn into_owned(self) -> Content<'static> {
        let owned = |text: Cow<str>| Cow::Owned(text.into_owned());
        match self {
            Self::Vector(values) => Content::Vector(values.into_owned().into()),
            Self::Set(elements) => Content::Set(elements.into_iter().map(owned).collect()),
            Self::Text(text) => Content::Text(owned(text)),
            Self::Sketch(bytes) => Content::Sketch(bytes),
            Self::Fields(fields) => {
                Content::Fields(fields.into_iter().map(|(a, b)| (owned(a), owned(b))).collect())
            }
        }
    }

    /// The memory that it takes.
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Vector(values) => size_of_val(&**values),
            Self::Set(elements) => {
                elements.iter().map(|element| element.len() + size_of_val(element)).sum()
            }
            Self::Text(text) => text.len(),
            Self::Sketch(bytes) => bytes.len(),
            Self::Fields(fields) => fields.iter().map(|(name, text)| name.len() + text.len()).sum(),
        }
    }
}

/// An item to write.
#[derive(Debug, Clone)]
pub struct Record<'a> {
    pub id: Id,
    pub content: Content<'a>,
    pub payload: Option<Payload>,
}

/// An item read back. It has content only where the collection keeps it.
#[derive(Debug, Clone)]
pub struct Item {
    pub id: Id,
    pub content: Option<Content<'static>>,
    pub payload: Option<Payload>,
}

/// What a write does with an id that is already stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IfExists {
    #[default]
    Replace,
    Skip,
    Fail,
}
