//! A data file that is attached to a question, through the binary and DuckDB.

use serde_json::json;

use crate::on_both_platforms;
use crate::support::analytic::duckdb;
use crate::support::model::{object, sql};
use crate::support::room::{Ack, Place, Said, Who};
use crate::support::servers::{Engine, Scratch};
use crate::support::team::{Kind, Team};
use crate::support::workbook::workbook;
use crate::support::{assert_has, assert_lacks, until};

const SALES: &[u8] = b"Sales;\nitem;amount\nprivate-tea;1.200,50\nJam;0,25\nTotal;1.200,75\n";
const SUM: &str = "SELECT sum(amount) AS total FROM sales";

pub(super) fn with_file(
    team: &Team,
    thread: Option<&str>,
    text: &str,
    name: &str,
    bytes: &[u8],
) -> Said {
    let mut said = team.compose(Who::Ada, Place::Listed, thread, text);
    team.attach(&mut said, name, bytes);
    said
}

/// Returns the new thread.
pub(super) async fn send(team: &Team, text: &str, name: &str, bytes: &[u8]) -> String {
    let said = with_file(team, None, text, name, bytes);
    assert!(team.deliver(&said).await);
    said.thread
}

/// A team whose bot keeps its copies in the folder `temp`.
pub(super) async fn start(kind: Kind, config: &str) -> Team {
    let mut team = Team::prepare(kind, config).await;
    let temp = team.workspace.path("temp");
    std::fs::create_dir(&temp).unwrap();
    team.workspace.set("TMPDIR", &temp.display().to_string());
    team.serve().await;
    team
}

fn copies(team: &Team) -> usize {
    team.workspace.path("temp").read_dir().unwrap().count()
}

