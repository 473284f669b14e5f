//! What the team teaches in threads and in files, and how it is listed, corrected and exported.

use serde_json::json;

use crate::on_both_platforms;
use crate::prompts::prompt_for;
use crate::support::room::Who;
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, model, string};

const FACT: &str = "An active user is under 40";

/// The id in a post that says how to forget something.
pub fn id_in(text: &str) -> &str {
    &text.rsplit_once("forget ").expect("it names an id").1[..12]
}

/// The prompt that a new question in the channel brings about.
pub async fn next_prompt(team: &Team, question: &str) -> String {
    team.card_for(question).await;
    team.workspace.model.asked().pop().unwrap().all()
}

on_both_platforms!(a_fact_is_used_from_its_approval_until_it_is_forgotten);
async fn a_fact_is_used_from_its_approval_until_it_is_forgotten(kind: Kind) {
    let review = "[review]\napprovers = [\"@ada\", \"@group\"]\nsecond_person = true";
    let mut team = Team::start(kind, review).await;
    let card = team.card_for(&format!("Remember that {FACT}")).await;
    assert_has(
        &card.text,
        &[&format!("remember: {FACT}"), "goes to the model"],
    );
    assert_eq!((card.buttons.len(), team.workspace.model.calls()), (2, 0));
    team.click(Who::Ada, &card, "Approve").await;
    team.is_told(Who::Ada, &card.thread, "second person").await;
    team.click(Who::Bo, &card, "Approve").await;
    team.is_told(Who::Bo, &card.thread, "not one of the approvers")
        .await;
    assert_lacks(&next_prompt(&team, "Who is there?").await, &[FACT]);

    team.restart().await;
    team.click(Who::Cy, &card, "Approve").await;
    let kept = team.sees(&card.thread, "from the next question on").await;
    let id = id_in(&kept.text);
    let claim = json!({ "sql": "SELECT 1", "definitions": [format!("fact_{id}")] });
    team.workspace
        .model
        .drafts(move |_| model::object(claim.clone()));
    assert_has(
        &team.card_for("Who is there?").await.text,
        &[&format!("Uses: {FACT}")],
    );
    assert_has(&next_prompt(&team, "Who is there?").await, &[FACT]);

    let thread = team.mention(Who::Bo, "knowledge").await;
    assert_has(
        &team.sees(&thread, FACT).await.text,
        &[id, "approved by cy"],
    );
    team.follow_up(Who::Bo, &thread, &format!("forget {id}"))
        .await;
    team.sees(&thread, "Only an approver").await;
    team.follow_up(Who::Cy, &thread, &format!("forget {id}"))
        .await;
    team.sees(&thread, "Removed").await;
    assert_lacks(&next_prompt(&team, "Who is there?").await, &[FACT]);
    team.finish().await;
    for action in ["taught", "forgot"] {
        let entries = team.workspace.audited(action).await;
        assert_eq!(entries[0]["detail"]["lesson"]["fact"], FACT);
    }
}

#[tokio::test]
async fn a_fact_is_kept_only_if_approved_and_shown_only_if_it_names_nothing_hidden() {
    let workspace = Workspace::new("").await;
    workspace.use_database("sample", "hidden_columns = [\"users.hobbies\"]");
    let rejected = workspace
        .run(&["ask", "--json", "remember: totals lie"])
        .await;
    assert_eq!(rejected.json()["status"], "rejected");
    assert_eq!(
        workspace.ask("remember hobbies are sports").await["status"],
        "answered"
    );
    let long = workspace
        .ask(&format!("remember {}", "a".repeat(1001)))
        .await;
    assert_has(&string(&long["answer"]), &["1,000 characters"]);
    assert_eq!(workspace.model.calls(), 0);

    let prompt = prompt_for(&workspace, "Remember how many users we have?").await;
    assert_lacks(&prompt, &["totals lie", "hobbies"]);
    let doctor = workspace.run(&["doctor"]).await.out;
    assert_has(
        &doctor,
        &["the fact \"hobbies are sports\" names something hidden"],
    );
}

#[tokio::test]
async fn a_changed_file_is_read_again_and_a_broken_one_changes_nothing() {
    let config = "[databases.shop]\nurl = \"sample\"\nknowledge = \"team.toml\"";
    let mut team = Team::prepare(Kind::Slack, config).await;
    team.workspace
        .write("team.toml", "facts = ['Totals are in euros']");
    team.serve().await;
    assert_has(&next_prompt(&team, "Why?").await, &["in euros"]);
    let changed =
        "facts = ['Totals are in kroner']\n[[queries]]\nquestion = 'One?'\nsql = 'SELECT true'";
    team.workspace.write("team.toml", changed);
    let prompt = next_prompt(&team, "Why?").await;
    assert_has(&prompt, &["in kroner"]);
    assert_lacks(&prompt, &["in euros"]);
    assert_has(&team.card_for("One?").await.text, &["saved query"]);
    team.workspace.write("team.toml", "facts = [");
    assert_has(&next_prompt(&team, "Why?").await, &["in kroner"]);
    team.finish().await;
    assert_has(&team.workspace.read("bot.log"), &["team.toml line 1"]);
}

#[tokio::test]
async fn what_was_taught_is_exported_as_a_knowledge_file_and_as_cases() {
    let workspace = Workspace::new("").await;
    let keys = "knowledge = \"team.toml\"";
    workspace.use_database("sample", keys);
    workspace.write(
        "team.toml",
        "facts = ['Old']\n[glossary]\nwhale = 'A big spender'",
    );
    let typed = "remember \"Sales\" is C:\\sales, it's '''all'''\ny\nHow many users?\ny\nsave\n";
    workspace.type_into(&["chat"], typed).await;

    let elsewhere = Workspace::new("").await;
    elsewhere.use_database("sample", keys);
    elsewhere.write(
        "team.toml",
        workspace.run(&["export", "knowledge"]).await.out,
    );
    assert_has(
        &prompt_for(&elsewhere, "Who?").await,
        &[
            "Old",
            "A big spender",
            "\"Sales\" is C:\\sales, it's '''all'''",
        ],
    );
    for workspace in [&workspace, &elsewhere] {
        let card = workspace.run(&["ask", "how many users"]).await.out;
        assert_has(&card, &["no model drafted it. Does what was asked."]);
    }

    workspace.write("cases.jsonl", workspace.run(&["export", "cases"]).await.out);
    let report = workspace
        .run(&["eval", "--json", "cases.jsonl"])
        .await
        .json();
    assert_eq!([&report["correct"], &report["model_calls"]], [1, 1]);
}
