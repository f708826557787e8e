// Cuts spans out of the filterbank and subtracts their sliding mean, as Spans defines it.
//   energies [any, 80] f32, first_frames and valid_frames [spans]  ->  features [spans, frames, 80]
// Grid (frames / 1000, spans, 10), 320 threads: a thread owns one of 8 mels in one of 40 runs of 25
// frames. Runs are short because their loads wait for each other.
#include "ptx.cuh"
#include "sizes.cuh"

extern "C" __global__ void __launch_bounds__(SPAN_MELS* SPAN_RUNS)
    span_features(const float* energies, const int* first_frames, const int* valid_frames,
                  float* features, int frames) {
    __shared__ float shares[SPAN_RUNS][SPAN_MELS], changes[SPAN_RUNS][SPAN_MELS];
    const int mel = threadIdx.x % SPAN_MELS, run = threadIdx.x / SPAN_MELS;
    const int column = blockIdx.z * SPAN_MELS + mel, valid = valid_frames[blockIdx.y];
    const float* __restrict__ x = energies + first_frames[blockIdx.y] * MELS + column;
    float* __restrict__ out = features + blockIdx.y * frames * MELS + column;
    const int count = min(valid, FBANK_FRAMES);
    const auto mean_start = [&](int t) { return min(max(t - FBANK_FRAMES / 2, 0), valid - count); };
    // How the sum for frame t + 1 differs from that for frame t.
    const auto change = [&](int t) {
        const int start = mean_start(t);
        return mean_start(t + 1) > start ? x[(start + count) * MELS] - x[start * MELS] : 0.0f;
    };

    const int block_start = blockIdx.x * SPAN_RUNS * SPAN_RUN_FRAMES;
    const int start = block_start + run * SPAN_RUN_FRAMES,
              end = min(start + SPAN_RUN_FRAMES, frames);
    // Sums are of the distance from the first frame, so a constant span gives exact zeros.
    const float first = x[0];
    float share = 0.0f, changed = 0.0f;
#pragma unroll 5
    for (int t = run; t < count; t += SPAN_RUNS)
        share += x[(mean_start(block_start) + t) * MELS] - first;
#pragma unroll 5
    for (int t = start; t < end; ++t) changed += change(t);
    shares[run][mel] = share, changes[run][mel] = changed;
    __syncthreads();

    float sum = 0.0f;
#pragma unroll 8
    for (int other = 0; other < SPAN_RUNS; ++other)
        sum += shares[other][mel] + (other < run ? changes[other][mel] : 0.0f);
    const float inverse = 1.0f / max(count, 1);
#pragma unroll 5
    for (int t = start; t < end; ++t) {
        out[t * MELS] = t < valid ? x[t * MELS] - first - sum * inverse : 0.0f;
        sum += change(t);
    }
}
