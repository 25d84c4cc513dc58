"""Running a selection under one plan: the CPU first, then each GPU."""

import queue
import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gpudoctor.compile.build import Built
from gpudoctor.harness.cases import DeclaredCase, Place
from gpudoctor.harness.compare import problems, weakness, why_empty, without_idle_remarks
from gpudoctor.harness.data import Array, Data
from gpudoctor.harness.digests import input_digest, output_digest
from gpudoctor.harness.libraries import Libraries
from gpudoctor.harness.protocol import Reply, Request
from gpudoctor.harness.references import References
from gpudoctor.harness.sanitizers import Sanitizer
from gpudoctor.harness.selection import OPTIMIZER, Selection, trial_id, trial_place
from gpudoctor.harness.worker import Worker
from gpudoctor.model.errors import ExhaustedError, UsageError
from gpudoctor.model.facts import Facts, Gpu
from gpudoctor.model.report import CaseResult, Plan
from gpudoctor.model.rule import Trial
from gpudoctor.model.text import first_errors
from gpudoctor.plan.configure import archs_in
from gpudoctor.system.files import read_if_present
from gpudoctor.system.process import cores
from gpudoctor.system.workspace import Workspace
from gpudoctor.trials.launcher import takes_one_context
from gpudoctor.trials.run import run_trial

_BUILT_ONLY = "built, and not run (--build-only)"
_GPU_ALONE = "the operator has only a GPU kernel"
# The largest bundled case needs about 1 GB while its reference is computed.
_MOST_THREADS = 8


