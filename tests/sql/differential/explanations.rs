//! The engine as the judge of what a card and an answer say about a query.
//!
//! Each sale's amount is a different power of 16. So each hexadecimal digit of a sum of amounts
//! tells how often one sale has gone into it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::{CheckedSql, Facts};
use countersign::internals::sql::result_shape::Derivation;
use countersign::internals::warehouse::Schema;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use super::grammar::Grammar;
use super::{setting, thinning};
use crate::support::analytic::Analytic;
use crate::support::servers::{Engine, Scratch};
use crate::support::workspace::Workspace;

const SALES: u32 = 8;
/// A count of rows times this, plus their sum, makes one number.
const ROW: i64 = 1 << 44;

/// A query with the columns `id`, `k` and `v`, and the same with nothing that picks rows by their
/// figures or their rank, and nothing that adds totals.
struct Rows {
    sql: String,
    whole: String,
}

struct Writer {
    random: fastrand::Rng,
    dialect: Dialect,
}

enum Shop {
    Server(Scratch),
    Analytic(Analytic),
}

fn script(dialect: Dialect) -> String {
    let has_keys = !matches!(dialect, Dialect::Clickhouse | Dialect::Trino);
    let key = |columns| {
        if has_keys {
            format!(", PRIMARY KEY ({columns})")
        } else {
            String::new()
        }
    };
    let place = if dialect == Dialect::Trino {
        "memory.{schema}."
    } else {
        ""
    };
    let sale = |at: u32| format!("({at}, {}, {}, {})", at % 4, at % 3, 16_i64.pow(at));
    format!(
        "CREATE TABLE people (id INTEGER, town INTEGER{});
         INSERT INTO people VALUES (0, 0), (1, 1), (2, 1);
         CREATE TABLE sales (id INTEGER, person INTEGER, kind INTEGER, amount BIGINT{});
         INSERT INTO sales VALUES {};
         CREATE TABLE tags (sale INTEGER, tag INTEGER{});
         INSERT INTO tags VALUES (0, 0), (0, 1), (1, 1), (2, 0), (2, 2), (5, 1);
         CREATE VIEW plain AS SELECT id, kind AS k, amount AS v FROM {place}sales;
         CREATE VIEW few AS SELECT id, kind AS k, amount AS v FROM {place}sales WHERE person > 0;
         CREATE VIEW best AS SELECT id, kind AS k, amount AS v FROM {place}sales ORDER BY v DESC LIMIT 3;
         CREATE VIEW report AS SELECT kind AS id, kind AS k, sum(amount) AS v FROM {place}sales GROUP BY kind
             UNION ALL SELECT 9, 9, sum(amount) FROM {place}sales;\n",
        key("id"),
        key("id"),
        Vec::from_iter((0..SALES).map(sale)).join(", "),
        key("sale, tag"),
    )
}

impl Writer {
    fn source(&mut self) -> Rows {
        let all = "SELECT id, k, v FROM plain";
        let (sql, whole) = match self.random.u8(..8) {
            0 => ("SELECT id, k, v FROM few", "SELECT id, k, v FROM few"),
            1 => ("SELECT * FROM best", all),
            2 => ("SELECT * FROM report", all),
            3 | 4 => ("SELECT * FROM plain", all),
            _ => ("SELECT id, kind AS k, amount AS v FROM sales", all),
        };
        Rows {
            sql: sql.to_owned(),
            whole: whole.to_owned(),
        }
    }

