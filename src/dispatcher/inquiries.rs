//! The threads that ask a name service or another program, so that the dispatcher's loop need not wait for them.

use std::sync::Arc;

use flume::{Receiver, Sender};
use mio::Waker;

use crate::state::{Discovery, Inquiry};
use crate::sys::threads;

type Finished = (Inquiry, Discovery);

pub struct Inquiries {
    waker: Arc<Waker>,
    under_way: Vec<Inquiry>,
    channel: (Sender<Finished>, Receiver<Finished>),
}

impl Inquiries {
    pub fn new(waker: Arc<Waker>) -> Inquiries {
        Inquiries { waker, under_way: Vec::new(), channel: flume::unbounded() }
    }

    /// Unless it is under way. Without a thread to be had, it is made here and now.
    pub fn begin(&mut self, inquiry: &Inquiry) {
        if self.under_way.contains(inquiry) {
            return;
        }
        self.under_way.push(inquiry.clone());
        let (own, finished, waker) = (inquiry.clone(), self.channel.0.clone(), self.waker.clone());
        let make = move || {
            let discovery = own.make();
            let _ = finished.send((own, discovery));
            let _ = waker.wake();
        };
        if threads::spawn(make.clone()).is_err() {
            make();
        }
    }

    pub fn next_finished(&mut self) -> Option<Finished> {
        self.channel.1.try_recv().ok().inspect(|(inquiry, _)| self.under_way.retain(|other| other != inquiry))
    }
}
