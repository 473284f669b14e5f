//! dbt's metrics. Up to dbt 1.11 a simple one names a measure; from 1.12 it can hold its aggregate.

use serde::Deserialize;
use serde_json::Value;

use super::semantic::{Aggregation, SemanticLayer, SemanticModel};
use crate::agent::knowledge::metric::{Formula, Metric};

#[derive(Deserialize)]
struct MetricNode {
    name: String,
    label: Option<String>,
    description: Option<String>,
    r#type: String,
    type_params: MetricParameters,
    filter: Option<WhereFilters>,
}

/// What a metric is made from. Its type says which fields are set.
#[derive(Deserialize)]
struct MetricParameters {
    measure: Option<MetricInput>,
    metric_aggregation_params: Option<OwnAggregation>,
    expr: Option<String>,
    numerator: Option<MetricInput>,
    denominator: Option<MetricInput>,
    metrics: Option<Vec<MetricInput>>,
    window: Option<TimeWindow>,
    grain_to_date: Option<String>,
    cumulative_type_params: Option<Accumulation>,
    conversion_type_params: Option<Conversion>,
}

/// The aggregate of a simple metric that names no measure.
#[derive(Deserialize)]
struct OwnAggregation {
    semantic_model: String,
    #[serde(flatten)]
    aggregation: Aggregation,
}

/// A measure or another metric, as one metric uses it.
#[derive(Deserialize)]
struct MetricInput {
    name: String,
    alias: Option<String>,
    filter: Option<WhereFilters>,
    offset_window: Option<TimeWindow>,
    offset_to_grain: Option<String>,
}

/// The period over which a cumulative metric adds up.
#[derive(Deserialize)]
struct Accumulation {
    metric: Option<MetricInput>,
    window: Option<TimeWindow>,
    grain_to_date: Option<String>,
}

/// One event that leads to another, for the same entity.
#[derive(Deserialize)]
struct Conversion {
    entity: String,
    calculation: Option<String>,
    base_measure: Option<MetricInput>,
    base_metric: Option<MetricInput>,
    conversion_measure: Option<MetricInput>,
    conversion_metric: Option<MetricInput>,
    window: Option<TimeWindow>,
}

#[derive(Deserialize)]
struct TimeWindow {
    count: u32,
    granularity: String,
}

/// Conditions that must all hold.
#[derive(Deserialize)]
struct WhereFilters {
    where_filters: Vec<WhereFilter>,
}

/// SQL in which dimensions stand as Jinja calls.
#[derive(Deserialize)]
struct WhereFilter {
    where_sql_template: String,
}

/// Every metric, and then each measure that no simple metric stands for or that another metric
/// refers to.
///
/// A metric of another form, as from before dbt 1.6, is skipped.
pub fn read(nodes: impl Iterator<Item = Value>, layer: &SemanticLayer) -> Vec<Metric> {
    let nodes: Vec<MetricNode> = nodes
        .filter_map(|node| serde_json::from_value(node).ok())
        .collect();
    let mut metrics: Vec<Metric> = nodes.iter().filter_map(|node| node.read(layer)).collect();
    for measure in layer.measures_as_metrics() {
        let name = &measure.name;
        let is_taken = nodes.iter().any(|node| node.name == *name);
        let has_metric = nodes.iter().any(|node| node.stands_for(name));
        let is_input = metrics.iter().any(|metric| match &metric.formula {
            Formula::Composed { inputs, .. } => inputs.contains(name),
            Formula::Aggregate(_) => false,
        });
        if !is_taken && (is_input || !has_metric) {
            metrics.push(measure);
        }
    }
    metrics
}

impl MetricNode {
    fn stands_for(&self, measure: &str) -> bool {
        let own_measure = self.type_params.measure.as_ref();
        self.r#type == "simple" && own_measure.is_some_and(|own| own.name == measure)
    }

