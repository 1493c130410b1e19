//! Fleets on a stand-in for EC2.
