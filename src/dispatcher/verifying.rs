//! The site's JSV script in a shared spool, where a user's own command cannot be trusted to run it.
//!
//! A thread talks to the script, which may call commands itself. Its user's further requests wait meanwhile.

use std::io;
use std::sync::Arc;

use flume::{Receiver, Sender};
use foldhash::HashSet;
use mio::Waker;

use super::connections::Asker;
use crate::exec::verifier::{self, Context};
use crate::model::ids::JobId;
use crate::protocol::{Checks, Refused, request};
use crate::sys::layout::Layout;
use crate::sys::threads;
use crate::sys::user::Account;

/// A submission that has passed comes with its command's host.
type Verdict = (Asker, Result<(request::Submit, Option<String>), Refused>);

pub struct Verifying {
    layout: Layout,
    waker: Arc<Waker>,
    /// By uid.
    busy: HashSet<u32>,
    channel: (Sender<Verdict>, Receiver<Verdict>),
}

impl Verifying {
    pub fn new(layout: &Layout, waker: Arc<Waker>) -> Verifying {
        Verifying { layout: layout.clone(), waker, busy: HashSet::default(), channel: flume::unbounded() }
    }

    pub fn is_busy_with(&self, uid: u32) -> bool {
        self.busy.contains(&uid)
    }

    pub fn begin(
        &mut self,
        asker: Asker,
        account: Account,
        (url, job): (String, JobId),
        request::Submit { mut spec, checks }: request::Submit,
        host: Option<String>,
    ) -> io::Result<()> {
        let (layout, waker, verdicts) = (self.layout.clone(), self.waker.clone(), self.channel.0.clone());
        threads::spawn(move || {
            let verdict = verifier::verify(&url, &Context::Server(job), &account, &mut spec, &layout);
            let request = request::Submit { spec, checks: Checks { is_verified: true, ..checks } };
            let _ = verdicts.send((asker, verdict.map(|()| (request, host))));
            let _ = waker.wake();
        })?;
        self.busy.insert(asker.peer.uid);
        Ok(())
    }

    pub fn next_verdict(&mut self) -> Option<Verdict> {
        self.channel.1.try_recv().ok().inspect(|(asker, _)| _ = self.busy.remove(&asker.peer.uid))
    }
}
