//! Who has asked `qspool why`, since it suggests only what they may do.

use crate::model::finding::Point;
use crate::protocol::Rank;

#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub name: &'a str,
    pub rank: Rank,
    /// Of the job.
    pub is_owner: bool,
}

/// Who may run a command.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    Owner,
    OwnerOrOperator,
    /// With the queue's owners, who may as well.
    QueueOperator(&'a [String]),
    Operator,
    Manager,
}

impl Asker<'_> {
    /// With the command, or else with whom to turn to.
    pub fn point(self, text: String, right: Right<'_>, command: String) -> Point {
        let (may, helper) = match right {
            Right::Owner => (self.is_owner, ""),
            Right::OwnerOrOperator => (self.is_owner || self.rank >= Rank::Operator, ""),
            Right::QueueOperator(owners) if owners.iter().any(|owner| owner == self.name) => (true, ""),
            Right::QueueOperator(_) | Right::Operator => (self.rank >= Rank::Operator, " An operator can change that."),
            Right::Manager => (self.rank == Rank::Manager, " A manager can change that."),
        };
        if may { Point::new(text).cured_by(command) } else { Point::new(text + helper) }
    }
}
