//! How many of the public gold queries get a summary, a total, a share, a chart and each warning.

use std::collections::BTreeMap;

use crate::support::servers::{json_lines, public_data};
use crate::support::workspace::Workspace;
use crate::support::{items, model, string};

/// Each different gold query that comes with a SQLite database, and the path of that.
fn queries() -> Vec<(String, String)> {
    let mut queries = Vec::new();
    for (set, folder) in [("spider", "spider/db"), ("hard", "hard")] {
        for case in json_lines(public_data().join(set).join("questions.jsonl")) {
            let file = format!("{folder}/{}.sqlite", string(&case["db"]));
            let path = public_data().join(file);
            if path.exists() {
                queries.push((path.to_str().unwrap().to_owned(), string(&case["sql"])));
            }
        }
    }
    queries.sort();
    queries.dedup();
    queries
}

/// Whether code writes the reference for the result's last column, or else for its first.
async fn writes(workspace: &Workspace, sql: &str, width: usize, reference: &'static str) -> bool {
    let sql = sql.to_owned();
    workspace.model.script(move |asked| {
        let column = if asked.messages.len() == 1 {
            width - 1
        } else {
            0
        };
        let letter = char::from(b'A' + column.min(25) as u8).to_string();
        match asked.is_draft {
            true => model::sql(&sql),
            false => model::text(&format!("Worded: {}", reference.replace('X', &letter))),
        }
    });
    string(&workspace.ask("How much?").await["answer"]).starts_with("Worded")
}

#[tokio::test]
#[ignore = "needs the public data; use tests/run"]
async fn ordinary_queries_keep_their_summaries_totals_and_charts() {
    let workspace = Workspace::new("").await;
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for (database, sql) in queries() {
        workspace.use_database(&database, "");
        let _ = std::fs::remove_file(workspace.path("out.png"));
        let arguments = [
            "ask", "--yes", "--json", "--chart", "out.png", "--sql", &sql,
        ];
        let ran = workspace.run(&arguments).await;
        let (card, answer) = (workspace.card_for(&sql).await, ran.json());
        let rows = items(&answer["rows"]);
        let width = rows.first().map_or(0, |row| items(row).len());
        let is_a_table = rows.len() > 1;
        let has_total = is_a_table && writes(&workspace, &sql, width, "{total X}").await;
        let has_share = has_total && writes(&workspace, &sql, width, "{share X1}").await;
        let is_cut_short = regex::regex!("(?m)^(Returns|Filters|Period): .*…").is_match(&card);
        // A query that only joins its tables has no line on filters.
        let only_joins = regex::regex!(r"(?i)\bjoin\b").is_match(&sql)
            && !regex::regex!(r"(?i)\b(where|having)\b").is_match(&sql);
        let found = [
            ("queries", true),
            ("returns", card.contains("\nReturns: ")),
            (
                "filters",
                regex::regex!("\n(Filters:|Period:|Reads: all rows of) ").is_match(&card)
                    || only_joins,
            ),
            ("cut short", is_cut_short),
            ("several rows", is_a_table),
            ("total", has_total),
            ("share", has_share),
            ("chart", workspace.path("out.png").exists()),
            ("multiplied", card.contains("may be multiplied")),
            ("export", card.contains("export")),
        ];
        println!("{}", serde_json::json!({ "card": card, "found": found }));
        for (name, _) in found.into_iter().filter(|(_, is_so)| *is_so) {
            *counts.entry(name).or_default() += 1;
        }
    }
    println!("{counts:?}");
    for (name, least) in [
        ("returns", 414),
        ("filters", 414),
        ("total", 14),
        ("share", 14),
        ("chart", 82),
    ] {
        assert!(counts[name] >= least, "{counts:?}");
    }
    assert!(!counts.contains_key("cut short"), "{counts:?}");
}
