//! What the engines' own functions do with rows.

use sqlparser::ast::{Function, FunctionArguments};

use super::calls::name_of;

/// How an aggregate folds its rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Aggregate {
    Sum,
    Count,
    Average,
    Highest,
    Lowest,
    /// Gives one of the values, as `any_value` and `mode` do.
    Pick,
    /// Any other figure, such as a median.
    Statistic,
    /// Keeps the values themselves, in a list.
    Gather,
}

const PICKS: &str = "\
    any_value anyheavy anylast arbitrary arg_max arg_max_null arg_max_nulls_last arg_min \
    arg_min_null arg_min_nulls_last argmax argmin bool_and bool_or booland_agg boolor_agg every \
    first last logical_and logical_or max_by min_by mode";
const STATISTICS: &str = "\
    approx_count_distinct approx_distinct approx_percentile approx_quantile avgweighted bit_and \
    bit_or bit_xor bitand_agg bitor_agg bitwise_and_agg bitwise_or_agg checksum_agg corr \
    covar_pop covar_samp covarpop covarsamp decimal_average deltasum entropy \
    exponentialmovingaverage geomean geometric_mean groupbitand groupbitor groupbitxor hash_agg \
    hll intervallengthsum kurtosis kurtosis_pop kurtpop kurtsamp mad mannwhitneyutest \
    percentile_cont percentile_disc product \
    range_intersect_agg rankcorr regr_avgx regr_avgy regr_count regr_intercept regr_r2 \
    regr_slope regr_sxx regr_sxy regr_syy reservoir_quantile retention sem sequencecount \
    sequencematch simplelinearregression skew skewness skewpop skewsamp sparkbar st_centroid_agg \
    st_extent st_intersection_agg std stddev stddev_pop stddev_samp stddevpop stddevpopstable \
    stddevsamp stddevsampstable stdev stdevp studentttest sumcount sumwithoverflow uniq \
    uniqcombined uniqcombined64 uniqexact uniqhll12 uniqupto var var_pop var_samp variance \
    variance_pop variance_samp varp varpop varpopstable varsamp varsampstable weighted_avg \
    welchttest windowfunnel";
const GATHERS: &str = "\
    approx_most_frequent approx_quantiles approx_set approx_top_count approx_top_k \
    approx_top_sum array_agg array_concat_agg array_union_agg array_unique_agg arrayagg \
    bitstring_agg group_concat groupconcat groupuniqarray histogram histogram_exact \
    json_agg json_agg_strict json_arrayagg json_group_array json_group_object json_object_agg \
    json_objectagg jsonb_agg jsonb_agg_strict jsonb_group_array jsonb_group_object \
    jsonb_object_agg list listagg lttb make_set_digest map_agg map_union merge merge_set_digest multimap_agg \
    numeric_histogram object_agg qdigest_agg range_agg reduce_agg st_collect st_union_agg \
    string_agg tdigest_agg topk topkweighted xmlagg";
const RANDOM: &str = "\
    clock_timestamp gen_random_uuid generate_uuid generateuuidv4 newid rand rand32 rand64 \
    randcanonical random random_normal randomblob seq4 seq8 uniform uuid uuid_string uuidv4 \
    uuidv7";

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
            // A third argument asks for that many values.
            _ if is_among(PICKS, name) && arguments >= 3 => Self::Gather,
            _ if is_among(PICKS, name) => Self::Pick,
            // ClickHouse has a family of each of these.
            _ if name.starts_with("grouparray") || name.starts_with("quantiles") => Self::Gather,
            _ if name.starts_with("quantile") || name.starts_with("median") => Self::Statistic,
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

/// For a function such as `countIf`, whose last argument is a condition, the plain aggregate's
/// name.
pub fn without_condition(name: &str) -> Option<&str> {
    let plain = name.strip_suffix("_if").or(name.strip_suffix("if"))?;
    Aggregate::named(plain, 1).map(|_| plain)
}

/// The kind of a ClickHouse aggregate that has an ending, such as `sumMerge`.
pub fn with_ending(name: &str) -> Aggregate {
    let plain = name.strip_suffix("merge").or(name.strip_suffix("array"));
    match plain.and_then(|plain| Aggregate::named(plain, 1)) {
        None | Some(Aggregate::Gather) => Aggregate::Gather,
        Some(_) => Aggregate::Statistic,
    }
}

/// Whether two calls with the same arguments can differ.
pub fn is_random(name: &str) -> bool {
    is_among(RANDOM, name)
}

/// `names` is a list separated by spaces.
pub fn is_among(names: &str, name: &str) -> bool {
    names.split_ascii_whitespace().any(|known| known == name)
}
