//! The rows that a statement returned, and how they become structs, by column name.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::de::value::{Error, MapDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

const DAMAGED: &str = "the store holds a damaged row";

#[derive(Default)]
pub struct Returned {
    pub(super) columns: Arc<[String]>,
    pub(super) rows: Vec<Vec<StoredValue>>,
}

/// What one column holds in one row.
pub(super) enum StoredValue {
    Null,
    Number(i64),
    Text(String),
}

/// A column of text that holds a `T` as JSON.
pub struct Json<T>(pub T);

impl Returned {
    /// Each row as a struct whose fields are named after the columns. Fails on a damaged row.
    pub fn all<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        for values in self.rows {
            let names = self.columns.iter().map(String::as_str);
            let row = T::deserialize(MapDeserializer::new(names.zip(values)));
            rows.push(row.context(DAMAGED)?);
        }
        Ok(rows)
    }

    /// The row of a statement that returns at most one.
    pub fn optional<T: DeserializeOwned>(self) -> Result<Option<T>> {
        Ok(self.all()?.pop())
    }

    /// What each row holds in the column of this name. Fails on a damaged row.
    pub fn column<T: DeserializeOwned>(self, name: &str) -> Result<Vec<T>> {
        let place = self.columns.iter().position(|own| own == name);
        let mut column = Vec::new();
        for mut values in self.rows {
            let value = values.swap_remove(place.context(DAMAGED)?);
            column.push(T::deserialize(value).context(DAMAGED)?);
        }
        Ok(column)
    }

    /// That column of a statement that returns at most one row.
    pub fn value<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>> {
        Ok(self.column(name)?.pop())
    }

    /// The JSON in each row's `body`.
    pub fn bodies<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        let bodies = self.column::<Json<T>>("body")?;
        Ok(bodies.into_iter().map(|body| body.0).collect())
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(column: D) -> Result<Self, D::Error> {
        let text = String::deserialize(column)?;
        serde_json::from_str(&text)
            .map(Self)
            .map_err(de::Error::custom)
    }
}

impl<'de> Deserializer<'de> for StoredValue {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_none(),
            Self::Number(number) => visitor.visit_i64(number),
            Self::Text(text) => visitor.visit_string(text),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_none(),
            present => visitor.visit_some(present),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for StoredValue {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
