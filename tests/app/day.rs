//! A day of mixed questions on Pagila, with all that its people read and do counted.

use std::time::Duration;

use serde_json::Value;

use crate::support::room::{Place, Seen, Who};
use crate::support::servers::{Engine, Scratch, cases, json_lines, public_data};
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, items, model, string, until};

/// The questions come in two bursts, the second of follow-ups. After each the approver clears the
/// queue. With `--nocapture` it prints the figures.
#[tokio::test]
#[ignore = "needs the public data and PostgreSQL; use tests/run"]
async fn a_day_on_pagila_loses_no_warning_assumption_or_sql() {
    let day = json_lines(cases("pagila-day.jsonl"));
    let mut team = Team::prepare(Kind::Slack, "").await;
    let pagila = Scratch::new(Engine::Postgres, &team.workspace).await;
    load_pagila(&pagila);
    team.configure(&format!(
        "{}\n[review]\napprovers = [\"@bo\"]\n[limits]\nquestions_per_hour = 100",
        pagila.config()
    ));
    let script = day.clone();
    team.workspace.model.script(move |asked| {
        let is_asked = |case: &&Value| {
            let texts = [&case["asks"], &case["draft"]["question"]].map(Value::as_str);
            let mut texts = texts.into_iter().flatten();
            texts.any(|text| asked.messages.concat().contains(text))
        };
        let case = script
            .iter()
            .filter(|own| own["draft"].is_object())
            .rfind(is_asked)
            .unwrap();
        match asked.system.contains("A person reviews your SQL")
            && !asked.all().contains("\"finding\"")
        {
            true => model::object(case["draft"].clone()),
            false => model::text(&string(&case["wording"])),
        }
    });
    team.serve().await;

    let mut threads: Vec<String> = Vec::new();
    let mut shown = Vec::new();
    let mut listed = Vec::new();
    let mut turns = Vec::new();
    let mut clicks = 0;
    for burst in day.chunk_by(|one, next| one["follows"].is_null() == next["follows"].is_null()) {
        let mut cards = Vec::new();
        for case in burst {
            let earlier = case["follows"]
                .as_u64()
                .map(|at| threads[at as usize].clone());
            let before = earlier
                .as_ref()
                .map_or(0, |own| team.room().messages(own).len());
            let text = string(&case["asks"]);
            let thread = team
                .say(Who::Ada, Place::Listed, earlier.as_deref(), &text)
                .await;
            let reply = until("a reply", async || {
                team.room().messages(&thread).get(before).cloned()
            })
            .await;
            threads.push(thread);
            cards.extend(
                reply
                    .button("Approve")
                    .is_some()
                    .then(|| (case, reply.clone())),
            );
            shown.push(reply);
        }
        let list = whole_list(&team).await;
        let entries = Vec::from_iter(list.iter().filter(|seen| seen.button("Approve").is_some()));
        let on_cards = cards
            .iter()
            .map(|(_, card)| card)
            .filter(|_| entries.is_empty());
        for seen in entries.iter().copied().chain(on_cards) {
            team.click(Who::Bo, seen, "Approve").await;
            clicks += 1;
        }
        for (case, card) in cards {
            let answer = team
                .sees(&card.thread, &format!("Turn {} · Receipt", card.turn()))
                .await;
            println!("{}\n-----\n{}\n=====", card.text, answer.text);
            shown.push(answer.clone());
            turns.push((case, card, answer));
        }
        listed.extend(list);
    }
    team.finish().await;

    let (cards, replies): (Vec<_>, Vec<_>) = shown
        .into_iter()
        .partition(|seen| seen.button("Approve").is_some());
    let pings: usize = cards.iter().map(|card| card.pings.len()).sum();
    println!(
        "{} cards of {} words, answers and replies of {}, and lists of {}; {pings} pings and {clicks} clicks",
        cards.len(),
        words(&cards),
        words(&replies),
        words(&listed)
    );
    for (case, card, answer) in turns {
        require_nothing_lost(case, &card, &answer, &listed);
    }
    assert_eq!((cards.len(), clicks), (27, 24));
    assert!(pings <= 2);
}

fn require_nothing_lost(case: &Value, card: &Seen, answer: &Seen, list: &[Seen]) {
    let list = Vec::from_iter(list.iter().map(|seen| seen.text.as_str())).join("\n");
    let spaceless = |text: &str| String::from_iter(text.split_whitespace());
    let sql = case["draft"]["sql"]
        .as_str()
        .or(case["asks"].as_str())
        .unwrap();
    for statement in sql.lines().filter(|line| !line.starts_with("--")) {
        let statement = spaceless(statement.trim_end_matches(';'));
        assert_has(&spaceless(&card.text), &[&statement]);
        assert_has(&spaceless(&list), &[&statement]);
    }
    for assumption in items(&case["draft"]["assumptions"]).iter().map(string) {
        assert_has(&card.text, &[&assumption]);
        assert_has(&answer.text, &[&assumption]);
    }
    for warning in card.text.lines().filter(|line| line.starts_with('⚠')) {
        assert_has(&list, &[warning]);
    }
    if case["asks"] == "Revenue by film category" {
        assert_has(&answer.text, &["may not add up"]);
    }
}

/// It has no end that could be waited for, but its messages come without a pause.
async fn whole_list(team: &Team) -> Vec<Seen> {
    let first = team.pending(Who::Bo, 1).await.remove(0);
    let mut messages = team.room().thread(&first.thread).subscribe();
    while tokio::time::timeout(Duration::from_secs(3), messages.changed())
        .await
        .is_ok()
    {}
    let all = team.room().messages(&first.thread).into_iter();
    all.skip_while(|seen| seen.id != first.id).collect()
}

/// Each run of letters or digits counts, also in SQL and tables, and so does each button's label.
fn words(messages: &[Seen]) -> usize {
    let count = |text: &str| {
        text.split_whitespace()
            .filter(|word| word.contains(char::is_alphanumeric))
            .count()
    };
    let of_message = |seen: &Seen| {
        count(&seen.text) + seen.buttons.iter().map(|own| count(&own.0)).sum::<usize>()
    };
    messages.iter().map(of_message).sum()
}

pub fn load_pagila(database: &Scratch) {
    let mut psql = std::process::Command::new("psql");
    psql.args(["-q", "-v", "ON_ERROR_STOP=1", &database.url]);
    for file in ["pagila-schema.sql", "pagila-data.sql"] {
        psql.arg("-f").arg(public_data().join("pagila").join(file));
    }
    let ran = psql.args(["-c", "ANALYZE"]).output().unwrap();
    assert!(
        ran.status.success(),
        "{}",
        String::from_utf8_lossy(&ran.stderr)
    );
}
