// Log-mel filterbank.
//   waveform [batch, row_stride] f32  ->  energies [batch, frames, 80] f32
// Grid (frames / 8, batch), 256 threads. A block takes 8 frames, one warp each.
// The 512 real samples go through a 256-point complex FFT, with point 32r + lane in register r.
// Only bins 1..255 are made: no mel filter touches DC or Nyquist.
#include "maths.cuh"
#include "sizes.cuh"

constexpr int POINTS = FFT_SIZE / 2;

DEVICE float2 times(float2 a, float2 b) {
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// Spreads the bit-reversed stores over the banks.
DEVICE int padded(int point) { return point + point / 16; }

extern "C" __global__ void __launch_bounds__(32 * FBANK_BLOCK_FRAMES)
    fbank(const float* waveform, const float2* window, const float2* twiddles,
          const float4* weights, const int* first_bins, float* energies, int frames,
          int row_stride) {
    __shared__ float2 spectra[FBANK_BLOCK_FRAMES][POINTS + POINTS / 16];
    __shared__ float powers[FBANK_BLOCK_FRAMES][POINTS + MEL_BINS];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int frame = blockIdx.x * FBANK_BLOCK_FRAMES + warp;
    if (frame >= frames) return;
    const float* samples = waveform + blockIdx.y * row_stride + frame * FBANK_HOP;

    float2 z[8];
    float sum = 0.0f;
#pragma unroll
    for (int r = 0; r < 8; ++r) {
        const int n = 32 * r + lane;
        z[r] = 2 * n < FBANK_LENGTH ? reinterpret_cast<const float2*>(samples)[n] : float2{};
        sum += z[r].x + z[r].y;
    }
    const float mean = warp_sum(sum) / FBANK_LENGTH;
#pragma unroll
    for (int r = 0; r < 8; ++r) {
        const int n = 32 * r + lane;
        if (2 * n >= FBANK_LENGTH) continue;
        const float before = samples[max(2 * n - 1, 0)] - mean;
        const float even = z[r].x - mean, odd = z[r].y - mean;
        z[r] = make_float2((even - 0.97f * before) * 32768.0f * window[n].x,
                           (odd - 0.97f * even) * 32768.0f * window[n].y);
    }

    // Decimation in frequency: three rounds within a thread, then five across the warp.
#pragma unroll
    for (int apart = 4; apart; apart /= 2) {
#pragma unroll
        for (int r = 0; r < 8; ++r) {
            if (r & apart) continue;
            const float2 a = z[r], b = z[r + apart];
            z[r] = make_float2(a.x + b.x, a.y + b.y);
            z[r + apart] = times(make_float2(a.x - b.x, a.y - b.y),
                                 twiddles[(r % apart * 32 + lane) * (8 / apart)]);
        }
    }
#pragma unroll
    for (int apart = 16; apart; apart /= 2) {
        const bool upper = lane & apart;
        const float sign = upper ? -1.0f : 1.0f;
        const float2 twiddle = twiddles[upper ? lane % apart * (POINTS / apart) : 0];
#pragma unroll
        for (int r = 0; r < 8; ++r)
            z[r] = times(make_float2(__shfl_xor_sync(ALL_LANES, z[r].x, apart) + sign * z[r].x,
                                     __shfl_xor_sync(ALL_LANES, z[r].y, apart) + sign * z[r].y),
                         twiddle);
    }
#pragma unroll
    for (int r = 0; r < 8; ++r) spectra[warp][padded(__brev(32 * r + lane) >> 24)] = z[r];
    __syncwarp();

    // Untangle the even and the odd samples' spectra.
#pragma unroll
    for (int r = 0; r < 8; ++r) {
        const int bin = 32 * r + lane;
        const float2 a = spectra[warp][padded(bin)],
                     b = spectra[warp][padded((POINTS - bin) % POINTS)];
        const float2 odd = times(make_float2(a.y + b.y, b.x - a.x), twiddles[bin]);
        const float real = a.x + b.x + odd.x, imaginary = a.y - b.y + odd.y;
        powers[warp][bin] = 0.25f * (real * real + imaginary * imaginary);
    }
    if (lane < MEL_BINS) powers[warp][POINTS + lane] = 0.0f;
    __syncwarp();

    for (int mel = lane; mel < MELS; mel += 32) {
        const float* power = powers[warp] + first_bins[mel];
        float energy = 0.0f;
#pragma unroll
        for (int i = 0; i < MEL_BINS; i += 4) {
            const float4 w = weights[(mel * MEL_BINS + i) / 4];
            energy += w.x * power[i] + w.y * power[i + 1] + w.z * power[i + 2] + w.w * power[i + 3];
        }
        energies[(blockIdx.y * frames + frame) * MELS + mel] =
            __logf(larger(energy, 1.1920929e-7f));
    }
}
