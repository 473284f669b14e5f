//! What the engines' own functions do with rows.

use sqlparser::ast::{Function, FunctionArguments};

use crate::guard::calls::name_of;

/// How an aggregate folds its rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Aggregate {
    Sum,
    Count,
    Average,
    Highest,
    Lowest,
    /// It gives one of the values, as `any_value` and `mode` do.
    Pick,
    /// Any other figure, such as a median.
    Statistic,
    /// It keeps the values themselves, in a list.
    Gather,
}

const PICKS: &str = "any_value anyheavy anylast arbitrary arg_max arg_min argmax argmin bool_and \
    bool_or booland_agg boolor_agg every first last logical_and logical_or max_by min_by mode";
const STATISTICS: &str = "approx_count_distinct approx_distinct approx_percentile approx_quantile \
    avgweighted bit_and bit_or bit_xor corr covar_pop covar_samp entropy geomean geometric_mean \
    kurtosis mad median medianexact percentile_cont percentile_disc product quantile quantile_cont \
    quantile_disc quantileexact regr_intercept regr_r2 regr_slope skewness st_centroid_agg st_extent st_intersection_agg std stddev stddev_pop \
    stddev_samp stddevpop stddevsamp stdev stdevp uniq uniqcombined uniqexact var var_pop var_samp \
    variance varp varpop varsamp weighted_avg";
const GATHERS: &str = "approx_top_count approx_top_k array_agg array_concat_agg array_union_agg \
    array_unique_agg arrayagg group_concat grouparray groupconcat groupuniqarray histogram json_agg \
    json_agg_strict json_arrayagg json_group_array json_group_object json_object_agg json_objectagg \
    jsonb_agg jsonb_agg_strict jsonb_group_array jsonb_group_object jsonb_object_agg list listagg \
    map_agg multimap_agg object_agg st_collect st_union_agg string_agg topk xmlagg";
const RETURN_SETS: &str = "arrayjoin each generate_series generate_subscripts json_array_elements \
    json_array_elements_text json_each json_each_text json_object_keys json_to_recordset \
    jsonb_array_elements jsonb_array_elements_text jsonb_each jsonb_each_text jsonb_object_keys \
    jsonb_path_query jsonb_to_recordset regexp_split_to_table skeys string_to_table svals unnest";
const RANDOM: &str = "clock_timestamp gen_random_uuid generate_uuid generateuuidv4 newid rand rand32 \
    rand64 randcanonical random random_normal randomblob seq4 seq8 uniform uuid uuid_string uuidv4 uuidv7";

impl Aggregate {
    /// The aggregate with this name in lower case, when it is given so many arguments.
    pub fn named(name: &str, arguments: usize) -> Option<Self> {
        Some(match name {
            "sum" | "total" | "fsum" | "kahan_sum" | "sumkahan" => Self::Sum,
            "count" | "count_big" | "count_star" => Self::Count,
            "avg" | "favg" | "mean" => Self::Average,
            // With more arguments, SQLite's `min` and `max` compare within a row.
            "max" if arguments == 1 => Self::Highest,
            "min" if arguments == 1 => Self::Lowest,
            _ if is_among(PICKS, name) => Self::Pick,
            _ if is_among(STATISTICS, name) => Self::Statistic,
            _ if is_among(GATHERS, name) => Self::Gather,
            _ => return None,
        })
    }
}

/// Whether a call folds many rows into one.
pub fn is_aggregate(call: &Function) -> bool {
    let arguments = match &call.args {
        FunctionArguments::List(list) => list.args.len(),
        FunctionArguments::None | FunctionArguments::Subquery(_) => 0,
    };
    let name = name_of(call);
    let is_known = Aggregate::named(&name, arguments).is_some();
    call.over.is_none() && (is_known || without_condition(&name).is_some())
}

/// For a function such as `countIf`, whose last argument is a condition, the plain aggregate's name.
pub fn without_condition(name: &str) -> Option<&str> {
    let plain = name.strip_suffix("_if").or(name.strip_suffix("if"))?;
    Aggregate::named(plain, 1).map(|_| plain)
}

/// Whether it can give several rows, where the engine allows that in a select list.
pub fn returns_set(name: &str) -> bool {
    is_among(RETURN_SETS, name)
}

/// Whether two calls with the same arguments can differ.
pub fn is_random(name: &str) -> bool {
    is_among(RANDOM, name)
}

fn is_among(names: &str, name: &str) -> bool {
    names.split_ascii_whitespace().any(|known| known == name)
}
