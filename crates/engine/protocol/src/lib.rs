//! Neap's gRPC messages, server and client.
