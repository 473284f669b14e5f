//! The fault run's standing approvals, schedules and alerts.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use super::say;
use crate::support::room::{Ack, Place, Seen, Who};
use crate::support::servers::Scratch;
use crate::support::team::Platform;
use crate::support::until;

/// Each standing approval that people were told is revoked, and when.
#[derive(Default)]
pub struct Revocations(Mutex<Vec<(String, i64)>>);

/// Gives `None` if the turn failed before its card.
async fn give(platform: &Platform, text: &str, label: &str) -> Option<String> {
    let thread = say(platform, None, text).await;
    let has_failed = |seen: &Seen| seen.text.contains("I could not finish");
    let card = platform
        .wait(&thread, "a card", |seen| {
            seen.button(label).is_some() || has_failed(seen)
        })
        .await;
    let button = card.button(label)?;
    until("a click to be acknowledged", async || {
        (platform.press(Who::Bo, &card, button).await == Ack::Plain).then_some(())
    })
    .await;
    Some(platform.given_id(&thread).await)
}

/// Asks again for as long as the turn is cut short.
pub async fn revoke(platform: &Platform, id: &str, revocations: &Revocations) {
    loop {
        let thread = say(platform, None, &format!("revoke {id}")).await;
        let is_answered =
            |seen: &Seen| seen.text.contains("revoked") || seen.text.contains("could not finish");
        if platform
            .wait(&thread, "a revocation", is_answered)
            .await
            .text
            .contains("revoked")
        {
            let now_ms = jiff::Timestamp::now().as_millisecond();
            return revocations.0.lock().unwrap().push((id.to_owned(), now_ms));
        }
    }
}

/// Allows a query, and asks for it before, during and after its revocation.
pub async fn allow_and_revoke(platform: &Platform, number: u64, revocations: &Revocations) {
    let sql = format!("SELECT 'allowed-{number}' AS marker");
    let Some(id) = give(platform, &sql, "Always allow").await else {
        return;
    };
    let ask = async || {
        let thread = say(platform, None, &sql).await;
        let ends = ["· Receipt", "could not finish", "Nothing more was run"];
        platform
            .wait(&thread, "an end", |seen| {
                seen.button("Approve").is_some() || ends.iter().any(|end| seen.text.contains(end))
            })
            .await
            .text
    };
    ask().await;
    tokio::join!(ask(), revoke(platform, &id, revocations));
    assert!(
        !ask().await.contains("· Receipt"),
        "{sql} ran after its revocation"
    );
}

/// A schedule, a digest and two alerts, whose condition changes every few seconds.
pub async fn start_schedules(platform: &Platform, first_number: u64) -> Vec<String> {
    let mut ids = Vec::new();
    for number in first_number..first_number + 4 {
        let condition = if number.is_multiple_of(2) {
            "when > 0"
        } else {
            ""
        };
        let mut sql = format!(
            "SELECT 'allowed-{number}' AS marker, extract(epoch FROM now())::bigint / 3 % 2 AS n"
        );
        if number % 4 == 1 {
            sql = format!("\"Digest\" {sql}; {sql} WHERE now() >= '{{{{now-1d/d}}}}'; {sql}");
        }
        ids.extend(
            give(
                platform,
                &format!("schedule \"* * * * *\" {condition} {sql}"),
                "Approve",
            )
            .await,
        );
    }
    ids
}

/// Gives each resting schedule one more due time, beside that of every minute.
pub async fn bring_runs_forward(store: &Scratch) {
    let now_ms = jiff::Timestamp::now().as_millisecond();
    store
        .execute(&format!(
            "WITH locked AS (
             UPDATE countersign_threads SET due_ms = 0 WHERE lease_until_ms = 0
             AND split_part(id, ':', 3) IN (SELECT id FROM countersign_allowances \
                 WHERE kind = 'schedule')
             RETURNING id)
         UPDATE countersign_turns SET due_ms = 0, body = jsonb_set(
             jsonb_set(body::jsonb, '{{schedule,state,resting,until_ms}}', '0'),
                 '{{schedule,next_run_ms}}', '{now_ms}')::text
         WHERE status = 'resting' AND due_ms > {now_ms} + 2000 AND thread_id IN (SELECT id \
             FROM locked)"
        ))
        .await;
}

