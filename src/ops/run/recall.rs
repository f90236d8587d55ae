//! Taking back runs that have not begun on their hosts.

use super::end;
use crate::model::ids::{JobId, RunId};
use crate::model::remote::Remote;
use crate::model::run::Run;
use crate::model::task_life::TaskEvent;
use crate::model::tasks::TaskRange;
use crate::state::Spool;

/// For a run that never began. It leaves no record.
pub(super) fn take_back(spool: &mut Spool, run: RunId) {
    spool.release_run(run, None);
    end::wait_again(spool, run, &TaskEvent::Returned);
}

/// Tasks that are on their way show as waiting, so a hold or a change must still reach them.
pub(in crate::ops) fn recall(spool: &mut Spool, id: JobId, range: Option<TaskRange>) {
    let is_meant = |run: &&Run| {
        run.is_on_its_way()
            && run.stop_reason.is_none()
            && range.is_none_or(|range| range.position_of(run.id.task).is_some())
    };
    for run in Vec::from_iter(spool.runs.of(id).filter(is_meant).cloned()) {
        if run.is_unsent() {
            take_back(spool, run.id);
        } else {
            spool.outbox.wake_link(&run.link());
            let recalled = run.remote.map(|remote| Remote { is_recalled: true, ..remote });
            spool.change_run(run.id, |run| run.remote = recalled);
        }
    }
}