    fn read(&self, layer: &SemanticLayer) -> Option<Metric> {
        let formula = match self.r#type.as_str() {
            "simple" => self.simple(layer)?,
            "ratio" => self.ratio(layer)?,
            "derived" => self.derived(layer)?,
            "cumulative" => self.cumulative(layer)?,
            "conversion" => self.conversion(layer)?,
            _ => return None,
        };
        Some(Metric {
            name: self.name.clone(),
            label: self.label.clone(),
            description: self.description.clone(),
            formula,
        })
    }

    fn simple(&self, layer: &SemanticLayer) -> Option<Formula> {
        let parameters = &self.type_params;
        let (model, mut aggregate) = match &parameters.metric_aggregation_params {
            Some(own) => {
                let model = layer.model(&own.semantic_model)?;
                let expr = parameters.expr.as_ref().unwrap_or(&self.name);
                (model, model.aggregate(expr, &own.aggregation)?)
            }
            None => layer.measure(&parameters.measure.as_ref()?.name)?,
        };
        let of_measure = parameters.measure.iter().map(|measure| &measure.filter);
        for filter in of_measure.chain([&self.filter]) {
            aggregate
                .filters
                .extend(conditions(filter, Some(model), layer));
        }
        Some(Formula::Aggregate(aggregate))
    }

    fn ratio(&self, layer: &SemanticLayer) -> Option<Formula> {
        let numerator = self.type_params.numerator.as_ref()?;
        let denominator = self.type_params.denominator.as_ref()?;
        let text = format!(
            "{} divided by {}",
            numerator.describe(layer),
            denominator.describe(layer)
        );
        Some(self.composed(text, [numerator, denominator], layer))
    }

    fn derived(&self, layer: &SemanticLayer) -> Option<Formula> {
        let inputs = self.type_params.metrics.as_ref()?;
        let mut text = self.type_params.expr.clone()?;
        for input in inputs {
            let term = input.alias.as_ref().unwrap_or(&input.name);
            let meaning = input.describe(layer);
            if *term != meaning {
                text += &format!("; {term} is {meaning}");
            }
        }
        Some(self.composed(text, inputs, layer))
    }

    fn cumulative(&self, layer: &SemanticLayer) -> Option<Formula> {
        let parameters = &self.type_params;
        let nested = parameters.cumulative_type_params.as_ref();
        let input = nested.and_then(|nested| nested.metric.as_ref());
        let input = input.or(parameters.measure.as_ref())?;
        let window = nested.and_then(|nested| nested.window.as_ref());
        let grain = nested.and_then(|nested| nested.grain_to_date.as_ref());
        let period = match (
            window.or(parameters.window.as_ref()),
            grain.or(parameters.grain_to_date.as_ref()),
        ) {
            (Some(window), _) => format!("the {} up to each date", window.describe()),
            (None, Some(grain)) => format!("the {grain} to date"),
            (None, None) => "all time up to each date".to_owned(),
        };
        let text = format!("{} over {period}", input.describe(layer));
        Some(self.composed(text, [input], layer))
    }

    fn conversion(&self, layer: &SemanticLayer) -> Option<Formula> {
        let conversion = self.type_params.conversion_type_params.as_ref()?;
        let base = conversion.base_metric.as_ref();
        let base = base.or(conversion.base_measure.as_ref())?;
        let goal = conversion.conversion_metric.as_ref();
        let goal = goal.or(conversion.conversion_measure.as_ref())?;
        let is_count = conversion.calculation.as_deref() == Some("conversions");
        let mut text = format!(
            "the {} of {} that {} follows for the same {}",
            if is_count { "number" } else { "share" },
            base.describe(layer),
            goal.describe(layer),
            conversion.entity
        );
        if let Some(window) = &conversion.window {
            text += &format!(" within {}", window.describe());
        }
        Some(self.composed(text, [base, goal], layer))
    }

    fn composed<'a>(
        &self,
        mut text: String,
        inputs: impl IntoIterator<Item = &'a MetricInput>,
        layer: &SemanticLayer,
    ) -> Formula {
        for condition in conditions(&self.filter, None, layer) {
            text += &format!("; only where {condition}");
        }
        let inputs = inputs.into_iter().map(|input| input.name.clone()).collect();
        Formula::Composed { text, inputs }
    }
}

impl MetricInput {
    fn describe(&self, layer: &SemanticLayer) -> String {
        let mut text = self.name.clone();
        for condition in conditions(&self.filter, None, layer) {
            text += &format!(" (only where {condition})");
        }
        if let Some(window) = &self.offset_window {
            text += &format!(" {} earlier", window.describe());
        }
        if let Some(grain) = &self.offset_to_grain {
            text += &format!(" at the start of the {grain}");
        }
        text
    }
}

impl TimeWindow {
    fn describe(&self) -> String {
        crate::render::count(self.count.into(), &self.granularity)
    }
}

fn conditions(
    filters: &Option<WhereFilters>,
    own: Option<&SemanticModel>,
    layer: &SemanticLayer,
) -> Vec<String> {
    let filters = filters.iter().flat_map(|filters| &filters.where_filters);
    filters
        .map(|filter| layer.as_sql(&filter.where_sql_template, own))
        .collect()
}
