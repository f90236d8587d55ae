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
            None if self.is_shared && self.has_ssh_hosts() && self.config.get(Kind::Host, &host.name).is_none() => {
                self.notices.push(Warning::SubmitHostWithoutWay(host.name.clone()).into())
            }
            _ => {}
        }
        self.add(Kind::SubmitHost, host)
    }

    pub fn remove_submit_host(&mut self, name: &str) -> Drafted {
        let host = self.existing(Kind::SubmitHost, name)?;
        // A list without any host would let all submit.
        let is_last = self.config.all(Kind::SubmitHost).count() == 1 && self.has_ssh_hosts();
        if !may_submit(&host) {
            Err(Denial::NoSuchObject(Kind::SubmitHost, name.to_owned()))
        } else if host.fields.contains_key(VIA) || is_last {
            self.put(Kind::SubmitHost, host.with(MAY_SUBMIT, "FALSE"), Happened::Removed);
            Ok(())
        } else {
            self.remove(Kind::SubmitHost, name)
        }
    }

    /// A site's node that is a submit host too becomes a login host.
    pub fn remove_execution_host(&mut self, name: &str) -> Drafted {
        let host = self.existing(Kind::Host, name)?;
        self.remove(Kind::Host, name)?;
        if let Some(login) = self.config.get(Kind::SubmitHost, name)
            && let Some(via) = host.fields.get(VIA).filter(|_| self.is_shared && route::is_over_ssh(&host))
        {
            self.config.put(Kind::SubmitHost, login.clone().with(VIA, via));
        }
        Ok(())
    }

    fn has_ssh_hosts(&self) -> bool {
        [Kind::Host, Kind::SubmitHost].into_iter().any(|kind| self.config.all(kind).any(route::is_over_ssh))
    }
}
