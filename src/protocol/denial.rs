//! Why a request, or its part for one job, is refused, and what is only warned of. `render::denials` has the words.

use serde::{Deserialize, Serialize};

use crate::model::config::Kind;
use crate::model::demand::{Parallel, Resource, SlotRanges};
use crate::model::ids::{InstanceName, JobId, ReservationId, TaskName};
use crate::model::job::DependencyKind;
use crate::model::pattern::PatternError;
use crate::model::tasks::TaskRange;
use crate::model::value::ValueType;
use crate::sys::FileError;

#[derive(Debug)]
pub enum Denial {
    // Sizes
    TooMany {
        what: SizeOf,
        size: usize,
        limit: usize,
    },
    PatternTooDeep,
    /// Without a variable, it is an argument or a path.
    StringTooLong {
        variable: Option<String>,
        size: usize,
    },
    ZeroByte {
        variable: Option<String>,
    },
    Unalterable,
    UnknownHold,
    BadSlotRange,
    BadTaskList,
    /// With the number of tasks that have some.
    TasksWithoutLines(u32),
    BadPriority,
    BadSessionName,
    BadMailAddress,

    // Rights
    NeedsRank {
        user: String,
        rank: Rank,
        purpose: Purpose,
    },
    NotSpoolOwner {
        user: String,
    },
    BackupNotAdopted,
    HostsUnheard(Vec<String>),
    NotAdminHost(String),
    NotSubmitHost(String),
    /// It is among several that are to be added, and is there already in another role or with another way.
    HostDiffers {
        kind: Kind,
        name: String,
        via: String,
    },
    OnlyOnMaster(String),
    PositivePriority {
        user: String,
    },
    MayNotAlter {
        user: String,
        job: JobId,
    },
    MayNotDelete {
        user: String,
        job: JobId,
    },
    MayNotControlJob {
        user: String,
        job: JobId,
    },
    MayNotControlQueue {
        user: String,
        instance: InstanceName,
    },
    MayNotRescheduleQueue {
        user: String,
        instance: InstanceName,
    },
    MayNotResubmit {
        user: String,
        host: String,
        owner: String,
    },
    MayNotRetry {
        job: JobId,
        owner: String,
    },
    MayNotUnreserve {
        user: String,
        id: ReservationId,
    },

    // Admitting a job
    BarredCharacterInName {
        character: char,
        name: String,
    },
    NameBeginsWithDigit(String),
    BadNameLength,
    KeywordAsName(String),
    BadAccount,
    NoEndCommands,
    EndCommandFromUntrustedHost,
    NoHostOfPath(String),
    ConcurrencyWithoutArray,
    TooManyTasks(u32),
    LowUserId {
        uid: u32,
        least: u32,
    },
    LowGroupId {
        gid: u32,
        least: u32,
    },
    NoClusterAccess {
        user: String,
    },
    NoDeadlineUser {
        user: String,
    },
    NoUserObject {
        user: String,
    },
    NoProject,
    NoProjectAccess {
        project: String,
        user: String,
    },
    BarredProject(String),
    /// Lenient mode would have let it pass.
    Unknown(Unknown),
    BadSlots(String),
    SlotsContradictEnvironment(Resource, Parallel),
    NotRequestable(String),
    IdsRequested(String),
    BadValue(String, ValueType),
    NegativeValue(String),
    BadPattern(String, PatternError),
    MasterQueueWithoutEnvironment,
    SlavesWithoutEnvironment,
    NotInDepartment {
        user: String,
        department: String,
    },
    CannotStartTogether,
    BeyondSlurm(String),
    TooManyConcurrentTasks(u32),
    /// With the first obstacle, if it is worth telling.
    NoSuitableQueue(Option<String>),
    OutOfJobNumbers,
    ImmediateInManualMode,
    ClusterJobLimit(u32),
    UserJobLimit {
        limit: u32,
        jobs: usize,
    },

    // Dependencies
    NoSuchPredecessor(String),
    OwnPredecessor(JobId),
    CircularDependency(JobId),
    TaskDependencyWithoutArray(DependencyKind),
    TaskRangesDiffer(DependencyKind),

    // Changing and copying jobs
    OnlyForWholeJobs,
    BarredByVerifier(String),
    ConsumableAdded(String),
    ConsumableDropped(String),
    ConsumableChanged(String),
    NotCopyable,
    FrontOfTasks(JobId),
    NothingWaits(JobId),
    NoJobToRetry(JobId),
    NoFailedTask(JobId),
    ScriptNotKept(JobId),
    RetryNeedsPredecessors {
        job: JobId,
        needed: Vec<String>,
    },
    NotRetryable,
    NoScriptToReplace(JobId),
    ResumptionNeedsPredecessor {
        job: JobId,
        needed: JobId,
    },
    /// With what a new submission would have met.
    CannotResume(JobId, Box<Denial>),

