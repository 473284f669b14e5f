//! Charts: what is drawn, what is not, and drawing a result again.

use countersign::internals::job::presentation::{
    ChartAdvice, ChartChoice, ChartKind, Presentation,
};
use countersign::internals::render::chart::{
    self, ChartInput, ChartRequest, Drawing, Fonts, Unfit,
};
use countersign::internals::sql::catalog::{Catalog, Column, Table, TableName};
use countersign::internals::sql::dialect::Dialect;
use countersign::internals::sql::guard::{Guard, Policy};
use countersign::internals::sql::rows::{Cut, Rows};
use serde_json::json;

use crate::on_both_platforms;
use crate::render::posts::rows;
use crate::support::room::Who;
use crate::support::team::{Kind, Team};
use crate::support::{assert_has, assert_lacks, model};

/// `sql` is what follows `SELECT` in the query that gave the rows.
fn draw(sql: &str, rows: &Rows, question: &str, chart: ChartAdvice) -> Result<Drawing, Unfit> {
    let column = |name: &str| Column {
        name: name.to_owned(),
        ..Column::default()
    };
    let table = Table {
        name: TableName::new("shop", "t"),
        columns: ["id", "a", "b", "x", "y", "z"].map(column).into(),
        ..Table::default()
    };
    let catalog = Catalog {
        search_path: vec!["shop".to_owned()],
        tables: vec![table],
        ..Catalog::default()
    };
    let policy = Policy {
        max_rows: 100,
        ..Policy::default()
    };
    let guard = Guard::new(Dialect::Postgres, catalog.clone(), &policy).unwrap();
    let checked = guard.explain(guard.check(&format!("SELECT {sql}")).unwrap(), &catalog);
    let presentation = Presentation {
        result_shape: checked.facts().result_shape.clone(),
        chart,
        ..Presentation::default()
    };
    let input = ChartInput {
        rows,
        presentation: &presentation,
        request: ChartRequest::read(question),
        is_partial: false,
    };
    chart::draw(&input, &Fonts::default())
}

const STORED: &str = "* FROM t";
const ONE_KEY: &str = "a, sum(x) FROM t GROUP BY 1";
const TWO_KEYS: &str = "a, b, sum(x) FROM t GROUP BY 1, 2";
const MONTHS: &str = "month | #store_id | #revenue; 2025-01 | 1 | 5; 2025-01 | 2 | 6; 2025-02 | 1 \
    | 7; 2025-03 | 2 | 8";

#[test]
fn the_structure_of_a_query_chooses_its_chart() {
    let rollup = "a, sum(x) AS sold FROM t GROUP BY ROLLUP (a)";
    let with_year = "#year | #month | #n; 2024 | 12 | 1; 2025 | 1 | 2; 2025 | 2 | 2";
    for (sql, table, question, description) in [
        (
            ONE_KEY,
            "kind | #n; a | 1000; b | 2",
            "",
            "Bar chart: Sum of x · kind. sum of x: a (1,000), b (2).",
        ),
        (
            rollup,
            "kind | #sold; a | 1; b | 2; - | 3",
            "",
            "sold: a (1), b (2).",
        ),
        (
            "to_char(a, 'YYYY-MM'), b, sum(x) AS revenue FROM t GROUP BY 1, 2",
            MONTHS,
            "",
            "Line chart: Revenue · month, store id. store id 1: Jan 2025 (5), Feb 2025 (7).",
        ),
        (
            TWO_KEYS,
            MONTHS,
            "",
            "store id 1: 2025-01 (5), 2025-02 (7).",
        ),
        (STORED, MONTHS, "", "Line chart"),
        (
            TWO_KEYS,
            MONTHS,
            "as a stacked bar chart",
            "Stacked bar chart",
        ),
        (TWO_KEYS, MONTHS, "as a heat map", "Heat map"),
        (
            "extract(year FROM a), extract(month FROM a), sum(x) FROM t GROUP BY 1, 2",
            with_year,
            "",
            "Line chart: Sum of x · year, month. sum of x: Dec 2024 (1), Jan 2025",
        ),
        (
            STORED,
            "first | last | #total; A | X | 1; B | X | 2",
            "",
            "A · X (1), B · X (2)",
        ),
        (
            STORED,
            "rep | #sales_this_year; a | 1200; b | 3400",
            "",
            "a (1,200)",
        ),
        (
            STORED,
            "#p | #q; 1 | 5; 3 | 4",
            "a scatter plot",
            "p: 2 values from 1 to 3. q: 2 values from 4 to 5.",
        ),
        (
            STORED,
            "#paid | #lost; 5 | 2",
            "plot it",
            "paid (5), lost (2)",
        ),
    ] {
        let drawing = draw(sql, &rows(table), question, ChartAdvice::Unsaid);
        assert_has(&drawing.expect(table).description, &[description]);
    }
}

