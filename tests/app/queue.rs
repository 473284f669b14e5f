//! `pending` as a place to work, and the cards that a new standing approval clears.

use serde_json::json;

use crate::on_both_platforms;
use crate::support::model::COUNT_USERS;
use crate::support::room::{Place, Seen, Who};
use crate::support::team::{Kind, Team};
use crate::support::{agent, assert_has, assert_lacks, model, until};

const SECOND_PERSON: &str = "[review]\napprovers = [\"@bo\", \"@group\"]\nsecond_person = true\n";

fn text_of(list: &[Seen]) -> String {
    Vec::from_iter(list.iter().map(|seen| seen.text.as_str())).join("\n")
}

async fn ask(team: &Team, who: Who, place: Place, text: &str) -> Seen {
    team.card(&team.say(who, place, None, text).await).await
}

on_both_platforms!(a_list_has_only_what_its_reader_may_see_and_warnings_stand_apart);
async fn a_list_has_only_what_its_reader_may_see_and_warnings_stand_apart(kind: Kind) {
    let mut team = Team::prepare(kind, "").await;
    team.room()
        .state()
        .shut_out
        .push((Who::Cy, Place::AlsoListed));
    team.serve().await;
    team.card_for("SELECT name FROM users").await;
    let first = team.card_for("SELECT 1 AS early").await;
    ask(&team, Who::Ada, Place::AlsoListed, "SELECT 2 AS hushed").await;
    team.approve(&team.card_for("SELECT 3 AS decided").await)
        .await;

    let list = team.pending(Who::Bo, 5).await;
    for (seen, text) in list.iter().zip([
        "3 cards waiting",
        "early",
        "hushed",
        "With warnings",
        "look personal",
    ]) {
        assert_has(&seen.text, &[text]);
    }
    assert!(list[1].links[0].ends_with(&first.id.replace('.', "")));
    let list = text_of(&team.pending(Who::Cy, 4).await);
    assert_has(&list, &["2 cards waiting"]);
    assert_lacks(&list, &["hushed"]);

    if kind == Kind::Discord {
        // The reply to a mention is there for the whole channel to read.
        let thread = team.mention(Who::Bo, "pending").await;
        team.sees(&thread, "look personal").await;
        assert_lacks(&team.transcript(&thread), &["hushed"]);
        team.click(Who::Bo, &team.sees(&thread, "early").await, "Approve")
            .await;
        team.sees(&first.thread, "Receipt").await;
    }
    team.card_for("pending orders by region").await;
    team.finish().await;
}

on_both_platforms!(one_click_decides_the_cards_that_were_shown_each_under_its_own_rules);
async fn one_click_decides_the_cards_that_were_shown_each_under_its_own_rules(kind: Kind) {
    let mut team = Team::start(kind, SECOND_PERSON).await;
    let mut cards = Vec::new();
    for (who, text) in [
        (Who::Ada, "How many users?"),
        (Who::Bo, COUNT_USERS),
        (Who::Cy, "How many users?"),
        (Who::Ada, "Count the users"),
    ] {
        cards.push(ask(&team, who, Place::Listed, text).await);
    }
    let entry = team.pending(Who::Cy, 2).await.remove(1);
    assert_has(
        &entry.text,
        &["ada, cy: How many users?", "bo: ", "SELECT count(*)"],
    );
    let later = team.card_for("How many users?").await;
    let form = team.open_form(Who::Bo, &cards[3], "Edit").await;
    team.submit(Who::Bo, &form, "SELECT count(*) FROM orders")
        .await;
    team.next_card(&cards[3]).await;

    team.restart().await;
    team.click(Who::Ada, &entry, "Approve").await;
    team.is_told(Who::Ada, &entry.thread, "not one of the approvers")
        .await;
    team.click(Who::Cy, &entry, "Approve").await;
    let done = team
        .is_told(Who::Cy, &entry.thread, "Approved for: ada, bo")
        .await;
    assert_has(
        &done.text,
        &["Not for cy: This needs a second person", "Not for ada"],
    );
    assert_ne!(done.id, entry.id, "cy's own card still needs the entry");
    for card in &cards[..2] {
        team.sees(&card.thread, "Receipt").await;
    }
    team.finish().await;
    let approved = team.workspace.audited("approved").await;
    let mut turns = Vec::from_iter(approved.iter().map(|own| own["turn"].as_str().unwrap()));
    let mut expected = [cards[0].turn(), cards[1].turn()];
    turns.sort_unstable();
    expected.sort_unstable();
    assert_eq!(turns, expected);
    assert_lacks(&team.transcript(&later.thread), &["Approved"]);
}

on_both_platforms!(a_rejection_from_the_list_takes_one_reason_for_all);
async fn a_rejection_from_the_list_takes_one_reason_for_all(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let cards = [team.card_for("One?").await, team.card_for("Two?").await];
    let entry = team.pending(Who::Bo, 2).await.remove(1);
    team.click(Who::Bo, &entry, "Reject").await;
    let done = team.is_told(Who::Bo, &entry.thread, "Rejected for").await;
    let form = team.open_form(Who::Bo, &done, "Add a reason").await;
    team.submit(Who::Bo, &form, "Ask finance").await;
    for card in cards {
        team.sees(&card.thread, "bo's reason: Ask finance").await;
    }
    team.finish().await;
    assert!(team.workspace.audited("run_started").await.is_empty());
}

