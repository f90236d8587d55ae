//! The ways to change where jobs can run: the configuration, queues, hosts, reservations and cache estimates.

use super::Spool;
use super::cache::SamplerState;
use super::header::FoundGpus;
use super::hosts::ContactNews;
use crate::model::cache::Footprints;
use crate::model::cluster::Cluster;
use crate::model::config::{Config, Mode};
use crate::model::contact::Contact;
use crate::model::host_names::NamingRules;
use crate::model::ids::{InstanceName, ReservationId};
use crate::model::job::AbandonmentCause;
use crate::model::load::Sensed;
use crate::model::maintenance::Drain;
use crate::model::queue::Condition;
use crate::model::reservation::Reservation;
use crate::model::run::Run;
use crate::sched::Scheduler;
use crate::store::Stored;
use crate::syntax::resolve::resolve_in;

impl Spool {
    pub fn set_mode(&mut self, mode: Mode) {
        self.header.set_mode(mode);
        self.wants_pass = true;
    }

    pub fn take_hosts_over(&mut self) {
        if self.site.is_copy() {
            self.hosts.forget_contacts();
        }
        self.site.take_over(&mut self.header, self.config.objects(), self.now);
        for host in self.cluster().clone().linked_hosts() {
            self.outbox.wake_link(host);
        }
    }

    /// `cluster` is what `objects` resolve to. Returns the old objects.
    pub fn set_config(&mut self, objects: Config, cluster: Cluster) -> Stored<Config> {
        let (old_objects, old) = self.config.replace(&self.store, objects, cluster)?;
        let new = self.cluster().clone();
        if new.has_pools {
            self.store.require_format_3()?;
        }
        self.counters.advance(&new, self.now);
        self.queues.follow(&old, &new);
        self.follow_routes(&old, &new)?;
        let of_offers = |cluster: &Cluster| (cluster.settings.max_running_tasks, cluster.policy.cache_delay);
        if of_offers(&old) != of_offers(&new) {
            self.jobs.mark_all_as_stale();
        }
        self.follow_backfill(old.policy.backfill)?;
        self.renew_scheduler();
        let changed = |run: &Run| Some((run.id, self.surcharge_of(run))).filter(|(_, slots)| *slots != run.surcharge);
        for (id, surcharge) in Vec::from_iter(self.runs.iter().filter_map(changed)) {
            self.change_run(id, |run| run.surcharge = surcharge);
        }
        self.fair_share.change_policy(new.policy.fair_share.clone(), self.runs.iter(), self.now);
        Ok(old_objects)
    }

    pub fn follow_naming_rules(&mut self) -> Stored {
        match self.config.new_naming_rules(self.header.layout()) {
            Some(naming) => self.follow_surroundings(naming),
            None => Ok(()),
        }
    }

    pub(super) fn follow_surroundings(&mut self, naming: NamingRules) -> Stored {
        let surroundings = self.hosts.surroundings(naming, &self.header);
        if surroundings == self.cluster().surroundings {
            return Ok(());
        }
        let objects = self.config.objects().clone();
        resolve_in(&objects, surroundings).map_or(Ok(()), |cluster| self.set_config(objects, cluster).map(drop))
    }

    fn follow_routes(&mut self, old: &Cluster, new: &Cluster) -> Stored {
        for name in new.linked_hosts().chain(old.linked_hosts()) {
            if old.route_to(name) != new.route_to(name) {
                self.workers.forget_streaks_on(name);
            }
            if old.way_to(name) != new.way_to(name) {
                // Its link cancels what the spool no longer has.
                for id in Vec::from_iter(self.workers.on(name).map(|worker| worker.id)) {
                    self.remove_worker(id, self.now)?;
                }
                self.header.make_id();
                self.site.found();
                self.hosts.forget_contact(name);
                self.outbox.wake_link(name);
                if new.host(name).is_none() && new.route_to(name).is_none() {
                    self.hosts.forget_facts(&self.store, name)?;
                }
            } else if old.login_hosts.contains_key(name) != new.login_hosts.contains_key(name) {
                self.outbox.wake_link(name);
            }
        }
        Ok(())
    }

