//! First use: configuration as people save it, `init`, `doctor`, and the shape of the code itself.

use std::path::Path;
use std::sync::atomic::Ordering;

use serde_json::json;

use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Platform, Team};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, model};
use crate::{on_both_platforms, on_each_engine};

#[tokio::test]
async fn init_writes_working_files_and_overwrites_nothing() {
    let workspace = Workspace::new("").await;
    let ran = workspace.run(&["init", "--config", "new/bot.toml"]).await;
    assert_has(
        &ran.out,
        &[
            "Wrote new/bot.toml",
            "Wrote new/.env.example",
            "\"socket_mode_enabled\": true",
            "permissions=309237746688",
        ],
    );
    std::fs::copy(
        workspace.path("new/.env.example"),
        workspace.path("new/.env"),
    )
    .unwrap();
    assert_has(
        &workspace
            .run(&[
                "ask",
                "--config",
                "new/bot.toml",
                "--yes",
                "--sql",
                "SELECT count(*) FROM users",
            ])
            .await
            .out,
        &["The answer is 10."],
    );
    assert!(workspace.path("new/countersign.db").exists());

    // Every line that the file offers must be a real key.
    let offered = workspace
        .read("new/bot.toml")
        .lines()
        .map(|line| {
            line.strip_prefix("# ")
                .filter(|rest| rest.starts_with('[') || rest.contains(" = "))
                .unwrap_or(line)
                .to_owned()
                + "\n"
        })
        .collect::<String>();
    workspace.write("new/bot.toml", &offered);
    workspace
        .run(&["ask", "--config", "new/bot.toml", "--sql", "SELECT 1"])
        .await
        .fails_with(&["SHOP_URL is not set"]);
    assert_has(
        &workspace
            .run(&["init", "--config", "new/bot.toml"])
            .await
            .out,
        &["Kept new/bot.toml"],
    );
    assert_eq!(workspace.read("new/bot.toml"), offered);
}

#[tokio::test]
async fn files_from_windows_editors_work() {
    let mut workspace = Workspace::new("").await;
    workspace.env.retain(|(name, _)| name != "OPENAI_API_KEY");
    let config = workspace.model.config("OpenAI")
        + "[slack]\nchannels = [\"c0123\"]\n[review]\nexpires_after = \"2D\"\n";
    let utf16 = |text: &str| {
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<u8>>()
    };
    for encode in [
        &(|text: &str| text.as_bytes().to_vec()) as &dyn Fn(&str) -> Vec<u8>,
        &utf16,
    ] {
        workspace.write(
            "bot.toml",
            encode(&format!("\u{FEFF}{}", config.replace('\n', "\r\n"))),
        );
        workspace.write(
            ".env",
            encode(&format!(
                "\u{FEFF}OPENAI_API_KEY = \"{}\"\r\n\r\n# note\r\nOTHER=\r\n",
                model::KEY
            )),
        );
        assert_eq!(
            workspace.ask("How many users?").await["rows"],
            json!([["10"]])
        );
    }
    workspace.write(".env", "A=1\nOPENAI_API_KEY=stand-in-secret and more");
    workspace
        .run(&["ask", "How many?"])
        .await
        .fails_with(&[".env line 2"]);
}

#[tokio::test]
async fn each_mistake_is_one_line_with_its_cause() {
    let mut workspace = Workspace::new("").await;
    workspace.env.retain(|(name, _)| name == "HF_HUB_OFFLINE");
    let two = "[databases.a]\nurl = \"sample\"\n[databases.b]\nurl = \"sample\"\n";
    for (command, config, cause) in [
        (
            "chat",
            "[databases.shop]\nurl = \"sample\"\nhiden_tables = []",
            &[
                "bot.toml line 3",
                "unknown key `hiden_tables`",
                "hidden_tables",
            ][..],
        ),
        (
            "chat",
            "databases = \"postgres://me:stand-in-secret@host/db\"",
            &["line 1"],
        ),
        (
            "chat",
            "[databases.shop]\nurl = \"postgres://me:stand-in-secret@127.0.0.1:1/db",
            &["line 2"],
        ),
        (
            "chat",
            "[databases.shop]\nurl = \"postgres://me:stand-in-secret@127.0.0.1:1/db\"",
            &[
                "cannot reach database shop at postgres://127.0.0.1:1/db",
                "refused",
            ],
        ),
        (
            "chat",
            "[databases.shop]\nurl = \"mysql://me:stand-in-secret#1@127.0.0.1/db\"",
            &["percent-encode"],
        ),
        (
            "chat",
            "[databases.shop]\nurl = \"typo.db\"",
            &["no such file"],
        ),
        (
            "chat",
            "[databases.shop]\nurl = \"C:\\Users\\a.db\"",
            &["single quotes"],
        ),
        (
            "chat",
            "[databases.shop]\nurl = \"sample\"\ntimezone = \"Mars\"",
            &["line 3", "not a time zone"],
        ),
        (
            "chat",
            "[store]\nurl = \"postgres://me:stand-in-secret@127.0.0.1:1/db\"",
            &["cannot open the store"],
        ),
        (
            "chat",
            "[review]\napprovers = [\"alice\"]",
            &["line 2", "slack:U0123"],
        ),
        (
            "chat",
            "[model]\nprovider = \"anthropic\"",
            &["ANTHROPIC_API_KEY is not set"],
        ),
        ("chat", two, &["--database: a, b"]),
        (
            "serve",
            &format!("{two}[slack]\nchannels = [\"C1\"]"),
            &["channel C1 has no database"],
        ),
        ("serve", "", &["add [slack] or [discord]"]),
        (
            "serve",
            "[slack]\nchannels = [\"#data\"]",
            &["not a channel id"],
        ),
        ("serve", "[slack]", &["missing key `channels`"]),
        (
            "serve",
            "[discord]\nchannels = [1]",
            &["DISCORD_TOKEN is not set"],
        ),
    ] {
        workspace.write("bot.toml", config);
        workspace.run(&[command]).await.fails_with(cause);
    }
    assert!(!workspace.path("typo.db").exists());
    workspace
        .run(&["--config", "absent.toml"])
        .await
        .fails_with(&["cannot read absent.toml"]);
}

