//! Judges an INSERT, UPDATE or DELETE: one listed table, in the plainest form of each statement.

use serde::{Deserialize, Serialize};
use sqlparser::ast::{
    AssignmentTarget, Delete, Expr, FromTable, Insert, ObjectName, Statement, TableFactor,
    TableObject, TableWithJoins, Update, UpdateTableFromKind,
};

use super::names::{Reading, Resolver};
use super::path::parts;
use super::scope::{Relation, Scope};
use super::tables::Tables;
use super::{Refusal, Writes, refuse};
use crate::sql::catalog::{Table, TableName};

/// What a write would change, for its card and for the checks around its run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Write {
    pub verb: Verb,
    /// The table's name for a person to read.
    pub table: String,
    pub target: TableName,
    /// The columns that an UPDATE sets.
    pub columns: Vec<String>,
    pub max_rows: u64,
}

/// The kinds of write that may be proposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Verb {
    Insert,
    Update,
    Delete,
}

/// Resolves a write's names, and says what it would change.
pub fn judge(
    statement: &Statement,
    writes: &Writes,
    tables: &Tables,
) -> Result<(Reading, Write), Refusal> {
    let mut judge = Judge {
        resolver: Resolver::new(tables),
        tables,
        writes,
    };
    let (verb, table, columns) = match statement {
        Statement::Insert(insert) => (Verb::Insert, judge.insert(insert)?, Vec::new()),
        Statement::Delete(delete) => (Verb::Delete, judge.delete(delete)?, Vec::new()),
        Statement::Update(update) => judge
            .update(update)
            .map(|(table, columns)| (Verb::Update, table, columns))?,
        _ => refuse!("Only INSERT, UPDATE and DELETE may change data."),
    };
    let label = tables.catalog.label(&table.name);
    let write = Write {
        verb,
        table: label,
        target: table.name.clone(),
        columns,
        max_rows: writes.max_rows,
    };
    Ok((judge.resolver.reading, write))
}

struct Judge<'a> {
    resolver: Resolver<'a>,
    tables: &'a Tables,
    writes: &'a Writes,
}

