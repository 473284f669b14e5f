//! Matching a query token for token. SQLite judges what a matched query does.

use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::{Guard, Template};

const DIALECTS: [Dialect; 9] = [
    Dialect::Sqlite,
    Dialect::Postgres,
    Dialect::Mysql,
    Dialect::Tsql,
    Dialect::Bigquery,
    Dialect::Duckdb,
    Dialect::Clickhouse,
    Dialect::Trino,
    Dialect::Snowflake,
];
/// What could end a literal, or start something else.
const FRAGMENTS: [&str; 30] = [
    "'",
    "'",
    "''",
    "\\",
    "\\'",
    "\"",
    "`",
    "--",
    "/*",
    "*/",
    "#",
    "\n",
    " ",
    ";",
    " OR ",
    "1",
    "=",
    "a",
    "||",
    "(",
    ")",
    "$$",
    "E'",
    "N'",
    "’",
    " UNION SELECT ",
    "-",
    ".5",
    "0x41",
    "2024-01-01",
];

pub fn template(dialect: Dialect, sql: &str) -> Option<Template> {
    let guard = Guard::without_catalog(dialect, 1000);
    guard.template(&guard.check(sql).ok()?)
}

fn every_choice(template: &Template) -> Vec<usize> {
    template.choices().map(|(at, _)| at).collect()
}

#[test]
fn only_what_is_compared_and_a_limit_within_the_cap_can_vary() {
    let cases: [(&str, &[&str]); 8] = [
        (
            "SELECT round(x, 2), 'tag' FROM t GROUP BY 1 ORDER BY 2",
            &[],
        ),
        ("SELECT x FROM t WHERE 1 = 1 AND x + 5 > y LIMIT 5000", &[]),
        (
            "SELECT x FROM t WHERE c = 'UK' LIMIT 10 OFFSET 3",
            &["WHERE c = «'UK'»", "LIMIT «10» OFFSET 3"],
        ),
        ("SELECT x FROM t WHERE -5 < x", &["WHERE -«5» < x"]),
        (
            "SELECT x FROM t WHERE d >= DATE '2024-01-01'",
            &["WHERE d >= DATE «'2024-01-01'»"],
        ),
        (
            "SELECT x FROM t WHERE lower(c) IN (lower('A'), 'b')",
            &[
                "WHERE lower(c) IN (lower(«'A'»), 'b')",
                "WHERE lower(c) IN (lower('A'), «'b'»)",
            ],
        ),
        (
            "SELECT x FROM t WHERE c LIKE 'a%' ESCAPE '!'",
            &["WHERE c LIKE «'a%'» ESCAPE '!…"],
        ),
        (
            "SELECT j ->> 'key' FROM (SELECT j FROM t LIMIT 3) s WHERE j ->> 'key' = c",
            &[],
        ),
    ];
    for (sql, places) in cases {
        let template = template(Dialect::Postgres, sql).unwrap();
        assert_eq!(
            Vec::from_iter(template.choices().map(|(_, place)| place)),
            places,
            "{sql}"
        );
    }
}

#[test]
fn a_free_place_takes_one_literal_of_its_kind() {
    let sql = |text, number, date, limit| {
        format!("SELECT x FROM t WHERE a = {text} AND b > {number} AND d < {date} LIMIT {limit}")
    };
    let allowed = template(Dialect::Postgres, &sql("'x'", "1", "'2024-01-01'", "5")).unwrap();
    let cases = [
        (true, sql("'it''s'", "2.5", "'2025-02-03 10:00'", "1000")),
        (
            true,
            sql("'2024-01-01'", "1", "'2024-01-01'", "5").to_lowercase() + " -- again",
        ),
        (false, sql("5", "1", "'2024-01-01'", "5")),
        (false, sql("'x'", "'1'", "'2024-01-01'", "5")),
        (false, sql("'x'", "b", "'2024-01-01'", "5")),
        (false, sql("NULL", "1", "'2024-01-01'", "5")),
        (false, sql("'x'", "1", "'infinity'", "5")),
        (false, sql("'x'", "1", "'2024-01-01'", "1001")),
    ];
    for (matches, sql) in cases {
        let other = template(Dialect::Postgres, &sql).unwrap();
        assert_eq!(
            allowed.admits(&other, &every_choice(&allowed)),
            matches,
            "{sql}"
        );
        assert!(!allowed.admits(&other, &[]), "{sql}");
    }
    let [lower, upper] =
        ["t", "T"].map(|name| template(Dialect::Mysql, &format!("SELECT x FROM {name}")).unwrap());
    assert!(!lower.admits(&upper, &[]));
}

