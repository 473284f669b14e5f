//! A statement with every name replaced by what it means, through CTEs, subqueries and views.
//!
//! It is built from the bindings that [`super::names`] finds while it enforces the policy. Nothing
//! here or in [`super::explain`] looks a name up again.
//!
//! Invariant: whatever a query or an expression is made from comes before it in its list. So one
//! pass from first to last can work anything out, with no recursion.

mod expressions;
mod navigation;
mod queries;
mod reads;
mod relations;

use std::ops::{Index, Range};

use sqlparser::ast::{BinaryOperator, DataType, DateTimeField, SetOperator};

pub use self::queries::resolve;
pub use self::reads::{Reads, Unresolved};
pub use self::relations::resolve_view;
pub use super::aggregates::Aggregate;
pub use super::names::{JoinKind, Side};
use super::tables::Tables;
use crate::sql::catalog::Table;

/// One statement, and the views under it.
pub struct ResolvedQuery<'a> {
    pub tables: &'a Tables,
    /// For a write, the query that chooses its rows or its values.
    pub root: QueryId,
    pub queries: Vec<Query<'a>>,
    pub relations: Vec<Relation<'a>>,
    /// Equal expressions are kept once, so their ids can be compared.
    pub expressions: Vec<Expression>,
    pub reads: Reads<'a>,
}

/// A place in [`ResolvedQuery::queries`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct QueryId(pub usize);

/// A place in [`ResolvedQuery::relations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RelationId(pub usize);

/// A place in [`ResolvedQuery::expressions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExprId(pub usize);

/// One SELECT, set operation or list of values.
#[derive(Default)]
pub struct Query<'a> {
    /// The view whose definition this query is part of.
    pub view: Option<&'a Table>,
    /// The items of the FROM clause, or the arms of the set operation.
    pub relations: Vec<RelationId>,
    pub set_operation: Option<SetOperation>,
    pub joins: Vec<Join>,
    /// Each condition of WHERE and PREWHERE.
    pub conditions: Vec<ExprId>,
    /// Present if the query folds rows into groups. With no keys, there is one group.
    pub grouping: Option<Grouping>,
    /// Each condition of HAVING and QUALIFY.
    pub late_conditions: Vec<ExprId>,
    pub outputs: Vec<Output>,
    /// Whether the engine may give other columns too, or these in another order.
    pub has_inexact_outputs: bool,
    pub distinct: Distinct,
    pub order: Vec<ExprId>,
    pub limit: Limit,
    /// Whether rows appear that no relation gives, as from VALUES, WITH FILL or a call that returns
    /// a set.
    pub makes_rows: bool,
    /// Whether the rows come back as one JSON or XML text.
    pub is_serialized: bool,
}

#[derive(Clone, Copy)]
pub struct SetOperation {
    pub operator: SetOperator,
    pub keeps_duplicates: bool,
}

/// One join between two runs of a query's relations.
pub struct Join {
    pub kind: JoinKind,
    pub left: Range<usize>,
    pub right: Range<usize>,
    pub conditions: Vec<ExprId>,
    /// Whether the join may take only one of several matches, as ASOF and ANY do.
    pub picks_a_match: bool,
}

#[derive(Default)]
pub struct Grouping {
    pub keys: Vec<ExprId>,
    /// Whether ROLLUP or its like adds rows that total others.
    pub has_subtotals: bool,
}

pub struct Output {
    pub name: String,
    /// Whether an author has chosen the name, here or in a query under this one.
    pub has_alias: bool,
    pub value: ExprId,
}

/// Which duplicates a SELECT leaves out.
#[derive(Default, PartialEq)]
pub enum Distinct {
    #[default]
    No,
    Rows,
    On(Vec<ExprId>),
}

/// How a query cuts its rows short.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Limit {
    /// No more rows than this are left.
    pub rows: Option<u64>,
    /// Whether the query drops rows in any other way than by stopping after `rows`.
    pub is_irregular: bool,
}

/// One item of a FROM clause.
pub struct Relation<'a> {
    /// The relation's alias, or else its own name.
    pub name: String,
    pub source: Source<'a>,
    pub is_lateral: bool,
    pub part: Option<TablePart>,
    /// Whether the relation is read with ClickHouse's FINAL.
    pub is_final: bool,
}

/// Where a relation's rows come from.
pub enum Source<'a> {
    /// For a wildcard, the first of its shards.
    Table(&'a Table),
    View {
        view: &'a Table,
        /// `None` if the definition cannot be read, or does not say which rows the view holds.
        definition: Option<QueryId>,
        /// Whether the view's columns are sure to match the definition's outputs, position by
        /// position.
        is_aligned: bool,
    },
    Query(QueryId),
    /// Rows that are made from these values.
    Computed {
        kind: Computation,
        inputs: Vec<ExprId>,
    },
    /// A relation that a view reads outside the catalog.
    Unlisted(String),
    /// A CTE, as its own definition sees it.
    Recursive,
}

/// What makes the rows of a computed relation.
#[derive(Clone, Copy, PartialEq)]
pub enum Computation {
    /// Numbers or dates, each of them once.
    Series,
    /// The items of an array or a document.
    Unnest,
    Pivot,
    /// A function that the admin has listed, or a join under an alias of its own.
    Other,
}

/// A clause by which only some of a table's rows are read.
#[derive(Clone, Copy)]
pub enum TablePart {
    Sample,
    Partitions,
    WithoutChildren,
    EarlierVersion,
}

