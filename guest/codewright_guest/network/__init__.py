"""HTTP by way of the host, for a sandbox that lists some hosts."""