    /// For a change that plans and counters depend on. The waiting jobs keep their places, and `refresh_offers` plans for them.
    pub(super) fn renew_scheduler(&mut self) {
        let new = Scheduler::new(self.cluster().clone(), self.read_loads());
        let old = std::mem::replace(&mut self.scheduler, new);
        self.scheduler.cache_domains = self.empty_cache_domains();
        for reservation in self.reservations.iter() {
            self.scheduler.honour(reservation);
        }
        self.scheduler.inherit_jobs(old);
        self.update_share_tree_usage();
        let job_of = |run: &Run| match self.jobs.get(run.id.job) {
            Some(job) => (job.submitted, self.tenancy(run, job)),
            None => (run.started, Default::default()),
        };
        let jobs = Vec::from_iter(self.runs.iter().map(job_of));
        self.runs.count_in(&mut self.scheduler, jobs);

        self.runs.mark_orders_stale();
        self.wants_pass = true;
    }

    /// Returns whether the flag was otherwise before.
    pub fn switch_queue(
        &mut self,
        instance: &InstanceName,
        flag: Condition,
        is_on: bool,
        error: Option<String>,
    ) -> bool {
        self.runs.mark_orders_stale();
        self.wants_pass = true;
        self.queues.switch(instance, flag, is_on, error)
    }

    /// Returns the drain that the host had.
    pub fn set_drain(&mut self, host: &str, drain: Option<Drain>) -> Stored<Option<Drain>> {
        if drain.is_some() {
            self.store.require_format_3()?;
        }
        self.wants_pass = true;
        Ok(self.queues.set_drain(host, drain))
    }

    /// With `stores_all` even passing news is stored, for a holder that is about to leave.
    pub fn note_contact(&mut self, host: &str, contact: Contact, stores_all: bool) -> Stored<ContactNews> {
        let had_cache = self.hosts.findings(host).and_then(|findings| findings.cache.clone());
        let news = self.hosts.note_contact(host, contact, stores_all);
        if news != ContactNews::None {
            self.loads.expire();
            self.wants_pass = true;
        }
        if news == ContactNews::Lasting {
            self.follow_surroundings(self.naming().clone())?;
            if had_cache.as_ref() != self.hosts.findings(host).and_then(|findings| findings.cache.as_ref()) {
                self.set_sampler(self.cache.sampler().clone())?;
            }
        }
        Ok(news)
    }

    pub fn set_own_gpus(&mut self, found: FoundGpus) -> Stored {
        self.header.set_gpus(found);
        self.follow_surroundings(self.naming().clone())
    }

    pub fn note_sensor_report(&mut self, program: String, values: Vec<Sensed>) {
        self.wants_pass |= self.loads.note_report(program, values);
    }

    pub fn add_reservation(&mut self, reservation: Reservation) {
        self.reservations.insert(reservation);
        self.renew_scheduler();
    }

    /// Its jobs' waiting tasks are abandoned.
    pub fn remove_reservation(&mut self, id: ReservationId) {
        let jobs = self.jobs.take_jobs_of(id);
        self.jobs.abandon(jobs, AbandonmentCause::EndedReservation);
        self.reservations.remove(id);
        self.renew_scheduler();
    }

    pub fn set_sampler(&mut self, mut state: SamplerState) -> Stored {
        if let Some(model) = self.model_to_learn(&state) {
            state.hardware.model = model;
        }
        self.cache.set_sampler(&self.store, state)?;
        self.follow_cache();
        Ok(())
    }

    pub fn set_footprints(&mut self, footprints: &Footprints) -> Stored {
        self.cache.set_footprints(&self.store, footprints)?;
        self.follow_cache();
        Ok(())
    }

    fn follow_cache(&mut self) {
        self.jobs.mark_all_as_stale();
        self.renew_scheduler();
    }
}
