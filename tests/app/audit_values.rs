//! The audit is kept for ever, so no value of a row gets into it.

use countersign::internals::ids::digest;
use serde_json::json;

use crate::support::room::{Place, Who};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, model, string};

const STAFF: &str = "CREATE TABLE staff (name TEXT, pay INTEGER);
    INSERT INTO staff VALUES ('Zelda Quimby', 987654), ('Otto', 5)";
const CONFIG: &str = "[databases.shop]\nurl = \"shop.db\"";
const BEST_PAID: &str = "SELECT name, pay FROM staff ORDER BY pay DESC LIMIT 1";
/// SQLite's message quotes the path that it is given.
const FAILS: &str = "SELECT json_extract('{}', name) AS part FROM staff";

async fn staff() -> Workspace {
    let workspace = Workspace::new(CONFIG).await;
    workspace.sqlite("shop.db", STAFF);
    workspace
}

async fn assert_no_value_in_the_audit(workspace: &Workspace) {
    let export = workspace.run(&["audit", "export"]).await.out;
    assert_lacks(&export, &["Zelda", "Quimby", "987654", "987,654"]);
}

#[tokio::test]
async fn an_answer_is_kept_with_its_references_and_its_digest() {
    let workspace = staff().await;
    let cases = [
        ("{A1} earns {B1}.", "{A1} earns {B1}."),
        ("Zelda Quimby earns 987654.", "{…} {…} earns {…}."),
        ("Quimbys pay is {B1}.", "{…} pay is {B1}."),
    ];
    for (wording, kept) in cases {
        workspace.model.answers(BEST_PAID, wording);
        let answer = string(&workspace.ask("Who earns most?").await["answer"]);
        assert_has(&answer, &["Quimby", "987654"]);
        let mut endings = workspace.audited("ended").await;
        endings.retain(|ending| ending["detail"]["text_digest"] == digest([&answer]));
        assert!(endings.iter().any(|own| own["detail"]["text"] == kept));
    }
    assert_no_value_in_the_audit(&workspace).await;
}

#[tokio::test]
async fn errors_replies_and_reports_are_kept_without_their_values() {
    let workspace = staff().await;
    let plan = format!("{BEST_PAID};\n{FAILS}");
    let finding = [json!({ "query": 1, "text": "Zelda Quimby earns {B1}." })];
    let drafts = [
        vec![model::sql(FAILS)],
        vec![model::object(
            json!({ "action": "reply", "explanation": "That was Zelda." }),
        )],
        vec![
            model::object(json!({ "action": "plan", "sql": plan, "explanation": "Looks." })),
            model::object(json!({ "finding": finding })),
        ],
    ];
    assert_has(&workspace.ask_sql(FAILS).await.to_string(), &["Zelda"]);
    for drafts in drafts {
        workspace.model.drafts_in_turn(drafts);
        assert_has(&workspace.ask("Who?").await.to_string(), &["Zelda"]);
    }
    assert_no_value_in_the_audit(&workspace).await;
}

#[tokio::test]
async fn a_schedules_changes_and_failures_are_kept_without_their_values() {
    let mut team = Team::prepare(Kind::Slack, CONFIG).await;
    team.workspace.sqlite("shop.db", STAFF);
    team.serve().await;
    let schedule = async |sql: &str| {
        let card = team
            .card_for(&format!("schedule \"0 9 1 1 *\" {sql}"))
            .await;
        team.click(Who::Bo, &card, "Approve").await;
        team.given_id(&card.thread).await
    };
    let channel = team.channel(Place::Listed);
    let id = schedule("SELECT name, sum(pay) AS pay FROM staff GROUP BY name").await;
    team.make_due(&id, 0).await;
    let first = team.sees(&channel, "Due at").await;
    team.sees(&first.id, "Receipt").await;
    team.workspace
        .sqlite("shop.db", "UPDATE staff SET pay = 7 WHERE pay > 5");
    team.make_due(&id, 0).await;
    team.sees(&channel, "987,654").await;
    team.make_due(&schedule(FAILS).await, 0).await;
    team.sees(&channel, "Zelda").await;
    team.finish().await;
    assert_no_value_in_the_audit(&team.workspace).await;
}

#[tokio::test]
async fn a_name_that_a_follow_up_recalls_is_not_kept() {
    let workspace = staff().await;
    workspace.model.script(|asked| {
        if !asked.is_draft {
            return model::text("Zélda Quimby earns {A1} more than that.");
        }
        model::object(json!({
            "action": "sql",
            "sql": "SELECT max(pay) - min(pay) AS gap FROM staff",
            "question": "How much more than the lowest pay does Zelda Quimby get?",
        }))
    });
    let answer = workspace
        .ask("How much more than the lowest is that?")
        .await;
    assert_has(&string(&answer["answer"]), &["Quimby"]);
    let ending = workspace.audited("ended").await.remove(0);
    assert_eq!(
        ending["detail"]["text"],
        "{…} {…} earns {A1} more than that."
    );
}
