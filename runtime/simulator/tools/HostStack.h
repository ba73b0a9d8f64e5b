// Where in the program a CUDA call was made.
#pragma once

#include "Session.h"

namespace ptx2amd::sim {

class HostStack {
public:
  /// The calling thread's.
  static HostStack capture();

  /// False for the calls that ptx2amd makes itself, and for those within a library such as cuBLAS.
  bool isProgramsCall() const;
  /// " at app.cu:12, in main". It is empty if the program has no frame.
  std::string place() const;
  /// Adds a line to the message for each of the program's innermost frames.
  void appendTo(Announcement &finding) const;

private:
  struct Frame;
  static const std::vector<Frame> &framesAt(void *returnAddress);
  std::vector<Frame> programsFrames() const;

  std::vector<void *> returnAddresses;
};

} // namespace ptx2amd::sim
