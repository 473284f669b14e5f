//! `login-sql`: the grants that make the database itself enforce the policy.
//!
//! The script holds no password, and can be run again after the policy or the schema has changed.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};

use super::DatabaseArgs;
use super::store::open_database;
use crate::config::Config;
use crate::render::line;
use crate::sql::catalog::{Bypass, Catalog, Table, split_schema};
use crate::sql::dialect::Dialect;
use crate::sql::guard::Policy;

/// Advice for the engines that hide from a login what it may not read. A policy entry that matches
/// nothing is an error.
const THEN_UNLIST: &str = "Then take out of the policy whatever that login is no longer shown.";

#[derive(Args)]
pub struct LoginSqlArgs {
    #[command(flatten)]
    database: DatabaseArgs,
    /// The login to create. Whatever else it has been granted is revoked
    #[arg(long, value_name = "NAME", default_value = "countersign_reader")]
    login: String,
}

/// Prints the SQL, and runs none of it.
pub async fn run(mut config: Config, args: LoginSqlArgs) -> Result<ExitCode> {
    let login = args.login;
    let is_plain =
        !login.is_empty() && login.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(
        is_plain,
        "--login takes a name of letters, digits and underscores"
    );
    let name = args.database.choose(&mut config)?;
    let database = open_database(&name, &config).await?;
    let schema = database.schema().await?;
    let catalog = schema.guard.catalog();
    let mut catalog = catalog.context("the database has no catalog")?.clone();
    leave_out_bypasses(&mut catalog, &database.config.policy());
    let catalog = &catalog;
    let statements = match database.dialect() {
        Dialect::Postgres => postgres(catalog, &login),
        Dialect::Mysql => mysql(catalog, &login),
        Dialect::Tsql => sql_server(catalog, &login),
        Dialect::Sqlite => {
            vec![
                "-- SQLite has no logins. Its authorizer enforces the policy on every query."
                    .to_owned(),
            ]
        }
        Dialect::Duckdb => {
            vec!["-- DuckDB has no logins. Only the guard enforces the policy.".to_owned()]
        }
        Dialect::Clickhouse => clickhouse(catalog, &login),
        Dialect::Snowflake => snowflake(catalog, &login),
        Dialect::Trino => {
            eprintln!(
                "Trino limits columns by rules, and not by grants. Put these at the head of \
                 \"tables\" in the rules of its file-based access control. {THEN_UNLIST}"
            );
            vec![format!("{:#}", trino(catalog, &login))]
        }
        Dialect::Bigquery => {
            bail!(
                "BigQuery has no grants on columns; use IAM for tables, and policy tags for columns"
            )
        }
    };
    writeln!(std::io::stdout(), "{}", statements.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// Row security may bind the new login, even where it does not bind the present one.
fn leave_out_bypasses(catalog: &mut Catalog, policy: &Policy) {
    let mut left_out = Vec::new();
    for table in &mut catalog.tables {
        if table.bypass != Bypass::Nobody && !policy.allows_view(&table.name) {
            table.hidden = true;
            left_out.push(table.name.table.as_str());
        }
    }
    if !left_out.is_empty() {
        eprintln!(
            "These would go round row security, so they are not granted: {}. List any that are \
             safe in `allowed_views`.",
            line(&left_out.join(", "), 1000)
        );
    }
}

fn postgres(catalog: &Catalog, login: &str) -> Vec<String> {
    let dialect = Dialect::Postgres;
    let role = dialect.quote(login);
    let database = dialect.quote(catalog.name.as_deref().unwrap_or_default());
    let mut statements = vec![
        format!("-- Run this as an admin. Then set a password, in psql with: \\password {role}"),
        "BEGIN;".to_owned(),
        format!(
            "DO $$ BEGIN CREATE ROLE {role} LOGIN; EXCEPTION WHEN duplicate_object THEN NULL; END \
             $$;"
        ),
        format!("GRANT CONNECT ON DATABASE {database} TO {role};"),
    ];
    let allowed: BTreeSet<&String> = catalog.search_path.iter().collect();
    for schema in &allowed {
        statements.push(format!(
            "REVOKE ALL ON ALL TABLES IN SCHEMA {} FROM {role};",
            dialect.quote(schema)
        ));
    }
    // With the present login's path, it finds the same tables, types and operators.
    let others = catalog
        .type_path
        .iter()
        .filter(|schema| !allowed.contains(schema) && !schema.starts_with("pg_"));
    let path: Vec<String> = catalog
        .search_path
        .iter()
        .chain(others)
        .map(|schema| dialect.quote(schema))
        .collect();
    statements.push(format!(
        "GRANT USAGE ON SCHEMA {} TO {role};",
        path.join(", ")
    ));
    statements.push(format!(
        "ALTER ROLE {role} IN DATABASE {database} SET search_path = {};",
        path.join(", ")
    ));
    statements.extend(shown(catalog).map(|table| grant(table, dialect, &role, catalog)));
    statements.push("COMMIT;".to_owned());
    statements
}

fn mysql(catalog: &Catalog, login: &str) -> Vec<String> {
    let dialect = Dialect::Mysql;
    let user = dialect.quote(login);
    let mut statements = vec![
        format!(
            "-- Run this as an admin. Then set a password: ALTER USER {user} IDENTIFIED BY '...' \
             ACCOUNT UNLOCK"
        ),
        format!("CREATE USER IF NOT EXISTS {user} ACCOUNT LOCK;"),
        format!("REVOKE ALL PRIVILEGES, GRANT OPTION FROM {user};"),
    ];
    statements.extend(grants_with_views(catalog, dialect, &user, "SHOW VIEW"));
    statements
}

fn sql_server(catalog: &Catalog, login: &str) -> Vec<String> {
    let dialect = Dialect::Tsql;
    let user = dialect.quote(login);
    let mut statements = vec![
        format!("-- Run this as an admin, after: CREATE LOGIN {user} WITH PASSWORD = '...'"),
        format!("DROP USER IF EXISTS {user};"),
        format!("CREATE USER {user} FOR LOGIN {user};"),
    ];
    statements.extend(grants_with_views(
        catalog,
        dialect,
        &user,
        "VIEW DEFINITION",
    ));
    statements
}

fn clickhouse(catalog: &Catalog, login: &str) -> Vec<String> {
    let dialect = Dialect::Clickhouse;
    let user = dialect.quote(login);
    let mut statements = vec![
        format!(
            "-- Run this as an admin. Then set a password: \
             ALTER USER {user} IDENTIFIED BY '...' HOST ANY"
        ),
        format!("CREATE USER IF NOT EXISTS {user} HOST NONE SETTINGS readonly = 2;"),
        format!("REVOKE ALL ON *.* FROM {user};"),
        // Without this the bot cannot tell what a row policy filters, or what goes round one.
        format!("GRANT SELECT ON system.row_policies TO {user};"),
    ];
    statements.extend(shown(catalog).map(|table| grant(table, dialect, &user, catalog)));
    statements
}

/// Snowflake has no grants on columns.
fn snowflake(catalog: &Catalog, login: &str) -> Vec<String> {
    let dialect = Dialect::Snowflake;
    let name = dialect.quote(&login.to_uppercase());
    let mut statements = vec![
        format!(
            "-- Run this as an admin. Then give {name} USAGE on a warehouse, and a key, or a token and a \
             network policy."
        ),
        format!("-- {THEN_UNLIST}"),
        format!("CREATE OR REPLACE ROLE {name};"),
        format!(
            "CREATE USER IF NOT EXISTS {name} TYPE = SERVICE DEFAULT_ROLE = {name} \
             DEFAULT_SECONDARY_ROLES = ();"
        ),
        format!("GRANT ROLE {name} TO USER {name};"),
    ];
    for table in shown(catalog) {
        let [database, schema, own] = whole_path(table, catalog).map(|part| dialect.quote(part));
        for usage in [
            format!("DATABASE {database}"),
            format!("SCHEMA {database}.{schema}"),
        ] {
            let usage = format!("GRANT USAGE ON {usage} TO ROLE {name};");
            if !statements.contains(&usage) {
                statements.push(usage);
            }
        }
        let caveat = if table.has_hidden_columns() {
            " -- Its hidden columns need a masking policy."
        } else {
            ""
        };
        statements.push(format!(
            "GRANT SELECT ON {database}.{schema}.{own} TO ROLE {name};{caveat}"
        ));
    }
    statements
}

/// The first rule that matches holds, so the last one shuts the login out of everything else.
fn trino(catalog: &Catalog, login: &str) -> Value {
    let rule = |table: &Table| {
        let [database, schema, own] = whole_path(table, catalog).map(regex::escape);
        let hidden = table.columns.iter().filter(|column| column.hidden);
        let columns = hidden.map(|column| json!({ "name": column.name, "allow": false }));
        json!({
            "user": login,
            "catalog": database,
            "schema": schema,
            "table": own,
            "privileges": ["SELECT"],
            "columns": Vec::from_iter(columns),
        })
    };
    let others = [
        json!({
            "user": login, "catalog": "system", "schema": "metadata", "privileges": ["SELECT"],
        }),
        json!({ "user": login, "privileges": [] }),
    ];
    shown(catalog).map(rule).chain(others).collect()
}

/// A table's database, schema and name, where a schema may hold its database's name.
fn whole_path<'a>(table: &'a Table, catalog: &'a Catalog) -> [&'a str; 3] {
    let own_database = catalog.name.as_deref().unwrap_or_default();
    let (database, schema) = split_schema(&table.name.schema, own_database);
    [database, schema, &table.name.table]
}

/// The guard must read a view's definition, for which these engines have a privilege of its own.
fn grants_with_views(
    catalog: &Catalog,
    dialect: Dialect,
    grantee: &str,
    view_privilege: &str,
) -> Vec<String> {
    let mut statements = Vec::new();
    for table in shown(catalog) {
        statements.push(grant(table, dialect, grantee, catalog));
        if table.is_view() {
            statements.push(format!(
                "GRANT {view_privilege} ON {} TO {grantee};",
                table.name.quoted(dialect)
            ));
        }
    }
    statements
}

fn shown(catalog: &Catalog) -> impl Iterator<Item = &Table> {
    let is_shown = |table: &&Table| {
        !table.hidden && !table.is_denied && table.columns.iter().any(|column| !column.hidden)
    };
    catalog.tables.iter().filter(is_shown)
}

/// A login that is shown only some columns cannot tell a whole table from a part of one.
fn grant(table: &Table, dialect: Dialect, grantee: &str, catalog: &Catalog) -> String {
    let name = table.name.quoted(dialect);
    if !table.has_hidden_columns() && !catalog.is_partial {
        return format!("GRANT SELECT ON {name} TO {grantee};");
    }
    let visible = table.columns.iter().filter(|column| !column.hidden);
    let columns: Vec<String> = visible.map(|column| dialect.quote(&column.name)).collect();
    format!(
        "GRANT SELECT ({}) ON {name} TO {grantee};",
        columns.join(", ")
    )
}
