//! The figures in `docs/measurements.md`. Run it with `benches/run`.

#![allow(clippy::unwrap_used)]

mod bounds;
mod features;
mod rig;
mod scale;
#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use countersign::internals::agent::DataSource;
use countersign::internals::config::Config;
use serde_json::Value;

use crate::rig::{Rig, spread};
use crate::support::room::Who;
use crate::support::servers::{Engine, Scratch, json_lines, public_data};
use crate::support::string;
use crate::support::workspace::Workspace;

const ROUNDS: usize = 5;
const TURNS: usize = 320;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let is_chosen = |part: &str| chosen.is_empty() || chosen.iter().any(|name| name == part);
    if is_chosen("peer") {
        beside_the_peer().await;
    }
    if is_chosen("postgres-store") {
        on_postgres().await;
    }
    if is_chosen("features") {
        features::every_feature().await;
    }
    if is_chosen("files") {
        bounds::costly_files().await;
        bounds::many_files().await;
    }
    if is_chosen("schedules") {
        bounds::many_schedules().await;
        bounds::silent_alert().await;
    }
    if is_chosen("soak") {
        bounds::soak().await;
    }
    if is_chosen("catalog") {
        scale::catalog().await;
    }
    if is_chosen("saved-queries") {
        scale::saved_queries().await;
    }
    if is_chosen("standing-approvals") {
        scale::standing_approvals().await;
        scale::idle_schedules().await;
    }
    if is_chosen("many-results") {
        scale::many_results().await;
    }
    if is_chosen("audit") {
        scale::audit().await;
    }
    if is_chosen("full-store") {
        full_store().await;
    }
    if is_chosen("burst") {
        burst().await;
    }
    if is_chosen("search") {
        match std::env::var_os("COUNTERSIGN_TEST_DATA") {
            Some(_) => search().await,
            None => {
                println!("Choosing among tables needs COUNTERSIGN_TEST_DATA, so it is left out")
            }
        }
    }
    if is_chosen("large-results") {
        large_results().await;
    }
}

/// The two sides take turns, so that a slow spell of the machine falls on both.
async fn beside_the_peer() {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(round().await);
    }
    println!(
        "| Figure | Countersign | Peer | Ratio | Lowest to highest | Target |\n\
         |---|---|---|---|---|---|"
    );
    let figures = [
        ("CPU per turn when busy, ms", Some(1.0 / 6.0)),
        ("Peak memory, MiB", Some(1.0 / 4.0)),
        ("Turns per second", None),
        ("CPU per turn with whole turns one by one, ms", None),
        ("Start to ready, ms", None),
        ("One turn alone, median ms", None),
        ("Model calls per turn", None),
    ];
    for (at, (figure, target)) in figures.into_iter().enumerate() {
        let spread = |of: fn((f64, f64)) -> f64| spread(rounds.iter().map(|round| of(round[at])));
        let [_, own, _] = spread(|(own, _)| own);
        let [_, peer, _] = spread(|(_, peer)| peer);
        let [lowest, ratio, highest] = spread(|(own, peer)| own / peer);
        let verdict = match target {
            Some(target) if ratio <= target => "met",
            Some(_) => "missed",
            None => "",
        };
        println!(
            "| {figure} | {own:.2} | {peer:.2} | {ratio:.3} | {lowest:.3} to {highest:.3} | \
             {verdict} |"
        );
    }
}

/// Each figure, of Countersign and of the peer.
async fn round() -> [(f64, f64); 7] {
    let mut rig = Rig::new(Duration::ZERO).await;
    let calls_per_turn =
        |rig: &Rig| rig.model_calls.swap(0, Ordering::Relaxed) as f64 / TURNS as f64;
    rig.start().await;
    let (cpu, rate) = rig.cost(TURNS, 32).await;
    let memory = rig.peak_mib();
    let calls = calls_per_turn(&rig);
    let (cpu_alone, _) = rig.cost(200, 1).await;
    let latency = rig.latency_ms().await;
    rig.team.finish().await;

    rig.model_calls.store(0, Ordering::Relaxed);
    let busy = rig.peer(TURNS, 32, None).await;
    let peer_calls = calls_per_turn(&rig);
    let alone = rig.peer(200, 1, None).await;
    let peer = |run: &Value, key: &str| run[key].as_f64().unwrap();
    [
        (cpu, peer(&busy, "cpu_ms_per_turn")),
        (memory, peer(&busy, "peak_rss_mib")),
        (rate, peer(&busy, "turns_per_s")),
        (cpu_alone, peer(&alone, "cpu_ms_per_turn")),
        (
            rig.start.as_secs_f64() * 1000.0,
            peer(&alone, "start_s") * 1000.0,
        ),
        (latency, peer(&alone, "p50_ms")),
        (calls, peer_calls),
    ]
}

