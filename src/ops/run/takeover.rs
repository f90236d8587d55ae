//! A new master, and what it makes of the runs that its hosts have started since its backup was made.

use crate::model::agent::LaterRun;
use crate::model::contact::Contact;
use crate::model::ids::RunId;
use crate::model::launch::Placement;
use crate::model::remote::Remote;
use crate::model::run::Run;
use crate::ops::context::Context;
use crate::ops::{OpResult, events, scheduler_log};
use crate::protocol::{Report, request};
use crate::render::events::Happening;
use crate::render::log::Trouble;
use crate::render::notices;
use crate::state::Spool;
use crate::sys::OnFile;
use crate::sys::membership::Membership;

/// So that no host can use up the numbers of jobs.
const MOST_LATER_JOBS: u32 = 10_000_000;

pub(in crate::ops) fn take_over(spool: &mut Spool, cx: &Context, _: &request::TakeOver) -> OpResult<Report> {
    spool.take_hosts_over();
    let mut notices = Vec::new();
    events::record(spool, cx, Happening::TookOver);
    // Commands on a machine that was one of the hosts must no longer go to its agent.
    if let Some(record) = Membership::read(&Membership::path_for(spool.header.id())) {
        let (master, folder) = (spool.header.host().to_owned(), spool.layout().folder.clone());
        let own = Membership {
            generation: spool.site.generation(),
            master,
            folder,
            remote_folder: None,
            has_folder: true,
            ..record
        };
        if let Err(error) = own.enrol().on_file("write", &Membership::path_for(own.spool)) {
            notices.push(notices::old_membership_stays(&error));
        }
    }
    Ok(cx.report(spool, notices))
}

/// A run whose task waits in the backup is taken up, so that it does not start again. Any other is left to run.
pub(super) fn hear_later_runs(spool: &mut Spool, host: &str) {
    if !spool.site.is_unheard(host) {
        return;
    }
    let Some(Contact::Up { boot, findings, .. }) = spool.hosts.contact(host).cloned() else { return };
    let later_runs = match findings {
        // It was started for the spool that the backup has replaced, and is about to start again.
        Some(findings) if findings.generation != spool.site.generation() => return,
        Some(findings) => findings.later_runs,
        None => Vec::new(),
    };
    let (serials, mut spared) = (spool.site.spared(host).serials, Vec::new());
    for LaterRun { id, placement } in later_runs.into_iter().filter(|run| serials.contains(&run.id.serial)) {
        match placement.and_then(|placement| run_for(spool, id, placement, host, &boot)) {
            Some(run) => spool.add_run(run),
            None => {
                scheduler_log::log_error(spool, &Trouble::UnknownRun { run: id, host });
                spared.push(id);
                // Users know that number, and the job's output files have it.
                if id.job.0.saturating_sub(spool.header.last_job().0) <= MOST_LATER_JOBS {
                    spool.header.use_job_numbers_through(id.job);
                }
            }
        }
    }
    spool.site.note_later_runs(host, spared);
}

fn run_for(spool: &Spool, id: RunId, placement: Placement, host: &str, boot: &str) -> Option<Run> {
    let Placement { submitted, started, grant, cores, resource_ids } = placement;
    let job = spool.jobs.get(id.job).filter(|job| job.submitted == submitted)?;
    let position = job.range().position_of(id.task).filter(|position| job.tasks.waiting.contains(*position))?;
    let is_possible = grant.master.instance.host == host
        && grant.shares().all(|share| spool.cluster().instance(&share.instance).is_some());
    is_possible.then(|| Run {
        restarted: job.tasks.restarted.contains(position),
        cores,
        resource_ids,
        remote: Some(Remote { sent: Some(boot.to_owned()), has_begun: true, ..Remote::default() }),
        ..Run::new(id, started.min(spool.now()), spool.header.boot(), job.demand.clone(), grant)
    })
}
