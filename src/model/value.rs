//! Plain data on its way to the typed form of a node, from Python or from a file.

use serde::de::value::{self, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Value as Json, json};

use crate::error::Error;

/// As JSON's values, but a float keeps all its bits, also those of a NaN.
pub enum Value {
    None,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

impl Value {
    /// What stands for the array at this position among a node's `Tensors`.
    pub fn tensor(position: usize) -> Self {
        Self::Map(vec![("tensor".into(), Self::Integer(position as i64))])
    }

    pub fn typed<T: DeserializeOwned>(self) -> Result<T, Error> {
        T::deserialize(self).map_err(|error| Error::Invalid(error.to_string()))
    }

    /// JSON has no infinity and no NaN, so those are written as `{"bits": n}`.
    pub fn into_json(self) -> Json {
        match self {
            Self::None => Json::Null,
            Self::Bool(bit) => bit.into(),
            Self::Integer(number) => number.into(),
            Self::Float(number) if number.is_finite() => number.into(),
            Self::Float(number) => json!({ "bits": number.to_bits() }),
            Self::Text(text) => text.into(),
            Self::List(items) => items.into_iter().map(Self::into_json).collect(),
            Self::Map(entries) => entries.into_iter().map(|(key, own)| (key, own.into_json())).collect(),
        }
    }

    /// The numbers of the file's tensors that it refers to go into `tensors`, and their positions take their place.
    pub fn of_json(json: &Json, tensors: &mut Vec<usize>) -> Self {
        let only = |key| json.as_object().filter(|own| own.len() == 1).and_then(|own| own.get(key)?.as_u64());
        if let Some(bits) = only("bits") {
            return Self::Float(f64::from_bits(bits));
        } else if let Some(number) = only("tensor") {
            tensors.push(number as usize);
            return Self::tensor(tensors.len() - 1);
        }
        match json {
            Json::Null => Self::None,
            Json::Bool(bit) => Self::Bool(*bit),
            Json::Number(number) => number
                .as_i64()
                .map_or_else(|| Self::Float(number.as_f64().unwrap_or(f64::NAN)), Self::Integer),
            Json::String(text) => Self::Text(text.clone()),
            Json::Array(items) => Self::List(items.iter().map(|own| Self::of_json(own, tensors)).collect()),
            Json::Object(entries) => Self::Map(
                entries.iter().map(|(key, own)| (key.clone(), Self::of_json(own, tensors))).collect(),
            ),
        }
    }
}

impl IntoDeserializer<'_> for Value {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Value {
    type Error = value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, value::Error> {
        match self {
            Self::None => visitor.visit_unit(),
            Self::Bool(bit) => visitor.visit_bool(bit),
            Self::Integer(number) => visitor.visit_i64(number),
            Self::Float(number) => visitor.visit_f64(number),
            Self::Text(text) => visitor.visit_string(text),
            Self::List(items) => SeqDeserializer::new(items.into_iter()).deserialize_any(visitor),
            Self::Map(entries) => MapDeserializer::new(entries.into_iter()).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, value::Error> {
        if let Self::None = self { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, value::Error> {
        match self {
            Self::Text(tag) => visitor.visit_enum(tag.into_deserializer()),
            Self::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(entries.into_iter())))
            }
            other => other.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}
