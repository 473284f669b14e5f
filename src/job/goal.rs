//! What a question's next draft is to be made from.

use serde::{Deserialize, Serialize};

use super::past_step::Lookup;
use super::people::Person;
use crate::ids::ApprovalId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// The model's SQL for the mention's words.
    Question,
    /// The asker's own statement, which needs no model.
    Sql(String),
    /// Several statements of the asker's own.
    Plan(String),
    /// The model's SQL again, following a reviewer's note on `sql`.
    Revise {
        sql: String,
        note: String,
        by: Person,
    },
    /// A look-up that a person has asked for, and then the model's SQL.
    LookUp(Lookup),
    /// A report on the results of a plan, or a further plan.
    Analyse {
        approver: Person,
    },
    Remember(String),
    Learn,
    Renew {
        id: ApprovalId,
        days: Option<u32>,
    },
}
