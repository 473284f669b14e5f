//! What a turn's model calls have cost.

use serde::{Deserialize, Serialize};

use crate::model::TokenUsage;

/// The calls of one step, as the audit records them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spending {
    pub model: String,
    pub calls: u64,
    pub tokens: TokenUsage,
}
