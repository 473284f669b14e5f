//! Schedules of several queries, stalled loads, Stop, and edits.

use serde_json::json;

use super::{BY_TOWN, SELDOM, count_posts, day, post, run, shop, start};
use crate::on_both_platforms;
use crate::support::model;
use crate::support::room::{Place, Who};
use crate::support::team::Kind;
use crate::support::{assert_has, assert_lacks};

const TOTAL: &str = "SELECT sum(total) FROM sales";

#[tokio::test]
async fn no_change_is_left_out_in_silence() {
    let mut team = shop(Kind::Discord, "").await;
    let more = "WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 29)
        INSERT INTO sales SELECT 'Town ' || i, 10, '2020-01-01' FROM n";
    team.workspace.sqlite("shop.db", more);
    let sums = Vec::from_iter((1..=17).map(|number| format!("sum(total * {number}) AS s{number}")));
    let wide = format!("SELECT {} FROM sales", sums.join(", "));
    let last = "SELECT max(day) AS last_day FROM sales";
    let id = start(&team, &format!("{SELDOM} {BY_TOWN}; {wide}; {last}")).await;
    let change = "UPDATE sales SET total = total + 1, day = '2020-01-02' WHERE town >= 'Town 25'";
    team.workspace.sqlite("shop.db", change);
    run(&team, &id).await;
    let channel = post(&team, 1).await.thread;
    team.with_button(&channel, "Stop").await;
    let said = [
        "Showing 8 of 22 rows",
        "revenue for Town 25: 11, up 1 (10.0%) from 10",
        "s12: 7,260, up 60 (0.8%) from 7,200",
        "s17: 10,285, up 85",
        "something else in it has changed",
    ];
    let transcript = team.transcript(&channel);
    assert_has(&transcript, &said);
    assert_eq!(
        transcript.matches("2 other figures changed").count(),
        2,
        "{transcript}"
    );
    team.finish().await;
}

#[tokio::test]
async fn a_load_that_has_stalled_is_not_a_fall_to_nothing() {
    let mut team = shop(Kind::Slack, "profile_columns = [\"sales.day\"]").await;
    let load_until = |back| format!("UPDATE sales SET day = '{}'", day(back));
    team.workspace.sqlite("shop.db", &load_until(1));
    let sql = "SELECT count(*) AS n FROM sales WHERE day >= '{{now-7d/d}}' AND day < '{{now/d}}'";
    // Each run is due in the hour that is passing, and so on this very day.
    let minute = (jiff::Timestamp::now().as_second() / 60 + 58) % 60;
    let id = start(&team, &format!("schedule \"{minute} * * * *\" {sql}")).await;
    for back in [3, 30, 1] {
        team.workspace.sqlite("shop.db", &load_until(back));
        run(&team, &id).await;
    }
    let partial = format!(
        "The period runs to {}, but the latest sales.day is {}.",
        day(1),
        day(3)
    );
    assert_has(&post(&team, 1).await.text, &[&partial, "n: 2, unchanged"]);
    let stalled = post(&team, 2).await.text;
    assert_has(&stalled, &["There is no data for this period", "n: 0\n"]);
    assert_lacks(&post(&team, 3).await.text, &["Warning", "from 0"]);
    let reads = team.workspace.audited("looked_up").await;
    assert_eq!(
        reads[0]["detail"]["sql"],
        json!(["SELECT max(day) AS latest FROM sales"])
    );

    team.configure("[databases.shop]\nurl = \"shop.db\"");
    team.restart().await;
    team.workspace.sqlite("shop.db", &load_until(30));
    run(&team, &id).await;
    let unchecked = post(&team, 4).await.text;
    assert_has(
        &unchecked,
        &["I may not read sales.day", "n: 0, and 2 before"],
    );
    assert_lacks(&unchecked, &["%", &day(30).to_string()]);
    team.finish().await;
    assert_eq!(team.workspace.audited("looked_up").await.len(), reads.len());
}

