//! The mail that a job asked for with `-m`.

use super::Spool;
use super::endings::Disposition;
use crate::model::details::{Details, MailEvents};
use crate::model::ids::RunId;
use crate::model::job::Job;
use crate::model::launch::{Effect, Mail, Order};
use crate::model::run::{Exit, Run};
use crate::model::time::Timestamp;
use crate::store::Stored;
use crate::syntax::format;

impl Spool {
    /// `None` unless the job asked for one of these events.
    fn mail(
        &self,
        (job, run, details): (&Job, &Run, &Details),
        events: MailEvents,
        what: &str,
        facts: &[(&str, String)],
    ) -> Option<Effect> {
        let instance =
            self.cluster.instance(&run.grant.master.instance).filter(|_| details.mail_events.intersects(events))?;
        let noun = if job.attributes.array.is_some() { "Job-array task" } else { "Job" };
        let subject = format!("{noun} {} ({}) {what}", job.task_name(run.id.task), job.attributes.name);
        let place = [
            ("User", job.demand.owner.clone()),
            ("Queue", instance.name.to_string()),
            ("Host", instance.name.host.clone()),
        ];
        // A line that a job's own text began could be a command to the mailer.
        let line =
            |(label, value): &(&str, String)| format!(" {label:<16} = {}\n", value.replace(char::is_control, " "));
        let lines: String = place.iter().chain(facts).map(line).collect();
        let mailer = self.cluster.hosts[instance.host].settings.mailer.clone();
        Some(Effect::Mail(Mail {
            sender: self.credentials(details.origin.uid, details.origin.gid),
            mailer,
            to: details.recipients(&job.demand.owner),
            body: format!("{subject}\n{lines}"),
            subject,
        }))
    }

    pub(super) fn mail_for_start(&self, job: &Job, run: &Run, details: &Details) -> Option<Effect> {
        self.mail(
            (job, run, details),
            MailEvents::BEGIN,
            "Started",
            &[("Start Time", format::listing_time(run.started))],
        )
    }

    pub(super) fn mail_suspension(&mut self, id: RunId, order: Order) -> Stored {
        let (Some(job), Some(run)) = (self.jobs.get(&id.job), self.runs.get(&id)) else { return Ok(()) };
        let what = if order == Order::Suspend { "Suspended" } else { "Continued" };
        let mail = self.mail((job, run, &self.store.details(id.job)?), MailEvents::SUSPEND, what, &[]);
        self.pending.committed.effects.extend(mail);
        Ok(())
    }

    pub(super) fn mail_ending(
        &mut self,
        job: &Job,
        run: &Run,
        details: &Details,
        exit: &Exit,
        disposition: Disposition,
    ) {
        if details.mail_events.is_empty() {
            return;
        }
        let (events, what) = match (disposition, &exit.fault) {
            (Disposition::Finish, None) => (MailEvents::END, "Complete"),
            (Disposition::Finish, Some(_)) => (MailEvents::END | MailEvents::ABORT, "Aborted"),
            (Disposition::Park, _) => (MailEvents::ABORT, "Set in error state"),
            (Disposition::Return | Disposition::Restart, _) => (MailEvents::ABORT, "Rescheduled"),
        };
        let time = |moment: Option<Timestamp>| moment.map_or("<unknown>".to_owned(), format::listing_time);
        let mut facts = vec![
            ("Start Time", time(exit.began)),
            ("End Time", time(Some(exit.ended))),
            ("User Time", format::clock(exit.usage.user_time)),
            ("System Time", format::clock(exit.usage.system_time)),
            ("Wallclock Time", format::clock(exit.wallclock() as f64)),
            ("CPU", format::clock(exit.usage.cpu())),
            ("Max vmem", format::size(exit.usage.max_virtual_memory, 3)),
            ("Exit Status", exit.status.code().to_string()),
        ];
        facts.extend(exit.fault.as_ref().map(|fault| ("Reason", fault.reason.clone())));
        let mail = self.mail((job, run, details), events, what, &facts);
        self.pending.committed.effects.extend(mail);
    }
}
