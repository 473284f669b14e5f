//! When an alert speaks, and which conditions get no card.

use super::{BY_TOWN, SELDOM, count_posts, day, post, run, shop, start};
use crate::on_both_platforms;
use crate::support::model;
use crate::support::room::{Call, Fault, Who};
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks, until};

async fn run_after(team: &Team, id: &str, change: &str) {
    team.workspace.sqlite("shop.db", change);
    run(team, id).await;
}

on_both_platforms!(an_alert_speaks_when_its_condition_starts_and_ends_or_a_check_fails);
async fn an_alert_speaks_when_its_condition_starts_and_ends_or_a_check_fails(kind: Kind) {
    let mut team = shop(kind, "").await;
    let alert = format!("{SELDOM} when top > 500 SELECT max(total) AS top FROM sales");
    let id = start(&team, &alert).await;
    for total in [
        "NULL", "NULL", "NULL", "500", "501", "900", "'many'", "900", "1", "2",
    ] {
        run_after(&team, &id, &format!("UPDATE sales SET total = {total}")).await;
    }
    let expected = [
        "This now holds: top is above 500.\ntop: 501",
        "failed, so it tells nothing: top has a value that I cannot read as a number",
        "is being checked again",
        "This no longer holds: top is above 500.\ntop: 1",
    ];
    for (number, text) in (1..).zip(expected) {
        assert_has(&post(&team, number).await.text, &[text]);
    }
    assert_eq!(post(&team, 1).await.pings, ["ada"]);
    team.sees(&post(&team, 4).await.id, "· Receipt").await;
    team.finish().await;
    assert_eq!(count_posts(&team), 4);
    assert_eq!(team.alter_store("DELETE FROM countersign_results"), 0);
}

#[tokio::test]
async fn one_row_that_is_stuck_does_not_hide_the_next() {
    let mut team = shop(Kind::Slack, "").await;
    let sql = "SELECT town, sum(total) AS \"in stock\" FROM sales GROUP BY 1";
    let id = start(&team, &format!("{SELDOM} when \"in stock\" <= 0 {sql}")).await;
    run_after(
        &team,
        &id,
        "UPDATE sales SET total = 0 WHERE town = 'Aarau'",
    )
    .await;
    run(&team, &id).await;
    run_after(&team, &id, "UPDATE sales SET total = 0").await;
    let second = post(&team, 2).await.text;
    assert_has(
        &second,
        &["for 1 row more, beside the 1 already told", "town: Bern"],
    );
    assert_lacks(&second, &["Aarau"]);
    for _ in 0..4 {
        run_after(&team, &id, "DELETE FROM sales").await;
    }
    assert_has(
        &post(&team, 3).await.text,
        &["no longer holds", "There is no data"],
    );
    team.finish().await;
    assert_eq!(count_posts(&team), 3);
}

#[tokio::test]
async fn mondays_event_does_not_hide_tuesdays() {
    let mut team = shop(Kind::Slack, "").await;
    // Its time of day is twelve hours from now, so each day back has one due time.
    let hour = (jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
    let sql = "SELECT sum(total) AS refunds FROM sales WHERE day = '{{now/d}}'";
    let fill =
        (0..3).map(|back| format!("INSERT INTO sales VALUES ('Bern', 1200, '{}');", day(back)));
    team.workspace.sqlite("shop.db", &String::from_iter(fill));
    let id = start(
        &team,
        &format!("schedule \"0 {hour} * * *\" when refunds > 1000 {sql}"),
    )
    .await;
    run(&team, &id).await;
    post(&team, 1).await;
    run(&team, &id).await;
    let a_day_back = "UPDATE countersign_allowances SET snapshot = json_set(snapshot,
        '$.told.period.start_ms', (snapshot ->> '$.told.period.start_ms') - 86400000,
        '$.told.period.end_ms', (snapshot ->> '$.told.period.end_ms') - 86400000)";
    team.alter_store(a_day_back);
    run(&team, &id).await;
    assert_has(
        &post(&team, 2).await.text,
        &["This now holds", "refunds: 1,200"],
    );
    team.finish().await;
    assert_eq!(count_posts(&team), 2);
}

