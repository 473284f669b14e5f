//! The limits, when requests overlap and when inputs are as large as they may be.

use std::time::Duration;

use countersign::internals::config::{DatabaseConfig, DatabaseUrl, Env};
use countersign::internals::warehouse;
use futures_util::future::join_all;
use serde_json::json;

use crate::on_both_platforms;
use crate::support::room::{Call, Fault, Place, Seen, Who};
use crate::support::servers::{Engine, Scratch, connect};
use crate::support::team::{Kind, Team};
use crate::support::workbook::workbook;
use crate::support::workspace::Workspace;
use crate::support::{agent, assert_has, assert_lacks, items, model, string, until};

/// A thousand rows of 600 bytes.
const LARGE: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n \
    WHERE i < 1000) SELECT i, hex(zeroblob(300)) AS padding FROM n";
const LITTLE_MEMORY: &str = "[limits]\nmemory = \"1 MiB\"\n";

async fn send(team: &Team, who: Who, name: &str, bytes: &[u8]) -> String {
    let mut said = team.compose(who, Place::Listed, None, "");
    team.attach(&mut said, name, bytes);
    assert!(team.deliver(&said).await);
    said.thread
}

/// A large result's rows stay in hand until the faults are cleared, as its file cannot be sent.
async fn fill_memory(team: &Team) -> Seen {
    let card = team.card_for(LARGE).await;
    team.room().state().faults = vec![(Call::Upload, Fault::RateLimit); 100];
    team.click(Who::Bo, &card, "Approve").await;
    let is_held_up = async || (team.room().state().injected > 0).then_some(());
    until("the upload", is_held_up).await;
    card
}

fn lines(file: &[u8]) -> usize {
    String::from_utf8_lossy(file).lines().count()
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn results_plans_and_files_take_turns_in_a_budget_that_holds_just_one() {
    let mut team = Team::start(Kind::Discord, &format!("{LITTLE_MEMORY}queries = 2")).await;
    let plan = format!("```\n{LARGE}\n```\n```\n{LARGE} ORDER BY 1 DESC\n```");
    let csv = format!(
        "id,note\n{}",
        format!("1,{}\n", "x".repeat(600)).repeat(1000)
    );
    let deliver = async |sql: &str| {
        let card = team.card_for(sql).await;
        team.click(Who::Bo, &card, "Approve").await;
        assert_eq!(lines(&team.file(&card.thread, ".csv").await), 1001);
    };
    let read_back = async |_| {
        let thread = send(&team, Who::Ada, "notes.csv", csv.as_bytes()).await;
        team.sees(&thread, "notes (1,000 rows)").await;
        team.follow_up(Who::Ada, &thread, "SELECT * FROM notes")
            .await;
        team.approve(&team.card(&thread).await).await;
        assert_eq!(lines(&team.file(&thread, ".csv").await), 1001);
    };
    tokio::join!(
        join_all([LARGE, &plan, LARGE, &plan].map(deliver)),
        join_all((0..3).map(read_back)),
    );
    team.finish().await;
}

#[tokio::test]
async fn a_large_result_waits_for_memory_and_a_small_one_does_not() {
    let config = format!("{LITTLE_MEMORY}[databases.shop]\nurl = \"sample\"\ntimeout = \"1s\"");
    let mut team = Team::start(Kind::Slack, &config).await;
    let waiting = team.card_for(LARGE).await;
    let held = fill_memory(&team).await;
    team.click(Who::Bo, &waiting, "Approve").await;
    team.approve(&team.card_for("SELECT 1 AS one").await).await;
    team.sees(&waiting.thread, "fill the bot's `memory`").await;
    team.room().state().faults.clear();
    for card in [held, waiting] {
        assert_eq!(lines(&team.file(&card.thread, ".csv").await), 1001);
        assert_lacks(&team.transcript(&card.thread), &["ran past the limit"]);
    }
    team.finish().await;
}

#[tokio::test]
async fn a_result_that_an_agent_is_paging_through_gives_way() {
    let mut team = Team::prepare(Kind::Slack, &format!("{LITTLE_MEMORY}{}", agent::CONFIG)).await;
    team.workspace.set("CLAUDE_TOKEN", agent::TOKEN);
    team.serve().await;
    let turn = agent::submit(&team, LARGE).await["turn"].clone();
    agent::approve(&team, &turn).await;
    let mut numbers = Vec::new();
    while numbers.len() < 1000 {
        let page = json!({ "turn": turn, "offset": numbers.len() });
        let page = agent::call(&team, "get_result", page).await;
        if numbers.is_empty() {
            team.approve(&team.card_for(LARGE).await).await;
        }
        assert_eq!(page["status"], "answered");
        numbers.extend(items(&page["rows"]).iter().map(|row| string(&row[0])));
    }
    assert_eq!(numbers, Vec::from_iter((1..=1000).map(|i| i.to_string())));
    team.finish().await;
}

/// Two replicas where the store allows it.
async fn on_store(engine: Engine, config: &str) -> (Team, String) {
    let mut team = Team::prepare(Kind::Slack, config).await;
    let mut url = format!(
        "sqlite://{}",
        team.workspace.path("countersign.db").display()
    );
    if engine == Engine::Postgres {
        url = Scratch::new(engine, &team.workspace).await.url;
        team.configure(&format!("[store]\nurl = \"{url}\"\n{config}"));
        team.serve().await;
    }
    team.serve().await;
    (team, url)
}

async fn limits_hold_when_requests_overlap(engine: Engine) {
    let config = "[limits]\nquestions_per_hour = 12\nschedules_per_channel = 2";
    let (mut team, store) = on_store(engine, config).await;
    let ask = async |_| {
        let thread = team.mention(Who::Cy, "SELECT 1").await;
        let reply = team.sees(&thread, "").await;
        reply.button("Approve").is_some()
    };
    let accepted = join_all((0..30).map(ask)).await;
    assert_eq!(accepted.into_iter().filter(|own| *own).count(), 12);

    let approve_all = async |cards: Vec<Seen>, refusal: &str| {
        let approve = async |card: &Seen| {
            team.click(Who::Bo, card, "Approve").await;
            let is_decided =
                |seen: &Seen| seen.text.contains(refusal) || seen.text.contains("Approved by");
            let decided = team.wait(&card.thread, "a decision", is_decided).await;
            decided.private_to.is_none()
        };
        let approved = join_all(cards.iter().map(approve)).await;
        approved.into_iter().filter(|own| *own).count()
    };
    let schedule = |_| team.card_for("schedule \"0 0 29 2 *\" SELECT 1");
    let schedules = join_all((0..5).map(schedule)).await;
    assert_eq!(approve_all(schedules, "limit of 2").await, 2);

    let first = team.card_for("remember Fact 0 holds").await;
    assert_eq!(approve_all(vec![first], "limit of 500").await, 1);
    let copy = "INSERT INTO countersign_standing (id, warehouse, given_ms, body, audience)
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 497)
        SELECT id || i, warehouse, given_ms, body, audience FROM countersign_standing, n";
    sqlx::raw_sql(copy)
        .execute(&mut connect(&store).await)
        .await
        .unwrap();
    let fact = async |number| {
        team.card_for(&format!("remember Fact {number} holds"))
            .await
    };
    let facts = join_all((1..=6).map(fact)).await;
    assert_eq!(approve_all(facts, "limit of 500").await, 2);
    team.finish().await;
}

