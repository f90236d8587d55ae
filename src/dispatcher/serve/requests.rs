//! How the dispatcher takes requests. Answers wait for the next commit.

use std::time::{Duration, Instant};

use mio::Token;

use super::{Asker, Dispatcher, Farewell, Tenure, refusal};
use crate::dispatcher::keeper::Kept;
use crate::ops::Spool;
use crate::protocol::{self, Envelope, Request};
use crate::sys::socket::Peer;
use crate::sys::{process, user};

/// Requests are taken for so long before they are committed and others are heard.
const ANSWERING_AT_A_TIME: Duration = Duration::from_millis(10);

impl Dispatcher {
    pub(super) fn take_requests(&mut self) -> Kept {
        let began = Instant::now();
        while let Some((asker, verdict)) = self.verifying.next_verdict() {
            match verdict {
                Ok((spec, checks)) => self.answer(asker, Request::Submit { spec, checks })?,
                Err(refused) => self.connections.send(asker.connection, refusal(refused)),
            }
        }
        while began.elapsed() < ANSWERING_AT_A_TIME
            && let Some((connection, peer, frame)) =
                self.connections.next_request(|uid| self.verifying.is_busy_with(uid))
        {
            if protocol::peek(&frame).is_some_and(|(_, version)| version > protocol::VERSION) {
                self.meet_newer_command(connection, peer);
                continue;
            }
            match protocol::decode::<Envelope>(&frame) {
                Ok(Envelope { token, request }) => self.receive(Asker { connection, peer, token }, request)?,
                Err(error) => self
                    .connections
                    .send(connection, refusal(format!("the dispatcher cannot read the request: {error}"))),
            }
        }
        Ok(())
    }

    /// The command asks again once its connection has closed.
    fn meet_newer_command(&mut self, connection: Token, peer: Peer) {
        match process::replacement() {
            Some(program) => self.farewell = Some(Farewell::Upgrade(program)),
            None if peer.uid == user::uid() => self.farewell = Some(Farewell::MakeWay),
            None => self
                .connections
                .send(connection, refusal("this command is newer than the spool's dispatcher; root must upgrade that")),
        }
    }

    fn receive(&mut self, asker: Asker, request: Request) -> Kept {
        let is_owner = asker.peer.uid == user::uid();
        // A link stays for as long as the dispatcher does, so it must not keep that here in turn.
        if !matches!(request, Request::Link(..)) {
            self.last_activity = Instant::now();
        }
        match request {
            Request::Wait { job, seen } => {
                self.waiters.entry(job).or_default().push((asker.connection, seen));
                self.changed.insert(job);
                Ok(())
            }
            Request::Submit { spec, mut checks } if !is_owner => {
                checks.is_verified = false;
                let spool = &mut self.keeper.spool;
                let is_new = |spool: &Spool| spool.first_answer(asker.token).is_ok_and(|answer| answer.is_none());
                let Some(script) =
                    spool.verifier().filter(|_| is_new(spool) && spool.objection(&spec, asker.peer).is_none())
                else {
                    return self.answer(asker, Request::Submit { spec, checks });
                };
                let account = (*spool.account_of(asker.peer)).clone();
                if self.verifying.begin(asker, account, script, spec, checks).is_err() {
                    self.connections.close(asker.connection);
                }
                Ok(())
            }
            Request::StepDown if is_owner && self.tenure == Tenure::Service => {
                self.connections.send(
                    asker.connection,
                    refusal(format!("`qspool serve` is running already, as process {}", std::process::id())),
                );
                Ok(())
            }
            Request::StepDown if is_owner => {
                self.farewell = Some(Farewell::MakeWay);
                self.answer(asker, request)
            }
            _ => self.answer(asker, request),
        }
    }

    fn answer(&mut self, asker: Asker, request: Request) -> Kept {
        if request.changes_something() && !self.can_write() {
            let first_answer = self.keeper.spool.first_answer(asker.token)?;
            self.connections.send(
                asker.connection,
                first_answer.unwrap_or_else(|| refusal(self.trouble.clone().unwrap_or_default())),
            );
            return Ok(());
        }
        self.is_answer_urgent |= !matches!(&request, Request::Submit { checks, .. } if checks.is_awaited);
        // It is listed before anything can fail, so that `fall_back` finds it.
        self.answers.push((asker, Vec::new()));
        if matches!(request, Request::Collect | Request::Accounted(_)) && self.trouble.is_none() {
            self.keeper.collect_adopted()?;
        }
        let answer = self.keeper.spool.answer(Envelope { token: asker.token, request }, Some(asker.peer))?;
        self.answers.pop();
        self.answers.push((asker, answer));
        Ok(())
    }
}
