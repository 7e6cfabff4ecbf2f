cimport cython

from corecuda.api.event cimport Event
from corecuda.api.lane cimport Lane
from corecuda.api.resource cimport Closable
from corecuda.api.runtime cimport ContextState, Runtime
from corecuda.api.selection cimport Selection
from corecuda.backends.hot cimport handle_t

cdef Selection _selection
cdef handle_t _LAST_DEFAULT


cdef class Stream(Closable):
    cdef public Lane _bound

    @staticmethod
    @cython.locals(stream=Stream)
    cdef Stream _borrow(Runtime runtime, handle_t handle, owner)
    @staticmethod
    cdef Stream _accept(stream)
    cpdef _release(self)
    @cython.locals(lane=Lane)
    cpdef Lane _resolve(self, Runtime runtime)
    @cython.final
    @cython.locals(lane=Lane)
    cdef inline Lane _find_lane(self, Runtime runtime)
    cpdef Event _record_new(self, unsigned int flags, Runtime runtime)
    @cython.final
    cdef inline _with_event(self, Event event, bint records)
