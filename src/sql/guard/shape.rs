//! Judges every node of a query by its type, at every depth. It needs no catalog.

use std::collections::HashSet;
use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator, DataType, Expr, Ident, InTarget, PivotValueSource, Query, Select, SelectFlavor,
    SelectItem, SetExpr, TableFactor, TableFunctionArgs, TableVersion, Value, ValueWithSpan, Visit,
};

use super::names::joins_an_array;
use super::path::{dotted, parts, table_path};
use super::tree::{Visitor, flow, result, visit};
use super::{Guard, Refusal, functions, keywords, refuse, types};
use crate::sql::dialect::Dialect;

/// Refuses the first construct under `node` that a query may not hold.
pub fn judge(node: &impl Visit, guard: &Guard) -> Result<(), Refusal> {
    let mut judge = ShapeJudge {
        guard,
        arrays: HashSet::new(),
        table_calls: HashSet::new(),
        ctes: Vec::new(),
    };
    result(visit(node, &mut judge))
}

struct ShapeJudge<'a> {
    guard: &'a Guard,
    /// The address of what follows each ARRAY JOIN. sqlparser takes such a value for a table.
    arrays: HashSet<*const TableFactor>,
    /// The calls inside `TABLE(…)`, by address. They have been judged as table functions.
    table_calls: HashSet<*const Expr>,
    /// For each query that the walk is inside, its CTEs.
    ctes: Vec<Vec<CteName>>,
}

/// A CTE's name. It is sure to mean the CTE only after the CTE's own query has ended.
struct CteName {
    name: Ident,
    query: *const Query,
    is_defined: bool,
}

