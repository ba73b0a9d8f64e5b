// Recurrent networks. A layer multiplies its inputs for all steps at once, and then takes a product and a kernel a
// step.
#include "Api.h"

#include <algorithm>

namespace ptx2amd::dnn {
namespace {

constexpr Blend accumulate{1, 1};

Tensor transposed(const Tensor &matrix) { return matrix.select({1, 0}); }

/// What one direction of one layer leaves for the backward passes. Each matrix has a row for each step and sequence.
struct Trail {
  /// These have a step more, for the state that comes first. It is at the end in the reverse direction.
  Tensor states, cells;
  Tensor gates, unprojected;
  Tensor dInputGates, dRecurrentGates, dProjected;
};

struct Layer {
  Tensor input;
  Trail trails[2];
};

/// The caller's hidden and cell states, with a row for each pseudo-layer and sequence. They may have no data.
struct States {
  Tensor hidden, cell;
};

/// A network on one batch of sequences.
class Unrolled {
public:
  /// It keeps its trails in `memory`. Without training, all layers share one place.
  Unrolled(const RnnDescriptor &network, const SequencesDescriptor &x, Phase phase, Arena &memory)
      : network(network), lengths(x.lengths), batch(lengths.size()), steps(x.steps), rows(steps * batch),
        type(network.type()), arithmetic(arithmeticOf(type)), trains(phase != Phase::Inference) {
    check(x, network.inputs);
    key = memory.take<DropoutKey>(1);
    if (std::ranges::min(lengths) < steps) {
      deviceLengths = memory.take<int>(batch);
      stepStarts = memory.take<int>(steps);
    }
    for (int i = 0; i < network.layers; ++i)
      layers.push_back(trains || i == 0 ? layOut(i, memory)
                                        : Layer{i == 1 ? takeOutput(memory) : layers[1].input,
                                                {layers[0].trails[0], layers[0].trails[1]}});
  }

  States statesAt(TensorDescriptor *hDesc, const void *hidden, TensorDescriptor *cDesc, const void *cell) const {
    return {stateAt(hDesc, hidden, network.outputs),
            stateAt(cDesc, network.cell == Cell::Lstm ? cell : nullptr, network.hidden)};
  }

  void forward(Work &work, const SequencesDescriptor &xDesc, const void *x, const SequencesDescriptor &yDesc, void *y,
               const void *weights, const States &first, const States &last) const {
    check(yDesc, network.inputsOf(1));
    uploadLengths(work);
    if (dropsOut()) {
      Draw draw{&required(static_cast<DropoutKey *>(network.dropout.states), "the dropout descriptor's state"), key};
      work.launch("draw", {}, &draw);
    }
    arrange(work, {}, xDesc, x, layers[0].input);
    Tensor top = takeOutput(work), recurrent = work.take(arithmetic, {batch, network.gateWidth()});
    for (int layer = 0; layer < network.layers; ++layer) {
      for (int direction = 0; direction < network.directions; ++direction)
        forward(work, layer, direction, network.weightsOf(layer, direction, weights), recurrent, first, last);
      const Tensor &output = layer + 1 < network.layers ? layers[layer + 1].input : top;
      for (int direction = 0; direction < network.directions; ++direction)
        work.copy(shareOf(output, direction),
                  layers[layer].trails[direction].states.slice(0, direction ? 0 : batch, rows));
      dropOut(work, layer + 1, output);
    }
    arrange(work, {.isOutput = true, .fillsPadding = yDesc.padding.has_value(), .padding = yDesc.padding.value_or(0)},
            yDesc, y, top);
  }

  void backwardData(Work &work, const SequencesDescriptor &yDesc, const void *dy, const SequencesDescriptor &xDesc,
                    void *dx, const void *weights, const States &dLast, const States &dFirst) const {
    check(yDesc, network.inputsOf(1));
    Index widest = std::max(network.inputsOf(0), network.inputsOf(1));
    Buffer buffers[] = {work.take(arithmetic, {rows, widest}), work.take(arithmetic, {rows, widest})};
    auto gradientOf = [&](int layer) { return Tensor::packed(buffers[layer % 2], {rows, network.inputsOf(layer)}); };
    arrange(work, {}, yDesc, dy, gradientOf(network.layers));
    for (int layer = network.layers; layer--;) {
      for (int direction = 0; direction < network.directions; ++direction) {
        Weights own = network.weightsOf(layer, direction, weights);
        work.borrow(
            [&] { backward(work, layer, direction, own, shareOf(gradientOf(layer + 1), direction), dLast, dFirst); });
        work.multiply(gradientOf(layer), layers[layer].trails[direction].dInputGates, own.input,
                      direction ? accumulate : Blend{});
      }
      dropOut(work, layer, gradientOf(layer));
    }
    arrange(work, {.isOutput = true, .fillsPadding = true, .padding = xDesc.padding.value_or(0)}, xDesc, dx,
            gradientOf(0));
  }

