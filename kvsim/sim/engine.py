"""A serving engine after vLLM's scheduler: continuous batching, chunked prefill, preemption.

Between two events the batch does not change and each step is longer than the last by a constant,
so a whole stretch of decode steps costs one simpy event.
"""

from collections import deque
from collections.abc import Sequence
from functools import partial
from math import inf, sqrt

from simpy import Environment

from kvsim.manager.manager import Manager
from kvsim.sim.alarm import ARRIVALS, WORKERS, Alarm, priority
from kvsim.sim.decoding import Decoders
from kvsim.sim.job import Job, Running
from kvsim.sim.keeper import Keeper
from kvsim.sim.setup import Setup
from kvsim.sim.worker import OnFinish, Worker


class Engine(Worker):
    def __init__(
        self,
        manager: Manager,
        keepers: Sequence[Keeper],
        on_finish: OnFinish,
        env: Environment,
        number: int,
        setup: Setup,
    ) -> None:
        super().__init__(manager, keepers, on_finish)
        assert setup.step_time
        self._env = env
        self._book = setup.book
        self._step_time = setup.step_time
        self._max_batch_tokens = setup.max_batch_tokens
        self._max_sequences = min(setup.max_sequences, setup.max_batch_tokens)
        self._loads_if_sooner = setup.loads_if_sooner
        self._overlaps_loads = setup.overlaps_loads
        self._vram = manager.cache.vram
        self._alarm = Alarm(env, priority(WORKERS, number), self._boundary)
        self._waiting: deque[Job] = deque()
        self._running: dict[Running, None] = {}  # in order of admission
        self._prefilling: deque[Running] = deque()
        self._ending_prefill: list[Running] = []  # their last chunks are in the current step
        self._decoders = Decoders(setup.page_tokens)
        # The current stretch. The cache has seen the pages of its first `_settled` steps.
        self._start_s = self._first_step_s = self._slope_s = 0.0
        self._steps = self._settled = 0
        self._unsettled_s = inf  # when the first step that is not settled ends

    def submit(self, job: Job, now_s: float) -> None:
        self.load_tokens += job.request.prompt_tokens
        if self._book[job.request.model].parameters.visibility == "arrival":
            job.visible_tokens = self.would_read(job.request, now_s)
        self._waiting.append(job)
        if len(self._waiting) == 1:
            self._interrupt(now_s)

    def catch_up(self) -> None:
        if self._unsettled_s != inf and (now_s := self._env.now) >= self._unsettled_s:
            self._settle(self._steps_ended(now_s))

    def prefill_s(self, cached_tokens: int, tokens: int) -> float:
        return self._step_time.prefill_s(cached_tokens, tokens, self._max_batch_tokens)

    # The stretch

    def _end_s(self, steps: int) -> float:
        return self._start_s + steps * (self._first_step_s + self._slope_s * (steps - 1) / 2)

    def _steps_ended(self, now_s: float) -> int:
        """Solve `_end_s(steps) = now_s`, then put right what rounding got wrong."""
        elapsed_s, linear_s = now_s - self._start_s, self._first_step_s - self._slope_s / 2
        root = sqrt(linear_s * linear_s + 2 * self._slope_s * elapsed_s)
        steps = min(int(2 * elapsed_s / (linear_s + root) + 1e-3), self._steps)
        return steps if self._end_s(steps) <= now_s else steps - 1

    def _settle(self, steps: int) -> None:
        """Take the pages that decoding needed up to the end of the stretch's first `steps`."""
        if pages := self._decoders.advance(steps - self._settled):
            self._vram.reserved_pages += pages
            self._vram.trim()
        self._settled = steps
        self._unsettled_s = self._end_s(steps + 1) if steps < self._steps else inf

    def _interrupt(self, now_s: float) -> None:
        """End the stretch at the next step boundary, because there is new work."""
        if not self._steps:
            if self._alarm.time_s == inf:
                self._alarm.set(now_s)
        elif self._steps > 1:
            steps = self._steps_ended(now_s)
            if not steps or self._end_s(steps) < now_s:
                steps += 1
            if steps < self._steps:
                self._steps = steps
                self._alarm.set(self._end_s(steps))

    # A step boundary

    def _boundary(self, now_s: float) -> None:
        decoders, vram = self._decoders, self._vram
        self._unsettled_s = inf
        if decoders.count:
            self._settle(self._steps)
            while finished := decoders.pop_finished():
                self._finish(*finished, now_s)
        while self._ending_prefill:
            self._end_prefill(self._ending_prefill.pop(0), now_s)
        while (free := vram.free_pages()) < decoders.count and free < decoders.growth_pages(1):
            self._preempt(now_s)
        self._start_stretch(now_s)
        if vram.ages:
            self._tend(now_s)

    def _start_stretch(self, now_s: float) -> None:
        """Fill a step: decodes first, then prefills under way, then the queue, in order."""
        decoders, prefilling, waiting = self._decoders, self._prefilling, self._waiting
        tokens = sequences = decoders.count
        pairs = 0.0
        while tokens < self._max_batch_tokens and (prefilling or (waiting and self._admit(now_s))):
            running = prefilling[0]
            past = running.computed_tokens
            chunk = running.prefill_tokens - past
            if tokens + chunk > self._max_batch_tokens:
                chunk = self._max_batch_tokens - tokens
            running.computed_tokens += chunk
            tokens += chunk
            sequences += 1
            pairs += chunk * (past + chunk / 2)
            if running.job.prefill_start_s is None:
                running.job.prefill_start_s = now_s
            if running.computed_tokens == running.prefill_tokens:
                self._ending_prefill.append(prefilling.popleft())
                if running.lease.rules.parameters.visibility == "scheduled":
                    self.manager.publish(running.lease)
        self._settled = 0
        if not sequences:
            self._steps = 0
            return
        mixed = sequences > decoders.count
        self._steps = 1 if mixed else decoders.steady_steps(self._vram.free_pages())
        self._start_s = now_s
        step_time = self._step_time
        self._first_step_s = step_time.step_s(tokens, sequences, decoders.context_tokens, pairs)
        self._slope_s = step_time.context_token_s * decoders.count
        self._unsettled_s = now_s + self._first_step_s
        self._alarm.set(self._end_s(self._steps))

    # A request's life

    def _admit(self, now_s: float) -> bool:
        """Admit from the queue until a request is ready for prefill, and say whether one is."""
        waiting, manager, vram = self._waiting, self.manager, self._vram
        while waiting and len(self._running) < self._max_sequences:
            job = waiting[0]
            tokens = job.request.prompt_tokens + job.generated_tokens
            free_pages = vram.free_pages()
            # No decode grows by more than a page, which spares most requests the exact count.
            if vram.pages(tokens) > free_pages - self._decoders.count:
                free_pages -= self._decoders.growth_pages(1)
                if not manager.fits(job.request, tokens, free_pages):
                    break
            waiting.popleft()
            visible, cause = None if job.usage else job.visible_tokens, "in_flight"
            if self._loads_if_sooner and (held := self._sooner_computed(job, visible, now_s)) >= 0:
                visible, cause = held, "recomputed"
            lease = manager.admit(job.request, tokens, now_s, visible, bool(job.usage), cause)
            job.usage = job.usage or lease
            cached = lease.read_tokens
            if job.parked:
                cached = max(cached, vram.depth(job.parked))
            vram.trim()
            # Even a full hit computes one token, to sample from.
            running = Running(job, lease, tokens, cached - 1 if 0 < cached == tokens else cached)
            self._running[running] = None
            if lease.read_tokens <= lease.pinned_tokens:
                self._prefilling.append(running)
                return True
            running.loading = True
            rank = priority(ARRIVALS, lease.stamp[0])
            ready_s = self._load(lease, now_s)
            if self._overlaps_loads:
                # Layers arrive as they are needed, so the prefill may end when the load does.
                ready_s = max(now_s, ready_s - self.prefill_s(cached, tokens))
            Alarm(self._env, rank, partial(self._loaded, running)).set(ready_s)
        return False

    def _sooner_computed(self, job: Job, visible: int | None, now_s: float) -> int:
        """What VRAM has of a hit, if computing the rest would beat loading it; or else -1."""
        path, read = job.request.path, self.manager.would_read(job.request, now_s)
        read, held = min(read, read if visible is None else visible), self._vram.depth(path)
        if read <= held:
            return -1
        moves, tokens = self.cache.read(path, read)[0], job.request.prompt_tokens
        load_s = max(self._keepers[m.level].would_load_s(m, now_s) for m in moves if m.level)
        rest_s = self.prefill_s(read, tokens)
        loaded_s = max(load_s, rest_s) if self._overlaps_loads else load_s + rest_s
        return held if self.prefill_s(held, tokens) < loaded_s else -1

    def _loaded(self, running: Running, now_s: float) -> None:
        self.catch_up()
        self.manager.loaded(running.lease)
        running.loading = False
        self._prefilling.append(running)
        self._interrupt(now_s)
        self._tend(now_s)

    def _end_prefill(self, running: Running, now_s: float) -> None:
        job = running.job
        if not running.lease.published:
            self.manager.publish(running.lease)
        if not job.generated_tokens:
            job.first_token_s = now_s
        job.generated_tokens += 1
        steps = job.request.output_tokens - job.generated_tokens
        if steps > 0:
            self._decoders.add(running, running.prefill_tokens, steps)
        else:
            self._finish(running, running.prefill_tokens, now_s)

    def _finish(self, running: Running, context_tokens: int, now_s: float) -> None:
        del self._running[running]
        self.manager.finish(running.lease, context_tokens)
        self.load_tokens -= running.job.request.prompt_tokens
        self._on_finish(running.job, now_s)

    def _preempt(self, now_s: float) -> None:
        """Send the latest admission back to the head of the queue, to be recomputed."""
        running = next(running for running in reversed(self._running) if not running.loading)
        del self._running[running]
        job, tokens, computed = running.job, running.prefill_tokens, running.computed_tokens
        if running.context_offset is None:
            self._prefilling.remove(running)
        else:
            tokens = computed = self._decoders.remove(running)
            job.generated_tokens += tokens - running.prefill_tokens
        job.parked = self.manager.preempt(running.lease, tokens, computed, now_s)
        job.preemptions += 1
        self._waiting.appendleft(job)
