//! What a spool with other hosts knows of itself as their master.

use serde::{Deserialize, Serialize};

use super::singleton::Singleton;
use crate::model::config::{Config, Kind, Object};
use crate::store::{Store, Stored};
use crate::syntax::config::schema::VIA;
use crate::syntax::route;

/// It is no part of the header, which the release before rewrites with the fields that it knows.
const NAME: &str = "site";

/// The record is there from the first host with a link on.
pub struct Site(Singleton<Option<Record>>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// It grows each time that the spool gets another master, so that agents can refuse the old one.
    generation: u64,
}

impl Site {
    pub(super) fn load(store: &Store) -> Stored<Site> {
        Ok(Site(Singleton::load(store, NAME)?))
    }

    pub(super) fn flush(&mut self, store: &Store) -> Stored {
        self.0.flush(store)
    }

    pub fn generation(&self) -> u64 {
        self.0.as_ref().map_or(0, |record| record.generation)
    }

    pub(super) fn found(&mut self) {
        if self.0.is_none() {
            *self.0.edit() = Some(Record::default());
        }
    }

    /// Until the lists of hosts counted, jobs on every host had their owners' full rights. Those hosts keep them.
    pub(super) fn migrate(&mut self, store: &Store, config: &mut Config) -> Stored {
        if self.0.is_some() {
            return Ok(());
        }
        let has_link = |host: &&Object| host.fields.get(VIA).is_some_and(|via| via != route::LOCAL);
        let linked = Vec::from_iter(config.all(Kind::Host).filter(has_link).map(|host| Object::named(&host.name)));
        if linked.is_empty() {
            return Ok(());
        }
        let stored = config.clone();
        for host in linked {
            config.put(Kind::AdminHost, host.clone());
            config.put(Kind::SubmitHost, host);
        }
        self.found();
        store.change_config(&stored, config)
    }
}
