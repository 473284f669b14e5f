//! Works out what identifies the rows of each query, and finds the aggregates that a join
//! multiplies.
//!
//! A relation's grain is what identifies its rows. Keys, equalities and groupings each say that
//! some values fix (determine) others. An aggregate is right if the rows that it adds up, with its
//! groups, fix a row of everything else in the join. Subqueries, CTEs and views are followed down
//! to tables.

mod attributes;
mod from;
mod model;
mod verdict;

use std::collections::{HashMap, HashSet};

use sqlparser::ast::{BinaryOperator, SetOperator};

use self::model::{Attribute, AttributeFacts, GrainModel, RowSource};
use self::verdict::{AggregateKind, AggregateUse};
use super::words::Words;
use super::{Described, Warning};
use crate::sql::guard::resolved::{
    Aggregate, CallKind, Distinct, ExprId, Operation, QueryId, RelationId, ResolvedQuery,
    SetOperation,
};

/// Bounds on the work for one statement. A CTE is followed anew wherever it is used.
const MAX_QUERIES: usize = 200;
const MAX_ATTRIBUTES: usize = 100_000;
const MAX_RULES: usize = 1500;
const MAX_AGGREGATES: usize = 60;
const MAX_JOINED_ROWS: usize = 40;

/// What the keys prove. Anything absent from these sets is unproved, and may still be true.
#[derive(Default)]
pub struct Proofs {
    /// The sums and counts that take no row twice, over all their groups.
    pub counted_once: HashSet<ExprId>,
    /// The relations whose rows each come out of their FROM clause at most once.
    pub unrepeated: HashSet<RelationId>,
    pub one_row: HashSet<QueryId>,
    /// The queries whose groups each hold just one row.
    pub groups_are_rows: HashSet<QueryId>,
    /// The queries whose groups, or distinct rows, each belong to one row of a table.
    pub groups_name_records: HashSet<QueryId>,
    pub warnings: Vec<Warning>,
}

/// The rows that a table or a query gives.
#[derive(Clone, Default)]
struct Grain {
    columns: Vec<Attribute>,
    undeclared_columns: HashMap<String, Attribute>,
    /// The source rows that each of these rows is made of, and that together identify it.
    rows: Vec<Attribute>,
}

struct Prover<'r> {
    query: &'r ResolvedQuery<'r>,
    described: &'r Described<'r>,
    words: Words<'r>,
    model: GrainModel,
    proofs: Proofs,
    /// The relations in scope. A column of any other relation counts as a constant.
    grains: HashMap<RelationId, Grain>,
    /// The attributes given so far to the expressions of the current SELECT.
    attributes: HashMap<ExprId, Attribute>,
    queries: usize,
    aggregates: usize,
}

pub(super) fn prove(described: &Described<'_>) -> Proofs {
    let mut prover = Prover {
        query: described.query,
        described,
        words: Words::with_aliases(described.query),
        model: GrainModel::default(),
        proofs: Proofs::default(),
        grains: HashMap::new(),
        attributes: HashMap::new(),
        queries: 0,
        aggregates: 0,
    };
    prover.grain_of(described.query.root, "the query");
    prover.proofs
}

