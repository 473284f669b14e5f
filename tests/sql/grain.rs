//! Double counting: the warnings, judged by written cases and by the engine itself.

use serde_json::Value;

use crate::agent::prompts::database;
use crate::support::servers::{Engine, public_data};
use crate::support::workspace::Workspace;
use crate::support::{assert_has, assert_lacks, items, model, string};

const SHOP: &str = "
    CREATE TABLE people (id int PRIMARY KEY, name text, town text, credit int, badge int UNIQUE);
    CREATE TABLE cards (badge int PRIMARY KEY, fee int);
    CREATE TABLE sales (id int PRIMARY KEY, person int REFERENCES people (id), total int, kind \
        text);
    CREATE TABLE calls (id int PRIMARY KEY, person int REFERENCES people (id), minutes int);
    CREATE TABLE tags (id int PRIMARY KEY, name text);
    CREATE TABLE tagged (sale int REFERENCES sales (id), tag int REFERENCES tags (id), weight int,
        PRIMARY KEY (sale, tag));
    CREATE TABLE notes (sale int, tag int, stars int, PRIMARY KEY (sale, tag));
    CREATE TABLE raw (who int, amount int);
    CREATE VIEW wide AS SELECT s.id, s.total, t.tag FROM sales s JOIN tagged t ON t.sale = s.id;
    CREATE VIEW spend AS SELECT person, sum(total) AS spent FROM sales GROUP BY person;";

