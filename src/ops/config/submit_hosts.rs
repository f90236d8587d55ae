//! `qconf -as`, `-ds` and `-de`. They change what a machine may do, and leave it in the site: outside it, its users
//! would get spools of their own.

use super::draft::{Draft, Drafted};
use crate::model::config::{Kind, Object};
use crate::protocol::{Denial, Happened, Warning};
use crate::syntax::config::schema::{MAY_SUBMIT, VIA, may_submit};
use crate::syntax::route;

impl Draft {
    pub fn add_submit_host(&mut self, host: Object) -> Drafted {
        match self.config.get(Kind::SubmitHost, &host.name).cloned() {
            Some(mut barred) if !may_submit(&barred) => {
                barred.fields.remove(MAY_SUBMIT);
                self.put(Kind::SubmitHost, barred, Happened::Added);
                return Ok(());
            }
            None if self.is_shared && route::has_ssh_hosts(&self.config) && !self.is_known(&host.name) => {
                self.notices.push(Warning::SubmitHostWithoutWay(host.name.clone()).into())
            }
            _ => {}
        }
        self.add(Kind::SubmitHost, host)
    }

    pub fn remove_submit_host(&mut self, name: &str) -> Drafted {
        let host = self.existing(Kind::SubmitHost, name)?;
        // A list without any host would let all submit.
        let is_last = self.config.all(Kind::SubmitHost).count() == 1 && route::has_ssh_hosts(&self.config);
        if !may_submit(&host) {
            Err(Denial::NoSuchObject(Kind::SubmitHost, name.to_owned()))
        } else if host.fields.contains_key(VIA) || is_last {
            self.put(Kind::SubmitHost, host.with(MAY_SUBMIT, "FALSE"), Happened::Removed);
            Ok(())
        } else {
            self.remove(Kind::SubmitHost, name)
        }
    }

    /// A site's node becomes a login host, which may submit if the node could.
    pub fn remove_execution_host(&mut self, name: &str) -> Drafted {
        let host = self.existing(Kind::Host, name)?;
        let stays = self.is_shared && route::is_over_ssh(&host) && name != self.master;
        if let Some(via) = host.fields.get(VIA)
            && stays
        {
            self.begin_submit_hosts();
            let login = self.existing(Kind::SubmitHost, name).unwrap_or(Object::named(name).with(MAY_SUBMIT, "FALSE"));
            self.config.put(Kind::SubmitHost, login.with(VIA, via));
        }
        self.remove(Kind::Host, name)
    }

    /// While there is no list, all hosts may submit. Those with a link keep that right when it gets its first entry.
    pub fn begin_submit_hosts(&mut self) {
        if self.config.all(Kind::SubmitHost).next().is_none() {
            let linked = self.config.all(Kind::Host).filter(|host| route::of(host).is_some());
            for host in Vec::from_iter(linked.map(|host| Object::named(&host.name))) {
                self.config.put(Kind::SubmitHost, host);
            }
        }
    }

    fn is_known(&self, name: &str) -> bool {
        name == self.master || self.config.get(Kind::Host, name).is_some()
    }
}
