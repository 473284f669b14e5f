//! Logs, traces and metrics.

mod telemetry;
