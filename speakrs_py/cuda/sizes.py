"""Sizes that kernels and launchers share.

`scripts/build_ptx` hands every integer here and in the networks' files to the kernels.
"""

# Threads of a kernel that gives each row of its planes one thread.
ROW_THREADS = 256
# Rows before the first plane and after the last that a convolution may load, and never uses.
SLACK_ROWS = 768

MEL_BINS = 16  # the widest filter
FBANK_BLOCK_FRAMES = 8

SINC_TAPS = 26  # rows of SINC_STRIDE samples
SINC_CHANNELS = 80
SINC_FRAMES = 5325  # per window, after pooling
# Scales samples and filters, so that the low halves of quiet ones are not subnormal.
SINC_GAIN = 256
NORM_THREADS = 512

CONV_TAPS = 5
CONV_CHANNELS = 60

HIDDEN = 128
LSTM_BLOCK_WINDOWS = 8
GROUPS = 32  # blocks that share a direction's gate rows in the cooperative LSTM
COOPERATIVE_THREADS = 128

CLASSES = 7
NOT_FINITE = 255  # the class of a frame that overflowed

FEATURE_RUNS = 8
SPAN_RUNS, SPAN_RUN_FRAMES, SPAN_MELS = 40, 25, 8  # of a block that subtracts a span's mean
STEM_CHANNELS = 32
STATS_CHANNELS = 64  # per block

CLIP_THREADS = 512