/// Both sides keep their checkpoints in the same PostgreSQL server.
async fn on_postgres() {
    for turns in [200, 2000] {
        let mut rig = Rig::new(Duration::ZERO).await;
        let store = Scratch::new(Engine::Postgres, &rig.team.workspace).await;
        rig.configure(&format!(
            "[store]\nurl = \"{}\"\n[databases.shop]\nurl = \"shop.db\"",
            store.url
        ));
        rig.start().await;
        let (_, own) = rig.cost(turns, 32).await;
        rig.team.finish().await;
        let checkpoints = Scratch::new(Engine::Postgres, &rig.team.workspace).await;
        let peer = &rig.peer(turns, 32, Some(&checkpoints.url)).await["turns_per_s"];
        println!("{turns} turns on a PostgreSQL store: {own:.0} a second; the peer {peer}");
    }
}

async fn full_store() {
    let mut rig = Rig::new(Duration::ZERO).await;
    rig.start().await;
    let empty = (rig.latency_ms().await, rig.peak_mib());
    rig.team.card_for("One that waits").await;
    rig.team.finish().await;
    rig.team.workspace.sqlite(
        "countersign.db",
        "BEGIN; CREATE TEMP TABLE n AS WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 \
         FROM n WHERE i < 100000) SELECT i FROM n;
         INSERT INTO countersign_threads SELECT id || i, platform, address, 10, audit_hash, \
             posts, due_ms, epoch, 0 FROM countersign_threads, n WHERE due_ms IS NOT NULL;
         INSERT INTO countersign_turns SELECT lower(hex(randomblob(8))), thread_id || i, seq, \
             asker, asked_ms - 7200000, status, due_ms, body, format \
             FROM countersign_turns, n WHERE due_ms IS NOT NULL;
         INSERT INTO countersign_audit SELECT 'slack:old' || i, seq, turn_id, at_ms, actor, \
             action, detail, hash FROM n, (SELECT * FROM countersign_audit LIMIT 10);
         COMMIT",
    );
    rig.start().await;
    let full = (rig.latency_ms().await, rig.peak_mib());
    let before = rig.cpu_ms();
    let idle = Duration::from_secs(10);
    tokio::time::sleep(idle).await;
    let idle_share = (rig.cpu_ms() - before) / idle.as_millis() as f64 * 100.0;
    println!(
        "Full store against empty: latency {:.2}, memory {:.2}; idle CPU {idle_share:.1}%",
        full.0 / empty.0,
        full.1 / empty.1
    );
}

async fn burst() {
    let mut rig = Rig::new(Duration::from_secs(2)).await;
    rig.start().await;
    let began = Instant::now();
    let slowest_click = rig
        .turns(500, 500)
        .await
        .into_iter()
        .map(|(_, click)| click)
        .max()
        .unwrap();
    println!(
        "500 at once, 2 s model: all answered in {:.0?}; slowest click acknowledged in \
         {slowest_click:.0?}",
        began.elapsed()
    );
    rig.team.finish().await;
}

async fn search() {
    let spider = public_data().join("spider");
    let workspace = Workspace::new("[databases.shop]\nurl = \"wide.db\"").await;
    let script = std::fs::read_to_string(spider.join("wide.sqlite.sql")).unwrap();
    workspace.sqlite(
        "wide.db",
        &format!(
            "BEGIN; {} COMMIT",
            (0..10)
                .map(|copy| script.replace("__", &format!("_{copy}_")))
                .collect::<String>()
        ),
    );
    let config = Config::load(Some(&workspace.path("bot.toml"))).unwrap();
    let database = countersign::internals::warehouse::Database::open("shop", &config, None)
        .await
        .unwrap();
    let source = DataSource::new(database, &config).unwrap();
    let prompt_schema = source
        .prompt_schema(&source.database.schema().await.unwrap())
        .await;
    let time = |case: Value| {
        let task = countersign::internals::agent::Task {
            question: string(&case["question"]),
            ..Default::default()
        };
        let began = Instant::now();
        std::hint::black_box(task.tables(&prompt_schema, 0));
        began.elapsed()
    };
    let slowest = json_lines(spider.join("wide.questions.jsonl"))
        .into_iter()
        .map(time)
        .max()
        .unwrap();
    println!(
        "Choosing among {} tables: {slowest:.1?} at worst",
        prompt_schema.catalog.tables.len()
    );
}

async fn large_results() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::Mysql] {
        let mut rig = Rig::new(Duration::ZERO).await;
        let shop = Scratch::shop(engine, &rig.team.workspace).await;
        rig.configure(&shop.config());
        rig.start().await;
        rig.team
            .approve(&rig.team.card_for("SELECT count(*) FROM orders").await)
            .await;
        let millions = "SELECT a.status FROM orders a, orders b, orders c, orders d, orders e, \
            orders f, orders g, orders h";
        let huge = if engine == Engine::Sqlite {
            "SELECT zeroblob(500000000)"
        } else {
            "SELECT repeat('x', 500000000)"
        };
        let mut peaks = vec![rig.peak_mib()];
        for (sql, message) in [
            (millions, "there are more"),
            (huge, "larger than the limit"),
        ] {
            let card = rig.team.card_for(sql).await;
            rig.team.click(Who::Bo, &card, "Approve").await;
            rig.team.sees(&card.thread, message).await;
            peaks.push(rig.peak_mib());
        }
        println!(
            "{engine:?}: peak MiB at rest, after 16 million rows, after a 500 MB cell: {peaks:.0?}"
        );
    }
}
