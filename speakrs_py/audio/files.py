"""From a file to the decoder that suits it."""

import io
import os
import re
from contextlib import ExitStack, closing, suppress
from functools import partial

import soundfile

from speakrs_py.audio import sndfile
from speakrs_py.audio.decoder import CUT_OFF, Decoder, Track, Unreadable, check_track_exists
from speakrs_py.audio.several import JoinedDecoder, TracksDecoder
from speakrs_py.audio.spans import FileSpan, next_header, recordings_in

_SMALL_BYTES = 2**12
_LARGE_BYTES = 2**24  # opening a file once more costs less than searching so much
_PACKED_SPHERE = re.compile(rb"NIST_1A\n.*?sample_coding -s\d+ ([\w-]+,embedded-[\w.-]+)", re.S)


def file_decoder(file: io.FileIO, track: Track, cleanup: ExitStack) -> Decoder:
    whole = FileSpan(file, 0, file.seek(0, os.SEEK_END))
    if not whole.size:
        raise Unreadable("the file is empty")
    spans = list(recordings_in(whole, _first_end)) or [whole]
    if len(spans) > 1:
        return JoinedDecoder(spans, partial(_decoder, track))
    return _decoder(track, spans[0], cleanup)


def _first_end(span: FileSpan) -> int:
    if plain := span.at(0, 4) in sndfile.SIGNATURES:
        own_bytes = sndfile.own_bytes(span)
        end = next_header(span, own_bytes or 1)
        if not own_bytes or end - own_bytes < _SMALL_BYTES:
            return end
    elif span.size < _LARGE_BYTES and next_header(span, 1) == span.size:
        return span.size

    from speakrs_py.audio import ffmpeg

    if plain:  # MP3, AAC and broadcast streams need no header
        return own_bytes if ffmpeg.decodes(span.span(own_bytes, end)) else end
    return next_header(span, ffmpeg.own_bytes(span) or 1)


def _decoder(track: Track, span: FileSpan, cleanup: ExitStack) -> Decoder:
    signature, ignore_length = span.at(0, 4), False
    if signature in sndfile.SIGNATURES:
        with suppress(soundfile.LibsndfileError):
            decoder = sndfile.SndfileDecoder(span)
            if decoder.reads_everything or signature not in (b"RIFF", b"RF64"):
                check_track_exists(track, 1)
                return decoder
            ignore_length = True

    from speakrs_py.audio.ffmpeg import FfmpegDecoder, decodes

    # FFmpeg knows shorten for plain samples, but not for the mu-law of telephone corpora.
    if (packed := _PACKED_SPHERE.match(span.at(0, _SMALL_BYTES))) and not decodes(span):
        raise Unreadable(
            f"SPHERE coded as {packed[1].decode()} cannot be read. Convert it with sph2pipe -f wav"
        )

    def opened(number: int | None) -> FfmpegDecoder:
        return cleanup.enter_context(closing(FfmpegDecoder(span, number, ignore_length)))

    first = opened(0 if track == "all" else track)
    if signature == b"OggS" and sndfile.ogg_is_cut_off(span):
        first.warnings.append(CUT_OFF)
    if track == "all" and first.tracks > 1:
        return TracksDecoder([first, *map(opened, range(1, first.tracks))])
    return first
