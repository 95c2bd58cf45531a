"""Routes for batch jobs."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, HTTPException, Path, Request, Response

from kcenter.metrics import MetricName
from kcenter.partitioned import LivePoints
from kcenter_service.errors import Conflict
from kcenter_service.formats.json import BAD_JSON
from kcenter_service.http.forwarding import pass_on
from kcenter_service.http.intake import intake_of
from kcenter_service.http.uploads import FILE_TYPES, Columns, FileColumns
from kcenter_service.http.wiring import COMPONENTS, TheService, content, json_response
from kcenter_service.jobs import archive
from kcenter_service.jobs.archive import ID_PATTERN, Job, Snapshot, Status
from kcenter_service.jobs.data import Data
from kcenter_service.jobs.fair import Fair, FairResult
from kcenter_service.jobs.kernel import Kernel, KernelResult
from kcenter_service.jobs.submission import Source, read_file, read_json, read_options
from kcenter_service.jobs.worker import Task
from kcenter_service.service import Service
from kcenter_service.streams.stream import Stream
from kcenter_service.waiting import retry_until_ready

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

JobId = Annotated[str, Path(pattern=f"^{ID_PATTERN}$")]
_BODY = content(Fair | Kernel)
content(Source)
for _task in ("Fair", "Kernel"):  # a body has the fields of its task and of its source
    COMPONENTS[_task]["properties"] |= COMPONENTS["Source"]["properties"]
    COMPONENTS[_task]["description"] += f" {Source.__doc__}"
_BODY["content"]["application/json"]["example"] = {"kind": "fair", "stream": "orders", "k": 4}
_BODY["content"] |= {kind: {} for kind in FILE_TYPES}


class JobInfo(msgspec.Struct):
    """A job's state. One on a `stream` has the points live at `as_of`, from before `offsets`."""

    id: str
    kind: Literal["fair", "kernel"]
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
    if job.outcome is not None:
        info.finished_at = job.outcome.finished_at
        info.error = job.outcome.error
    if (snapshot := request.snapshot) is not None:
        info.stream = snapshot.stream
        info.as_of = snapshot.as_of
        info.offsets = snapshot.offsets
    return info


@contextlib.contextmanager
def _refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except (*BAD_JSON, ValueError) as error:
        raise HTTPException(422, str(error)[:1000]) from None


def _freeze(stream: Stream) -> tuple[Snapshot, MetricName | None, Callable[[], LivePoints]]:
    if not (model := stream.full_model("run a job on them")):
        raise Conflict(f"{stream.name} has no live points")
    return (
        Snapshot(stream.name, model.now, stream.offsets),
        stream.settings.metric,
        model.freeze_live(),
    )


def _live_data(gather: Callable[[], LivePoints]) -> Data:
    ids, coords, groups = gather()
    return Data(coords, ids=ids.tolist(), groups=groups)


def _supplied_data(source: Source) -> Data:
    (data := source.data()).check_labels()
    return data


def _file_data(task: Task, body: bytes, columns: FileColumns) -> Data:
    with columns.reading(body) as choice:
        return read_file(task, body, choice)[0]


async def _queue_stream(service: Service, task: Task, name: str) -> Response:
    snapshot, metric, gather = await service.ask(name, _freeze)
    task.metric = task.metric or metric
    return await _queue(service, task, partial(_live_data, gather), snapshot)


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
    "", status_code=202, responses={202: content(JobInfo)}, openapi_extra={"requestBody": _BODY}
)
async def submit_job(request: Request, service: TheService, columns: Columns) -> Response:
    """Start a job on a stream's live points, or on the data given. Answers once it is durable.

    With a file as the body, the task's fields go in the query: `?kind=fair&k=10`.
    """
    options = {k: v for k, v in request.query_params.items() if k not in FileColumns.model_fields}
    async with intake_of(request).body(request) as body:
        with _refusing_bad_input():
            if "kind" in options or columns.is_file(request, body):
                task = read_options(options)
                load = partial(_file_data, task, body, columns)
            else:
                task, source = await asyncio.to_thread(read_json, body)
                if source.stream is not None:
                    forwarded = await pass_on(service, source.stream, request, body)
                    return forwarded or await _queue_stream(service, task, source.stream)
                load = partial(_supplied_data, source)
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


@router.get("/{id}/result", responses={200: content(FairResult | KernelResult)})
async def get_result(id: JobId, service: TheService) -> Response:
    """409 unless the job has succeeded."""
    info = _describe(service, job := await _find(service, id))
    if info.status != "succeeded":
        advice = info.error or ("it has no result" if info.finished_at else "ask again later")
        raise Conflict(f"the job's status is {info.status}: {advice}")
    return Response(await service.jobs.archive.result(job), media_type="application/json")


@router.delete("/{id}", status_code=204)
async def delete_job(id: JobId, service: TheService) -> None:
    """Cancel a job that is unfinished, or clear away one that has ended."""
    await service.jobs.cancel_or_remove(await _find(service, id))
