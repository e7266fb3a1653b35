// Transformations, optimisers and collectives, on lists of arrays. The package takes trees apart.

#include <samebits/distributed.h>
#include <samebits/optim.h>
#include <samebits/transforms.h>

#include <memory>

#include "convert.h"

namespace samebits::python {
namespace {

using Arrays = std::vector<Array>;

template <typename T>
T read(const char* name, nb::handle object) {
  return convert(object, {.name = name, .arguments = {&object, 1}}, As<T>{});
}

/// A Python function that the library may keep, and call or drop on any thread.
class Callback {
 public:
  explicit Callback(nb::handle function)
      : function_(function.inc_ref().ptr(), [](PyObject* object) {
          const nb::gil_scoped_acquire held;
          nb::handle(object).dec_ref();
        }) {}

  template <typename Convert, typename... Lists>
  auto call(const Convert& convert_result, const Lists&... lists) const {
    const nb::gil_scoped_acquire held;
    return convert_result(nb::handle(function_.get())(to_python(lists)...));
  }

  Arrays operator()(const Arrays& arguments) const {
    return call([](nb::handle list) { return read<Arrays>("transform", list); }, arguments);
  }

 private:
  std::shared_ptr<PyObject> function_;
};

nb::object call_on(const Function& function, const char* name, nb::handle arguments) {
  const auto arrays = read<Arrays>(name, arguments);
  return to_python(without_gil([&] { return function(arrays); }));
}

nb::tuple vjp_of(nb::handle function, nb::handle primals) {
  const Function flat = Callback(function);
  const auto arrays = read<Arrays>("vjp", primals);
  const Vjp result = without_gil([&] { return vjp(flat, arrays); });
  return nb::make_tuple(to_python(result.outputs),
                        nb::cpp_function([pullback = result.pullback](nb::handle cotangents) {
                          return call_on(pullback, "vjp", cotangents);
                        }));
}

nb::tuple jvp_of(nb::handle function, nb::handle primals, nb::handle tangents) {
  const Function flat = Callback(function);
  const auto arrays = read<Arrays>("jvp", primals);
  const auto directions = read<Arrays>("jvp", tangents);
  const Jvp result = without_gil([&] { return jvp(flat, arrays, directions); });
  return nb::make_tuple(to_python(result.outputs), to_python(result.tangents));
}

nb::tuple gradients_of(nb::handle function, nb::handle primals) {
  const Function flat = Callback(function);
  const auto arrays = read<Arrays>("grad", primals);
  const auto [outputs, gradients] = without_gil([&] { return detail::gradients(flat, arrays); });
  return nb::make_tuple(to_python(outputs), to_python(gradients));
}

/// The function returns its results and their axes.
nb::object call_mapped(nb::handle function, nb::handle in_axes, nb::handle arguments) {
  const auto sources = read<AxisList>("vmap", in_axes);
  AxisList destinations;
  const Function flat = [&, callback = Callback(function)](const Arrays& arrays) {
    return callback.call(
        [&](nb::handle pair) {
          destinations = read<AxisList>("vmap", pair[1]);
          return read<Arrays>("vmap", pair[0]);
        },
        arrays);
  };
  return call_on(
      [&](const Arrays& arrays) {
        return detail::call_mapped(flat, sources, destinations, arrays);
      },
      "vmap", arguments);
}

nb::object call_custom(nb::handle function, nb::handle forward, nb::handle backward,
                       nb::handle arguments) {
  const auto run_forward = [callback = Callback(forward)](const Arrays& arrays) {
    return callback.call(
        [](nb::handle pair) {
          return ForwardPass{read<Arrays>("custom_vjp", pair[0]),
                             read<Arrays>("custom_vjp", pair[1])};
        },
        arrays);
  };
  const auto run_backward = [callback = Callback(backward)](const Arrays& residuals,
                                                            const Arrays& cotangents) {
    return callback.call(
        [](nb::handle list) { return read<std::vector<std::optional<Array>>>("custom_vjp", list); },
        residuals, cotangents);
  };
  return call_on(custom_vjp(Callback(function), run_forward, run_backward), "custom_vjp",
                 arguments);
}

/// Without gradients, the first state. A state is its step and then its moments.
template <typename Optimizer>
std::vector<Arrays> advance(const Optimizer& optimizer, const Arrays& parameters,
                            const std::optional<Arrays>& gradients, const Arrays& state) {
  const optim::Update next = gradients
                                 ? optimizer.update(parameters, *gradients,
                                                    {state.at(0), {state.begin() + 1, state.end()}})
                                 : optim::Update{parameters, optimizer.init(parameters)};
  return {next.parameters, {next.state.step}, next.state.moments};
}

std::vector<Arrays> sgd(const Arrays& parameters, const std::optional<Arrays>& gradients,
                        const Arrays& state, const Operand& rate, double momentum,
                        double weight_decay, bool nesterov) {
  return advance(optim::Sgd{rate, momentum, weight_decay, nesterov}, parameters, gradients, state);
}

std::vector<Arrays> adamw(const Arrays& parameters, const std::optional<Arrays>& gradients,
                          const Arrays& state, const Operand& rate, double beta1, double beta2,
                          double eps, double weight_decay) {
  return advance(optim::AdamW{rate, beta1, beta2, eps, weight_decay}, parameters, gradients, state);
}

void define_communicator(nb::module_& module) {
  using distributed::Communicator;
  module.def("world", [] { return without_gil(Communicator::world); });
  module.def("communicator", [](int handle) {
    return without_gil([&] { return Communicator::from_handle(handle); });
  });
  nb::class_<Communicator>(module, "Communicator")
      .def("rank", &Communicator::rank)
      .def("size", &Communicator::size)
      .def("bytes_sent", &Communicator::bytes_sent)
      .def("own_shards",
           [](const Communicator& ranks, nb::handle count) {
             return to_python(ranks.own_shards(read<int64_t>("own_shards", count)));
           })
      .def("broadcast",
           [](const Communicator& ranks, nb::handle arrays, nb::handle root) {
             const int source = read<int>("broadcast", root);
             return call_on([&](const Arrays& given) { return ranks.broadcast(given, source); },
                            "broadcast", arrays);
           })
      .def("all_gather",
           [](const Communicator& ranks, nb::handle arrays) {
             return call_on([&](const Arrays& given) { return ranks.all_gather(given); },
                            "all_gather", arrays);
           })
      .def("sum_shards", [](const Communicator& ranks, const nb::dict& given) {
        std::map<int64_t, Arrays> shards;
        for (const auto [number, arrays] : given)
          shards[read<int64_t>("sum_shards", number)] = read<Arrays>("sum_shards", arrays);
        return to_python(without_gil([&] { return ranks.sum_shards(shards); }));
      });
}

}  // namespace

void define_training(nb::module_& module) {
  define_communicator(module);
  module.def("vjp", vjp_of);
  module.def("jvp", jvp_of);
  module.def("gradients", gradients_of);
  module.def("call_mapped", call_mapped);
  module.def("call_custom", call_custom);
  define(module, "stop_gradient", stop_gradient);
  define(module, "SGD", sgd);
  define(module, "AdamW", adamw);
  define(module, "global_norm", optim::global_norm);
  define(module, "clip_by_global_norm", optim::clip_by_global_norm);
}

}  // namespace samebits::python