impl Prover<'_> {
    fn grain_of(&mut self, id: QueryId, label: &str) -> Grain {
        self.queries += 1;
        let (attributes, _) = self.model.size();
        if self.queries > MAX_QUERIES || attributes > MAX_ATTRIBUTES {
            return self.unknown(label);
        }
        let outer_attributes = std::mem::take(&mut self.attributes);
        let mut grain = match self.query[id].set_operation {
            Some(operation) => self.set_operation(id, operation, label),
            None => self.select(id, label),
        };
        self.attributes = outer_attributes;
        if self.query[id].limit.rows == Some(1) {
            grain = self.one_row(grain, label);
        }
        if self.is_small() && self.model.fixed_by([]).has_all(&grain.rows) {
            self.proofs.one_row.insert(id);
        }
        grain
    }

    /// Whether the row has a known source, whose amounts have not been counted twice already.
    fn is_sound(&self, row: Attribute) -> bool {
        let source = self.model.source(row);
        source.is_some_and(|source| source.repeats.is_none())
    }

    fn is_small(&self) -> bool {
        self.model.size().1 <= MAX_RULES
    }

    /// The grain of a UNION, INTERSECT or EXCEPT. Each arm is judged separately.
    fn set_operation(&mut self, id: QueryId, operation: SetOperation, label: &str) -> Grain {
        let resolved = self.query;
        let query = &resolved[id];
        let arms = query
            .relations
            .iter()
            .filter_map(|&arm| resolved[arm].query());
        let arms = Vec::from_iter(arms.map(|arm| self.grain_of(arm, label)));
        self.proofs.unrepeated.extend(&query.relations);
        let mut grain = self.unknown(label);
        let row = grain.rows[0];
        for place in 0..query.outputs.len() {
            let column = self.model.add_column(row);
            if let Some(repeats) = arms.iter().find_map(|arm| self.repetition_in(arm, place)) {
                let mark = self.model.add(AttributeFacts {
                    source: Some(RowSource {
                        repeats: Some(repeats),
                        ..RowSource::default()
                    }),
                    ..AttributeFacts::default()
                });
                self.model.facts_mut(column).amounts_of.push(mark);
            }
            grain.columns.push(column);
        }
        if !operation.keeps_duplicates && !query.has_inexact_outputs {
            self.model.add_key(grain.columns.clone(), row);
        }
        let may_repeat = |arm: &Grain| arm.rows.len() > 1;
        if let (SetOperator::Union, true) = (operation.operator, arms.iter().any(may_repeat)) {
            self.doubt_sums_over(&arms, &grain);
        }
        grain
    }

    /// Marks each column of a union or a view that a join may have repeated in a query under it.
    fn doubt_sums_over(&mut self, arms: &[Grain], whole: &Grain) {
        for (place, &column) in whole.columns.iter().enumerate() {
            let is_once = |arm: &Grain| {
                let amounts = arm
                    .columns
                    .get(place)
                    .map(|&own| &self.model.facts(own).amounts_of);
                let fixed = |amounts: &Vec<_>| self.model.fixed_by(amounts.iter().copied());
                let is_fixed =
                    amounts.is_some_and(|own| own.is_empty() || fixed(own).has_all(&arm.rows));
                let mut sources = amounts.unwrap_or(&arm.rows).iter();
                (arm.rows.len() < 2 || is_fixed) && sources.all(|&row| self.is_sound(row))
            };
            if place >= MAX_AGGREGATES || !self.is_small() || !arms.iter().all(is_once) {
                let mark = self.model.add(AttributeFacts::default());
                self.model.add_rule(whole.rows.clone(), mark);
                self.model.facts_mut(column).amounts_of.push(mark);
            }
        }
    }

    /// If a sum of an arm's column would surely count rows twice: the table that is repeated, and
    /// the table that repeats it.
    fn repetition_in(&self, arm: &Grain, place: usize) -> Option<[String; 2]> {
        let amounts_of = self
            .model
            .facts(*arm.columns.get(place)?)
            .amounts_of
            .clone();
        let (_, rules) = self.model.size();
        if arm.rows.len() < 2
            || amounts_of.is_empty()
            || place >= MAX_AGGREGATES
            || rules > MAX_RULES / 5
        {
            return None;
        }
        let sum = AggregateUse {
            call: String::new(),
            kind: AggregateKind::Sum,
            amounts_of,
            groups: &[],
            rows: &arm.rows,
        };
        match sum.judge(&self.model)? {
            Warning::MultipliedSum { one, many, .. } => Some([one, many]),
            _ => None,
        }
    }

    fn select(&mut self, id: QueryId, label: &str) -> Grain {
        let resolved = self.query;
        let query = &resolved[id];
        let mut rows = self.from(id);
        for &condition in &query.conditions {
            self.assume(condition, None);
        }
        let groups = Vec::from_iter(query.group_keys().map(|key| self.attribute(key)));
        self.find_unconditioned_join(id, &groups);

        let expressions = resolved.expressions_of(id);
        // ClickHouse's `arrayJoin` repeats the rows before they are added up, wherever it stands.
        let arguments = expressions
            .iter()
            .copied()
            .filter(|&part| resolved[part].aggregate().is_some());
        if resolved.returns_set(arguments.chain(query.all_conditions())) {
            let elements = self.elements("a list", &rows);
            rows.extend(elements.rows);
        }
        for subquery in expressions
            .iter()
            .filter_map(|&part| resolved[part].subquery())
        {
            let outer_grains = std::mem::take(&mut self.grains);
            self.grain_of(subquery, "a subquery");
            self.grains = outer_grains;
        }
        let earlier_warnings = self.proofs.warnings.len();
        for &part in &expressions {
            let is_judged = match resolved[part].call().map(|call| &call.kind) {
                Some(CallKind::Aggregate { .. }) => true,
                Some(CallKind::Window { .. }) => query.grouping.is_none(),
                _ => false,
            };
            if is_judged && !self.only_tells_if_there_are_rows(part, id, &expressions) {
                self.judge(part, &groups, &rows);
            }
        }
        let repeats = self.proofs.warnings[earlier_warnings..]
            .iter()
            .find_map(overlap_in);

        let mut group_row = None;
        if let Some(grouping) = &query.grouping {
            self.note_groups(id, &groups, &rows);
            let row = match grouping.has_subtotals {
                true => self.model.add_row(label.to_owned()),
                false => self.keyed_row(groups, label),
            };
            if let Some(source) = &mut self.model.facts_mut(row).source {
                source.repeats = repeats;
            }
            group_row = Some((row, std::mem::replace(&mut rows, vec![row])));
        }
        let mut grain = self.outputs(id, rows, group_row);
        for &condition in &query.late_conditions {
            self.assume_ranked(condition, &grain.rows);
        }
        if query.makes_rows {
            let made = self.model.add_row(label.to_owned());
            grain.rows.push(made);
        } else if query.grouping.is_none() {
            self.note_unrepeated(id, &grain.rows);
        }
        self.make_distinct(id, &mut grain, label);
        grain
    }

    fn make_distinct(&mut self, id: QueryId, grain: &mut Grain, label: &str) {
        let query = &self.query[id];
        match &query.distinct {
            Distinct::No => {}
            Distinct::Rows if query.has_inexact_outputs => {}
            Distinct::Rows => {
                if query.grouping.is_none() {
                    self.note_groups(id, &grain.columns, &grain.rows);
                }
                let row = self.keyed_row(grain.columns.clone(), label);
                grain.rows = vec![row];
            }
            Distinct::On(keys) => {
                let key = Vec::from_iter(keys.iter().map(|&key| self.attribute(key)));
                for &row in &grain.rows {
                    self.model.add_key(key.clone(), row);
                }
            }
        }
    }

    fn note_groups(&mut self, id: QueryId, groups: &[Attribute], rows: &[Attribute]) {
        if groups.is_empty() || !self.is_small() {
            return;
        }
        let fixed = self.model.fixed_by(groups.iter().copied());
        let constant = self.model.fixed_by([]);
        let is_named = |&row: &Attribute| {
            let source = self.model.source(row);
            source.is_some_and(|source| source.is_table) && fixed.has(row) && !constant.has(row)
        };
        if fixed.has_all(rows) {
            self.proofs.groups_are_rows.insert(id);
        }
        if rows.iter().any(is_named) {
            self.proofs.groups_name_records.insert(id);
        }
    }

    fn note_unrepeated(&mut self, id: QueryId, rows: &[Attribute]) {
        let relations = &self.query[id].relations;
        for relation in relations {
            let own_rows = self.grains[relation].rows.iter().copied();
            let may_check = self.is_small() && rows.len() <= MAX_JOINED_ROWS;
            if relations.len() == 1 || (may_check && self.model.fixed_by(own_rows).has_all(rows)) {
                self.proofs.unrepeated.insert(*relation);
            }
        }
    }

    /// `grouped` is present if the rows have been grouped: a group's row, and the rows under it.
    fn outputs(
        &mut self,
        id: QueryId,
        rows: Vec<Attribute>,
        grouped: Option<(Attribute, Vec<Attribute>)>,
    ) -> Grain {
        let resolved = self.query;
        let has_subtotals = resolved[id]
            .grouping
            .as_ref()
            .is_some_and(|own| own.has_subtotals);
        let mut grain = Grain {
            rows,
            ..Grain::default()
        };
        for output in &resolved[id].outputs {
            let value = output.value;
            let column = match &grouped {
                _ if resolved[value].has_window => self.window(value, &grain.rows),
                Some((row, _)) if has_subtotals => self.model.add_column(*row),
                Some((row, rows_under)) if resolved[value].has_aggregate => {
                    let column = self.total_of(*row);
                    if rows_under.len() == 1 && self.picks_a_key(value) {
                        self.model.add_key(vec![column], *row);
                    }
                    column
                }
                _ => self.attribute(value),
            };
            if let Some((row, _)) = &grouped {
                self.model.add_rule(vec![*row], column);
            }
            grain.columns.push(column);
        }
        grain
    }

    /// Whether the value is the highest or lowest of a unique column. In groups of one table's
    /// rows, no two groups can share such a value.
    fn picks_a_key(&mut self, value: ExprId) -> bool {
        let is_extreme = matches!(
            self.query[value].aggregate(),
            Some(Aggregate::Highest | Aggregate::Lowest)
        );
        let argument = self.query.arguments(value).first().filter(|_| is_extreme);
        let column = argument.and_then(|&argument| self.column(argument));
        column.is_some_and(|column| self.model.facts(column).is_unique)
    }

    /// Adds the column of an aggregate. A grand total is meant to be repeated beside each row that
    /// it is joined to, so it carries no row's amount.
    fn total_of(&mut self, group_row: Attribute) -> Attribute {
        let column = self.model.add_column(group_row);
        let source = self.model.source(group_row);
        if source.is_some_and(|source| source.key_parts.is_empty()) {
            self.model.facts_mut(column).amounts_of.clear();
        }
        column
    }

    /// A row's number within its partition is a key, which `WHERE number = 1` then uses.
    fn window(&mut self, value: ExprId, rows: &[Attribute]) -> Attribute {
        if let Some(&known) = self.attributes.get(&value) {
            return known;
        }
        let column = self.model.add(AttributeFacts::default());
        self.attributes.insert(value, column);
        self.model.add_rule(rows.to_vec(), column);
        if let Some(call) = self.query[value]
            .call()
            .filter(|call| call.name == "row_number")
            && let CallKind::Window {
                partition: Some(partition),
            } = &call.kind
        {
            let mut key = Vec::from_iter(partition.iter().map(|&part| self.attribute(part)));
            key.push(column);
            self.model.facts_mut(column).is_row_number = true;
            for &row in rows {
                self.model.add_rule(key.clone(), row);
            }
        }
        column
    }

    /// Notes that `QUALIFY row_number() OVER (…) = 1` leaves one row of each partition. The
    /// condition may name the row number by its alias.
    fn assume_ranked(&mut self, condition: ExprId, rows: &[Attribute]) {
        let condition = &self.query[condition];
        if let (Operation::Binary(BinaryOperator::Eq), &[number, value]) =
            (&condition.operation, &condition.operands[..])
            && self.query[number].has_window
            && self.query[value].number().is_some()
        {
            let number = self.window(number, rows);
            self.model.add_rule(Vec::new(), number);
        }
    }

    /// New rows, one for each value of the key.
    fn keyed_row(&mut self, key: Vec<Attribute>, label: &str) -> Attribute {
        let row = self.model.add_row(label.to_owned());
        for &part in &key {
            self.model.add_rule(vec![row], part);
        }
        self.model.add_key(key, row);
        row
    }

    /// The grain of a query that ends with `LIMIT 1`.
    fn one_row(&mut self, mut grain: Grain, label: &str) -> Grain {
        let row = self.keyed_row(Vec::new(), label);
        for column in &mut grain.columns {
            *column = self.total_of(row);
        }
        grain.rows = vec![row];
        grain
    }

    /// Whether the expression is a count that its query only compares with zero. Repeated rows
    /// cannot change that outcome.
    fn only_tells_if_there_are_rows(&self, id: ExprId, owner: QueryId, parts: &[ExprId]) -> bool {
        use BinaryOperator::{Eq, Gt, NotEq};
        let resolved = self.query;
        let owner = &resolved[owner];
        let is_shown = owner.outputs.iter().any(|own| own.value == id) || owner.order.contains(&id);
        let mut users = parts
            .iter()
            .map(|&part| &resolved[part])
            .filter(|part| part.operands.contains(&id));
        resolved[id].aggregate() == Some(Aggregate::Count)
            && !is_shown
            && users.all(|user| {
                matches!(user.operation, Operation::Binary(Eq | NotEq | Gt))
                    && resolved[user.operands[1]].number() == Some(0.0)
            })
    }

    fn judge(&mut self, id: ExprId, groups: &[Attribute], rows: &[Attribute]) {
        let Some(call) = self.query[id].call().filter(|call| !call.is_distinct) else {
            return;
        };
        let kind = match Aggregate::named(&call.name, call.arguments) {
            Some(Aggregate::Sum) => AggregateKind::Sum,
            Some(Aggregate::Average) => AggregateKind::Average,
            Some(Aggregate::Count) => AggregateKind::Count,
            _ => return,
        };
        let amounts_of = self.amounts_in(self.query.arguments(id));
        let are_sound = amounts_of.iter().all(|&row| self.is_sound(row));
        if rows.len() < 2 && are_sound && amounts_of.iter().all(|row| rows.contains(row)) {
            self.proofs.counted_once.insert(id);
            return;
        }
        let call = self.words.call(id);
        self.aggregates += 1;
        if self.aggregates > MAX_AGGREGATES || !self.is_small() || rows.len() > MAX_JOINED_ROWS {
            let table = "so large a query".to_owned();
            return self
                .proofs
                .warnings
                .push(Warning::UncheckedJoin { call, table });
        }
        let aggregate = AggregateUse {
            call,
            kind,
            amounts_of,
            groups,
            rows,
        };
        if are_sound && aggregate.takes_each_row_once(&self.model) {
            self.proofs.counted_once.insert(id);
        }
        self.proofs.warnings.extend(aggregate.judge(&self.model));
    }
}

fn overlap_in(warning: &Warning) -> Option<[String; 2]> {
    match warning {
        Warning::OverlappingGroups { one, many, .. } => Some([one.clone(), many.clone()]),
        _ => None,
    }
}
