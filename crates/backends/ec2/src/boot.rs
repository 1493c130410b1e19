//! What a machine is told when it starts. The main type is [`Boot`].

use std::fmt;

use async_trait::async_trait;
use neap_cloud::Offering;
use neap_types::{Cause, RequestId};

/// EC2's limit on user data, before base64.
pub const USER_DATA_BYTES_MAX: usize = 16 * 1024;

/// Makes the user data of a pool's launches.
#[async_trait]
pub trait Boot: fmt::Debug + Send + Sync + 'static {
    /// The user data for the machines of one offering in one request, not yet in base64. Any process
    /// on them can read it.
    ///
    /// It may differ when a request is repeated: machines that exist keep what they were given. An
    /// error, or more than [`USER_DATA_BYTES_MAX`], fails that offering with the reason.
    async fn user_data(&self, launch: &Launch) -> Result<String, Cause>;

    /// The user data, if it is the same for every launch, so that it can be checked before any.
    fn fixed(&self) -> Option<&str> {
        None
    }
}

/// The machines that user data is wanted for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The request that launches them.
    pub request: RequestId,
    /// Their pool, type, zone and market, and what tasks may use on each.
    pub offering: Offering,
    /// The processor that their programs must be built for.
    pub architecture: Architecture,
}

impl Launch {
    /// Describes a launch, as a test of a [`Boot`] would.
    pub fn new(request: RequestId, offering: Offering, architecture: Architecture) -> Self {
        Self { request, offering, architecture }
    }
}

/// A machine's processor. It is displayed as `uname -m` and [`std::env::consts::ARCH`] name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Architecture {
    /// Intel and AMD.
    X86_64,
    /// Graviton, which EC2 calls `arm64`.
    Aarch64,
}

impl Architecture {
    /// `x86_64` or `aarch64`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub(crate) fn ec2_name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "arm64",
        }
    }

    pub(crate) fn from_ec2_name(name: &str) -> Option<Self> {
        [Self::X86_64, Self::Aarch64].into_iter().find(|it| it.ec2_name() == name)
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

pub(crate) struct FixedUserData(pub(crate) String);

impl fmt::Debug for FixedUserData {
    /// Users put secrets in user data, whatever they are told.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of user data", self.0.len())
    }
}

#[async_trait]
impl Boot for FixedUserData {
    async fn user_data(&self, _: &Launch) -> Result<String, Cause> {
        Ok(self.0.clone())
    }

    fn fixed(&self) -> Option<&str> {
        Some(&self.0)
    }
}

pub(crate) fn check_size(user_data: &str) -> Result<(), String> {
    match user_data.len() {
        ..=USER_DATA_BYTES_MAX => Ok(()),
        size => Err(format!("the user data has {size} bytes, and EC2 takes {USER_DATA_BYTES_MAX}")),
    }
}
