"""Whether a client goes through an HTTP proxy, by the rules of client/proxy.cc."""

import ipaddress
import os

PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")
EXEMPTION_VARIABLES = ("no_grpc_proxy", "no_proxy", "NO_PROXY")
NEVER_PROXIED = "localhost,127.0.0.0/8,::1,::ffff:127.0.0.0/104,0.0.0.0,::"


def is_exempt(host: str, port: str, entry: str) -> bool:
    if entry in ("*", f"{host}:{port}"):
        return True
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return f".{host}".endswith("." + entry.lstrip("*."))
    try:
        return address in ipaddress.ip_network(entry.replace("[", "").replace("]", ""), False)
    except ValueError:
        return False


def proxy_variable_for(host: str, port: str) -> str | None:
    """The environment variable that names the proxy for this server, if one is to be used."""
    variable = next((name for name in PROXY_VARIABLES if name in os.environ), None)
    if not variable or not os.environ[variable]:
        return None
    lists = [NEVER_PROXIED, *(os.environ.get(name, "") for name in EXEMPTION_VARIABLES)]
    entries = " ".join(lists).replace(",", " ").lower().split()
    return None if any(is_exempt(host.lower(), port, entry) for entry in entries) else variable
