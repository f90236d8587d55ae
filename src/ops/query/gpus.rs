//! Each GPU, with its runs and its use.

use indexmap::IndexMap;

use crate::model::gpu::Card;
use crate::ops::OpResult;
use crate::ops::context::Context;
use crate::protocol::{GpuView, request};
use crate::state::Spool;

pub(in crate::ops) fn gpus(spool: &mut Spool, cx: &Context, _: &request::Gpus) -> OpResult<Vec<GpuView>> {
    let (cluster, mut views) = (spool.cluster(), Vec::new());
    if let Some(tool) = spool.header.gpu_tool()
        && cluster.has_gpus
    {
        spool.lookups.check_gpu_use(tool, cx.received)?;
    }
    for (_, host) in cluster.places() {
        let idle = |card: &Card| {
            let reading = spool.gpu_readings(host).and_then(|readings| readings.of(card));
            GpuView {
                host: host.name.clone(),
                id: card.name.clone(),
                model: Some(card.model().to_owned()).filter(|model| !model.is_empty()),
                memory: card.gpu.as_ref().map(|gpu| gpu.memory).filter(|bytes| *bytes > 0),
                memory_used: reading.and_then(|reading| reading.memory_used),
                utilisation: reading.and_then(|reading| reading.utilisation),
                tasks: Vec::new(),
            }
        };
        // Several maps may have the same card.
        let mut by_name = IndexMap::new();
        for card in &host.cards {
            let runs = spool.runs.using(&host.name).filter(|run| run.holds(card, &host.name, &cluster.complexes));
            let view: &mut GpuView = by_name.entry(&card.name).or_insert_with(|| idle(card));
            view.tasks.extend(runs.map(|run| (spool.task_of(run.id), run.demand.owner.clone())));
        }
        views.extend(by_name.into_values());
    }
    Ok(views)
}
