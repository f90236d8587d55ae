//! What `qalter` says that it has changed.

use crate::model::collections::SortIndirectly;
use crate::model::demand::{Demand, Strength};
use crate::model::ids::{JobId, TaskName};
use crate::model::job::DependencyKind;
use crate::model::setting::Setting;
use crate::protocol::Notice;

/// In Grid Engine's order. `old` is the job's demand before the change.
pub fn notices(
    job: JobId,
    old: &Demand,
    settings: &[&Setting],
    predecessors: &dyn Fn(DependencyKind) -> Notice,
) -> Vec<Notice> {
    let altered = |rank: u8, aspect: &str| {
        (rank, Notice::Altered { task: TaskName { job, task: None }, aspect: aspect.to_owned() })
    };
    let assigned = |rank, aspect: &str, value| (rank, Notice::Assigned { job, aspect: aspect.to_owned(), value });
    let mut ranked = Vec::new();
    for setting in settings {
        let notice = match &*setting.plain() {
            Setting::OverrideTickets(tickets) => assigned(0, "override tickets", i64::from(*tickets)),
            Setting::Priority(priority) => assigned(1, "scheduling priority", i64::from(*priority)),
            Setting::Share(share) => assigned(2, "job share", i64::from(*share)),
            Setting::Reservation(_) => altered(3, "advance reservation"),
            Setting::Deadline(_) => altered(4, "deadline time"),
            Setting::StartAfter(_) => altered(5, "start time"),
            Setting::Account(_) => altered(6, "account"),
            Setting::Directory(_) => altered(7, "working directory"),
            Setting::Errors(_) => altered(8, "stderr path list"),
            Setting::Input(_) => altered(9, "stdin path list"),
            Setting::Reserve(_) => altered(10, "reservation behaviour"),
            Setting::Merge(_) => altered(11, "output merge behaviour"),
            Setting::Resources(Strength::Hard, _) => altered(12, "hard resource list"),
            Setting::Resources(Strength::Soft, _) => altered(13, "soft resource list"),
            Setting::MailEvents(_) => altered(14, "mail options"),
            Setting::MailTo(_) => altered(15, "mail list"),
            Setting::Name(_) => altered(16, "job name"),
            Setting::Dependency(kind, _) => (17 + u8::from(*kind != DependencyKind::End), predecessors(*kind)),
            Setting::Notify => altered(19, "notify behaviour"),
            Setting::Output(_) => altered(20, "stdout path list"),
            Setting::Project(name) if old.project.as_ref() != Some(name) => altered(21, "project"),
            Setting::Parallel(_) => {
                ranked.push(altered(22, "parallel environment"));
                altered(24, "slot range")
            }
            Setting::Binding(_) => altered(23, "binding"),
            Setting::Queues(Strength::Hard, _) => altered(25, "hard queue list"),
            Setting::Queues(Strength::Soft, _) => altered(26, "soft queue list"),
            Setting::MasterQueues(_) => altered(27, "master hard queue list"),
            Setting::Rerun(_) => altered(28, "restart behaviour"),
            Setting::Shell(_) => altered(29, "shell list"),
            Setting::Variables(_) | Setting::Export(_) => altered(30, "environment"),
            Setting::Arguments(_) => altered(31, "script arguments"),
            Setting::ContextAdd(_) | Setting::ContextRemove(_) | Setting::ContextSet(_) => altered(32, "context"),
            Setting::MaxRunning(_) => altered(33, "task concurrency"),
            Setting::MasterResources(_) => altered(34, "master hard resource list"),
            Setting::SlaveResources(_) => altered(35, "slave hard resource list"),
            Setting::SlaveQueues(_) => altered(36, "slave hard queue list"),
            Setting::Allocation(_) | Setting::MasterAllocation(_) => altered(37, "allocation rule"),
            Setting::Concurrent(_) => altered(38, "concurrent start"),
            Setting::Department(_) => altered(39, "department"),
            Setting::Umask(_) => altered(40, "umask"),
            Setting::MaxFailures(_) => altered(41, "limit of failed tasks"),
            Setting::MaxRetries(_) => altered(42, "number of retries"),
            Setting::EndCommand(_) => altered(43, "end command"),
            _ => continue,
        };
        ranked.push(notice);
    }
    ranked.sort_indirectly_by_key(|(rank, _)| *rank);
    ranked.dedup();
    ranked.into_iter().map(|(_, notice)| notice).collect()
}
