//! The commands, tried from outside. Each test has a spool of its own, and needs no root.

mod accounting;
mod cell;
mod configuration;
mod dependencies;
mod environment;
mod hooks;
mod interactive;
mod mistakes;
mod native;
mod other_sites;
mod quota_scenario;
mod recovery;
mod reservations;
mod spool;
