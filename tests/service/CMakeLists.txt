berth_test(coordinator_test
  SOURCES artifact_store_test.cc coordinator_test.cc scheduler_test.cc store_test.cc
  LIBRARIES berth_coordinator
  # GoogleTest discovery passes on only one label, and `ctest -L` finds either half of this one.
  LABELS unit-coordinator)
