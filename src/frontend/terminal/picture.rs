//! Shows a picture in the terminals that can, and saves it for the others.

use std::io::Write;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// How many columns of text a picture is wide.
const COLUMNS: usize = 80;
/// The most that one of kitty's escape sequences may hold.
const KITTY_CHUNK: usize = 4096;

/// Prints a PNG, or else the path of a new file that holds it, and that only its owner can read.
///
/// # Errors
/// Fails when the file cannot be written.
pub fn show(png: &[u8]) -> Result<()> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    // Under tmux or screen, the variables of the outer terminal remain, but its pictures do not
    // pass.
    let is_nested = !variable("TMUX").is_empty() || !variable("STY").is_empty();
    let mut out = std::io::stdout();
    match (variable("TERM").as_str(), variable("TERM_PROGRAM").as_str()) {
        ("xterm-kitty" | "xterm-ghostty", _) if !is_nested => {
            let encoded = STANDARD.encode(png);
            let mut chunks = encoded.as_bytes().chunks(KITTY_CHUNK).peekable();
            let mut keys = format!("a=T,f=100,q=2,c={COLUMNS},");
            while let Some(chunk) = chunks.next() {
                let has_more = u8::from(chunks.peek().is_some());
                write!(out, "\x1b_G{}m={has_more};", std::mem::take(&mut keys))?;
                out.write_all(chunk)?;
                write!(out, "\x1b\\")?;
            }
            writeln!(out)?;
        }
        (_, "iTerm.app" | "WezTerm") if !is_nested => {
            let keys = format!("inline=1;size={};width={COLUMNS}", png.len());
            writeln!(out, "\x1b]1337;File={keys}:{}\x07", STANDARD.encode(png))?;
        }
        _ => {
            let file = tempfile::Builder::new()
                .prefix("countersign-chart-")
                .suffix(".png")
                .tempfile();
            let (mut file, path) = file.context("cannot save the chart")?.keep()?;
            file.write_all(png)?;
            writeln!(out, "The chart is in {}", path.display())?;
        }
    }
    Ok(())
}
