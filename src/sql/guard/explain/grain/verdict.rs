//! Judges one aggregate: whether the rows that it adds up each come just once.

use super::model::{Attribute, Fixed, GrainModel};
use crate::sql::guard::Warning;

/// A `sum`, an `avg` or a `count`, with what its SELECT joins and groups by.
pub struct AggregateUse<'a> {
    pub call: String,
    pub kind: AggregateKind,
    /// The rows whose amounts the aggregate takes. It is empty for `count(*)`.
    pub amounts_of: Vec<Attribute>,
    pub groups: &'a [Attribute],
    /// The rows that are joined.
    pub rows: &'a [Attribute],
}

/// The aggregates that a repeated row changes.
#[derive(Clone, Copy, PartialEq)]
pub enum AggregateKind {
    Sum,
    Average,
    Count,
}

impl AggregateUse<'_> {
    /// Returns `None` if the keys show that the aggregate is right.
    pub fn judge(&self, model: &GrainModel) -> Option<Warning> {
        let by_groups = model.fixed_by(self.groups.iter().copied());
        if by_groups.has_all(self.rows) {
            return None;
        }
        let sources = self.amounts_of.iter().filter_map(|&row| model.source(row));
        let repeated = sources.filter_map(|source| source.repeats.clone()).next();
        if let (AggregateKind::Sum, Some([one, many])) = (self.kind, repeated) {
            let call = self.call.clone();
            return Some(Warning::MultipliedSum { call, one, many });
        }
        // Within a group the value is then a constant, which may well be counted or averaged.
        let is_constant = by_groups.has_all(&self.amounts_of);
        match self.kind {
            AggregateKind::Average if is_constant => None,
            AggregateKind::Count if is_constant => self.judge_count_of_rows(model),
            AggregateKind::Sum if self.amounts_of.is_empty() => self.judge_count_of_rows(model),
            AggregateKind::Sum | AggregateKind::Average | AggregateKind::Count => {
                self.judge_amounts(model)
            }
        }
    }

    /// Whether no row counts twice across all the groups, so that the groups' values add up.
    pub fn takes_each_row_once(&self, model: &GrainModel) -> bool {
        let fixes_all =
            |rows: &[Attribute]| model.fixed_by(rows.iter().copied()).has_all(self.rows);
        match self.amounts_of[..] {
            [] => self.rows.iter().any(|&row| fixes_all(&[row])),
            _ => fixes_all(&self.amounts_of),
        }
    }

    /// Counting joined rows is right if they correspond one to one to the rows of some relation.
    /// That fails where two one-to-many joins meet.
    fn judge_count_of_rows(&self, model: &GrainModel) -> Option<Warning> {
        let loose_with = |&row: &Attribute| self.fixed_with(&[row], model).loose(self.rows).len();
        let finest = self.rows.iter().copied().min_by_key(loose_with)?;
        self.repetition(&[finest], &self.fixed_with(&[finest], model), model)
    }

    fn judge_amounts(&self, model: &GrainModel) -> Option<Warning> {
        let rows = &self.amounts_of;
        let in_its_group = self.fixed_with(rows, model);
        let names = self.groups.iter().map(|&group| model.facts(group));
        let named_rows = names
            .filter(|name| name.is_name)
            .filter_map(|name| name.row);
        let with_names: Vec<Attribute> = rows.iter().copied().chain(named_rows).collect();
        if !self.fixed_with(&with_names, model).has_all(self.rows) {
            return self.repetition(rows, &in_its_group, model);
        }
        // Each group is right, but a row may count in several of them.
        let overall = self.repetition(rows, &model.fixed_by(rows.iter().copied()), model);
        match (overall, self.repetition(rows, &in_its_group, model)) {
            (Some(Warning::MultipliedSum { call, one, many }), _)
                if self.kind != AggregateKind::Average =>
            {
                Some(Warning::OverlappingGroups { call, one, many })
            }
            // Each group is right only if a name is unique, and no key says that it is.
            (
                _,
                Some(
                    Warning::MultipliedSum {
                        call, many: table, ..
                    }
                    | Warning::UncheckedJoin { call, table },
                ),
            ) => Some(Warning::UncheckedJoin { call, table }),
            _ => None,
        }
    }

    fn fixed_with<'m>(&self, rows: &[Attribute], model: &'m GrainModel) -> Fixed<'m> {
        model.fixed_by(rows.iter().chain(self.groups).copied())
    }

    /// A warning that names what repeats, or may repeat, the `counted` rows.
    fn repetition(
        &self,
        counted: &[Attribute],
        fixed: &Fixed<'_>,
        model: &GrainModel,
    ) -> Option<Warning> {
        let label = |row: Attribute| {
            let source = model.source(row);
            source
                .map(|source| source.label.clone())
                .unwrap_or_default()
        };
        let loose = fixed.loose(self.rows);
        let call = self.call.clone();
        if let Some(&many) = loose.iter().find(|&&row| is_surely_many(row, fixed, model)) {
            return Some(Warning::MultipliedSum {
                call,
                one: label(*counted.first()?),
                many: label(many),
            });
        }
        // Name the table that is joined directly to the fixed rows, since the doubt begins there.
        let is_joined = |row: &&Attribute| joins_of(**row, fixed, model).next().is_some();
        let table = label(*loose.iter().find(is_joined).or(loose.first())?);
        Some(Warning::UncheckedJoin { call, table })
    }
}

/// Whether the keys say that there are several of these rows for each of those that are fixed, as
/// against merely not saying that there is one.
fn is_surely_many(row: Attribute, fixed: &Fixed<'_>, model: &GrainModel) -> bool {
    let Some(source) = model.source(row) else {
        return false;
    };
    let has_keys = !source.key_parts.is_empty();
    let is_one_to_many = |(own, other): (Attribute, Attribute)| {
        let meets_a_key = model.facts(other).is_unique;
        let refers = model.facts(own).refers;
        source.key_parts.contains(&own)
            || (has_keys && (meets_a_key || refers))
            || (refers && meets_a_key)
    };
    source.expands || joins_of(row, fixed, model).any(is_one_to_many)
}

/// The equalities between a column of these rows and a column of others that are fixed.
fn joins_of(
    row: Attribute,
    fixed: &Fixed<'_>,
    model: &GrainModel,
) -> impl Iterator<Item = (Attribute, Attribute)> {
    let is_of_row = move |attribute: Attribute| {
        let source = model.source(row);
        let is_in_its_key = source.is_some_and(|source| source.key_parts.contains(&attribute));
        model.facts(attribute).row == Some(row) || is_in_its_key
    };
    let equalities = model.equalities().iter().copied();
    equalities.filter(move |&(own, other)| is_of_row(own) && !is_of_row(other) && fixed.has(other))
}