#[test]
fn the_larger_of_two_comparable_figures_has_the_longer_bar() {
    for sql in [
        "900 AS december, 1100 AS november",
        "sum(x) FILTER (WHERE a = 12) AS december, sum(x) FILTER (WHERE a = 11) AS november FROM t",
    ] {
        let table = rows("#december | #november; 900 | 1100");
        let svg = draw(sql, &table, "plot it", ChartAdvice::Unsaid)
            .unwrap()
            .svg;
        assert_eq!(svg.matches(">0</text>").count(), 1, "{sql}");
    }
}

#[test]
fn nothing_is_drawn_in_doubt() {
    let renamed = "coalesce(a, 'All'), sum(x) FROM t GROUP BY ROLLUP (a)";
    let union = "a, x FROM t UNION ALL SELECT 'z', sum(x) FROM t";
    let averages = "a, b, avg(x) FROM t GROUP BY 1, 2";
    for (sql, table, question, reason) in [
        (
            STORED,
            "name | #founded; a | 1990; b | 2001",
            "",
            Unfit::Shape,
        ),
        (
            STORED,
            "name | #zip_code; a | 10115; b | 80331",
            "plot it",
            Unfit::Shape,
        ),
        (
            STORED,
            "name | #order_number; a | 1; b | 2",
            "",
            Unfit::Shape,
        ),
        (STORED, "#id | #total; 1 | 5; 2 | 6", "", Unfit::Unwanted),
        (ONE_KEY, "kind | #n; a | 1", "", Unfit::Unwanted),
        (
            ONE_KEY,
            "kind | #n; a | 1; b | 2",
            "no chart please",
            Unfit::Unwanted,
        ),
        (
            ONE_KEY,
            "kind | #n; a | 1; b | 2",
            "as a line chart",
            Unfit::Unordered,
        ),
        (
            ONE_KEY,
            "kind | #n; a | 1; b | 2",
            "stacked bars",
            Unfit::NoParts,
        ),
        (ONE_KEY, "kind | #n; a | 1; a | 2", "", Unfit::Repeats),
        (
            ONE_KEY,
            "day | #n; 2025-01-01 | 1; - | 2; 2025-01-03 | 1",
            "",
            Unfit::Undated,
        ),
        (ONE_KEY, "kind | #n; a | NaN; b | 2", "", Unfit::NoQuantity),
        (ONE_KEY, "kind | #n; 北京 | 1; 上海 | 2", "", Unfit::Script),
        (
            renamed,
            "kind | #n; a | 1; b | 2; All | 3",
            "",
            Unfit::Totals,
        ),
        (
            "a, sum(x) FROM t GROUP BY ROLLUP (a)",
            "kind | #n; a | 1; b | 2; - | 50; - | 53",
            "",
            Unfit::Totals,
        ),
        (union, "kind | #n; a | 1; b | 2; z | 3", "", Unfit::Totals),
        (
            "a, count(*), count(*) FILTER (WHERE b) FROM t GROUP BY 1",
            "k | #all | #some; a | 5 | 2; b | 6 | 3",
            "stacked bars",
            Unfit::NoParts,
        ),
        (averages, MONTHS, "stacked bars", Unfit::NoParts),
    ] {
        assert_eq!(
            draw(sql, &rows(table), question, ChartAdvice::Unsaid),
            Err(reason),
            "{table}"
        );
    }
    let cut = Rows {
        cut: Some(Cut::Rows),
        ..rows("kind | #n; a | 1; b | 2")
    };
    assert_eq!(
        draw(ONE_KEY, &cut, "", ChartAdvice::Unsaid),
        Err(Unfit::Cut)
    );
}

