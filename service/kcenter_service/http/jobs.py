"""Routes for batch jobs."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Path, Request, Response

from kcenter_service.errors import Conflict
from kcenter_service.formats.json import BAD_JSON
from kcenter_service.http.coords import WithCoords, without_coords
from kcenter_service.http.forwarding import pass_on
from kcenter_service.http.intake import intake_of
from kcenter_service.http.uploads import FILE_TYPES, Columns, FileColumns
from kcenter_service.http.wiring import COMPONENTS, TheService, content, json_response
from kcenter_service.jobs import archive
from kcenter_service.jobs.archive import ID_PATTERN, Job, Snapshot, Status
from kcenter_service.jobs.data import Data
from kcenter_service.jobs.fair import FairResult
from kcenter_service.jobs.kernel import KernelResult
from kcenter_service.jobs.live import FrozenStream
from kcenter_service.jobs.solve import Solve, SolveResult
from kcenter_service.jobs.submission import (
    Source,
    Upload,
    read_cost_file,
    read_file,
    read_json,
    read_options,
)
from kcenter_service.jobs.worker import KINDS, Kind, Task
from kcenter_service.service import Service
from kcenter_service.waiting import retry_until_ready

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

JobId = Annotated[str, Path(pattern=f"^{ID_PATTERN}$")]
_BODY = content(Task)
content(Source)
for _task in KINDS.values():  # a body has the fields of its task and of its source
    COMPONENTS[_task.__name__]["properties"] |= COMPONENTS["Source"]["properties"]
    COMPONENTS[_task.__name__]["description"] += f" {Source.__doc__}"
_BODY["content"]["application/json"]["example"] = {"kind": "fair", "stream": "orders", "k": 4}
_BODY["content"] |= {kind: {} for kind in FILE_TYPES}
_OPTIONS = [
    {"name": name, "in": "query", "schema": {"type": "string"}, "description": "With a file."}
    for name in dict.fromkeys(
        ["kind", *(name for each in (*KINDS.values(), Upload) for name in each.__struct_fields__)]
    )
]


class JobInfo(msgspec.Struct):
    """A job's state. One on a `stream` has the points live at `as_of`, from before `offsets`."""

    id: str
    kind: Kind
    status: Status
    progress: float
    points: int
    attempts: int
    created_at: float
    finished_at: float | None = None
    error: str | None = None
    stream: str | None = None
    as_of: float | None = None
    offsets: dict[int, int] | None = None
    metric: str | None = None  # which gives the unit of the result's distances
    asked_radius: float | None = None  # if the job seeks the fewest centres for a radius


class JobList(msgspec.Struct):
    """All jobs, the newest first."""

    jobs: list[JobInfo]


def _describe(service: Service, job: Job) -> JobInfo:
    request = job.request
    status = service.jobs.status(job)
    progress = 1.0 if status == "succeeded" else job.progress
    info = JobInfo(
        job.id, job.kind, status, progress, request.points, job.attempts, request.created_at
    )
    info.metric = request.task.metric
    if isinstance(request.task, Solve):
        info.asked_radius = request.task.radius
    if job.outcome is not None:
        info.finished_at = job.outcome.finished_at
        info.error = job.outcome.error
    if (snapshot := request.snapshot) is not None:
        info.stream = snapshot.stream
        info.as_of = snapshot.as_of
        info.offsets = snapshot.offsets
    return info


@contextlib.contextmanager
def refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except (*BAD_JSON, ValueError) as error:
        raise HTTPException(422, str(error)[:1000]) from None


def _file_data(task: Task, upload: Upload, body: bytes, columns: FileColumns) -> Data:
    with columns.reading(body) as choice:
        data = read_cost_file(body) if upload.costs else read_file(task, body, choice)[0]
    return upload.added_to(data, task)


