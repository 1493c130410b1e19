//! Neap's three backends in memory, with seeded fault injection.
