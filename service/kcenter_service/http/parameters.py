"""Query parameters. One that its route does not take is refused, rather than ignored."""

from difflib import get_close_matches
from typing import Any

from fastapi import HTTPException, Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Header, Path
from fastapi.routing import APIRoute
from pydantic import BaseModel


class RareOptions[Options: BaseModel]:
    """Reads a model from the query, for a busy route whose requests seldom have one.

    As a parameter of the route, FastAPI would look for each field in every request. That takes
    longer than all the rest of a small write.
    """

    def __init__(self, model: type[Options]) -> None:
        self._model = model
        self._defaults = model()
        self._schemas: dict[str, Any] = model.model_json_schema()["properties"]

    @property
    def described(self) -> list[dict[str, Any]]:
        """For the route's `openapi_extra`."""
        return [
            {"name": name, "in": "query", "description": schema["description"], "schema": schema}
            for name, schema in self._schemas.items()
        ]

    def of(self, request: Request) -> Options:
        if not request.scope["query_string"]:
            return self._defaults
        query = request.query_params
        given = {
            name: query.getlist(name) if self._is_list(name) else query[name] for name in query
        }
        return self._model.model_validate(given)

    def _is_list(self, name: str) -> bool:
        kinds = self._schemas[name].get("anyOf", ())
        return any(kind["type"] == "array" for kind in kinds)


def _known(route: APIRoute) -> list[str]:
    """Those of its function and its dependencies, and those that it only describes."""
    fields = get_flat_params(route.dependant)
    # The fields of a model of query parameters are not marked as such.
    names = [field.alias for field in fields if not isinstance(field.field_info, Path | Header)]
    described = (route.openapi_extra or {}).get("parameters", [])
    return names + [each["name"] for each in described if each["in"] == "query"]


async def refuse_unknown(request: Request) -> None:
    """A dependency of every route."""
    if not request.scope["query_string"]:
        return
    known = _known(request.scope["route"])
    for name in request.query_params:
        if name in known:
            continue
        advice = "this route takes none"
        if nearest := get_close_matches(name[:100].lower(), known, n=1, cutoff=0):
            advice = f"the nearest is {nearest[0]!r}. This route takes {', '.join(known)}"
        raise HTTPException(422, f"unknown query parameter {name[:100]!r}; {advice}")
