//! The sizes past which input is refused. `docs/differences.md` lists them.

/// A script, or any other file that a command reads whole.
pub const FILE: usize = 16 << 20;
/// One request to the spool, with its script and environment.
pub const REQUEST: usize = 64 << 20;
/// One variable with its name, or one argument: the kernel's own limit.
pub const STRING: usize = (128 << 10) - 1;
/// A job's variables and arguments together.
pub const ENVIRONMENT: usize = 4 << 20;
/// The directives of a script, or the lines of an option file.
pub const OPTION_TEXT: usize = 1 << 20;
/// The resources and queues that one job names.
pub const REQUESTS: usize = 1_000;
/// Options of one job, and entries of any other list.
pub const LIST: usize = 10_000;
/// Jobs that one command or dependency names.
pub const JOB_NAMES: usize = 1_000_000;
/// A name, a requested value or an expression.
pub const WORD: usize = 16 << 10;
/// Tasks of one array, whatever `max_aj_tasks` allows.
pub const TASKS: u32 = 10_000_000;
/// What `max_aj_tasks` is unless somebody has set it.
pub const USUAL_TASKS: u32 = 75_000;
/// Sums of task ids then never overflow.
pub const TASK_ID: u32 = i32::MAX as u32;
/// What `-retry` takes.
pub const RETRIES: u32 = 1000;
/// Ids of one resource map.
pub const MAP_IDS: usize = 65_536;
/// A table's column is padded no wider; a longer value sticks out.
pub const COLUMN: usize = 1024;
/// The tasks of an array with `-tcon y`, which one pass must start.
pub const CONCURRENT_TASKS: u32 = 1024;
/// In bytes: why a queue is disabled or a host drained.
pub const REASON: usize = 500;
/// What `-p` takes.
pub const PRIORITIES: std::ops::RangeInclusive<i16> = -1023..=1024;
