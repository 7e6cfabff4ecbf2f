# cython: nonecheck=False
"""Launching a kernel: the compiled form of `launcher.py`, which packs arguments on the C stack."""

from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport Py_TYPE, PyObject
from libc.stdint cimport INT32_MAX
from libc.string cimport memset

from corecuda.api.buffer cimport Buffer
from corecuda.api.fast_call cimport (
    METH_FASTCALL, METH_KEYWORDS, PyCFunction, PyMethodDef, PyVectorcall_NARGS, call_slowly, set_vectorcall,
)
from corecuda.api.fence cimport Fence
from corecuda.api.inline_calls cimport HOLD, OPEN, current_context, is_capturing, starts_work, tick, unhold
from corecuda.api.interop.ordering cimport lane_of, order_streams
from corecuda.api.interop.tensors cimport Pointers
from corecuda.api.kernel cimport Kernel
from corecuda.api.lane cimport Lane
from corecuda.api.launch_config cimport LaunchConfig
from corecuda.api.launch_limits cimport LoadedKernel
from corecuda.api.packer cimport Packer, Slot, pack_number, store
from corecuda.api.resource cimport Resource
from corecuda.api.runtime cimport ContextState
from corecuda.api.stream cimport Stream
from corecuda.api.work cimport Work
from corecuda.backends.hot cimport Config, Entries, Launch, handle_t

from corecuda.api.runtime import DEFERRED
from corecuda.api.validation import wrong_type

cdef extern from "Python.h":
    object PyCFunction_NewEx(PyMethodDef* definition, PyObject* receiver, object module)

cdef enum:
    STACK_WORDS = 64
    STACK_POINTERS = 64
    LEGACY = 1
    PER_THREAD = 2
    # The most arrays in a lane's `recent`.
    RECENT = 8
    # As in lane.py.
    FULL = 64

cdef list deferred = DEFERRED


cdef struct Held:
    # The places of the arguments that are Buffers, and of those that are arrays, with each array's bytes.
    int buffer_count, array_count
    unsigned char buffers[STACK_POINTERS]
    unsigned char arrays[STACK_POINTERS]
    long long sizes[STACK_POINTERS]


cdef inline object describe(Launch* call, LaunchConfig config, LoadedKernel loaded, handle_t stream):
    """Checks the limits and fills in `call`. Returns the full shape if there is more to say, else None."""
    if config._passed is not loaded:
        loaded.admit(config)
    cdef Config* sizes = &call.config
    sizes.grid[0], sizes.grid[1], sizes.grid[2] = config._grid_x, config._grid_y, config._grid_z
    sizes.block[0], sizes.block[1], sizes.block[2] = config._block_x, config._block_y, config._block_z
    sizes.shared_bytes, sizes.stream = config._shared, stream
    sizes.attributes, sizes.attribute_count = NULL, 0
    call.function = loaded.function
    # `LaunchConfig._is_plain`.
    if config._cluster is None and config._policy is None:
        if not (config._cooperative or config._programmatic or config._priority):
            return None
    shape = config._launch_shape()
    call.config.grid = shape.grid
    return shape


cdef inline void add_to_count(PyObject* resource, long change) noexcept:
    # `+=` would take a reference.
    (<Resource>resource)._count = (<Resource>resource)._count + change


cdef inline bint pack_plainly(Packer packer, Lane lane, PyObject** arguments, Launch* call, Held* held) except -1:
    """Packs Buffers and plain numbers, and notes arrays of a learned type. No Python code runs."""
    cdef Py_ssize_t index
    cdef Slot* slot
    cdef char* target
    held.buffer_count = held.array_count = 0
    for index in range(packer.count):
        slot = &packer.slots[index]
        target = call.arguments + slot.offset
        call.pointers[index] = target
        if type(<object>arguments[index]) is Buffer:
            if not (slot.takes_pointer and is_plain(arguments[index], lane)):
                return False
            store(target, &(<Buffer>arguments[index])._handle, 8)
            held.buffers[held.buffer_count] = index
            held.buffer_count += 1
        elif <void*>arguments[index].ob_type == slot.array_type:
            held.arrays[held.array_count] = index
            held.array_count += 1
        elif not pack_number(slot, <object>arguments[index], target):
            return False
    return True


