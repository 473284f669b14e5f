//! The house rules, as tests on the source text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::regex;

/// One file under `src`.
struct Source {
    /// Relative to `src`, with forward slashes.
    path: String,
    text: String,
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut pending: Vec<PathBuf> = vec![root.clone()];
    let mut sources = Vec::new();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let path = path
                .strip_prefix(&root)
                .unwrap()
                .to_str()
                .unwrap()
                .replace('\\', "/");
            sources.push(Source { path, text });
        }
    }
    sources
}

/// Each top-level module's layer, as `lib.rs` gives it.
fn layers() -> BTreeMap<&'static str, u32> {
    let mut layers = BTreeMap::new();
    for section in include_str!("../src/lib.rs").split("// Layer ").skip(1) {
        for found in regex!(r"(?m)^mod (\w+);").captures_iter(section) {
            layers.insert(
                found.get(1).unwrap().as_str(),
                section[..1].parse().unwrap(),
            );
        }
    }
    layers
}

/// The top-level modules that some code names, however the path goes on.
fn modules_named(code: &str) -> Vec<&str> {
    let mut named = Vec::new();
    for found in regex!(r"\bcrate::(\w+|\{[^;]*)").captures_iter(code) {
        let path = found.get(1).unwrap().as_str();
        let starts = regex!(r"(?:^|[{,])\s*(\w+)").captures_iter(path);
        named.extend(starts.map(|start| start.get(1).unwrap().as_str()));
    }
    named
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let code = "use crate::model; use crate::{cli, slack::Slack}; crate::store::Store::open();";
    assert_eq!(modules_named(code), ["model", "cli", "slack", "store"]);
}

#[test]
fn a_layer_imports_only_from_itself_and_below() {
    let layers = layers();
    for Source { path, text } in sources() {
        if ["lib.rs", "main.rs"].contains(&path.as_str()) {
            continue;
        }
        let module = path.split(['/', '.']).next().unwrap();
        let own_layer = layers[module];
        for named in modules_named(&text) {
            let is_above = layers.get(named).is_some_and(|layer| *layer > own_layer);
            assert!(!is_above, "{path} imports {named}, from a higher layer");
        }
        let does_io = regex!(r"tokio|std::fs|::now\(\)").is_match(&text);
        assert!(
            own_layer > 1 || !does_io,
            "{path} does I/O or reads a clock"
        );
    }
}

#[test]
fn the_guard_never_singles_out_a_dialect() {
    let singles_out = regex!(r"[=!]= Dialect::|matches!\([^;{]*Dialect::|\buse .*Dialect::");
    for Source { path, text } in sources() {
        let is_wrong = path.starts_with("sql/guard/") && singles_out.is_match(&text);
        assert!(
            !is_wrong,
            "{path} should ask `Dialect::rules`, or match on every dialect"
        );
    }
}
