#ifndef BERTH_COORDINATOR_MIGRATIONS_H_
#define BERTH_COORDINATOR_MIGRATIONS_H_

#include <SQLiteCpp/Database.h>

namespace berth {

// That of berth 0.4.0, the first release.
inline constexpr int kFirstSchemaVersion = 2;
inline constexpr int kSchemaVersion = 2;

// Brings a job store from `version`, which is 0 if it is empty, to kSchemaVersion, wholly or not at
// all.
void migrate(SQLite::Database& database, int version);

}  // namespace berth

#endif  // BERTH_COORDINATOR_MIGRATIONS_H_
