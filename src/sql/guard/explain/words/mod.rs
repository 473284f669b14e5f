//! Describes values and conditions in plain words. An expression that cannot be described both
//! briefly and in full gets no description.
//!
//! Invariant: the words stop at a view's own columns, since what is under those may be hidden.

mod conditions;

use std::cell::Cell;
use std::collections::HashMap;

use sqlparser::ast::DataType;

use crate::sql::catalog::{Table, TableName};
use crate::sql::guard::resolved::{
    Aggregate, Call, CallKind, ExprId, Operation, RelationId, ResolvedQuery, Source, Spelling,
};

/// How many items of a list, of a chain of ORs, or of the columns in a value, are named.
const NAMED_ITEMS: usize = 6;
/// The longest description of one value, and of one condition.
const MAX_VALUE_CHARS: usize = 100;
const MAX_CONDITION_CHARS: usize = 200;
/// A warning names a call with a longer argument by its function alone.
const MAX_ARGUMENT_BYTES: usize = 60;
/// An expression of more parts is not searched for its columns.
const MAX_SOURCE_PARTS: usize = 300;
/// How many expressions are visited for one phrase. A phrase that needs more would be too long
/// anyway.
const MAX_STEPS: usize = 150;

/// Puts one query's expressions into words.
pub struct Words<'r> {
    query: &'r ResolvedQuery<'r>,
    /// How often the statement's own text names each table.
    uses: HashMap<&'r TableName, (&'r Table, usize)>,
    naming: Naming,
    steps_left: Cell<usize>,
}

/// When a column is named together with its relation.
#[derive(Clone, Copy, PartialEq)]
enum Naming {
    /// Only where one table is joined to itself.
    Short,
    /// Also where the name alone could be another table's.
    Clear,
    /// Wherever there are several tables, and by the query's own aliases.
    AsWritten,
}

impl<'r> Words<'r> {
    /// Describes the columns of a result.
    pub fn new(query: &'r ResolvedQuery<'r>) -> Self {
        let mut uses = HashMap::new();
        for own in query.queries.iter().filter(|own| own.view.is_none()) {
            for table in own
                .relations
                .iter()
                .filter_map(|&relation| query[relation].table())
            {
                uses.entry(&table.name).or_insert((table, 0)).1 += 1;
            }
        }
        Self {
            query,
            uses,
            naming: Naming::Short,
            steps_left: Cell::new(0),
        }
    }

    /// Describes conditions, in which an unclear column is named with its table.
    pub fn with_tables(query: &'r ResolvedQuery<'r>) -> Self {
        Self {
            naming: Naming::Clear,
            ..Self::new(query)
        }
    }

    /// Uses the query's own aliases, to point at a place in the SQL.
    pub fn with_aliases(query: &'r ResolvedQuery<'r>) -> Self {
        Self {
            naming: Naming::AsWritten,
            ..Self::new(query)
        }
    }

    /// Describes a value, as in "sum of total". Returns `None` if there is no short description.
    pub fn value(&self, id: ExprId) -> Option<String> {
        self.steps_left.set(MAX_STEPS);
        self.say(id)
            .filter(|text| text.chars().count() <= MAX_VALUE_CHARS)
    }

    /// Like [`Self::value`], but falls back on naming the columns that the value is made from.
    pub fn value_or_sources(&self, id: ExprId) -> String {
        self.value(id)
            .unwrap_or_else(|| match self.sources(id, |id| self.inputs(id)) {
                Some(columns) => format!("worked out from {columns}"),
                None => "worked out in the query".to_owned(),
            })
    }

    /// An aggregate much as the SQL has it, as in `sum(o.total)`.
    pub fn call(&self, id: ExprId) -> String {
        let name = self.query[id].call().map_or("", |call| &call.name);
        let argument = match self.query.arguments(id).first() {
            None => "*".to_owned(),
            Some(&argument) => {
                let short = self
                    .value(argument)
                    .filter(|text| text.len() <= MAX_ARGUMENT_BYTES);
                short.unwrap_or("…".to_owned())
            }
        };
        format!("{name}({argument})")
    }

    /// What a relation is called, for a reader.
    pub fn relation(&self, id: RelationId) -> String {
        match (self.query[id].table(), self.query[id].name.as_str()) {
            (Some(table), _) => self.query.tables.catalog.label(&table.name),
            (None, "") => "another query".to_owned(),
            (None, name) => name.to_owned(),
        }
    }

    fn inputs(&self, id: ExprId) -> Vec<ExprId> {
        match self.query.table_of(id) {
            Some(_) => Vec::new(),
            None => self.query.inputs(id),
        }
    }

