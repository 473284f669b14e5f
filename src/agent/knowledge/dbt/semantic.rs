//! dbt's semantic models, whose entities say how tables join.

use std::collections::HashMap;

use serde::Deserialize;

use super::{reference, unquoted};
use crate::agent::knowledge::note::{NotedJoin, TableNote, TableReference};

/// One table, as the semantic layer describes it.
#[derive(Deserialize)]
pub struct SemanticModel {
    node_relation: Option<NodeRelation>,
    #[serde(default)]
    entities: Vec<Entity>,
}

/// Where a semantic model's rows are.
#[derive(Deserialize)]
struct NodeRelation {
    alias: String,
    schema_name: String,
}

/// A key, under a name that it has in every model.
#[derive(Deserialize)]
struct Entity {
    name: String,
    /// `primary`, `unique`, `foreign` or `natural`.
    r#type: String,
    expr: Option<String>,
}

/// Each model's unique entities, and a join from each foreign one to the model that it identifies.
pub fn keys(models: &[SemanticModel]) -> Vec<TableNote> {
    let mut owners = HashMap::new();
    // The primary owner comes last, and so takes the place of any other.
    for kind in ["unique", "primary"] {
        for model in models {
            for entity in model.entities.iter().filter(|entity| entity.r#type == kind) {
                owners.insert(&entity.name, (model, entity));
            }
        }
    }
    let mut notes = Vec::new();
    for model in models {
        let Some(table) = model.table() else { continue };
        let mut note = TableNote::on(table);
        for entity in &model.entities {
            if entity.is_unique() {
                note.unique_keys.push(vec![entity.column()]);
            }
            if let Some(&(owner, key)) = owners.get(&entity.name)
                && !std::ptr::eq(key, entity)
                && let Some(target) = owner.table()
            {
                note.joins.push(NotedJoin {
                    column: entity.column(),
                    target,
                    target_column: key.column(),
                });
            }
        }
        notes.push(note);
    }
    notes
}

impl SemanticModel {
    fn table(&self) -> Option<TableReference> {
        let relation = self.node_relation.as_ref()?;
        Some(reference(&relation.schema_name, &relation.alias))
    }
}

impl Entity {
    fn is_unique(&self) -> bool {
        matches!(self.r#type.as_str(), "primary" | "unique")
    }

    fn column(&self) -> String {
        unquoted(self.expr.as_ref().unwrap_or(&self.name))
    }
}
