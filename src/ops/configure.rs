//! Changing the configuration. A change is made to a copy, which must resolve and suit the jobs.

use std::rc::Rc;

use super::draft::Draft;
use super::{Outcome, Spool, refuse};
use crate::model::cluster::Cluster;
use crate::model::config::{Config, Kind};
use crate::model::queue::Condition;
use crate::model::run::Run;
use crate::protocol::{Change, Notice, Refused};
use crate::syntax::config::schema::Schema;
use crate::syntax::config::share_tree;
use crate::syntax::resolve::check_parameters;
use crate::syntax::resolve::resolve;

impl Spool {
    pub(super) fn configure(&mut self, change: Change) -> Outcome<Vec<Notice>> {
        if matches!(&change, Change::Remove(Kind::Manager, names) if names.contains(&self.owner.name)) {
            return refuse(format!("denied: the spool's owner \"{}\" must stay a manager", self.owner.name));
        }
        if matches!(&change, Change::Everything(objects) if !self.jobs.is_empty() && objects.iter().all(|(kind, _)| *kind != Kind::Queue))
        {
            return refuse(
                "denied: the new configuration has no queue, and there are jobs; a file must hold all of it",
            );
        }
        let mut draft = Draft { config: self.config.clone(), notices: Vec::new() };
        // Another user's home and credentials would be of no use to the owner's `ssh`.
        let tried_with = match &change {
            Change::AddHost { name, environment, .. } if self.caller.uid == self.owner.uid => {
                Some((name.clone(), environment.clone()))
            }
            _ => None,
        };
        draft.apply(change).map_err(Refused::because)?;
        self.adopt_config(draft.config)?;
        if let Some((host, environment)) = tried_with.filter(|(_, environment)| !environment.is_empty()) {
            self.keep_ssh_environment(&host, &environment)?;
        }
        Ok(draft.notices)
    }

    pub(super) fn adopt_config(&mut self, mut config: Config) -> Outcome {
        share_tree::follow_projects(&mut config);
        let cluster = resolve(&config).map_err(|error| Refused::because(format!("denied: {error}")))?;
        check_parameters(&self.config, &config).map_err(|error| Refused::because(format!("denied: {error}")))?;
        self.check_jobs_against(&cluster)?;
        self.check_maps(&config, &cluster)?;
        self.store.change_config(&self.config, &config)?;
        self.advance_windows();
        let old = std::mem::replace(&mut self.cluster, Rc::new(cluster));
        self.config = config;
        self.follow_policy();
        self.follow_routes(&old)?;
        self.advance_statistics();
        self.switches.retain(|name, _| self.cluster.instance_ids.contains_key(name));
        for instance in self
            .cluster
            .clone()
            .instances
            .iter()
            .filter(|instance| instance.settings.starts_disabled && old.instance(&instance.name).is_none())
        {
            self.switch(&instance.name, Condition::DISABLED, true, None);
        }
        self.pending.switches = true;
        self.index_jobs();
        Ok(())
    }

    /// What jobs use cannot be removed.
    fn check_jobs_against(&self, new: &Cluster) -> Outcome {
        for run in self.runs.values() {
            if let Some(share) = run.grant.shares().find(|share| new.instance(&share.instance).is_none()) {
                return refuse(format!("denied: job {} is still running in queue \"{}\"", run.id.job, share.instance));
            }
        }
        let has_moved = |run: &&Run| {
            [&*self.cluster, new]
                .map(|cluster| cluster.host(&run.grant.master.instance.host).map(|host| &host.route))
                .windows(2)
                .any(|routes| routes[0] != routes[1])
        };
        if let Some(run) = self.runs.values().find(has_moved) {
            return refuse(format!(
                "denied: the way to {} cannot change while job {} is there",
                run.grant.master.instance.host, run.id.job
            ));
        }
        self.check_reservations_against(new)?;
        let old = &self.cluster;
        let mut last_checked = None;
        for job in self
            .jobs
            .values()
            .filter(|job| last_checked.replace(Rc::as_ptr(&job.demand)) != Some(Rc::as_ptr(&job.demand)))
        {
            let demand = &job.demand;
            let mut resources =
                demand.hard.resources.iter().chain(&demand.soft.resources).map(|resource| &resource.name);
            let environment = demand.parallel.as_ref().map(|parallel| &parallel.environment);
            let missing = [
                (Kind::Project, demand.project.as_ref().filter(|name| !new.projects.contains_key(*name))),
                (
                    Kind::Environment,
                    environment.filter(|name| old.environment_id(name).is_some() && new.environment_id(name).is_none()),
                ),
                (
                    Kind::Complex,
                    resources.find(|name| old.complexes.find(name).is_some() && new.complexes.find(name).is_none()),
                ),
            ];
            if let Some((kind, name)) = missing.into_iter().find_map(|(kind, name)| Some((kind, name?))) {
                return refuse(format!(
                    "denied: {} \"{name}\" is still referenced in job {}",
                    Schema::of(kind).noun,
                    job.id
                ));
            }
        }
        Ok(())
    }
}
