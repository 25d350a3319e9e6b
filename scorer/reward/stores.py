"""Reading an app copy's store."""

import anyio
import httpx
import msgspec

from readproof.scorer.digests import digest_bytes
from readproof.scorer.disk import MAX_LINE_BYTES, MIB
from readproof.scorer.errors import PlatformError, describe
from readproof.scorer.judging.changes import Snapshot
from readproof.scorer.reward.protocol import HttpStore

READ_SECONDS = 20
# Half a line, since a read is kept as one line of JSON and may be spelt longer there.
MAX_READ_BYTES = MAX_LINE_BYTES // 2


class StoreReader:
    def __init__(self, credential: str) -> None:
        self.credential_digest = digest_bytes(credential.encode())
        self._client = httpx.AsyncClient(
            headers={"Authorization": f"Bearer {credential}"},
            # A proxy from the environment must not get the credential, and copies speak plain HTTP.
            trust_env=False,
            verify=False,
            timeout=None,
            # A later copy can be given the port of an earlier one.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    async def read(self, store: HttpStore) -> Snapshot:
        body = bytearray()
        try:
            with anyio.fail_after(READ_SECONDS):
                async with self._client.stream("GET", store.url) as response:
                    response.raise_for_status()
                    async for chunk in response.aiter_bytes():
                        body += chunk
                        if len(body) > MAX_READ_BYTES:
                            raise PlatformError(f"it is larger than {MAX_READ_BYTES // MIB} MiB")
            return msgspec.json.decode(body, type=Snapshot)
        except (httpx.HTTPError, TimeoutError, ValueError, RecursionError, PlatformError) as error:
            raise PlatformError(f"the store could not be read: {describe(error)}") from None
