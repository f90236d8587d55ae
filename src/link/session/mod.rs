//! Carrying a `qrsh`, `qlogin` or `qspool attach` between any two machines.
//!
//! Its two ends speak over one connection, which links only pass on. The command sends a `SessionRequest`; then each
//! standard stream, and each client of a forwarded X display, is a stream of a `Wire`.

mod channels;
pub mod job_end;
pub(super) mod rendezvous;
mod user_end;

pub use rendezvous::Rendezvous;
pub use user_end::{AttachOptions, Attachment, Detachment};
