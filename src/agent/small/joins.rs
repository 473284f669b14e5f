//! Joins the tables that a small model's query uses, along their keys.

use crate::sql::catalog::{Catalog, ForeignKey};
use crate::sql::dialect::Dialect;

/// A longer chain of joins between two tables is more likely a coincidence than what was meant.
const MAX_STEPS: usize = 4;

/// One join. The tables are identified by their positions in the catalog.
#[derive(Clone, Copy)]
struct Link<'a> {
    /// `many` has the foreign key, which refers to `one`.
    many: usize,
    one: usize,
    key: &'a ForeignKey,
}

/// Some tables, and the joins between them.
pub struct JoinTree<'a> {
    catalog: &'a Catalog,
    /// `tables[n + 1]` is joined by `links[n]`.
    tables: Vec<usize>,
    links: Vec<Link<'a>>,
}

impl<'a> JoinTree<'a> {
    /// Returns `None` unless each table has exactly one shortest chain of joins to the tables
    /// before it.
    pub fn of(catalog: &'a Catalog, used: &[usize]) -> Option<Self> {
        let mut tree = Self {
            catalog,
            tables: vec![*used.first()?],
            links: Vec::new(),
        };
        if used.iter().all(|table| *table == used[0]) {
            return Some(tree);
        }
        let all_links = links_of(catalog, used);
        for &table in used {
            tree.reach(table, &all_links)?;
        }
        Some(tree)
    }

    fn reach(&mut self, goal: usize, all_links: &[Link<'a>]) -> Option<()> {
        let mut ways = Vec::from_iter(self.tables.iter().map(|&table| (table, Vec::new())));
        let mut passed = self.tables.clone();
        for _ in 0..=MAX_STEPS {
            match Vec::from_iter(ways.iter().filter(|(end, _)| *end == goal))[..] {
                [] => {}
                [(_, only)] => {
                    self.tables.extend(only.iter().map(|(table, _)| table));
                    self.links.extend(only.iter().map(|(_, link)| link));
                    return Some(());
                }
                _ => return None,
            }
            let mut longer = Vec::new();
            for (end, steps) in &ways {
                for link in all_links {
                    if let Some(next) = link.other_end(*end).filter(|next| !passed.contains(next)) {
                        longer.push((next, [&steps[..], &[(next, *link)]].concat()));
                    }
                }
            }
            passed.extend(longer.iter().map(|(end, _)| end));
            ways = longer;
        }
        None
    }

    pub fn has_joins(&self) -> bool {
        !self.links.is_empty()
    }

    /// Whether the joins can give one row of this table several times.
    pub fn repeats(&self, table: usize) -> bool {
        let mut reached = vec![table];
        for _ in &self.links {
            let outward = self
                .links
                .iter()
                .filter(|link| reached.contains(&link.many));
            let next = Vec::from_iter(outward.map(|link| link.one));
            reached.extend(next);
        }
        self.tables.iter().any(|own| !reached.contains(own))
    }

    /// What follows `FROM`.
    pub fn sql(&self, dialect: Dialect) -> String {
        let name = |at: usize| &self.catalog.tables[at].name;
        let column = |at, column| {
            format!(
                "{}.{}",
                dialect.spell(&name(at).table),
                dialect.spell(column)
            )
        };
        let mut sql = self.catalog.spell(name(self.tables[0]), dialect);
        for (&table, Link { many, one, key }) in self.tables[1..].iter().zip(&self.links) {
            let pairs = key.columns.iter().zip(&key.target_columns);
            let equal = pairs
                .map(|(own, target)| format!("{} = {}", column(*one, target), column(*many, own)));
            let joined = self.catalog.spell(name(table), dialect);
            sql += &format!(" JOIN {joined} ON {}", Vec::from_iter(equal).join(" AND "));
        }
        sql
    }
}

impl Link<'_> {
    fn other_end(&self, table: usize) -> Option<usize> {
        let ends = [(self.many, self.one), (self.one, self.many)];
        ends.into_iter()
            .find(|(own, _)| *own == table)
            .map(|(_, other)| other)
    }
}

/// Every foreign key as a link. A view would offer a second path beside the tables under it, so
/// only the views in `used` count.
fn links_of<'a>(catalog: &'a Catalog, used: &[usize]) -> Vec<Link<'a>> {
    let mut links = Vec::new();
    for (many, table) in catalog.tables.iter().enumerate() {
        if table.is_view() && !used.contains(&many) {
            continue;
        }
        for key in &table.foreign_keys {
            let one = catalog.tables.iter().position(|own| own.name == key.target);
            links.extend(one.map(|one| Link { many, one, key }));
        }
    }
    links
}
