//! The grain of each item in a FROM clause, and what its joins say.

use std::collections::BTreeSet;

use super::model::{Attribute, AttributeFacts, OuterJoin};
use super::{Grain, Prover};
use crate::sql::catalog::{Table, TableKind, in_words};
use crate::sql::guard::Warning;
use crate::sql::guard::resolved::{Computation, Join, JoinKind, QueryId, RelationId, Side, Source};

impl Prover<'_> {
    /// Brings a query's relations into scope, and returns the rows that are joined.
    pub(super) fn from(&mut self, id: QueryId) -> Vec<Attribute> {
        let query = &self.query[id];
        for (at, &relation) in query.relations.iter().enumerate() {
            let earlier = self.rows_of(&query.relations[..at]);
            let grain = self.relation(relation, &earlier);
            self.grains.insert(relation, grain);
        }
        let mut only_looked_at = Vec::new();
        for join in &query.joins {
            let [left, right] =
                [&join.left, &join.right].map(|side| &query.relations[side.clone()]);
            match join.kind {
                JoinKind::Inner => self.assume_all(join, None),
                JoinKind::Left | JoinKind::Right => {
                    let outer = self.outer_join(if join.kind == JoinKind::Left {
                        right
                    } else {
                        left
                    });
                    self.assume_all(join, Some(&outer));
                }
                // Each side also keeps the rows for which the condition fails.
                JoinKind::Full => {
                    for &condition in &join.conditions {
                        if self.equates(condition, left, right) {
                            self.assume(condition, None);
                        }
                    }
                }
                JoinKind::Semi(Side::Left) | JoinKind::Anti(Side::Left) => {
                    only_looked_at.extend(right)
                }
                JoinKind::Semi(Side::Right) | JoinKind::Anti(Side::Right) => {
                    only_looked_at.extend(left)
                }
            }
        }
        let kept = query
            .relations
            .iter()
            .filter(|own| !only_looked_at.contains(own));
        self.rows_of(&Vec::from_iter(kept.copied()))
    }

    fn assume_all(&mut self, join: &Join, outer: Option<&OuterJoin>) {
        for &condition in &join.conditions {
            self.assume(condition, outer);
        }
    }

    fn rows_of(&self, relations: &[RelationId]) -> Vec<Attribute> {
        relations
            .iter()
            .flat_map(|own| &self.grains[own].rows)
            .copied()
            .collect()
    }

    fn outer_join(&mut self, optional: &[RelationId]) -> OuterJoin {
        let matched = self.model.add(AttributeFacts::default());
        for row in self.rows_of(optional) {
            let source = self.model.facts_mut(row).source.as_mut();
            if let Some(earlier) = source.and_then(|source| source.matched.replace(matched)) {
                self.model.add_rule(vec![matched], earlier);
            }
        }
        let columns = optional.iter().flat_map(|own| &self.grains[own].columns);
        OuterJoin {
            matched,
            optional_columns: columns.copied().collect(),
        }
    }

    /// `earlier` holds the rows of the relations before this one in the FROM clause.
    fn relation(&mut self, id: RelationId, earlier: &[Attribute]) -> Grain {
        let relation = &self.query[id];
        let label = |otherwise| {
            if relation.name.is_empty() {
                otherwise
            } else {
                relation.name.as_str()
            }
        };
        let grain = match &relation.source {
            Source::Table(_)
            | Source::View {
                definition: None, ..
            } => return self.table(id),
            Source::View {
                definition: Some(definition),
                is_aligned,
                ..
            } => return self.view(id, *definition, *is_aligned),
            Source::Query(query) => self.grain_of(*query, label("a subquery")),
            Source::Unlisted(_) | Source::Recursive => return self.unknown(&relation.name),
            Source::Computed { kind, .. } => {
                let label = label("a table function");
                return match kind {
                    Computation::Series => self.series(id, label, earlier),
                    Computation::Unnest => self.elements(label, earlier),
                    Computation::Pivot | Computation::Other => self.unknown(label),
                };
            }
        };
        if relation.is_lateral && !self.model.fixed_by([]).has_all(&grain.rows) {
            return self.made_for_each(grain, earlier);
        }
        grain
    }

    /// Each value of a series comes once, unless the series is made anew for each earlier row.
    fn series(&mut self, id: RelationId, label: &str, earlier: &[Attribute]) -> Grain {
        let mut grain = self.unknown(label);
        let row = grain.rows[0];
        let value = self.model.add_column(row);
        grain.columns.push(value);
        if self.query.uses_columns(id) {
            return self.made_for_each(grain, earlier);
        }
        self.model.add_key(vec![value], row);
        grain
    }

    /// The elements of a list that each of the `earlier` rows holds.
    pub(super) fn elements(&mut self, label: &str, earlier: &[Attribute]) -> Grain {
        let grain = self.unknown(label);
        if let Some(source) = &mut self.model.facts_mut(grain.rows[0]).source {
            source.expands = !earlier.is_empty();
        }
        self.made_for_each(grain, earlier)
    }

    /// Notes that the rows of `grain` are made anew for each earlier row, and so determine that
    /// row.
    fn made_for_each(&mut self, grain: Grain, earlier: &[Attribute]) -> Grain {
        for &row in earlier {
            self.model.add_rule(grain.rows.clone(), row);
        }
        grain
    }

    fn table(&mut self, id: RelationId) -> Grain {
        let Some((own, described)) = self.query[id].table().zip(self.described.table(id)) else {
            return self.unknown("a table");
        };
        let row = self
            .model
            .add_row(self.query.tables.catalog.label(&own.name));
        if let Some(source) = &mut self.model.facts_mut(row).source {
            source.is_table = true;
        }
        let mut grain = Grain {
            rows: vec![row],
            ..Grain::default()
        };
        let subject = in_words(&own.name.table);
        for column in &own.columns {
            let attribute = self.model.add_column(row);
            let mut keys = described.foreign_keys.iter().filter(|key| !key.is_guess);
            let name = column.name.to_lowercase();
            let facts = self.model.facts_mut(attribute);
            facts.refers = keys.any(|key| key.columns.contains(&column.name));
            facts.is_name =
                name == subject || ["name", "title"].iter().any(|end| name.ends_with(end));
            grain.columns.push(attribute);
        }
        if !self.has_children(own) {
            self.add_keys(own, described, &grain);
        }
        grain
    }

    /// A PostgreSQL table's keys do not hold over the tables that inherit from it.
    fn has_children(&self, table: &Table) -> bool {
        let relatives = table
            .shares_rows_with
            .iter()
            .filter(|name| **name != table.name);
        let mut relatives = relatives.filter_map(|name| self.query.tables.table(name));
        table.kind == TableKind::Table && relatives.any(|other| other.kind == TableKind::Table)
    }

    fn add_keys(&mut self, own: &Table, described: &Table, grain: &Grain) {
        let attribute = |name: &String| {
            let place = own
                .columns
                .iter()
                .position(|column| column.name == *name && !column.hidden)?;
            grain.columns.get(place).copied()
        };
        for key in &described.unique_keys {
            let Some(key) = key.iter().map(attribute).collect::<Option<Vec<_>>>() else {
                continue;
            };
            for &row in &grain.rows {
                self.model.add_key(key.clone(), row);
            }
        }
    }

    /// What goes wrong within a view is not the query's doing, and is not reported. A view over
    /// something hidden counts as a table, so that no warning can name what is under it.
    fn view(&mut self, id: RelationId, definition: QueryId, is_aligned: bool) -> Grain {
        let Some((own, described)) = self.query[id].table().zip(self.described.table(id)) else {
            return self.unknown("a view");
        };
        let warnings = self.proofs.warnings.len();
        let mut grain = self.grain_of(definition, &self.query.tables.catalog.label(&own.name));
        self.proofs.warnings.truncate(warnings);
        let is_aligned = is_aligned && grain.columns.len() == own.columns.len();
        let is_of_one_table = grain.rows.len() == 1;
        if is_aligned
            && self.reads_only_visible(definition)
            && (is_of_one_table || described.unique_keys.is_empty())
        {
            self.add_keys(own, described, &grain);
            return grain;
        }
        if !is_aligned {
            grain.columns.clear();
        }
        let as_table = self.table(id);
        self.doubt_sums_over(&[grain], &as_table);
        as_table
    }

    fn reads_only_visible(&self, definition: QueryId) -> bool {
        let resolved = self.query;
        let is_visible = |&relation: &RelationId| match &resolved[relation].source {
            Source::Unlisted(_) => false,
            _ => resolved[relation].table().is_none_or(|table| !table.hidden),
        };
        resolved.queries_under(definition).into_iter().all(|query| {
            let expressions = resolved.expressions_of(query).into_iter();
            let mut columns = expressions.filter_map(|part| resolved.stored_column(part));
            resolved[query].relations.iter().all(is_visible) && columns.all(|(_, own)| !own.hidden)
        })
    }

    /// Rows of which nothing is known.
    pub(super) fn unknown(&mut self, label: &str) -> Grain {
        Grain {
            rows: vec![self.model.add_row(label.to_owned())],
            ..Grain::default()
        }
    }

    /// Warns of two tables that no chain of conditions ties together. Subqueries are exempt, since
    /// joining to a total is everyday SQL. So is a table that constants and `groups` narrow to one
    /// row.
    pub(super) fn find_unconditioned_join(&mut self, id: QueryId, groups: &[Attribute]) {
        let resolved = self.query;
        let query = &resolved[id];
        if query.relations.len() < 2 {
            return;
        }
        let fixed = self.model.fixed_by(groups.iter().copied());
        let mut tables = query.relations.iter().filter_map(|&relation| {
            let is_many = !fixed.has_all(&self.grains[&relation].rows);
            Some((relation, resolved[relation].table().filter(|_| is_many)?))
        });
        let Some((first, left)) = tables.next() else {
            return;
        };
        let link = |condition| {
            let parts = resolved.parts([condition]).into_iter();
            BTreeSet::from_iter(parts.filter_map(|part| resolved[part].relation()))
        };
        let mut links = Vec::from_iter(query.all_conditions().map(link));
        let mut reached = BTreeSet::from([first]);
        while let Some(at) = links.iter().position(|link| !link.is_disjoint(&reached)) {
            reached.extend(links.swap_remove(at));
        }
        if let Some((_, right)) = tables.find(|(relation, _)| !reached.contains(relation)) {
            let [left, right] =
                [left, right].map(|table| resolved.tables.catalog.label(&table.name));
            self.proofs
                .warnings
                .push(Warning::UnconditionedJoin { left, right });
        }
    }
}
