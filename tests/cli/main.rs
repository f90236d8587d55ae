//! The commands, tried from outside. Each test has a spool of its own. Those that need root are marked as ignored.

mod accounting;
mod cache;
mod cell;
mod configuration;
mod containment;
mod dependencies;
mod environment;
mod faults;
mod gpus;
mod hooks;
mod interactive;
mod kill_points;
mod limits;
mod memory;
mod mistakes;
mod native;
mod other_sites;
mod quota_scenario;
mod recovery;
mod reports;
mod reservations;
mod shared;
mod spool;
mod text;
