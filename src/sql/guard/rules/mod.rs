//! What the guard must know of each engine's reading of SQL.
//!
//! Invariant: the guard never asks whether a dialect is a certain one. It asks a question here, or
//! matches on every dialect. The rules have no defaults, so a new engine does not compile until
//! each question has been answered for it.

mod analytic;
mod engines;

use crate::sql::dialect::Dialect;

/// How one engine reads SQL.
pub(super) struct DialectRules {
    // Comments and quotes
    /// `--` starts a comment only when white space follows.
    pub dashes_need_space: bool,
    /// `#` starts a comment.
    pub hash_starts_comment: bool,
    /// `//` starts a comment.
    pub slashes_start_comment: bool,
    /// The engine runs what stands in `/*! … */` and its like.
    pub executes_comments: bool,
    /// A block comment may hold another.
    pub comments_nest: bool,
    /// `U&"…"` spells a name in escapes.
    pub has_unicode_names: bool,
    /// A backslash in a quoted name starts an escape.
    pub names_take_backslash_escapes: bool,
    /// Text in double quotes is a string, and never a name.
    pub double_quotes_make_strings: bool,
    /// A name in double quotes that matches no column is taken for a string.
    pub unknown_quoted_name_is_string: bool,
    /// `@`, `@@` and `:=` belong to operators and named arguments, and not to variables.
    pub at_sign_is_operator: bool,
    /// An `@` inside a word starts a variable.
    pub at_sign_ends_word: bool,
    /// A word may touch the number before it, as in the name of a project.
    pub word_may_follow_number: bool,
    /// `_name 'text'` is a string in a character set.
    pub has_charset_prefixes: bool,
    /// The server may be MariaDB, which some harmless SQL can crash.
    pub may_be_mariadb: bool,

    // Names of tables and columns
    pub folding: Folding,
    /// Whether a name with no quotes means the same in any letter case, on every server.
    pub bare_names_ignore_case: bool,
    /// One pair of quotes may hold a whole dotted path.
    pub dots_split_quoted_names: bool,
    /// A name of three parts may start with a project other than the catalog's own.
    pub reads_other_projects: bool,
    pub view_tables: ViewTables,
    /// `prefix*` reads every table whose name starts that way.
    pub has_wildcard_tables: bool,
    /// A name of four parts reads another server.
    pub has_linked_servers: bool,
    /// A table of the session's own schema is found before a system table of its name.
    pub own_tables_shadow_system_tables: bool,
    /// `FROM dual` reads no table.
    pub has_dual: bool,
    /// A schema's name matches under a collation that the guard cannot know.
    pub schema_names_are_collated: bool,
    /// `schema.alias.column` is allowed.
    pub schema_may_qualify_alias: bool,
    /// A dot may step from a column into a field, and `FROM t, t.array` unnests.
    pub dots_enter_structs: bool,
    /// `value.name` is a field of a composite value, or else a call of `name(value)`.
    pub dots_call_functions: bool,
    /// A cast or a call with no alias gives its column the name of its operand or function.
    pub names_columns_after_calls: bool,
    /// A list of column aliases may name only the first columns.
    pub short_alias_list_keeps_columns: bool,
    /// Of the columns that no catalog lists, all but the row id exist only on a full-text table.
    pub implicit_columns_need_full_text: bool,
    /// The columns that no catalog lists tell nothing of hidden values.
    pub implicit_columns_are_harmless: bool,
    /// The prefix of the columns that no catalog lists, where there are too many to name.
    pub virtual_column_prefix: Option<&'static str>,
    /// `schema.table.column` is allowed, though a dot may also step into a field.
    pub field_paths_may_start_with_schema: bool,

