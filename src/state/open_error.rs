//! Why a spool cannot be opened.

use crate::store::StoreError;
use crate::syntax::resolve::ConfigError;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the spool's configuration is not valid: {0}")]
    Config(#[from] ConfigError),
    #[error(
        "the spool has jobs running on the machine \"{0}\"; use it there, or give them up with `qspool init --adopt`"
    )]
    Elsewhere(String),
    #[error(
        "this machine is the spool's host \"{host}\", and its commands work on \"{master}\"; run them there, or move \
         the spool here with `qspool init --adopt`"
    )]
    OnOtherHost { host: String, master: String },
    #[error(
        "this machine is no host of the spool, whose master is \"{0}\"; add it there with `qspool host add`, or move the \
         spool here with `qspool init --adopt`"
    )]
    OutsideSite(String),
}

impl OpenError {
    /// Whether waiting cannot mend it.
    pub fn is_lasting(&self) -> bool {
        !matches!(self, OpenError::Store(error) if !error.is_lasting())
    }
}
