//! Folders: of files that are tables, and of Parquet parts that are one table.

use serde_json::json;

use super::ask;
use crate::support::analytic::duckdb;
use crate::support::workspace::Workspace;

async fn write_part(workspace: &Workspace, name: &str, query: &str) {
    let path = workspace.path(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    duckdb(
        ":memory:",
        &format!("COPY ({query}) TO '{}' (FORMAT parquet)", path.display()),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_folder_of_parts_is_one_table() {
    let workspace = Workspace::new("").await;
    for (name, query) in [
        (
            "lake/sales.parquet/part-00000.snappy.parquet",
            "SELECT 1 AS n",
        ),
        (
            "lake/sales.parquet/part-00001.snappy.parquet",
            "SELECT 'new' AS m, 5 AS n",
        ),
        (
            "lake/sales.parquet/_temporary/part-00002.parquet",
            "SELECT 100 AS n",
        ),
        ("lake/other.parquet", "SELECT 7 AS n"),
        ("lake/private/part-00000.parquet", "SELECT 8 AS n"),
        ("hive/year=2023/000000_0", "SELECT 1 AS n"),
        ("hive/year=2024/a.parquet", "SELECT 2 AS n"),
        ("n=9/t/year=2024/a.parquet", "SELECT 2 AS n"),
        ("mixed/year=2024/a.parquet", "SELECT 2 AS n"),
        ("mixed/month=5/a.parquet", "SELECT 2 AS n"),
        ("delta/part-00000.parquet", "SELECT 1 AS n"),
    ] {
        write_part(&workspace, name, query).await;
    }
    for (url, sql, value) in [
        ("lake/sales.parquet", "SELECT sum(n) FROM sales", "6"),
        (
            "lake",
            "SELECT sum(sales.n + other.n) FROM sales, other",
            "20",
        ),
        ("lake/private", "SELECT n FROM private", "8"),
        ("hive", "SELECT sum(n * year) FROM hive", "6071"),
    ] {
        let ran = ask(&workspace, url, sql).await;
        assert_eq!(ran.json()["rows"], json!([[value]]), "{ran:?}");
    }
    let ran = ask(&workspace, "lake", "SELECT n FROM private").await;
    assert_eq!(ran.json()["status"], "refused");
    std::fs::create_dir(workspace.path("delta/_delta_log")).unwrap();
    workspace.write("hive/year=2024/b.parquet", "");
    for (url, cause) in [
        ("delta", "may hold deleted rows"),
        ("n=9/t", "would be read as a column"),
        ("mixed", "give different columns"),
        ("hive", "is an empty file"),
    ] {
        ask(&workspace, url, "SELECT 1").await.fails_with(&[cause]);
    }
}

#[tokio::test]
#[ignore = "needs DuckDB; use tests/run"]
async fn a_setting_for_one_file_of_a_folder_leaves_the_others_alone() {
    let workspace = Workspace::new("").await;
    std::fs::create_dir(workspace.path("data")).unwrap();
    workspace.write("data/a.csv", "k,n\nx,1\n");
    workspace.write("data/2024 b.csv", "x,10\ny,20\n");
    ask(&workspace, "data", "SELECT 1")
        .await
        .fails_with(&["2024_b_csv.header=0"]);
    let sql = "SELECT sum(n * column_2) FROM a, \"2024 b\"";
    let ran = ask(&workspace, "data?2024_b_csv.header=0", sql).await;
    assert_eq!(ran.json()["rows"], json!([["30"]]), "{ran:?}");
}
