//! What a job runs and in which surroundings. It stays on disk until the job starts or is shown.

use std::collections::BTreeMap;

use bstr::{BStr, BString};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::binding::Binding;
use super::ids::ScriptId;
use super::is_default;
use super::lines::Lines;
use super::refusal::Validation;

pub type Environment = BTreeMap<BString, BString>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// The script's path as given, or the command.
    pub command: BString,
    pub arguments: Vec<BString>,
    /// The script's text; a command (`-b y`) has none. It is empty while `long_script` stands for it.
    #[serde(skip_serializing_if = "is_default")]
    pub script: Option<BString>,
    /// Only the store sets it, since a request could name another user's script.
    #[serde(skip)]
    pub long_script: Option<ScriptId>,
    #[serde(skip_serializing_if = "is_default")]
    pub lines: Option<Lines>,
    /// The command is started directly (`-shell n`).
    #[serde(skip_serializing_if = "is_default")]
    pub no_shell: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub shell: PathList,
    #[serde(skip_serializing_if = "is_default")]
    pub directive_prefix: Option<BString>,
    #[serde(skip_serializing_if = "is_default")]
    pub directory: Option<BString>,
    #[serde(skip_serializing_if = "is_default")]
    pub input: PathList,
    #[serde(skip_serializing_if = "is_default")]
    pub output: PathList,
    #[serde(skip_serializing_if = "is_default")]
    pub errors: PathList,
    #[serde(skip_serializing_if = "is_default")]
    pub merge: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub terminal: bool,
    /// The socket of the `qrsh` or `qlogin` that provides the job's streams.
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<String>,
    /// The submitter's whole environment (`-V`).
    #[serde(skip_serializing_if = "is_default")]
    pub exported: Option<Environment>,
    /// From `-v`; a name without a value was unset where the job was submitted.
    #[serde(skip_serializing_if = "is_default")]
    pub variables: IndexMap<BString, Option<BString>>,
    pub origin: Origin,
    #[serde(skip_serializing_if = "is_default")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub context: IndexMap<BString, Option<BString>>,
    #[serde(skip_serializing_if = "is_default")]
    pub mail_events: MailEvents,
    #[serde(skip_serializing_if = "is_default")]
    pub mail_to: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub notify: bool,
    /// `-on_end`
    #[serde(skip_serializing_if = "is_default")]
    pub end_command: Option<BString>,
    #[serde(skip_serializing_if = "is_default")]
    pub binding: Option<Binding>,
    /// `-w e` or `-w w`, only to be shown.
    #[serde(skip_serializing_if = "is_default")]
    pub validation: Validation,
    #[serde(skip_serializing_if = "is_default")]
    pub umask: Option<u32>,
    /// The folders of its output files are made when it starts, as lenient mode does.
    #[serde(skip_serializing_if = "is_default")]
    pub makes_folders: bool,
}

impl Details {
    pub fn path_lists(&self) -> [&PathList; 4] {
        [&self.input, &self.output, &self.errors, &self.shell]
    }

    pub fn path_lists_mut(&mut self) -> [&mut PathList; 4] {
        [&mut self.input, &mut self.output, &mut self.errors, &mut self.shell]
    }

    pub fn account(&self) -> &str {
        self.account.as_deref().unwrap_or("sge")
    }

    /// Roughly, in bytes: what can be large.
    pub fn size(&self) -> usize {
        let exported = self.exported.iter().flatten().flat_map(|(name, value)| [name, value]);
        let given = self.variables.iter().chain(&self.context).flat_map(|(name, value)| value.iter().chain([name]));
        let texts = exported.chain(given).chain(&self.arguments).chain(&self.script);
        let texts = texts.chain(self.lines.iter().map(|lines| &lines.text));
        texts.map(|text| size_of::<BString>() + text.len()).sum()
    }

    pub fn recipients(&self, owner: &str) -> Vec<String> {
        if self.mail_to.is_empty() { vec![format!("{owner}@{}", self.origin.host)] } else { self.mail_to.clone() }
    }
}

/// Where a job was submitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub host: String,
    pub directory: BString,
    pub uid: u32,
    pub gid: u32,
    /// The command as it was typed, without the values of variables, which not everybody may see.
    #[serde(skip_serializing_if = "is_default")]
    pub command_line: String,
    /// Those of `SHOWN` and `KEPT` that were set.
    pub variables: Environment,
}

impl Origin {
    /// Each reaches the job as `SGE_O_NAME`.
    pub const SHOWN: [&str; 6] = ["HOME", "LOGNAME", "PATH", "SHELL", "TZ", "MAIL"];
    /// Each reaches the job as it is, even without `-V`.
    pub const KEPT: [&str; 5] = ["TERM", "LANG", "CONDA_EXE", "QSPOOL_ROOT", "QSPOOL_LENIENT"];

    pub fn variable(&self, name: &str) -> Option<&BString> {
        self.variables.get(BStr::new(name))
    }
}

/// `[host:]path,...`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PathList(pub Vec<HostPath>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostPath {
    pub host: Option<String>,
    pub path: BString,
}

impl PathList {
    pub fn on(&self, host: &str) -> Option<&BString> {
        let own = self.0.iter().find(|entry| entry.host.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(host)));
        own.or_else(|| self.0.iter().find(|entry| entry.host.is_none())).map(|entry| &entry.path)
    }
}

bitflags::bitflags! {
    /// The bits are those that `qstat -j -xml` shows.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct MailEvents: u32 {
        const ABORT = 0x04_0000;
        const BEGIN = 0x08_0000;
        const END = 0x10_0000;
        const NEVER = 0x20_0000;
        const SUSPEND = 0x40_0000;
    }
}

impl MailEvents {
    pub fn letters(self) -> String {
        Self::LETTERS.iter().filter(|(_, event)| self.contains(*event)).map(|(letter, _)| letter).collect()
    }
    pub const LETTERS: [(char, MailEvents); 5] =
        [('a', Self::ABORT), ('b', Self::BEGIN), ('e', Self::END), ('n', Self::NEVER), ('s', Self::SUSPEND)];
}
