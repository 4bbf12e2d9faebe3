//! Deserializes a JSON object or a query, and reports a failure as a problem that names the field.
//!
//! serde reports a missing or repeated field through the format's error type, which keeps only a message.
//! The top-level map is therefore read with an error type that keeps the field's name.

use std::fmt::{self, Display};
use std::marker::PhantomData;

use paystile_engine::{Code, Problem};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};

/// serde_json's limit on nesting.
const MAX_DEPTH: usize = 127;

/// `describe` puts one of the format's errors into words for the caller.
pub fn read<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    format: D,
    describe: fn(&D::Error) -> String,
) -> Result<T, Problem> {
    let (mut track, mut named) = (serde_path_to_error::Track::new(), None);
    let tracked = serde_path_to_error::Deserializer::new(format, &mut track);
    tracked.deserialize_map(TopLevel(&mut named, PhantomData)).map_err(|error| {
        let (path, why) = (track.path(), describe(&error));
        let field = path.iter().next().map(ToString::to_string).unwrap_or_default();
        named.unwrap_or_else(|| match path.iter().count() {
            MAX_DEPTH.. => {
                Problem::new(Code::InvalidRequest, "Send JSON that is nested at most 127 levels deep.")
            }
            2.. => Problem::invalid(&field, format_args!("is refused at `{path}`: {why}")),
            // Paystile's own types word their errors to follow a field's name.
            1 if why.starts_with("must ") => Problem::invalid(&field, why),
            _ => Problem::invalid(&field, format_args!("is refused: {why}")),
        })
    })
}

/// Reads a `T`, and stores the problem if a field of it is missing or repeated.
struct TopLevel<'a, T>(&'a mut Option<Problem>, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for TopLevel<'_, T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(Entries(map))).map_err(|error| match error {
            FieldError::Named(problem) => A::Error::custom(self.0.insert(problem)),
            FieldError::Other(error) => error,
        })
    }
}

struct Entries<A>(A);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Entries<A> {
    type Error = FieldError<A::Error>;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Self::Error> {
        self.0.next_key_seed(seed).map_err(FieldError::Other)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Self::Error> {
        self.0.next_value_seed(seed).map_err(FieldError::Other)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
enum FieldError<E> {
    Named(Problem),
    Other(E),
}

impl<E: de::Error> de::Error for FieldError<E> {
    fn custom<M: Display>(message: M) -> Self {
        Self::Other(E::custom(message))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Named(Problem::invalid(field, "is required"))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::Named(Problem::invalid(field, format_args!("is refused: duplicate field `{field}`")))
    }
}
