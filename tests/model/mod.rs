//! The clients of model APIs, and the built-in model.

#[cfg(feature = "builtin-model")]
mod builtin;
mod clouds;
mod servers;