#[tokio::test]
async fn one_query_that_fails_leaves_the_others() {
    let mut team = shop(Kind::Slack, "").await;
    let id = start(
        &team,
        &format!("{SELDOM} {TOTAL}; SELECT count(*) FROM sales"),
    )
    .await;
    team.workspace
        .sqlite("shop.db", "UPDATE sales SET total = 9223372036854775807");
    run(&team, &id).await;
    let result = post(&team, 1).await;
    assert_has(
        &result.text,
        &["It failed: integer overflow", "Query 2: 2, unchanged"],
    );
    assert_eq!(result.pings, ["ada"]);
    let eleven = [TOTAL; 11].join("; ");
    let thread = team.mention(Who::Ada, &format!("{SELDOM} {eleven}")).await;
    team.sees(&thread, "from 1 to 10 queries").await;
    team.finish().await;
    assert_eq!(team.alter_store("DELETE FROM countersign_results"), 0);
}

#[tokio::test]
async fn a_preview_holds_every_figure_of_a_digest() {
    let mut team = shop(
        Kind::Slack,
        "preview = true\nprofile_columns = [\"sales.day\"]",
    )
    .await;
    let dated = "SELECT count(*) FROM sales WHERE day >= '{{now-1y/y}}'";
    let id = start(&team, &format!("{SELDOM} {BY_TOWN}; {dated}")).await;
    run(&team, &id).await;
    let opening = post(&team, 1).await;
    let held = team.with_button(&opening.id, "Share").await;
    let so_far = team.transcript(&opening.thread) + &team.transcript(&opening.id);
    assert_lacks(&so_far, &["Aarau", "2020-01-01"]);
    team.click(Who::Bo, &held, "Preview").await;
    team.is_told(Who::Bo, &opening.id, "Aarau").await;
    team.click(Who::Bo, &held, "Share").await;
    team.sees(&opening.id, "· Receipt").await;
    assert_has(
        &team.transcript(&opening.id),
        &["Aarau", "may not have been loaded"],
    );
    team.finish().await;
    assert_eq!(team.workspace.model.calls(), 0);
    assert!(team.workspace.audited("looked_up").await.is_empty());
}

on_both_platforms!(stop_ends_it_for_its_owner_or_an_approver);
async fn stop_ends_it_for_its_owner_or_an_approver(kind: Kind) {
    let mut team = shop(kind, "approvers = [\"@bo\"]").await;
    let id = start(&team, &format!("{SELDOM} {TOTAL}")).await;
    run(&team, &id).await;
    let first = post(&team, 1).await;
    team.click(Who::Cy, &first, "Stop").await;
    team.is_told(Who::Cy, &first.thread, "approver").await;

    let renewed = start(&team, &format!("renew {id}")).await;
    team.click(Who::Ada, &first, "Stop").await;
    team.is_told(Who::Ada, &first.thread, "has replaced it")
        .await;
    run(&team, &renewed).await;
    let second = team.wait(&first.thread, "a post", |seen| {
        seen.id != first.id && seen.button("Stop").is_some()
    });
    team.click(Who::Ada, &second.await, "Stop").await;
    team.sees(
        &first.thread,
        &format!("ada stopped \"A query on sales\" ({renewed})"),
    )
    .await;
    team.finish().await;
    assert_eq!(team.alter_store("DELETE FROM countersign_allowances"), 0);
    assert_eq!(
        team.workspace.audited("revoked").await[0]["detail"]["name"],
        "ada"
    );
}

#[tokio::test]
async fn an_edit_is_a_card_that_shows_the_difference_and_then_replaces_it() {
    let mut team = shop(Kind::Slack, "[limits]\nschedules_per_channel = 1").await;
    let old = start(&team, &format!("{SELDOM} \"Takings\" {TOTAL}")).await;
    let id = start(&team, &format!("edit {old} \"30 6 29 2 *\"")).await;
    let thread = team
        .mention(Who::Ada, &format!("edit {old} {BY_TOWN}"))
        .await;
    team.sees(&thread, "I have no standing approval or schedule")
        .await;

    let only_bern = format!("{TOTAL} WHERE town = 'Bern'");
    team.workspace
        .model
        .drafts_in_turn([model::sql(&only_bern)]);
    let card = team.card_for(&format!("edit {id} leave Aarau out")).await;
    assert_has(
        &team.workspace.model.heard(),
        &["SELECT sum(total)", "leave Aarau out"],
    );
    assert_has(
        &card.text,
        &["Takings", "At 06:30", "+ WHERE town = 'Bern'"],
    );
    assert_lacks(&card.text, &[" was:"]);
    run(&team, &id).await;
    assert_has(&post(&team, 1).await.text, &["400, unchanged"]);
    team.click(Who::Bo, &card, "Approve").await;
    let first_run = team.sees(&card.thread, "First run").await.text;
    assert_has(&first_run, &["300\n"]);
    team.finish().await;
    assert_eq!(count_posts(&team), 1);
    assert_eq!(team.alter_store("DELETE FROM countersign_allowances"), 1);
}

