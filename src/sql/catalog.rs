//! What a database holds: tables, columns and keys, and never a row.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use jiff::tz::TimeZone;
use regex::regex;
use serde::{Deserialize, Serialize};

use crate::sql::dialect::Dialect;
use crate::sql::result_shape::Unit;

/// The structure of one database, as its login sees it.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The level above schemas: a database, a Trino catalog, or a BigQuery project.
    pub name: Option<String>,
    /// Where the session looks for an unqualified table, in order.
    pub search_path: Vec<String>,
    /// The tables and views of the allowed schemas.
    pub tables: Vec<Table>,
    /// Lower-case names of user-defined functions that an unqualified call could reach.
    pub routines: BTreeSet<String>,
    /// PostgreSQL's built-in functions of one argument. It also calls one for `value.name`.
    pub builtins: BTreeSet<String>,
    pub extension_functions: Vec<ExtensionFunction>,
    pub hooks: Vec<Hook>,
    pub user_types: Vec<UserType>,
    /// Every schema in which PostgreSQL looks for a type, allowed or not, in order.
    pub type_path: Vec<String>,
    /// The tables on `type_path` that are outside the allowed schemas, in lower case. Each table's
    /// name is also a type.
    pub other_tables: BTreeSet<String>,
    /// Every schema that the engine lists, allowed or not, in lower case. It is empty if the bot
    /// does not ask this engine for its schemas.
    pub schemas: BTreeSet<String>,
    /// The session's zone, where the engine has one and names it.
    pub time_zone: Option<TimeZone>,
    pub quoting: Quoting,
    /// Whether the engine may have left out tables and columns that the login cannot read.
    pub is_partial: bool,
    /// The user-defined functions, and the relations outside the allowed schemas that a function or
    /// a view may read. It is `None` if the bot does not ask this engine for them.
    pub definitions: Option<Arc<[Definition]>>,
    /// The composite types. The `columns` of each hold its fields and their types.
    pub composite_types: Arc<[Definition]>,
    /// Whether an outer join gives a zero or an empty text, and not NULL, where it finds no row.
    pub outer_joins_give_defaults: bool,
    /// For data files, a sentence on each sheet that gave no table.
    pub left_out: Vec<String>,
}

/// A function, a composite type, a view or a table that is not itself in the catalog.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Definition {
    /// In lower case, and without its schema.
    pub name: String,
    /// The SQL of the definition. It is empty for a table, and `None` if the login may not read it.
    pub text: Option<String>,
    /// The names of the columns. It is empty for a function.
    pub columns: String,
}

/// One overload of a function name that a PostgreSQL extension uses. Names are in lower case.
#[derive(Clone, Debug)]
pub struct ExtensionFunction {
    pub schema: String,
    pub name: String,
    /// `None` if this overload is user-defined, and only shares the name.
    pub extension: Option<String>,
    pub is_immutable: bool,
    pub is_on_path: bool,
}

/// A type that a user has defined, and whose definition may list values: an enum, or one that can
/// be built on an enum or a `CHECK`.
#[derive(Clone, Debug)]
pub struct UserType {
    /// In lower case.
    pub name: String,
    /// Empty unless it is an enum.
    pub labels: Vec<String>,
}

/// An operator or a cast that a user has defined, and that calls a function which a query never
/// names.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The operator's symbol, or the type that is cast to.
    pub spelling: String,
    pub function: String,
    /// The function's definition, where the engine's own operators or casts share the spelling.
    pub source: Option<String>,
}

/// The ways in which the login's own client reads quotes differently from the bot's session. The
/// bot's session must read them as the guard does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quoting {
    pub double_quotes_differ: bool,
    pub backslashes_differ: bool,
}

/// What row security does to the login's reads of a table, or of the tables under a view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowSecurity {
    #[default]
    Off,
    Filters,
    /// No policy applies to the login, so it sees no rows.
    AdmitsNothing,
}

/// Which logins can use a table or a view to see another table's rows without that table's row
/// security.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bypass {
    #[default]
    Nobody,
    /// Row security does not apply to this login on the other table, but may apply to other logins.
    OtherLogins,
    ThisLogin,
}

