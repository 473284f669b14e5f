//! What a schedule's card says of its dates, and where those come from.

use serde_json::json;

use super::{SELDOM, day, shop};
use crate::support::model;
use crate::support::room::Who;
use crate::support::team::Kind;
use crate::support::{assert_has, assert_lacks};

const COUNT: &str = "SELECT count(*) AS n FROM sales WHERE";

/// The next leap days are a Tuesday, a Sunday and a Friday.
#[tokio::test]
async fn each_period_is_given_once_in_words_with_its_next_values() {
    let mut team = shop(Kind::Slack, "").await;
    let range =
        |from: &str, until: &str| format!("day >= '{{{{{from}}}}}' AND day < '{{{{{until}}}}}'");
    let cases = [
        (
            range("now-1w/w", "now/w"),
            "last week. In those runs: 2028-02-21 to 2028-02-27; 2032-02-16 to 2032-02-22",
        ),
        (
            range("now-1d", "now"),
            "yesterday. In those runs: 2028-02-28; 2032-02-28; 2036-02-28",
        ),
        (
            range("now/y", "now/d"),
            "this year, up to and with yesterday. In those runs: 2028-01-01 to 2028-02-28",
        ),
        (
            range("now-7d/d", "now/d"),
            "the last 7 whole days. In those runs: 2028-02-22 to 2028-02-28",
        ),
        (
            range("now-1h/h", "now/h"),
            "the last whole hour. In those runs: 2028-02-28 23:00 until 2028-02-29 00:00",
        ),
        (
            "day >= '{{now-3M/y+3M}}'".to_owned(),
            "In those runs: from 2027-04-01; from 2031-04-01",
        ),
        (
            "'{{now/M}}' > day".to_owned(),
            "before the start of this month. In those runs: before 2028-02-01",
        ),
        (
            "substr(day, 1, 7) = '{{now-1M:%Y-%m}}'".to_owned(),
            "last month. In those runs: 2028-01; 2032-01",
        ),
        (
            "total >= {{now-1Q/Q:%s}} AND total < {{now/Q:%s}}".to_owned(),
            "last quarter. In those runs: 2027-10-01 to 2027-12-31",
        ),
    ];
    for (condition, words) in cases {
        let twice = format!("{COUNT} {condition} UNION ALL {COUNT} {condition}");
        let card = team.card_for(&format!("{SELDOM} {twice}")).await.text;
        assert_has(&card, &[words, "{{now"]);
        assert_eq!(card.matches("Period:").count(), 1, "{card}");
    }

    let fixed =
        format!("{SELDOM} {COUNT} day >= '2026-12-28' AND total IN (20261228, 1798416000, 7)");
    let said = [
        "Dates: none moves",
        "same in every run: '2026-12-28', 20261228, 1798416000\n",
    ];
    assert_has(&team.card_for(&fixed).await.text, &said);
    for (condition, cause) in [
        (range("now-1h", "now"), "write {{now/m}}"),
        (range("now/w", "now-1w/w"), "ends before it starts"),
    ] {
        let thread = team
            .mention(Who::Ada, &format!("{SELDOM} {COUNT} {condition}"))
            .await;
        team.sees(&thread, cause).await;
    }
    team.finish().await;
}

#[tokio::test]
async fn times_are_the_askers_and_dates_are_the_databases() {
    let keys = "timezone = \"America/Los_Angeles\"\nweek_starts = \"Sunday\"";
    let mut team = shop(Kind::Slack, keys).await;
    let sql = format!("{COUNT} day = '{{{{now-1d/d}}}}' OR day >= '{{{{now/w}}}}'");
    let thread = team
        .mention(Who::Cy, &format!("schedule \"0 9 29 2 *\" {sql}"))
        .await;
    let said = [
        "(Australia/Sydney)",
        "Next: Tue 2028-02-29 09:00",
        // It is still the 28th in Los Angeles.
        "yesterday. In those runs: 2028-02-27",
        "from the start of this week. In those runs: from 2028-02-27",
        "Dates are counted in: America/Los_Angeles",
    ];
    assert_has(&team.card(&thread).await.text, &said);
    team.finish().await;
}

#[tokio::test]
async fn the_model_rewrites_the_dates_of_a_query_that_is_to_be_repeated() {
    let mut team = shop(Kind::Discord, "").await;
    let for_today = format!("{COUNT} day = '{}'", day(1));
    let moving = model::object(json!({
        "sql": format!("{COUNT} day = '{{{{now-1d/d}}}}'"),
        "title": "Daily sales",
    }));
    team.workspace
        .model
        .drafts_in_turn([model::sql(&for_today), moving]);
    let answer = team
        .approve(&team.card_for("How many sales yesterday?").await)
        .await;
    let form = team.open_form(Who::Ada, &answer, "Schedule").await;
    team.submit(Who::Ada, &form, "every day at 8").await;
    let card = team.card(&answer.thread).await;
    assert_has(
        &card.text,
        &["Period: yesterday", "'{{now-1d/d}}'", "At 08:00"],
    );
    let prompt = team.workspace.model.asked().pop().unwrap().all();
    let written_on = format!("written on {}", day(0).strftime("%A, %F"));
    assert_has(
        &prompt,
        &["never leave the asked period as a literal", &written_on],
    );
    let form = team.open_form(Who::Ada, &card, "Edit").await;
    assert_has(&form.text, &["'{{now-1d/d}}'"]);

    let once = team.card_for("And once more?").await.text;
    assert_has(&once, &[&format!("day = '{}'", day(1))]);
    assert_lacks(&once, &["{{"]);
    let own = team
        .card_for(&format!("{COUNT} town = '{{{{now}}}}'"))
        .await
        .text;
    assert_has(&own, &["town = '{{now}}'", "filled in only in a schedule"]);
    team.finish().await;
}

#[tokio::test]
async fn a_period_is_stated_only_where_it_is_known() {
    let mut team = shop(Kind::Slack, "").await;
    let events = "CREATE TABLE events (at TIMESTAMP, day DATE)";
    team.workspace.sqlite("shop.db", events);
    let schedule =
        |condition: &str| format!("{SELDOM} SELECT count(*) FROM events WHERE {condition}");
    for condition in [
        "NOT (day >= '{{now/w}}')",
        "day NOT BETWEEN '{{now-1w/w}}' AND '{{now/w}}'",
        "date(day, '+30 days') >= '{{now-1d/d}}' AND date(day, '+30 days') < '{{now/d}}'",
        "day >= date('{{now/w}}', '-7 days') AND day < '{{now/w}}'",
        "date(day, 'start of month') = '{{now-1M/M}}'",
    ] {
        let card = team.card_for(&schedule(condition)).await;
        assert_lacks(&card.text, &["runs: from", "runs: before", " to 20"]);
        team.click(Who::Bo, &card, "Approve").await;
        assert_lacks(
            &team.sees(&card.thread, "First run").await.text,
            &["Period"],
        );
    }
    for condition in [
        "at BETWEEN '{{now-1w/w}}' AND '{{now/w-1d}}'",
        "at > '{{now-1d/d}}' AND at < '{{now/d}}'",
        "at = '{{now-1d/d}}'",
    ] {
        let thread = team.mention(Who::Ada, &schedule(condition)).await;
        team.sees(&thread, "stands for midnight").await;
        team.card_for(&schedule(
            &condition.replace("at ", "date(at) ").replace(" > ", " >= "),
        ))
        .await;
    }
    team.finish().await;
}
