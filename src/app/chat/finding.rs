//! What a check of a platform's set-up has found, for `doctor` to print.

pub struct Finding {
    /// What was checked, such as `channel C0123`.
    pub part: String,
    /// The warnings about a part that works, or the reason why it does not.
    pub outcome: anyhow::Result<Vec<String>>,
}

impl Finding {
    pub fn with_warnings(part: impl Into<String>, outcome: anyhow::Result<Vec<String>>) -> Self {
        Self {
            part: part.into(),
            outcome,
        }
    }

    pub fn new(part: impl Into<String>, outcome: anyhow::Result<()>) -> Self {
        Self::with_warnings(part, outcome.map(|()| Vec::new()))
    }
}