/// A table or a view.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub name: TableName,
    pub kind: TableKind,
    pub comment: Option<String>,
    pub columns: Vec<Column>,
    /// Sets of columns that identify a row. The primary key, if any, comes first.
    pub unique_keys: Vec<Vec<String>>,
    pub foreign_keys: Vec<ForeignKey>,
    /// Tables whose rows can be read through this one: its partitions, parents or content table.
    pub shares_rows_with: Vec<TableName>,
    /// For a partition, the text of the keys that decide which rows it holds.
    pub partition_keys: Option<String>,
    /// The text of each index's first column, and of the table's own partition key, in lower case.
    pub indexed: Vec<String>,
    /// What a query's author must know of the table's layout, such as a filter that the engine
    /// insists on.
    pub layout: Option<String>,
    /// Whether a read without FINAL also gives old versions of the table's rows.
    pub needs_final: bool,
    /// For a view, whether its query runs on each insert into its source, and not when it is read.
    pub is_filled_by_inserts: bool,
    pub shard: Option<Shard>,
    /// From the engine's statistics.
    pub estimated_rows: Option<u64>,
    pub row_security: RowSecurity,
    /// The tables with row security whose rows this one shows, spelt as SQL. Where the login cannot
    /// read such a table directly, a view over it is listed instead.
    pub row_security_probes: BTreeSet<String>,
    pub bypass: Bypass,
    /// The engine's id for the table, which survives a rename. Not every engine has one.
    pub id: Option<String>,
    /// Whether the login lacks the right to read the table.
    pub is_denied: bool,
    /// Whether the table has further columns, which the engine does not show to the login.
    pub has_unseen_columns: bool,
    /// Set by policy, never by an engine.
    pub hidden: bool,
}

/// A table's place in a series of one table a day, such as BigQuery's `events_20260131`.
#[derive(Clone, Debug)]
pub struct Shard {
    /// The wildcard that stands for the series, such as `events_*`.
    pub series: TableName,
    /// Whether this is the latest shard. Only its columns are fetched, and the other shards are
    /// assumed to have the same.
    pub is_newest: bool,
    /// Whether a query may read this shard only along with the newest. Set by policy, never by an
    /// engine.
    pub needs_newest: bool,
}

/// A table's schema and name, spelt as the engine stores them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

/// A column's table and name, spelt as the engine stores them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ColumnName {
    pub table: TableName,
    pub column: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TableKind {
    #[default]
    Table,
    /// Left out of prompts: a partition, or a table that may be written but not read.
    Unlisted,
    /// `definition` is absent when the login may not read it.
    View { definition: Option<String> },
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    pub data_type: String,
    pub comment: Option<String>,
    /// For a data file, the sentences that go with any result that rests on this column.
    pub caveats: Vec<String>,
    /// For a data file, whether it is text that a person would put in another order, as `9M` and
    /// `10M`.
    pub sorts_as_words: bool,
    /// All the values that the column may hold, where an enum type, a CHECK or a dbt test lists
    /// them.
    pub labels: Vec<String>,
    /// Present if SQLite does not compare the column's text byte by byte.
    pub collation: Option<String>,
    /// Declared by the team, never by an engine.
    pub unit: Option<Unit>,
    /// Whether the team has declared that a sum of this column is meaningful.
    pub is_additive: bool,
    /// SQL text that holds the expression of a generated column.
    pub generated_from: Option<String>,
    /// Whether the generated column takes values from outside its row, such as from a dictionary.
    pub reads_elsewhere: bool,
    /// The engine's id for the column within its table, which survives a rename. Not every engine
    /// has one.
    pub id: Option<String>,
    /// Whether the login lacks the right to read the column.
    pub is_denied: bool,
    /// Set by the guard's policy, never by an engine.
    pub hidden: bool,
    /// Whether the column is hidden only because it looks like a credential. Set by policy too.
    pub is_hidden_by_default: bool,
}

/// Columns that refer to a row of another table.
#[derive(Clone, Debug)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub target: TableName,
    pub target_columns: Vec<String>,
    /// Whether the key was guessed from names, and not declared.
    pub is_guess: bool,
}

impl Catalog {
    pub fn table(&self, name: &TableName) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == *name)
    }

    /// The table's name as a query must spell it.
    pub fn spell(&self, name: &TableName, dialect: Dialect) -> String {
        if name.is_attached() || self.search_path.first() == Some(&name.schema) {
            return dialect.spell(&name.table);
        }
        Vec::from_iter(name.path(dialect).map(|part| dialect.spell(part))).join(".")
    }

    /// The table's name for a person to read.
    pub fn label(&self, name: &TableName) -> String {
        if name.is_attached() {
            return format!("{} (file)", name.table);
        }
        if self.search_path.first() == Some(&name.schema) {
            return name.table.clone();
        }
        format!("{}.{}", name.schema, name.table)
    }
}

impl Table {
    /// The column with this name, or else one whose name differs only in letter case.
    pub fn column(&self, name: &str) -> Option<&Column> {
        let mut columns = self.columns.iter();
        columns
            .clone()
            .find(|c| c.name == name)
            .or_else(|| columns.find(|c| c.name.eq_ignore_ascii_case(name)))
    }

