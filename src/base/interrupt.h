#pragma once

namespace samebits {

/// Lets the user abandon long work here, by an exception. No lock may be held.
void allow_interrupt();

}  // namespace samebits