#[tokio::test]
async fn a_database_is_tried_with_no_file() {
    let workspace = Workspace::new("").await;
    workspace.sqlite(
        "my data.sqlite",
        "CREATE TABLE users (id); INSERT INTO users VALUES (1)",
    );
    assert_has(
        &workspace
            .type_into(
                &["chat", "--database-url", "my data.sqlite"],
                "How many?\ny\n",
            )
            .await
            .out,
        &["my data", "It comes to 1."],
    );
    assert_has(
        &workspace.run(&["--version"]).await.out,
        &[env!("CARGO_PKG_VERSION")],
    );
    assert_has(
        &workspace.run(&["completions", "bash"]).await.out,
        &["--database-url"],
    );
}

on_both_platforms!(doctor_passes_a_good_set_up_and_names_each_fault);
async fn doctor_passes_a_good_set_up_and_names_each_fault(kind: Kind) {
    let mut team = Team::prepare(kind, "").await;
    team.workspace.write(
        "bot.toml",
        team.workspace.read("bot.toml").replace(", \"C5\"", ""),
    );
    let ran = team.workspace.run(&["doctor"]).await;
    assert_eq!(ran.code, 0, "{ran:?}");
    assert_has(
        &ran.out,
        &[
            "store",
            "3 tables visible",
            "replied with SQL",
            "signed in as countersign",
        ],
    );

    team.configure("");
    team.workspace.model.drafts(|_| model::text("Hello!"));
    let (fault, token) = match &team.platform {
        Platform::Slack(slack) => {
            (
                slack.missing_scopes.lock().unwrap().push("files:write"),
                (
                    ["lacks files:write", "shared with another"],
                    "SLACK_BOT_TOKEN",
                ),
            )
                .1
        }
        Platform::Discord(discord) => {
            (
                discord.denied_permissions.store(1 << 15, Ordering::Relaxed),
                (["lacks Attach Files"; 2], "DISCORD_TOKEN"),
            )
                .1
        }
    };
    let ran = team.workspace.run(&["doctor"]).await;
    assert_eq!(ran.code, 1);
    assert_has(
        &ran.out,
        &[
            "FAIL  model: it answered, but not with SQL",
            fault[0],
            fault[1],
        ],
    );

    team.workspace.set(token, "wrong-stand-in-secret");
    team.workspace
        .run(&["serve"])
        .await
        .fails_with(&["rejected", token]);
}

#[tokio::test]
async fn serve_uses_the_built_in_model_only_when_told_to() {
    let mut team = Team::prepare(Kind::Slack, "").await;
    team.workspace.write("bot.toml", team.platform.config());
    team.workspace
        .env
        .retain(|(name, _)| name != "OPENAI_API_KEY");
    team.workspace
        .run(&["serve"])
        .await
        .fails_with(&["serve needs a model"]);
}

on_each_engine!(doctor_says_whether_the_login_could_write);
async fn doctor_says_whether_the_login_could_write(engine: Engine) {
    let workspace = Workspace::new("").await;
    let shop = Scratch::shop(engine, &workspace).await;
    workspace.configure(&shop.config());
    assert_eq!(
        workspace
            .run(&["doctor"])
            .await
            .out
            .contains("the login could write"),
        engine != Engine::Sqlite
    );
    workspace.configure(
        &shop
            .config()
            .replace(&shop.url, &shop.login("r", "SELECT").await),
    );
    assert_has(
        &workspace.run(&["doctor"]).await.out,
        &["the login cannot write"],
    );
}

fn sources(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => std::fs::read_to_string(path).unwrap_or_default(),
    }
}

#[test]
fn every_configuration_key_is_in_the_reference() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let reference = sources(&root.join("docs/configuration.md"));
    let scratch = tempfile::tempdir().unwrap();
    for section in [
        "store",
        "model",
        "databases.a",
        "databases.a.writes",
        "review",
        "slack",
        "charts",
        "limits",
        "telemetry",
    ] {
        // The error for an unknown key lists the known ones.
        std::fs::write(
            scratch.path().join("bot.toml"),
            format!("[{section}]\nzzz = 1"),
        )
        .unwrap();
        let error =
            countersign::internals::config::Config::load(Some(&scratch.path().join("bot.toml")))
                .unwrap_err()
                .to_string();
        let keys: Vec<String> = error
            .split_once("expected")
            .unwrap()
            .1
            .split('`')
            .skip(1)
            .step_by(2)
            .map(|key| format!("`{key}`"))
            .collect();
        assert!(!keys.is_empty());
        assert_has(
            &reference,
            &keys.iter().map(String::as_str).collect::<Vec<_>>(),
        );
    }
}
