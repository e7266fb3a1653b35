#pragma once

/// The whole public interface.

#include <samebits/array.h>
#include <samebits/backend.h>
#include <samebits/bits.h>
#include <samebits/conform.h>
#include <samebits/device.h>
#include <samebits/distributed.h>
#include <samebits/dtype.h>
#include <samebits/embed.h>
#include <samebits/error.h>
#include <samebits/export.h>
#include <samebits/interrupt.h>
#include <samebits/io.h>
#include <samebits/linalg.h>
#include <samebits/loops.h>
#include <samebits/nn.h>
#include <samebits/onnx.h>
#include <samebits/operand.h>
#include <samebits/ops.h>
#include <samebits/optim.h>
#include <samebits/prove.h>
#include <samebits/random.h>
#include <samebits/runtime.h>
#include <samebits/sorting.h>
#include <samebits/target.h>
#include <samebits/transforms.h>
#include <samebits/tuning.h>
#include <samebits/utility.h>