  void addWeightGradients(Work &work, void *gradients) const {
    for (int layer = 0; layer < network.layers; ++layer)
      for (int direction = 0; direction < network.directions; ++direction) {
        const Trail &trail = layers[layer].trails[direction];
        Weights sums = network.weightsOf(layer, direction, gradients);
        work.multiply(sums.input, transposed(trail.dInputGates), layers[layer].input, accumulate);
        work.multiply(sums.recurrent, transposed(trail.dRecurrentGates),
                      trail.states.slice(0, direction ? batch : 0, rows), accumulate);
        if (network.projects())
          work.multiply(sums.projection, transposed(trail.dProjected), trail.unprojected, accumulate);
        if (sums.inputBias.rank())
          work.addRows(sums.inputBias, trail.dInputGates);
        if (sums.recurrentBias.rank())
          work.addRows(sums.recurrentBias, trail.dRecurrentGates);
      }
  }

private:
  void check(const SequencesDescriptor &sequences, Index width) const {
    if (lengths.empty() || sequences.width != width || sequences.code != network.code || sequences.steps != steps ||
        sequences.lengths != lengths)
      invalid("the data descriptors do not match each other, or the network");
  }

  Tensor stateAt(TensorDescriptor *descriptor, const void *data, Index width) const {
    if (!data)
      return {};
    Tensor given = tensorAt(descriptor, data, "a state");
    Index pseudoLayers = Index(network.layers) * network.directions;
    std::optional<Axis> whole = given.merged(0, given.rank());
    if (given.type != type || given.size(0) != pseudoLayers || !whole || whole->size != pseudoLayers * batch * width ||
        given.span() != whole->size)
      invalid("hDesc or cDesc does not match the network and the batch, or is not packed");
    return Tensor::packed(given, {pseudoLayers * batch, width});
  }

  Tensor takeOutput(Arena &memory) const { return memory.take(type, {rows, network.inputsOf(1)}); }

  Layer layOut(int number, Arena &memory) const {
    Layer layer{memory.take(type, {rows, network.inputsOf(number)})};
    for (Trail &trail : std::span(layer.trails, network.directions)) {
      trail.states = memory.take(type, {rows + batch, network.outputs});
      trail.cells = memory.take(arithmetic, {gatesOf(network.cell) > 1 ? rows + batch : 0, network.hidden});
      trail.gates = memory.take(arithmetic, {rows, network.gateWidth()});
      if (network.projects())
        trail.unprojected = memory.take(type, {rows, network.hidden});
      if (!trains)
        continue;
      trail.dInputGates = memory.take(type, {rows, network.gateWidth()});
      trail.dRecurrentGates =
          network.cell == Cell::Gru ? memory.take(type, {rows, network.gateWidth()}) : trail.dInputGates;
      if (network.projects())
        trail.dProjected = memory.take(type, {rows, network.outputs});
    }
    return layer;
  }

  /// The rows of one step, or of one pseudo-layer.
  Tensor part(const Tensor &matrix, Index number) const {
    return matrix.rank() ? matrix.slice(0, number * batch, batch) : matrix;
  }
  Tensor shareOf(const Tensor &output, int direction) const {
    return output.slice(1, Index(direction) * network.outputs, network.outputs);
  }

  void uploadLengths(Work &work) const {
    if (std::ranges::min(lengths) == steps)
      return;
    std::vector<int> ending(steps + 1), starts(steps);
    for (int length : lengths)
      ++ending[length];
    for (Index step = 1, running = batch; step < steps; ++step)
      starts[step] = starts[step - 1] + (running -= ending[step - 1]);
    work.upload(deviceLengths, lengths);
    work.upload(stepStarts, starts);
  }

  void arrange(Work &work, Arrange job, const SequencesDescriptor &layout, const void *theirs,
               const Tensor &ours) const {
    bool bySequence = layout.layout == SequenceLayout::BySequence, isPacked = layout.layout == SequenceLayout::Packed;
    job.theirs = {const_cast<void *>(theirs), type};
    job.ours = ours;
    job.count = narrow(ours.count());
    job.batch = batch;
    job.width = layout.width;
    job.stepStride = bySequence ? 1 : batch;
    job.sequenceStride = bySequence ? steps : 1;
    job.lengths = deviceLengths;
    job.stepStarts = isPacked ? stepStarts : nullptr;
    job.fillsPadding &= !isPacked;
    work.launch("arrange", type, Work::threads(job.count), &job);
  }

  bool dropsOut() const { return trains && network.layers > 1 && network.dropout.probability > 0; }

