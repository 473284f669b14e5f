//! What Prometheus scrapes. Labels are constants, so none can hold a user's text.

use std::fmt;
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Registry, Unit};

/// The media type of what [`Metrics`] displays.
pub const METRICS_MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The upper ends of each histogram's buckets, in seconds. Three is the platforms' limit for a
/// click.
const BUCKETS: [f64; 12] = [
    0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 3.0, 5.0, 10.0, 30.0, 60.0, 300.0,
];

/// Every figure that this process keeps. [`Metrics::default`] says what each means.
pub struct Metrics {
    pub turns: Tally,
    pub clicks: Tally,
    pub drafts: Tally,
    pub queries: Tally,
    pub posts: Tally,
    pub model_calls: Tally,
    pub model_tokens: Tally,
    pub wordings_rejected: Tally,
    pub card_wait: Waits,
    pub click_wait: Waits,
    pub query_wait: Waits,
    pub model_wait: Waits,
    pub answer_wait: Waits,
    pub threads_held: Gauge,
    registry: Registry,
}

/// A counter that is split by one label.
pub struct Tally {
    label: &'static str,
    counters: Family<[(&'static str, &'static str); 1], Counter>,
}

/// A histogram of how long people waited.
pub struct Waits(Histogram);

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("countersign");
        let threads_held = Gauge::default();
        registry.register(
            "threads_held",
            "Threads that are leased",
            threads_held.clone(),
        );
        let into = &mut registry;
        Self {
            turns: Tally::register(into, "turns", "outcome", "Turns that have ended"),
            clicks: Tally::register(into, "clicks", "result", "Clicks and forms"),
            drafts: Tally::register(
                into,
                "drafts",
                "result",
                "Drafts that the guard and the database have judged",
            ),
            queries: Tally::register(
                into,
                "queries",
                "result",
                "Approved statements that were run",
            ),
            posts: Tally::register(
                into,
                "posts",
                "result",
                "Posts that were delivered or given up",
            ),
            model_calls: Tally::register(into, "model_calls", "result", "Calls to the model"),
            model_tokens: Tally::register(
                into,
                "model_tokens",
                "direction",
                "Tokens that the model read and wrote",
            ),
            wordings_rejected: Tally::register(
                into,
                "wordings_rejected",
                "reason",
                "Wordings that were withheld",
            ),
            card_wait: Waits::register(
                into,
                "card_wait",
                "From a mention to the delivery of its first card",
            ),
            click_wait: Waits::register(
                into,
                "click_wait",
                "From the arrival of a click to its stored decision",
            ),
            query_wait: Waits::register(
                into,
                "query_wait",
                "How long an approved statement took, queueing included",
            ),
            model_wait: Waits::register(
                into,
                "model_wait",
                "How long a call to the model took, queueing included",
            ),
            answer_wait: Waits::register(
                into,
                "answer_wait",
                "From an approval to the delivery of its answer",
            ),
            threads_held,
            registry,
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        encode(f, &self.registry)
    }
}

impl Tally {
    fn register(registry: &mut Registry, name: &str, label: &'static str, help: &str) -> Self {
        let counters = Family::default();
        registry.register(name, help, counters.clone());
        Self { label, counters }
    }

    pub fn add(&self, value: &'static str, amount: u64) {
        self.counters
            .get_or_create(&[(self.label, value)])
            .inc_by(amount);
    }

    pub fn get(&self, value: &'static str) -> u64 {
        self.counters.get_or_create(&[(self.label, value)]).get()
    }
}

impl Waits {
    fn register(registry: &mut Registry, name: &str, help: &str) -> Self {
        let histogram = Histogram::new(BUCKETS);
        registry.register_with_unit(name, help, Unit::Seconds, histogram.clone());
        Self(histogram)
    }

    pub fn observe(&self, wait: Duration) {
        self.0.observe(wait.as_secs_f64());
    }

    /// Counts a wait that began at this time by the store's clock, and has just ended.
    pub fn observe_since(&self, began_ms: i64) {
        let wait_ms = jiff::Timestamp::now().as_millisecond() - began_ms;
        self.observe(Duration::from_millis(
            wait_ms.try_into().unwrap_or_default(),
        ));
    }
}
