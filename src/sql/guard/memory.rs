//! Keeps hidden what was hidden, through changes to the schema.
//!
//! The policy names things, and a migration can move their values to other names. So the last
//! catalog is remembered, and compared with the next under the same policy. Whatever may have taken
//! over a hidden value is held until an admin releases it. Where that is in doubt, it is held.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::Policy;
use super::hold::Hold;
use crate::sql::catalog::{Catalog, Column, Table, TableKind, TableName};

/// How many vanished tables with hidden values are remembered.
const MAX_GONE: usize = 1000;

/// One database's last catalog, and its holds. It is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub holds: Vec<Hold>,
    tables: Vec<SeenTable>,
    /// Tables with something hidden that have left the catalog, and may come back under any name.
    gone: Vec<SeenTable>,
}

/// As much of a table as hiding depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SeenTable {
    name: TableName,
    id: Option<String>,
    is_view: bool,
    columns: Vec<SeenColumn>,
    shares_rows_with: Vec<TableName>,
    partition_keys: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SeenColumn {
    name: String,
    id: Option<String>,
    data_type: String,
    generated_from: Option<String>,
}

impl Memory {
    /// The new memory after seeing `catalog`. It uses its own holds, and ignores those in `policy`.
    pub fn after(&self, catalog: &Catalog, policy: &Policy) -> Self {
        let policy = Policy {
            holds: self.holds.clone(),
            ..policy.clone()
        };
        let tables: Vec<SeenTable> = catalog.tables.iter().map(SeenTable::of).collect();
        let remembered: Vec<&SeenTable> = self.tables.iter().chain(&self.gone).collect();
        let before = marked(remembered.iter().copied(), &policy);
        let now = marked(tables.iter(), &policy);
        let change = CatalogChange::between(&before[..self.tables.len()], &now);

        let mut holds = self.holds.clone();
        let mut gone = Vec::new();
        for (at, old) in before
            .iter()
            .enumerate()
            .filter(|(_, old)| old.is_restricted())
        {
            let successors = change.successors(old, at < self.tables.len());
            if successors.is_empty() && gone.len() < MAX_GONE {
                gone.push(remembered[at].clone());
            }
            for hold in successors.into_iter().flat_map(|new| holds_on(new, old)) {
                if !holds
                    .iter()
                    .any(|known| known.table == hold.table && known.column == hold.column)
                {
                    holds.push(hold);
                }
            }
        }
        Self {
            holds,
            tables,
            gone,
        }
    }

    /// A copy without the holds that an admin has released.
    pub fn without(&self, released: &[Hold]) -> Self {
        let mut memory = self.clone();
        memory.holds.retain(|hold| !released.contains(hold));
        memory
    }
}

/// The present tables, indexed for finding where an earlier one went.
struct CatalogChange<'a> {
    by_name: HashMap<&'a TableName, &'a Table>,
    by_id: HashMap<&'a str, &'a Table>,
    /// The tables that are new or changed, each with the table that had its name before.
    altered: Vec<(&'a Table, Option<&'a Table>)>,
}

impl<'a> CatalogChange<'a> {
    fn between(before: &'a [Table], now: &'a [Table]) -> Self {
        let earlier: HashMap<&TableName, &Table> =
            before.iter().map(|table| (&table.name, table)).collect();
        let is_same = |old: &Table, new: &Table| old.id == new.id && names(old).eq(names(new));
        let with_earlier = now
            .iter()
            .map(|table| (table, earlier.get(&table.name).copied()));
        Self {
            by_name: now.iter().map(|table| (&table.name, table)).collect(),
            by_id: now
                .iter()
                .filter_map(|table| Some((table.id.as_deref()?, table)))
                .collect(),
            altered: with_earlier
                .filter(|(new, old)| old.is_none_or(|old| !is_same(old, new)))
                .collect(),
        }
    }

