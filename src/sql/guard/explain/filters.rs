//! Finds every way in which a query leaves rows out, and puts each into words.

use std::collections::{BTreeSet, HashMap};

use sqlparser::ast::{BinaryOperator, SetOperator};

use super::words::Words;
use super::{Analysis, RowKind, times};
use crate::sql::catalog::RowSecurity;
use crate::sql::guard::resolved::{
    Aggregate, CallKind, Computation, Distinct, ExprId, JoinKind, Operation, QueryId, RelationId,
    Side, Source, TablePart,
};
use crate::sql::moment::{Moment, TimeUnit};

/// All that leaves rows out of one query, or of one view.
#[derive(Default)]
pub struct Filters {
    pub plain: Vec<String>,
    /// The conditions on a date.
    pub periods: Vec<String>,
    /// Whether the query has a condition that stored values can fail.
    pub has_conditions: bool,
    /// Whether the query joins relations, which leaves out the rows that have no match.
    pub has_joins: bool,
}

/// The state of the search for filters in one query and those under it.
struct Search<'s, 'r> {
    analysis: &'s Analysis<'r>,
    words: &'s Words<'r>,
    /// For each view definition seen so far, whether it has filters and whether it has joins.
    views: &'s mut HashMap<QueryId, (bool, bool)>,
    filters: Filters,
    /// The text added after each filter of the current query, to say where the filter stands.
    place: &'static str,
    /// The sets of relations that equalities have tied together so far.
    joined: Vec<BTreeSet<RelationId>>,
}

impl Analysis<'_> {
    pub(super) fn filters(&self) -> Filters {
        find(
            self,
            self.query.root,
            &Words::with_tables(self.query),
            &mut HashMap::new(),
        )
    }
}

fn find<'r>(
    analysis: &Analysis<'r>,
    top: QueryId,
    words: &Words<'r>,
    views: &mut HashMap<QueryId, (bool, bool)>,
) -> Filters {
    let mut search = Search {
        analysis,
        words,
        views,
        filters: Filters::default(),
        place: "",
        joined: Vec::new(),
    };
    for query in analysis.query.queries_under(top) {
        search.conditions(query);
        search.relations(query);
        search.calls(query);
        search.ending(query);
        search.place = " (in a part of the query)";
    }
    search.filters
}

impl Search<'_, '_> {
    fn add(&mut self, text: &str) {
        self.filters.plain.push(format!("{text}{}", self.place));
    }

    fn conditions(&mut self, id: QueryId) {
        let resolved = self.analysis.query;
        let query = &resolved[id];
        for join in &query.joins {
            let looked_at = |kept: Side| {
                let side = if kept == Side::Left {
                    &join.right
                } else {
                    &join.left
                };
                let names = query.relations[side.clone()]
                    .iter()
                    .map(|&own| self.words.relation(own));
                Vec::from_iter(names).join(", ")
            };
            match join.kind {
                JoinKind::Semi(kept) => {
                    self.add(&format!("only rows with a match in {}", looked_at(kept)))
                }
                JoinKind::Anti(kept) => {
                    self.add(&format!("only rows with no match in {}", looked_at(kept)))
                }
                _ if join.picks_a_match => self.add("a join may take only one of several matches"),
                JoinKind::Inner | JoinKind::Left | JoinKind::Right | JoinKind::Full => {}
            }
            for &condition in &join.conditions {
                if !self.only_joins(condition) {
                    self.row_condition(condition, " (in a join)");
                }
            }
        }
        for &condition in &query.conditions {
            if !self.only_joins(condition) {
                self.row_condition(condition, self.place);
            }
        }
        for &condition in &query.late_conditions {
            self.row_condition(condition, self.place);
        }
    }

    fn row_condition(&mut self, id: ExprId, place: &str) {
        let query = self.analysis.query;
        let mut tested = query.walk([id], |id| {
            [query.inputs(id), query[id].operands.clone()].concat()
        });
        let can_fail = |id: ExprId| {
            query.stored_column(id).is_some() || query[id].has_aggregate || query[id].has_window
        };
        self.filters.has_conditions = self.filters.has_conditions || tested.any(can_fail);
        self.condition(id, place);
    }

    /// Whether the condition is the first equality that ties two relations together. A second
    /// equality between them counts as a filter.
    fn only_joins(&mut self, condition: ExprId) -> bool {
        let Some([one, other]) = self.analysis.query.equated_relations(condition) else {
            return false;
        };
        let mut tied = BTreeSet::from([one, other]);
        if one == other || self.joined.iter().any(|known| known.is_superset(&tied)) {
            return false;
        }
        for known in self
            .joined
            .extract_if(.., |known| known.contains(&one) || known.contains(&other))
        {
            tied.extend(known);
        }
        self.joined.push(tied);
        self.filters.has_joins = true;
        true
    }

    fn condition(&mut self, id: ExprId, place: &str) {
        let query = self.analysis.query;
        let is_always_true = match (&query[id].operation, &query[id].operands[..]) {
            (Operation::Binary(BinaryOperator::Eq), &[left, right]) => {
                left == right && query[left].number().is_some()
            }
            (operation, _) => *operation == Operation::Boolean(true),
        };
        if is_always_true {
            return;
        }
        let is_of_dates = self.is_of_dates(id);
        let list = if is_of_dates {
            &mut self.filters.periods
        } else {
            &mut self.filters.plain
        };
        list.push(self.words.condition(id, is_of_dates) + place);
    }

