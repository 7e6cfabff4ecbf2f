ctypedef unsigned long long handle_t


# CUlaunchConfig.
cdef struct Config:
    unsigned int grid[3]
    unsigned int block[3]
    unsigned int shared_bytes
    handle_t stream
    const char* attributes
    unsigned int attribute_count


cdef struct Launch:
    Config config
    handle_t function
    char* arguments
    Py_ssize_t size
    void** pointers


# Entry points of the CUDA driver, for callers that cannot afford the vtable. Null where there is none.
cdef struct Entries:
    int (*context_current)(void*) noexcept nogil
    int (*context_id)(handle_t, handle_t*) noexcept nogil
    int (*stream_is_capturing)(handle_t, int*) noexcept nogil
    int (*stream_sync)(handle_t) noexcept nogil
    int (*stream_wait)(handle_t, handle_t, unsigned int) noexcept nogil
    int (*event_record)(handle_t, handle_t) noexcept nogil
    int (*graph_launch)(handle_t, handle_t) noexcept nogil
    # Only with `stream_wait` and `event_record`, which may come before and after it.
    int (*launch)(void*, handle_t, void*, void*) noexcept nogil


cdef class HotCalls:
    cdef object driver
    cdef Entries entries

    cdef int fail(self, int status, const char* call) except -1
    cpdef handle_t context_current(self) except? 0xFFFF
    cpdef handle_t context_id(self, handle_t context) except? 0
    cpdef stream_sync(self, handle_t stream)
    cpdef bint stream_query(self, handle_t stream) except -1
    cpdef stream_wait(self, handle_t stream, handle_t event)
    cpdef handle_t stream_id(self, handle_t stream) except? 0
    cpdef bint stream_is_capturing(self, handle_t stream) except -1
    cpdef int capture_mode(self, int mode) except -1
    cpdef handle_t event_create(self, unsigned int flags) except? 0
    cpdef event_destroy(self, handle_t event)
    cpdef event_record(self, handle_t event, handle_t stream)
    cpdef bint event_query(self, handle_t event) except -1
    cpdef event_sync(self, handle_t event)
    cpdef handle_t memory_allocate(self, handle_t size, handle_t stream) except? 0
    cpdef memory_free(self, handle_t pointer, handle_t stream)
    cpdef memory_copy(self, handle_t target, handle_t source, handle_t size, handle_t stream)
    cpdef graph_launch(self, handle_t executable, handle_t stream)
    cdef launch_packed(self, Launch* launch, shape, tuple offsets)
