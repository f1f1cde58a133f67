#pragma once

#include <SQLiteCpp/Database.h>

namespace berth {

// That of berth 0.4.0, the first release.
inline constexpr int kFirstSchemaVersion = 2;
inline constexpr int kSchemaVersion = 3;

// Brings a job store from `version`, which is 0 if it is empty, to kSchemaVersion, wholly or not at
// all.
void migrate(SQLite::Database& database, int version);

}  // namespace berth
