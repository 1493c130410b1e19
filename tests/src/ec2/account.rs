//! The instances of one account, and the calls that concern them. The main type is [`Account`].

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    faults::{Counts, Faults},
    host::Host,
    launch::Launch,
    moto::Moto,
    prices,
    query::{Answer, Call, Refusal, require},
    xml::Element,
};

/// The truth about one instance.
#[derive(Clone, Debug)]
pub struct Instance {
    /// Such as `i-0123456789abcdef0`.
    pub id: String,
    /// The call that launched it.
    pub launch: Arc<Call>,
    /// Its private address, which is on loopback and its own.
    pub address: Ipv4Addr,
    /// False once it is terminated. One that has only stopped still costs money.
    pub is_alive: bool,
    /// Whether it ran `shutdown` before anything else ended it.
    pub has_shut_down: bool,
}

impl Instance {
    /// Such as `c5.large`.
    pub fn machine_type(&self) -> &str {
        self.launch.get("InstanceType").unwrap_or_default()
    }

    /// Whether it was bought on the spot market.
    pub fn is_spot(&self) -> bool {
        self.launch.is_for_spot()
    }

    /// What it booted with, decoded.
    pub fn user_data(&self) -> String {
        let bytes = STANDARD.decode(self.launch.get("UserData").unwrap_or_default());
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }
}

#[derive(Debug)]
pub(super) struct Record {
    pub(super) instance: Instance,
    pub(super) vcpus: usize,
    pub(super) launched_at: Instant,
    pub(super) ended_at: Option<Instant>,
    pub(super) host: Option<Host>,
}

#[derive(Debug)]
pub(super) struct Account {
    pub(super) moto: Moto,
    pub(super) records: Vec<Record>,
    /// By client token and place, since a token holds only within a zone.
    pub(super) launches: BTreeMap<(String, String), Launch>,
    pub(super) boot_env: Option<Vec<(&'static str, String)>>,
}

impl Account {
    pub(super) fn new() -> Self {
        Self { moto: Moto::new(), records: Vec::new(), launches: BTreeMap::new(), boot_env: None }
    }

    pub(super) fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.records.iter().map(|record| &record.instance)
    }

    pub(super) fn record(&self, id: &str) -> Option<&Record> {
        self.records.iter().find(|record| record.instance.id == id)
    }

    pub(super) fn host(&self, id: &str) -> &Host {
        self.record(id).and_then(|it| it.host.as_ref()).expect("no such instance has booted")
    }

    pub(super) fn answer(&mut self, call: &Call, faults: &Faults, counts: &mut Counts) -> Answer {
        let values: usize = call.filters().values().map(Vec::len).sum();
        require(
            values <= 200,
            "FilterLimitExceeded",
            "The maximum number of filter values is 200",
        )?;
        match call.action() {
            "RunInstances" => self.launch(call, faults, counts),
            _ if call.is_dry_run() => self.moto.ask(call),
            "DescribeInstances" => self.list(call, faults),
            "TerminateInstances" => self.terminate(call),
            "GetConsoleOutput" => self.console_output(call),
            "DescribeSpotPriceHistory" => prices::history(&self.moto, call),
            _ => self.moto.ask(call),
        }
    }

    /// Ends or stops the instances that have run `shutdown`, as their launches have asked.
    pub(super) fn follow_shutdowns(&mut self) {
        let mut calls = Vec::new();
        for Record { instance, host, .. } in &mut self.records {
            let is_up = instance.is_alive && !instance.has_shut_down;
            if let Some(host) = host.as_mut().filter(|host| is_up && host.wants_shutdown()) {
                host.power_off();
                instance.has_shut_down = true;
                let behaviour = instance.launch.get("InstanceInitiatedShutdownBehavior");
                let ends = instance.is_spot() || behaviour == Some("terminate");
                let action = if ends { "TerminateInstances" } else { "StopInstances" };
                calls.push(Call::new(action).with("InstanceId.1", &instance.id));
            }
        }
        for call in calls {
            let answer = self.answer(&call, &Faults::default(), &mut Counts::default());
            answer.expect("cannot shut an instance down");
        }
    }

    /// Ends every process for good. After a failure it shows what they said.
    pub(super) fn close(&mut self) {
        self.boot_env = None;
        for Record { instance, host, .. } in &mut self.records {
            if let Some(host) = host.take().filter(|_| thread::panicking()) {
                eprintln!("{} has said:\n{}{}", instance.id, host.console(), host.boot_log());
            }
        }
        self.moto.release();
    }

    fn list(&self, call: &Call, faults: &Faults) -> Answer {
        let named = call.list("InstanceId");
        let is_hidden = |id: &str| {
            self.record(id).is_some_and(|record| record.launched_at.elapsed() < faults.listing_lag)
        };
        if let Some(id) = named.iter().find(|id| is_hidden(id)) {
            let message = format!("The instance ID '{id}' does not exist");
            return Err(Refusal::new("InvalidInstanceID.NotFound", message));
        }
        let mut reply = self.moto.ask(&match faults.page_size.filter(|_| named.is_empty()) {
            Some(size) => call.clone().with("MaxResults", size),
            None => call.clone(),
        })?;
        let reservations = reply.items_mut("reservationSet");
        for reservation in reservations.iter_mut() {
            let instances = reservation.items_mut("instancesSet");
            instances.retain(|instance| !is_hidden(instance.text("instanceId")));
            instances.iter_mut().for_each(|instance| self.amend(instance, faults.listing_lag));
        }
        reservations.retain(|reservation| !reservation.items("instancesSet").is_empty());
        Ok(reply)
    }

    /// Gives an instance of a reply its address, and its state as of `lag` ago.
    pub(super) fn amend(&self, item: &mut Element, lag: Duration) {
        let Some(record) = self.record(item.text("instanceId")) else { return };
        // moto's addresses look real, and no test may dial them.
        for name in ["ipAddress", "privateIpAddress", "networkInterfaceSet"] {
            item.remove(name);
        }
        let (code, name) = match record.ended_at {
            None => return item.set(Element::leaf("privateIpAddress", record.instance.address)),
            Some(ended) if ended.elapsed() < lag => (32, "shutting-down"),
            Some(_) => (48, "terminated"),
        };
        let state = [Element::leaf("code", code), Element::leaf("name", name)];
        item.set(Element::parent("instanceState", state));
    }

    fn terminate(&mut self, call: &Call) -> Answer {
        let ids = call.list("InstanceId");
        require(ids.len() <= 1000, "InvalidParameterValue", "At most 1000 instances are allowed")?;
        for id in &ids {
            let digits = id.strip_prefix("i-").filter(|it| [8, 17].contains(&it.len()));
            let is_id = digits.is_some_and(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
            require(is_id, "InvalidInstanceID.Malformed", &format!("Invalid id: \"{id}\""))?;
        }
        let reply = self.moto.ask(call)?;
        for record in self.records.iter_mut().filter(|it| ids.contains(&it.instance.id.as_str())) {
            record.host.iter_mut().for_each(Host::power_off);
            record.instance.is_alive = false;
            record.ended_at.get_or_insert_with(Instant::now);
        }
        Ok(reply)
    }

    fn console_output(&self, call: &Call) -> Answer {
        let mut reply = self.moto.ask(call)?;
        let host = self.record(reply.text("instanceId")).and_then(|it| it.host.as_ref());
        let console = host.map(Host::console).unwrap_or_default();
        reply.set(Element::leaf("output", STANDARD.encode(console)));
        Ok(reply)
    }
}