class Runner:
    """Owns the builds and the workers. Closing it ends them all."""

    def __init__(self, workspace: Workspace, *, build_only: bool = False) -> None:
        self._workspace, self._build_only = workspace, build_only
        self.libraries = Libraries(workspace)
        self._references = References(workspace.timeout)
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._on_gpu: dict[int, Worker] = {}
        self._lock = threading.Lock()
        self._sanitizer: Sanitizer | None = None

    def warm_up(self, selection: Selection, facts: Facts) -> None:
        """Start the GPU workers, which take a second to import CuPy and make a context."""
        # The trials need a context too.
        must_wait = takes_one_context(facts, self._workspace)
        if not (self._build_only or must_wait) and any("gpu" in places for places in selection.cases.values()):
            for gpu in chosen_gpus(selection, facts):
                self._gpu_worker(gpu)

    def start_cpu_workers(self) -> None:
        """Ahead of their need, where there are cores to spare."""
        for _ in range(0 if self._build_only else min(cores(), _MOST_THREADS)):
            self._idle.put(Worker(None, self._workspace))

    def run(self, selection: Selection, plan: Plan, facts: Facts) -> list[CaseResult]:
        """The result of every case in every place, in the selection's order."""
        builds = self.libraries.start((case.operator.source for case in selection.cases), plan, facts)
        pool = ThreadPoolExecutor(min(cores(), _MOST_THREADS))
        # The case that compiles a runtime kernel says so, and it should be the same one in every run.
        in_order = ThreadPoolExecutor(1)
        try:
            cases = [
                (in_order if case.runtime_kernel else pool).submit(self._case, case, selection, builds, plan, facts)
                for case in selection.cases
            ]
            trials = [pool.submit(self._trial, trial, selection, plan, facts) for trial in selection.trials]
            for done, build in enumerate(builds.values()):
                self._workspace.progress(f"Building operators in {plan.build_type}: {done}/{len(builds)}")
                build.result()
            results = []
            for done, future in enumerate(cases + trials):
                self._workspace.progress(f"Running in {plan.build_type}: {done}/{len(cases + trials)}")
                results += future.result()
            return without_idle_remarks(results)
        finally:
            in_order.shutdown(wait=False, cancel_futures=True)
            pool.shutdown(cancel_futures=True)
            in_order.shutdown()

    def run_under(self, sanitizer: Sanitizer, selection: Selection, plan: Plan, facts: Facts) -> list[CaseResult]:
        """The same, in fresh workers. A case fails only on a report or a crash, and its values are not compared."""
        self.stop_workers()
        self._sanitizer = sanitizer
        try:
            return self.run(selection, sanitizer.building(plan), facts)
        finally:
            self.stop_workers()
            self._sanitizer = None

    def stop_workers(self) -> None:
        """A library can change its process for good, as -ffast-math does, so each plan gets fresh workers."""
        while not self._idle.empty():
            self._idle.get().close()
        while self._on_gpu:
            self._on_gpu.popitem()[1].close()

    def close(self) -> None:
        """End the workers and the builds."""
        self.stop_workers()
        self.libraries.close()

    def _gpu_worker(self, gpu: Gpu) -> Worker:
        with self._lock:
            if gpu.index not in self._on_gpu:
                self._on_gpu[gpu.index] = Worker(gpu.index, self._workspace, self._sanitizer)
            return self._on_gpu[gpu.index]

    def _run_on(self, gpu: Gpu | None, request: Request, data: Data) -> tuple[Reply, list[Array]]:
        buffers = [buffer.guarded for buffer in data.buffers]
        if gpu:
            return self._gpu_worker(gpu).run(request, buffers)
        try:
            worker = self._idle.get_nowait()
        except queue.Empty:
            worker = Worker(None, self._workspace, self._sanitizer)
        try:
            return worker.run(request, buffers)
        finally:
            self._idle.put(worker)

    def _case(
        self, case: DeclaredCase, selection: Selection, builds: dict[Path, Future[Built]], plan: Plan, facts: Facts
    ) -> list[CaseResult]:
        built = builds[case.operator.source].result()
        gpus = chosen_gpus(selection, facts)
        request = None
        on_cpu: list[Array] | None = None
        results = []
        for place, gpu in _targets(selection.cases[case], gpus):
            suffix = f"{gpu.index}" if gpu and len(gpus) > 1 else ""
            result = CaseResult(f"{case.id}/{place}{suffix}", case.operator.name, place, "failed", case=case.id)
            result = replace(result, device=gpu.index if gpu else None)
            obstacle = _gpu_obstacle(case, gpu, plan, facts) if place == "gpu" else None
            if not (built.result.ok or plan.nvcc) and place == "cpu" and _is_for_gpu_alone(case, on_failure=True):
                results.append(replace(result, status="skipped", detail=_GPU_ALONE))
            elif not built.result.ok and (place == "cpu" or plan.nvcc):
                said = first_errors(built.result.output, 1) or (f"the compiler {built.result.ending}",)
                detail = f"{case.operator.source.name} does not compile: {said[0]}"
                results.append(replace(result, detail=detail, unfinished=True))
            elif self._build_only:
                results.append(replace(result, status="skipped", detail=_BUILT_ONLY))
            elif obstacle:
                results.append(replace(result, status="skipped", detail=obstacle))
            else:
                try:
                    if request is None:
                        with selection.around_reference(case):
                            data = self._references.data_for(case, selection.seed)
                        request = _request(case, data, built.path, gpus, facts)
                        given = input_digest(case, data) if case.operator.deterministic else ""
                        remark = weakness(case, data.buffers)
                except ExhaustedError:
                    raise
                # SystemExit and its kin too: this is the user's code, and our own signals reach only the main thread.
                except BaseException as error:
                    results.append(_reference_failure(result, error))
                    continue
                reply, after = self._run_on(gpu, request, data)
                result = _judged(result, case, reply, data, after, on_cpu)
                if given and after:
                    result = replace(result, digest=output_digest(data, after), input_digest=given)
                if result.status == "passed":
                    result = replace(result, remark=remark)
                    if place == "cpu":
                        on_cpu = after
                results.append(result)
        return results

    def _trial(self, trial: Trial, selection: Selection, plan: Plan, facts: Facts) -> list[CaseResult]:
        place = trial_place(trial)
        result = CaseResult(f"{trial_id(trial)}/{place}", OPTIMIZER, place, "skipped", case=trial_id(trial))
        if trial.id in selection.idle_trials:
            return [replace(result, detail="the trial does not apply to this toolchain")]
        if trial.uses_nvcc and not plan.nvcc:
            return [replace(result, detail=_no_gpu(plan, facts))]
        outcomes = run_trial(trial, plan, facts, self._workspace, build_only=self._build_only)
        if failure := next((outcome for outcome in outcomes if outcome.failed), None):
            detail = "\n".join(first_errors(failure.output))
            return [replace(result, status="crashed" if failure.crashed else "failed", detail=detail)]
        if outcomes[0].status == "built":
            reason = _no_gpu(plan, facts) if place == "gpu" else "the program is for another machine"
            return [replace(result, detail=_BUILT_ONLY if self._build_only else reason)]
        return [replace(result, status="passed")]