    /// `@` stands for the rows so far. A form that starts with `!` is left out of the whole.
    fn form(&mut self) -> &'static str {
        use Dialect::{Clickhouse, Duckdb, Mysql, Postgres, Sqlite, Trino};
        const ANY: [&str; 21] = [
            "SELECT * FROM @",
            "SELECT t.id AS id, t.k + 1 AS k, t.v AS v FROM @",
            "SELECT id, k, v FROM @ WHERE k > 0",
            "SELECT id, k, v FROM @ WHERE 1 = 1",
            "SELECT t.id AS id, t.k AS k, t.v AS v FROM @ WHERE t.id IN (SELECT sale FROM tags)",
            "SELECT t.id AS id, p.town AS k, t.v AS v FROM @ JOIN people p ON p.id = t.k",
            "SELECT t.id AS id, t.k AS k, t.v AS v FROM @ LEFT JOIN people p ON p.id = t.id",
            "SELECT t.id AS id, t.k AS k, t.v AS v FROM @ JOIN people p ON p.town = t.k",
            "SELECT t.id AS id, g.tag AS k, t.v AS v FROM @ JOIN tags g ON g.sale = t.id",
            "SELECT t.id AS id, t.k AS k, t.v AS v FROM @ JOIN tags g ON g.sale = t.id AND g.tag = t.k",
            "SELECT t.id AS id, t.k AS k, t.v AS v FROM @ CROSS JOIN (SELECT count(*) AS n FROM tags) c",
            "SELECT t.k AS id, t.k AS k, sum(t.v) AS v FROM @ GROUP BY t.k",
            "SELECT t.k AS id, t.k AS k, coalesce(sum(t.v), 0) AS v FROM @ GROUP BY 1, 2",
            "!SELECT t.k AS id, t.k AS k, sum(t.v) AS v FROM @ GROUP BY t.k HAVING sum(t.v) > 2000000",
            "!SELECT * FROM (SELECT t.k AS id, t.k AS k, sum(t.v) AS v FROM @ GROUP BY t.k) g WHERE v > 2000000",
            "!SELECT id, k, v FROM @ ORDER BY v DESC LIMIT 2",
            "!SELECT id, k, v FROM (SELECT id, k, v, rank() OVER (ORDER BY v) AS n FROM @) r WHERE n < 3",
            "!SELECT id, k, v FROM @ UNION ALL SELECT id, k, v FROM plain",
            "!SELECT id, k, v FROM @ EXCEPT SELECT id, k, v FROM few",
            "!SELECT t.id AS id, t.k AS k, sum(t.v) OVER (PARTITION BY t.k) AS v FROM @",
            "SELECT DISTINCT id, k, v FROM @",
        ];
        let own: [(&[Dialect], &str); 10] = [
            (&[Trino], "!SELECT id, k, v FROM @ ORDER BY v OFFSET 1"),
            (
                &[Sqlite, Postgres, Mysql, Duckdb, Clickhouse],
                "!SELECT id, k, v FROM @ ORDER BY v LIMIT 20 OFFSET 1",
            ),
            (
                &[Postgres, Duckdb, Trino, Clickhouse],
                "!SELECT t.k AS id, t.k AS k, sum(t.v) AS v FROM @ GROUP BY ROLLUP (t.k)",
            ),
            (
                &[Mysql],
                "!SELECT 0 AS id, t.k AS k, sum(t.v) AS v FROM @ GROUP BY t.k WITH ROLLUP",
            ),
            (
                &[Postgres, Trino],
                "!SELECT id, k, v FROM @ ORDER BY k FETCH FIRST 1 ROWS WITH TIES",
            ),
            (
                &[Postgres, Duckdb],
                "!SELECT DISTINCT ON (k) id, k, v FROM @",
            ),
            (
                &[Postgres, Duckdb],
                "!SELECT id, k + unnest(ARRAY[1, 2]) AS k, v FROM @",
            ),
            (
                &[Duckdb],
                "SELECT t.id, t.k, t.v FROM @ ANTI JOIN tags g ON g.sale = t.id",
            ),
            (
                &[Duckdb, Clickhouse],
                "!SELECT id, k, v FROM @ QUALIFY row_number() OVER (ORDER BY v) = 1",
            ),
            (&[Clickhouse], "!SELECT id, k, v FROM @ LIMIT 1 BY k"),
        ];
        let own = own
            .iter()
            .filter(|(dialects, _)| dialects.contains(&self.dialect));
        let forms = Vec::from_iter(own.map(|(_, form)| *form).chain(ANY));
        self.random.choice(forms).unwrap()
    }

    fn query(&mut self) -> Rows {
        let mut rows = self.source();
        let mut forms = Vec::from_iter((0..self.random.u8(..3)).map(|_| self.form()));
        if self.random.bool() {
            forms.push("SELECT 0 AS id, t.k AS k, sum(t.v) AS v FROM @ GROUP BY t.k");
        }
        for (depth, form) in forms.into_iter().enumerate() {
            let fill = |inner: &str| {
                form.trim_start_matches('!')
                    .replace('@', &format!("({inner}) t"))
            };
            let is_a_cte = !rows.sql.contains("WITH c")
                && !form.contains(" UNION ")
                && self.random.u8(..4) == 0;
            rows.sql = match is_a_cte {
                true => format!(
                    "WITH c{depth} AS ({}) {}",
                    rows.sql,
                    fill(&format!("SELECT * FROM c{depth}"))
                ),
                false => fill(&rows.sql),
            };
            if !form.starts_with('!') {
                rows.whole = fill(&rows.whole);
            }
        }
        rows
    }
}

