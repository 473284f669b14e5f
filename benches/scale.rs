//! The waits that people feel in a large installation, each at a usual size and at ten times that.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Map, json};

use crate::rig::{Rig, numbers};
use crate::support::room::Who;

/// Every table has eight columns, a foreign key, and a dbt model that describes it.
pub async fn catalog() {
    for tables in [1000, 10_000] {
        let mut rig = Rig::new(Duration::ZERO).await;
        let mut script = String::new();
        let mut nodes = Map::new();
        for number in 0..tables {
            let name = format!("fact_{number}");
            let parent = number / 2;
            script += &format!(
                "CREATE TABLE {name} (id INTEGER PRIMARY KEY, parent_id REFERENCES fact_{parent},
                     name TEXT, status TEXT, amount REAL, made_at TEXT, note TEXT, kind_{number});"
            );
            let amount = json!({ "description": format!("What order {number} came to, in euros") });
            let node = json!({
                "resource_type": "model",
                "schema": "main",
                "name": name,
                "description": format!("One row for each order of shop {number}"),
                "columns": { "amount": amount },
            });
            nodes.insert(name, node);
        }
        rig.team
            .workspace
            .sqlite("shop.db", &format!("BEGIN; {script} COMMIT"));
        rig.team
            .workspace
            .write("manifest.json", json!({ "nodes": nodes }).to_string());
        rig.configure("[databases.shop]\nurl = \"shop.db\"\ndbt_manifest = \"manifest.json\"");
        rig.start().await;
        let card_after = async |statement: &str, mention: &str| {
            rig.team.workspace.sqlite("shop.db", statement);
            let began = Instant::now();
            rig.team.card_for(mention).await;
            began.elapsed()
        };
        let question = card_after("CREATE TABLE one (id)", "How many users?").await;
        let own_sql = card_after("CREATE TABLE two (id)", "SELECT count(*) FROM users").await;
        println!(
            "{tables} tables, after DDL: a question's card in {question:.2?}, own SQL's in \
             {own_sql:.2?}"
        );
        rig.team.finish().await;
    }
}

/// Every saved question shares words with the questions that are asked.
pub async fn saved_queries() {
    for count in [1000, 10_000, 100_000] {
        let mut rig = Rig::new(Duration::ZERO).await;
        rig.start().await;
        rig.team.workspace.sqlite(
            "countersign.db",
            &format!(
                "{} INSERT INTO countersign_saved (id, warehouse, question, query, saved_ms, audience)
             SELECT printf('%012x', i), 'shop', 'How many users joined in week ' || i || '?',
                    'SELECT count(*) FROM users WHERE id > ' || i, i, '\"everyone\"' FROM numbers",
                numbers(count)
            ),
        );
        let turns = rig.turns(320, 32).await;
        let slowest = turns.into_iter().map(|(_, click)| click).max().unwrap();
        println!("{count} saved queries, 32 questions at once: slowest click {slowest:.0?}");
        rig.team.finish().await;
    }
}

