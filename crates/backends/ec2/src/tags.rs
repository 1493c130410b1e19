/// The tag that holds a machine's cluster. In all three, bytes other than letters, digits and `-_./`
/// are written as `%XX`.
pub const CLUSTER_TAG: &str = "neap:cluster";
/// The tag that holds the request that launched a machine.
pub const REQUEST_TAG: &str = "neap:request";
/// The tag that holds the offering that a machine was launched as.
pub const OFFERING_TAG: &str = "neap:offering";
