//! A spool that is opened on another machine than the last time: whether it may move here, and what that changes.

use std::rc::Rc;

use super::header::Machine;
use super::hosts::Hosts;
use super::open_error::OpenError;
use super::queues::Queues;
use super::reservations::Reservations;
use crate::model::config::{Config, Kind, Object};
use crate::model::contact::Contact;
use crate::model::ids::JobId;
use crate::model::remote::{Gateway, Route};
use crate::store::{Store, Stored};
use crate::syntax::config::schema::VIA;
use crate::syntax::config::{fresh, renaming};
use crate::syntax::route;

/// When a spool that another machine used last becomes this one's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adoption {
    /// For links and the like, which may have outlived its move away from here.
    Never,
    IfIdle,
    Always,
}

/// From one machine to another, with all that names a machine.
pub(super) struct Move<'a> {
    pub from: &'a Machine,
    pub to: &'a Machine,
    pub config: &'a mut Config,
    pub queues: &'a mut Queues,
    pub hosts: &'a Hosts,
    pub store: &'a Store,
}

impl Move<'_> {
    pub fn make(mut self, adoption: Adoption, is_shared: bool) -> Result<(), OpenError> {
        let master = self.from.host.clone();
        // A new name on the same kernel is a new container, and the same name on a new kernel is a reboot.
        let is_other_kernel = self.to.boot != self.from.boot;
        let has_runs_there = is_other_kernel && self.store.runs()?.iter().any(|run| run.remote.is_none());
        let is_site = is_shared && route::has_ssh_hosts(self.config);
        match (self.name_among(Kind::Host), self.name_among(Kind::SubmitHost), adoption) {
            (_, _, Adoption::Never) => Err(OpenError::OutsideSite(master)),
            (_, _, Adoption::IfIdle) if has_runs_there => Err(OpenError::Elsewhere(master)),
            (Some(host), _, Adoption::IfIdle) | (_, Some(host), Adoption::IfIdle) => {
                Err(OpenError::OnOtherHost { host, master })
            }
            (_, _, Adoption::IfIdle) if is_site && is_other_kernel => Err(OpenError::OutsideSite(master)),
            (Some(host), ..) => {
                self.promote(&host);
                Ok(())
            }
            (None, login, _) => {
                if let Some(login) = login {
                    self.config.put(Kind::SubmitHost, Object::named(&login));
                }
                Ok(self.rename()?)
            }
        }
    }

    /// What this machine is called, if it is one of the spool's other execution hosts, or one of its login hosts.
    fn name_among(&self, kind: Kind) -> Option<String> {
        let is_this_machine = |name: &str| is_same_machine(name, &self.to.host);
        let mut others = self.config.all(kind).filter(|host| host.name != self.from.host);
        let found = others.find(|host| match route::of(host) {
            Some(Route { gateway: Gateway::Ssh { address }, .. }) => {
                // A host that is reached over SSH may share its kernel with the spool's own machine.
                let has_our_boot = self.to.boot != self.from.boot
                    && matches!(self.hosts.contact(&host.name), Some(Contact::Up { boot, .. }) if *boot == self.to.boot);
                has_our_boot || is_this_machine(&host.name) || address.rsplit('@').next().is_some_and(is_this_machine)
            }
            _ => kind == Kind::Host && is_this_machine(&host.name),
        });
        found.map(|host| host.name.clone())
    }

    /// This machine keeps its own name and queues. The old one's jobs must not run here, so no way leads there any more.
    fn promote(&mut self, own: &str) {
        if let Some(mut old) = self.config.get(Kind::Host, &self.from.host).cloned() {
            old.fields.retain(|field, via| field != VIA || via != route::LOCAL);
            self.config.put(Kind::Host, old);
        }
        if let Some(host) = self.config.get(Kind::Host, own).filter(|host| !host.fields.contains_key(VIA)) {
            self.config.put(Kind::Host, host.clone().with(VIA, route::LOCAL));
        }
    }

    /// This machine takes the old one's place, wherever that is named.
    fn rename(self) -> Stored {
        let (old, new) = (&self.from.host, &self.to.host);
        *self.config = renaming::rename_host(self.config, old, new);
        fresh::follow_processors(self.config, self.from.processors, self.to.processors);
        self.queues.rename_host(old, new);
        for mut run in self.store.runs()? {
            run.grant.rename_host(old, new);
            for held in run.resource_ids.iter_mut().filter(|held| held.host == *old) {
                held.host.clone_from(new);
            }
            self.store.put_run(&run)?;
        }
        for (_, mut job) in self.store.all_jobs()? {
            Rc::make_mut(&mut job.demand).rename_host(old, new);
            self.store.put_job(&job)?;
        }
        let mut last = JobId(0);
        while let page @ [_, ..] = &mut self.store.failed_jobs(last)?[..] {
            for (id, job) in page {
                Rc::make_mut(&mut job.demand).rename_host(old, new);
                self.store.retire_job(job)?;
                last = *id;
            }
        }
        let mut reservations = Reservations::load(self.store)?;
        reservations.rename_host(old, new);
        reservations.flush(self.store)
    }
}

/// A name without a domain stands for the machine in any domain.
fn is_same_machine(left: &str, right: &str) -> bool {
    let is_short_for =
        |short: &str, long: &str| long.split('.').next().is_some_and(|head| head.eq_ignore_ascii_case(short));
    left.eq_ignore_ascii_case(right) || is_short_for(left, right) || is_short_for(right, left)
}