#[test]
fn a_step_with_no_row_is_a_gap_in_the_line() {
    for (times, strokes) in [
        ("2025-03 2025-01 2025-02 2025-05", "MLLM"),
        ("2022-02-14 2022-02-15 2022-03-04 2022-03-05", "MLML"),
        ("2025-01-06 2025-01-13 2025-01-27 2025-02-03", "MLML"),
        ("2025-01-31 2025-02-28 2025-03-31", "MLL"),
        ("2024-W52 2025-W01 2025-W03", "MLM"),
        ("2025-01-01 2025-02-01 2025-04-01", "MLM"),
        ("2024-Q4 2025-Q1 2025-Q3", "MLM"),
        (
            "2025-01-01T23:00:00 2025-01-02T00:00:00 2025-01-02T02:00:00",
            "MLM",
        ),
    ] {
        let table: String = times
            .split(' ')
            .map(|time| format!("; {time} | 1"))
            .collect();
        let drawing = draw(
            ONE_KEY,
            &rows(&format!("period | #n{table}")),
            "",
            ChartAdvice::Unsaid,
        );
        let svg = drawing.unwrap().svg;
        let path = svg
            .split("<path d=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap();
        assert_eq!(path.replace(|c| !"ML".contains(c), ""), strokes, "{times}");
    }
}

#[test]
fn a_models_choice_is_checked_against_the_rows() {
    let sql = "a, id, sum(x), sum(y), avg(z) / avg(x) FROM t GROUP BY 1, 2";
    let table = rows(
        "kind | #id | #revenue | #cost | #rate; <a&b> | 1 | 900 | 500 | 0.25; c | 2 | 800 | 400 | \
         0.5",
    );
    let chosen = |y: &[usize], unit: &str| {
        let choice = ChartChoice {
            kind: ChartKind::Bar,
            x: vec![0],
            y: y.to_vec(),
            series: None,
            unit: unit.to_owned(),
            title: "Umsatz nach Art".to_owned(),
        };
        draw(sql, &table, "", ChartAdvice::Draw(choice))
    };
    let axes = |y: &[usize]| chosen(y, "€").unwrap().svg.matches(">0</text>").count();
    assert_eq!([axes(&[2, 3]), axes(&[2, 4])], [1, 2]);
    assert_lacks(&chosen(&[2, 4], "€").unwrap().svg, &["€"]);
    assert_has(
        &chosen(&[4], "%").unwrap().svg,
        &["Umsatz nach Art", "&lt;a&amp;b&gt;", ">25%<"],
    );
    assert_eq!(chosen(&[1], ""), Err(Unfit::NoQuantity));
    assert_eq!(chosen(&[9], ""), Err(Unfit::Shape));
    assert_eq!(
        draw(sql, &table, "", ChartAdvice::NoChart),
        Err(Unfit::Unwanted)
    );
}

on_both_platforms!(a_result_is_drawn_again_from_memory_or_else_needs_a_card);
async fn a_result_is_drawn_again_from_memory_or_else_needs_a_card(kind: Kind) {
    let mut team = Team::start(kind, "").await;
    let sql = "SELECT user_id, count(*) AS orders FROM orders GROUP BY 1 ORDER BY 1";
    let chart =
        json!({ "kind": "bar", "x": "A", "y": ["B"], "title": "Orders for each of 7 users" });
    team.workspace
        .model
        .answers(sql, &format!("locale: en\nchart: {chart}\nHere they are."));
    let card = team.card_for("Orders by user?").await;
    let thread = &card.thread;
    team.approve(&card).await;
    let picture = async |team: &Team, text: &str| {
        team.wait(thread, text, |seen| {
            seen.file.is_some() && seen.wire.to_string().contains(text)
        })
        .await
    };
    picture(&team, "Bar chart: Orders · user id.").await;

    team.follow_up(Who::Ada, thread, "As a line chart, please")
        .await;
    picture(&team, "Line chart").await;
    assert_eq!(team.workspace.model.calls(), 2);
    team.workspace
        .model
        .drafts(|_| model::object(json!({ "action": "chart", "word": "heatmap" })));
    team.follow_up(Who::Ada, thread, "Bitte als Wärmebild")
        .await;
    team.sees(thread, "There is no chart: a heat map needs")
        .await;
    assert_eq!(team.workspace.audited("ran").await.len(), 1);

    team.restart().await;
    team.follow_up(Who::Ada, thread, "plot it").await;
    let again = team.sees(thread, "no longer have the rows").await;
    assert_has(&again.text, &["count(*) AS orders"]);
    assert_eq!(team.workspace.audited("ran").await.len(), 1);
    team.finish().await;
}
