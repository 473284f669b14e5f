//! What the team teaches in threads and in files, and how it is listed, corrected and exported.

use serde_json::json;

use crate::agent::prompts::prompt_for;
use crate::on_both_platforms;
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
    assert_has(&next_prompt(&team, "One?").await, &["SELECT true"]);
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
        let saved = "SELECT count(*) AS users FROM users";
        workspace.model.drafts(|_| model::sql(saved));
        let card = workspace.run(&["ask", "how many users"]).await.out;
        assert_has(&card, &["This is the saved query for \"How many users?\"."]);
    }

    workspace.write("cases.jsonl", workspace.run(&["export", "cases"]).await.out);
    let report = workspace
        .run(&["eval", "--json", "cases.jsonl"])
        .await
        .json();
    assert_eq!([&report["correct"], &report["model_calls"]], [1, 1]);
}

on_both_platforms!(wrong_disputes_an_answer_and_its_correction_replaces_the_saved_query);
async fn wrong_disputes_an_answer_and_its_correction_replaces_the_saved_query(kind: Kind) {
    let review = "[review]\napprovers = [\"@ada\", \"@bo\", \"@group\"]\nsecond_person = true";
    let mut team = Team::start(kind, review).await;
    let question = "How many users?";
    let answer = team.approve(&team.card_for(question).await).await;
    team.click(Who::Bo, &answer, "Save query").await;
    team.sees(&answer.thread, "saved this query").await;
    let card = team.card_for(question).await;
    assert_has(&card.text, &["saved query"]);
    let answer = team.approve(&card).await;
    assert_eq!(answer.button("Save query"), None);

    let corrected = "SELECT count(DISTINCT user_id) AS buyers FROM orders";
    team.workspace.model.drafts(move |_| model::sql(corrected));
    let form = team.open_form(Who::Cy, &answer, "Wrong").await;
    team.submit(Who::Cy, &form, "Count only those who bought")
        .await;
    let mark = team.sees(&card.thread, "answer is disputed").await;
    assert_has(&mark.text, &["cy", "only those who bought", &card.turn()]);
    let second = team.next_card(&card).await;
    assert_has(&second.text, &["What changed", "buyers"]);
    let prompt = team.workspace.model.asked().pop().unwrap().all();
    assert_has(&prompt, &["new draft: Count only those who bought"]);
    assert_lacks(&prompt, &["saved as correct", "It comes to"]);

    team.click(Who::Bo, &answer, "Wrong").await;
    team.is_told(Who::Bo, &card.thread, "already marked as wrong by cy")
        .await;
    for who in [Who::Ada, Who::Cy] {
        team.click(who, &second, "Approve").await;
        team.is_told(who, &card.thread, "second person").await;
    }
    let answer = team.approve(&second).await;
    assert_has(
        &answer.text,
        &["replaces the one saved for \"How many users?\""],
    );
    team.click(Who::Bo, &answer, "Save query").await;
    team.sees(&answer.thread, "saved this query").await;
    assert_has(
        &team.card_for(question).await.text,
        &["saved query", "buyers"],
    );
    team.finish().await;
    let disputes = team.workspace.audited("disputed").await;
    assert_eq!(
        (disputes.len(), string(&disputes[0]["turn"])),
        (1, card.turn())
    );
}

#[tokio::test]
async fn a_revised_saved_query_is_saved_for_its_own_question_or_in_place_of_the_old() {
    let workspace = Workspace::new("").await;
    workspace
        .type_into(&["chat"], "How many users?\ny\nsave\n")
        .await;
    let revised = json!({ "sql": "SELECT max(id) FROM users", "question": "What is the last id?" });
    let revise_and = async |act: &str| {
        let revised = revised.clone();
        workspace
            .model
            .drafts(move |_| model::object(revised.clone()));
        let typed = format!("How many users?\nr\nuse the ids\ny\n{act}\n");
        workspace.type_into(&["chat"], &typed).await
    };
    let ran = revise_and("save").await;
    assert_has(
        &ran.out,
        &[
            "This one can replace it",
            "\"save\" or \"replace\" or \"wrong\"",
        ],
    );
    assert_has(
        &prompt_for(&workspace, "How many users?").await,
        &["-- How many users?\nSELECT count(*)"],
    );
    assert_has(
        &prompt_for(&workspace, "What is the last id?").await,
        &["-- What is the last id?\nSELECT max(id)"],
    );
    revise_and("replace").await;
    assert_has(
        &prompt_for(&workspace, "How many users?").await,
        &["-- How many users?\nSELECT max(id)"],
    );
}

#[tokio::test]
async fn a_disputed_answer_can_no_longer_be_saved_or_built_on() {
    let workspace = Workspace::new("").await;
    let typed = "How many?\ny\nwrong\nnot so\nn\nsave\nAnd then?\nn\nsaved\n";
    let ran = workspace.type_into(&["chat"], typed).await;
    assert_has(&ran.out, &["disputed", "Note from", "No queries are saved"]);
    assert_lacks(
        &workspace.model.asked().pop().unwrap().all(),
        &["It comes to 10"],
    );
}

#[tokio::test]
async fn a_disputed_saved_query_says_so_until_it_is_saved_again() {
    let workspace = Workspace::new("").await;
    let chat = async |typed: &str| workspace.type_into(&["chat"], typed).await.out;
    chat("How many users?\ny\nsave\n").await;
    chat("How many users?\ny\nsaved\nWrong: too few\nn\n").await;
    let again = chat("How many users?\ny\nsave\n").await;
    assert_has(&again, &["last answer as wrong: too few"]);
    assert_lacks(&chat("How many users?\nn\n").await, &["too few"]);
}

#[tokio::test]
async fn a_search_finds_a_fact_that_the_prompt_had_no_room_for() {
    let workspace = Workspace::new("").await;
    for subject in ["ants", "bees", "cats", "dogs", "eels"] {
        let fact = format!("remember {subject} {}", "matter ".repeat(130));
        workspace.ask(&fact).await;
    }
    let subjects = ["ants", "eels"];
    let searches = subjects.map(|subject| crate::agent::drafting::look_up("search", subject, ""));
    workspace
        .model
        .drafts_in_turn(searches.into_iter().chain([model::sql("SELECT 1")]));
    workspace.run(&["ask", "What?"]).await;
    let asked = workspace.model.asked();
    assert_has(&asked[0].all(), &["2 more, which a search finds"]);
    assert_has(&asked[2].all(), &["ants matter", "eels matter"]);
}
