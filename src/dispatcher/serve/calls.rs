//! Requests that are being answered. Each gets a slice at once, and those that need more take turns by their users.

use std::collections::VecDeque;
use std::time::Instant;

use super::Dispatcher;
use crate::dispatcher::connections::Asker;
use crate::dispatcher::keeper::Kept;
use crate::dispatcher::verifying::Verifying;
use crate::model::ids::RunId;
use crate::ops::{self, Advance, Work};
use crate::protocol::{self, Class, Denial, Envelope, Request, Response, request};
use crate::state::{Inquiry, Slice};

pub(super) struct Call {
    asker: Asker,
    work: Work,
    waits_for: Option<Obstacle>,
    /// When it came, if it is a submission that the site's JSV script may have to see first.
    unverified_since: Option<Instant>,
    /// For a reader of the accounting file: the runs that may have ended before it asked, and are yet to be looked at.
    unexamined_runs: Vec<RunId>,
    /// The parts so far, for a command that cannot read them one by one.
    unsent_parts: Vec<u8>,
    has_sent_parts: bool,
}

#[derive(PartialEq)]
enum Obstacle {
    Inquiry(Inquiry),
    /// It repeats a change that is still being made, and then gets that one's answer.
    FirstTry,
}

/// An answer, or a part of one.
pub(super) struct Outgoing {
    asker: Asker,
    frames: Vec<u8>,
    is_end: bool,
    follows_parts: bool,
}

/// A user has one thread working for them at a time, and their further requests wait meanwhile.
pub(super) fn must_wait(verifying: &Verifying, calls: &VecDeque<Call>, uid: u32) -> bool {
    let is_inquiring = |call: &Call| call.asker.peer.uid == uid && matches!(call.waits_for, Some(Obstacle::Inquiry(_)));
    verifying.is_busy_with(uid) || calls.iter().any(is_inquiring)
}

impl Dispatcher {
    pub(super) fn begin_call(&mut self, asker: Asker, envelope: Envelope, needs_verifying: bool) -> Kept {
        let needs_ended_runs = matches!(envelope.request, Request::Collect(_) | Request::Accounted(_));
        let work = Work::new(envelope, Some(asker.peer));
        let asker = Asker { token: work.token(), ..asker };
        let is_repetition = asker.token.is_some() && self.calls.iter().any(|call| call.asker.token == asker.token);
        self.calls.push_back(Call {
            asker,
            work,
            waits_for: is_repetition.then_some(Obstacle::FirstTry),
            unverified_since: needs_verifying.then(Instant::now),
            unexamined_runs: if needs_ended_runs { self.keeper.possibly_ended() } else { Vec::new() },
            unsent_parts: Vec::new(),
            has_sent_parts: false,
        });
        if is_repetition { Ok(()) } else { self.advance_call(self.calls.len() - 1) }
    }

    /// A query's next part waits until the command has taken the last. A change goes on whatever becomes of its command.
    fn can_continue(&self, call: &Call) -> bool {
        call.waits_for.is_none()
            && (call.asker.token.is_some() || !self.connections.is_congested(call.asker.connection))
    }

    pub(super) fn has_call_to_continue(&self) -> bool {
        self.calls.iter().any(|call| self.can_continue(call))
    }

    /// One slice of the call whose turn it is. All its user's calls then go behind the others.
    pub(super) fn continue_a_call(&mut self) -> Kept {
        self.calls.retain(|call| call.asker.token.is_some() || self.connections.is_open(call.asker.connection));
        let Some(at) = self.calls.iter().position(|call| self.can_continue(call)) else { return Ok(()) };
        let Some(call) = self.calls.remove(at) else { return Ok(()) };
        let (own, others): (VecDeque<_>, _) =
            self.calls.drain(..).partition(|other| other.asker.peer.uid == call.asker.peer.uid);
        self.calls = others;
        self.calls.extend(own);
        self.calls.push_back(call);
        self.advance_call(self.calls.len() - 1)
    }

    /// The call stays listed until nothing can fail any more, so that `give_up_calls` finds it.
    fn advance_call(&mut self, at: usize) -> Kept {
        let progress = self.progress_of(at)?;
        let call = &mut self.calls[at];
        self.is_answer_urgent |= !matches!(call.work.request(), Request::Submit(submit) if submit.checks.is_awaited);
        let (asker, follows_parts) = (call.asker, call.has_sent_parts);
        match progress {
            Some(Advance::Later) => return Ok(()),
            Some(Advance::Inquire(inquiry)) => {
                self.inquiries.begin(&inquiry);
                call.waits_for = Some(Obstacle::Inquiry(inquiry));
                return Ok(());
            }
            Some(Advance::Part(frames)) if protocol::reads_parts(asker.version) => {
                call.has_sent_parts = true;
                self.answers.push(Outgoing { asker, frames, is_end: false, follows_parts });
                return Ok(());
            }
            Some(Advance::Part(frame)) => {
                call.unsent_parts.extend(frame);
                return Ok(());
            }
            Some(Advance::End(end)) => {
                let frames = if call.unsent_parts.is_empty() {
                    end
                } else {
                    [std::mem::take(&mut call.unsent_parts), end].concat()
                };
                let frames = protocol::answer_for_version(frames, asker.version);
                self.answers.push(Outgoing { asker, frames, is_end: true, follows_parts });
            }
            None => {}
        }
        self.calls.remove(at);
        if let Some(repetition) =
            self.calls.iter_mut().find(|other| asker.token.is_some() && other.asker.token == asker.token)
        {
            repetition.waits_for = None;
        }
        Ok(())
    }

