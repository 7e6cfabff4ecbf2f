"""Allocating in stream order: what all of our pool-like resources share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from corecuda._errors import CUDAOutOfMemoryError
from corecuda.api.buffer import Buffer
from corecuda.api.lane import Lane
from corecuda.api.memory_resource import MemoryResource
from corecuda.api.runtime import Runtime
from corecuda.api.stream import Stream
from corecuda.api.validation import as_handle, as_integer
from corecuda.api.work import Work

if TYPE_CHECKING:
    from corecuda.api.memory.sources import Source


class StreamOrderedResource(MemoryResource):
    """A subclass calls `_bind`, and may override `_take` and `_give`."""

    def _bind(self, runtime: Runtime, device: int) -> None:
        self._runtime = runtime
        #: -1 for memory that is on no one device.
        self._ordinal = device
        #: Where blocks come from, held by each of their Buffers. None means the core primitives.
        self._source: Source | None = None
        #: The class and text of the error, once this can no longer allocate.
        self._refusal: tuple[type[Exception], str] | None = None
        self._buffer_type: type[Buffer] | None = None
        # A user's subclass that overrides either method must have it called.
        self._allocates = type(self).allocate is StreamOrderedResource.allocate
        self._deallocates = type(self).deallocate is StreamOrderedResource.deallocate

    def _take(self, size: int, lane: Lane) -> int:
        if self._source is None:
            return self._runtime.hot.memory_allocate(size, lane._handle)
        return self._source.take(size, lane)

    def _give(self, pointer: int, size: int, lane: Lane) -> None:
        if self._source is None:
            self._runtime.hot.memory_free(pointer, lane._handle)
        else:
            self._source.give(pointer, lane)

    def allocate(self, size: int, *, stream: Any) -> Buffer:
        """`size` bytes, usable in the order of `stream`."""
        return self._allocate_here(size, stream)

    def deallocate(self, ptr: Any, size: int, *, stream: Any) -> None:
        """Frees a block that no Buffer owns, in the order of `stream`."""
        length = as_integer("size", size)
        pointer = as_handle("ptr", ptr, allow_null=not length)
        self._refuse_if_owned(pointer)
        with Work(stream) as work:
            work.join(self._runtime, "the memory resource")
            work.start_in_context()
            if work.tie is not None:
                raise RuntimeError("deallocate would become part of the capture: call it on another stream")
            if pointer:
                self._runtime.relaxed(self._give, (pointer, length, work.lane))

    def _refuse_if_owned(self, pointer: int) -> None:
        """Raises if `deallocate` can tell that the block is not its caller's to free."""

    def _allocate_for_device(self, size: Any, stream: Any) -> Buffer:
        return self._allocate_here(size, stream) if self._allocates else self.allocate(size, stream=stream)

    def _frees_on_any_lane(self) -> bool:
        return self._deallocates

    def _free_after_lane(self, pointer: int, size: int, lane: Lane) -> None:
        if not self._deallocates:
            MemoryResource._free_after_lane(self, pointer, size, lane)
        elif pointer:
            self._give(pointer, size, lane)

    def _allocate_here(self, size: Any, stream: Any) -> Buffer:
        # Compiled, this is much the cheapest test that lets most sizes through.
        length = size if type(size) is int and not size >> 29 else as_integer("size", size)
        if self._refusal is not None:
            raise self._refusal[0](self._refusal[1])
        if self._buffer_type is None:
            buffer = Buffer.__new__(Buffer)
        else:
            buffer = self._buffer_type.__new__(self._buffer_type)
        buffer._init(None, None, 0, length)  # type: ignore[arg-type]
        given = Stream._accept(stream)
        given._hold()
        try:
            is_foreign = given._runtime is not self._runtime and given._runtime is not None
            if is_foreign or not self._fill_quickly(buffer, given):
                self._fill_slowly(buffer, given)
            elif len(self._runtime.backlog):
                self._runtime.tick()
        except BaseException as error:
            buffer._close_after(error)
            raise
        finally:
            given._unhold()
        return buffer

    def _fill_quickly(self, buffer: Buffer, stream: Stream) -> bool:
        """Allocates with no `Work`, if the held stream is ours, of this device, and not being captured."""
        lane = stream._bound
        if lane is None or not lane.destroys or lane._context.device != self._ordinal:
            return False
        stream._resolve(self._runtime)
        if lane.may_capture and lane.is_capturing():
            return False
        self._fill_on(buffer, lane, False)
        return True

    def _fill_slowly(self, buffer: Buffer, stream: Stream) -> None:
        work = Work.__new__(Work)
        work._open(stream)
        try:
            self._fill_in(buffer, work)
        except BaseException as error:
            work.finish(error)
            raise
        work.finish(None)

    def _fill_in(self, buffer: Buffer, work: Work) -> None:
        runtime = self._runtime
        work.join(runtime, "the memory resource")
        context = work.start()
        lane = work.lane
        # Allocating on the stream itself would put a node in its graph, or the memory on its device.
        aside = work.tie is not None or (context.device != self._ordinal and self._ordinal >= 0)
        if aside:
            if self._ordinal >= 0:
                context = runtime.primary(self._ordinal)
            lane = Lane.private(context, "allocation")
        self._fill_on(buffer, lane, aside)
        if aside:
            work.use(buffer, "the buffer")

    def _fill_on(self, buffer: Buffer, lane: Lane, aside: bool) -> None:
        runtime = self._runtime
        buffer._runtime = runtime
        buffer._context = lane._context
        mode = runtime.relax()
        try:
            self._supply(buffer, lane, aside)
            if aside:
                runtime.hot.stream_sync(lane._handle)
        except BaseException as error:
            runtime.unrelax(mode, error)
            raise
        runtime.unrelax(mode, None)

    def _supply(self, buffer: Buffer, lane: Lane, aside: bool) -> None:
        """Makes an empty Buffer the owner of a new block. `aside` says that `lane` is not the caller's."""
        if self._source is not None:
            buffer._adopt(self._source)
        if buffer._size:
            buffer._handle = self._take_or_retry(buffer._size, lane)
        self._entrust(buffer, lane)

    def _entrust(self, buffer: Buffer, lane: Lane) -> None:
        """Has a Buffer free its block through this resource, after the work on `lane`."""
        if self._source is not None and self._source.waits_for_work:
            buffer._used_on(lane)
        else:
            buffer._home = lane
        buffer._resource = self

    def _take_or_retry(self, size: int, lane: Lane) -> int:
        try:
            return self._take(size, lane)
        except CUDAOutOfMemoryError:
            pass
        from corecuda.api.memory.shortage import retry

        return retry(lane._context, self, size, self._take, (size, lane))

    @property
    def is_device_accessible(self) -> bool:
        return True

    @property
    def is_host_accessible(self) -> bool:
        return False

    @property
    def device_id(self) -> int:
        return self._ordinal

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"this {type(self).__name__} cannot be pickled or copied")