impl Shop {
    async fn new(dialect: Dialect, workspace: &Workspace) -> Self {
        let engines = [Engine::Sqlite, Engine::Postgres, Engine::Mysql];
        let Some(engine) = engines.into_iter().find(|own| own.dialect() == dialect) else {
            let shop = Analytic::new(dialect, workspace).await;
            shop.execute(&script(dialect).replace("{schema}", &shop.name))
                .await;
            workspace.use_database(&shop.url, "");
            return Self::Analytic(shop);
        };
        let shop = Scratch::new(engine, workspace).await;
        shop.execute(&script(dialect)).await;
        workspace.use_database(&shop.url, "");
        Self::Server(shop)
    }

    /// How many rows a query gives, and the sum of their `v`.
    async fn count_and_sum(&self, sql: &str) -> (u64, i64) {
        let integer = match self {
            Self::Server(shop) if shop.engine == Engine::Mysql => "SIGNED",
            _ => "BIGINT",
        };
        let sql = format!(
            "SELECT CAST(count(*) * {ROW} + coalesce(sum(v), 0) AS {integer}) FROM ({sql}) judged"
        );
        let number = match self {
            Self::Server(shop) => shop.number(&sql).await,
            Self::Analytic(shop) => shop.number(&sql).await,
        };
        ((number / ROW) as u64, number % ROW)
    }
}

fn explained(schema: &Schema, sql: &str) -> Option<CheckedSql> {
    Some(
        schema
            .guard
            .explain(schema.guard.check(sql).ok()?, &schema.visible),
    )
}

/// Whether an answer would give the total of the last column, for a result of so many rows.
fn has_a_total(facts: &Facts, rows: u64) -> bool {
    let result_shape = &facts.result_shape;
    let adds_up = result_shape
        .columns
        .last()
        .is_some_and(|own| own.derivation == Derivation::Additive);
    adds_up && result_shape.has_all_rows && facts.limit != Some(rows)
}

pub async fn judge_explanations(dialect: Dialect) {
    let workspace = Workspace::new("").await;
    let shop = Shop::new(dialect, &workspace).await;
    let schema = crate::sql::guard::schema(&workspace).await;
    let random = fastrand::Rng::with_seed(setting("COUNTERSIGN_TEST_SEED", 1));
    let mut writer = Writer { random, dialect };
    let queries = setting("COUNTERSIGN_TEST_QUERIES", 3000 / thinning(dialect).min(6)) / 10;
    let (mut unfiltered, mut bounded, mut totals) = (0, 0, 0);
    for _ in 0..queries {
        let Rows { sql, whole } = writer.query();
        let checked = explained(&schema, &sql).expect(&sql);
        let (facts, summary) = (checked.facts(), checked.facts().summary.as_ref().unwrap());
        let (rows, sum) = shop.count_and_sum(&sql).await;
        let mut times_counted = (0..SALES).map(|sale| sum >> (4 * sale) & 15);
        let has_filters =
            !summary.filters.first.is_empty() || summary.has_joins || facts.limit.is_some();
        if !has_filters {
            unfiltered += 1;
            assert!(
                times_counted.clone().all(|times| times > 0),
                "a sale is dropped with no filter: {sql}"
            );
        }
        if let Some(most) = summary.most_rows {
            bounded += 1;
            assert!(rows <= most, "{rows} rows, and not at most {most}: {sql}");
        }
        if has_a_total(facts, rows) {
            totals += 1;
            assert!(
                times_counted.all(|times| times <= 1),
                "a sale counts twice in a total: {sql}"
            );
            assert_eq!(
                sum,
                shop.count_and_sum(&whole).await.1,
                "the total is not the engine's: {sql}"
            );
        }
    }
    println!(
        "{dialect}: {queries} explained, {unfiltered} with no filter, {bounded} bounded, {totals} totals"
    );
    assert!(
        [unfiltered, bounded, totals]
            .iter()
            .all(|judged| judged * 25 > queries)
    );
}