    /// The tables that may hold the rows of `old`: by its name, by its id, or by the look of their
    /// columns.
    fn successors(&self, old: &Table, was_present: bool) -> Vec<&'a Table> {
        let same_named = self.by_name.get(&old.name).copied();
        let same_id = old.id.as_deref().and_then(|id| self.by_id.get(id)).copied();
        let has_vanished = was_present
            && same_id.is_none()
            && same_named.is_none_or(|new| !is_extension(new, old));
        let may_be_set_aside = same_id.is_none();
        let looks_like_old = |table: &Table| {
            let is_alike = is_extension(table, old)
                || (may_be_set_aside && is_nearly_the_same(table, old))
                || (has_vanished && is_similar(table, old));
            is_alike && table.is_view() == old.is_view()
        };
        let mut successors: Vec<&Table> = same_named.into_iter().chain(same_id).collect();
        for (new, earlier) in &self.altered {
            if looks_like_old(new) && !earlier.is_some_and(looks_like_old) {
                successors.push(new);
            }
        }
        // A table that vanished without a trace may have become any table that appeared at the same
        // time. A credential alone is no reason to hold all of those, as when the URL has been
        // changed.
        if has_vanished && successors.is_empty() && old.is_restricted_by_choice() {
            let added = self
                .altered
                .iter()
                .filter(|(new, earlier)| earlier.is_none() && new.is_view() == old.is_view());
            successors.extend(added.map(|(new, _)| *new));
        }
        successors
    }
}

/// What must be held in `new`, a successor of `old`, beyond what is hidden there already.
fn holds_on(new: &Table, old: &Table) -> Vec<Hold> {
    let hold = |column: Option<&Column>, source: String| Hold {
        table: new.name.clone(),
        column: column.map(|column| column.name.clone()),
        source,
    };
    if new.hidden {
        return Vec::new();
    }
    if old.hidden {
        return vec![hold(None, old.name.table.clone())];
    }
    let mut holds = Vec::new();
    for (at, hidden) in old
        .columns
        .iter()
        .enumerate()
        .filter(|(_, column)| column.hidden)
    {
        for heir in heirs(at, old, new).into_iter().filter(|heir| !heir.hidden) {
            holds.push(hold(
                Some(heir),
                format!("{}.{}", old.name.table, hidden.name),
            ));
        }
    }
    holds
}

/// The columns of `new` that may have the values of the column at `at` in `old`.
fn heirs<'a>(at: usize, old: &Table, new: &'a Table) -> Vec<&'a Column> {
    let column = &old.columns[at];
    let same_named = new.column(&column.name);
    let has_ids = old.id.is_some() && old.id == new.id && column.id.is_some();
    let same_id = new
        .columns
        .iter()
        .find(|other| has_ids && other.id == column.id);
    let in_its_place = new.columns.get(at);
    let mut heirs: Vec<&Column> = same_named.into_iter().chain(same_id).collect();
    if same_id.is_some() {
        return heirs;
    }
    let added = new
        .columns
        .iter()
        .filter(|other| old.column(&other.name).is_none());
    let kept_order = names(old)
        .filter(|name| new.column(name).is_some())
        .eq(names(new).filter(|name| old.column(name).is_some()));
    if kept_order && !has_ids && same_named.is_some_and(|other| other.data_type == column.data_type)
    {
        // The column seems untouched, but may be a new one, with the old one renamed beside it. An
        // added column that shows two of these signs is taken for the old one.
        let is_likely_heir = |other: &&Column| {
            let is_in_its_place = in_its_place.is_some_and(|there| there.name == other.name);
            let signs = [
                is_in_its_place,
                other.data_type == column.data_type,
                other.name.contains(&column.name),
            ];
            signs.into_iter().filter(|sign| *sign).count() >= 2
        };
        heirs.extend(added.filter(is_likely_heir));
        return heirs;
    }
    heirs.extend(added);
    // With no ids, a name that passed from one column to another shows only in their order.
    let was_only_shifted =
        kept_order && (same_named.is_some() || new.columns.len() < old.columns.len());
    if !has_ids && !was_only_shifted {
        heirs.extend(in_its_place);
    }
    if !has_ids && same_named.is_none() {
        heirs.extend(possible_renamings(at, old, new));
    }
    heirs
}

