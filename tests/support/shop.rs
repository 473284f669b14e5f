//! A shop whose data does not move with the date, and what a model says about it.

use serde_json::json;

use super::model::{self, Says};

pub const TABLES: &str = "
    CREATE TABLE stores (id INTEGER PRIMARY KEY, town TEXT NOT NULL, rent INTEGER NOT NULL);
    INSERT INTO stores VALUES (1, 'Aarau', 40), (2, 'Bern', 90), (3, 'Chur', 30);
    CREATE TABLE sales (
        id INTEGER PRIMARY KEY, store_id INTEGER NOT NULL REFERENCES stores (id),
        sold_on DATE NOT NULL, status TEXT NOT NULL, amount INTEGER NOT NULL);
    INSERT INTO sales VALUES
        (1, 1, '2020-06-03', 'Paid', 700), (2, 2, '2020-06-10', 'Paid', 500),
        (3, 3, '2020-06-30', 'Refunded', 300), (4, 1, '2020-07-02', 'Paid', 100),
        (5, 2, '2020-07-15', 'Open', 450), (6, 3, '2020-07-31', 'Paid', 350);";

pub const COUNT: &str = "SELECT count(*) AS sales FROM sales";
pub const PAID: &str = "SELECT count(*) AS sales FROM sales WHERE status = 'Paid'";
pub const BY_TOWN: &str = "SELECT town, sum(amount) AS revenue FROM sales \
    JOIN stores ON stores.id = sales.store_id GROUP BY town ORDER BY town";
pub const BY_MONTH: &str = "SELECT strftime('%Y-%m', sold_on) AS month, sum(amount) AS revenue \
    FROM sales WHERE sold_on >= '2020-06-01' AND sold_on < '2020-08-01' GROUP BY 1";
pub const OVERFLOW: &str = "SELECT sum(9223372036854775807) AS too_much FROM sales";
const CHANGE_BY_TOWN: &str = "SELECT town, \
    sum(CASE WHEN sold_on < '2020-07-01' THEN amount ELSE 0 END) AS june, \
    sum(CASE WHEN sold_on >= '2020-07-01' THEN amount ELSE 0 END) AS july \
    FROM sales JOIN stores ON stores.id = sales.store_id GROUP BY town";
const FINDING: &str = "Revenue went from {B1} in {A1} to {B2} in {A2}.";

/// A draft with all that a model can say about one.
pub fn explained_draft() -> Says {
    model::object(json!({
        "action": "sql",
        "sql": PAID,
        "explanation": "Counts the sales that were paid.",
        "question": "How many sales were paid?",
        "assumptions": ["A refunded sale is not paid"],
    }))
}

pub fn look_up_statuses() -> Says {
    model::object(json!({ "action": "look_up", "look_up": "profile", "target": "sales.status" }))
}

pub fn question_back() -> Says {
    model::object(json!({ "action": "ask", "message": "Best by revenue, or by number of sales?" }))
}

/// Two queries, of which the second fails.
pub fn plan() -> Says {
    model::object(json!({
        "action": "plan",
        "sql": format!("-- Revenue by month\n{BY_MONTH};\n-- A total\n{OVERFLOW};"),
        "explanation": "Compares the months.",
    }))
}

/// What follows [`plan`].
pub fn further_plan() -> Says {
    model::object(json!({
        "finding": [{ "query": 1, "text": FINDING }],
        "sql": format!("-- The change by town\n{CHANGE_BY_TOWN};"),
        "why": "The towns may differ.",
    }))
}

/// What follows [`further_plan`].
pub fn report() -> Says {
    model::object(json!({
        "finding": [{ "query": 1, "text": FINDING }],
        "evidence": [{ "query": 3, "text": "{A1} accounts for {part B1 C1} of {difference C B}." }],
        "breakdowns": [{ "query": 3, "before": "B", "after": "C" }],
        "charts": [{ "query": 3, "kind": "bar", "x": ["A"], "y": ["B", "C"], "title": "Towns" }],
        "not_checked": ["Prices."],
    }))
}
