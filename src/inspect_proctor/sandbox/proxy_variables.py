"""Builds the environment variables that make programs use the gateway and trust its certificate."""

from collections.abc import Sequence

_CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
)
_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def proxy_environment(port: int, certificates: str, direct: Sequence[str] = ()) -> dict[str, str]:
    """Returns the variables for a proxy on a loopback port.

    `certificates` is the path of the bundle to trust. `direct` are the hosts to reach without the
    proxy.
    """
    proxy = f"http://127.0.0.1:{port}"
    routes = {"http_proxy": proxy, "https_proxy": proxy}
    if direct:
        routes["no_proxy"] = ",".join(direct)
    return {
        # curl reads only the lower case, and some programs only the upper.
        **routes,
        **{name.upper(): value for name, value in routes.items()},
        **dict.fromkeys(_CERTIFICATE_VARIABLES, certificates),
        "NODE_USE_ENV_PROXY": "1",
    }


def sandbox_environment(port: int, certificates: str, names: Sequence[str]) -> dict[str, str]:
    """Returns the variables for commands in a sandbox that has the network.

    `names` are the host names of the sandbox itself and of the task's other services.
    """
    return {
        **proxy_environment(port, certificates, [*_LOCAL_HOSTS, *names]),
        # Debian's pip would refuse to install anything, even into the home folder.
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
