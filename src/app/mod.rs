//! One job's way through the system. It knows no platform's wire format.

pub mod bot;
pub mod chat;
pub mod intake;
pub mod worker;
