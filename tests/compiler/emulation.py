"""Stand in for the CUDA driver, so that the code for GPUs runs on the CPU. A thread is a thread."""

import contextlib
import ctypes
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import torch
from llvmlite import binding

from torchbandit.engine.compiler import backends, machine
from torchbandit.engine.compiler.cuda import driver, graphs

WORD, WARP = ctypes.c_int32, driver.WARP


class Driver:
    def __init__(self):
        self.own, self.launches = threading.local(), 0
        self.intrinsics = {
            f"read.ptx.sreg.{name}.x": ctypes.CFUNCTYPE(WORD)(lambda n=name: getattr(self.own, n))
            for name in ("ctaid", "ntid", "tid")
        }
        shuffle = ctypes.CFUNCTYPE(WORD, WORD, WORD, WORD, WORD)
        self.intrinsics["shfl.sync.idx.i32"] = shuffle(lambda _, x, lane, __: self.swap(x, lane))
        self.intrinsics["shfl.sync.bfly.i32"] = shuffle(
            lambda _, x, bits, __: self.swap(x, self.own.tid % WARP ^ bits)
        )

    def swap(self, value, lane):
        own = self.own
        own.turn = 1 - own.turn
        own.board[own.turn, own.tid % WARP] = value
        own.barrier.wait(60)
        return own.board[own.turn, lane]

    def cuModuleLoadData(self, module, code):
        library = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, function in self.intrinsics.items():
            library.import_symbol(f"emulated.{name}", ctypes.cast(function, ctypes.c_void_p).value)
        self.linker = binding.create_lljit_compiler(use_jit_link=True)
        self.linked = library.export_symbol("advance").link(self.linker, "kernel")

    def cuModuleGetFunction(self, *_):
        self.kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(self.linked["advance"])

    def cuModuleUnload(self, module):
        pass

    def cuLaunchKernel(self, kernel, blocks, _y, _z, size, _ty, _tz, shared, stream, places, extra):
        pointers = ctypes.cast(places, ctypes.POINTER(ctypes.POINTER(ctypes.c_int64)))
        arguments = [pointers[n][0] for n in range(6)]

        def thread(number, board, barrier):
            ctaid, tid = divmod(number, size)
            vars(self.own).update(ctaid=ctaid, ntid=size, tid=tid, turn=0)
            self.own.board, self.own.barrier = board, barrier
            self.kernel(*arguments)

        self.launches += 1
        with ThreadPoolExecutor(WARP) as pool:
            for first in range(0, blocks * size, WARP):  # One warp ends before the next begins.
                together = {}, threading.Barrier(WARP)
                for done in [pool.submit(thread, first + n, *together) for n in range(WARP)]:
                    done.result()


def threads(monkeypatch):
    """Make jobs on the CPU use the kernel of a GPU, and return the stand-in for its driver."""

    def for_the_cpu(module):
        source = str(module).replace("llvm.nvvm.", "emulated.").replace("ptx_kernel", "")
        return machine.for_this_processor(source)

    stand_in = Driver()
    monkeypatch.setattr(machine, "for_cuda", for_the_cpu)
    monkeypatch.setattr(driver, "_driver", lambda: stand_in)
    _use(backends.Threads, monkeypatch)
    return stand_in


def graph(monkeypatch):
    """Make them use graphs, in which steps are put off until they are replayed."""
    step, capturing = graphs.GraphLibrary._step, []

    class Graph(list):
        def replay(self):
            for library in self:
                step(library)

    @contextlib.contextmanager
    def capture(graph, pool):
        capturing.append(graph)
        yield
        capturing.pop()

    def put_off(library):
        capturing[0].append(library) if capturing else step(library)

    monkeypatch.setattr(graphs.GraphLibrary, "_step", put_off)
    for name, value in {"CUDAGraph": Graph, "graph": capture, "graph_pool_handle": list}.items():
        monkeypatch.setattr(torch.cuda, name, value)
    _use(backends.Graphs, monkeypatch)


def _use(backend, monkeypatch):
    monkeypatch.setattr(backends, "suited", lambda *arguments: [backend(*arguments)])
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: types.SimpleNamespace(cuda_stream=0))