#[test]
fn no_text_in_a_free_place_changes_the_structure() {
    let sqlite = rusqlite::Connection::open_in_memory().unwrap();
    sqlite
        .execute_batch("CREATE TABLE t (a TEXT, b INTEGER)")
        .unwrap();
    let program = |sql: &str| -> Vec<String> {
        let mut listing = sqlite.prepare(&format!("EXPLAIN {sql}")).unwrap();
        listing
            .query_map([], |row| row.get(1))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    let mut random = fastrand::Rng::with_seed(21);
    for dialect in DIALECTS {
        let guard = Guard::without_catalog(dialect, 1000);
        let checked = |value: &str| {
            guard
                .check(&format!("SELECT b FROM t WHERE a = {value} AND b = 7"))
                .ok()
        };
        let original = checked("'x'").unwrap();
        let allowed = guard.template(&original).unwrap();
        let free = every_choice(&allowed)[0];
        let (mut matched, mut unmatched) = (0, 0);
        for _ in 0..1500 {
            let text: String = (0..random.usize(..5))
                .map(|_| FRAGMENTS[random.usize(..FRAGMENTS.len())])
                .collect();
            let spellings = [dialect.literal(&text), format!("'{text}'"), text];
            let Some(sql) = checked(&spellings[random.usize(..3)]) else {
                continue;
            };
            let other = guard.template(&sql).unwrap();
            if !allowed.admits(&other, &[free]) {
                unmatched += 1;
                continue;
            }
            matched += 1;
            assert_eq!(
                sql.text()
                    .replacen(&format!("= {}", other.literals[free].text), "= 'x'", 1),
                original.text()
            );
            if dialect == Dialect::Sqlite {
                assert_eq!(
                    program(sql.text()),
                    program(original.text()),
                    "{}",
                    sql.text()
                );
            }
        }
        assert!(
            matched > 300 && unmatched > 20,
            "{dialect}: {matched}, {unmatched}"
        );
    }
}

#[test]
fn no_other_change_matches() {
    let sql = "SELECT a , round ( sum ( b ) , 2 ) AS n FROM t WHERE a = 'x' AND b > 7 AND NOT c \
        GROUP BY 1 ORDER BY 2 DESC";
    let words = Vec::from_iter(sql.split(' '));
    let others = [
        "OR", "<", ">=", "-", "u", "'y'", "8", "avg", "DISTINCT", "NOT", "\"A\"", "ASC", "+ 0",
    ];
    let mut random = fastrand::Rng::with_seed(21);
    for dialect in DIALECTS {
        let allowed = template(dialect, sql).unwrap();
        let mut judged = 0;
        for _ in 0..1500 {
            let mut changed = words.clone();
            let at = random.usize(..words.len());
            let other = random
                .choice(others.iter().chain(&words).collect::<Vec<_>>())
                .unwrap();
            match random.u8(..3) {
                0 => drop(changed.remove(at)),
                1 => changed.insert(at, other),
                _ => changed[at] = other,
            }
            let Some(template) = template(dialect, &changed.join(" ")) else {
                continue;
            };
            judged += 1;
            let is_the_same = changed.join(" ").replace("a = 'y'", "a = 'x'") == sql;
            assert_eq!(
                allowed.admits(&template, &every_choice(&allowed)[..1]),
                is_the_same,
                "{}",
                changed.join(" ")
            );
        }
        assert!(judged > 100, "{dialect}: {judged}");
    }
}
