//! Neap's scheduler: jobs, tasks and placement as a state machine.
