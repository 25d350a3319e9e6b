"""The signing key, which lives outside every journal."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from readproof.common.errors import InputError
from readproof.common.files import read_text


def default_home() -> Path:
    return Path(os.environ.get("READPROOF_HOME") or platformdirs.user_data_dir("readproof")).absolute()


def public_key_path(home: Path) -> Path:
    return home / "signing-key.pub"


def key_id(key: Ed25519PublicKey) -> str:
    """An Ed25519 public key is short enough to be its own name."""
    return key.public_bytes_raw().hex()


def signing_key(home: Path) -> Ed25519PrivateKey:
    """The key under `home`, made on first use."""
    path = home / "signing-key.pem"
    try:
        if not path.exists():
            home.mkdir(parents=True, exist_ok=True, mode=0o700)
            fresh = Ed25519PrivateKey.generate()
            _create(path, fresh.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
        key = pem.load_pem_private_key(read_text(path).encode(), password=None)
        if not isinstance(key, Ed25519PrivateKey):
            raise ValueError
        if not public_key_path(home).exists():
            public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
            _create(public_key_path(home), public)
    except OSError as error:
        raise InputError(
            f"cannot keep the signing key in {home}: {error.strerror}; set READPROOF_HOME to a writable folder"
        ) from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(f"{path} is not an unencrypted Ed25519 private key in PEM form") from None
    return key


def read_public_key(path: Path) -> Ed25519PublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        key = pem.load_pem_public_key("\n".join(filter(str.strip, read_text(path).splitlines())).encode())
        if isinstance(key, Ed25519PublicKey):
            return key
    raise InputError(f"{path} is not an Ed25519 public key in PEM form, as signing-key.pub is")


def _create(path: Path, data: bytes) -> None:
    """Of two runs that start together, one wins and the other sees its whole file."""
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(data)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
