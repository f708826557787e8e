// The last leaky ReLU, the classifier, log-softmax and the powerset decision.
//   input planes f32, 128 channels, row frame x step_rows + window
//   ->  log_probabilities [windows, 589, 7] f32, classes [windows, 589] u8
// One thread a row. A frame that is not finite gets the class NOT_FINITE.
#include "maths.cuh"
#include "planes.cuh"

// By value: every thread reads the same weight at the same time, which constant memory does best.
struct Classifier {
    float weight[HIDDEN][CLASSES], bias[CLASSES];
};

extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    classify(const float* input, float* log_probabilities, unsigned char* classes, int stride,
             int step_rows, int windows, const Classifier classifier) {
    const int row = blockIdx.x * ROW_THREADS + threadIdx.x;
    const int frame = row / step_rows, window = row % step_rows;
    if (frame >= FRAMES || window >= windows) return;

    float logits[CLASSES];
#pragma unroll
    for (int c = 0; c < CLASSES; ++c) logits[c] = classifier.bias[c];
#pragma unroll
    for (int octet = 0; octet < HIDDEN / 8; ++octet) {
        float x[8];
        load_octet(x, input, stride, row, octet);
#pragma unroll
        for (int i = 0; i < 8; ++i) x[i] = leaky_relu(x[i]);
#pragma unroll
        for (int i = 0; i < 8 * CLASSES; ++i)
            logits[i % CLASSES] +=
                x[i / CLASSES] * classifier.weight[8 * octet + i / CLASSES][i % CLASSES];
    }

    int best = 0;
    float top = logits[0], total = 0.0f;
#pragma unroll
    for (int c = 1; c < CLASSES; ++c)
        if (logits[c] > top) best = c, top = logits[c];
#pragma unroll
    for (int c = 0; c < CLASSES; ++c) total += __expf(logits[c] - top);
    const int at = window * FRAMES + frame;
#pragma unroll
    for (int c = 0; c < CLASSES; ++c)
        log_probabilities[at * CLASSES + c] = logits[c] - top - __logf(total);
    classes[at] = total >= 1.0f ? best : NOT_FINITE;
}
