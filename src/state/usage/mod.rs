//! What jobs have used and done: for fair share, the share tree, the statistics and the accounting file.

mod accounting;
mod fair_share;
mod share_tree;
mod statistics;

pub use accounting::Accounting;
pub use fair_share::FairShareUsage;
pub use share_tree::ShareTreeUsage;
pub use statistics::Counters;
