//! A spool that is opened on another machine than the last time: whether it may move here, and what that changes.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Header, OpenError};
use crate::model::config::{Config, Kind};
use crate::model::ids::{InstanceName, RunId};
use crate::model::queue::Switches;
use crate::model::remote::{Contact, Gateway, Route};
use crate::model::run::Run;
use crate::store::{Store, Stored};
use crate::syntax::config::fresh;
use crate::syntax::config::schema::VIA;
use crate::syntax::route;

/// When a spool that another machine used last becomes this one's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adoption {
    IfIdle,
    Always,
}

/// What names the spool's machine.
pub(super) struct Move<'a> {
    pub from: &'a Header,
    pub to: &'a Header,
    pub config: &'a mut Config,
    pub switches: &'a mut BTreeMap<InstanceName, Switches>,
    pub runs: &'a mut BTreeMap<RunId, Run>,
}

impl Move<'_> {
    pub fn make(
        mut self,
        store: &Store,
        contacts: &BTreeMap<String, Contact>,
        adoption: Adoption,
    ) -> Result<(), OpenError> {
        let (master, known_as) = (self.from.host.clone(), self.name_among_hosts(contacts));
        // A new name on the same kernel is a new container, and the same name on a new kernel is a reboot.
        let has_runs_there = self.to.boot != self.from.boot && self.runs.values().any(|run| run.remote.is_none());
        match known_as {
            _ if has_runs_there && adoption == Adoption::IfIdle => Err(OpenError::Elsewhere(master)),
            Some(host) if adoption == Adoption::IfIdle => Err(OpenError::OnOtherHost { host, master }),
            Some(host) => {
                self.promote(&host);
                Ok(())
            }
            None => Ok(self.rename(store)?),
        }
    }

    /// What this machine is called, if it is one of the spool's other hosts.
    fn name_among_hosts(&self, contacts: &BTreeMap<String, Contact>) -> Option<String> {
        let is_this_machine = |name: &str| is_same_machine(name, &self.to.host);
        let mut others = self.config.all(Kind::Host).filter(|host| host.name != self.from.host);
        let found = others.find(|host| match host.fields.get(VIA).and_then(|via| route::parse(via).ok().flatten()) {
            Some(Route { gateway: Gateway::Ssh { address }, .. }) => {
                // A host that is reached over SSH may share its kernel with the spool's own machine.
                let has_our_boot = self.to.boot != self.from.boot
                    && matches!(contacts.get(&host.name), Some(Contact::Up { boot, .. }) if *boot == self.to.boot);
                has_our_boot || is_this_machine(&host.name) || address.rsplit('@').next().is_some_and(is_this_machine)
            }
            _ => is_this_machine(&host.name),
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
    fn rename(self, store: &Store) -> Stored {
        let (old, new) = (&self.from.host, &self.to.host);
        let rename = |host: &mut String| {
            if host == old {
                host.clone_from(new);
            }
        };
        *self.config = fresh::rename_host(self.config, old, new);
        fresh::follow_processors(self.config, self.from.processors, self.to.processors);
        for (mut instance, switches) in std::mem::take(self.switches) {
            rename(&mut instance.host);
            self.switches.insert(instance, switches);
        }
        for run in self.runs.values_mut() {
            for share in std::iter::once(&mut run.grant.master).chain(&mut run.grant.others) {
                rename(&mut share.instance.host);
            }
            for held in &mut run.resource_ids {
                rename(&mut held.host);
            }
            store.put_run(run)?;
        }
        for (_, mut job) in store.all_jobs()? {
            Rc::make_mut(&mut job.demand).rename_host(old, new);
            store.put_job(&job)?;
        }
        Ok(())
    }
}

/// A name without a domain stands for the machine in any domain.
fn is_same_machine(left: &str, right: &str) -> bool {
    let is_short_for =
        |short: &str, long: &str| long.split('.').next().is_some_and(|head| head.eq_ignore_ascii_case(short));
    left.eq_ignore_ascii_case(right) || is_short_for(left, right) || is_short_for(right, left)
}
