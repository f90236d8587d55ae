//! Denials in words. Those that Grid Engine has too are its own, to the byte.

use super::warnings;
use crate::model::config::Kind;
use crate::model::limits;
use crate::model::pattern::PatternError;
use crate::protocol::{Denial, Notice, Purpose, Rank, Refused, SizeOf, Unknown};
use crate::syntax::config::schema::Schema;
use crate::syntax::join;

impl From<Denial> for Refused {
    fn from(denial: Denial) -> Refused {
        let hint = match &denial {
            Denial::Unknown(_) => {
                Some("with QSPOOL_LENIENT=1, what this spool does not know is dropped or mapped instead".to_owned())
            }
            Denial::BarredCharacterInName { .. } | Denial::NameBeginsWithDigit(_) | Denial::KeywordAsName(_) => {
                Some("with QSPOOL_LENIENT=1 the name is made valid instead".to_owned())
            }
            Denial::NoSuitableQueue(obstacle @ Some(_)) => Some(warnings::can_never_run(obstacle)),
            _ => None,
        };
        let try_later = matches!(denial, Denial::ClusterJobLimit(_) | Denial::UserJobLimit { .. });
        Refused { reason: reason(&denial), hint, try_later, is_absence: false }
    }
}

impl From<Denial> for Notice {
    fn from(denial: Denial) -> Notice {
        Notice::Denied(reason(&denial))
    }
}

