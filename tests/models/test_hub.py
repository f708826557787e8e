import os
import shutil
import subprocess
import sys

import pytest
from huggingface_hub import constants
from support.hub import MockHub
from typer.testing import CliRunner

from speakrs_py.cli.main import app
from speakrs_py.errors import ModelError
from speakrs_py.models import Models
from speakrs_py.models.manifest import RESNET, SEGMENTATION, hub_files


@pytest.fixture
def hub(standin, tmp_path, monkeypatch):
    """A hub that has the default models, for a user with a token and with empty caches."""
    with MockHub() as server:
        server.files = {file: (standin / name).read_bytes() for name, file in hub_files().items()}
        for name, value in {
            "HF_ENDPOINT": server.url,
            "HF_HOME": tmp_path / "home",
            "HF_HUB_CACHE": tmp_path / "hub",
            "HF_TOKEN": "hf_private",
            "SPEAKRS_PY_CACHE": tmp_path / "ours",
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, str(value))
        # The client read its settings when it was imported.
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # its pauses between retries
        yield server


def contents(models):
    return {name: path.read_bytes() for name, path in models.files.items()}


def cut(data):
    return data[: len(data) // 2]


def flip_a_bit(data):
    """The lowest of some weight: the file still parses."""
    return data[:-4] + bytes([data[-4] ^ 1]) + data[-3:]


def refusal(**arguments):
    with pytest.raises(ModelError) as caught:
        Models.load(**arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_only_the_pinned_files_are_asked_for_and_anonymously(hub, standin):
    assert contents(Models.load()) == contents(Models.load(standin))
    pinned = {f"/{f.repository}/resolve/{f.revision}/{f.path}" for f in hub_files().values()}
    assert {path for path, _ in hub.requests} == pinned
    for _, headers in hub.requests:
        assert "Authorization" not in headers
        assert "torch" not in headers["User-Agent"]


def test_a_warm_start_sends_no_request_and_imports_nothing_slow(hub):
    code = """if True:
        import sys, numpy
        from speakrs_py.models import Models
        from speakrs_py.models.reference import Reference
        Reference(Models.load()).run("dense", numpy.zeros((1, 2, 256)))
        print(*sorted({"onnx", "huggingface_hub"} & set(sys.modules)))"""
    cold = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (cold.stdout, cold.stderr) == ("huggingface_hub onnx\n", "")  # no progress bar in a pipe
    hub.requests.clear()
    warm = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (warm.stdout, hub.requests) == ("\n", [])


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_the_progress_of_a_download(hub, campplus):
    import termios

    reader, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    code = f"from speakrs_py.models import Models; Models.load(speaker_model={str(campplus)!r})"
    subprocess.run([sys.executable, "-c", code], stderr=terminal, check=True)
    os.set_blocking(reader, False)
    assert b"100%" in os.read(reader, 1 << 16)
    os.close(reader)
    os.close(terminal)


def test_the_hubs_cache_is_enough_without_ours(hub, tmp_path):
    Models.load()
    shutil.rmtree(tmp_path / "ours")
    hub.requests.clear()
    Models.load()
    assert hub.requests == []


def test_a_custom_speaker_model_fetches_neither_resnet_nor_plda(hub, campplus):
    models = Models.load(speaker_model=campplus)
    assert list(models.files) == [SEGMENTATION, campplus.name]
    assert all(path.endswith("onnx/model.onnx") for path, _ in hub.requests)


def test_a_refused_file_is_named_with_the_ways_out(hub):
    del hub.files[hub_files()[RESNET]]
    message = refusal()
    assert all(
        part in message for part in (RESNET, "403", "--models", "--speaker-model", "models.md")
    )


def test_no_network_and_no_cache_is_one_line(hub):
    hub.__exit__()
    message = refusal()
    assert "model.onnx" in message and "--models" in message


@pytest.mark.parametrize("damage", [cut, flip_a_bit])
def test_a_damaged_download_is_named_and_the_next_run_repairs_it(hub, standin, damage):
    size = (standin / RESNET).stat().st_size
    hub.in_transit = lambda data: damage(data) if len(data) == size else data
    message = refusal()
    assert RESNET in message and "--models" in message
    assert len(hub.requests) < 20
    hub.in_transit = lambda data: data
    assert contents(Models.load()) == contents(Models.load(standin))


@pytest.mark.parametrize(
    ("name", "damage"), [(SEGMENTATION, cut), (RESNET, flip_a_bit), ("plda_mu.npy", flip_a_bit)]
)
def test_a_file_damaged_in_the_cache_is_never_used_and_is_fetched_again(hub, standin, name, damage):
    path = Models.load().files[name]
    path.chmod(0o644)
    path.write_bytes(damage(path.read_bytes()))
    files, hub.files = hub.files, {}
    message = refusal()
    assert hub_files()[name].path in message and "--models" in message
    hub.files = files
    assert contents(Models.load()) == contents(Models.load(standin))


def test_a_speaker_model_comes_by_hub_id_and_only_once(hub, standin, tmp_path):
    hub.files = {("acme/voices", "main", name): name.encode() for name in ("a.onnx", "README.md")}
    assert Models.load(standin, "acme/voices").speaker.path.read_bytes() == b"a.onnx"
    shutil.rmtree(tmp_path / "ours")
    hub.requests.clear()
    assert Models.load(standin, "acme/voices").speaker.path.read_bytes() == b"a.onnx"
    assert hub.requests == []


def test_a_repository_with_several_models_needs_a_choice(hub, standin):
    hub.files = {("acme/voices", "v2", name): name.encode() for name in ("a.onnx", "big/b.onnx")}
    assert "a.onnx, big/b.onnx" in refusal(folder=standin, speaker_model="acme/voices@v2")
    chosen = Models.load(standin, "acme/voices@v2:big/b.onnx").speaker.path
    assert chosen.read_bytes() == b"big/b.onnx"


@pytest.mark.parametrize("path", ["private/model.onnx", "./private/model", "model"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, path):
    assert "no such file" in refusal(speaker_model=path)
    assert hub.requests == []


def test_the_models_command_fills_a_folder_that_loads(hub, standin, tmp_path):
    result = CliRunner().invoke(app, ["models", str(tmp_path / "for offline")])
    assert result.exit_code == 0
    assert contents(Models.load(tmp_path / "for offline")) == contents(Models.load(standin))


def test_the_models_command_names_a_folder_that_it_cannot_fill(hub, tmp_path):
    (tmp_path / "taken").touch()
    result = CliRunner().invoke(app, ["models", str(tmp_path / "taken")])
    assert result.exit_code == 1 and "taken: cannot be filled" in result.stderr
