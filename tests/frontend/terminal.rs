//! `chat` and `ask`, and both model clients behind them.

use serde_json::json;

use crate::support::model::{self, COUNT_USERS, Says};
use crate::support::servers::required;
use crate::support::team::signal;
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, string, until};

#[tokio::test]
async fn both_providers_complete_a_turn() {
    for provider in ["openai", "anthropic"] {
        let mut workspace = Workspace::new("").await;
        workspace.write("bot.toml", workspace.model.config(provider));
        workspace.set("ANTHROPIC_API_KEY", model::KEY);
        let answer = workspace.ask("How many users are there?").await;
        let expected = json!([
            "answered",
            "SELECT count(*) AS users\nFROM users",
            ["users"],
            [["10"]],
            false,
            "It comes to 10."
        ]);
        assert_eq!(
            json!(
                ["status", "sql", "columns", "rows", "truncated", "answer"].map(|key| &answer[key])
            ),
            expected
        );
        let today = jiff::Timestamp::now().strftime("%F").to_string();
        assert_has(
            &workspace.model.asked()[0].all(),
            &[
                "SQLite",
                "users(id INTEGER KEY, name TEXT",
                "user_id INTEGER -> users.id",
                "Return every row",
                &today,
            ],
        );
        assert_lacks(&workspace.model.asked()[0].system, &["Today is"]);
    }
}

#[tokio::test]
async fn anything_but_yes_means_no() {
    let workspace = Workspace::new("").await;
    for typed in ["", "\n", "n\n", "yeah, maybe\n"] {
        let ran = workspace
            .type_into(&["ask", "--json", "How many users?"], typed)
            .await;
        assert_eq!((ran.code, &ran.json()["status"]), (1, &json!("rejected")));
    }
    assert!(workspace.audited("run_started").await.is_empty());
    assert_eq!(
        workspace
            .type_into(&["ask", "How many users?"], "\u{FEFF}YES\r\n")
            .await
            .code,
        0
    );
}

#[tokio::test]
async fn a_waiting_turn_is_resumed_by_its_thread() {
    let workspace = Workspace::new("").await;
    let first = workspace.type_into(&[], "How many users?\nlater\n").await;
    assert_has(&first.out, &["Model: ", "Try: ", "SELECT count(*)"]);
    assert_lacks(&first.out, &["\u{1b}"]);
    let thread = first
        .err
        .split("--thread ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    assert_has(
        &workspace
            .type_into(&["chat", "--thread", thread], "y\nsave\n")
            .await
            .out,
        &["SELECT count(*)", "It comes to 10.", "saved this query"],
    );
    workspace
        .run(&["ask", "--yes", "--thread", "slack:T1:C1:1.2"])
        .await
        .fails_with(&["not a terminal thread"]);
    workspace
        .run(&["ask", "--yes", "--thread", "terminal:0"])
        .await
        .fails_with(&["no thread"]);
}

#[tokio::test]
async fn the_terminal_obeys_the_rules_of_review() {
    for rules in ["second_person = true", "approvers = [\"slack:U1\"]"] {
        let workspace = Workspace::new(&format!("[review]\n{rules}")).await;
        let ran = workspace
            .run(&["ask", "--yes", "--json", "How many users?"])
            .await;
        assert_eq!((ran.code, &ran.json()["status"]), (1, &json!("refused")));
        assert_lacks(&ran.err, &["Rejected"]);
        assert_eq!(workspace.audited("click_refused").await.len(), 1);
        assert!(
            workspace.audited("run_started").await.is_empty()
                && workspace.audited("rejected").await.is_empty()
        );
    }
}

#[tokio::test]
async fn sql_is_edited_in_the_users_editor() {
    let mut workspace = Workspace::new("").await;
    workspace.set("EDITOR", "sed -i 's/FROM users/FROM products/'");
    let ran = workspace
        .type_into(&["ask", "How many users?"], "e\ny\n")
        .await;
    assert_has(
        &ran.out,
        &["- FROM users", "+ FROM products", "It comes to 9."],
    );
}

#[tokio::test]
async fn ctrl_c_cancels_a_running_query() {
    let workspace = Workspace::new("").await;
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
    assert_eq!(workspace.ask_sql("SELECT 1").await["status"], "answered");
    let child = workspace
        .command(&["ask", "--yes", "--sql", endless])
        .spawn()
        .unwrap();
    until("the query to start", async || {
        (workspace.audited("run_started").await.len() == 2).then_some(())
    })
    .await;
    signal(&child, "INT");
    let output = child.wait_with_output().await.unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert_has(
        &String::from_utf8_lossy(&output.stdout),
        &["cancelled the query"],
    );
}

