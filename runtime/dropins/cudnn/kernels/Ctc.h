// The loss of connectionist temporal classification (Graves et al., 2006), in logarithms. Class 0 is the blank.
#pragma once

#include "Access.h"

namespace ptx2amd::dnn {

inline constexpr float impossible = -infinity<float>;

DEVICE float logOfSum(float a, float b, float c = impossible) {
  float largest = __builtin_fmaxf(a, __builtin_fmaxf(b, c));
  return largest == impossible ? a + b + c : largest + log(exp(a - largest) + exp(b - largest) + exp(c - largest));
}

/// The alignments of one sequence. The odd states are its labels, and the even ones are blanks.
struct Lattice {
  DEVICE explicit Lattice(const Ctc &job)
      : job(job), sequence(BLOCK_INDEX(x)), steps(job.inputLengths[sequence]), length(job.labelLengths[sequence]),
        states(2 * length + 1), pitch(2 * job.longestLabel + 1), labels(job.labels),
        rows(job.lattice + sequence * (job.steps + Index(2)) * pitch) {
    for (int i = 0; i < sequence; ++i)
      labels += job.labelLengths[i];
  }

  /// The host cannot check what is on the device.
  DEVICE bool isValid() const {
    bool valid = unsigned(steps) <= unsigned(job.steps) && unsigned(length) <= unsigned(job.longestLabel);
    for (int i = 0; valid && i < length; ++i)
      valid = unsigned(labels[i]) < unsigned(job.classes);
    return valid;
  }
  DEVICE int classOf(int state) const { return state % 2 ? labels[state / 2] : 0; }
  DEVICE Index start(int step) const { return (Index(step) * job.batch + sequence) * job.classes; }
  DEVICE float emission(int step, int state) const {
    float value = job.values[start(step) + classOf(state)];
    return job.areLogarithms ? value : log(value);
  }
  DEVICE float *row(int step) const { return rows + step * pitch; }

  /// Sums over the ways into a state, from the row of the neighbouring step. `direction` is -1 for the step before.
  DEVICE float arrivals(const float *other, int state, int direction) const {
    unsigned near = state + direction, far = near + direction, count = states;
    return logOfSum(other[state], near < count ? other[near] : impossible,
                    far < count && classOf(far) != classOf(state) ? other[far] : impossible);
  }

  DEVICE float logLikelihood() const {
    for (int step = 0; step < steps; ++step) {
      for (int state = THREAD_INDEX; state < states; state += blockThreads)
        row(step)[state] = emission(step, state) + (step        ? arrivals(row(step - 1), state, -1)
                                                    : state < 2 ? 0
                                                                : impossible);
      BARRIER();
    }
    if (!steps)
      return length ? impossible : 0;
    const float *last = row(steps - 1) + states - 1;
    return logOfSum(*last, length ? last[-1] : impossible);
  }

  /// Turns each entry into the probability that an alignment passes through it.
  DEVICE void findOccupancy(float likelihood) const {
    for (int step = steps; step--;) {
      BARRIER();
      float *later = row(job.steps + step % 2), *current = row(job.steps + 1 - step % 2);
      for (int state = THREAD_INDEX; state < states; state += blockThreads) {
        float rest = step + 1 < steps ? arrivals(later, state, 1) : state >= states - 2 ? 0 : impossible;
        current[state] = rest + emission(step, state);
        row(step)[state] = exp(row(step)[state] + rest - likelihood);
      }
    }
  }

  const Ctc &job;
  int sequence, steps, length, states;
  Index pitch;
  const int *labels;
  float *rows;
};

KERNEL(blockThreads) ctc(Ctc job) {
  Lattice lattice(job);
  bool isValid = lattice.isValid();
  float likelihood = isValid ? lattice.logLikelihood() : __builtin_nanf("");
  if (THREAD_INDEX == 0)
    job.costs[lattice.sequence] = likelihood == impossible ? 0 : -likelihood;
  if (!job.gradients || (likelihood == impossible && job.keepsImpossibleGradients))
    return;
  if (!isValid || likelihood == impossible)
    lattice.steps = 0;
  lattice.findOccupancy(likelihood);
  auto updateGradients = [&](int steps, auto update) {
    for (int step = 0; step < steps; ++step)
      for (Index at = lattice.start(step) + THREAD_INDEX; at < lattice.start(step) + job.classes; at += blockThreads)
        update(job.gradients[at], job.values[at]);
  };
  updateGradients(job.steps, [](float &occupancy, float) { occupancy = 0; });
  BARRIER();
  for (int step = THREAD_INDEX; step < lattice.steps; step += blockThreads)
#pragma unroll 1
    for (int state = 0; state < lattice.states; ++state)
      job.gradients[lattice.start(step) + lattice.classOf(state)] += lattice.row(step)[state];
  BARRIER();
  // Where no alignment passes, NVIDIA gives the probability itself, though the derivative by it is 0.
  updateGradients(lattice.steps, [&](float &occupancy, float value) {
    occupancy = job.areLogarithms ? exp(value) - occupancy : occupancy ? -occupancy / value : value;
  });
}

} // namespace ptx2amd::dnn
