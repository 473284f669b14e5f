//! Models in a cloud: keys that expire, further headers, and each cloud's own form of request.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::support::model::{self, Server};
use crate::support::room::Who;
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, string};

/// It prints the file `key`, and leaves a line for each run.
const COMMAND: &str = r#"api_key_command = ["sh", "-c", "echo >> runs; cat key"]"#;

async fn answer(workspace: &Workspace) -> String {
    string(&workspace.ask("How many users?").await["answer"])
}

#[tokio::test]
async fn a_commands_key_is_reused_and_fetched_again_once_it_is_refused() {
    let mut team = Team::prepare(Kind::Slack, COMMAND).await;
    team.workspace.write("key", "expired-stand-in-secret\n");
    team.serve().await;
    let thread = team.mention(Who::Ada, "How many users?").await;
    team.sees(&thread, "rejected the key that `api_key_command` gave")
        .await;

    team.workspace.write("key", format!("{}\r\n", model::KEY));
    // A command is not run twice within a second.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    team.workspace.write("runs", "");
    for _ in 0..3 {
        team.approve(&team.card_for("How many users?").await).await;
    }
    assert_eq!(team.workspace.read("runs").lines().count(), 1);
    team.finish().await;
}

#[tokio::test]
async fn a_command_sees_the_env_file_and_its_arguments_stay_text() {
    let workspace = Workspace::new(r#"api_key_command = ["printenv", "vault_token"]"#).await;
    workspace.write(".env", format!("vault_token={}", model::KEY));
    assert_has(&answer(&workspace).await, &["It comes to 10."]);

    workspace.configure(r#"api_key_command = ["sh", "-c", "sleep 35 & echo $vault_token"]"#);
    assert_has(&answer(&workspace).await, &["It comes to 10."]);

    workspace.configure(r#"api_key_command = ["echo", "$vault_token; touch made"]"#);
    assert_has(&answer(&workspace).await, &["rejected the key"]);
    assert!(!workspace.path("made").exists());
}

#[tokio::test]
async fn a_command_that_fails_is_named_and_nothing_that_it_printed_is_shown() {
    for (command, cause) in [
        (r#"["no-such-program"]"#, "could not be started"),
        (
            r#"["sh", "-c", "echo stand-in-secret; echo stand-in-secret >&2; exit 3"]"#,
            "failed (exit status: 3)",
        ),
        (r#"["true"]"#, "printed nothing"),
        (
            r#"["printf", "Token:\nstand-in-secret"]"#,
            "more than one line",
        ),
        (r#"["yes", "stand-in-secret"]"#, "more than 64 KiB"),
    ] {
        let workspace = Workspace::new(&format!("api_key_command = {command}")).await;
        let ran = workspace.run(&["doctor"]).await;
        assert_has(&ran.out, &["`api_key_command`", cause]);
        assert_eq!(workspace.model.calls(), 0);
    }
}

#[tokio::test]
async fn a_mistake_in_a_command_or_a_header_stops_start_up() {
    let workspace = Workspace::new("").await;
    for (keys, advice) in [
        ("api_key_command = \"echo stand-in-secret\"", "as a list"),
        ("api_key_command = []", "as a list"),
        ("api_key_command = [\"true\"]", "needs a `provider`"),
        ("headers = \"x-key: stand-in-secret\"", "a table of text"),
        ("headers = { \"x key\" = \"a\" }", "letters, digits"),
        ("headers = { x = \"stand-in-secret\\nb: c\" }", "one line"),
    ] {
        workspace.write("bot.toml", format!("[model]\n{keys}\n"));
        workspace.run(&["ask", "Hello"]).await.fails_with(&[advice]);
    }
}

#[tokio::test]
async fn headers_are_sent_in_place_of_our_own_and_never_quoted() {
    let key = model::KEY;
    let keys = format!(r#"headers = {{ X-Team = "data", Authorization = "Bearer {key}" }}"#);
    let mut workspace = Workspace::new(&keys).await;
    workspace.set("OPENAI_API_KEY", "another-key");
    assert_has(&answer(&workspace).await, &["It comes to 10."]);
    let headers = &workspace.model.asked()[0].headers;
    assert_eq!(headers["x-team"], "data");
    assert_eq!(headers.get_all("authorization").iter().count(), 1);

    let quote = serde_json::json!({ "message": format!("no data for {key}") });
    let refusal = model::Says::Status(404, quote);
    workspace.model.script(move |_| refusal.clone());
    assert_has(&answer(&workspace).await, &["no data for ***"]);
}

async fn on_anthropic(server: Server) -> Workspace {
    let mut workspace = Workspace::new("").await;
    *workspace.model.server.lock().unwrap() = server;
    workspace.write("bot.toml", workspace.model.config("anthropic"));
    workspace.set("ANTHROPIC_API_KEY", model::KEY);
    workspace
}

#[tokio::test]
async fn a_key_of_no_one_workspace_is_sent_with_one() {
    let mut workspace = on_anthropic(Server::SharedKey).await;
    assert_lacks(&answer(&workspace).await, &["It comes to"]);
    workspace.set("ANTHROPIC_WORKSPACE_ID", "wrkspc_1");
    assert_has(&answer(&workspace).await, &["It comes to 10."]);
}

#[tokio::test]
async fn claude_on_bedrock_steps_down_from_a_schema_and_stays_there() {
    let workspace = on_anthropic(Server::Bedrock).await;
    let typed = "How many users?\ny\nAnd again?\ny\n";
    let ran = workspace.type_into(&["chat"], typed).await;
    assert_eq!(ran.out.matches("It comes to 10.").count(), 2, "{ran:?}");
    assert_eq!(workspace.model.refusals.load(Relaxed), 1);
}

#[tokio::test]
async fn claude_on_vertex_is_named_in_the_path() {
    let workspace = Workspace::new("").await;
    let section = workspace.model.config("anthropic");
    workspace.write("bot.toml", section.replace("/v1", model::VERTEX) + COMMAND);
    workspace.write("key", model::KEY);
    assert_has(&answer(&workspace).await, &["It comes to 10."]);
}
