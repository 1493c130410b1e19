//! Calls and refusals of EC2's query protocol. The main type is [`Call`].

use std::collections::BTreeMap;

use url::form_urlencoded;

use super::xml::Element;

/// The parameters of one call, its action among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call(BTreeMap<String, String>);

impl Call {
    /// A call with no parameters yet.
    pub fn new(action: &str) -> Self {
        Self(BTreeMap::new()).with("Action", action).with("Version", "2016-11-15")
    }

    /// Sets a parameter, named as on the wire.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    /// A parameter, named as on the wire.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Such as `RunInstances`.
    pub fn action(&self) -> &str {
        self.get("Action").unwrap_or_default()
    }

    /// `NAME.1`, `NAME.2` and so on.
    pub fn list(&self, name: &str) -> Vec<&str> {
        (1..).map_while(|place| self.get(&format!("{name}.{place}"))).collect()
    }

    /// The tags that a launch gives to a kind of resource, such as `instance`.
    pub fn tags(&self, kind: &str) -> BTreeMap<&str, &str> {
        let groups = self.members("TagSpecification", "ResourceType");
        let groups = groups.into_iter().filter(|(_, resource)| *resource == kind);
        let tags = groups.flat_map(|(group, _)| self.members(&format!("{group}.Tag"), "Key"));
        tags.map(|(tag, key)| (key, self.get(&format!("{tag}.Value")).unwrap_or_default()))
            .collect()
    }

    /// Each filter's name and values.
    pub(super) fn filters(&self) -> BTreeMap<&str, Vec<&str>> {
        let filters = self.members("Filter", "Name").into_iter();
        filters.map(|(filter, name)| (name, self.list(&format!("{filter}.Value")))).collect()
    }

    pub(super) fn number(&self, name: &str) -> Option<usize> {
        self.get(name)?.parse().ok()
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.get("DryRun") == Some("true")
    }

    pub(super) fn is_for_spot(&self) -> bool {
        self.get("InstanceMarketOptions.MarketType") == Some("spot")
    }

    /// Drops the parameters whose names start with `prefix`.
    pub(super) fn without(mut self, prefix: &str) -> Self {
        self.0.retain(|name, _| !name.starts_with(prefix));
        self
    }

    pub(super) fn decode(body: &[u8]) -> Self {
        Self(form_urlencoded::parse(body).into_owned().collect())
    }

    pub(super) fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// Each member of a list of structures, as its prefix and one of its fields.
    fn members(&self, list: &str, field: &str) -> Vec<(String, &str)> {
        let member = |place| {
            Some((format!("{list}.{place}"), self.get(&format!("{list}.{place}.{field}"))?))
        };
        (1..).map_while(member).collect()
    }
}

pub(super) type Answer = Result<Element, Refusal>;

/// An error as EC2 reports it.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: u16,
    pub(super) code: String,
    pub(super) message: String,
}

impl Refusal {
    /// With the HTTP status that EC2 gives to the code.
    pub(super) fn new(code: &str, message: impl Into<String>) -> Self {
        let status = match code {
            "AuthFailure" => 401,
            "UnauthorizedOperation" => 403,
            "DryRunOperation" => 412,
            "InsufficientInstanceCapacity" | "InternalError" => 500,
            "RequestLimitExceeded" | "Unavailable" => 503,
            _ => 400,
        };
        Self { status, code: code.into(), message: message.into() }
    }

    pub(super) fn document(&self) -> Element {
        let error = [Element::leaf("Code", &self.code), Element::leaf("Message", &self.message)];
        let errors = Element::parent("Errors", [Element::parent("Error", error)]);
        Element::parent("Response", [errors, Element::leaf("RequestID", "stand-in")])
    }
}

/// Refuses a call unless a rule holds.
pub(super) fn require(holds: bool, code: &str, message: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::new(code, message)) }
}
