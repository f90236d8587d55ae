//! A request on its way from its checks to its answer.

use std::time::Instant;

use super::context::{Caller, Context};
use super::requests::{self, Begun, Steps};
use super::{Failure, OpResult, Step, job, reservation};
use crate::protocol::{self, Class, Denial, Envelope, Request, Response, Token};
use crate::state::{Inquiry, Slice, Spool};
use crate::store::{EarlierAnswer, Stored};
use crate::sys::socket::Peer;

pub struct Work {
    request: Request,
    /// Only a change has a token.
    token: Option<Token>,
    /// `None` if the command holds the spool itself.
    peer: Option<Peer>,
    /// `None` if the command runs on this machine.
    host: Option<String>,
    received: Instant,
    /// The long operation, once it has begun.
    running: Option<Running>,
}

struct Running {
    cx: Context,
    steps: Steps,
    parts: u32,
}

/// Frames must not be sent before the next commit.
pub enum Advance {
    /// A frame of the answer, with more to come.
    Part(Vec<u8>),
    /// The rest of the answer.
    End(Vec<u8>),
    /// It needs another slice.
    Later,
    /// It goes on once the spool has learnt this.
    Inquire(Inquiry),
}

impl Work {
    pub fn new(Envelope { token, request, host }: Envelope, peer: Option<Peer>) -> Work {
        let token = if request.class() == Class::Change { token } else { None };
        Work { request, token, peer, host, received: Instant::now(), running: None }
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub fn token(&self) -> Option<Token> {
        self.token
    }

    pub fn advance(&mut self, spool: &mut Spool, slice: Slice) -> Stored<Advance> {
        spool.update_now();
        if self.running.is_none()
            && let Some(answer) = earlier_answer(spool, self.token)?
        {
            return Ok(Advance::End(answer));
        }
        match self.step(spool, slice) {
            Ok(progress) => Ok(progress),
            Err(Failure::Denied(denial)) => Ok(Advance::End(protocol::encode(&Response::Refused(denial.into())))),
            Err(Failure::Needs(inquiry)) => Ok(Advance::Inquire(inquiry)),
            Err(Failure::SliceOver) => Ok(Advance::Later),
            Err(Failure::Store(error)) => Err(error),
        }
    }

    /// The whole answer, for a holder of the spool who has nobody else to serve.
    pub fn finish(mut self, spool: &mut Spool) -> Stored<Vec<u8>> {
        let mut answer = Vec::new();
        loop {
            match self.advance(spool, Slice::UNLIMITED)? {
                Advance::Part(part) => answer.extend(part),
                Advance::End(end) if answer.is_empty() => return Ok(end),
                Advance::End(end) => return Ok([answer, end].concat()),
                Advance::Later => {}
                Advance::Inquire(inquiry) => spool.lookups.learn(inquiry.make()),
            }
        }
    }

    fn step(&mut self, spool: &mut Spool, slice: Slice) -> OpResult<Advance> {
        if let Some(running) = &mut self.running {
            return running.step(spool, slice);
        }
        self.request.check_size()?;
        if self.peer.is_some() && !matches!(self.request, Request::Link(_)) {
            spool.follow_naming_rules()?;
        }
        let caller = Caller::identify(spool, self.peer, self.host.as_deref(), self.received)?;
        caller.check_access(spool, self.request.access())?;
        let cx = Context { caller, token: self.token, received: self.received, slice, is_served: self.peer.is_some() };
        if needs_jobs(spool, &self.request) {
            spool.load_jobs()?;
        }
        reservation::follow_the_clock(spool)?;
        match requests::begin(spool, &cx, &self.request)? {
            Begun::Whole(response) => end(spool, self.token, 0, response),
            Begun::Sliced(steps) => self.running.insert(Running { cx, steps, parts: 0 }).step(spool, slice),
        }
    }
}

impl Running {
    fn step(&mut self, spool: &mut Spool, slice: Slice) -> OpResult<Advance> {
        self.cx.slice = slice;
        match (self.steps)(spool, &self.cx)? {
            Step::Part(part) => {
                let frame = protocol::encode_part(part);
                if let Some(token) = self.cx.token {
                    spool.store.keep_answer_part(&token.0, self.parts, &frame)?;
                }
                self.parts += 1;
                Ok(Advance::Part(frame))
            }
            Step::End(response) => end(spool, self.cx.token, self.parts, response),
        }
    }
}

fn end(spool: &Spool, token: Option<Token>, parts: u32, response: Response) -> OpResult<Advance> {
    let frame = protocol::encode_end(response);
    if let Some(token) = token {
        spool.store.keep_answer(&token.0, parts, &frame)?;
    }
    Ok(Advance::End(frame))
}

/// A command that holds the spool itself reads the backlog only if it must.
fn needs_jobs(spool: &Spool, request: &Request) -> bool {
    match request {
        Request::Submit(submit) => !job::stands_alone(spool, submit),
        Request::Accounted(_) | Request::ReadCommon(_) | Request::Events(_) | Request::MailFailed(_) => false,
        _ => true,
    }
}

/// The answer that a change with this token has got before.
pub fn earlier_answer(spool: &Spool, token: Option<Token>) -> Stored<Option<Vec<u8>>> {
    let Some(token) = token else { return Ok(None) };
    Ok(spool.store.earlier_answer(&token.0)?.map(|answer| match answer {
        EarlierAnswer::Kept(answer) => answer,
        EarlierAnswer::Expired => protocol::encode(&Response::Refused(Denial::AnswerExpired.into())),
    }))
}

/// Completes the changes of which an earlier holder has committed only some slices. Their answers are kept for a retry.
pub fn finish_interrupted_batches(spool: &mut Spool) -> Stored {
    for (batch, caller, token) in job::interrupted_batches(spool)? {
        spool.load_jobs()?;
        let cx =
            Context { caller, token: Some(token), received: Instant::now(), slice: Slice::UNLIMITED, is_served: false };
        // The count need only show that parts came before, since each committed slice has left one.
        let mut running = Running { cx, steps: requests::steps_of(batch), parts: 1 };
        if let Err(Failure::Store(error)) = running.step(spool, Slice::UNLIMITED) {
            return Err(error);
        }
    }
    Ok(())
}
