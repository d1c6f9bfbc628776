"""The inner loops of products on AArch64, whose speed no emulator can tell."""

import re
import struct
import subprocess

import numpy as np
import pytest

from emulation import compiled_file
from onnx_models import Fixed, one_node, sample
from test_matmul_bits import OP, problem

INSTRUCTION = re.compile(r"^ +([0-9a-f]+):\t(.*)$", re.MULTILINE)
JUMP = re.compile(r"(?:b\.\w+|cbn?z)\t(?:\w+, )?([0-9a-f]+) <")


def loops_in(content, scratch):
    """The instructions of each loop, in all the ELF objects of a .frit file."""
    for start in re.finditer(b"\x7fELF", content):
        table, count = struct.unpack_from("40xQ12xH", content, start.start())
        scratch.write_bytes(content[start.start() :][: table + 64 * count])
        command = ["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", scratch]
        listing = subprocess.check_output(command, text=True)
        code = {int(place, 16): text for place, text in INSTRUCTION.findall(listing)}
        for end, text in code.items():
            if (jump := JUMP.match(text)) and int(jump[1], 16) < end:
                body = [code[place] for place in range(int(jump[1], 16), end, 4)]
                if not any(map(JUMP.match, body)):
                    yield body


def product(op, left, right):
    inputs = [sample(left, 60, 256), Fixed(sample(right, 256, 64))]
    return one_node(op, inputs)


def product_of_4_bits(level):
    inputs, attributes, _ = problem(256, 64)
    return one_node(OP, [sample(np.float32, 60, 256), *inputs], accuracy_level=level, **attributes)


@pytest.mark.parametrize(
    ("model", "target", "instruction", "count"),
    [
        (product("MatMul", np.float32, np.float32), "aarch64", "fmla", 24),
        (product("MatMul", np.float16, np.float16), "aarch64", "fmla", 24),
        (product("MatMul", np.float32, np.float32), "aarch64+dotprod+bf16", "bfdot", 24),
        (product("MatMulInteger", np.uint8, np.int8), "aarch64", "smlal", 40),
        (product("MatMulInteger", np.uint8, np.int8), "aarch64+dotprod", "sdot", 24),
        (product_of_4_bits(0), "aarch64", "fmla", 48),
        (product_of_4_bits(4), "aarch64+dotprod", "sdot", 48),
    ],
    ids=["f32", "f16", "bf16", "i16", "i8", "4-bit", "4-bit-i8"],
)
def test_a_tile_stays_in_registers_and_multiplies_by_lanes(
    model, target, instruction, count, tmp_path
):
    precision = "bf16" if "bf16" in target else None
    content = compiled_file(model.SerializeToString(), target=target, precision=precision)

    def products(loop):
        return [text for text in loop if text.startswith(f"{instruction}\t")]

    loop = max(loops_in(content, tmp_path / "kernel.o"), key=lambda loop: len(products(loop)))
    assert len(products(loop)) == count
    assert sum(text.endswith("]") for text in products(loop)) >= count * 3 / 4
    assert not [text for text in loop if re.search(r"\tq\d+, .*\[sp", text)]