#[tokio::test]
async fn a_cards_warning_about_the_figures_goes_with_each_post() {
    let mut team = shop(Kind::Slack, "").await;
    let sql = "SELECT sum(a.total) AS revenue FROM sales a CROSS JOIN sales b";
    let card = team.card_for(&format!("{SELDOM} {sql}")).await;
    let is_warning = |line: &&str| line.contains("Warning");
    let warning = card.text.lines().find(is_warning).unwrap().to_owned();
    team.click(Who::Bo, &card, "Approve").await;
    let id = team.given_id(&card.thread).await;
    team.wait(&card.thread, "the first run", |seen| {
        seen.text.contains("First run")
    })
    .await;
    run(&team, &id).await;
    assert_has(&post(&team, 1).await.text, &[&warning]);
    team.finish().await;
}

#[tokio::test]
async fn an_edit_in_a_private_thread_does_not_reach_the_channel() {
    let mut team = shop(Kind::Discord, "").await;
    let id = start(&team, &format!("{SELDOM} \"Public\" {TOTAL}")).await;
    let private = "777000777";
    team.discord().open_private_thread(Place::Listed, private);
    let edit = format!("edit {id} {TOTAL} WHERE town <> 'hush'");
    team.say(Who::Cy, Place::Listed, Some(private), &edit).await;
    let card = team.with_button(private, "Approve").await;
    team.click(Who::Bo, &card, "Approve").await;
    team.is_told(Who::Bo, private, "edit it in the channel")
        .await;
    let listing = team.mention(Who::Ada, "schedules").await;
    assert_lacks(&team.sees(&listing, &id).await.text, &["hush"]);
    team.finish().await;
}

#[tokio::test]
async fn the_lines_around_fences_are_read_or_refused() {
    let mut team = shop(Kind::Slack, "").await;
    let fence = format!("```{TOTAL}```");
    let two = format!("A\n{fence}\nB\n{fence}");
    let cases = [
        (format!("{SELDOM} Key figures\n{fence}"), "Key figures"),
        (
            format!("{SELDOM} Low stock\nwhen < 5\n{fence}"),
            "is below 5",
        ),
        (
            format!("{SELDOM} Both\nwhen > 5\n{two}"),
            "An alert has one query",
        ),
        (
            format!("{SELDOM} {fence}\nwhen > 5"),
            "after the last query",
        ),
        (
            format!("{SELDOM} when > 5\n{fence} thanks!"),
            "after the last query",
        ),
        (
            format!("schedule \"every Monday\" at 17:30\n{two}"),
            "between the quotes",
        ),
        (
            format!("{SELDOM} Europe/Berlin\n{two}"),
            "between the quotes",
        ),
        (
            format!("{SELDOM} {TOTAL} WHERE day > '{{now-1d}}'"),
            "is no moving date",
        ),
    ];
    for (text, said) in cases {
        team.sees(&team.mention(Who::Ada, &text).await, said).await;
    }
    assert_eq!(team.workspace.model.calls(), 0);
    team.finish().await;
}

#[tokio::test]
async fn a_load_that_stops_early_in_the_last_day_is_told() {
    let mut team = shop(Kind::Slack, "profile_columns = [\"sales.day\"]").await;
    let stall = format!("UPDATE sales SET day = '{} 01:00:00'", day(1));
    team.workspace.sqlite("shop.db", &stall);
    let sql = format!("{TOTAL} WHERE day >= '{{{{now-1d/d}}}}' AND day < '{{{{now/d}}}}'");
    let card = team.card_for(&format!("{SELDOM} {sql}")).await;
    team.click(Who::Bo, &card, "Approve").await;
    let latest = format!("the latest sales.day is {} 01:00", day(1));
    team.sees(&card.thread, &latest).await;
    team.finish().await;
}