    /// Matches the name as [`Self::column`] does.
    pub fn column_mut(&mut self, name: &str) -> Option<&mut Column> {
        let name = self.column(name)?.name.clone();
        self.columns.iter_mut().find(|column| column.name == name)
    }

    /// The names as the table spells them, or `None` if it lacks any of these columns.
    pub fn spell_columns(&self, names: &[String]) -> Option<Vec<String>> {
        let spelling = |name: &String| Some(self.column(name)?.name.clone());
        names.iter().map(spelling).collect()
    }

    /// Does nothing if the table has this key already, or lacks one of its columns.
    pub fn add_unique_key(&mut self, columns: &[String]) {
        if let Some(key) = self.spell_columns(columns)
            && !key.is_empty()
            && !self.unique_keys.contains(&key)
        {
            self.unique_keys.push(key);
        }
    }

    /// Does nothing if the table has this key already, or lacks one of its columns.
    pub fn add_foreign_key(&mut self, key: ForeignKey) {
        let Some(columns) = self.spell_columns(&key.columns) else {
            return;
        };
        let is_same = |known: &ForeignKey| known.columns == columns && known.target == key.target;
        if !self.foreign_keys.iter().any(is_same) {
            self.foreign_keys.push(ForeignKey { columns, ..key });
        }
    }

    /// The name of a shard's series, or else the table's own name. A series gains a shard each day,
    /// so only its own name is stable.
    pub fn lasting_name(&self) -> &TableName {
        self.shard
            .as_ref()
            .map_or(&self.name, |shard| &shard.series)
    }

    pub fn is_view(&self) -> bool {
        matches!(self.kind, TableKind::View { .. })
    }

    /// A search of a full-text table can be aimed at any of its columns, whichever one it names.
    pub fn is_full_text(&self) -> bool {
        self.shares_rows_with.contains(&self.name)
    }

    /// A view's definition, if the login may read it.
    pub fn definition(&self) -> Option<&str> {
        match &self.kind {
            TableKind::View { definition } => definition.as_deref(),
            TableKind::Table | TableKind::Unlisted => None,
        }
    }

    /// Whether the columns were copied from the newest shard of the series, and so may not be this
    /// table's own.
    pub fn has_assumed_columns(&self) -> bool {
        self.shard.as_ref().is_some_and(|shard| !shard.is_newest)
    }

    /// Whether the table or one of its columns is hidden.
    pub fn is_restricted(&self) -> bool {
        self.hidden || self.has_hidden_columns()
    }

    /// Whether the table or one of its columns is hidden, for any reason other than looking like a
    /// credential.
    pub fn is_restricted_by_choice(&self) -> bool {
        let mut columns = self.columns.iter();
        self.hidden || columns.any(|column| column.hidden && !column.is_hidden_by_default)
    }

    pub fn has_hidden_columns(&self) -> bool {
        self.columns.iter().any(|column| column.hidden)
    }
}

impl TableName {
    /// Takes both parts as they are stored, without quotes.
    pub fn new(schema: impl Into<String>, table: impl Into<String>) -> Self {
        Self {
            schema: schema.into(),
            table: table.into(),
        }
    }

    /// A table of an attached file, beside those of a database. It is in no schema.
    pub fn attached(table: &str) -> Self {
        Self::new("", table)
    }

    pub fn is_attached(&self) -> bool {
        self.schema.is_empty()
    }

    /// `schema.table`, with both parts quoted.
    pub fn quoted(&self, dialect: Dialect) -> String {
        Vec::from_iter(self.path(dialect).map(|part| dialect.quote(part))).join(".")
    }

    fn path(&self, dialect: Dialect) -> impl Iterator<Item = &str> {
        let schema = dialect.schema_path(&self.schema);
        schema.into_iter().chain([self.table.as_str()])
    }
}

impl ColumnName {
    pub fn of(table: &Table, column: &Column) -> Self {
        Self {
            table: table.name.clone(),
            column: column.name.clone(),
        }
    }
}

/// For a person to read, as `table.column`.
impl fmt::Display for ColumnName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.table.table, self.column)
    }
}

impl Column {
    /// Whether the declared type holds words. SQLite columns may have no type, and then can.
    pub fn is_text(&self) -> bool {
        let data_type = self.data_type.to_lowercase();
        let words = ["char", "text", "string", "clob"];
        data_type.is_empty()
            || (!self.is_compound() && words.iter().any(|word| data_type.contains(word)))
    }

