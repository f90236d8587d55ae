//! The configuration: its objects as they were written, and the cluster that they resolve to.

use std::rc::Rc;

use crate::model::cluster::Cluster;
use crate::model::config::Config;
use crate::store::{Store, Stored};

pub struct Configuration {
    objects: Config,
    cluster: Rc<Cluster>,
}

impl Configuration {
    pub(super) fn new(objects: Config, cluster: Cluster) -> Configuration {
        Configuration { objects, cluster: Rc::new(cluster) }
    }

    pub fn objects(&self) -> &Config {
        &self.objects
    }

    pub fn cluster(&self) -> &Rc<Cluster> {
        &self.cluster
    }

    /// Returns the old cluster.
    pub(super) fn replace(&mut self, store: &Store, objects: Config, cluster: Cluster) -> Stored<Rc<Cluster>> {
        store.change_config(&self.objects, &objects)?;
        Ok(std::mem::replace(self, Configuration::new(objects, cluster)).cluster)
    }
}
