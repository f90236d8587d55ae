//! The mail that a job has asked for with `-m`.

use crate::model::details::{Details, MailEvents};
use crate::model::event::Party;
use crate::model::job::Job;
use crate::model::launch::{Effect, Mail};
use crate::model::run::{Disposition, Run};
use crate::render::mail::{self, RunEvent};
use crate::state::Spool;
use crate::sys::user;

/// `None` unless the job has asked to hear of this.
pub(super) fn of(spool: &Spool, job: &Job, run: &Run, details: &Details, event: RunEvent<'_>) -> Option<Effect> {
    let asked_by = match event {
        RunEvent::Started => MailEvents::BEGIN,
        RunEvent::Suspended | RunEvent::Continued => MailEvents::SUSPEND,
        RunEvent::Ended(exit, Disposition::Finish) if exit.fault.is_none() => MailEvents::END,
        RunEvent::Ended(_, Disposition::Finish) => MailEvents::END | MailEvents::ABORT,
        RunEvent::Ended(..) => MailEvents::ABORT,
    };
    if !details.mail_events.intersects(asked_by) {
        return None;
    }
    let mailer = &spool.cluster().host(run.host())?.settings.mailer;
    Some(addressed(spool, job, details, mailer, mail::of_run(job, run, event)))
}

/// One for all the tasks of a job that ends without having run.
pub(in crate::ops) fn of_cancelled(spool: &Spool, job: &Job, details: &Details, reason: &str) -> Option<Effect> {
    let is_asked_for = details.mail_events.intersects(MailEvents::END | MailEvents::ABORT);
    let mailer = &spool.cluster().global.settings.mailer;
    is_asked_for.then(|| addressed(spool, job, details, mailer, mail::of_cancelled(job, reason)))
}

fn addressed(spool: &Spool, job: &Job, details: &Details, mailer: &str, (subject, body): (String, String)) -> Effect {
    Effect::Mail(Mail {
        sender: if job.demand.avoids_master {
            Some(user::NOBODY)
        } else {
            spool.header.credentials(details.origin.uid, details.origin.gid)
        },
        sender_name: None,
        mailer: mailer.to_owned(),
        to: details.recipients(&job.demand.owner),
        subject,
        body,
        job: Some(Party { job: job.id, owner: job.demand.owner.clone() }),
    })
}
