//! The fault run's follow-up grants. Each is revoked, used up or let expire while its queries come in.

use std::sync::Mutex;

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::say;
use crate::support::grants::{BUTTON, id_of};
use crate::support::room::{Ack, Seen, Who};
use crate::support::servers::Scratch;
use crate::support::team::Platform;
use crate::support::until;

const QUERIES: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Revoked,
    UsedUp,
    Expired,
}

/// Each grant's id, the number of its turn, and the time from which no run may start under it.
#[derive(Default)]
pub struct Grants(Mutex<Vec<(String, u64, i64)>>);

/// Gives `None` if the turn failed before its card.
async fn give(platform: &Platform, sql: &str) -> Option<Seen> {
    let thread = say(platform, None, sql).await;
    let is_it = |seen: &Seen| seen.button(BUTTON).is_some() || seen.text.contains("not finish");
    let card = platform.wait(&thread, "a card", is_it).await;
    let button = card.button(BUTTON)?;
    let is_given = |seen: &Seen| seen.text.contains("Follow-ups allowed");
    let is_decided = || {
        !platform
            .room()
            .messages(&thread)
            .iter()
            .any(|own| own.button(BUTTON).is_some())
    };
    // A person presses again if the form does not open, or does not go through.
    until("the grant to be given", async || {
        if !is_decided() && platform.press(Who::Bo, &card, button).await == Ack::Plain {
            let form = {
                let mut state = platform.room().state();
                let place = state.forms.iter().position(|form| form.thread == thread)?;
                state.forms.remove(place)
            };
            platform
                .submit(Who::Bo, &form, &platform.with_flipped(&form, &[]))
                .await;
        }
        platform.room().messages(&thread).into_iter().find(is_given)
    })
    .await
    .into()
}

pub async fn give_and_end(
    platform: &Platform,
    number: u64,
    end: End,
    store: &Scratch,
    grants: &Grants,
) {
    let sql =
        |marker: &str| format!("SELECT '{marker}-{number}' AS marker, count(*) FROM counters");
    let first = format!("{} WHERE id = 0", sql("clicked"));
    let Some(given) = give(platform, &first).await else {
        return;
    };
    let (id, thread) = (id_of(&given), &given.thread);
    let follow_up = sql("granted");
    let ask = |times| {
        futures_util::future::join_all((0..times).map(|_| say(platform, Some(thread), &follow_up)))
    };
    let now_ms = || jiff::Timestamp::now().as_millisecond();
    let ending = async {
        match end {
            End::UsedUp => drop(ask(QUERIES).await),
            End::Revoked => {
                say(platform, Some(thread), "revoke").await;
                platform.sees(thread, "ended the follow-up grant").await;
            }
            End::Expired => {
                let expire = format!(
                    "UPDATE countersign_grants SET ends_ms = {} WHERE id = '{id}'",
                    now_ms()
                );
                let update = async || {
                    let mut connection = PgConnection::connect(&store.url).await.ok()?;
                    sqlx::query(AssertSqlSafe(expire.clone()))
                        .execute(&mut connection)
                        .await
                        .ok()
                };
                until("the store, which may have crashed", update).await;
            }
        }
        if end == End::UsedUp {
            i64::MAX
        } else {
            now_ms()
        }
    };
    ask(2).await;
    let (_, over_ms) = tokio::join!(ask(3), ending);
    ask(1).await;
    grants.0.lock().unwrap().push((id, number, over_ms));
}

/// Prints what happened, and returns how many promises were broken. `ran` is the warehouse's log.
pub async fn judge(store: &Scratch, ran: &[&str], grants: Grants) -> usize {
    let grants = grants.0.into_inner().unwrap();
    let (mut runs, mut unauthorised, mut too_late, mut too_many, mut used_up) = (0, 0, 0, 0, 0);
    for (id, number, over_ms) in &grants {
        let started = format!(
            "SELECT count(*) FROM countersign_audit
             WHERE action = 'run_started' AND detail::jsonb ->> 'grant' = '{id}'"
        );
        let audited = store.number(&started).await as usize;
        let marker = format!("granted-{number}");
        let logged = ran.iter().filter(|own| **own == marker).count();
        runs += logged;
        unauthorised += logged.saturating_sub(audited);
        too_many += audited.saturating_sub(QUERIES);
        used_up += usize::from(audited == QUERIES);
        too_late += store
            .number(&format!("{started} AND at_ms > {over_ms}"))
            .await as usize;
    }
    println!(
        "{} grants, {used_up} used up; {runs} runs under one, {unauthorised} without authority, \
         {too_late} after its end, {too_many} past its count",
        grants.len()
    );
    assert!(runs > 0 && used_up > 0);
    unauthorised + too_late + too_many
}
