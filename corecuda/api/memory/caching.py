"""A cache of freed blocks, in front of a device's pool."""

from __future__ import annotations

from typing import Any, Self

from corecuda.api.buffer import Buffer
from corecuda.api.device import Device
from corecuda.api.lane import Lane
from corecuda.api.memory.device_resource import DeviceMemoryResource
from corecuda.api.memory.stock import Block, Stock, class_of, size_of
from corecuda.api.memory.stream_ordered import StreamOrderedResource
from corecuda.api.reporting import close_on_exit
from corecuda.api.resource import Owned
from corecuda.api.stream import Stream
from corecuda.api.validation import as_integer, wrong_type

_MOST_BYTES = 2**60


class CachingMemoryResource(StreamOrderedResource):
    """Device memory that keeps freed blocks for reuse, so that most allocations never reach the driver.

    `upstream` is a DeviceMemoryResource; or a device, by default the current one, for its pool. The cache
    holds at most `max_cached_bytes`, and is flushed when any resource runs out of memory.
    """

    def __init__(
        self, upstream: DeviceMemoryResource | Device | int | None = None, *, max_cached_bytes: int = 1 << 28
    ) -> None:
        bound = as_integer("max_cached_bytes", max_cached_bytes, 0, _MOST_BYTES)
        pool = _as_upstream(upstream)
        self._bind(pool._runtime, pool._ordinal)
        self._stock = Stock(pool, bound)
        self._source = pool._source
        life = Owned(pool._runtime, None, 0, self._stock.close, "CachingMemoryResource")
        self._stock.open()
        if pool._source is not None:
            life._adopt(pool._source)
        self._life = life

    def _fill_quickly(self, buffer: Buffer, stream: Stream) -> bool:
        """Takes a block from the stream's own shelf. No work is queued, so nothing needs a fence."""
        stock, size = self._stock, buffer._size
        if not 0 < size <= stock.bound:
            return False
        lane = stream._resolve(self._runtime)
        shelf = stock.shelf_of(lane)
        if shelf is None or (lane.may_capture and lane.is_capturing()):
            return False
        block = stock.pop(shelf, class_of(size))
        if block is None:
            return False
        buffer._runtime = self._runtime
        buffer._context = lane._context
        buffer._handle = block.pointer
        buffer._home = lane
        buffer._resource = self
        if stock.source is not None and stock.source._pin():
            buffer._parent = stock.source
        return True

    def _supply(self, buffer: Buffer, lane: Lane, aside: bool) -> None:
        stock, size = self._stock, buffer._size
        if stock.source is not None:
            buffer._adopt(stock.source)
        index = class_of(size) if 0 < size <= stock.bound and not aside else -1
        if index >= 0 and size_of(index) <= stock.bound:
            block = stock.find(lane, index)
            if block is None:
                block = Block(self._take_or_retry(size_of(index), lane), index)
                stock.blocks[block.pointer] = block
            buffer._handle = block.pointer
        elif size:
            buffer._handle = self._take_or_retry(size, lane)
        buffer._home, buffer._resource = lane, self

    def _take(self, size: int, lane: Lane) -> int:
        pointer = self._stock.upstream._take(size, lane)
        # After a reset, an address can come back as a block of another size.
        self._stock.forget(pointer)
        return pointer

    def _refuse_if_owned(self, pointer: int) -> None:
        # A subclass's `deallocate` is how its Buffers give their blocks back.
        if pointer and self._deallocates and self._stock.block_at(pointer) is not None:
            raise ValueError(
                f"ptr {pointer:#x} belongs to a Buffer or to the cache: close the Buffer instead"
            )

    def _keep_for_lane(self, pointer: int, size: int, lane: Lane) -> bool:
        if not pointer or not self._deallocates:
            return False
        block = self._stock.block_at(pointer)
        return block is not None and self._stock.push(block, lane)

    def _give(self, pointer: int, size: int, lane: Lane) -> None:
        block = self._stock.block_at(pointer)
        if block is None:
            self._stock.send_back(pointer, size, lane)
        elif not self._stock.push(block, lane):
            self._stock.make_room(block, lane)

    @property
    def upstream(self) -> DeviceMemoryResource:
        """Where new blocks come from."""
        return self._stock.upstream  # type: ignore[return-value]

    @property
    def cached_bytes(self) -> int:
        """The size of the blocks that wait to be reused."""
        return self._stock.held

    @property
    def max_cached_bytes(self) -> int:
        return self._stock.bound

    def trim(self, min_bytes_to_keep: int = 0) -> None:
        """Gives cached blocks back to `upstream`, until no more than so many bytes are left."""
        self._stock.trim(as_integer("min_bytes_to_keep", min_bytes_to_keep))

    def close(self) -> None:
        """Empties the cache for good. Its Buffers stay usable, and `upstream` stays open."""
        self._refusal = (RuntimeError, f"this {type(self).__name__} is closed: make a new one")
        self._stock.bound = 0
        self._life._close()

    @property
    def is_closed(self) -> bool:
        return not self._life._is_open()

    def __enter__(self) -> Self:
        if self._refusal is not None:
            raise self._refusal[0](self._refusal[1])
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        close_on_exit(self.close, error)

    def __repr__(self) -> str:
        try:
            state = "closed" if self.is_closed else f"device={self._ordinal} cached_bytes={self._stock.held}"
        except AttributeError:
            state = "closed"
        return f"<{type(self).__name__} {state}>"


def _as_upstream(given: Any) -> DeviceMemoryResource:
    if given is None or isinstance(given, Device) or hasattr(given, "__index__"):
        return DeviceMemoryResource(Device(given))
    if not isinstance(given, DeviceMemoryResource):
        raise wrong_type("upstream", "a DeviceMemoryResource, a Device or an ordinal", given)
    if not (given._allocates and given._deallocates):
        raise TypeError("upstream overrides allocate or deallocate, and the cache would not call them")
    if given._refusal is not None:
        raise given._refusal[0](given._refusal[1])
    return given