on_both_platforms!(a_post_that_the_platform_refuses_is_made_up_for);
async fn a_post_that_the_platform_refuses_is_made_up_for(kind: Kind) {
    let mut team = shop(kind, "").await;
    let id = start(
        &team,
        &format!("{SELDOM} when > 500 SELECT max(total) FROM sales"),
    )
    .await;
    let lose = async |change: &str, posts_before: usize| {
        until("all to be posted", async || {
            (team.alter_store("UPDATE countersign_outbox SET seq = seq") == 0).then_some(())
        })
        .await;
        team.room().fail_next(Call::Post, Fault::Refuse);
        run_after(&team, &id, change).await;
        assert_lacks(&post(&team, posts_before + 1).await.text, &["holds"]);
    };
    lose("UPDATE sales SET total = 900", 0).await;
    run(&team, &id).await;
    let again = post(&team, 2).await;
    assert_has(
        &again.text,
        &["This now holds", "could not be delivered", "900"],
    );
    run_after(&team, &id, "UPDATE sales SET total = 1").await;
    team.sees(&post(&team, 3).await.id, "· Receipt").await;

    lose("UPDATE sales SET total = 900", 3).await;
    run_after(&team, &id, "UPDATE sales SET total = 1").await;
    let afterwards = post(&team, 5).await.text;
    assert_has(
        &afterwards,
        &["does not hold at present", "The condition held then."],
    );
    run(&team, &id).await;
    team.finish().await;
    assert_eq!(count_posts(&team), 5);
}

#[tokio::test]
async fn a_change_since_the_last_run_is_told_each_time() {
    let mut team = shop(Kind::Slack, "").await;
    let id = start(
        &team,
        &format!("{SELDOM} when revenue decreases by 10% {BY_TOWN}"),
    )
    .await;
    for total in [280, 250, 250, 200] {
        run_after(
            &team,
            &id,
            &format!("UPDATE sales SET total = {total} WHERE town = 'Bern'"),
        )
        .await;
    }
    assert_has(
        &post(&team, 1).await.text,
        &["Bern", "250, down 30 (10.7%) from 280"],
    );
    assert_has(
        &post(&team, 2).await.text,
        &["200, down 50 (20.0%) from 250"],
    );
    team.finish().await;
    assert_eq!(count_posts(&team), 2);
}

#[tokio::test]
async fn a_condition_that_could_never_work_gets_no_card() {
    let mut team = shop(Kind::Slack, "").await;
    let count = "SELECT count(*) AS n FROM sales";
    let cases = [
        (format!("when no rows {count}"), "always returns a row"),
        (
            format!("when any rows SELECT n FROM ({count})"),
            "always returns a row",
        ),
        (format!("when late > 5 {count}"), "has no column late"),
        (
            format!("when n > 1 000 {count}"),
            "where that condition ends",
        ),
        (
            format!("when n > 5 and n < 9 {count}"),
            "where that condition ends",
        ),
        (
            format!("when n > 1,000 {count}"),
            "cannot read that condition",
        ),
        (
            format!("when late orders > 5 {count}"),
            "cannot read that condition",
        ),
        (
            format!("when n > 5 {count}; {count}"),
            "An alert has one query",
        ),
    ];
    for (words, cause) in cases {
        let thread = team.mention(Who::Ada, &format!("{SELDOM} {words}")).await;
        team.sees(&thread, cause).await;
    }
    team.card_for(&format!(
        "{SELDOM} when no rows {count} HAVING count(*) > 0"
    ))
    .await;
    assert_eq!(team.workspace.model.calls(), 0);

    let drafts = [
        model::sql("SELECT count(*) AS sold FROM sales"),
        model::sql(count),
    ];
    team.workspace.model.drafts_in_turn(drafts);
    team.card_for(&format!("{SELDOM} when n > 5: how many sales are there?"))
        .await;
    assert_has(
        &team.workspace.model.heard(),
        &["alert for when n is above 5", "has no column n"],
    );
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn money_and_long_decimals_are_numbers_on_postgres() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    let database = Scratch::new(Engine::Postgres, &team.workspace).await;
    let script = "CREATE TABLE paid (cash money, exact numeric);
        INSERT INTO paid VALUES (1234.56, 5 + 1e-60)";
    database.execute(script).await;
    team.configure(&format!("[databases.shop]\nurl = \"{}\"", database.url));
    team.serve().await;
    for alert in [
        "when > 1234.5 SELECT sum(cash) FROM paid",
        "when exact > 5 SELECT exact FROM paid",
        "when count > 0 SELECT count(*) FROM paid",
    ] {
        let card = team.card_for(&format!("{SELDOM} {alert}")).await;
        team.click(Who::Bo, &card, "Approve").await;
        assert_has(
            &team.sees(&card.thread, "First run").await.text,
            &["This already holds"],
        );
    }
    team.finish().await;
}

