//! `-retry`: with how much more memory or time a failed task runs again.

use std::rc::Rc;

use super::breach::{self, Breach};
use super::setup::Setup;
use crate::model::aliases::{self, Meaning};
use crate::model::cache::MEBIBYTE;
use crate::model::complex::Debit;
use crate::model::demand::Resource;
use crate::model::details::Details;
use crate::model::job::Job;
use crate::model::queue::Limited;
use crate::model::refusal::Horizon;
use crate::model::run::{Exit, Run};
use crate::model::task_life::TaskEvent;
use crate::model::value::ValueType;
use crate::state::Spool;
use crate::syntax::format;

/// A request for memory or time.
struct Request {
    name: String,
    kind: ValueType,
    /// In bytes or seconds.
    amount: f64,
}

impl Request {
    fn of(resource: &Resource, kind: ValueType) -> Option<Request> {
        Some(Request { name: resource.name.clone(), kind, amount: resource.amount_of(kind)? })
    }

    /// `None` unless it bears on that limit.
    fn for_limit(resource: &Resource, what: Limited) -> Option<Request> {
        let (_, soft, hard) = Limited::ALL[what as usize];
        let is_own = [soft, hard].contains(&resource.name.as_str());
        match (what, aliases::meaning(&resource.name)) {
            (Limited::RunTime, Some(Meaning::RunTime)) => Request::of(resource, ValueType::Time),
            (Limited::RunTime | Limited::Cpu, _) if is_own => Request::of(resource, ValueType::Time),
            (Limited::Resident | Limited::Virtual | Limited::Data, meaning)
                if is_own || matches!(meaning, Some(Meaning::Memory(_))) =>
            {
                Request::of(resource, ValueType::Memory)
            }
            _ => None,
        }
    }

    fn times(&self, factor: f64) -> Resource {
        let amount = (self.amount * factor).round();
        let value = if self.kind == ValueType::Memory { format::exact_size(amount) } else { format!("{amount:.0}") };
        Resource { name: self.name.clone(), value }
    }
}

/// With its task's position.
fn job_of<'a>(spool: &'a Spool, run: &Run) -> Option<(&'a Job, u32)> {
    let job = spool.jobs.get(run.id.job)?;
    Some((job, job.range().position_of(run.id.task)?))
}

pub(super) fn has_raised_requests(spool: &Spool, run: &Run) -> bool {
    job_of(spool, run).is_some_and(|(job, position)| job.demand_of(position) != job.demand)
}

/// Doubles what the run has lacked, or if no host could ever give that, raises it to the most that one could.
pub(super) fn raise_requests(spool: &mut Spool, run: &Run, exit: &Exit, details: &Details) {
    let Some((job, position)) = job_of(spool, run) else { return };
    let demand = job.demand_of(position);
    // What `qalter` has set since the run began gets its chance first.
    if demand.hard.resources != run.demand.hard.resources {
        return;
    }
    let lacked = Setup::of(spool, job, run, details).map_or(Vec::new(), |setup| lacked(&setup, exit));
    let Some(first) = lacked.first() else { return };
    let grain = if first.kind == ValueType::Memory { MEBIBYTE } else { 1.0 };
    let raised = |factor: f64| Vec::from_iter(lacked.iter().map(|request| request.times(factor)));
    let situation = spool.situation();
    let mut fits =
        |factor| spool.refusals(&Rc::new(demand.with_requests(&raised(factor))), &situation, Horizon::Ever).is_none();
    let mut factor = 2.0;
    if !fits(factor) {
        // Both count grains of the first request.
        let (mut fitting, mut too_much) =
            ((first.amount / grain).floor() as u64, (2.0 * first.amount / grain).ceil() as u64);
        while too_much - fitting > 1 {
            let middle = fitting.midpoint(too_much);
            if fits(middle as f64 * grain / first.amount) { fitting = middle } else { too_much = middle }
        }
        factor = (fitting as f64 * grain / first.amount).max(1.0);
    }
    set_requests(spool, run, &demand.with_requests(&raised(factor)).hard.resources);
}

/// The requests that the run would have needed more of. One that is twice the limit already, such as a generous
/// `h_vmem` beside a tight `h_rss`, is none of them.
fn lacked(setup: &Setup<'_>, exit: &Exit) -> Vec<Request> {
    let limits = setup.limits();
    let Some(met) = breach::of(exit, &limits).or_else(|| Breach::suspected(exit, &limits)) else { return Vec::new() };
    let (_, limit) = met.limit(exit, setup);
    let is_too_small = |request: &Request| {
        let is_per_job = aliases::meaning(&request.name) == Some(Meaning::Memory(Debit::PerJob));
        request.amount * f64::from(if is_per_job { 1 } else { setup.slots_for(met.what) }) < 2.0 * limit
    };
    let requests = setup.run.demand.hard.resources.iter();
    requests.filter_map(|resource| Request::for_limit(resource, met.what)).filter(is_too_small).collect()
}

/// Takes a doubling back, since Slurm has refused it. What its nodes have is not known here.
pub(super) fn lower_requests(spool: &mut Spool, run: &Run) {
    let Some((job, position)) = job_of(spool, run) else { return };
    let halved = |(own, raised): (&Resource, &Resource)| {
        let both = |what| Some((Request::for_limit(own, what)?, Request::for_limit(raised, what)?));
        match [Limited::RunTime, Limited::Cpu, Limited::Data].into_iter().find_map(both) {
            Some((least, request)) if request.amount / 2.0 > least.amount => request.times(0.5),
            _ => own.clone(),
        }
    };
    let raised = job.demand_of(position);
    // Raising changes only values, so the two lists are in step.
    let requests = Vec::from_iter(job.demand.hard.resources.iter().zip(&raised.hard.resources).map(halved));
    set_requests(spool, run, &requests);
}

/// For a task that waits again. `requests` are all its hard ones.
fn set_requests(spool: &mut Spool, run: &Run, requests: &[Resource]) {
    let Some((job, _)) = job_of(spool, run) else { return };
    let raised = requests.iter().filter(|request| !job.demand.hard.resources.contains(request)).cloned().collect();
    spool.transition(job.id, &job.range().only(run.id.task), &TaskEvent::Raised(raised));
}
