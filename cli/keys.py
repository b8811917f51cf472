"""`wakeline keys`."""

from pathlib import Path

from wakeline.cli.output import say
from wakeline.pipeline.errors import InputError


def keys(*hosts: str, out: Path = Path()) -> None:
    """Make a secret key for each host, and print the tables that name the hosts in a graph file.

    A host whose key is there already keeps it. Copy each HOST.key to that machine alone.

    Example: wakeline keys buoy=10.0.0.2:5600 shore=10.0.0.1:5600 >> station.toml

    Parameters
    ----------
    hosts
        NAME=ADDRESS:PORT, the address at which the other hosts reach this one.
    out
        The folder for the secret keys.
    """
    from wakeline.pipeline.graph import NAME, parse_address
    from wakeline.pipeline.keys import make_key, read_key

    if not hosts:
        raise InputError("name each host, as in: wakeline keys buoy=10.0.0.2:5600 shore=10.0.0.1:5600")
    addresses: dict[str, str] = {}
    for name, _, address in (host.partition("=") for host in hosts):
        if not NAME.fullmatch(name) or not address:
            raise InputError(f"{name}: write a host as NAME=ADDRESS:PORT, such as buoy=10.0.0.2:5600")
        parse_address(address, name)
        if name in addresses:
            raise InputError(f"{name}: this host is named twice")
        addresses[name] = address
    out.mkdir(parents=True, exist_ok=True)
    tables = []
    for name, address in addresses.items():
        path = out / f"{name}.key"
        kept = path.exists()
        public = read_key(path)[0] if kept else make_key(path)
        heading = name if name.isascii() else f'"{name}"'
        tables.append(f'\n[hosts.{heading}]\naddress = "{address}"\nkey = "{public}"')
        say(f"{'Kept' if kept else 'Wrote'} {path}, the secret key of {name}")
    # All or none, since they are appended to a graph file, where a second try would name a host twice.
    print(*tables, sep="\n")
