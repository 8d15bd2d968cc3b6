"""The ASGI application. It uses no framework, which would cost more than a prediction does."""

import asyncio
import copy
import functools
import time
from collections.abc import Callable, Sequence
from urllib.parse import parse_qs

import msgspec

from nbstream.errors import InputError
from nbstream.models.reporting import overview_of
from nbstream.serving import openapi
from nbstream.serving.access import authorize
from nbstream.serving.live import Live, Served, log
from nbstream.serving.messages import (
    HTTPError,
    Receive,
    Response,
    Scope,
    Send,
    decoded,
    json_response,
    read_body,
)
from nbstream.serving.metrics import Metrics
from nbstream.serving.predictions import Records, predict
from nbstream.serving.routes import Route

# Takes the model, the body and the query string.
Endpoint = Callable[[Served, bytes, bytes], Response]
_PROBES = "/healthz", "/readyz"
_PAGES = "/", "/metrics", "/openapi.json", *_PROBES
_QUICK_BYTES = 8192  # A longer body is answered in a thread, so that it holds up no other request.
_OK = Response(b'{"status":"ok"}')
_REPORT_HEADERS = (b"cache-control", b"no-store"), (b"x-frame-options", b"DENY")
_RECORDS = msgspec.json.Decoder(Records)


def _wants_reasons(query: bytes) -> bool:
    given = parse_qs(query.decode("latin-1"), keep_blank_values=True).get("explain", ["false"])[-1]
    try:
        return msgspec.convert(given, bool, strict=False)
    except msgspec.ValidationError:
        raise HTTPError(400, "explain must be true or false") from None


def _predict(served: Served, body: bytes, query: bytes) -> Response:
    explain = bool(query) and _wants_reasons(query)
    return json_response(predict(served, decoded(body, _RECORDS), explain))


def _endpoint(route: Route) -> Endpoint:
    decoder = msgspec.json.Decoder(route.request)

    def answer(served: Served, body: bytes, query: bytes) -> Response:
        found = route.answer(served.model, decoded(body, decoder))
        return json_response(found | {"model_version": served.version})

    return answer


@functools.lru_cache(1)
def _report(served: Served) -> Response:
    from nbstream.io.report.page import report_page

    # Of a copy, since an overview holds the model's lock for longer than a request can wait.
    page = report_page(overview_of(copy.deepcopy(served.model)), f"model {served.version}")
    return Response(page, b"text/html; charset=utf-8", headers=_REPORT_HEADERS)


class Application:
    def __init__(
        self, live: Live, token: str | None, max_body_bytes: int, routes: Sequence[Route]
    ) -> None:
        self._live, self._max_body_bytes = live, max_body_bytes
        self._token = None if token is None else token.encode()
        self._endpoints: dict[str, Endpoint] = {"/predict": _predict}
        for route in routes:
            if route.path in (*self._endpoints, *_PAGES) or not route.path.startswith("/"):
                raise InputError(f"a route needs a free path that starts with /, not {route.path}")
            self._endpoints[route.path] = _endpoint(route)
        self._openapi = json_response(openapi.document(routes, token is not None))
        self._metrics = Metrics(live)
        self._drawing = asyncio.Lock()  # matplotlib's settings are global.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, path = time.perf_counter(), scope["path"]
        try:
            response = await self._respond(scope, receive)
        except HTTPError as error:
            response = error.response
        except InputError as error:
            response = HTTPError(422, str(error)).response
        except Exception:
            log.exception("failed to answer %r", path)
            response = HTTPError(500, "the server failed, and its log says why").response
        # A label for every path that anyone tries would grow without end.
        known = path if path in self._endpoints or path in _PAGES else "other"
        self._metrics.requests(known, response.status).observe(time.perf_counter() - began)
        headers = (
            (b"content-type", response.content_type),
            (b"content-length", b"%d" % len(response.body)),
            *response.headers,
        )
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        await send({"type": "http.response.body", "body": response.body})

    def _served(self) -> Served:
        if (served := self._live.current) is None:
            raise HTTPError(503, "no model has been published yet", ((b"retry-after", b"1"),))
        return served

    async def _respond(self, scope: Scope, receive: Receive) -> Response:
        path, headers = scope["path"], dict(scope["headers"])
        if path not in _PROBES:
            authorize(headers, self._token)
        endpoint = self._endpoints.get(path)
        if not endpoint and path not in _PAGES:
            raise HTTPError(404, f"the paths are {', '.join([*self._endpoints, *_PAGES])}")
        methods = ("POST",) if endpoint else ("GET", "HEAD")
        if scope["method"] not in methods:
            allowed = ((b"allow", ", ".join(methods).encode()),)
            raise HTTPError(405, f"{path} takes {methods[0]}", allowed)
        if not endpoint:
            return await self._page(path)
        body, query = await read_body(headers, receive, self._max_body_bytes), scope["query_string"]
        if len(body) > _QUICK_BYTES or query:  # Reasons take far longer than predictions.
            return await asyncio.to_thread(endpoint, self._served(), body, query)
        return endpoint(self._served(), body, query)

    async def _page(self, path: str) -> Response:
        if path == "/":
            async with self._drawing:
                return await asyncio.to_thread(_report, self._served())
        if path == "/metrics":
            return self._metrics.response()
        if path == "/readyz":
            self._served()
        return self._openapi if path == "/openapi.json" else _OK
