//! How much a prompt holds for a model's context length, and which part of it is the same for every
//! question.

use std::collections::{BTreeSet, HashSet};

use countersign::internals::config::Config;
use countersign::internals::model::context_length;
use serde_json::json;

use crate::support::model::{self, Asked};
use crate::support::servers::{json_lines, public_data};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, string};

const LARGE: &str = "context = 200000\n";
const QUESTIONS: [&str; 3] = [
    "How many parcels has depot_3?",
    "Which zone is commonest?",
    "What is the backlog?",
];

/// Depots with long notes and a few stored values each, and 120 facts.
async fn depots(tables: usize, model_keys: &str) -> Workspace {
    let workspace = Workspace::new(&format!(
        "{model_keys}[databases.shop]\nurl = \"shop.db\"\nknowledge = \"knowledge.toml\"\n\
         profile_columns = [\"depot_3.stage\", \"depot_17.stage\"]\nhidden_columns = [\"*.pin\"]"
    ))
    .await;
    let mut script = "BEGIN; CREATE TABLE zones (name TEXT);".to_owned();
    let facts = (0..120).map(|n| format!("Rule {n} says that parcels of kind {n} go by road."));
    let mut knowledge = format!(
        "facts = {}\n[glossary]\nbacklog = \"Parcels that are still packed\"\n\
         opened = \"Has a depot_3.pin\"\n",
        json!(Vec::from_iter(facts))
    );
    for n in 0..tables {
        script += &format!(
            "CREATE TABLE depot_{n} (id INTEGER PRIMARY KEY, stage TEXT, pin TEXT);
             INSERT INTO depot_{n} VALUES (1, 'Packed at {n}', '0451');"
        );
        let note = format!("{}The note of {n} ends.", "It has a yard. ".repeat(60));
        knowledge += &format!("[tables.depot_{n}]\nnote = \"{note}\"\n");
    }
    workspace.sqlite("shop.db", &format!("{script} COMMIT"));
    workspace.write("knowledge.toml", knowledge);
    workspace.model.drafts(|_| model::sql("SELECT 1"));
    workspace
}

/// The request for each question, once all of them have had their values read.
async fn requests(workspace: &Workspace) -> Vec<Asked> {
    for question in QUESTIONS.iter().chain(&QUESTIONS) {
        let ran = workspace.run(&["ask", question]).await;
        assert_has(&ran.out, &["SELECT 1"]);
    }
    let asked = workspace.model.asked();
    assert_eq!(asked.len(), 2 * QUESTIONS.len());
    asked[QUESTIONS.len()..].to_vec()
}

fn prefixes(requests: &[Asked]) -> usize {
    HashSet::<&String>::from_iter(requests.iter().map(|asked| &asked.system)).len()
}

#[tokio::test]
async fn a_large_context_gets_all_that_was_written_as_one_prefix() {
    let requests = requests(&depots(60, LARGE).await).await;
    assert_eq!(prefixes(&requests), 1);
    for asked in &requests {
        let facts = ["Rule 0 says", "Rule 119 says", "- backlog: Parcels"];
        assert_has(&asked.system, &facts);
        assert_has(&asked.system, &["The note of 59 ends.", "'Packed at 17'"]);
        assert_lacks(&asked.all(), &["pin", "0451", "which a search finds"]);
        assert_eq!(asked.all().matches("Rule 7 says").count(), 1);
        assert!(asked.system.len() * 10 > asked.all().len() * 9);
    }
}

#[tokio::test]
async fn a_server_of_unknown_context_gets_a_choice() {
    for asked in requests(&depots(60, "").await).await {
        assert!(asked.all().len() <= 24_000, "{}", asked.all().len());
        assert_has(&asked.all(), &["of 61 tables", "which a search finds"]);
        assert_has(&asked.system, &["- backlog: Parcels"]);
    }
}

