//! The program's commands.

mod eval;
mod first_run;
mod recipes;
mod setup;
mod usage;
