//! dbt's semantic models: how their tables join, what they measure, and what their dimensions are.

use std::collections::HashMap;

use regex::{Captures, regex};
use serde::Deserialize;
use serde_json::Value;

use super::{reference, unquoted};
use crate::agent::knowledge::metric::{Aggregate, Formula, Metric};
use crate::agent::knowledge::note::{NotedJoin, TableNote, TableReference};

pub struct SemanticLayer(pub Vec<SemanticModel>);

/// One table, as the semantic layer describes it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SemanticModel {
    name: String,
    node_relation: Option<NodeRelation>,
    defaults: Option<SemanticDefaults>,
    /// The entity that the dimensions belong to, if no column identifies the model's rows.
    primary_entity: Option<String>,
    entities: Vec<Entity>,
    dimensions: Vec<SemanticDimension>,
    measures: Vec<SemanticMeasure>,
}

/// Defaults for the model's measures.
#[derive(Deserialize)]
struct SemanticDefaults {
    agg_time_dimension: Option<String>,
}

/// A column or an expression to filter or group by.
#[derive(Deserialize)]
struct SemanticDimension {
    name: String,
    expr: Option<String>,
}

#[derive(Deserialize)]
struct SemanticMeasure {
    name: String,
    description: Option<String>,
    expr: Option<String>,
    #[serde(flatten)]
    aggregation: Aggregation,
}

/// How a measure or a metric adds its rows up.
#[derive(Deserialize)]
pub struct Aggregation {
    agg: String,
    #[serde(default)]
    agg_params: Value,
    agg_time_dimension: Option<String>,
    /// Present for a balance, which must not be added up over time.
    #[serde(default)]
    non_additive_dimension: Value,
}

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

impl SemanticLayer {
    /// Each model's unique entities, and a join from each foreign one to the model that it
    /// identifies.
    pub fn keys(&self) -> Vec<TableNote> {
        let models = &self.0;
        let mut owners = HashMap::new();
        // Primary entities are inserted last, so they replace unique ones of the same name.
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
                        columns: vec![entity.column()],
                        target,
                        target_columns: vec![key.column()],
                    });
                }
            }
            notes.push(note);
        }
        notes
    }

    pub fn model(&self, name: &str) -> Option<&SemanticModel> {
        self.0.iter().find(|model| model.name == name)
    }

    pub fn measure(&self, name: &str) -> Option<(&SemanticModel, Aggregate)> {
        self.0.iter().find_map(|model| {
            let measure = model.measures.iter().find(|measure| measure.name == name)?;
            Some((model, measure.aggregate(model)?))
        })
    }

    /// Each measure, as a metric with no filter.
    pub fn measures_as_metrics(&self) -> impl Iterator<Item = Metric> {
        self.0.iter().flat_map(|model| {
            model.measures.iter().filter_map(|measure| {
                Some(Metric {
                    name: measure.name.clone(),
                    label: None,
                    description: measure.description.clone(),
                    formula: Formula::Aggregate(measure.aggregate(model)?),
                })
            })
        })
    }

    /// Replaces each call such as `{{ Dimension('order__status') }}` with its column. A column from
    /// any model but `own` is qualified with its table's name.
    pub fn as_sql(&self, filter: &str, own: Option<&SemanticModel>) -> String {
        let call = regex!(r"(?s)\{\{\s*(\w+)\((.*?)\}\}");
        let sql = call.replace_all(filter.trim(), |call: &Captures<'_>| {
            let arguments = regex!(r"\w+").find_iter(&call[2]);
            let mut arguments = arguments.map(|argument| argument.as_str());
            let path = arguments.next().unwrap_or_default();
            let column = self
                .column_for(path, own)
                .unwrap_or_else(|| path.to_owned());
            match (&call[1], arguments.last()) {
                ("TimeDimension", Some(grain)) => format!("(the {grain} of {column})"),
                ("Metric", Some(entity)) => format!("(the metric {path} for each {entity})"),
                _ => column,
            }
        });
        sql.into_owned()
    }

    /// `path` is a dimension after the entities that lead to it, or an entity alone.
    fn column_for(&self, path: &str, own: Option<&SemanticModel>) -> Option<String> {
        let mut parts = path.rsplit("__");
        let name = parts.next()?;
        let entity = parts.next();
        if let Some(own) = own {
            if name == "metric_time" {
                return own.time_column(None);
            }
            if entity.is_none_or(|entity| own.is_identified_by(entity))
                && let Some(column) = own.column(name)
            {
                return Some(column);
            }
        }
        let mut models = self.0.iter();
        models.find_map(|model| {
            model.is_identified_by(entity?).then_some(())?;
            let table = &model.node_relation.as_ref()?.alias;
            let column = model.column(name)?;
            let is_name = regex!(r"^\w+$").is_match(&column);
            Some(if is_name {
                format!("{table}.{column}")
            } else {
                format!("({column}, in {table})")
            })
        })
    }
}

impl SemanticModel {
    /// An aggregate of `expr` over the model's rows, with no filter yet.
    pub fn aggregate(&self, expr: &str, aggregation: &Aggregation) -> Option<Aggregate> {
        let mut expression = match aggregation.agg.as_str() {
            "average" => format!("avg({expr})"),
            "count_distinct" => format!("count(DISTINCT {expr})"),
            "sum_boolean" => format!("sum(CASE WHEN {expr} THEN 1 ELSE 0 END)"),
            "percentile" => format!(
                "percentile({expr}, {})",
                aggregation.agg_params["percentile"]
            ),
            function => format!("{function}({expr})"),
        };
        let balance = &aggregation.non_additive_dimension;
        if let Some(dimension) = balance["name"].as_str() {
            let choice = balance["window_choice"].as_str().unwrap_or("max");
            let column = self.column(dimension)?;
            expression += &format!(" of only the rows with the period's {choice}({column})");
            for entity in
                Vec::<String>::deserialize(&balance["window_groupings"]).unwrap_or_default()
            {
                expression += &format!(" for each {}", self.column(&entity)?);
            }
        }
        Some(Aggregate {
            table: self.table()?,
            expression,
            filters: Vec::new(),
            time_column: self.time_column(aggregation.agg_time_dimension.as_ref()),
        })
    }

    fn time_column(&self, dimension: Option<&String>) -> Option<String> {
        let defaults = self.defaults.as_ref();
        let usual = defaults.and_then(|defaults| defaults.agg_time_dimension.as_ref());
        self.column(dimension.or(usual)?)
    }

    /// The SQL of the dimension or entity with this name.
    fn column(&self, name: &str) -> Option<String> {
        if let Some(dimension) = self.dimensions.iter().find(|known| known.name == name) {
            return Some(dimension.expr.clone().unwrap_or_else(|| name.to_owned()));
        }
        let entity = self.entities.iter().find(|known| known.name == name)?;
        Some(entity.column())
    }

    fn is_identified_by(&self, entity: &str) -> bool {
        let is_own = |known: &Entity| known.name == entity && known.r#type != "foreign";
        self.primary_entity.as_deref() == Some(entity) || self.entities.iter().any(is_own)
    }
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

impl SemanticMeasure {
    fn aggregate(&self, model: &SemanticModel) -> Option<Aggregate> {
        model.aggregate(self.expr.as_ref().unwrap_or(&self.name), &self.aggregation)
    }
}
