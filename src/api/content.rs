//! The content of an item or a query, which arrives in one of several fields.

use std::fmt;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::PAD_INDIFFERENT;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::text::{Text, Token};
use crate::model::{Content, Id, Invalid, Subject};

static BASE64: LazyLock<base64::engine::Simd> =
    LazyLock::new(|| base64::engine::Simd::standard(PAD_INDIFFERENT));

/// Bytes as the fields `sketch` and `vector_b64` take them.
pub fn encode_bytes(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

/// An object's entries as they came, so that a repeated name is seen and refused.
pub struct Entries<'a, V>(pub Vec<(Text<'a>, V)>);
pub type Fields<'a> = Entries<'a, Token<'a>>;

impl<'de: 'a, 'a, V: Deserialize<'de>> Deserialize<'de> for Entries<'a, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Reader<V>(std::marker::PhantomData<V>);
        impl<'de, V: Deserialize<'de>> Visitor<'de> for Reader<V> {
            type Value = Entries<'de, V>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object of strings")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Entries)
            }
        }
        deserializer.deserialize_map(Reader(std::marker::PhantomData))
    }
}

/// Declares a request that has the fields of raw content besides its own, and can give them up.
/// serde's `flatten` would do, but it buffers the body and lets unknown fields through.
macro_rules! with_content_fields {
    ($(#[$($attribute:tt)*])* $visibility:vis struct $name:ident<$a:lifetime> { $($own:tt)* }) => {
        #[derive(Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        $(#[$($attribute)*])*
        $visibility struct $name<$a> {
            $($own)*
            vector: Option<Vec<f32>>,
            /// Little-endian f32 values in base64: much faster to parse than `vector`.
            #[serde(borrow)]
            #[schema(value_type = Option<String>)]
            vector_b64: Option<Text<$a>>,
            #[schema(value_type = Option<Vec<String>>)]
            set: Option<Vec<Token<$a>>>,
            #[schema(value_type = Option<String>)]
            text: Option<Text<$a>>,
            #[schema(value_type = Option<BTreeMap<String, String>>)]
            fields: Option<Fields<$a>>,
        }

        impl<$a> $name<$a> {
            fn take_content(&mut self, sketch: Option<Text<$a>>) -> ContentFields<$a> {
                ContentFields {
                    vector: self.vector.take(),
                    vector_b64: self.vector_b64.take(),
                    set: self.set.take(),
                    text: self.text.take(),
                    fields: self.fields.take(),
                    sketch,
                }
            }
        }
    };
}
pub(super) use with_content_fields;

pub struct ContentFields<'a> {
    pub vector: Option<Vec<f32>>,
    pub vector_b64: Option<Text<'a>>,
    pub set: Option<Vec<Token<'a>>>,
    pub text: Option<Text<'a>>,
    pub fields: Option<Fields<'a>>,
    pub sketch: Option<Text<'a>>,
}

impl<'a> ContentFields<'a> {
    /// The content or the id, of which exactly one must be given.
    pub fn into_subject(self, id: Option<Token>) -> Result<Subject<'a>, Invalid> {
        match (self.into_content()?, id) {
            (Some(content), None) => Ok(Subject::Content(content)),
            (None, Some(id)) => Id::new(&id.0).map(Subject::Item).map_err(|it| it.within("id")),
            (content, _) => {
                let detail =
                    "give exactly one of vector, vector_b64, set, text, fields, sketch and id";
                Err(Invalid::new(if content.is_some() { "id" } else { "" }, detail))
            }
        }
    }

    /// `None` if no field was given.
    pub fn into_content(self) -> Result<Option<Content<'a>>, Invalid> {
        let decoded = self.vector_b64.map(|Text(text)| decode_vector(&text)).transpose()?;
        let sketch = self.sketch.map(|Text(text)| BASE64.decode(&*text)).transpose();
        let sketch = sketch.map_err(|_| Invalid::new("sketch", "must be standard base64"))?;
        let mut given = [
            self.vector.map(|values| Content::Vector(values.into())),
            decoded.map(|values| Content::Vector(values.into())),
            self.set.map(|set| Content::Set(set.into_iter().map(|token| token.0).collect())),
            self.text.map(|text| Content::Text(text.0)),
            self.fields
                .map(|it| Content::Fields(it.0.into_iter().map(|(a, b)| (a.0, b.0)).collect())),
            sketch.map(Content::Sketch),
        ]
        .into_iter()
        .flatten();
        match (given.next(), given.next()) {
            (_, Some(second)) => Err(Invalid::new(
                second.field(),
                "give only one of vector, vector_b64, set, text, fields and sketch",
            )),
            (content, None) => Ok(content),
        }
    }
}

fn decode_vector(text: &str) -> Result<Vec<f32>, Invalid> {
    let mut values = vec![0.0; base64::decoded_len_estimate(text.len()).div_ceil(4)];
    match BASE64.decode_slice(text, bytemuck::cast_slice_mut(&mut values)) {
        Ok(bytes) if bytes % 4 == 0 => {
            values.truncate(bytes / 4);
            Ok(values)
        }
        _ => Err(Invalid::new("vector_b64", "must be standard base64 of little-endian f32 values")),
    }
}
