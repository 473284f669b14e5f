//! When a new session may start. Discord resets the bot's token after a thousand in one day.
//!
//! The count is Discord's own, so it covers other replicas, and this process before its restart.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use tokio::time::Instant;
use url::Url;

use super::connection::Disconnect;
use crate::frontend::discord::rest::RestError;
use crate::frontend::discord::{Discord, rejected_token};

/// Discord allows one new session in this time.
pub const SPACING: Duration = Duration::from_secs(5);
/// The sessions that are never used, as other replicas may be starting theirs at this moment.
const RESERVE: u32 = 5;
/// After this many short sessions in a row, the remaining ones are spread over the rest of the day.
const SHORT_SESSIONS_ALLOWED: u32 = 10;
const WARN_BELOW: u32 = 100;

/// Where to connect, and how many sessions are left.
#[derive(Deserialize)]
pub struct Offer {
    pub url: Url,
    session_start_limit: SessionLimit,
}

/// How many new sessions Discord will still allow, and when that count starts over.
#[derive(Deserialize)]
struct SessionLimit {
    remaining: u32,
    #[serde(rename = "reset_after")]
    reset_after_ms: u64,
}

/// The sessions that this process has started.
#[derive(Default)]
pub struct Budget {
    last_started_at: Option<Instant>,
    since_steady: u32,
}

/// Asks Discord what it offers just now.
pub async fn ask(discord: &Discord) -> Result<Offer, Disconnect> {
    let reply = discord
        .rest
        .get("gateway/bot")
        .await
        .map_err(|error| match error {
            RestError::Refused {
                status: StatusCode::UNAUTHORIZED,
                message,
                ..
            } => Disconnect::Fatal(rejected_token(&message)),
            // Any other refusal is a proxy's or a firewall's, and may pass.
            other => Disconnect::Resumable(other.to_string()),
        })?;
    Offer::deserialize(reply).map_err(|error| {
        Disconnect::Resumable(format!("the gateway's address cannot be read: {error}"))
    })
}

impl Offer {
    /// What an admin should know if few sessions are left.
    pub fn warning(&self) -> Option<String> {
        let remaining = self.session_start_limit.remaining;
        (remaining < WARN_BELOW).then(|| {
            format!(
                "only {remaining} of today's new sessions are left; look for a copy of the bot \
                 that keeps restarting"
            )
        })
    }
}

impl Budget {
    /// How long to wait before the next session.
    pub fn pause(&self, offer: &Offer, now: Instant) -> Duration {
        let limit = &offer.session_start_limit;
        let until_reset = Duration::from_millis(limit.reset_after_ms);
        let for_the_day = match limit.remaining.saturating_sub(RESERVE) {
            0 => until_reset,
            usable if self.since_steady >= SHORT_SESSIONS_ALLOWED => until_reset / usable,
            _ => Duration::ZERO,
        };
        let for_spacing = self
            .last_started_at
            .map(|started_at| (started_at + SPACING).duration_since(now));
        for_the_day.max(for_spacing.unwrap_or_default())
    }

    /// Counts a session that starts now.
    pub fn spend(&mut self, now: Instant) {
        self.last_started_at = Some(now);
        self.since_steady += 1;
    }

    /// Resets the count of short sessions, now that one has lasted.
    pub fn note_steady_session(&mut self) {
        self.since_steady = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_that_all_fail_at_once_never_use_up_a_day() {
        let url: Url = "wss://localhost".parse().expect("it is a URL");
        let mut now = Instant::now();
        let reset_at = now + Duration::from_secs(24 * 3600);
        let mut budget = Budget::default();
        let mut remaining = 1000;
        let mut longest_pause = Duration::ZERO;
        loop {
            let reset_after_ms = (reset_at - now).as_millis() as u64 + 1;
            let offer = Offer {
                url: url.clone(),
                session_start_limit: SessionLimit {
                    remaining,
                    reset_after_ms,
                },
            };
            let pause = budget.pause(&offer, now);
            longest_pause = longest_pause.max(pause);
            now += pause;
            if now >= reset_at {
                break;
            }
            budget.spend(now);
            remaining -= 1;
        }
        assert!(remaining >= RESERVE, "{remaining} sessions are left");
        assert!(
            longest_pause < Duration::from_secs(120),
            "one pause took {longest_pause:?}"
        );
    }
}