pub(super) fn reason(denial: &Denial) -> String {
    match denial {
        Denial::TooMany { what, size, limit } => {
            format!("denied: {size} {} are too many; the limit is {limit}", counted(*what))
        }
        Denial::PatternTooDeep => format!("denied: {}", PatternError::TooDeep),
        Denial::StringTooLong { variable, size } => {
            format!("denied: {} has {size} bytes; the limit is {}", string(variable), limits::STRING)
        }
        Denial::ZeroByte { variable } => format!("denied: {} holds a zero byte", string(variable)),
        Denial::Unalterable => "denied: a job's tasks and -now cannot be changed".to_owned(),
        Denial::UnknownHold => "denied: the holds are u, o and s".to_owned(),
        Denial::TasksWithoutLines(tasks) => {
            format!("denied: -t goes beyond the {tasks} tasks that the file has lines for")
        }
        Denial::BadTaskList => "denied: the list of tasks is empty, or goes beyond the array's range".to_owned(),
        Denial::BadSlotRange => "denied: the slot range is not valid".to_owned(),
        Denial::BadPriority => "denied: a priority is an integer from -1023 to 1024".to_owned(),
        Denial::BadSessionName => "denied: the session's name is not valid".to_owned(),
        Denial::BadMailAddress => "denied: a mail address cannot hold control characters".to_owned(),

        Denial::NeedsRank { user, rank, purpose } => {
            format!("denied: \"{user}\" must be {} {}", title(*rank), purpose_of(*purpose))
        }
        Denial::NotSpoolOwner { user } => format!("denied: only root can do this, and not \"{user}\""),
        Denial::BackupNotAdopted => {
            "denied: this spool is a backup, and its hosts have another master; `qspool init --adopt` takes them over"
                .to_owned()
        }
        Denial::HostsUnheard(hosts) => format!(
            "denied: jobs that wait in the backup may be running on hosts that have not answered yet: {}. Try again, or give a host up with `qmod -d '*@HOST'`",
            hosts.join(" ")
        ),
        Denial::NotAdminHost(host) => format!("denied: host \"{host}\" is not an admin host"),
        Denial::HostDiffers { kind, name, via } => {
            format!(
                "{}, with \"{via}\"; leave it out, or remove it first. No host was added",
                already_exists(*kind, name)
            )
        }
        Denial::NotSubmitHost(host) => format!("denied: host \"{host}\" is not a submit host"),
        Denial::OnlyOnMaster(master) => format!("denied: this must be done on the master, \"{master}\""),
        Denial::PositivePriority { user } => {
            format!("job rejected: positive submission priority requires operator privileges, which \"{user}\" has not")
        }
        Denial::MayNotAlter { user, job } => {
            format!("denied: \"{user}\" must be at least owner of job {job} to change job attributes")
        }
        Denial::MayNotDelete { user, job } => {
            format!("{user} - you do not have the necessary privileges to delete the job \"{job}\"")
        }
        Denial::MayNotControlJob { user, job } => format!("{user} - you have no permission to modify job \"{job}\""),
        Denial::MayNotControlQueue { user, instance } => {
            format!("{user} - you have no permission to modify queue \"{instance}\"")
        }
        Denial::MayNotRescheduleQueue { user, instance } => {
            format!("{user} - you have no permission to reschedule jobs of queue instance \"{instance}\"")
        }
        Denial::MayNotResubmit { user, host, owner } => {
            format!("job rejected: {user}@{host} is not allowed to resubmit jobs of user {owner}")
        }
        Denial::MayNotRetry { job, owner } => format!("denied: job {job} is {owner}'s"),
        Denial::MayNotUnreserve { user, id } => {
            format!("{user} - you do not have the necessary privileges to delete the advance_reservation \"{id}\"")
        }

        Denial::BarredCharacterInName { character, name } => {
            format!("denied: {character:?} is not allowed in the job name \"{}\"", name.escape_debug())
        }
        Denial::NameBeginsWithDigit(name) => {
            format!("denied: \"{name}\" is not a valid object name (cannot start with a digit)")
        }
        Denial::BadNameLength => "denied: a job name has 1 to 512 characters".to_owned(),
        Denial::KeywordAsName(name) => format!("Keyword (\"{}\") not allowed as objectname", name.to_uppercase()),
        Denial::NoEndCommands => {
            "job rejected: this spool runs no -on_end commands (ON_END_SECONDS=0); if a default file sets one, add -on_end none"
                .to_owned()
        }
        Denial::EndCommandFromUntrustedHost => {
            "job rejected: -on_end runs on the master, so root may give it only from an administrative host".to_owned()
        }
        Denial::BadAccount => "Colon (':') and control characters not allowed in an account's name".to_owned(),
        Denial::NoHostOfPath(host) => {
            format!("can't resolve hostname \"{host}\"; write a colon in front of a path that has one itself")
        }
        Denial::ConcurrencyWithoutArray => "invalid \"task concurrency\" value in job request: -tc needs -t".to_owned(),
        Denial::TooManyTasks(limit) => format!("job rejected: you tried to submit a job with more than {limit} tasks"),
        Denial::LowUserId { uid, least } => {
            format!("job rejected: your user id {uid} is lower than minimum user id {least}")
        }
        Denial::LowGroupId { gid, least } => {
            format!("job rejected: your group id {gid} is lower than minimum group id {least}")
        }
        Denial::NoClusterAccess { user } => {
            format!("job rejected: user {user} is not allowed to run jobs in the cluster")
        }
        Denial::NoDeadlineUser { user } => {
            format!("job rejected: the user \"{user}\" is not a deadline initiation user")
        }
        Denial::NoUserObject { user } => format!("job rejected: the user \"{user}\" does not exist"),
        Denial::NoProject => "job rejected: no project assigned to job".to_owned(),
        Denial::NoProjectAccess { project, user } => {
            format!("job rejected: no access to project \"{project}\" for user \"{user}\"")
        }
        Denial::BarredProject(project) => format!("job rejected: project \"{project}\" is not allowed in the cluster"),
        Denial::Unknown(what) => unknown(what),
        Denial::BadSlots(value) => format!("attribute \"slots\" takes a number above zero, not \"{value}\""),
        Denial::SlotsContradictEnvironment(request, parallel) => {
            format!("\"job\" denied: -l {request} contradicts -pe {} {}", parallel.environment, parallel.slots)
        }
        Denial::NotRequestable(name) => format!("resource \"{name}\" configured as non requestable"),
        Denial::IdsRequested(name) => format!("attribute \"{name}\" takes a count; the scheduler chooses the ids"),
        Denial::BadValue(name, kind) => format!("attribute \"{name}\" is not {} value", kind.noun()),
        Denial::NegativeValue(name) => format!("attribute \"{name}\" cannot be negative"),
        Denial::BadPattern(name, error) => format!("attribute \"{name}\": {error}"),
        Denial::MasterQueueWithoutEnvironment => {
            "job rejected: specification of master queue is not allowed for non-parallel jobs".to_owned()
        }
        Denial::SlavesWithoutEnvironment => "job rejected: -scope slave needs -pe".to_owned(),
        Denial::NotInDepartment { user, department } => {
            format!("job rejected: \"{department}\" is no department of user \"{user}\"")
        }
        Denial::BeyondSlurm(option) => format!("job rejected: all queues lead to Slurm, which has no {option}"),
        Denial::CannotStartTogether => "job rejected: -tcon y needs -t, and does not go with -tc".to_owned(),
        Denial::TooManyConcurrentTasks(limit) => {
            format!("job rejected: at most {limit} tasks can start together (-tcon y)")
        }
        Denial::NoSuitableQueue(_) => "error: no suitable queues".to_owned(),
        Denial::OutOfJobNumbers => "the spool has used up its job numbers".to_owned(),
        Denial::ImmediateInManualMode => {
            "a job cannot start at once while the scheduler is in manual mode; use -now n".to_owned()
        }
        Denial::ClusterJobLimit(limit) => format!("job rejected: only {limit} jobs are allowed per cluster"),
        Denial::UserJobLimit { limit, jobs } => {
            format!("job rejected: only {limit} jobs are allowed per user (current job count: {jobs})")
        }

        Denial::NoSuchPredecessor(name) => format!("-after_ok names \"{name}\", which is no job of this spool"),
        Denial::OwnPredecessor(job) => format!("denied: job \"{job}\" may not be its own jobnet predecessor"),
        Denial::CircularDependency(job) => format!("denied: job \"{job}\" would wait for a job that waits for it"),
        Denial::TaskDependencyWithoutArray(kind) => {
            format!("Can only specify \"{}\" option with an array job (using \"-t\" option)", kind.option())
        }
        Denial::TaskRangesDiffer(kind) => format!(
            "This array job must have the same range of sub-tasks as the dependent array job specified with {}",
            kind.option()
        ),

        Denial::OnlyForWholeJobs => "denied: the selected option works only on jobs and not on tasks".to_owned(),
        Denial::BarredByVerifier(option) => {
            format!("rejected due to jsv_allowed_mod configuration which does not allow: {option}")
        }
        Denial::ConsumableAdded(name) => format!(
            "denied: resource request on consumable \"{name}\" of running job was not contained in former resource request"
        ),
        Denial::ConsumableDropped(name) => format!(
            "denied: former resource request on consumable \"{name}\" of running job missing in new resource request"
        ),
        Denial::ConsumableChanged(name) => {
            format!("denied: can't change consumable resource request \"{name}\" of running job")
        }
        Denial::FrontOfTasks(job) => format!("only a whole job can be put in front, so name it as {job}"),
        Denial::NothingWaits(job) => format!("job {job} has started already"),
        Denial::NotCopyable => "denied: only whole batch jobs can be copied".to_owned(),
        Denial::NoJobToRetry(job) => format!("there is no job {job}"),
        Denial::NoFailedTask(job) => format!("no task of job {job} has failed"),
        Denial::ScriptNotKept(job) => {
            format!("job {job}'s script is no longer kept, as when a job is deleted before it has run")
        }
        Denial::RetryNeedsPredecessors { job, needed } => format!(
            "job {job} needed job {} to succeed; try that again, and submit this one anew with -after_ok",
            needed.join(", ")
        ),
        Denial::NoScriptToReplace(job) => {
            format!("job {job} is a command, and has no script; `-- ARGUMENTS` replaces its arguments")
        }
        Denial::ResumptionNeedsPredecessor { job, needed } => {
            format!("job {job} needs job {needed} to succeed; `qspool retry {needed}` resumes both")
        }
        Denial::CannotResume(job, cause) => format!("cannot resume job {job}: {}", reason(cause)),
        Denial::NotRetryable => "denied: only batch jobs can be tried again".to_owned(),

        Denial::MayNotAttach { job, owner } => {
            format!("denied: job {job} is {owner}'s, and only its owner may attach to it")
        }
        Denial::NotRunning(task) => format!("job {task} is not running; `qspool why {task}` says why"),
        Denial::SeveralTasksRun(first) => {
            format!("several tasks of job {} are running; name one, such as {first}", first.job)
        }
        Denial::Suspended(task) => format!("job {task} is suspended; attach to it once it runs again"),
        Denial::UnderSlurm(task, id) => {
            format!("job {task} runs in Slurm, where `srun --overlap --jobid {id} --pty bash` joins it")
        }
        Denial::NoRunForTask(job) => {
            format!("error: executing task of job {job} failed: no such job of yours is running")
        }
        Denial::NoTightIntegration(job) => format!(
            "error: executing task of job {job} failed: it needs a parallel environment with control_slaves TRUE"
        ),
        Denial::NoSlotOnHost { job, host } => {
            format!("error: executing task of job {job} failed: it has no slot on host \"{host}\"")
        }
        Denial::NoFreeSlotForTask { job, host } => format!(
            "error: executing task of job {job} failed: execution daemon on host \"{host}\" didn't accept task, since all the job's slots there are in use"
        ),
        Denial::QueueGone => "error: the queue has gone".to_owned(),

        Denial::EndBeforeStart => "start time is later than end time".to_owned(),
        Denial::StartInThePast => "start time is in the past".to_owned(),
        Denial::ReservationLimit => "denied: max_advance_reservations is reached".to_owned(),
        Denial::NoRoomForReservation => "advance_reservation: no suitable queues".to_owned(),
        Denial::NoSuchReservation(name) => format!("denied: advance_reservation \"{name}\" does not exist"),
        Denial::NoReservationsOf(users) => {
            format!("There is no advance_reservation registered for the following users: {}", users.join(","))
        }
        Denial::NoReservationAccess(id) => format!("no access to advance reservation id {id}"),
        Denial::LongerThanReservation(id) => {
            format!("the job duration is longer than duration of the advance reservation id {id}")
        }

        Denial::BadConfiguration(problem) => format!("denied: {problem}"),
        Denial::BadObject(problem) => problem.clone(),
        Denial::BadEdit { target, problem } => format!("denied: \"{target}\": {problem}"),
        Denial::AlreadyExists(kind, name) => already_exists(*kind, name),
        Denial::NoSuchObject(Kind::ShareTree, _) => "sharetree does not exist".to_owned(),
        Denial::NoUserSetToLeave(name) => format!("access list \"{name}\" doesn't exist"),
        Denial::NoSuchObject(kind, name) => format!("denied: {} \"{name}\" does not exist", Schema::of(*kind).noun),
        Denial::Irremovable(name) => format!("denied: \"{name}\" cannot be removed"),
        Denial::NoSuchRule { set, rule } => format!("denied: the set \"{set}\" has no rule \"{rule}\""),
        Denial::NoSuchNode(path) => format!("Unable to locate {path} in sharetree"),
        Denial::NodeHasChildren => "can't delete nodes with children".to_owned(),
        Denial::RootNode => "the root goes only with the whole tree (-dstree)".to_owned(),
        Denial::OwnerMustManage(owner) => format!("denied: the spool's owner \"{owner}\" must stay a manager"),
        Denial::NoQueueForJobs => {
            "denied: the new configuration has no queue, and there are jobs; the file must hold the whole configuration".to_owned()
        }
        Denial::QueueInUse { job, instance } => format!("denied: job {job} is still running in queue \"{instance}\""),
        Denial::RouteInUse { job, host } => format!("denied: cannot change how {host} is reached while job {job} is there"),
        Denial::StillReferenced { kind, name, job } => {
            format!("denied: {} \"{name}\" is still referenced in job {job}", Schema::of(*kind).noun)
        }
        Denial::EnvironmentReserved { id, name } => {
            format!("denied: advance reservation {id} needs the parallel environment \"{name}\"")
        }
        Denial::SlotsReserved { slots, instance } => {
            format!("denied: {slots} slots of \"{instance}\" are already reserved")
        }
        Denial::IdsInQueue(queue) => {
            format!("denied: queue \"{queue}\": ids belong to a host; a queue can only limit their count")
        }
        Denial::BadMap { host, name } => format!(
            "denied: host \"{host}\": \"{name}\" needs one id for each unit, as in {name}=2(0 1), and at most {}",
            limits::MAP_IDS
        ),
        Denial::BadSamplingInterval => "denied: the interval must be 0.05 to 120 seconds".to_owned(),
        Denial::Unreadable(error) => error.to_string(),

        Denial::NoObjectToShow(kind, name) => no_object_to_show(*kind, name),
        Denial::NoSuchResource(name) => unknown(&Unknown::Resource(name.clone())),
        Denial::NoSuchHost(name) => unknown(&Unknown::Host(name.clone())),
        Denial::NoQueueMatches(names) => format!("no queue matches \"{}\"", names.join(",")),
        Denial::NoSuchEnvironment => "no such parallel environment".to_owned(),
        Denial::JobNotRemembered(job) => format!("there is no job {job}, or it is no longer remembered"),
        Denial::NoTaskInRange(job, range) => format!("job {job} has no task in {range}"),

        Denial::NotChecked(error) => error.clone(),
        Denial::NoRoomForBackup(folder) => format!("no backup was made: the disk of {folder} is full"),
        Denial::NoBackup(error) => format!("no backup was made: {error}"),
        Denial::Interrupted(error) => {
            format!("the request is partly done, and the rest follows once this is mended: {error}")
        }
        Denial::AnswerExpired => {
            "the request was carried out, but the connection broke, and its long answer is no longer kept".to_owned()
        }
    }
}

