//! How a schedule is asked for, runs, fails and is renewed.

use serde_json::json;

use super::{BY_TOWN, SELDOM, count_posts, day, post, run, shop, start};
use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::{Call, Fault, Place, Who};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks, until};

on_both_platforms!(each_run_posts_its_result_and_opens_a_thread_with_its_record);
async fn each_run_posts_its_result_and_opens_a_thread_with_its_record(kind: Kind) {
    let mut team = shop(kind, "").await;
    let id = start(&team, &format!("{SELDOM} {BY_TOWN}")).await;
    assert_eq!(count_posts(&team), 0);
    team.room().fail_next(Call::Post, Fault::StoredButError);
    run(&team, &id).await;
    let first = post(&team, 1).await;
    assert_has(&first.text, &["Aarau", "Nothing has changed."]);
    assert_lacks(&first.text, &["FROM sales", "Receipt"]);
    let record = team.sees(&first.id, "· Receipt").await;
    assert_has(
        &record.text,
        &["FROM sales", "Approved by bo, for schedule"],
    );
    team.file(&team.channel(Place::Listed), ".png").await;
    team.file(&first.id, ".csv").await;

    team.workspace.sqlite(
        "shop.db",
        "UPDATE sales SET total = 150 WHERE town = 'Aarau'",
    );
    team.restart().await;
    run(&team, &id).await;
    let second = post(&team, 2).await;
    assert_lacks(&second.text, &["late"]);
    let changes = [
        "150  +50 (50.0%)",
        "over all its rows: 450, up 50 (12.5%) from 400",
    ];
    assert_has(&second.text, &changes);
    team.sees(&second.id, "· Receipt").await;
    assert_eq!(team.workspace.model.calls(), 0);
    assert_eq!(
        team.alter_store(
            "UPDATE countersign_allowances SET uses = uses WHERE snapshot LIKE '%150%' \
             AND snapshot NOT LIKE '%Aarau%'"
        ),
        1
    );

    team.workspace
        .model
        .drafts(|_| model::sql("SELECT max(total) FROM sales"));
    team.follow_up(Who::Cy, &second.id, "And the largest?")
        .await;
    team.approve(&team.card(&second.id).await).await;
    assert_has(
        &team.workspace.model.asked()[0].all(),
        &["sum(total) AS revenue"],
    );
    // A schedule is no permission to run its SQL at other times.
    team.card_for(BY_TOWN).await;

    team.sees(&team.mention(Who::Ada, "schedules").await, "Used 3 times")
        .await;
    team.sees(
        &team.mention(Who::Ada, &format!("revoke {id}")).await,
        "is revoked",
    )
    .await;
    run(&team, &id).await;
    team.finish().await;
    assert_eq!(count_posts(&team), 2);
    let readers = team.workspace.run(&["audit", "--table", "sales"]).await.out;
    assert_eq!(
        readers.matches(&format!("under {id}")).count(),
        3,
        "{readers}"
    );
    assert_eq!(
        team.workspace.run(&["usage", "--json"]).await.json()["total"]["scheduled_runs"],
        3
    );
}

on_both_platforms!(words_a_button_and_the_model_each_bring_one_card);
async fn words_a_button_and_the_model_each_bring_one_card(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let answer = team.approve(&team.card_for("How many users?").await).await;
    let form = team.open_form(Who::Ada, &answer, "Schedule").await;
    assert_has(
        &team.submit_in_vain(Who::Ada, &form, "now and then").await,
        &["cannot read that"],
    );
    team.submit(Who::Ada, &form, "every weekday at 8:30 Europe/Berlin")
        .await;
    let card = team.card(&answer.thread).await;
    assert_has(
        &card.text,
        &[
            "this schedule: How many users?",
            "08:30",
            "(Europe/Berlin)",
            "FROM users",
        ],
    );
    assert_eq!(
        card.text
            .lines()
            .find(|line| line.starts_with("Next"))
            .unwrap()
            .matches("08:30")
            .count(),
        3
    );
    team.click(Who::Ada, &card, "Reject").await;

    team.follow_up(Who::Ada, &answer.thread, "Send this every Monday at 9")
        .await;
    let card = team.next_card(&card).await;
    assert_has(&card.text, &["How many users?", "Next: Mon ", "(UTC)"]);
    let form = team.open_form(Who::Ada, &card, "Edit").await;
    team.submit(Who::Ada, &form, "SELECT count(*) FROM products")
        .await;
    assert_has(
        &team.sees(&card.thread, "Revision 2").await.text,
        &["Next: Mon "],
    );
    assert_eq!(team.workspace.model.calls(), 2);

    let reply = |schedule: &str| {
        model::object(json!({ "sql": COUNT_USERS, "schedule": schedule, "alert": "users > 200" }))
    };
    team.workspace
        .model
        .drafts_in_turn([reply("* * * * * *"), reply("0 * * * *")]);
    let card = team.card_for("Tell me when users pass 200").await;
    assert_has(
        &card.text,
        &["asks for this alert", "Condition: users is above 200"],
    );
    for (text, cause) in [
        ("schedule \"* * * * * *\" SELECT 1", "at most once a minute"),
        (
            "schedule \"0 9 * * 1 Mars/Olympus\" SELECT 1",
            "no time zone Mars/Olympus",
        ),
        ("send this every day", "no query to repeat"),
    ] {
        team.sees(&team.mention(Who::Ada, text).await, cause).await;
    }
    team.finish().await;
}

