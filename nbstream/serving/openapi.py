"""The OpenAPI document, made from the types that the endpoints really use."""

from collections.abc import Sequence
from importlib import metadata
from typing import Any

import msgspec

from nbstream.serving.predictions import Prediction, Records
from nbstream.serving.routes import Route

_REFUSALS = {
    "400": "The body is not JSON",
    "401": "The token is missing or wrong",
    "403": "The server has no token, and the Host is not loopback",
    "413": "The body is too large",
    "422": "The body is JSON that the model cannot take",
    "503": "There is no model yet",
}
_PAGES = {
    "/": "The HTML report of the live model",
    "/metrics": "Prometheus metrics",
    "/healthz": "200 while the process answers",
    "/readyz": "200 once there is a model",
}


class Refusal(msgspec.Struct):
    """Why a request was not answered."""

    error: str


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def document(routes: Sequence[Route], has_token: bool) -> dict[str, Any]:
    types = Refusal, list[Prediction], Records, *(route.request for route in routes)
    (refusal, predictions, records, *requests), schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )

    def post(summary: str, request: dict[str, Any], answer: dict[str, Any]) -> dict[str, Any]:
        responses = {"200": {"description": "The answer", **_json(answer)}} | {
            status: {"description": why, **_json(refusal)} for status, why in _REFUSALS.items()
        }
        body = {"required": True, **_json(request)}
        return {"summary": summary, "requestBody": body, "responses": responses}

    answer = {"anyOf": [predictions["items"], predictions]}
    predict = post("Predict one record, or each of a list", records, answer)
    predict["parameters"] = [{"name": "explain", "in": "query", "schema": {"type": "boolean"}}]
    paths: dict[str, Any] = {"/predict": {"post": predict}}
    for route, request in zip(routes, requests, strict=True):
        paths[route.path] = {"post": post(route.summary, request, {"type": "object"})}
    for path, summary in _PAGES.items():
        paths[path] = {"get": {"summary": summary, "responses": {"200": {"description": "OK"}}}}
    paths["/healthz"]["get"]["security"] = paths["/readyz"]["get"]["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {"title": "nbstream", "version": metadata.version("nbstream")},
        "paths": paths,
        "security": [{"token": []}] if has_token else [],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
