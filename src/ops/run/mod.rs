//! Operations on runs: starting, suspending and ending them, here and on other hosts.

mod agents;
mod breach;
mod end;
mod environment;
mod launch;
mod links;
pub(super) mod mail;
mod parallel_tasks;
mod records;
mod remote;
mod resource_ids;
mod setup;
mod start;
mod suspension;
mod takeover;
mod unknown_hosts;

pub use end::end_run;
pub(super) use end::{is_rerunnable, stop};
pub use launch::relaunch;
pub use links::links;
pub(super) use parallel_tasks::{account_task, account_task_by_line, grant_task};
pub(super) use records::{record_of_run, record_without_run};
pub(super) use remote::{hear_link, recall};
pub(super) use setup::Setup;
pub(super) use start::dispatch;
pub use start::{pass_if_due, watched_runs};
pub(super) use suspension::{Suspensions, review_orders, suspensions, throttle};
pub(super) use takeover::take_over;
pub(super) use unknown_hosts::{give_up_on_unknown_hosts, is_out_of_reach};
