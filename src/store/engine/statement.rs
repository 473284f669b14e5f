//! A statement and its parameters, before an engine has spelt it.
//!
//! A statement is written once, with `$1` for a parameter, and `{now}`, `{for_update}`,
//! `{skip_locked}` and `{advisory_lock}` for what the two engines spell differently.

use std::sync::Arc;

use crate::ids::{MessageId, PersonId, ThreadId, TurnId};
use crate::job::audience::Audience;

pub struct Statement {
    pub sql: &'static str,
    pub parameters: Vec<Parameter>,
    /// Whether no copy of what it deletes may be left in the engine's files.
    pub erases: bool,
}

/// The store has only two kinds of column. A value of any other type does not compile.
pub enum Parameter {
    /// It is shared, because a result can be many megabytes.
    Text(Arc<String>),
    Number(Option<i64>),
}

/// Makes a [`Statement`] from its text and its parameters, in order.
macro_rules! sql {
    ($sql:expr $(, $value:expr)* $(,)?) => {
        $crate::store::engine::statement::Statement {
            sql: $sql,
            parameters: vec![$($value.into()),*],
            erases: false,
        }
    };
}
pub(in crate::store) use sql;

impl Statement {
    /// Has the transactions that count toward one limit take turns. It follows any thread's lock.
    pub fn lock_limit(name: String) -> Self {
        sql!(
            "SELECT count(*) AS count FROM (SELECT {advisory_lock}) AS locked",
            name
        )
    }

    /// Marks a statement that deletes results.
    pub fn erasing(self) -> Self {
        Self {
            erases: true,
            ..self
        }
    }
}

impl From<Arc<String>> for Parameter {
    fn from(text: Arc<String>) -> Self {
        Self::Text(text)
    }
}

impl From<String> for Parameter {
    fn from(text: String) -> Self {
        Self::Text(Arc::new(text))
    }
}

impl From<&str> for Parameter {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<i64> for Parameter {
    fn from(number: i64) -> Self {
        Self::Number(Some(number))
    }
}

impl From<Option<i64>> for Parameter {
    fn from(number: Option<i64>) -> Self {
        Self::Number(number)
    }
}

impl From<&Audience> for Parameter {
    fn from(audience: &Audience) -> Self {
        audience.to_json().into()
    }
}

impl From<&ThreadId> for Parameter {
    fn from(id: &ThreadId) -> Self {
        id.as_str().into()
    }
}

impl From<&TurnId> for Parameter {
    fn from(id: &TurnId) -> Self {
        id.as_str().into()
    }
}

impl From<&PersonId> for Parameter {
    fn from(id: &PersonId) -> Self {
        id.as_str().into()
    }
}

impl From<&MessageId> for Parameter {
    fn from(id: &MessageId) -> Self {
        id.as_str().into()
    }
}