/// Each table and column that SQLite's authorizer is asked about. A count has an empty column.
fn authorized(
    connection: &mut rusqlite::Connection,
    sql: &str,
) -> Option<BTreeSet<(String, String)>> {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = seen.clone();
    let note = move |context: AuthContext<'_>| {
        if let AuthAction::Read {
            table_name,
            column_name,
        } = context.action
        {
            noted
                .lock()
                .unwrap()
                .insert((table_name.to_lowercase(), column_name.to_owned()));
        }
        Authorization::Allow
    };
    connection.authorizer(Some(note)).unwrap();
    connection.prepare(sql).ok()?;
    Some(seen.lock().unwrap().clone())
}

#[tokio::test]
async fn the_audit_has_every_column_that_sqlite_reads() {
    let workspace = Workspace::new("").await;
    let names = "CREATE TABLE users (id INTEGER PRIMARY KEY, name, email, salary); CREATE TABLE payroll (id, amount);
        CREATE TABLE leads (id, email); CREATE TABLE orders (id, total); CREATE TABLE user (id);
        CREATE INDEX by_pay ON users (salary);
        CREATE VIEW paid AS SELECT * FROM users NATURAL JOIN payroll WHERE salary > 1;
        CREATE VIEW contacts (id, name) AS SELECT u.rowid, email FROM users u WHERE id IN (SELECT total FROM orders);";
    workspace.sqlite("shop.db", &(script(Dialect::Sqlite) + names));
    workspace.use_database("shop.db", "");
    let schema = crate::sql::guard::schema(&workspace).await;
    let mut connection = rusqlite::Connection::open(workspace.path("shop.db")).unwrap();
    let seed = setting("COUNTERSIGN_TEST_SEED", 1);
    let mut grammar = Grammar::new(Dialect::Sqlite, seed);
    let mut writer = Writer {
        random: fastrand::Rng::with_seed(seed),
        dialect: Dialect::Sqlite,
    };
    let mut judged = 0;
    let mut faults = Vec::new();
    for round in 0..setting("COUNTERSIGN_TEST_QUERIES", 3000) {
        let sql = match round % 6 {
            0 => writer.query().sql,
            1 => grammar.statement().replace("leads", "paid"),
            _ => grammar.statement(),
        };
        let Some(checked) = explained(&schema, &sql.replace("{schema}", "main")) else {
            continue;
        };
        let reads = &checked.facts().reads;
        for (table, column) in authorized(&mut connection, checked.text()).unwrap_or_default() {
            if table.starts_with("json_") {
                continue;
            }
            // SQLite asks about the count of a CTE as it does about that of a table.
            let is_a_count = ["", "ROWID"].contains(&column.as_str());
            let is_said = reads
                .get(&table)
                .is_some_and(|columns| is_a_count || columns.contains(&column));
            if !(is_said || is_a_count && sql.contains("WITH")) {
                faults.push(format!("{table}.{column} is not in {reads:?}: {sql}"));
            }
            judged += 1;
        }
    }
    println!("{judged} reads judged");
    faults.sort_by_key(String::len);
    assert!(faults.is_empty(), "{:#?}", &faults[..faults.len().min(8)]);
    assert!(judged > 2000, "{judged}");
}
