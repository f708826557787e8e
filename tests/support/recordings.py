"""Saving samples in the forms that people's recordings come in."""

import io
from fractions import Fraction

import av
import numpy as np
import soundfile
import soxr

from speakrs_py.audio import open_audio

RATE = 16_000


def decoded(source, **options):
    with open_audio(source, **options) as audio:
        return np.concatenate([np.empty(0, np.float32), *audio.pieces()])


def snr_db(clean, samples):
    """Over their common length, so any shift in time counts as noise."""
    length = min(len(clean), len(samples))
    noise = np.sum((clean[:length] - samples[:length]) ** 2, dtype=np.float64)
    return 10 * np.log10(np.sum(clean[:length] ** 2, dtype=np.float64) / max(noise, 1e-30))


class Pipe(io.RawIOBase):
    """Cannot seek, and gives a little at a time."""

    def __init__(self, data=b""):
        self.buffer = io.BytesIO(data)

    def readable(self):
        return True

    def writable(self):
        return True

    def readinto(self, into):
        return self.buffer.readinto(memoryview(into)[:4001])

    def write(self, data):
        return self.buffer.write(data)


def saved(samples, format="WAV", subtype=None, rate=RATE):
    """The bytes that libsndfile writes. `samples` is [frames] or [frames, channels] at 16 kHz."""
    file = io.BytesIO()
    samples = samples if rate == RATE else soxr.resample(samples, RATE, rate)
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def encoded(
    samples,
    format,
    codec,
    rate=RATE,
    *,
    piped=False,
    video_s=0,
    options=None,
    muxer=None,
    keep=None,
):
    """The bytes that FFmpeg writes. `keep(seconds)` chooses packets; `samples` may be None."""
    file = Pipe() if piped else io.BytesIO()
    with av.open(file, "w", format, container_options=muxer) as container:
        if video_s:
            video = container.add_stream("mpeg4", rate=1, width=32, height=32)
        if samples is not None:
            samples = samples if rate == RATE else soxr.resample(samples, RATE, rate)
            frames = np.ascontiguousarray(samples, np.float32).reshape(len(samples), -1)
            layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[frames.shape[1]]
            stream = container.add_stream(codec, rate=rate, layout=layout, options=options)
            if codec == "wavpack":
                stream.codec_context.format = "fltp"
            frame = av.AudioFrame.from_ndarray(frames.reshape(1, -1), "flt", layout)
            frame.rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            packets = [*stream.encode(frame), *stream.encode(None)]
            container.mux([p for p in packets if not keep or keep(p.pts * p.time_base)])
        for second in range(video_s):
            picture = av.VideoFrame.from_ndarray(np.zeros((48, 32), np.uint8), "yuv420p")
            picture.pts = second
            container.mux(video.encode(picture))
    return (file.buffer if piped else file).getvalue()


def muxed(format, codec, *tracks, piped=True):
    """Each track is its rate and a list of (start in seconds, mono samples at 16 kHz)."""
    file = Pipe() if piped else io.BytesIO()
    with av.open(file, "w", format) as container:
        streams = [container.add_stream(codec, rate, layout="mono") for rate, _ in tracks]
        for stream, (rate, parts) in zip(streams, tracks, strict=True):
            for start_s, samples in parts:
                samples = samples if rate == RATE else soxr.resample(samples, RATE, rate)
                for at in range(0, len(samples), 320):
                    frame = av.AudioFrame.from_ndarray(samples[None, at : at + 320], "flt", "mono")
                    frame.rate, frame.time_base = rate, Fraction(1, rate)
                    frame.pts = round(start_s * rate) + at
                    container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    return (file.buffer if piped else file).getvalue()


def mp3(samples, rate, mode):
    """By libsndfile: the MP3s that PyAV 19 writes state too short a delay, and play late."""
    file, samples = io.BytesIO(), samples if rate == RATE else soxr.resample(samples, RATE, rate)
    soundfile.write(file, samples, rate, format="MP3", bitrate_mode=mode, compression_level=0.5)
    return file.getvalue()


def with_sizes(wav, size):
    """A plain WAV whose header gives `size` for the file and for the samples."""
    stated, data = size.to_bytes(4, "little"), wav.index(b"data")
    return wav[:4] + stated + wav[8 : data + 4] + stated + wav[data + 8 :]


def without_length(flac):
    return flac[:22] + bytes(20) + flac[42:]  # the count of samples and their checksum


def with_odd_chunks(wav):
    chunk = b"note\x03\0\0\0abc\0"
    body = b"WAVE" + chunk + wav[12:].replace(b"data", chunk + b"data", 1) + chunk
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def among_silent_channels(samples, channel, channels):
    frames = np.zeros((len(samples), channels), np.float32)
    frames[:, channel] = samples
    return frames


