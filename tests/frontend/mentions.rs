//! Mentions as people really send them: pasted, attached, edited, and through other apps.

use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::straighten;
use serde_json::json;

use countersign::internals::app::chat::{Chat, Opening};
use countersign::internals::config::Config;
use countersign::internals::frontend::discord::Discord;
use countersign::internals::frontend::slack::Slack;
use countersign::internals::ids::ChannelId;
use countersign::internals::render::{self, Part};

use crate::on_both_platforms;
use crate::support::model::{self, COUNT_USERS, Says};
use crate::support::room::{Place, Who};
use crate::support::team::{Kind, Team};
use crate::support::workspace::Workspace;
use crate::support::{PATIENCE, assert_has, discord, slack, until};

#[test]
fn only_what_stands_outside_quotes_is_straightened() {
    for (dialect, typed, straight) in [
        (
            Dialect::Sqlite,
            "SELECT\u{A0}a\u{202F}FROM\u{3000}t",
            "SELECT a FROM t",
        ),
        (
            Dialect::Sqlite,
            "a = ‘Bo’ AND “b c” = ’x'",
            "a = 'Bo' AND \"b c\" = 'x'",
        ),
        (Dialect::Sqlite, "a = ‘O’‘Brien’", "a = 'O''Brien'"),
        (
            Dialect::Sqlite,
            "a = ‘say “hi”\u{A0}’, „it’s“",
            "a = 'say “hi”\u{A0}', \"it’s\"",
        ),
        (
            Dialect::Sqlite,
            "a = 'O’Brien\u{A0}“x”'\u{A0}, [it’s]",
            "a = 'O’Brien\u{A0}“x”' , [it’s]",
        ),
        (
            Dialect::Sqlite,
            "1 -- it’s\u{A0}so\n, ‘a’ /* ’ */",
            "1 -- it’s so\n, 'a' /* ’ */",
        ),
        (
            Dialect::Sqlite,
            "a = ‘-- é’\u{A0}AND b = ‘open",
            "a = '-- é' AND b = ‘open",
        ),
        (
            Dialect::Postgres,
            "$$it’s$$, E‘a\\’b’",
            "$$it’s$$, E'a\\'b'",
        ),
        (
            Dialect::Mysql,
            "'a\\'’', `it’s`, “b”",
            "'a\\'’', `it’s`, \"b\"",
        ),
        (Dialect::Bigquery, "‘‘‘it’s’’’", "'''it's'''"),
    ] {
        assert_eq!(straighten(typed, dialect), straight);
    }
}

#[test]
fn straightening_gives_back_the_sql_that_a_keyboard_curled() {
    let mut random = fastrand::Rng::with_seed(3);
    let pieces = [
        "'a'",
        "''",
        "'it''s'",
        "\"n\"",
        "'é\u{4E2D}'",
        " ",
        "x",
        ",",
        "(",
        "--c\n",
        "/*c*/",
    ];
    for _ in 0..2000 {
        let sql: String = (0..8)
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        let curl = |letter| match letter {
            '\'' => ['‘', '’'][random.usize(..2)],
            '"' => ['“', '”'][random.usize(..2)],
            ' ' => '\u{A0}',
            other => other,
        };
        assert_eq!(
            straighten(
                &sql.chars().map(curl).collect::<String>(),
                Dialect::Postgres
            ),
            sql
        );
    }
}

on_both_platforms!(pasted_sql_is_straightened_in_a_mention_and_in_a_form);
async fn pasted_sql_is_straightened_in_a_mention_and_in_a_form(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let card = team
        .card_for("select count(*) from orders\u{A0}where status = ‘paid’")
        .await;
    assert_has(&card.text, &["where status = 'paid'"]);
    let form = team.open_form(Who::Bo, &card, "Edit").await;
    team.submit(
        Who::Bo,
        &form,
        "SELECT\u{A0}“age” FROM users WHERE name = ‘Amara Okafor’",
    )
    .await;
    let edited = team.next_card(&card).await;
    assert_has(&edited.text, &["SELECT \"age\"", "name = 'Amara Okafor'"]);
    assert_has(&team.approve(&edited).await.text, &["The answer is 34."]);
    assert!(
        team.workspace
            .model
            .asked()
            .iter()
            .all(|asked| !asked.is_draft)
    );
    team.finish().await;
}

