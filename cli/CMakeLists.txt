berth_library(berth_duration SOURCES duration.cc PUBLIC berth_common)
find_package(CLI11 REQUIRED)

berth_library(berth_cli
  SOURCES caller.cc client_commands.cc compare_command.cc connection.cc data_inputs.cc
          data_view.cc doctor_command.cc evaluation_view.cc fetch_command.cc
          inference_commands.cc inference_job.cc job_inputs.cc job_view.cc local_commands.cc
          plan_table.cc plan_view.cc prediction_output.cc progress_view.cc server_files.cc
          server_jobs.cc service_commands.cc service_log.cc sweep/grid.cc sweep/here.cc
          sweep/on_server.cc sweep/sweep_command.cc sweep/view.cc terminal.cc train_on_server.cc
  PUBLIC berth_caller_proto berth_client berth_duration berth_hub berth_launch berth_monitoring
         berth_proto_json berth_server berth_worker)

add_executable(berth client_grammar.cc command_line.cc completion.cc grammar.cc main.cc
                     service_grammar.cc)
set_target_properties(berth PROPERTIES UNITY_BUILD ON)
target_link_libraries(berth PRIVATE berth_cli CLI11::CLI11)

# Nothing here is hot, and optimising it would double the time that it takes to compile.
target_compile_options(berth_cli PRIVATE -O0)
target_compile_options(berth PRIVATE -O0)
