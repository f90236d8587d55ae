//! The tasks of parallel jobs. All on one host pass through its link and end with it, so the link counts them.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use flume::{Receiver, Sender};

use super::Link;
use super::caller::Caller;
use crate::client::{Client, Patience};
use crate::exec::task;
use crate::model::accounting::Record;
use crate::model::ids::RunId;
use crate::model::parallel_task::{Task, TaskSlots};
use crate::model::run::Exit;
use crate::protocol::{self, Denial, Envelope, LOCAL_LINK, Refused, Response, TaskRequest, TaskTraffic, request};
use crate::sys::{socket, user};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Tasks(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// Each with where to say whether it is suspended.
    running: Vec<(TaskSlots, Sender<bool>)>,
    suspended: Vec<RunId>,
}

impl Tasks {
    pub fn follow(&self, suspended: &[RunId]) {
        let Ok(mut table) = self.0.lock() else { return };
        for (slots, orders) in &table.running {
            if suspended.contains(&slots.run) != table.suspended.contains(&slots.run) {
                let _ = orders.send(suspended.contains(&slots.run));
            }
        }
        table.suspended = suspended.to_vec();
    }

    /// Returns whether the job has a slot free there.
    fn enter(&self, slots: &TaskSlots, orders: &Sender<bool>) -> bool {
        let Ok(mut table) = self.0.lock() else { return false };
        let is_beside = |other: &TaskSlots| other.run == slots.run && other.host == slots.host;
        if table.running.iter().filter(|(other, _)| is_beside(other)).count() >= slots.most_at_once as usize {
            return false;
        }
        if table.suspended.contains(&slots.run) {
            let _ = orders.send(true);
        }
        table.running.push((slots.clone(), orders.clone()));
        true
    }

    fn leave(&self, orders: Sender<bool>) {
        if let Ok(mut table) = self.0.lock() {
            table.running.retain(|(_, other)| !other.same_channel(&orders));
        }
    }
}

/// Sends the request to the link that starts such tasks, which may be just starting itself. Returns the task's stream, or the refusal.
pub fn reach(path: &Path, request: TaskRequest) -> io::Result<Result<UnixStream, Refused>> {
    let (began, envelope) = (Instant::now(), Envelope::new(None, request::Inherit(Box::new(request))));
    loop {
        let attempt = socket::connect(path).and_then(|stream| {
            protocol::send(&stream, &envelope)?;
            protocol::receive(&stream)
                .map(|response| if let Response::Refused(refused) = response { Err(refused) } else { Ok(stream) })
        });
        match attempt {
            Err(_) if began.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
}

pub(super) fn inherit(link: &Link, mut client: &UnixStream, request: TaskRequest, caller: &Caller) -> io::Result<()> {
    let answer =
        caller.ask(&link.layout, Envelope::new(None, request::Inherit(Box::new(request.clone()))), Patience::Unlimited);
    let Ok(Response::Task(task)) = protocol::decode_answer(&answer) else { return client.write_all(&answer) };
    let (orders, suspensions) = flume::unbounded();
    if task.link != link.name {
        drop(orders);
        return match user::act_as(caller.user.as_ref(), || reach(&link.layout.link_socket(&task.link), request))?? {
            Ok(server) => {
                protocol::send(client, &Response::Done)?;
                splice(client, &server, &suspensions, || ()).map(drop)
            }
            Err(refused) => protocol::send(client, &Response::Refused(refused)),
        };
    } else if let Some(slots) = task.slots.as_ref().filter(|slots| !link.tasks.enter(slots, &orders)) {
        let denial = Denial::NoFreeSlotForTask { job: slots.run.job, host: slots.host.clone() };
        return protocol::send(client, &Response::Refused(denial.into()));
    }
    let server = match start(link, &task) {
        Ok(server) => server,
        Err(error) => {
            link.tasks.leave(orders);
            return Err(error);
        }
    };
    let _ = protocol::send(client, &Response::Done);
    let suspensions = if task.can_be_suspended { suspensions } else { flume::unbounded().1 };
    if let Some((record, exit)) =
        task.accounting.zip(splice(client, &server, &suspensions, || link.tasks.leave(orders))?)
    {
        let parallel_task = record.parallel_task.as_ref().map(|host| format!("{}.{host}", exit.ended.0 % 1_000_000));
        let record = Box::new(Record { parallel_task, ..record.ended_as(&exit) });
        Client::of_local(link.layout.clone()).ask(request::AccountRecord(record)).map_err(io::Error::other)?;
    }
    Ok(())
}

fn start(link: &Link, task: &Task) -> io::Result<UnixStream> {
    let server = if link.name == LOCAL_LINK {
        task::spawn(&link.layout)?
    } else {
        let (wire, (ours, theirs)) = (link.wire.lock().ok().and_then(|wire| wire.clone()), UnixStream::pair()?);
        wire.ok_or(io::ErrorKind::NotConnected)?.open(theirs, None).map(|()| ours)?
    };
    protocol::send(&server, task).map(|()| server)
}

/// A client that goes takes its task with it, and the exit is still heard. `free_slot` comes before the client hears of
/// that, and must end `suspensions`.
fn splice(
    client: &UnixStream,
    server: &UnixStream,
    suspensions: &Receiver<bool>,
    free_slot: impl FnOnce(),
) -> io::Result<Option<Exit>> {
    let to_server = Mutex::new(server);
    let tell = |traffic: &TaskTraffic| to_server.lock().is_ok_and(|server| protocol::send(*server, traffic).is_ok());
    let pass_input = || {
        // The job itself must not resume a task that its queue has suspended.
        while protocol::receive(client).is_ok_and(|traffic| matches!(traffic, TaskTraffic::Input(_)) && tell(&traffic))
        {
        }
        tell(&TaskTraffic::Kill)
    };
    let pass_suspensions = || suspensions.iter().all(|is_suspended| tell(&TaskTraffic::Suspend(is_suspended)));
    thread::scope(|scope| {
        let started = thread::Builder::new()
            .spawn_scoped(scope, pass_input)
            .and_then(|_| thread::Builder::new().spawn_scoped(scope, pass_suspensions));
        let mut exit = None;
        while started.is_ok() && exit.is_none() {
            match protocol::receive(server) {
                Ok(TaskTraffic::Exit(ended)) => exit = Some(ended),
                Ok(traffic) => _ = protocol::send(client, &traffic),
                Err(_) => break,
            }
        }
        free_slot();
        if let Some(exit) = &exit {
            let _ = protocol::send(client, &TaskTraffic::Exit(exit.clone()));
        }
        let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
        started.map(|_| exit)
    })
}