#[tokio::test]
async fn files_are_written_and_cells_cannot_drive_the_terminal() {
    let workspace = Workspace::new("").await;
    let sql = "SELECT status || char(27) || '[2J' AS status, count(*) AS n FROM orders GROUP BY 1";
    let ran = workspace
        .run(&[
            "ask", "--yes", "--sql", sql, "--csv", "out.csv", "--chart", "out.png",
        ])
        .await;
    assert_has(&ran.out, &["paid\u{FFFD}[2J"]);
    assert_has(&workspace.read("out.csv"), &["status,n\r\npaid\u{1b}[2J,"]);
    assert!(
        std::fs::read(workspace.path("out.png"))
            .unwrap()
            .starts_with(b"\x89PNG")
    );
}

#[tokio::test]
async fn sql_is_found_however_the_model_wraps_it() {
    let workspace = Workspace::new("").await;
    for reply in [
        "SELECT count(*)\n\nFROM users\nWHERE age > 40;",
        "select count(*) from users where age > 40",
        "Here it is:\nSELECT count(*) FROM users\nWHERE age > 40\n\nThis counts them.",
        "With pleasure. The query is: SELECT count(*) FROM users WHERE age > 40; It counts them.",
        "Use `SELECT count(*) FROM users WHERE age > 40` for that.",
        "SQLQuery: \"SELECT count(*) FROM \"users\" WHERE age > 40\"\nSQLResult: 7",
        "'select count(*) from users where age > 40'",
        "I should SELECT 1.</think>```\nSELECT count(*) FROM users WHERE age > 40\n```",
        "```sql\nSELECT 1\n```\nNo, rather:\n```SQL\r\nSELECT count(*) FROM users \
         WHERE age > 40\r\n```",
        "```sql SELECT count(*) FROM users WHERE name <> '```' AND age > 40```",
        "```json\n{\"sql\": \"SELECT count(*) FROM users WHERE age > 40\"}\n```",
        "SELECT count(*) FROM users WHERE age > 40 AND name <> '{\"sql\": \"SELECT 1\"}'",
    ] {
        workspace.model.drafts(move |_| model::text(reply));
        assert_eq!(
            workspace.ask("How many are over 40?").await["rows"],
            json!([["4"]]),
            "{reply}"
        );
    }
}

#[tokio::test]
async fn sql_that_cannot_be_told_from_its_wrapping_is_never_the_answer() {
    let workspace = Workspace::new("").await;
    workspace.model.drafts_in_turn([
        model::text("Query => [SELECT count(*) FROM users]"),
        model::sql(COUNT_USERS),
    ]);
    assert_eq!(workspace.ask("How many?").await["rows"], json!([["10"]]));
}

#[tokio::test]
async fn a_cut_off_or_refused_reply_proposes_nothing() {
    for provider in ["openai", "anthropic"] {
        let mut workspace = Workspace::new("").await;
        workspace.write("bot.toml", workspace.model.config(provider));
        workspace.set("ANTHROPIC_API_KEY", model::KEY);
        workspace
            .model
            .drafts(|_| Says::CutOff(COUNT_USERS.to_owned()));
        let answer = workspace.ask("How many are over 40?").await;
        assert_eq!(
            (&answer["status"], workspace.model.calls()),
            (&json!("failed"), 3)
        );
        assert_has(&string(&answer["answer"]), &["cut off"]);
        workspace.model.drafts(|_| Says::Refusal);
        assert_eq!(workspace.ask("How many?").await["status"], "refused");
        assert!(workspace.audited("proposed").await.is_empty());
    }
}

#[tokio::test]
async fn errors_go_back_to_the_model_three_times_at_most() {
    let workspace = Workspace::new("").await;
    workspace.model.drafts_in_turn(
        [
            "SELECT \"nmae\" FROM users",
            "SELECT abs(1, 2) FROM users",
            COUNT_USERS,
        ]
        .map(model::sql),
    );
    assert_eq!(workspace.ask("How many?").await["rows"], json!([["10"]]));
    assert_has(
        &workspace.model.asked()[2].all(),
        &["did you mean users.name?", "wrong number of arguments"],
    );
    assert_eq!(workspace.audited("proposed").await.len(), 1);

    workspace.model.drafts(|_| model::sql("DELETE FROM users"));
    let answer = workspace.ask("Remove them").await;
    assert_eq!(answer["status"], "refused");
    assert_has(&string(&answer["answer"]), &["3 attempts", "Only a query"]);
}

#[tokio::test]
async fn an_outage_is_retried_and_an_empty_account_is_not() {
    let workspace = Workspace::new("").await;
    let down = |status| Says::Status(status, json!({ "message": "Overloaded" }));
    workspace
        .model
        .drafts_in_turn([down(429), down(529), down(500), model::sql(COUNT_USERS)]);
    assert_eq!(workspace.ask("How many?").await["status"], "answered");

    let before = workspace.model.calls();
    workspace.model.drafts(|_| {
        Says::Status(
            429,
            json!({ "message": "No quota", "type": "insufficient_quota" }),
        )
    });
    assert_has(
        &string(&workspace.ask("How many?").await["answer"]),
        &["out of credit"],
    );
    assert_eq!(workspace.model.calls(), before + 1);
}

