//! The findings of `qspool doctor`.

use comfy_table::{Cell, Color};
use serde::Serialize;

use super::form::{Form, json, table};
use crate::protocol::Lag;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Fine,
    Warning,
    Broken,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub topic: &'static str,
    pub health: Health,
    pub text: String,
    pub cure: Option<&'static str>,
}

impl Finding {
    pub fn fine(topic: &'static str, text: impl Into<String>) -> Finding {
        Finding { topic, health: Health::Fine, text: text.into(), cure: None }
    }

    pub fn cured_by(self, cure: &'static str) -> Finding {
        Finding { health: Health::Warning, cure: Some(cure), ..self }
    }
}

pub fn lag(lag: &Lag) -> String {
    match lag {
        Lag::FirstRelease => "its agent is of an earlier release, and only runs batch jobs".to_owned(),
        Lag::OtherRelease(release) => format!("its agent is {}", release.replace(char::is_control, " ")),
        Lag::Replaced => "its agent is renewed once it carries no session or parallel task".to_owned(),
    }
}

pub fn findings(findings: &[Finding], form: Form) -> String {
    let row = |finding: &Finding| {
        let (word, colour) = match finding.health {
            Health::Fine => ("fine", Color::Green),
            Health::Warning => ("warning", Color::Yellow),
            Health::Broken => ("broken", Color::Red),
        };
        let text = finding.cure.map_or(finding.text.clone(), |cure| format!("{}\n{cure}", finding.text));
        vec![Cell::new(finding.topic), Cell::new(word).fg(colour), Cell::new(text)]
    };
    if form == Form::Json {
        json(&findings)
    } else {
        table(&["CHECK", "STATE", "FINDING"], findings.iter().map(row), form)
    }
}