impl<'a> Judge<'a> {
    fn insert(&mut self, insert: &Insert) -> Result<&'a Table, Refusal> {
        if insert.or.is_some()
            || insert.on.is_some()
            || insert.replace_into
            || insert.ignore
            || insert.overwrite
        {
            refuse!(
                "An INSERT may not replace, update or skip rows; use a plain INSERT, or an UPDATE."
            );
        }
        refuse_returning(insert.returning.is_some() || insert.output.is_some())?;
        let TableObject::TableName(name) = &insert.table else {
            refuse!("An INSERT must name a table.")
        };
        if !insert.assignments.is_empty()
            || insert.partitioned.is_some()
            || insert.priority.is_some()
            || insert.columns.is_empty()
        {
            refuse!(
                "Write the INSERT as INSERT INTO {name} (columns) VALUES (…), naming its columns."
            );
        }
        let relation = self
            .resolver
            .named_relation(&parts(name, self.tables.dialect)?)?;
        let table = self.target(&relation)?;
        self.columns(insert.columns.iter(), &relation)?;
        if let Some(source) = &insert.source {
            self.resolver.query(source, &Scope::default())?;
        }
        Ok(table)
    }

    fn update(&mut self, update: &Update) -> Result<(&'a Table, Vec<String>), Refusal> {
        refuse_returning(update.returning.is_some() || update.output.is_some())?;
        if update.or.is_some() || update.limit.is_some() || !update.order_by.is_empty() {
            refuse!("An UPDATE may not have OR, ORDER BY or LIMIT; choose the rows with WHERE.");
        }
        let others = match &update.from {
            Some(UpdateTableFromKind::AfterSet(from) | UpdateTableFromKind::BeforeSet(from)) => {
                &from[..]
            }
            None => &[],
        };
        let relations = self.rows(&update.table, others, update.selection.as_ref())?;
        let mut columns = Vec::new();
        for assignment in &update.assignments {
            let names = match &assignment.target {
                AssignmentTarget::ColumnName(name) => std::slice::from_ref(name),
                AssignmentTarget::Tuple(names) => names,
            };
            columns.extend(self.columns(names.iter(), &relations[0])?);
            self.resolver
                .expressions(&assignment.value, &Scope::outermost(&relations))?;
        }
        Ok((self.target(&relations[0])?, columns))
    }

    fn delete(&mut self, delete: &Delete) -> Result<&'a Table, Refusal> {
        refuse_returning(delete.returning.is_some() || delete.output.is_some())?;
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
        // In MySQL, the name before USING is an alias for any table after it.
        let is_plain = delete.tables.is_empty()
            && (delete.using.is_none() || self.tables.dialect.rules().delete_using_only_reads);
        let ([table], true, None, []) = (&from[..], is_plain, &delete.limit, &delete.order_by[..])
        else {
            refuse!(
                "Write the DELETE as DELETE FROM one table WHERE …, with any other table in a \
                 subquery."
            )
        };
        let relations = self.rows(
            table,
            delete.using.as_deref().unwrap_or_default(),
            delete.selection.as_ref(),
        )?;
        self.target(&relations[0])
    }

    /// Resolves the rows that an UPDATE or a DELETE chooses. The target comes first.
    fn rows(
        &mut self,
        target: &TableWithJoins,
        others: &[TableWithJoins],
        condition: Option<&Expr>,
    ) -> Result<Vec<Relation<'a>>, Refusal> {
        let Some(condition) = condition else {
            refuse!("An UPDATE or DELETE needs a WHERE clause; say which rows.")
        };
        if !target.joins.is_empty()
            || !matches!(target.relation, TableFactor::Table { args: None, .. })
        {
            refuse!("A write may change only one table; put any other table in a subquery.");
        }
        let from = [target].into_iter().chain(others);
        let relations = self.resolver.from(from, &Scope::default())?;
        self.resolver
            .expressions(condition, &Scope::outermost(&relations))?;
        Ok(relations)
    }

    fn target(&self, relation: &Relation<'a>) -> Result<&'a Table, Refusal> {
        let is_listed = |table: &&Table| self.writes.allows(&table.name);
        let Some(table) = relation.table.filter(is_listed) else {
            let name = relation
                .table
                .map(|table| &table.name.table)
                .or(relation.name.as_ref());
            refuse!(
                "{} is not listed in `writes.tables`, so it cannot be changed.",
                name.map_or("The table", String::as_str)
            )
        };
        if table.is_view() {
            refuse!(
                "{} is a view, and a write must name the table that it changes.",
                table.name.table
            );
        }
        Ok(table)
    }

    fn columns<'n>(
        &mut self,
        names: impl Iterator<Item = &'n ObjectName>,
        relation: &Relation<'a>,
    ) -> Result<Vec<String>, Refusal> {
        let scope = Scope::outermost(std::slice::from_ref(relation));
        let mut columns = Vec::new();
        for name in names {
            let [name] = &parts(name, self.tables.dialect)?[..] else {
                refuse!("Name the column {name} without its table.")
            };
            let declared = relation.table.and_then(|table| {
                table
                    .columns
                    .iter()
                    .find(|c| !c.hidden && self.tables.may_name(name, &c.name))
            });
            scope.column(None, name, self.tables)?;
            self.resolver.mark_resolved([name]);
            columns.push(
                declared
                    .ok_or_else(|| scope.no_such_column(None, name, self.tables))?
                    .name
                    .clone(),
            );
        }
        Ok(columns)
    }
}

fn refuse_returning(returns: bool) -> Result<(), Refusal> {
    if returns {
        refuse!(
            "A write is answered with the number of rows changed; remove the RETURNING clause."
        );
    }
    Ok(())
}
