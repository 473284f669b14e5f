//! Follow-up grants: reads that need no further click, and all that ends them.

mod agents;
mod checks;
mod endings;
mod form;
mod pagila;

use crate::on_both_platforms;
use crate::support::grants::{self, BUTTON};
use crate::support::room::{Place, Seen, Who};
use crate::support::shop::{self, BY_MONTH, BY_TOWN, COUNT, PAID};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks, model, until};

const APPROVERS: &str = "[review]\napprovers = [\"@bo\", \"@group\"]\n";
const TOTAL: &str = "SELECT sum(amount) AS revenue FROM sales";
const MORE_TABLES: &str = "
    CREATE TABLE clerks (id INTEGER PRIMARY KEY, store_id INTEGER REFERENCES stores (id),
        email TEXT, pin_code TEXT);
    INSERT INTO clerks VALUES (1, 1, 'kim@example.test', '1234');
    CREATE TABLE notes (id INTEGER PRIMARY KEY, sale_id INTEGER, stars INTEGER);
    CREATE VIRTUAL TABLE memos USING fts4(title, body);
    CREATE VIEW directory AS SELECT store_id, email FROM clerks;
    CREATE VIEW big_sales AS SELECT id, amount FROM sales WHERE status = 'Paid' AND amount > 400;";

/// `keys` are the database's, and `sections` follow them.
fn config(keys: &str, sections: &str) -> String {
    format!(
        "[limits]\nquestions_per_hour = 200\n[databases.shop]\nurl = \"shop.db\"\n\
         hidden_columns = [\"clerks.pin_code\"]\n{keys}\n{sections}"
    )
}

async fn prepare(kind: Kind, keys: &str, sections: &str) -> Team {
    let team = Team::prepare(kind, &config(keys, sections)).await;
    let tables = format!("{}{MORE_TABLES}", shop::TABLES);
    team.workspace.sqlite("shop.db", &tables);
    team
}

async fn start(kind: Kind, keys: &str, sections: &str) -> Team {
    let mut team = prepare(kind, keys, sections).await;
    team.serve().await;
    team
}

/// Has Bo allow Ada's follow-ups on the total, and returns the grant's post once that is answered.
async fn granted(team: &Team, names: &[&str]) -> Seen {
    let card = team.card_for(TOTAL).await;
    let given = team.grant(Who::Bo, &card, names).await;
    team.sees(&card.thread, "· Receipt").await;
    given
}

/// Says something in a thread, and returns what is posted up to its answer or its card.
async fn reply_to(team: &Team, who: Who, thread: &str, text: &str) -> Vec<Seen> {
    let before = team.room().messages(thread).len();
    team.follow_up(who, thread, text).await;
    let is_last = |seen: &Seen| seen.text.contains("· Receipt") || seen.button("Reject").is_some();
    until(&format!("a reply to {text}"), async || {
        let mut posts = team.room().messages(thread).split_off(before);
        posts.truncate(posts.iter().position(is_last)? + 1);
        Some(posts)
    })
    .await
}

fn text_of(posts: &[Seen]) -> String {
    posts
        .iter()
        .map(|seen| format!("{}\n", seen.text))
        .collect()
}

async fn runs(team: &Team, thread: &str, text: &str) -> String {
    let told = text_of(&reply_to(team, Who::Ada, thread, text).await);
    assert_has(&told, &["Follow-up allowed by", "in follow-up grant"]);
    told
}

async fn gets_a_card(team: &Team, who: Who, thread: &str, text: &str) -> Seen {
    let card = reply_to(team, who, thread, text).await.pop().unwrap();
    assert!(card.button("Reject").is_some(), "{text} ran: {}", card.text);
    card
}