#[tokio::test]
async fn after_downtime_only_the_latest_run_happens_with_its_own_dates() {
    let mut team = shop(Kind::Slack, "[limits]\nschedules_per_channel = 1").await;
    let sql = "SELECT count(*) FROM sales WHERE day >= '{{now-1d/d}}' AND day < '{{now/d}}' \
        AND day > '2019-01-01'";
    // Its time of day is due neither now nor while this test runs.
    let weekday = day(3).strftime("%a").to_string();
    let card = team
        .card_for(&format!("schedule \"0 12 * * {weekday}\" {sql}"))
        .await;
    assert_has(
        &card.text,
        &[
            &format!("Period: yesterday. In those runs: {}", day(-3)),
            "same in every run: '2019-01-01'",
        ],
    );
    team.click(Who::Bo, &card, "Approve").await;
    let id = team.given_id(&card.thread).await;
    team.sees(&card.thread, &format!("day >= '{}'", day(1)))
        .await;
    team.sees(
        &team.mention(Who::Ada, &format!("{SELDOM} SELECT 1")).await,
        "limit of 1 schedule",
    )
    .await;

    team.make_due(&id, 30 * 24 * 3600 * 1000).await;
    let opening = post(&team, 1).await;
    assert_has(
        &opening.text,
        &["12:00. This run is late, and those that were missed"],
    );
    team.sees(&opening.id, "· Receipt").await;
    assert_has(
        &team.transcript(&opening.id),
        &[&format!("day >= '{}'\n  AND day < '{}'", day(4), day(3))],
    );
    team.finish().await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 2);
}

#[tokio::test]
async fn repeated_failure_or_a_refusal_pauses_it_until_it_is_renewed() {
    let mut team = shop(Kind::Slack, "").await;
    let id = start(&team, &format!("{SELDOM} SELECT sum(total) FROM sales")).await;
    team.workspace
        .sqlite("shop.db", "UPDATE sales SET total = 9223372036854775807");
    for _ in 0..3 {
        run(&team, &id).await;
    }
    let paused = post(&team, 3).await;
    assert_has(
        &paused.text,
        &["is paused, because 3 runs in a row have failed", "overflow"],
    );
    assert_eq!(paused.pings, ["ada"]);
    team.workspace
        .sqlite("shop.db", "UPDATE sales SET total = 1");
    team.make_due(&id, 0).await;
    team.sees(&team.mention(Who::Ada, "schedules").await, "It is paused")
        .await;

    let renewed = start(&team, &format!("renew {id}")).await;
    run(&team, &renewed).await;
    assert_has(&post(&team, 4).await.text, &["sum(total): 2, down 398"]);
    team.configure("[databases.shop]\nurl = \"shop.db\"\nhidden_columns = [\"sales.total\"]");
    team.restart().await;
    run(&team, &renewed).await;
    assert_has(
        &post(&team, 5).await.text,
        &["is paused, because the guard now refuses"],
    );
    team.finish().await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 6);
}

#[tokio::test]
async fn under_preview_a_scheduled_result_is_held_and_nothing_of_it_is_kept() {
    let mut team = shop(Kind::Discord, "preview = true\napprovers = [\"@bo\"]").await;
    let id = start(&team, &format!("{SELDOM} {BY_TOWN}")).await;
    team.forget_pings();
    run(&team, &id).await;
    let opening = post(&team, 1).await;
    assert_lacks(&opening.text, &["Aarau", "300"]);
    assert_eq!(
        team.room().messages(&opening.thread).len(),
        1,
        "it has no chart"
    );
    let thread = opening.id;
    let held = team.with_button(&thread, "Share").await;
    assert_eq!(held.pings, ["bo"]);
    assert_lacks(&team.transcript(&thread), &["Aarau"]);
    team.click(Who::Bo, &held, "Share").await;
    team.sees(&thread, "Aarau").await;
    assert_eq!(
        team.alter_store("UPDATE countersign_allowances SET uses = uses WHERE snapshot IS NULL"),
        1
    );
    team.finish().await;
}

