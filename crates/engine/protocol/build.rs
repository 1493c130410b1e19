//! Generates the gRPC stubs. The messages are plain Rust types, so there is no `.proto` file.

use tonic_build::manual::{Builder, Method, MethodBuilder, Service};

fn method(name: &str, route: &str, input: &str, output: &str) -> MethodBuilder {
    Method::builder()
        .name(name)
        .route_name(route)
        .input_type(input)
        .output_type(output)
        .codec_path("crate::codec::JsonCodec")
}

fn main() {
    let errand = || method("errand", "Errand", "crate::shelf::Errand", "crate::shelf::Fetched");
    let work = method("work", "Work", "crate::FromWorker", "crate::ToWorker");
    let workers = Service::builder()
        .package("neap")
        .name("Workers")
        .method(work.client_streaming().server_streaming().build())
        .method(errand().build());

    let attach = method("attach", "Attach", "crate::AttachRequest", "crate::JobUpdate");
    let detach = method("detach", "Detach", "neap_scheduler::JobKey", "crate::stubs::Nothing");
    let status = method("status", "Status", "Option<String>", "Vec<neap_scheduler::JobStatus>");
    let manage = method("manage", "Manage", "crate::Manage", "crate::Managed");
    let jobs = Service::builder()
        .package("neap")
        .name("Jobs")
        .method(attach.server_streaming().build())
        .method(detach.build())
        .method(status.build())
        .method(manage.build())
        .method(errand().build());

    Builder::new().compile(&[workers.build(), jobs.build()]);
    println!("cargo::rerun-if-changed=build.rs");
}
