"""The stand-in with a head that is fitted to speech, so that it passes the check on 8 bits.

The seeded head weighs all 5,120 statistics alike. Voices differ in few of them and rounding
disturbs them all. Like a trained head, this one looks only where speech differs.
"""

import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from speakrs_py.models import Models
from speakrs_py.models.manifest import RESNET
from speakrs_py.models.quantization.speech import CALIBRATION, clip_features
from speakrs_py.models.reference import Reference
from speakrs_py.models.resnet import EMBEDDING_SIZE, TRUNK
from speakrs_py.models.runtime import Sessions


def write_standin_int8(standin: Path, out: Path) -> None:
    models = Models.load(standin)
    clips = clip_features(Sessions(threads=1), models.speaker.features, CALIBRATION)
    del clips[2::3]  # digital silence would outweigh the voices
    trunks = Reference(models).run(TRUNK, np.concatenate(clips)).transpose(1, 0, 3, 2)
    statistics = np.hstack([trunks.mean(axis=0), trunks.std(axis=0)]).reshape(len(clips), -1)
    mixes, sizes, directions = np.linalg.svd(statistics - statistics.mean(axis=0), False)
    # Half whitened. The last direction is only rounding, since the mean is gone.
    basis = mixes[:, :-1] / np.sqrt(sizes[:-1]) @ directions[:-1]
    weight = np.random.RandomState(8).normal(0, 0.2, (EMBEDDING_SIZE, len(basis))) @ basis
    head = {"weight": weight, "bias": -weight @ statistics[::2].mean(axis=0)}

    shutil.copytree(standin, out, dirs_exist_ok=True)
    tensors = load_file(standin / RESNET)
    tensors |= {f"resnet.seg_1.{name}": value.astype(np.float32) for name, value in head.items()}
    (out / RESNET).write_bytes(save(tensors))