/// The worst case: all are in the one channel, with the SQL's structure and the question's words.
pub async fn standing_approvals() {
    let mut rig = Rig::new(Duration::ZERO).await;
    rig.start().await;
    let team = &rig.team;
    let sql = |number: u32| format!("SELECT count(*) FROM users WHERE id > {number}");

    let median_ms = async |mention: &str| {
        let mut waits = Vec::new();
        for _ in 0..200 {
            let began = Instant::now();
            team.card_for(mention).await;
            waits.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        let first = waits[0];
        waits.sort_by(f64::total_cmp);
        (first, waits[waits.len() / 2])
    };
    let mentions = [sql(0), "How many users are there?".to_owned()];
    let with_none = [
        median_ms(&mentions[0]).await.1,
        median_ms(&mentions[1]).await.1,
    ];
    team.allow(Who::Bo, &team.card_for(&sql(1)).await, &[], 90)
        .await;
    team.alter_store(&format!(
        "{} INSERT INTO countersign_allowances (id, warehouse, channel, kind, given_ms, ends_ms, \
         uses, audience, format, body)
         SELECT printf('%012x', i), warehouse, channel, kind, given_ms, ends_ms, 0, audience, format,
             json_set(body,
             '$.id', printf('%012x', i), '$.question', 'How many users come after ' || i || '?',
             '$.identity.template.literals[0].text', '' || (i + 1))
         FROM numbers, countersign_allowances",
        numbers(10_000)
    ));
    for (mention, with_none) in mentions.iter().zip(with_none) {
        let (first, with_many) = median_ms(mention).await;
        println!(
            "The card for {mention:?}: {with_none:.1} ms, and {with_many:.1} ms with 10,000 \
             standing approvals; the first, {first:.0} ms"
        );
    }
    rig.team.finish().await;
}

/// Each is asked for and approved as a person would do it.
pub async fn idle_schedules() {
    let mut rig = Rig::new(Duration::ZERO).await;
    let config = rig.team.workspace.read("bot.toml");
    let roomy = config.replace("[limits]", "[limits]\nschedules_per_channel = 10000");
    rig.team.workspace.write("bot.toml", roomy);
    rig.start().await;
    let team = &rig.team;
    for _ in 0..200 {
        join_all((0..50).map(async |_| {
            let card = team
                .card_for("schedule \"0 0 29 2 *\" SELECT count(*) FROM users")
                .await;
            team.click(Who::Bo, &card, "Approve").await;
            team.given_id(&card.thread).await;
        }))
        .await;
    }
    tokio::time::sleep(Duration::from_secs(5)).await;
    let before_ms = rig.cpu_ms();
    tokio::time::sleep(Duration::from_secs(30)).await;
    println!(
        "10,000 idle schedules take {:.2}% of a core",
        (rig.cpu_ms() - before_ms) / 300.0
    );
    rig.team.finish().await;
}

/// Other cards are approved, one after another, for as long as the large results are under way.
pub async fn many_results() {
    for row_bytes in [80, 800] {
        let mut rig = Rig::new(Duration::ZERO).await;
        rig.team.workspace.sqlite(
            "shop.db",
            &format!(
                "CREATE TABLE wide AS {} SELECT i, hex(randomblob({row_bytes} / 2)) AS text \
                 FROM numbers",
                numbers(9500)
            ),
        );
        rig.start().await;
        let team = &rig.team;
        let large = join_all((0..8).map(|_| team.card_for("SELECT * FROM wide"))).await;
        let small = join_all((0..100).map(|_| team.card_for("SELECT 1"))).await;
        let deliver = join_all(large.iter().map(async |card| {
            team.click(Who::Bo, card, "Approve").await;
            team.file(&card.thread, ".csv").await;
        }));
        let mut slowest = Duration::ZERO;
        let keep_clicking = async {
            for card in &small {
                let began = Instant::now();
                team.click(Who::Bo, card, "Approve").await;
                slowest = slowest.max(began.elapsed());
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::join!(deliver, keep_clicking);
        let megabytes = f64::from(row_bytes) / 100.0;
        let peak = rig.peak_mib();
        println!(
            "Eight results of {megabytes} MB: slowest click {slowest:.0?}, peak {peak:.0} MiB"
        );
        rig.team.finish().await;
    }
}

/// Copies of one real turn, in threads of their own. Each filter matches one in a thousand.
pub async fn audit() {
    for entries in [100_000, 1_000_000] {
        let mut rig = Rig::new(Duration::ZERO).await;
        rig.start().await;
        rig.turns(1, 1).await;
        rig.team.finish().await;
        let workspace = &rig.team.workspace;
        workspace.sqlite(
            "countersign.db",
            &format!(
                "CREATE TEMP TABLE one AS SELECT * FROM countersign_audit;
             {} INSERT INTO countersign_audit
             SELECT printf('slack:%07d', i), seq, printf('%016x', i),
                    iif(i % 1000, at_ms, 1000), iif(i % 1000, actor, replace(actor, ':U', ':RARE')),
                    action, iif(i % 1000, detail, replace(detail, 'users', 'rare')), hash
             FROM numbers CROSS JOIN one LIMIT {entries}",
                numbers(entries)
            ),
        );
        for filter in [
            ["--person", "RARE1"],
            ["--table", "rare"],
            ["--until", "1971-01-01"],
        ] {
            let began = Instant::now();
            let listing = workspace.run(&["audit", filter[0], filter[1]]).await;
            let elapsed = began.elapsed();
            let turns = listing.out.lines().count();
            println!(
                "{entries} entries, audit {}: {turns} lines in {elapsed:.2?}",
                filter[0]
            );
        }
    }
}
