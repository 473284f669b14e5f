//! The kinds of thing that the audit records.

/// What happened. Each name is stored and hashed, so no variant may ever be renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum AuditAction {
    Asked,
    Reworded,
    ChoseReading,
    LookedUp,
    ModelUsed,
    DraftFailed,
    Proposed,
    Approved,
    Rejected,
    Edited,
    Revised,
    Noted,
    ClickRefused,
    RunStarted,
    Ran,
    Wrote,
    RunFailed,
    Stalled,
    Cancelled,
    Previewed,
    Shared,
    Discarded,
    Saved,
    Disputed,
    Taught,
    Forgot,
    SharedWithEveryone,
    Allowed,
    Granted,
    Revoked,
    Watched,
    Reported,
    Fetched,
    Erased,
    Ended,
    Delivered,
    Undeliverable,
}

impl AuditAction {
    /// The name that an entry holds.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