#[tokio::test]
async fn a_silent_check_is_one_entry_that_every_report_counts() {
    let mut team = shop(Kind::Slack, "").await;
    let alert = format!("{SELDOM} when top > 500 SELECT max(total) AS top FROM sales");
    let id = start(&team, &alert).await;
    let since = jiff::Timestamp::now().to_string();
    for change in ["UPDATE sales SET total = 1", "UPDATE sales SET total = 2"] {
        run_after(&team, &id, change).await;
    }
    run_after(&team, &id, "UPDATE sales SET total = 501").await;
    run_after(&team, &id, "DROP TABLE sales").await;
    team.finish().await;

    let workspace = &team.workspace;
    let entries = workspace.run(&["audit", "export"]).await.lines();
    let runs = entries
        .iter()
        .filter(|own| own["detail"]["due_ms"].is_number());
    let actions_of = |run: &serde_json::Value| {
        let is_of_run = |own: &&serde_json::Value| {
            own["turn"] == run["turn"]
                && own["thread"] == run["thread"]
                && own["action"] != "delivered"
        };
        let actions = entries.iter().filter(is_of_run);
        Vec::from_iter(actions.map(|own| own["action"].as_str().unwrap())).join(" ")
    };
    assert_eq!(
        Vec::from_iter(runs.map(actions_of))[1..],
        [
            "run_started",
            "run_started",
            "run_started ran ended",
            "asked ended"
        ]
    );
    let listing = [
        "audit",
        "--outcome",
        "checked",
        "--table",
        "sales",
        "--person",
        "ada",
    ];
    let listing = workspace.run(&listing).await.out;
    assert_eq!(
        listing.matches(&format!("under {id}")).count(),
        2,
        "{listing}"
    );
    let usage = workspace
        .run(&["usage", "--json", "--since", &since])
        .await
        .json();
    assert_eq!(usage["total"]["scheduled_runs"], 4);
}

#[tokio::test]
async fn a_check_that_is_under_way_is_not_listed_as_checked() {
    let mut team = shop(Kind::Slack, "").await;
    let sql = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n \
        WHERE i < (SELECT max(total) FROM sales)) SELECT min(i) AS least FROM n";
    let id = start(&team, &format!("{SELDOM} when least > 5 {sql}")).await;
    team.workspace
        .sqlite("shop.db", "UPDATE sales SET total = 1e15");
    team.make_due(&id, 0).await;
    let listed = async |outcome| {
        let listing = team.workspace.run(&["audit", "--outcome", outcome]).await;
        listing.out.contains(&id)
    };
    until("the check", async || listed("running").await.then_some(())).await;
    assert!(!listed("checked").await);
    team.kill().await;
}
