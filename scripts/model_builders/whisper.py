"""OpenAI's smallest Whisper, as a folder that faster-whisper loads.

CTranslate2's own converter needs torch and transformers, though the weights only change names.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from ctranslate2.specs import WhisperSpec
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

from speakrs_py.models.hub import without_telemetry

REPOSITORY = "openai/whisper-tiny"
_FILES = ["model.safetensors", "config.json", "generation_config.json", "tokenizer.json"]


def write_whisper(folder: Path) -> None:
    """The folder appears whole or not at all."""
    with without_telemetry():
        source = Path(snapshot_download(REPOSITORY, allow_patterns=_FILES, token=False))
    sizes, generation, tokenizer = (json.loads((source / n).read_bytes()) for n in _FILES[1:])
    spec = WhisperSpec(
        *(
            sizes[f"{half}_{n}"]
            for half in ("encoder", "decoder")
            for n in ("layers", "attention_heads")
        )
    )
    _fill(spec, load_file(source / "model.safetensors"))

    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    spec.register_vocabulary(sorted(ids, key=ids.get))
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize(quantization="float16")

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        (built := Path(staging, "whisper")).mkdir()
        spec.save(str(built))
        shutil.copyfile(source / "tokenizer.json", built / "tokenizer.json")
        shutil.rmtree(folder, ignore_errors=True)
        built.rename(folder)


def _fill(spec: WhisperSpec, tensors: dict[str, np.ndarray]) -> None:
    def linear(target, *names: str) -> None:
        """Several names are stacked. A key projection has no bias."""
        weights = [tensors[f"{name}.weight"] for name in names]
        biases = [
            tensors.get(f"{name}.bias", np.zeros(len(weight), weight.dtype))
            for name, weight in zip(names, weights, strict=True)
        ]
        target.weight, target.bias = np.concatenate(weights), np.concatenate(biases)

    def norm(target, name: str) -> None:
        target.gamma, target.beta = tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def attention(target, name: str, *stacks: str) -> None:
        norm(target.layer_norm, f"{name}_layer_norm")
        for projection, stack in zip(target.linear, [*stacks, "out"], strict=True):
            linear(projection, *(f"{name}.{part}_proj" for part in stack.split()))

    for half, name in (spec.encoder, "model.encoder"), (spec.decoder, "model.decoder"):
        half.position_encodings.encodings = tensors[f"{name}.embed_positions.weight"]
        norm(half.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(half.layer):
            at = f"{name}.layers.{number}"
            attention(layer.self_attention, f"{at}.self_attn", "q k v")
            if half is spec.decoder:
                attention(layer.attention, f"{at}.encoder_attn", "q", "k v")
            norm(layer.ffn.layer_norm, f"{at}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{at}.fc1")
            linear(layer.ffn.linear_1, f"{at}.fc2")
    linear(spec.encoder.conv1, "model.encoder.conv1")
    linear(spec.encoder.conv2, "model.encoder.conv2")
    spec.decoder.embeddings.weight = tensors["model.decoder.embed_tokens.weight"]
    spec.decoder.projection.weight = spec.decoder.embeddings.weight
