//! Schedules and alerts, through the real binary. A due time is brought forward in the store.

mod alerts;
mod dates;
mod digests;
mod model_answered;
mod old;
mod runs;

use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::Value;

use crate::support::room::{Place, Seen, Who};
use crate::support::team::{Kind, Team};
use crate::support::{string, until};

/// It is never due by itself while a test runs.
const SELDOM: &str = "schedule \"0 0 29 2 *\"";
const BY_TOWN: &str = "SELECT town, sum(total) AS revenue FROM sales GROUP BY 1 ORDER BY 1";

async fn shop(kind: Kind, keys: &str) -> Team {
    let mut team = Team::prepare(
        kind,
        &format!("[databases.shop]\nurl = \"shop.db\"\n{keys}"),
    )
    .await;
    let script = "CREATE TABLE sales (town TEXT, total INTEGER, day TEXT);
        INSERT INTO sales VALUES ('Aarau', 100, '2020-01-01'), ('Bern', 300, '2020-01-01')";
    team.workspace.sqlite("shop.db", script);
    team.serve().await;
    team
}

/// Returns once its first run has been told.
async fn start(team: &Team, text: &str) -> String {
    let card = team.card_for(text).await;
    team.click(Who::Bo, &card, "Approve").await;
    let id = team.given_id(&card.thread).await;
    let is_told = |seen: &Seen| seen.text.contains("First run") || seen.button("Share").is_some();
    team.wait(&card.thread, "the first run", is_told).await;
    id
}

/// Brings one run forward, and waits for its end.
async fn run(team: &Team, id: &str) {
    let entries = async || {
        let export = team.workspace.run(&["audit", "export"]).await.lines();
        let is_own = |entry: &&Value| string(&entry["thread"]).ends_with(id);
        let starts_or_ends =
            |entry: &&Value| entry["detail"]["due_ms"].is_number() || entry["action"] == "ended";
        export.iter().filter(is_own).filter(starts_or_ends).count()
    };
    let before = entries().await;
    team.make_due(id, 0).await;
    let is_under_way = format!(
        "UPDATE countersign_turns SET status = status
         WHERE status IN ('drafting', 'running') AND thread_id LIKE '%:keeper:{id}'"
    );
    until("the run to end", async || {
        (entries().await > before && team.alter_store(&is_under_way) == 0).then_some(())
    })
    .await;
}

/// The channel's post of this number, counting from 1. Pictures do not count.
async fn post(team: &Team, number: usize) -> Seen {
    let channel = team.channel(Place::Listed);
    until("a post", async || {
        let mut posts = team
            .room()
            .messages(&channel)
            .into_iter()
            .filter(|own| own.file.is_none());
        posts.nth(number - 1)
    })
    .await
}

/// The day so many before today, in UTC.
fn day(back: i64) -> Date {
    jiff::tz::TimeZone::UTC
        .to_datetime(jiff::Timestamp::now())
        .date()
        - back.days()
}

fn count_posts(team: &Team) -> usize {
    let posts = team.room().messages(&team.channel(Place::Listed));
    posts.iter().filter(|own| own.file.is_none()).count()
}
