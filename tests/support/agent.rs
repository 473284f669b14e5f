//! An agent that calls the bot's MCP tools over plain HTTP.

use serde_json::{Value, json};

use super::room::Who;
use super::team::Team;
use super::until;

/// The client "claude", for which Ada answers in the first channel.
pub const CONFIG: &str = "[mcp]\nlisten = 0\n[mcp.clients.claude]\n\
    token_env = \"CLAUDE_TOKEN\"\nperson = \"@ada\"\nchannel = \"#1\"\n";
pub const TOKEN: &str = "claude-secret-0123456789abcdef0123456789";

/// Calls a tool of the bot that started last, and returns the result's object.
pub async fn call(team: &Team, tool: &str, arguments: Value) -> Value {
    let url = until("the address of MCP", async || {
        let log = team.workspace.read("bot.log");
        let urls = regex::regex!(r"http://\S+/mcp").find_iter(&log);
        urls.last().map(|url| url.as_str().to_owned())
    })
    .await;
    let params = json!({ "name": tool, "arguments": arguments });
    let request = reqwest::Client::new()
        .post(url)
        .bearer_auth(TOKEN)
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2025-11-25")
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }));
    let mut reply: Value = request.send().await.unwrap().json().await.unwrap();
    reply["result"]["structuredContent"].take()
}

/// Submits SQL, and does not wait for its approval.
pub async fn submit(team: &Team, sql: &str) -> Value {
    let arguments = json!({ "sql": sql, "reason": "To check a fix.", "wait_seconds": 0 });
    call(team, "submit_sql", arguments).await
}

/// Where a turn stands now.
pub async fn result(team: &Team, turn: &Value) -> Value {
    let arguments = json!({ "turn": turn, "wait_seconds": 0 });
    call(team, "get_result", arguments).await
}

/// A result with a line for each key, and without what differs from run to run.
pub fn outline(result: &Value) -> String {
    let line = |(key, value): (&String, &Value)| format!("{key}: {value}\n");
    let lines: String = result.as_object().unwrap().iter().map(line).collect();
    let varying = regex::regex!(r#"(?m)\b(link|thread|receipt|\w+_ms)("?: ?)("[^"]*"|\d+)"#);
    varying.replace_all(&lines, "$1$2<$1>").into_owned()
}

/// Has Bo approve a turn's card, once its thread has been opened.
pub async fn approve(team: &Team, turn: &Value) {
    let thread = until("the turn's thread", async || {
        let thread = result(team, turn).await["thread"].take();
        Some(thread.as_str()?.rsplit(':').next()?.to_owned())
    })
    .await;
    team.click(Who::Bo, &team.card(&thread).await, "Approve")
        .await;
}
