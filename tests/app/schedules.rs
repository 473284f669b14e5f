//! Schedules and alerts, through the real binary. A due time is brought forward in the store.

use jiff::ToSpan;
use serde_json::json;

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::{Call, Fault, Place, Seen, Who};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks, until};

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

async fn start(team: &Team, text: &str) -> String {
    let card = team.card_for(text).await;
    team.click(Who::Bo, &card, "Approve").await;
    team.given_id(&card.thread).await
}

/// Brings one run forward, and waits for its end.
async fn run(team: &Team, id: &str) {
    let ended = async || {
        let entries = team.workspace.audited("ended").await.into_iter();
        entries
            .filter(|entry| entry["thread"].as_str().unwrap().ends_with(id))
            .count()
    };
    let before = ended().await;
    team.make_due(id, 0).await;
    until("the run to end", async || {
        (ended().await > before).then_some(())
    })
    .await;
}

/// The channel's post of this number, counting from 1.
async fn post(team: &Team, number: usize) -> Seen {
    let channel = team.channel(Place::Listed);
    until("a post", async || {
        team.room().messages(&channel).get(number - 1).cloned()
    })
    .await
}

on_both_platforms!(each_run_opens_a_thread_with_its_answer_and_what_has_changed);
async fn each_run_opens_a_thread_with_its_answer_and_what_has_changed(kind: Kind) {
    let mut team = shop(kind, "").await;
    let id = start(&team, &format!("{SELDOM} {BY_TOWN}")).await;
    assert!(team.workspace.audited("run_started").await.is_empty());
    team.room().fail_next(Call::Post, Fault::StoredButError);
    run(&team, &id).await;
    let first = post(&team, 1).await;
    assert_lacks(&team.sees(&first.id, "· Receipt").await.text, &["last run"]);
    assert_has(
        &team.transcript(&first.id),
        &["FROM sales", "Scheduled beforehand by bo"],
    );
    team.file(&first.id, ".png").await;

    team.workspace.sqlite(
        "shop.db",
        "UPDATE sales SET total = 150 WHERE town = 'Aarau'",
    );
    team.restart().await;
    run(&team, &id).await;
    let second = post(&team, 2).await;
    assert_lacks(&second.text, &["late"]);
    let changes = [
        "over all rows shown: up 50 (12.5%), from 400 to 450",
        "revenue for Aarau: up 50 (50.0%), from 100 to 150",
    ];
    assert_has(&team.sees(&second.id, "· Receipt").await.text, &changes);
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

    team.sees(&team.mention(Who::Ada, "schedules").await, "Used 2 times")
        .await;
    team.sees(
        &team.mention(Who::Ada, &format!("revoke {id}")).await,
        "is revoked",
    )
    .await;
    run(&team, &id).await;
    team.finish().await;
    assert_eq!(team.room().messages(&team.channel(Place::Listed)).len(), 2);
    let readers = team.workspace.run(&["audit", "--table", "sales"]).await.out;
    assert_eq!(
        readers.matches(&format!("under {id}")).count(),
        2,
        "{readers}"
    );
    assert_eq!(
        team.workspace.run(&["usage", "--json"]).await.json()["total"]["scheduled_runs"],
        2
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
    let today = jiff::tz::TimeZone::UTC
        .to_datetime(jiff::Timestamp::now())
        .date();
    let day = |back: i64| (today - back.days()).to_string();
    let sql = format!(
        "SELECT count(*) FROM sales WHERE day >= '{}' AND day < '{today}' AND day > '2019-01-01'",
        day(1)
    );
    // Its time of day is due neither now nor while this test runs.
    let weekday = (today - 3.days()).strftime("%a").to_string();
    let card = team
        .card_for(&format!("schedule \"0 12 * * {weekday}\" {sql}"))
        .await;
    assert_has(
        &card.text,
        &[
            &format!(
                "stands for the day before the run. In those runs: {}",
                day(-3)
            ),
            "same in every run: '2019-01-01'",
        ],
    );
    team.click(Who::Bo, &card, "Approve").await;
    let id = team.given_id(&card.thread).await;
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
    assert_eq!(team.workspace.audited("run_started").await.len(), 1);
}

on_both_platforms!(an_alert_speaks_when_its_condition_starts_and_ends_or_a_check_fails);
async fn an_alert_speaks_when_its_condition_starts_and_ends_or_a_check_fails(kind: Kind) {
    let mut team = shop(kind, "").await;
    let id = start(
        &team,
        &format!("{SELDOM} when top > 500 SELECT max(total) AS top FROM sales"),
    )
    .await;
    for total in ["500", "501", "900", "NULL", "900", "1", "2"] {
        team.workspace
            .sqlite("shop.db", &format!("UPDATE sales SET total = {total}"));
        run(&team, &id).await;
    }
    let expected = [
        "This now holds: top is above 500.",
        "failed, so it tells nothing: top had a value that is missing",
        "is being checked again",
        "This no longer holds",
    ];
    for (number, text) in (1..).zip(expected) {
        assert_has(&post(&team, number).await.text, &[text]);
    }
    let raised = post(&team, 1).await;
    assert_eq!(raised.pings, ["ada"]);
    team.sees(&raised.id, "top: 501").await;
    team.sees(&post(&team, 4).await.id, "top: 1").await;
    team.finish().await;
    assert_eq!(team.room().messages(&team.channel(Place::Listed)).len(), 4);
    assert_eq!(team.alter_store("DELETE FROM countersign_results"), 0);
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
    team.sees(&post(&team, 4).await.id, "The answer is 2.")
        .await;
    team.configure("[databases.shop]\nurl = \"shop.db\"\nhidden_columns = [\"sales.total\"]");
    team.restart().await;
    run(&team, &renewed).await;
    assert_has(
        &post(&team, 5).await.text,
        &["is paused, because the guard now refuses"],
    );
    team.finish().await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 4);
}

#[tokio::test]
async fn under_preview_a_scheduled_result_is_held_and_nothing_of_it_is_kept() {
    let mut team = shop(Kind::Discord, "preview = true\napprovers = [\"@bo\"]").await;
    let id = start(&team, &format!("{SELDOM} {BY_TOWN}")).await;
    run(&team, &id).await;
    let thread = post(&team, 1).await.id;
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
        &team.sees(&post(&team, 2).await.id, "· Receipt").await.text,
        &[
            "Aarau: up 0.333 (0.3%)",
            "Chur: new, at 300",
            "Gone, or now without a figure: 1 row",
        ],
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