#[tokio::test]
async fn pasted_sql_is_straightened_in_the_terminal() {
    let workspace = Workspace::new("").await;
    assert_eq!(
        workspace.value_of("SELECT\u{A0}‘it’’s’ || '’'").await,
        "it's’"
    );
}

#[tokio::test]
async fn a_link_that_slack_has_shortened_keeps_its_whole_address() {
    let mut team = Team::start(Kind::Slack, "").await;
    let long = "https://www.shop.example/a/very/long/path?a=1&amp;b=2";
    for (sent, typed) in [
        (format!("<{long}|shop.example/a/very/…>"), long),
        (format!("<{long}|https://www.shop.example/a/[…]b=2>"), long),
        (format!("<{long}|www.shop.example/a/very/long/path>"), long),
        (format!("<{long}|and so on…>"), "and so on…"),
        (
            "<http://shop.example/a|shop.example/a>".to_owned(),
            "shop.example/a",
        ),
        (
            "<mailto:a@shop.example|a@shop.example>".to_owned(),
            "a@shop.example",
        ),
    ] {
        let mut said = team.compose(Who::Ada, Place::Listed, None, "");
        said.event["event"]["text"] = json!(format!("<@UBOT> SELECT '{sent}' AS link"));
        team.deliver(&said).await;
        assert_has(
            &team.card(&said.thread).await.text,
            &[&format!("SELECT '{}' AS", typed.replace("&amp;", "&"))],
        );
    }
    team.finish().await;
}

#[tokio::test]
async fn a_person_who_posts_through_an_app_is_answered() {
    let mut team = Team::start(Kind::Slack, "").await;
    let mut said = team.compose(Who::Ada, Place::Listed, None, "How many users?");
    said.event["event"]["bot_id"] = json!("B7");
    team.deliver(&said).await;
    assert_has(&team.card(&said.thread).await.text, &["ada asks"]);
    team.finish().await;
}

/// Mentions the bot with these files, and returns the thread.
async fn send_files(team: &Team, text: &str, files: &[(&str, &[u8])]) -> String {
    let mut said = team.compose(Who::Ada, Place::Listed, None, text);
    files
        .iter()
        .for_each(|(name, bytes)| team.attach(&mut said, name, bytes));
    assert!(team.deliver(&said).await);
    said.thread
}

on_both_platforms!(an_attached_file_is_read_or_named);
async fn an_attached_file_is_read_or_named(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let sql = "\u{FEFF}-- The oldest\rSELECT max(age)\r\nFROM users";
    let utf16: Vec<u8> = sql.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [sql.as_bytes(), &utf16] {
        let thread = send_files(
            &team,
            "",
            &[
                ("plot.png", b"x"),
                ("Oldest.SQL", bytes),
                ("more.sql", b"x"),
            ],
        )
        .await;
        assert_has(
            &team.approve(&team.card(&thread).await).await.text,
            &["The answer is 60."],
        );
        assert_has(
            &team.transcript(&thread),
            &[
                "I did not read plot.png: I read only .sql",
                "more.sql: I read only one file",
            ],
        );
    }
    for (name, sql) in [
        ("q.sql", "select age from users"),
        ("q.txt", "SELECT age FROM users"),
    ] {
        let thread = send_files(&team, "please run this", &[(name, sql.as_bytes())]).await;
        assert_has(&team.card(&thread).await.text, &["asks to run SQL", "age"]);
    }
    team.sees(
        &send_files(&team, "", &[("q.sql", b" ")]).await,
        "I did not read q.sql: it is empty",
    )
    .await;
    let thread = send_files(&team, "How many users?", &[("users.pdf", b"a,b")]).await;
    team.card(&thread).await;
    team.sees(&thread, "I did not read users.pdf").await;

    let calls = team.workspace.model.calls();
    let thread = send_files(&team, "Run this", &[("old.sql", b"SELECT 'Zo\xEB'")]).await;
    team.sees(&thread, "I did not read old.sql: it is not UTF-8")
        .await;
    team.finish().await;
    assert_eq!(team.workspace.model.calls(), calls);
}

