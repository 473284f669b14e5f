//! What `doctor` warns of in a set-up that works: whatever is more open than a careful team would
//! leave it. It also lists what is closed by default.

use crate::config::{Config, DatabaseUrl};
use crate::render::line;
use crate::sql::catalog::{Bypass, Catalog, Column, RowSecurity, Table};
use crate::sql::sensitive::looks_secret;
use crate::warehouse::{Database, Schema, explain_hold};

/// Each warning is a sentence, followed by any lines to paste.
pub async fn warnings(database: &Database, schema: &Schema, config: &Config) -> Vec<String> {
    let Some(catalog) = schema
        .guard
        .catalog()
        .filter(|_| database.url != DatabaseUrl::Sample)
    else {
        return Vec::new();
    };
    let other_schemas = database.other_readable_schemas().await.unwrap_or_default();
    let mut warnings: Vec<String> = schema
        .holds
        .iter()
        .map(|hold| explain_hold(hold, &database.name))
        .collect();
    warnings.extend(open_columns(database, schema));
    warnings.extend(self_approval(database, config));
    warnings.extend(wide_login(database, catalog, &other_schemas));
    warnings.extend(closed_tables(&schema.visible));
    let unmatched = database.config.policy().unmatched_entries(catalog);
    if !unmatched.is_empty() {
        warnings.push(format!(
            "the login is shown nothing that matches {}; that is right if it may not read them, \
             so check only their spelling",
            unmatched.join(", ")
        ));
    }
    warnings
}

fn open_columns(database: &Database, schema: &Schema) -> Option<String> {
    let secrets = column_labels(&schema.visible, |table, column| {
        let mut shown = database.config.shown_columns.iter();
        let is_shown = shown.any(|pattern| pattern.matches_column(&table.name, &column.name));
        looks_secret(&column.name) && !is_shown
    });
    let section = section(database);
    if secrets.is_empty() {
        return (!database.config.policy().hides_anything()).then(|| {
            format!(
                "nothing is hidden but credentials, so anyone in the channel can ask for any other \
                 column; list the rest under {section}, as `hidden_tables` and `hidden_columns`"
            )
        });
    }
    let entries = database
        .config
        .hidden_columns
        .iter()
        .map(|pattern| &pattern.0)
        .chain(&secrets);
    let entries: Vec<String> = entries
        .map(|entry| serde_json::json!(entry).to_string())
        .collect();
    Some(format!(
        "these columns look secret, and can be read: {}; to hide them, put this under {section}:\n\
         hidden_columns = [{}]",
        line(&secrets.join(", "), 300),
        entries.join(", ")
    ))
}

fn self_approval(database: &Database, config: &Config) -> Option<String> {
    let rules = config.rules(&database.config);
    let example = if config.discord.is_some() {
        "discord:role:123"
    } else {
        "slack:group:S0123"
    };
    (rules.approvers.is_empty() && !rules.second_person).then(|| {
        format!(
            "anyone who can ask may approve their own query; to change that, put either line \
             under {}:\napprovers = [\"{example}\"]\nsecond_person = true",
            section(database)
        )
    })
}

fn wide_login(database: &Database, catalog: &Catalog, other_schemas: &[String]) -> Option<String> {
    database.url.server()?;
    let mut readable: Vec<String> = Vec::new();
    for table in catalog.tables.iter().filter(|table| !table.is_denied) {
        let label = catalog.label(&table.name);
        if table.hidden {
            readable.push(label);
            continue;
        }
        let columns = table
            .columns
            .iter()
            .filter(|column| column.hidden && !column.is_denied);
        readable.extend(columns.map(|column| format!("{label}.{}", column.name)));
    }
    readable.extend(
        other_schemas
            .iter()
            .map(|schema| format!("the schema {schema}")),
    );
    let command = shlex::try_join(["countersign", "login-sql", "--database", &database.name])
        .unwrap_or_default();
    (!readable.is_empty()).then(|| {
        format!(
            "the login can read more than the policy shows ({}), so only the guard protects it; \
             `{command}` prints the grants for one that cannot",
            line(&readable.join(", "), 300)
        )
    })
}

/// What is kept from the channel with no entry in the policy. Each is a sentence.
pub fn safeguards(schema: &Schema) -> Vec<String> {
    let Some(catalog) = schema.guard.catalog() else {
        return Vec::new();
    };
    let filtered = labels(&schema.visible, |table| {
        table.row_security == RowSecurity::Filters
    });
    let bypasses = labels(catalog, |table| {
        table.hidden && table.bypass == Bypass::ThisLogin
    });
    let sentences = [
        hidden_credentials(schema),
        filtered.map(|names| format!("row security filters {names}, and answers say so")),
        bypasses.map(|names| {
            format!(
                "these would go round row security, so they are hidden: {names}; list any that \
                 are safe in `allowed_views`"
            )
        }),
    ];
    sentences.into_iter().flatten().collect()
}

/// The sentence on the columns that are hidden for looking like credentials, if any is.
pub fn hidden_credentials(schema: &Schema) -> Option<String> {
    let catalog = schema.guard.catalog()?;
    let names = column_labels(catalog, |_, column| column.is_hidden_by_default);
    (!names.is_empty()).then(|| {
        format!(
            "these columns look like credentials, so they are hidden: {}; list any that may be \
             read in `shown_columns`",
            line(&names.join(", "), usize::MAX)
        )
    })
}

fn closed_tables(visible: &Catalog) -> Option<String> {
    let names = labels(visible, |table| {
        table.row_security == RowSecurity::AdmitsNothing
    })?;
    Some(format!(
        "row security lets this login see no row of {names}, so no question about them is \
         answered; give the login a SELECT policy for the rows that its channels may see"
    ))
}

/// The names of the tables that pass the test, if any does.
fn labels(catalog: &Catalog, test: impl Fn(&Table) -> bool) -> Option<String> {
    let chosen = catalog.tables.iter().filter(|table| test(table));
    let names = Vec::from_iter(chosen.map(|table| catalog.label(&table.name)));
    (!names.is_empty()).then(|| line(&names.join(", "), 600))
}

/// The columns that pass the test, spelt as `hidden_columns` takes them.
pub fn column_labels(catalog: &Catalog, test: impl Fn(&Table, &Column) -> bool) -> Vec<String> {
    let mut labels = Vec::new();
    for table in &catalog.tables {
        let label = catalog.label(&table.name);
        let chosen = table.columns.iter().filter(|column| test(table, column));
        labels.extend(chosen.map(|column| format!("{label}.{}", column.name)));
    }
    labels
}

fn section(database: &Database) -> String {
    format!("[databases.{}]", database.name)
}
