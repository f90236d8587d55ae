//! The options of `qspool host add` and `init` that give a Slurm host workers.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::{Args, value_parser};

use super::console;
use crate::link::slurm::Tools;
use crate::model::pool::{self, Pool};
use crate::model::remote::Route;
use crate::syntax::{arguments, format, route};

#[derive(Args, Clone, Default, PartialEq)]
pub struct Workers {
    /// Run jobs inside up to N Slurm allocations (workers), and not each as a Slurm job
    #[arg(long, value_name = "N", requires = "via", value_parser = value_parser!(u32).range(1..=i64::from(pool::MOST_WORKERS)))]
    workers: Option<u32>,
    /// The CPUs of each worker [default: those of the partition's smallest node]
    #[arg(long, value_name = "N", requires = "workers", value_parser = value_parser!(u32).range(1..))]
    worker_slots: Option<u32>,
    /// Each worker's time limit, such as 12:00:00 or 90m [default: an hour, or the partition's limit if that is less]
    #[arg(long, value_name = "TIME", requires = "workers", value_parser = route::worker_time)]
    worker_time: Option<Duration>,
    /// A worker exits when it has been idle this long [default: 1m]
    #[arg(long, value_name = "TIME", requires = "workers", value_parser = arguments::duration)]
    worker_idle: Option<Duration>,
    /// Each worker's memory, such as 64G [default: what Slurm gives]
    #[arg(long, value_name = "SIZE", requires = "workers", value_parser = route::worker_memory)]
    worker_memory: Option<u64>,
    /// Each worker's GPUs
    #[arg(long, value_name = "N", requires = "workers")]
    worker_gpus: Option<u32>,
}

impl Workers {
    /// Slurm is asked for the defaults, and whether it takes such a worker.
    pub fn pool(&self, route: &Route) -> Result<Option<Pool>> {
        let Some(most) = self.workers else { return Ok(None) };
        let Some(tools) = Tools::of(route) else { bail!("--workers goes with --via slurm") };
        let (cpus, limit) = tools.check().and_then(|()| tools.bounds()).map_err(|why| anyhow!(why))?;
        let pool = Pool {
            most,
            slots: self.worker_slots.unwrap_or(cpus),
            time: self.worker_time.unwrap_or(pool::USUAL_TIME.min(limit.unwrap_or(Duration::MAX))),
            idle: self.worker_idle.unwrap_or(pool::USUAL_IDLE),
            memory: self.worker_memory,
            gpus: self.worker_gpus.unwrap_or(0),
        };
        tools.try_worker(&pool).map_err(|why| anyhow!(why))?;
        // A QOS may allow more, and else Slurm lets such a job wait for ever.
        if let Some(limit) = limit.filter(|limit| pool.time > *limit) {
            let limit = format::clock(limit.as_secs_f64());
            console::complain(format_args!("warning: --worker-time is above the partition's limit of {limit}"));
        }
        Ok(Some(pool))
    }
}