/// Whether any byte of the store's files still spells the start of [`SALES`].
fn store_holds_the_file(team: &Team) -> bool {
    use base64::Engine as _;
    let start = base64::prelude::BASE64_STANDARD.encode(&SALES[..30]);
    ["countersign.db", "countersign.db-wal"].iter().any(|name| {
        let bytes = std::fs::read(team.workspace.path(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).contains(&start)
    })
}

on_both_platforms!(
    #[ignore = "needs DuckDB; use tests/run"]
    a_file_is_its_threads_database_across_a_restart
);
async fn a_file_is_its_threads_database_across_a_restart(kind: Kind) {
    let mut team = start(kind, "").await;
    team.workspace.model.answers(SUM, "That is the total.");
    let thread = send(&team, "What did we sell?", "sales.csv", SALES).await;
    let card = team.card(&thread).await;
    assert_has(
        &team.transcript(&thread),
        &[
            "sales (2 rows): item VARCHAR, amount DECIMAL(38,2)",
            "A footer of 1 row",
            "can be joined to the database",
            "sales.csv (attached)",
        ],
    );
    assert_eq!(card.button("Always allow"), None);
    let heard = team.workspace.model.heard();
    assert_has(&heard, &["runs in DuckDB", "A query may also join"]);
    assert_lacks(&(heard + &team.transcript(&thread)), &["private-tea"]);

    team.restart().await;
    let answer = team.approve(&card).await;
    assert_has(&team.transcript(&thread), &["1,200.75"]);
    assert_eq!(
        Vec::from_iter(answer.buttons.iter().map(|own| &own.0)),
        ["Wrong"]
    );

    team.follow_up(
        Who::Bo,
        &thread,
        "SELECT item FROM sales JOIN nothing ON true",
    )
    .await;
    team.sees(&thread, "There is no table nothing").await;
    for (command, reply) in [
        ("learn", "I keep nothing about an attached file"),
        ("send this every Monday at 9", "no query to repeat"),
        (
            "schedule \"0 9 * * 1\" SELECT 1 FROM sales",
            "cannot have a schedule",
        ),
    ] {
        team.follow_up(Who::Ada, &thread, command).await;
        team.sees(&thread, reply).await;
    }
    team.sees(
        &team.mention(Who::Ada, SUM).await,
        "There is no table sales",
    )
    .await;
    let asked = team.workspace.audited("asked").await;
    let file = &asked
        .iter()
        .find(|entry| entry["detail"]["file"].is_object())
        .unwrap()["detail"]["file"];
    assert_eq!(
        (&file["name"], file["sha256"].as_str().unwrap().len()),
        (&json!("sales.csv"), 64)
    );
    team.finish().await;
    assert_eq!(copies(&team), 0);
}

on_both_platforms!(
    #[ignore = "needs DuckDB; use tests/run"]
    a_setting_makes_a_file_readable_and_the_question_goes_on
);
async fn a_setting_makes_a_file_readable_and_the_question_goes_on(kind: Kind) {
    let mut team = start(kind, "").await;
    let file = b"header;amount\n1;2.500\n2;1.250\n";
    let thread = send(&team, &format!("{SUM} WHERE header=1"), "sales.csv", file).await;
    team.sees(&thread, "Which reading is right?").await;
    team.follow_up(Who::Ada, &thread, "decimal=perhaps").await;
    team.sees(&thread, "write decimal=point").await;
    team.follow_up(Who::Bo, &thread, "decimal=point").await;
    team.sees(&thread, "amount is read with a decimal point")
        .await;
    team.follow_up(Who::Ada, &thread, "`Decimal=comma`").await;
    let card = team.card(&thread).await;
    assert_has(&team.approve(&card).await.text, &["2,500"]);

    team.workspace.model.answers(SUM, "That is the total.");
    let thread = send(&team, "What is the total? decimal=point", "sales.csv", file).await;
    team.approve(&team.card(&thread).await).await;
    assert_has(&team.transcript(&thread), &["3.75"]);
    assert_lacks(&team.workspace.model.heard(), &["decimal=point"]);
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_waiting_card_keeps_its_own_file_and_a_forgotten_one_runs_nothing() {
    let mut team = start(Kind::Slack, "").await;
    let first = with_file(&team, None, SUM, "sales.csv", SALES);
    team.deliver(&first).await;
    let thread = &first.thread;
    let card = team.card(thread).await;
    let book = workbook(&[("One", &[&["amount"], &["=7"]])]);
    team.deliver(&with_file(&team, Some(thread), SUM, "sales.xlsx", &book))
        .await;
    let later = team.next_card(&card).await;
    assert_has(&team.approve(&card).await.text, &["1,200.75"]);

    assert!(store_holds_the_file(&team));
    let forget = team.compose(Who::Bo, Place::Listed, Some(thread), "Forget the file.");
    team.deliver(&forget).await;
    team.sees(thread, "I have erased sales.xlsx").await;
    team.click(Who::Bo, &later, "Approve").await;
    team.sees(thread, "sales.xlsx has been erased; attach it again")
        .await;
    team.deliver(&first).await;
    until("the file to leave the disk", async || {
        (!store_holds_the_file(&team) && copies(&team) == 0).then_some(())
    })
    .await;
    team.follow_up(Who::Ada, thread, "SELECT max(age) FROM users")
        .await;
    let last = team.next_card(&later).await;
    team.approve(&last).await;

    team.deliver(&with_file(&team, Some(thread), "", "sales.csv", SALES))
        .await;
    team.restart().await;
    team.deliver(&forget).await;
    team.follow_up(Who::Ada, thread, SUM).await;
    assert_has(&team.next_card(&last).await.text, &["sales.csv (attached)"]);
    team.finish().await;
}

async fn a_quiet_thread_loses_its_file_and_is_told_so(store: &str) {
    let mut team = start(
        Kind::Discord,
        &format!("{store}\n[limits]\nkeep_files = \"6s\""),
    )
    .await;
    let waiting = team.card(&send(&team, SUM, "sales.csv", SALES).await).await;
    let quiet = send(&team, "", "other.csv", b"n\n1\n").await;
    team.sees(&quiet, "other (1 row): n BIGINT").await;
    until("one copy to go", async || {
        (copies(&team) == 1).then_some(())
    })
    .await;
    team.follow_up(Who::Bo, &quiet, "thanks").await;
    team.sees(&quiet, "You are welcome").await;
    team.follow_up(Who::Ada, &quiet, "SELECT max(age) FROM users")
        .await;
    team.sees(&quiet, "I erased other.csv when this thread went quiet")
        .await;
    team.follow_up(Who::Ada, &quiet, "SELECT max(age) FROM users")
        .await;
    team.card(&quiet).await;

    assert_has(&team.approve(&waiting).await.text, &["1,200.75"]);
    until("the other to go", async || {
        (copies(&team) == 0 && !store_holds_the_file(&team)).then_some(())
    })
    .await;
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn files_are_erased_from_sqlite() {
    a_quiet_thread_loses_its_file_and_is_told_so("").await;
}

#[tokio::test]
#[ignore = "needs DuckDB and PostgreSQL; use tests/run"]
async fn files_are_erased_from_postgres() {
    let workspace = crate::support::workspace::Workspace::new("").await;
    let store = Scratch::new(Engine::Postgres, &workspace).await;
    a_quiet_thread_loses_its_file_and_is_told_so(&format!("[store]\nurl = \"{}\"", store.url))
        .await;
    let kept = "SELECT count(*) FROM countersign_files WHERE contents IS NOT NULL";
    assert_eq!(store.number(kept).await, 0);
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_files_values_are_looked_up_only_with_a_click_each_time() {
    let mut team = start(Kind::Slack, "").await;
    let look_up = json!({ "action": "look_up", "look_up": "profile", "target": "sales.item" });
    team.workspace
        .model
        .drafts_in_turn([object(look_up), sql(SUM)]);
    let thread = send(&team, "How much tea?", "sales.csv", SALES).await;
    let card = team.card(&thread).await;
    assert_eq!(card.button("Always allow"), None);
    let approve = card.button("Approve").unwrap();
    let forged = approve.replace("approve", "always_allow");
    assert_ne!(forged, approve);
    assert_eq!(team.press(Who::Bo, &card, &forged).await, Ack::Plain);
    assert_lacks(&team.workspace.model.heard(), &["private-tea"]);
    team.click(Who::Bo, &card, "Approve").await;
    team.next_card(&card).await;
    assert_has(&team.workspace.model.heard(), &["private-tea"]);
    assert_eq!(team.workspace.audited("taught").await.len(), 0);
    team.finish().await;
}

on_both_platforms!(
    #[ignore = "needs DuckDB; use tests/run"]
    a_file_past_a_limit_is_refused_and_nothing_is_asked
);
async fn a_file_past_a_limit_is_refused_and_nothing_is_asked(kind: Kind) {
    let mut team = start(kind, "[limits]\nfile_bytes = 20000").await;
    let path = team.workspace.path("runs.parquet").display().to_string();
    let script = format!(
        "COPY (SELECT 1 AS n FROM range(70000000)) TO '{path}' (ROW_GROUP_SIZE 10000000, COMPRESSION zstd)"
    );
    duckdb(":memory:", &script).await;
    let runs = std::fs::read(&path).unwrap();
    let script = format!(
        "COPY (SELECT repeat('x', 20000) AS t FROM range(30000)) TO '{path}' (COMPRESSION zstd)"
    );
    duckdb(":memory:", &script).await;
    let repeats = std::fs::read(&path).unwrap();
    for (name, bytes, reason) in [
        (
            "big.csv",
            &[b'1'; 20_001][..],
            "it is larger than the limit of",
        ),
        (
            "runs.parquet",
            &runs,
            "it unpacks to more than the limit of",
        ),
        (
            "repeats.parquet",
            &repeats,
            "it unpacks to more than the limit of",
        ),
        ("empty.csv", b"", "empty.csv"),
        ("old.xls", b"x", "save it as .xlsx or .csv"),
        ("torn.xlsx", b"PK", "not a workbook"),
    ] {
        team.sees(&send(&team, "How many?", name, bytes).await, reason)
            .await;
    }
    duckdb(
        ":memory:",
        &format!("COPY (SELECT [1] AS a, NULL::INT AS b) TO '{path}'"),
    )
    .await;
    let small = send(&team, "", "small.parquet", &std::fs::read(&path).unwrap()).await;
    team.sees(&small, "small (1 row): a INTEGER[], b INTEGER")
        .await;
    let mut two = with_file(&team, None, "How many in all?", "a.csv", b"n\n1\n");
    team.attach(&mut two, "b.csv", b"n\n2\n");
    team.deliver(&two).await;
    team.sees(&two.thread, "one data file at a time").await;

    // The stand-in would serve it under this name too.
    let mut elsewhere = with_file(&team, None, "How many?", "a.csv", b"n\n1\n");
    let moved = elsewhere
        .event
        .to_string()
        .replace("127.0.0.1", "localhost");
    elsewhere.event = serde_json::from_str(&moved).unwrap();
    team.deliver(&elsewhere).await;
    team.sees(&elsewhere.thread, "it is kept elsewhere").await;
    assert_eq!(team.workspace.model.calls(), 0);
    team.finish().await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn no_value_of_a_forgotten_file_is_left_in_the_store() {
    let mut team = start(Kind::Slack, "").await;
    team.workspace
        .model
        .answers("SELECT name, pay FROM pay", "{A1} earns {B1}.");
    let thread = send(&team, "Who?", "pay.csv", b"name,pay\nZelda,987654\n").await;
    let answer = team.approve(&team.card(&thread).await).await;
    assert_has(&answer.text, &["Zelda earns 987654."]);
    team.follow_up(Who::Ada, &thread, "forget the file").await;
    team.sees(&thread, "I have erased").await;
    team.finish().await;
    let store = std::fs::read(team.workspace.path("countersign.db")).unwrap();
    assert_lacks(&String::from_utf8_lossy(&store), &["Zelda", "987654"]);
}
