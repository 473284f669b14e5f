//! Peak memory under the largest inputs that are allowed, and under many of them at once.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::features::sales_csv;
use crate::rig::{Rig, memory_mib, numbers};
use crate::support::room::{Place, Who};
use crate::support::team::Team;
use crate::support::workbook::workbook;

/// Files that are within the limit of size, and are built to cost much.
pub async fn costly_files() {
    let rows: &[&[&str]] = &[&["id"], &["=1"]];
    let names = Vec::from_iter((0..3000).map(|number| format!("s{number}")));
    let sheets = Vec::from_iter(names.iter().map(|name| (name.as_str(), rows)));
    let digits = format!("id,total\n1,2\n2,{}\n", "7".repeat(15_000_000));
    for (what, name, bytes, question) in [
        (
            "A CSV of 19 MiB on one line",
            "line.csv",
            "a,".repeat(19 << 19).into(),
            "",
        ),
        (
            "A workbook of 3,000 sheets",
            "many.xlsx",
            workbook(&sheets),
            "",
        ),
        (
            "A cell of 15 million digits",
            "digits.csv",
            digits.into(),
            "",
        ),
        (
            "A list of 40 million, unapproved",
            "ids.csv",
            b"id\n1\n".into(),
            "SELECT len(range(40000000))",
        ),
    ] {
        let mut rig = Rig::new(Duration::ZERO).await;
        rig.start().await;
        let team = &rig.team;
        let began = Instant::now();
        let ((), child_mib) = with_peak_of_children(rig.pid(), async {
            let thread = attach(team, Who::Ada, name, &bytes).await;
            team.sees(&thread, "").await;
            if !question.is_empty() {
                team.follow_up(Who::Ada, &thread, question).await;
                team.card(&thread).await;
            }
        })
        .await;
        let (elapsed, peak) = (began.elapsed(), rig.peak_mib());
        println!("{what}: a reply in {elapsed:.2?}; peak {peak:.0} MiB, and DuckDB {child_mib:.0}");
        rig.team.finish().await;
    }
}

pub async fn many_files() {
    let csv = sales_csv(420_000);
    for count in [3, 30] {
        let mut rig = Rig::new(Duration::ZERO).await;
        rig.start().await;
        let team = &rig.team;
        let began = Instant::now();
        let send = async |number: usize| {
            let thread = attach(team, [Who::Ada, Who::Bo][number % 2], "sales.csv", &csv).await;
            team.sees(&thread, "I read sales.csv").await;
        };
        let (_, child_mib) = with_peak_of_children(rig.pid(), join_all((0..count).map(send))).await;
        println!(
            "{count} files of {} MiB at once: {:.1?}; peak {:.0} MiB, and DuckDB {child_mib:.0}",
            csv.len() >> 20,
            began.elapsed(),
            rig.peak_mib()
        );
        rig.team.finish().await;
    }
}

/// A schedule runs as soon as it is approved, so all are approved together.
pub async fn many_schedules() {
    for count in [4, 40] {
        let mut rig = Rig::new(Duration::ZERO).await;
        let rows = numbers(9500);
        let wide = format!(
            "CREATE TABLE wide AS {rows} SELECT i, hex(randomblob(400)) AS text FROM numbers"
        );
        rig.team.workspace.sqlite("shop.db", &wide);
        rig.start().await;
        let team = &rig.team;
        let ask = |_| team.card_for("schedule \"0 0 29 2 *\" SELECT * FROM wide");
        let cards = join_all((0..count).map(ask)).await;
        let began = Instant::now();
        join_all(cards.iter().map(async |card| {
            team.click(Who::Bo, card, "Approve").await;
            team.file(&card.thread, ".csv").await;
        }))
        .await;
        let (elapsed, peak) = (began.elapsed(), rig.peak_mib());
        println!("{count} schedules with 8 MB results: {elapsed:.1?}; peak {peak:.0} MiB");
        rig.team.finish().await;
    }
}

/// Copies of one real check, as if there had been one every minute.
pub async fn silent_alert() {
    for days in [36, 365] {
        let mut rig = Rig::new(Duration::ZERO).await;
        rig.start().await;
        let team = &rig.team;
        let alert = "schedule \"0 0 29 2 *\" when n > 99 SELECT count(*) AS n FROM users";
        let card = team.card_for(alert).await;
        team.click(Who::Bo, &card, "Approve").await;
        let id = team.given_id(&card.thread).await;
        team.make_due(&id, 0).await;
        team.make_due(&id, 0).await;
        rig.team.finish().await;
        let workspace = &rig.team.workspace;
        workspace.sqlite(
            "countersign.db",
            &format!(
                "CREATE TEMP TABLE one AS SELECT * FROM countersign_audit
                 WHERE action = 'run_started' ORDER BY at_ms DESC LIMIT 1;
                 {} INSERT INTO countersign_audit SELECT thread_id, seq + 10 + i,
                     printf('%016x', i), at_ms, actor, action, detail, hash FROM numbers, one",
                numbers(days * 1440)
            ),
        );
        for command in [
            ["audit", "show", "00000000000000ff"],
            ["usage", "--since", "2000-01-01"],
        ] {
            let began = Instant::now();
            let running = workspace.command(&command).output();
            let (output, peak) = with_peak_of_children(std::process::id(), running).await;
            assert!(output.unwrap().status.success());
            let name = command[..2].join(" ");
            println!(
                "{days} days of checks, {name}: {:.2?}; peak {peak:.0} MiB",
                began.elapsed()
            );
        }
    }
}

/// It outlasts every cache, of which the longest keeps a result for ten minutes.
pub async fn soak() {
    let mut rig = Rig::new(Duration::ZERO).await;
    rig.start().await;
    let began = Instant::now();
    let mut turns = 0;
    for minute in 1..=14 {
        while began.elapsed() < Duration::from_mins(minute) {
            turns += rig.turns(32, 32).await.len();
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        let resident = memory_mib(rig.pid(), "VmRSS").unwrap();
        println!("Minute {minute}, {turns} turns: {resident:.1} MiB");
    }
    rig.team.finish().await;
}

/// Returns the thread.
async fn attach(team: &Team, who: Who, name: &str, bytes: &[u8]) -> String {
    let mut said = team.compose(who, Place::Listed, None, "");
    team.attach(&mut said, name, bytes);
    team.deliver(&said).await;
    said.thread
}

/// The most that a process's children held together during `work`, as sampled every 2 ms.
async fn with_peak_of_children<T>(pid: u32, work: impl Future<Output = T>) -> (T, f64) {
    let mut peak: f64 = 0.0;
    let sample = async {
        loop {
            let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
                .unwrap()
                .flatten();
            let lists =
                threads.flat_map(|own| std::fs::read_to_string(own.path().join("children")));
            let children = String::from_iter(lists);
            let children = children.split_whitespace().flat_map(str::parse);
            peak = peak.max(
                children
                    .filter(|child| has_started(*child))
                    .filter_map(|child| memory_mib(child, "VmRSS"))
                    .sum(),
            );
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = sample => never,
    };
    (outcome, peak)
}

/// Until a child has started its program, it counts its parent's memory, and has its thread's name.
fn has_started(pid: u32) -> bool {
    let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    program.ends_with(name.trim())
}
