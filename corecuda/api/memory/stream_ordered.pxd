cimport cython

from corecuda.api.buffer cimport Buffer
from corecuda.api.lane cimport Lane
from corecuda.api.memory_resource cimport MemoryResource
from corecuda.api.runtime cimport ContextState, Runtime
from corecuda.api.stream cimport Stream
from corecuda.api.work cimport Work
from corecuda.backends.hot cimport handle_t


cdef class StreamOrderedResource(MemoryResource):
    cdef public Runtime _runtime
    cdef public int _ordinal
    cdef public bint _allocates, _deallocates
    cdef public object _source, _refusal, _buffer_type

    cpdef handle_t _take(self, handle_t size, Lane lane) except? 0
    cpdef _give(self, handle_t pointer, handle_t size, Lane lane)
    cpdef _allocate_for_device(self, size, stream)
    cpdef bint _frees_on_any_lane(self) except -1
    cpdef _free_after_lane(self, handle_t pointer, handle_t size, Lane lane)
    @cython.locals(buffer=Buffer, given=Stream, is_foreign=bint)
    cdef Buffer _allocate_here(self, size, stream)
    @cython.locals(lane=Lane)
    cdef bint _fill_quickly(self, Buffer buffer, Stream stream) except -1
    @cython.locals(work=Work)
    cdef _fill_slowly(self, Buffer buffer, Stream stream)
    @cython.locals(runtime=Runtime, mode=int)
    cdef _fill_on(self, Buffer buffer, Lane lane, bint aside)
    @cython.locals(lane=Lane, context=ContextState, aside=bint)
    cdef _fill_in(self, Buffer buffer, Work work)
    cdef _supply(self, Buffer buffer, Lane lane, bint aside)
    cdef _entrust(self, Buffer buffer, Lane lane)
    cdef handle_t _take_or_retry(self, handle_t size, Lane lane) except? 0
