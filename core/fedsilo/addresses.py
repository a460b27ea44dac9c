"""Addresses as settings give them: host:port, with an IPv6 host in brackets."""


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)
