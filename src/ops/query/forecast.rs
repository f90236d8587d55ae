//! Looking ahead: when waiting jobs will start, and what a replay needs to know of the hosts.

use crate::model::ids::TaskName;
use crate::model::machines::Machines;
use crate::model::time::Timestamp;
use crate::ops::context::Context;
use crate::ops::{Failure, LongOperation, OpResult, Step};
use crate::protocol::request;
use crate::state::Spool;
use crate::state::simulation::Forecast;

pub(in crate::ops) fn forecast(spool: &mut Spool, _: &Context, asked: &request::Forecast) -> OpResult<Forecast> {
    Ok(spool.forecast(&asked.jobs, asked.of_all_tasks))
}

impl LongOperation for Forecast {
    type Reply = Vec<(TaskName, Timestamp)>;

    fn step(&mut self, _: &mut Spool, cx: &Context) -> OpResult<Step<Self::Reply>> {
        Ok(Step::End(self.go_on(cx.slice).ok_or(Failure::SliceOver)?))
    }
}

pub(in crate::ops) fn inventory(spool: &mut Spool, _: &Context, _: &request::Inventory) -> OpResult<Box<Machines>> {
    Ok(Box::new(spool.loads.machines(spool.cluster(), &spool.hosts)))
}