impl Visitor for ShapeJudge<'_> {
    type Break = Refusal;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Refusal> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.ctes.push(Vec::from_iter(ctes.map(|cte| CteName {
            name: cte.alias.name.clone(),
            query: &*cte.query,
            is_defined: false,
        })));
        flow(judge_query(query))
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Refusal> {
        self.ctes.pop();
        for cte in self.ctes.last_mut().into_iter().flatten() {
            cte.is_defined |= std::ptr::eq(cte.query, query);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Refusal> {
        let joins = select.from.iter().flat_map(|from| &from.joins);
        let arrays = joins.filter(|join| joins_an_array(&join.join_operator));
        self.arrays
            .extend(arrays.map(|join| std::ptr::from_ref(&join.relation)));
        flow(judge_select(select, self.guard.dialect))
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Refusal> {
        flow(self.judge_factor(factor))
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Refusal> {
        flow(self.judge_expr(expr))
    }

    fn pre_visit_value(&mut self, value: &ValueWithSpan) -> ControlFlow<Refusal> {
        flow(judge_value(&value.value, self.guard.dialect))
    }
}

/// Where sqlparser expects a constant it takes `"word"` for a string, but most engines take it for
/// a column.
fn judge_value(value: &Value, dialect: Dialect) -> Result<(), Refusal> {
    if let Value::DoubleQuotedString(_) = value
        && !dialect.rules().double_quotes_make_strings
    {
        refuse!("{value} stands where a constant should; a string takes single quotes.");
    }
    Ok(())
}

/// Refuses the clauses of a query that the guard does not know, or that lock or write.
pub fn judge_query(query: &Query) -> Result<(), Refusal> {
    if !query.locks.is_empty() {
        refuse!(
            "Row locks can block other people's work; remove the FOR UPDATE or FOR SHARE clause."
        );
    }
    if query.settings.is_some() || query.format_clause.is_some() || !query.pipe_operators.is_empty()
    {
        refuse!("SETTINGS, FORMAT and pipe syntax are not supported; write a plain SELECT.");
    }
    let mut bodies = vec![&*query.body];
    while let Some(body) = bodies.pop() {
        match body {
            SetExpr::SetOperation { left, right, .. } => bodies.extend([&**left, &**right]),
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => {}
            SetExpr::Table(table) => {
                if table.table_name.is_some() {
                    judge_table_name(&table_path(table), Dialect::Postgres)?;
                }
            }
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                refuse!(
                    "A query may not hold an INSERT, UPDATE, DELETE or MERGE; write a plain SELECT."
                )
            }
        }
    }
    Ok(())
}

fn judge_select(select: &Select, dialect: Dialect) -> Result<(), Refusal> {
    for item in &select.projection {
        if let SelectItem::ExprWithAlias { alias, .. } = item {
            judge_alias(alias, dialect)?;
        }
    }
    judge_clauses(select, dialect)
}

/// Refuses the clauses of a SELECT that the guard does not know, or that write.
pub fn judge_clauses(select: &Select, dialect: Dialect) -> Result<(), Refusal> {
    if select.into.is_some() {
        refuse!("SELECT INTO writes a table, file or variable; remove the INTO clause.");
    }
    if select.flavor == SelectFlavor::FromFirstNoSelect {
        refuse!("The query has no SELECT; list the columns that you need.");
    }
    let (may_start_with_from, has_prewhere) = match dialect {
        Dialect::Duckdb => (true, false),
        Dialect::Clickhouse => (true, true),
        Dialect::Sqlite
        | Dialect::Postgres
        | Dialect::Mysql
        | Dialect::Tsql
        | Dialect::Bigquery
        | Dialect::Trino
        | Dialect::Snowflake => (false, false),
    };
    let is_plain = (select.flavor == SelectFlavor::Standard || may_start_with_from)
        && select.optimizer_hints.is_empty()
        && select.exclude.is_none()
        && (select.prewhere.is_none() || has_prewhere)
        && select.lateral_views.is_empty()
        && select.connect_by.is_empty()
        && select.cluster_by.is_empty()
        && select.distribute_by.is_empty()
        && select.sort_by.is_empty();
    if !is_plain {
        refuse!(
            "The SELECT has a clause from another SQL dialect; write it with standard clauses."
        );
    }
    Ok(())
}

impl ShapeJudge<'_> {
    fn judge_factor(&mut self, factor: &TableFactor) -> Result<(), Refusal> {
        let dialect = self.guard.dialect;
        if let Some(alias) = super::scope::alias_of(factor) {
            judge_alias(&alias.name, dialect)?;
            alias
                .columns
                .iter()
                .filter_map(|column| column.data_type.as_ref())
                .try_for_each(|data_type| self.judge_type(data_type))?;
        }
        let is_array = self.arrays.contains(&std::ptr::from_ref(factor));
        match factor {
            TableFactor::Table {
                args:
                    Some(TableFunctionArgs {
                        settings: Some(_), ..
                    }),
                ..
            } => {
                refuse!("SETTINGS could lift the session's limits; remove the clause.")
            }
            TableFactor::Table {
                name,
                args: Some(_),
                ..
            } if is_array => functions::judge(name, self.guard),
            TableFactor::Table {
                name,
                args: Some(_),
                ..
            }
            | TableFactor::Function { name, .. } => {
                functions::judge_table_function(name, self.guard)
            }
            TableFactor::TableFunction {
                expr: expr @ Expr::Function(call),
                ..
            } if dialect.rules().table_functions.is_some() => {
                self.table_calls.insert(expr);
                functions::judge_table_function(&call.name, self.guard)
            }
            TableFactor::Table {
                name,
                with_hints,
                version,
                json_path,
                ..
            } => {
                let takes_no_lock = |hint: &Expr| {
                    ["NOLOCK", "READUNCOMMITTED", "NOEXPAND"]
                        .contains(&hint.to_string().to_uppercase().as_str())
                };
                if !with_hints.iter().all(takes_no_lock) {
                    refuse!(
                        "Table hints can take locks that block other people's work; remove the \
                         WITH (…) hint."
                    );
                }
                if json_path.is_some() || matches!(version, Some(TableVersion::Function(_))) {
                    refuse!("That way of reading {name} is not supported; name the table plainly.");
                }
                let name = parts(name, dialect)?;
                judge_path(&name, dialect)?;
                if self.is_surely_no_system_table(&name) {
                    return Ok(());
                }
                refuse_system_table(&name, dialect)
            }
            TableFactor::Derived { .. }
            | TableFactor::UNNEST { .. }
            | TableFactor::JsonTable { .. }
            | TableFactor::OpenJsonTable { .. }
            | TableFactor::NestedJoin { .. } => Ok(()),
            TableFactor::Pivot {
                value_source: PivotValueSource::List(values),
                ..
            } if dialect.rules().has_pivot
                && values.iter().all(|value| is_a_constant(&value.expr)) =>
            {
                Ok(())
            }
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                refuse!(
                    "UNPIVOT is not supported, and PIVOT only with listed values; use CASE with \
                     aggregates, or UNION ALL."
                )
            }
            TableFactor::TableFunction { .. }
            | TableFactor::UnpivotExpr { .. }
            | TableFactor::MatchRecognize { .. }
            | TableFactor::XmlTable { .. }
            | TableFactor::SemanticView { .. } => {
                refuse!(
                    "That kind of FROM item is not supported; read from tables, views and \
                     subqueries."
                )
            }
        }
    }

    /// Whether a name is that of a CTE, or of a table in the catalog that the engine looks for
    /// first.
    fn is_surely_no_system_table(&self, name: &[Ident]) -> bool {
        let is_its_own = |cte: &CteName| matches!(name, [only] if (&only.value, only.quote_style) == (&cte.name.value, cte.name.quote_style));
        let mut tables = self.guard.tables.iter();
        if tables
            .clone()
            .any(|own| own.find_attached(name).is_ok_and(|found| found.is_some()))
        {
            return true;
        }
        self.ctes
            .iter()
            .flatten()
            .any(|cte| cte.is_defined && is_its_own(cte))
            || (self.guard.dialect.rules().own_tables_shadow_system_tables
                && tables.any(|tables| tables.find_quietly(name).is_some()))
    }

    fn judge_expr(&self, expr: &Expr) -> Result<(), Refusal> {
        let dialect = self.guard.dialect;
        match expr {
            Expr::Identifier(name) => refuse_keyword(name, dialect),
            Expr::CompoundIdentifier(path) => path
                .first()
                .map_or(Ok(()), |name| refuse_keyword(name, dialect)),
            Expr::Function(_) if self.table_calls.contains(&std::ptr::from_ref(expr)) => Ok(()),
            Expr::Function(call) => functions::judge(&call.name, self.guard),
            Expr::Lambda(_) if dialect.rules().has_lambdas => Ok(()),
            Expr::In {
                target:
                    InTarget::Table {
                        name,
                        args: Some(_),
                    },
                ..
            } => functions::judge(name, self.guard),
            Expr::In {
                target: InTarget::Table { name, args: None },
                ..
            } => judge_table_name(&parts(name, dialect)?, dialect),
            Expr::BinaryOp {
                op: BinaryOperator::Assignment,
                ..
            }
            | Expr::Lambda(_) => {
                refuse!("Assignments and lambdas are not allowed; use a CTE or a window function.")
            }
            Expr::BinaryOp {
                op: BinaryOperator::PGCustomBinaryOperator(path),
                ..
            } if path.len() > 1 && path[0] != "pg_catalog" => {
                refuse!("User-defined operators are not allowed; use a built-in one.")
            }
            Expr::Cast { data_type, .. } => self.judge_type(data_type),
            Expr::TypedString(typed) => self.judge_type(&typed.data_type),
            _ => Ok(()),
        }
    }

    /// A cast to an enum reveals its labels. In PostgreSQL a cast can also read the system
    /// catalogs, and each table's name is a type.
    fn judge_type(&self, data_type: &DataType) -> Result<(), Refusal> {
        let refusal = || refuse!("A cast to {data_type} is not allowed; cast to a built-in type.");
        let written = data_type.to_string().to_lowercase().replace('"', "");
        let mut tables = self.guard.tables.iter();
        if tables.any(|tables| types::names_any(&written, &tables.unshown_types)) {
            return refusal();
        }
        if !self.guard.dialect.rules().types_can_read_catalogs {
            return Ok(());
        }
        let name = written
            .split(['[', '('])
            .next()
            .and_then(|name| name.rsplit('.').next())
            .unwrap_or_default();
        let name = name.trim_start_matches('_').trim_end_matches(" array");
        let reads_catalog = [
            "regclass",
            "regtype",
            "regrole",
            "regnamespace",
            "regcollation",
        ]
        .contains(&name)
            || ["regproc", "regoper", "pg_"]
                .iter()
                .any(|prefix| name.starts_with(prefix));
        let is_restricted = self
            .guard
            .tables
            .as_ref()
            .is_some_and(|tables| tables.is_restricted_type(&written, name));
        if reads_catalog || is_restricted {
            return refusal();
        }
        Ok(())
    }
}

