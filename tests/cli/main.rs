//! The commands, tried from outside. Each test has a spool of its own, and needs no root.

mod accounting;
mod cell;
mod dependencies;
mod environment;
mod interactive;
mod mistakes;
mod native;
mod other_sites;
mod quota_scenario;
mod recovery;
mod spool;