VARIABLE_BIT_RATE = {"flags": "+qscale", "global_quality": "236"}

# Each form is a function from float32 samples that fit 16 bits to a file's bytes.
EXACT = {
    "24-bit": lambda x: saved(x, subtype="PCM_24"),
    "32-bit": lambda x: saved(x, subtype="PCM_32"),
    "float": lambda x: saved(x, subtype="FLOAT"),
    "double": lambda x: saved(x, subtype="DOUBLE"),
    "extensible": lambda x: saved(x, "WAVEX"),
    "rf64": lambda x: saved(x, "RF64"),
    "w64": lambda x: saved(x, "W64"),
    "aiff": lambda x: saved(x, "AIFF"),
    "au": lambda x: saved(x, "AU"),
    "caf": lambda x: saved(x, "CAF"),
    "sphere": lambda x: saved(x, "NIST"),
    "flac": lambda x: saved(x, "FLAC"),
    "flac 24-bit": lambda x: saved(x, "FLAC", "PCM_24"),
    "alac": lambda x: encoded(x, "ipod", "alac"),
    "odd chunks": lambda x: with_odd_chunks(saved(x)),
    "tag after the end": lambda x: saved(x) + b"TAG" + b"title".ljust(125),
    "size 0": lambda x: with_sizes(saved(x), 0),
    "size 0xFFFFFFFF": lambda x: with_sizes(saved(x), 0xFFFFFFFF),
    "size 0x7FFFF000": lambda x: with_sizes(saved(x), 0x7FFFF000),
    "size out of date": lambda x: with_sizes(saved(x), 32_000),
    "piped wav": lambda x: encoded(x, "wav", "pcm_s16le", piped=True),
    "piped rf64": lambda x: encoded(x, "wav", "pcm_s16le", piped=True, muxer={"rf64": "always"}),
    "piped w64": lambda x: encoded(x, "w64", "pcm_s16le", piped=True),
    "piped aiff": lambda x: encoded(x, "aiff", "pcm_s16be", piped=True),
    "piped flac": lambda x: without_length(saved(x, "FLAC")),
    "stereo": lambda x: saved(np.stack([x, x], 1)),
    "left silent": lambda x: saved(among_silent_channels(x, 1, 2)),
    "right inverted": lambda x: saved(np.stack([x, -x], 1)),
    "centre of 6 channels": lambda x: saved(among_silent_channels(x, 2, 6), "WAVEX"),
    "8 planar channels": lambda x: encoded(np.tile(x[:, None], 8), "matroska", "wavpack"),
    "floats to 32768": lambda x: saved(x * 2**15, subtype="FLOAT"),
}
RESAMPLED = {
    f"{rate} Hz": lambda x, rate=rate: saved(x, rate=rate)
    for rate in (8_000, 22_050, 44_100, 48_000, 96_000)
}
LOSSY = {
    "8-bit": lambda x: saved(x, subtype="PCM_U8"),
    "mu-law": lambda x: saved(x, subtype="ULAW", rate=8_000),
    "a-law": lambda x: saved(x, subtype="ALAW", rate=8_000),
    "ima adpcm": lambda x: saved(x, subtype="IMA_ADPCM"),
    "ms adpcm": lambda x: saved(x, subtype="MS_ADPCM"),
    "gsm": lambda x: saved(x, subtype="GSM610", rate=8_000),
    "ogg": lambda x: saved(x, "OGG"),
    "opus": lambda x: encoded(x, "ogg", "libopus", 48_000),
    "mp3": lambda x: mp3(np.stack([x, x], 1), 44_100, "CONSTANT"),
    "mp3 vbr": lambda x: mp3(x, RATE, "VARIABLE"),
    "m4a": lambda x: encoded(x, "ipod", "aac", 44_100),
    "webm": lambda x: encoded(x, "webm", "libopus", 48_000),
    "piped webm": lambda x: encoded(x, "webm", "libopus", 48_000, piped=True),
    "mp4 with longer video": lambda x: encoded(x, "mp4", "aac", video_s=len(x) // RATE + 5),
    "mkv with longer video": lambda x: encoded(x, "matroska", "aac", video_s=len(x) // RATE + 5),
}
LEVELS = {
    "40 dB quieter": lambda x: saved(x / 100, subtype="FLOAT"),
    "offset": lambda x: saved(x + 0.4),
    "quiet and offset": lambda x: saved(x / 100 + 0.1, subtype="PCM_24"),
    "floats to 2**31": lambda x: saved(x * 2**31, subtype="FLOAT"),
}
