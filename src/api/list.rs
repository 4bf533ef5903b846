//! A request's list of items, ids or queries.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::{Invalid, limits};

/// Refused at the first entry past the limit, since a parsed entry can take a hundred times the
/// memory of its JSON.
pub struct List<T>(Vec<T>);

impl<T> List<T> {
    /// Converts each entry, naming the one at fault.
    pub fn each<U>(
        self,
        field: &str,
        convert: impl Fn(T) -> Result<U, Invalid>,
    ) -> Result<Vec<U>, Invalid> {
        let mut converted = Vec::with_capacity(self.0.len());
        for (at, entry) in self.0.into_iter().enumerate() {
            converted.push(convert(entry).map_err(|error| error.at(field, at))?);
        }
        Ok(converted)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = List<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<List<T>, A::Error> {
                let mut entries = Vec::new();
                while let Some(entry) = array.next_element()? {
                    if entries.len() == limits::BATCH {
                        return Err(de::Error::custom(format_args!(
                            "a request has at most {} of these; send several",
                            limits::BATCH
                        )));
                    }
                    entries.push(entry);
                }
                Ok(List(entries))
            }
        }
        deserializer.deserialize_seq(Entries(PhantomData))
    }
}
