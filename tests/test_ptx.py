"""The shipped PTX as NVIDIA's assembler sees it: what the simulator cannot tell."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.scripts import script

from speakrs_py._base.storage import shipped
from speakrs_py.cuda.designs import DESIGNS
from speakrs_py.cuda.hopper import FUSED_SHARED_BYTES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ptxas is installed on Linux only")
ptxas = script("ptxas")

SERVED = {"sm75": ["sm_75"], "sm80": ["sm_80", "sm_86", "sm_89", "sm_90"], "sm90a": ["sm_90a"]}
FILES = sorted(f"{path.parent.name}/{path.name}" for path in shipped("ptx").glob("*/*.ptx"))
BUILDS = [(file, architecture) for file in FILES for architecture in SERVED[Path(file).parent.name]]
MATRIX_BUILDS = [
    b for b in BUILDS if re.search(r"/(conv\.(fp16|half_sums|int8)|lstm|.*wgmma.*)\.ptx", b[0])
]
HOPPER_FILES = [file for file in FILES if file.startswith("sm90a/")]


def assemble(file, architecture):
    return ptxas.assemble(shipped("ptx") / file, architecture)


def from_triton(program):
    return Path(find_spec("triton").origin).parent / "backends" / "nvidia" / "bin" / program


def largest_blocks(file):
    """The threads of each kernel's `__launch_bounds__`."""
    entries = re.findall(
        r"\.entry (\w+)\([^)]*\)\s*(?:\.maxntid (\d+))?", (shipped("ptx") / file).read_text()
    )
    return {name: int(threads or 1024) for name, threads in entries}


def design_of(file, kernel):
    return DESIGNS[Path(file).parent.name].get(kernel)


def resident_blocks(file, architecture, kernel, usage):
    design = design_of(file, kernel)
    dynamic = design.shared_bytes if design else FUSED_SHARED_BYTES * kernel.startswith("fused")
    multiprocessor = ptxas.MULTIPROCESSORS[architecture]
    return multiprocessor.resident_blocks(usage, largest_blocks(file)[kernel], dynamic)


def assert_in_registers(assembly):
    assert not {name: u for name, u in assembly.kernels.items() if u.spill_bytes or u.stack_bytes}
    assert not assembly.remarks


def assert_hopper_holds_the_designed_blocks(file, assembly):
    for kernel, usage in assembly.kernels.items():
        blocks = resident_blocks(file, "sm_90a", kernel, usage)
        assert blocks >= getattr(design_of(file, kernel), "blocks_per_sm", 1), kernel


@pytest.mark.parametrize(("file", "architecture"), BUILDS)
def test_no_kernel_spills_has_a_stack_or_serializes_its_wgmma(file, architecture):
    assembly = assemble(file, architecture)
    assert assembly.kernels.keys() == largest_blocks(file).keys()
    assert_in_registers(assembly)


@pytest.mark.parametrize(("file", "architecture"), BUILDS)
def test_a_block_fits_the_shared_memory_and_registers_of_every_card_it_serves(file, architecture):
    for kernel, usage in assemble(file, architecture).kernels.items():
        assert resident_blocks(file, architecture, kernel, usage) >= 1, kernel


@pytest.mark.parametrize("file", HOPPER_FILES)
def test_hopper_holds_the_blocks_that_persistent_grids_count_on(file):
    assert_hopper_holds_the_designed_blocks(file, assemble(file, "sm_90a"))


@pytest.mark.parametrize("file", HOPPER_FILES)
def test_hopper_kernels_are_as_good_from_a_recent_drivers_assembler(file):
    """A driver assembles PTX with a ptxas of its own version. This one is CUDA 13's."""
    assembly = ptxas.assemble(shipped("ptx") / file, "sm_90a", from_triton("ptxas-blackwell"))
    assert assembly.kernels.keys() == largest_blocks(file).keys()
    assert_in_registers(assembly)
    assert_hopper_holds_the_designed_blocks(file, assembly)


@pytest.mark.parametrize(("file", "architecture"), MATRIX_BUILDS)
def test_fp16_and_int8_matrix_kernels_run_on_tensor_cores(file, architecture, tmp_path):
    assembly, cubin = assemble(file, architecture), tmp_path / "cubin"
    cubin.write_bytes(assembly.cubin)
    command = [from_triton("nvdisasm"), "--print-code", "--no-dataflow", cubin]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    _, *parts = re.split(r"^\.text\.(\w+):", listing, flags=re.M)
    wanted = " HGMMA." if architecture == "sm_90a" else " IMMA." if "int8" in file else " HMMA."
    having = {name for name, code in zip(parts[::2], parts[1::2], strict=True) if wanted in code}
    assert having == assembly.kernels.keys()


def test_every_tier_has_matrix_kernels_under_test():
    assert {Path(file).parent.name for file, _ in MATRIX_BUILDS} == SERVED.keys()


def rewritten(file, pattern, replacement, folder):
    text, count = re.subn(pattern, replacement, (shipped("ptx") / file).read_text())
    assert count
    (folder / "planted.ptx").write_text(text)
    return folder / "planted.ptx"


def test_a_planted_spill_is_seen(tmp_path):
    starved = rewritten("sm80/lstm.ptx", r"\.maxntid.*\n\.minnctapersm.*", ".maxnreg 32", tmp_path)
    usage = ptxas.assemble(starved, "sm_80").kernels["lstm"]
    assert usage.spill_bytes and usage.stack_bytes


def test_a_planted_serialized_wgmma_is_seen(tmp_path):
    # Writing an accumulator while a product into it is in flight.
    product = r"(wgmma\.mma_async[^{]*\{\s*(%f\d+)[^;]*;)"
    clashing = rewritten("sm90a/block_wgmma.ptx", product, r"\1 neg.f32 \2, \2;", tmp_path)
    assert "serialized" in " ".join(ptxas.assemble(clashing, "sm_90a").remarks)


@pytest.mark.parametrize(
    ("architecture", "registers", "threads", "shared_bytes", "blocks"),
    [
        ("sm_80", 32, 1024, 0, 2),
        ("sm_80", 33, 1024, 0, 1),
        ("sm_80", 65, 1024, 0, 0),
        ("sm_90", 96, 288, 0, 2),
        ("sm_90", 97, 288, 0, 1),  # 18 warps put 5 on one scheduler
        ("sm_90", 32, 128, 227 << 10, 1),
        ("sm_90", 32, 128, (227 << 10) + 1, 0),
        ("sm_86", 32, 128, 99 << 10, 1),
        ("sm_86", 32, 128, (99 << 10) + 1, 0),
        ("sm_75", 32, 128, 64 << 10, 1),
        ("sm_75", 16, 32, 0, 16),
    ],
)
def test_resident_blocks_at_the_limits(architecture, registers, threads, shared_bytes, blocks):
    usage = ptxas.Usage(registers, static_shared_bytes=0)
    found = ptxas.MULTIPROCESSORS[architecture].resident_blocks(usage, threads, shared_bytes)
    assert found == blocks
