//! Elastic batch compute without Kubernetes.
