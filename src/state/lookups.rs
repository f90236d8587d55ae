//! What only a name service or another program can say, and what they have last said.
//!
//! Asking may take any time, so nothing here asks. Whoever lacks something gets an `Inquiry`, has it made away from the
//! dispatcher's loop, and tries again.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::ToSocketAddrs;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bstr::BString;
use foldhash::HashMap;

use super::header::FoundGpus;
use crate::model::gpu_use::GpuReadings;
use crate::sys::socket::Peer;
use crate::sys::user::{self, Account};
use crate::sys::{self, gpus};

/// How long the name service's answer serves.
const NAME_LIFETIME: Duration = Duration::from_secs(5);
const LEAST_GPU_LIFETIME: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq)]
pub enum Inquiry {
    Account(Peer),
    /// The primary groups of these users.
    Groups(Vec<String>),
    /// Whether these are the names of machines.
    Hosts(Vec<String>),
    Gpus {
        tool: BString,
        mask: Option<String>,
    },
    /// Those that some program uses, as this tool or the usual one says.
    BusyGpus(Option<BString>),
    GpuUse(BString),
}

pub enum Discovery {
    Account(Peer, Account),
    Groups(Vec<(String, String)>),
    Hosts(Vec<(String, bool)>),
    Gpus(FoundGpus),
    /// With the time that the tool took.
    BusyGpus(BTreeSet<String>, Duration),
    GpuUse(GpuReadings, Duration),
}

impl Inquiry {
    /// It blocks.
    pub fn make(&self) -> Discovery {
        match self {
            Inquiry::Account(peer) => Discovery::Account(*peer, look_up(*peer)),
            Inquiry::Groups(users) => Discovery::Groups(
                users.iter().map(|name| (name.clone(), user::group_of(name).unwrap_or_default())).collect(),
            ),
            Inquiry::Hosts(names) => {
                Discovery::Hosts(names.iter().map(|name| (name.clone(), resolves(name))).collect())
            }
            Inquiry::Gpus { tool, mask } => {
                let gpus = gpus::discover(sys::path(tool), mask.as_deref());
                Discovery::Gpus(FoundGpus { gpus, tool: Some(tool.clone()), mask: mask.clone() })
            }
            Inquiry::GpuUse(tool) => {
                let began = Instant::now();
                Discovery::GpuUse(gpus::read(sys::path(tool)), began.elapsed())
            }
            Inquiry::BusyGpus(tool) => {
                let began = Instant::now();
                let tool = tool.as_ref().map(|tool| sys::path(tool).to_owned()).or_else(gpus::find_tool);
                Discovery::BusyGpus(tool.as_deref().map(gpus::in_use).unwrap_or_default(), began.elapsed())
            }
        }
    }
}

/// The resolver would take a number such as `12` for an address.
fn resolves(name: &str) -> bool {
    name.contains(char::is_alphabetic) && (name, 0).to_socket_addrs().is_ok()
}

/// `nvidia-smi` can be slow, and starts wait meanwhile: each question gets a twentieth of the time at most.
fn gpu_lifetime(took: Duration) -> Duration {
    (took * 20).max(LEAST_GPU_LIFETIME)
}

fn look_up(peer: Peer) -> Account {
    Account::of(peer.uid, peer.gid, || peer.uid.to_string())
}

/// Each with the moment until which it serves. A request that came before then may use it however long it has waited.
#[derive(Default)]
pub struct Lookups {
    accounts: RefCell<HashMap<Peer, (Instant, Rc<Account>)>>,
    groups: HashMap<String, (Instant, String)>,
    hosts: HashMap<String, (Instant, bool)>,
    gpus: Option<(Instant, FoundGpus)>,
    busy_gpus: Option<(Instant, BTreeSet<String>)>,
    gpu_use: Option<(Instant, GpuReadings)>,
    /// By a pass, which has left out the starts that need them, or for measuring runs.
    wanted: Vec<Inquiry>,
}

