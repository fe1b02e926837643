"""Names the user, folders and environment inside a sandbox.

An agent sees all of these, so none may hint at a test.
"""

USER = "user"
UID = 1000
HOSTNAME = "workstation"

WORKSPACE = "/workspace"
HOME = f"/home/{USER}"
SHARED_MEMORY = "/dev/shm"
PYTHON_LINKS = "/run/bin"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
PROXY_PORT = 3128
IMAGE = "/mnt"
"""An image is mounted here until init has made it the root."""

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
"""Every sandbox sees those of these folders that the host has."""

WRITABLE = (WORKSPACE, HOME, "/tmp", "/var/tmp", SHARED_MEMORY)
BUILT = ("/etc", "/proc", "/dev", PYTHON_LINKS)
"""These folders are made for the sandbox, and are neither the host's nor writable."""
ENVIRONMENT = {
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "LOGNAME": USER,
    "PATH": f"{PYTHON_LINKS}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "SHELL": "/bin/bash",
    "TERM": "dumb",
    "USER": USER,
}
