"""The CURVE keys by which machines know each other."""

import os
import re
from pathlib import Path

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.files import is_private

# 32 bytes in ZeroMQ's Z85 alphabet.
_KEY = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")


def make_key(path: Path) -> str:
    """Write a new secret key that only this user can read, and return its public key. Never replaces a file."""
    import zmq

    public, secret = zmq.curve_keypair()
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secret + b"\n")
    except FileExistsError:
        raise InputError(f"{path}: a key is there already. Remove it to make a new one") from None
    return public.decode()


def read_key(path: Path) -> tuple[str, str]:
    """The public and the secret key of a file that `make_key` wrote."""
    import zmq

    try:
        with path.open(encoding="ascii", errors="replace") as file:
            secret = file.read(100).strip()
            open_to_others = not is_private(os.fstat(file.fileno()))
    except OSError as error:
        raise InputError(f"{path}: the host's key cannot be read: {error.strerror}") from None
    if not _is_key(secret):
        raise InputError(f"{path}: not a key from `wakeline keys`")
    if open_to_others:
        raise InputError(f"{path}: other users can read this secret key. Run: chmod 600 {path}")
    return zmq.curve_public(secret.encode()).decode(), secret


def check_public_key(key: object, place: str) -> str:
    """`key`, if it has a key's form."""
    if not (isinstance(key, str) and _is_key(key)):
        raise InputError(f"{place}: should be the 40 characters that `wakeline keys` printed")
    return key


def _is_key(text: str) -> bool:
    import struct

    from zmq.utils import z85

    try:
        return bool(_KEY.fullmatch(text) and z85.decode(text))  # type: ignore[no-untyped-call, unused-ignore]
    except struct.error:
        return False
