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
    named = [host.partition("=")[::2] for host in hosts]
    for name, address in named:
        if not NAME.fullmatch(name) or not address:
            raise InputError(f"{name}: write a host as NAME=ADDRESS:PORT, such as buoy=10.0.0.2:5600")
        parse_address(address, name)
    out.mkdir(parents=True, exist_ok=True)
    for name, address in named:
        path = out / f"{name}.key"
        kept = path.exists()
        public = read_key(path)[0] if kept else make_key(path)
        print(f'\n[hosts."{name}"]' if not name.isascii() else f"\n[hosts.{name}]")
        print(f'address = "{address}"\nkey = "{public}"')
        say(f"{'Kept' if kept else 'Wrote'} {path}, the secret key of {name}")
