//! The grain of each item in a FROM clause.

use sqlparser::ast::{
    Cte, Ident, JoinConstraint, JoinOperator, ObjectName, Query, TableAlias, TableFactor,
    TableWithJoins,
};

use super::model::{AttributeFacts, OuterJoin};
use super::scope::{Grain, GrainScope};
use super::{Analysis, Ctes};
use crate::guard::names::constraint_of;
use crate::guard::path::parts;
use crate::guard::scope::alias_of;
use crate::sql::catalog::{Table, in_words};

impl Analysis<'_> {
    /// Adds a FROM item and its joins to the scope.
    pub(super) fn join(&mut self, from: &TableWithJoins, scope: &mut GrainScope, ctes: &Ctes) {
        self.factor(&from.relation, false, scope, ctes);
        for join in &from.joins {
            let operator = &join.join_operator;
            let is_applied = matches!(
                operator,
                JoinOperator::CrossApply | JoinOperator::OuterApply
            );
            let earlier = scope.relations.len();
            self.factor(&join.relation, is_applied, scope, ctes);
            let (left, right) = scope.relations.split_at(earlier);
            let outer = match operator {
                JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => Some(self.outer_join(right)),
                JoinOperator::Right(_) | JoinOperator::RightOuter(_) => Some(self.outer_join(left)),
                _ => None,
            };
            let shared: Vec<String> = match constraint_of(operator) {
                Some(JoinConstraint::On(condition)) => {
                    scope.assume(condition, outer.as_ref(), &mut self.model);
                    continue;
                }
                Some(JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _)) => {
                    let names = names.iter().filter_map(|name| name.0.last()?.as_ident());
                    names.map(|name| name.value.clone()).collect()
                }
                Some(JoinConstraint::Natural) => {
                    let columns = right.iter().flat_map(|relation| &relation.columns);
                    columns.map(|(name, _)| name.clone()).collect()
                }
                Some(JoinConstraint::None) | None => continue,
            };
            for name in shared {
                let among =
                    |side: &[Grain]| side.iter().find_map(|relation| relation.column(&name));
                if let Some((one, other)) = among(left).zip(among(right)) {
                    self.model.equate(one, other, outer.as_ref());
                }
            }
        }
    }

    fn outer_join(&mut self, optional: &[Grain]) -> OuterJoin {
        let matched = self.model.add(AttributeFacts::default());
        for &row in optional.iter().flat_map(|relation| &relation.rows) {
            if let Some(source) = &mut self.model.facts_mut(row).source {
                let earlier = source.matched.replace(matched);
                if let Some(earlier) = earlier {
                    self.model.add_rule(vec![matched], earlier);
                }
            }
        }
        let columns = optional.iter().flat_map(|relation| &relation.columns);
        OuterJoin {
            matched,
            optional_columns: columns.map(|(_, column)| *column).collect(),
        }
    }

    fn factor(
        &mut self,
        factor: &TableFactor,
        is_applied: bool,
        scope: &mut GrainScope,
        ctes: &Ctes,
    ) {
        let alias = alias_of(factor);
        let alias_name = alias.map(|alias| alias.name.value.as_str());
        let mut grain = match factor {
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => {
                return self.join(table_with_joins, scope, ctes);
            }
            TableFactor::Table {
                name, args: None, ..
            } => self.named(name, ctes),
            TableFactor::Derived {
                lateral, subquery, ..
            } => {
                let label = alias_name.unwrap_or("a subquery");
                if *lateral || is_applied {
                    self.lateral(subquery, label, scope, ctes)
                } else {
                    self.query(subquery, label, ctes, Vec::new())
                }
            }
            _ => {
                let grain = self.unknown(alias_name.unwrap_or("a table function"));
                let source = &mut self.model.facts_mut(grain.rows[0]).source;
                // Such a function unpacks each row before it, unless it makes a series of its own.
                let is_a_series = factor.to_string().to_lowercase().contains("generate_");
                if let Some(source) = source {
                    source.expands = !is_a_series && !scope.relations.is_empty();
                }
                for row in scope.rows().into_iter().filter(|_| !is_a_series) {
                    self.model.add_rule(grain.rows.clone(), row);
                }
                if is_a_series {
                    self.make_series(grain, alias)
                } else {
                    grain
                }
            }
        };
        if let Some(alias) = alias {
            rename(&mut grain, alias);
        }
        scope.relations.push(grain);
    }

    /// A series has one column, in which no value comes twice.
    fn make_series(&mut self, mut grain: Grain, alias: Option<&TableAlias>) -> Grain {
        let value = self.model.add_column(grain.rows[0]);
        self.model.add_key(vec![value], grain.rows[0]);
        let name = alias.map(|alias| alias.name.value.clone());
        grain.columns.push((name.unwrap_or_default(), value));
        grain
    }

    /// Its rows are made anew for each row before it, and so fix that row.
    fn lateral(&mut self, query: &Query, label: &str, scope: &GrainScope, ctes: &Ctes) -> Grain {
        let grain = self.query(query, label, ctes, scope.relations.clone());
        let is_one_row = self.model.fixed_by([]).loose(&grain.rows).is_empty();
        for row in scope.rows().into_iter().filter(|_| !is_one_row) {
            self.model.add_rule(grain.rows.clone(), row);
        }
        grain
    }

    fn named(&mut self, name: &ObjectName, ctes: &Ctes) -> Grain {
        let path = parts(name, self.tables.dialect).unwrap_or_default();
        let own_name = path
            .last()
            .map(|name| name.value.clone())
            .unwrap_or_default();
        let is_it = |cte: &Cte| cte.alias.name.value.eq_ignore_ascii_case(&own_name);
        let grain = match ctes.iter().rposition(is_it) {
            Some(at) if path.len() == 1 => {
                // It sees only those before it, so a recursive one counts as unknown within itself.
                let cte = &ctes[at];
                let mut grain = self.query(&cte.query, &own_name, &ctes[..at], Vec::new());
                rename(&mut grain, &cte.alias);
                grain
            }
            _ => self.table_or_view(&path, &own_name),
        };
        Grain {
            name: own_name,
            ..grain
        }
    }

    /// What is hidden, as under an allowed view, stays unnamed.
    fn table_or_view(&mut self, path: &[Ident], own_name: &str) -> Grain {
        let tables = self.tables;
        let Some(&[table, ..]) = tables.find_quietly(path).as_deref() else {
            self.met_unknown_table = true;
            return self.unknown(own_name);
        };
        let keyed = self.keys.table(&table.name).unwrap_or(table);
        if keyed.unique_keys.is_empty()
            && let Some(grain) = self.view(table)
        {
            return grain;
        }
        self.table(keyed)
    }

    fn table(&mut self, table: &Table) -> Grain {
        let row = self.model.add_row(self.tables.catalog.label(&table.name));
        let mut grain = Grain {
            rows: vec![row],
            ..Grain::default()
        };
        let subject = in_words(&table.name.table);
        for column in table.columns.iter().filter(|column| !column.hidden) {
            let attribute = self.model.add_column(row);
            let mut keys = table.foreign_keys.iter().filter(|key| !key.is_guess);
            let name = column.name.to_lowercase();
            let facts = self.model.facts_mut(attribute);
            facts.refers = keys.any(|key| key.columns.contains(&column.name));
            facts.is_name =
                name == subject || ["name", "title"].iter().any(|end| name.ends_with(end));
            grain.columns.push((column.name.clone(), attribute));
        }
        for key in &table.unique_keys {
            if let Some(key) = key.iter().map(|name| grain.column(name)).collect() {
                self.model.add_key(key, row);
            }
        }
        grain
    }

    /// The grain of a view's definition. What goes wrong within a view is not the query's doing,
    /// and is not reported.
    fn view(&mut self, view: &Table) -> Option<Grain> {
        let guard = self.guard;
        let label = self.tables.catalog.label(&view.name);
        let warnings = self.warnings.len();
        let met_unknown_before = std::mem::take(&mut self.met_unknown_table);
        let grain = guard.inspect_view(view, |query| {
            Some(self.query(query, &label, &[], Vec::new()))
        });
        let is_opaque = std::mem::replace(&mut self.met_unknown_table, met_unknown_before);
        self.warnings.truncate(warnings);
        let mut grain =
            grain.filter(|grain| !is_opaque && grain.columns.len() == view.columns.len())?;
        for ((name, _), column) in grain.columns.iter_mut().zip(&view.columns) {
            name.clone_from(&column.name);
        }
        Some(grain)
    }

    /// Rows of which nothing is known.
    pub(super) fn unknown(&mut self, label: &str) -> Grain {
        Grain {
            rows: vec![self.model.add_row(label.to_owned())],
            is_open: true,
            ..Grain::default()
        }
    }
}

fn rename(grain: &mut Grain, alias: &TableAlias) {
    grain.name.clone_from(&alias.name.value);
    for ((name, _), column) in grain.columns.iter_mut().zip(&alias.columns) {
        name.clone_from(&column.name.value);
    }
}
