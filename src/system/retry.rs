//! The pacing of retries. `backon` runs the loop, and each caller says which failures pass.

use std::time::Duration;

use reqwest::header::HeaderMap;

/// The pause after each failure in turn, without end. `take` limits the number of retries.
pub fn backoffs(most: Duration) -> impl Iterator<Item = Duration> {
    (1..).map(move |failures| backoff(failures, most))
}

/// Half a second after the first failure, doubling up to `most`, less up to a quarter at random.
pub fn backoff(failures: u32, most: Duration) -> Duration {
    (Duration::from_millis(250) * 2_u32.pow(failures.min(16)))
        .min(most)
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// How long the server asks us to wait.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |name, scale: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * scale).ok()
    };
    let date = || {
        let at = jiff::fmt::rfc2822::parse(header("retry-after")?)
            .ok()?
            .timestamp();
        at.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    seconds("retry-after-ms", 0.001)
        .or_else(|| seconds("retry-after", 1.0))
        .or_else(date)
}
