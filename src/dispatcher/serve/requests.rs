//! How the dispatcher takes requests, and those that it answers itself.

use std::time::Instant;

use mio::Token;

use super::calls::must_wait;
use super::{Dispatcher, ExitReason, Tenure};
use crate::dispatcher::connections::Asker;
use crate::dispatcher::keeper::Kept;
use crate::protocol::{self, Envelope, Request, request};
use crate::state::Slice;
use crate::sys::socket::Peer;
use crate::sys::{process, user};

impl Dispatcher {
    /// New requests are answered first. Then one that was unfinished before gets a slice.
    pub(super) fn take_requests(&mut self) -> Kept {
        let slice = Slice::usual();
        while let Some((asker, verdict)) = self.verifying.next_verdict() {
            match verdict {
                Ok((submit, host)) => {
                    self.begin_call(asker, Envelope { host, ..Envelope::new(asker.token, submit) }, false)?
                }
                Err(refused) => self.connections.send(asker.connection, protocol::encode_refusal(refused)),
            }
        }
        let has_unfinished = self.has_call_to_continue();
        while let Some((connection, peer, frame)) =
            self.connections.next_request(|uid| must_wait(&self.verifying, &self.calls, uid))
        {
            let version = protocol::peek(&frame).map_or(0, |(_, version)| version);
            if version > protocol::VERSION {
                self.meet_newer_command(connection, peer);
            } else {
                match protocol::decode::<Envelope>(&frame) {
                    Ok(envelope) => {
                        self.receive(Asker { connection, peer, token: envelope.token, version }, envelope)?
                    }
                    Err(error) => self.connections.send(
                        connection,
                        protocol::encode_refusal(format!("the dispatcher cannot read the request: {error}")),
                    ),
                }
            }
            if slice.is_over() {
                break;
            }
        }
        if has_unfinished {
            self.send_urgent_answers()?;
            self.continue_a_call()?;
        }
        Ok(())
    }

    /// The command asks again once its connection has closed.
    fn meet_newer_command(&mut self, connection: Token, peer: Peer) {
        match process::replacement() {
            Some(program) => self.exit_reason = Some(ExitReason::Upgrade(program)),
            None if peer.uid == user::uid() => self.exit_reason = Some(ExitReason::MakeWay),
            None => self.connections.send(
                connection,
                protocol::encode_refusal("this command is newer than the spool's dispatcher; root must upgrade that"),
            ),
        }
    }

    fn receive(&mut self, asker: Asker, mut envelope: Envelope) -> Kept {
        // Root on another host of a shared spool is not the one who runs it.
        let is_trusted_host = envelope.host.is_none() || !self.keeper.spool.header.is_shared();
        let (is_owner, mut needs_verifying) = (asker.peer.uid == user::uid() && is_trusted_host, false);
        // A link stays for as long as the dispatcher does, so it must not keep that here in turn.
        if !matches!(envelope.request, Request::Link(_)) {
            self.last_activity = Instant::now();
        }
        match &mut envelope.request {
            Request::Wait(request::Wait { job, seen }) => {
                self.waiters.entry(*job).or_default().push((asker.connection, *seen));
                self.changed.insert(*job);
                return Ok(());
            }
            // Only the spool's owner is trusted to have run the site's script.
            Request::Submit(submit) if !is_owner => (submit.checks.is_verified, needs_verifying) = (false, true),
            Request::StepDown(_) if is_owner && self.tenure == Tenure::Service => {
                self.connections.send(
                    asker.connection,
                    protocol::encode_refusal(format!(
                        "`qspool serve` is running already, as process {}",
                        std::process::id()
                    )),
                );
                return Ok(());
            }
            Request::StepDown(_) if is_owner => self.exit_reason = Some(ExitReason::MakeWay),
            _ => {}
        }
        self.begin_call(asker, envelope, needs_verifying)
    }
}