cdef inline bint launch_quickly(
    Stream stream, LaunchConfig config, Kernel kernel, PyObject** arguments, Py_ssize_t count
) except -1:
    """What `Work` does for Buffers, plain numbers and arrays with `Pointers`. False if nothing was done."""
    cdef handle_t words[STACK_WORDS]
    cdef void* pointers[STACK_POINTERS]
    cdef Held held
    cdef Launch call
    cdef Py_ssize_t index
    cdef handle_t producer = 0
    cdef Lane lane = stream._bound
    cdef LoadedKernel loaded = kernel._last
    if lane is None and loaded is not None and foresees(kernel, arguments, count):
        lane = find_lane(stream, loaded.context)
    if lane is None or loaded is None or loaded.context is not lane._context or not stream._count & OPEN:
        return False
    if kernel._packer is None or kernel._expand is not None or kernel._owner is not None:
        return False
    cdef Packer packer = <Packer>kernel._packer
    if count != packer.count or count > STACK_POINTERS or packer.size > <Py_ssize_t>sizeof(words):
        return False
    cdef Fence fence = None if lane.is_ours else lane.fence
    if not lane.is_ours and (fence is None or not fence._count & OPEN):
        return False
    call.arguments, call.size, call.pointers = <char*>words, packer.size, pointers
    # The driver reads through the pointers. Any other backend is given the padding too.
    if not loaded.context.hot.entries.launch:
        memset(words, 0, packer.size)
    if not pack_plainly(packer, lane, arguments, &call, &held):
        return False
    # No Python code has run since the checks, so all of these are still open.
    stream._count += HOLD
    if fence is not None:
        fence._count += HOLD
    for index in range(held.buffer_count):
        add_to_count(arguments[held.buffers[index]], HOLD)
    try:
        shape = describe(&call, config, loaded, lane._handle)
        if not starts_work(lane, deferred):
            return False
        if held.array_count and not pack_arrays(packer, lane, arguments, pointers, &held, &producer):
            return False
        try:
            if producer:
                queue_after(producer, lane, &call, shape, packer, fence)
            else:
                queue(lane, &call, shape, packer, fence, 0, 0)
        finally:
            note_uses(lane, kernel, arguments, &held)
        if lane.load >= FULL:
            lane.lighten()
    finally:
        for index in range(held.buffer_count):
            if (<Resource>arguments[held.buffers[index]])._count > HOLD:
                add_to_count(arguments[held.buffers[index]], -HOLD)
            else:
                unhold(<Resource>arguments[held.buffers[index]])
        if fence is not None:
            unhold(fence)
        unhold(stream)
    tick(lane._runtime)
    return True


cdef inline int queue(
    Lane lane, Launch* call, shape, Packer packer, Fence fence, handle_t producer, handle_t event
) except -1:
    """Waits through `event` for any `producer`, launches, and records any `fence`. The GIL is let go once."""
    cdef Entries* entries = &lane._context.hot.entries
    cdef handle_t after = 0 if fence is None else fence._handle
    cdef const char* failed = "cuLaunchKernelEx"
    cdef int status = 0, fenced = 0
    if shape is not None or not entries.launch:
        return queue_in_steps(lane, call, shape, packer, fence, producer, event)
    with nogil:
        if producer:
            status = entries.event_record(event, producer)
            if status:
                failed = "cuEventRecord"
            else:
                status = entries.stream_wait(call.config.stream, event, 0)
                if status:
                    failed = "cuStreamWaitEvent"
        if not status:
            status = entries.launch(&call.config, call.function, call.pointers, NULL)
        if after and not status:
            fenced = entries.event_record(after, call.config.stream)
    if status:
        lane._context.hot.fail(status, failed)
    if fenced:
        go_without_fence(lane, fenced)
    if after:
        lane.is_lost = False
    return 0


cdef int queue_in_steps(
    Lane lane, Launch* call, shape, Packer packer, Fence fence, handle_t producer, handle_t event
) except -1:
    if producer:
        lane._context.hot.event_record(event, producer)
        lane._context.hot.stream_wait(call.config.stream, event)
    lane._context.hot.launch_packed(call, shape, packer.offsets)
    if fence is not None:
        lane.record(fence)
    return 0


cdef int go_without_fence(Lane lane, int status) except -1:
    try:
        lane._context.hot.fail(status, "cuEventRecord")
    except BaseException as error:
        lane._wait_instead(error)
        raise


cdef inline Fence ordering_fence(ContextState context, handle_t producer):
    """A held fence to record on `producer`. None leaves the ordering to `order_streams`."""
    if current_context(context.hot) != context.handle or is_capturing(context.hot, producer):
        return None
    cdef Lane lane = <Lane>context.producer_lane
    if producer != LEGACY or lane is None:
        lane = lane_of(context, producer)
    if lane.fence is None or not lane.fence._count & OPEN:
        return lane.ready_fence()
    lane.fence._count += HOLD
    return lane.fence