  /// For the input of a layer, or its gradient. The same key gives the same mask.
  void dropOut(Work &work, int layer, const Tensor &values) const {
    Dropout job{values, narrow(values.count()), unsigned(layer), network.dropout.probability, key};
    if (dropsOut() && layer > 0 && layer < network.layers)
      work.launch("dropout", type, Work::threads(job.count), &job);
  }

  /// What both passes need of a step.
  Step stepOf(const Trail &trail, int direction, Index step) const {
    Index before = step + direction, after = step + 1 - direction;
    return {.cell = network.cell,
            .step = int(step),
            .batch = int(batch),
            .hidden = network.hidden,
            .outputs = network.outputs,
            .lengths = deviceLengths,
            .gates = part(trail.gates, step).data,
            .cellBefore = part(trail.cells, before).data,
            .cellAfter = part(trail.cells, after).data,
            .before = part(trail.states, before),
            .after = part(trail.states, after)};
  }

  /// Copies one pseudo-layer's states from the caller's, where those that it has left out are zero, or to them.
  void read(Work &work, const States &ours, const States &theirs, Index pseudoLayer) const {
    work.copy(ours.hidden, part(theirs.hidden, pseudoLayer));
    if (network.cell == Cell::Lstm)
      work.copy(ours.cell, part(theirs.cell, pseudoLayer));
  }
  void write(Work &work, const States &ours, const States &theirs, Index pseudoLayer) const {
    if (theirs.hidden.data)
      work.copy(part(theirs.hidden, pseudoLayer), ours.hidden);
    if (theirs.cell.data)
      work.copy(part(theirs.cell, pseudoLayer), ours.cell);
  }

  void forward(Work &work, int layer, int direction, const Weights &weights, const Tensor &recurrent,
               const States &first, const States &last) const {
    const Trail &trail = layers[layer].trails[direction];
    auto statesAfter = [&](Index count) {
      Index place = direction ? steps - count : count;
      return States{part(trail.states, place), part(trail.cells, place)};
    };
    read(work, statesAfter(0), first, layer * network.directions + direction);
    work.multiply(trail.gates, layers[layer].input, transposed(weights.input));
    for (Index done = 0; done < steps; ++done) {
      Index step = direction ? steps - 1 - done : done;
      Step job = stepOf(trail, direction, step);
      job.unprojected = part(trail.unprojected, step);
      job.recurrent = recurrent.data;
      job.inputBias = weights.inputBias;
      job.recurrentBias = weights.recurrentBias;
      work.multiply(recurrent, statesAfter(done).hidden, transposed(weights.recurrent));
      work.launch("stepForward", type, Work::threads(batch * network.hidden), &job);
      if (network.projects())
        work.multiply(statesAfter(done + 1).hidden, part(trail.unprojected, step), transposed(weights.projection),
                      accumulate);
    }
    write(work, statesAfter(steps), last, layer * network.directions + direction);
  }

  void backward(Work &work, int layer, int direction, const Weights &weights, const Tensor &dy, const States &dLast,
                const States &dFirst) const {
    const Trail &trail = layers[layer].trails[direction];
    States carried{work.take(arithmetic, {batch, network.outputs}), work.take(arithmetic, {batch, network.hidden})};
    Tensor dUnprojected = network.projects() ? work.take(arithmetic, {batch, network.hidden}) : Tensor{};
    read(work, carried, dLast, layer * network.directions + direction);
    for (Index done = 0; done < steps; ++done) {
      Index step = direction ? done : steps - 1 - done;
      if (network.projects()) {
        work.map({}, part(trail.dProjected, step), part(dy, step), carried.hidden);
        work.multiply(dUnprojected, part(trail.dProjected, step), weights.projection);
      }
      Step job = stepOf(trail, direction, step);
      job.unprojected = dUnprojected;
      job.dy = part(dy, step);
      job.dyStride = dy.axes[0].stride;
      job.dHidden = carried.hidden.data;
      job.dCell = carried.cell.data;
      job.dInputGates = part(trail.dInputGates, step);
      job.dRecurrentGates = part(trail.dRecurrentGates, step);
      work.launch("stepBackward", type, Work::threads(batch * network.hidden), &job);
      work.multiply(carried.hidden, part(trail.dRecurrentGates, step), weights.recurrent, accumulate);
    }
    write(work, carried, dFirst, layer * network.directions + direction);
  }

