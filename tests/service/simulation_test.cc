#include "tests/service/simulation.h"

#include <gmock/gmock.h>

namespace berth {
namespace {

constexpr int kEventsPerSeed = 10'000;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr int kSimulatedSeeds = 1;
#else
constexpr int kSimulatedSeeds = 10;
#endif

// --gtest_random_seed and --gtest_repeat, with --gtest_shuffle, go on to other histories.
int first_seed() {
  return GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() * 100 : 0;
}

TEST(Simulation, HoldsEveryInvariantThroughEveryFault) {
  Simulation::Tally tally;
  for (int seed = first_seed(); seed < first_seed() + kSimulatedSeeds; ++seed) {
    ASSERT_NO_THROW(Simulation(seed, tally).run(kEventsPerSeed)) << "with seed " << seed;
  }
  for (const auto& [name, count] : tally) RecordProperty(name, count);
  if (kSimulatedSeeds == 1) return;  // Too few events for the rarest.
  for (const char* name :
       {// Processes.
        "rank killed", "rank hung", "process slow to die", "worker killed", "worker frozen",
        "worker told to stop", "coordinator killed at rest", "bad input", "machine's fault",
        "job that crashes",
        // Many at once.
        "outage of all workers", "worker that always fails", "worker's disk full",
        "server's disk full",
        // Storage.
        "crash before a commit", "crash after a commit", "crash during recovery", "failed write",
        "damaged checkpoint", "memory or disk taken",
        // The network.
        "lost request", "lost answer", "late message", "one-way partition", "repeated submission",
        "reconnecting watcher", "report from an old attempt",
        // Races.
        "cancellation against finish", "finish against cancellation", "clean-up against submission",
        "halt against checkpoint", "race for a device", "rank that never starts",
        // What the coordinator did about it all.
        "drain", "preemption", "resumption", "refusal", "lease ran out", "watchdog fired",
        "backoff", "worker is set aside", "worker has proved itself", "job given up",
        "JOB_STATE_SUCCEEDED", "JOB_STATE_FAILED", "JOB_STATE_CANCELLED"}) {
    EXPECT_GT(tally[name], 0) << name;
  }
  EXPECT_GT(tally["JOB_STATE_SUCCEEDED"], 2 * tally["JOB_STATE_FAILED"]);
}

TEST(Simulation, CatchesPlantedBugs) {
  if (kSimulatedSeeds == 1) GTEST_SKIP() << "this tests the simulation, and needs no sanitizer";
  const std::pair<PlantedBug, const char*> bugs[] = {
      {PlantedBug::kIgnoresHeldAttempts, "devices: one is reused only"},
      {PlantedBug::kHearsOldAttempts, "attempts: only the running one"},
      {PlantedBug::kIgnoresKeys, "idempotency"},
      {PlantedBug::kTakesABatchTwice, "events: no step is told twice"},
      {PlantedBug::kLosesACommit, "durability"},
      {PlantedBug::kForgetsWhichFilesAreUsed, "files"},
      {PlantedBug::kRetriesBadInput, "retries: bad input"},
      {PlantedBug::kHasNoWatchdog, "liveness"},
      {PlantedBug::kBlamesJobsForMachines, "blame"},
  };
  for (const auto& [bug, invariant] : bugs) {
    const auto search = [planted = bug] {
      Simulation::Tally tally;
      for (int seed = 0; seed < 100; ++seed) Simulation(seed, tally, planted).run(1000);
    };
    EXPECT_THAT(search, testing::ThrowsMessage<Violation>(testing::StartsWith(invariant)));
  }
}

}  // namespace
}  // namespace berth
