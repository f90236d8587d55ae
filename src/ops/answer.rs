//! Which operation answers each request.

use super::{Failure, Outcome, Spool, sizes};
use crate::protocol;
use crate::protocol::{Envelope, Report, Request, Response, Token};
use crate::store::Stored;
use crate::sys;
use crate::sys::socket::Peer;

impl Spool {
    /// Returns the encoded response, which must not be sent before the next commit.
    ///
    /// A dispatcher says who has asked it. Without one, the caller holds the lock, and so is the owner.
    pub fn answer(&mut self, Envelope { token, request }: Envelope, peer: Option<Peer>) -> Stored<Vec<u8>> {
        let token = token.filter(|_| request.changes_something());
        if let Some(first_answer) = self.first_answer(token)? {
            return Ok(first_answer);
        }
        self.caller = peer.map_or_else(|| self.owner.clone(), |peer| self.account_of(peer));
        let dispatcher = peer.map(|_| std::process::id());
        self.look_at_the_clock();
        let response = match self.apply(request, dispatcher) {
            Ok(response) => protocol::encode(&response),
            Err(Failure::Refused(refused)) => return Ok(protocol::encode(&Response::Refused(refused))),
            Err(Failure::Store(error)) => return Err(error),
        };
        if let Some(token) = token {
            self.store.keep_answer(&token.0, 0, &response)?;
        }
        Ok(response)
    }

    pub fn first_answer(&self, token: Option<Token>) -> Stored<Option<Vec<u8>>> {
        Ok(match token.map_or(Ok(None), |token| self.store.earlier_answer(&token.0))? {
            Some(crate::store::EarlierAnswer::Kept(answer)) => Some(answer),
            Some(crate::store::EarlierAnswer::Expired) => Some(protocol::encode(&Response::Done)),
            None => None,
        })
    }

    fn apply(&mut self, request: Request, dispatcher: Option<u32>) -> Outcome<Response> {
        sizes::check_request(&request)?;
        self.authorise(&request)?;
        let needs_jobs = match &request {
            Request::Submit { spec, checks } => !self.stands_alone(spec, *checks),
            Request::Accounted(_) => false,
            _ => true,
        };
        if needs_jobs {
            self.read_jobs()?;
        }
        self.tend_reservations()?;
        let notices = match request {
            Request::Import(import) => self.import(*import)?,
            Request::ClearUsage(users) => self.clear_usage(&users),
            Request::Reserve { booking, only_verify } => self.reserve(*booking, only_verify)?,
            Request::Unreserve { names, users, force } => self.cancel_reservations(&names, &users, force)?,
            Request::Reservations { names, users } => {
                return Ok(Response::Reservations(self.reservation_views(&names, &users)));
            }
            Request::WholeConfig => return Ok(Response::WholeConfig(self.config.clone().into_objects())),
            Request::Submit { spec, checks } => self.submit(*spec, checks)?,
            Request::Resubmit { jobs, holds } => self.resubmit(&jobs, holds)?,
            Request::Alter { jobs, settings, checks } => self.alter(&jobs, &settings, checks)?,
            Request::Delete { jobs, force } => self.delete(&jobs, force)?,
            Request::Control { commands, force } => self.control(&commands, force)?,
            Request::Configure(change) => self.configure(change)?,
            Request::SetMode(mode) => self.set_mode(mode),
            Request::Dispatch => return Ok(Response::Dispatched(self.tick().and_then(|()| self.dispatch(true))?)),
            Request::Objects { kind, names } => return Ok(Response::Objects(self.objects(kind, &names)?)),
            Request::List(query) => return Ok(Response::Listing(Box::new(self.list(&query)?))),
            Request::Describe(jobs) => return Ok(Response::Descriptions(self.describe(&jobs)?)),
            Request::Quotas(query) => return Ok(Response::Quotas(self.quotas(&query))),
            Request::Wait { job, seen } => return Ok(Response::News(self.news(job, seen)?)),
            Request::Scheduler => return Ok(Response::Scheduler(self.status(dispatcher))),
            Request::Backup(folder) => return self.back_up(sys::path(&folder)).map(|()| Response::Done),
            Request::CheckDatabase => {
                return Ok(self.write_through().and_then(|()| self.store.check_on_disk()).map(|()| Response::Done)?);
            }
            Request::Collect | Request::StepDown => return Ok(Response::Done),
            Request::Running => return Ok(self.running_records()?),
            Request::Shares => return Ok(Response::Shares(self.shares()?)),
            Request::Statistics { is_scrape } => {
                return Ok(Response::Statistics(Box::new(self.take_reading(is_scrape))));
            }
            Request::ResetStatistics => self.reset_statistics(),
            Request::Why(job, tasks) => return Ok(Response::Why(self.why(job, tasks)?)),
            Request::Hopeless => return Ok(Response::Jobs(self.hopeless_jobs())),
            Request::Stuck(jobs) => return Ok(Response::Stuck(self.first_stuck(&jobs))),
            Request::Accounted(job) => return Ok(Response::Accounted(self.accounting_file().whereabouts(job)?)),
            Request::IndexAccounting => self.index_accounting(128 << 20).map(|()| Vec::new())?,
            Request::Logs(job) => return Ok(Response::Logs(self.logs(job)?)),
            Request::Retry(job, holds) => self.retry(job, holds)?,
            Request::Link(name, report) => {
                return Ok(Response::LinkOrders(Box::new(self.hear_link(&name, *report, dispatcher.is_some())?)));
            }
            Request::Inherit(request) => return Ok(Response::Task(Box::new(self.grant_task(*request)?))),
            Request::AccountTask(line) => self.account_task(&line),
            Request::SetSampling(sampling) => self.set_sampling(sampling)?,
            Request::SetFootprints(footprints) => self.set_footprints(footprints)?,
            Request::Cache => return Ok(Response::Cache(self.cache_view()?)),
            Request::CacheRows { after } => {
                return Ok(Response::CacheRows(self.store.cache_rows(&self.cache.hardware.model, after)?));
            }
            Request::FindCards(tool) => self.find_cards(tool, None).map(|()| Vec::new())?,
            Request::FindVisibleCards(tool, mask) => self.find_cards(tool, Some(mask)).map(|()| Vec::new())?,
        };
        Ok(Response::Report(Report { user: self.caller.name.clone(), host: self.header.host.clone(), notices }))
    }
}