  const RnnDescriptor &network;
  const std::vector<int> &lengths;
  Index batch, steps, rows;
  DataType type, arithmetic;
  bool trains;
  DropoutKey *key;
  int *deviceLengths = nullptr, *stepStarts = nullptr;
  std::vector<Layer> layers;
};

Phase phaseOf(int mode) { return oneOf(Phase(mode), Phase::Training, "fwdMode"); }

/// The network, in the reserve space that links the three calls of training.
Unrolled inReserve(const RnnDescriptor &network, const SequencesDescriptor &x, Space reserve) {
  Arena memory(bufferAt(reserve.data, network.type(), "reserveSpace").data);
  Unrolled unrolled(network, x, Phase::Training, memory);
  requireAtLeast("reserveSpaceSize", reserve.bytes, memory.bytesNeeded());
  return unrolled;
}

} // namespace

void cudnnGetRNNTempSpaceSizes(Handle *handle, RnnDescriptor *rnn, int mode, SequencesDescriptor *xDesc,
                               size_t *workspace, size_t *reserve) {
  at(handle);
  const RnnDescriptor &network = networkAt(rnn);
  SequencesDescriptor &x = at(xDesc), y = x;
  y.width = narrow(network.inputsOf(1));
  bool trains = phaseOf(mode) == Phase::Training;
  Arena reserved(nullptr);
  size_t bytes = Work::bytesFor([&](Work &work) {
    Unrolled unrolled(network, x, phaseOf(mode), trains ? reserved : work);
    work.borrow([&] { unrolled.forward(work, x, nullptr, y, nullptr, nullptr, {}, {}); });
    if (trains)
      unrolled.backwardData(work, y, nullptr, x, nullptr, nullptr, {}, {});
  });
  setIfAsked(workspace, bytes);
  setIfAsked(reserve, reserved.bytesNeeded());
}

void cudnnRNNForward(Handle *handle, RnnDescriptor *rnn, int mode, const int *, SequencesDescriptor *xDesc,
                     const void *x, SequencesDescriptor *yDesc, void *y, TensorDescriptor *hDesc, const void *hx,
                     void *hy, TensorDescriptor *cDesc, const void *cx, void *cy, size_t weightBytes,
                     const void *weights, size_t workspaceBytes, void *workspace, size_t reserveBytes, void *reserve) {
  const RnnDescriptor &network = networkAt(rnn);
  network.checkSpace(weights, weightBytes);
  if (!x || !y)
    invalid("x or y is null");
  auto task = [&](Work &work) {
    Unrolled unrolled = phaseOf(mode) == Phase::Training ? inReserve(network, at(xDesc), {reserve, reserveBytes})
                                                         : Unrolled(network, at(xDesc), Phase::Inference, work);
    unrolled.forward(work, at(xDesc), x, at(yDesc), y, weights, unrolled.statesAt(hDesc, hx, cDesc, cx),
                     unrolled.statesAt(hDesc, hy, cDesc, cy));
  };
  run(handle, task, {workspace, workspaceBytes});
}

void cudnnRNNBackwardData_v8(Handle *handle, RnnDescriptor *rnn, const int *, SequencesDescriptor *yDesc, const void *,
                             const void *dy, SequencesDescriptor *xDesc, void *dx, TensorDescriptor *hDesc,
                             const void *, const void *dhy, void *dhx, TensorDescriptor *cDesc, const void *,
                             const void *dcy, void *dcx, size_t weightBytes, const void *weights, size_t workspaceBytes,
                             void *workspace, size_t reserveBytes, void *reserve) {
  const RnnDescriptor &network = networkAt(rnn);
  network.checkSpace(weights, weightBytes);
  if (!dx || !dy)
    invalid("dx or dy is null");
  Unrolled unrolled = inReserve(network, at(xDesc), {reserve, reserveBytes});
  auto task = [&](Work &work) {
    unrolled.backwardData(work, at(yDesc), dy, at(xDesc), dx, weights, unrolled.statesAt(hDesc, dhy, cDesc, dcy),
                          unrolled.statesAt(hDesc, dhx, cDesc, dcx));
  };
  run(handle, task, {workspace, workspaceBytes});
}

void cudnnRNNBackwardWeights_v8(Handle *handle, RnnDescriptor *rnn, int replaces, const int *,
                                SequencesDescriptor *xDesc, const void *, TensorDescriptor *, const void *,
                                SequencesDescriptor *, const void *, size_t weightBytes, void *gradients, size_t,
                                void *, size_t reserveBytes, void *reserve) {
  const RnnDescriptor &network = networkAt(rnn);
  network.checkSpace(gradients, weightBytes);
  Unrolled unrolled = inReserve(network, at(xDesc), {reserve, reserveBytes});
  run(handle, [&](Work &work) {
    if (oneOf(replaces, 1, "addGrad"))
      work.copy(Tensor::packed({gradients, network.type()}, {network.weightCount()}), {});
    unrolled.addWeightGradients(work, gradients);
  });
}

} // namespace ptx2amd::dnn