async def _queue_stream(service: Service, task: Task, name: str, source: Source) -> Response:
    frozen = await service.ask(name, partial(FrozenStream.of, purpose="run a job on them"))
    if frozen.as_of is None or not frozen.live_points:
        raise Conflict(f"{name} has no live points")

    def load() -> Data:
        if isinstance(task, Solve):
            return frozen.data().with_places(frozen.fill_in(task, source.positions()))
        task.metric = task.metric or frozen.settings.metric
        return frozen.data()

    return await _queue(service, task, load, Snapshot(name, frozen.as_of, frozen.offsets))


async def _queue(
    service: Service, task: Task, load: Callable[[], Data], snapshot: Snapshot | None
) -> Response:
    def prepare() -> tuple[int, bytes]:
        task.check(data := load())
        return len(data), data.to_bytes()

    async with service.submitting:
        service.jobs.check_room()
        count, stored = await asyncio.to_thread(prepare)
        now = service.wall()
        job = await service.jobs.add(archive.Request(task, count, now, snapshot), stored)
    response = json_response(_describe(service, job))
    response.status_code = 202
    response.headers["location"] = f"{router.prefix}/{job.id}"
    return response


@router.post(
    "",
    status_code=202,
    responses={202: content(JobInfo)},
    openapi_extra={"requestBody": _BODY, "parameters": _OPTIONS},
)
async def submit_job(request: Request, service: TheService, columns: Columns) -> Response:
    """Start a job on a stream's live points, or on the data given. Answers once it is durable.

    With a file as the body, the task's fields go in the query: `?kind=fair&k=10`.
    """
    options = {k: v for k, v in request.query_params.items() if k not in FileColumns.model_fields}
    async with intake_of(request).body(request) as body:
        with refusing_bad_input():
            if "kind" in options or columns.is_file(request, body):
                task, upload = read_options(options)
                load = partial(_file_data, task, upload, body, columns)
            elif options:
                raise ValueError(
                    f"{next(iter(options))} belongs in the JSON body; the query is for a file, "
                    "with ?kind="
                )
            else:
                task, source = await asyncio.to_thread(read_json, body)
                if source.stream is not None:
                    forwarded = await pass_on(service, source.stream, request, body)
                    return forwarded or await _queue_stream(service, task, source.stream, source)
                load = partial(source.data, task)
            return await _queue(service, task, load, None)


async def jobs_here(service: Service, numbers: list[int]) -> list[JobInfo]:
    service.check_owns(numbers)
    return [_describe(service, job) for job in service.jobs.of_partitions(numbers)]


@router.get("", responses={200: content(JobList)})
async def list_jobs(service: TheService) -> Response:
    """The newest first."""
    here = partial(jobs_here, service)
    jobs = await retry_until_ready(partial(service.from_every_owner, "jobs", here, JobInfo))
    return json_response(JobList(sorted(jobs, key=lambda job: -job.created_at)))


async def _find(service: Service, id: str) -> Job:
    return await retry_until_ready(partial(service.jobs.find, id))


@router.get("/{id}", responses={200: content(JobInfo)})
async def get_job(id: JobId, service: TheService) -> Response:
    return json_response(_describe(service, await _find(service, id)))


@router.get("/{id}/result", responses={200: content(SolveResult | FairResult | KernelResult)})
async def get_result(id: JobId, service: TheService, with_coords: WithCoords = True) -> Response:
    """409 unless the job has succeeded."""
    info = _describe(service, job := await _find(service, id))
    if info.status != "succeeded":
        advice = info.error or ("it has no result" if info.finished_at else "ask again later")
        raise Conflict(f"the job's status is {info.status}: {advice}")
    result = await service.jobs.archive.result(job)
    if not with_coords:
        result = await asyncio.to_thread(without_coords, result)
    return Response(result, media_type="application/json")


@router.delete("/{id}", status_code=204)
async def delete_job(id: JobId, service: TheService) -> None:
    """Cancel a job that is unfinished, or clear away one that has ended."""
    await service.jobs.cancel_or_remove(await _find(service, id))