def chosen_gpus(selection: Selection, facts: Facts) -> list[Gpu]:
    """The GPUs to run on. One that was named and is not there raises UsageError."""
    gpus = [gpu for gpu in facts.gpus if selection.device in (None, gpu.index)]
    if not gpus and selection.device_named and (facts.gpus or selection.device):
        raise UsageError(f"there is no GPU {selection.device}: {len(facts.gpus)} are visible")
    return gpus


def _targets(places: tuple[Place, ...], gpus: list[Gpu]) -> Iterator[tuple[Place, Gpu | None]]:
    for place in places:
        yield from ((place, gpu) for gpu in gpus) if place == "gpu" and gpus else [(place, None)]


def _no_gpu(plan: Plan, facts: Facts) -> str:
    if not plan.nvcc:
        return "this is a CPU-only build"
    if facts.driver.state == "absent":
        return "there is no NVIDIA driver"
    hidden = "CUDA_VISIBLE_DEVICES" in facts.environment
    return "CUDA_VISIBLE_DEVICES hides every GPU" if hidden else "the driver offers no usable GPU"


def _gpu_obstacle(case: DeclaredCase, gpu: Gpu | None, plan: Plan, facts: Facts) -> str | None:
    reasons = [] if gpu else [_no_gpu(plan, facts)]
    if case.runtime_kernel and plan.nvcc and facts.nvrtc.state != "ok":
        reasons.append("there is no working NVRTC")
    if gpu and not reasons:
        native = [arch.number for arch in archs_in(plan) if arch.runs_natively_on(gpu.capability)]
        as_ptx = [arch.number for arch in archs_in(plan) if arch.compiles_for(gpu.capability)]
        used = max(native or as_ptx, default=gpu.capability)
        if used < case.min_arch:
            reasons.append(f"it needs sm_{case.min_arch}, and this GPU runs code for sm_{used}")
    return ", and ".join(reasons) or None


def _request(case: DeclaredCase, data: Data, library: Path, gpus: list[Gpu], facts: Facts) -> Request:
    kernel = case.runtime_kernel
    return Request(
        library=str(library),
        kernel=case.operator.kernel,
        buffers=[],
        tensors=data.tensors,
        inputs=len(case.inputs),
        config={key: float(value) for key, value in case.config.items()},
        devices=[gpu.index for gpu in gpus],
        runtime_kernel=(kernel.name, kernel.source, facts.toolkit.root) if kernel else None,
        sanitizer="",
        unset=[at for at, buffer in enumerate(data.buffers) if buffer.expected is not None and not buffer.accumulates],
    )


def _reference_failure(result: CaseResult, error: BaseException) -> CaseResult:
    if isinstance(error, MemoryError):
        return replace(result, detail=f"out of memory on the host, so there is no result: {error}", out_of_memory=True)
    detail = str(error) if isinstance(error, UsageError) else f"the reference, fill or prepare raised {error!r}"
    return replace(result, detail=detail, unfinished=True)


def _is_for_gpu_alone(case: DeclaredCase, *, on_failure: bool = False) -> bool:
    """For a library that has no CPU kernel; or, `on_failure`, for a source that the host compiler cannot build."""
    text = read_if_present(str(case.operator.source))
    sides = set(re.findall(rf"\bGD_(\w*)KERNEL\s*\(\s*{case.operator.kernel}\s*\)", text))
    if "gpu" not in case.places:
        return False
    return sides == {"GPU_"} or (case.runtime_kernel is not None and not on_failure)


def _judged(
    result: CaseResult, case: DeclaredCase, reply: Reply, data: Data, after: list[Array], on_cpu: list[Array] | None
) -> CaseResult:
    status, detail = reply["status"], reply["detail"]
    if status == "no-memory":
        return replace(result, detail=f"out of memory on the GPU, so there is no result: {detail}", out_of_memory=True)
    if status == "absent" and result.place == "cpu" and _is_for_gpu_alone(case):
        return replace(result, status="skipped", detail=_GPU_ALONE)
    if status == "hung":
        return replace(result, status="crashed", detail=detail, unfinished=True)
    if status != "ran":
        return replace(result, status=status if status in ("crashed", "skipped") else "failed", detail=detail)
    if found := problems(case, data.buffers, after, on_cpu) if after else []:
        return replace(result, detail="\n".join(found))
    if reason := why_empty(case, data.buffers):
        return replace(result, status="skipped", detail=reason)
    return replace(result, status="passed", detail=detail)
