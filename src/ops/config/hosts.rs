//! `qspool host add` and `remove`, made on a draft.

use std::collections::BTreeSet;

use super::draft::{AddHostsOptions, Draft, Drafted};
use crate::model::config::{Edit, GLOBAL, Kind, Object};
use crate::protocol::{Denial, Happened, NewHost};
use crate::render::notices;
use crate::syntax::config::object::check_name;
use crate::syntax::config::schema::{Schema, VIA, may_submit};
use crate::syntax::config::shape::PerHost;
use crate::syntax::config::{attribute, fresh};
use crate::syntax::{items, route};

impl Draft {
    pub fn add_host(&mut self, host: NewHost, replaces: Option<String>) -> Drafted {
        self.add_hosts(&[host], AddHostsOptions { keeps_submit_hosts: false, is_single: true }, replaces)
    }

    pub fn add_hosts(&mut self, hosts: &[NewHost], manner: AddHostsOptions, replaces: Option<String>) -> Drafted {
        let in_queues = self.hosts_in_queues();
        for host in hosts {
            let listed = self.config.get(Kind::SubmitHost, &host.name).cloned();
            let is_barred = listed.as_ref().is_some_and(|listed| !may_submit(listed));
            match self.way_to(&host.name) {
                // A range is given again once those of its hosts are mended that have failed.
                Some((kind, via)) if !manner.is_single => self.keep_host(host, kind, &via)?,
                Some((Kind::Host, via)) if route::differ_only_in_pool(&via, &host.via) => self.change_pool(host)?,
                Some((kind, via)) if via != host.via && route::has_pool(&host.via) => {
                    return Err(Denial::HostDiffers { kind, name: host.name.clone(), via });
                }
                Some((Kind::SubmitHost, _)) if host.is_login && is_barred => self.add_login_host(host)?,
                Some((kind, _)) if kind == host.kind() || !host.is_over_ssh() => {
                    return Err(Denial::AlreadyExists(kind, host.name.clone()));
                }
                _ if host.is_login => self.add_login_host(host)?,
                _ => {
                    self.add_execution_host(host, in_queues.contains(&host.name))?;
                    if let Some(mut listed) = listed.or((!manner.keeps_submit_hosts).then(|| Object::named(&host.name)))
                    {
                        listed.fields.remove(VIA);
                        self.begin_submit_hosts();
                        self.config.put(Kind::SubmitHost, listed);
                    }
                }
            }
        }
        if let Some(old) = replaces {
            self.remove_host(&old)?;
        }
        Ok(())
    }

    /// Whether it is an execution host or a login host, and its `via`.
    fn way_to(&self, name: &str) -> Option<(Kind, String)> {
        let way = |kind| Some((kind, self.config.get(kind, name)?.fields.get(VIA)?.clone()));
        way(Kind::Host).or_else(|| way(Kind::SubmitHost))
    }

    /// For a host that is there already, as a `kind` and with this `via`.
    fn keep_host(&mut self, host: &NewHost, kind: Kind, via: &str) -> Drafted {
        let gateway = |via| route::parse(via).map(|route| route.map(|route| route.gateway));
        if kind != host.kind() || gateway(via)? != gateway(&host.via)? {
            return Err(Denial::HostDiffers { kind, name: host.name.clone(), via: via.to_owned() });
        }
        self.notices.push(notices::host_exists(kind, &host.name, via != host.via));
        host.slots.map_or(Ok(()), |slots| self.set_slots(&host.name, slots))
    }

    fn change_pool(&mut self, host: &NewHost) -> Drafted {
        self.put(Kind::Host, self.existing(Kind::Host, &host.name)?.with(VIA, &host.via), Happened::Modified);
        host.slots.map_or(Ok(()), |slots| self.set_slots(&host.name, slots))
    }

    /// An execution host leaves its queues.
    fn add_login_host(&mut self, host: &NewHost) -> Drafted {
        check_name(Kind::SubmitHost, &host.name)?;
        self.begin_submit_hosts();
        if self.config.get(Kind::Host, &host.name).is_some() {
            self.remove(Kind::Host, &host.name)?;
            self.take_out_of_queues(&host.name)?;
        }
        self.put(Kind::SubmitHost, Object::named(&host.name).with(VIA, &host.via), Happened::Added);
        Ok(())
    }

