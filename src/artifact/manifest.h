#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "artifact/container.h"
#include "artifact/stages.h"

/// The records of an artifact, as JSON.
namespace samebits::artifact {

using Json = nlohmann::json;

struct Manifest {
  std::string compiler;
  Source source;  ///< Its constants lie in the file.
  Stages stages;
};

std::string manifest_text(const Source& source, const Stages& stages);

/// Verifies the records, or compiles the graph again if another version has written them.
Manifest read_manifest(const io::InputFile& file, const Container& container);

// These are the parts of those two.

Json graph_record(const Source& source);
/// Each reference and each count of the result is in range. Its graphs are checked when they are
/// used.
Source read_graph_record(const io::InputFile& file, const Json& record, std::string_view constants);

/// Throws unless the value is a whole number in that range.
int64_t integer_in(const io::InputFile& file, const Json& value, int64_t least, int64_t most);
/// Throws unless the value is a list of at most so many.
const Json& list_in(const io::InputFile& file, const Json& value, size_t most);

}  // namespace samebits::artifact
