find_package(SQLite3 REQUIRED)
find_package(SQLiteCpp REQUIRED)

# Planning and preparation are passed in, so this needs neither the engine nor gRPC.
berth_library(berth_coordinator
  SOURCES admission.cc backup.cc coordinator.cc coordinator_attempts.cc coordinator_files.cc
          coordinator_jobs.cc coordinator_rounds.cc coordinator_workers.cc disk_reserve.cc
          fair_share.cc file_keeper.cc fitter.cc janitor.cc job_change.cc job_record.cc job_table.cc
          job_table_attempts.cc migrations.cc plan_cache.cc registration.cc roster.cc scheduler.cc
          seats.cc setbacks.cc shortage.cc standings.cc store.cc watchdog.cc
  PUBLIC berth_failure SQLiteCpp)