cdef int queue_after(handle_t producer, Lane lane, Launch* call, shape, Packer packer, Fence fence) except -1:
    cdef Fence ordering = ordering_fence(lane._context, producer)
    if ordering is None:
        order_streams(lane._context, producer, call.config.stream)
        return queue(lane, call, shape, packer, fence, 0, 0)
    try:
        return queue(lane, call, shape, packer, fence, producer, ordering._handle)
    finally:
        unhold(ordering)


cdef inline int note_uses(Lane lane, Kernel kernel, PyObject** arguments, Held* held) except -1:
    cdef Py_ssize_t index
    cdef PyObject* buffer
    for index in range(held.array_count):
        keep_once(lane, arguments[held.arrays[index]], held.sizes[index])
    if kernel._lane is not lane:
        kernel._used_on(lane)
    for index in range(held.buffer_count):
        buffer = arguments[held.buffers[index]]
        if (<Resource>buffer)._lane is not lane or (<Resource>buffer)._parent is not None:
            (<Resource>buffer)._used_on(lane)
    return 0


cdef bint foresees(Kernel kernel, PyObject** arguments, Py_ssize_t count) except -1:
    """Whether the quick path should take these arguments. Misuse is refused before any driver call."""
    cdef Packer packer = <Packer>kernel._packer
    cdef Py_ssize_t index
    cdef handle_t scratch[2]
    if packer is None or count != packer.count or kernel._expand is not None:
        return False
    for index in range(count):
        value = <object>arguments[index]
        if type(value) is Buffer:
            if not (packer.slots[index].takes_pointer and (<Buffer>value)._count & OPEN):
                return False
        elif <void*>Py_TYPE(value) != packer.slots[index].array_type:
            if packer.slots[index].size > 16 or not pack_number(&packer.slots[index], value, <char*>scratch):
                return False
    return True


cdef Lane find_lane(Stream stream, ContextState context):
    """The lane of a borrowed stream, or of the legacy one if `context` is current. None if in doubt."""
    if stream._handle <= LEGACY:
        if context.legacy_lane is None or context.hot.context_current() != context.handle:
            return None
        return context.legacy_lane if context.is_alive() and (<Lane>context.legacy_lane)._count & OPEN else None
    if stream._handle == PER_THREAD or (stream._runtime is not None and stream._runtime is not context.runtime):
        return None
    if not context.is_alive() or not stream._try_hold():
        return None
    try:
        return stream._resolve(context.runtime)
    finally:
        unhold(stream)


cdef bint pack_arrays(
    Packer packer, Lane lane, PyObject** arguments, void** targets, Held* held, handle_t* producer
) except -1:
    """Packs the arrays. False if one is out of the ordinary.

    The caller is left to wait for the first library's stream, as `producer`. Any other is waited for here.
    """
    cdef Pointers pointers, followed = None
    cdef handle_t address, stream
    cdef Py_ssize_t index, place
    for index in range(held.array_count):
        place = held.arrays[index]
        pointers = packer.pointers_for(place, <object>arguments[place])
        if pointers is None:
            return False
        address = pointers.plain_address(<object>arguments[place], lane._context.device, &held.sizes[index])
        if not address:
            return False
        store(<char*>targets[place], &address, 8)
        if pointers is not followed:
            followed = pointers
            stream = pointers.stream(lane._context.device)
            if stream != lane._handle and stream != producer[0]:
                if producer[0]:
                    order_streams(lane._context, stream, lane._handle)
                else:
                    producer[0] = stream
    return True


cdef inline int keep_once(Lane lane, PyObject* array, long long size) except -1:
    """What a lane holds and has not yet fenced is kept for the work just queued too."""
    cdef Py_ssize_t index, count = len(lane.recent)
    for index in range(count):
        if PyList_GET_ITEM(lane.recent, index) == array:
            return 0
    if count >= RECENT:
        del lane.recent[0]
    lane.recent.append(<object>array)
    lane.keep(<object>array, size)
    return 0


cdef inline bint is_plain(PyObject* buffer, Lane lane) noexcept:
    if not (<Buffer>buffer)._count & OPEN or (<Buffer>buffer)._owner is not None:
        return False
    if (<Buffer>buffer)._context is None:
        return (<Buffer>buffer)._runtime is lane._runtime and not (<Buffer>buffer)._is_host_only
    return (<Buffer>buffer)._context is lane._context


cdef int submit(
    Work work, LaunchConfig config, Kernel kernel, PyObject** arguments, Py_ssize_t count, Launch* call
) except -1:
    cdef Py_ssize_t index
    cdef handle_t ordered = 0
    cdef Packer packer = <Packer>kernel._packer
    cdef tuple expanded = None
    work.use(kernel, "the kernel")
    if kernel._expand is not None:
        expanded = tuple(kernel._expand(work, tuple([<object>arguments[index] for index in range(count)])))
        count = len(expanded)
    if count != packer.count:
        packer.signature.refuse_count(count)
    for index in range(count):
        value = <object>arguments[index] if expanded is None else expanded[index]
        call.pointers[index] = call.arguments + packer.slots[index].offset
        packer.pack(index, value, work, <char*>call.pointers[index], &ordered)
    cdef LoadedKernel loaded = kernel._in(work.start())
    shape = describe(call, config, loaded, work.handle)
    work.runtime.hot.launch_packed(call, shape, packer.offsets)
    return 0


