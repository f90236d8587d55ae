//! The configuration: its objects as they were written, and the cluster that they resolve to.

use std::fs::File;
use std::io::Read;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::model::cluster::Cluster;
use crate::model::config::Config;
use crate::model::host_names::NamingRules;
use crate::model::limits;
use crate::store::{Store, Stored};
use crate::syntax::host_names;
use crate::sys::layout::Layout;
use crate::sys::process;

pub struct Configuration {
    objects: Config,
    cluster: Rc<Cluster>,
    naming_read: Instant,
}

/// The cell's files are read again no more often than this.
const NAMING_LIFETIME: Duration = Duration::from_millis(50);

/// A file that cannot be read counts as empty.
pub(super) fn read_naming_rules(layout: &Layout) -> NamingRules {
    let read = |name| {
        let mut text = Vec::new();
        let file = process::open_without_waiting(File::options().read(true), &layout.common(name));
        let _ = file.and_then(|file| file.take(limits::OPTION_TEXT as u64).read_to_end(&mut text));
        text
    };
    host_names::naming_rules(&read(host_names::ALIASES_FILE), &read(host_names::BOOTSTRAP_FILE))
}

impl Configuration {
    pub(super) fn new(objects: Config, cluster: Cluster) -> Configuration {
        Configuration { objects, cluster: Rc::new(cluster), naming_read: Instant::now() }
    }

    pub fn objects(&self) -> &Config {
        &self.objects
    }

    pub fn cluster(&self) -> &Rc<Cluster> {
        &self.cluster
    }

    /// `None` unless the files have changed.
    pub(super) fn new_naming_rules(&mut self, layout: &Layout) -> Option<NamingRules> {
        if self.naming_read.elapsed() < NAMING_LIFETIME {
            return None;
        }
        self.naming_read = Instant::now();
        Some(read_naming_rules(layout)).filter(|rules| *rules != self.cluster.surroundings.naming)
    }

    /// Returns the old objects and the old cluster.
    pub(super) fn replace(
        &mut self,
        store: &Store,
        objects: Config,
        cluster: Cluster,
    ) -> Stored<(Config, Rc<Cluster>)> {
        store.change_config(&self.objects, &objects)?;
        let old = std::mem::replace(self, Configuration::new(objects, cluster));
        Ok((old.objects, old.cluster))
    }
}
