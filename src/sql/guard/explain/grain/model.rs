//! What a statement's keys and conditions say about which values fix which others.

use std::collections::HashSet;

/// A value that each row of some relation has: a column, an expression, or the row's own identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Attribute(usize);

/// All the attributes of one statement. Each use of a table has its own.
#[derive(Default)]
pub struct GrainModel {
    facts: Vec<AttributeFacts>,
    /// Functional dependencies: rows that agree on all the attributes in the list also agree on the
    /// single attribute.
    rules: Vec<(Vec<Attribute>, Attribute)>,
    /// The pairs that a condition makes equal.
    equalities: Vec<(Attribute, Attribute)>,
}

#[derive(Clone, Default)]
pub struct AttributeFacts {
    /// For a column, the row that it belongs to.
    pub row: Option<Attribute>,
    /// The rows whose amounts the attribute carries. A sum of it must count each of them once.
    pub amounts_of: Vec<Attribute>,
    /// Whether the attribute is a whole key by itself.
    pub is_unique: bool,
    /// Whether the attribute is part of a declared foreign key.
    pub refers: bool,
    /// Whether the attribute is the name or title of its row, and so unique in practice.
    pub is_name: bool,
    pub is_row_number: bool,
    /// Present if the attribute is a row's identity.
    pub source: Option<RowSource>,
}

#[derive(Clone, Default)]
pub struct RowSource {
    pub label: String,
    /// The attributes that are part of any key of these rows.
    pub key_parts: Vec<Attribute>,
    /// Whether the rows come straight from a table.
    pub is_table: bool,
    /// Whether the source makes several rows out of one, as `unnest` does.
    pub expands: bool,
    /// Present if an outer join may find none of these rows: see [`OuterJoin::matched`].
    pub matched: Option<Attribute>,
    /// Present if the amounts are already counted twice: the table that is repeated, and the table
    /// that repeats it.
    pub repeats: Option<[String; 2]>,
}

/// A LEFT or RIGHT JOIN, whose condition holds only where it has found a row.
pub struct OuterJoin {
    /// An attribute that counts as fixed wherever the join is known to have found a row.
    pub matched: Attribute,
    /// The columns that are NULL where the join has found no row.
    pub optional_columns: Vec<Attribute>,
}

/// The attributes that some given ones fix.
pub struct Fixed<'a> {
    model: &'a GrainModel,
    attributes: HashSet<Attribute>,
}

impl GrainModel {
    pub fn add(&mut self, facts: AttributeFacts) -> Attribute {
        self.facts.push(facts);
        Attribute(self.facts.len() - 1)
    }

    /// Adds the attribute that identifies a new relation's rows.
    pub fn add_row(&mut self, label: String) -> Attribute {
        self.add(AttributeFacts {
            source: Some(RowSource {
                label,
                ..RowSource::default()
            }),
            ..AttributeFacts::default()
        })
    }

    /// A new column of these rows.
    pub fn add_column(&mut self, row: Attribute) -> Attribute {
        self.add(AttributeFacts {
            row: Some(row),
            amounts_of: vec![row],
            ..AttributeFacts::default()
        })
    }

    /// Notes that `key` identifies a row. An empty key means that there is only one row.
    pub fn add_key(&mut self, key: Vec<Attribute>, row: Attribute) {
        if let [only] = key[..] {
            self.facts_mut(only).is_unique = true;
        }
        if let Some(source) = &mut self.facts_mut(row).source {
            source.key_parts.extend(&key);
        }
        self.add_rule(key, row);
    }

    /// Notes that `given` fixes `fixed`.
    pub fn add_rule(&mut self, given: Vec<Attribute>, fixed: Attribute) {
        self.rules.push((given, fixed));
    }

    /// Notes that an equality lets one side fix the other. In an outer join, the side that is
    /// always kept is fixed only where the join has matched.
    pub fn fix(&mut self, given: Attribute, fixed: Attribute, join: Option<&OuterJoin>) {
        let condition: Vec<Attribute> = join.iter().map(|join| join.matched).collect();
        let mut premises = vec![given];
        if join.is_some_and(|join| !join.optional_columns.contains(&fixed)) {
            premises.extend(&condition);
        }
        self.add_rule(premises, fixed);
        self.equalities.push((given, fixed));
        // A value that equals something is not NULL, so the outer join has found its row.
        if let Some(matched) = self.facts(given).row.and_then(|row| self.matched(row)) {
            self.add_rule(condition, matched);
        }
    }

    fn matched(&self, row: Attribute) -> Option<Attribute> {
        self.source(row)?.matched
    }

    pub fn facts(&self, attribute: Attribute) -> &AttributeFacts {
        &self.facts[attribute.0]
    }

    /// Present if the attribute is a row's identity.
    pub fn source(&self, row: Attribute) -> Option<&RowSource> {
        self.facts(row).source.as_ref()
    }

    pub fn facts_mut(&mut self, attribute: Attribute) -> &mut AttributeFacts {
        &mut self.facts[attribute.0]
    }

    /// Every equality, in both directions.
    pub fn equalities(&self) -> &[(Attribute, Attribute)] {
        &self.equalities
    }

    /// The number of attributes and of rules, which bound the work of [`Self::fixed_by`].
    pub fn size(&self) -> (usize, usize) {
        (self.facts.len(), self.rules.len())
    }

    /// All the attributes that the given ones fix. A given row is assumed to have been matched by
    /// any outer join.
    pub fn fixed_by(&self, given: impl IntoIterator<Item = Attribute>) -> Fixed<'_> {
        let mut attributes = HashSet::new();
        for attribute in given {
            attributes.insert(attribute);
            attributes.extend(self.matched(attribute));
        }
        let mut fixed = Fixed {
            model: self,
            attributes,
        };
        let mut pending: Vec<&(Vec<Attribute>, Attribute)> = self.rules.iter().collect();
        loop {
            let before = pending.len();
            pending.retain(|(given, follows)| {
                let applies = given.iter().all(|&attribute| fixed.has(attribute));
                if applies {
                    fixed.attributes.insert(*follows);
                }
                !applies
            });
            if pending.len() == before {
                return fixed;
            }
        }
    }
}

impl Fixed<'_> {
    /// A column also counts as fixed when its row is.
    pub fn has(&self, attribute: Attribute) -> bool {
        let row = self.model.facts(attribute).row;
        self.attributes.contains(&attribute)
            || row.is_some_and(|row| self.attributes.contains(&row))
    }

    pub fn has_all(&self, rows: &[Attribute]) -> bool {
        rows.iter().all(|&row| self.has(row))
    }

    /// The rows that are not fixed, and so may come several times over.
    pub fn loose(&self, rows: &[Attribute]) -> Vec<Attribute> {
        rows.iter().copied().filter(|&row| !self.has(row)).collect()
    }
}
