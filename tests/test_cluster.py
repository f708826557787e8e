"""On a Ray of our own, on loopback. Starting one is slow, so the tests share it."""

import ipaddress
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import soundfile
from support.fake_cards import as_bytes

from speakrs_py import Pipeline, cluster
from speakrs_py.errors import AudioError, ModelError, NoDeviceError, SpeakrsError, UsageError

ray = pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")  # Ray brings it
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses named pipes and /proc")


@pytest.fixture(scope="module")
def session():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", os.urandom(32).hex())  # or Ray writes one in ~/.ray
        with cluster.local_ray(num_gpus=0, object_store_memory=2**27, log_to_driver=False):
            yield


@pytest.fixture(scope="module")
def clip(tmp_path_factory, sample_wav):
    path = tmp_path_factory.mktemp("ray") / "clip.wav"
    soundfile.write(path, *soundfile.read(sample_wav, start=128_000, frames=32_000))
    return path


@pytest.fixture(scope="module")
def expected(standin, clip):
    with Pipeline.from_pretrained(standin, device="cpu") as pipeline:
        return pipeline(clip)


def ours():
    return psutil.Process().children(recursive=True)


def kill_its_reader(pipe, then=lambda: None):
    """Opening a named pipe waits for the actor that reads it, which is then in mid-task."""
    with pipe.open("wb", buffering=0) as writer:
        actors = [p for p in ours() if p.status() != "zombie" and "MapWorker" in p.name()]
        assert actors
        then()
        for actor in actors:
            actor.kill()
        with suppress(BrokenPipeError):
            while True:  # until the reader is gone
                writer.write(bytes(2**16))


def test_ray_retries_after_kills_and_only_a_file_that_keeps_killing_is_reported(
    session, standin, clip, expected, tmp_path, caplog, monkeypatch
):
    monkeypatch.setitem(cluster._FILES_PER_TASK, "cpu", 2)
    monkeypatch.chdir(tmp_path)
    once, killer, copy = tmp_path / "clip.wav", tmp_path / "killer.wav", tmp_path / "copy"
    copy.write_bytes(clip.read_bytes())
    os.mkfifo(once)
    os.mkfifo(killer)

    def kill():
        kill_its_reader(once, then=lambda: copy.replace(once))
        for _ in range(4):  # twice beside another file, and twice alone
            kill_its_reader(killer)

    paths = ["clip.wav", "missing.wav", killer, clip]
    with ThreadPoolExecutor() as pool:
        kills = pool.submit(kill)
        try:
            outcomes = list(cluster.map_files(iter(paths), models=standin, min_speakers=9))
            kills.result(timeout=30)
        finally:
            for pipe in (once, killer) * 3:  # frees the thread after a failure
                os.close(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
    assert [path for path, _ in outcomes] == paths
    retried, missing, reported, bystander = (outcome for _, outcome in outcomes)
    with Pipeline.from_pretrained(standin, device="cpu") as pipeline:
        assert "asked for 9 speakers" in caplog.text
        assert as_bytes(retried) == as_bytes(bystander) == as_bytes(pipeline(clip, min_speakers=9))
    assert isinstance(missing, AudioError)
    assert type(reported) is SpeakrsError
    assert str(reported) == f"{killer}: it killed a Ray worker twice"


def test_the_callable_class_adds_columns_to_a_dataset(session, standin, clip, expected):
    rows = [{"file": str(clip), "id": 1}, {"file": "missing.wav", "id": 2}]
    dataset = ray.data.from_items(rows, override_num_blocks=1).map_batches(
        cluster.Diarizer,
        fn_constructor_kwargs={"column": "file", "models": standin},
        compute=ray.data.ActorPoolStrategy(size=1),
    )
    good, bad = dataset.take_all()
    speakers = len(expected.speakers)
    added = {"rttm": expected.rttm(), "speakers": speakers, "duration": 2.0, "error": ""}
    assert good == rows[0] | added
    assert (bad["id"], bad["rttm"]) == (2, "")
    assert bad["error"].startswith("missing.wav: ")


def test_local_ray_is_on_loopback_and_starts_no_server_that_reports_usage(session):
    addresses, commands = [], []
    for process in [psutil.Process(), *ours()]:
        with suppress(psutil.NoSuchProcess):
            commands += process.cmdline()
            for link in process.net_connections():
                addresses += [end.ip for end in (link.laddr, link.raddr) if end]
    assert len(addresses) > 4
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)
    assert not [word for word in commands if word.endswith("dashboard.py")]


def test_a_pipeline_that_cannot_start_ends_the_run_with_its_own_error(session, tmp_path):
    with pytest.raises(ModelError):
        next(cluster.map_files(["talk.wav"], models=tmp_path))


def test_cuda_fails_on_a_cluster_with_no_gpu(session):
    with pytest.raises(NoDeviceError, match="no GPU"):
        next(cluster.map_files(["talk.wav"], device="cuda"))


@pytest.mark.parametrize("options", [{"device": "cuda:1"}, {"mode": "x"}, {"num_speakers": 0}])
def test_bad_options_are_refused_before_ray_starts(options):
    with pytest.raises(UsageError):
        cluster.map_files(["talk.wav"], "local", **options)


def test_an_address_where_nothing_listens_fails_at_once():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with (
            pytest.raises(SpeakrsError, match="no Ray cluster answers"),
            cluster._remote_ray(address),
        ):
            pass