    fn set_slots(&mut self, host: &str, slots: u32) -> Drafted {
        if let Some(mut queue) = self.config.get(Kind::Queue, fresh::ALL_QUEUE).cloned() {
            attribute::edit(Kind::Queue, &mut queue, Some(host), Edit::Replace, "slots", &slots.to_string())?;
            self.config.put(Kind::Queue, queue);
        }
        Ok(())
    }

    /// Those that some queue names, itself or through groups.
    fn hosts_in_queues(&self) -> BTreeSet<String> {
        let listed = |kind, object| items(Schema::of(kind).value(object, "hostlist"));
        let mut unvisited = Vec::from_iter(self.config.all(Kind::Queue).flat_map(|queue| listed(Kind::Queue, queue)));
        let mut found = BTreeSet::new();
        while let Some(name) = unvisited.pop() {
            if found.insert(name.to_owned())
                && let Some(group) = self.config.get(Kind::HostGroup, name)
            {
                unvisited.extend(listed(Kind::HostGroup, group));
            }
        }
        found
    }

    /// A host that is in some queue already keeps its groups and its slots.
    fn add_execution_host(&mut self, host: &NewHost, is_in_queue: bool) -> Drafted {
        let NewHost { name, via, .. } = host;
        match self.config.get(Kind::Host, name) {
            // `qconf -Ae` or an import has described it, and now it can be reached.
            Some(described) if name != GLOBAL => {
                self.put(Kind::Host, described.clone().with(VIA, via), Happened::Modified)
            }
            _ => self.add(Kind::Host, Object::named(name).with(VIA, via))?,
        }
        if via == route::LOCAL {
            self.config.put(Kind::AdminHost, Object::named(name));
        }
        if !is_in_queue {
            let mut all =
                self.existing(Kind::HostGroup, fresh::ALL_HOSTS).unwrap_or_else(|_| Object::named(fresh::ALL_HOSTS));
            attribute::edit(Kind::HostGroup, &mut all, None, Edit::Add, "hostlist", name)?;
            self.config.put(Kind::HostGroup, all);
        }
        if let Some(queue) = self.config.get(Kind::Queue, fresh::ALL_QUEUE) {
            let chosen = PerHost::parse(Schema::of(Kind::Queue).value(queue, "slots"))?;
            let has_slots =
                is_in_queue || chosen.overrides.iter().any(|(place, _)| place == name || place == fresh::ALL_HOSTS);
            if let Some(slots) = if has_slots { host.slots } else { host.slots.or(host.processors) } {
                self.set_slots(name, slots)?;
            }
        }
        if host.gpus > 0 {
            fresh::add_gpu_complex(&mut self.config);
            let mut object = self.existing(Kind::Host, name)?;
            attribute::edit(
                Kind::Host,
                &mut object,
                None,
                Edit::Modify,
                "complex_values",
                &format!("gpu={}", host.gpus),
            )?;
            self.config.put(Kind::Host, object);
        }
        Ok(())
    }

    pub fn remove_host(&mut self, name: &str) -> Drafted {
        let is_login = self.config.get(Kind::Host, name).is_none() && self.config.get(Kind::SubmitHost, name).is_some();
        self.remove(if is_login { Kind::SubmitHost } else { Kind::Host }, name)?;
        for kind in [Kind::AdminHost, Kind::SubmitHost] {
            self.config.remove(kind, name);
        }
        self.take_out_of_queues(name)
    }

    /// With its own settings, and out of host groups too.
    fn take_out_of_queues(&mut self, name: &str) -> Drafted {
        self.config.remove(Kind::Settings, name);
        let users = self.config.everything().filter(|(kind, _)| matches!(kind, Kind::HostGroup | Kind::Queue));
        for (kind, mut object) in users.map(|(kind, object)| (kind, object.clone())).collect::<Vec<_>>() {
            attribute::edit(kind, &mut object, None, Edit::Delete, "hostlist", name)?;
            for (_, value) in object.fields.iter_mut().filter(|(field, _)| Schema::of(kind).varies_by_host(field)) {
                let mut values = PerHost::parse(value)?;
                values.overrides.retain(|(place, _)| place != name);
                *value = values.to_string();
            }
            self.config.put(kind, object);
        }
        Ok(())
    }
}