    fn sources(&self, id: ExprId, next: impl Fn(ExprId) -> Vec<ExprId>) -> Option<String> {
        let mut names = Vec::new();
        let parts = Vec::from_iter(self.query.walk([id], next).take(MAX_SOURCE_PARTS + 1));
        if parts.len() > MAX_SOURCE_PARTS {
            return None;
        }
        for part in parts {
            let name = self.query.table_of(part).and_then(|_| self.value(part));
            names.extend(name.filter(|name| !names.contains(name)));
        }
        let total = names.len();
        (!names.is_empty()).then(|| with_more(names, ", ", total))
    }

    fn say(&self, id: ExprId) -> Option<String> {
        self.steps_left.set(self.steps_left.get().checked_sub(1)?);
        let query = self.query;
        Some(match (&query[id].operation, &query[id].operands[..]) {
            (Operation::Column(relation, _), _)
                if let Some((_, column)) = query.stored_column(id) =>
            {
                self.qualified(*relation, &column.name)
            }
            (Operation::Column(relation, place), _) if self.naming == Naming::AsWritten => query
                [query[*relation].query()?]
            .outputs
            .get(*place)?
            .name
            .clone(),
            (Operation::Column(..), _) => self.say(query.definition(id)?)?,
            (Operation::UndeclaredColumn(relation, name), _) => match query[*relation].source {
                Source::Table(_) | Source::View { .. } => self.qualified(*relation, name),
                _ if self.naming == Naming::AsWritten => name.clone(),
                _ => return None,
            },
            (Operation::Row(relation), _) => {
                query[*relation].table()?;
                format!("every column of {}", self.relation(*relation))
            }
            (Operation::Word(text) | Operation::Number(text), _) => text.clone(),
            (Operation::Text(text), _) => format!("'{}'", text.replace('\'', "''")),
            (Operation::Boolean(truth), _) => truth.to_string(),
            (Operation::Null, _) => "NULL".to_owned(),
            (Operation::Negate, &[value]) => format!("-{}", self.operand(value)?),
            // Casting a string leaves its value alone, unless the cast cuts a time back to its
            // date.
            (Operation::Cast(to), &[value])
                if let Operation::Text(text) = &query[value].operation
                    && (*to != DataType::Date || !text.contains(':')) =>
            {
                self.say(value)?
            }
            (Operation::Cast(to), &[value]) => format!(
                "{} as {}",
                self.operand(value)?,
                to.to_string().to_lowercase()
            ),
            (Operation::Extract(field), &[date]) => format!(
                "{} of {}",
                field.to_string().to_lowercase(),
                self.operand(date)?
            ),
            (Operation::Case, _) => return None,
            _ if query.is_test(id) => format!("whether {}", self.test(id, false)?),
            (Operation::Binary(operator), &[left, right]) => {
                let is_chained = query[left].operation == query[id].operation;
                let left = if is_chained {
                    self.say(left)?
                } else {
                    self.operand(left)?
                };
                format!("{left} {operator} {}", self.operand(right)?)
            }
            (Operation::Call(call), _) => self.say_call(id, call)?,
            (Operation::Subquery(_), _) if let [only] = query.inputs(id)[..] => {
                format!("{} (from another query)", self.say(only)?)
            }
            (Operation::Combined, arms) => {
                let mut texts = self.say_each(arms)?;
                texts.dedup();
                // Within a condition, this "or" would read as the condition's own OR.
                if texts.len() > 1 && self.naming == Naming::Clear {
                    return None;
                }
                texts.join(" or ")
            }
            (Operation::Other(Spelling::Short(sql)), _)
                if self.names_mean_what_they_say(id, sql) =>
            {
                sql.clone()
            }
            _ => return None,
        })
    }

    fn say_each(&self, ids: &[ExprId]) -> Option<Vec<String>> {
        ids.iter().map(|&id| self.say(id)).collect()
    }

    /// Whether SQL can be shown as it is, since each name in it is a table's own column.
    fn names_mean_what_they_say(&self, id: ExprId, sql: &str) -> bool {
        let query = self.query;
        let is_plain = |part: ExprId| match (&query[part].operation, query[part].relation()) {
            (Operation::Candidates, _) => false,
            (_, Some(relation)) => query[relation].table().is_some(),
            _ => true,
        };
        let parts = query.parts([id]);
        let mut columns = parts.iter().filter_map(|&part| query.stored_column(part));
        let sql = sql.to_lowercase();
        parts.iter().copied().all(is_plain)
            && columns.all(|(_, own)| sql.contains(&own.name.to_lowercase()))
    }

