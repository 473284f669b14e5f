//! The kinds of thing that the audit records.

/// What happened. Each name is stored and hashed, so none may ever change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuditAction {
    Asked,
    Reworded,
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
    Ended,
    Delivered,
    Undeliverable,
}

impl AuditAction {
    /// The name that an entry holds.
    pub fn name(self) -> &'static str {
        match self {
            Self::Asked => "asked",
            Self::Reworded => "reworded",
            Self::LookedUp => "looked_up",
            Self::ModelUsed => "model_used",
            Self::DraftFailed => "draft_failed",
            Self::Proposed => "proposed",
            Self::Approved => "approved",
            Self::Rejected => "rejected",
            Self::Edited => "edited",
            Self::Revised => "revised",
            Self::Noted => "noted",
            Self::ClickRefused => "click_refused",
            Self::RunStarted => "run_started",
            Self::Ran => "ran",
            Self::Wrote => "wrote",
            Self::RunFailed => "run_failed",
            Self::Stalled => "stalled",
            Self::Cancelled => "cancelled",
            Self::Previewed => "previewed",
            Self::Shared => "shared",
            Self::Discarded => "discarded",
            Self::Saved => "saved",
            Self::Disputed => "disputed",
            Self::Taught => "taught",
            Self::Forgot => "forgot",
            Self::Ended => "ended",
            Self::Delivered => "delivered",
            Self::Undeliverable => "undeliverable",
        }
    }
}
