//! The far end of a link: over SSH, or as a worker in Slurm.

mod enrolment;
mod greeting;
mod reports;
mod resident;
mod survey;
pub mod worker;

pub use self::greeting::Greeting;
pub(super) use self::greeting::{greeting_reader, own as own_greeting};
pub(super) use self::resident::admit_commands;
pub use self::resident::main;
