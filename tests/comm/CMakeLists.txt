berth_test(gloo_test
  SOURCES gloo_test.cc
  LIBRARIES berth_comm
  LABELS unit)

# tests/kernels runs the same test over a stand-in for NCCL, and scripts/gpu-check over NCCL itself.
add_executable(conformance conformance.cc conformance_main.cc)
berth_expose_folder(conformance PRIVATE)
target_link_libraries(conformance PRIVATE berth_comm berth_cpu berth_cuda_loader GTest::gtest)
target_compile_options(conformance PRIVATE -O0)
set_target_properties(conformance PROPERTIES UNITY_BUILD ON)
add_dependencies(unit_tests conformance)

add_test(NAME Conformance.Gloo COMMAND conformance gloo)
add_test(NAME Conformance.Mpi
         COMMAND mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader
                 -np 4 $<TARGET_FILE:conformance> mpi)
set_tests_properties(Conformance.Gloo Conformance.Mpi PROPERTIES LABELS unit TIMEOUT 300)
# Open MPI keeps some of its memory to the end.
set_tests_properties(Conformance.Mpi PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
if(NOT TARGET berth_mpi)
  set_tests_properties(Conformance.Mpi PROPERTIES DISABLED ON)
endif()