    /// Whether the declared type is one of the usual ones for numbers.
    pub fn is_number(&self) -> bool {
        let number = regex!(
            r"(?i)^(?:(?:tiny|small|medium|big|u)?int(?:eger|\d*)|numeric|number|decimal|real|double|float\d*)\b"
        );
        number.is_match(&self.data_type)
    }

    pub fn is_boolean(&self) -> bool {
        ["bool", "boolean"].contains(&self.data_type.to_lowercase().as_str())
    }

    /// Whether the type wraps other types, as `Array(String)` does.
    pub fn is_compound(&self) -> bool {
        regex!(r"(?i)\b(?:array|map|nested|row|struct|tuple|union|enum\d*|[a-z]*function)\(")
            .is_match(&self.data_type)
    }

    /// Whether the type lists named fields, to which more can be added.
    pub fn has_fields(&self) -> bool {
        regex!(r"(?i)\b(?:struct|tuple|row|nested|union|object)\s*[(<]").is_match(&self.data_type)
    }

    /// Whether the column dates an event, as against recording when its row was last written.
    pub fn is_date_of_event(&self) -> bool {
        let is_bookkeeping = regex!(r"update|modif|sync|loaded|extracted|ingest");
        self.is_date() && !is_bookkeeping.is_match(&self.name.to_lowercase())
    }

    /// Whether the engine pads the column's values with spaces, which `=` then ignores.
    pub fn is_padded(&self, dialect: Dialect) -> bool {
        let is_fixed = regex!(r"(?i)^(?:n?char|character|bpchar)\s*(?:\(|$)");
        dialect != Dialect::Sqlite && is_fixed.is_match(&self.data_type)
    }

    /// Whether the declared type is a date, with or without a time of day.
    pub fn is_date(&self) -> bool {
        let data_type = self.data_type.to_lowercase();
        let is_one_value =
            !data_type.contains(['[', '<']) && !data_type.contains("range") && !self.is_compound();
        is_one_value && (data_type.contains("date") || data_type.starts_with("timestamp"))
    }

    /// Whether the declared type is a date with a time of day.
    pub fn is_timestamp(&self) -> bool {
        self.is_date() && self.data_type.to_lowercase().contains("time")
    }
}

/// A dotted name from the configuration, such as `orders.status` or `*.email`.
///
/// It matches the end of a full name, in any letter case. `*` stands for any text within one part.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn matches_table(&self, name: &TableName) -> bool {
        self.matches(&[&name.schema, &name.table])
    }

    pub fn matches_column(&self, table: &TableName, column: &str) -> bool {
        self.matches(&[&table.schema, &table.table, column])
    }

    /// Whether the pattern's table part matches `table`. The columns that the table has are not
    /// consulted.
    pub fn could_match_a_column_of(&self, table: &TableName) -> bool {
        self.0
            .rsplit_once('.')
            .is_none_or(|(owner, _)| Self(owner.to_owned()).matches_table(table))
    }

    fn matches(&self, name: &[&str]) -> bool {
        let pattern = self.0.trim().to_lowercase();
        let parts: Vec<&str> = pattern
            .split('.')
            .map(|part| part.trim_matches(['"', '`']))
            .collect();
        let by_part = parts.len() <= name.len()
            && parts
                .iter()
                .rev()
                .zip(name.iter().rev())
                .all(|(part, name)| glob(part, &name.to_lowercase()));
        // A name may hold a dot of its own.
        let whole = || (0..name.len()).any(|from| name[from..].join(".").to_lowercase() == pattern);
        by_part || (name.iter().any(|part| part.contains('.')) && whole())
    }
}

/// A name as lower-case words: `InvoiceLine` and `invoice_line` both give "invoice line".
pub fn in_words(name: &str) -> String {
    let parted = regex!(r"([\p{Ll}\d])(\p{Lu})").replace_all(name, "$1 $2");
    parted.replace(['_', '-'], " ").to_lowercase()
}

/// Whether `text` is `pattern`, in which `*` stands for any text.
pub fn glob(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let Some(tail) = text.strip_prefix(prefix) else {
        return false;
    };
    rest.is_empty() || tail.char_indices().any(|(at, _)| glob(rest, &tail[at..])) || glob(rest, "")
}

/// Splits a Trino or Snowflake schema into its database and its bare name. A schema outside
/// `own_database` is stored as `database.schema`.
pub fn split_schema<'a>(schema: &'a str, own_database: &'a str) -> (&'a str, &'a str) {
    schema.split_once('.').unwrap_or((own_database, schema))
}

/// Whether `name` stands in `text` as a whole word.
pub fn mentions(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(in_word) && !text[at + name.len()..].starts_with(in_word)
    })
}

/// Whether a character is part of a word, for [`mentions`].
pub fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
