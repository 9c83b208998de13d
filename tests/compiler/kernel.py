"""Take one function of tensors the way that a step goes: recorded, rewritten, unrolled, run."""

import ctypes

import numpy as np
import torch
from llvmlite import binding, ir

from torchbandit.engine.compiler.graph import step_graph
from torchbandit.engine.compiler.lanes import Lanes, llvm_type
from torchbandit.engine.compiler.recorder import record
from torchbandit.engine.compiler.rewrites import REWRITES
from torchbandit.engine.compiler.tiles.walk import Walk

RUNS = 16
INDEX = ir.IntType(64)


class _Step:
    """As much of a block as it takes to be recorded."""

    step = torch.tensor(0)

    def __init__(self, function, inputs):
        self.function, self.inputs = function, [tensor.clone() for tensor in inputs]
        self.result = function(*self.inputs).clone()

    def __call__(self):
        self.result = self.function(*self.inputs).clone()

    def tensors(self):
        return {str(n): tensor for n, tensor in enumerate(self.inputs)} | {"result": self.result}


class Kernel:
    """`function` as machine code. A first axis of size `RUNS` goes into the lanes of vectors."""

    def __init__(self, function, *examples):
        step = _Step(function, examples)
        program = record(step)
        graph = step_graph(program, REWRITES)
        self.like, self.names = step.result, [spec.name for spec in program.inputs]

        module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [ir.PointerType()] * (len(self.names) + 1))
        entry = ir.Function(module, signature, "kernel")
        build = ir.IRBuilder(entry.append_basic_block())
        lanes = Lanes(build, RUNS)
        walk = Walk(graph, lanes, RUNS)

        def places(start, dtype, shape):
            element = ir.IntType(8) if dtype == torch.bool else llvm_type(dtype)
            kind = ir.VectorType(element, RUNS) if RUNS in shape else element
            count = int(np.prod(walk.unroller.cell_shape(torch.empty(shape))))
            return kind, [build.gep(start, [INDEX(n)], source_etype=kind) for n in range(count)]

        def store(cells, start, dtype, shape):
            kind, addresses = places(start, dtype, shape)
            for cell, address in zip(cells, addresses, strict=True):
                cell = lanes.spread(cell) if RUNS in shape else cell
                build.store(build.zext(cell, kind) if dtype == torch.bool else cell, address, 1)

        given, nodes = {}, graph.graph.find_nodes(op="placeholder")
        for node, spec, start in zip(nodes, program.inputs, entry.args, strict=False):
            kind, addresses = places(start, spec.dtype, spec.shape)
            cells = [build.load(address, typ=kind, align=1) for address in addresses]
            if spec.dtype == torch.bool:
                cells = [build.icmp_signed("!=", cell, kind(None)) for cell in cells]
            given[node] = np.array(cells, object).reshape(
                walk.unroller.cell_shape(node.meta["val"])
            )
        (result,) = graph.graph.output_node().args[0]
        cells = walk(given, [result])[result]
        store(cells.flat, entry.args[0], self.like.dtype, self.like.shape)
        store([lanes.failed], entry.args[-1], torch.bool, (RUNS,))
        build.ret_void()

        self._engine = _engine(module)
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(entry.args))
        self._call = prototype(self._engine.get_function_address("kernel"))

    def __call__(self, *inputs):
        """Return the result, and set `failed`."""
        tensors = {str(n): tensor for n, tensor in enumerate(inputs)} | {"result": self.like}
        buffers = [_runs_last(tensors[name]) for name in self.names]
        self.failed = torch.zeros(RUNS, dtype=torch.bool)
        self._call(*(buffer.data_ptr() for buffer in (*buffers, self.failed)))
        return buffers[0].movedim(-1, 0) if RUNS in self.like.shape else buffers[0]


def _runs_last(tensor):
    moved = tensor.movedim(0, -1) if RUNS in tensor.shape else tensor
    return moved.clone(memory_format=torch.contiguous_format)


def _engine(source):
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten()
    )
    module = binding.parse_assembly(str(source))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # The optimiser is what turns an undefined case into a wrong answer.
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2))
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
