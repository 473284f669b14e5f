//! The servers that copy a model API, each with its own ways, and what the providers cache.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use crate::support::model::{self, COUNT_USERS, Says, Server};
use crate::support::servers::required;
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, string};

const WIDE: &str = "[databases.shop]\nurl = \"wide.db\"\n";

async fn workspace_on(server: Server, config: &str) -> Workspace {
    let workspace = Workspace::new(config).await;
    *workspace.model.server.lock().unwrap() = server;
    workspace
}

/// Fills `wide.db` up to `users` and this many other tables.
fn add_tables(workspace: &Workspace, count: usize) {
    let table = |number| {
        format!(
            "CREATE TABLE IF NOT EXISTS shipment_{number} (id INTEGER PRIMARY KEY, customer_name \
             TEXT, created_at TEXT);"
        )
    };
    let tables: String = (0..count).map(table).collect();
    workspace.sqlite(
        "wide.db",
        &format!("BEGIN; CREATE TABLE IF NOT EXISTS users (id); {tables} COMMIT"),
    );
}

#[tokio::test]
async fn a_request_steps_down_to_what_its_server_takes_and_stays_there() {
    for (server, name, refusals, format) in [
        (Server::Gemini, "gemini-3-pro", 0, json!("json_schema")),
        (
            Server::Bedrock,
            "us.openai.gpt-oss-120b-1:0",
            0,
            json!("json_schema"),
        ),
        (Server::Bedrock, "an-alias", 1, json!("json_schema")),
        (Server::DeepSeek, "deepseek-chat", 1, json!("json_object")),
        (
            Server::Vllm { context: 4096 },
            "qwen",
            2,
            json!("json_schema"),
        ),
        (Server::Old, "gpt-6.2-sol", 4, json!(null)),
    ] {
        let workspace = workspace_on(server, &format!("name = \"{name}\"")).await;
        let ran = workspace
            .type_into(&["chat"], "How many users?\ny\nAnd again?\ny\n")
            .await;
        assert_eq!(
            ran.out.matches("It comes to 10.").count(),
            2,
            "{server:?}: {ran:?}"
        );
        assert_eq!(
            workspace.model.refusals.load(Relaxed),
            refusals,
            "{server:?}"
        );
        assert_eq!(
            workspace.model.asked()[2].body["response_format"]["type"],
            format,
            "{server:?}"
        );
    }
}

#[tokio::test]
async fn a_prompt_that_a_server_refuses_as_too_long_names_the_setting() {
    let workspace = workspace_on(Server::Vllm { context: 4096 }, WIDE).await;
    add_tables(&workspace, 250);
    assert_has(
        &string(&workspace.ask("How many users?").await["answer"]),
        &["length is 4096 tokens", "--max-model-len"],
    );
}

#[tokio::test]
async fn a_reply_to_a_prompt_that_was_cut_is_not_used() {
    for provider in ["openai", "anthropic"] {
        let mut workspace = workspace_on(Server::Ollama { context: 4096 }, "").await;
        workspace.write("bot.toml", workspace.model.config(provider) + WIDE);
        workspace.set("ANTHROPIC_API_KEY", model::KEY);
        // From well within the context to well past it, with the edge in small steps.
        for tables in [10, 150, 152, 154, 156, 158, 160, 162, 250] {
            add_tables(&workspace, tables);
            let calls = workspace.model.calls();
            let answer = string(&workspace.ask("How many users?").await["answer"]);
            let fits = workspace.model.asked()[calls].all().len() / 3 < 4096;
            let expected = if fits {
                ["It comes to 0."; 2]
            } else {
                ["read only 4,096 tokens", "OLLAMA_CONTEXT_LENGTH"]
            };
            assert_has(&answer, &expected);
        }
    }
}

#[tokio::test]
async fn a_repair_that_has_lost_its_question_and_tables_is_not_used() {
    let workspace = workspace_on(Server::Ollama { context: 7500 }, WIDE).await;
    add_tables(&workspace, 400);
    let long = format!(
        "SELECT nothing FROM users WHERE id IN ({}1)",
        "1, ".repeat(700)
    );
    workspace
        .model
        .drafts_in_turn([model::sql(&long), model::sql(COUNT_USERS)]);
    assert_has(
        &string(&workspace.ask("How many users?").await["answer"]),
        &["OLLAMA_CONTEXT_LENGTH"],
    );
    assert_eq!(workspace.audited("draft_failed").await.len(), 1);
}

#[tokio::test]
async fn a_count_that_never_changes_is_no_sign_of_a_cut() {
    let workspace = workspace_on(Server::Careless { tokens: 4096 }, WIDE).await;
    add_tables(&workspace, 250);
    workspace.model.answers(COUNT_USERS, "Just {A1}.");
    assert_eq!(workspace.ask("How many users?").await["answer"], "Just 0.");
}

#[tokio::test]
async fn doctor_tries_a_prompt_of_full_size() {
    let workspace = workspace_on(Server::Ollama { context: 4096 }, "").await;
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &["FAIL  model: the model's server read only 4,096 tokens"],
    );
    *workspace.model.server.lock().unwrap() = Server::Ollama { context: 16_384 };
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &["ok    model: it takes a prompt of 4"],
    );
}