    // Scopes
    /// The guard knows the engine's scopes well enough to let a visible column shadow a hidden one.
    pub scopes_are_known: bool,
    /// An item of the select list may use the alias of one before it.
    pub select_list_sees_aliases: bool,
    pub aliases_shadow_columns: AliasShadowing,
    /// A name that is both a table's and a column's means the table's whole row.
    pub row_names_shadow_columns: bool,
    /// A subquery in FROM may see the tables before it without the word LATERAL.
    pub subqueries_may_be_lateral: bool,
    /// A comma in FROM binds as tightly as JOIN does.
    pub comma_binds_as_join: bool,
    /// A join in brackets becomes a subquery that selects every column.
    pub bracketed_join_selects_all: bool,
    /// A CTE's outer names are looked up where it is used, rather than where it is defined.
    pub ctes_resolve_where_used: bool,
    /// A CTE sees itself without the word RECURSIVE.
    pub ctes_always_see_themselves: bool,
    /// From inside an inner WITH, a table may be found in place of an outer CTE.
    pub inner_with_may_miss_outer_cte: bool,
    /// The ORDER BY of a UNION is matched against each arm's own select list.
    pub compound_order_matches_arms: bool,
    /// In ORDER BY, a bare name means an output column before any table's column.
    pub order_by_prefers_aliases: bool,
    /// Where a function takes a word such as DAY, it never reads a column of that name.
    pub unit_words_are_never_columns: bool,

    // Row limits
    /// Rows are limited with TOP or FETCH, and not with LIMIT.
    pub limits_with_top: bool,
    /// No LIMIT may follow VALUES.
    pub limit_cannot_follow_values: bool,
    /// No LIMIT may follow a lone OFFSET.
    pub limit_cannot_follow_offset: bool,
    /// A LIMIT after a UNION cuts only its last arm.
    pub limit_binds_to_last_arm: bool,
    /// `LIMIT -1` means no limit.
    pub negative_limit_is_none: bool,
    /// SAMPLE picks rows by the value of a key, and not by chance.
    pub samples_by_key: bool,
    /// The built-in functions that give many rows, and may stand in a select list.
    pub set_returning_functions: &'static str,
    /// The functions that are aggregates in this engine, though with the same arguments they are
    /// scalar in others.
    pub own_aggregates: &'static str,
    /// A rollup may give a zero or an empty text where other engines give NULL.
    pub fills_in_defaults: bool,

    // Statements and functions
    /// A text that is compared with a number is made a number, whatever it holds.
    pub compares_text_as_number: bool,
    /// `PIVOT` may follow a table.
    pub has_pivot: bool,
    /// `x -> x + 1` is a function without a name.
    pub has_lambdas: bool,
    /// An aggregate's name takes endings such as `If`, which change what it is given.
    pub aggregates_take_suffixes: bool,
    /// The only functions allowed in FROM. It is set where a table function may share its name with
    /// a harmless scalar function.
    pub table_functions: Option<&'static [&'static str]>,
    /// A keyword starts a new statement even with no semicolon before it.
    pub statements_need_no_semicolon: bool,
    /// In `DELETE … USING`, rows are deleted only from the table after FROM.
    pub delete_using_only_reads: bool,
    /// A cast can read the system catalogs, and each table's name is a type.
    pub types_can_read_catalogs: bool,
    /// The catalog tells user-defined functions from built-in ones, so a pattern in `functions` can
    /// be limited to the former.
    pub catalog_lists_user_functions: bool,
}

/// What the engine does to the letter case of a name that has no quotes.
#[derive(Clone, Copy)]
pub(super) enum Folding {
    None,
    /// Every name, quoted or not, is also cut at 63 bytes.
    Lower,
    Upper,
}

/// The clauses in which an alias of the select list wins over a column of the same name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AliasShadowing {
    /// The column wins in every clause up to GROUP BY.
    Never,
    InGroupBy,
    Everywhere,
}

/// Where the engine looks for a table that a view's definition does not fully qualify.
#[derive(Clone, Copy)]
pub(super) enum ViewTables {
    /// The catalog gives the definition as the bot's own session would write it.
    AsInSession,
    InItsOwnSchema,
    /// It depends on the session that created the view, which no catalog records.
    Unknown,
}

impl Dialect {
    pub(super) fn rules(self) -> &'static DialectRules {
        match self {
            Self::Sqlite => &engines::SQLITE,
            Self::Postgres => &engines::POSTGRES,
            Self::Mysql => &engines::MYSQL,
            Self::Tsql => &engines::TSQL,
            Self::Bigquery => &engines::BIGQUERY,
            Self::Duckdb => &analytic::DUCKDB,
            Self::Clickhouse => &analytic::CLICKHOUSE,
            Self::Trino => &analytic::TRINO,
            Self::Snowflake => &analytic::SNOWFLAKE,
        }
    }
}