/// SQL Server writes a pivot's values as names.
fn is_a_constant(value: &Expr) -> bool {
    match value {
        Expr::Value(_) | Expr::TypedString(_) | Expr::Identifier(_) => true,
        Expr::UnaryOp { expr, .. } => matches!(**expr, Expr::Value(_)),
        Expr::Tuple(values) => values.iter().all(is_a_constant),
        _ => false,
    }
}

fn refuse_keyword(name: &Ident, dialect: Dialect) -> Result<(), Refusal> {
    if keywords::is_reserved(name, dialect) {
        let quoted = dialect.quote(&name.value);
        refuse!(
            "{dialect} reads {name} as a keyword; check the SQL around it, and write a table or \
             column of that name as {quoted}."
        );
    }
    Ok(())
}

/// T-SQL needs no semicolon, so `FROM orders SHUTDOWN` is two statements, not a table and its
/// alias.
fn judge_alias(alias: &Ident, dialect: Dialect) -> Result<(), Refusal> {
    const STATEMENTS: &str = "ALTER BACKUP BEGIN BREAK BULK CHECKPOINT CLOSE COMMIT CONTINUE \
        CREATE DBCC DEALLOCATE DECLARE DELETE DENY DROP EXEC EXECUTE GO GOTO GRANT HOLDLOCK IF \
        INSERT KILL MERGE OPEN PRINT RAISERROR READTEXT RECONFIGURE RESTORE RETURN REVERT REVOKE \
        ROLLBACK SAVE SET SETUSER SHUTDOWN TRUNCATE UPDATE UPDATETEXT USE WAITFOR WHILE WRITETEXT";
    let word = alias.value.to_uppercase();
    if dialect.rules().statements_need_no_semicolon
        && alias.quote_style.is_none()
        && STATEMENTS.split(' ').any(|known| known == word)
    {
        refuse!(
            "SQL Server reads {word} as a new statement or a lock, and only one query may run; \
             remove it."
        );
    }
    Ok(())
}