#[tokio::test]
async fn slack_files_are_fetched_only_from_slack_and_only_with_the_scope() {
    let mut team = Team::start(Kind::Slack, "").await;
    let mut snippet = team.compose(Who::Ada, Place::Listed, None, "");
    team.attach(&mut snippet, "Untitled", b"SELECT 1");
    snippet.event["event"]["files"][0]["filetype"] = json!("sql");
    team.deliver(&snippet).await;
    team.card(&snippet.thread).await;

    let mut linked = team.compose(Who::Ada, Place::Listed, None, "");
    let elsewhere = format!("http://127.0.0.1:{}/query.sql", team.workspace.model.port);
    linked.event["event"]["files"] =
        json!([{ "name": "query.sql", "mode": "external", "url_private": elsewhere }]);
    team.deliver(&linked).await;
    team.sees(
        &linked.thread,
        "I did not read query.sql: it is kept elsewhere",
    )
    .await;

    team.slack()
        .missing_scopes
        .lock()
        .unwrap()
        .push("files:read");
    team.sees(
        &send_files(&team, "", &[("query.sql", b"SELECT 1")]).await,
        "the scope files:read",
    )
    .await;
    team.finish().await;
}

#[tokio::test]
async fn trying_again_does_not_lengthen_a_lockout() {
    let mut team = Team::start(Kind::Slack, "[limits]\nquestions_per_hour = 1").await;
    let card = team.card_for("How many users?").await;
    team.sees(
        &team.mention(Who::Ada, "And now?").await,
        "limit of 1 question an hour",
    )
    .await;
    let an_hour_ago = format!(
        "UPDATE countersign_turns SET asked_ms = asked_ms - 3600000 WHERE id = '{}'",
        card.turn()
    );
    team.workspace.sqlite("countersign.db", &an_hour_ago);
    team.card_for("And now?").await;
    team.finish().await;
}

on_both_platforms!(editing_a_question_withdraws_its_card_and_brings_another);
async fn editing_a_question_withdraws_its_card_and_brings_another(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    team.workspace.model.drafts_in_turn([
        model::sql(COUNT_USERS),
        model::sql("SELECT count(*) FROM products"),
    ]);
    let said = team.compose(Who::Ada, Place::Listed, None, "How many users?");
    team.deliver(&said).await;
    let old = team.card(&said.thread).await;
    team.edit(&said, "How many products?").await;
    let new = team.next_card(&old).await;
    assert_has(&new.text, &["How many products?"]);
    assert!(
        team.sees(
            &said.thread,
            "Withdrawn with an edit to the question by ada"
        )
        .await
        .buttons
        .is_empty()
    );
    team.click(Who::Bo, &old, "Approve").await;
    team.is_told(Who::Bo, &said.thread, "out of date").await;
    assert_has(&team.approve(&new).await.text, &["It comes to 9."]);

    team.edit(&said, "How many orders?").await;
    team.sees(&said.thread, "its card had already been decided")
        .await;
    team.finish().await;
    assert_eq!(
        team.transcript(&said.thread)
            .matches("The question was edited")
            .count(),
        2
    );
    assert_has(
        &team
            .workspace
            .run(&["audit", "--outcome", "withdrawn"])
            .await
            .out,
        &["How many users?"],
    );
    assert_eq!(
        team.workspace.model.asked()[1].messages.len(),
        1,
        "the old wording is no part of the history"
    );
}

