"""The sizes that community-1 fixes."""

SAMPLE_RATE = 16_000

WINDOW_S = 10
WINDOW_SAMPLES = WINDOW_S * SAMPLE_RATE
LOCAL_SPEAKERS = 3

# Segmentation
SINC_STRIDE = 10  # samples
FRAMES = 589  # per window
FRAME_STEP_S = 0.016875
FRAME_LENGTH_S = 0.0619375
POWERSET = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1))

# Filterbank
FBANK_LENGTH = 400  # samples
FBANK_HOP = 160
FBANK_FRAMES = 998  # per window
FFT_SIZE = 512
MELS = 80

# ResNet34
RESNET_STAGES = ((32, 3), (64, 4), (128, 6), (256, 3))  # channels, blocks
TRUNK_STRIDE = 8  # filterbank frames per trunk frame
TRUNK_FRAMES = 125  # per window
TRUNK_ROWS = 10
TRUNK_CHANNELS = 256
EMBEDDING_SIZE = 256


def fbank_frames(samples: int) -> int:
    """How many whole filterbank frames fit in `samples`."""
    return max(0, (samples - FBANK_LENGTH) // FBANK_HOP + 1)


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)