    /// Whether the condition compares a date, or a part of a date.
    fn is_of_dates(&self, id: ExprId) -> bool {
        use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};
        let query = self.analysis.query;
        let is_a_date = |&side: &ExprId| match &query[side].operation {
            Operation::Text(text) => {
                Moment::read(text).is_some_and(|own| own.unit <= TimeUnit::Day)
            }
            Operation::Extract(_) => query[side]
                .operands
                .iter()
                .any(|&own| self.analysis.times.unit(own).is_some()),
            _ => self.analysis.times.unit(side).is_some() || times::is_month_number(query, side),
        };
        matches!(
            query[id].operation,
            Operation::Binary(Eq | Gt | GtEq | Lt | LtEq) | Operation::Between
        ) && query[id].operands.iter().any(is_a_date)
    }

    fn relations(&mut self, id: QueryId) {
        let resolved = self.analysis.query;
        let query = &resolved[id];
        let is_one_total = |relation: RelationId| {
            let source = resolved[relation].query().map(|own| &resolved[own]);
            source
                .and_then(|own| own.grouping.as_ref())
                .is_some_and(|own| own.keys.is_empty())
        };
        let others = query.relations.iter().filter(|&&own| !is_one_total(own));
        self.filters.has_joins |= query.set_operation.is_none() && others.count() > 1;
        for &relation in &query.relations {
            let name = self.words.relation(relation);
            match resolved[relation].part {
                Some(TablePart::Sample) => self.add(&format!("only a sample of {name}")),
                Some(TablePart::Partitions) => self.add(&format!("only some partitions of {name}")),
                Some(TablePart::WithoutChildren) => {
                    self.add(&format!("no table that inherits from {name}"))
                }
                Some(TablePart::EarlierVersion) => {
                    self.add(&format!("{name} as it was at another time"))
                }
                None => {}
            }
            if resolved[relation]
                .table()
                .is_some_and(|table| table.row_security != RowSecurity::Off)
            {
                self.filters.plain.push(format!("row security on {name}"));
            }
            match &resolved[relation].source {
                Source::View { definition, .. } => {
                    let (has_filters, has_joins) =
                        definition.map_or((true, false), |own| self.view(own));
                    self.filters.has_joins |= has_joins;
                    if has_filters {
                        self.filters
                            .plain
                            .push(format!("whatever the view {name} leaves out"));
                    }
                }
                Source::Unlisted(_)
                | Source::Computed {
                    kind: Computation::Other,
                    ..
                } => {
                    self.add(&format!("whatever {name} leaves out"));
                }
                Source::Computed {
                    kind: Computation::Pivot,
                    ..
                } => self.add("only the values that its PIVOT lists"),
                Source::Table(_)
                | Source::Query(_)
                | Source::Recursive
                | Source::Computed { .. } => {}
            }
        }
    }

    fn view(&mut self, definition: QueryId) -> (bool, bool) {
        if let Some(&known) = self.views.get(&definition) {
            return known;
        }
        let found = find(self.analysis, definition, self.words, self.views);
        let has_filters = !found.plain.is_empty() || !found.periods.is_empty();
        self.views
            .insert(definition, (has_filters, found.has_joins));
        (has_filters, found.has_joins)
    }

    fn calls(&mut self, id: QueryId) {
        let query = self.analysis.query;
        for part in query.expressions_of(id) {
            let Some(call) = query[part].call() else {
                continue;
            };
            let function = Aggregate::named(&call.name, call.arguments);
            let argument = query.arguments(part).first().zip(function);
            let of_case = argument
                .and_then(|(&argument, function)| query.conditional_value(argument, function));
            let conditions = call
                .filter
                .into_iter()
                .chain(of_case.map(|(condition, _)| condition));
            for condition in query.chain(conditions, &BinaryOperator::And) {
                self.condition(condition, " (for one figure)");
            }
            if call.kind == CallKind::ReturnsSet {
                self.add(&format!("only rows for which {} gives a value", call.name));
            }
        }
    }

    fn one_row_for_each(&mut self, keys: &[ExprId]) {
        let keys = Vec::from_iter(keys.iter().map(|&key| self.words.value_or_sources(key)));
        if keys.is_empty() {
            self.add("one row for all");
        } else {
            self.add(&format!("one row for each {}", keys.join(", ")));
        }
    }

    /// Adds the filters that apply once a query has its rows: set operations, DISTINCT, grouping
    /// and limits.
    fn ending(&mut self, id: QueryId) {
        let resolved = self.analysis.query;
        let query = &resolved[id];
        let is_root = id == resolved.root;
        let mut leaves_out_duplicates = query.distinct == Distinct::Rows;
        if let Some(operation) = query.set_operation {
            match operation.operator {
                SetOperator::Union => leaves_out_duplicates = !operation.keeps_duplicates,
                SetOperator::Except | SetOperator::Minus => {
                    self.add("only rows that another query does not give")
                }
                SetOperator::Intersect => self.add("only rows that another query gives too"),
            }
        }
        let is_said = is_root && self.analysis.rows[id.0].kind == RowKind::DistinctValues;
        if leaves_out_duplicates && !is_said {
            self.add("no duplicates");
        }
        let shows_a_figure = resolved.shows_an_aggregate(id);
        if let Some(grouping) = query
            .grouping
            .as_ref()
            .filter(|_| !shows_a_figure && !is_said)
        {
            self.one_row_for_each(&grouping.keys);
        }
        if let Distinct::On(keys) = &query.distinct {
            self.one_row_for_each(keys);
        }
        match query.limit.rows {
            _ if query.limit.is_irregular => {
                self.add("only some rows, by their place in the order")
            }
            Some(1) if !is_root => self.add("only the first row"),
            Some(rows) if !is_root => self.add(&format!("only the first {rows} rows")),
            _ => {}
        }
    }
}