#[tokio::test]
async fn a_model_that_hangs_times_out() {
    let workspace = Workspace::new("timeout = \"300ms\"").await;
    workspace.model.drafts_in_turn([
        Says::After(std::time::Duration::from_secs(600), Says::Refusal.into()),
        model::sql(COUNT_USERS),
    ]);
    assert_eq!(workspace.ask("How many?").await["rows"], json!([["10"]]));
}

#[tokio::test]
#[ignore = "needs a llama.cpp server"]
async fn both_providers_complete_a_turn_on_a_real_server() {
    let base = required("COUNTERSIGN_TEST_MODEL_URL");
    for provider in ["openai", "anthropic"] {
        let workspace = Workspace::new("").await;
        workspace.write(
            "bot.toml",
            format!("[model]\nprovider = \"{provider}\"\nbase_url = \"{base}\"\nmax_tokens = 300"),
        );
        // A tiny model is often wrong, so it gets several questions, and must see one through.
        let mut answers = Vec::new();
        for _ in 0..12 {
            answers.push(
                workspace
                    .ask("How many users are there? Use SELECT COUNT(*) FROM users")
                    .await,
            );
            if answers.last().unwrap()["rows"] == json!([["10"]]) {
                break;
            }
        }
        assert_eq!(
            answers.last().unwrap()["rows"],
            json!([["10"]]),
            "{provider}: {answers:#?}"
        );
    }
}

#[tokio::test]
async fn a_turn_never_reports_the_rows_of_another() {
    let workspace = Workspace::new("").await;
    workspace.model.script(|asked| {
        if asked.is_draft {
            model::sql(COUNT_USERS)
        } else {
            Says::After(std::time::Duration::from_secs(600), Says::Refusal.into())
        }
    });
    let child = workspace
        .command(&["ask", "--yes", "--json", "How many users?"])
        .spawn()
        .unwrap();
    until("the wording call", async || {
        (workspace.model.calls() == 2).then_some(())
    })
    .await;
    signal(&child, "INT");
    let first: serde_json::Value =
        serde_json::from_slice(&child.wait_with_output().await.unwrap().stdout).unwrap();
    workspace.model.answers(COUNT_USERS, "Ten.");
    let second = workspace
        .run(&[
            "ask",
            "--json",
            "--thread",
            &string(&first["thread"]),
            "And now?",
        ])
        .await;
    assert_has(&second.err, &["Ten."]);
    assert_eq!(
        (&second.json()["status"], &second.json()["rows"]),
        (&json!("rejected"), &json!([]))
    );
}

#[tokio::test]
async fn sql_is_told_from_questions_and_a_revised_query_is_not_saved_under_the_old_one() {
    let workspace = Workspace::new("").await;
    assert_eq!(
        workspace
            .ask("/* mine */\n-- all\nselect max(age) from users")
            .await["rows"],
        json!([["60"]])
    );
    assert_eq!(
        workspace.ask("Explain order_items").await["rows"],
        json!([["10"]])
    );
    assert_has(
        &workspace
            .type_into(&["ask", "--sql", "SELECT 1"], "r\ncount them\ny\n")
            .await
            .out,
        &["Revision 2", "It comes to 10."],
    );
    let ran = workspace
        .type_into(
            &["chat"],
            "How many people?\nr\nonly over 40\ny\nsave\nsaved\n",
        )
        .await;
    assert_has(&ran.out, &["stands by itself", "No queries are saved"]);
}

/// Leaves two cards waiting, and returns their thread.
async fn two_waiting_cards(workspace: &Workspace) -> String {
    let typed = "SELECT 'first' AS one\nl\nSELECT 'second' AS two\nl\n";
    workspace.type_into(&["chat"], typed).await;
    string(&workspace.audited("asked").await[0]["thread"])
}

#[tokio::test]
async fn each_waiting_card_is_shown_just_before_its_own_prompt() {
    let workspace = Workspace::new("").await;
    let thread = two_waiting_cards(&workspace).await;
    let resumed = workspace
        .type_into(&["chat", "--thread", &thread], "y\nn\n")
        .await;
    let place = |text: &str| resumed.out.find(text).unwrap();
    assert!(place("SELECT 'first'") < place("The answer is first"));
    assert!(place("The answer is first") < place("SELECT 'second'"));
    assert!(place("SELECT 'second'") < place("Rejected by"));
}

#[tokio::test]
async fn a_card_that_a_typed_edit_brings_gets_its_prompt() {
    let workspace = Workspace::new("").await;
    let chat = workspace
        .type_into(&["chat"], "SELECT 1\nl\nedit SELECT 2\ny\n")
        .await;
    assert_has(&chat.out, &["The answer is 2."]);
    assert_eq!(workspace.model.calls(), 0);
}
