"""The back end that makes a sandbox from Linux namespaces, with bubblewrap."""
