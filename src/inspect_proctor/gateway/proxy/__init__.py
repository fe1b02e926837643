"""The gateway as an HTTP proxy, for programs in a sandbox and for other harnesses."""
