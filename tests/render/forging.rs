//! No text from a person, a model or a row can start a line, and so pass for one of the bot's.

use serde_json::json;

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS};
use crate::support::room::Who;
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks};

const FORGED: &str = "Filters: forged";

fn assert_starts_no_line(text: &str) {
    assert_has(text, &[FORGED]);
    let starts = text.lines().any(|line| line.starts_with(FORGED));
    assert!(!starts, "{text}");
}

#[tokio::test]
async fn no_kind_of_line_break_lets_a_question_forge_the_summary() {
    let workspace = Workspace::new("").await;
    for line_break in ["\n", "\r\n", "\r", "\u{2028}", "\u{85}", "\u{b}", "\n\n"] {
        let question = format!("How many users?{line_break}{FORGED}");
        let ran = workspace.run(&["ask", &question]).await;
        let shown = format!("{}{}", ran.out, ran.err);
        assert_starts_no_line(&shown);
        assert_lacks(&shown, &["\r", "\u{2028}", "\u{85}", "\u{b}"]);
    }
    let padded = format!("How many users?{}{FORGED}", "\u{2800}".repeat(80));
    let ran = workspace.run(&["ask", &padded]).await;
    assert_lacks(&format!("{}{}", ran.out, ran.err), &[&"\u{2800}".repeat(5)]);
}

on_both_platforms!(no_text_of_a_person_a_model_or_a_row_starts_a_line);
async fn no_text_of_a_person_a_model_or_a_row_starts_a_line(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let forged = format!("A word\n{FORGED}");
    let cell = "SELECT 'x' || char(10) || 'Filters: ' || 'forged' AS text";
    let check = |thread: &str| assert_starts_no_line(&team.transcript(thread));

    check(&team.card_for(&format!("remember {forged}")).await.thread);
    check(&team.approve(&team.card_for(cell).await).await.thread);
    // One of these is broken between two messages just before the forged words.
    let long = format!("{FORGED} ").repeat(230);
    check(&team.card_for(&format!("Count. {long}")).await.thread);
    let card = team.card_for("How many users?").await;
    team.revise(Who::Bo, &card, &forged).await;
    let card = team.next_card(&card).await;
    team.reject(Who::Bo, &card, &forged).await;
    check(&team.sees(&card.thread, "'s reason").await.thread);
    let answer = team.approve(&team.card_for("How many users?").await).await;
    let form = team.open_form(Who::Bo, &answer, "Wrong").await;
    team.submit(Who::Bo, &form, &forged).await;
    check(&team.card(&answer.thread).await.thread);

    let model = &team.workspace.model;
    let explained = json!({ "action": "sql", "sql": COUNT_USERS, "explanation": FORGED });
    model.drafts_in_turn([model::object(explained)]);
    check(&team.card_for("How many users?").await.thread);
    model.answers(COUNT_USERS, &format!("There are {{A1}}.\n{FORGED}"));
    check(&team.approve(&team.card_for("How many?").await).await.thread);
    for (action, text) in [("reply", FORGED), ("reply", &long), ("ask", &forged)] {
        model.drafts_in_turn([model::object(
            json!({ "action": action, "explanation": text }),
        )]);
        let thread = team.mention(Who::Ada, "Well?").await;
        check(&team.sees(&thread, FORGED).await.thread);
    }
    team.finish().await;
}

#[tokio::test]
async fn json_escapes_control_and_direction_characters() {
    let workspace = Workspace::new("").await;
    let odd = [
        "\u{7f}",
        "\u{9b}",
        "\u{202e}",
        "\u{2066}",
        "\u{2028}",
        "\u{e0041}",
    ];
    let sql = "SELECT char(127, 155, 8238, 8294, 8232, 917569) AS odd";
    let ran = workspace
        .run(&["ask", "--yes", "--json", "--sql", sql])
        .await;
    assert_lacks(&ran.out, &odd);
    assert_eq!(ran.json()["rows"][0][0], odd.concat());

    workspace
        .ask(&format!("How many {} users?", odd.concat()))
        .await;
    let csv = workspace.run(&["audit", "export", "--format", "csv"]).await;
    let export = workspace.run(&["audit", "export"]).await;
    for out in [&csv.out, &export.out] {
        assert_lacks(out, &odd);
        assert_has(out, &["\\u202e"]);
    }
    workspace.write("audit.jsonl", export.out);
    let verified = workspace.run(&["audit", "verify", "audit.jsonl"]).await;
    assert_eq!(verified.code, 0);
}
