// What CAM++ needs beside its convolutions. Clips lie end to end with gaps between them, as
// speakrs_py/cuda/clips.py lays them out: a line for each frame, and a row for each two.
// A block takes one clip and sums from the clip's start, so its place in a batch changes nothing.
#include "maths.cuh"
#include "planes.cuh"

constexpr int CLIP_WARPS = CLIP_THREADS / 32;

struct Clip {
    int first_row, frames, mean_first, mean_frames;  // no frames where a plan has room to spare

    DEVICE int rows() const { return (frames + 1) / 2; }
};

// Gathers a clip's frames and subtracts their mean. A mark is a line's frame.
//   energies [any, 80] f32  ->  features [lines, 80] f32, with a line of zeros at each end
// Grid (clips), 640 threads: a thread owns one mel of every eighth frame.
extern "C" __global__ void __launch_bounds__(MELS* FEATURE_RUNS)
    clip_features(const Clip* clips, const int* marks, const float* energies, float* features) {
    __shared__ float shares[FEATURE_RUNS][MELS];
    const Clip clip = clips[blockIdx.x];
    if (!clip.frames) return;
    const int mel = threadIdx.x % MELS, run = threadIdx.x / MELS;
    // Sums are of the distance from the first frame, so a constant clip gives exact zeros.
    const float first = clip.mean_frames ? energies[clip.mean_first * MELS + mel] : 0.0f;
    float share = 0.0f, sum = 0.0f;
    for (int t = run; t < clip.mean_frames; t += FEATURE_RUNS)
        share += energies[(clip.mean_first + t) * MELS + mel] - first;
    shares[run][mel] = share;
    __syncthreads();
#pragma unroll
    for (int other = 0; other < FEATURE_RUNS; ++other) sum += shares[other][mel];
    const float mean = sum / max(clip.mean_frames, 1);
    for (int t = run - 1; t <= clip.frames; t += FEATURE_RUNS) {
        const int line = 2 * clip.first_row + t, frame = marks[line];
        features[line * MELS + mel] =
            frame < 0 ? 0.0f : energies[frame * MELS + mel] - first - mean;
    }
}

// Makes channels of the pixels in each `step` rows, of which `first` are skipped. Those are two
// lines of the head's output, or for a plain copy one row.
//   planes [planes, step x rows]  ->  planes [pixels x planes, rows]
// Grid (rows / 256, planes, pixels), one thread a unit.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    fold(const uint4* from, uint4* to, int from_stride, int rows, int step, int first) {
    const int row = blockIdx.x * ROW_THREADS + threadIdx.x, pixel = blockIdx.z;
    if (row < rows)
        to[(pixel * gridDim.y + blockIdx.y) * rows + row] =
            from[blockIdx.y * from_stride + row * step + first + pixel + pixel / HEAD_ROWS];
}

// A warp's sums of term(value, channel) over rows first .. end - 1, for 8 channels.
template <class Term>
DEVICE void sum_rows(float (&sums)[8], const Real* planes, int stride, int first, int end,
                     int octet, Term term) {
    float shares[8] = {}, x[8];
#pragma unroll 2
    for (int row = first + threadIdx.x % 32; row < end; row += 32) {
        load_octet(x, planes, stride, row, octet);
#pragma unroll
        for (int c = 0; c < 8; ++c) shares[c] += term(x[c], c);
    }
#pragma unroll
    for (int c = 0; c < 8; ++c) sums[c] = warp_sum(shares[c]);
}

// A layer on one vector, a warp to each output. `layer` is [outputs, INPUTS], then the biases.
template <int INPUTS, class Take>
DEVICE void apply_layer(const float* layer, int outputs, const float* x, Take take) {
    for (int output = threadIdx.x / 32; output < outputs; output += CLIP_WARPS) {
        float sum = 0.0f;
#pragma unroll 8
        for (int i = 0; i < INPUTS; i += 32)
            sum += layer[output * INPUTS + i + threadIdx.x % 32] * x[i + threadIdx.x % 32];
        sum = warp_sum(sum) + layer[outputs * INPUTS + output];
        if (threadIdx.x % 32 == 0) take(output, sum);
    }
}