on_both_platforms!(covered_reads_run_at_once_and_the_audit_names_their_authority);
async fn covered_reads_run_at_once_and_the_audit_names_their_authority(kind: Kind) {
    let mut team = start(kind, "", APPROVERS).await;
    let card = team.card_for(TOTAL).await;
    team.click(Who::Ada, &card, BUTTON).await;
    team.is_told(Who::Ada, &card.thread, "not one of the approvers")
        .await;
    let given = team.grant(Who::Bo, &card, &["sales.sold_on"]).await;
    assert_has(
        &given.text,
        &[
            "Follow-ups allowed by bo: ada can run 20 more queries",
            "Any value of these columns can be shown",
            "sales: amount, id, sold_on, store_id",
        ],
    );
    let id = grants::id_of(&given);
    team.sees(&card.thread, "Approved by bo · Turn").await;
    team.restart().await;

    team.workspace.model.answers(BY_MONTH, "{A1} made {B1}.");
    let told = runs(&team, &card.thread, "now by month").await;
    assert_has(&told, &["sum(amount) AS revenue", &id, "1,500"]);
    assert_lacks(&told, &["Returns:", "Explanation:"]);
    let aliased = "SELECT s.store_id AS shop, max(s.amount) AS top FROM sales AS s GROUP BY shop";
    runs(&team, &card.thread, aliased).await;
    team.workspace.model.answers("SELECT 701 AS largest", "");
    let invented = gets_a_card(&team, Who::Ada, &card.thread, "the largest?").await;
    assert_has(&invented.text, &["because this reads no table"]);

    let merged = "SELECT count(id) FROM sales AS a FULL JOIN sales AS b USING (id)";
    runs(&team, &card.thread, merged).await;

    let report = team.workspace.run(&["audit", "report"]).await.out;
    assert_eq!(report.matches(&format!("follow-up grant {id}")).count(), 3);
    assert_eq!(report.matches(",click,").count(), 1);
    let audited = team.workspace.audited("granted").await;
    assert_has(
        &audited[0].to_string(),
        &[r#""sales":["amount","id","sold_on","store_id"]"#],
    );
    team.follow_up(Who::Ada, &card.thread, "allowed").await;
    team.sees(&card.thread, "Queries left: 17").await;
    team.finish().await;
}

on_both_platforms!(anything_else_gets_a_card_that_says_what_is_new_and_can_widen_the_grant);
async fn anything_else_gets_a_card_that_says_what_is_new_and_can_widen_the_grant(kind: Kind) {
    let mut team = start(kind, "", APPROVERS).await;
    let given = granted(&team, &["sales.id", "memos.title"]).await;
    let thread = given.thread.clone();
    for (sql, reason) in [
        (PAID, "also reads sales (status)"),
        (
            "SELECT amount FROM sales ORDER BY sold_on LIMIT 1",
            "also reads sales (sold_on)",
        ),
        (
            "SELECT count(*) FROM memos WHERE title MATCH 'body:x'",
            "also reads memos (body)",
        ),
        ("SELECT count(*) FROM stores", "also reads stores."),
        (
            "SELECT count(*) FROM sales NATURAL JOIN clerks",
            "clerks (id, store_id), sales (id)",
        ),
        ("SELECT * FROM sales LIMIT 1", "sales (id, sold_on, status)"),
        (
            "SELECT sum(amount) FROM big_sales",
            "big_sales (amount), sales (id, status)",
        ),
        (
            "SELECT max(rowid) FROM sales",
            "cannot list exactly which columns",
        ),
        (
            "SELECT amount, store_id FROM sales",
            "this may be an export",
        ),
    ] {
        let card = gets_a_card(&team, Who::Ada, &thread, sql).await;
        assert_has(&card.text, &["does not apply, because", reason]);
        team.click(Who::Bo, &card, "Reject").await;
    }

    let card = gets_a_card(&team, Who::Ada, &thread, BY_TOWN).await;
    let form = team.open_form(Who::Cy, &card, BUTTON).await;
    // The key that Bo unticked stays so.
    assert_eq!(
        grants::ticked(&form),
        [
            "sales.store_id",
            "sales.amount",
            "stores.id",
            "stores.town",
            "memos.title"
        ]
    );
    let widened = team.grant(Who::Cy, &card, &[]).await;
    assert_eq!(grants::id_of(&widened), grants::id_of(&given));
    team.sees(&thread, "Approved by cy · Turn").await;
    assert_has(&runs(&team, &thread, BY_TOWN).await, &["allowed by cy"]);
    team.finish().await;
}

on_both_platforms!(a_grant_is_for_one_askers_reads_in_one_thread);
async fn a_grant_is_for_one_askers_reads_in_one_thread(kind: Kind) {
    let writes = "[databases.shop.writes]\nurl = \"shop.db\"\ntables = [\"sales\"]\n\
        approvers = [\"@bo\"]\n";
    let mut team = start(kind, "", &format!("{writes}{APPROVERS}")).await;
    let thread = granted(&team, &["sales.*"]).await.thread;
    gets_a_card(&team, Who::Cy, &thread, TOTAL).await;
    team.card_for(TOTAL).await;
    for text in [
        "UPDATE sales SET amount = 1 WHERE id = 1".to_owned(),
        format!("schedule \"0 9 * * *\" {TOTAL}"),
    ] {
        let card = gets_a_card(&team, Who::Ada, &thread, &text).await;
        assert!(card.button(BUTTON).is_none());
    }

    // What follows another person's note is not the asker's own.
    team.workspace.model.answers(COUNT, "There are {A1}.");
    let answer = reply_to(&team, Who::Ada, &thread, "how many?")
        .await
        .pop()
        .unwrap();
    let form = team.open_form(Who::Cy, &answer, "Wrong").await;
    team.submit(Who::Cy, &form, "Count again.").await;
    team.sees(&thread, "comes from someone other than the asker")
        .await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 2);
    team.finish().await;
}