on_both_platforms!(an_entry_that_cannot_show_all_of_its_card_has_no_buttons);
async fn an_entry_that_cannot_show_all_of_its_card_has_no_buttons(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let ids = Vec::from_iter((1000..3000).map(|id| id.to_string())).join(", ");
    team.card_for(&format!("{COUNT_USERS} WHERE id IN ({ids})"))
        .await;
    team.card_for("remember A user is a person").await;
    team.card_for(&format!("schedule \"0 9 * * 1\" {COUNT_USERS}"))
        .await;
    for entry in &team.pending(Who::Bo, 4).await[1..] {
        assert_has(&entry.text, &["Decide it on its card"]);
        assert_eq!((entry.links.len(), entry.buttons.len()), (1, 0));
    }
    team.finish().await;
}

#[tokio::test]
async fn someone_who_has_since_left_a_channel_cannot_decide_its_cards_from_a_list() {
    let mut team = Team::start(Kind::Slack, "").await;
    ask(&team, Who::Ada, Place::AlsoListed, COUNT_USERS).await;
    let entry = team.pending(Who::Cy, 2).await.remove(1);
    team.room()
        .state()
        .shut_out
        .push((Who::Cy, Place::AlsoListed));
    team.restart().await;
    team.click(Who::Cy, &entry, "Approve").await;
    team.is_told(Who::Cy, &entry.thread, "out of date").await;
    team.finish().await;
    assert!(team.workspace.audited("approved").await.is_empty());
}

on_both_platforms!(a_new_standing_approval_runs_the_waiting_cards_that_it_covers);
async fn a_new_standing_approval_runs_the_waiting_cards_that_it_covers(kind: Kind) {
    let mut team = Team::start(kind, SECOND_PERSON).await;
    let older = |age: u8| format!("{COUNT_USERS} WHERE age > {age}");
    let left = [
        ask(&team, Who::Bo, Place::Listed, &older(30)).await,
        ask(&team, Who::Ada, Place::AlsoListed, &older(30)).await,
        team.card_for(COUNT_USERS).await,
    ];
    let covered = ask(&team, Who::Cy, Place::Listed, &older(40)).await;
    let id = team
        .allow(Who::Bo, &team.card_for(&older(30)).await, &[1], 30)
        .await;
    let answer = team.sees(&covered.thread, "Receipt").await;
    assert_has(&answer.text, &[&format!("in standing approval {id}")]);
    let card = team.sees(&covered.thread, "Allowed by bo").await;
    assert_eq!((card.id, card.buttons), (covered.id, vec![]));
    team.finish().await;
    assert_eq!(team.workspace.audited("run_started").await.len(), 2);
    for card in left {
        assert_lacks(&team.transcript(&card.thread), &["Allowed by"]);
    }
}

#[tokio::test]
async fn an_entry_says_whose_words_it_has_and_where_its_sql_runs() {
    let databases = "[databases.staging]\nurl = \"sample\"\nchannels = [\"#1\", \"#5\"]\n\
        [databases.live]\nurl = \"sample\"\nchannels = [\"#2\"]\n";
    let mut team = Team::prepare(Kind::Slack, &format!("{databases}{}", agent::CONFIG)).await;
    team.workspace.set("CLAUDE_TOKEN", agent::TOKEN);
    team.serve().await;
    team.workspace.model.drafts(|_| {
        model::object(json!({
            "action": "sql",
            "sql": COUNT_USERS,
            "question": "How many users are there?",
            "assumptions": ["Staff count too"],
        }))
    });
    team.card_for("How many leads?").await;
    ask(&team, Who::Ada, Place::AlsoListed, "How many leads?").await;
    let edited = team.card_for("How many guests?").await;
    let form = team.open_form(Who::Bo, &edited, "Edit").await;
    team.submit(Who::Bo, &form, "SELECT count(*) FROM orders")
        .await;
    team.next_card(&edited).await;
    let question = json!({ "question": "Reviewed already", "wait_seconds": 2 });
    agent::call(&team, "ask", question).await;
    until("the agent's card", async || {
        (team.workspace.audited("proposed").await.len() >= 5).then_some(())
    })
    .await;

    let list = team.pending(Who::Bo, 5).await;
    let expected: [&[&str]; 4] = [
        &[
            "ada: How many leads?",
            "Database: staging",
            "Assumes: Staff count too",
        ],
        &["ada: How many leads?", "Database: live"],
        &["ada: How many guests?", "Edited by: bo"],
        &[
            "“Reviewed already” (untrusted text)",
            "Rows go to: the agent claude",
        ],
    ];
    for (entry, texts) in list[1..].iter().zip(expected) {
        assert_has(&entry.text, texts);
    }
    team.click(Who::Bo, &list[1], "Approve").await;
    let done = team.is_told(Who::Bo, &list[1].thread, "Approved for").await;
    assert_eq!((&done.id, done.buttons), (&list[1].id, vec![]));
    team.finish().await;
}