/// `COUNTERSIGN_TEST_OLLAMA_MODEL` names a model on it, with a context of 4,096 tokens.
#[tokio::test]
#[ignore = "needs an Ollama server"]
async fn a_real_ollama_is_caught_cutting_a_prompt() {
    let base = required("COUNTERSIGN_TEST_OLLAMA_URL");
    let name = crate::support::servers::required("COUNTERSIGN_TEST_OLLAMA_MODEL");
    let workspace = Workspace::new("").await;
    workspace.write(
        "bot.toml",
        format!("[model]\nbase_url = \"{base}\"\nname = \"{name}\"\nmax_tokens = 40\n{WIDE}"),
    );
    for (tables, is_cut) in [(20, false), (185, true)] {
        add_tables(&workspace, tables);
        let answer = workspace.ask("How many users?").await;
        assert_eq!(
            string(&answer["answer"]).contains("OLLAMA_CONTEXT_LENGTH"),
            is_cut,
            "{answer}"
        );
    }
}

#[tokio::test]
async fn a_reply_is_found_in_parts_and_in_reasoning_but_not_in_musings() {
    let workspace = Workspace::new("").await;
    let says = |message| Says::Choice(json!({ "message": message, "finish_reason": "stop" }));
    let draft = json!({ "action": "sql", "sql": COUNT_USERS }).to_string();
    let (start, end) = draft.split_at(9);
    let thinking = json!({ "type": "thinking", "text": "SELECT 1" });
    for message in [
        json!({ "content": "", "reasoning_content": draft }),
        json!({
            "content": [
                thinking,
                { "type": "text", "text": start },
                { "type": "text", "text": end },
            ],
        }),
    ] {
        workspace.model.drafts_in_turn([says(message)]);
        assert_eq!(
            workspace.ask("How many users?").await["rows"],
            json!([["10"]])
        );
    }
    workspace.model.drafts_in_turn([says(
        json!({ "content": null, "reasoning_content": "Perhaps:\nSELECT 1" }),
    )]);
    assert_has(
        &string(&workspace.ask("How many users?").await["answer"]),
        &["empty or malformed"],
    );
}

#[tokio::test]
async fn a_failure_under_status_200_is_tried_again_and_never_posted() {
    let broken_off =
        Says::Choice(json!({ "message": { "content": "There are no" }, "finish_reason": "error" }));
    let workspace = Workspace::new("").await;
    workspace.model.drafts_in_turn([
        broken_off.clone(),
        Says::Status(200, json!({ "code": 502, "message": "Upstream error" })),
        Says::Status(200, json!({ "message": "The operation was aborted" })),
        model::sql(COUNT_USERS),
    ]);
    assert_eq!(
        workspace.ask("How many users?").await["answer"],
        "It comes to 10."
    );

    workspace.model.script(move |asked| {
        if asked.is_draft {
            model::sql(COUNT_USERS)
        } else {
            broken_off.clone()
        }
    });
    assert_eq!(
        workspace.ask("How many users?").await["answer"],
        "The answer is 10."
    );

    let calls = workspace.model.calls();
    workspace
        .model
        .drafts(|_| Says::Status(200, json!({ "code": 402, "message": "No credit" })));
    assert_has(
        &string(&workspace.ask("How many users?").await["answer"]),
        &["out of credit"],
    );
    assert_eq!(workspace.model.calls(), calls + 1);
}

#[tokio::test]
async fn the_variables_that_name_a_gateway_are_honoured() {
    for (vendor, path) in [("OPENAI", "/v1"), ("ANTHROPIC", "")] {
        let mut workspace = Workspace::new("").await;
        let variable = format!("{vendor}_BASE_URL");
        workspace.set(&format!("{vendor}_API_KEY"), model::KEY);
        // Were the variable ignored, the call would end at this closed port, and not leave the
        // machine.
        workspace.set("HTTPS_PROXY", "http://127.0.0.1:1");
        workspace.write("bot.toml", "");
        workspace.write(
            ".env",
            format!("{variable}=http://127.0.0.1:{}{path}", workspace.model.port),
        );
        assert_eq!(
            workspace.ask("How many users?").await["rows"],
            json!([["10"]])
        );

        workspace.set(&variable, "stand-in-secret.example/v1");
        workspace
            .run(&["ask", "How many users?"])
            .await
            .fails_with(&[&variable, "must be a URL"]);
        workspace.write("bot.toml", workspace.model.config(&vendor.to_lowercase()));
        assert_eq!(
            workspace.ask("How many users?").await["rows"],
            json!([["10"]])
        );
    }
}

#[tokio::test]
async fn only_what_another_call_can_reuse_is_cached() {
    for provider in ["openai", "anthropic"] {
        let mut workspace = Workspace::new("").await;
        workspace.write("bot.toml", workspace.model.config(provider) + WIDE);
        workspace.set("ANTHROPIC_API_KEY", model::KEY);
        add_tables(&workspace, 100);
        workspace.run(&["ask", "How many users?"]).await;
        workspace.run(&["ask", "Who are they?"]).await;
        let asked = workspace.model.asked();
        assert_eq!(asked[0].cached, asked[1].cached);
        assert_has(&asked[0].cached[0], &["shipment_99("]);
        assert_lacks(&asked[0].cached.concat(), &["Question:"]);

        // A large schema's tables are chosen for the question, and so are the same within a turn.
        add_tables(&workspace, 400);
        workspace.model.drafts_in_turn([
            model::sql("SELECT nothing FROM users"),
            model::sql(COUNT_USERS),
        ]);
        workspace.run(&["ask", "How many users?"]).await;
        let asked = workspace.model.asked();
        assert_eq!(asked[2].cached, asked[3].cached);
        assert_has(asked[2].cached.last().unwrap(), &["users(id"]);
    }
}
