//! The promises that are checked.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Invariant {
    NothingLost,
    OneWinner,
    NoRerun,
    DispatchIsDurable,
    OnlyWinnersVisible,
    SealedIsWhole,
    NoStaleCommit,
    Replay,
    WorkerResources,
    BudgetOnBooks,
    BudgetInTruth,
    PoolMaximum,
    HourlyCap,
    LaunchIsDurable,
    NoDoubleLaunch,
    TerminatedIsGone,
    StopsForCause,
    JobsEnd,
    NoLeak,
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NothingLost => "no acknowledged job or result is lost",
            Self::OneWinner => "a task has at most one accepted attempt, which truly succeeded",
            Self::NoRerun => "no committed task runs again",
            Self::DispatchIsDurable => "an attempt runs once, and only when its start is durable",
            Self::OnlyWinnersVisible => "only accepted attempts' files are visible",
            Self::SealedIsWhole => "a sealed output holds exactly its winners' files",
            Self::NoStaleCommit => "no stale leader commits",
            Self::Replay => "replaying a log gives the committed state",
            Self::WorkerResources => "no worker's resources are exceeded",
            Self::BudgetOnBooks => "no budget is passed on the books",
            Self::BudgetInTruth => "no budget is passed by the machines' true cost",
            Self::PoolMaximum => "no launch takes a pool past its maximum",
            Self::HourlyCap => "no launch takes a pool past its hourly cap",
            Self::LaunchIsDurable => "a launch's request is already durable",
            Self::NoDoubleLaunch => "nothing launches twice",
            Self::TerminatedIsGone => "no machine is on record as terminated while it runs",
            Self::StopsForCause => "a stage fails, a job pauses or a leader stops only for cause",
            Self::JobsEnd => "once the faults stop, every job ends",
            Self::NoLeak => "once the jobs end, no machine above the minimum is left",
        })
    }
}