fn judge_table_name(parts: &[Ident], dialect: Dialect) -> Result<(), Refusal> {
    judge_path(parts, dialect)?;
    refuse_system_table(parts, dialect)
}

/// Refuses a keyword, and a name that could lead to a file or to another server.
fn judge_path(parts: &[Ident], dialect: Dialect) -> Result<(), Refusal> {
    if let Some(first) = parts.first() {
        refuse_keyword(first, dialect)?;
    }
    let lower: Vec<String> = parts.iter().map(|part| part.value.to_lowercase()).collect();
    let Some((table, qualifiers)) = lower.split_last() else {
        return Ok(());
    };
    let could_be_elsewhere = match dialect {
        Dialect::Duckdb | Dialect::Clickhouse | Dialect::Trino | Dialect::Snowflake => {
            let is_odd = |part: &Ident| {
                part.quote_style == Some('\'') || part.value.contains(['.', '/', '\\'])
            };
            let ends_like_a_file = !qualifiers.is_empty()
                && ["csv", "tsv", "json", "parquet", "xlsx", "gz"].contains(&table.as_str());
            parts.iter().any(is_odd) || ends_like_a_file
        }
        Dialect::Sqlite
        | Dialect::Postgres
        | Dialect::Mysql
        | Dialect::Tsql
        | Dialect::Bigquery => false,
    };
    if could_be_elsewhere {
        refuse!(
            "{} could name a file, which may not be read; query the listed tables.",
            dotted(parts)
        );
    }
    if dialect.rules().has_linked_servers && parts.len() > 3 {
        refuse!("Linked servers may not be read; query this database's own tables.");
    }
    Ok(())
}

fn refuse_system_table(parts: &[Ident], dialect: Dialect) -> Result<(), Refusal> {
    let lower: Vec<String> = parts.iter().map(|part| part.value.to_lowercase()).collect();
    let Some((table, qualifiers)) = lower.split_last() else {
        return Ok(());
    };
    let in_schema = |names: &[&str]| {
        qualifiers
            .iter()
            .any(|schema| names.contains(&schema.as_str()))
    };
    let is_system = in_schema(&["information_schema"])
        || match dialect {
            Dialect::Sqlite => {
                table.starts_with("sqlite_") || table.starts_with("pragma_") || table == "dbstat"
            }
            Dialect::Postgres => {
                in_schema(&["pg_catalog", "pg_toast"])
                    || (qualifiers.is_empty() && table.starts_with("pg_"))
            }
            Dialect::Mysql => in_schema(&["mysql", "performance_schema", "sys"]),
            Dialect::Tsql => in_schema(&["sys", "master", "msdb", "tempdb"]),
            Dialect::Bigquery => table.starts_with("__"),
            Dialect::Duckdb => {
                let prefixes = ["duckdb_", "sqlite_", "pragma_", "pg_"];
                in_schema(&["pg_catalog", "system"])
                    || prefixes.iter().any(|own| table.starts_with(own))
            }
            Dialect::Clickhouse => in_schema(&["system"]),
            Dialect::Trino => {
                (qualifiers.len() == 2 && ["system", "jmx"].contains(&lower[0].as_str()))
                    || table.contains('$')
            }
            Dialect::Snowflake => {
                in_schema(&["account_usage", "organization_usage"])
                    || (qualifiers.len() == 2 && lower[0] == "snowflake")
            }
        };
    if is_system {
        refuse!(
            "System catalogs such as {} may not be read; query the listed tables.",
            lower.join(".")
        );
    }
    Ok(())
}
