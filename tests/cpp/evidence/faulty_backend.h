#pragma once

#include <samebits/backend.h>

#include <functional>
#include <memory>

#include "tile/nest.h"

namespace samebits {

/// Appends expressions to a Nest.
class NestWriter {
 public:
  explicit NestWriter(Nest& nest) : nest_(nest) {}
  ExpressionId add(Expression expression);
  ExpressionId constant(DType dtype, Bits bits);
  ExpressionId map(Operation operation, DType dtype, ExpressionId a, ExpressionId b = kNone,
                   ExpressionId c = kNone);
  [[nodiscard]] const Expression& operator[](ExpressionId id) const {
    return nest_.expressions[id];
  }

 private:
  Nest& nest_;
};

struct Fault {
  /// Miscompiles a map, or returns kNone to leave it.
  std::function<ExpressionId(NestWriter&, const Expression&)> compile;
  /// Takes the place of a launch, which it can start. It gets the first output's bytes.
  std::function<void(const Launch&, std::span<std::byte> output,
                     const std::function<void()>& start)>
      launch;
};

/// The CPU, with a fault.
std::unique_ptr<Backend> make_faulty_backend(Fault fault);

}  // namespace samebits
