//! Types and units. Nothing here does I/O, but for looking up the time zone.
//!
//! Whatever derives `Serialize` is stored in spools or sent between releases by field name, so a
//! field may be added with a default, and renamed only with `#[serde(rename)]`.

pub mod access;
pub mod accounting;
pub mod agent;
pub mod aliases;
pub mod backfill;
pub mod binding;
pub mod cache;
pub mod calendar;
pub mod cluster;
pub mod collections;
pub mod complex;
pub mod config;
pub mod contact;
pub mod credentials;
pub mod demand;
pub mod details;
pub mod dialect;
pub mod efficiency;
pub mod end_command;
pub mod ending;
pub mod event;
pub mod fair_share;
pub mod finding;
pub mod gpu;
pub mod gpu_use;
pub mod holds;
pub mod host_names;
pub mod ids;
pub mod job;
pub mod job_set;
pub mod launch;
pub mod limits;
pub mod lines;
pub mod list_edit;
pub mod load;
pub mod machines;
pub mod maintenance;
mod matching;
pub mod number_set;
pub mod occupation;
pub mod parallel_task;
pub mod pattern;
pub mod pool;
pub mod preemption;
pub mod progress;
pub mod queue;
pub mod quota;
pub mod refusal;
pub mod refused_memory;
pub mod remote;
pub mod reservation;
pub mod resource_map;
pub mod retries;
pub mod run;
pub mod run_times;
pub mod selection;
pub mod session;
pub mod setting;
pub mod settings;
pub mod share_tree;
pub mod standing;
pub mod statistics;
pub mod streams;
pub mod tally;
pub mod task_life;
pub mod tasks;
pub mod time;
pub mod value;
pub mod worker;

/// For `skip_serializing_if`: stored records leave out what has its default value.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