cdef launch_the_long_way(stream, config, kernel, PyObject** arguments, Py_ssize_t count):
    cdef handle_t words[STACK_WORDS]
    cdef void* pointers[STACK_POINTERS]
    cdef Launch call
    cdef bytearray large
    if not isinstance(config, LaunchConfig):
        raise wrong_type("config", "a LaunchConfig", config)
    if not isinstance(kernel, Kernel):
        raise wrong_type("kernel", "a Kernel", kernel)
    if (<Kernel>kernel)._packer is None:
        (<Kernel>kernel)._packer = Packer((<Kernel>kernel)._signature)
    cdef Packer packer = <Packer>(<Kernel>kernel)._packer
    call.size = packer.size
    if packer.size <= <Py_ssize_t>sizeof(words) and packer.count <= STACK_POINTERS:
        call.pointers, call.arguments = pointers, <char*>words
        memset(words, 0, packer.size)
    else:
        large = bytearray(packer.count * sizeof(void*) + packer.size)
        call.pointers = <void**><char*>large
        call.arguments = <char*>large + packer.count * sizeof(void*)
    cdef Work work = Work.__new__(Work)
    work._open(stream)
    try:
        submit(work, <LaunchConfig>config, <Kernel>kernel, arguments, count, &call)
    except BaseException as error:
        work.finish(error)
        raise
    work.finish(None)


def launch(stream, config, kernel):
    """For a call with keywords, which can have no kernel arguments. It has this name for its errors."""
    launch_the_long_way(stream, config, kernel, NULL, 0)


_by_keyword = launch


cdef object launch_entry(PyObject* receiver, PyObject** given, Py_ssize_t count, PyObject* keywords):
    """`launch` as a bare C function: a `def` would build two tuples for `*kernel_args`."""
    if keywords != NULL or count < 3:
        return call_slowly(_by_keyword, (), given, count, keywords)
    stream = <object>given[0]
    if type(<object>given[1]) is LaunchConfig and type(<object>given[2]) is Kernel:
        if type(stream) is not Stream:
            stream = Stream._accept(stream)
        if launch_quickly(<Stream>stream, <LaunchConfig>given[1], <Kernel>given[2], given + 3, count - 3):
            return None
    return launch_the_long_way(stream, <object>given[1], <object>given[2], given + 3, count - 3)


cdef PyMethodDef launch_definition
launch_definition.ml_name = "launch"
launch_definition.ml_meth = <PyCFunction>launch_entry
launch_definition.ml_flags = METH_FASTCALL | METH_KEYWORDS
launch_definition.ml_doc = (
    "launch(stream, config, kernel, *kernel_args)\n--\n\n"
    "Queues `kernel` on `stream`. Each argument is checked against its parameter, and converted to it."
)
launch = PyCFunction_NewEx(&launch_definition, NULL, __name__)


cdef inline long long plain_size(size) noexcept:
    """0 unless it is an int that `LaunchConfig` takes."""
    cdef int overflow = 0
    cdef long long number = PyLong_AsLongLongAndOverflow(size, &overflow) if type(size) is int else 0
    return number if 0 < number <= INT32_MAX else 0


cdef object construct_config(object kind, PyObject** given, size_t flagged_count, PyObject* keywords):
    """`LaunchConfig(grid=..., block=...)`, with no dict made for the keywords."""
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    cdef LaunchConfig config = LaunchConfig.__new__(LaunchConfig)
    cdef tuple names = <tuple>keywords if keywords != NULL and count == 0 else ()
    if 2 <= len(names) <= 3 and names[0] == "grid" and names[1] == "block":
        if len(names) == 2 or names[2] == "shmem_size":
            # Every other field starts as 0 or None, which is its default.
            config._grid_x, config._block_x = plain_size(<object>given[0]), plain_size(<object>given[1])
            config._grid_y = config._grid_z = config._block_y = config._block_z = 1
            if not config._grid_x:
                config._set_grid(<object>given[0])
            if not config._block_x:
                config._set_block(<object>given[1])
            if len(names) == 3:
                config._set_shared(<object>given[2])
            return config
    call_slowly(LaunchConfig.__init__, (config,), given, count, keywords)
    return config


set_vectorcall(LaunchConfig, <void*>construct_config)