impl Lookups {
    pub fn learn(&mut self, discovery: Discovery) {
        let now = Instant::now();
        match discovery {
            Discovery::Account(peer, account) => {
                _ = self.accounts.get_mut().insert(peer, (now + NAME_LIFETIME, Rc::new(account)))
            }
            Discovery::Groups(groups) => {
                self.groups.retain(|_, (until, _)| until.elapsed() < 10 * NAME_LIFETIME);
                self.groups.extend(groups.into_iter().map(|(user, group)| (user, (now + NAME_LIFETIME, group))));
            }
            Discovery::Hosts(hosts) => {
                self.hosts.retain(|_, (until, _)| until.elapsed() < 10 * NAME_LIFETIME);
                self.hosts.extend(hosts.into_iter().map(|(name, resolves)| (name, (now + NAME_LIFETIME, resolves))));
            }
            Discovery::Gpus(found) => self.gpus = Some((now, found)),
            Discovery::BusyGpus(busy, took) => self.busy_gpus = Some((now + gpu_lifetime(took), busy)),
            Discovery::GpuUse(readings, took) => self.gpu_use = Some((now + gpu_lifetime(took), readings)),
        }
    }

    pub fn account(&self, peer: Peer, asked: Instant) -> Result<Rc<Account>, Inquiry> {
        match self.accounts.borrow().get(&peer) {
            Some((until, account)) if asked <= *until => Ok(account.clone()),
            _ => Err(Inquiry::Account(peer)),
        }
    }

    pub fn has_account(&self, peer: Peer) -> bool {
        self.accounts.borrow().contains_key(&peer)
    }

    /// For the owner of a run, who was looked up for its start. It blocks only for a user of whom this holder has never heard.
    pub fn last_known_account(&self, peer: Peer) -> Rc<Account> {
        self.accounts.borrow_mut().entry(peer).or_insert_with(|| (Instant::now(), Rc::new(look_up(peer)))).1.clone()
    }

    pub fn groups_of(&self, users: &[String], asked: Instant) -> Result<Vec<String>, Inquiry> {
        let group = |user| self.groups.get(user).filter(|(until, _)| asked <= *until).map(|(_, group)| group.clone());
        users.iter().map(group).collect::<Option<_>>().ok_or_else(|| Inquiry::Groups(users.to_vec()))
    }

    pub fn resolvable(&self, names: &[String], asked: Instant) -> Result<Vec<bool>, Inquiry> {
        let resolves = |name| self.hosts.get(name).filter(|(until, _)| asked <= *until).map(|(_, resolves)| *resolves);
        names.iter().map(resolves).collect::<Option<_>>().ok_or_else(|| Inquiry::Hosts(names.to_vec()))
    }

    pub fn gpus(&self, tool: &BString, mask: Option<&String>, asked: Instant) -> Result<FoundGpus, Inquiry> {
        match &self.gpus {
            Some((until, found))
                if asked <= *until && found.tool.as_ref() == Some(tool) && found.mask.as_ref() == mask =>
            {
                Ok(found.clone())
            }
            _ => Err(Inquiry::Gpus { tool: tool.clone(), mask: mask.cloned() }),
        }
    }

    pub fn busy_gpus(&self, tool: Option<&BString>, asked: Instant) -> Result<&BTreeSet<String>, Inquiry> {
        match &self.busy_gpus {
            Some((until, busy)) if asked <= *until => Ok(busy),
            _ => Err(Inquiry::BusyGpus(tool.cloned())),
        }
    }

    /// Fails unless the last reading serves.
    pub fn check_gpu_use(&self, tool: &BString, asked: Instant) -> Result<(), Inquiry> {
        let serves = self.gpu_use.as_ref().is_some_and(|(until, _)| asked <= *until);
        if serves { Ok(()) } else { Err(Inquiry::GpuUse(tool.clone())) }
    }

    pub(super) fn last_gpu_use(&self) -> Option<&GpuReadings> {
        self.gpu_use.as_ref().map(|(_, readings)| readings)
    }

    pub(super) fn last_busy_gpus(&self) -> Option<&BTreeSet<String>> {
        self.busy_gpus.as_ref().map(|(_, busy)| busy)
    }

    pub fn want(&mut self, inquiry: Inquiry) {
        if !self.wanted.contains(&inquiry) {
            self.wanted.push(inquiry);
        }
    }

    pub fn take_wanted(&mut self) -> Vec<Inquiry> {
        std::mem::take(&mut self.wanted)
    }
}