pub struct Expression {
    pub operation: Operation,
    pub operands: Vec<ExprId>,
    /// Whether the expression is, or holds, an aggregate of its own SELECT. `has_window` says the
    /// same of window functions.
    pub has_aggregate: bool,
    pub has_window: bool,
}

/// What an expression does with its operands.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Operation {
    /// A column, by its position in its relation.
    Column(RelationId, usize),
    UndeclaredColumn(RelationId, String),
    Row(RelationId),
    /// A name that may mean any of the operands or, with none, anything at all.
    Candidates,
    /// A bare word that is no value, such as `DAY`.
    Word(String),
    Number(String),
    Text(String),
    Boolean(bool),
    Null,
    Binary(BinaryOperator),
    IsNotDistinct,
    Not,
    Negate,
    IsNull,
    Between,
    InList,
    Like {
        ignores_case: bool,
    },
    Cast(DataType),
    Collate(String),
    Extract(DateTimeField),
    /// The operands are conditions and results by turns, and then the ELSE value.
    Case,
    Call(Call),
    /// The operands of these three end with the outer columns that the query uses.
    Subquery(QueryId),
    Exists(QueryId),
    InQuery(QueryId),
    /// A column of a set operation, with an operand for each arm.
    Combined,
    Other(Spelling),
}

/// Tells apart two expressions that are not analysed further.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Spelling {
    Short(String),
    /// A number that no other expression has.
    Unique(usize),
}

/// A call, whose operands are its arguments, and then the expressions of its other clauses.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub kind: CallKind,
    pub arguments: usize,
    pub is_distinct: bool,
    /// The condition of FILTER, or of a function such as `countIf`.
    pub filter: Option<ExprId>,
    /// Present if the call has a window, or another clause that is not analysed.
    pub clauses: Option<Spelling>,
}

/// Which rows a call's value depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum CallKind {
    Scalar,
    /// `select` is a number that tells one SELECT's `count(*)` from another's.
    Aggregate {
        function: Aggregate,
        select: usize,
    },
    /// `partition` is absent for a window that has a name.
    Window {
        partition: Option<Vec<ExprId>>,
    },
    ReturnsSet,
    Random,
    /// A function that is not built in, and so may be of any of the other kinds.
    Unknown,
}

impl Output {
    fn unnamed(value: ExprId) -> Self {
        Self {
            name: String::new(),
            has_alias: false,
            value,
        }
    }
}

impl Query<'_> {
    pub fn values(&self) -> impl Iterator<Item = ExprId> {
        self.outputs.iter().map(|output| output.value)
    }

    pub fn group_keys(&self) -> impl Iterator<Item = ExprId> {
        self.grouping
            .iter()
            .flat_map(|grouping| &grouping.keys)
            .copied()
    }

    /// The conditions of the joins, WHERE, PREWHERE, HAVING and QUALIFY.
    pub fn all_conditions(&self) -> impl Iterator<Item = ExprId> {
        let of_joins = self.joins.iter().flat_map(|join| &join.conditions);
        of_joins
            .chain(&self.conditions)
            .chain(&self.late_conditions)
            .copied()
    }
}

impl<'a> Relation<'a> {
    /// The table or the view that the relation names.
    pub fn table(&self) -> Option<&'a Table> {
        match self.source {
            Source::Table(table) | Source::View { view: table, .. } => Some(table),
            Source::Query(_)
            | Source::Computed { .. }
            | Source::Unlisted(_)
            | Source::Recursive => None,
        }
    }

    /// The subquery, CTE or view definition that gives the relation's rows.
    pub fn query(&self) -> Option<QueryId> {
        match self.source {
            Source::Query(query) => Some(query),
            Source::View { definition, .. } => definition,
            Source::Table(_)
            | Source::Computed { .. }
            | Source::Unlisted(_)
            | Source::Recursive => None,
        }
    }
}

impl Expression {
    /// For a column or a whole row, the relation that it belongs to.
    pub fn relation(&self) -> Option<RelationId> {
        match self.operation {
            Operation::Column(relation, _)
            | Operation::UndeclaredColumn(relation, _)
            | Operation::Row(relation) => Some(relation),
            _ => None,
        }
    }

    /// The query of a scalar subquery, an EXISTS or an IN.
    pub fn subquery(&self) -> Option<QueryId> {
        match self.operation {
            Operation::Subquery(query) | Operation::Exists(query) | Operation::InQuery(query) => {
                Some(query)
            }
            _ => None,
        }
    }

    pub fn call(&self) -> Option<&Call> {
        match &self.operation {
            Operation::Call(call) => Some(call),
            _ => None,
        }
    }

    /// An aggregate with a window does not count.
    pub fn aggregate(&self) -> Option<Aggregate> {
        match self.call()?.kind {
            CallKind::Aggregate { function, .. } => Some(function),
            _ => None,
        }
    }

    /// The value of a number literal.
    pub fn number(&self) -> Option<f64> {
        match &self.operation {
            Operation::Number(digits) => digits.parse().ok(),
            _ => None,
        }
    }
}

impl<'a> Index<QueryId> for ResolvedQuery<'a> {
    type Output = Query<'a>;

    fn index(&self, id: QueryId) -> &Query<'a> {
        &self.queries[id.0]
    }
}

impl<'a> Index<RelationId> for ResolvedQuery<'a> {
    type Output = Relation<'a>;

    fn index(&self, id: RelationId) -> &Relation<'a> {
        &self.relations[id.0]
    }
}

impl Index<ExprId> for ResolvedQuery<'_> {
    type Output = Expression;

    fn index(&self, id: ExprId) -> &Expression {
        &self.expressions[id.0]
    }
}
