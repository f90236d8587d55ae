//! Jobs' details. A `-V` environment is stored as a shared base and the job's difference from it.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;
use rusqlite::params;
use serde::Deserialize;

use super::{Store, Stored, decode, encode};
use crate::model::binding::Strategy;
use crate::model::collections::InsertAll;
use crate::model::details::{Details, Environment, Origin};
use crate::model::ids::JobId;

/// Variables to set, and without a value, to unset.
type Difference = BTreeMap<BString, Option<BString>>;

/// How many of an owner's latest bases are tried, since several pipelines may submit at once.
const BASES_TRIED: u32 = 4;

impl Store {
    /// Without the text of a long script, or of its lines.
    pub fn details(&self, job: JobId) -> Stored<Details> {
        let sql = "SELECT details.record, environments.record, difference, environment
                   FROM details LEFT JOIN environments ON environments.id = environment WHERE job = ?";
        let found = self.read(sql, [job.0], |row| {
            let mut details: Details = decode(row, 0)?;
            if row.get::<_, Option<i64>>(3)?.is_some() {
                let (mut environment, difference): (Environment, Difference) = (decode(row, 1)?, decode(row, 2)?);
                environment.retain(|name, _| !difference.contains_key(name));
                environment.extend(difference.into_iter().filter_map(|(name, value)| Some((name, value?))));
                details.exported = Some(environment);
            }
            Ok(details)
        });
        let mut details = found?.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        if details.script.as_ref().is_some_and(|text| text.is_empty()) {
            details.long_script = self.long_script_of(job)?;
        }
        if let Some(lines) = &mut details.lines {
            lines.stored = self.lines_of(job)?;
        }
        Ok(details)
    }

    /// The folder that the job has asked for, and where it was submitted. It is much quicker than all details.
    pub fn place_of(&self, job: JobId) -> Stored<(Option<BString>, Origin)> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Place {
            directory: Option<BString>,
            origin: Origin,
        }
        let mut found = self.read("SELECT record FROM details WHERE job = ?", [job.0], |row| decode(row, 0))?;
        let Place { directory, origin } = found.pop().unwrap_or_default();
        Ok((directory, origin))
    }

    pub fn put_details(&self, job: JobId, owner: &str, mut details: Details) -> Stored {
        self.remove_details(job, job)?;
        let shared = details.exported.take().map(|environment| self.share(owner, &environment)).transpose()?;
        let (base, difference) = shared.unzip();
        if let Some(script) = details.long_script {
            self.write_in_format_3("INSERT INTO long_scripts VALUES (?, ?)", [job.0, script.0])?;
        }
        if let Some(lines) = details.lines.as_ref().and_then(|lines| lines.stored) {
            self.write_in_format_3("INSERT INTO job_lines VALUES (?, ?)", [job.0, lines.0])?;
        }
        let binds_amount =
            details.binding.as_ref().is_some_and(|binding| matches!(binding.strategy, Strategy::Amount(_)));
        if binds_amount || details.umask.is_some() {
            self.require_format_3()?;
        }
        self.write("INSERT INTO details VALUES (?, ?, ?, ?)", params![job.0, base, difference, encode(&details)])
    }

    pub(super) fn remove_details(&self, first: JobId, last: JobId) -> Stored {
        let sql = "SELECT environment FROM details WHERE job BETWEEN ? AND ?";
        let found = self.read(sql, [first.0, last.0], |row| Ok(row.get::<_, Option<i64>>(0)?))?;
        if !found.is_empty() {
            self.write("DELETE FROM details WHERE job BETWEEN ? AND ?", [first.0, last.0])?;
            for sql in [
                "DELETE FROM long_scripts WHERE job BETWEEN ? AND ?",
                "DELETE FROM job_lines WHERE job BETWEEN ? AND ?",
            ] {
                self.write(sql, [first.0, last.0])?;
                if self.connection.changes() > 0 {
                    self.scripts.has_lost_jobs.set(true);
                }
            }
        }
        for base in found.into_iter().flatten().insert_all::<BTreeSet<_>>() {
            self.write(
                "DELETE FROM environments WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM details WHERE environment = ?1)",
                [base],
            )?;
        }
        Ok(())
    }

    /// Returns a base's id, and the encoded difference from it.
    fn share(&self, owner: &str, environment: &Environment) -> Stored<(i64, Vec<u8>)> {
        let whole = encode(environment);
        let sql = "SELECT id, record FROM environments WHERE owner = ? ORDER BY id DESC LIMIT ?";
        let candidates = self.read(sql, params![owner, BASES_TRIED], |row| {
            Ok((row.get(0)?, encode(&difference(&decode(row, 1)?, environment))))
        })?;
        if let Some(close) = candidates
            .into_iter()
            .min_by_key(|(_, difference)| difference.len())
            .filter(|(_, difference)| difference.len() < whole.len() / 4)
        {
            return Ok(close);
        }
        self.write("INSERT INTO environments (owner, record) VALUES (?, ?)", params![owner, whole])?;
        Ok((self.connection.last_insert_rowid(), encode(&Difference::new())))
    }
}

fn difference(base: &Environment, wanted: &Environment) -> Difference {
    let unset = base.keys().filter(|name| !wanted.contains_key(*name)).map(|name| (name.clone(), None));
    let set = wanted
        .iter()
        .filter(|(name, value)| base.get(*name) != Some(value))
        .map(|(name, value)| (name.clone(), Some(value.clone())));
    unset.chain(set).insert_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn similar_environments_share_a_base_until_their_last_job_goes() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("db")).unwrap();
        let bases = || store.read("SELECT 1 FROM environments", [], |_| Ok(())).unwrap().len();
        let details = |job: u32| {
            let mut exported: Environment =
                (job..job + 100).map(|n| (format!("NAME{n}").into(), b"\xff value".into())).collect();
            exported.insert("SAMPLE".into(), job.to_string().into());
            Details { exported: Some(exported), ..Details::default() }
        };
        for job in 1..=5 {
            store.put_details(JobId(job), "ann", details(job)).unwrap();
        }
        assert_eq!(bases(), 1);
        for job in 1..=5 {
            assert_eq!(store.details(JobId(job)).unwrap(), details(job));
            store.remove_jobs(&[JobId(job)]).unwrap();
        }
        assert_eq!(bases(), 0);
    }
}
