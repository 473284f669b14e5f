//! What a table's engine says of where its rows come from.
//!
//! Invariant: a table counts as plain only if its engine is known to hold rows of its own. Any
//! other counts as a view, and so is hidden unless it is known to show nothing hidden.

use regex::regex;

use super::values::unescape;
use crate::sql::catalog::{Catalog, Table, TableKind, TableName, mentions};
use crate::sql::dialect::Dialect;

/// Reading one of these takes messages off a queue, or runs a program.
const UNREADABLE: &str = "Kafka RabbitMQ NATS S3Queue AzureQueue FileLog Executable ExecutablePool";

/// A row of `system.tables`.
pub struct TableDefinition {
    pub name: TableName,
    pub engine: String,
    /// The query of a view.
    pub select: String,
    /// The whole CREATE statement.
    pub statement: String,
}

/// Gives each table its kind. The definitions may include views outside the catalog, since those
/// can fill a table in it.
pub fn classify(catalog: &mut Catalog, definitions: &[TableDefinition]) {
    for definition in definitions {
        if let Some(place) = place_of(&catalog.tables, &definition.name) {
            classify_one(&mut catalog.tables, place, definition);
        }
    }
    for definition in definitions {
        let target = definition.target();
        if let Some(place) = target.and_then(|name| place_of(&catalog.tables, &name)) {
            add_feed(&mut catalog.tables[place], &definition.select);
        }
    }
    let looks_up = regex!(r"(?i)\b(?:dict[a-z]\w*|joinGet\w*)\(|\bIN \(*[a-z_`]|\bSELECT\b");
    for column in catalog
        .tables
        .iter_mut()
        .flat_map(|table| &mut table.columns)
    {
        let source = column
            .generated_from
            .as_deref()
            .unwrap_or_default()
            .to_lowercase();
        let calls_users_function = catalog.routines.iter().any(|name| mentions(&source, name));
        column.reads_elsewhere = calls_users_function || looks_up.is_match(&source);
    }
}

fn classify_one(tables: &mut [Table], place: usize, definition: &TableDefinition) {
    let engine = definition.engine.as_str();
    let holds_own_rows = regex!(
        r"(?x) ^ (?: \w*MergeTree | Memory | \w*Log | Null | Set | Join | EmbeddedRocksDB
        | KeeperMap | File | S3 | GCS | AzureBlobStorage | HDFS | Iceberg\w* | DeltaLake\w* | Hudi
        | MySQL | PostgreSQL | SQLite | MongoDB ) $"
    );
    let source = definition.source().and_then(|name| place_of(tables, &name));
    if let Some(other) = source {
        let others_name = tables[other].name.clone();
        tables[place].shares_rows_with.push(others_name);
        tables[other].shares_rows_with.push(definition.name.clone());
        return;
    }
    let table = &mut tables[place];
    if UNREADABLE.split(' ').any(|known| known == engine) {
        table.is_denied = true;
    } else if let Some(target) = definition.target() {
        // Such a view gives the rows of the table that it fills, whatever its own query reads.
        let columns = table
            .columns
            .iter()
            .map(|column| Dialect::Clickhouse.quote(&column.name));
        let columns = Vec::from_iter(columns).join(", ");
        let target = target.quoted(Dialect::Clickhouse);
        let definition = Some(format!("SELECT {columns} FROM {target}"));
        table.kind = TableKind::View { definition };
    } else if !holds_own_rows.is_match(engine) {
        let is_a_view = ["View", "MaterializedView"].contains(&engine);
        let definition = is_a_view.then(|| definition.select.clone());
        table.is_filled_by_inserts = engine == "MaterializedView";
        table.kind = TableKind::View { definition };
    }
    if regex!(r"Replacing|Collapsing|Coalescing").is_match(engine) {
        let advice = "It keeps old versions of its rows, so put FINAL after its name.";
        table.layout = Some(advice.to_owned());
        table.needs_final = true;
    }
}

/// A table that a view fills holds whatever that view selects.
fn add_feed(table: &mut Table, select: &str) {
    let definition = match std::mem::take(&mut table.kind) {
        TableKind::View { definition } => {
            definition.map(|earlier| format!("({earlier}) UNION ALL ({select})"))
        }
        TableKind::Table | TableKind::Unlisted => Some(select.to_owned()),
    };
    table.is_filled_by_inserts = true;
    table.kind = TableKind::View { definition };
}

impl TableDefinition {
    /// The one table whose rows it passes on.
    fn source(&self) -> Option<TableName> {
        let arguments = regex!(
            r"(?x) \ ENGINE\ =\ (?: Distributed\('[^']*',\  | Buffer\( | Alias\( )
            (?: '([^'\\]*)',\  )? '([^'\\]*)' [,)]"
        );
        let is_of_that_kind = ["Distributed", "Buffer", "Alias"].contains(&self.engine.as_str());
        let found = arguments
            .captures(&self.statement)
            .filter(|_| is_of_that_kind)?;
        let schema = found
            .get(1)
            .map(|own| own.as_str())
            .filter(|own| !own.is_empty());
        Some(TableName::new(
            schema.unwrap_or(&self.name.schema),
            &found[2],
        ))
    }

    /// The table that a materialized view fills, if it names one.
    fn target(&self) -> Option<TableName> {
        let found = regex!(
            r"(?x) ^ CREATE\ MATERIALIZED\ VIEW\  (?: ` (?:[^`\\]|\\.)* ` | [^`(] )*? \ TO\x20
            ( \w+ | ` (?:[^`\\]|\\.)* ` ) \. ( \w+ | ` (?:[^`\\]|\\.)* ` )"
        )
        .captures(&self.statement)?;
        let unquoted = |name: &str| {
            let inner = name
                .strip_prefix('`')
                .and_then(|rest| rest.strip_suffix('`'));
            unescape(inner.unwrap_or(name).as_bytes())
        };
        Some(TableName::new(unquoted(&found[1]), unquoted(&found[2])))
    }
}

fn place_of(tables: &[Table], name: &TableName) -> Option<usize> {
    // A listing gives its tables in the order of their names.
    tables.binary_search_by(|table| table.name.cmp(name)).ok()
}
