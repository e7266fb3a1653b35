#pragma once

#include "emit/ptx/frame.h"

/// The instructions that touch buffers and regions.
namespace samebits::ptx {

void emit_load(Frame& frame, ValueId id);
void emit_store(Frame& frame, ValueId id);
void emit_read(Frame& frame, ValueId id);
void emit_write(Frame& frame, ValueId id);
void emit_copy(Frame& frame, ValueId id);

/// Of an element of the buffer in parameter `slot`.
Address global_address(Frame& frame, uint32_t slot, const Offset& offset, DType dtype);
/// An instruction's cell, in elements from the start of scratch, of shared memory or of a slot.
Offset cell_offset(Frame& frame, ValueId id);
Address cell_address(Frame& frame, ValueId id, const Offset& offset);
/// The copy engine and the tensor cores swizzle by themselves.
Address address_in_slot(Frame& frame, ValueId id, const Offset& offset, bool swizzled);
/// Before a loop, computes where in their slots its reads of swizzled queues lie.
void place_reads_early(Frame& frame, ValueId loop, const std::vector<bool>& runs);

}  // namespace samebits::ptx
