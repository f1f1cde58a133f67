#include "coordinator/store.h"

#include "tests/service/fakes.h"

namespace berth {
namespace {

v1::JobRecord stored_job(int64_t number, v1::JobState state, const std::string& key = "") {
  v1::JobRecord record;
  record.set_number(number);
  record.set_idempotency_key(key);
  record.mutable_job()->set_id("job" + std::to_string(number));
  record.mutable_job()->set_state(state);
  return record;
}

std::vector<v1::JobEvent> numbered_events(std::initializer_list<int> sequences) {
  std::vector<v1::JobEvent> events;
  for (const int sequence : sequences) events.emplace_back().set_sequence(sequence);
  return events;
}

void save_job(auto&& store, const v1::JobRecord& record, const std::vector<v1::JobEvent>& events) {
  store.save(std::vector<JobChange>{{.record = record, .events = events}});
}

class StoreTest : public testing::Test {
 protected:
  Store open() const { return {file, Durability::kDurable}; }

  TempDir folder;
  fs::path file = folder.path() / "jobs.sqlite";
};

TEST_F(StoreTest, KeepsJobsAndEventsAcrossReopening) {
  const std::string key = "'); DROP TABLE jobs; --";
  save_job(open(), stored_job(1, v1::JOB_STATE_QUEUED), numbered_events({1}));
  save_job(open(), stored_job(2, v1::JOB_STATE_RUNNING, key), numbered_events({1, 2, 3, 4}));
  save_job(open(), stored_job(3, v1::JOB_STATE_QUEUED), {});
  save_job(open(), stored_job(1, v1::JOB_STATE_CANCELLED), numbered_events({2}));

  const Store store = open();
  EXPECT_EQ(store.last_number(), 3);
  EXPECT_EQ(store.find("job1")->job().state(), v1::JOB_STATE_CANCELLED);
  EXPECT_FALSE(store.find("job%"));
  EXPECT_EQ(store.find_by_key("", key)->number(), 2);
  EXPECT_FALSE(store.find_by_key("", ""));
  const auto numbered = [](int n) { return testing::Property(&v1::JobRecord::number, n); };
  EXPECT_THAT(store.live_jobs(), testing::UnorderedElementsAre(numbered(2), numbered(3)));
  EXPECT_THAT(store.jobs({.before_number = 3}, 9), testing::ElementsAre(numbered(2), numbered(1)));
  const auto at = [](int n) { return testing::Property(&v1::JobEvent::sequence, n); };
  EXPECT_THAT(store.events_after("job2", 1, 2), testing::ElementsAre(at(2), at(3)));
}

TEST_F(StoreTest, ASaveThatFailsHalfwayChangesNothing) {
  Store store = open();
  save_job(store, stored_job(1, v1::JOB_STATE_QUEUED), numbered_events({1}));
  EXPECT_THAT(
      [&] { save_job(store, stored_job(1, v1::JOB_STATE_FAILED), numbered_events({2, 1})); },
      FailsWith(ErrorKind::kSystem, "jobs.sqlite"));
  EXPECT_EQ(store.find("job1")->job().state(), v1::JOB_STATE_QUEUED);
  EXPECT_EQ(store.events_after("job1", 0, 9).size(), 1);
  EXPECT_NO_THROW(save_job(store, stored_job(1, v1::JOB_STATE_FAILED), numbered_events({2})));
}

TEST_F(StoreTest, RefusesALaterSchemaAnUnreleasedOneAndAFileThatIsNoDatabase) {
  run_sql(file, "PRAGMA user_version = 99");
  EXPECT_THAT([&] { open(); }, FailsWith(ErrorKind::kBadInput, "newer berth"));
  run_sql(file, "PRAGMA user_version = 1");
  const std::string unreleased = read_file(file);
  EXPECT_THAT([&] { open(); }, FailsWith(ErrorKind::kBadInput, "before berth 0.4.0"));
  EXPECT_EQ(read_file(file), unreleased);
  write_file(file, std::string(4096, 'x'));
  EXPECT_THAT([&] { open(); }, FailsWith(ErrorKind::kSystem, "not a database"));
}

}  // namespace
}  // namespace berth