// A dense layer's gates, for each context of each clip.
//   planes, 128 channels  ->  gates [rows, 32] f32, at the first row of each context
// Grid (clips), 512 threads: a warp sums 8 channels.
extern "C" __global__ void __launch_bounds__(CLIP_THREADS, 2)
    context_gates(const Clip* clips, const Real* inner, const float* squeeze, const float* excite,
                  float* gates, int stride) {
    static_assert(8 * CLIP_WARPS == BOTTLENECK);
    constexpr int MOST_CONTEXTS = FBANK_FRAMES / 2 / CONTEXT_FRAMES + 1;
    __shared__ float sums[MOST_CONTEXTS][BOTTLENECK], context[BOTTLENECK], squeezed[GATE_CHANNELS];
    const Clip clip = clips[blockIdx.x];
    const int contexts = (clip.rows() + CONTEXT_FRAMES - 1) / CONTEXT_FRAMES;
    const int octet = threadIdx.x / 32;
    const auto first_row = [&](int k) {
        return clip.first_row + min(k * CONTEXT_FRAMES, clip.rows());
    };
    for (int k = 0; k < contexts; ++k) {
        float mine[8];
        sum_rows(mine, inner, stride, first_row(k), first_row(k + 1), octet,
                 [](float x, int) { return x; });
#pragma unroll
        for (int c = 0; c < 8; ++c)
            if (threadIdx.x % 32 == 0) sums[k][8 * octet + c] = mine[c];
    }
    __syncthreads();
    for (int k = 0; k < contexts; ++k) {
        if (const int c = threadIdx.x; c < BOTTLENECK) {
            float all = 0.0f;
            for (int other = 0; other < contexts; ++other) all += sums[other][c];
            context[c] = all / clip.rows() + sums[k][c] / (first_row(k + 1) - first_row(k));
        }
        __syncthreads();
        apply_layer<BOTTLENECK>(squeeze, GATE_CHANNELS, context,
                                [&](int c, float sum) { squeezed[c] = relu(sum); });
        __syncthreads();
        apply_layer<GATE_CHANNELS>(excite, GROWTH, squeezed, [&](int c, float sum) {
            gates[first_row(k) * GROWTH + c] = sigmoid(sum);
        });
    }
}

// A ReLU, each clip's means and standard deviations, and the last layer on those.
//   planes, 512 channels  ->  embeddings [clips, size] f32
// Grid (clips), 512 threads: a warp sums 8 channels at a time.
extern "C" __global__ void __launch_bounds__(CLIP_THREADS, 2)
    clip_embeddings(const Clip* clips, const Real* input, const float* layer, float* embeddings,
                    int stride, int size, int rectified) {
    __shared__ float statistics[2 * POOLED_CHANNELS];
    const Clip clip = clips[blockIdx.x];
    if (!clip.frames) return;
    const int end = clip.first_row + clip.rows();
    for (int octet = threadIdx.x / 32; octet < POOLED_CHANNELS / 8; octet += CLIP_WARPS) {
        float means[8], squares[8];
        sum_rows(means, input, stride, clip.first_row, end, octet,
                 [](float x, int) { return relu(x); });
#pragma unroll
        for (int c = 0; c < 8; ++c) means[c] /= clip.rows();
        sum_rows(squares, input, stride, clip.first_row, end, octet,
                 [&](float x, int c) { return (relu(x) - means[c]) * (relu(x) - means[c]); });
#pragma unroll
        for (int c = 0; c < 8; ++c) {
            if (threadIdx.x % 32) break;
            statistics[8 * octet + c] = means[c];
            statistics[POOLED_CHANNELS + 8 * octet + c] = sqrtf(squares[c] / (clip.rows() - 1));
        }
    }
    __syncthreads();
    apply_layer<2 * POOLED_CHANNELS>(layer, size, statistics, [&](int c, float sum) {
        embeddings[blockIdx.x * size + c] = rectified ? relu(sum) : sum;
    });
}