on_both_platforms!(editing_a_question_stops_the_draft_of_its_old_wording);
async fn editing_a_question_stops_the_draft_of_its_old_wording(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let slow = Says::After(PATIENCE * 2, model::sql(COUNT_USERS).into());
    team.workspace
        .model
        .drafts_in_turn([slow, model::sql("SELECT count(*) FROM products")]);
    let said = team.compose(Who::Ada, Place::Listed, None, "How many users?");
    team.deliver(&said).await;
    until("the model call", async || {
        (team.workspace.model.calls() == 1).then_some(())
    })
    .await;
    team.edit(&said, "How many products?").await;
    assert_has(
        &team.card(&said.thread).await.text,
        &["How many products?", "FROM products"],
    );
    team.finish().await;
}

#[tokio::test]
async fn a_typo_can_be_edited_away_and_each_wording_counts_toward_the_limit() {
    let mut team = Team::start(Kind::Slack, "[limits]\nquestions_per_hour = 2").await;
    let said = team.compose(Who::Ada, Place::Listed, None, "SELECT aeg FROM users");
    team.deliver(&said).await;
    team.sees(&said.thread, "There is no column aeg").await;
    team.edit(&said, "SELECT age FROM users").await;
    team.card(&said.thread).await;
    team.edit(&said, "SELECT aeg FROM users").await;
    team.sees(&said.thread, "limit of 2 questions an hour")
        .await;
    team.finish().await;
    assert_eq!(team.workspace.audited("asked").await.len(), 3);
}

#[tokio::test]
async fn a_slack_mention_with_no_id_starts_no_turn() {
    let mut team = Team::start(Kind::Slack, "").await;
    let mut said = team.compose(Who::Ada, Place::Listed, None, "Has this an id?");
    said.event["event"].as_object_mut().unwrap().remove("ts");
    assert!(team.deliver(&said).await);
    team.finish().await;
    assert_has(
        &team.workspace.read("bot.log"),
        &["cannot read an event from Slack"],
    );
    assert_has(
        &team.workspace.run(&["audit"]).await.out,
        &["No turns match."],
    );
}

on_both_platforms!(a_chat_opens_a_thread_that_takes_posts);
async fn a_chat_opens_a_thread_that_takes_posts(kind: Kind) {
    let team = Team::prepare(kind, "").await;
    let tokens = format!(
        "SLACK_BOT_TOKEN={}\nSLACK_APP_TOKEN={}\nDISCORD_TOKEN={}",
        slack::BOT_TOKEN,
        slack::APP_TOKEN,
        discord::TOKEN
    );
    team.workspace.write(".env", tokens);
    let config = Config::load(Some(&team.workspace.path("bot.toml"))).unwrap();
    let platform = config.slack.as_ref().or(config.discord.as_ref()).unwrap();
    let chat: Box<dyn Chat> = match kind {
        Kind::Slack => Box::new(Slack::connect(&config, platform).await.unwrap()),
        Kind::Discord => Box::new(Discord::connect(&config, platform).await.unwrap()),
    };
    let opening = Opening {
        title: "Monday".to_owned(),
        message: render::private("The weekly report"),
    };
    let opened = chat
        .open_thread(&platform.channels[0], "opening", &opening)
        .await
        .unwrap();
    let part = Part::Message(render::private("Its first line"));
    chat.post(&opened.address, "line", &part).await.unwrap();

    assert_has(
        &team.transcript(platform.channels[0].as_str()),
        &["The weekly report"],
    );
    assert_has(
        &team.transcript(opened.address.innermost()),
        &["Its first line"],
    );
    assert!(opened.thread.as_str().ends_with(opened.address.innermost()));
    let unlisted = ChannelId::from_number(999);
    assert!(
        chat.open_thread(&unlisted, "elsewhere", &opening)
            .await
            .is_err()
    );
}
