//! What the model is told, and what is made of its replies.

mod budgets;
pub mod drafting;
mod figures;
mod literals;
pub mod prompts;
mod series;
mod shops;
mod values;