/// Each line is the warning that is due, or `-`, and a query. `PS` joins people to their sales.
const CASES: &str = "
    multiplied_sum SELECT avg(p.credit) FROM PS
    multiplied_sum SELECT count(p.id) FROM PS
    multiplied_sum SELECT p.town FROM PS GROUP BY 1 HAVING sum(p.credit) > 5
    multiplied_sum SELECT p.town FROM PS GROUP BY 1 ORDER BY sum(coalesce(p.credit, 0))
    multiplied_sum SELECT p.id, sum(s.total) FROM PS JOIN calls c ON c.person = p.id GROUP BY p.id
    multiplied_sum SELECT count(*) FROM sales s JOIN calls c USING (person)
    multiplied_sum SELECT p.id, count(s.id) FROM PS, calls c WHERE c.person = p.id GROUP BY 1
    multiplied_sum WITH j AS (SELECT p.credit * 2 AS c, s.kind FROM PS) SELECT sum(c) FROM j
    multiplied_sum WITH m AS (SELECT * FROM sales) SELECT sum(credit) FROM people p JOIN m \
        ON m.person = p.id
    multiplied_sum SELECT sum(total) FROM wide
    multiplied_sum SELECT sum(x.spent) FROM spend x JOIN calls c ON c.person = x.person
    multiplied_sum SELECT sum(credit) FROM people p JOIN (SELECT person, kind FROM sales \
        GROUP BY 1, 2) k ON k.person = p.id
    multiplied_sum SELECT sum(t.weight) FROM tagged t JOIN notes n ON n.sale = t.sale
    multiplied_sum SELECT (SELECT sum(p.credit) FROM PS)
    multiplied_sum SELECT 1 UNION ALL SELECT sum(p.credit) FROM PS
    multiplied_sum SELECT sum(credit) FROM (SELECT DISTINCT p.id, p.credit, s.kind FROM PS) d
    multiplied_sum SELECT sum(p.credit) FROM people p LEFT JOIN sales s ON s.person = p.id \
        WHERE s.kind IS NULL
    overlapping_groups SELECT g.name, sum(s.total) FROM sales s JOIN tagged t ON t.sale = s.id \
        JOIN tags g ON g.id = t.tag GROUP BY 1
    multiplied_sum SELECT sum(n) FROM (SELECT t.tag, sum(s.total) AS n FROM sales s \
        JOIN tagged t ON t.sale = s.id GROUP BY 1) g
    multiplied_sum SELECT sum(p.credit) OVER () FROM PS
    multiplied_sum SELECT sum(credit) FROM (SELECT p.credit FROM PS UNION ALL SELECT 1) u
    - SELECT sum(total) FROM (SELECT s.total FROM PS UNION ALL SELECT 1) u
    - SELECT s.kind FROM PS GROUP BY 1 HAVING count(p.id) > 0
    multiplied_sum SELECT s.kind FROM PS GROUP BY 1 HAVING count(p.id) > 1
    multiplied_sum SELECT s.kind, count(p.id) FROM PS GROUP BY 1 HAVING count(p.id) > 0
    - SELECT sum(total) FROM sales s JOIN (SELECT max(id) AS m FROM sales GROUP BY person) x \
        ON x.m = s.id
    - SELECT sum(s.total) FROM sales s JOIN tagged t ON t.sale = s.id WHERE t.tag IN (3)
    unchecked_join SELECT sum(p.credit) FROM people p JOIN raw r ON r.who = p.id
    unchecked_join SELECT sum(p.credit) FROM people p JOIN tags t ON t.name = p.town
    - SELECT sum(r.amount) FROM people p JOIN raw r ON r.who = p.id
    - SELECT sum(p.credit) FROM people p LEFT JOIN sales s ON s.person = p.id WHERE s.id IS NULL
    - SELECT sum(p.credit) FROM people p LEFT JOIN raw r ON r.who = p.id WHERE r.who IS NULL
    - SELECT sum(p.credit), sum(c.fee) FROM people p JOIN cards c USING (badge)
    - SELECT sum(t.weight), sum(n.stars) FROM tagged t NATURAL JOIN notes n
    - SELECT sum(s.total) FROM sales s JOIN tagged t ON t.sale = s.id AND t.tag = 3
    - SELECT sum(credit), sum(spent) FROM people p LEFT JOIN spend x ON x.person = p.id
    - SELECT sum(credit) FROM people p JOIN (SELECT DISTINCT person FROM sales) d ON d.person = p.id
    - SELECT sum(credit) FROM people p WHERE EXISTS (SELECT 1 FROM sales s WHERE s.person = p.id)
    - SELECT p.id, count(p.id), avg(p.credit), count(*), max(p.credit) FROM PS GROUP BY p.id
    - SELECT count(DISTINCT p.id), sum(s.total * p.credit), count(*) FROM PS
    - SELECT sum(s.total) / max(t.n) FROM sales s, (SELECT count(*) AS n FROM calls) t
    - SELECT sum(credit) FROM people p JOIN (SELECT person FROM sales ORDER BY total LIMIT 1) s \
        ON s.person = p.id
    - SELECT sum(credit) FROM people p JOIN (SELECT person, row_number() OVER (PARTITION BY \
        person ORDER BY id) AS n FROM sales) s ON s.person = p.id AND s.n = 1
    - SELECT sum(credit) FROM (SELECT p.id, p.credit FROM PS GROUP BY p.id, p.credit) g
    - SELECT sum(credit) FROM people p JOIN (SELECT person FROM sales UNION SELECT person \
        FROM calls) u ON u.person = p.id";

const POSTGRES_CASES: &str = "
    multiplied_sum SELECT sum(p.credit) FROM people p, unnest(string_to_array(p.town, ' ')) w
    - SELECT count(*) FROM people p, unnest(string_to_array(p.town, ' ')) w
    - SELECT sum(p.credit) FROM people p, LATERAL (SELECT total FROM sales \
        WHERE person = p.id LIMIT 1) s
    - SELECT sum(credit) FROM people p JOIN (SELECT DISTINCT ON (person) * FROM sales) s \
        ON s.person = p.id
    - SELECT d, sum(s.total) FROM generate_series(1, 9) d LEFT JOIN sales s ON s.person = d \
        GROUP BY d";

