"""From LLVM instructions to code for a processor."""

from llvmlite import binding, ir


def for_this_processor(module: ir.Module) -> bytes:
    """Return the object code of `module`."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=binding.get_host_cpu_features().flatten(),
        opt=3,
        reloc="pic",
        codemodel="small",
    )
    return bytes(machine.emit_object(_optimised(module, machine)))


def for_cuda(module: ir.Module) -> bytes:
    """Return the PTX of `module`, which the driver translates for any card since Turing."""
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(
        cpu="sm_75", features="+ptx70", opt=3
    )
    return str(machine.emit_assembly(_optimised(module, machine))).encode()


def _optimised(source: ir.Module, machine: binding.TargetMachine) -> binding.ModuleRef:
    module = binding.parse_assembly(str(source))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2))
    passes.getModulePassManager().run(module, passes)
    return module
