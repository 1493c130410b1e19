//! Neap's controller: the fleet and the scheduler under one leader.