    /// `None` if the site's JSV script has taken the call over.
    fn progress_of(&mut self, at: usize) -> Kept<Option<Advance>> {
        let (asker, request) = (self.calls[at].asker, self.calls[at].work.request());
        if request.class() == Class::Change && !self.can_write() {
            return Ok(Some(Advance::End(self.answer_in_trouble(asker, &self.trouble.clone().unwrap_or_default())?)));
        } else if self.trouble.is_none() {
            self.keeper.finish_interrupted_batches()?;
            let runs = &mut self.calls[at].unexamined_runs;
            self.keeper.collect_from(runs, Slice::usual())?;
            if !runs.is_empty() {
                return Ok(Some(Advance::Later));
            }
        }
        let (call, spool) = (&mut self.calls[at], &mut self.keeper.spool);
        if let (Some(asked), Request::Submit(submit), Some(script)) =
            (call.unverified_since, call.work.request(), spool.verifier())
            && ops::earlier_answer(spool, asker.token)?.is_none()
        {
            let account = spool.account_of(asker.peer, asked);
            let host = call.work.host();
            match account
                .and_then(|account| Ok((account, ops::objection(spool, &submit.spec, asker.peer, host, asked)?)))
            {
                Err(inquiry) => return Ok(Some(Advance::Inquire(inquiry))),
                Ok((_, Some(denial))) => {
                    return Ok(Some(Advance::End(protocol::encode(&Response::Refused(denial.into())))));
                }
                Ok((account, None)) => {
                    let submit = request::Submit { spec: submit.spec.clone(), checks: submit.checks };
                    if self.verifying.begin(asker, (*account).clone(), script, submit, host.map(str::to_owned)).is_err()
                    {
                        self.connections.close(asker.connection);
                    }
                    return Ok(None);
                }
            }
        }
        Ok(Some(call.work.advance(spool, Slice::usual())?))
    }

    pub(super) fn take_discoveries(&mut self) {
        while let Some((inquiry, discovery)) = self.inquiries.next_finished() {
            self.keeper.spool.lookups.learn(discovery);
            if self.pass_awaits.contains(&inquiry) {
                self.pass_awaits.retain(|other| *other != inquiry);
                self.keeper.spool.ask_for_pass();
            }
            let obstacle = Some(Obstacle::Inquiry(inquiry));
            for call in self.calls.iter_mut().filter(|call| call.waits_for == obstacle) {
                call.waits_for = None;
            }
        }
    }

    pub(super) fn send_answers(&mut self) {
        for Outgoing { asker, frames, is_end, .. } in self.answers.drain(..) {
            if is_end {
                self.connections.send(asker.connection, frames)
            } else {
                self.connections.send_part(asker.connection, frames)
            }
        }
    }

    /// After going back to the last commit: tells each command what has become of its request.
    pub(super) fn give_up_calls(&mut self, reason: &str) -> Kept {
        let ended =
            self.answers.drain(..).filter(|answer| answer.is_end).map(|answer| (answer.asker, answer.follows_parts));
        let unended = self.calls.drain(..).map(|call| (call.asker, call.has_sent_parts));
        for (asker, has_sent_parts) in Vec::from_iter(ended.chain(unended)) {
            if asker.token.is_some() && !has_sent_parts {
                let answer = self.answer_in_trouble(asker, reason)?;
                self.connections.send(asker.connection, protocol::answer_for_version(answer, asker.version));
            } else {
                // It asks again, and gets its answer from the beginning.
                self.connections.close(asker.connection);
            }
        }
        Ok(())
    }

    /// To a change, while nothing can be written.
    fn answer_in_trouble(&self, asker: Asker, trouble: &str) -> Kept<Vec<u8>> {
        let spool = &self.keeper.spool;
        Ok(match (ops::earlier_answer(spool, asker.token)?, asker.token) {
            (Some(answer), _) => answer,
            (None, Some(token)) if spool.store.has_batch(&token.0)? => {
                protocol::encode(&Response::Refused(Denial::Interrupted(trouble.to_owned()).into()))
            }
            (None, _) => protocol::encode_refusal(trouble),
        })
    }
}