    // Attaching
    MayNotAttach {
        job: JobId,
        owner: String,
    },
    NotRunning(TaskName),
    /// With the first.
    SeveralTasksRun(TaskName),
    Suspended(TaskName),
    /// With Slurm's id for it.
    UnderSlurm(TaskName, String),

    // Parallel jobs' tasks
    NoRunForTask(JobId),
    NoTightIntegration(JobId),
    NoSlotOnHost {
        job: JobId,
        host: String,
    },
    NoFreeSlotForTask {
        job: JobId,
        host: String,
    },
    QueueGone,

    // Advance reservations
    EndBeforeStart,
    StartInThePast,
    ReservationLimit,
    NoRoomForReservation,
    NoSuchReservation(String),
    NoReservationsOf(Vec<String>),
    NoReservationAccess(ReservationId),
    LongerThanReservation(ReservationId),

    // The configuration
    /// With the words of the code that reads or resolves it.
    BadConfiguration(String),
    /// The same, where Grid Engine has no "denied".
    BadObject(String),
    BadEdit {
        target: String,
        problem: String,
    },
    AlreadyExists(Kind, String),
    NoSuchObject(Kind, String),
    NoUserSetToLeave(String),
    Irremovable(String),
    NoSuchRule {
        set: String,
        rule: String,
    },
    NoSuchNode(String),
    NodeHasChildren,
    RootNode,
    OwnerMustManage(String),
    NoQueueForJobs,
    QueueInUse {
        job: JobId,
        instance: InstanceName,
    },
    RouteInUse {
        job: JobId,
        host: String,
    },
    StillReferenced {
        kind: Kind,
        name: String,
        job: JobId,
    },
    EnvironmentReserved {
        id: ReservationId,
        name: String,
    },
    SlotsReserved {
        slots: u32,
        instance: InstanceName,
    },
    IdsInQueue(String),
    BadMap {
        host: String,
        name: String,
    },
    BadSamplingInterval,
    Unreadable(FileError),

    // Queries
    NoObjectToShow(Kind, String),
    NoSuchResource(String),
    NoSuchHost(String),
    NoQueueMatches(Vec<String>),
    NoSuchEnvironment,
    JobNotRemembered(JobId),
    NoTaskInRange(JobId, TaskRange),

    // The spool itself
    /// With the error's words.
    NoBackup(String),
    NoRoomForBackup(String),
    NotChecked(String),
    AnswerExpired,
    /// With the words of the error that has interrupted it.
    Interrupted(String),
}

#[derive(Clone, Copy, Debug)]
pub enum SizeOf {
    Jobs,
    Entries,
    Options,
    Tasks,
    Retries,
    Requests,
    RequestsAndContext,
    ContextVariables,
    KindsOfDependency,
    BytesInWord,
    BytesInScript,
    BytesInLine,
    BytesInLines,
    BytesOfEnvironment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rank {
    User,
    Operator,
    Manager,
}

/// What a rank is needed for.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Operation,
    AllJobs,
    Reservations,
    /// The hold that is this rank's own.
    SetHold(Rank),
    RemoveHold(Rank),
    OthersDetails,
    HigherPriority,
    OverrideTickets,
}

/// What a job names and the spool does not have.
#[derive(Debug)]
pub enum Unknown {
    Resource(String),
    Host(String),
    Queues(Vec<String>),
    Environment(String),
    Project(String),
    Reservation(ReservationId),
}

#[derive(Debug)]
pub enum Warning {
    // Lenient mode
    Dropped(Unknown),
    DroppedOption(&'static str),
    SmpInsteadOf(String),
    Reread {
        request: Resource,
        number: f64,
    },
    FewerSlots {
        asked: SlotRanges,
        given: u32,
    },
    LessMemory {
        asked: Resource,
        given: String,
    },
    NoHostMeets(Resource),
    Renamed {
        asked: String,
        given: String,
    },
    ColonInPath(String),

    NoPredecessorMatches(String),
    /// With the first obstacle.
    CanNeverRun(Option<String>),
    PrivilegesNotCopied,
    MakeLeftOut,
    HostDrained(String),
    OnlyManagersApply,
    SubmitHostWithoutWay(String),
}
