"""llama.cpp's router on a stand-in, with a model that is slow to load or fails to."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.support.engine import completion
from tests.support.requests import error_of, user
from tests.support.servers import serving


class Router:
    def __init__(self):
        self.is_loading, self.has_loaded, self.load_status = threading.Event(), threading.Event(), 200

    async def answer(self, request):
        match request.url.path:
            case "/v1/models":
                cards = [{"id": name, "owned_by": "llamacpp", "status": {}} for name in ("quick", "slow")]
                return JSONResponse({"data": cards})
            case "/props":
                if request.query_params["model"] == "slow":
                    self.is_loading.set()
                    await asyncio.to_thread(self.has_loaded.wait, 60)
                if self.load_status != 200:
                    return JSONResponse({"error": {"message": "The model failed to load."}}, self.load_status)
                return JSONResponse({"default_generation_settings": {"n_ctx": 2048}})
            case "/v1/chat/completions":
                return JSONResponse(completion())
        return Response(status_code=404)


@pytest.fixture
def router(stack):
    engine = Router()
    engine.url = stack.enter_context(
        serving(Starlette(routes=[Route("/{path:path}", engine.answer, methods=["GET", "POST"])]))
    )
    return engine


def test_a_model_that_is_still_loading_holds_up_no_other(router, proxy_to):
    proxy = proxy_to(router.url)
    with ThreadPoolExecutor(1) as client:
        slow = client.submit(proxy.chat, user("Hi"), model="slow")
        router.is_loading.wait(20)
        assert (proxy.chat(user("Hi"), model="quick").status_code, slow.done()) == (200, False)
        router.has_loaded.set()
        assert slow.result().status_code == 200


def test_a_model_that_could_not_be_loaded_is_discovered_at_the_next_request(router, proxy_to):
    proxy, router.load_status = proxy_to(router.url), 500
    assert error_of(proxy.chat(user("Hi"), model="quick"))[1] == "engine_error"
    router.load_status = 200
    report = proxy.post("/proxy/explain", json={"model": "quick", "messages": [user("Hi")]}).json()
    assert report["budget"]["context"] == 2048