    /// Describes a value, in brackets unless it is a name, a constant or a call.
    fn operand(&self, id: ExprId) -> Option<String> {
        let text = self.say(id)?;
        let stops = |&id: &ExprId| {
            self.query.stored_column(id).is_some() || self.query.definition(id).is_none()
        };
        let core = &self.query[self.query.definitions(id).find(stops)?];
        let is_whole = match &core.operation {
            Operation::Call(call) => {
                !text.contains(' ')
                    || (call.kind == CallKind::Scalar
                        && text.starts_with(&format!("{}(", call.name)))
            }
            Operation::Text(_) | Operation::Column(..) | Operation::UndeclaredColumn(..) => true,
            _ => !text.contains(' '),
        };
        Some(if is_whole { text } else { format!("({text})") })
    }

    fn say_call(&self, id: ExprId, call: &Call) -> Option<String> {
        let arguments = self.query.arguments(id);
        let function =
            Aggregate::named(&call.name, call.arguments).filter(|_| call.kind != CallKind::Unknown);
        let is_window = matches!(call.kind, CallKind::Window { .. });
        let mut text = match (function, call.name.as_str(), arguments) {
            (Some(function), _, [] | [_]) if call.clauses.is_none() || is_window => {
                self.say_aggregate(function, call, arguments.first().copied())?
            }
            (_, "round", &[value, ..]) if self.query[value].has_aggregate => {
                format!("rounded {}", self.operand_of_words(value)?)
            }
            (_, _, []) if is_window => call.name.replace('_', " "),
            _ if call.is_distinct
                || call.filter.is_some()
                || (call.clauses.is_some() && !is_window) =>
            {
                return None;
            }
            _ => format!("{}({})", call.name, self.say_each(arguments)?.join(", ")),
        };
        if is_window {
            text += " across rows";
        }
        Some(text)
    }

    /// As [`Self::operand`], but an aggregate reads well with no brackets.
    fn operand_of_words(&self, id: ExprId) -> Option<String> {
        match self.query[id].aggregate() {
            Some(_) => self.say(id),
            None => self.operand(id),
        }
    }

    fn say_aggregate(
        &self,
        mut function: Aggregate,
        call: &Call,
        mut argument: Option<ExprId>,
    ) -> Option<String> {
        let query = self.query;
        let mut is_conditional = call.filter.is_some();
        if let Some((_, value)) = argument.and_then(|own| query.conditional_value(own, function)) {
            is_conditional = true;
            argument = Some(value);
        }
        let number = argument.and_then(|own| query[own].number());
        if !call.is_distinct
            && ((function == Aggregate::Sum && number == Some(1.0))
                || (function == Aggregate::Count && number.is_some()))
        {
            (function, argument) = (Aggregate::Count, None);
        }
        let subject = match argument {
            Some(argument) if call.is_distinct => Some(format!(
                "the different values of {}",
                self.operand(argument)?
            )),
            Some(argument) => Some(self.operand(argument)?),
            None => None,
        };
        let text = match (function, subject) {
            (Aggregate::Count, None) => "count".to_owned(),
            (Aggregate::Count, Some(subject)) => format!("count of {subject}"),
            (Aggregate::Sum, Some(subject)) => format!("sum of {subject}"),
            (Aggregate::Average, Some(subject)) if !call.is_distinct => {
                format!("average {subject}")
            }
            (_, Some(subject)) => format!("{} of {subject}", call.name),
            (_, None) => return None,
        };
        Some(if is_conditional {
            text + ", under a condition"
        } else {
            text
        })
    }

    fn qualified(&self, relation: RelationId, column: &str) -> String {
        let alias = &self.query[relation].name;
        let Some(table) = self.query[relation].table() else {
            return column.to_owned();
        };
        let mut others = self
            .uses
            .values()
            .filter(|(other, _)| other.name != table.name);
        let is_joined_to_itself = self
            .uses
            .get(&table.name)
            .is_some_and(|(_, uses)| *uses > 1)
            && !alias.eq_ignore_ascii_case(&table.name.table);
        let says_little = ["name", "id", "type", "code"].contains(&column.to_lowercase().as_str());
        match self.naming {
            _ if is_joined_to_itself => format!("{alias}.{column}"),
            Naming::AsWritten if self.uses.len() > 1 => format!("{alias}.{column}"),
            Naming::Clear
                if others.any(|(other, _)| {
                    says_little || other.column(column).is_some_and(|own| !own.hidden)
                }) =>
            {
                format!("{}.{column}", table.name.table)
            }
            _ => column.to_owned(),
        }
    }
}

/// Joins the first few items of a list that has `total` in all, and counts the rest.
fn with_more(mut named: Vec<String>, glue: &str, total: usize) -> String {
    let more = total.saturating_sub(NAMED_ITEMS);
    named.truncate(NAMED_ITEMS);
    named.extend((more > 0).then(|| format!("{more} more")));
    named.join(glue)
}
