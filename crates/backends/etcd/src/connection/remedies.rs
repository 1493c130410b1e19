//! Puts failures into words that give the cause and the remedy.

use crate::{
    EtcdOptions,
    failure::{Failure, Kind},
    keys,
};

/// For an answer that every member would give.
pub(super) fn for_verdict(options: &EtcdOptions, failure: Failure) -> Failure {
    let (etcd, said) = (options.url.endpoints.join(","), &failure.message);
    let problem = match (failure.kind, &options.user) {
        (Kind::Credentials, Some(user)) => format!(
            "refuses the user `{}` or its password; check ETCDCTL_USER and ETCDCTL_PASSWORD",
            user.name
        ),
        (Kind::Credentials, None) => {
            "needs a user and a password; set ETCDCTL_USER and ETCDCTL_PASSWORD".into()
        }
        (Kind::Denied, user) => format!(
            "denies {} permission; give one of its roles the keys with `etcdctl role \
             grant-permission ROLE --prefix readwrite {}`",
            user.as_ref().map_or("this client".into(), |user| format!("the user `{}`", user.name)),
            keys::root(&options.url.name)
        ),
        (Kind::Full, _) => "is full (NOSPACE); delete keys or raise --quota-backend-bytes, then \
                            run `etcdctl compact REVISION`, `etcdctl defrag --cluster` and \
                            `etcdctl alarm disarm`"
            .into(),
        (Kind::Rejected, _) => format!(
            "rejects a request ({said}); check that it is a healthy etcd 3.4 or later, with at \
             least the default --max-request-bytes"
        ),
        _ => format!("answers: {said}"),
    };
    Failure::new(failure.kind, format!("etcd at {etcd} {problem}"))
}

/// For a request that got no verdict. `failures` has the last one of each endpoint.
pub(super) fn for_outage(options: &EtcdOptions, failures: Vec<Option<Failure>>) -> Failure {
    let silence = || Failure::new(Kind::Stalled, "no answer");
    let failures: Vec<_> = failures.into_iter().map(|it| it.unwrap_or_else(silence)).collect();
    let any = |kind| failures.iter().any(|failure| failure.kind == kind);
    let uses_tls = options.ca_certificate.is_some();
    let (kind, remedy) = if any(Kind::Foreign) {
        (Kind::Foreign, "list members of one etcd only, and restart Neap if that etcd was restored")
    } else if any(Kind::NoQuorum) {
        (Kind::NoQuorum, "it has no quorum: more than half of its members must run")
    } else if any(Kind::Tls) {
        let remedy = "TLS failed: check that ETCDCTL_CACERT signed a certificate for this host, \
                      and ETCDCTL_CERT and ETCDCTL_KEY if they are set, or unset all three if \
                      etcd does not serve TLS";
        (Kind::Tls, remedy)
    } else if any(Kind::Dropped) && uses_tls {
        let remedy = "if it runs, it may want a TLS client certificate: check ETCDCTL_CERT and \
                      ETCDCTL_KEY";
        (Kind::Dropped, remedy)
    } else if any(Kind::Dropped) {
        let remedy = "check that this is etcd's client port, and set ETCDCTL_CACERT if it serves \
                      TLS";
        (Kind::Dropped, remedy)
    } else {
        (Kind::Unreachable, "check the hosts and ports, and that more than half of its members run")
    };
    let causes = options.url.endpoints.iter().zip(&failures);
    let causes: Vec<_> =
        causes.map(|(endpoint, failure)| format!("{endpoint} ({failure})")).collect();
    Failure::new(kind, format!("cannot reach etcd at {}; {remedy}", causes.join(", ")))
}
