"""A web server with pictures, good and bad."""

import asyncio
import gzip

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse

from tests.support import files
from tests.support.requests import encoded


class Site:
    def __init__(self):
        self.requests = []
        self.files = {"/flag.png": encoded(files.flag())}
        self.waiting = 0

    async def __call__(self, scope, receive, send):
        self.requests.append(request := Request(scope, receive))
        await (await self._answer(request.url.path, request.query_params))(scope, receive, send)

    async def _answer(self, path, query):
        flag = self.files["/flag.png"]
        match path:
            case "/hops":
                left = int(query["n"])
                return RedirectResponse(
                    f"/hops?n={left - 1}" if left > 1 else "/flag.png", headers={"set-cookie": "a=b"}
                )
            case "/to":
                return RedirectResponse(query["url"])
            case "/login":
                return HTMLResponse("<!DOCTYPE html><title>Sign in</title>")
            case "/gzip":
                return Response(
                    gzip.compress(bytes(int(query["mib"]) << 20) or flag), headers={"content-encoding": "gzip"}
                )
            case "/trickle":
                return StreamingResponse(self._pieces(b"x", 0.05))
            case "/flood":
                return StreamingResponse(self._pieces(bytes(1 << 16), 0))
            case "/together":  # answers only once n requests are waiting
                self.waiting += 1
                for _ in range(200):
                    if self.waiting >= int(query["n"]):
                        return Response(flag)
                    await asyncio.sleep(0.01)
        return Response(self.files.get(path), 200 if path in self.files else 404)

    async def _pieces(self, piece, pause):
        for _ in range(200):
            yield piece
            await asyncio.sleep(pause)
