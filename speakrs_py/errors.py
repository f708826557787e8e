"""Every error that the package raises on purpose. Each takes one message, so each pickles."""


class SpeakrsError(Exception):
    """The family: catch this to catch them all."""


class UsageError(SpeakrsError, ValueError):
    """Arguments that are wrong whatever the audio holds."""


class AudioError(SpeakrsError):
    """A recording that cannot be read or used."""


class ModelError(SpeakrsError):
    """A model that cannot be had, or is not what it should be."""


class TranscriptError(SpeakrsError):
    """A transcript, a saved result or an RTTM file that cannot be read."""


class VoiceError(SpeakrsError):
    """A voice that cannot be enrolled, read or used with this model."""


class OutputError(SpeakrsError):
    """A result that cannot be written."""


class Cancelled(SpeakrsError):
    """Raise this from a progress callback to stop the work."""


class DeviceError(SpeakrsError):
    """A GPU that cannot do what was asked."""


class NoDeviceError(DeviceError):
    """There is no NVIDIA driver or no GPU at all."""


class DeviceMemoryError(DeviceError):
    """The GPU is out of memory. The context is still usable."""


class DeviceFaultError(DeviceError):
    """A kernel faulted. The context is lost until the process ends."""


class KernelError(DeviceError):
    """A kernel that is unknown, does not load, or does not match ONNX."""


class ResidencyError(DeviceError):
    """A cooperative launch needs more resident blocks than the device has room for."""


class ShapeError(SpeakrsError, ValueError):
    """A buffer or table that is not what a launch needs."""