#[tokio::test]
async fn limits_hold_on_sqlite() {
    limits_hold_when_requests_overlap(Engine::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; use tests/run"]
async fn limits_hold_on_postgres() {
    limits_hold_when_requests_overlap(Engine::Postgres).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and DuckDB; use tests/run"]
async fn one_persons_unreadable_files_leave_room_for_everyone_elses() {
    let (mut team, _) = on_store(Engine::Postgres, "[limits]\nfile_bytes = 10").await;
    let flood = async |_| {
        let thread = send(&team, Who::Ada, "broken.csv", &[0; 10]).await;
        team.sees(&thread, "").await.text
    };
    let replies = join_all((0..110).map(flood)).await;
    let count = |words| replies.iter().filter(|own| own.contains(words)).count();
    assert_eq!(
        (count("could not use"), count("too many of your files")),
        (25, 85)
    );
    let thread = send(&team, Who::Bo, "ids.csv", b"id\n1\n").await;
    team.sees(&thread, "ids (1 row)").await;
    team.finish().await;
}

on_both_platforms!(a_file_that_the_store_has_no_room_for_gets_a_reply_at_once);
async fn a_file_that_the_store_has_no_room_for_gets_a_reply_at_once(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    team.alter_store(
        "CREATE TRIGGER full BEFORE INSERT ON countersign_files WHEN new.bytes > 0
         BEGIN SELECT raise(ABORT, 'database or disk is full'); END",
    );
    let thread = send(&team, Who::Ada, "ids.csv", b"id\n1\n").await;
    team.sees(
        &thread,
        "I did not read ids.csv: my store would not take it",
    )
    .await;
    // Each event may come twice.
    assert!(team.room().state().downloads <= 2);
    team.finish().await;
}

on_both_platforms!(
    #[ignore = "needs DuckDB; use tests/run"]
    a_long_reply_takes_a_few_messages_and_a_file
);
async fn a_long_reply_takes_a_few_messages_and_a_file(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let names = Vec::from_iter((0..100).map(|at| format!("a rather long heading {at}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let rows: &[&[&str]] = &[&names, &["=1"; 100]];
    let sheets = Vec::from_iter(names[..30].iter().map(|name| (*name, rows)));
    let thread = send(&team, Who::Ada, "wide.xlsx", &workbook(&sheets)).await;
    let whole = String::from_utf8(team.file(&thread, ".txt").await).unwrap();
    assert_eq!(whole.matches("heading 99 ").count(), 30);
    assert!(team.room().messages(&thread).len() <= 4);
    let shown = team.transcript(&thread);
    assert_has(
        &shown,
        &[
            "I read wide.xlsx as:",
            "Much is left out",
            "forget the file",
        ],
    );
    team.finish().await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn one_huge_value_cannot_take_duckdb_past_its_cap() {
    let workspace = Workspace::new("[databases.shop]\nurl = \"ids.csv\"").await;
    workspace.write("ids.csv", "id\n1\n");
    assert_eq!(workspace.value_of("SELECT len(range(1000))").await, "1000");
    let answer = workspace.value_of("SELECT len(range(400000000))").await;
    assert_has(&answer, &["more memory"]);
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_broken_file_is_read_again_only_once_it_has_changed() {
    let workspace = Workspace::new("").await;
    workspace.write("ids.csv", "id\n\0\n");
    let url = DatabaseUrl::parse("ids.csv", &workspace.path("")).unwrap();
    let files = warehouse::open(&url, &DatabaseConfig::default(), &Env::default()).unwrap();
    assert!(files.catalog().await.is_err());

    // Only a second reading could notice this.
    let file = std::fs::File::open(workspace.path("ids.csv")).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    workspace.write("ids.csv", "id\n1\n");
    file.set_modified(modified).unwrap();
    assert!(files.catalog().await.is_err());
    file.set_modified(modified + Duration::from_secs(1))
        .unwrap();
    assert_eq!(files.catalog().await.unwrap().tables.len(), 1);
}

#[tokio::test]
async fn a_model_that_loops_after_its_query_still_gets_a_card() {
    let workspace = Workspace::new("").await;
    for (start, again) in [("", ";"), ("", ";\n"), ("", "\n "), ("```sql\n", "\n```")] {
        let reply = format!("{start}{}{}", model::COUNT_USERS, again.repeat(300_000));
        workspace.model.drafts(move |_| model::text(&reply));
        let answer = workspace.ask("How many users?").await;
        assert_eq!(answer["rows"], json!([["10"]]), "{again:?}");
    }
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_file_that_waits_for_memory_keeps_its_follow_ups_and_its_edit_and_holds_up_no_query() {
    let mut team = Team::start(Kind::Discord, &format!("{LITTLE_MEMORY}queries = 1")).await;
    fill_memory(&team).await;
    let csv = format!(
        "id,note\n{}",
        format!("1,{}\n", "x".repeat(600)).repeat(1000)
    );
    let count = |name| format!("SELECT count(*) AS {name} FROM users");
    let thread = team.mention(Who::Ada, "help").await;
    team.sees(&thread, "").await;
    let mut said = team.compose(
        Who::Ada,
        Place::Listed,
        Some(&thread),
        &count("old_wording"),
    );
    team.attach(&mut said, "users.csv", csv.as_bytes());
    team.deliver(&said).await;
    let arriving = "UPDATE countersign_files SET bytes = 0 WHERE body = ''";
    until("the file", async || {
        (team.alter_store(arriving) == 1).then_some(())
    })
    .await;
    team.edit(&said, &count("new_wording")).await;
    team.follow_up(Who::Ada, &said.thread, &count("later"))
        .await;

    let rows: &[&[&str]] = &[&["id"], &["=1"]];
    let sheet = send(&team, Who::Bo, "ids.xlsx", &workbook(&[("ids", rows)])).await;
    let kept = "UPDATE countersign_files SET bytes = bytes WHERE bytes > 0";
    until("the workbook", async || {
        (team.alter_store(kept) == 1).then_some(())
    })
    .await;
    team.approve(&team.card_for("SELECT 1 AS one").await).await;

    team.room().state().faults.clear();
    for name in ["later", "new_wording"] {
        let card = team.sees(&said.thread, name).await;
        assert_has(&card.text, &["users.csv (attached)"]);
    }
    team.sees(&sheet, "ids (1 row)").await;
    team.finish().await;
}

#[tokio::test]
async fn a_preview_that_must_wait_for_memory_says_so_in_time() {
    let config = format!(
        "{LITTLE_MEMORY}[databases.open]\nurl = \"sample\"\nchannels = [\"#1\", \"#5\"]\n\
         [databases.held]\nurl = \"sample\"\nchannels = [\"#2\"]\npreview = true"
    );
    let mut team = Team::start(Kind::Slack, &config).await;
    let thread = team.say(Who::Ada, Place::AlsoListed, None, LARGE).await;
    team.click(Who::Bo, &team.card(&thread).await, "Approve")
        .await;
    let held = team.with_button(&thread, "Preview").await;
    fill_memory(&team).await;
    team.click(Who::Bo, &held, "Preview").await;
    team.is_told(Who::Bo, &thread, "press Preview again").await;
    team.room().state().faults.clear();
    team.finish().await;
}
