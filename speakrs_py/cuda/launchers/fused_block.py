"""A whole residual block of the ResNet34 in one kernel, on Hopper."""

import numpy as np

from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.hopper import FUSED_SHARED_BYTES, WARPGROUP
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.launchers.conv import Image, stored_as
from speakrs_py.cuda.planes import planes, stride
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.models.resnet import ResnetBlock


def left_operand(weight: np.ndarray) -> np.ndarray:
    """[out, in, mel, time] to [steps, 128 threads, 8]. 32 channels fill the rows with two lines."""
    lines, taps = 64 // len(weight), weight.transpose(0, 3, 2, 1)
    shifted = [np.pad(taps, ((0, 0), (y, lines - 1 - y), (0, 0), (0, 0))) for y in range(lines)]
    # Rows are [warp, half, lane / 4], and columns [step, half, lane % 4, pair].
    return np.concatenate(shifted).reshape(4, 2, 8, -1, 2, 4, 2).transpose(3, 0, 2, 5, 4, 1, 6)


class Fused:
    """One launch for a block of 32 or 64 channels, which is otherwise bound by memory."""

    def __init__(self, toolkit: Toolkit, block: ResnetBlock) -> None:
        layers = block.conv1, block.conv2
        self._toolkit, self._channels = toolkit, len(block.conv1.bias)
        self._kernel = toolkit.kernel("block_wgmma", f"fused_{self._channels}")
        self._kernel.allow_shared_bytes(FUSED_SHARED_BYTES)
        self._tables = {
            "weights": toolkit.table(np.stack([left_operand(w) for w, _ in layers]), np.float16),
            "bias": toolkit.table(np.stack([bias for _, bias in layers])),
        }

    def launches(
        self,
        grid: Image,
        source: Buffer,
        middle: Buffer,
        shortcut: Buffer | None,
        target: Buffer,
        split: bool,
    ) -> list[Launch]:
        stored, line_pairs = stored_as(grid, self._channels, split), grid.rows // (2 * grid.pitch)
        launch = Launch(
            self._kernel,
            (self._toolkit.persistent_blocks(line_pairs, 1),),
            2 * WARPGROUP,
            {
                "input": planes(source, np.float16, grid.rows, self._channels),
                **self._tables,
                "output": planes(target, np.float16, *stored),
                "input_stride": stride(grid.rows),
                "output_stride": stride(stored[0]),
                "line_pairs": line_pairs,
                "parities": stored[1] // self._channels,
                **grid.arguments,
            },
            subject=f"{grid.rows:,} rows",
            shared_bytes=FUSED_SHARED_BYTES,
            operations=2 * 2 * 9 * self._channels**2 * grid.pixels,
        )
        return [launch]
