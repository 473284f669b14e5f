//! Counters, in Prometheus's text format. Names and labels are constants, so none holds user text.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

type Label = (&'static str, &'static str);

#[derive(Default)]
pub struct Metrics(Mutex<BTreeMap<(&'static str, Label), u64>>);

impl Metrics {
    pub fn add(&self, name: &'static str, label: Label, amount: u64) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry((name, label)).or_default() += amount;
    }

    pub fn get(&self, name: &'static str, label: Label) -> u64 {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&(name, label)).copied().unwrap_or_default()
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut previous = "";
        for (&(name, (label, value)), count) in self.0.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            if std::mem::replace(&mut previous, name) != name {
                writeln!(f, "# TYPE countersign_{name} counter")?;
            }
            writeln!(f, "countersign_{name}{{{label}=\"{value}\"}} {count}")?;
        }
        Ok(())
    }
}