fn counted(what: SizeOf) -> &'static str {
    match what {
        SizeOf::Jobs => "jobs in one command",
        SizeOf::Entries => "entries in one request",
        SizeOf::Options => "options",
        SizeOf::Tasks => "tasks",
        SizeOf::Requests => "resources and queues",
        SizeOf::RequestsAndContext => "resources, queues and context variables",
        SizeOf::ContextVariables => "context variables",
        SizeOf::Retries => "retries",
        SizeOf::BytesInLine => "bytes in one line",
        SizeOf::BytesInLines => "bytes of lines",
        SizeOf::KindsOfDependency => "kinds of dependency",
        SizeOf::BytesInWord => "bytes in one name or value",
        SizeOf::BytesInScript => "bytes in a script",
        SizeOf::BytesOfEnvironment => "bytes of environment and arguments",
    }
}

fn string(variable: &Option<String>) -> String {
    variable.as_ref().map_or("an argument or path".to_owned(), |name| format!("the variable {name:.64}"))
}

fn title(rank: Rank) -> &'static str {
    match rank {
        Rank::User => "user",
        Rank::Operator => "operator",
        Rank::Manager => "manager",
    }
}

fn purpose_of(purpose: Purpose) -> String {
    match purpose {
        Purpose::Operation => "for this operation".to_owned(),
        Purpose::AllJobs => "to modify all jobs".to_owned(),
        Purpose::Reservations => "or in userset \"arusers\"".to_owned(),
        Purpose::SetHold(rank) => format!("to set {} hold", title(rank)),
        Purpose::RemoveHold(rank) => format!("to remove {} hold", title(rank)),
        Purpose::OthersDetails => "to change what another user's job runs with".to_owned(),
        Purpose::HigherPriority => "to increase job priority".to_owned(),
        Purpose::OverrideTickets => "to change amount of override tickets".to_owned(),
    }
}

