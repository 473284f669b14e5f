//! Agents, over MCP: their calls through the official client, and the HTTP beneath those.

mod calls;
mod http;

use crate::support::team::{Kind, Team};
use crate::support::until;

const TOKEN: &str = "claude-secret-0123456789abcdef0123456789";
const OTHER_TOKEN: &str = "cursor-secret-0123456789abcdef0123456789";

/// The clients "claude" and "cursor", both Ada's. `config` may start with more keys of `[mcp]`.
fn with_clients(config: &str) -> String {
    let client = |name: &str| {
        format!(
            "[mcp.clients.{name}]\ntoken_env = \"{}_TOKEN\"\nperson = \"@ada\"\nchannel = \"#1\"\n",
            name.to_uppercase()
        )
    };
    format!(
        "{}{}[mcp]\nlisten = 0\n{config}",
        client("claude"),
        client("cursor")
    )
}

async fn prepare(kind: Kind, config: &str) -> Team {
    let mut team = Team::prepare(kind, &with_clients(config)).await;
    team.workspace.set("CLAUDE_TOKEN", TOKEN);
    team.workspace.set("CURSOR_TOKEN", OTHER_TOKEN);
    team
}

/// Starts one more replica, and returns its URL.
async fn serve(team: &mut Team) -> String {
    let log = team.workspace.path("bot.log");
    let urls = || {
        let log = std::fs::read_to_string(&log).unwrap_or_default();
        let found = regex::regex!(r"http://\S+/mcp").find_iter(&log);
        Vec::from_iter(found.map(|url| url.as_str().to_owned()))
    };
    let known = urls().len();
    team.serve().await;
    until("the address of MCP", async || urls().get(known).cloned()).await
}

async fn start(kind: Kind, config: &str) -> (Team, String) {
    let mut team = prepare(kind, config).await;
    let url = serve(&mut team).await;
    (team, url)
}