/// The columns of `new` that could be the vanished column at `at`, renamed to the name of a column
/// that was dropped.
fn possible_renamings<'a>(at: usize, old: &Table, new: &'a Table) -> Vec<&'a Column> {
    let vanished = &old.columns[at];
    let mut pairs = names(old).zip(names(new)).enumerate();
    let is_plain_renaming = old.columns.len() == new.columns.len()
        && pairs.all(|(place, (before, now))| place == at || before == now);
    let candidates = match is_plain_renaming {
        // If the last name is new, it may instead be a column that was added after a drop and a
        // rename.
        true if at + 1 == new.columns.len() => &new.columns[at.saturating_sub(1)..],
        true => &[],
        false => &new.columns[..],
    };
    let could_be_it = |column: &&Column| {
        let kept_its_type = |before: &Column| before.data_type == column.data_type;
        column.data_type == vanished.data_type
            || !old.column(&column.name).is_some_and(kept_its_type)
    };
    candidates.iter().filter(could_be_it).collect()
}

/// Whether `table` starts with the columns of `old` in order, or has exactly those columns. A
/// copy does, and so does the table itself once set aside.
fn is_extension(table: &Table, old: &Table) -> bool {
    let own: HashSet<&str> = names(table).collect();
    let is_start = names(table).take(old.columns.len()).eq(names(old));
    !old.columns.is_empty()
        && (is_start
            || (own.len() == old.columns.len() && names(old).all(|name| own.contains(name))))
}

/// Whether `table` could be `old`, set aside and slightly altered, while a new table has taken its
/// name.
fn is_nearly_the_same(table: &Table, old: &Table) -> bool {
    let missing: Vec<&Column> = old
        .columns
        .iter()
        .filter(|column| table.column(&column.name).is_none())
        .collect();
    let is_named_after_it = table.name.table.contains(&old.name.table);
    match missing[..] {
        [] => old.columns.len() >= 2,
        [column] => old.columns.len() >= 3 && (is_named_after_it || !(old.hidden || column.hidden)),
        _ => false,
    }
}

/// Whether `table` could be `old`, renamed and altered in one go.
fn is_similar(table: &Table, old: &Table) -> bool {
    let types = |table: &Table| {
        table
            .columns
            .iter()
            .map(|column| column.data_type.clone())
            .collect::<Vec<_>>()
    };
    let shared = names(old)
        .filter(|name| table.column(name).is_some())
        .count();
    shared * 2 >= old.columns.len() || types(table).starts_with(&types(old))
}

fn names(table: &Table) -> impl Iterator<Item = &str> {
    table.columns.iter().map(|column| column.name.as_str())
}

fn marked<'a>(tables: impl Iterator<Item = &'a SeenTable>, policy: &Policy) -> Vec<Table> {
    let mut catalog = Catalog {
        tables: tables.map(SeenTable::to_table).collect(),
        ..Catalog::default()
    };
    policy.mark(&mut catalog);
    catalog.tables
}

impl SeenTable {
    fn of(table: &Table) -> Self {
        let column = |column: &Column| SeenColumn {
            name: column.name.clone(),
            id: column.id.clone(),
            data_type: column.data_type.clone(),
            generated_from: column.generated_from.clone(),
        };
        Self {
            name: table.name.clone(),
            id: table.id.clone(),
            is_view: table.is_view(),
            columns: table
                .columns
                .iter()
                .filter(|_| !table.has_assumed_columns())
                .map(column)
                .collect(),
            shares_rows_with: table.shares_rows_with.clone(),
            partition_keys: table.partition_keys.clone(),
        }
    }

    fn to_table(&self) -> Table {
        let column = |column: &SeenColumn| Column {
            name: column.name.clone(),
            id: column.id.clone(),
            data_type: column.data_type.clone(),
            generated_from: column.generated_from.clone(),
            ..Column::default()
        };
        Table {
            name: self.name.clone(),
            id: self.id.clone(),
            kind: if self.is_view {
                TableKind::View { definition: None }
            } else {
                TableKind::Table
            },
            columns: self.columns.iter().map(column).collect(),
            shares_rows_with: self.shares_rows_with.clone(),
            partition_keys: self.partition_keys.clone(),
            ..Table::default()
        }
    }
}
