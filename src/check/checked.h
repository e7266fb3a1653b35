#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tile/profile.h"
#include "tile/tile.h"

namespace samebits {

/// A kernel that has passed the checker: the only thing that an emitter accepts.
class Checked {
 public:
  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  [[nodiscard]] const Profile& profile() const { return profile_; }
  /// The names of the obligations that arose and were discharged.
  [[nodiscard]] const std::vector<std::string>& obligations() const { return obligations_; }

 private:
  friend Checked check(Kernel kernel, const Profile& profile);
  Checked(Kernel kernel, Profile profile, std::vector<std::string> obligations)
      : kernel_(std::move(kernel)),
        profile_(std::move(profile)),
        obligations_(std::move(obligations)) {}

  Kernel kernel_;
  Profile profile_;
  std::vector<std::string> obligations_;
};

}  // namespace samebits
