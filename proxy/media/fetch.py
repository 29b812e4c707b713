"""Fetches a client's URL without letting it reach into the operator's network."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from importlib.metadata import version
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import NamedTuple

import httpx
from blake3 import blake3
from cachetools import TTLCache
from httpx_aiohttp import AiohttpTransport

from proxy.core.decompress import InflateError, inflated
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import MIB
from proxy.media.limits import MediaLimits

Resolver = Callable[[str], Awaitable[list[str]]]
Meter = Callable[[int, asyncio.Timeout], Awaitable[None]]  # It stops the download's clock while it waits for memory.
_Count = Callable[[int], Awaitable[None]]

_REMEMBERED_URLS, _REMEMBERED_SECONDS = 4096, 60
_HEADERS = {"user-agent": f"vlm-proxy/{version('vlm-proxy')}", "accept": "*/*"}
_CARRY_IPV4 = (IPv6Network("::ffff:0:0/96"), IPv6Network("::/96"), IPv6Network("64:ff9b::/96"))


class Download(NamedTuple):
    """A file that was fetched."""

    data: bytes
    content_type: str
    is_private: bool  # Only --allow-media-host let it through.


async def system_resolver(host: str) -> list[str]:
    entries = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in entries))


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if any(ip in network for network in _CARRY_IPV4):
            ip = IPv4Address(int(ip) & 0xFFFFFFFF)
        elif ip.is_site_local or ip.is_reserved:
            return False
        else:
            ip = ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast


class Fetcher:
    """Downloads media URLs. It refuses hosts that are not public, unless the settings allow them."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolve = resolver
        self._timed_out: TTLCache[tuple[bytes, float], bool] = TTLCache(_REMEMBERED_URLS, _REMEMBERED_SECONDS)
        # A bare transport, unlike a client, keeps no cookies, ignores proxy variables and follows no redirects.
        self._transport = AiohttpTransport(limits=httpx.Limits(max_connections=None, keepalive_expiry=4))

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def fetch(self, address: str, settings: MediaLimits, meter: Meter, is_resent: bool = False) -> Download:
        """Downloads the file. `meter` is called with the size of each chunk before the chunk is kept.

        `is_resent` marks a URL in the history, which comes with every turn. It fails at once if it timed out lately.
        """
        key = (blake3(address.encode()).digest(), settings.fetch_timeout)
        too_slow = f"it took more than {settings.fetch_timeout:g} s (--fetch-timeout)"
        if is_resent and key in self._timed_out:
            raise _failed(too_slow, is_by_setting=True)
        self._timed_out.pop(key, None)
        try:
            async with asyncio.timeout(settings.fetch_timeout) as clock:
                return await self._follow(httpx.URL(address), settings, lambda size: meter(size, clock))
        except TimeoutError:
            self._timed_out[key] = True
            raise _failed(too_slow, is_by_setting=True) from None
        except (httpx.InvalidURL, UnicodeError):
            raise ProxyError(ErrorCode.MEDIA_URL_REFUSED, "The URL is malformed.") from None
        except InflateError as error:
            raise _failed(str(error)) from None
        except ProxyError:
            raise
        except Exception:  # The transport lets some of aiohttp's and the TLS layer's errors through unmapped.
            raise _failed("the connection failed") from None

    async def _follow(self, url: httpx.URL, settings: MediaLimits, meter: _Count) -> Download:
        for _ in range(settings.max_redirects + 1):
            response, is_private = await self._get(url, settings)
            async with aclosing(response):
                if response.has_redirect_location:
                    url = url.join(response.headers["location"])
                elif response.status_code == 200:
                    data = await self._read(response, settings.max_image_mib, meter)
                    return Download(data, response.headers.get("content-type", ""), is_private)
                else:
                    raise _failed(f"the server answered {response.status_code}")
        raise _failed(f"it redirects more than {settings.max_redirects} times (--max-redirects)", is_by_setting=True)

    async def _get(self, url: httpx.URL, settings: MediaLimits) -> tuple[httpx.Response, bool]:
        """Returns the response, and whether its host is private.

        It connects to the very address that was checked, so that a second look-up cannot answer differently.
        """
        if url.scheme not in ("http", "https") or not url.host:
            raise ProxyError(ErrorCode.MEDIA_URL_REFUSED, "Only http and https URLs with a host are fetched.")
        host = url.raw_host.decode("ascii")
        try:
            *others, last = addresses = await self._resolve(host)
        except (OSError, ValueError):
            raise _failed("its host was not found") from None
        names = (host, f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}")
        allowed = any(entry.lower().strip("[]") in names for entry in settings.allow_media_host)
        is_private = not all(map(is_public, addresses))
        if is_private and not allowed:
            message = f"{host[:255]} is not a public host. Send the data inline, or see --allow-media-host."
            raise ProxyError(ErrorCode.MEDIA_URL_REFUSED, message, is_by_setting=True)

        async def connect(address: str, seconds: float | None) -> httpx.Response:
            request = httpx.Request(
                "GET",
                url.copy_with(host=address, userinfo=b"", fragment=None),
                headers=_HEADERS | {"host": url.netloc.decode("ascii")},
                extensions={"sni_hostname": host if url.scheme == "https" else None, "timeout": {"connect": seconds}},
            )
            return await self._transport.handle_async_request(request)

        for address in others:
            try:
                return await connect(address, settings.fetch_timeout / 4), is_private
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue
        return await connect(last, None), is_private

    async def _read(self, response: httpx.Response, limit: int, meter: _Count) -> bytes:
        declared = response.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > limit * MIB:
            raise too_many_bytes(limit)
        data = bytearray()
        async for piece in inflated(response.aiter_raw(), response.headers.get("content-encoding", "")):
            if len(data) + len(piece) > limit * MIB:
                raise too_many_bytes(limit)
            await meter(len(piece))
            data += piece
        return bytes(data)


def too_many_bytes(limit: int) -> ProxyError:
    message = f"The file is over the limit of {limit} MiB (--max-image-mib). Send a smaller one."
    return ProxyError(ErrorCode.IMAGE_TOO_LARGE, message, is_by_setting=True)


def _failed(reason: str, is_by_setting: bool = False) -> ProxyError:
    return ProxyError(
        ErrorCode.MEDIA_FETCH_FAILED, f"The URL could not be fetched: {reason}.", is_by_setting=is_by_setting
    )