#[tokio::test]
async fn second_person_and_preview_hold_and_one_key_turns_grants_off() {
    let review = "[review]\napprovers = [\"@ada\", \"@bo\"]\nsecond_person = true\n";
    let mut team = start(Kind::Slack, "preview = true", review).await;
    let card = team.card_for(TOTAL).await;
    team.click(Who::Ada, &card, BUTTON).await;
    team.is_told(Who::Ada, &card.thread, "needs a second person")
        .await;
    team.grant(Who::Bo, &card, &[]).await;
    let held = team.with_button(&card.thread, "Share").await;
    team.click(Who::Bo, &held, "Discard").await;

    team.forget_pings();
    team.workspace.model.answers(TOTAL, "It is {A1}.");
    team.follow_up(Who::Ada, &card.thread, "and in all?").await;
    let is_next = |seen: &Seen| seen.id != held.id && seen.button("Share").is_some();
    let next = team.wait(&card.thread, "a second preview", is_next).await;
    assert_eq!(next.pings, ["bo"]);
    assert_lacks(&team.transcript(&card.thread), &["2,400", "2400"]);
    assert_lacks(&team.workspace.model.heard(), &["\"check\""]);

    team.configure(&config("", "[review]\nstanding_approvals = false"));
    team.restart().await;
    let card = gets_a_card(&team, Who::Ada, &card.thread, TOTAL).await;
    assert!(card.button(BUTTON).is_none());
    team.finish().await;
}

on_both_platforms!(a_new_grant_runs_the_waiting_cards_that_it_covers);
async fn a_new_grant_runs_the_waiting_cards_that_it_covers(kind: Kind) {
    let mut team = start(kind, "", APPROVERS).await;
    let first = team.card_for(TOTAL).await;
    let covered = gets_a_card(&team, Who::Ada, &first.thread, COUNT).await;
    let wider = gets_a_card(&team, Who::Ada, &first.thread, PAID).await;
    let anothers = gets_a_card(&team, Who::Cy, &first.thread, COUNT).await;
    team.grant(Who::Bo, &first, &[]).await;
    let receipt = format!("Turn {} · Receipt", covered.turn());
    assert_has(
        &team.sees(&first.thread, &receipt).await.text,
        &["in follow-up grant"],
    );
    for card in [wider, anothers] {
        assert_has(&team.approve(&card).await.text, &["Approved by bo · Turn"]);
    }
    team.finish().await;
}

on_both_platforms!(the_review_channel_can_give_a_grant_and_stop_it_but_not_for_a_direct_message);
async fn the_review_channel_can_give_a_grant_and_stop_it_but_not_for_a_direct_message(kind: Kind) {
    let platform = "[platform]\nreview_channel = \"#6\"\ndirect_messages = true";
    let mut team = start(kind, "", &format!("{APPROVERS}{platform}")).await;
    let review = team.channel(Place::Review);
    let thread = team.mention(Who::Ada, TOTAL).await;
    let copy = team.card(&review).await;
    let given = team.grant(Who::Bo, &copy, &[]).await;
    team.sees(&thread, "· Receipt").await;
    runs(&team, &thread, COUNT).await;
    assert_lacks(&team.transcript(&review), &["count(*)"]);
    team.click(Who::Bo, &given, "Stop").await;
    team.sees(&review, "bo ended the follow-up grant").await;
    team.sees(&thread, "bo ended the follow-up grant").await;

    team.say(Who::Ada, Place::Direct, None, TOTAL).await;
    let copy = team.sees(&review, "Asked in a direct message").await;
    assert!(copy.button("Approve").is_some() && copy.button(BUTTON).is_none());
    team.finish().await;
}

#[tokio::test]
async fn an_investigations_further_round_needs_no_click() {
    let mut team = start(Kind::Slack, "", APPROVERS).await;
    let replies = [shop::plan(), shop::further_plan(), shop::report()];
    let replies = std::sync::Mutex::new(replies.into_iter());
    let model = &team.workspace.model;
    model.script(move |_| replies.lock().unwrap().next().unwrap_or(model::text("")));
    let card = team.card_for("Why did revenue drop?").await;
    team.grant(Who::Bo, &card, &["stores.id", "stores.town"])
        .await;
    let report = team.sees(&card.thread, "· Receipt").await;
    assert_has(&report.text, &["bo; bo, in follow-up grant"]);
    assert_has(
        &team.transcript(&card.thread),
        &["Query 3: The change by town", "accounts for"],
    );
    assert_has(&model.asked()[1].all(), &["It needs no approval if"]);
    assert_eq!(team.workspace.audited("proposed").await.len(), 1);
    team.finish().await;
}

#[tokio::test]
async fn the_terminal_has_grants_too() {
    let team = prepare(Kind::Slack, "", "").await;
    let typed = format!("{TOTAL}\nf\nsales.status\n{PAID}\nrevoke\n{PAID}\nn\n");
    let ran = team.workspace.type_into(&["chat"], &typed).await;
    assert_has(
        &format!("{}{}", ran.out, ran.err),
        &[
            "sales: id, store_id, amount",
            "The answer is 4.",
            "in follow-up grant",
            "ended the follow-up grant",
        ],
    );
    assert_eq!(team.workspace.audited("run_started").await.len(), 2);
}
