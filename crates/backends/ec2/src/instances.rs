use std::net::IpAddr;

/// Where a machine can be reached. It has neither address once it has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Addresses {
    /// From inside its VPC.
    pub private: Option<IpAddr>,
    /// From the internet, as far as its security groups allow. It comes some seconds after the launch.
    pub public: Option<IpAddr>,
}