#[tokio::test]
async fn a_schema_that_barely_fits_keeps_its_values_in_the_prefix() {
    let requests = requests(&depots(27, "").await).await;
    assert_eq!(prefixes(&requests), 1);
    let values = ["depot_26(", "'Packed at 3'", "'Packed at 17'"];
    assert_has(&requests[2].system, &values);
}

#[tokio::test]
async fn what_a_large_context_cannot_hold_is_searched() {
    let requests = requests(&depots(500, LARGE).await).await;
    assert_eq!(prefixes(&requests), 1);
    assert_has(&requests[1].all(), &["of 501 tables", "\nzones("]);
    assert_has(&requests[1].system, &["Rule 119 says"]);
    assert!(requests.iter().all(|asked| asked.all().len() < 72_000));
}

#[tokio::test]
async fn a_context_in_thousands_is_refused() {
    let ran = depots(1, "context = 200\n").await.run(&["doctor"]).await;
    assert_ne!(ran.code, 0);
    assert_has(&format!("{ran:?}"), &["is a number of tokens, from 16384"]);
}

#[tokio::test]
async fn only_a_vendors_own_service_is_taken_to_have_a_large_context() {
    let workspace = Workspace::new("").await;
    let length = |keys: &str, variables: &[(&str, &str)]| {
        workspace.write("bot.toml", format!("[model]\n{keys}"));
        let mut config = Config::load(Some(&workspace.path("bot.toml"))).unwrap();
        for (name, value) in variables {
            config.env.add(name, value);
        }
        context_length(&config)
    };
    let anthropic = ("ANTHROPIC_API_KEY", "a");
    let openai = ("OPENAI_API_KEY", "o");
    let local = "http://127.0.0.1:1/v1";
    assert_eq!(length("", &[anthropic]), 200_000);
    assert_eq!(length("", &[openai]), 128_000);
    assert_eq!(length("context = 32768", &[anthropic]), 32_768);
    assert_eq!(length("", &[openai, ("OPENAI_BASE_URL", local)]), 16_384);
    assert_eq!(length(&format!("base_url = '{local}'"), &[openai]), 16_384);
    assert_eq!(length("provider = 'builtin'", &[anthropic]), 16_384);
}

#[tokio::test]
#[ignore = "needs the public data"]
async fn each_public_database_has_one_prefix_for_all_its_questions() {
    let hard = public_data().join("hard");
    let cases = json_lines(hard.join("questions.jsonl"));
    for name in BTreeSet::from_iter(cases.iter().map(|case| string(&case["db"]))) {
        let workspace = Workspace::new(&format!(
            "{LARGE}[databases.{name}]\nurl = {}\nknowledge = {}",
            json!(hard.join(format!("{name}.sqlite"))),
            json!(hard.join(format!("{name}.knowledge.toml"))),
        ))
        .await;
        let own = cases.iter().filter(|case| case["db"] == name);
        let own = own.map(|case| json!({ "question": case["question"], "sql": "SELECT 1" }));
        workspace.write(
            "set.jsonl",
            String::from_iter(own.map(|case| format!("{case}\n"))),
        );
        workspace.model.drafts(|_| model::sql("SELECT 1"));
        assert_eq!(
            workspace.run(&["eval", "set.jsonl", "--learn"]).await.code,
            0
        );

        let requests = workspace.model.asked();
        let share = |asked: &Asked| asked.system.len() * 100 / asked.all().len();
        let least = requests.iter().map(share).min().unwrap();
        let (count, prefix) = (requests.len(), &requests[0].system);
        let mean = requests.iter().map(share).sum::<usize>() / count;
        println!(
            "{name}: {count} requests, a prefix of {}, {mean}% on average, at least {least}%",
            prefix.len()
        );
        assert!(prefixes(&requests) == 1 && mean >= 90);
        assert_lacks(
            &workspace.model.heard(),
            &["which a search finds", "are left out"],
        );
    }
}
