//! Where a run's standard streams lead.

use bstr::BString;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Streams {
    /// No `errors` means that they are merged into the output.
    Files { input: Option<BString>, output: Destination, errors: Option<Destination>, terminal: bool },
    /// Those of the `qrsh` or `qlogin` that has the socket of this name.
    Session(String),
}

/// A file, or a folder in which the file gets its default name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub path: BString,
    pub default_name: BString,
}
