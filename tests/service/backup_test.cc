#include "coordinator/backup.h"

#include "common/state_dir.h"
#include "coordinator/store.h"
#include "tests/service/fakes.h"

namespace berth {
namespace {

class BackupTest : public testing::Test {
 protected:
  v1::JobRecord add_job(const std::string& rows) {
    v1::JobRecord record;
    record.set_number(store.last_number() + 1);
    record.mutable_job()->set_id(rows);
    const v1::Artifact& file = *record.mutable_inputs()->mutable_train_file() =
        put_artifact(artifacts, rows);
    store.save(std::vector<JobChange>{{.record = record, .files_added = {file.sha256()}}});
    return record;
  }
  bool copy_has(const std::string& rows) const {
    return fs::exists(copy / kArtifactsFolder / describe_artifact(rows).sha256());
  }

  TempDir folder;
  fs::path copy = folder.path() / "copy";
  StateDir state{folder.path() / "state", "server"};
  ArtifactStore artifacts{state.artifacts(), state.scratch(), Durability::kThrowAway};
  Store store{state.path() / kStoreFile, Durability::kThrowAway};
};

TEST_F(BackupTest, ASecondCopiesOnlyWhatIsNewAndDropsWhatWasDeleted) {
  const v1::JobRecord first = add_job("first");
  add_job("second");
  EXPECT_EQ(back_up_state(state.path(), copy).copied_bytes, 11);
  store.erase(first);
  add_job("third");
  EXPECT_EQ(back_up_state(state.path(), copy).copied_bytes, 5);
  EXPECT_TRUE(copy_has("second") && copy_has("third") && !copy_has("first"));
  const StateDir restored(copy, "server");
  EXPECT_TRUE(Store(copy / kStoreFile, Durability::kThrowAway).find("third"));
}

TEST_F(BackupTest, ADamagedFileIsNamedAndAllTheRestIsCopied) {
  const std::string damaged = add_job("first").inputs().train_file().sha256();
  add_job("second");
  write_file(artifacts.path(damaged), "FIRST");
  EXPECT_THAT([&] { back_up_state(state.path(), copy); }, FailsWith(ErrorKind::kSystem, damaged));
  EXPECT_TRUE(copy_has("second") && !copy_has("first"));
}

TEST_F(BackupTest, NeverWritesOverAServersStateOrAnothersBackup) {
  add_job("first");
  back_up_state(state.path(), copy);
  const StateDir afresh(folder.path() / "afresh", "server");
  const Store empty(afresh.path() / kStoreFile, Durability::kThrowAway);
  const auto is_refused = FailsWith(ErrorKind::kBadInput, "choose a new folder");
  EXPECT_THAT([&] { back_up_state(afresh.path(), copy); }, is_refused);
  EXPECT_THAT([&] { back_up_state(state.path(), folder.path()); }, is_refused);
  {
    const StateDir restored(copy, "server");
  }
  EXPECT_THAT([&] { back_up_state(state.path(), copy); }, is_refused);
  EXPECT_TRUE(copy_has("first"));
}

}  // namespace
}  // namespace berth
