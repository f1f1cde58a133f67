#pragma once

#include "engine/job/job_file.h"
#include "tests/input/refusal.h"

namespace berth {

class JobFileTest : public testing::Test {
 protected:
  v1::JobSpec read(std::string_view text, const JobFlags& flags = {}) const {
    write_file(folder() / "job.yaml", text);
    return read_job(folder() / "job.yaml", flags);
  }

  testing::AssertionResult refused(std::string_view text,
                                   std::initializer_list<std::string_view> phrases) const {
    return refuses([&] { read(text); }, phrases);
  }

  fs::path folder() const { return fs::canonical(dir_.path()); }

 private:
  TempDir dir_;
};

}  // namespace berth
