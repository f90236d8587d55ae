//! What an agent leaves on its machine, so that commands there find the site and jobs the root that their users know.

use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use crate::exec::support_files;
use crate::model::agent::Duties;
use crate::protocol::LinkOrders;
use crate::sys::layout::Layout;
use crate::sys::machine;
use crate::sys::membership::Membership;

#[derive(Clone)]
pub(super) struct Enrolment {
    record: Membership,
    /// The remote run folder.
    layout: Layout,
    /// The master's own machine has the spool itself, and a personal spool's owner cannot write the machine's record.
    is_for_whole_machine: bool,
}

impl Enrolment {
    /// It fails for a master that another has replaced, which would kill all runs that it does not know.
    pub fn new(layout: &Layout, orders: &LinkOrders, duties: &Duties) -> io::Result<Enrolment> {
        let is_for_whole_machine =
            orders.is_shared && machine::identity_of(&duties.master, &duties.boot) != machine::identity();
        let known = [layout.membership_file(), Membership::path_for(orders.spool)].map(|path| Membership::read(&path));
        if let Some(later) = known.iter().flatten().find(|known| known.generation > duties.generation) {
            let (master, folder) = (&later.master, later.folder.display());
            return Err(io::Error::other(format!(
                "the master \"{master}\" has taken this host over, with {folder}; `qspool init --adopt` takes it back"
            )));
        }
        let folder = Path::new(&duties.folder).to_owned();
        let has_folder = known.iter().flatten().any(|known| known.folder == folder && known.has_folder);
        let record = Membership {
            spool: orders.spool,
            generation: duties.generation,
            master: duties.master.clone(),
            folder,
            is_shared: orders.is_shared,
            remote_folder: Some(layout.folder.clone()),
            has_folder,
        };
        Ok(Enrolment { record, layout: layout.clone(), is_for_whole_machine })
    }

    pub fn write(&self) -> io::Result<()> {
        self.record.write(&self.layout.membership_file())?;
        // This machine may have become the master itself, while the old one's agent lingers.
        let known = Membership::read(&Membership::path_for(self.record.spool));
        let is_superseded = known.is_some_and(|known| known.generation > self.record.generation);
        if self.is_for_whole_machine && !is_superseded { self.record.enrol() } else { Ok(()) }
    }

    /// Returns whether jobs here can have the spool's own root. It waits for a shared folder's server.
    pub fn renew(&mut self) -> bool {
        let spool = Layout::at(&self.record.folder);
        let is_visible = spool.spool_id() == Some(self.record.spool);
        let is_free = !spool.folder.exists() || (spool.stand_in_mark().exists() && !spool.database().exists());
        let may_stand_in = !is_visible && self.is_for_whole_machine && spool.is_system_spool() && is_free;
        self.record.has_folder = is_visible || (may_stand_in && make_stand_in(&spool).is_ok());
        let _ = self.write();
        // Cleaners of /var/tmp go by age, and the agent ends with this file.
        let _ = fs::File::open(self.layout.remote_mark()).and_then(|mark| mark.set_modified(SystemTime::now()));
        // The root's commands are links to the master's binary, which may be elsewhere on this machine.
        let commands = fs::canonicalize(spool.programs().join("qspool")).ok();
        self.record.has_folder && commands.is_some_and(|binary| Some(binary) == support_files::own_binary().ok())
    }

    pub fn withdraw(&self) {
        let (spool, path) = (Layout::at(&self.record.folder), Membership::path_for(self.record.spool));
        let _ = fs::remove_file(self.layout.membership_file());
        if Membership::read(&path).is_some_and(|known| known.remote_folder == self.record.remote_folder) {
            let _ = fs::remove_file(path);
            if spool.is_system_spool() && spool.stand_in_mark().exists() && !spool.database().exists() {
                support_files::remove(&spool);
            }
        }
    }
}

fn make_stand_in(spool: &Layout) -> io::Result<()> {
    fs::create_dir_all(spool.common(""))?;
    fs::write(spool.stand_in_mark(), "")?;
    support_files::install(spool).map_err(io::Error::other)
}