#[tokio::test]
async fn a_renewal_goes_on_from_its_predecessor_and_only_one_card_can_give_it() {
    let mut team = shop(Kind::Slack, "second_person = true").await;
    let alert = format!("{SELDOM} if top > 200 SELECT max(total) AS top FROM sales");
    let id = start(&team, &alert).await;
    run(&team, &id).await;
    let renewal = async |id: &str| {
        team.card(&team.mention(Who::Cy, &format!("renew {id}")).await)
            .await
    };
    let [first, second] = [renewal(&id).await, renewal(&id).await];
    assert_eq!(first.button("Edit"), None);
    team.click(Who::Ada, &first, "Approve").await;
    team.is_told(Who::Ada, &first.thread, "second person").await;
    team.click(Who::Bo, &first, "Approve").await;
    let renewed = team.given_id(&first.thread).await;
    team.click(Who::Bo, &second, "Approve").await;
    team.is_told(Who::Bo, &second.thread, "revoked or renewed since")
        .await;

    team.sees(&first.thread, "This already holds").await;
    team.workspace
        .sqlite("shop.db", "UPDATE sales SET total = 1");
    run(&team, &renewed).await;
    let ended = post(&team, 2).await;
    assert_has(&ended.text, &["This no longer holds"]);
    assert_eq!(ended.pings, ["ada"]);

    let late = renewal(&renewed).await;
    let thread = team.mention(Who::Ada, &format!("revoke {renewed}")).await;
    team.sees(&thread, "is revoked").await;
    team.click(Who::Bo, &late, "Approve").await;
    team.is_told(Who::Bo, &late.thread, "revoked or renewed since")
        .await;
    team.finish().await;
    assert_eq!(team.alter_store("DELETE FROM countersign_allowances"), 0);
}

#[tokio::test]
async fn a_comparison_outlives_a_renewal_and_tells_of_rows_that_come_and_go() {
    let mut team = shop(Kind::Slack, "").await;
    let means = "SELECT town, avg(total) AS mean FROM sales GROUP BY 1";
    let id = start(&team, &format!("{SELDOM} {means}")).await;
    run(&team, &id).await;
    let renewed = start(&team, &format!("renew {id}")).await;
    team.workspace.sqlite(
        "shop.db",
        "UPDATE sales SET town = 'Chur' WHERE town = 'Bern';
         INSERT INTO sales (town, total) VALUES ('Aarau', 100), ('Aarau', 101)",
    );
    run(&team, &renewed).await;
    assert_has(
        &post(&team, 2).await.text,
        &["+0.333 (0.3%)", "new", "New: 1 row", "Gone: 1 row"],
    );
    team.finish().await;
}

#[tokio::test]
async fn the_limit_on_schedules_holds_for_cards_that_were_already_waiting() {
    let mut team = shop(Kind::Slack, "[limits]\nschedules_per_channel = 1").await;
    let waiting = team.card_for(&format!("{SELDOM} {BY_TOWN}")).await;
    let id = start(&team, &format!("{SELDOM} {BY_TOWN}")).await;
    team.click(Who::Bo, &waiting, "Approve").await;
    team.is_told(Who::Bo, &waiting.thread, "the limit of 1 schedule")
        .await;
    start(&team, &format!("renew {id}")).await;
    let thread = team
        .mention(Who::Ada, &format!("{SELDOM} when n > 1,000 {BY_TOWN}"))
        .await;
    team.sees(&thread, "cannot read that condition").await;
    team.finish().await;
}

#[tokio::test]
async fn under_preview_the_list_does_not_say_whether_an_alert_holds() {
    let mut team = shop(Kind::Slack, "preview = true").await;
    let id = start(&team, &format!("{SELDOM} when revenue > 1 {BY_TOWN}")).await;
    run(&team, &id).await;
    let list = team
        .sees(&team.mention(Who::Ada, "schedules").await, &id)
        .await;
    assert_lacks(&list.text, &["It holds", "does not hold"]);
    team.finish().await;
}

#[tokio::test]
async fn a_clock_that_was_a_day_ahead_silences_nothing() {
    const DAY_MS: i64 = 86_400_000;
    let mut team = shop(Kind::Slack, "").await;
    let id = start(&team, &format!("schedule \"0 * * * *\" {BY_TOWN}")).await;
    let next_run_ms = |team: &Team| {
        let store = rusqlite::Connection::open(team.workspace.path("countersign.db")).unwrap();
        let select = "SELECT due_ms FROM countersign_turns WHERE status = 'resting'";
        store.query_row(select, [], |row| row.get::<_, i64>(0)).ok()
    };
    let now_ms = jiff::Timestamp::now().as_millisecond();
    let rests = async || next_run_ms(&team).filter(|at_ms| at_ms % 3_600_000 == 0);
    let planned_ms = until("the schedule to rest", rests).await;
    team.kill().await;
    let ahead_ms = planned_ms + DAY_MS;
    team.alter_store(&format!(
        "UPDATE countersign_turns SET due_ms = {ahead_ms}, body = json_set(body,
             '$.schedule.state.resting.until_ms', {ahead_ms}, '$.schedule.next_run_ms', {ahead_ms},
             '$.schedule.last_start_ms', {now_ms} + {DAY_MS})
         WHERE status = 'resting'"
    ));
    team.alter_store(&format!(
        "UPDATE countersign_allowances SET used_ms = used_ms + {DAY_MS}"
    ));
    team.serve().await;
    let is_today = |at_ms: &i64| (planned_ms..=planned_ms + 3_600_000).contains(at_ms);
    until("today's run", async || next_run_ms(&team).filter(is_today)).await;
    run(&team, &id).await;
    assert_has(&post(&team, 1).await.text, &["Aarau"]);
    team.finish().await;
}