/// The kind of a verdict's first warning, or `-`.
fn kind(verdict: &Value) -> String {
    assert_eq!(verdict["allowed"], true, "{verdict}");
    let warning = items(&verdict["warnings"]).first();
    let kind = warning.and_then(|warning| warning.as_object()?.keys().next());
    kind.map_or("-".to_owned(), String::clone)
}

async fn judge(workspace: &Workspace, cases: &str) {
    let cases = cases.replace("PS", "people p JOIN sales s ON s.person = p.id");
    let cases: Vec<_> = cases
        .lines()
        .filter_map(|line| line.trim().split_once(' '))
        .collect();
    let statements = cases.iter().map(|(_, sql)| *sql);
    let verdicts = workspace.judge(statements, ["--database", "shop"]).await;
    let mut wrong = Vec::new();
    for ((due, sql), verdict) in cases.iter().zip(verdicts) {
        if kind(&verdict) != *due {
            wrong.push(format!("{sql}\n    {}", verdict["warnings"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

crate::on_each_engine!(each_kind_of_join_gets_its_warning_or_none);
async fn each_kind_of_join_gets_its_warning_or_none(engine: Engine) {
    let script = SHOP.replace(
        "person int REFERENCES people (id),",
        "person int, FOREIGN KEY (person) REFERENCES people (id),",
    );
    let script = if engine == Engine::Mysql {
        &script
    } else {
        SHOP
    };
    let (workspace, _shop) = database(engine, script, "").await;
    judge(&workspace, CASES).await;
    if engine == Engine::Postgres {
        judge(&workspace, POSTGRES_CASES).await;
    }
}

#[tokio::test]
async fn the_teams_keys_count_and_a_hidden_table_is_not_named() {
    let keys =
        "knowledge = \"team.toml\"\nhidden_tables = [\"tagged\"]\nallowed_views = [\"wide\"]";
    let (workspace, _shop) = database(Engine::Sqlite, SHOP, keys).await;
    let joined = "SELECT sum(p.credit) FROM people p JOIN raw r ON r.who = p.id";
    workspace.write("team.toml", "[tables.raw]\nkey = ['who']");
    judge(&workspace, &format!("- {joined}")).await;
    workspace.write("team.toml", "[tables.raw]\nkey = ['who', 'amount']");
    judge(&workspace, &format!("multiplied_sum {joined}")).await;
    let card = workspace
        .card_for("SELECT sum(s.total) FROM sales s JOIN wide w USING (id)")
        .await;
    assert_has(&card, &["may be multiplied", "matching row of wide"]);
    assert_lacks(&card, &["tagged"]);
}

/// With random data that obeys the keys, the engine says whether a join repeats a table's rows.
#[tokio::test]
async fn a_sum_that_passes_in_silence_never_counts_a_row_twice() {
    let mut random = fastrand::Rng::with_seed(19);
    let mut script = format!("PRAGMA foreign_keys = OFF; {SHOP}");
    let tables = [
        ("people", ["id", "badge", "credit"]),
        ("cards", ["badge", "fee", "fee"]),
        ("sales", ["id", "person", "total"]),
        ("calls", ["id", "person", "minutes"]),
        ("tagged", ["sale", "tag", "weight"]),
        ("notes", ["sale", "tag", "stars"]),
    ];
    for (table, columns) in tables {
        for _ in 0..12 {
            let values = columns.map(|_| random.u8(..5).to_string());
            let (columns, values) = (columns.join(", "), values.join(", "));
            script += &format!("INSERT OR IGNORE INTO {table} ({columns}) VALUES ({values});");
        }
    }
    let (workspace, shop) = database(Engine::Sqlite, &script, "").await;
    let mut froms = Vec::new();
    for _ in 0..600 {
        let (first, columns) = random.choice(tables).unwrap();
        let mut from = format!("{first} t0");
        let mut joined = vec![columns];
        for at in 1..random.usize(2..4) {
            let (table, own) = random.choice(tables).unwrap();
            let [a, b, _] = own;
            let source = match random.u8(..6) {
                0 => format!("(SELECT {a}, max({b}) AS {b} FROM {table} GROUP BY {a})"),
                1 => format!("(SELECT DISTINCT {a}, {b} FROM {table})"),
                2 => format!("(SELECT * FROM {table} WHERE {b} = 1)"),
                _ => table.to_owned(),
            };
            let mut tests = Vec::new();
            for _ in 0..random.usize(1..3) {
                let other = random.usize(..at);
                let (own, theirs) = (own[random.usize(..2)], joined[other][random.usize(..2)]);
                tests.push(format!("t{at}.{own} = t{other}.{theirs}"));
            }
            let kind = random.choice(["JOIN", "LEFT JOIN"]).unwrap();
            let glue = random.choice([" AND ", " AND ", " OR "]).unwrap();
            from += &format!(" {kind} {source} t{at} ON {}", tests.join(glue));
            joined.push(own);
        }
        if random.u8(..5) == 0 {
            from += &format!(" WHERE t1.{} IS NULL", joined[1][random.usize(..2)]);
        }
        froms.push((format!("SELECT sum(t0.{}) FROM {from}", columns[2]), from));
    }
    let sums = froms.iter().map(|(sum, _)| sum.as_str());
    let verdicts = workspace.judge(sums, ["--database", "shop"]).await;
    let (mut silent, mut caught) = (0, 0);
    for ((sum, from), verdict) in froms.iter().zip(verdicts) {
        let repeats = format!("SELECT count(*) - count(DISTINCT t0.rowid) FROM {from}");
        let repeats = shop.number(&repeats).await > 0;
        assert!(!repeats || kind(&verdict) != "-", "{sum}");
        silent += usize::from(kind(&verdict) == "-");
        caught += usize::from(repeats);
    }
    assert!(silent > 100 && caught > 100, "{silent} {caught}");
}

#[tokio::test]
async fn a_sure_double_count_goes_back_to_the_model_once() {
    let workspace = Workspace::new("").await;
    let doubled = "SELECT sum(u.age) FROM users u JOIN orders o ON o.user_id = u.id";
    let right = "SELECT sum(age) FROM users WHERE id IN (SELECT user_id FROM orders)";
    workspace
        .model
        .drafts_in_turn([model::sql(doubled), model::sql(right)]);
    assert_eq!(
        string(&workspace.ask("Total age of buyers?").await["rows"][0][0]),
        "380"
    );
    assert_has(
        &workspace.model.asked()[1].all(),
        &["repeats each row of users"],
    );

    workspace.model.drafts(move |_| model::sql(doubled));
    let calls = workspace.model.calls();
    assert_has(
        &workspace.run(&["ask", "Again?"]).await.out,
        &["Warning: sum(u.age) may be multiplied"],
    );
    assert_eq!(workspace.model.calls() - calls, 2);
}

#[tokio::test]
#[ignore = "needs the public data and PostgreSQL; use tests/run"]
async fn pagilas_payments_by_category_are_warned_of() {
    let schema = std::fs::read_to_string(public_data().join("pagila/pagila-schema.sql")).unwrap();
    let (workspace, _shop) = database(Engine::Postgres, &schema, "").await;
    let cases = "
        multiplied_sum SELECT sum(amount) FROM CHAIN JOIN film_category USING (film_id)
        overlapping_groups SELECT c.name, sum(amount) FROM CHAIN \
            JOIN film_category USING (film_id) JOIN category c USING (category_id) GROUP BY 1
        multiplied_sum SELECT sum(total_sales) FROM sales_by_film_category
        - SELECT f.title, sum(amount) FROM CHAIN JOIN film f USING (film_id) GROUP BY 1
        multiplied_sum SELECT sum(f.length) FROM CHAIN JOIN film f USING (film_id)";
    let chain = "payment JOIN rental USING (rental_id) JOIN inventory USING (inventory_id)";
    judge(&workspace, &cases.replace("CHAIN", chain)).await;
}