fn unknown(what: &Unknown) -> String {
    match what {
        Unknown::Resource(name) => format!("unknown resource \"{name}\""),
        Unknown::Host(name) => format!("can't resolve hostname \"{name}\""),
        Unknown::Queues(names) => join(
            names.iter().map(|name| format!("Job was rejected because job requests unknown queue \"{name}\"")),
            "\n",
        ),
        Unknown::Environment(name) => {
            format!("job rejected: the requested parallel environment \"{name}\" does not exist")
        }
        Unknown::Project(name) => format!("job rejected: the requested project \"{name}\" does not exist"),
        Unknown::Reservation(id) => format!("the advance reservation id {id} is invalid"),
    }
}

pub fn already_exists(kind: Kind, name: &str) -> String {
    format!("{} \"{name}\" already exists", Schema::of(kind).noun)
}

fn no_object_to_show(kind: Kind, name: &str) -> String {
    match kind {
        Kind::Queue => format!("No cluster queue or queue instance matches the phrase \"{name}\""),
        Kind::Project => format!("{name} is not known as a project"),
        Kind::User => format!("{name} is not known as a user"),
        Kind::Calendar | Kind::Environment => format!("{name} is not a {}", Schema::of(kind).noun),
        Kind::Host => format!("{name} is not an execution host"),
        Kind::HostGroup => format!("Host group \"{name}\" does not exist"),
        Kind::UserSet => format!("denied: access list \"{name}\" does not exist"),
        Kind::Settings => format!("configuration {name} not defined"),
        Kind::QuotaSet => "No resource quota set found".to_owned(),
        _ => reason(&Denial::NoSuchObject(kind, name.to_owned())),
    }
}
