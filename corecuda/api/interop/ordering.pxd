cimport cython

from corecuda.api.fence cimport Fence
from corecuda.api.lane cimport Lane
from corecuda.api.runtime cimport ContextState
from corecuda.backends.hot cimport handle_t

cdef handle_t _LAST_DEFAULT

@cython.locals(previous=handle_t)
cpdef order_streams(ContextState context, handle_t producer, handle_t consumer)
@cython.locals(lane=Lane)
cdef Lane lane_of(ContextState context, handle_t stream)
@cython.locals(fence=Fence)
cdef _record_and_wait(ContextState context, handle_t producer, handle_t consumer)