/// Prints what happened, and returns how many promises were broken. `ran` is the warehouse's log.
pub async fn judge(
    store: &Scratch,
    platforms: &[Platform],
    ran: &[&str],
    revocations: Revocations,
) -> i64 {
    let started = "SELECT count(*) FROM countersign_audit WHERE action = 'run_started'";
    let mut unauthorised = 0;
    for marker in HashSet::<_>::from_iter(ran.iter().filter(|marker| marker.starts_with("allowed")))
    {
        let audited = store
            .number(&format!("{started} AND detail LIKE '%''{marker}''%'"))
            .await;
        unauthorised +=
            (ran.iter().filter(|other| *other == marker).count() as i64 - audited).max(0);
    }
    let revocations = revocations.0.into_inner().unwrap();
    let mut too_late = 0;
    for (id, told_ms) in &revocations {
        too_late += store
            .number(&format!(
                "{started} AND detail::jsonb ->> 'allowance' = '{id}' AND at_ms > {told_ms}"
            ))
            .await;
    }
    let covered = store
        .number(&format!("{started} AND detail LIKE '%\"allowance\"%'"))
        .await;

    let of_schedules = "FROM countersign_audit WHERE thread_id LIKE '%:keeper:%'";
    let count = async |what: &str| {
        let select = format!("SELECT count({what}) {of_schedules} AND action = 'ran'");
        store.number(&select).await
    };
    let runs = count("DISTINCT turn_id").await;
    let digests = count("CASE WHEN detail::jsonb ->> 'query' = '3' THEN 1 END").await;
    let doubled = count("*").await - runs - 2 * digests;
    let mut threads = 0;
    let mut misreported = 0;
    for platform in platforms {
        let posts = platform.room().messages(&platform.channel(Place::Listed));
        let mut verdicts = HashMap::new();
        for opening in posts.iter().filter(|post| post.text.contains("Due at")) {
            threads += 1;
            let receipts = platform
                .transcript(&opening.id)
                .matches("· Receipt")
                .count();
            let markers = opening.text.matches("marker: allowed-").count();
            let is_whole = markers
                == if opening.text.contains("Digest") {
                    3
                } else {
                    1
                };
            // An alert's verdicts must take turns.
            let holds = opening.text.contains("This now holds");
            let is_repeat = opening.text.contains("Alert:")
                && verdicts.insert(opening.button("Stop"), holds) == Some(holds);
            misreported += i64::from(receipts != 1 || !is_whole || is_repeat);
        }
        let all = Vec::from_iter(platform.room().state().threads.keys().cloned());
        let first_runs = all
            .iter()
            .map(|id| platform.transcript(id).matches("First run:").count());
        threads += first_runs.sum::<usize>() as i64;
    }
    let reports = format!("SELECT count(*) {of_schedules} AND action = 'ran'");
    let alerts = "SELECT (detail::jsonb ->> 'id') FROM countersign_audit
        WHERE action = 'allowed' AND detail LIKE '%threshold%'";
    let is_an_alert = format!("split_part(thread_id, ':', 3) IN ({alerts})");
    let unposted = "NOT EXISTS (SELECT 1 FROM countersign_turns WHERE id = turn_id)";
    misreported += store
        .number(&format!("{reports} AND NOT {is_an_alert} AND {unposted}"))
        .await;
    let told = store
        .number("SELECT count(*) FROM countersign_audit WHERE action = 'reported'")
        .await;
    misreported += (told - threads).abs();
    println!(
        "{covered} runs under a standing approval, {unauthorised} without authority; {} revocations, \
         {too_late} runs after one",
        revocations.len()
    );
    println!(
        "{runs} scheduled runs, {digests} of them digests, {doubled} doubled; {threads} told, {misreported} lost \
         or doubled"
    );
    assert!(digests > 0 && threads > 0 && covered > runs);
    unauthorised + too_late + doubled + misreported
}
