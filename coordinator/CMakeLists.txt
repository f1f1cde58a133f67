find_package(SQLite3 REQUIRED)
find_package(SQLiteCpp REQUIRED)

# Planning and preparation are passed in, so this needs neither the engine nor gRPC.
berth_library(berth_coordinator
  SOURCES admission.cc coordinator.cc coordinator_rounds.cc coordinator_workers.cc fitter.cc
          janitor.cc job_change.cc job_record.cc job_table.cc job_table_attempts.cc migrations.cc
          plan_cache.cc roster.cc scheduler.cc shortage.cc store.cc watchdog.cc
  PUBLIC berth_failure SQLiteCpp)
