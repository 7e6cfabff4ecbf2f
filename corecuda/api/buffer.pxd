cimport cython

from corecuda.api.lane cimport Lane
from corecuda.api.memory_resource cimport MemoryResource
from corecuda.api.resource cimport Closable, Resource
from corecuda.api.runtime cimport ContextState, Runtime
from corecuda.backends.hot cimport handle_t


cdef class Buffer(Closable):
    cdef public handle_t _size
    cdef public MemoryResource _resource
    cdef public Lane _home
    cdef public object _extra
    cdef public bint _is_host_only

    cpdef _init(self, Runtime runtime, ContextState context, handle_t pointer, handle_t size)
    @cython.locals(stayed_home=bint)
    cpdef _release(self)
    cpdef _release_borrowed(self)
    cpdef _used_on(self, lane)
    cpdef _destroy(self)
    @cython.locals(lane=Lane, home=Lane, resource=MemoryResource, direct=bint, is_plain=bint)
    cdef _free_in_order(self, bint stayed_home)
    cpdef _free_on(self, Lane lane)
    @cython.locals(lane=Lane, ready=bint)
    cpdef Lane _exit_lane(self, Lane home, bint direct)
    cpdef bint _shares_life(self, Lane lane) except -1
